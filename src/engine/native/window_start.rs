//! A run that waits at its first window, so that what comes before is paid once. Each of its checkpoints goes on to a
//! moment of its own.
//!
//! A leader would have to make all those stops within a brief window, and would never get its caches warm.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::{
    process::{ForkFaults, Run, Stop, TouchedPages},
    runner::Runner,
};
use crate::{sampling::Moment, syscalls::Call, tracer::SyscallRegisters};

/// The seconds after its last window for which a rehearsal's page faults count. Many runs need no more.
const LOOKED_AT_AFTER: f64 = 0.1;
const EVERYTHING: Range<u64> = 0..u64::MAX;
/// Far less than the gap between the heap and the mappings.
const LARGEST_HEAP: u64 = 1 << 40;

pub struct WindowStart {
    pub run: Run,
    page_faults: ForkFaults,
}

impl WindowStart {
    /// `None` if the run ends first.
    pub fn reach(runner: Runner) -> Result<Option<Self>> {
        let mut run = runner.start()?;
        let is_there = runner.reach(&mut run, Moment::Time(0.0))?;
        Ok(is_there.then_some(Self { run, page_faults: ForkFaults::default() }))
    }

    /// The last one must be gone. After an error the run is as it was.
    pub fn checkpoint(&mut self, runner: Runner) -> Result<Run> {
        let mut copy = runner.checkpoint(&mut self.run)?;
        self.page_faults.take_ahead(&mut copy)?;
        copy.restart_clock();
        Ok(copy)
    }

    /// Takes one checkpoint to its end, as a control, and learns the page faults of the others.
    pub fn rehearse(&mut self, runner: Runner) -> Result<()> {
        let offered = runner.offered_processes(&self.run);
        let original = self.run.innermost_process()?;
        ensure!(offered.into_iter().eq([original.pid()]), "a checkpoint would leave out a process that takes faults");
        let usual_windows = runner.spawner.setup.survey().windows;
        let mut pages = TouchedPages::of(original)?;
        let mut copy = runner.checkpoint(&mut self.run)?;
        copy.stops_at_syscalls = true;
        while copy.stops_at_syscalls {
            let stop = copy.advance()?;
            let windows = &copy.windows;
            let is_past = !windows.are_open()
                && windows.count >= usual_windows
                && copy.clock.seconds > windows.last_change() + LOOKED_AT_AFTER;
            let looked_at = match stop {
                Stop::Ended(_) => break,
                _ if is_past => Some((copy.tasks.root(), EVERYTHING)),
                Stop::Syscall(tid, registers) if registers.is_at_entry() => {
                    given_back(Call::new(registers.syscall(), registers.arguments())).map(|within| (tid, within))
                }
                _ => None,
            };
            if let Some((tid, within)) = looked_at {
                copy.stops_at_syscalls = within != EVERYTHING;
                pages.look_at(tid, within)?;
            }
        }
        copy.halt()?;
        runner.control(copy)??;
        self.page_faults = pages.into_faults();
        Ok(())
    }
}

/// The addresses whose pages the call may drop, after which they show no fault.
fn given_back(call: Call) -> Option<Range<u64>> {
    let [start, length, ..] = call.arguments;
    match call.name()? {
        "exit_group" => Some(EVERYTHING),
        "munmap" | "mremap" | "madvise" | "mmap" if start > 0 => Some(start..start.saturating_add(length)),
        "brk" if start > 0 => Some(start..start.saturating_add(LARGEST_HEAP)),
        _ => None,
    }
}
