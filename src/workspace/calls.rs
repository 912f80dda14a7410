//! Decides what becomes of a trapped system call.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    },
    path::{Path, PathBuf},
    process,
    sync::Arc,
};

use anyhow::{Result, anyhow};
use libc::*;
use nix::errno::Errno;

use super::{
    Access, Route, Workspace, emulate,
    table::{self, Call, Name, Use},
};
use crate::tracer::{Memory, Tid};

/// The bytes for a path in a socket's address, and those before them.
const SOCKET_PATH: usize = 108;
const SOCKET_FAMILY: [u8; 2] = (AF_UNIX as sa_family_t).to_ne_bytes();

pub(super) enum Decision {
    Pass,
    /// The call is skipped, and gives this result or minus this `errno`.
    Answer(i64),
    Move(Moved),
}

/// A call that must be made on other paths.
pub(super) struct Moved {
    pub call: &'static Call,
    pub arguments: [u64; 6],
    /// Absolute, one for each of its names.
    pub paths: Vec<PathBuf>,
}

fn failure(errno: i32) -> Decision {
    Decision::Answer(-i64::from(errno))
}

impl Name {
    pub(super) fn argument(self) -> usize {
        match self {
            Self::Plain(path) | Self::Socket(path) => path,
            Self::At(folder) => folder + 1,
        }
    }

    /// As the call gives it. `None` if the kernel cannot read it either, or if it is a socket's but no file's.
    fn text(self, memory: &Memory, arguments: &[u64; 6]) -> Option<PathBuf> {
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

    /// The link in `/proc` to where a relative path starts.
    fn start(self, tid: Tid, arguments: &[u64; 6]) -> PathBuf {
        match self {
            Self::At(folder) if arguments[folder] as i32 != AT_FDCWD => descriptor(tid, arguments[folder]),
            _ => tid.proc("cwd"),
        }
    }

    /// What the kernel is given in its place.
    pub(super) fn encode(self, path: &Path) -> Vec<u8> {
        let family: &[u8] = if matches!(self, Self::Socket(_)) { &SOCKET_FAMILY } else { &[] };
        [family, path.as_os_str().as_bytes(), &[0]].concat()
    }
}

fn descriptor(tid: Tid, number: u64) -> PathBuf {
    tid.proc(format_args!("fd/{}", number as i32))
}

impl Use {
    /// The access, and whether it follows a final link.
    fn decode(self, memory: &Memory, arguments: &[u64; 6]) -> (Access, bool) {
        let is_set = |argument: usize, flag: i32| arguments[argument] as i32 & flag != 0;
        let flags = match self {
            Self::Follows(access) => return (access, true),
            Self::KeepsLink(access) => return (access, false),
            Self::Flagged(access, flags) => return (access, !is_set(flags, AT_SYMLINK_NOFOLLOW)),
            Self::LinksTo(flags) => return (Access::Link, is_set(flags, AT_SYMLINK_FOLLOW)),
            Self::Unless(usual, flags, flag, other) => return (if is_set(flags, flag) { other } else { usual }, false),
            Self::Opens(flags) => arguments[flags] as i32,
            Self::OpensHow(how) => memory.words(arguments[how]).map_or(0, |[flags]| flags as i32),
        };
        let has = |wanted: i32| flags & wanted == wanted;
        if has(O_PATH) {
            return (Access::Reach, !has(O_NOFOLLOW));
        }
        let access = if has(O_TMPFILE) {
            Access::Temporary
        } else if has(O_CREAT | O_EXCL) {
            Access::Create
        } else if flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) == 0 {
            Access::Read
        } else {
            Access::Write { create: has(O_CREAT), truncate: has(O_TRUNC) }
        };
        (access, !has(O_NOFOLLOW) && !has(O_CREAT | O_EXCL))
    }

    /// Whether an empty path stands for the file behind the call's descriptor, and the call changes that.
    fn changes_descriptor(self, is_null: bool, arguments: &[u64; 6]) -> bool {
        match self {
            Self::Flagged(Access::Alter, flags) | Self::LinksTo(flags) => {
                is_null || arguments[flags] as i32 & AT_EMPTY_PATH != 0
            }
            Self::Follows(Access::Alter) => is_null,
            _ => false,
        }
    }
}

impl Workspace {
    /// `ESRCH` is the error if the caller has died.
    pub(super) fn decide(&mut self, tid: Tid, number: i64, arguments: [u64; 6]) -> Result<Decision> {
        if self.shared.is_everything() && (self.owned.is_empty() || table::find(number).is_none()) {
            Ok(Decision::Pass)
        } else if let Some(call) = table::find(number) {
            self.decide_paths(tid, call, arguments)
        } else if let Some((_, data)) = table::ON_DESCRIPTORS.iter().find(|(call, _)| *call == number) {
            Ok(match self.route(Some(tid), &descriptor(tid, arguments[0]), true, Access::Alter)? {
                Route::Same(_) => Decision::Pass,
                Route::Refused(errno) => failure(errno as i32),
                Route::Moved(copy) => match File::options().read(true).custom_flags(O_NONBLOCK).open(copy) {
                    Err(error) => failure(error.raw_os_error().unwrap_or(EIO)),
                    Ok(copy) => {
                        let mut arguments = arguments;
                        arguments[0] = copy.as_raw_fd() as u64;
                        Decision::Answer(emulate::make(&memory_of(tid)?, number, arguments, vec![], data))
                    }
                },
            })
        } else if number == SYS_ioctl && table::CHANGES_FLAGS.contains(&(arguments[1] as u32)) {
            let is_own =
                matches!(self.route(Some(tid), &descriptor(tid, arguments[0]), true, Access::Alter)?, Route::Same(_));
            Ok(if is_own { Decision::Pass } else { failure(EOPNOTSUPP) })
        } else if number == SYS_getcwd {
            self.working_directory(tid, arguments)
        } else if table::HIDE_FROM_TRACERS.matches(number, arguments) && arguments[1] == 0 {
            // We could no longer read its paths. It dumps no core either way.
            Ok(Decision::Answer(0))
        } else if let Some((_, name, errno)) = table::REFUSED.iter().find(|(call, ..)| *call == number) {
            self.tell(&format!("{name} was refused, to keep files private; sharedFiles = / allows it"))?;
            Ok(failure(*errno))
        } else {
            Ok(if number as i32 > table::LAST_KNOWN as i32 { failure(ENOSYS) } else { Decision::Pass })
        }
    }

    fn decide_paths(&mut self, tid: Tid, call: &'static Call, mut arguments: [u64; 6]) -> Result<Decision> {
        let memory = memory_of(tid)?;
        // Its rules for following a path would not hold for ours. Callers fall back to `openat`.
        if call.number == SYS_openat2 && memory.words(arguments[2]).is_ok_and(|[_, _, rules]| rules != 0) {
            return Ok(failure(ENOSYS));
        }
        let mut requests = vec![];
        for &(name, usage) in call.names {
            let Some(text) = name.text(&memory, &arguments) else { return Ok(Decision::Pass) };
            let (access, follow) = usage.decode(&memory, &arguments);
            if text.is_absolute() {
                requests.push((text, follow, access));
            } else if !text.as_os_str().is_empty() {
                match fs::read_link(name.start(tid, &arguments)) {
                    Ok(start) if start.is_absolute() => requests.push((start.join(text), follow, access)),
                    Ok(_) => return Ok(failure(ENOTDIR)),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(failure(EBADF)),
                    Err(error) => return Ok(failure(error.raw_os_error().unwrap_or(EIO))),
                }
            } else if usage.changes_descriptor(arguments[name.argument()] == 0, &arguments) {
                requests.push((name.start(tid, &arguments), true, access));
                if let Use::LinksTo(flags) = usage {
                    arguments[flags] |= AT_SYMLINK_FOLLOW as u64;
                }
            } else {
                return Ok(Decision::Pass);
            }
        }
        let mut paths = vec![];
        let mut has_moved = false;
        for (path, follow, access) in requests {
            match self.route(Some(tid), &path, follow, access)? {
                Route::Refused(errno) => return Ok(failure(errno as i32)),
                Route::Same(path) => paths.push(path),
                Route::Moved(path) => {
                    has_moved = true;
                    paths.push(path);
                }
            }
        }
        if let ([(Name::Socket(_), _)], [path], true) = (call.names, &mut paths[..], has_moved) {
            match self.short_name(path) {
                Ok(short) => *path = short,
                Err(error) => return Ok(failure(error.raw_os_error().unwrap_or(EIO))),
            }
        }
        Ok(if has_moved { Decision::Move(Moved { call, arguments, paths }) } else { Decision::Pass })
    }

    /// A name that fits a socket's address, by way of a descriptor of ours if need be.
    fn short_name(&mut self, path: &Path) -> io::Result<PathBuf> {
        let Some((folder, name)) =
            path.parent().zip(path.file_name()).filter(|_| path.as_os_str().len() >= SOCKET_PATH)
        else {
            return Ok(path.to_owned());
        };
        let opened = Arc::new(File::options().read(true).custom_flags(O_PATH).open(folder)?);
        let held = self.socket_folders.entry(folder.to_owned()).or_insert(opened);
        Ok(Path::new(&format!("/proc/{}/fd/{}", process::id(), held.as_raw_fd())).join(name))
    }

    /// The kernel's answer would name the mirror, which differs between jobs.
    fn working_directory(&self, tid: Tid, [buffer, size, ..]: [u64; 6]) -> Result<Decision> {
        let real = fs::read_link(tid.proc("cwd")).unwrap_or_default();
        let Some(inner) = self.unmirror(&real).filter(|_| real.is_dir()) else { return Ok(Decision::Pass) };
        let text = [b"/", inner.as_os_str().as_bytes(), &[0]].concat();
        if text.len() as u64 > size {
            return Ok(failure(ERANGE));
        }
        Ok(memory_of(tid)?.write(buffer, &text).map_or(failure(EFAULT), |()| Decision::Answer(text.len() as i64)))
    }

    /// Adds a line, once, to what is shown of the run's standard error.
    pub(super) fn tell(&mut self, line: &str) -> io::Result<()> {
        if self.told.insert(line.to_owned()) {
            writeln!(File::options().create(true).append(true).open(self.private_file("scripts"))?, "carolfi: {line}")?;
        }
        Ok(())
    }
}

/// A call whose paths we cannot read must not go through.
pub(super) fn memory_of(tid: Tid) -> Result<Memory> {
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
