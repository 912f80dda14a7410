//! The answers that take a decoder of instructions.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::{
    abi::{ABI, RIP, RSP, in_context, number},
    fillings, patterns, untabled,
};
use crate::arch::target::{
    Abi, Callee, Code, Filling, InstructionSet, Registers, Saved, Slot, instructions::Call, read_word,
};

const END_BRANCH: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
/// `push rbp; mov rbp, rsp`
const FRAME_SET_UP: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];

pub struct Iced;

/// With the code from that instruction on.
fn first_past_end_branch(code: &[u8], address: u64) -> (iced_x86::Instruction, &[u8]) {
    let rest = code.strip_prefix(&END_BRANCH).unwrap_or(code);
    let start = address.wrapping_add((code.len() - rest.len()) as u64);
    (Decoder::with_ip(64, rest, start, DecoderOptions::NONE).decode(), rest)
}

impl InstructionSet for Iced {
    fn abi(&self) -> &'static Abi {
        &ABI
    }

    fn referred_addresses(&self, code: &[u8], address: u64) -> Vec<u64> {
        let decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
        let targets = decoder.into_iter().filter_map(|instruction| match instruction.mnemonic() {
            Mnemonic::Call if instruction.is_call_near() => Some(instruction.near_branch_target()),
            Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => Some(instruction.ip_rel_memory_address()),
            Mnemonic::Mov if instruction.op0_kind() == OpKind::Register => instruction.try_immediate(1).ok(),
            _ => None,
        });
        targets.collect()
    }

    fn stretches_with_effects(&self, code: &[u8], address: u64) -> Vec<Range<u64>> {
        let mut factory = InstructionInfoFactory::new();
        let mut stretches = vec![];
        let mut start = None;
        for instruction in Decoder::with_ip(64, code, address, DecoderOptions::NONE) {
            // Padding before a jump's target never runs.
            if instruction.mnemonic() == Mnemonic::Nop {
                continue;
            }
            let first = *start.get_or_insert(instruction.ip());
            let stores = factory.info(&instruction).used_memory().iter().any(|used| {
                !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess)
                    && ![Register::RSP, Register::RBP].contains(&used.base())
            });
            if stores || instruction.flow_control() != FlowControl::Next {
                stretches.push(first..instruction.next_ip());
                start = None;
            }
        }
        stretches
    }

    fn lone_jump(&self, code: &[u8], address: u64) -> Option<u64> {
        let (jump, rest) = first_past_end_branch(code, address);
        (jump.is_jmp_short_or_near() && jump.len() == rest.len()).then(|| jump.near_branch_target())
    }

    fn pointer_to_target(&self, code: &[u8], address: u64) -> Option<u64> {
        let (first, _) = first_past_end_branch(code, address);
        let is_indirect = first.is_jmp_near_indirect() || first.is_call_near_indirect();
        (is_indirect && first.is_ip_rel_memory_operand()).then(|| first.ip_rel_memory_address())
    }

    fn fillings(&self, parts: &[(u64, &[u8])], slot: &Slot) -> Vec<Filling> {
        fillings::follow(parts, slot)
    }

    fn frame_set_up(&self, code: &[u8]) -> u64 {
        let rest = code.strip_prefix(&END_BRANCH).unwrap_or(code).strip_prefix(&FRAME_SET_UP);
        rest.map_or(0, |rest| (code.len() - rest.len()) as u64)
    }

    fn saved_by_prologue(&self, executed: &[u8], cfa: u64) -> Vec<(u16, u64)> {
        let mut pushed = Vec::new();
        let mut slot = cfa.wrapping_sub(8);
        for instruction in Decoder::new(64, executed, DecoderOptions::NONE) {
            if instruction.flow_control() != FlowControl::Next {
                return Vec::new();
            } else if instruction.mnemonic() == Mnemonic::Push {
                slot = slot.wrapping_sub(8);
                let register = Some(instruction.op0_register()).filter(|register| register.is_gpr64());
                let saved = register.and_then(number).map(|number| number as u16);
                pushed.extend(saved.filter(|number| ABI.callee_saved.contains(number)).map(|number| (number, slot)));
            } else if instruction.mnemonic() == Mnemonic::Pop {
                return Vec::new();
            } else if instruction.op0_register() == Register::RSP {
                break;
            }
        }
        pushed
    }

    fn call_before(&self, code: &dyn Code, address: u64) -> Option<Call> {
        patterns::call_before(code, address)
            .map(|call| Call { target: call.is_call_near().then(|| call.near_branch_target()) })
    }

    fn starts_context(&self, code: &dyn Code, address: u64) -> bool {
        patterns::starts_context(code, address)
    }

    fn starts_thread(&self, code: &dyn Code, address: u64) -> bool {
        patterns::starts_thread(code, address)
    }

    fn has_switched_stacks(&self, code: &dyn Code, function: Range<u64>, pc: u64) -> bool {
        patterns::has_switched_stacks(code, function, pc)
    }

    fn caller(&self, code: &dyn Code, callee: &Callee) -> Option<(Registers, bool)> {
        untabled::caller(code, callee)
    }

    fn suspended_registers(&self, code: &dyn Code, context: u64) -> Option<Registers> {
        let mut registers = in_context(context);
        ABI.caller_saved.iter().for_each(|&number| registers[usize::from(number)] = Saved::Lost);
        let [pc, stack_pointer] = [RIP, RSP].map(|number| registers[usize::from(number)].value(code.thread()));
        patterns::call_before(code, pc?)?;
        (read_word(code.thread(), stack_pointer?.wrapping_sub(8)) == pc).then_some(registers)
    }
}
