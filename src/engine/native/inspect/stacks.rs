//! A thread's stacks beside the one that it runs on, and the frames that none of them shows.

use std::ops::Range;

use anyhow::Result;
use procfs::process::{MMapPath, MemoryMap};

use super::{
    process::mapping_at,
    thread::{InspectedThread, MAX_FRAMES},
};
use crate::{
    dwarf::{self, End, Walk},
    site::{Unseen, overlaps},
};

/// How far above its last known frame a stack that is not the thread's own may go on.
const LONGEST_OTHER_STACK: u64 = 8 << 20;

/// The memory of the stack that the thread began on, and the mapping that it lies in.
pub fn own_stack(inspected: &InspectedThread) -> Result<Option<(&MemoryMap, Range<u64>)>> {
    let maps = inspected.process.maps()?;
    let registers = &inspected.state.registers;
    // The C library puts a thread's record, which the thread pointer points at, above its stack.
    let below_record =
        mapping_at(maps, registers.thread_pointer()).map(|map| (map, map.address.0..registers.thread_pointer()));
    let is_there = |pointer| below_record.as_ref().is_some_and(|(_, bytes)| bytes.contains(&pointer));
    let is_forked_from_thread = || is_there(registers.sp()) && inspected.walk().end == End::Start;
    if inspected.thread.tid.pid() != inspected.thread.pid || is_forked_from_thread() {
        return Ok(below_record);
    }
    let first = maps.iter().find(|map| map.pathname == MMapPath::Stack);
    Ok(first.map(|map| (map, map.address.0..inspected.thread.stack_top.unwrap_or(u64::MAX).min(map.address.1))))
}

/// The suspended stacks of a thread, among `all` the threads of its process. Coroutines count as the first thread's.
pub fn suspended<'a>(inspected: &'a InspectedThread, all: &[&InspectedThread]) -> Result<Vec<&'a Walk>> {
    let process = &*inspected.process;
    if process.suspended.get().is_none() {
        let mut found = vec![];
        if process.space.has_goroutines() {
            let running: Vec<_> = all.iter().map(|inspected| inspected.walk()).collect();
            let first = all.first().unwrap_or(&inspected).thread.number;
            found.extend(
                process.space.goroutines(&inspected.state, &running, MAX_FRAMES).into_iter().map(|walk| (first, walk)),
            );
        } else if process.space.makes_contexts() {
            let running: Vec<_> = all.iter().map(|inspected| inspected.walk()).collect();
            for walk in process.space.suspended(&inspected.state, process.resident()?, &running, MAX_FRAMES) {
                let mut owner = all.first().filter(|_| walk.end == End::Coroutine);
                for other in all.iter().filter(|other| !is_whole(&walk) || !is_whole(other.walk())) {
                    let top = walk.frames.last().map_or(0, |frame| frame.stack_pointer);
                    owner =
                        if own_stack(other)?.is_some_and(|(_, own)| own.contains(&top)) { Some(other) } else { owner };
                }
                found.extend(owner.map(|owner| (owner.thread.number, walk)));
            }
        }
        process.suspended.get_or_init(|| found);
    }
    let all = process.suspended.get().into_iter().flatten();
    Ok(all.filter(|(thread, _)| *thread == inspected.thread.number).map(|(_, walk)| walk).collect())
}

/// Whether it goes back to the beginning of a thread.
pub fn is_whole(walk: &Walk) -> bool {
    matches!(walk.end, End::Main | End::Start)
}

/// The walk of the stack that the thread began on, running or suspended.
pub fn first_stack<'a>(inspected: &'a InspectedThread, all: &[&InspectedThread]) -> Result<Option<&'a Walk>> {
    if is_whole(inspected.walk()) {
        return Ok(Some(inspected.walk()));
    }
    Ok(suspended(inspected, all)?.into_iter().find(|walk| is_whole(walk)))
}

/// The callers that the running stack's walk did not reach.
pub fn unseen_calls(inspected: &InspectedThread) -> Result<Option<Unseen>> {
    let walk = inspected.walk();
    let Some(last) = walk.frames.last().filter(|_| matches!(walk.end, End::Stuck | End::Limit)) else {
        return Ok(None);
    };
    // Go's runtime works on stacks of its own, which none of the program's functions has called.
    if walk.end == End::Stuck && inspected.process.space.has_goroutines() && last.position().in_system_library {
        return Ok(None);
    }
    let thread = inspected.thread.number;
    let from = last.stack_pointer;
    let end = match own_stack(inspected)?.filter(|(_, own)| own.contains(&from)) {
        Some((_, own)) => own.end,
        None => mapping_at(inspected.process.maps()?, from)
            .map_or(from, |map| map.address.1.min(from + LONGEST_OTHER_STACK)),
    };
    let place = last.position().function.map_or(format!("the code at {:#x}", last.pc), |name| format!("`{name}`"));
    let cause = match walk.end {
        End::Limit => format!("the stack of thread {thread} has more than {MAX_FRAMES} frames"),
        _ => format!("the stack of thread {thread} cannot be unwound past {place}"),
    };
    Ok(Some(Unseen { cause, remedy: None, possible_calls: Some(possible_calls(inspected, from..end)?) }))
}

/// The frames whose variables cannot be listed.
pub fn unseen_variables(inspected: &InspectedThread, all: &[&InspectedThread]) -> Result<Option<Unseen>> {
    let space = &inspected.process.space;
    let mut unnamed = inspected.frames().iter().filter(|frame| !frame.has_table());
    if let Some(path) = unnamed.find_map(|frame| space.unreadable_library(&inspected.state, frame.pc)) {
        let cause = format!("cannot read {}", path.display());
        let remedy = "keep that file while the program runs";
        return Ok(Some(Unseen { cause, remedy: Some(remedy.to_owned()), possible_calls: None }));
    }
    let calls = unseen_calls(inspected)?;
    if space.has_goroutines() {
        let is_lost = suspended(inspected, all)?.iter().any(|walk| walk.end != End::Coroutine);
        let cause = "the stack of a goroutine cannot be unwound".to_owned();
        return Ok(is_lost.then_some(Unseen { cause, remedy: None, possible_calls: None }).or(calls));
    }
    if first_stack(inspected, all)?.is_some() {
        return Ok(calls);
    }
    let Some((_, own)) = own_stack(inspected)? else { return Ok(calls) };
    if let Some(calls) = calls.filter(|_| own.contains(&inspected.state.registers.sp())) {
        // It may be on a coroutine's stack in a local array, with its maker's callees below.
        return Ok(Some(Unseen { possible_calls: Some(possible_calls(inspected, own)?), ..calls }));
    }
    // Whatever has switched stacks may have suspended any number of them.
    let thread = inspected.thread.number;
    let cause = format!("thread {thread} runs on a coroutine's stack, and swapcontext did not suspend its own");
    Ok(Some(Unseen { cause, remedy: None, possible_calls: None }))
}

fn possible_calls(inspected: &InspectedThread, bytes: Range<u64>) -> Result<Vec<dwarf::PossibleCall>> {
    let words = overlaps(bytes, inspected.process.resident()?).flat_map(|part| dwarf::words(&inspected.state, part));
    Ok(inspected.process.space.possible_calls(&inspected.state, words.map(|(_, word)| word)))
}
