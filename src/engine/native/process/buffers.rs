//! The buffers that the processes of a run have exposed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use crate::{
    site::{Buffer, Buffers},
    tracer::{Memory, Tid},
};

const LONGEST_NAME: usize = 1000;
const MOST_BUFFERS: usize = 100_000;

#[derive(Default)]
pub struct ExposedBuffers {
    processes: BTreeMap<Pid, Arc<Buffers>>,
    /// All that the run has given a buffer with elements.
    pub names: BTreeSet<String>,
    /// Why the first that was refused is missing.
    pub problem: Option<String>,
}

impl ExposedBuffers {
    pub(super) fn for_fork(&self, process: Pid, fork: Pid) -> Self {
        let processes = BTreeMap::from_iter(self.of(process).map(|buffers| (fork, buffers)));
        Self { processes, names: BTreeSet::new(), problem: self.problem.clone() }
    }

    pub(super) fn inherit(&mut self, parent: Pid, child: Pid) {
        self.processes.extend(self.of(parent).map(|buffers| (child, buffers)));
    }

    pub(super) fn forget(&mut self, process: Pid) {
        self.processes.remove(&process);
    }

    pub fn of(&self, process: Pid) -> Option<Arc<Buffers>> {
        self.processes.get(&process).cloned()
    }

    /// The numbers are those of the thread's mark.
    pub(super) fn expose(&mut self, process: Pid, tid: Tid, [name, description, length]: [u64; 3]) -> Result<()> {
        let memory = Memory::open(tid)?;
        let name = read_name(&memory, name)?;
        let buffers = Arc::make_mut(self.processes.entry(process).or_default());
        buffers.remove(&name);
        ensure!(buffers.len() < MOST_BUFFERS, "the program exposes over {MOST_BUFFERS} buffers at once; expose fewer");
        ensure!(length <= 8 * Buffer::MOST_WORDS as u64, "`{name}` has too many dimensions; expose it with fewer");
        let bytes = memory.read_some(description, length as usize);
        let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
        let buffer = Buffer::parse(&words).map_err(|problem| anyhow::anyhow!("`{name}` {problem}"))?;
        if buffer.elements() > 0 && self.names.len() < MOST_BUFFERS {
            self.names.insert(name.clone());
        }
        buffers.insert(name, buffer);
        Ok(())
    }

    pub(super) fn withdraw(&mut self, process: Pid, tid: Tid, name: u64) -> Result<()> {
        let name = read_name(&Memory::open(tid)?, name)?;
        self.processes.get_mut(&process).map(|buffers| Arc::make_mut(buffers).remove(&name));
        Ok(())
    }
}

fn read_name(memory: &Memory, address: u64) -> Result<String> {
    let name = memory.path(address).and_then(|name| name.into_os_string().into_string().ok());
    name.filter(|name| (1..=LONGEST_NAME).contains(&name.len()))
        .with_context(|| format!("the program has misnamed a buffer; give each 1 to {LONGEST_NAME} bytes of UTF-8"))
}
