//! Code to stand in for the vDSO's clock functions.

use super::instruction::{RETURN, SYSCALL};

pub fn clock_stubs(seconds_ahead: Option<u32>) -> Vec<(&'static str, Vec<u8>)> {
    let stub = |call: i64, add: &[u8], then: &[u8]| {
        let adjustment = seconds_ahead.map(|seconds| [add, &seconds.to_le_bytes(), then].concat());
        // mov eax, call; syscall; …; ret
        [&[0xb8][..], &(call as u32).to_le_bytes(), SYSCALL, &adjustment.unwrap_or_default(), &[RETURN]].concat()
    };
    vec![
        // add qword [rsi], seconds
        ("__vdso_clock_gettime", stub(libc::SYS_clock_gettime, &[0x48, 0x81, 0x06], &[])),
        // add qword [rdi], seconds
        ("__vdso_gettimeofday", stub(libc::SYS_gettimeofday, &[0x48, 0x81, 0x07], &[])),
        // add rax, seconds; test rdi, rdi; jz out; mov [rdi], rax; out:
        ("__vdso_time", stub(libc::SYS_time, &[0x48, 0x05], &[0x48, 0x85, 0xff, 0x74, 0x03, 0x48, 0x89, 0x07])),
    ]
}
