//! Which system calls stop for a supervisor. All others run at full speed.

use std::mem::offset_of;

use anyhow::{Result, ensure};
use libc::*;

/// The kernel's `AUDIT_ARCH_` number for our own calling convention.
#[cfg(target_arch = "x86_64")]
pub const OWN_CONVENTION: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub const OWN_CONVENTION: u32 = 0xc000_00b7;
#[cfg(target_arch = "riscv64")]
pub const OWN_CONVENTION: u32 = 0xc000_00f3;
#[cfg(all(target_arch = "powerpc64", target_endian = "little"))]
pub const OWN_CONVENTION: u32 = 0xc000_0015;

/// In the upper half of the sixth argument, which no trapped call uses, it takes a call past [`Filter::notifying`].
pub const PASS: u32 = 0xca70_1f1d;

#[derive(Debug, Clone, Copy)]
pub enum Trap {
    Always(i64),
    /// When the low 32 bits of that argument, under the mask, have the value.
    When {
        call: i64,
        argument: u8,
        mask: u32,
        value: u32,
    },
    /// Every call with a higher number.
    Above(i64),
}

impl Trap {
    pub fn matches(self, number: i64, arguments: [u64; 6]) -> bool {
        match self {
            Self::Always(call) => call == number,
            Self::When { call, argument, mask, value } => {
                call == number && arguments[usize::from(argument)] as u32 & mask == value
            }
            Self::Above(call) => number as i32 > call as i32,
        }
    }
}

#[derive(Clone)]
pub struct Filter(pub Vec<sock_filter>);

impl Filter {
    /// For a tracer. A process under it is killed by `SIGSYS` if it makes a 32-bit call.
    pub fn new(traps: impl IntoIterator<Item = Trap>) -> Result<Self> {
        Self::compile(traps, &[answer(SECCOMP_RET_TRACE)], SECCOMP_RET_KILL_PROCESS)
    }

    /// For a listener, which also hears of every 32-bit call.
    pub fn notifying(traps: impl IntoIterator<Item = Trap>) -> Result<Self> {
        let upper_half = load(offset_of!(seccomp_data, args) + 5 * 8 + 4);
        let stop = [upper_half, only_if(BPF_JEQ, PASS, 1), answer(SECCOMP_RET_ALLOW), answer(SECCOMP_RET_USER_NOTIF)];
        Self::compile(traps, &stop, SECCOMP_RET_USER_NOTIF)
    }

    fn compile(traps: impl IntoIterator<Item = Trap>, stop: &[sock_filter], foreign: u32) -> Result<Self> {
        let number = load(offset_of!(seccomp_data, nr));
        let length = stop.len() as u8;
        let unless_own = sock_filter { jt: 1, ..only_if(BPF_JEQ, OWN_CONVENTION, 0) };
        let mut program = vec![load(offset_of!(seccomp_data, arch)), unless_own, answer(foreign), number];
        // A tracer skips a call by making its number negative.
        program.extend([only_if(BPF_JSET, 1 << 31, 1), answer(SECCOMP_RET_ALLOW)]);
        for trap in traps {
            match trap {
                Trap::Always(call) => program.push(only_if(BPF_JEQ, call as u32, length)),
                Trap::Above(call) => program.push(only_if(BPF_JGT, call as u32, length)),
                Trap::When { call, argument, mask, value } => program.extend([
                    only_if(BPF_JEQ, call as u32, length + 4),
                    load(offset_of!(seccomp_data, args) + 8 * usize::from(argument)),
                    instruction(BPF_ALU | BPF_AND | BPF_K, mask),
                    only_if(BPF_JEQ, value, length),
                ]),
            }
            program.extend(stop);
            program.extend(matches!(trap, Trap::When { .. }).then_some(number));
        }
        program.push(answer(SECCOMP_RET_ALLOW));
        ensure!(program.len() <= BPF_MAXINSNS as usize, "too many system calls are trapped");
        Ok(Self(program))
    }
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

fn answer(action: u32) -> sock_filter {
    instruction(BPF_RET | BPF_K, action)
}

/// Skips the next `length` instructions unless the test holds.
fn only_if(test: u32, value: u32, length: u8) -> sock_filter {
    sock_filter { jf: length, ..instruction(BPF_JMP | test | BPF_K, value) }
}
