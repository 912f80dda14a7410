//! The buffers that the processes of a run have exposed, and have neither withdrawn nor been seen to free.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use super::{diversions::Diversions, places::Places, release_table::ReleaseTable, unmappings::UnmappingFilters};
use crate::{
    config::Settings,
    engine::{detection::Detector, native::inspect::OnStacks},
    fault::Site,
    site::{Buffer, Buffers, Selector},
    tracer::{Memory, Tid},
};

const LONGEST_NAME: usize = 1000;
const MOST_BUFFERS: usize = 100_000;

/// Clauses on the ways in which a watched buffer may still end unseen, each with the first buffer that it concerns.
pub type Gaps = BTreeMap<String, String>;

/// What a section's runs need to notice that a buffer is freed.
pub struct BufferWatch {
    selector: Selector,
    pub(super) places: Option<Places>,
    pub(super) detector: Option<Arc<Detector>>,
    /// In a run.
    faults: u32,
    /// The watch goes on after them, since a stuck bit must end with its buffer.
    pub(super) holds_bits: bool,
}

impl BufferWatch {
    /// `None` if its faults do not fall on buffers.
    pub fn of(
        settings: &Settings,
        places: &Option<Places>,
        detector: &Option<Arc<Detector>>,
    ) -> Result<Option<Arc<Self>>> {
        let population = &settings.population;
        let (places, detector) = (places.clone(), detector.clone());
        let watch = Self {
            selector: Selector::new(population)?,
            places,
            detector,
            faults: population.count,
            holds_bits: population.model.is_stuck(),
        };
        Ok((population.site == Site::Exposed).then(|| watch.into()))
    }
}

#[derive(Default)]
pub struct ExposedBuffers {
    pub(super) processes: BTreeMap<Pid, OfProcess>,
    /// Until the run has its last fault.
    pub watch: Option<Arc<BufferWatch>>,
    faults: u32,
    /// All that the run has given a buffer with elements.
    pub names: BTreeSet<String>,
    /// Why the first that was refused is missing.
    pub problem: Option<String>,
    /// Why the first that could not be watched at all was not.
    pub first_unwatched: Option<String>,
    pub gaps: Gaps,
}

#[derive(Clone, Default)]
pub(super) struct OfProcess {
    pub buffers: Arc<Buffers>,
    /// Those whose watch begins at the next halt.
    pub new: BTreeSet<String>,
    /// Those that cannot be watched, and why.
    pub unwatched: BTreeMap<String, String>,
    pub on_stacks: Arc<OnStacks>,
    pub table: ReleaseTable,
    pub diversions: Diversions,
    pub filters: UnmappingFilters,
    /// Once it has been tried: whether its allocators are watched, or why not.
    pub allocators: Option<Result<(), String>>,
    /// A part of its heap, in which a buffer needs no more than its key.
    pub heap: Range<u64>,
}

impl OfProcess {
    /// The byte whose release ends a buffer.
    pub fn key_of(&self, name: &str) -> Option<u64> {
        let local = self.on_stacks.get(name).and_then(|on_stack| on_stack.local);
        local.map(|local| local.call.cfa - 1).or_else(|| Some(self.buffers.get(name)?.span.start))
    }

    fn remove(&mut self, memory: &Memory, name: &str) {
        let Some(key) = self.key_of(name) else { return };
        // It fails only if the process has died.
        let _ = self.table.remove(memory, key, name);
        Arc::make_mut(&mut self.buffers).remove(name);
        if self.on_stacks.contains_key(name) {
            Arc::make_mut(&mut self.on_stacks).remove(name);
        }
        self.new.remove(name);
        self.unwatched.remove(name);
    }

    fn remove_all(&mut self, tid: Tid, names: &[String]) {
        if let Some(Ok(memory)) = (!names.is_empty()).then(|| Memory::open(tid)) {
            names.iter().for_each(|name| self.remove(&memory, name));
        }
    }

    fn names_on_stacks(&self, of_thread: impl Fn(u32) -> bool) -> Vec<String> {
        self.on_stacks.iter().filter(|(_, it)| of_thread(it.thread)).map(|(name, _)| name.clone()).collect()
    }
}

impl ExposedBuffers {
    pub(super) fn for_fork(&self, process: Pid, fork: Pid) -> Self {
        let processes = BTreeMap::from_iter(self.processes.get(&process).map(|own| (fork, own.clone())));
        let (watch, problem) = (self.watch.clone(), self.problem.clone());
        Self { processes, watch, faults: self.faults, problem, ..Self::default() }
    }

    /// Each comes with the number of a thread: the one that has forked, and its copy.
    pub(super) fn inherit(&mut self, (parent, forking): (Pid, u32), (child, number): (Tid, u32)) {
        let Some(mut own) = self.processes.get(&parent).cloned() else { return };
        // The table may have changed since the kernel copied it.
        if let Some(Ok(memory)) = own.table.address.map(|_| Memory::open(child)) {
            let _ = own.table.write_from(&memory, 0);
        }
        // A child of `vfork` shares the table, so only a stop finds that the other threads' stacks are gone.
        let inherited = Arc::make_mut(&mut own.on_stacks).values_mut().filter(|on_stack| on_stack.thread == forking);
        inherited.for_each(|on_stack| on_stack.thread = number);
        self.processes.insert(child.pid(), own);
    }

    pub(super) fn forget(&mut self, process: Pid) {
        self.processes.remove(&process);
    }

    /// Some may have been in frames that have returned.
    pub fn of(&self, process: Pid) -> Option<Arc<Buffers>> {
        Some(self.processes.get(&process)?.buffers.clone())
    }

    pub fn on_stacks(&self, process: Pid) -> Option<Arc<OnStacks>> {
        Some(self.processes.get(&process)?.on_stacks.clone())
    }

    /// Why one of the process's buffers may have been freed unseen.
    pub fn unwatched(&self, process: Pid) -> Option<&String> {
        self.processes.get(&process)?.unwatched.values().next()
    }

    /// Whether a stuck bit there has outlived its buffer.
    pub(super) fn has_lost(&self, process: Pid, address: u64) -> bool {
        self.watch.is_some() && !self.of(process).is_some_and(|buffers| buffers.values().any(|it| it.has(address)))
    }

    pub(super) fn has_new(&self) -> bool {
        self.processes.values().any(|own| !own.new.is_empty())
    }

    /// True if it is the last that may fall on a buffer.
    pub(super) fn count_fault(&mut self) -> bool {
        self.faults += 1;
        self.watch.as_ref().is_some_and(|watch| self.faults >= watch.faults && !watch.holds_bits)
    }

    /// The numbers are those of the thread's mark.
    pub(super) fn expose(&mut self, process: Pid, tid: Tid, [name, description, length]: [u64; 3]) -> Result<()> {
        let memory = Memory::open(tid)?;
        let name = read_name(&memory, name)?;
        let own = self.processes.entry(process).or_default();
        own.remove(&memory, &name);
        ensure!(
            own.buffers.len() < MOST_BUFFERS,
            "the program exposes over {MOST_BUFFERS} buffers at once; expose fewer"
        );
        ensure!(length <= 8 * Buffer::MOST_WORDS as u64, "`{name}` has too many dimensions; expose it with fewer");
        let bytes = memory.read_some(description, length as usize);
        let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
        let buffer = Buffer::parse(&words).map_err(|problem| anyhow::anyhow!("`{name}` {problem}"))?;
        if buffer.elements() > 0 && self.names.len() < MOST_BUFFERS {
            self.names.insert(name.clone());
        }
        if buffer.elements() > 0 && self.watch.as_ref().is_some_and(|watch| watch.selector.keeps_buffer(&name)) {
            if own.heap.contains(&buffer.span.start) && !own.heap.contains(&tid.registers()?.sp()) {
                own.table.add(&memory, buffer.span.start, &name)?;
            } else {
                own.new.insert(name.clone());
            }
        }
        Arc::make_mut(&mut own.buffers).insert(name, buffer);
        Ok(())
    }

    pub(super) fn withdraw(&mut self, process: Pid, tid: Tid, name: u64) -> Result<()> {
        let memory = Memory::open(tid)?;
        let name = read_name(&memory, name)?;
        self.processes.entry(process).and_modify(|own| own.remove(&memory, &name));
        Ok(())
    }

    /// The thread is about to free these bytes, or to begin a frame with them.
    pub(super) fn release(&mut self, process: Pid, tid: Tid, bytes: Range<u64>) {
        self.processes.entry(process).and_modify(|own| own.remove_all(tid, &own.table.names_within(&bytes)));
    }

    /// A buffer goes as a whole.
    pub(super) fn unmap(&mut self, process: Pid, tid: Tid, pages: Range<u64>) {
        let Some(own) = self.processes.get_mut(&process) else { return };
        let ended = own.buffers.iter().filter(|(_, it)| it.span.start < pages.end && pages.start < it.span.end);
        own.remove_all(tid, &Vec::from_iter(ended.map(|(name, _)| name.clone())));
    }

    pub(super) fn end_thread(&mut self, process: Pid, tid: Tid, number: u32) {
        let remove = |own: &mut OfProcess| own.remove_all(tid, &own.names_on_stacks(|thread| thread == number));
        self.processes.entry(process).and_modify(remove);
    }
}

fn read_name(memory: &Memory, address: u64) -> Result<String> {
    let name = memory.path(address).and_then(|name| name.into_os_string().into_string().ok());
    name.filter(|name| (1..=LONGEST_NAME).contains(&name.len()))
        .with_context(|| format!("the program has misnamed a buffer; give each 1 to {LONGEST_NAME} bytes of UTF-8"))
}
