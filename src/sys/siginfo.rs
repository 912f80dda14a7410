//! What the kernel tells of a signal in a `siginfo_t`.

use libc::{SI_QUEUE, SI_TKILL, SI_USER, SYS_ptrace, c_int, pid_t, ptrace_peeksiginfo_args, siginfo_t};
use nix::errno::Errno;

const PEEKSIGINFO: u32 = 0x4209;

/// The process that sent the signal, if one did. It is 0 for one in an outer namespace.
pub fn sender(info: &siginfo_t) -> Option<pid_t> {
    // SAFETY: these codes select the variant that begins with the sender's id.
    [SI_USER, SI_QUEUE, SI_TKILL].contains(&info.si_code).then(|| unsafe { info.si_pid() })
}

/// Whether the signal is queued for this stopped tracee itself, as opposed to its process.
pub fn is_queued(tid: pid_t, signal: c_int) -> nix::Result<bool> {
    for off in 0.. {
        let request = ptrace_peeksiginfo_args { off, flags: 0, nr: 1 };
        let mut words = [0 as c_int; size_of::<siginfo_t>() / size_of::<c_int>()];
        let peek = i64::from(PEEKSIGINFO);
        // SAFETY: the kernel reads the request, and writes one `siginfo_t`, which begins with the signal's number.
        let found = unsafe { libc::syscall(SYS_ptrace, peek, i64::from(tid), &raw const request, &raw mut words) };
        if Errno::result(found)? == 0 {
            break;
        }
        if words[0] == signal {
            return Ok(true);
        }
    }
    Ok(false)
}
