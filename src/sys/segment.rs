//! System V shared memory.

/// It goes once no process has it attached. One that is gone already is no error.
pub fn remove(id: i32) {
    // SAFETY: `IPC_RMID` ignores the buffer.
    unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
}
