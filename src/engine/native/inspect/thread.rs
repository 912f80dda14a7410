//! A stopped thread, and what has been read of it.

use std::{cell::OnceCell, rc::Rc};

use anyhow::Result;
use nix::unistd::Pid;

use super::{process::Process, state::ThreadState};
use crate::{dwarf, tracer::Tid};

/// Beyond this, a stack is taken to be a loop.
pub const MAX_FRAMES: usize = 1 << 20;

/// A stopped thread.
#[derive(Debug, Clone, Copy)]
pub struct Thread {
    /// From 1, in order of creation.
    pub number: u32,
    pub pid: Pid,
    pub tid: Tid,
    pub in_syscall: bool,
    /// For a process's main thread: where its stack in use ends.
    pub stack_top: Option<u64>,
}

/// What has been read of a thread.
pub struct InspectedThread {
    pub thread: Thread,
    pub process: Rc<Process>,
    pub state: ThreadState,
    walk: OnceCell<dwarf::Walk>,
}

impl InspectedThread {
    pub fn new(thread: Thread, process: Rc<Process>) -> Result<Self> {
        let state = ThreadState::new(thread.tid, process.pages.clone())?;
        Ok(Self { thread, process, state, walk: OnceCell::new() })
    }

    pub fn walk(&self) -> &dwarf::Walk {
        self.walk.get_or_init(|| self.process.space.walk(&self.state, MAX_FRAMES))
    }

    pub fn frames(&self) -> &[dwarf::Frame] {
        &self.walk().frames
    }
}
