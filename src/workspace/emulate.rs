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
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl, open},
    sys::stat::Mode,
};
use procfs::process::Process;

use super::decision::Moved;
use crate::{
    arch, sys,
    syscalls::{Access, Call, Effect, OpenFlags, Size, Span, Use},
    tracer::{Memory, Tid},
};

/// Above the kernel's limits for a link's target and for extended attributes.
const LARGEST_BUFFER: u64 = (64 << 10) + 1;

pub enum Emulated {
    /// Or minus an `errno`.
    Result(i64),
    Opened {
        file: OwnedFd,
        close_on_exec: bool,
    },
}

/// Whether it names a file, and is a call that we can make: one whose every address we know how to replace.
pub fn can_emulate(call: &Call) -> bool {
    let is_replaceable = |size| matches!(size, Size::Bytes(_) | Size::Given(_) | Size::Items(_, 1));
    let is_possible = |effect| match effect {
        Effect::Reads(Span::Buffer(_, size)) | Effect::Stores(_, size) => is_replaceable(size),
        Effect::File(..) | Effect::NewMode(_) | Effect::Reads(Span::Text(_)) => true,
        _ => false,
    };
    call.files().next().is_some() && call.effects().all(is_possible)
}

/// `None` if only the caller itself can make the call.
pub fn emulate(tid: Tid, memory: &Memory, moved: &Moved) -> Option<Emulated> {
    let mut call = moved.call;
    if matches!(call.name(), Some("getxattrat" | "setxattrat")) {
        return match as_older_call(memory, call) {
            Ok(call) => emulate(tid, memory, &Moved { call, paths: moved.paths.clone(), how: None }),
            Err(errno) => Some(Emulated::Result(-i64::from(errno))),
        };
    }
    // `open` has no room for later flags.
    moved.how.is_none_or(|(_, [flags, ..])| flags >> 32 == 0).then_some(())?;
    let path = &moved.paths[0];
    let (_, usage) = call.files().next()?;
    if !can_emulate(&call) {
        // As when a shell searches its `PATH`, or GDB waits for a socket.
        let errno = path.metadata().err().filter(|_| usage.usual_access() != Some(Access::Create))?.raw_os_error()?;
        return Some(Emulated::Result(-i64::from(errno)));
    }
    let mode_argument =
        call.effects().find_map(|effect| if let Effect::NewMode(at) = effect { Some(at) } else { None });
    let mode = match usage {
        Use::Opens(OpenFlags::How(how)) => memory.words(call.arguments[how]).ok().map(|[_, mode]| mode),
        _ => mode_argument.map(|at| call.arguments[at]),
    };
    let open_flags = match usage {
        Use::Opens(flags) => Some(flags.read(memory, &call.arguments).unwrap_or(0)),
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
        let ours = OFlag::from_bits_retain(flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
        match open(path, ours, Mode::from_bits_retain(mode as u32)) {
            Ok(file) => {
                if flags & O_NONBLOCK == 0 {
                    let status = OFlag::from_bits_retain(fcntl(&file, FcntlArg::F_GETFL).ok()?);
                    fcntl(&file, FcntlArg::F_SETFL(status - OFlag::O_NONBLOCK)).ok()?;
                }
                Emulated::Opened { file, close_on_exec: flags & O_CLOEXEC != 0 }
            }
            // It would wait for the holder of a lease, who waits for us.
            Err(Errno::EAGAIN) if flags & O_NONBLOCK == 0 => return None,
            Err(errno) => Emulated::Result(-(errno as i64)),
        }
    } else {
        if let Some(at) = mode_argument {
            call.arguments[at] = mode;
        }
        Emulated::Result(make(memory, call, moved.names().map(|(name, bytes)| (name.argument(), bytes)).collect()))
    };
    // Our own `umask` has been applied as well.
    if before.is_none() && umask.is_some() && umask != umask_of(std::process::id() as i32) {
        let _ = fs::set_permissions(path, Permissions::from_mode(mode as u32 & 0o7777));
    }
    Some(emulated)
}

/// `getxattrat` and `setxattrat` hide their buffer's address in a structure. The error is an `errno`.
fn as_older_call(memory: &Memory, call: Call) -> Result<Call, i32> {
    let [_, path, lookup, name, structure, size] = call.arguments;
    let known = size_of::<[u64; 2]>() as u64;
    if size < known || lookup as i32 & !(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) != 0 {
        return Err(EINVAL);
    }
    if size > arch::page_size()
        || memory.read_some(structure.wrapping_add(known), (size - known) as usize).iter().any(|&it| it != 0)
    {
        return Err(E2BIG);
    }
    let [value, halves] = memory.words(structure).map_err(|_| EFAULT)?;
    let (length, flags) = (u64::from(halves as u32), halves >> 32);
    let number = match (call.name() == Some("setxattrat"), lookup as i32 & AT_SYMLINK_NOFOLLOW == 0) {
        (true, true) => SYS_setxattr,
        (true, false) => SYS_lsetxattr,
        _ if flags != 0 => return Err(EINVAL),
        (false, true) => SYS_getxattr,
        (false, false) => SYS_lgetxattr,
    };
    Ok(Call::new(number, [path, name, value, length, flags, 0]))
}

fn umask_of(id: i32) -> Option<u32> {
    Process::new(id).ok()?.status().ok()?.umask
}

/// `buffers` has the call's paths. Gives its result, or minus its `errno`.
pub fn make(memory: &Memory, call: Call, mut buffers: Vec<(usize, Vec<u8>)>) -> i64 {
    let fault = -i64::from(EFAULT);
    let mut arguments = call.arguments;
    for effect in call.effects() {
        match effect {
            Effect::Reads(Span::Text(at)) => match memory.path(arguments[at]) {
                Some(text) => buffers.push((at, [text.as_os_str().as_encoded_bytes(), &[0]].concat())),
                None => return fault,
            },
            Effect::Reads(Span::Buffer(at, size)) | Effect::Stores(at, size) if arguments[at] != 0 => {
                let length = call.length(size).min(LARGEST_BUFFER);
                if let Size::Given(given) = size {
                    arguments[given] = length;
                }
                let mut bytes = vec![0; length as usize];
                if matches!(effect, Effect::Reads(_)) && memory.read(arguments[at], &mut bytes).is_err() {
                    return fault;
                }
                buffers.push((at, bytes));
            }
            _ => {}
        }
    }
    let result = sys::call::make(call.number, arguments, &mut buffers);
    for effect in call.effects().filter(|_| result >= 0) {
        if let Effect::Stores(at, size) = effect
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
