//! The bits that a fault lands on, in any stopped thread that has the same layout.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{pages::Pages, state::ThreadState};
use crate::{
    arch::Register,
    dwarf,
    tracer::{Memory, Tid},
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// The thread's number.
    pub thread: u32,
    /// Least significant first.
    pub pieces: Vec<Piece>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    pub home: Home,
    /// In memory, below 8.
    pub bit_offset: u64,
    pub bits: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Home {
    Memory(u64),
    Register(Register),
}

impl Piece {
    pub(super) fn from_dwarf(piece: dwarf::Piece) -> Option<Self> {
        let home = match piece.home {
            dwarf::Home::Memory(address) => Home::Memory(address),
            dwarf::Home::Register(number) => Home::Register(Register::from_dwarf(number)?),
        };
        Some(Self { home, bit_offset: piece.bit_offset, bits: piece.bits })
    }

    fn bits(&self) -> Range<usize> {
        self.bit_offset as usize..self.bit_offset.saturating_add(self.bits) as usize
    }

    /// The whole bytes or the whole register that it is part of.
    fn surroundings(&self, state: &ThreadState) -> Option<Vec<u8>> {
        let length = self.bits().end.div_ceil(8);
        match self.home {
            Home::Register(register) => state.bytes_of(register).filter(|bytes| bytes.len() >= length),
            Home::Memory(address) => {
                let mut bytes = vec![0; length];
                state.pages.read(address, &mut bytes).then_some(bytes)
            }
        }
    }
}

impl Target {
    /// As [`Choice::before`](crate::site::Choice::before) has them.
    pub fn read(&self, tid: Tid) -> Result<Vec<u8>> {
        self.read_in(&ThreadState::new(tid, Pages::open(tid)?)?).context("cannot read the value to corrupt")
    }

    pub(super) fn read_in(&self, state: &ThreadState) -> Option<Vec<u8>> {
        let mut bits = vec![];
        for piece in &self.pieces {
            let bytes = piece.surroundings(state)?;
            bits.extend(piece.bits().map(|bit| bytes[bit / 8] >> (bit % 8) & 1));
        }
        Some(bits.chunks(8).map(|byte| byte.iter().rev().fold(0, |value, bit| value << 1 | bit)).collect())
    }

    /// The address of the byte that has this bit of the value, and its number there. `None` unless it is in memory.
    pub fn locate(&self, bit: u32) -> Option<(u64, u32)> {
        let mut left = u64::from(bit);
        for piece in &self.pieces {
            if left < piece.bits {
                let Home::Memory(address) = piece.home else { return None };
                let offset = piece.bit_offset + left;
                return Some((address + offset / 8, (offset % 8) as u32));
            }
            left -= piece.bits;
        }
        None
    }

    /// Changes no other bit, and reads the value back.
    pub fn write(&self, tid: Tid, value: &[u8]) -> Result<()> {
        let mut bits = value.iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1));
        for piece in &self.pieces {
            let mut state = ThreadState::new(tid, Pages::open(tid)?)?;
            let mut bytes = piece.surroundings(&state).context("cannot read the value to corrupt")?;
            for (at, bit) in piece.bits().zip(&mut bits) {
                bytes[at / 8] = bytes[at / 8] & !(1 << (at % 8)) | bit << (at % 8);
            }
            match piece.home {
                Home::Memory(address) => Memory::open(tid)?
                    .write(address, &bytes)
                    .with_context(|| format!("cannot write at {address:#x}"))?,
                Home::Register(register) => store(tid, &mut state, register, &bytes)?,
            }
        }
        let found = self.read(tid)?;
        ensure!(found == value, "wrote {}, but read back {}", hex::encode(value), hex::encode(&found));
        Ok(())
    }
}

fn store(tid: Tid, state: &mut ThreadState, register: Register, bytes: &[u8]) -> Result<()> {
    if let Some(slot) = state.registers.get_mut(register) {
        *slot = u64::from_le_bytes(bytes.try_into()?);
        return Ok(tid.set_registers(state.registers)?);
    }
    let mut vectors = tid.vector_registers()?;
    vectors.set(register, bytes);
    Ok(tid.set_vector_registers(&vectors)?)
}
