//! Follows every path from a thread's next instruction, to prove that none reads some bits of a register.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
    ops::Range,
};

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfo, InstructionInfoFactory, Mnemonic, OpAccess,
    Register, RflagsBits,
};

use crate::{
    dwarf::AddressSpace,
    engine::native::{
        inspect::{self, Home, Piece},
        strike::Aimed,
    },
    outcome::Shortcut,
    tracer::{Memory, SyscallRegisters, Tid},
};

const MOST_INSTRUCTIONS: usize = 1500;
const MOST_CALLERS: usize = 4;
const CHUNK: u64 = 1 << 10;
const RETURN: u8 = 0xc3;

/// Each status flag's bit in `eflags`, and in the decoder's own numbering.
const STATUS_FLAGS: [(u32, u32); 6] = [
    (0, RflagsBits::CF),
    (2, RflagsBits::PF),
    (4, RflagsBits::AF),
    (6, RflagsBits::ZF),
    (7, RflagsBits::SF),
    (11, RflagsBits::OF),
];

/// Bits of the processor's state that are not as they should be.
pub enum Taint {
    /// These bytes of a full register.
    Bytes(Register, Range<usize>),
    /// As [`RflagsBits`].
    Flags(u32),
}

impl Taint {
    /// `None` if a bit other than a status flag is among them.
    pub fn of_flags(eflags: u64) -> Option<Self> {
        let set = STATUS_FLAGS.iter().filter(|(bit, _)| eflags >> bit & 1 == 1);
        (set.clone().count() == eflags.count_ones() as usize).then(|| Self::Flags(set.map(|(_, flag)| flag).sum()))
    }

    /// `None` if the two are equal.
    pub fn between(register: Register, one: &[u8], other: &[u8]) -> Option<Self> {
        let differs = |at: &usize| one[*at] != other[*at];
        Some(Self::Bytes(register.full_register(), (0..one.len()).find(differs)?..(0..one.len()).rfind(differs)? + 1))
    }

    /// `None` if the instruction may read it.
    fn is_overwritten_by(&self, instruction: &Instruction, info: &InstructionInfo) -> Option<bool> {
        let (register, bytes) = match self {
            Self::Bytes(register, bytes) => (register, bytes),
            Self::Flags(flags) => {
                // With a count of zero these leave the flags alone.
                let may_skip = instruction.is_string_instruction()
                    || (1..instruction.op_count()).any(|operand| instruction.op_register(operand) == Register::CL);
                let written = instruction.rflags_written() | instruction.rflags_cleared() | instruction.rflags_set();
                return (instruction.rflags_read() & flags == 0).then_some(!may_skip && written & flags == *flags);
            }
        };
        let mut overwritten = false;
        for used in info.used_registers().iter().filter(|used| used.register().full_register() == *register) {
            let start = usize::from((Register::AH..=Register::BH).contains(&used.register()));
            let end = start + used.register().size();
            match used.access() {
                OpAccess::Write => overwritten |= start <= bytes.start && bytes.end <= end,
                OpAccess::CondWrite => {}
                _ if bytes.start >= 8 && is_scalar_sse(instruction) => {}
                _ if start < bytes.end && bytes.start < end => return None,
                _ => {}
            }
        }
        Some(overwritten)
    }
}

/// These neither look at nor move the upper half of a vector register, though the decoder lists it as read.
fn is_scalar_sse(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let arithmetic =
        [Addsd, Subsd, Mulsd, Divsd, Sqrtsd, Minsd, Maxsd, Addss, Subss, Mulss, Divss, Sqrtss, Minss, Maxss];
    let others =
        [Movsd, Movss, Comisd, Comiss, Ucomisd, Ucomiss, Cvtsi2sd, Cvtsi2ss, Cvtsd2ss, Cvtss2sd, Cvttsd2si, Cvttss2si];
    arithmetic.iter().chain(&others).any(|mnemonic| *mnemonic == instruction.mnemonic())
}

/// For a fault that is not yet written.
pub fn dead_register(tid: Tid, aimed: &Aimed) -> Option<Shortcut> {
    let [Piece { home: Home::Register(register), bit_offset, .. }] = aimed.target.pieces[..] else { return None };
    let register = register.iced().filter(|register| register.is_gpr() || register.is_vector_register())?;
    let placed = |value: &[u8]| [&vec![0; bit_offset as usize / 8], value].concat();
    let taint =
        Taint::between(register, &placed(&aimed.before), &placed(&aimed.after)).filter(|_| bit_offset % 8 == 0)?;
    Code::of(tid)?.proves_dead(tid, &[taint])
}

/// A process's instructions.
pub struct Code {
    pub memory: Memory,
    space: AddressSpace,
    chunks: HashMap<u64, Option<Vec<u8>>>,
}

/// A point on a path: the calls made since the fault, and how many of the older ones have returned.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Point {
    address: u64,
    calls: Vec<u64>,
    returns: usize,
}

impl Code {
    pub fn of(tid: Tid) -> Option<Self> {
        let memory = Memory::open(tid).ok()?;
        let space = AddressSpace::of_process(tid.0, false).ok()?;
        Some(Self { memory, space, chunks: HashMap::new() })
    }

    /// Only code from a file: generated code may change before it runs.
    pub fn at(&mut self, address: u64) -> Option<Instruction> {
        let start = address / CHUNK * CHUNK;
        let read = || self.space.module_at(address).map(|_| self.memory.read_some(start, CHUNK as usize + 15));
        let bytes = self.chunks.entry(start).or_insert_with(read).as_ref()?.get((address - start) as usize..)?;
        Some(Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode())
    }

    /// Why the stopped thread will read none of these, if that can be shown.
    pub fn proves_dead(&mut self, tid: Tid, taints: &[Taint]) -> Option<Shortcut> {
        let registers = tid.registers().ok()?;
        // A call that is restarted reads its arguments again, and the kernel puts signal frames where rsp says.
        if registers.is_waiting() || taints.iter().any(|taint| matches!(taint, Taint::Bytes(Register::RSP, _))) {
            return None;
        }
        let callers = OnceCell::new();
        let caller = |depth: usize| {
            callers.get_or_init(|| inspect::return_addresses(tid, MOST_CALLERS).unwrap_or_default()).get(depth).copied()
        };
        taints
            .iter()
            .try_fold(Shortcut::Overwritten, |all, taint| Some(all.max(self.follow(registers.rip, taint, &caller)?)))
    }

    fn follow(&mut self, start: u64, taint: &Taint, caller: &dyn Fn(usize) -> Option<u64>) -> Option<Shortcut> {
        let mut open = vec![Point { address: start, calls: vec![], returns: 0 }];
        let mut seen = HashSet::new();
        let mut factory = InstructionInfoFactory::new();
        let mut shortcut = Shortcut::NeverRead;
        while let Some(mut point) = open.pop() {
            if !seen.insert(point.clone()) {
                continue;
            }
            let instruction = self.at(point.address).filter(|_| seen.len() < MOST_INSTRUCTIONS)?;
            let info = factory.info(&instruction);
            if instruction.is_save_restore_instruction() || self.diverts_returns(&instruction, info) {
                return None;
            }
            if taint.is_overwritten_by(&instruction, info)? {
                shortcut = Shortcut::Overwritten;
                continue;
            }
            point.address = match instruction.flow_control() {
                FlowControl::Next => instruction.next_ip(),
                FlowControl::UnconditionalBranch => instruction.near_branch_target(),
                FlowControl::ConditionalBranch => {
                    open.push(Point { address: instruction.near_branch_target(), ..point.clone() });
                    instruction.next_ip()
                }
                FlowControl::Call if instruction.is_call_near() => {
                    point.calls.push(instruction.next_ip());
                    instruction.near_branch_target()
                }
                FlowControl::Return if point.calls.is_empty() => {
                    point.returns += 1;
                    caller(point.returns - 1)?
                }
                FlowControl::Return => point.calls.pop()?,
                _ => return None,
            };
            open.push(point);
        }
        Some(shortcut)
    }

    /// Code that stores over its return address, or switches stacks, does not return where its calls suggest.
    fn diverts_returns(&self, instruction: &Instruction, info: &InstructionInfo) -> bool {
        let stores_on_stack =
            info.used_memory().iter().any(|used| used.base() == Register::RSP && used.access() == OpAccess::Write);
        let loads_rsp = matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Xchg | Mnemonic::Pop)
            && instruction.op0_register() == Register::RSP
            && instruction.op1_register() != Register::RBP;
        loads_rsp
            || (stores_on_stack
                && !instruction.is_call_near()
                && self.memory.read_some(instruction.next_ip(), 1) == [RETURN])
    }
}
