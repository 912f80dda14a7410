//! Other bytes in a run's code: for one execution, for a time, or for good.

use anyhow::{Context, Result};
use nix::unistd::Pid;

use super::{breakpoints::Breakpoints, tasks::Tasks};
use crate::tracer::{Memory, Tid};

/// Those that are to be taken out again.
#[derive(Default)]
pub(super) struct CodePatches(Vec<Patch>);

#[derive(Clone)]
pub(super) struct Patch {
    pub process: Pid,
    pub address: u64,
    pub original: Vec<u8>,
    pub end: End,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    /// On the run's clock.
    Time(f64),
    /// Once a thread gets to the trap at this address.
    Trap(u64),
}

impl CodePatches {
    pub fn add(&mut self, patch: Patch) {
        self.0.push(patch);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn inherit(&mut self, parent: Pid, child: Pid) {
        let copies =
            self.0.iter().filter(|patch| patch.process == parent).map(|it| Patch { process: child, ..it.clone() });
        self.0.extend(Vec::from_iter(copies));
    }

    pub fn forget(&mut self, process: Pid) {
        self.0.retain(|patch| patch.process != process);
    }

    pub fn next_end(&self) -> Option<f64> {
        self.0.iter().filter_map(|patch| if let End::Time(end) = patch.end { Some(end) } else { None }).reduce(f64::min)
    }

    /// The oldest goes first, so a newer one over the same bytes learns what they were before both.
    pub fn restore(
        &mut self,
        tasks: &Tasks,
        breakpoints: &mut Breakpoints,
        is_due: impl Fn(&Patch) -> bool,
    ) -> Result<()> {
        while let Some(at) = self.0.iter().position(&is_due) {
            let Patch { process, address, original, .. } = self.0.remove(at);
            let Some((tid, _)) = tasks.threads_of(process).next() else { continue };
            let mut code = Memory::open(tid)?.read_some(address, original.len());
            for ((byte, place), original) in code.iter_mut().zip(address..).zip(original) {
                let mut newer = self.0[at..].iter_mut().filter(|newer| newer.process == process);
                let kept = newer.find_map(|newer| newer.original.get_mut(place.checked_sub(newer.address)? as usize));
                *kept.unwrap_or(byte) = original;
            }
            write(breakpoints, (process, tid), address, &code)?;
        }
        Ok(())
    }
}

pub(super) fn write(
    breakpoints: &mut Breakpoints,
    (process, tid): (Pid, Tid),
    address: u64,
    code: &[u8],
) -> Result<()> {
    breakpoints.note_code(process, address, code);
    Memory::open(tid)?.write(address, code).with_context(|| format!("cannot write the code at {address:#x}"))
}
