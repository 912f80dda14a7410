//! Removes the System V shared memory that a run has made. It would outlast its processes until the next boot.

use std::{
    collections::BTreeSet,
    fs,
    time::{SystemTime, UNIX_EPOCH},
};

use nix::unistd::Pid;

use crate::sys::segment;

/// Dropping it removes those that its creators have made.
#[derive(Default)]
pub struct Segments {
    creators: BTreeSet<Pid>,
    /// When the first began, in seconds of the system's clock. An older segment is that of an earlier owner of its id.
    since: Option<u64>,
}

impl Segments {
    pub(super) fn add_creator(&mut self, process: Pid) {
        // The kernel stamps them by a clock that may be a tick behind.
        let now = || SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs().saturating_sub(1));
        self.since.get_or_insert_with(now);
        self.creators.insert(process);
    }

    /// The id in a line of `/proc/sysvipc/shm`, if the segment is the run's.
    fn own(&self, line: &str) -> Option<i32> {
        let fields = Vec::from_iter(line.split_ascii_whitespace());
        let [_, id, _, _, creator, _, _, _, _, _, _, _, _, changed, ..] = fields[..] else { return None };
        let is_own = self.creators.contains(&Pid::from_raw(creator.parse().ok()?))
            && changed.parse::<u64>().ok()? >= self.since?;
        id.parse().ok().filter(|_| is_own)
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
