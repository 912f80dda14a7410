//! Moves a stop out of the code that watches for freed buffers, through which no stack can be unwound.

use anyhow::Result;

use super::{diversions::Diversions, run::Run, thread::State};
use crate::{
    engine::native::inspect,
    outcome::Ending,
    tracer::{Memory, Tid},
};

/// Bounds on what `malloc_usable_size` takes of the stack, and on a whole stub with it.
const CALLEE_BYTES: usize = 4 << 10;
const CALLEE_FRAMES: usize = 8;
const MOST_STEPS: u32 = 2000;

impl Run {
    /// For a halted run. Gives the ending if the program gets there first.
    pub fn step_out_of_stubs(&mut self) -> Result<Option<Ending>> {
        for (tid, stubs) in self.threads_with_stubs() {
            let mut steps = 0..MOST_STEPS;
            while self.is_in_stub(tid, &stubs)? && steps.next().is_some() {
                if let Some(ending) = self.step_on(tid, 1)? {
                    return Ok(Some(ending));
                }
            }
        }
        Ok(None)
    }

    /// For a halted run: whether a thread is in one.
    pub fn is_stopped_in_stub(&self) -> Result<bool> {
        for (tid, stubs) in self.threads_with_stubs() {
            if self.is_in_stub(tid, &stubs)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn threads_with_stubs(&self) -> Vec<(Tid, Diversions)> {
        let stubs_of = |process| Some(&self.buffers.processes.get(&process)?.diversions).filter(|it| !it.is_empty());
        let running = self.tasks.living().filter(|(_, thread)| !thread.waiting);
        running.filter_map(|(tid, thread)| Some((tid, stubs_of(thread.process)?.clone()))).collect()
    }

    fn is_in_stub(&self, tid: Tid, stubs: &Diversions) -> Result<bool> {
        if self.tasks.get(tid).is_none_or(|thread| thread.state != State::Parked) {
            return Ok(false);
        }
        let registers = tid.registers()?;
        if stubs.has_stub_at(registers.pc()) {
            return Ok(true);
        }
        // Unwinding is slow, and a word on the stack may be left from long ago.
        let stack = Memory::open(tid)?.read_some(registers.sp(), CALLEE_BYTES);
        Ok(stack.as_chunks().0.iter().any(|word| stubs.has_stub_at(u64::from_ne_bytes(*word)))
            && inspect::return_addresses(tid, CALLEE_FRAMES)?.into_iter().any(|pc| stubs.has_stub_at(pc)))
    }
}
