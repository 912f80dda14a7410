//! Picks what to corrupt. Every random choice is made here, for both engines.

mod bits;
mod criteria;
mod describe;
mod filter;
mod inlined;
mod launchers;
mod memory;
mod names;
mod pick;
mod ranges;
mod register;
mod selector;
mod split_rng;
mod stopped;
mod unseen;
mod variable;

pub use self::{
    describe::backtrace,
    launchers::{is_launcher, runs_only_launchers},
    names::{Names, Part, describes_system_libraries},
    ranges::{complement, overlaps},
    selector::{Choice, Selector},
    stopped::{Cell, Frame, NamedRange, Operand, Register, Span, Stopped, Storage, Variable, VariableFilter},
    unseen::{OutOfSight, Unseen},
};
pub use crate::{
    arch::RegisterClass,
    dwarf::{Kind, PossibleCall, Shape, Step, without_templates},
};
