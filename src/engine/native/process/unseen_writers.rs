//! What may write a stuck bit, or read it after a write, while no thread of its process is stopped.

use std::{fmt, path::Path};

use libc::{CLONE_VM, SYS_io_setup, SYS_io_uring_enter, SYS_io_uring_register, SYS_process_vm_writev, SYS_ptrace};

use crate::{
    syscalls::{Call, Name},
    tracer::{Memory, Spawn, Tid, Trap},
};

const CALLS: [(i64, UnseenWriter); 5] = [
    (SYS_io_setup, UnseenWriter::AsynchronousIo),
    (SYS_io_uring_enter, UnseenWriter::AsynchronousIo),
    (SYS_io_uring_register, UnseenWriter::AsynchronousIo),
    (SYS_process_vm_writev, UnseenWriter::OtherProcess),
    (SYS_ptrace, UnseenWriter::OtherProcess),
];

#[derive(Default)]
pub struct UnseenWriters {
    /// In an undisturbed run, for every process that takes faults. A run with a stuck bit always seeks its own.
    pub are_sought: bool,
    /// With the program that has it.
    pub first: Option<(String, UnseenWriter)>,
}

/// It reads after a program's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnseenWriter {
    Thread,
    SharedAddressSpace,
    AsynchronousIo,
    OtherProcess,
    /// These two come to the address of a bit that is stuck already.
    SharedMapping,
    RseqArea,
}

/// The calls that a run must stop for to find them, beside those on paths.
pub fn unseen_writer_traps() -> impl Iterator<Item = Trap> {
    CALLS.into_iter().map(|(number, _)| Trap::Always(number))
}

impl UnseenWriter {
    /// The parent of a `vfork` waits, so the two take turns.
    pub(super) fn of_spawn(kind: Spawn, flags: u64) -> Option<Self> {
        match kind {
            Spawn::Thread => Some(Self::Thread),
            Spawn::Process if flags & CLONE_VM as u64 != 0 => Some(Self::SharedAddressSpace),
            _ => None,
        }
    }

    pub(super) fn of_call(tid: Tid, call: &Call) -> Option<Self> {
        let is_memory = |path: &Path| path.starts_with("/proc") && path.ends_with("mem");
        let is_own = |path: &Path| path.starts_with("/proc/self") || path.starts_with(format!("/proc/{tid}"));
        let names_memory = |name| {
            let at = if let Name::At(folder) = name {
                folder + 1
            } else if let Name::Plain(at) = name {
                at
            } else {
                return None;
            };
            Memory::open(tid).ok()?.path(call.arguments[at]).filter(|path| is_memory(path) && !is_own(path))
        };
        let listed = CALLS.into_iter().find(|(number, _)| *number == call.number).map(|(_, writer)| writer);
        listed.or_else(|| call.files().find_map(|(name, _)| names_memory(name)).map(|_| Self::OtherProcess))
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Thread => {
                "run it with one thread, as by OMP_NUM_THREADS=1, leave it out with skipPrograms, or use another faultModel"
            }
            Self::AsynchronousIo => {
                "have it use plain reads, leave it out with skipPrograms, or use another faultModel"
            }
            _ => "run it without that, or use another faultModel",
        }
    }
}

impl fmt::Display for UnseenWriter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Thread => "has several threads, and one could read what another has just written",
            Self::SharedAddressSpace => "shares all its memory with another process",
            Self::AsynchronousIo => "uses io_uring or AIO, by which the kernel writes its memory at any time",
            Self::OtherProcess => "reaches into the memory of another process",
            Self::SharedMapping => "maps shared memory at its address",
            Self::RseqArea => "puts its area for restartable sequences there, which the kernel writes at any time",
        })
    }
}
