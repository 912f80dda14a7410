//! The system calls, other than those on paths, that the run stops for: those that make shortcuts unsound, those
//! that map code, and those that could hurt other processes.

use std::{fmt, fs};

use anyhow::Result;
use libc::*;

use super::Execution;
use crate::tracer::{Amendment, Registers, SyscallRegisters, Tid, Trap};

/// State outside the process's own memory and plain files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hazard {
    Children,
    Sockets,
    KernelObjects,
    SharedMemory,
    Timers,
    Signals,
    FileLocks,
    OwnIds,
    UnforkableMemory,
    AsynchronousIo,
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Children => "starts child processes",
            Self::Sockets => "uses sockets",
            Self::KernelObjects => "uses pipes, queues or event descriptors",
            Self::SharedMemory => "uses shared mappings",
            Self::Timers => "sets timers",
            Self::Signals => "sends or receives signals",
            Self::FileLocks => "locks files",
            Self::OwnIds => "depends on its process or thread ids",
            Self::UnforkableMemory => "has memory that a fork does not copy",
            Self::AsynchronousIo => "uses asynchronous I/O",
        })
    }
}

pub(super) const fn when(call: i64, argument: u8, mask: i32, value: i32) -> Trap {
    Trap::When { call, argument, mask: mask as u32, value: value as u32 }
}

const HAZARDS: &[(Hazard, &[Trap])] = {
    use Trap::Always;
    &[
        (Hazard::Sockets, &[Always(SYS_socket), Always(SYS_socketpair)]),
        (
            Hazard::KernelObjects,
            &[
                Always(SYS_pipe),
                Always(SYS_pipe2),
                Always(SYS_eventfd),
                Always(SYS_eventfd2),
                Always(SYS_epoll_create),
                Always(SYS_epoll_create1),
                Always(SYS_inotify_init),
                Always(SYS_inotify_init1),
                Always(SYS_semget),
                Always(SYS_msgget),
                Always(SYS_mq_open),
                Always(SYS_perf_event_open),
            ],
        ),
        (Hazard::SharedMemory, &[Always(SYS_shmat), Always(SYS_memfd_create)]),
        (
            Hazard::Timers,
            &[Always(SYS_alarm), Always(SYS_setitimer), Always(SYS_timer_create), Always(SYS_timerfd_create)],
        ),
        (Hazard::Signals, &[Always(SYS_signalfd), Always(SYS_signalfd4)]),
        (
            Hazard::FileLocks,
            &[
                Always(SYS_flock),
                when(SYS_fcntl, 1, -1, F_SETLK),
                when(SYS_fcntl, 1, -1, F_SETLKW),
                when(SYS_fcntl, 1, -1, F_OFD_SETLK),
                when(SYS_fcntl, 1, -1, F_OFD_SETLKW),
            ],
        ),
        (Hazard::OwnIds, &[when(SYS_futex, 1, 0x7f, FUTEX_LOCK_PI), when(SYS_futex, 1, 0x7f, FUTEX_LOCK_PI2)]),
        (
            Hazard::UnforkableMemory,
            &[
                when(SYS_madvise, 2, -1, MADV_DONTFORK),
                when(SYS_madvise, 2, -1, MADV_WIPEONFORK),
                Always(SYS_userfaultfd),
            ],
        ),
        (Hazard::AsynchronousIo, &[Always(SYS_io_setup), Always(SYS_io_uring_setup)]),
    ]
};

/// The calls that send a signal, and the argument that holds it. Those before it name the receiver.
const SIGNALLING: [(i64, usize); 6] = [
    (SYS_kill, 1),
    (SYS_tkill, 1),
    (SYS_tgkill, 2),
    (SYS_rt_sigqueueinfo, 1),
    (SYS_rt_tgsigqueueinfo, 2),
    (SYS_pidfd_send_signal, 1),
];

const HIDDEN_CLONE: Trap = when(SYS_clone, 0, CLONE_UNTRACED, CLONE_UNTRACED);
const DEATH_WITH_PARENT: Trap = when(SYS_prctl, 0, -1, PR_SET_PDEATHSIG);

/// Every call that a run stops for.
pub fn traps() -> impl Iterator<Item = Trap> {
    let mappings = [when(SYS_mmap, 2, PROT_EXEC, PROT_EXEC), when(SYS_mmap, 3, MAP_SHARED, MAP_SHARED)];
    let always = SIGNALLING.map(|(call, _)| call).into_iter().chain([SYS_sched_getaffinity, SYS_sched_setaffinity]);
    let hazards = HAZARDS.iter().flat_map(|(_, traps)| traps.iter().copied());
    crate::workspace::traps()
        .chain(hazards)
        .chain(mappings)
        .chain([HIDDEN_CLONE, DEATH_WITH_PARENT])
        .chain(always.map(Trap::Always))
}

impl Execution {
    pub(super) fn note_hazard(&mut self, hazard: Hazard) {
        self.observed.hazard.get_or_insert(hazard);
    }

    pub(super) fn guard_call(&mut self, tid: Tid, mut registers: Registers) -> Result<Option<Amendment>> {
        let call = registers.syscall();
        let arguments = self.with_own_ids(call, registers.arguments());
        if let Some((hazard, _)) =
            HAZARDS.iter().find(|(_, traps)| traps.iter().any(|trap| trap.matches(call, arguments)))
        {
            self.note_hazard(*hazard);
        } else if let Some((_, signal)) = SIGNALLING.iter().find(|(sender, _)| *sender == call) {
            self.note_hazard(Hazard::Signals);
            let signal = arguments[*signal] as i32;
            match self.receiver_in_family(tid, call, arguments[0] as i32) {
                Some(receiver) if signal == SIGKILL => self.expect_sigkill(receiver),
                None if signal != 0 => {
                    registers.answer(-i64::from(ESRCH));
                    tid.set_registers(registers)?;
                    return Ok(None);
                }
                _ => {}
            }
        } else if DEATH_WITH_PARENT.matches(call, arguments) && arguments[1] == SIGKILL as u64 {
            self.expect_sigkill(tid.0);
        } else if HIDDEN_CLONE.matches(call, arguments) {
            self.observed.traces_itself = true;
        } else if call == SYS_mmap {
            self.note_mapping(tid, arguments);
        } else if call == SYS_getpid {
            self.observed.getpid_calls += 1;
        } else if call == SYS_sched_getaffinity || call == SYS_sched_setaffinity {
            self.unpin();
        }
        let amend = || Amendment::make(tid, registers, &[], |old, _| *old = arguments);
        Ok((arguments != registers.arguments()).then(amend).transpose()?)
    }

    /// A copy still knows itself by its leader's ids.
    fn with_own_ids(&self, call: i64, mut arguments: [u64; 6]) -> [u64; 6] {
        let ids = match SIGNALLING.iter().find(|(sender, _)| *sender == call) {
            Some((_, signal)) if call != SYS_pidfd_send_signal => *signal,
            _ => usize::from([SYS_sched_getaffinity, SYS_sched_setaffinity].contains(&call)),
        };
        for argument in &mut arguments[..ids] {
            let id = *argument as i32;
            if let Some(own) = self.aliases.get(&Tid(id.wrapping_abs())) {
                *argument = i64::from(own.0 * id.signum()) as u64;
            }
        }
        arguments
    }

    /// A corrupted id, or a script's kill by name, must not reach other runs or the user's own processes.
    fn receiver_in_family(&self, sender: Tid, call: i64, receiver: i32) -> Option<i32> {
        let receiver = if call == SYS_pidfd_send_signal { process_behind(sender, receiver) } else { Some(receiver) };
        receiver.filter(|&id| id == 0 || self.ids.contains(&Tid(id.wrapping_abs())))
    }

    /// An id that is not positive stands for a process group.
    fn expect_sigkill(&mut self, receiver: i32) {
        let meant = self.threads.iter().filter(|(tid, _)| receiver <= 0 || tid.0 == receiver);
        self.sent_sigkill.extend(meant.map(|(_, thread)| thread.process));
    }

    fn note_mapping(&mut self, tid: Tid, [_, _, protection, flags, descriptor, _]: [u64; 6]) {
        let protection = protection as i32;
        let flags = flags as i32;
        let file =
            fs::read_link(tid.proc(format!("fd/{}", descriptor as i32))).ok().filter(|_| flags & MAP_ANONYMOUS == 0);
        let is_constant = protection & PROT_WRITE == 0 && file.as_ref().is_some_and(|file| !self.workspace.holds(file));
        if flags & MAP_SHARED != 0 && !is_constant {
            self.note_hazard(Hazard::SharedMemory);
        }
        let maps_code = file.is_some() && protection & PROT_EXEC != 0 && self.wants_new_code();
        self.threads.entry(tid).and_modify(|thread| thread.maps_code = maps_code);
    }
}

fn process_behind(owner: Tid, descriptor: i32) -> Option<i32> {
    let info = fs::read_to_string(owner.proc(format!("fdinfo/{descriptor}"))).ok()?;
    info.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok())
}
