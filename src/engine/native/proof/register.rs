//! Follows every path from a thread's next instruction, to prove that none reads some bits of a register.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
};

use crate::{
    arch::{Effect, Flow, Instruction, LONGEST_INSTRUCTION, Taint},
    dwarf::AddressSpace,
    engine::native::inspect::{self, Home, Piece, Target},
    outcome::Shortcut,
    tracer::{Memory, SyscallRegisters, Tid},
};

const MOST_INSTRUCTIONS: usize = 1500;
const MOST_CALLERS: usize = 4;
const CHUNK: u64 = 1 << 10;

/// For a fault that is not yet written.
pub fn dead_register(tid: Tid, target: &Target, before: &[u8], after: &[u8]) -> Option<Shortcut> {
    let [Piece { home: Home::Register(register), bit_offset, .. }] = target.pieces[..] else { return None };
    let placed = |value: &[u8]| [&vec![0; bit_offset as usize / 8], value].concat();
    let taint = Taint::of_change(register, &placed(before), &placed(after)).filter(|_| bit_offset % 8 == 0)?;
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
struct PathState {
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
        let read = || {
            self.space.module_at(address).map(|_| self.memory.read_some(start, CHUNK as usize + LONGEST_INSTRUCTION))
        };
        let bytes = self.chunks.entry(start).or_insert_with(read).as_ref()?.get((address - start) as usize..)?;
        Instruction::decode(bytes, address)
    }

    /// Why the stopped thread will read none of these, if that can be shown.
    pub fn proves_dead(&mut self, tid: Tid, taints: &[Taint]) -> Option<Shortcut> {
        let registers = tid.registers().ok()?;
        // A call that is restarted reads its arguments again, and the kernel puts signal frames at the stack pointer.
        if registers.is_waiting() || taints.iter().any(Taint::is_in_stack_pointer) {
            return None;
        }
        let callers = OnceCell::new();
        let caller = |depth: usize| {
            callers.get_or_init(|| inspect::return_addresses(tid, MOST_CALLERS).unwrap_or_default()).get(depth).copied()
        };
        taints
            .iter()
            .try_fold(Shortcut::Overwritten, |all, taint| Some(all.max(self.follow(registers.pc(), taint, &caller)?)))
    }

    fn follow(&mut self, start: u64, taint: &Taint, caller: &dyn Fn(usize) -> Option<u64>) -> Option<Shortcut> {
        let mut open = vec![PathState { address: start, calls: vec![], returns: 0 }];
        let mut seen = HashSet::new();
        let mut shortcut = Shortcut::NeverRead;
        while let Some(mut state) = open.pop() {
            if !seen.insert(state.clone()) {
                continue;
            }
            let instruction = self.at(state.address).filter(|_| seen.len() < MOST_INSTRUCTIONS)?;
            if instruction.diverts_returns(&self.memory) {
                return None;
            }
            match taint.effect_of(&instruction) {
                Effect::MayRead => return None,
                Effect::Overwrites => {
                    shortcut = Shortcut::Overwritten;
                    continue;
                }
                Effect::Keeps => {}
            }
            state.address = match instruction.flow() {
                Flow::Next => instruction.end(),
                Flow::Jump(target) => target,
                Flow::Branch(target) => {
                    open.push(PathState { address: target, ..state.clone() });
                    instruction.end()
                }
                Flow::Call(target) => {
                    state.calls.push(instruction.end());
                    target
                }
                Flow::Return if state.calls.is_empty() => {
                    state.returns += 1;
                    caller(state.returns - 1)?
                }
                Flow::Return => state.calls.pop()?,
                Flow::Unknown => return None,
            };
            open.push(state);
        }
        Some(shortcut)
    }
}
