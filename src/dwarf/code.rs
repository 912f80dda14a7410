//! Reads a process's machine code, and recognises the places that calls return to.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use object::{Object, ObjectSection, SectionKind};

use super::{AddressSpace, Module, Thread};

const PAGE: u64 = 4096;
const LONGEST_INSTRUCTION: u64 = 15;
const CALL_LENGTHS: [u64; 7] = [5, 2, 3, 6, 4, 7, 8];
/// `mov rax, 15; syscall`, and the same with `eax`.
const SIGRETURNS: [&[u8]; 2] = [b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", b"\xb8\x0f\0\0\0\x0f\x05"];
/// How glibc's `__start_context` begins: `mov rsp, rbx; mov rdi, [rsp]; test rdi, rdi`.
const CONTEXT_START: &[u8] = b"\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff";
const ENDBR64: u64 = 4;
/// How `clone` ends in glibc, `mov eax, 60; syscall`, and in musl, `mov al, 60; syscall`.
const THREAD_EXITS: [&[u8]; 2] = [b"\xb8\x3c\0\0\0\x0f\x05", b"\xb0\x3c\x0f\x05"];
/// The most bytes in the pieces of assembly that start a thread and a program.
const STUB: u64 = 64;
const ENTRY_STUB: u64 = 96;
const LONGEST_SWITCH: u64 = 1024;
/// How many of the possible entry points before an instruction are tried.
const NEAREST_ENTRIES: usize = 8;

#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub space: &'a AddressSpace,
    pub thread: &'a dyn Thread,
}

impl Code<'_> {
    /// From the file if there is one, since that holds no breakpoints.
    fn bytes(&self, addresses: Range<u64>) -> Option<Vec<u8>> {
        let in_file = self
            .space
            .image_at(addresses.start)
            .and_then(|image| image.module.code(image.in_file(addresses.start)..image.in_file(addresses.end)));
        in_file.map(<[u8]>::to_vec).or_else(|| {
            let mut bytes = vec![0; addresses.end.checked_sub(addresses.start)? as usize];
            self.thread.read_memory(addresses.start, &mut bytes).then_some(bytes)
        })
    }

    /// Fewer where the code ends.
    fn bytes_from(&self, address: u64, most: u64) -> Vec<u8> {
        let mut lengths = [most, most.min(PAGE - address % PAGE)].into_iter().filter(|_| self.space.is_code(address));
        lengths.find_map(|length| self.bytes(address..address.checked_add(length)?)).unwrap_or_default()
    }

    pub fn instruction(&self, address: u64) -> Option<Instruction> {
        let bytes = self.bytes_from(address, LONGEST_INSTRUCTION);
        Some(Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).decode()).filter(|found| !found.is_invalid())
    }

    /// The call that ends at this address.
    pub fn call_before(&self, address: u64) -> Option<Instruction> {
        let mut before = CALL_LENGTHS.into_iter().filter_map(|length| self.instruction(address.checked_sub(length)?));
        before.find(|call| {
            call.next_ip() == address
                && (call.is_call_near_indirect()
                    || call.is_call_near() && self.space.is_code(call.near_branch_target()))
        })
    }

    pub fn is_return_address(&self, address: u64) -> bool {
        self.call_before(address).is_some() || self.is_sigreturn(address) || self.starts_context(address)
    }

    pub fn is_sigreturn(&self, address: u64) -> bool {
        let bytes = self.bytes_from(address, LONGEST_INSTRUCTION);
        SIGRETURNS.iter().any(|code| bytes.starts_with(code))
    }

    /// Whether it is where the function that was given to `makecontext` returns to.
    pub fn starts_context(&self, address: u64) -> bool {
        let bytes = self.bytes_from(address, ENDBR64 + CONTEXT_START.len() as u64);
        bytes.starts_with(CONTEXT_START) || bytes.ends_with(CONTEXT_START)
    }

    /// Whether a function has loaded another stack pointer from memory by then, as `swapcontext` does.
    pub fn has_switched_stacks(&self, function: Range<u64>, pc: u64) -> bool {
        let is_short = function.end.saturating_sub(function.start) <= LONGEST_SWITCH;
        let bytes = is_short.then(|| self.bytes(function.start..pc)).flatten().unwrap_or_default();
        Decoder::new(64, &bytes, DecoderOptions::NONE).into_iter().fold(false, |has, instruction| {
            match instruction.mnemonic() {
                Mnemonic::Mov => {
                    has || instruction.op0_register() == Register::RSP
                        && instruction.memory_base() != Register::RBP
                        && instruction.op1_kind() == OpKind::Memory
                }
                Mnemonic::Ret | Mnemonic::Jmp => false,
                _ => has,
            }
        })
    }

    /// Whether it is in the code with which a program, its loader or a thread begins.
    pub fn starts_thread(&self, address: u64) -> bool {
        let from_entry = self.space.image_at(address).and_then(|image| {
            image.in_file(address).checked_sub(Some(image.module.elf.entry()).filter(|&entry| entry != 0)?)
        });
        let nearby = self.bytes_from(address.saturating_sub(THREAD_EXITS[0].len() as u64), STUB);
        from_entry.is_some_and(|distance| distance < ENTRY_STUB)
            || THREAD_EXITS.iter().any(|exit| memchr::memmem::find(&nearby, exit).is_some())
    }

    /// The code of the function around an address, by its symbol.
    pub fn symbol_range(&self, address: u64) -> Option<Range<u64>> {
        let image = self.space.image_at(address)?;
        let code = image.module.function_symbols().range_at(image.in_file(address))?;
        Some(code.start.wrapping_add(image.bias)..code.end.wrapping_add(image.bias))
    }

    /// Where the function around an address may begin, the nearest first.
    pub fn entries_before(&self, address: u64) -> Vec<u64> {
        if let Some(code) = self.symbol_range(address) {
            return vec![code.start];
        }
        let Some(image) = self.space.image_at(address) else { return Vec::new() };
        let all = image.module.entries.get_or_init(|| entries(image.module));
        let before = &all[..all.partition_point(|&entry| entry <= image.in_file(address))];
        before.iter().rev().take(NEAREST_ENTRIES).map(|entry| entry.wrapping_add(image.bias)).collect()
    }
}

/// The code that a module calls, names or takes the address of, ascending.
fn entries(module: &Module) -> Vec<u64> {
    let mut entries: Vec<_> = module.function_symbols().iter().map(|(code, _)| code.start).collect();
    for section in module.elf.sections().filter(|section| section.kind() == SectionKind::Text) {
        let decoder = Decoder::with_ip(64, section.data().unwrap_or_default(), section.address(), DecoderOptions::NONE);
        let targets = decoder.into_iter().filter_map(|instruction| match instruction.mnemonic() {
            Mnemonic::Call if instruction.is_call_near() => Some(instruction.near_branch_target()),
            Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => Some(instruction.ip_rel_memory_address()),
            Mnemonic::Mov if instruction.op0_kind() == OpKind::Register => instruction.try_immediate(1).ok(),
            _ => None,
        });
        // A small number is no address, though a library's code may lie there in its file.
        entries.extend(targets.filter(|&target| target > PAGE && module.holds_code(target)));
    }
    entries.sort_unstable();
    entries.dedup();
    entries
}
