//! Follows the value that a register had at the last landmark while functions only save and restore it.
//!
//! A saved copy has its register's label in the shadow's first plane, in place of `0xff`. A plain write removes that, and a plain
//! read carries the label's bit into the second plane. A byte there that was read first keeps only its lowest bit for that.

use anyhow::Result;
use iced_x86::{
    Code, Instruction, InstructionInfo, MemoryOperand, OpKind,
    Register::{self, R8, R9, R12, R13, R14, R15, RBX, RCX, RSP},
};

use super::{
    emitter::{ALWAYS, Emitter, IF_NOT_ZERO, IF_RCX_IS_ZERO},
    layout::{FOLLOWED, READ_FIRST, SAVED, SAVED_RCX, variable},
    marks::{self, WORD},
};
use crate::arch::{RegisterUse, x86_64::register_use};

/// By the bit of their label, from 1: those that a callee must keep, and the last arguments, which `printf` stores.
pub const REGISTERS: [Register; 7] = [RBX, R12, R13, R14, R15, R8, R9];

/// The variables of a label: whether its register holds the value, and whether that was used there.
pub fn variables(label: usize) -> [u64; 2] {
    [FOLLOWED + 16 * label as u64, FOLLOWED + 16 * label as u64 + 8]
}

fn pattern(label: usize) -> u64 {
    u64::from_ne_bytes([!(1 << label); 8])
}

/// For the registers with these labels. True if that has also marked the instruction's access to memory.
pub fn emit(
    code: &mut Emitter,
    (instruction, info): (&Instruction, &InstructionInfo),
    used: RegisterUse,
    labels: u8,
    thread_pointer: u64,
) -> Result<bool> {
    let mut has_marked = false;
    for (label, register) in (1..).zip(REGISTERS).filter(|(label, _)| labels >> label & 1 == 1) {
        let [holds, is_used] = variables(label);
        let is_operand = |at| instruction.op_kind(at) == OpKind::Register && instruction.op_register(at) == register;
        let slot = match info.used_memory() {
            [access] if ![access.base(), access.index()].map(Register::full_register).contains(&register) => {
                marks::pieces(access, thread_pointer).first().map(|(shadow, _)| *shadow)
            }
            _ => None,
        };
        match (instruction.code(), slot) {
            (Code::Push_r64, Some(slot)) if is_operand(0) => save(code, slot, label)?,
            (Code::Mov_rm64_r64, Some(slot)) if is_operand(1) => save(code, slot, label)?,
            (Code::Pop_r64 | Code::Mov_r64_rm64, Some(slot)) if is_operand(0) => restore(code, slot, label)?,
            _ => {
                let parts = register_use::parts(register, true);
                if used.read & parts != 0 {
                    code.store(SAVED_RCX, RCX)?;
                    code.load(RCX, holds)?;
                    let is_another = code.branch(IF_RCX_IS_ZERO);
                    set(code, is_used, 1)?;
                    code.land(is_another)?;
                    code.load(RCX, SAVED_RCX)?;
                }
                if used.written & parts == parts {
                    set(code, holds, 0)?;
                }
                continue;
            }
        }
        has_marked = true;
    }
    Ok(has_marked)
}

fn set(code: &mut Emitter, address: u64, value: i32) -> Result<()> {
    code.add(Instruction::with2(Code::Mov_rm64_imm32, variable(address), value))
}

/// A slot that has a label in the second plane already could not show a further read, so the value counts as used.
fn save(code: &mut Emitter, slot: MemoryOperand, label: usize) -> Result<()> {
    let [holds, is_used] = variables(label);
    let [address, _] = marks::free_registers(slot);
    code.add(Instruction::with2(WORD.store_constant, slot, -1))?;
    code.store(SAVED_RCX, RCX)?;
    code.store(SAVED[0], address)?;
    marks::offset_into(code, address, slot)?;
    code.load(RCX, holds)?;
    let is_another = code.branch(IF_RCX_IS_ZERO);
    let is_held = code.branch(ALWAYS);
    code.land(is_another)?;
    let is_another = code.long_jump();
    code.land(is_held)?;
    code.keeping_flags(|code| load_used_labels(code, address))?;
    let is_clear = code.branch(IF_RCX_IS_ZERO);
    set(code, is_used, 1)?;
    let done = code.branch(ALWAYS);
    code.land(is_clear)?;
    code.set(RCX, pattern(label))?;
    let touched = MemoryOperand { segment_prefix: Register::GS, ..MemoryOperand::with_base(address) };
    code.add(Instruction::with2(Code::Mov_rm64_r64, touched, RCX))?;
    code.land(done)?;
    code.land_long(is_another);
    code.load(address, SAVED[0])?;
    code.load(RCX, SAVED_RCX)
}

/// Into rcx, from the second plane's word at this offset, in which it makes room for labels.
fn load_used_labels(code: &mut Emitter, offset: Register) -> Result<()> {
    code.set(RCX, READ_FIRST)?;
    code.add(Instruction::with2(Code::Add_r64_rm64, RCX, offset))?;
    for byte in (0..8).map(|index| MemoryOperand::with_base_displ(RCX, index)) {
        code.add(Instruction::with2(Code::Cmp_rm8_imm8, byte, -1))?;
        let has_room = code.branch(IF_NOT_ZERO);
        code.add(Instruction::with2(Code::Mov_rm8_imm8, byte, 1))?;
        code.land(has_room)?;
    }
    code.add(Instruction::with1(Code::Push_rm64, MemoryOperand::with_base(RCX)))?;
    code.set(RCX, pattern(0))?;
    code.add(Instruction::with2(Code::And_r64_rm64, RCX, MemoryOperand::with_base(RSP)))?;
    code.add(Instruction::with2(Code::Add_rm64_imm8, RSP, 8))
}

/// The slot keeps its label, since it keeps the value.
fn restore(code: &mut Emitter, slot: MemoryOperand, label: usize) -> Result<()> {
    let [holds, _] = variables(label);
    let [scratch, _] = marks::free_registers(slot);
    code.store(SAVED_RCX, RCX)?;
    code.store(SAVED[0], scratch)?;
    code.set(scratch, pattern(label).wrapping_neg())?;
    code.add(Instruction::with2(Code::Mov_r64_rm64, RCX, slot))?;
    code.add(Instruction::with2(Code::Lea_r64_m, RCX, MemoryOperand::with_base_index(RCX, scratch)))?;
    code.load(scratch, SAVED[0])?;
    let is_copy = code.branch(IF_RCX_IS_ZERO);
    let is_another = code.branch(ALWAYS);
    code.land(is_copy)?;
    code.load(RCX, SAVED_RCX)?;
    set(code, holds, 1)?;
    let done = code.long_jump();
    code.land(is_another)?;
    code.load(RCX, SAVED_RCX)?;
    set(code, holds, 0)?;
    marks::read(code, slot, WORD)?;
    code.land_long(done);
    Ok(())
}
