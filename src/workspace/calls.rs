//! Rewrites the paths of a trapped system call.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use libc::*;

use super::{Access, Workspace};
use crate::tracer::{Amendment, Memory, Registers, SyscallRegisters, Tid, Trap};

/// How a call names a file, by the numbers of its arguments.
#[derive(Clone, Copy)]
enum Name {
    Plain(usize),
    /// A folder's descriptor, and after it a path that starts there.
    At(usize),
}

#[derive(Clone, Copy)]
enum Use {
    Follows(Access),
    KeepsLink(Access),
    /// Follows a final link unless this argument has `AT_SYMLINK_NOFOLLOW`.
    Flagged(Access, usize),
    /// The first access, unless this argument has this flag. Keeps a final link.
    Unless(Access, usize, i32, Access),
    /// The argument with `open`'s flags.
    Opens(usize),
    /// The argument that points to them.
    OpensHow(usize),
}

const SYS_FCHMODAT2: i64 = 452;

const CALLS: &[(i64, &[(Name, Use)])] = {
    use Access::{Alter, Create, Look, Remove, RemoveFolder, Rename, Replace, Write};
    use Name::{At, Plain};
    use Use::{Flagged, Follows, KeepsLink, Opens, OpensHow, Unless};
    &[
        (SYS_open, &[(Plain(0), Opens(1))]),
        (SYS_openat, &[(At(0), Opens(2))]),
        (SYS_openat2, &[(At(0), OpensHow(2))]),
        (SYS_creat, &[(Plain(0), Follows(Write { create: true, truncate: true }))]),
        (SYS_truncate, &[(Plain(0), Follows(Write { create: false, truncate: false }))]),
        (SYS_stat, &[(Plain(0), Follows(Look))]),
        (SYS_lstat, &[(Plain(0), KeepsLink(Look))]),
        (SYS_newfstatat, &[(At(0), Flagged(Look, 3))]),
        (SYS_statx, &[(At(0), Flagged(Look, 2))]),
        (SYS_statfs, &[(Plain(0), Follows(Look))]),
        (SYS_access, &[(Plain(0), Follows(Look))]),
        (SYS_faccessat, &[(At(0), Follows(Look))]),
        (SYS_faccessat2, &[(At(0), Flagged(Look, 3))]),
        (SYS_readlink, &[(Plain(0), KeepsLink(Look))]),
        (SYS_readlinkat, &[(At(0), KeepsLink(Look))]),
        (SYS_chdir, &[(Plain(0), Follows(Look))]),
        (SYS_execve, &[(Plain(0), Follows(Look))]),
        (SYS_execveat, &[(At(0), Flagged(Look, 4))]),
        (SYS_inotify_add_watch, &[(Plain(1), Follows(Look))]),
        (SYS_getxattr, &[(Plain(0), Follows(Look))]),
        (SYS_lgetxattr, &[(Plain(0), KeepsLink(Look))]),
        (SYS_listxattr, &[(Plain(0), Follows(Look))]),
        (SYS_llistxattr, &[(Plain(0), KeepsLink(Look))]),
        (SYS_mkdir, &[(Plain(0), KeepsLink(Create))]),
        (SYS_mkdirat, &[(At(0), KeepsLink(Create))]),
        (SYS_mknod, &[(Plain(0), KeepsLink(Create))]),
        (SYS_mknodat, &[(At(0), KeepsLink(Create))]),
        (SYS_symlink, &[(Plain(1), KeepsLink(Create))]),
        (SYS_symlinkat, &[(At(1), KeepsLink(Create))]),
        (SYS_link, &[(Plain(0), KeepsLink(Alter)), (Plain(1), KeepsLink(Create))]),
        (SYS_linkat, &[(At(0), KeepsLink(Alter)), (At(2), KeepsLink(Create))]),
        (SYS_unlink, &[(Plain(0), KeepsLink(Remove))]),
        (SYS_unlinkat, &[(At(0), Unless(Remove, 2, AT_REMOVEDIR, RemoveFolder))]),
        (SYS_rmdir, &[(Plain(0), KeepsLink(RemoveFolder))]),
        (SYS_rename, &[(Plain(0), KeepsLink(Rename)), (Plain(1), KeepsLink(Replace))]),
        (SYS_renameat, &[(At(0), KeepsLink(Rename)), (At(2), KeepsLink(Replace))]),
        (SYS_renameat2, &[(At(0), KeepsLink(Rename)), (At(2), Unless(Replace, 4, RENAME_EXCHANGE as i32, Rename))]),
        (SYS_chmod, &[(Plain(0), Follows(Alter))]),
        (SYS_fchmodat, &[(At(0), Follows(Alter))]),
        (SYS_FCHMODAT2, &[(At(0), Flagged(Alter, 3))]),
        (SYS_chown, &[(Plain(0), Follows(Alter))]),
        (SYS_lchown, &[(Plain(0), KeepsLink(Alter))]),
        (SYS_fchownat, &[(At(0), Flagged(Alter, 4))]),
        (SYS_utime, &[(Plain(0), Follows(Alter))]),
        (SYS_utimes, &[(Plain(0), Follows(Alter))]),
        (SYS_futimesat, &[(At(0), Follows(Alter))]),
        (SYS_utimensat, &[(At(0), Flagged(Alter, 3))]),
        (SYS_setxattr, &[(Plain(0), Follows(Alter))]),
        (SYS_lsetxattr, &[(Plain(0), KeepsLink(Alter))]),
        (SYS_removexattr, &[(Plain(0), Follows(Alter))]),
        (SYS_lremovexattr, &[(Plain(0), KeepsLink(Alter))]),
    ]
};

/// The calls that take a path.
pub fn traps() -> impl Iterator<Item = Trap> {
    CALLS.iter().map(|(call, _)| Trap::Always(*call))
}

impl Name {
    fn argument(self) -> usize {
        match self {
            Self::Plain(path) => path,
            Self::At(folder) => folder + 1,
        }
    }

    /// `None` where the call fails anyway, or means the descriptor itself.
    fn absolute(self, tid: Tid, memory: &Memory, arguments: &[u64; 6]) -> Option<PathBuf> {
        let path = memory.path(arguments[self.argument()]).filter(|path| !path.as_os_str().is_empty())?;
        let start = match self {
            _ if path.is_absolute() => return Some(path),
            Self::At(folder) if arguments[folder] as i32 != AT_FDCWD => format!("fd/{}", arguments[folder] as i32),
            _ => "cwd".into(),
        };
        fs::read_link(tid.proc(start)).ok().filter(|start| start.is_absolute()).map(|start| start.join(path))
    }
}

impl Use {
    /// The access, and whether it follows a final link.
    fn decode(self, memory: &Memory, arguments: &[u64; 6]) -> (Access, bool) {
        let flags = match self {
            Self::Follows(access) => return (access, true),
            Self::KeepsLink(access) => return (access, false),
            Self::Flagged(access, flags) => return (access, arguments[flags] as i32 & AT_SYMLINK_NOFOLLOW == 0),
            Self::Unless(usual, flags, flag, other) => {
                return (if arguments[flags] as i32 & flag == 0 { usual } else { other }, false);
            }
            Self::Opens(flags) => arguments[flags] as i32,
            Self::OpensHow(how) => memory.words(arguments[how]).map_or(0, |[flags]| flags as i32),
        };
        let has = |wanted: i32| flags & wanted == wanted;
        let access = if has(O_PATH) {
            Access::Look
        } else if has(O_TMPFILE) {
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
}

impl Workspace {
    /// Points a trapped call at the run's own files.
    pub fn redirect_call(&mut self, tid: Tid, registers: Registers) -> Result<Option<Amendment>> {
        let Some((_, paths)) = CALLS.iter().find(|(call, _)| *call == registers.syscall()) else { return Ok(None) };
        let Ok(memory) = Memory::open(tid) else { return Ok(None) };
        let arguments = registers.arguments();
        let (mut text, mut offsets) = (vec![], vec![]);
        for (name, usage) in *paths {
            let (access, follow) = usage.decode(&memory, &arguments);
            if let Some(path) = name.absolute(tid, &memory, &arguments)
                && let Some(real) =
                    self.redirect(&self.behind_descriptor(tid, &path, access).unwrap_or(path), follow, access)?
            {
                offsets.push((name.argument(), text.len() as u64));
                text.extend(real.as_os_str().as_bytes().iter().chain(&[0]));
            }
        }
        if text.is_empty() {
            return Ok(None);
        }
        let point_at_text = |arguments: &mut [u64; 6], stack: u64| {
            offsets.iter().for_each(|&(argument, offset)| arguments[argument] = stack + offset);
        };
        Ok(Some(Amendment::make(tid, registers, &text, point_at_text)?))
    }

    /// Opening `/dev/fd/N` for writing reaches the descriptor's file, even one that was opened for reading.
    fn behind_descriptor(&self, tid: Tid, path: &Path, access: Access) -> Option<PathBuf> {
        let number = ["/dev/fd", "/proc/self/fd"].iter().find_map(|folder| path.strip_prefix(folder).ok());
        let number = number.or((path == Path::new("/dev/stdin")).then_some("0".as_ref()))?;
        let file = fs::read_link(tid.proc("fd").join(number)).ok()?;
        (matches!(access, Access::Write { .. }) && file.is_file() && !self.holds(&file)).then_some(file)
    }
}
