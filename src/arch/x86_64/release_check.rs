//! Assembles a [`ReleaseCheck`] for a function's entry.
//!
//! It keeps every general register, since a compiler may know which of them the function leaves alone. Neither the
//! flags nor the stack below its pointer hold anything at an entry.

use anyhow::Result;
use iced_x86::{
    Code::*,
    Instruction as I, MemoryOperand,
    Register::{self, DL, EAX, ECX, EDX, R8, R8L, R9, R10, R11, RAX, RCX, RDI, RDX, RSI, RSP},
};

use super::assembler::Assembler;
use crate::arch::{ReleaseCheck, Released};

const FOR_SEARCH: [Register; 6] = [RAX, RCX, RDX, RSI, RDI, R8];
/// With the two values that are kept over a call, they leave the stack aligned for it.
const FOR_CALLS: [Register; 3] = [R9, R10, R11];

/// The next instruction is the one at which it goes on.
pub fn assemble(code: &mut Assembler, ReleaseCheck { released, table, report }: ReleaseCheck) -> Result<()> {
    let [after_calls, after_search, end] = [(); 3].map(|()| code.label());
    if released != Released::TopOfFrame {
        code.extend([I::with2(Test_rm64_r64, RDI, RDI), I::with_branch(Je_rel32_64, end)])?;
    }
    code.extend(FOR_SEARCH.map(|register| I::with1(Push_r64, register)))?;
    if released == Released::TopOfFrame {
        code.extend([I::with2(Lea_r64_m, RDI, at(RSP, 8 * FOR_SEARCH.len() as i64 + 7))])?;
    }
    find_next_key(code, table)?;
    code.extend([
        I::with2(Cmp_rm64_imm8, RSI, -1),
        I::with_branch(Je_rel32_64, after_search),
        I::with2(Sub_r64_rm64, RSI, RDI),
    ])?;
    code.extend(FOR_CALLS.into_iter().chain([RSI, RDI]).map(|register| I::with1(Push_r64, register)))?;
    match released {
        Released::TopOfFrame | Released::FirstByte => code.extend([I::with2(Mov_r32_imm32, EAX, 1)])?,
        Released::Block { usable_size } => {
            code.extend([I::with2(Mov_r64_imm64, RAX, usable_size), I::with1(Call_rm64, RAX)])?;
        }
        Released::BlockOfMusl { size_classes } => measure_slot(code, size_classes)?,
    }
    let (call, [first, second]) = report;
    code.extend([
        I::with1(Pop_r64, RDX),
        I::with1(Pop_r64, RCX),
        I::with2(Cmp_r64_rm64, RCX, RAX),
        I::with_branch(Jae_rel32_64, after_calls),
        I::with2(Mov_r64_rm64, R10, RAX),
        I::with2(Mov_r64_imm64, RDI, first),
        I::with2(Mov_r64_imm64, RSI, second),
        I::with2(Mov_r64_imm64, RAX, call),
        Ok(I::with(Syscall)),
    ])?;
    code.place(after_calls);
    code.extend(FOR_CALLS.into_iter().rev().map(|register| I::with1(Pop_r64, register)))?;
    code.place(after_search);
    code.extend(FOR_SEARCH.into_iter().rev().map(|register| I::with1(Pop_r64, register)))?;
    code.place(end);
    Ok(())
}

/// Leaves in rsi the first key that is not below rdi, or rdi itself if the table has changed meanwhile.
fn find_next_key(code: &mut Assembler, table: u64) -> Result<()> {
    let [halve, found] = [(); 2].map(|()| code.label());
    code.extend([
        I::with2(Mov_r64_imm64, RSI, table + 16),
        I::with2(Mov_r64_rm64, R8, at(RSI, -16)),
        I::with2(Mov_r64_rm64, RCX, at(RSI, -8)),
    ])?;
    code.place(halve);
    code.extend([
        I::with2(Mov_r64_rm64, RDX, RCX),
        I::with2(Shr_rm64_imm8, RDX, 1),
        I::with_branch(Je_rel32_64, found),
        I::with2(Sub_r64_rm64, RCX, RDX),
        I::with2(Lea_r64_m, RAX, MemoryOperand::with_base_index_scale(RSI, RDX, 8)),
        I::with2(Cmp_rm64_r64, at(RAX, -8), RDI),
        I::with2(Cmovb_r64_rm64, RSI, RAX),
        I::with_branch(Jmp_rel32_64, halve),
    ])?;
    code.place(found);
    code.extend([
        I::with2(Mov_r64_rm64, RSI, at(RSI, 0)),
        I::with2(Mov_r64_imm64, RAX, table),
        I::with2(Cmp_r64_rm64, R8, at(RAX, 0)),
        I::with2(Cmovne_r64_rm64, RSI, RDI),
        I::with2(Test_rm8_imm8, R8L, 1),
        I::with2(Cmovne_r64_rm64, RSI, RDI),
    ])
}

/// Leaves in rax the distance from rdi to the end of its slot, as `get_meta` and `get_stride` in musl's
/// `mallocng/meta.h` have it. A static program seldom holds musl's `malloc_usable_size`.
fn measure_slot(code: &mut Assembler, size_classes: u64) -> Result<()> {
    let [has_offset, by_class, has_stride] = [(); 3].map(|()| code.label());
    code.extend([
        I::with2(Movzx_r32_rm16, EAX, at(RDI, -2)),
        I::with2(Cmp_rm8_imm8, at(RDI, -4), 0),
        I::with_branch(Je_rel32_64, has_offset),
        I::with2(Mov_r32_rm32, EAX, at(RDI, -8)),
    ])?;
    code.place(has_offset);
    code.extend([
        // The offset in the group's storage, and from its header the word with `last_idx`, `sizeclass` and `maplen`.
        I::with2(Shl_rm64_imm8, RAX, 4),
        I::with2(Mov_r64_rm64, RSI, RDI),
        I::with2(Sub_r64_rm64, RSI, RAX),
        I::with2(Mov_r64_rm64, RDX, at(RSI, -16)),
        I::with2(Mov_r64_rm64, RDX, at(RDX, 32)),
        I::with2(Mov_r64_rm64, RCX, RDX),
        I::with2(And_rm64_imm32, RCX, -4096),
        I::with_branch(Je_rel32_64, by_class),
        I::with2(Test_rm8_imm8, DL, 31),
        I::with_branch(Jne_rel32_64, by_class),
        I::with2(Sub_rm64_imm8, RCX, 16),
        I::with_branch(Jmp_rel32_64, has_stride),
    ])?;
    code.place(by_class);
    code.extend([
        I::with2(Shr_rm32_imm8, EDX, 6),
        I::with2(And_rm32_imm8, EDX, 63),
        I::with2(Mov_r64_imm64, RCX, size_classes),
        I::with2(Movzx_r32_rm16, ECX, MemoryOperand::with_base_index_scale(RCX, RDX, 2)),
        I::with2(Shl_rm32_imm8, ECX, 4),
    ])?;
    code.place(has_stride);
    code.extend([
        I::with2(Movzx_r32_rm8, EDX, at(RDI, -3)),
        I::with2(And_rm32_imm8, EDX, 31),
        I::with1(Inc_rm32, EDX),
        I::with2(Imul_r64_rm64, RCX, RDX),
        I::with1(Neg_rm64, RAX),
        I::with2(Add_r64_rm64, RAX, RCX),
    ])
}

fn at(base: Register, displacement: i64) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, displacement)
}
