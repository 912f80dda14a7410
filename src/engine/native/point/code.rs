//! What a function's machine code says about the values that tell one pass through an instruction from the next.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use crate::{dwarf::AddressSpace, tracer::Memory};

const LONGEST_INSTRUCTION: usize = 15;
/// A function saves at most rbx, rbp and r12 to r15.
const SAVED_REGISTERS: usize = 6;

pub struct Function {
    pub range: Range<u64>,
    pub bytes: Vec<u8>,
    pub instructions: Vec<Instruction>,
}

impl Function {
    /// Code with no unwind entry, or longer than `longest` bytes, gives just the instruction at `pc`.
    pub fn around(pc: u64, space: &AddressSpace, memory: &Memory, longest: u64) -> Self {
        let range = space.function_range(pc).filter(|range| range.end - range.start <= longest);
        let range = range.unwrap_or_else(|| pc..instruction_at(pc, memory).next_ip());
        let bytes = memory.read_some(range.start, range.clone().count());
        let instructions = Decoder::with_ip(64, &bytes, range.start, DecoderOptions::NONE).into_iter().collect();
        Self { range, bytes, instructions }
    }

    /// The spans of the backward branches that pass over `pc`, the shortest first.
    pub fn loops(&self, pc: u64) -> Vec<&[Instruction]> {
        let closed_by = |(last, branch): (usize, &Instruction)| {
            let top = branch.near_branch_target();
            let is_loop = !branch.is_call_near() && (self.range.start..=pc).contains(&top) && pc < branch.next_ip();
            is_loop.then(|| &self.instructions[self.instructions[..last].partition_point(|i| i.ip() < top)..=last])
        };
        let mut loops: Vec<_> = self.instructions.iter().enumerate().filter_map(closed_by).collect();
        loops.sort_by_key(|body| body.len());
        loops
    }

    /// The innermost loop around `pc`, or else the whole function.
    pub fn scope(&self, pc: u64) -> &[Instruction] {
        self.loops(pc).first().copied().unwrap_or(&self.instructions)
    }

    /// The registers that it saves below its return address, from the top down.
    pub fn pushes(&self) -> impl Iterator<Item = Register> {
        let pushes = self.instructions.iter().filter(|instruction| instruction.mnemonic() == Mnemonic::Push);
        pushes.map(Instruction::op0_register).take(SAVED_REGISTERS)
    }
}

pub fn instruction_at(pc: u64, memory: &Memory) -> Instruction {
    Decoder::with_ip(64, &memory.read_some(pc, LONGEST_INSTRUCTION), pc, DecoderOptions::NONE).decode()
}

/// For a repeated string instruction, the size of its elements.
pub fn repeats(instruction: &Instruction) -> Option<u32> {
    (instruction.has_rep_prefix() && instruction.op0_kind() == OpKind::MemoryESRDI)
        .then(|| instruction.memory_size().size() as u32)
}

fn counts(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Add | Mnemonic::Sub | Mnemonic::Inc | Mnemonic::Dec)
}

/// Counters come first, and then what is nearest the end, where loops step.
fn likeliest_counters(body: &[Instruction]) -> impl Iterator<Item = &Instruction> {
    let backwards = || body.iter().rev().filter(|instruction| !instruction.is_stack_instruction());
    backwards().filter(|instruction| counts(instruction)).chain(backwards().filter(|instruction| !counts(instruction)))
}

fn writes(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

/// The whole registers that the code writes, those likeliest to count first.
pub fn written_registers(body: &[Instruction]) -> Vec<Register> {
    let mut factory = InstructionInfoFactory::new();
    let mut written = vec![];
    for instruction in likeliest_counters(body).filter(|instruction| instruction.op0_kind() == OpKind::Register) {
        let register = instruction.op0_register().full_register();
        if !written.contains(&register) && writes(factory.info(instruction).op0_access()) {
            written.push(register);
        }
    }
    written
}

/// The globals and stack slots that the code stores to, those likeliest to count first.
pub fn stores(body: &[Instruction], rsp: u64, rbp: u64) -> impl Iterator<Item = u64> {
    let mut factory = InstructionInfoFactory::new();
    likeliest_counters(body).filter_map(move |instruction| {
        let base = match instruction.memory_base() {
            Register::RIP => 0,
            Register::RSP => rsp,
            Register::RBP if rbp >= rsp => rbp,
            _ => return None,
        };
        let is_plain = instruction.op0_kind() == OpKind::Memory && instruction.memory_index() == Register::None;
        (is_plain && writes(factory.info(instruction).op0_access()))
            .then(|| base.wrapping_add(instruction.memory_displacement64()))
    })
}
