//! Makes a call in the place of the process that asked for it.

use std::{
    fs::{self, Permissions},
    os::{
        fd::OwnedFd,
        unix::fs::{FileTypeExt, PermissionsExt},
    },
};

use libc::*;
use nix::{
    fcntl::{OFlag, open},
    sys::stat::Mode,
};
use procfs::process::Process;

use super::{
    calls::Moved,
    table::{Data, Size, Use},
};
use crate::{
    sys::call,
    tracer::{Memory, Tid},
};

/// Above the kernel's limits for a link's target and for extended attributes.
const LARGEST_BUFFER: u64 = (64 << 10) + 1;

pub(super) enum Emulated {
    /// Or minus an `errno`.
    Result(i64),
    Opened {
        file: OwnedFd,
        close_on_exec: bool,
    },
}

/// `None` if only the caller itself can make the call.
pub(super) fn emulate(tid: Tid, memory: &Memory, Moved { call, arguments, paths }: &Moved) -> Option<Emulated> {
    let mut arguments = *arguments;
    let path = &paths[0];
    let Some(data) = call.data else {
        // As when a shell searches its `PATH`, or GDB waits for a socket.
        let errno = path.metadata().err().filter(|_| call.number != SYS_bind)?.raw_os_error()?;
        return Some(Emulated::Result(-i64::from(errno)));
    };
    let mut mode = data.iter().find_map(|data| if let Data::Mode(at) = data { Some(arguments[*at]) } else { None });
    let open_flags = match call.names[0].1 {
        Use::Opens(flags) => Some(arguments[flags] as i32),
        Use::OpensHow(how) => memory.words(arguments[how]).map_or(Some(0), |[flags, its_mode]| {
            mode = Some(its_mode);
            Some(flags as i32)
        }),
        Use::Follows(_) if mode.is_some() => Some(O_WRONLY | O_CREAT | O_TRUNC),
        _ => None,
    };
    let before = path.symlink_metadata().ok().map(|metadata| metadata.file_type());
    let is_temporary = open_flags.is_some_and(|flags| flags & O_TMPFILE == O_TMPFILE);
    let umask = mode.filter(|_| before.is_none() || is_temporary).and_then(|_| umask_of(tid.0));
    let mode = mode.unwrap_or(0) & !u64::from(umask.unwrap_or(0));

    let emulated = if let Some(mut flags) = open_flags {
        if flags & O_PATH != 0 {
            // The kernel hands no such descriptor over.
            before.is_none_or(|kind| kind.is_file() || kind.is_dir()).then_some(())?;
            flags &= O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW;
        } else if path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo()) {
            // It would wait for a process that waits for us.
            (flags & O_NONBLOCK != 0 || flags & O_ACCMODE == O_RDWR).then_some(())?;
        }
        match open(path, OFlag::from_bits_retain(flags | O_CLOEXEC | O_NOCTTY), Mode::from_bits_retain(mode as u32)) {
            Ok(file) => Emulated::Opened { file, close_on_exec: flags & O_CLOEXEC != 0 },
            Err(errno) => Emulated::Result(-(errno as i64)),
        }
    } else {
        for data in data {
            if let Data::Mode(at) = data {
                arguments[*at] = mode;
            }
        }
        let names = call.names.iter().zip(paths).map(|((name, _), path)| (name.argument(), name.encode(path)));
        Emulated::Result(make(memory, call.number, arguments, names.collect(), data))
    };
    // Our own `umask` has been applied as well.
    if before.is_none() && umask.is_some() && umask != umask_of(std::process::id() as i32) {
        let _ = fs::set_permissions(path, Permissions::from_mode(mode as u32 & 0o7777));
    }
    Some(emulated)
}

fn umask_of(id: i32) -> Option<u32> {
    Process::new(id).ok()?.status().ok()?.umask
}

/// `buffers` has the call's paths. Gives its result, or minus its `errno`.
pub(super) fn make(
    memory: &Memory,
    number: i64,
    mut arguments: [u64; 6],
    mut buffers: Vec<(usize, Vec<u8>)>,
    data: &[Data],
) -> i64 {
    let fault = -i64::from(EFAULT);
    for &data in data {
        match data {
            Data::Text(at) => match memory.path(arguments[at]) {
                Some(text) => buffers.push((at, [text.as_os_str().as_encoded_bytes(), &[0]].concat())),
                None => return fault,
            },
            Data::In(at, size) | Data::Out(at, size) if arguments[at] != 0 => {
                let mut bytes = match size {
                    Size::Bytes(length) => vec![0; length],
                    Size::Given(length) => {
                        arguments[length] = arguments[length].min(LARGEST_BUFFER);
                        vec![0; arguments[length] as usize]
                    }
                };
                if matches!(data, Data::In(..)) && memory.read(arguments[at], &mut bytes).is_err() {
                    return fault;
                }
                buffers.push((at, bytes));
            }
            _ => {}
        }
    }
    let result = call::make(number, arguments, &mut buffers);
    for &data in data.iter().filter(|_| result >= 0) {
        if let Data::Out(at, size) = data
            && let Some((_, bytes)) = buffers.iter().find(|(argument, _)| *argument == at)
        {
            let length = if matches!(size, Size::Given(_)) { bytes.len().min(result as usize) } else { bytes.len() };
            if memory.write(arguments[at], &bytes[..length]).is_err() {
                return fault;
            }
        }
    }
    result
}
