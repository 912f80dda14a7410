//! Finds the frames in which a debugger should show a fault.

use std::path::Path;

use anyhow::Result;

use super::{process::Process, state::ThreadState};
use crate::{dwarf, fault::Fault, tracer::Tid};

const SEARCHED_FRAMES: usize = 10_000;

/// A frame, in terms that hold for any unwinder.
#[derive(Clone, Copy)]
pub struct FaultFrame {
    pub tid: Tid,
    pub depth: usize,
    pub pc: u64,
    pub stack_pointer: u64,
    /// How many calls it is inlined into, which share its pc and stack pointer.
    pub inlined_into: usize,
}

/// The frames that fit the fault's variable best, innermost first, all of one thread. The first of `threads` is the
/// fault's own, and wins a tie. `value` is what the corrupted place holds now.
pub fn fault_frames(threads: &[Tid], fault: &Fault, address: Option<u64>, value: &[u8]) -> Result<Vec<FaultFrame>> {
    let mut best = (Fit::default(), vec![]);
    for &tid in threads {
        let process = Process::open(tid)?;
        let state = ThreadState::new(tid, process.pages.clone())?;
        let frames = process.space.frames(&state, SEARCHED_FRAMES);
        for (depth, frame) in frames.iter().enumerate() {
            let variable = frame.variables(&state).into_iter().find(|variable| is_meant(variable, fault));
            let held = variable.as_ref().and_then(|variable| variable.value.as_ref());
            let memory = held.and_then(|held| held.memory(&state));
            let fit = Fit {
                has_variable: variable.is_some(),
                has_address: memory.zip(address).is_some_and(|(memory, address)| memory.contains(&address)),
                is_function: tid == threads[0]
                    && fault.function.is_some()
                    && frame.position().function == fault.function,
                has_value: fault.expression == fault.variable
                    && held.and_then(|it| it.read(&state)).is_some_and(|it| it == value),
                is_located: held.is_some(),
            };
            if fit > best.0 {
                best = (fit, vec![]);
            }
            if fit == best.0
                && fit != Fit::default()
                && best.1.first().is_none_or(|first: &FaultFrame| first.tid == tid)
            {
                let (pc, stack_pointer) = (frame.pc, frame.stack_pointer);
                let callers = frames[depth + 1..].iter();
                let inlined_into = callers.take_while(|it| (it.pc, it.stack_pointer) == (pc, stack_pointer)).count();
                best.1.push(FaultFrame { tid, depth, pc, stack_pointer, inlined_into });
            }
        }
    }
    Ok(best.1)
}

/// The earlier fields weigh more.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Fit {
    has_variable: bool,
    has_address: bool,
    is_located: bool,
    is_function: bool,
    has_value: bool,
}

/// Older records have only a part of the file's path.
fn is_meant(variable: &dwarf::Variable, fault: &Fault) -> bool {
    let name = |file: &Option<String>| file.as_ref().and_then(|file| Some(Path::new(file).file_name()?.to_owned()));
    Some(&variable.name) == fault.variable.as_ref()
        && variable.line == fault.line
        && name(&variable.file) == name(&fault.file)
}
