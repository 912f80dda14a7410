//! Tells what the instruction that fired a watchpoint did to memory. The trap comes after that instruction.

use std::collections::HashMap;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register,
    UsedRegister,
};

use super::general::Registers;
use crate::arch::Access;

const LONGEST_FUNCTION: u64 = 1 << 20;

#[derive(Default)]
pub struct AccessDecoder {
    /// By the address that follows them.
    instructions: HashMap<u64, Option<Instruction>>,
}

impl AccessDecoder {
    pub fn at_hit(
        &mut self,
        registers: &Registers,
        has_changed: bool,
        read: &dyn Fn(u64, usize) -> Vec<u8>,
        function_start: &dyn Fn(u64) -> Option<u64>,
    ) -> Option<Access> {
        let decode = |end: u64| last_instruction(function_start(end.checked_sub(1)?)?, end, read);
        let mut ending_at = |end: u64| *self.instructions.entry(end).or_insert_with(|| decode(end));
        let sp = registers.sp();
        let top = read(sp, 8).try_into().ok().map(u64::from_le_bytes);
        let call = top.and_then(&mut ending_at).filter(|_| has_changed);
        if call.is_some_and(|call| call.is_call_near() && call.near_branch_target() == registers.pc()) {
            return Some(Access { bytes: sp..sp.checked_add(8)?, is_store: true });
        }
        let instruction = ending_at(registers.pc()).filter(|found| found.flow_control() == FlowControl::Next)?;
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(&instruction);
        let [access] = info.used_memory() else { return None };
        let is_store = access.access() == OpAccess::Write;
        // The registers are those after it, so it must not have changed the ones that gave the address.
        let moved = |used: &UsedRegister| {
            let register = used.register().full_register();
            !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
                && [access.base(), access.index()].contains(&register)
                && !(register == Register::RSP && instruction.mnemonic() == Mnemonic::Push)
        };
        if instruction.is_string_instruction() || is_masked(&instruction) || info.used_registers().iter().any(moved) {
            return None;
        }
        let mut before = *registers;
        before.set_sp(sp.wrapping_sub(instruction.stack_pointer_increment() as u64));
        let start = before.address_of(access)?;
        Some(Access { bytes: start..start.checked_add(access.memory_size().size() as u64)?, is_store })
    }
}

/// It may leave any of its bytes alone, though the decoder lists them all as written.
fn is_masked(instruction: &Instruction) -> bool {
    use Mnemonic::{Maskmovdqu, Maskmovq, Vmaskmovdqu, Vmaskmovpd, Vmaskmovps, Vpmaskmovd, Vpmaskmovq};
    let by_vector = [Maskmovq, Maskmovdqu, Vmaskmovdqu, Vmaskmovps, Vmaskmovpd, Vpmaskmovd, Vpmaskmovq];
    instruction.has_op_mask() || by_vector.contains(&instruction.mnemonic())
}

/// x86 code cannot be read backwards, so this decodes the function from its start.
fn last_instruction(start: u64, end: u64, read: &dyn Fn(u64, usize) -> Vec<u8>) -> Option<Instruction> {
    let code = read(start, end.checked_sub(start).filter(|length| *length < LONGEST_FUNCTION)? as usize);
    let last = Decoder::with_ip(64, &code, start, DecoderOptions::NONE).into_iter().last()?;
    (!last.is_invalid() && last.next_ip() == end).then_some(last)
}
