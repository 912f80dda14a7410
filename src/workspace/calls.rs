//! Decides what becomes of a trapped system call.

use std::{fs, os::unix::ffi::OsStrExt, sync::LazyLock};

use anyhow::{Result, anyhow, bail, ensure};
use libc::*;
use nix::errno::Errno;
use procfs::{KernelVersion, process::Process};

use super::{
    callers::Callers, decision::Decision, descriptors, handling::Handling, messages, paths::redirect, route::Router,
    view::View,
};
use crate::{
    syscalls::{self, Bypass, Call},
    tracer::{Memory, Tid},
};

/// The kernel whose calls the table has, and the last of them.
const TABLE: ((u8, u8), &str) = ((6, 18), "file_setattr");
/// Later calls get the numbers up to this one.
const LAST_NUMBER: i64 = 511;

/// `ESRCH` is the error if the caller has died.
pub fn decide(router: &mut Router, callers: &mut Callers, tid: Tid, call: Call) -> Result<Decision> {
    let is_message = messages::TRAPS.iter().any(|trap| trap.matches(call.number, call.arguments));
    if is_message && router.view.traps_messages {
        return messages::decide(router.view, (tid, &memory_of(tid)?), call);
    }
    let Some(handling) = Handling::of(&call) else { return Ok(Decision::Allow) };
    // Even then, the run's output files are hidden from it.
    let hides_files = handling == Handling::Redirect && !router.view.owned.is_empty();
    if router.view.shared.is_everything() && !hides_files && !matches!(handling, Handling::Lock(_)) {
        return Ok(Decision::Allow);
    }
    // Without its memory we could not see its descriptors either.
    let memory = match memory_of(tid) {
        Err(_) if router.view.shared.is_everything() && !hides_files => return Ok(Decision::Allow),
        memory => memory?,
    };
    if !router.serves_debugger {
        callers.note(tid);
    }
    let caller = (tid, &memory);
    match handling {
        Handling::Redirect => redirect(router, callers, caller, call),
        Handling::Alter(at, attribute) => descriptors::alter(router, caller, call, at, attribute),
        Handling::Lock(_) if router.serves_debugger => Ok(Decision::Allow),
        Handling::Lock(at) => descriptors::lock(router.view, &callers.turn, caller, call, at),
        Handling::Control(at) => descriptors::control(router.view, tid, call, at),
        Handling::TellWorkingDirectory => Ok(working_directory(router.view, caller, call.arguments)),
        // It dumps no core either way.
        Handling::StayDumpable(at) if call.arguments[at] <= 1 => {
            callers.dumpable.set(tid, call.arguments[at] == 1);
            Ok(Decision::Answer(0))
        }
        Handling::TellDumpable if callers.dumpable.is_hidden(tid) => Ok(Decision::Answer(0)),
        Handling::StayDumpable(_) | Handling::TellDumpable => Ok(Decision::Allow),
        Handling::Refuse(bypass) => refuse(router.view, tid, call, bypass),
        Handling::Unknown => {
            ensure!(
                router.serves_debugger || !may_exist(call.number),
                "the run makes {call}, which is newer than carolfi and might change real files; use a newer carolfi, \
                 or set sharedFiles = /"
            );
            Ok(Decision::failure(ENOSYS))
        }
    }
}

fn may_exist(number: i64) -> bool {
    static FIRST_UNKNOWN: LazyLock<Option<i64>> = LazyLock::new(|| {
        let is_newer = !KernelVersion::current().is_ok_and(|kernel| (kernel.major, kernel.minor) <= TABLE.0);
        let last = (0..LAST_NUMBER).find(|&number| syscalls::row(number).is_some_and(|row| row.name == TABLE.1));
        last.filter(|_| is_newer).map(|last| last + 1)
    });
    FIRST_UNKNOWN.is_some_and(|first| (first..=LAST_NUMBER).contains(&number))
}

fn refuse(view: &mut View, tid: Tid, call: Call, bypass: Bypass) -> Result<Decision> {
    const DAC_READ_SEARCH: u32 = 2;
    const SYS_CHROOT: u32 = 18;
    const SYS_PACCT: u32 = 20;
    const SYS_ADMIN: u32 = 21;
    let capability = match bypass {
        // Containers refuse it too, so libraries that use it fall back on plain calls.
        Bypass::IoUring => {
            view.tell(&format!("{call} was refused, to keep files private; sharedFiles = / allows it"))?;
            return Ok(Decision::failure(ENOSYS));
        }
        Bypass::Handle => DAC_READ_SEARCH,
        _ if call.number == SYS_chroot => SYS_CHROOT,
        _ if call.number == SYS_acct => SYS_PACCT,
        _ => SYS_ADMIN,
    };
    let status = Process::new(tid.0).and_then(|thread| thread.status()).map_err(|_| Errno::ESRCH)?;
    if status.capeff >> capability & 1 == 0 {
        // It is the kernel's own answer.
        return Ok(Decision::failure(EPERM));
    }
    bail!(
        "the run calls {call}, which would lead around its private files; do that in setupScript, or set sharedFiles = /"
    )
}

/// The kernel's answer would name the mirror, which differs between jobs, or the new place of a moved study.
fn working_directory(view: &View, (tid, memory): (Tid, &Memory), [buffer, size, ..]: [u64; 6]) -> Decision {
    let real = fs::read_link(tid.proc("cwd")).unwrap_or_default();
    let Some(told) = view.told(&real).filter(|_| real.is_dir()) else { return Decision::Allow };
    let text = [told.as_os_str().as_bytes(), &[0]].concat();
    if text.len() as u64 > size {
        return Decision::failure(ERANGE);
    }
    Decision::storing(memory, buffer, &text)
}

/// A call whose paths we cannot read must not go through.
pub fn memory_of(tid: Tid) -> Result<Memory> {
    Memory::open(tid).map_err(|error| {
        // A process that is on its way out has no memory left, and so no such line.
        match fs::read_to_string(tid.proc("status")).is_ok_and(|status| status.contains("VmSize")) {
            false => Errno::ESRCH.into(),
            true => anyhow!(
                "cannot see which files `{}` uses ({error}), so they cannot be kept private; make its executable \
                 readable and let it keep its user, or set sharedFiles = /",
                fs::read_to_string(tid.proc("comm")).unwrap_or_default().trim()
            ),
        }
    })
}
