//! Calls that name a file.

use libc::{AT_REMOVEDIR, AT_SYMLINK_FOLLOW, O_CREAT, O_TRUNC, O_WRONLY, RENAME_EXCHANGE};

use super::notation::*;
use crate::syscalls::{
    effect::Bypass,
    file::{
        Access::*,
        Attribute::*,
        Name::{At, Plain},
        OpenFlags::*,
        Use::*,
    },
};

const STAT: Size = size::<libc::stat>();
const IN_DONT_FOLLOW: i32 = libc::IN_DONT_FOLLOW as i32;
const FAN_MARK_DONT_FOLLOW: i32 = 4;
const OPEN_TREE_CLONE: i32 = 1;
const MOUNTS: Effect = Bypasses(Bypass::Mounts);

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    call("open", &[File(Plain(0), Opens(Argument(1))), NewMode(2)]),
    call("openat", &[File(At(0), Opens(Argument(2))), NewMode(3)]),
    call("openat2", &[File(At(0), Opens(How(2))), reads(2, Given(3))]),
    call("creat", &[File(Plain(0), Opens(Fixed(O_WRONLY | O_CREAT | O_TRUNC))), NewMode(1)]),
    call("truncate", &[File(Plain(0), Follows(Write { create: false, truncate: false }))]),

    call("stat", &[File(Plain(0), Follows(Look)), Stores(1, STAT)]),
    call("lstat", &[File(Plain(0), KeepsLink(Look)), Stores(1, STAT)]),
    call("newfstatat", &[File(At(0), Flagged(Look, 3)), Stores(2, STAT)]),
    // Its name on AArch64.
    call("fstatat", &[File(At(0), Flagged(Look, 3)), Stores(2, STAT)]),
    call("statx", &[File(At(0), Flagged(Look, 2)), Stores(4, Bytes(256))]),
    call("statfs", &[File(Plain(0), Follows(Reach)), Stores(1, size::<libc::statfs>())]),
    call("access", &[File(Plain(0), Follows(Look))]),
    call("faccessat", &[File(At(0), Follows(Look))]),
    call("faccessat2", &[File(At(0), Flagged(Look, 3))]),
    call("readlink", &[File(Plain(0), KeepsLink(Look)), Stores(1, Given(2))]),
    call("readlinkat", &[File(At(0), KeepsLink(Look)), Stores(2, Given(3))]),
    call("getxattr", &[File(Plain(0), Follows(Look)), text(1), Stores(2, Given(3))]),
    call("lgetxattr", &[File(Plain(0), KeepsLink(Look)), text(1), Stores(2, Given(3))]),
    call("getxattrat", &[File(At(0), Flagged(Look, 2)), ANYTHING]),
    call("listxattr", &[File(Plain(0), Follows(Look)), Stores(1, Given(2))]),
    call("llistxattr", &[File(Plain(0), KeepsLink(Look)), Stores(1, Given(2))]),
    call("listxattrat", &[File(At(0), Flagged(Look, 2)), Stores(3, Given(4))]),
    call("file_getattr", &[File(At(0), Flagged(Look, 4)), Stores(2, Items(3, 1))]),

    call("mkdir", &[File(Plain(0), KeepsLink(Create)), NewMode(1)]),
    call("mkdirat", &[File(At(0), KeepsLink(Create)), NewMode(2)]),
    call("mknod", &[File(Plain(0), KeepsLink(Create)), NewMode(1)]),
    call("mknodat", &[File(At(0), KeepsLink(Create)), NewMode(2)]),
    call("symlink", &[File(Plain(1), KeepsLink(Create)), text(0)]),
    call("symlinkat", &[File(At(1), KeepsLink(Create)), text(0)]),
    call("link", &[File(Plain(0), KeepsLink(Link)), File(Plain(1), KeepsLink(Create))]),
    call("linkat", &[File(At(0), LinksTo(4)), File(At(2), KeepsLink(Create))]),
    call("unlink", &[File(Plain(0), KeepsLink(Remove))]),
    call("unlinkat", &[File(At(0), Unless(Remove, 2, AT_REMOVEDIR, RemoveFolder))]),
    call("rmdir", &[File(Plain(0), KeepsLink(RemoveFolder))]),
    call("rename", &[File(Plain(0), KeepsLink(Rename)), File(Plain(1), KeepsLink(Replace))]),
    call("renameat", &[File(At(0), KeepsLink(Rename)), File(At(2), KeepsLink(Replace))]),
    call("renameat2", &[File(At(0), KeepsLink(Rename)), File(At(2), Unless(Replace, 4, RENAME_EXCHANGE as _, Rename))]),

    call("chmod", &[File(Plain(0), Follows(Alter(Mode)))]),
    call("fchmodat", &[File(At(0), Follows(Alter(Mode)))]),
    call("fchmodat2", &[File(At(0), Flagged(Alter(Mode), 3))]),
    call("chown", &[File(Plain(0), Follows(Alter(Owner)))]),
    call("lchown", &[File(Plain(0), KeepsLink(Alter(Owner)))]),
    call("fchownat", &[File(At(0), Flagged(Alter(Owner), 4))]),
    call("utime", &[File(Plain(0), Follows(Alter(Times))), reads(1, size::<libc::utimbuf>())]),
    call("utimes", &[File(Plain(0), Follows(Alter(Times))), reads(1, TWO_TIMES)]),
    call("futimesat", &[File(At(0), Follows(Alter(Times))), reads(2, TWO_TIMES)]),
    call("utimensat", &[File(At(0), Flagged(Alter(Times), 3)), reads(2, TWO_TIMES)]),
    call("setxattr", &[File(Plain(0), Follows(Alter(Extended(1)))), text(1), reads(2, Given(3))]),
    call("lsetxattr", &[File(Plain(0), KeepsLink(Alter(Extended(1)))), text(1), reads(2, Given(3))]),
    call("setxattrat", &[File(At(0), Flagged(Alter(Extended(3)), 2)), ANYTHING]),
    call("removexattr", &[File(Plain(0), Follows(Alter(ExtendedRemoved))), text(1)]),
    call("lremovexattr", &[File(Plain(0), KeepsLink(Alter(ExtendedRemoved))), text(1)]),
    call("removexattrat", &[File(At(0), Flagged(Alter(ExtendedRemoved), 2)), text(3)]),
    call("file_setattr", &[File(At(0), Flagged(Alter(Flags), 4)), reads(2, Given(3))]),

    call("getcwd", &[TellsWorkingDirectory]),
    call("chdir", &[File(Plain(0), Follows(Reach)), NeedsCaller, SETTING]),
    call("execve", &[File(Plain(0), Follows(Execute)), NeedsCaller, ANYTHING]),
    call("execveat", &[File(At(0), Flagged(Execute, 4)), NeedsCaller, ANYTHING]),
    call("uselib", &[File(Plain(0), Follows(Execute)), NeedsCaller, ANYTHING]),
    call("inotify_add_watch", &[NeedsCaller]).when(&[
        (masked(2, IN_DONT_FOLLOW, 0), &[File(Plain(1), Follows(Reach))]),
        (has(2, IN_DONT_FOLLOW), &[File(Plain(1), KeepsLink(Reach))]),
    ]),
    call("fanotify_mark", &[NeedsCaller]).when(&[
        (masked(1, FAN_MARK_DONT_FOLLOW, 0), &[File(At(3), Follows(Reach))]),
        (has(1, FAN_MARK_DONT_FOLLOW), &[File(At(3), KeepsLink(Reach))]),
    ]),
    call("name_to_handle_at", &[ANYTHING]).when(&[
        (masked(4, AT_SYMLINK_FOLLOW, 0), &[File(At(0), KeepsLink(Look))]),
        (has(4, AT_SYMLINK_FOLLOW), &[File(At(0), Follows(Look))]),
    ]),
    // A clone is a new mount, and attributes, whose size is the last argument, change one.
    call("open_tree", &[File(At(0), Flagged(Reach, 2)), NeedsCaller, Leaves(Handle)])
        .when(&[(has(2, OPEN_TREE_CLONE), &[MOUNTS])]),
    call("open_tree_attr", &[File(At(0), Flagged(Reach, 2)), NeedsCaller, Leaves(Handle), ANYTHING])
        .when(&[(has(2, OPEN_TREE_CLONE), &[MOUNTS]), (has(4, !0), &[MOUNTS])]),

    call("open_by_handle_at", &[Bypasses(Bypass::Handle), ANYTHING]),
    call("swapon", &[Bypasses(Bypass::KernelWriter), text(0), Leaves(SystemWide)]),
    call("acct", &[Bypasses(Bypass::KernelWriter), text(0), Leaves(SystemWide)]),
    call("chroot", &[MOUNTS, text(0), SETTING]),
    call("pivot_root", &[MOUNTS, text(0), text(1), Leaves(SystemWide)]),
    call("mount", &[MOUNTS, ANYTHING, Leaves(SystemWide)]),
    call("umount2", &[MOUNTS, text(0), Leaves(SystemWide)]),
    call("move_mount", &[MOUNTS, text(1), text(3), Leaves(SystemWide)]),
    call("mount_setattr", &[MOUNTS, text(1), reads(3, Given(4)), Leaves(SystemWide)]),
    call("fsopen", &[MOUNTS, text(0), Leaves(Handle)]),
    call("fspick", &[MOUNTS, text(1), Leaves(Handle)]),
    // These two need a descriptor from the last two.
    call("fsconfig", &[ANYTHING]),
    call("fsmount", &[Leaves(Handle)]),
];
