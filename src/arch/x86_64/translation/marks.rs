//! The code before an instruction that notes its accesses in the shadow. It leaves the registers, the flags and the stack as
//! they were.

use anyhow::{Result, ensure};
use iced_x86::{
    Code, CodeSize, Instruction, InstructionInfo, MemoryOperand, Mnemonic, OpAccess, OpKind,
    Register::{self, EAX, ECX, GS, RAX, RBX, RCX, RDI, RDX, RSI, RSP},
    UsedMemory,
};

use super::{
    emitter::{Emitter, IF_BELOW, IF_RCX_IS_ZERO, IF_ZERO},
    layout::{READ_FIRST, SAVED, SAVED_RCX, TOUCHED},
};

/// The most elements of a repeated instruction. A search such as `repne scas` names far more than it reads.
const LONGEST_REPETITION: i32 = 1 << 28;
const DIRECTION_FLAG: i32 = 1 << 10;
const UD2: [u8; 2] = [0x0f, 0x0b];

/// How so many bytes are loaded with their sign, and stored from rcx or from a constant.
pub struct Width {
    bytes: usize,
    load: Code,
    store: (Code, Register),
    pub store_constant: Code,
}

const fn width(bytes: usize, load: Code, store: (Code, Register), store_constant: Code) -> Width {
    Width { bytes, load, store, store_constant }
}

const WIDTHS: [Width; 4] = [
    width(8, Code::Mov_r64_rm64, (Code::Mov_rm64_r64, RCX), Code::Mov_rm64_imm32),
    width(4, Code::Movsxd_r64_rm32, (Code::Mov_rm32_r32, ECX), Code::Mov_rm32_imm32),
    width(2, Code::Movsx_r64_rm16, (Code::Mov_rm16_r16, Register::CX), Code::Mov_rm16_imm16),
    width(1, Code::Movsx_r64_rm8, (Code::Mov_rm8_r8, Register::CL), Code::Mov_rm8_imm8),
];

pub const WORD: &Width = &WIDTHS[0];

/// Reads come first. A write that may not happen is left out, so its bytes keep whatever comes next.
pub fn emit(code: &mut Emitter, instruction: &Instruction, info: &InstructionInfo, thread_pointer: u64) -> Result<()> {
    if instruction.is_string_instruction() && (instruction.has_rep_prefix() || instruction.has_repne_prefix()) {
        return code.keeping_flags(|code| repetition(code, instruction, info));
    }
    let reads = info.used_memory().iter().filter(|used| !is_write(used));
    for (shadow, width) in reads.flat_map(|used| pieces(used, thread_pointer)) {
        read(code, shadow, width)?;
    }
    let writes = info.used_memory().iter().filter(|used| used.access() == OpAccess::Write && !is_masked(instruction));
    for (shadow, width) in writes.flat_map(|used| pieces(used, thread_pointer)) {
        code.add(Instruction::with2(width.store_constant, shadow, -1))?;
    }
    Ok(())
}

/// Whether the decoder's list says all that it reads.
pub fn can_follow(instruction: &Instruction, info: &InstructionInfo, thread_pointer: u64) -> bool {
    use Mnemonic::{Bt, Btc, Btr, Bts, Enter};
    let is_plain = |register: Register| register == Register::None || register.is_gpr64() || register.is_gpr32();
    let is_known = |used: &UsedMemory| {
        let has_extent = match instruction.is_string_instruction() {
            true => used.address_size() == CodeSize::Code64 && used.segment() != Register::FS,
            false => used.memory_size().size() > 0,
        };
        has_extent && is_plain(used.index()) && (used.segment() != Register::FS || thread_pointer != 0)
    };
    let indexes_bits = [Bt, Btc, Btr, Bts].contains(&instruction.mnemonic())
        && (instruction.op0_kind(), instruction.op1_kind()) == (OpKind::Memory, OpKind::Register);
    info.used_memory().iter().all(is_known) && !indexes_bits && instruction.mnemonic() != Enter
}

fn is_write(used: &UsedMemory) -> bool {
    matches!(used.access(), OpAccess::Write | OpAccess::CondWrite)
}

fn is_masked(instruction: &Instruction) -> bool {
    use Mnemonic::{Maskmovdqu, Maskmovq, Vmaskmovdqu, Vmaskmovpd, Vmaskmovps, Vpmaskmovd, Vpmaskmovq};
    let masked = [Maskmovdqu, Maskmovq, Vmaskmovdqu, Vmaskmovpd, Vmaskmovps, Vpmaskmovd, Vpmaskmovq];
    instruction.op_mask() != Register::None || masked.contains(&instruction.mnemonic())
}

/// The shadow of an access, in parts that one instruction can test.
pub fn pieces(used: &UsedMemory, thread_pointer: u64) -> Vec<(MemoryOperand, &'static Width)> {
    let narrow = |register: Register| if register.is_gpr() { register.full_register32() } else { Register::None };
    let (base, index) = (narrow(used.base()), narrow(used.index()));
    let mut address = used.displacement().wrapping_add(if used.segment() == Register::FS { thread_pointer } else { 0 });
    let mut left = used.memory_size().size();
    let mut pieces = vec![];
    while let Some(width) = WIDTHS.iter().find(|width| width.bytes <= left) {
        let scale = if index == Register::None { 1 } else { used.scale() };
        pieces.push((MemoryOperand::new(base, index, scale, i64::from(address as u32), 4, false, GS), width));
        address = address.wrapping_add(width.bytes as u64);
        left -= width.bytes;
    }
    pieces
}

/// Most reads are of bytes that are touched already, and take the short way.
pub fn read(code: &mut Emitter, shadow: MemoryOperand, width: &Width) -> Result<()> {
    code.store(SAVED_RCX, RCX)?;
    code.add(Instruction::with2(width.load, RCX, shadow))?;
    code.add(Instruction::with1(Code::Not_rm64, RCX))?;
    let known = code.branch(IF_RCX_IS_ZERO);

    let [untouched, address] = free_registers(shadow);
    code.store(SAVED[0], untouched)?;
    code.store(SAVED[1], address)?;
    code.add(Instruction::with2(Code::Mov_r64_rm64, untouched, RCX))?;
    code.load(RCX, SAVED_RCX)?;
    code.add(Instruction::with2(width.store_constant, shadow, -1))?;
    offset_into(code, address, shadow)?;
    code.set(RCX, READ_FIRST)?;
    code.add(Instruction::with2(Code::Lea_r64_m, address, MemoryOperand::with_base_index(address, RCX)))?;
    // No byte is set in both, so a sum does for `or`, which would change the flags.
    code.add(Instruction::with2(width.load, RCX, MemoryOperand::with_base(address)))?;
    code.add(Instruction::with2(Code::Lea_r64_m, RCX, MemoryOperand::with_base_index(RCX, untouched)))?;
    code.add(Instruction::with2(width.store.0, MemoryOperand::with_base(address), width.store.1))?;
    code.load(untouched, SAVED[0])?;
    code.load(address, SAVED[1])?;

    code.land(known)?;
    code.load(RCX, SAVED_RCX)
}

/// Two that the address does not need, beside rcx.
pub fn free_registers(shadow: MemoryOperand) -> [Register; 2] {
    let is_free = |register: &Register| ![shadow.base, shadow.index].contains(&register.full_register32());
    let mut free = [RAX, RDX, RBX, RSI].into_iter().filter(is_free);
    [(); 2].map(|()| free.next().unwrap_or(RDI))
}

/// Its place within a plane.
pub fn offset_into(code: &mut Emitter, register: Register, shadow: MemoryOperand) -> Result<()> {
    let offset = MemoryOperand { segment_prefix: Register::None, ..shadow };
    code.add(Instruction::with2(Code::Lea_r32_m, register.full_register32(), offset))
}

/// With the flags on top of our own stack.
fn repetition(code: &mut Emitter, instruction: &Instruction, info: &InstructionInfo) -> Result<()> {
    const PUSHED: [Register; 4] = [RAX, RCX, RSI, RDI];
    let pushed = |register| {
        let depth = PUSHED.iter().rev().position(|it| *it == register).unwrap_or(PUSHED.len());
        MemoryOperand::with_base_displ(RSP, 8 * depth as i64)
    };
    PUSHED.into_iter().try_for_each(|register| code.add(Instruction::with1(Code::Push_r64, register)))?;
    for (test, passes) in [
        (Instruction::with2(Code::Test_rm32_imm32, pushed(Register::None), DIRECTION_FLAG), IF_ZERO),
        (Instruction::with2(Code::Cmp_rm64_imm32, RCX, LONGEST_REPETITION), IF_BELOW),
    ] {
        code.add(test)?;
        let passed = code.branch(passes);
        code.bytes.extend(UD2);
        code.land(passed)?;
    }
    let (writes, reads): (Vec<&UsedMemory>, Vec<_>) = info.used_memory().iter().partition(|used| is_write(used));
    for used in reads.into_iter().chain(writes) {
        ensure!([RSI, RDI].contains(&used.base()), "a string instruction has an unknown operand");
        let element = instruction.memory_size().size() as i32;
        code.add(Instruction::with3(Code::Imul_r64_rm64_imm32, RCX, pushed(RCX), element))?;
        code.add(Instruction::with2(Code::Mov_r32_rm32, EAX, pushed(used.base())))?;
        code.set(RDI, TOUCHED)?;
        code.add(Instruction::with2(Code::Add_r64_rm64, RDI, RAX))?;
        if is_write(used) {
            code.add(Instruction::with2(Code::Mov_r32_imm32, EAX, u32::MAX))?;
            code.add(Instruction::with_rep_stosb(64))?;
        } else {
            read_range(code)?;
        }
    }
    PUSHED.into_iter().rev().try_for_each(|register| code.add(Instruction::with1(Code::Pop_r64, register)))
}

/// Of rcx bytes, whose shadow starts at rdi.
fn read_range(code: &mut Emitter) -> Result<()> {
    code.set(RSI, READ_FIRST - TOUCHED)?;
    for (width, or) in [(&WIDTHS[0], (Code::Or_rm64_r64, RAX)), (&WIDTHS[3], (Code::Or_rm8_r8, Register::AL))] {
        let top = code.here();
        code.add(Instruction::with2(Code::Cmp_rm64_imm8, RCX, width.bytes as i32))?;
        let done = code.branch(IF_BELOW);
        code.add(Instruction::with2(width.load, RAX, MemoryOperand::with_base(RDI)))?;
        code.add(Instruction::with1(Code::Not_rm64, RAX))?;
        code.add(Instruction::with2(or.0, MemoryOperand::with_base_index(RDI, RSI), or.1))?;
        code.add(Instruction::with2(width.store_constant, MemoryOperand::with_base(RDI), -1))?;
        code.add(Instruction::with2(Code::Add_rm64_imm8, RDI, width.bytes as i32))?;
        code.add(Instruction::with2(Code::Sub_rm64_imm8, RCX, width.bytes as i32))?;
        code.jump(top);
        code.land(done)?;
    }
    Ok(())
}
