//! The allow-list of calls that may follow a landmark: those whose results follow from what is compared there.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use libc::*;
use procfs::process::{MMapPath, MemoryMap};

use crate::{
    arch::Registers,
    dwarf::AddressSpace,
    engine::native::golden_trace::Homes,
    syscalls::Call,
    tracer::{Memory, SyscallRegisters, Tid},
    workspace::Workspace,
};

/// It asks for a stream's status, and looks only at the file's type and block size.
const STREAM_SETUP: &str = "_IO_file_doallocate";

pub struct Caller<'a> {
    pub workspace: &'a Workspace,
    pub tid: Tid,
    pub memory: &'a Memory,
    pub homes: Homes,
    pub mappings: &'a [MemoryMap],
}

/// At the call's return.
pub fn is_settled(caller: &Caller, call: &Call, registers: &Registers) -> bool {
    let [first, second, third, fourth, fifth, _] = call.arguments;
    let is_plain = |descriptor| file(caller, descriptor).is_some_and(|path| is_plain_file(caller, &path));
    let is_private = |descriptor| file(caller, descriptor).is_some_and(|path| caller.workspace.holds(&path));
    match call.number {
        libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_pread64
        | libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_pwrite64
        | libc::SYS_lseek
        | libc::SYS_ftruncate
        | libc::SYS_fsync
        | libc::SYS_fdatasync
        | libc::SYS_fadvise64 => is_plain(first),
        // What a private file held before was compared only if it was open.
        libc::SYS_openat => match registers.result() {
            ..0 => registers.result() == -i64::from(ENOENT),
            opened => is_plain(opened as u64) && (!is_private(opened as u64) || third as i32 & O_TRUNC != 0),
        },
        libc::SYS_fstat | libc::SYS_newfstatat => {
            is_plain(first)
                && calling_function(caller.tid, caller.memory, registers).is_some_and(|name| name == STREAM_SETUP)
        }
        libc::SYS_ioctl => [TCGETS, TIOCGWINSZ].map(u64::from).contains(&second) && is_plain(first),
        libc::SYS_fcntl => [F_GETFD, F_SETFD, F_GETFL, F_SETFL].contains(&(second as i32)),
        libc::SYS_mmap if fourth as i32 & MAP_ANONYMOUS == 0 => is_plain(fifth) && !is_private(fifth),
        libc::SYS_mmap => fourth as i32 & MAP_SHARED == 0,
        libc::SYS_madvise => [MADV_DONTNEED, MADV_SEQUENTIAL, MADV_WILLNEED, MADV_HUGEPAGE].contains(&(third as i32)),
        // The mappings show the end of the heap only to the page, but they show that there is none yet.
        libc::SYS_brk => first != 0 || caller.mappings.iter().all(|map| map.pathname != MMapPath::Heap),
        libc::SYS_futex => second as i32 == FUTEX_WAKE | FUTEX_PRIVATE_FLAG,
        libc::SYS_rt_sigaction => third == 0,
        libc::SYS_sigaltstack => second == 0,
        libc::SYS_getrandom => caller.homes.is_allocator_key(first),
        libc::SYS_close
        | libc::SYS_munmap
        | libc::SYS_mremap
        | libc::SYS_mprotect
        | libc::SYS_rt_sigprocmask
        | libc::SYS_getuid
        | libc::SYS_geteuid
        | libc::SYS_getgid
        | libc::SYS_getegid => true,
        _ => false,
    }
}

/// For a call that is not settled.
pub fn draws_random_numbers(caller: &Caller, call: &Call) -> bool {
    let is_source = |path: PathBuf| ["/dev/random", "/dev/urandom"].map(Path::new).contains(&path.as_path());
    call.number == libc::SYS_getrandom
        || (call.number == libc::SYS_read && file(caller, call.arguments[0]).is_some_and(is_source))
}

/// The bytes that a settled call has certainly stored.
pub fn stored(call: &Call, result: i64) -> Option<Range<u64>> {
    let length = u64::try_from(result).ok()?;
    let (at, length) = match call.number {
        libc::SYS_read | libc::SYS_pread64 => (1, length),
        libc::SYS_getrandom => (0, length),
        libc::SYS_fstat => (1, size_of::<stat>() as u64),
        libc::SYS_newfstatat => (2, size_of::<stat>() as u64),
        _ => return None,
    };
    Some(call.arguments[at]..call.arguments[at] + length)
}

fn file(caller: &Caller, descriptor: u64) -> Option<PathBuf> {
    fs::read_link(caller.tid.proc(format_args!("fd/{}", descriptor as i32))).ok()
}

/// Private, or pinned.
fn is_plain_file(caller: &Caller, path: &Path) -> bool {
    let workspace = caller.workspace;
    path == Path::new("/dev/null") || (path.is_file() && (workspace.holds(path) || !workspace.stays_real(path)))
}

/// At a call's return: the function that has called the C library's wrapper, which has no frame.
pub fn calling_function(tid: Tid, memory: &Memory, registers: &Registers) -> Option<String> {
    let [address] = memory.words(registers.sp()).ok()?;
    let loaded = AddressSpace::of_process(tid.0, false).ok()?.module_at(address)?;
    Some(loaded.module.symbol_at(address.wrapping_sub(loaded.bias))?.0)
}
