//! Why a run has stopped.

use crate::{
    engine::clock::Activity,
    outcome::Ending,
    tracer::{Registers, Tid},
};

/// A thread that is named stays stopped until the run advances again.
pub enum Stop {
    Ended(Ending),
    /// The clock was sampled.
    Tick(Activity),
    /// One of our timers fired, or was lost.
    Timer,
    /// A window has opened while none was open, or the last has closed.
    Window {
        has_others_running: bool,
    },
    Breakpoint(Tid),
    Watchpoint(Tid),
    /// While watchpoints are set: at the entry to or the exit from a system call.
    Syscall(Tid, Box<Registers>),
    /// About to receive a signal that usually kills.
    FatalSignal(Tid),
}
