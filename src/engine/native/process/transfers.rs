//! Repairs the calls that a stop breaks off. A program with no signal handlers never sees them end early.

use std::{fs, os::unix::fs::FileTypeExt};

use crate::{
    syscalls::{Call, Effect, Transfer},
    tracer::{Memory, Rewrite, SyscallRegisters, Tid},
};

/// For a thread that has just been parked. It goes back into the call, for what is left of it.
pub fn repair(tid: Tid) -> nix::Result<Option<Rewrite>> {
    let registers = tid.registers()?;
    let call = Call::new(registers.syscall(), registers.arguments());
    let result = registers.result();
    let mut again = registers;
    again.repeat(call.number);
    if result == -i64::from(libc::EINTR) && call.has(Effect::FailsAfterStop) {
        tid.set_registers(again)?;
    }
    let Some(moved) = u64::try_from(result).ok().filter(|moved| *moved > 0) else { return Ok(None) };
    let transfer = call.effects().find_map(|effect| if let Effect::Transfers(how) = effect { Some(how) } else { None });
    let mut rewrite = match transfer {
        Some(Transfer::FromDevice(_)) if !is_device(tid, call.arguments[0]) => return Ok(None),
        Some(Transfer::Buffer(at) | Transfer::FromDevice(at)) if moved < call.arguments[at + 1] => {
            Rewrite::make(tid, again, &[], |arguments, _| {
                arguments[at] += moved;
                arguments[at + 1] -= moved;
            })?
        }
        Some(Transfer::Vectors(at)) => {
            let Some(rest) = vectors_after(tid, &call, at, moved) else { return Ok(None) };
            let bytes: Vec<u8> = rest.as_flattened().iter().flat_map(|word| word.to_ne_bytes()).collect();
            Rewrite::make(tid, again, &bytes, |arguments, stack| {
                arguments[at] = stack;
                arguments[at + 1] = rest.len() as u64;
            })?
        }
        _ => return Ok(None),
    };
    rewrite.moved_before = Some(result);
    Ok(Some(rewrite))
}

fn is_device(tid: Tid, descriptor: u64) -> bool {
    fs::metadata(tid.proc(format!("fd/{descriptor}"))).is_ok_and(|file| file.file_type().is_char_device())
}

fn vectors_after(tid: Tid, call: &Call, at: usize, mut moved: u64) -> Option<Vec<[u64; 2]>> {
    let memory = Memory::open(tid).ok()?;
    let mut rest = vec![];
    for vector in call.vectors(&memory, at) {
        let [start, length] = vector?;
        let done = moved.min(length);
        moved -= done;
        rest.extend((done < length).then_some([start + done, length - done]));
    }
    Some(rest).filter(|rest| !rest.is_empty())
}
