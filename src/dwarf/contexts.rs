//! The stacks that `swapcontext` has suspended, found by the `ucontext_t` that each was saved in.

use std::ops::Range;

use super::{
    AddressSpace, End, Thread, Walk,
    code::Code,
    read_word,
    unwind::{CALLER_SAVED, RIP, RSP, Saved, in_context, value},
    words,
};

/// glibc points a context's `fpregs`, which is at the first offset, at its own `__fpregs_mem`, at the second.
const FPREGS: u64 = 224;
const FPREGS_MEM: u64 = 424;

impl AddressSpace {
    /// Whether the program itself may have such stacks.
    pub fn makes_contexts(&self) -> bool {
        self.own_modules().any(|module| module.uses("makecontext"))
    }

    /// One walk for each stack that a context in `memory` leads to, and that is not among the `running` ones.
    pub fn suspended(&self, thread: &dyn Thread, memory: &[Range<u64>], running: &[&Walk], limit: usize) -> Vec<Walk> {
        let code = Code { space: self, thread };
        let marks = memory.iter().flat_map(|bytes| words(thread, bytes.clone()));
        let contexts = marks.filter(|&(at, word)| word == at.wrapping_add(FPREGS_MEM - FPREGS));
        let mut walks: Vec<_> = contexts.filter_map(|(at, _)| resumed(code, at.checked_sub(FPREGS)?, limit)).collect();
        // A context that was resumed keeps its values. Its frames have been overwritten since, or are callees of a
        // call that went elsewhere.
        walks.sort_by_cached_key(|walk| (stray_calls(code, walk), walk.frames.len()));
        let outermost = |walk: &Walk| walk.frames.last().map(|frame| frame.stack_pointer);
        let mut known: Vec<_> = running.iter().map(|walk| (walk.end, outermost(walk))).collect();
        walks.retain(|walk| {
            let is_same = |&(end, top): &(End, _)| top == outermost(walk) || end == End::Main && walk.end == End::Main;
            let is_new = !known.iter().any(is_same);
            known.push((walk.end, outermost(walk)));
            is_new
        });
        walks.sort_by_key(outermost);
        walks
    }
}

/// `None` unless the call that saved the context is still on its stack, and that stack has not run to its end.
fn resumed(code: Code, context: u64, limit: usize) -> Option<Walk> {
    let mut registers = in_context(context);
    CALLER_SAVED.into_iter().for_each(|number| registers[number] = Saved::Lost);
    let [pc, stack_pointer] = [RIP, RSP].map(|number| value(registers[usize::from(number)], code.thread));
    code.call_before(pc?).filter(|_| stack_pointer.and_then(|at| read_word(code.thread, at.wrapping_sub(8))) == pc)?;
    let walk = code.space.walk_from(code.thread, registers, false, limit);
    let is_live = match walk.end {
        End::Main | End::Start => true,
        End::Coroutine => code.starts_context(walk.frames.last()?.pc),
        End::Limit | End::Stuck => false,
    };
    is_live.then_some(walk)
}

/// How many frames are not in the function that their caller called.
fn stray_calls(code: Code, walk: &Walk) -> usize {
    let is_stray = |callee: u64, caller: u64| {
        let target = code.call_before(caller).filter(|call| call.is_call_near())?.near_branch_target();
        Some(code.space.function_range(callee.wrapping_sub(1))?.start != target)
    };
    let calls = walk.frames.windows(2).filter(|pair| pair[0].stack_pointer != pair[1].stack_pointer);
    calls.filter(|pair| is_stray(pair[0].pc, pair[1].pc) == Some(true)).count()
}
