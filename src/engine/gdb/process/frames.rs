//! A thread's frames, as GDB lists them.

use std::collections::HashMap;

use anyhow::Result;

use super::modules::Modules;
use crate::{
    dwarf,
    mi::{self, Session},
    site::Frame,
};

pub const SIGNAL_FRAME: &str = "<signal handler called>";

/// The innermost frames of the thread that GDB knows by this number.
pub fn list(mi: &mut Session, thread: u64, most: usize, modules: Option<&Modules>) -> Result<Vec<Frame>> {
    let Ok(reply) = mi.attempt(&format!("-stack-list-frames --thread {thread} 0 {}", most.max(1) - 1))? else {
        return Ok(vec![]);
    };
    let frame = |frame: &mi::Value| {
        let pc = frame.number("addr").unwrap_or(0);
        let file = frame.text("file").map(str::to_owned);
        let has_system_source = frame.text("fullname").is_some_and(dwarf::is_system_source);
        Frame {
            has_system_source,
            function: frame.text("func").filter(|name| *name != "??").map(str::to_owned),
            pc,
            source: file.zip(frame.number("line").map(|line| line as u32)),
            in_system_library: modules.is_some_and(|modules| match modules.at(pc) {
                Some(module) => module.is_system_library(),
                None => frame.text("func") == Some(SIGNAL_FRAME),
            }),
        }
    };
    let mut frames: Vec<_> = reply.fields.list("stack").iter().map(frame).collect();
    if let Some(modules) = modules {
        complete(&mut frames, modules);
    }
    Ok(frames)
}

/// GDB does not know which code is a language's runtime, whose region a function is, or that it serves several.
fn complete(frames: &mut [Frame], modules: &Modules) {
    let mut space = None;
    let mut known = HashMap::new();
    let mut is_interrupted = true;
    for place in frames.chunk_by_mut(|callee, caller| callee.pc == caller.pc) {
        // A return address may already belong to the next function.
        let address = place[0].pc.wrapping_sub(u64::from(!is_interrupted));
        is_interrupted = place[0].function.as_deref() == Some(SIGNAL_FRAME);
        if modules.at(address).is_none_or(|module| module.is_system_library() || module.file().is_none()) {
            continue;
        }
        let ours =
            known.entry(address).or_insert_with(|| space.get_or_insert_with(|| modules.space()).positions(address));
        // GDB leaves out an inlined call that is about to begin. A recursion repeats the calls of one place.
        let hidden = ours.len().saturating_sub(place.len());
        for (frame, our) in place.iter_mut().zip(ours.iter().skip(hidden).cycle()) {
            frame.in_system_library |= our.in_system_library;
            let is_go = frame.source.as_ref().is_some_and(|(file, _)| file.ends_with(".go"));
            frame.has_system_source |= is_go && our.has_system_source;
            if our.function.as_deref().is_some_and(dwarf::is_composed_name) {
                frame.function.clone_from(&our.function);
                frame.source = frame.source.take().and(our.source.clone());
            }
        }
    }
}
