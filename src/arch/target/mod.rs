//! What a file that is debugged tells of its architecture, which need not be that of this machine.
//!
//! Each architecture fills in one [`Architecture`], and has a line in `known.rs`. All are compiled on every host.

mod aarch64;
mod architecture;
mod arm;
pub mod convention;
mod encoding;
mod float;
mod instructions;
mod known;
mod others;
mod remote;
mod thread;
mod x86_64;

pub use architecture::{Architecture, SystemCallRegisters};
pub use arm::ThumbStatus;
pub use encoding::{Class, Decoded, Encoding};
pub use float::FloatLayout;
pub use instructions::{Abi, Callee, Code, Filling, InstructionSet, Slot, ThreadLocals, WORDS_TOLD_APART};
pub use known::{
    host, is_fixed_register, is_low_part, narrowest_vector, of_file, register_aliases, special_class,
    system_call_registers, takes_faults,
};
pub use remote::RemoteRegisters;
pub use thread::{Registers, Saved, TRACKED_REGISTERS, Thread, live_registers, read_word, word, words};
