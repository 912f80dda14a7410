//! How Linux on a target makes system calls, in the names that GDB gives its registers.

pub struct Convention {
    /// Holds the call that a thread is in or is just leaving, and is negative otherwise.
    pub current_call: &'static str,
    /// Holds the call's number before it, and its result after it.
    pub number_and_result: &'static str,
    pub arguments: [&'static str; 6],
    pub instruction_bytes: u64,
}

const X86_64: Convention = Convention {
    current_call: "orig_rax",
    number_and_result: "rax",
    arguments: ["rdi", "rsi", "rdx", "r10", "r8", "r9"],
    instruction_bytes: 2,
};

/// That of this machine, whose numbers the table of calls has. `None` where a debugger cannot see a thread's call.
pub fn of_host() -> Option<&'static Convention> {
    (std::env::consts::ARCH == "x86_64").then_some(&X86_64)
}
