//! Calls on open files, pipes and queues of I/O.

use libc::{
    F_GETFD, F_GETFL, F_GETLK, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_SETFD, F_SETFL, F_SETLEASE, F_SETLK, F_SETLKW,
    FALLOC_FL_KEEP_SIZE, FICLONE, FICLONERANGE, FS_IOC_SETFLAGS, FS_IOC_SETVERSION, RWF_NOWAIT, TCGETS, TIOCGWINSZ,
};

use super::notation::*;
use crate::syscalls::{
    effect::{
        Bypass, Data,
        Offset::{self, *},
        Queue, SyncScope, Transfer,
    },
    file::Attribute::*,
};

const F_SETDELEG: i32 = 1040;
const FS_IOC_FSSETXATTR: i32 = libc::_IOW::<[u8; 28]>(b'X' as u32, 32) as i32;
const FS_IOC_ENABLE_VERITY: i32 = libc::_IOW::<[u8; 128]>(b'f' as u32, 133) as i32;

const READS_ARRAY: Effect = reads(1, Items(2, size_of::<libc::iovec>()));
const READS_VECTORS: Effect = Reads(Span::Vectors(1));
const FILLS_BUFFER: Effect = Transfers(Transfer::FromDevice(Data::Buffer(1)));
const FILLS_VECTORS: Effect = Transfers(Transfer::FromDevice(Data::Vectors(1)));
const WRITES_VECTORS: Effect = Transfers(Transfer::Write(Data::Vectors(1)));
const GETS_EVENTS: Effect = Transfers(Transfer::Events);
const SETS_FLAGS: &[Effect] = &[Alters(0, Flags), ANYTHING];
const LOCKS: &[Effect] = &[Leaves(FileLock), Locks(0), reads(2, size::<libc::flock>())];
const TESTS_LOCK: &[Effect] = &[Locks(0), reads(2, size::<libc::flock>())];
const CONTROLS: &[Effect] = &[Controls(0), ANYTHING];

const fn writes(descriptor: usize, offset: Offset) -> Effect {
    Writes { descriptor, offset, flags: None, may_block: false }
}

const fn copies(to: usize, length: usize, splice_flags: Option<usize>) -> Effect {
    Transfers(Transfer::Between { to, length, splice_flags })
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    call("read", &[ReadsFrom(0), FailsAfterStop, RECEIVES, FILLS_BUFFER]),
    call("pread64", &[ReadsFrom(0), FILLS_BUFFER]),
    call("readv", &[ReadsFrom(0), FailsAfterStop, RECEIVES, FILLS_VECTORS, READS_ARRAY]),
    call("preadv", &[ReadsFrom(0), FILLS_VECTORS, READS_ARRAY]),
    call("preadv2", &[ReadsFrom(0), FailsAfterStop, RECEIVES, FILLS_VECTORS, READS_ARRAY]),
    call("getdents", &[ReadsFrom(0)]),
    call("getdents64", &[ReadsFrom(0)]),
    call("lseek", &[]),
    call("readahead", &[]),
    call("fadvise64", &[]),
    call("cachestat", &[reads(1, Bytes(16))]),
    call("fstat", &[]),
    call("fstatfs", &[]),
    call("fgetxattr", &[text(1)]),
    call("flistxattr", &[]),

    call("write", &[
        writes(0, Position), reads(1, Given(2)), FailsAfterStop, SENDS, Transfers(Transfer::Write(Data::Buffer(1))),
    ]),
    call("pwrite64", &[writes(0, Argument(3)), reads(1, Given(2))]),
    call("writev", &[writes(0, Position), READS_VECTORS, FailsAfterStop, SENDS, WRITES_VECTORS]),
    call("pwritev", &[writes(0, Argument(3)), READS_VECTORS]),
    call("pwritev2", &[
        Writes { descriptor: 0, offset: Argument(3), flags: Some(5), may_block: false }, READS_VECTORS,
        FailsAfterStop, SENDS,
    ]).when(&[(masked(5, RWF_NOWAIT, 0), &[WRITES_VECTORS])]),
    call("sendfile", &[
        writes(0, Position), reads(2, WORD), FailsAfterStop, SENDS, gives_up(Receiving(1)), copies(0, 3, None),
        ReadsFrom(1),
    ]),
    call("copy_file_range", &[copies(2, 4, None), writes(2, Pointer(3)), reads(1, WORD), reads(3, WORD), ReadsFrom(0)]),
    // A pipe may hold the caller's own pages.
    call("splice", &[
        Writes { descriptor: 2, offset: Pointer(3), flags: None, may_block: true }, ANYTHING,
        FailsAfterStop, RECEIVES, gives_up(Sending(2)), copies(2, 4, Some(5)), ReadsFrom(0),
    ]),
    call("tee", &[ANYTHING]),
    call("vmsplice", &[ANYTHING]),
    call("ftruncate", &[Resizes(0)]),
    call("fallocate", &[]).when(&[(masked(1, !FALLOC_FL_KEEP_SIZE, 0), &[Resizes(0)])]).otherwise(&[Rewrites(0)]),

    call("fchmod", &[Alters(0, Mode)]),
    call("fchown", &[Alters(0, Owner)]),
    call("fsetxattr", &[Alters(0, Extended(1)), text(1), reads(2, Given(3))]),
    call("fremovexattr", &[Alters(0, ExtendedRemoved), text(1)]),

    call("fsync", &[Syncs(SyncScope::File(0))]),
    call("fdatasync", &[Syncs(SyncScope::Data(0))]),
    call("syncfs", &[Syncs(SyncScope::FileSystem(0))]),
    call("sync", &[Syncs(SyncScope::Everything)]),
    // It makes nothing durable.
    call("sync_file_range", &[]),

    call("close", &[Closes(0)]),
    call("close_range", &[]),
    call("dup", &[]),
    call("dup2", &[]),
    call("dup3", &[]),
    call("fchdir", &[SETTING]),
    call("flock", &[Leaves(FileLock), Locks(0)]),
    call("fcntl", &[]).when(&[
        (is(1, F_GETFD), &[]),
        (is(1, F_SETFD), &[]),
        (is(1, F_GETFL), &[]),
        (is(1, F_SETFL), &[]),
        (is(1, F_SETLK), LOCKS),
        (is(1, F_SETLKW), LOCKS),
        (is(1, F_OFD_SETLK), LOCKS),
        (is(1, F_OFD_SETLKW), LOCKS),
        (is(1, F_GETLK), TESTS_LOCK),
        (is(1, F_OFD_GETLK), TESTS_LOCK),
        (is(1, F_SETLEASE), &[Leaves(FileLock), Locks(0)]),
        (is(1, F_SETDELEG), &[Leaves(FileLock), Locks(0), ANYTHING]),
    ]).otherwise(&[ANYTHING]),
    call("ioctl", &[]).when(&[
        (is(1, TCGETS as i32), &[]),
        (is(1, TIOCGWINSZ as i32), &[]),
        (is(1, FICLONE as i32), &[Rewrites(0), ANYTHING]),
        (is(1, FICLONERANGE as i32), &[Rewrites(0), ANYTHING]),
        (is(1, FS_IOC_SETFLAGS as i32), SETS_FLAGS),
        (is(1, FS_IOC_SETVERSION as i32), SETS_FLAGS),
        (is(1, FS_IOC_FSSETXATTR), SETS_FLAGS),
        (is(1, FS_IOC_ENABLE_VERITY), SETS_FLAGS),
        // The second byte is the request's type. These are all types but 0 and the terminals' 0x54.
        (has(1, 0xab00), CONTROLS),
        (masked(1, 0xff00, 0x0400), CONTROLS),
        (masked(1, 0xfb00, 0x1000), CONTROLS),
        (masked(1, 0xfb00, 0x4000), CONTROLS),
        (masked(1, 0xff00, 0x5000), CONTROLS),
    ]).otherwise(&[ANYTHING]),

    call("pipe", &[Leaves(Channel)]),
    call("pipe2", &[Leaves(Channel)]),
    call("eventfd", &[Leaves(Channel)]),
    call("eventfd2", &[Leaves(Channel)]),
    call("inotify_init", &[Leaves(Channel)]),
    call("inotify_init1", &[Leaves(Channel)]),
    call("inotify_rm_watch", &[]),
    call("fanotify_init", &[Leaves(Handle)]),

    call("poll", &[reads(0, Items(1, size_of::<libc::pollfd>()))]),
    call("ppoll", &[SwapsSignalMask, reads(0, Items(1, size_of::<libc::pollfd>())), reads(2, TIME), reads(3, WORD)]),
    call("select", &[ANYTHING]),
    call("pselect6", &[SwapsSignalMask, ANYTHING]),
    call("epoll_create", &[AllowsTimeouts, Leaves(Channel)]),
    call("epoll_create1", &[AllowsTimeouts, Leaves(Channel)]),
    call("epoll_ctl", &[reads(3, size::<libc::epoll_event>())]),
    call("epoll_wait", &[TimesOut(Milliseconds(3), 0), FailsAfterStop]),
    call("epoll_pwait", &[TimesOut(Milliseconds(3), 0), SwapsSignalMask, FailsAfterStop, reads(4, WORD)]),
    call("epoll_pwait2", &[TimesOut(Time(3), 0), SwapsSignalMask, FailsAfterStop, reads(3, TIME), reads(4, WORD)]),

    call("io_setup", &[AllowsTimeouts, Leaves(AsynchronousIo), ANYTHING]),
    call("io_submit", &[Submits(Queue::Aio), ANYTHING]),
    call("io_getevents", &[TimesOut(Time(4), 0), GETS_EVENTS, FailsAfterStop, ANYTHING]),
    call("io_pgetevents", &[TimesOut(Time(4), 0), GETS_EVENTS, SwapsSignalMask, ANYTHING]),
    call("io_cancel", &[ANYTHING]),
    call("io_destroy", &[ANYTHING]),
    // A kernel thread may poll the ring from then on.
    call("io_uring_setup", &[Leaves(AsynchronousIo), Submits(Queue::IoUring), Bypasses(Bypass::IoUring), ANYTHING]),
    call("io_uring_enter", &[FailsAfterStop, SwapsSignalMask, Submits(Queue::IoUring), ANYTHING]),
    call("io_uring_register", &[ANYTHING]),
];
