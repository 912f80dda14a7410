//! Tells what the instruction that fired a watchpoint did to memory.

use std::{collections::HashMap, ops::Range};

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register,
    UsedMemory, UsedRegister,
};

use crate::{
    dwarf::AddressSpace,
    engine::native::process::Execution,
    tracer::{Memory, Registers, Tid, general},
};

const LONGEST_FUNCTION: u64 = 1 << 20;

pub struct Access {
    pub bytes: Range<u64>,
    /// It wrote them without reading them.
    pub is_store: bool,
}

#[derive(Default)]
pub struct Accesses {
    space: Option<AddressSpace>,
    /// By the address that follows them.
    instructions: HashMap<u64, Option<Instruction>>,
}

impl Accesses {
    /// The trap comes after the instruction. `has_changed` says whether the watched bytes did.
    pub fn last(&mut self, run: &Execution, tid: Tid, memory: &Memory, has_changed: bool) -> Option<Access> {
        let registers = tid.registers().ok()?;
        if self.space.is_none() {
            self.space = AddressSpace::of_process(tid.0, false).ok();
        }
        let space = self.space.as_ref()?;
        let read = |start, length| {
            let mut code = memory.read_some(start, length);
            run.hide_detection_traps(tid, start, &mut code);
            code
        };
        let mut ending_at = |end: u64| *self.instructions.entry(end).or_insert_with(|| ending_at(space, read, end));
        let call = memory.words(registers.rsp).ok().and_then(|[top]| ending_at(top)).filter(|_| has_changed);
        if call.is_some_and(|call| call.is_call_near() && call.near_branch_target() == registers.rip) {
            return Some(Access { bytes: registers.rsp..registers.rsp.checked_add(8)?, is_store: true });
        }
        let instruction = ending_at(registers.rip).filter(|found| found.flow_control() == FlowControl::Next)?;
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
        if instruction.is_string_instruction() || info.used_registers().iter().any(moved) {
            return None;
        }
        let rsp = registers.rsp.wrapping_sub(instruction.stack_pointer_increment() as u64);
        let start = address_of(access, &Registers { rsp, ..registers })?;
        Some(Access { bytes: start..start.checked_add(access.memory_size().size() as u64)?, is_store })
    }
}

/// x86 code cannot be read backwards, so this decodes the function from its start.
fn ending_at(space: &AddressSpace, read: impl Fn(u64, usize) -> Vec<u8>, end: u64) -> Option<Instruction> {
    let start = space.function_range(end.checked_sub(1)?)?.start;
    let code = read(start, end.checked_sub(start).filter(|length| *length < LONGEST_FUNCTION)? as usize);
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
