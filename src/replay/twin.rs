//! Makes a process run a function's twin in place of the original.
//!
//! The original is filled with traps, which show where control lands in it: its entry, the returns from its calls, the
//! targets of jump tables. Each such place then gets a jump. A later landing may fall inside that jump, so its
//! displacement is made of bytes that trap too. It leads to a mirror of the function, and from there to the twin.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::check::{self, Cells, Keys};
use crate::{
    engine::native::point::code::Function,
    engine::native::process::Run,
    tracer::{Memory, Tid},
};

pub const TRAP: u8 = 0xcc;
const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const JUMP_LENGTH: usize = 5;
/// Far below, where neither the heap nor new mappings soon get to.
const DOWNWARDS: i32 = 0xcccc_cccc_u32 as i32;
/// For code at low addresses. `0x61` is no instruction.
const UPWARDS: i32 = 0x61cc_cccc;
const PAGE: u64 = 4 << 10;
/// The twin takes at most so many bytes for each one of the original, and the check at most two pages.
const GROWTH: u64 = 5;

pub struct Twin<'a> {
    function: &'a Function,
    tid: Tid,
    memory: Memory,
    pc: u64,
    displacement: i32,
    mapping: [u64; 2],
    cells: Cells,
    addresses: BTreeMap<u64, u64>,
    landings: BTreeSet<u64>,
    pub trap: u64,
}

impl<'a> Twin<'a> {
    /// The thread is parked at `pc`, and goes on in the twin.
    pub fn install(run: &mut Run, tid: Tid, function: &'a Function, pc: u64, keys: &Keys) -> Result<Self> {
        let start = function.range.start;
        let length = function.bytes.len() as u64;
        let displacement = if start > u64::from(u32::MAX) { DOWNWARDS } else { UPWARDS };
        let base = start.wrapping_add_signed(displacement.into()) & !(PAGE - 1);
        // Stores near running code are slow, so the cells have a page to themselves.
        let cells = base + (length + 2 * PAGE).next_multiple_of(PAGE);
        let code = cells + PAGE;
        let cells = Cells::at(cells);
        let mapping = [base, code - base + GROWTH * length + 2 * PAGE];
        let assembled = check::assemble(function, pc, keys, cells, code)?;

        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        run.tasks.borrow(tid)?.call(libc::SYS_mmap, &[base, mapping[1], protection as u64, flags as u64, u64::MAX])?;
        let memory = Memory::open(tid)?;
        memory.write(code, &assembled.bytes)?;
        let addresses = assembled.addresses;
        let trap = assembled.trap;
        let landings = BTreeSet::new();
        let twin = Self { function, tid, memory, pc, displacement, mapping, cells, addresses, landings, trap };
        twin.divert()?;
        twin.enter(pc)?;
        Ok(twin)
    }

    /// From now on a pass traps if at most so many of the counted keys differ.
    pub fn tolerate(&self, differences: usize) -> Result<()> {
        Ok(self.memory.write(self.cells.limit, &(differences as u32 + 1).to_le_bytes())?)
    }

    /// Takes the thread on from a trap at an address of the original.
    pub fn forward(&mut self, landing: u64) -> Result<()> {
        self.enter(landing)?;
        if self.landings.insert(landing) { self.divert() } else { Ok(()) }
    }

    /// The thread is parked at the check's trap, and is left at the original's instruction.
    pub fn remove(self, run: &mut Run) -> Result<()> {
        self.memory.write(self.function.range.start, &self.function.bytes)?;
        set_pc(self.tid, self.pc)?;
        run.tasks.borrow(self.tid)?.call(libc::SYS_munmap, &self.mapping).map(drop)
    }

    fn enter(&self, original: u64) -> Result<()> {
        set_pc(self.tid, *self.addresses.get(&original).context("its code jumps into an instruction")?)
    }

    /// Rewrites the original for the landings known so far. One with no room for any jump keeps its trap.
    fn divert(&self) -> Result<()> {
        let Function { range, bytes, instructions } = self.function;
        let offset = |address: u64| (address - range.start) as usize;
        let mut image = vec![TRAP; bytes.len()];
        let mut taken = vec![false; bytes.len()];
        for call in instructions.iter().filter(|instruction| check::stays_in_original(instruction, self.pc)) {
            let span = offset(call.ip())..offset(call.next_ip());
            image[span.clone()].copy_from_slice(&bytes[span.clone()]);
            taken[span].fill(true);
        }
        self.landings.iter().for_each(|&landing| taken[offset(landing)] = true);
        let mut claim = |from: usize, length: usize| {
            let span = taken.get_mut(from..from + length).filter(|span| !span.contains(&true));
            span.map(|span| span.fill(true)).is_some()
        };
        let (roomy, cramped): (Vec<u64>, Vec<u64>) =
            self.landings.iter().partition(|&&landing| claim(offset(landing) + 1, JUMP_LENGTH - 1));
        let mut jumps: Vec<_> = roomy.into_iter().map(|landing| (offset(landing), landing)).collect();
        for landing in cramped {
            let after = offset(landing) + 2;
            let is_inside_instruction = |&at: &usize| !self.addresses.contains_key(&(range.start + at as u64));
            if claim(after - 1, 1)
                && let Some(at) =
                    (after.saturating_sub(128)..after + 127).filter(is_inside_instruction).find(|&at| claim(at, 5))
            {
                image[after - 2..after].copy_from_slice(&[SHORT_JUMP, at.wrapping_sub(after) as u8]);
                jumps.push((at, landing));
            }
        }
        for (at, landing) in jumps {
            image[at..at + JUMP_LENGTH].copy_from_slice(&jump(self.displacement));
            let mirror = (range.start + (at + JUMP_LENGTH) as u64).wrapping_add_signed(self.displacement.into());
            let distance = self.addresses[&landing] - (mirror + JUMP_LENGTH as u64);
            self.memory.write(mirror, &jump(distance as i32))?;
        }
        Ok(self.memory.write(range.start, &image)?)
    }
}

fn jump(displacement: i32) -> [u8; JUMP_LENGTH] {
    let [a, b, c, d] = displacement.to_le_bytes();
    [JUMP, a, b, c, d]
}

pub fn set_pc(tid: Tid, pc: u64) -> Result<()> {
    Ok(tid.set_pc(pc)?)
}
