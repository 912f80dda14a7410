//! What a corrupted program may take before it is stopped.

use indicatif::HumanBytes;
use nix::unistd::Pid;
use procfs::process::Process;

use crate::{measurement::Measurement, outcome::Ending};

const MIB: u64 = 1 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub written_bytes: u64,
    pub memory_bytes: u64,
    pub threads: usize,
}

impl Limits {
    pub fn new(baseline: &Measurement) -> Self {
        Self {
            written_bytes: 4 * baseline.written_bytes + 64 * MIB,
            memory_bytes: 4 * baseline.peak_memory_bytes + 512 * MIB,
            threads: 4 * baseline.threads as usize + 256,
        }
    }

    pub fn wrote_too_much(&self) -> Ending {
        Ending::Hung(format!("it wrote more than the limit of {}", HumanBytes(self.written_bytes)))
    }

    pub fn check_memory(&self, bytes: u64) -> Option<Ending> {
        let reason = || format!("it took more memory than the limit of {}", HumanBytes(self.memory_bytes));
        (bytes > self.memory_bytes).then(|| Ending::OverLimit(reason()))
    }

    pub fn check_threads(&self, threads: usize) -> Option<Ending> {
        let reason = || format!("it had more than the limit of {} threads and processes", self.threads);
        (threads > self.threads).then(|| Ending::OverLimit(reason()))
    }
}

pub fn resident_bytes(process: Pid) -> u64 {
    Process::new(process.as_raw())
        .and_then(|process| process.statm())
        .map_or(0, |statm| statm.resident * procfs::page_size())
}
