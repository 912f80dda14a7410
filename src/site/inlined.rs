//! Inlined calls that have lost all their variables to the function that they lie in.
//!
//! An optimiser often describes an inlined kernel's arguments only as the variables that its caller passed. A fault in
//! those, while the kernel runs, is a fault in the kernel.

use std::ops::Range;

use anyhow::Result;

use super::stopped::{Frame, Stopped, Variable};

/// For each frame, those of the calls that are inlined into it here.
pub fn calls(frames: &[Frame]) -> Vec<Range<usize>> {
    let mut innermost = 0;
    let of = |(index, frame): (usize, &Frame)| {
        let first = &frames[innermost];
        // A recursion repeats its pc too.
        if first.pc != frame.pc || (&first.function, &first.source) == (&frame.function, &frame.source) {
            innermost = index;
        }
        innermost..index
    };
    frames.iter().enumerate().map(of).collect()
}

/// The calls that work on the `variables` of their host for want of their own, outermost first.
pub fn borrowers<'f, S: Stopped>(
    program: &mut S,
    thread: u32,
    (frames, inlined): (&'f [Frame], Range<usize>),
    variables: &[Variable<S::Value>],
) -> Result<Vec<&'f Frame>> {
    let is_global = |one: &Variable<S::Value>| {
        variables.iter().any(|other| (&one.name, &one.file, one.line) == (&other.name, &other.file, other.line))
    };
    let mut found = vec![];
    for index in inlined.rev().filter(|&index| frames[index].is_own()) {
        let own = Vec::from_iter(program.variables(thread, index)?.into_iter().filter(|one| !is_global(one)));
        if own.iter().any(|variable| variable.value.is_some()) {
            break;
        }
        found.extend((!own.is_empty()).then_some(&frames[index]));
    }
    Ok(found)
}
