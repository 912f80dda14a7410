//! A call on a file under the root, as one who wants it to fail sees it.

use std::{fs, path::Path};

use super::{
    calls::{self, descriptor},
    effects::PendingCall,
    journal::Journal,
};
use crate::{
    storage::{
        content::{BLOCK, Content},
        record::{Id, Record, Scope},
    },
    sys::fdinfo::FdInfo,
    syscalls::{Access, Call, Effect, Name, Size, Span, SyncScope, Transfer, Use},
    tracer::{Memory, Registers, Rewrite, Tid},
};

pub struct FileCall {
    pub name: &'static str,
    /// From the root.
    pub path: String,
    pub kind: CallKind,
}

pub enum CallKind {
    /// With its length and a shorter one, where it can do with that.
    Write {
        short: Option<(u64, u64)>,
    },
    Sync(Vec<Scope>),
    /// Of a descriptor that is open for writing.
    Close(Id),
    /// Of an existing file, for writing.
    Open(Id),
    /// Any other call that needs room on the disk.
    Allocate,
    Other,
}

pub enum Interference {
    /// The call is not made, and gives this `errno`.
    Fail(i32),
    /// The call is made, and gives it all the same.
    FailAfterwards(i32),
    Shorten(u64),
    /// It fails, and these files are to hold this if they are mapped. A store is seen only where it changes a byte, so
    /// data that stayed in the cache could not be seen to be stored again.
    FailAndEvict(i32, Vec<(Id, Content)>),
}

pub trait Interceptor: Send {
    /// `record` is that of the calls before. `source` finds the lines that made this one, which takes long.
    fn intercept(
        &mut self,
        call: FileCall,
        record: &Record,
        source: &mut dyn FnMut() -> Vec<String>,
    ) -> Option<Interference>;
}

/// Beside those that the recorder needs.
pub fn can_fail(effect: Effect) -> bool {
    match effect {
        Effect::File(Name::Socket(_), _) => false,
        Effect::File(_, usage) => !matches!(usage.usual_access(), Some(Access::Reach | Access::Execute)),
        Effect::ReadsFrom(_) | Effect::Closes(_) => true,
        _ => false,
    }
}

/// `pending` is what the recorder makes of the call.
pub fn describe(tid: Tid, call: &Call, pending: Option<&PendingCall>, journal: &Journal) -> Option<FileCall> {
    let behind = |argument: usize| {
        let metadata = fs::metadata(descriptor(tid, call.arguments[argument] as i32)).ok()?;
        journal.id(&metadata).filter(|_| metadata.is_file() || metadata.is_dir())
    };
    let flags = |argument: usize| FdInfo::of(tid.0, call.arguments[argument] as i32).map_or(0, |info| info.flags);
    let on = |id: Id, kind| Some((journal.record.path(id), kind));
    let describe = |effect| match (effect, pending) {
        (Effect::Writes { descriptor, .. }, Some(PendingCall::Write { id, .. })) => {
            let unit = if flags(descriptor) & libc::O_DIRECT != 0 { BLOCK as u64 } else { 1 };
            let short = lengths(tid, call).map(|(length, short)| (length, short / unit * unit));
            on(*id, CallKind::Write { short: short.filter(|&(length, short)| 0 < short && short < length) })
        }
        // It has no way to fail.
        (Effect::Syncs(SyncScope::Everything), _) => None,
        (Effect::Syncs(_), Some(PendingCall::Sync { scopes, .. })) => {
            on(scopes.first().and_then(Scope::inode).unwrap_or_default(), CallKind::Sync(scopes.clone()))
        }
        (Effect::Resizes(at) | Effect::Rewrites(at), _) => {
            let id = behind(at)?;
            let size = journal.live(id).content()?.size();
            let shrinks = call.name() == Some("ftruncate") && call.arguments[1] <= size;
            on(id, if shrinks { CallKind::Other } else { CallKind::Allocate })
        }
        (Effect::Alters(at, _), _) => on(behind(at)?, CallKind::Other),
        (Effect::Closes(at), _) => {
            let id = behind(at).filter(|_| flags(at) & libc::O_ACCMODE != libc::O_RDONLY)?;
            on(id, CallKind::Close(id))
        }
        _ => None,
    };
    let read = |effect| if let Effect::ReadsFrom(at) = effect { on(behind(at)?, CallKind::Other) } else { None };
    let found = call.effects().find_map(describe).or_else(|| call.effects().find_map(read));
    let (path, kind) = found.or_else(|| by_name(tid, call, journal))?;
    Some(FileCall { name: call.name()?, path, kind })
}

/// Of two names, the last that is under the root counts.
fn by_name(tid: Tid, call: &Call, journal: &Journal) -> Option<(String, CallKind)> {
    let mut files = call.files().filter(|&(name, usage)| can_fail(Effect::File(name, usage))).peekable();
    files.peek()?;
    let memory = Memory::open(tid).ok()?;
    let id = |path: &Path| journal.id(&fs::metadata(path).ok()?);
    let described = files.filter_map(|(name, usage)| {
        let (access, _) = usage.decode(&memory, &call.arguments);
        let text = name.text(&memory, &call.arguments)?;
        // An `fstat` reads nothing from the disk.
        if text.as_os_str().is_empty() && !access.changes() {
            return None;
        }
        let place = calls::locate(tid, name.folder(&call.arguments), &text);
        let is_named = text.file_name().is_some();
        let in_folder = || Some(journal.record.paths[id(place.parent()?)?].join(place.file_name()?));
        let path = is_named.then(in_folder).flatten().map(|path| path.display().to_string());
        let path = path.or_else(|| Some(journal.record.path(id(&place)?)))?;
        let allocates = match access {
            Access::Write { create: true, .. } | Access::Create => fs::symlink_metadata(&place).is_err(),
            access => matches!(access, Access::Replace | Access::Temporary),
        };
        let opened = matches!((access, usage), (Access::Write { .. }, Use::Opens(_))).then(|| id(&place)).flatten();
        Some((path, if allocates { CallKind::Allocate } else { opened.map_or(CallKind::Other, CallKind::Open) }))
    });
    described.last()
}

/// How many bytes a write asks for, and how many a short one moves.
fn lengths(tid: Tid, call: &Call) -> Option<(u64, u64)> {
    call.effects().find_map(|effect| match effect {
        Effect::Reads(Span::Buffer(1, Size::Given(at))) => Some((call.arguments[at], call.arguments[at] / 2)),
        Effect::Reads(Span::Vectors(at)) => {
            let lengths: Vec<u64> = call.vectors(&Memory::open(tid).ok()?, at).flatten().map(|[_, it]| it).collect();
            let all = lengths.iter().fold(0, |sum: u64, &length| sum.saturating_add(length));
            Some((all, lengths.into_iter().find(|&length| length > 0)?.min(all / 2)))
        }
        // The source may hold far less than the call asks for.
        Effect::Transfers(Transfer::Between { length, .. }) => Some((call.arguments[length], 1)),
        _ => None,
    })
}

pub fn shorten(tid: Tid, registers: Registers, call: &Call, short: u64) -> nix::Result<Rewrite> {
    let first_vector = |at| call.vectors(&Memory::open(tid).ok()?, at).flatten().find(|&[_, length]| length > 0);
    for effect in call.effects() {
        match effect {
            Effect::Reads(Span::Buffer(1, Size::Given(at)))
            | Effect::Transfers(Transfer::Between { length: at, .. }) => {
                return Rewrite::make(tid, registers, &[], |arguments, _| arguments[at] = short);
            }
            Effect::Reads(Span::Vectors(at)) => {
                let [start, _] = first_vector(at).ok_or(nix::Error::ESRCH)?;
                let vector = [start, short].map(u64::to_ne_bytes);
                let point = |arguments: &mut [u64; 6], address| arguments[at..at + 2].copy_from_slice(&[address, 1]);
                return Rewrite::make(tid, registers, vector.as_flattened(), point);
            }
            _ => {}
        }
    }
    Err(nix::Error::EINVAL)
}
