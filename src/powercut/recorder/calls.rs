//! The system calls that bear on stored files, and what their arguments mean.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use libc::*;

use crate::tracer::{Memory, Tid, Trap};

const SYS_FCHMODAT2: i64 = 452;
const SYS_SETXATTRAT: i64 = 463;
const TMPFILE: i32 = O_TMPFILE & !O_DIRECTORY;

/// Every path here leads to the tracee's file from our own process.
pub enum Call {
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
    Resize(PathBuf),
    /// Changes a file's bytes other than by a write.
    Rewrite(PathBuf),
    Chmod(PathBuf),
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
}

pub fn traps() -> Vec<Trap> {
    #[rustfmt::skip]
    let always = [
        SYS_creat, SYS_openat2, SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_sendfile,
        SYS_copy_file_range, SYS_splice, SYS_truncate, SYS_ftruncate, SYS_fallocate, SYS_chmod, SYS_fchmod,
        SYS_fchmodat, SYS_FCHMODAT2, SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_SETXATTRAT, SYS_mkdir, SYS_mkdirat,
        SYS_mknod, SYS_mknodat, SYS_symlink, SYS_symlinkat, SYS_link, SYS_linkat, SYS_unlink, SYS_unlinkat, SYS_rmdir,
        SYS_rename, SYS_renameat, SYS_renameat2, SYS_fsync, SYS_fdatasync, SYS_sync, SYS_syncfs, SYS_io_uring_setup,
        SYS_io_uring_enter, SYS_io_submit,
    ];
    let with_bit = |call, argument, bit: i32| Trap::When { call, argument, mask: bit as u32, value: bit as u32 };
    let opens = [O_CREAT, O_TRUNC, TMPFILE].map(|bit| [with_bit(SYS_open, 1, bit), with_bit(SYS_openat, 2, bit)]);
    let clones =
        [FICLONE, FICLONERANGE].map(|value| Trap::When { call: SYS_ioctl, argument: 1, mask: !0, value: value as u32 });
    let mappings = [
        Trap::When { call: SYS_mmap, argument: 3, mask: (MAP_SHARED | MAP_ANONYMOUS) as u32, value: MAP_SHARED as u32 },
        with_bit(SYS_mprotect, 2, PROT_WRITE),
        with_bit(SYS_pkey_mprotect, 2, PROT_WRITE),
        with_bit(SYS_msync, 2, MS_SYNC),
    ];
    always.map(Trap::Always).into_iter().chain(opens.concat()).chain(clones).chain(mappings).collect()
}

pub fn descriptor(tid: Tid, fd: i32) -> PathBuf {
    tid.proc(format_args!("fd/{fd}"))
}

/// Reads a call that matches one of the [`traps`].
#[allow(non_upper_case_globals, reason = "libc's names")]
pub fn decode(tid: Tid, number: i64, [a, b, c, d, e, f]: [u64; 6]) -> Result<Option<Call>> {
    let cwd = AT_FDCWD as u64;
    let fd = |fd: u64| descriptor(tid, fd as i32);
    let write = |fd: u64, offset, may_block| Call::Write { fd: fd as i32, offset, flags: 0, may_block };
    let span = |start: u64, length: u64| start..start.saturating_add(length).saturating_add(4095) & !4095;
    Ok(Some(match number {
        SYS_write | SYS_writev | SYS_sendfile => write(a, None, false),
        SYS_pwrite64 | SYS_pwritev => write(a, Some(d), false),
        SYS_pwritev2 => Call::Write { fd: a as i32, offset: (d != !0).then_some(d), flags: f as i32, may_block: false },
        SYS_ftruncate => Call::Resize(fd(a)),
        SYS_fallocate if b as i32 & !FALLOC_FL_KEEP_SIZE == 0 => Call::Resize(fd(a)),
        SYS_fallocate | SYS_ioctl => Call::Rewrite(fd(a)),
        SYS_fchmod => Call::Chmod(fd(a)),
        SYS_fsync | SYS_fdatasync => Call::Sync { path: fd(a), data_only: number == SYS_fdatasync },
        SYS_sync => Call::SyncAll(None),
        SYS_syncfs => Call::SyncAll(Some(fd(a))),
        SYS_mmap => Call::MapShared { fd: e as i32, writable: c as i32 & PROT_WRITE != 0 },
        SYS_mprotect | SYS_pkey_mprotect => Call::MakeWritable(span(a, b)),
        SYS_msync => Call::SyncMapped(span(a, b)),
        SYS_io_uring_setup | SYS_io_uring_enter => bail!(
            "the workload uses io_uring, whose operations cannot be recorded; switch it to ordinary system calls \
             (for Node.js and libuv, set UV_USE_IO_URING=0)"
        ),
        SYS_io_submit => bail!(
            "the workload uses Linux AIO (io_submit), whose operations cannot be recorded; switch it to ordinary \
             system calls"
        ),
        _ => {
            let memory = match Memory::open(tid) {
                Err(error) if error.kind() != std::io::ErrorKind::PermissionDenied => return Ok(None),
                opened => opened.context(super::UNREADABLE)?,
            };
            // A bad pointer makes the call fail, so there is nothing to record.
            let at = |folder: u64, address: u64| Some(locate(tid, folder as i32, &memory.path(address)?));
            let word = |address: u64| memory.words(address).ok().map(|[word]| word);
            let attribute = |path: PathBuf, name: u64| {
                // An access list also sets the mode.
                let is_users = memory.path(name)?.to_string_lossy().starts_with("user.");
                Some(if is_users { Call::UserAttribute(path) } else { Call::Chmod(path) })
            };
            let with_memory = || match number {
                SYS_open => Some(Call::Open { path: at(cwd, a)?, flags: b as i32 }),
                SYS_creat => Some(Call::Open { path: at(cwd, a)?, flags: O_CREAT | O_TRUNC }),
                SYS_openat => Some(Call::Open { path: at(a, b)?, flags: c as i32 }),
                SYS_openat2 => Some(Call::Open { path: at(a, b)?, flags: word(c)? as i32 }),
                SYS_copy_file_range | SYS_splice => Some(write(c, word(d), number == SYS_splice)),
                SYS_truncate => at(cwd, a).map(Call::Resize),
                SYS_chmod => at(cwd, a).map(Call::Chmod),
                SYS_fchmodat | SYS_FCHMODAT2 => at(a, b).map(Call::Chmod),
                SYS_setxattr | SYS_lsetxattr => attribute(at(cwd, a)?, b),
                SYS_fsetxattr => attribute(fd(a), b),
                SYS_SETXATTRAT => attribute(at(a, b).unwrap_or_else(|| fd(a)), d),
                SYS_mkdir | SYS_mknod => at(cwd, a).map(Call::Create),
                SYS_mkdirat | SYS_mknodat => at(a, b).map(Call::Create),
                SYS_symlink => at(cwd, b).map(Call::Create),
                SYS_symlinkat => at(b, c).map(Call::Create),
                SYS_link => at(cwd, b).map(Call::Link),
                SYS_linkat => at(c, d).map(Call::Link),
                SYS_unlink | SYS_rmdir => at(cwd, a).map(Call::Remove),
                SYS_unlinkat => at(a, b).map(Call::Remove),
                SYS_rename => Some(Call::Rename { from: at(cwd, a)?, to: at(cwd, b)? }),
                SYS_renameat | SYS_renameat2 => Some(Call::Rename { from: at(a, b)?, to: at(c, d)? }),
                _ => None,
            };
            return Ok(with_memory());
        }
    }))
}

/// Our way to what the tracee calls `path`, starting from its descriptor `folder`.
fn locate(tid: Tid, folder: i32, path: &Path) -> PathBuf {
    let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd"), ("/", "root")];
    let absolute = own.iter().find_map(|(prefix, entry)| Some((tid.proc(entry), path.strip_prefix(prefix).ok()?)));
    let (start, rest) =
        absolute.unwrap_or_else(|| (if folder == AT_FDCWD { tid.proc("cwd") } else { descriptor(tid, folder) }, path));
    if rest.as_os_str().is_empty() { start } else { start.join(rest) }
}
