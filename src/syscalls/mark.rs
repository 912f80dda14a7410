//! The calls by which a program tells carolfi of its windows and buffers. `include/carolfi.h` and
//! `python/carolfi/` make them. Each is a `prctl` that the kernel refuses, so it does nothing outside a campaign.

use super::{
    call::Call,
    effect::{Effect, MARK},
};

/// Far from those that programs use.
const RELEASE: u64 = 1 << 16;

/// The numbers are addresses in the caller's memory, and a length in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    /// Its success shows that there is a campaign.
    Present,
    WindowBegin,
    WindowEnd,
    Expose {
        name: u64,
        description: u64,
        length: u64,
    },
    Withdraw {
        name: u64,
    },
    /// Made by code that carolfi has put into the program, for bytes that are about to be freed.
    Release {
        start: u64,
        length: u64,
    },
    /// Of a later version.
    Unknown,
}

impl Mark {
    /// The number of the call for [`Self::Release`], and the arguments before its own.
    pub const RELEASE_CALL: (i64, [u64; 2]) = (libc::SYS_prctl, [MARK as u64, RELEASE]);

    pub fn of(call: &Call) -> Option<Self> {
        let [_, operation, name, description, length, _] = call.arguments;
        call.has(Effect::Marks).then_some(match operation {
            0 => Self::Present,
            1 => Self::WindowBegin,
            2 => Self::WindowEnd,
            3 => Self::Expose { name, description, length },
            4 => Self::Withdraw { name },
            RELEASE => Self::Release { start: name, length: description },
            _ => Self::Unknown,
        })
    }
}
