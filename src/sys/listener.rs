//! Seccomp's user notification: we hear of a child's calls without being its tracer.

use std::{
    io,
    mem::zeroed,
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd},
        unix::net::UnixStream,
    },
};

use libc::*;
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::prctl,
};

/// In the upper half of the sixth argument, which no trapped call uses, it takes a call past a listener's filter.
pub const EXEMPT: u32 = 0xca70_1f1d;

/// Linux 6.6 and later then run the listener on the caller's core, and the other way round.
const WAKE_ON_SAME_CORE: c_ulong = 1;

/// A control message that carries one descriptor.
#[repr(C)]
struct Rights {
    header: cmsghdr,
    descriptor: RawFd,
}

/// Makes a call to `sendmsg` or `recvmsg` with one byte and those rights.
fn transfer(rights: &mut Rights, call: impl FnOnce(&mut msghdr) -> isize) -> nix::Result<isize> {
    let mut byte = 0u8;
    let mut span = iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    // SAFETY: all zeros is an empty message.
    let mut message: msghdr = unsafe { zeroed() };
    message.msg_iov = &raw mut span;
    message.msg_iovlen = 1;
    message.msg_control = (&raw mut *rights).cast();
    message.msg_controllen = size_of::<Rights>() as _;
    Errno::result(call(&mut message))
}

fn rights(descriptor: RawFd) -> Rights {
    // SAFETY: all zeros is a valid header.
    let mut header: cmsghdr = unsafe { zeroed() };
    header.cmsg_len = (size_of::<cmsghdr>() + size_of::<RawFd>()) as _;
    header.cmsg_level = SOL_SOCKET;
    header.cmsg_type = SCM_RIGHTS;
    Rights { header, descriptor }
}

/// For a child before its `exec`: puts it under the filter, and sends the listener. It neither allocates nor locks.
pub(super) fn install(filter: &[sock_filter], to: &UnixStream) -> nix::Result<()> {
    prctl::set_no_new_privs()?;
    let program = sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // Without the last, a signal would restart a call that we have made already.
    let flags =
        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel only reads the program.
    let listener = Errno::result(unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &raw const program) })?;
    // SAFETY: the kernel only reads the message. `exec` closes the child's copy of the listener.
    let send = |message: &mut msghdr| unsafe {
        syscall(SYS_sendmsg, to.as_raw_fd(), message, MSG_NOSIGNAL, 0, 0, u64::from(EXEMPT) << 32) as isize
    };
    transfer(&mut rights(listener as RawFd), send).map(drop)
}

pub struct Listener(OwnedFd);

/// A call whose thread waits for our reply.
pub type Request = seccomp_notif;

impl Listener {
    /// `None` if the child never got as far as its filter.
    pub fn receive(from: &UnixStream) -> Option<Self> {
        let mut rights = rights(-1);
        // SAFETY: the kernel writes no more than the message's lengths allow.
        let receive = |message: &mut msghdr| unsafe { recvmsg(from.as_raw_fd(), message, MSG_CMSG_CLOEXEC) };
        while transfer(&mut rights, receive) == Err(Errno::EINTR) {}
        // SAFETY: the kernel has just made the descriptor, and the request takes a number.
        (rights.descriptor >= 0).then(|| unsafe {
            ioctl(rights.descriptor, SECCOMP_IOCTL_NOTIF_SET_FLAGS, WAKE_ON_SAME_CORE);
            Self(OwnedFd::from_raw_fd(rights.descriptor))
        })
    }

    /// `None` once no process is left under the filter.
    pub fn next_request(&self) -> io::Result<Option<Request>> {
        loop {
            let mut polled = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
            // SAFETY: all zeros is what the kernel wants to be given.
            let mut request: Request = unsafe { zeroed() };
            let received = match poll(&mut polled, PollTimeout::NONE) {
                Ok(_) if polled[0].revents().is_some_and(|events| events.contains(PollFlags::POLLHUP)) => {
                    return Ok(None);
                }
                // SAFETY: the request has the size that the command names.
                polled => polled.and_then(|_| unsafe { self.control(SECCOMP_IOCTL_NOTIF_RECV, &mut request) }),
            };
            match received {
                Ok(_) => return Ok(Some(request)),
                Err(Errno::EINTR | Errno::ENOENT) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
    }

    /// False if its thread has died.
    pub fn is_waiting(&self, request: &Request) -> bool {
        // SAFETY: the command reads one id.
        unsafe { self.control(SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { request.id }) }.is_ok()
    }

    /// Gives the call this result, or minus its `errno`. With `None` the kernel makes the call as it is.
    pub fn reply(&self, request: &Request, result: Option<i64>) {
        let flags = if result.is_none() { SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
        let result = result.unwrap_or(0);
        let mut reply = seccomp_notif_resp { id: request.id, val: result.max(0), error: result.min(0) as i32, flags };
        // SAFETY: the reply has the size that the command names. It fails only if the thread has died.
        let _ = unsafe { self.control(SECCOMP_IOCTL_NOTIF_SEND, &mut reply) };
    }

    /// Moves our descriptor into the waiting process, and gives its number there, or minus an `errno`.
    pub fn hand_over(&self, request: &Request, descriptor: OwnedFd, close_on_exec: bool) -> i64 {
        let srcfd = descriptor.as_raw_fd() as u32;
        let newfd_flags = if close_on_exec { O_CLOEXEC as u32 } else { 0 };
        let mut order = seccomp_notif_addfd { id: request.id, flags: 0, srcfd, newfd: 0, newfd_flags };
        // SAFETY: the order has the size that the command names.
        unsafe { self.control(SECCOMP_IOCTL_NOTIF_ADDFD, &mut order) }.map_or_else(|errno| -(errno as i64), i64::from)
    }

    /// # Safety
    /// `T` must be the type that the command takes.
    unsafe fn control<T>(&self, command: Ioctl, argument: &mut T) -> nix::Result<c_int> {
        // SAFETY: the caller vouches for the type.
        Errno::result(unsafe { ioctl(self.0.as_raw_fd(), command, &raw mut *argument) })
    }
}
