//! Makes a process run a function's instrumented copy in place of the original.
//!
//! The original is filled with traps, which show where control lands in it: its entry, the returns from its calls, the
//! targets of jump tables. Each such place then gets a jump. A later landing may fall inside that jump, so its
//! displacement is made of bytes that trap too. It leads to a mirror of the function, and from there to the copy.

use std::{collections::BTreeSet, ops::Range};

use anyhow::{Context, Result};

use super::{
    check::{self, Assembled, Variables},
    function::Function,
    instruction::TRAP,
};
use crate::arch::{Keys, ProcessMemory};

const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const JUMP_LENGTH: usize = 5;
/// Far below, where neither the heap nor new mappings soon get to.
const DOWNWARDS: i32 = 0xcccc_cccc_u32 as i32;
/// For code at low addresses. `0x61` is no instruction.
const UPWARDS: i32 = 0x61cc_cccc;
const PAGE: u64 = 4 << 10;
/// The copy takes at most so many bytes for each one of the original, and the check at most two pages.
const GROWTH: u64 = 5;

pub struct InstrumentedCopy<'a> {
    function: &'a Function,
    pc: u64,
    displacement: i32,
    mapping: Range<u64>,
    variables: Variables,
    /// Where the assembled code goes.
    code: u64,
    assembled: Assembled,
    landings: BTreeSet<u64>,
}

impl<'a> InstrumentedCopy<'a> {
    pub fn assemble(function: &'a Function, pc: u64, keys: &Keys) -> Result<Self> {
        let start = function.range.start;
        let length = function.bytes.len() as u64;
        let displacement = if start > u64::from(u32::MAX) { DOWNWARDS } else { UPWARDS };
        let base = start.wrapping_add_signed(displacement.into()) & !(PAGE - 1);
        // Stores near running code are slow, so the variables have a page to themselves.
        let variables = base + (length + 2 * PAGE).next_multiple_of(PAGE);
        let code = variables + PAGE;
        let variables = Variables::at(variables);
        let mapping = base..code + GROWTH * length + 2 * PAGE;
        let assembled = check::assemble(function, pc, keys, variables, code)?;
        Ok(Self { function, pc, displacement, mapping, variables, code, assembled, landings: BTreeSet::new() })
    }

    pub fn mapping(&self) -> Range<u64> {
        self.mapping.clone()
    }

    pub fn trap(&self) -> u64 {
        self.assembled.trap
    }

    pub fn install(&self, memory: &dyn ProcessMemory) -> Result<u64> {
        memory.write(self.code, &self.assembled.bytes)?;
        self.divert(memory)?;
        self.address_in_copy(self.pc)
    }

    pub fn tolerate(&self, differences: usize, memory: &dyn ProcessMemory) -> Result<()> {
        Ok(memory.write(self.variables.limit, &(differences as u32 + 1).to_le_bytes())?)
    }

    pub fn forward(&mut self, landing: u64, memory: &dyn ProcessMemory) -> Result<u64> {
        let address = self.address_in_copy(landing)?;
        if self.landings.insert(landing) {
            self.divert(memory)?;
        }
        Ok(address)
    }

    pub fn remove(&self, memory: &dyn ProcessMemory) -> Result<()> {
        Ok(memory.write(self.function.range.start, &self.function.bytes)?)
    }

    fn address_in_copy(&self, original: u64) -> Result<u64> {
        self.assembled.addresses.get(&original).copied().context("its code jumps into an instruction")
    }

    /// Rewrites the original for the landings known so far. One with no room for any jump keeps its trap.
    fn divert(&self, memory: &dyn ProcessMemory) -> Result<()> {
        let Function { range, bytes, instructions } = self.function;
        let offset = |address: u64| (address - range.start) as usize;
        let mut image = TRAP.repeat(bytes.len());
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
            let is_inside_instruction =
                |&at: &usize| !self.assembled.addresses.contains_key(&(range.start + at as u64));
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
            let distance = self.assembled.addresses[&landing] - (mirror + JUMP_LENGTH as u64);
            memory.write(mirror, &jump(distance as i32))?;
        }
        Ok(memory.write(range.start, &image)?)
    }
}

fn jump(displacement: i32) -> [u8; JUMP_LENGTH] {
    let [a, b, c, d] = displacement.to_le_bytes();
    [JUMP, a, b, c, d]
}
