//! The breakpoints that count hits, and those of a debugger.
//!
//! They are out of the code whenever a run is halted at a hit, so whatever reads, steps or forks it there sees none.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use anyhow::Result;
use nix::unistd::Pid;

use super::{places::Places, tasks::Tasks};
use crate::{
    arch::TRAP,
    dwarf::Loaded,
    tracer::{Memory, Tid},
};

/// The bytes that a trap instruction took the place of.
pub type Replaced = [u8; TRAP.len()];

/// Traps that are no further apart are written together.
const NEAR: u64 = 512;

pub struct Breakpoints {
    /// Until they are removed for good.
    places: Option<Places>,
    processes: BTreeMap<Pid, Traps>,
    /// Whether they are in the code now.
    are_set: bool,
    hits: u64,
    /// The addresses of those, but for the ones before a fork.
    pub visited: BTreeSet<u64>,
    /// The number of the thread that has stopped last, and the address of its hit if it is at one.
    pub(super) last_stop: Option<(u32, Option<u64>)>,
}

/// Those of one process.
#[derive(Clone, Default)]
struct Traps {
    /// Where they go, and what is there without them. They stay known, since another thread's may still be on its way.
    places: BTreeMap<u64, Replaced>,
    /// In a sweep, ascending.
    swept: Vec<Range<u64>>,
    /// Those that are in the code now.
    written: Vec<(u64, Replaced)>,
    /// An instruction that runs without its trap, and the address that has one for it.
    spared: Option<Range<u64>>,
    /// Those that others write.
    expected: BTreeMap<u64, Replaced>,
}

impl Breakpoints {
    pub(super) fn new(places: Option<Places>) -> Self {
        Self { places, processes: BTreeMap::new(), are_set: true, hits: 0, visited: BTreeSet::new(), last_stop: None }
    }

    pub(super) fn for_fork(&self, parent: Pid, child: Pid) -> Self {
        let processes = BTreeMap::from_iter(self.processes.get(&parent).map(|traps| (child, traps.clone())));
        Self { places: self.places.clone(), processes, visited: BTreeSet::new(), ..*self }
    }

    /// How often the run has reached one of the places.
    pub fn hits(&self) -> u64 {
        self.hits
    }

    pub(super) fn cover(&self, process: Pid, address: u64) -> bool {
        self.processes.get(&process).is_some_and(|traps| traps.covers(address))
    }

    /// For a thread that has got to this address: counts a hit if it is one.
    pub(super) fn arrive(&mut self, (process, thread): (Pid, u32), address: u64, is_in_window: bool) -> bool {
        let is_covered = self.cover(process, address);
        let is_hit = is_covered && is_in_window;
        self.visited.extend(is_hit.then_some(address));
        self.hits += u64::from(is_hit);
        self.last_stop = Some((thread, is_covered.then_some(address)));
        is_hit
    }

    /// For a thread that has got to its hit without the ones before being counted.
    pub(super) fn skip_to(&mut self, hit: u64, thread: u32, address: u64) {
        self.hits = hit;
        self.last_stop = Some((thread, Some(address)));
    }

    pub(super) fn are_wanted(&self) -> bool {
        self.places.is_some()
    }

    pub(super) fn are_of_sweep(&self) -> bool {
        matches!(self.places, Some(Places::Swept(_)))
    }

    pub(super) fn inherit(&mut self, parent: Pid, child: Pid) {
        self.processes.extend(self.processes.get(&parent).cloned().map(|traps| (child, traps)));
    }

    pub(super) fn forget(&mut self, process: Pid) {
        self.processes.remove(&process);
    }

    /// `modules` are all that the process has now.
    pub(super) fn add_code(&mut self, process: Pid, tid: Tid, modules: &[Loaded]) -> Result<()> {
        let Some(places) = &self.places else { return Ok(()) };
        let (starts, swept) = places.find(modules)?;
        let traps = self.processes.entry(process).or_default();
        traps.swept = swept;
        let memory = Memory::open(tid)?;
        for start in starts {
            if let Some(original) = read(&memory, start).filter(|original| original != TRAP) {
                traps.places.insert(start, original);
            }
        }
        if self.are_set { traps.set(&memory) } else { Ok(()) }
    }

    /// Lets this instruction run without its trap when they are next set, and stops behind it.
    pub(super) fn spare(&mut self, process: Pid, tid: Tid, instruction: Range<u64>) -> Result<()> {
        let traps = self.processes.entry(process).or_default();
        let original = read(&Memory::open(tid)?, instruction.end).filter(|original| original != TRAP);
        traps.expected.extend(original.map(|original| (instruction.end, original)));
        traps.spared = Some(instruction);
        Ok(())
    }

    /// The run must be halted.
    pub(super) fn set(&mut self, tasks: &Tasks) -> Result<()> {
        if self.places.is_none() || std::mem::replace(&mut self.are_set, true) {
            return Ok(());
        }
        self.in_each(tasks, Traps::set)
    }

    /// The run must be halted. Says whether they were set.
    pub(super) fn lift_all(&mut self, tasks: &Tasks) -> Result<bool> {
        let were_set = std::mem::replace(&mut self.are_set, false);
        if were_set {
            self.in_each(tasks, Traps::lift)?;
        }
        Ok(were_set)
    }

    /// Once a thread of the process has stopped at a trap, and they are lifted.
    pub(super) fn spare_none(&mut self, process: Pid) {
        self.processes.entry(process).and_modify(|traps| traps.spared = None);
    }

    /// The run must be halted.
    pub(super) fn remove(&mut self, tasks: &Tasks) -> Result<()> {
        self.places = None;
        self.lift_all(tasks).map(drop)
    }

    fn in_each(&mut self, tasks: &Tasks, change: fn(&mut Traps, &Memory) -> Result<()>) -> Result<()> {
        for (process, traps) in self.processes.iter_mut().filter(|(_, traps)| !traps.places.is_empty()) {
            tasks.threads_of(*process).next().map_or(Ok(()), |(tid, _)| change(traps, &Memory::open(tid)?))?;
        }
        Ok(())
    }

    /// A fault has put these bytes into the code.
    pub(super) fn note_code(&mut self, process: Pid, start: u64, code: &[u8]) {
        let Some(traps) = self.processes.get_mut(&process) else { return };
        let span = start..start + code.len() as u64;
        for (address, original) in traps.places.range_mut(span.clone()).chain(traps.expected.range_mut(span)) {
            original.iter_mut().zip(&code[(address - start) as usize..]).for_each(|(byte, new)| *byte = *new);
        }
    }

    /// Makes another's trap at this address a breakpoint. It stays so after the original bytes are back, since another
    /// thread's trap may still be on its way.
    pub fn expect(&mut self, process: Pid, address: u64, original: Replaced) {
        self.processes.entry(process).or_default().expected.insert(address, original);
    }

    /// Removes the one that a thread is stopped at from its process.
    pub fn lift(&self, process: Pid, tid: Tid) -> Result<()> {
        let address = tid.registers()?.pc();
        Ok(Memory::open(tid)?.write(address, self.replaced_at(process, address).as_slice().as_flattened())?)
    }

    fn replaced_at(&self, process: Pid, address: u64) -> Option<Replaced> {
        let traps = self.processes.get(&process)?;
        traps.expected.get(&address).or(traps.places.get(&address)).copied().filter(|original| original != TRAP)
    }

    /// After a trap instruction: whether it was ours.
    pub(super) fn rewind(&self, process: Pid, tid: Tid) -> Result<bool> {
        let mut registers = tid.registers()?;
        registers.set_pc(registers.trap_address());
        let is_ours = self.replaced_at(process, registers.pc()).is_some();
        if is_ours {
            tid.set_registers(registers)?;
        }
        Ok(is_ours)
    }
}

impl Traps {
    fn covers(&self, address: u64) -> bool {
        let range = self.swept.get(self.swept.partition_point(|range| range.end <= address));
        range.is_some_and(|range| range.contains(&address)) || self.places.contains_key(&address)
    }

    fn set(&mut self, memory: &Memory) -> Result<()> {
        let mut wanted = self.places.clone();
        if let Some(spared) = &self.spared {
            wanted.remove(&spared.start);
            wanted.extend(self.expected.get(&spared.end).map(|original| (spared.end, *original)));
        }
        wanted.retain(|_, original| original != TRAP);
        let written = exchange(memory, &Vec::from_iter(wanted), |original| (original, TRAP))?;
        self.written.extend(written);
        self.written.sort_unstable();
        Ok(())
    }

    fn lift(&mut self, memory: &Memory) -> Result<()> {
        exchange(memory, &std::mem::take(&mut self.written), |original| (TRAP, original)).map(drop)
    }
}

fn read(memory: &Memory, address: u64) -> Option<Replaced> {
    memory.read_some(address, TRAP.len()).try_into().ok()
}

/// Writes new bytes at each place that has the old ones, and gives those places. Another may hold a trap of
/// `detectFunction`, or its library may have been closed.
fn exchange(
    memory: &Memory,
    places: &[(u64, Replaced)],
    old_and_new: impl Fn(&[u8]) -> (&[u8], &[u8]),
) -> Result<Vec<(u64, Replaced)>> {
    let mut changed = vec![];
    for group in places.chunk_by(|(first, _), (second, _)| second - first <= NEAR) {
        let start = group[0].0;
        let mut code = memory.read_some(start, (group[group.len() - 1].0 - start) as usize + TRAP.len());
        let unchanged = changed.len();
        for (address, original) in group {
            let (old, new) = old_and_new(original);
            let offset = (address - start) as usize;
            if let Some(bytes) = code.get_mut(offset..offset + TRAP.len()).filter(|bytes| *bytes == old) {
                bytes.copy_from_slice(new);
                changed.push((*address, *original));
            }
        }
        if changed.len() > unchanged {
            memory.write(start, &code)?;
        }
    }
    Ok(changed)
}
