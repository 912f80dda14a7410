//! The places that the selector is offered.

use super::target::{Home, Piece, Target};
use crate::{dwarf, site};

/// A place in the program that the selector may choose.
#[derive(Clone)]
pub struct Value {
    pub thread: u32,
    pub(super) place: Place,
}

#[derive(Clone)]
pub enum Place {
    Typed(dwarf::Value),
    /// A register, or a word of memory.
    Raw(Piece),
}

impl Value {
    pub(super) fn typed(thread: u32, value: dwarf::Value) -> Self {
        Self { thread, place: Place::Typed(value) }
    }

    pub(super) fn raw(thread: u32, home: Home, bit_offset: u64, bits: u64) -> Self {
        Self { thread, place: Place::Raw(Piece { home, bit_offset, bits }) }
    }

    pub(super) fn described(&self) -> Option<&dwarf::Value> {
        if let Place::Typed(value) = &self.place { Some(value) } else { None }
    }

    /// Of a scalar, a pointer or a register.
    pub fn target(&self) -> Target {
        let pieces = match &self.place {
            Place::Typed(value) => value.pieces().into_iter().map(Piece::from_dwarf).collect(),
            Place::Raw(piece) => Some(vec![*piece]),
        };
        Target { thread: self.thread, pieces: pieces.unwrap_or_default() }
    }
}

pub fn site_variable(thread: u32, variable: dwarf::Variable) -> site::Variable<Value> {
    let dwarf::Variable { name, file, line, value } = variable;
    site::Variable { name, file, line, value: value.map(|value| Value::typed(thread, value)) }
}
