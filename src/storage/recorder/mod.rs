//! Runs a workload under the tracer, and records what it does under its root.

mod calls;
mod command;
mod effects;
mod elsewhere;
mod file_call;
mod journal;
mod lateness;
mod mappings;
mod names;
mod outward_links;
mod run;
mod running;
mod self_check;
mod session;
mod source;
mod untouched;

use std::{path::Path, sync::Arc};

use anyhow::Result;

use self::journal::Journal;
pub use self::{
    command::Command,
    file_call::{CallKind, FileCall, Interceptor, Interference},
    run::{Ending, Run, TimeLimits},
    running::Running,
};
use super::tree::Tree;

/// What a folder holds now. Its files must not change from then on, but they may be removed.
pub fn read_tree(root: &Path) -> Result<Tree> {
    let mut record = Journal::new(root, None, None)?.into_record();
    untouched::set_apart(&mut record);
    Ok(Tree::walk(|id| Arc::clone(&record.nodes[id])))
}
