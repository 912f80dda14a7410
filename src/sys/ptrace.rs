//! The ptrace requests that `nix` lacks, or that it cannot make with a real-time signal.

use std::ptr::null_mut;

use libc::{c_int, c_void, pid_t};
use nix::{Result, errno::Errno};

/// The ways to set a tracee going, or to stop it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Control {
    Continue = 7,
    Step = 9,
    Detach = 17,
    /// Until the next entry to or exit from a system call.
    ToSyscall = 24,
    Interrupt = 0x4207,
    Listen = 0x4208,
}

/// # Safety
/// `data` must be valid for whatever the kernel reads or writes there for this request.
unsafe fn request(request: u32, tid: pid_t, address: usize, data: *mut c_void) -> Result<()> {
    // SAFETY: the caller vouches for `data`; no request made here takes `address` as a pointer.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, u64::from(request), i64::from(tid), address, data) })
        .map(drop)
}

pub fn control(how: Control, tid: pid_t, signal: c_int) -> Result<()> {
    // SAFETY: these requests take `data` as a number.
    unsafe { request(how as u32, tid, 0, null_mut::<c_void>().wrapping_byte_add(signal as usize)) }
}

/// The registers that an ELF note of this type holds, in at most so many bytes.
pub fn register_set(tid: pid_t, note: usize, most: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; most];
    let mut span = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    // SAFETY: the kernel writes at most `iov_len` bytes into `bytes`, and the length into `span`.
    unsafe { request(0x4204, tid, note, (&raw mut span).cast()) }?;
    bytes.truncate(span.iov_len);
    Ok(bytes)
}

pub fn set_register_set(tid: pid_t, note: usize, bytes: &[u8]) -> Result<()> {
    let mut span = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    // SAFETY: the kernel only reads `bytes`.
    unsafe { request(0x4205, tid, note, (&raw mut span).cast()) }
}

pub fn signal_mask(tid: pid_t) -> Result<u64> {
    let mut mask = 0u64;
    // SAFETY: the kernel writes the eight bytes of `mask`.
    unsafe { request(0x420a, tid, size_of_val(&mask), (&raw mut mask).cast()) }.map(|()| mask)
}

pub fn set_signal_mask(tid: pid_t, mut mask: u64) -> Result<()> {
    // SAFETY: the kernel reads the eight bytes of `mask`.
    unsafe { request(0x420b, tid, size_of_val(&mask), (&raw mut mask).cast()) }
}

/// A thread's registration for restartable sequences.
#[derive(Debug, Clone, Copy, Default)]
#[repr(C)]
pub struct Rseq {
    pub address: u64,
    pub size: u32,
    pub signature: u32,
    flags_and_padding: u64,
}

/// `None` if the thread has none. Before Linux 5.13 it always is, so ask `tracer::host` for `RseqAreas` first.
pub fn rseq(tid: pid_t) -> Option<Rseq> {
    let mut rseq = Rseq::default();
    // SAFETY: the kernel writes at most the size that it is given.
    unsafe { request(0x420f, tid, size_of::<Rseq>(), (&raw mut rseq).cast()) }.ok()?;
    (rseq.address != 0).then_some(rseq)
}

/// The raw status of one of this thread's tracees (`-1` for any), or `None` if `block` is off and there is none yet.
pub fn wait(tid: pid_t, block: bool) -> Result<Option<(pid_t, c_int)>> {
    let mut status = 0;
    let flags = libc::__WALL | libc::__WNOTHREAD | if block { 0 } else { libc::WNOHANG };
    // SAFETY: the kernel writes only `status`.
    let tid = Errno::result(unsafe { libc::waitpid(tid, &mut status, flags) })?;
    Ok((tid != 0).then_some((tid, status)))
}
