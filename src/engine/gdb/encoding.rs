//! Finds the decoder for a program's code.

use std::ops::Range;

use anyhow::{Context, Result, bail};

use crate::{
    arch::{
        self, Flow, Instruction,
        target::{self, Class, Decoded, Encoding},
    },
    dwarf::Module,
    site::{complement, overlaps},
};

const UNKNOWN: &str = "the gdb engine decodes only AArch64, little-endian Thumb, and x86-64 on such a machine, so it \
                       cannot sweep this program, fault its instructions or check an address in it; use carolfi run \
                       with faultSite = variable or register, and give injectAt a function or a line";
pub const NOT_THUMB: &str = "is A32 code, and of 32-bit Arm the gdb engine decodes only Thumb; build it with -mthumb, or \
                             leave it out";

pub fn of(module: &Module) -> Result<&'static dyn Encoding> {
    let architecture = module.architecture();
    if arch::IS_PORTED && std::ptr::eq(architecture, target::host()) {
        return Ok(&Host);
    }
    architecture.encoding.filter(|encoding| !(encoding.is_thumb() && module.is_big_endian())).context(UNKNOWN)
}

/// Reads the instructions in a file.
pub struct FileCode {
    module: &'static Module,
    pub encoding: &'static dyn Encoding,
    /// All but the data among its code, and the code in another encoding.
    readable: Vec<Range<u64>>,
}

impl FileCode {
    /// Fails unless `wanted` can be decoded.
    pub fn new(module: &'static Module, wanted: &[Range<u64>]) -> Result<Self> {
        let encoding = of(module)?;
        let foreign = if encoding.is_thumb() { module.a32_code() } else { vec![] };
        if let Some(code) = wanted.iter().find_map(|wanted| overlaps(wanted.clone(), &foreign).next()) {
            bail!("{} {NOT_THUMB}", module.place_name(code.start));
        }
        Ok(Self { module, encoding, readable: complement([foreign, module.data_in_code()].concat()) })
    }

    pub fn instructions(&self, code: Range<u64>) -> impl Iterator<Item = Decoded> {
        overlaps(code, &self.readable)
            .flat_map(|code| self.encoding.instructions(self.module.code(code.clone()).unwrap_or_default(), code.start))
    }
}

/// The ptrace engine's decoder, so that both engines write the same records. Its mnemonics are those of x86-64.
struct Host;

impl Encoding for Host {
    fn shortest(&self) -> usize {
        1
    }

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
            _ if instruction.is_indirect_call() => Class::IndirectCall,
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
