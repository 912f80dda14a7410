//! This machine, and how much of it a campaign may use.

use std::{env, fs, path::Path, thread};

use chrono::{Local, SecondsFormat};
use nix::{sys::utsname::uname, unistd::gethostname};
use procfs::{CpuInfo, Current, Meminfo};
use sha2::{Digest, Sha256};

use crate::{
    measurement::Measurement,
    store::record::{Host, Start},
};

pub const MAX_JOBS: usize = 4096;
/// A job holds an undisturbed process, a corrupted one, and copies that wait for their turn.
const PROCESSES_PER_JOB: u64 = 3;

pub fn start() -> Start {
    let time = Local::now().to_rfc3339_opts(SecondsFormat::Millis, false);
    Start { time, version: env!("CARGO_PKG_VERSION").to_owned(), host: describe(), inherited: None }
}

fn name() -> String {
    gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// Stands for this machine in a file's name.
pub fn tag() -> String {
    hex::encode(&Sha256::digest(name())[..4])
}

fn describe() -> Host {
    let system =
        uname().map(|u| format!("{} {} {}", u.sysname().display(), u.release().display(), u.machine().display()));
    let cpu = CpuInfo::current().ok().and_then(|info| Some(info.model_name(0)?.to_owned()));
    Host {
        name: name(),
        system: system.unwrap_or_default(),
        cpu: cpu.unwrap_or_default(),
        cores: cores(),
        memory_bytes: memory(),
    }
}

fn number_in(variable: &str) -> Option<u64> {
    env::var(variable).ok()?.parse().ok().filter(|&number| number > 0)
}

/// Not every cluster confines a task to what it was allocated.
fn cores() -> usize {
    let allowed = thread::available_parallelism().map_or(1, usize::from);
    let allocated = number_in("SLURM_CPUS_PER_TASK").or_else(|| number_in("SLURM_CPUS_ON_NODE"));
    allocated.map_or(allowed, |allocated| allowed.min(allocated as usize))
}

fn memory() -> u64 {
    let free = Meminfo::current().ok().map(|info| info.mem_available.unwrap_or(info.mem_free));
    let per_cpu = number_in("SLURM_MEM_PER_CPU").map(|mib| mib.saturating_mul(cores() as u64));
    let allocated = number_in("SLURM_MEM_PER_NODE").or(per_cpu).map(|mib| mib.saturating_mul(1 << 20));
    [free, allocated, cgroup_memory()].into_iter().flatten().min().unwrap_or(u64::MAX)
}

/// The lowest limit of our control group and those above it, in either version of the interface.
fn cgroup_memory() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let limits = groups.lines().filter_map(|line| {
        let (mount, file, group) = match line.split_once(':')?.1.split_once(":/")? {
            ("", group) => ("/sys/fs/cgroup", "memory.max", group),
            ("memory", group) => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => return None,
        };
        let limit = |group| fs::read_to_string(Path::new(mount).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(limit).min()
    });
    limits.min()
}

/// How many jobs the host allows a program with these figures, and what limits them.
pub fn jobs_for(host: &Host, run: &Measurement) -> (usize, String) {
    // Threads that sleep need no core.
    let cpu_seconds = run.cpu_seconds_in_window.unwrap_or(run.cpu_seconds);
    let busy = ((cpu_seconds / run.time()).round() as usize).clamp(1, run.threads.max(1) as usize);
    let by_cores = (host.cores / busy).clamp(1, MAX_JOBS);
    let by_memory = host.memory_bytes / run.peak_memory_bytes.saturating_mul(PROCESSES_PER_JOB).max(1);
    if by_memory < by_cores as u64 {
        (by_memory.max(1) as usize, format!("{} of free memory", indicatif::HumanBytes(host.memory_bytes)))
    } else if busy > 1 {
        (by_cores, format!("{} cores, and a run keeps {busy} busy", host.cores))
    } else {
        (by_cores, "one for each core".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_fit_the_cores_the_busy_threads_and_the_memory() {
        let host = Host { cores: 16, memory_bytes: 12 << 30, ..Host::default() };
        for (threads, cpu_seconds, mib, jobs) in
            [(1, 1.0, 1, 16), (4, 3.8, 1, 4), (64, 1.1, 1, 16), (64, 40.0, 1, 1), (1, 1.0, 2048, 2), (1, 1.0, 9000, 1)]
        {
            let run =
                Measurement { seconds: 1.0, cpu_seconds, threads, peak_memory_bytes: mib << 20, ..Default::default() };
            assert_eq!(jobs_for(&host, &run).0, jobs, "{run:?}");
            let (seconds_in_window, cpu_seconds_in_window) = (Some(0.01), Some(0.01 * cpu_seconds));
            let windowed = Measurement { cpu_seconds: 1.0, seconds_in_window, cpu_seconds_in_window, ..run };
            assert_eq!(jobs_for(&host, &windowed).0, jobs, "{windowed:?}");
        }
    }
}
