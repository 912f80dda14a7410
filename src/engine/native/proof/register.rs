//! Follows every path from a thread's next instruction, to prove that none reads the corrupted bits of a register.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register,
};

use crate::{
    dwarf::AddressSpace,
    engine::native::{
        strike::Aimed,
        view::{self, Home, Piece},
    },
    outcome::Shortcut,
    tracer::{Memory, Tid},
};

const MOST_INSTRUCTIONS: usize = 1500;
const MOST_CALLERS: usize = 4;
const CHUNK: u64 = 1 << 10;

pub fn dead_register(tid: Tid, aimed: &Aimed) -> Option<Shortcut> {
    let [Piece { home: Home::Register(register), bit_offset, .. }] = aimed.target.pieces[..] else { return None };
    let register = register.iced().filter(|register| register.is_gpr() || register.is_vector_register())?;
    let flipped = |bit: &u64| (aimed.before[*bit as usize / 8] ^ aimed.after[*bit as usize / 8]) >> (bit % 8) & 1 == 1;
    let mut changed = (0..8 * aimed.before.len() as u64).filter(flipped).map(|bit| (bit_offset + bit) as usize / 8);
    let first = changed.next()?;
    let registers = tid.registers().ok()?;
    // A call that is restarted reads its arguments again, and the kernel puts signal frames where rsp says.
    if registers.orig_rax as i64 >= 0 || register == Register::RSP {
        return None;
    }
    let code = Code {
        memory: Memory::open(tid).ok()?,
        space: AddressSpace::of_process(tid.0, false).ok()?,
        chunks: HashMap::new(),
    };
    let bytes = first..changed.next_back().unwrap_or(first) + 1;
    Search { code, register: register.full_register(), bytes }
        .prove(registers.rip, || view::return_addresses(tid, MOST_CALLERS).ok())
}

struct Code {
    memory: Memory,
    space: AddressSpace,
    chunks: HashMap<u64, Option<Vec<u8>>>,
}

impl Code {
    /// Only code from a file: generated code may change before it runs.
    fn at(&mut self, address: u64) -> Option<Instruction> {
        let start = address / CHUNK * CHUNK;
        let read = || self.space.module_at(address).map(|_| self.memory.read_some(start, CHUNK as usize + 15));
        let bytes = self.chunks.entry(start).or_insert_with(read).as_ref()?.get((address - start) as usize..)?;
        Some(Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode())
    }
}

struct Search {
    code: Code,
    register: Register,
    /// The corrupted ones.
    bytes: Range<usize>,
}

/// A point on a path: the calls made since the fault, and how many of the older ones have returned.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Point {
    address: u64,
    calls: Vec<u64>,
    returns: usize,
}

impl Search {
    fn prove(&mut self, start: u64, callers: impl Fn() -> Option<Vec<u64>>) -> Option<Shortcut> {
        let callers = std::cell::LazyCell::new(callers);
        let (mut open, mut seen) = (vec![Point { address: start, calls: vec![], returns: 0 }], HashSet::new());
        let (mut factory, mut shortcut) = (InstructionInfoFactory::new(), Shortcut::NeverRead);
        while let Some(mut point) = open.pop() {
            if !seen.insert(point.clone()) {
                continue;
            }
            let instruction = self.code.at(point.address).filter(|_| seen.len() < MOST_INSTRUCTIONS)?;
            if self.is_overwritten_by(&instruction, &mut factory)? {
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
                    *callers.as_ref()?.get(point.returns - 1)?
                }
                FlowControl::Return => point.calls.pop()?,
                _ => return None,
            };
            open.push(point);
        }
        Some(shortcut)
    }

    /// `None` if it may read them.
    fn is_overwritten_by(&self, instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Option<bool> {
        let info = factory.info(instruction);
        // Code that stores over its return address, or switches stacks, does not return where its calls suggest.
        let moves_return = info.used_memory().iter().any(|memory| {
            let is_top =
                memory.base() == Register::RSP && memory.index() == Register::None && memory.displacement() == 0;
            is_top && memory.access() != OpAccess::Read && self.is_followed_by_return(instruction)
        });
        if moves_return || switches_stacks(instruction) || instruction.is_save_restore_instruction() {
            return None;
        }
        let mut overwritten = false;
        for used in info.used_registers().iter().filter(|used| used.register().full_register() == self.register) {
            let start =
                usize::from([Register::AH, Register::CH, Register::DH, Register::BH].contains(&used.register()));
            let end = start + used.register().size();
            match used.access() {
                OpAccess::Write => overwritten |= start <= self.bytes.start && self.bytes.end <= end,
                OpAccess::CondWrite => {}
                _ if start < self.bytes.end && self.bytes.start < end => return None,
                _ => {}
            }
        }
        Some(overwritten)
    }

    fn is_followed_by_return(&self, instruction: &Instruction) -> bool {
        self.code.memory.read_some(instruction.next_ip(), 1) == [0xc3]
    }
}

fn switches_stacks(instruction: &Instruction) -> bool {
    let sets_rsp = matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Xchg | Mnemonic::Pop)
        && instruction.op0_register() == Register::RSP;
    sets_rsp && instruction.op1_register() != Register::RBP
}
