//! Code to stand in for the vDSO's clock functions.

use super::instruction::{RETURN, SYSCALL};

pub fn clock_stubs() -> Vec<(&'static str, Vec<u8>)> {
    // mov eax, call; syscall; ret
    let stub = |call: i64| [&[0xb8][..], &(call as u32).to_le_bytes(), SYSCALL, &[RETURN]].concat();
    vec![
        ("__vdso_clock_gettime", stub(libc::SYS_clock_gettime)),
        ("__vdso_gettimeofday", stub(libc::SYS_gettimeofday)),
        ("__vdso_time", stub(libc::SYS_time)),
    ]
}
