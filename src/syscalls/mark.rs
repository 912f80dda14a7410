//! The calls by which a program tells carolfi of its windows and buffers. `include/carolfi.h` and
//! `python/carolfi/` make them. Each is a `prctl` that the kernel refuses, so it does nothing outside a campaign.

use super::{call::Call, effect::Effect};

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
    /// Of a later version.
    Unknown,
}

impl Mark {
    pub fn of(call: &Call) -> Option<Self> {
        let [_, operation, name, description, length, _] = call.arguments;
        call.has(Effect::Marks).then_some(match operation {
            0 => Self::Present,
            1 => Self::WindowBegin,
            2 => Self::WindowEnd,
            3 => Self::Expose { name, description, length },
            4 => Self::Withdraw { name },
            _ => Self::Unknown,
        })
    }
}
