//! Finds the decoder for a program's code.

use anyhow::{Context, Result};

use crate::{
    arch::{
        self, Flow, Instruction,
        target::{self, Class, Decoded, Encoding},
    },
    dwarf::Module,
};

const UNKNOWN: &str = "the gdb engine decodes only the instructions of AArch64, and of x86-64 on such a machine, so it \
                       cannot sweep this program, fault its instructions or check an address in it; use carolfi run \
                       with faultSite = variable or register, and give injectAt a function or a line";

pub fn of(module: &Module) -> Result<&'static dyn Encoding> {
    let architecture = module.architecture();
    if arch::IS_PORTED && std::ptr::eq(architecture, target::host()) {
        return Ok(&Host);
    }
    architecture.encoding.context(UNKNOWN)
}

/// The ptrace engine's decoder, so that both engines write the same records. Its mnemonics are those of x86-64.
struct Host;

impl Encoding for Host {
    fn longest(&self) -> usize {
        arch::LONGEST_INSTRUCTION
    }

    fn decode(&self, code: &[u8], address: u64) -> Option<Decoded> {
        let instruction = Instruction::decode(code, address)?;
        let flow = instruction.flow();
        let class = match (flow, instruction.mnemonic().as_str()) {
            _ if instruction.enters_kernel() => Class::EntersKernel,
            _ if instruction.repeats() => Class::Repeated,
            (_, "int1" | "int3") => Class::EntersKernel,
            (_, "nop") => Class::NoOperation,
            (Flow::Unknown, "call") => Class::IndirectCall,
            (Flow::Unknown, "jmp") => Class::IndirectJump,
            _ => Class::Plain,
        };
        Some(Decoded { address, length: instruction.end().wrapping_sub(address) as usize, flow, class })
    }

    fn spell(&self, code: &[u8], address: u64) -> Option<(String, String)> {
        Instruction::decode(code, address).map(|instruction| (instruction.mnemonic(), instruction.disassembly()))
    }

    fn mnemonics(&self) -> Option<Vec<String>> {
        Some(Instruction::mnemonics())
    }

    fn no_operation(&self, instruction: &[u8]) -> Option<Vec<u8>> {
        Some(Instruction::decode(instruction, 0)?.no_operation())
    }

    fn inverted(&self, instruction: &[u8]) -> Option<Vec<u8>> {
        Instruction::decode(instruction, 0)?.inverted(instruction)
    }

    fn endless_loop(&self) -> &'static [u8] {
        &[0xeb, 0xfe]
    }
}
