//! Makes a process run a translated copy of all its code, which records what it does. Blocks are translated as they are
//! needed: an exit that leads nowhere yet is a trap.

mod block;
mod copies;
mod emitter;
mod layout;
mod marks;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    ops::Range,
};

use anyhow::{Context, Result, ensure};

use self::{
    block::Request,
    emitter::Emitter,
    layout::{CELLS, CODE, READ_FIRST, SAVED_RCX, TABLE, TARGET, TOUCHED},
};
use super::{general::Registers, instruction::TRAP, register_use};
use crate::arch::{Block, CodeRegion, Copies, ProcessMemory, Recording, SHADOW_BYTES, TranslationStop};

/// Where an indirect branch to an unknown address goes.
const MISS: u64 = CODE.start;
/// Of the original, for one block.
const LONGEST_BLOCK: u64 = 512;
/// A trap costs as much as several blocks, so it also brings about so many of those that may follow.
const BLOCKS_AHEAD: usize = 6;

pub struct Translator {
    recording: Recording,
    landmarks: Vec<u64>,
    free: u64,
    blocks: Vec<Block>,
    /// By the address of the original: where it ends, and the entry of its translation.
    entries: BTreeMap<u64, (u64, u64)>,
    /// The exits that are still traps, by their addresses and by their targets.
    targets: HashMap<u64, u64>,
    exits: HashMap<u64, Vec<u64>>,
    /// What the table holds.
    chains: HashMap<u16, u64>,
    /// The one that translated code relies on.
    thread_pointer: Option<u64>,
}

impl Translator {
    /// To be mapped as code, before [`Self::enter`].
    pub const CODE: Range<u64> = CODE;
    /// To be mapped as data.
    pub const DATA: [Range<u64>; 2] = [CELLS.start..TOUCHED + SHADOW_BYTES, READ_FIRST..READ_FIRST + SHADOW_BYTES];
    /// The starts of the shadow's two planes.
    pub const PLANES: [u64; 2] = [TOUCHED, READ_FIRST];

    pub fn new(recording: Recording, landmarks: &[u64]) -> Self {
        Self {
            recording,
            landmarks: landmarks.into(),
            free: MISS + 16,
            blocks: vec![],
            entries: BTreeMap::new(),
            targets: HashMap::new(),
            exits: HashMap::new(),
            chains: HashMap::new(),
            thread_pointer: None,
        }
    }

    /// Gives the registers with which a thread goes on in the translation.
    pub fn enter(&self, memory: &dyn ProcessMemory, mut registers: Registers) -> Result<Registers> {
        memory.write(MISS, TRAP)?;
        memory.write(TABLE.start, &MISS.to_ne_bytes().repeat((TABLE.end - TABLE.start) as usize / 8))?;
        memory.write(TARGET, &registers.pc().to_ne_bytes())?;
        memory.write(SAVED_RCX, &registers.0.rcx.to_ne_bytes())?;
        registers.0.gs_base = TOUCHED;
        registers.set_pc(MISS);
        Ok(registers)
    }

    /// For a thread that has stopped at a trap in [`Self::CODE`]. It is to go on with the registers as this leaves them.
    pub fn on_trap(
        &mut self,
        memory: &dyn ProcessMemory,
        regions: &[CodeRegion],
        registers: &mut Registers,
    ) -> Result<TranslationStop> {
        let trap = registers.trap_address();
        let is_here = |landmark: &&u64| self.entries.get(landmark).is_some_and(|(_, entry)| *entry == trap);
        if let Some(&landmark) = self.landmarks.iter().find(is_here) {
            return Ok(TranslationStop::Landmark(landmark));
        }
        let target = if trap == MISS {
            let word = |address| memory.read_some(address, 8).try_into().map(u64::from_ne_bytes).ok();
            registers.0.rcx = word(SAVED_RCX).context("its memory cannot be read")?;
            word(TARGET)
        } else {
            self.targets.get(&trap).copied()
        };
        let target = target.context("has stopped at an unknown trap")?;
        let region = regions.iter().find(|region| region.addresses.contains(&target));
        let region = region.context("runs code that it has made or could change")?;
        let mut ahead = VecDeque::from(self.translate(memory, region, target, registers.thread_pointer())?);
        let most = self.blocks.len() + BLOCKS_AHEAD;
        while let Some(address) = ahead.pop_front().filter(|_| self.blocks.len() < most) {
            if region.addresses.contains(&address) && !self.entries.contains_key(&address) {
                // What is wrong with it matters only if it is reached.
                ahead.extend(self.translate(memory, region, address, registers.thread_pointer()).unwrap_or_default());
            }
        }
        registers.set_pc(self.entries[&target].1);
        Ok(TranslationStop::Linked)
    }

    /// Gives the addresses that may follow.
    fn translate(
        &mut self,
        memory: &dyn ProcessMemory,
        region: &CodeRegion,
        address: u64,
        thread_pointer: u64,
    ) -> Result<Vec<u64>> {
        let cell = CELLS.start + 8 * (self.blocks.len() as u64 + 1);
        let mut code = Emitter::new(self.free);
        let request = Request {
            address,
            original: &memory.read_some(address, (region.addresses.end - address).min(LONGEST_BLOCK) as usize),
            source: region.source,
            recording: self.recording,
            landmarks: &self.landmarks,
            cell,
            next_in_chain: self.chains.get(&(address as u16)).copied().unwrap_or(MISS),
            thread_pointer,
        };
        let made = block::translate(&mut code, &request)?;
        ensure!(cell < CELLS.end && code.here() <= CODE.end, "has too much code");
        if made.uses_thread_pointer {
            self.thread_pointer.get_or_insert(thread_pointer);
        }
        let start = std::mem::replace(&mut self.free, code.here().next_multiple_of(16));
        self.blocks.push(made.block);
        self.entries.insert(address, (made.end, made.entry));
        self.chains.insert(address as u16, start);
        for &(exit, target) in &made.exits {
            if let Some(&(_, entry)) = self.entries.get(&target) {
                let jump = emitter::jump(exit, entry);
                code.bytes[(exit - start) as usize..][..jump.len()].copy_from_slice(&jump);
            } else {
                self.targets.insert(exit, target);
                self.exits.entry(target).or_default().push(exit);
            }
        }
        memory.write(start, &code.bytes)?;
        memory.write(TABLE.start + 8 * u64::from(address as u16), &start.to_ne_bytes())?;
        for exit in self.exits.remove(&address).unwrap_or_default() {
            self.targets.remove(&exit);
            memory.write(exit, &emitter::jump(exit, made.entry))?;
        }
        Ok(made.exits.into_iter().map(|(_, target)| target).chain(made.return_address).collect())
    }

    /// Fails if the translation no longer stands for the program. Call it after each system call.
    pub fn ensure_valid(&self, registers: &Registers) -> Result<()> {
        let is_kept = self.thread_pointer.is_none_or(|relied_on| relied_on == registers.thread_pointer());
        ensure!(is_kept && registers.0.gs_base == TOUCHED, "changes its segment registers");
        Ok(())
    }

    /// Whether any of these addresses has been translated.
    pub fn covers(&self, addresses: &Range<u64>) -> bool {
        self.entries.range(..addresses.end).next_back().is_some_and(|(_, (end, _))| *end > addresses.start)
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// Those of [`Self::blocks`], in their order.
    pub fn cells(&self, memory: &dyn ProcessMemory) -> Vec<u64> {
        let bytes = memory.read_some(CELLS.start + 8, 8 * self.blocks.len());
        bytes.as_chunks().0.iter().map(|cell| u64::from_ne_bytes(*cell)).collect()
    }

    pub fn clear_cells(&self, memory: &dyn ProcessMemory) -> Result<()> {
        for label in 1..=copies::REGISTERS.len() {
            memory.write(copies::variables(label)[0], [1_u64, 0].map(u64::to_ne_bytes).as_flattened())?;
        }
        Ok(memory.write(CELLS.start, &vec![0; 8 * (self.blocks.len() + 1)])?)
    }

    /// The registers whose copies can be followed: each one's label, and its parts.
    pub fn labelled_registers() -> impl Iterator<Item = (u8, u128)> {
        (1..).zip(copies::REGISTERS).map(|(bit, register)| (1 << bit, register_use::parts(register, true)))
    }

    /// Since the cells were cleared.
    pub fn copies(&self, memory: &dyn ProcessMemory) -> Copies {
        let is_set = |label: &usize, which: usize| memory.read_some(copies::variables(*label)[which], 8) != [0; 8];
        let labels =
            |which| (1..=copies::REGISTERS.len()).filter(|label| is_set(label, which)).map(|bit| 1 << bit).sum();
        Copies { in_place: labels(0), used: labels(1) }
    }
}
