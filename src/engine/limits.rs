//! What a corrupted program may take before it is stopped.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use nix::{sys::statvfs::statvfs, unistd::Pid};
use procfs::process::Process;

use super::Measurement;
use crate::outcome::Ending;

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

/// A run that met a full disk says nothing about its fault. Call this before the run's files are removed.
pub fn ensure_room(folder: &Path) -> Result<()> {
    // Another job may have freed its files since this run failed to write.
    static WAS_FULL: AtomicBool = AtomicBool::new(false);
    let disk = statvfs(folder)?;
    let has_inodes = disk.files() == 0 || disk.files_available() > 16;
    let is_full = disk.blocks_available() * disk.fragment_size() < MIB || !has_inodes;
    ensure!(
        !WAS_FULL.fetch_or(is_full, Ordering::SeqCst) && !is_full,
        "the disk that holds the runs' files ({}) is full; free some space or set TMPDIR to another folder",
        folder.display()
    );
    Ok(())
}
