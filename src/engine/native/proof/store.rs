//! Tells whether the instruction that fired a watchpoint overwrote it without reading it.

use std::collections::HashMap;

use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfoFactory, OpAccess, Register, UsedMemory};

use crate::{
    dwarf::AddressSpace,
    tracer::{Memory, Registers, Tid, Watchpoint, general},
};

const LONGEST_FUNCTION: u64 = 1 << 20;

#[derive(Default)]
pub struct Stores {
    space: Option<AddressSpace>,
    /// By the address that follows them.
    instructions: HashMap<u64, Option<Instruction>>,
}

impl Stores {
    /// The trap comes after the instruction, and the caller has seen that the watched bytes changed.
    pub fn overwrote(&mut self, tid: Tid, memory: &Memory, point: Watchpoint) -> Option<bool> {
        let registers = tid.registers().ok()?;
        let covers = |start: u64, length: u64| {
            start <= point.address && point.address + point.length <= start.wrapping_add(length)
        };
        if self.space.is_none() {
            self.space = AddressSpace::of_process(tid.0, false).ok();
        }
        let space = self.space.as_ref()?;
        if space.function_range(registers.rip).is_some_and(|function| function.start == registers.rip) {
            // A call has stored its return address.
            return Some(covers(registers.rsp, 8));
        }
        let decoded = self.instructions.entry(registers.rip).or_insert_with(|| ending_at(space, memory, registers.rip));
        let instruction = decoded.filter(|instruction| !instruction.is_string_instruction())?;
        let earlier_rsp = registers.rsp.wrapping_sub(instruction.stack_pointer_increment() as u64);
        let earlier = Registers { rsp: earlier_rsp, ..registers };
        let [access] = *InstructionInfoFactory::new().info(&instruction).used_memory() else { return None };
        let start = address_of(&access, &earlier)?;
        Some(access.access() == OpAccess::Write && covers(start, access.memory_size().size() as u64))
    }
}

/// x86 code cannot be read backwards, so this decodes the function from its start.
fn ending_at(space: &AddressSpace, memory: &Memory, end: u64) -> Option<Instruction> {
    let start = space.function_range(end.checked_sub(1)?)?.start;
    let code = memory.read_some(start, end.checked_sub(start).filter(|length| *length < LONGEST_FUNCTION)? as usize);
    let last = Decoder::with_ip(64, &code, start, DecoderOptions::NONE).into_iter().last()?;
    (!last.is_invalid() && last.next_ip() == end).then_some(last)
}

/// `registers` are those before the instruction.
pub fn address_of(access: &UsedMemory, registers: &Registers) -> Option<u64> {
    access.try_virtual_address(0, |register, _, _| value_of(register, registers))
}

fn value_of(register: Register, r: &Registers) -> Option<u64> {
    match register {
        Register::FS => Some(r.fs_base),
        Register::GS => Some(r.gs_base),
        _ if register.is_segment_register() => Some(0),
        _ if register.is_gpr64() => general(r).get(register.number()).copied(),
        _ => None,
    }
}
