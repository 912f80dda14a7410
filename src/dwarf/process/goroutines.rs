//! The stacks of the goroutines that no thread is running, found through the runtime's list of them all.

use std::ops::Range;

use object::{Object, ObjectSymbol};

use super::{code::ProcessCode, frame::Walk, image::Image, unwind::End};
use crate::{
    arch::target::{Saved, read_word},
    dwarf::{
        info::{
            outline::records_named,
            types::{Offset, members},
            unit::Units,
        },
        lookup::{Memo, identity},
    },
};

/// The states in which a goroutine has frames: runnable, running, in a system call, waiting, being moved and preempted.
const LIVE: [u64; 6] = [1, 2, 3, 4, 8, 9];
/// Without the bit that the collector sets while it scans.
const STATE: u64 = 0xfff;
/// A longer list has been overwritten.
const MOST: u64 = 1 << 24;

/// Offsets are those in a `runtime.g`.
pub struct Runtime {
    /// The address in the file of the slice `runtime.allgs`.
    list: u64,
    stack: Range<u64>,
    state: u64,
    saved_stack_pointer: u64,
    saved_pc: u64,
}

impl Runtime {
    /// `None` unless Go has built it, with debug information.
    pub fn of(image: Image) -> Option<&'static Self> {
        static RUNTIMES: Memo<usize, Option<Runtime>> = Memo::new();
        let read = || {
            let elf = image.module.file.elf;
            elf.section_by_name(".go.buildinfo")?;
            let list = elf.symbol_by_name("runtime.allgs")?.address();
            let units = image.module.debug().units().first()?.peers;
            let (stack, saved) = (offset(units, "runtime.g", "stack")?, offset(units, "runtime.g", "sched")?);
            Some(Self {
                list,
                stack: stack + offset(units, "runtime.stack", "lo")?..stack + offset(units, "runtime.stack", "hi")?,
                state: offset(units, "runtime.g", "atomicstatus")?,
                saved_stack_pointer: saved + offset(units, "runtime.gobuf", "sp")?,
                saved_pc: saved + offset(units, "runtime.gobuf", "pc")?,
            })
        };
        RUNTIMES.get(identity(image.module), read).as_ref()
    }

    /// One walk for each live goroutine that is not among the `running` ones. That of a lost one ends early.
    pub fn suspended(&self, code: ProcessCode, bias: u64, running: &[&Walk], limit: usize) -> Vec<Walk> {
        let word = |base: u64, offset: u64| read_word(code.thread, base.wrapping_add(offset));
        let list = self.list.wrapping_add(bias);
        let (Some(first), Some(length @ ..=MOST)) = (word(list, 0), word(list, 8)) else { return vec![lost()] };
        let whole = running.iter().filter(|walk| walk.end == End::Coroutine);
        let tops: Vec<_> = whole.filter_map(|walk| Some(walk.frames.last()?.stack_pointer)).collect();
        let walk = |goroutine: u64| {
            let stack = word(goroutine, self.stack.start)?..=word(goroutine, self.stack.end)?;
            if !LIVE.contains(&(word(goroutine, self.state)? & STATE)) || tops.iter().any(|top| stack.contains(top)) {
                return None;
            }
            let stack_pointer = word(goroutine, self.saved_stack_pointer)?;
            if !stack.contains(&stack_pointer) {
                return Some(lost());
            }
            let pc = word(goroutine, self.saved_pc)?;
            let registers = code.instructions.abi().after_return(|_| Saved::Lost, Saved::Computed(pc), stack_pointer);
            // One that has not begun is at the entry of its function, not after a call.
            let is_at_entry = code.mappings.function_range(pc).is_some_and(|function| function.start == pc);
            Some(Walk::new(code, registers, is_at_entry, limit))
        };
        (0..length).filter_map(|index| walk(word(first, 8 * index)?)).collect()
    }
}

fn lost() -> Walk {
    Walk { frames: vec![], end: End::Stuck }
}

fn offset(units: &'static Units, record: &str, field: &str) -> Option<u64> {
    let member =
        members(&records_named(units, record).next()?).into_iter().find(|member| member.name == Some(field))?;
    if let Offset::Bits(bits) = member.offset { Some(bits / 8) } else { None }
}
