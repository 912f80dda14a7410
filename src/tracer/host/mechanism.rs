//! The mechanisms, and what a user is told of each.

/// In the order in which they are tried: a later one's test uses the first five.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mechanism {
    OwnProc,
    Tracing,
    Memory,
    Breakpoints,
    Registers,
    Filter,
    Forks,
    Descriptors,
    Steps,
    VectorRegisters,
    SignalMasks,
    Vdso,
    Interrupts,
    CpuClocks,
    Timers,
    States,
    Watchpoints,
    RseqAreas,
    Pagemap,
    CurrentCalls,
    ThreadTimes,
    WrittenBytes,
    FixedAddresses,
}

use Mechanism::*;

impl Mechanism {
    /// What it takes to follow a program's calls and to keep its files private.
    pub const FOR_TRACING: [Self; 8] = [OwnProc, Tracing, Memory, Breakpoints, Registers, Filter, Forks, Descriptors];
    /// What it also takes to stop a program at a moment and to change it.
    pub const FOR_FAULTS: [Self; 8] =
        [Steps, VectorRegisters, SignalMasks, Vdso, Interrupts, CpuClocks, Timers, States];

    /// It follows "this host".
    pub(super) fn absence(self) -> &'static str {
        match self {
            OwnProc => "has no /proc for carolfi's own processes",
            Tracing => "cannot start a process under ptrace and a seccomp filter",
            Memory => "lets no tracer write a program's memory through /proc/PID/mem",
            Breakpoints => "gives no breakpoints",
            Registers => "lets no tracer write a program's registers",
            Filter => "lets no tracer redirect the calls that a seccomp filter stops",
            Forks => "lets no tracer follow a program's children",
            Descriptors => "does not show a program's descriptors and mappings in /proc",
            Steps => "gives no single steps",
            VectorRegisters => "lets no tracer write a program's vector registers",
            SignalMasks => "lets no tracer set a program's signal mask",
            Vdso => "gives programs no vDSO",
            Interrupts => "lets no tracer interrupt a program",
            CpuClocks => "has no exact CPU clocks",
            Timers => "has no timers that stop a program",
            States => "does not show in /proc whether a thread runs or sleeps",
            Watchpoints => "gives no watchpoints",
            RseqAreas => "does not tell where a thread's restartable sequences are, as Linux 5.13 does",
            Pagemap => "does not show in /proc/PID/pagemap which pages are in use",
            CurrentCalls => "does not show in /proc/PID/syscall what a thread waits for",
            ThreadTimes => "does not show a thread's CPU time in /proc/PID/schedstat",
            WrittenBytes => "does not count written bytes in /proc/PID/io",
            FixedAddresses => "keeps address randomisation on",
        }
    }

    pub(super) fn remedy(self) -> &'static str {
        match self {
            OwnProc => "mount one in carolfi's PID namespace, as `unshare --mount-proc` does",
            Tracing => "if a container or a sandbox forbids that, allow it there, or run carolfi outside",
            Memory => "run carolfi outside any sandbox, on a kernel without proc_mem.force_override=never",
            Filter => "that takes Linux 4.8, and no sandbox that stands in for the kernel",
            Vdso => "boot without vdso=0, or use engine = gdb",
            Pagemap => "use another faultSite, or a kernel with CONFIG_PROC_PAGE_MONITOR and no sandbox",
            _ => "run carolfi on Linux itself, outside any sandbox or emulator that stands in for it",
        }
    }
}
