//! The traps that end a run as it enters a function that `detectFunction` matches.
//!
//! A run that will take a fault gets its traps with the fault. Until then it is undisturbed, and its code must be as it
//! is in the file for operands, proofs and replays.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use nix::unistd::Pid;

use super::{breakpoints::Replaced, tasks::Tasks};
use crate::{
    arch::TRAP,
    dwarf::{AddressSpace, Loaded},
    engine::detection::Detector,
    outcome::Ending,
    tracer::{Memory, Tid},
};

#[derive(Default)]
pub(super) struct DetectionTraps {
    detector: Option<Arc<Detector>>,
    /// For each process, by address: the function, and the bytes that the trap replaced.
    traps: BTreeMap<Pid, BTreeMap<u64, (String, Replaced)>>,
}

impl DetectionTraps {
    /// Sets them in every process of a halted run.
    pub fn enable(&mut self, detector: &Arc<Detector>, tasks: &Tasks) -> Result<()> {
        self.detector = Some(detector.clone());
        let processes: BTreeMap<_, _> = tasks.living().map(|(tid, thread)| (thread.process, tid)).collect();
        for (process, tid) in processes {
            self.set_in(process, tid, &AddressSpace::of_process(tid.0, false)?.modules())?;
        }
        Ok(())
    }

    pub fn are_wanted(&self) -> bool {
        self.detector.is_some()
    }

    /// `modules` are all that the process has now.
    pub fn set_in(&mut self, process: Pid, tid: Tid, modules: &[Loaded]) -> Result<()> {
        let Some(detector) = &self.detector else { return Ok(()) };
        let memory = Memory::open(tid)?;
        let mut traps = BTreeMap::new();
        for loaded in modules {
            for entry in detector.entries(loaded.module, loaded.is_system_library).iter() {
                let Some(original) = entry.code.and_then(|code| Replaced::try_from(code).ok()) else {
                    continue;
                };
                let address = entry.address.wrapping_add(loaded.bias);
                let written = memory.write(address, TRAP);
                written.with_context(|| format!("cannot set a breakpoint in {}", entry.function))?;
                traps.insert(address, (entry.function.clone(), original));
            }
        }
        self.traps.insert(process, traps);
        Ok(())
    }

    pub fn inherit(&mut self, parent: Pid, child: Pid) {
        self.traps.extend(self.traps.get(&parent).cloned().map(|traps| (child, traps)));
    }

    pub fn forget(&mut self, process: Pid) {
        self.traps.remove(&process);
    }

    /// For a thread that has got to this address.
    pub fn ending_at(&self, process: Pid, address: u64) -> Option<Ending> {
        self.traps.get(&process)?.get(&address).map(|(function, _)| Ending::Detected(function.clone()))
    }

    pub fn replaced(&self) -> impl Iterator<Item = ((Pid, u64), Replaced)> {
        let all = self.traps.iter().flat_map(|(process, traps)| traps.iter().map(move |trap| (process, trap)));
        all.map(|(process, (address, (_, original)))| ((*process, *address), *original))
    }

    /// Puts the replaced bytes back into code that was read from `start`.
    pub fn hide(&self, process: Pid, start: u64, code: &mut [u8]) {
        let span = start..start.saturating_add(code.len() as u64);
        for (address, (_, original)) in self.traps.get(&process).into_iter().flat_map(|all| all.range(span.clone())) {
            code[(address - start) as usize..].iter_mut().zip(original).for_each(|(byte, original)| *byte = *original);
        }
    }
}
