//! The system-call convention.

/// The registers of a thread that is stopped in or near a system call.
pub trait SyscallRegisters {
    /// The call that the thread is in, or -1.
    fn syscall(&self) -> i64;
    fn arguments(&self) -> [u64; 6];
    fn set_arguments(&mut self, arguments: [u64; 6]);
    /// At a system-call stop: whether it is the entry, and not the exit.
    fn is_at_entry(&self) -> bool;
    /// At a call's exit: its result, or minus its `errno`.
    fn result(&self) -> i64;
    fn set_result(&mut self, result: i64);
    /// At a trap: skips the call, which gives this result.
    fn answer(&mut self, result: i64);
    /// Whether the stop took the thread out of a wait, to which it will go back.
    fn is_waiting(&self) -> bool;
    /// Makes the thread go back to `call` from its beginning.
    fn repeat(&mut self, call: i64);
    /// Prepares a call from the system-call instruction at `instruction`.
    fn prepare_call(&mut self, instruction: u64, call: i64, arguments: [u64; 6]);
    /// An aligned address with `bytes` of unused stack above it.
    fn spare_stack(&self, bytes: usize) -> u64;
}
