//! Assembles a copy of a function, with a check of the keys before one instruction.
//!
//! The check borrows rcx, and changes neither the flags nor the stack.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use iced_x86::{
    Code, Instruction, MemoryOperand, Mnemonic, OpKind,
    Register::{self, EAX, ECX, EDX, RAX, RCX, RDI, RDX, RIP, RSP},
};

use super::{assembler::Assembler, function::Function};
use crate::arch::{Key, Keys};

/// The encoder knows an instruction by its address. These lie above any real one and below the assembler's own, so that a
/// branch into the copy differs from a branch to the original.
const COPY_LABELS: u64 = 1 << 60;

/// The addresses of the check's own variables.
#[derive(Clone, Copy)]
pub struct Variables {
    /// Fewer of the counted keys than this must differ.
    pub limit: u64,
    left: u64,
    rcx: u64,
    others: [u64; 2],
}

impl Variables {
    pub fn at(address: u64) -> Self {
        Self { limit: address, left: address + 8, rcx: address + 16, others: [address + 24, address + 32] }
    }
}

pub struct Assembled {
    pub bytes: Vec<u8>,
    /// Where each instruction of the original went.
    pub addresses: BTreeMap<u64, u64>,
    /// The check's `int3`.
    pub trap: u64,
}

/// Calls are made from the original, so that return addresses, unwinding and the CPU's predictions stay as they are.
pub fn stays_in_original(instruction: &Instruction, pc: u64) -> bool {
    instruction.mnemonic() == Mnemonic::Call && instruction.ip() != pc
}

pub fn assemble(function: &Function, pc: u64, keys: &Keys, variables: Variables, address: u64) -> Result<Assembled> {
    let (first, required) = keys.required.split_first().context("no key")?;
    let mut block = Block { code: Assembler::default(), variables };
    let mut starts = vec![];
    let rest = block.code.label();
    let miss = block.code.label();
    let checked = block.code.label();
    ensure!(function.instructions.iter().any(|instruction| instruction.ip() == pc), "its code cannot be decoded");
    for instruction in &function.instructions {
        starts.push((instruction.ip(), block.code.next_index()));
        block.code.place(COPY_LABELS + instruction.ip());
        if instruction.ip() == pc {
            block.code.add(Instruction::with2(Code::Mov_rm64_r64, variable(variables.rcx), RCX)?);
            block.branch_if_equal(*first, rest)?;
            block.code.place(miss);
            block.restore_rcx()?;
            block.code.place(checked);
        }
        block.copy(function, *instruction, pc)?;
    }
    block.code.jump(function.range.end)?;
    block.code.place(rest);
    block.check(required, &keys.counted, miss)?;
    let trap = block.code.add(Instruction::with(Code::Int3));
    block.code.jump(checked)?;

    let (bytes, places) = block.code.encode(address)?;
    let moved = starts.into_iter().filter_map(|(original, index)| Some((original, places[index]?)));
    Ok(Assembled { addresses: moved.collect(), trap: places[trap].context("the check has no trap")?, bytes })
}

fn variable(address: u64) -> MemoryOperand {
    MemoryOperand::with_base_displ(RIP, address as i64)
}

struct Block {
    code: Assembler,
    variables: Variables,
}

impl Block {
    fn restore_rcx(&mut self) -> Result<()> {
        self.code.add(Instruction::with2(Code::Mov_r64_rm64, RCX, variable(self.variables.rcx))?);
        Ok(())
    }

    fn copy(&mut self, function: &Function, mut instruction: Instruction, pc: u64) -> Result<()> {
        let next = instruction.next_ip();
        let target = instruction.near_branch_target();
        if stays_in_original(&instruction, pc) {
            return self.code.jump(instruction.ip());
        }
        if instruction.mnemonic() == Mnemonic::Call {
            self.code.push_return_address(next)?;
            instruction.set_code(if instruction.is_call_near() { Code::Jmp_rel32_64 } else { Code::Jmp_rm64 });
            if instruction.memory_base() == RSP {
                instruction.set_memory_displacement64(instruction.memory_displacement64().wrapping_add(8));
                instruction.set_memory_displ_size(8);
            }
        }
        if instruction.op0_kind() == OpKind::NearBranch64
            && function.instructions.binary_search_by_key(&target, Instruction::ip).is_ok()
        {
            instruction.set_near_branch64(COPY_LABELS + target);
        }
        self.code.add(instruction);
        if instruction.mnemonic() == Mnemonic::Syscall {
            self.code.add(Instruction::with2(Code::Mov_r64_imm64, RCX, next)?);
        }
        Ok(())
    }

    /// Falls through, with rcx restored, if the keys match well enough.
    fn check(&mut self, required: &[(Key, u32)], counted: &[(Key, u32)], miss: u64) -> Result<()> {
        let Variables { limit, left, .. } = self.variables;
        for &key in required {
            let next = self.code.label();
            self.branch_if_equal(key, next)?;
            self.code.jump(miss)?;
            self.code.place(next);
        }
        self.code.add(Instruction::with2(Code::Mov_r32_rm32, ECX, variable(limit))?);
        self.code.add(Instruction::with2(Code::Mov_rm32_r32, variable(left), ECX)?);
        for &key in counted {
            let next = self.code.label();
            self.branch_if_equal(key, next)?;
            self.code.add(Instruction::with2(Code::Mov_r32_rm32, ECX, variable(left))?);
            self.code.add(Instruction::with2(Code::Lea_r32_m, ECX, MemoryOperand::with_base_displ(RCX, -1))?);
            self.code.add(Instruction::with2(Code::Mov_rm32_r32, variable(left), ECX)?);
            self.code.add(Instruction::with_branch(Code::Jrcxz_rel8_64, miss)?);
            self.code.place(next);
        }
        self.restore_rcx()
    }

    /// Leaves in ecx the hash of [`Key::Sum`].
    fn sum(&mut self, first: u32, words: u32) -> Result<()> {
        let top = self.code.label();
        let done = self.code.label();
        let borrowed = [RAX, RDX].into_iter().zip(self.variables.others);
        for (register, address) in borrowed.clone() {
            self.code.add(Instruction::with2(Code::Mov_rm64_r64, variable(address), register)?);
        }
        self.code.add(Instruction::with2(Code::Mov_r32_imm32, EAX, 0)?);
        self.code.add(Instruction::with2(Code::Mov_r32_imm32, ECX, words)?);
        let word = MemoryOperand::with_base_index_scale_displ_size(RSP, RCX, 4, 4 * i64::from(first) - 4, 8);
        self.code.place(top);
        self.code.add(Instruction::with2(Code::Mov_r32_rm32, EDX, word)?);
        self.code.add(Instruction::with2(Code::Lea_r32_m, EAX, MemoryOperand::with_base_index_scale(RAX, RAX, 8))?);
        self.code.add(Instruction::with2(Code::Lea_r32_m, EAX, MemoryOperand::with_base_index(RAX, RDX))?);
        self.code.add(Instruction::with2(Code::Lea_r32_m, ECX, MemoryOperand::with_base_displ(RCX, -1))?);
        self.code.add(Instruction::with_branch(Code::Jrcxz_rel8_64, done)?);
        self.code.jump(top)?;
        self.code.place(done);
        self.code.add(Instruction::with2(Code::Mov_r32_rm32, ECX, EAX)?);
        for (register, address) in borrowed {
            self.code.add(Instruction::with2(Code::Mov_r64_rm64, register, variable(address))?);
        }
        Ok(())
    }

    fn branch_if_equal(&mut self, (key, value): (Key, u32), target: u64) -> Result<()> {
        let minus_value = i64::from(value.wrapping_neg() as i32);
        let mut difference = MemoryOperand::with_base_displ_size(RCX, minus_value, 8);
        match key {
            Key::Register(number) if number == RCX.number() => self.restore_rcx()?,
            Key::Register(number) => difference.base = Register::RAX + number as u32,
            Key::Lane(index) => {
                let vector = Register::XMM0 + index as u32 / 4;
                self.code.add(Instruction::with3(Code::Pextrd_rm32_xmm_imm8, ECX, vector, index as u32 % 4)?);
            }
            Key::Word(address) => {
                self.code.add(Instruction::with2(Code::Mov_r64_imm64, RCX, address)?);
                self.code.add(Instruction::with2(Code::Mov_r32_rm32, ECX, MemoryOperand::with_base(RCX))?);
            }
            Key::Sum { first, words } => self.sum(first, words)?,
            Key::End(size) => {
                self.restore_rcx()?;
                difference.base = RDI;
                difference.index = RCX;
                difference.scale = size;
            }
        }
        self.code.add(Instruction::with2(Code::Lea_r32_m, ECX, difference)?);
        self.code.add(Instruction::with_branch(Code::Jrcxz_rel8_64, target)?);
        Ok(())
    }
}
