//! The monitors of one trial that are still undecided, and their watchpoints.

use anyhow::Result;

use super::interface::{Monitor, Proof, Report, Watched};
use crate::engine::native::{
    policy::Policy,
    process::{Run, Stop},
    watchpoints::{Slot, Watchpoints},
};

/// The first proof stands, and ends them all.
#[derive(Default)]
pub struct Monitors<'a> {
    undecided: Vec<(Box<dyn Monitor + 'a>, Option<Slot>)>,
    watchpoints: Watchpoints,
    /// The run's count as they started.
    unreported_stops: u64,
}

impl<'a> FromIterator<Box<dyn Monitor + 'a>> for Monitors<'a> {
    fn from_iter<I: IntoIterator<Item = Box<dyn Monitor + 'a>>>(monitors: I) -> Self {
        Self { undecided: monitors.into_iter().map(|monitor| (monitor, None)).collect(), ..Self::default() }
    }
}

impl Monitors<'_> {
    pub fn start(&mut self, run: &mut Run) -> Result<Option<Proof>> {
        self.unreported_stops = run.unreported_stops();
        for (mut monitor, _) in std::mem::take(&mut self.undecided) {
            match (monitor.start(run), monitor.watchpoint()) {
                (Report::Proved(proof), _) => return Ok(Some(proof)),
                (Report::Abandoned, _) => {}
                (Report::Undecided, None) => self.undecided.push((monitor, None)),
                (Report::Undecided, Some(point)) => {
                    self.undecided.extend(self.watchpoints.claim(run, point)?.map(|slot| (monitor, Some(slot))));
                }
            }
        }
        self.set_breakpoints(run).map(|()| None)
    }

    fn set_breakpoints(&mut self, run: &mut Run) -> Result<()> {
        let wanted = Vec::from_iter(self.undecided.iter().flat_map(|(monitor, _)| monitor.breakpoints()).copied());
        self.watchpoints.break_at(run, &wanted)
    }

    pub fn run_is_undisturbed(&self) -> bool {
        self.undecided.iter().any(|(monitor, _)| monitor.run_is_undisturbed())
    }

    pub fn on_stop(&mut self, run: &mut Run, policy: &Policy, stop: &Stop) -> Result<Option<Proof>> {
        let mut index = 0;
        while let Some((monitor, slot)) = self.undecided.get_mut(index) {
            // Another's halt may have passed over an access to what this one watches.
            let report = if slot.is_some() && run.unreported_stops() != self.unreported_stops {
                Report::Abandoned
            } else {
                monitor.on_stop(&mut Watched::new(run, policy, &mut self.watchpoints, *slot), stop)?
            };
            match report {
                Report::Undecided => index += 1,
                Report::Abandoned => self.remove(index, run)?,
                Report::Proved(proof) => return Ok(Some(proof)),
            }
        }
        if !matches!(stop, Stop::Ended(_)) {
            self.set_breakpoints(run)?;
        }
        Ok(None)
    }

    /// For a run that goes on after a proof.
    pub fn detach(&mut self, run: &mut Run) -> Result<()> {
        (0..self.undecided.len()).try_for_each(|_| self.remove(0, run))?;
        self.set_breakpoints(run)
    }

    fn remove(&mut self, index: usize, run: &mut Run) -> Result<()> {
        self.undecided.remove(index).1.map_or(Ok(()), |slot| self.watchpoints.release(run, slot))
    }
}
