//! Debug information: the stacks, variables and types of a stopped process. It only reads.
//!
//! `elf` reads a file, `info` its DWARF, and a `Module` is both. `process` applies them to a stopped thread.
//!
//! Whatever is parsed from a file is parsed once, on first use, and lives as long as carolfi does: hence the
//! `&'static` references. Damaged input gives less information, so most functions return an `Option`.

mod callees;
mod construction;
mod elf;
mod info;
mod lookup;
mod module;
mod naming;
mod process;
mod statements;
mod system;
mod templates;

pub use self::{
    callees::Callee,
    info::{
        containers::{ContainerLayout, Element, Length, may_point_past_end, names_an_end},
        cursor::MemberCursor,
        entries::Entry,
        fields::Reachable,
        levels::Declaration,
        names::Names,
        types::Kind,
    },
    module::Module,
    naming::{folded_functions, is_composed_name},
    process::{
        frame::{Call, Frame, Position, PossibleCall, Scope, Variable, Walk},
        image::Loaded,
        place::{Home, Piece},
        space::AddressSpace,
        unwind::End,
        value::{Likeness, Shape, Step, Value},
    },
    system::{is_system_library, is_system_source},
    templates::without_templates,
};
pub use crate::arch::target::{Thread, words};
