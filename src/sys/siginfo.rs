//! The fields of a `siginfo_t` that lie in its union.

use libc::{SI_QUEUE, SI_TKILL, SI_USER, pid_t, siginfo_t};

/// The process that sent the signal, if one did. It is 0 for one in an outer namespace.
pub fn sender(info: &siginfo_t) -> Option<pid_t> {
    // SAFETY: these codes select the variant that begins with the sender's id.
    [SI_USER, SI_QUEUE, SI_TKILL].contains(&info.si_code).then(|| unsafe { info.si_pid() })
}
