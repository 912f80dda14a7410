//! How a call names a file, and what it does with it. Each number is that of an argument, from 0.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use libc::*;

use crate::tracer::Memory;

/// The bytes for a path in a socket's address, and those before them.
pub const SOCKET_PATH: usize = 108;
const SOCKET_FAMILY: [u8; 2] = (AF_UNIX as sa_family_t).to_ne_bytes();

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Name {
    Plain(usize),
    /// A folder's descriptor, and after it a path that starts there.
    At(usize),
    /// A socket's address, and after it its length.
    Socket(usize),
}

/// What a call is about to do with a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Reads its attributes.
    Look,
    /// Enters it, connects to it or takes a handle on it.
    Reach,
    /// Opens it for reading, which lists a folder.
    Read,
    Execute,
    Write {
        create: bool,
        truncate: bool,
    },
    /// Makes a new name.
    Create,
    Alter(Attribute),
    /// Gives it a further name.
    Link,
    Rename,
    /// Renames something else to it.
    Replace,
    Remove,
    RemoveFolder,
    /// Makes a file with no name in this folder.
    Temporary,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attribute {
    Mode,
    Owner,
    Times,
    /// Sets the extended attribute that this argument names.
    Extended(usize),
    ExtendedRemoved,
    /// What `chattr` sets.
    Flags,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Follows(Access),
    KeepsLink(Access),
    /// Follows a final link unless this argument has `AT_SYMLINK_NOFOLLOW`.
    Flagged(Access, usize),
    /// Follows a final link if this argument has `AT_SYMLINK_FOLLOW`.
    LinksTo(usize),
    /// The first access, unless this argument has this flag. Keeps a final link.
    Unless(Access, usize, i32, Access),
    Opens(OpenFlags),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OpenFlags {
    Argument(usize),
    /// In the `open_how` that this argument points to.
    How(usize),
    Fixed(i32),
}

impl Name {
    /// The argument that points to it.
    pub fn argument(self) -> usize {
        match self {
            Self::Plain(path) | Self::Socket(path) => path,
            Self::At(folder) => folder + 1,
        }
    }

    /// The descriptor at which a relative path starts. `None` for the working directory.
    pub fn folder(self, arguments: &[u64; 6]) -> Option<i32> {
        let Self::At(folder) = self else { return None };
        Some(arguments[folder] as i32).filter(|&descriptor| descriptor != AT_FDCWD)
    }

    /// As the call gives it. `None` if the kernel cannot read it either, or if it is a socket's but no file's.
    pub fn text(self, memory: &Memory, arguments: &[u64; 6]) -> Option<PathBuf> {
        match (self, arguments[self.argument()]) {
            (Self::At(_), 0) => Some(PathBuf::new()),
            (Self::Socket(at), address) => {
                let length = (arguments[at + 1] as u32 as usize).min(SOCKET_FAMILY.len() + SOCKET_PATH);
                let bytes = memory.read_some(address, length);
                let path = bytes.strip_prefix(&SOCKET_FAMILY)?.split(|&byte| byte == 0).next()?;
                Some(OsStr::from_bytes(path).into())
            }
            (_, address) => memory.path(address),
        }
    }

    /// The bytes that name `path` in its place.
    pub fn encode(self, path: &Path) -> Vec<u8> {
        let family: &[u8] = if matches!(self, Self::Socket(_)) { &SOCKET_FAMILY } else { &[] };
        [family, path.as_os_str().as_bytes(), &[0]].concat()
    }
}

impl Access {
    pub fn changes(self) -> bool {
        !matches!(self, Self::Look | Self::Reach | Self::Read | Self::Execute)
    }

    fn of_open(flags: i32) -> Self {
        let has = |bits: i32| flags & bits == bits;
        if has(O_PATH) {
            Self::Reach
        } else if has(O_TMPFILE) {
            Self::Temporary
        } else if has(O_CREAT | O_EXCL) {
            Self::Create
        } else if flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) == 0 {
            Self::Read
        } else {
            Self::Write { create: has(O_CREAT), truncate: has(O_TRUNC) }
        }
    }
}

impl Use {
    /// The access with no flag set. `None` for an `open`, where they say all.
    pub fn usual_access(self) -> Option<Access> {
        match self {
            Self::Follows(access) | Self::KeepsLink(access) | Self::Flagged(access, _) | Self::Unless(access, ..) => {
                Some(access)
            }
            Self::LinksTo(_) => Some(Access::Link),
            Self::Opens(_) => None,
        }
    }

    /// The access, and whether it follows a final link.
    pub fn decode(self, memory: &Memory, arguments: &[u64; 6]) -> (Access, bool) {
        let is_set = |argument: usize, flag: i32| arguments[argument] as i32 & flag != 0;
        match self {
            Self::Follows(access) => (access, true),
            Self::KeepsLink(access) => (access, false),
            Self::Flagged(access, flags) => (access, !is_set(flags, AT_SYMLINK_NOFOLLOW)),
            Self::LinksTo(flags) => (Access::Link, is_set(flags, AT_SYMLINK_FOLLOW)),
            Self::Unless(usual, flags, flag, other) => (if is_set(flags, flag) { other } else { usual }, false),
            Self::Opens(flags) => {
                let flags = flags.read(memory, arguments).unwrap_or(0);
                let is_exclusive = flags & (O_CREAT | O_EXCL | O_PATH) == O_CREAT | O_EXCL;
                (Access::of_open(flags), flags & O_NOFOLLOW == 0 && !is_exclusive)
            }
        }
    }

    /// Whether an empty path stands for the file behind the call's descriptor, and the call changes that.
    pub fn changes_descriptor(self, is_null: bool, arguments: &[u64; 6]) -> bool {
        match self {
            Self::Flagged(Access::Alter(Attribute::Times), _) if is_null => true,
            Self::Flagged(Access::Alter(_), flags) | Self::LinksTo(flags) => {
                arguments[flags] as i32 & AT_EMPTY_PATH != 0
            }
            Self::Follows(Access::Alter(_)) => is_null,
            _ => false,
        }
    }
}

impl OpenFlags {
    /// `None` if the kernel cannot read them either.
    pub fn read(self, memory: &Memory, arguments: &[u64; 6]) -> Option<i32> {
        match self {
            Self::Argument(flags) => Some(arguments[flags] as i32),
            Self::How(how) => memory.words(arguments[how]).ok().map(|[flags]| flags as i32),
            Self::Fixed(flags) => Some(flags),
        }
    }
}
