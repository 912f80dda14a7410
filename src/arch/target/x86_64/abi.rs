//! The System V ABI, as Linux and glibc have it.

use gimli::CfaRule;
use iced_x86::Register;
use object::elf;

use crate::arch::target::{Abi, Registers, Saved, ThreadLocals};

pub const RAX: u16 = 0;
pub const RBP: u16 = 6;
pub const RSP: u16 = 7;
pub const RIP: u16 = 16;
/// Where a `ucontext_t` keeps each register.
const IN_CONTEXT: [u64; 17] = [144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96, 168];

/// After these, DWARF's numbers 17-32 are xmm0-15, 33-40 st0-7 and 67-82 xmm16-31.
pub static ABI: Abi = Abi {
    names: &[
        "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
        "rip",
    ],
    pc: RIP,
    stack_pointer: RSP,
    frame_pointer: RBP,
    callee_saved: &[3, 6, 12, 13, 14, 15],
    caller_saved: &[0, 1, 2, 4, 5, 8, 9, 10, 11],
    // Only the return address is on the stack.
    no_frame: CfaRule::RegisterAndOffset { register: gimli::X86_64::RSP, offset: 8 },
    // `fpregs` and `__fpregs_mem`.
    context_mark: (224, 424),
    thread_locals: ThreadLocals {
        // The block ends at the thread pointer.
        executable_offset: |block, alignment| {
            0_i64.checked_sub_unsigned(block.end.checked_next_multiple_of(alignment)? - block.start)
        },
        table_offset: 8,
        module_relocation: elf::R_X86_64_DTPMOD64,
        offset_relocation: elf::R_X86_64_TPOFF64,
    },
};

pub fn in_context(context: u64) -> Registers {
    IN_CONTEXT.map(|offset| Saved::Slot(context.wrapping_add(offset)))
}

/// DWARF's number of the general register that this is part of.
pub fn number(register: Register) -> Option<usize> {
    let encoded = register.is_gpr().then(|| register.full_register().number())?;
    Some([0, 2, 1, 3, 7, 6, 4, 5].get(encoded).copied().unwrap_or(encoded))
}
