//! Writes machine code from front to back. It is far quicker than the block encoder, since no branch changes its size.

use anyhow::{Context, Result};
use iced_x86::{Code, Encoder, IcedError, Instruction, Register};

use super::layout::{SAVED_RSP, STACK_TOP, variable};

/// The opcodes of short branches.
pub const IF_RCX_IS_ZERO: u8 = 0xe3;
pub const IF_BELOW: u8 = 0x72;
pub const IF_ZERO: u8 = 0x74;
pub const IF_NOT_ZERO: u8 = 0x75;
pub const ALWAYS: u8 = 0xeb;
pub const JUMP_LENGTH: usize = 5;

pub struct Emitter {
    start: u64,
    pub bytes: Vec<u8>,
    encoder: Encoder,
}

/// A branch whose target is yet to come.
#[must_use]
pub struct Forward(usize);

impl Emitter {
    pub fn new(start: u64) -> Self {
        Self { start, bytes: vec![], encoder: Encoder::new(64) }
    }

    pub fn here(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    pub fn add(&mut self, instruction: Result<Instruction, IcedError>) -> Result<()> {
        let here = self.here();
        self.encoder.set_buffer(std::mem::take(&mut self.bytes));
        let encoded = instruction.and_then(|instruction| self.encoder.encode(&instruction, here));
        self.bytes = self.encoder.take_buffer();
        Ok(encoded.map(drop)?)
    }

    pub fn store(&mut self, address: u64, register: Register) -> Result<()> {
        self.add(Instruction::with2(Code::Mov_rm64_r64, variable(address), register))
    }

    pub fn load(&mut self, register: Register, address: u64) -> Result<()> {
        self.add(Instruction::with2(Code::Mov_r64_rm64, register, variable(address)))
    }

    pub fn set(&mut self, register: Register, value: u64) -> Result<()> {
        self.add(Instruction::with2(Code::Mov_r64_imm64, register, value))
    }

    /// What `inside` adds may change the flags, and has a stack of our own. That is slow, so it is for rare instructions.
    pub fn keeping_flags(&mut self, inside: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.store(SAVED_RSP, Register::RSP)?;
        self.set(Register::RSP, STACK_TOP)?;
        self.add(Ok(Instruction::with(Code::Pushfq)))?;
        inside(self)?;
        self.add(Ok(Instruction::with(Code::Popfq)))?;
        self.load(Register::RSP, SAVED_RSP)
    }

    pub fn jump(&mut self, target: u64) {
        self.bytes.extend(jump(self.here(), target));
    }

    pub fn long_jump(&mut self) -> Forward {
        self.jump(self.here());
        Forward(self.bytes.len())
    }

    pub fn land_long(&mut self, Forward(after): Forward) {
        let from = after - JUMP_LENGTH;
        let jump = jump(self.start + from as u64, self.here());
        self.bytes[from..after].copy_from_slice(&jump);
    }

    pub fn branch(&mut self, opcode: u8) -> Forward {
        self.bytes.extend([opcode, 0]);
        Forward(self.bytes.len())
    }

    pub fn land(&mut self, Forward(after): Forward) -> Result<()> {
        self.bytes[after - 1] = i8::try_from(self.bytes.len() - after).context("a branch is too long")? as u8;
        Ok(())
    }
}

pub fn jump(from: u64, to: u64) -> [u8; JUMP_LENGTH] {
    let [a, b, c, d] = (to.wrapping_sub(from + JUMP_LENGTH as u64) as u32).to_le_bytes();
    [0xe9, a, b, c, d]
}
