//! A thread's frames, as GDB lists them.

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
        let is_rust = file.as_deref().is_some_and(|file| file.ends_with(".rs"));
        Frame {
            has_system_source,
            function: frame.text("func").filter(|name| *name != "??").map(str::to_owned),
            pc,
            source: file.zip(frame.number("line").map(|line| line as u32)),
            in_system_library: modules.is_some_and(|modules| match modules.at(pc) {
                Some(module) => {
                    module.is_system_library() || has_system_source && is_rust && module.is_runtime_code(pc)
                }
                None => frame.text("func") == Some(SIGNAL_FRAME),
            }),
        }
    };
    Ok(reply.fields.list("stack").iter().map(frame).collect())
}
