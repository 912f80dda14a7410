//! The monitors of one trial that are still undecided.

use anyhow::Result;

use super::interface::{Monitor, Proof, Report, Watched};
use crate::engine::native::{
    policy::Policy,
    process::{Run, Stop},
    watchpoints::{Slot, Watchpoints},
};

/// The first proof stands, and ends them all.
#[derive(Default)]
pub struct Monitors(Vec<(Box<dyn Monitor>, Option<Slot>)>);

impl FromIterator<Box<dyn Monitor>> for Monitors {
    fn from_iter<I: IntoIterator<Item = Box<dyn Monitor>>>(monitors: I) -> Self {
        Self(monitors.into_iter().map(|monitor| (monitor, None)).collect())
    }
}

impl Monitors {
    pub fn start(&mut self, run: &mut Run, watchpoints: &mut Watchpoints) -> Result<Option<Proof>> {
        for (mut monitor, _) in std::mem::take(&mut self.0) {
            match (monitor.start(run), monitor.watchpoint()) {
                (Report::Proved(proof), _) => return Ok(Some(proof)),
                (Report::Abandoned, _) => {}
                (Report::Undecided, None) => self.0.push((monitor, None)),
                (Report::Undecided, Some(point)) => {
                    self.0.extend(watchpoints.claim(run, point)?.map(|slot| (monitor, Some(slot))));
                }
            }
        }
        Ok(None)
    }

    pub fn vouch_for_run(&self) -> bool {
        self.0.iter().any(|(monitor, _)| monitor.vouches_for_run())
    }

    pub fn on_stop(
        &mut self,
        run: &mut Run,
        policy: &Policy,
        watchpoints: &mut Watchpoints,
        stop: &Stop,
    ) -> Result<Option<Proof>> {
        let mut index = 0;
        while let Some((monitor, slot)) = self.0.get_mut(index) {
            match monitor.on_stop(&mut Watched::new(run, policy, watchpoints, *slot), stop)? {
                Report::Undecided => index += 1,
                Report::Abandoned => self.remove(index, run, watchpoints)?,
                Report::Proved(proof) => return Ok(Some(proof)),
            }
        }
        Ok(None)
    }

    /// For a run that goes on after a proof.
    pub fn detach(&mut self, run: &mut Run, watchpoints: &mut Watchpoints) -> Result<()> {
        (0..self.0.len()).try_for_each(|_| self.remove(0, run, watchpoints))
    }

    fn remove(&mut self, index: usize, run: &mut Run, watchpoints: &mut Watchpoints) -> Result<()> {
        self.0.remove(index).1.map_or(Ok(()), |slot| watchpoints.release(run, slot))
    }
}
