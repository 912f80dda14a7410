//! What keeps a run from a shortcut.

use std::{fmt, path::PathBuf};

use crate::syscalls::{Call, Inheritance};

/// Something that a program does or has, with which a shortcut is not known to be sound. It reads after "the program".
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hazard {
    /// One that is not on the allow-list, or that may act otherwise in a checkpoint.
    Call(Call),
    /// What `/proc` shows for the descriptor.
    Open(PathBuf),
    /// A path beyond its private files.
    Reaches(PathBuf),
    SharedMapping,
    MappedPrivateFile,
    PrivateListing,
    Children,
    /// What the wrapper does after it: the first call that is more than a way to its exit.
    Epilogue(String),
    UnseenEpilogue,
    UnsteadyEpilogue,
    SignalledWrapper,
    DeathBehindWrapper,
    StopBehindWrapper,
    Clock,
    /// It cannot be forked now, and its waits would show if it took the fault itself.
    LeaderHasWaited,
    SharedAddressSpace,
    /// A thread with its own descriptors or working directory, or the end of the main one.
    UnusualThreads,
    PendingSignal,
    HandledSignal,
    TimedWait,
    RunningTimer,
    LockOfWrapper,
    ChannelOfWrapper,
    MappingOfWrapper,
    RobustMutex,
    FrequentQuestions,
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Call(call) if call.name().is_none() => return write!(f, "makes {call}, which carolfi does not know"),
            Self::Call(call) if Inheritance::of(call) != Inheritance::Unlisted => {
                return write!(f, "makes a call to {call} that may act otherwise in a fork");
            }
            Self::Call(call) => return write!(f, "makes a call to {call} that is not on the allow-list"),
            Self::Open(path) => return write!(f, "has {} open", path.display()),
            Self::Reaches(path) => return write!(f, "uses {}, of which a run has no private copy", path.display()),
            Self::Epilogue(call) => {
                return write!(f, "is started by a script or program that goes on after it, with a call to {call}");
            }
            Self::UnseenEpilogue => "is started by a script or program that has not been seen to end with it",
            Self::UnsteadyEpilogue => "is started by a script or program that does not end the same way each time",
            Self::SignalledWrapper => "is started by a script or program that gets signals",
            Self::DeathBehindWrapper => "dies behind a script or program, whose next steps count",
            Self::StopBehindWrapper => "stops behind a script or program, which may see that",
            Self::Clock | Self::LeaderHasWaited => "reads a clock, on which a success may depend",
            Self::SharedAddressSpace => "shares all its memory with another process",
            Self::SharedMapping => "has a shared mapping",
            Self::MappedPrivateFile => "maps a file that it has made or changed",
            Self::PrivateListing => "lists a folder that it has changed",
            Self::Children => "has child processes, and does more than wait for one",
            Self::UnusualThreads => "has threads that do not share all their state with a main thread",
            Self::PendingSignal => "has a signal pending",
            Self::HandledSignal => "handles signals",
            Self::TimedWait => "has a thread in a wait with a time limit, which would run on while its leader waits",
            Self::RunningTimer => "has a timer running",
            Self::LockOfWrapper => "has a wrapper that holds a lock on a file",
            Self::ChannelOfWrapper => "has a wrapper that has a socket or a FIFO open",
            Self::MappingOfWrapper => {
                "has a wrapper that maps shared memory, or a file that the run has made or changed"
            }
            Self::RobustMutex => "ends a thread that holds a robust mutex",
            Self::FrequentQuestions => "asks very often for its ids, its CPU time or a file's status",
        })
    }
}

/// As an error: a checkpoint cannot be made, or was about to act otherwise than its leader would.
impl std::error::Error for Hazard {}
