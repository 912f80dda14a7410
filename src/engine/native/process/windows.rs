//! The windows that a run marks, and the time that it has spent in them.

use std::{
    collections::BTreeMap,
    ops::{Add, Sub},
};

use nix::unistd::Pid;

use super::ancestry::Ancestry;

/// What adds up as a run goes on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Totals {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub asleep_seconds: f64,
    pub trapped_calls: f64,
}

#[derive(Clone, Default)]
pub struct Windows {
    /// The program is known to mark some, so faults fall nowhere else.
    pub are_in_force: bool,
    /// How often one has opened while none was open.
    pub count: u64,
    /// The run's clock at the first of those.
    pub first_opening: f64,
    /// For each process that has some open: how many.
    depths: BTreeMap<Pid, u64>,
    /// The run's totals at the last opening and the last closing.
    opening: Totals,
    closing: Totals,
    /// Within the windows before the last.
    earlier: Totals,
}

impl Windows {
    /// For a fork of the process, which has no ancestors.
    pub(super) fn for_fork(&self, ancestry: &Ancestry, process: Pid, fork: Pid) -> Self {
        let depth =
            self.depths.iter().filter(|(holder, _)| covers(ancestry, **holder, process)).map(|(_, depth)| depth).sum();
        Self { depths: BTreeMap::from_iter((depth > 0).then_some((fork, depth))), ..self.clone() }
    }

    pub fn are_open(&self) -> bool {
        !self.depths.is_empty()
    }

    /// The run's clock at the last opening or closing.
    pub fn last_change(&self) -> f64 {
        self.closing.seconds
    }

    /// Whether no process may take a fault now.
    pub fn bar_faults(&self) -> bool {
        self.are_in_force && !self.are_open()
    }

    pub(super) fn admit(&self, ancestry: &Ancestry, process: Pid) -> bool {
        !self.are_in_force || self.depths.keys().any(|&holder| covers(ancestry, holder, process))
    }

    /// Gives the process so many open windows. True if that opens the run's first, or closes its last.
    pub(super) fn set_depth(&mut self, process: Pid, depth: impl FnOnce(u64) -> u64) -> bool {
        let were_open = self.are_open();
        let depth = depth(self.depths.remove(&process).unwrap_or(0));
        self.depths.extend((depth > 0).then_some((process, depth)));
        if self.are_open() && !were_open {
            self.earlier = self.earlier + (self.closing - self.opening);
            self.count += 1;
        }
        self.are_open() != were_open
    }

    /// Says when that happened. A later call corrects an earlier one.
    pub(super) fn date_last_change(&mut self, now: Totals) {
        self.closing = now;
        if self.are_open() {
            self.opening = now;
            self.first_opening = if self.count == 1 { now.seconds } else { self.first_opening };
        }
    }

    /// The part of the run's totals that lies within them.
    pub(super) fn within(&self, now: Totals) -> Totals {
        self.earlier + (if self.are_open() { now } else { self.closing } - self.opening)
    }
}

/// A process's window is its descendants' too.
fn covers(ancestry: &Ancestry, holder: Pid, process: Pid) -> bool {
    holder == process || ancestry.descends_from(process, holder)
}

impl Totals {
    fn combine(self, other: Self, each: fn(f64, f64) -> f64) -> Self {
        Self {
            seconds: each(self.seconds, other.seconds),
            cpu_seconds: each(self.cpu_seconds, other.cpu_seconds),
            wall_seconds: each(self.wall_seconds, other.wall_seconds),
            asleep_seconds: each(self.asleep_seconds, other.asleep_seconds),
            trapped_calls: each(self.trapped_calls, other.trapped_calls),
        }
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, Add::add)
    }
}

impl Sub for Totals {
    type Output = Self;

    /// Taking the cost of a stop off the clock may set that back a little.
    fn sub(self, other: Self) -> Self {
        self.combine(other, |later, earlier| (later - earlier).max(0.0))
    }
}
