//! The functions of one process whose entries check for a released buffer.

use std::{fmt, ops::Range, sync::Arc};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use super::{
    breakpoints::Breakpoints,
    code_patches,
    places::Places,
    release_table::{ReleaseTable, TABLE_BYTES},
    tasks::Tasks,
};
use crate::{
    arch::{Diversion, LONGEST_INSTRUCTION, ReleaseCheck, Released, page_size},
    dwarf::Loaded,
    engine::{detection::Detector, native::inspect::Layout},
    syscalls::Mark,
    tracer::{Memory, Tid},
};

const STUB_BYTES: u64 = 512;
const AREA_BYTES: u64 = 64 << 10;
/// Stubs go about so far from their function, where the heap and new mappings do not soon get to.
const DISTANCE: u64 = Diversion::REACH / 6 * 5;
/// The kernel maps nothing below this by default.
const LOWEST_ADDRESS: u64 = 64 << 10;

#[derive(Clone, Default)]
pub(super) struct Diversions {
    /// Where each begins, and how much of it holds stubs.
    areas: Vec<Range<u64>>,
    patches: Arc<Vec<Patch>>,
}

#[derive(Clone)]
struct Patch {
    entry: u64,
    address: u64,
    original: &'static [u8],
    jump: Vec<u8>,
}

/// The stub would add hits, or hide them.
#[derive(Debug)]
pub(super) struct MeetsInjectAt(&'static str);

impl fmt::Display for MeetsInjectAt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "injectAt lies {}", self.0)
    }
}

/// A process of a halted run whose breakpoints are lifted.
pub(super) struct Halted<'a> {
    pub process: Pid,
    /// A parked thread of it.
    pub tid: Tid,
    pub memory: Memory,
    pub layout: Layout,
    pub tasks: &'a mut Tasks,
    pub breakpoints: &'a mut Breakpoints,
    /// These two say where the section puts its traps, now or later.
    pub places: Option<&'a Places>,
    pub detector: Option<&'a Detector>,
}

impl Halted<'_> {
    fn counts_hits_in(&self, loaded: &Loaded, code: Range<u64>) -> Result<bool> {
        let Some(places) = self.places else { return Ok(false) };
        Ok(places.find(std::slice::from_ref(loaded))?.0.iter().any(|start| code.contains(start)))
    }

    fn detects_in(&self, loaded: &Loaded, code: Range<u64>) -> bool {
        let entries = self.detector.map(|detector| detector.entries(loaded.module, loaded.is_system_library));
        entries.is_some_and(|all| all.iter().any(|entry| code.contains(&entry.address.wrapping_add(loaded.bias))))
    }
}

impl Diversions {
    pub fn is_empty(&self) -> bool {
        self.areas.is_empty()
    }

    pub fn has_stub_at(&self, address: u64) -> bool {
        self.areas.iter().any(|area| area.contains(&address))
    }

    /// `entry` is an address of the module's file. The error is a clause about the function.
    pub fn add(
        &mut self,
        halted: &mut Halted,
        table: &mut ReleaseTable,
        (loaded, entry): (&Loaded, u64),
        released: Released,
    ) -> Result<()> {
        let function = loaded.module.function_code(entry).context("its end is not known")?;
        let with_padding = loaded.module.code(entry..function.end + LONGEST_INSTRUCTION as u64);
        let code = with_padding.or_else(|| loaded.module.code(entry..function.end)).context("it cannot be read")?;
        let function = entry.wrapping_add(loaded.bias)..function.end.wrapping_add(loaded.bias);
        let is_diverted = self.patches.iter().any(|patch| patch.entry == function.start && patch.is_in(&halted.memory));
        // A run ends as it enters a function that `detectFunction` matches.
        if is_diverted || halted.detects_in(loaded, function.start..function.start + 1) {
            return Ok(());
        }
        if let Released::Block { usable_size } = released {
            let callee = halted.layout.space().function_range(usable_size).unwrap_or(usable_size..usable_size + 1);
            ensure!(!halted.counts_hits_in(loaded, callee)?, MeetsInjectAt("in `malloc_usable_size`"));
        }

        let (address, table) = self.claim_stub(halted, table, function.start)?;
        let check = ReleaseCheck { released, table, report: Mark::RELEASE_CALL };
        let Diversion { displaced, jump, stub, moved } = Diversion::assemble(function.clone(), code, check, address)?;
        let inside = displaced.start + 1..displaced.end;
        let offset = (displaced.start - function.start) as usize;
        let original = code.get(offset..offset + jump.len()).context("it cannot be read")?;
        ensure!(!halted.counts_hits_in(loaded, inside.clone())?, MeetsInjectAt("among its first instructions"));
        ensure!(!halted.detects_in(loaded, displaced.clone()), "detectFunction matches a call at its start");
        ensure!(halted.memory.read_some(displaced.start, jump.len()) == original, "its code is not that of its file");
        ensure!(!halted.layout.returns_into(inside.clone()), "a signal has interrupted its first instructions");
        ensure!(stub.len() as u64 <= STUB_BYTES, "its first instructions cannot be moved");

        halted.memory.write(address, &stub)?;
        for (tid, _) in halted.tasks.threads_of(halted.process) {
            let pc = tid.registers()?.pc();
            if let Some((_, copy)) = moved.iter().find(|(old, _)| *old == pc && inside.contains(old)) {
                tid.set_pc(*copy)?;
            }
        }
        code_patches::write(halted.breakpoints, (halted.process, halted.tid), displaced.start, &jump)?;
        Arc::make_mut(&mut self.patches).push(Patch {
            entry: function.start,
            address: displaced.start,
            original,
            jump,
        });
        Ok(())
    }

    /// Gives its address, and that of the table, which lies behind the first area.
    fn claim_stub(&mut self, halted: &mut Halted, table: &mut ReleaseTable, function: u64) -> Result<(u64, u64)> {
        let serves = |area: &&mut Range<u64>| {
            area.start.abs_diff(function) < Diversion::REACH && area.end - area.start < AREA_BYTES
        };
        if let Some((area, table)) = self.areas.iter_mut().find(serves).zip(table.address) {
            area.end += STUB_BYTES;
            return Ok((area.end - STUB_BYTES, table));
        }
        let length = (AREA_BYTES + table.address.map_or(TABLE_BYTES, |_| 0)).next_multiple_of(page_size());
        let mut taken = halted.layout.mapped()?;
        taken.extend(self.areas.iter().map(|area| area.start..area.start + AREA_BYTES));
        taken.extend(table.address.map(|table| table..(table + TABLE_BYTES).next_multiple_of(page_size())));
        taken.sort_by_key(|bytes| bytes.start);
        let start = room_near(function, length, &taken).context("no memory is free near it")?;
        // The program cannot write there, whatever a fault does to its pointers.
        let protection = libc::PROT_READ | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        let arguments = [start, length, protection as u64, flags as u64, u64::MAX];
        halted.tasks.remote(halted.tid)?.call(libc::SYS_mmap, &arguments).context("no code can be mapped beside it")?;
        self.areas.push(start..start + STUB_BYTES);
        let address = *table.address.get_or_insert(start + AREA_BYTES);
        table.write_from(&halted.memory, 0)?;
        Ok((start, address))
    }

    /// The run must be halted, and its breakpoints lifted. The stubs stay, since a thread may be in one.
    pub fn remove(&self, process: Pid, tasks: &Tasks, breakpoints: &mut Breakpoints) -> Result<()> {
        let Some((tid, _)) = tasks.threads_of(process).next().filter(|_| !self.is_empty()) else { return Ok(()) };
        let memory = Memory::open(tid)?;
        for patch in self.patches.iter().filter(|patch| patch.is_in(&memory)) {
            code_patches::write(breakpoints, (process, tid), patch.address, patch.original)?;
        }
        Ok(())
    }
}

impl Patch {
    /// Its library may have been closed.
    fn is_in(&self, memory: &Memory) -> bool {
        memory.read_some(self.address, self.jump.len()) == self.jump
    }
}

/// The start of so many free bytes within a stub's reach. `taken` is ascending.
fn room_near(function: u64, length: u64, taken: &[Range<u64>]) -> Option<u64> {
    let wish = function.checked_sub(DISTANCE).filter(|&below| below > DISTANCE).unwrap_or(function + DISTANCE);
    let wish = wish - wish % page_size();
    let ends = [LOWEST_ADDRESS].into_iter().chain(taken.iter().map(|bytes| bytes.end));
    let in_gap = |(start, next): (u64, &Range<u64>)| {
        let last = next.start.checked_sub(length).filter(|&last| start <= last)?;
        Some(wish.clamp(start, last))
    };
    let within_reach = ends.zip(taken).filter_map(in_gap).filter(|start| start.abs_diff(function) < Diversion::REACH);
    within_reach.min_by_key(|start| start.abs_diff(wish))
}
