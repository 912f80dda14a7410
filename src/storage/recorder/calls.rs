//! The system calls that bear on stored files, and what their arguments mean.

use std::{
    io::ErrorKind,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use libc::{O_CREAT, O_DIRECTORY, O_TMPFILE, O_TRUNC, PROT_WRITE};

use crate::{
    arch,
    storage::advice::UNREADABLE,
    sys::fdinfo::FdInfo,
    syscalls::{
        self, Access, Attribute, Bypass, Call, Effect, Name, Offset, OpenFlags, Queue, Size, Span, SyncScope, Use,
    },
    tracer::{Memory, Test, Tid, Trap},
};

/// Without one of these, opening a file changes nothing.
pub const CHANGING_FLAGS: i32 = O_CREAT | O_TRUNC | O_TMPFILE & !O_DIRECTORY;

const MOST_TEXT: usize = 64 << 10;

/// What a call asks for. Every path here leads to the tracee's file from our own process.
pub enum Request {
    Open {
        path: PathBuf,
        flags: i32,
    },
    /// With no offset, at the descriptor's position. `flags` are those of `pwritev2`.
    Write {
        fd: i32,
        offset: Option<u64>,
        flags: i32,
        may_block: bool,
    },
    /// These two have the end of the range, if the call is an `fallocate`.
    Resize(PathBuf, Option<u64>),
    /// Changes a file's bytes other than by a write.
    Rewrite(PathBuf, Option<u64>),

    Chmod(PathBuf),
    /// These two may mean a symbolic link itself.
    SetTime {
        path: PathBuf,
        follows: bool,
    },
    Chown {
        path: PathBuf,
        follows: bool,
    },
    UserAttribute(PathBuf),
    Create(PathBuf),
    Link(PathBuf),
    Remove(PathBuf),
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
    Sync {
        path: PathBuf,
        data_only: bool,
    },
    /// The file system of that path, or all of them.
    SyncAll(Option<PathBuf>),
    MapShared {
        fd: i32,
        writable: bool,
    },
    MakeWritable(Range<u64>),
    SyncMapped(Range<u64>),
    /// A new io_uring.
    Queue,
}

/// No state has sockets. What an unknown call or a mount changes, the final self-check finds.
fn is_recorded(effect: Effect) -> bool {
    let is_kept =
        |attribute| matches!(attribute, Attribute::Mode | Attribute::Times | Attribute::Owner | Attribute::Extended(_));
    match effect {
        Effect::File(Name::Socket(_), _) => false,
        Effect::File(_, usage) => match usage.usual_access() {
            Some(Access::Alter(attribute)) => is_kept(attribute),
            access => access.is_none_or(Access::changes),
        },
        Effect::Alters(_, attribute) => is_kept(attribute),
        Effect::Writes { .. }
        | Effect::Resizes(_)
        | Effect::Rewrites(_)
        | Effect::Syncs(_)
        | Effect::Submits(_)
        | Effect::MapsFileShared
        | Effect::MakesWritable => true,
        _ => false,
    }
}

/// For an `open` whose flags a filter can see, whether they let it change a file.
fn open_test(effect: Effect) -> Option<Test> {
    let Effect::File(_, Use::Opens(OpenFlags::Argument(argument))) = effect else { return None };
    Some(Test::AnyBit { argument, mask: (CHANGING_FLAGS | libc::O_ACCMODE) as u32 })
}

pub fn traps() -> Vec<Trap> {
    let narrow = |trap| {
        let Trap::Always(number) = trap else { return trap };
        let test = syscalls::row(number).and_then(|row| row.possible_effects().find_map(open_test));
        test.map_or(trap, |test| Trap::When(number, test))
    };
    syscalls::traps(is_recorded).into_iter().map(narrow).collect()
}

pub fn descriptor(tid: Tid, fd: i32) -> PathBuf {
    tid.proc(format_args!("fd/{fd}"))
}

/// `None` for a call that matches none of the [`traps`], or that is bound to fail.
pub fn decode(tid: Tid, call: Call) -> Result<Option<Request>> {
    let arguments = call.arguments;
    let matters = |&effect: &Effect| is_recorded(effect) && open_test(effect).is_none_or(|test| test.holds(arguments));
    let Some(effect) = call.effects().find(matters) else { return Ok(None) };
    let file = |argument: usize| descriptor(tid, arguments[argument] as i32);
    let [start, length, protection, _, mapped, _] = arguments;
    let pages = start..start.saturating_add(length).checked_next_multiple_of(arch::page_size()).unwrap_or(u64::MAX);
    let range_end = (call.number == libc::SYS_fallocate).then(|| arguments[2].saturating_add(arguments[3]));
    Ok(Some(match effect {
        Effect::Writes { descriptor, offset, flags, may_block } => Request::Write {
            fd: arguments[descriptor] as i32,
            offset: match offset {
                Offset::Position => None,
                Offset::Argument(at) => Some(arguments[at]).filter(|&offset| offset != u64::MAX),
                Offset::Pointer(at) => {
                    memory_of(tid)?.and_then(|memory| memory.words(arguments[at]).ok()).map(|[at]| at)
                }
            },
            flags: flags.map_or(0, |at| arguments[at] as i32),
            may_block,
        },
        Effect::Resizes(at) => Request::Resize(file(at), range_end),
        Effect::Rewrites(at) => Request::Rewrite(file(at), range_end),
        Effect::Syncs(SyncScope::File(at)) => Request::Sync { path: file(at), data_only: false },
        Effect::Syncs(SyncScope::Data(at)) => Request::Sync { path: file(at), data_only: true },
        Effect::Syncs(SyncScope::FileSystem(at)) => Request::SyncAll(Some(file(at))),
        Effect::Syncs(SyncScope::Everything) => Request::SyncAll(None),
        Effect::Syncs(SyncScope::Mapped) => Request::SyncMapped(pages),
        Effect::MapsFileShared => {
            Request::MapShared { fd: mapped as i32, writable: protection as i32 & PROT_WRITE != 0 }
        }
        Effect::MakesWritable => Request::MakeWritable(pages),
        Effect::Submits(Queue::IoUring) if call.has(Effect::Bypasses(Bypass::IoUring)) => Request::Queue,
        Effect::Submits(Queue::IoUring) => bail!(
            "the workload uses an io_uring that was set up before it began, whose operations cannot be recorded; \
             switch it to ordinary system calls"
        ),
        Effect::Submits(Queue::Aio) => bail!(
            "the workload uses Linux AIO (io_submit), whose operations cannot be recorded; switch it to ordinary \
             system calls"
        ),
        Effect::Alters(at, attribute) => {
            return Ok(memory_of(tid)?.and_then(|memory| alter(&memory, &call, file(at), true, attribute)));
        }
        _ => return Ok(memory_of(tid)?.and_then(|memory| by_name(tid, &memory, &call))),
    }))
}

/// `None` if the thread is gone.
fn memory_of(tid: Tid) -> Result<Option<Memory>> {
    match Memory::open(tid) {
        Err(error) if error.kind() != ErrorKind::PermissionDenied => Ok(None),
        opened => opened.map(Some).context(UNREADABLE),
    }
}

/// A bad pointer makes the call fail, so there is nothing to record.
fn by_name(tid: Tid, memory: &Memory, call: &Call) -> Option<Request> {
    let place = |name: Name| Some(locate(tid, name.folder(&call.arguments), &name.text(memory, &call.arguments)?));
    let mut files = call.files();
    let (name, usage) = files.next()?;
    let mut second = || place(files.next()?.0);
    if let Use::Opens(flags) = usage {
        return Some(Request::Open { path: place(name)?, flags: flags.read(memory, &call.arguments)? });
    }
    Some(match usage.usual_access()? {
        Access::Write { .. } => Request::Resize(place(name)?, None),
        Access::Alter(attribute) => alter(memory, call, place(name)?, follows(memory, call, name, usage), attribute)?,
        Access::Create => Request::Create(place(name)?),
        Access::Link => Request::Link(second()?),
        Access::Remove | Access::RemoveFolder => Request::Remove(place(name)?),
        Access::Rename => Request::Rename { from: place(name)?, to: second()? },
        _ => return None,
    })
}

/// A descriptor's entry in `/proc` is a link too.
fn follows(memory: &Memory, call: &Call, name: Name, usage: Use) -> bool {
    usage.decode(memory, &call.arguments).1
        || name.text(memory, &call.arguments).is_some_and(|text| text.as_os_str().is_empty())
}

fn alter(memory: &Memory, call: &Call, path: PathBuf, follows: bool, attribute: Attribute) -> Option<Request> {
    let name = match attribute {
        Attribute::Times => return Some(Request::SetTime { path, follows }),
        Attribute::Owner => return Some(Request::Chown { path, follows }),
        Attribute::Extended(name) => name,
        _ => return Some(Request::Chmod(path)),
    };
    // An access list also sets the mode.
    let is_users = memory.path(call.arguments[name])?.to_string_lossy().starts_with("user.");
    Some(if is_users { Request::UserAttribute(path) } else { Request::Chmod(path) })
}

/// A file that a call is about to change or to open for writing.
pub struct Target {
    pub path: PathBuf,
    /// A final symbolic link.
    pub follows: bool,
    pub changes: bool,
}

pub fn targets(tid: Tid, call: &Call) -> Result<Vec<Target>> {
    let Some(memory) = memory_of(tid)? else { return Ok(Vec::new()) };
    let behind = |argument: usize| {
        Some(Target { path: descriptor(tid, call.arguments[argument] as i32), follows: true, changes: true })
    };
    let is_writable = |argument: usize| {
        FdInfo::of(tid.0, call.arguments[argument] as i32).is_ok_and(|it| it.flags & libc::O_ACCMODE == libc::O_RDWR)
    };
    let changed = |effect| match effect {
        Effect::Writes { descriptor: at, .. } | Effect::Resizes(at) | Effect::Rewrites(at) | Effect::Alters(at, _) => {
            behind(at)
        }
        Effect::MapsFileShared if is_writable(4) => behind(4),
        Effect::File(name, usage) => {
            let path = locate(tid, name.folder(&call.arguments), &name.text(&memory, &call.arguments)?);
            let changes = match (usage.decode(&memory, &call.arguments).0, usage) {
                (Access::Write { truncate: false, create }, Use::Opens(_)) => create && !path.exists(),
                (Access::Create, _) if path.symlink_metadata().is_ok() => return None,
                (access, _) if !access.changes() || access == Access::Link => return None,
                _ => true,
            };
            Some(Target { path, follows: follows(&memory, call, name, usage), changes })
        }
        _ => None,
    };
    Ok(call.effects().filter_map(changed).collect())
}

/// The start of what a call is about to write from its memory.
pub fn written_text(tid: Tid, call: &Call) -> Vec<u8> {
    let Ok(memory) = Memory::open(tid) else { return Vec::new() };
    let spans = call.effects().flat_map(|effect| match effect {
        Effect::Reads(Span::Buffer(at, size @ Size::Given(_))) => vec![[call.arguments[at], call.length(size)]],
        Effect::Reads(Span::Vectors(at)) => call.vectors(&memory, at).flatten().collect(),
        _ => Vec::new(),
    });
    spans.fold(Vec::new(), |mut text, [start, length]| {
        text.extend(memory.read_some(start, (length as usize).min(MOST_TEXT - text.len())));
        text
    })
}

/// Our way to what the tracee calls `path`, starting from its descriptor `folder` or its working directory.
pub fn locate(tid: Tid, folder: Option<i32>, path: &Path) -> PathBuf {
    let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd"), ("/", "root")];
    let absolute = own.iter().find_map(|(prefix, entry)| Some((tid.proc(entry), path.strip_prefix(prefix).ok()?)));
    let (start, rest) =
        absolute.unwrap_or_else(|| (folder.map_or_else(|| tid.proc("cwd"), |folder| descriptor(tid, folder)), path));
    if rest.as_os_str().is_empty() { start } else { start.join(rest) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::syscalls::examples;

    /// Sockets, removed extended attributes and `chattr`'s flags, none of which a state has.
    const NOT_RECORDED: &str = "bind removexattr lremovexattr fremovexattr removexattrat file_setattr ioctl";

    fn changes_a_file(effect: Effect) -> bool {
        match effect {
            Effect::File(_, usage) => usage.usual_access().is_none_or(Access::changes),
            Effect::Alters(..) | Effect::Writes { .. } | Effect::Resizes(_) | Effect::Rewrites(_) => true,
            Effect::Syncs(_) | Effect::Submits(_) | Effect::MapsFileShared | Effect::MakesWritable => true,
            _ => false,
        }
    }

    /// Makes the call in this thread's name, but only as far as decoding it.
    fn is_understood(call: Call) -> bool {
        !matches!(decode(nix::unistd::gettid().into(), call), Ok(None))
    }

    #[test]
    fn every_call_that_changes_a_file_is_trapped_and_understood_or_a_known_gap() {
        // As a path it is short, as flags it has O_CREAT, and it can be read as any small structure.
        let text = [O_CREAT as u64, 0, 0];
        let traps = traps();
        let mut missed = BTreeSet::new();
        for mut call in examples().filter(|call| call.effects().any(changes_a_file)) {
            for effect in call.effects() {
                let mut point = |argument: usize| call.arguments[argument] = text.as_ptr() as u64;
                if let Effect::File(name, _) = effect {
                    point(name.argument());
                }
                match effect {
                    Effect::Alters(_, Attribute::Extended(at)) | Effect::File(_, Use::Opens(OpenFlags::How(at))) => {
                        point(at)
                    }
                    Effect::File(_, Use::Opens(OpenFlags::Argument(at))) => call.arguments[at] = O_CREAT as u64,
                    Effect::File(_, usage) => match usage.usual_access() {
                        Some(Access::Alter(Attribute::Extended(at))) => point(at),
                        _ => continue,
                    },
                    _ => {}
                }
            }
            let is_trapped = traps.iter().any(|trap| trap.matches(call.number, call.arguments));
            assert_eq!(is_understood(call), is_trapped, "{call} {:x?}", call.arguments);
            missed.extend(call.name().filter(|_| !is_trapped));
        }
        let is_here = |name: &&str| examples().any(|call| call.name() == Some(name));
        assert_eq!(missed, NOT_RECORDED.split_whitespace().filter(is_here).collect());
    }

    #[test]
    fn a_call_that_changes_no_file_is_not_trapped() {
        let traps = traps();
        let is_trapped = |call: &Call| traps.iter().any(|trap| trap.matches(call.number, call.arguments));
        assert!(examples().filter(is_trapped).all(|call| call.effects().any(changes_a_file)));
        assert!(!is_trapped(&Call::new(libc::SYS_openat, [0, 0, (libc::O_RDONLY | O_DIRECTORY) as u64, 0, 0, 0])));
    }
}
