//! Ends a run as it enters a function that `detectFunction` matches.
//!
//! A run that will take a fault gets its traps with the fault. Until then it is undisturbed, and its code must be as it
//! is in the file for operands, proofs and replays.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};

use super::{Execution, breakpoints::TRAP_INSTRUCTION};
use crate::{
    dwarf::{AddressSpace, Loaded},
    engine::detection::Detector,
    outcome::Ending,
    tracer::{Memory, Tid},
};

/// By address: the function, and the byte that the trap replaced.
pub type Traps = BTreeMap<u64, (String, u8)>;

impl Execution {
    /// Sets the traps in every process of a halted run, and in all code that is loaded from now on.
    pub fn detect(&mut self, detector: Option<&Arc<Detector>>) -> Result<()> {
        self.detector = detector.cloned();
        if self.detector.is_some() && self.ending.is_none() {
            let processes: BTreeMap<_, _> = self.threads().map(|(tid, thread)| (thread.process, tid)).collect();
            for tid in processes.into_values() {
                self.set_detection_traps(tid, &AddressSpace::of_process(tid.0, false)?.modules())?;
            }
        }
        Ok(())
    }

    /// `modules` are all that the thread's process has now.
    pub(super) fn set_detection_traps(&mut self, tid: Tid, modules: &[Loaded]) -> Result<()> {
        let (Some(detector), Some(process)) = (&self.detector, self.tracer.process_of(tid)) else { return Ok(()) };
        let memory = Memory::open(tid)?;
        let mut traps = Traps::new();
        for loaded in modules {
            for entry in detector.entries(loaded.module, loaded.is_system_library).iter() {
                let (address, Some(original)) = (entry.address.wrapping_add(loaded.bias), entry.first_byte) else {
                    continue;
                };
                let written = memory.write(address, &[TRAP_INSTRUCTION]);
                written.with_context(|| format!("cannot set a breakpoint in {}", entry.function))?;
                traps.insert(address, (entry.function.clone(), original));
            }
        }
        self.images.entry(process).or_default().detection_traps = traps;
        Ok(())
    }

    fn detection_traps(&self, tid: Tid) -> Option<&Traps> {
        Some(&self.images.get(&self.tracer.process_of(tid)?)?.detection_traps)
    }

    /// Ends the run if one of the traps is at this address, which the thread has got to.
    pub(super) fn ends_at(&mut self, tid: Tid, address: u64) -> bool {
        let Some((function, _)) = self.detection_traps(tid).and_then(|traps| traps.get(&address)) else { return false };
        let ending = Ending::Detected(function.clone());
        self.ending.get_or_insert(ending);
        true
    }

    /// Puts the replaced bytes back into code that was read from `start`.
    pub fn hide_detection_traps(&self, tid: Tid, start: u64, code: &mut [u8]) {
        let span = start..start.saturating_add(code.len() as u64);
        for (address, (_, original)) in self.detection_traps(tid).into_iter().flat_map(|all| all.range(span.clone())) {
            code[(address - start) as usize] = *original;
        }
    }
}
