//! Repairs the calls that a stop breaks off. A program with no signal handlers never sees them end early.

use std::{fs, os::unix::fs::FileTypeExt};

use libc::*;

use crate::tracer::{Amendment, Memory, Registers, SyscallRegisters, Tid};

/// These fail with `EINTR` after any stop, where other calls go on waiting.
const FAIL_AFTER_STOPS: [i64; 12] = [
    SYS_epoll_wait,
    SYS_epoll_pwait,
    SYS_epoll_pwait2,
    SYS_rt_sigtimedwait,
    SYS_semop,
    SYS_semtimedop,
    SYS_io_getevents,
    SYS_accept,
    SYS_accept4,
    SYS_recvfrom,
    SYS_recvmsg,
    SYS_read,
];

/// For a thread that has just been parked. It goes back into the call, for what is left of it.
pub fn repair(tid: Tid) -> nix::Result<Option<Amendment>> {
    let mut registers = tid.registers()?;
    let call = registers.syscall();
    let result = registers.result();
    if result == -i64::from(EINTR) && FAIL_AFTER_STOPS.contains(&call) {
        registers.repeat(call);
        tid.set_registers(registers)?;
    }
    let Some(moved) = u64::try_from(result).ok().filter(|moved| *moved > 0) else { return Ok(None) };
    let arguments = registers.arguments();
    let mut again = registers;
    again.repeat(call);
    let amendment =
        if let Some(buffer) = buffer_argument(tid, &registers).filter(|buffer| moved < arguments[buffer + 1]) {
            Amendment::make(tid, again, &[], |arguments, _| {
                arguments[buffer] += moved;
                arguments[buffer + 1] -= moved;
            })
        } else if let Some(rest) = (call == SYS_writev).then(|| vectors_after(tid, arguments, moved)).flatten() {
            let bytes: Vec<u8> = rest.as_flattened().iter().flat_map(|word| word.to_ne_bytes()).collect();
            Amendment::make(tid, again, &bytes, |arguments, stack| {
                [arguments[1], arguments[2]] = [stack, rest.len() as u64]
            })
        } else {
            return Ok(None);
        };
    amendment.map(|mut amendment| {
        amendment.moved_before = Some(result);
        Some(amendment)
    })
}

/// For a call that would have moved all of a buffer: the argument with its address. The next one has its length.
#[allow(non_upper_case_globals, reason = "libc names the calls")]
fn buffer_argument(tid: Tid, registers: &Registers) -> Option<usize> {
    let arguments = registers.arguments();
    let is_device =
        || fs::metadata(tid.proc(format!("fd/{}", arguments[0]))).is_ok_and(|file| file.file_type().is_char_device());
    match registers.syscall() {
        SYS_getrandom => Some(0),
        SYS_write | SYS_sendto => Some(1),
        SYS_recvfrom if arguments[3] as i32 & (MSG_WAITALL | MSG_PEEK) == MSG_WAITALL => Some(1),
        SYS_read if is_device() => Some(1),
        _ => None,
    }
}

fn vectors_after(tid: Tid, arguments: [u64; 6], mut moved: u64) -> Option<Vec<[u64; 2]>> {
    let memory = Memory::open(tid).ok()?;
    let mut rest = vec![];
    for index in 0..arguments[2] {
        let [start, length] = memory.words(arguments[1] + 16 * index).ok()?;
        let done = moved.min(length);
        moved -= done;
        rest.extend((done < length).then_some([start + done, length - done]));
    }
    Some(rest).filter(|rest| !rest.is_empty())
}
