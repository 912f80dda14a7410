//! Where DWARF says that a value is, before it is evaluated in any frame.

use std::{iter, ops::Range};

use gimli::{AttributeValue, DwAt, Operation};

use super::{die::Die, unit::Unit};
use crate::dwarf::elf::sections::Reader;

#[derive(Clone, Copy)]
pub struct Expression {
    pub unit: &'static Unit,
    pub code: gimli::Expression<Reader>,
}

pub enum Location {
    Nowhere,
    Single(Expression),
    List(Vec<(Range<u64>, Expression)>),
}

impl Expression {
    fn first_operation(&self) -> Option<Operation<Reader>> {
        self.code.operations(self.unit.raw.encoding()).next().ok()?
    }

    /// The register that it names.
    pub fn register(&self) -> Option<u16> {
        match self.first_operation()? {
            Operation::Register { register } => Some(register.0),
            _ => None,
        }
    }
}

impl Location {
    pub fn of(die: &Die, name: DwAt) -> Self {
        let Some((unit, value)) = die.attribute(name) else { return Self::Nowhere };
        if let Some(code) = value.exprloc_value() {
            return Self::Single(Expression { unit, code });
        }
        let Ok(Some(mut list)) = unit.gimli().attr_locations(value) else { return Self::Nowhere };
        let entries = iter::from_fn(|| list.next().ok()?);
        Self::List(
            entries.map(|entry| (entry.range.begin..entry.range.end, Expression { unit, code: entry.data })).collect(),
        )
    }

    pub fn is_static(&self) -> bool {
        let Self::Single(expression) = self else { return false };
        let mut operations = expression.code.operations(expression.unit.raw.encoding());
        let mut is_placed = false;
        while let Ok(Some(operation)) = operations.next() {
            match operation {
                Operation::Address { .. } | Operation::AddressIndex { .. } | Operation::TLS => is_placed = true,
                Operation::StackValue => return false,
                _ => {}
            }
        }
        is_placed
    }

    pub fn at(&self, address: u64) -> Option<Expression> {
        match self {
            Self::Nowhere => None,
            Self::Single(expression) => Some(*expression),
            Self::List(entries) => entries.iter().find(|(code, _)| code.contains(&address)).map(|entry| entry.1),
        }
    }
}

/// A constant in any form. Compilers give negative ones as `sdata`, or as all eight bytes.
pub fn constant(value: &AttributeValue<Reader>) -> Option<i64> {
    value.udata_value().map(u64::cast_signed).or_else(|| value.sdata_value())
}
