//! The stacks that `swapcontext` has suspended, found by the `ucontext_t` that each was saved in.

use std::ops::Range;

use super::{code::ProcessCode, frame::Walk, unwind::End};
use crate::arch::target::words;

/// One walk for each stack that a context in `memory` leads to, and that is not among the `running` ones.
pub fn suspended(code: ProcessCode, memory: &[Range<u64>], running: &[&Walk], limit: usize) -> Vec<Walk> {
    let (pointer, pointee) = code.instructions.abi().context_mark;
    let marks = memory.iter().flat_map(|bytes| words(code.thread, bytes.clone()));
    let contexts = marks.filter(|&(at, word)| word == at.wrapping_add(pointee - pointer));
    let mut walks: Vec<_> = contexts.filter_map(|(at, _)| resumed(code, at.checked_sub(pointer)?, limit)).collect();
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

/// `None` unless the call that saved the context is still on its stack, and that stack has not run to its end.
fn resumed(code: ProcessCode, context: u64, limit: usize) -> Option<Walk> {
    let walk = Walk::new(code, code.instructions.suspended_registers(&code, context)?, false, limit);
    let is_live = match walk.end {
        End::Main | End::Start => true,
        End::Coroutine => code.instructions.starts_context(&code, walk.frames.last()?.pc),
        End::Limit | End::Stuck => false,
    };
    is_live.then_some(walk)
}

/// How many frames are not in the function that their caller called.
fn stray_calls(code: ProcessCode, walk: &Walk) -> usize {
    let is_stray = |callee: u64, caller: u64| {
        let target = code.instructions.call_before(&code, caller)?.target?;
        Some(code.mappings.function_range(callee.wrapping_sub(1))?.start != target)
    };
    let calls = walk.frames.windows(2).filter(|pair| pair[0].stack_pointer != pair[1].stack_pointer);
    calls.filter(|pair| is_stray(pair[0].pc, pair[1].pc) == Some(true)).count()
}
