//! What a reader of debug information asks of machine code and of the calling convention.

use std::ops::Range;

use gimli::CfaRule;
use object::elf::RelocationType;

use super::thread::{Registers, Saved, TRACKED_REGISTERS, Thread};

const PAGE: u64 = 4096;

/// The machine code of a stopped process.
pub trait Code {
    fn thread(&self) -> &dyn Thread;

    fn is_code(&self, address: u64) -> bool;

    /// Without breakpoints.
    fn bytes(&self, addresses: Range<u64>) -> Option<Vec<u8>>;

    /// The code of the function around an address, by its symbol.
    fn symbol_range(&self, address: u64) -> Option<Range<u64>>;

    /// Where the function around an address may begin, the nearest first.
    fn entries_before(&self, address: u64) -> Vec<u64>;

    /// How far an address lies past the entry point of its file.
    fn past_entry_point(&self, address: u64) -> Option<u64>;

    /// Fewer where the code ends.
    fn bytes_from(&self, address: u64, most: u64) -> Vec<u8> {
        let mut lengths = [most, most.min(PAGE - address % PAGE)].into_iter().filter(|_| self.is_code(address));
        lengths.find_map(|length| self.bytes(address..address.checked_add(length)?)).unwrap_or_default()
    }
}

/// A frame whose caller is sought.
pub struct Callee<'a> {
    pub pc: u64,
    pub stack_pointer: u64,
    /// Stopped or interrupted at `pc`, rather than waiting for a call to return there.
    pub is_interrupted: bool,
    pub registers: &'a Registers,
}

impl Callee<'_> {
    /// An address in the current instruction. A return address may already belong to the next function.
    pub fn address(&self) -> u64 {
        self.pc.wrapping_sub(u64::from(!self.is_interrupted))
    }

    pub fn register(&self, number: u16) -> Saved {
        self.registers[usize::from(number)]
    }
}

pub struct Call {
    /// `None` if it is indirect.
    pub target: Option<u64>,
}

/// A set of a variable's 8-byte words has a bit for each of so many. The last stands for all the rest too.
pub const WORDS_TOLD_APART: u64 = 64;

/// A variable in a function's frame. The closures take the address of an instruction.
pub struct Slot<'a> {
    pub size: u64,
    /// Whether a call that is given its address fills all of it, rather than perhaps only its first member.
    pub is_one_object: bool,
    /// The register that it is found by, and its offset from that.
    pub place: &'a dyn Fn(u64) -> Option<(u16, i64)>,
    /// Whether what the instruction puts there belongs to this variable.
    pub is_own: &'a dyn Fn(u64) -> bool,
}

/// What an instruction finds of a [`Slot`] and does to it, as sets of words.
pub struct Filling {
    pub start: u64,
    pub end: u64,
    /// On every path that leads here.
    pub filled: u64,
    /// By a store, or by a call that is given their address.
    pub fills: u64,
}

/// The conventions of Linux and glibc. Registers go by their DWARF numbers.
pub struct Abi {
    /// GDB's, in the order of the numbers.
    pub names: &'static [&'static str],
    pub pc: u16,
    pub stack_pointer: u16,
    pub frame_pointer: u16,
    pub callee_saved: &'static [u16],
    pub caller_saved: &'static [u16],
    /// The rule on entry to a function, before it has made its frame.
    pub no_frame: CfaRule<usize>,
    /// A `ucontext_t` holds a pointer into itself: at the first of these offsets, to the second.
    pub context_mark: (u64, u64),
    pub thread_locals: ThreadLocals,
}

impl Abi {
    /// What a caller has of its callee's registers, before any that the callee has saved are known.
    pub fn after_return(&self, kept: impl Fn(u16) -> Saved, pc: Saved, stack_pointer: u64) -> Registers {
        let mut registers = [Saved::Lost; TRACKED_REGISTERS];
        for &number in self.callee_saved {
            registers[usize::from(number)] = kept(number);
        }
        registers[usize::from(self.pc)] = pc;
        registers[usize::from(self.stack_pointer)] = Saved::Computed(stack_pointer);
        registers
    }
}

pub struct ThreadLocals {
    /// How far from the thread pointer an executable's block is, given its initial values' addresses and alignment.
    pub executable_offset: fn(&Range<u64>, u64) -> Option<i64>,
    /// How far from the thread pointer the address of the thread's table of blocks is.
    pub table_offset: u64,
    /// Has the loader store a library's number in that table.
    pub module_relocation: RelocationType,
    /// Has it store how far from the thread pointer a variable is.
    pub offset_relocation: RelocationType,
}

pub trait InstructionSet: Sync {
    fn abi(&self) -> &'static Abi;

    /// What this code at `address` calls or takes the address of, among other numbers.
    fn referred_addresses(&self, code: &[u8], address: u64) -> Vec<u64>;

    /// The stretches of this code at `address` that lead straight to a jump, a call or a store outside the frame.
    fn stretches_with_effects(&self, code: &[u8], address: u64) -> Vec<Range<u64>>;

    /// Where this code at `address` leads, if it is nothing but a jump.
    fn lone_jump(&self, code: &[u8], address: u64) -> Option<u64>;

    /// The fixed address of the pointer through which this code at `address` first jumps or calls.
    fn pointer_to_target(&self, code: &[u8], address: u64) -> Option<u64>;

    /// For each instruction that can be reached, ascending. A function's `parts` have their addresses, the entry first.
    fn fillings(&self, parts: &[(u64, &[u8])], slot: &Slot) -> Vec<Filling>;

    /// How many of a function's first bytes set up its frame pointer, if they do so in the usual way; else 0.
    fn frame_set_up(&self, code: &[u8]) -> u64;

    /// The registers that the `executed` start of a function has saved, with their slots.
    fn saved_by_prologue(&self, executed: &[u8], cfa: u64) -> Vec<(u16, u64)>;

    /// The call that ends at this address.
    fn call_before(&self, code: &dyn Code, address: u64) -> Option<Call>;

    /// Whether it is where the function that was given to `makecontext` returns to.
    fn starts_context(&self, code: &dyn Code, address: u64) -> bool;

    /// Whether it is in the code with which a program, its loader or a thread begins.
    fn starts_thread(&self, code: &dyn Code, address: u64) -> bool;

    /// Whether a function has loaded another stack pointer from memory by `pc`, as `swapcontext` does.
    fn has_switched_stacks(&self, code: &dyn Code, function: Range<u64>, pc: u64) -> bool;

    /// Without an unwind table: the caller's registers, and whether a signal interrupted it.
    fn caller(&self, code: &dyn Code, callee: &Callee) -> Option<(Registers, bool)>;

    /// Those that a `ucontext_t` resumes with. `None` unless the call that saved it is still on its stack.
    fn suspended_registers(&self, code: &dyn Code, context: u64) -> Option<Registers>;
}
