//! Recognises calls, the places that they return to, and the C library's pieces of assembly.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use crate::arch::target::Code;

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

pub fn instruction(code: &dyn Code, address: u64) -> Option<Instruction> {
    let bytes = code.bytes_from(address, LONGEST_INSTRUCTION);
    Some(Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).decode()).filter(|found| !found.is_invalid())
}

pub fn call_before(code: &dyn Code, address: u64) -> Option<Instruction> {
    let mut before = CALL_LENGTHS.into_iter().filter_map(|length| instruction(code, address.checked_sub(length)?));
    before.find(|call| {
        call.next_ip() == address
            && (call.is_call_near_indirect() || call.is_call_near() && code.is_code(call.near_branch_target()))
    })
}

pub fn is_return_address(code: &dyn Code, address: u64) -> bool {
    call_before(code, address).is_some() || is_sigreturn(code, address) || starts_context(code, address)
}

pub fn is_sigreturn(code: &dyn Code, address: u64) -> bool {
    let bytes = code.bytes_from(address, LONGEST_INSTRUCTION);
    SIGRETURNS.iter().any(|sigreturn| bytes.starts_with(sigreturn))
}

pub fn starts_context(code: &dyn Code, address: u64) -> bool {
    let bytes = code.bytes_from(address, ENDBR64 + CONTEXT_START.len() as u64);
    bytes.starts_with(CONTEXT_START) || bytes.ends_with(CONTEXT_START)
}

pub fn has_switched_stacks(code: &dyn Code, function: Range<u64>, pc: u64) -> bool {
    let is_short = function.end.saturating_sub(function.start) <= LONGEST_SWITCH;
    let bytes = is_short.then(|| code.bytes(function.start..pc)).flatten().unwrap_or_default();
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

pub fn starts_thread(code: &dyn Code, address: u64) -> bool {
    let nearby = code.bytes_from(address.saturating_sub(THREAD_EXITS[0].len() as u64), STUB);
    code.past_entry_point(address).is_some_and(|distance| distance < ENTRY_STUB)
        || THREAD_EXITS.iter().any(|exit| memchr::memmem::find(&nearby, exit).is_some())
}
