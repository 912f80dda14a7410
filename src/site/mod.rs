//! Picks what to corrupt. Every random choice is made here, for both engines.

mod bits;
mod buffer;
mod census;
mod criteria;
mod describe;
mod exposed;
mod filter;
mod inlined;
mod instruction;
mod kept_bits;
mod launchers;
mod mask;
mod memory;
mod names;
mod naming;
mod offer;
mod pick;
mod processes;
mod ranges;
mod register;
mod scalars;
mod selector;
mod split_rng;
mod stopped;
mod swept_code;
mod unseen;
mod variable;

pub use self::{
    buffer::{Buffer, Buffers},
    census::Census,
    describe::backtrace,
    launchers::{Purpose, is_launcher, is_mpi_command, is_mpi_daemon},
    mask::{Mask, Placed},
    names::{Names, Part, describes_system_libraries},
    processes::{Identity, ProcessFilter, name_ranks},
    ranges::{complement, overlaps},
    selector::{Choice, Selector},
    stopped::{
        Cell, Frame, Instruction, MemberFilter, NamedMemory, NamedRange, Operand, Register, Sought, Span, Stopped,
        Storage, Variable, VariableFilter,
    },
    swept_code::{Listing, SweptCode},
    unseen::{OutOfSight, Unseen},
};
pub use crate::{
    arch::RegisterClass,
    dwarf::{Kind, PossibleCall, Shape, Step, without_templates},
};
