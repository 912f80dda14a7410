//! Makes a system call that another process asked for.

use nix::errno::Errno;

/// Gives the call's result, or minus its `errno`. Each buffer's address takes the place of the argument that it names.
///
/// The caller must give a buffer of the call's full size for every argument that is an address and not null.
pub fn make(number: i64, mut arguments: [u64; 6], buffers: &mut [(usize, Vec<u8>)]) -> i64 {
    for (argument, buffer) in buffers {
        arguments[*argument] = buffer.as_mut_ptr() as u64;
    }
    let [a, b, c, d, e, f] = arguments;
    // SAFETY: the kernel touches only the buffers, which outlive the call.
    Errno::result(unsafe { libc::syscall(number, a, b, c, d, e, f) }).unwrap_or_else(|errno| -(errno as i64))
}
