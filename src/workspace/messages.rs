//! `sendmsg` and `sendmmsg` may name a socket, which no filter can tell. Programs make them all the time, so they are
//! trapped only once a run has bound a private socket that they could name.

use std::{
    fs,
    mem::offset_of,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use libc::*;

use super::{decision::Decision, descriptors, resolve::resolve, view::View};
use crate::{
    syscalls::{Call, Name},
    tracer::{Filter, Memory, Tid, Trap},
};

static NEEDS_TRAPS: AtomicBool = AtomicBool::new(false);

pub const TRAPS: [Trap; 2] = [Trap::Always(SYS_sendmsg), Trap::Always(SYS_sendmmsg)];

pub fn need_traps() -> bool {
    NEEDS_TRAPS.load(Relaxed)
}

/// A tracer's filter with these traps as well.
pub fn add_traps(filter: &Filter, traps: Vec<Trap>) -> Result<Filter> {
    let Filter(first) = Filter::new(traps)?;
    let go_on = |(index, step): (usize, &sock_filter)| match (u32::from(step.code), step.k) {
        (BPF_RET, SECCOMP_RET_ALLOW) => {
            sock_filter { code: (BPF_JMP | BPF_JA) as u16, k: (first.len() - index - 1) as u32, ..*step }
        }
        _ => *step,
    };
    Ok(Filter(first.iter().enumerate().map(go_on).chain(filter.0.iter().copied()).collect()))
}

/// The socket is about to get a private name.
pub fn note_bind(view: &mut View, tid: Tid, socket: i32) {
    // Before Linux 5.15 all kinds have one name.
    let protocol = xattr::get_deref(descriptors::link(tid, socket), "system.sockprotoname");
    if !view.traps_messages && !protocol.is_ok_and(|name| name.is_some_and(|name| name.starts_with(b"UNIX-STREAM"))) {
        NEEDS_TRAPS.store(true, Relaxed);
        view.exposures.ask_for_restart("the run bound a datagram socket".into());
    }
}

pub fn decide(view: &View, (tid, memory): (Tid, &Memory), call: Call) -> Result<Decision> {
    let [_, headers, count, ..] = call.arguments;
    let count = if call.number == SYS_sendmmsg { (count as u32).min(UIO_MAXIOV as u32) } else { 1 };
    for header in (0..u64::from(count)).map(|index| headers.wrapping_add(index * size_of::<mmsghdr>() as u64)) {
        let Ok([address, length]) = memory.words(header.wrapping_add(offset_of!(msghdr, msg_name) as u64)) else {
            break;
        };
        let name = Name::Socket(0).text(memory, &[address, length, 0, 0, 0, 0]);
        let Some(name) = name.filter(|name| address != 0 && !name.as_os_str().is_empty()) else { continue };
        let path = fs::read_link(tid.proc("cwd")).unwrap_or_default().join(&name);
        let found = resolve(view, Some(tid), &path, true, false).ok().filter(|found| found.indirect);
        // A reply goes to the name that the kernel has told, which is the copy's own.
        ensure!(
            found.is_none_or(|found| path.canonicalize().ok() == view.real(&found.path).canonicalize().ok()),
            "{call} cannot reach {}, which is among the run's private files; name it in sharedFiles",
            name.display()
        );
    }
    Ok(Decision::Allow)
}
