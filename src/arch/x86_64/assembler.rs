//! Puts instructions in a row, with labels for their branches.

use anyhow::Result;
use iced_x86::{
    BlockEncoder, BlockEncoderOptions, Code, IcedError, Instruction, InstructionBlock, MemoryOperand, Register::RSP,
};

/// The encoder knows an instruction by its address. Labels lie above any real one.
const FIRST_LABEL: u64 = 1 << 61;

#[derive(Default)]
pub struct Assembler {
    instructions: Vec<Instruction>,
    labels: u64,
    /// That of the next instruction.
    placed: Option<u64>,
}

impl Assembler {
    pub fn label(&mut self) -> u64 {
        self.labels += 1;
        FIRST_LABEL + self.labels
    }

    pub fn place(&mut self, label: u64) {
        self.placed = Some(label);
    }

    /// Gives the instruction's index.
    pub fn add(&mut self, mut instruction: Instruction) -> usize {
        instruction.set_ip(self.placed.take().unwrap_or_else(|| self.label()));
        self.instructions.push(instruction);
        self.instructions.len() - 1
    }

    pub fn extend(&mut self, instructions: impl IntoIterator<Item = Result<Instruction, IcedError>>) -> Result<()> {
        for instruction in instructions {
            self.add(instruction?);
        }
        Ok(())
    }

    pub fn jump(&mut self, target: u64) -> Result<()> {
        self.extend([Instruction::with_branch(Code::Jmp_rel32_64, target)])
    }

    /// As a call would. Gives the index of its first instruction.
    pub fn push_return_address(&mut self, address: u64) -> Result<usize> {
        let index = self.add(Instruction::with1(Code::Pushq_imm32, address as i32)?);
        let high_half = MemoryOperand::with_base_displ(RSP, 4);
        self.add(Instruction::with2(Code::Mov_rm32_imm32, high_half, (address >> 32) as u32)?);
        Ok(index)
    }

    /// The index that the next instruction gets.
    pub fn next_index(&self) -> usize {
        self.instructions.len()
    }

    /// The code for this address, and that of each instruction. One that had to be replaced by several has none.
    pub fn encode(&self, address: u64) -> Result<(Vec<u8>, Vec<Option<u64>>)> {
        let options = BlockEncoderOptions::RETURN_NEW_INSTRUCTION_OFFSETS;
        let encoded = BlockEncoder::encode(64, InstructionBlock::new(&self.instructions, address), options)?;
        let place = |&offset: &u32| (offset != u32::MAX).then(|| address + u64::from(offset));
        Ok((encoded.code_buffer, encoded.new_instruction_offsets.iter().map(place).collect()))
    }
}
