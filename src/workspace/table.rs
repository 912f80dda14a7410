//! The system calls that can reach a file by its name or change it through a read-only descriptor.

use libc::*;

use self::{
    Data::{In, Mode, Out, Text},
    Name::{At, Plain, Socket},
    Size::{Bytes, Given},
    Use::{Flagged, Follows, KeepsLink, LinksTo, Opens, OpensHow, Unless},
};
use super::Access::{self, Alter, Create, Execute, Link, Look, Reach, Remove, RemoveFolder, Rename, Replace, Write};
use crate::tracer::Trap;

/// How a call names a file, by the numbers of its arguments.
#[derive(Clone, Copy)]
pub enum Name {
    Plain(usize),
    /// A folder's descriptor, and after it a path that starts there.
    At(usize),
    /// A socket's address, and after it its length.
    Socket(usize),
}

#[derive(Clone, Copy)]
pub enum Use {
    Follows(Access),
    KeepsLink(Access),
    /// Follows a final link unless this argument has `AT_SYMLINK_NOFOLLOW`.
    Flagged(Access, usize),
    /// Follows a final link if this argument has `AT_SYMLINK_FOLLOW`.
    LinksTo(usize),
    /// The first access, unless this argument has this flag. Keeps a final link.
    Unless(Access, usize, i32, Access),
    /// The argument with `open`'s flags.
    Opens(usize),
    /// The argument that points to them.
    OpensHow(usize),
}

/// What else it takes to make a call in another process's place. It must list every other address.
#[derive(Clone, Copy)]
pub enum Data {
    Text(usize),
    In(usize, Size),
    Out(usize, Size),
    /// Permissions, which the caller's `umask` applies to.
    Mode(usize),
}

#[derive(Clone, Copy)]
pub enum Size {
    Bytes(usize),
    /// By this argument. The call's result says how much of it was written.
    Given(usize),
}

pub struct Call {
    pub number: i64,
    pub names: &'static [(Name, Use)],
    /// `None` for a call that only the caller itself can make.
    pub data: Option<&'static [Data]>,
}

const fn call(number: i64, names: &'static [(Name, Use)], data: &'static [Data]) -> Call {
    Call { number, names, data: Some(data) }
}

const fn own_call(number: i64, names: &'static [(Name, Use)]) -> Call {
    Call { number, names, data: None }
}

const SYS_FCHMODAT2: i64 = 452;
const STAT: Size = Bytes(size_of::<stat>());
const TWO_TIMES: Size = Bytes(2 * size_of::<timespec>());
const SET_ATTRIBUTE: &[Data] = &[Text(1), In(2, Given(3))];

const CALLS: &[Call] = &[
    call(SYS_openat, &[(At(0), Opens(2))], &[Mode(3)]),
    call(SYS_newfstatat, &[(At(0), Flagged(Look, 3))], &[Out(2, STAT)]),
    call(SYS_statx, &[(At(0), Flagged(Look, 2))], &[Out(4, Bytes(256))]),
    call(SYS_openat2, &[(At(0), OpensHow(2))], &[]),
    call(SYS_truncate, &[(Plain(0), Follows(Write { create: false, truncate: false }))], &[]),
    call(SYS_statfs, &[(Plain(0), Follows(Reach))], &[Out(1, Bytes(size_of::<statfs>()))]),
    call(SYS_faccessat, &[(At(0), Follows(Look))], &[]),
    call(SYS_faccessat2, &[(At(0), Flagged(Look, 3))], &[]),
    call(SYS_readlinkat, &[(At(0), KeepsLink(Look))], &[Out(2, Given(3))]),
    call(SYS_getxattr, &[(Plain(0), Follows(Look))], &[Text(1), Out(2, Given(3))]),
    call(SYS_lgetxattr, &[(Plain(0), KeepsLink(Look))], &[Text(1), Out(2, Given(3))]),
    call(SYS_listxattr, &[(Plain(0), Follows(Look))], &[Out(1, Given(2))]),
    call(SYS_llistxattr, &[(Plain(0), KeepsLink(Look))], &[Out(1, Given(2))]),
    call(SYS_mkdirat, &[(At(0), KeepsLink(Create))], &[Mode(2)]),
    call(SYS_mknodat, &[(At(0), KeepsLink(Create))], &[Mode(2)]),
    call(SYS_symlinkat, &[(At(1), KeepsLink(Create))], &[Text(0)]),
    call(SYS_linkat, &[(At(0), LinksTo(4)), (At(2), KeepsLink(Create))], &[]),
    call(SYS_unlinkat, &[(At(0), Unless(Remove, 2, AT_REMOVEDIR, RemoveFolder))], &[]),
    #[cfg(not(target_arch = "riscv64"))]
    call(SYS_renameat, &[(At(0), KeepsLink(Rename)), (At(2), KeepsLink(Replace))], &[]),
    call(
        SYS_renameat2,
        &[(At(0), KeepsLink(Rename)), (At(2), Unless(Replace, 4, RENAME_EXCHANGE as i32, Rename))],
        &[],
    ),
    call(SYS_fchmodat, &[(At(0), Follows(Alter))], &[]),
    call(SYS_FCHMODAT2, &[(At(0), Flagged(Alter, 3))], &[]),
    call(SYS_fchownat, &[(At(0), Flagged(Alter, 4))], &[]),
    call(SYS_utimensat, &[(At(0), Flagged(Alter, 3))], &[In(2, TWO_TIMES)]),
    call(SYS_setxattr, &[(Plain(0), Follows(Alter))], SET_ATTRIBUTE),
    call(SYS_lsetxattr, &[(Plain(0), KeepsLink(Alter))], SET_ATTRIBUTE),
    call(SYS_removexattr, &[(Plain(0), Follows(Alter))], &[Text(1)]),
    call(SYS_lremovexattr, &[(Plain(0), KeepsLink(Alter))], &[Text(1)]),
    own_call(SYS_chdir, &[(Plain(0), Follows(Reach))]),
    own_call(SYS_execve, &[(Plain(0), Follows(Execute))]),
    own_call(SYS_execveat, &[(At(0), Flagged(Execute, 4))]),
    own_call(SYS_inotify_add_watch, &[(Plain(1), Follows(Reach))]),
    own_call(SYS_bind, &[(Socket(1), KeepsLink(Create))]),
    own_call(SYS_connect, &[(Socket(1), Follows(Reach))]),
    own_call(SYS_sendto, &[(Socket(4), Follows(Reach))]),
];

#[cfg(any(target_arch = "aarch64", target_arch = "riscv64"))]
const OLDER_CALLS: &[Call] = &[];
#[cfg(not(any(target_arch = "aarch64", target_arch = "riscv64")))]
const OLDER_CALLS: &[Call] = &[
    call(SYS_open, &[(Plain(0), Opens(1))], &[Mode(2)]),
    call(SYS_creat, &[(Plain(0), Follows(Write { create: true, truncate: true }))], &[Mode(1)]),
    call(SYS_stat, &[(Plain(0), Follows(Look))], &[Out(1, STAT)]),
    call(SYS_lstat, &[(Plain(0), KeepsLink(Look))], &[Out(1, STAT)]),
    call(SYS_access, &[(Plain(0), Follows(Look))], &[]),
    call(SYS_readlink, &[(Plain(0), KeepsLink(Look))], &[Out(1, Given(2))]),
    call(SYS_mkdir, &[(Plain(0), KeepsLink(Create))], &[Mode(1)]),
    call(SYS_mknod, &[(Plain(0), KeepsLink(Create))], &[Mode(1)]),
    call(SYS_symlink, &[(Plain(1), KeepsLink(Create))], &[Text(0)]),
    call(SYS_link, &[(Plain(0), KeepsLink(Link)), (Plain(1), KeepsLink(Create))], &[]),
    call(SYS_unlink, &[(Plain(0), KeepsLink(Remove))], &[]),
    call(SYS_rmdir, &[(Plain(0), KeepsLink(RemoveFolder))], &[]),
    call(SYS_rename, &[(Plain(0), KeepsLink(Rename)), (Plain(1), KeepsLink(Replace))], &[]),
    call(SYS_chmod, &[(Plain(0), Follows(Alter))], &[]),
    call(SYS_chown, &[(Plain(0), Follows(Alter))], &[]),
    call(SYS_lchown, &[(Plain(0), KeepsLink(Alter))], &[]),
    call(SYS_utime, &[(Plain(0), Follows(Alter))], &[In(1, Bytes(size_of::<utimbuf>()))]),
    call(SYS_utimes, &[(Plain(0), Follows(Alter))], &[In(1, TWO_TIMES)]),
    call(SYS_futimesat, &[(At(0), Follows(Alter))], &[In(2, TWO_TIMES)]),
];

/// These change the file behind their first argument, even if it is open only for reading. Calls that change its
/// content need a descriptor for writing, and so reach a private copy anyway.
pub const ON_DESCRIPTORS: [(i64, &[Data]); 4] =
    [(SYS_fchmod, &[]), (SYS_fchown, &[]), (SYS_fsetxattr, SET_ATTRIBUTE), (SYS_fremovexattr, &[Text(1)])];

/// What `chattr` asks of `ioctl`: `FS_IOC_SETFLAGS`, `FS_IOC_SETVERSION`, `FS_IOC_FSSETXATTR`, and
/// `FS_IOC_ENABLE_VERITY`.
pub const CHANGES_FLAGS: [u32; 4] = [FS_IOC_SETFLAGS as u32, FS_IOC_SETVERSION as u32, 0x401c_5820, 0x4080_6685];

/// `mseal`. What a later call does to files we cannot know, so it fails as on an older kernel.
pub const LAST_KNOWN: i64 = 462;

/// These would lead around the private copies. They fail with that `errno`, as in a container.
pub const REFUSED: [(i64, &str, i32); 12] = [
    (SYS_io_uring_setup, "io_uring", ENOSYS),
    (SYS_open_by_handle_at, "open_by_handle_at", EPERM),
    (SYS_chroot, "chroot", EPERM),
    (SYS_pivot_root, "pivot_root", EPERM),
    (SYS_mount, "mount", EPERM),
    (SYS_umount2, "umount", EPERM),
    (SYS_fsopen, "mount", EPERM),
    (SYS_fspick, "mount", EPERM),
    (SYS_move_mount, "mount", EPERM),
    (SYS_mount_setattr, "mount", EPERM),
    (SYS_swapon, "swapon", EPERM),
    (SYS_acct, "acct", EPERM),
];

pub const HIDE_FROM_TRACERS: Trap =
    Trap::When { call: SYS_prctl, argument: 0, mask: !0, value: PR_SET_DUMPABLE as u32 };

pub fn find(number: i64) -> Option<&'static Call> {
    CALLS.iter().chain(OLDER_CALLS).find(|call| call.number == number)
}

/// The calls that a workspace must hear of.
pub fn traps() -> impl Iterator<Item = Trap> {
    let named = CALLS.iter().chain(OLDER_CALLS).map(|call| call.number).filter(|&number| number != SYS_sendto);
    let always = named.chain(ON_DESCRIPTORS.map(|(call, _)| call)).chain(REFUSED.map(|(call, ..)| call));
    // `send` is `sendto` with an address of length 0.
    let addressed = (0..7).map(|bit| Trap::When { call: SYS_sendto, argument: 5, mask: 1 << bit, value: 1 << bit });
    let flags = CHANGES_FLAGS.map(|value| Trap::When { call: SYS_ioctl, argument: 1, mask: !0, value });
    let others = [Trap::Always(SYS_getcwd), HIDE_FROM_TRACERS, Trap::Above(LAST_KNOWN)];
    always.map(Trap::Always).chain(addressed).chain(flags).chain(others)
}
