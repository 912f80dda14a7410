//! Which words of a variable a function has filled by each of its instructions, on every path that leads there.

use std::collections::BTreeSet;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::abi::{ABI, number};
use crate::arch::target::{Filling, Slot, WORDS_TOLD_APART};

/// A constructor's object and a call's result are both passed by their address in `rdi`.
const FIRST_ARGUMENT: u16 = 5;

/// Where a pointer to the variable may be kept.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holder {
    Register(u16),
    /// In the frame, by its offset from the variable.
    Spill(i64),
}

#[derive(Clone, Default, PartialEq, Eq)]
struct State {
    filled: u64,
    /// With their offsets from the variable.
    pointers: Vec<(Holder, i64)>,
}

pub fn follow(parts: &[(u64, &[u8])], slot: &Slot) -> Vec<Filling> {
    let decoded = parts.iter().flat_map(|&(start, code)| Decoder::with_ip(64, code, start, DecoderOptions::NONE));
    let mut code: Vec<_> = decoded.collect();
    code.sort_by_key(Instruction::ip);
    let index = |address| code.binary_search_by_key(&address, Instruction::ip).ok();
    let Some(entry) = parts.first().and_then(|&(start, _)| index(start)) else { return vec![] };
    let mut states: Vec<Option<State>> = vec![None; code.len()];
    let mut fills = vec![0; code.len()];
    let mut factory = InstructionInfoFactory::new();
    states[entry] = Some(State::default());
    let mut changed = BTreeSet::from([entry]);
    // A state only ever loses what it knows, so this ends.
    while let Some(at) = changed.pop_first() {
        let mut state = states[at].clone().unwrap_or_default();
        fills[at] = state.execute(&code[at], slot, &mut factory);
        for next in successors(&code[at]).into_iter().flatten().filter_map(index) {
            let met = Some(states[next].as_ref().map_or_else(|| state.clone(), |known| known.meet(&state)));
            if met != states[next] {
                states[next] = met;
                changed.insert(next);
            }
        }
    }
    let filling = |((instruction, state), fills): ((&Instruction, Option<State>), u64)| {
        Some(Filling { start: instruction.ip(), end: instruction.next_ip(), filled: state?.filled, fills })
    };
    code.iter().zip(states).zip(fills).filter_map(filling).collect()
}

/// The cases of a `switch` are unknown, but the first usually follows its jump, and leads to the code after it.
fn successors(instruction: &Instruction) -> [Option<u64>; 2] {
    let (next, target) = (Some(instruction.next_ip()), Some(instruction.near_branch_target()));
    match instruction.flow_control() {
        FlowControl::UnconditionalBranch => [None, target],
        FlowControl::ConditionalBranch => [next, target],
        FlowControl::Return | FlowControl::Exception => [None, None],
        _ => [next, None],
    }
}

fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn holder(register: Register) -> Option<Holder> {
    Some(Holder::Register(number(register)? as u16))
}

/// Those that hold any of so many bytes from an offset.
fn words(slot: &Slot, offset: i64, bytes: u64) -> u64 {
    let end = offset.saturating_add_unsigned(bytes).max(0).cast_unsigned().min(slot.size);
    let start = offset.max(0).cast_unsigned();
    let word = |byte: u64| (byte / 8).min(WORDS_TOLD_APART - 1);
    if start < end { (word(start)..=word(end - 1)).fold(0, |words, word| words | 1 << word) } else { 0 }
}

impl State {
    fn meet(&self, other: &Self) -> Self {
        let pointers = self.pointers.iter().filter(|pointer| other.pointers.contains(pointer)).copied().collect();
        Self { filled: self.filled & other.filled, pointers }
    }

    fn pointer_in(&self, holder: Holder) -> Option<i64> {
        self.pointers.iter().find(|pointer| pointer.0 == holder).map(|pointer| pointer.1)
    }

    /// Returns the words that it fills.
    fn execute(&mut self, instruction: &Instruction, slot: &Slot, factory: &mut InstructionInfoFactory) -> u64 {
        let base = (slot.place)(instruction.ip());
        let value = |register: Register| match (holder(register).filter(|_| register.is_gpr64())?, base) {
            (Holder::Register(number), Some((base, offset))) if number == base => offset.checked_neg(),
            (holder, _) => self.pointer_in(holder),
        };
        let address = value(instruction.memory_base())
            .filter(|_| instruction.memory_index() == Register::None)
            .map(|base| base.wrapping_add(instruction.memory_displacement64().cast_signed()));
        let source = || match instruction.op1_kind() {
            OpKind::Register => value(instruction.op1_register()),
            OpKind::Memory => self.pointer_in(Holder::Spill(address?)),
            _ => None,
        };
        let added =
            || Some(value(instruction.op0_register())?.wrapping_add(instruction.try_immediate(1).ok()?.cast_signed()));
        let result = match instruction.mnemonic() {
            Mnemonic::Lea => address,
            Mnemonic::Mov => source(),
            Mnemonic::Add => added(),
            _ => None,
        };
        let info = factory.info(instruction);
        let is_store = instruction.op0_kind() == OpKind::Memory && is_write(info.op0_access());
        let stored = address.filter(|_| is_store);
        let is_call = matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
        let fills = match (stored, self.pointer_in(Holder::Register(FIRST_ARGUMENT))) {
            (Some(offset), _) => words(slot, offset, instruction.memory_size().size() as u64),
            (None, Some(0)) if is_call && slot.is_one_object => words(slot, 0, slot.size),
            (None, Some(offset)) if is_call => words(slot, offset, 1),
            _ => 0,
        };
        let fills = if fills != 0 && (slot.is_own)(instruction.ip()) { fills } else { 0 };
        self.filled |= fills;
        let written = info.used_registers().iter().filter(|used| is_write(used.access()));
        let mut lost: Vec<_> =
            written.filter_map(|used| holder(used.register())).chain(stored.map(Holder::Spill)).collect();
        lost.extend(ABI.caller_saved.iter().filter(|_| is_call).map(|&number| Holder::Register(number)));
        self.pointers.retain(|pointer| !lost.contains(&pointer.0));
        let target = if is_store { stored.map(Holder::Spill) } else { holder(instruction.op0_register()) };
        // Pointers to the rest of the frame would only make each state larger.
        self.pointers.extend(target.zip(result.filter(|&offset| words(slot, offset, 1) != 0)));
        fills
    }
}
