//! What a system call reads of the program's memory. Watchpoints do not see the kernel's accesses.

use libc::*;

use crate::tracer::{Memory, Watchpoint};

/// They take no memory, or only write to it.
const READ_NOTHING: &[i64] = &[
    SYS_read,
    SYS_pread64,
    SYS_close,
    SYS_lseek,
    SYS_fstat,
    SYS_ftruncate,
    SYS_fsync,
    SYS_fdatasync,
    SYS_fadvise64,
    SYS_dup,
    SYS_dup2,
    SYS_dup3,
    SYS_getdents64,
    SYS_getcwd,
    SYS_brk,
    SYS_mmap,
    SYS_munmap,
    SYS_mprotect,
    SYS_madvise,
    SYS_getpid,
    SYS_getppid,
    SYS_gettid,
    SYS_getuid,
    SYS_geteuid,
    SYS_getgid,
    SYS_getegid,
    SYS_getrandom,
    SYS_getrusage,
    SYS_times,
    SYS_time,
    SYS_gettimeofday,
    SYS_clock_gettime,
    SYS_clock_getres,
    SYS_uname,
    SYS_sysinfo,
    SYS_sched_yield,
    SYS_sched_getaffinity,
    SYS_exit,
    SYS_exit_group,
];

const TIMESPEC: u64 = size_of::<timespec>() as u64;

/// `None` for a call that we do not know, such as one that starts a thread or a process.
#[allow(non_upper_case_globals, reason = "libc names the calls")]
pub fn may_read(memory: &Memory, call: i64, arguments: [u64; 6], point: Watchpoint) -> Option<bool> {
    let span =
        |start: u64, length: u64| point.address < start.saturating_add(length) && start < point.address + point.length;
    let buffer = |index: usize, length: u64| span(arguments[index], length);
    let path = |index: usize| {
        let length = memory.path(arguments[index]).map_or(PATH_MAX as usize, |path| path.as_os_str().len() + 1);
        buffer(index, length as u64)
    };
    let vectors =
        || (0..arguments[2].min(UIO_MAXIOV as u64)).map(|index| memory.words(arguments[1].wrapping_add(16 * index)));
    Some(match call {
        SYS_write | SYS_pwrite64 => buffer(1, arguments[2]),
        SYS_readv | SYS_preadv => buffer(1, arguments[2].saturating_mul(16)),
        SYS_writev | SYS_pwritev => {
            buffer(1, arguments[2].saturating_mul(16))
                || vectors().any(|vector| vector.map_or(true, |[start, length]| span(start, length)))
        }
        SYS_open | SYS_creat | SYS_stat | SYS_lstat | SYS_access | SYS_readlink | SYS_unlink | SYS_mkdir => path(0),
        SYS_openat | SYS_newfstatat | SYS_statx | SYS_faccessat | SYS_faccessat2 | SYS_unlinkat | SYS_mkdirat => {
            path(1)
        }
        SYS_rename => path(0) || path(1),
        SYS_futex => buffer(0, 4) || buffer(3, TIMESPEC) || buffer(4, 4),
        SYS_rseq | SYS_set_robust_list => buffer(0, arguments[1]),
        SYS_nanosleep => buffer(0, TIMESPEC),
        SYS_clock_nanosleep => buffer(2, TIMESPEC),
        SYS_rt_sigprocmask => buffer(1, 8),
        SYS_rt_sigaction => buffer(1, 32),
        SYS_sigaltstack => buffer(0, 24),
        SYS_prlimit64 => buffer(2, 16),
        // It carries the bytes to where no watchpoint is.
        SYS_mremap => buffer(0, arguments[1].saturating_add(4095)),
        SYS_ioctl => ![TCGETS, TIOCGWINSZ].contains(&arguments[1]),
        SYS_fcntl => ![F_GETFD, F_SETFD, F_GETFL, F_SETFL].contains(&(arguments[1] as i32)),
        // Watchpoints do not see instructions being fetched.
        SYS_mmap | SYS_mprotect if arguments[2] as i32 & PROT_EXEC != 0 => return None,
        _ if READ_NOTHING.contains(&call) => false,
        _ => return None,
    })
}
