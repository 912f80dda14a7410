//! Removes the System V shared memory that a run has made. It would outlast its processes until the next boot.

use std::{
    collections::BTreeMap,
    fs,
    ops::RangeInclusive,
    time::{SystemTime, UNIX_EPOCH},
};

use nix::unistd::Pid;

use crate::sys::segment;

const STILL_ALIVE: u64 = u64::MAX;

/// Dropping it removes those that its creators have made.
#[derive(Default)]
pub struct Segments {
    /// When each id was the run's, in seconds of the system's clock. Before and after, it may be any other process's.
    creators: BTreeMap<Pid, Vec<RangeInclusive<u64>>>,
}

impl Segments {
    pub(super) fn add_creator(&mut self, process: Pid) {
        let lives = self.creators.entry(process).or_default();
        if lives.last().is_none_or(|life| *life.end() != STILL_ALIVE) {
            // The kernel stamps them by a clock that may be a tick behind.
            lives.push(now().saturating_sub(1)..=STILL_ALIVE);
        }
    }

    pub(super) fn note_end(&mut self, process: Pid) {
        if let Some(life) = self.creators.get_mut(&process).and_then(|lives| lives.last_mut()) {
            *life = *life.start()..=now();
        }
    }

    /// The id in a line of `/proc/sysvipc/shm`, if the segment is the run's.
    fn own(&self, line: &str) -> Option<i32> {
        let fields = Vec::from_iter(line.split_ascii_whitespace());
        let [_, id, _, _, creator, _, _, _, _, _, _, _, _, changed, ..] = fields[..] else { return None };
        let (lives, changed) = (self.creators.get(&Pid::from_raw(creator.parse().ok()?))?, changed.parse().ok()?);
        id.parse().ok().filter(|_| lives.iter().any(|life| life.contains(&changed)))
    }
}

impl Drop for Segments {
    fn drop(&mut self) {
        if !self.creators.is_empty() {
            let all = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
            all.lines().filter_map(|line| self.own(line)).for_each(segment::remove);
        }
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_of_an_earlier_or_later_owner_of_an_id_is_not_the_runs() {
        // No real process has it.
        let id = Pid::from_raw(i32::MAX);
        let mut segments = Segments::default();
        let start = now();
        segments.add_creator(id);
        let during = now();
        segments.note_end(id);
        let own = |made: u64| segments.own(&format!("0 7 600 4096 {id} 0 0 0 0 0 0 0 0 {made} 0 0"));
        assert_eq!([start - 60, during, now() + 60].map(own), [None, Some(7), None]);
    }
}
