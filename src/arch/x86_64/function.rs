//! What a function's machine code says about the values that tell one pass through an instruction from the next.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::general::{Registers, key_of};
use crate::arch::{FramePosition, Key, ProcessMemory};

/// A function saves at most rbx, rbp and r12 to r15.
const SAVED_REGISTERS: usize = 6;
/// These bound the size of a record.
const WORDS: usize = 14;
const WORDS_PER_LOOP: usize = 3;

pub struct Function {
    pub(super) range: Range<u64>,
    pub(super) bytes: Vec<u8>,
    pub(super) instructions: Vec<Instruction>,
}

impl Function {
    pub fn decode(range: Range<u64>, memory: &dyn ProcessMemory) -> Option<Self> {
        let bytes = memory.read_some(range.start, range.clone().count());
        let instructions = Decoder::with_ip(64, &bytes, range.start, DecoderOptions::NONE).into_iter().collect();
        Some(Self { range, bytes, instructions })
    }

    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    pub fn counter_registers(&self, pc: u64) -> Vec<Key> {
        written_registers(self.scope(pc)).into_iter().filter(|written| written.is_gpr()).map(key_of).collect()
    }

    pub fn counter_lanes(&self, pc: u64) -> Vec<usize> {
        let written = written_registers(self.scope(pc)).into_iter();
        let vectors = written.filter(|register| register.is_vector_register() && register.number() < 16);
        vectors.map(|register| 4 * register.number()).collect()
    }

    /// The spans of the backward branches that pass over `pc`, the shortest first.
    fn loops(&self, pc: u64) -> Vec<&[Instruction]> {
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
    fn scope(&self, pc: u64) -> &[Instruction] {
        self.loops(pc).first().copied().unwrap_or(&self.instructions)
    }

    /// The registers that it saves below its return address, from the top down.
    fn pushes(&self) -> impl Iterator<Item = Register> {
        let pushes = self.instructions.iter().filter(|instruction| instruction.mnemonic() == Mnemonic::Push);
        pushes.map(Instruction::op0_register).take(SAVED_REGISTERS)
    }
}

pub fn counter_words(
    frames: &[(FramePosition, Function)],
    registers: &Registers,
    memory: &dyn ProcessMemory,
    stack_top: u64,
) -> (Vec<u64>, usize) {
    let mut words = vec![];
    let mut inner = 0;
    let mut rbp = registers.0.rbp;
    // Where the frames so far have saved their callers' registers.
    let mut saved: Vec<(Register, u64)> = vec![];
    for (depth, (FramePosition { pc, sp }, function)) in frames.iter().enumerate() {
        let loops = function.loops(*pc);
        let scopes = if depth == 0 && loops.is_empty() { vec![&function.instructions[..]] } else { loops };
        for (nesting, body) in scopes.into_iter().enumerate() {
            if words.len() >= WORDS {
                break;
            }
            let written = if saved.is_empty() { vec![] } else { written_registers(body) };
            let slots = written.iter().filter_map(|register| Some(saved.iter().rfind(|(r, _)| r == register)?.1));
            let enough = words.len() + WORDS_PER_LOOP;
            for address in slots.chain(stores(body, *sp, if rbp < stack_top { rbp } else { 0 })) {
                if words.len() < enough && !words.contains(&address) {
                    words.push(address);
                }
            }
            if (depth, nesting) == (0, 0) {
                inner = words.len();
            }
        }
        let top = frames.get(depth + 1).map_or(0, |(caller, _)| caller.sp);
        let slots = function.pushes().zip((2..).map(|index| top.saturating_sub(8 * index)));
        for (register, slot) in slots.filter(|(_, slot)| slot >= sp) {
            saved.push((register, slot));
            if register == Register::RBP
                && let Ok(value) = memory.read_some(slot, 8).try_into()
            {
                rbp = u64::from_le_bytes(value);
            }
        }
    }
    (words, inner)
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
fn written_registers(body: &[Instruction]) -> Vec<Register> {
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
fn stores(body: &[Instruction], rsp: u64, rbp: u64) -> impl Iterator<Item = u64> {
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
