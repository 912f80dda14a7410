//! Whether a local variable has its value yet. Until then its slot holds what was there before, such as the header of
//! the last iteration's vector, and the pointers in it must not be followed.
//!
//! Debug information only gives the line of the declaration. That does not tell on the line itself, which may hold a
//! whole loop, nor while an initialiser of several lines runs. There the machine code does.

use gimli::{CfaRule, Operation};

use super::{
    elf::{cfi::Cfi, file::File, sections::Reader},
    info::{
        function::Function,
        levels::Level,
        location::Location,
        types::{
            Form, TypeRef,
            arrays::{Extent, Property},
        },
        unit::Language,
        variables::Declared,
    },
    lookup::{Memo, identity},
};
use crate::arch::target::{Filling, Slot, WORDS_TOLD_APART};

/// How many types are looked at in the search for a container.
const SEARCH_BUDGET: u32 = 1000;

/// An instruction, as one of the calls that are inlined there sees it.
#[derive(Clone, Copy)]
pub struct Point {
    pub file: &'static File,
    pub cfi: &'static Cfi,
    pub function: &'static Function,
    pub level: Level,
    pub address: u64,
}

/// How a function's code fills one variable.
struct Construction {
    instructions: Vec<Filling>,
    /// The words that its declaration fills.
    needed: u64,
}

impl Point {
    pub fn is_before_construction(&self, variable: &'static Declared) -> bool {
        let (true, Some(declared)) = (variable.starts_at_declaration, variable.line) else { return false };
        let Some(line) = self.line_in_file_of(variable, self.level, self.address) else { return false };
        if self.function.unit.language() == Language::Fortran {
            return line <= declared;
        }
        let form = &variable.ty.get().form;
        if matches!(form, Form::Scalar { .. }) {
            return false;
        }
        let has_bounds = has_bounds(variable.ty, &mut SEARCH_BUDGET.clone());
        let filled = || {
            let Construction { instructions, needed } = self.construction(variable)?;
            let instruction = instructions[..instructions.partition_point(|one| one.start <= self.address)].last()?;
            (self.address < instruction.end).then_some((instruction.filled, *needed))
        };
        // An optimiser credits instructions to earlier lines too, so there a mere pointer has the benefit of the doubt.
        let is_in_order = !self.function.is_optimised;
        if line < declared {
            has_bounds || is_in_order
        } else if line > declared {
            has_bounds && is_in_order && filled().is_some_and(|(filled, _)| filled == 0)
        } else if has_bounds {
            filled().is_none_or(|(filled, needed)| needed == 0 || filled & needed != needed)
        } else {
            is_in_order && matches!(form, Form::Pointer { .. }) && filled().is_some_and(|(filled, _)| filled == 0)
        }
    }

    /// One location for a whole function holds only between its prologue and its epilogue.
    pub fn lacks_frame_for(&self, variable: &Declared) -> bool {
        let Location::Single(expression) = variable.location else { return false };
        let first = expression.code.operations(expression.unit.raw.encoding()).next();
        let is_past_frame = || {
            let no_frame = &self.file.architecture.instructions?.abi().no_frame;
            let table = self.cfi.table(self.file, self.address, || Some(self.file.elf))?;
            Some(table.row(self.address)?.cfa == *no_frame && table.body != *no_frame)
        };
        matches!(first, Ok(Some(Operation::FrameOffset { .. } | Operation::RegisterOffset { .. })))
            && (self.function.prologue.contains(&self.address) || is_past_frame() == Some(true))
    }

    fn line_in_file_of(&self, variable: &Declared, level: Level, address: u64) -> Option<u32> {
        let (file, line) = level.source(self.function.unit, address)?;
        (Some(file) == variable.file).then_some(line)
    }

    /// `None` if the code cannot be read, or is not seen to fill the variable at all.
    fn construction(&self, variable: &'static Declared) -> Option<&'static Construction> {
        static CONSTRUCTIONS: Memo<usize, Option<Construction>> = Memo::new();
        CONSTRUCTIONS.get(identity(variable), || self.follow(variable)).as_ref()
    }

    fn follow(&self, variable: &Declared) -> Option<Construction> {
        let Location::Single(expression) = variable.location else { return None };
        let mut operations = expression.code.operations(expression.unit.raw.encoding());
        let first = operations.next().ok()??;
        // The slot of a variable-length array holds its address.
        let is_indirect = operations.next().ok()?.is_some();
        let ty = variable.ty.get();
        let size = if is_indirect { 8 } else { ty.size.or_else(|| array_size(variable.ty))? };
        let line = |address| self.line_in_file_of(variable, self.level.at(self.function, address)?, address);
        let slot = Slot {
            size,
            is_one_object: matches!(ty.form, Form::Container(_)),
            place: &|address| self.place(&first, address),
            // Variables that are never live together may share a slot.
            is_own: &|address| {
                line(address).is_some_and(|line| {
                    Some(line) == variable.line || !self.function.is_optimised && Some(line) > variable.line
                })
            },
        };
        let parts = self.function.code().iter().map(|code| Some((code.start, self.file.code(code.clone())?)));
        let instructions = self.file.architecture.instructions?.fillings(&parts.collect::<Option<Vec<_>>>()?, &slot);
        let mut filling = instructions.iter().filter(|one| one.fills != 0).peekable();
        filling.peek()?;
        let needed = match &ty.form {
            Form::Container(container) if !is_indirect => {
                container.header().iter().fold(0, |words, offset| words | 1 << (offset / 8).min(WORDS_TOLD_APART - 1))
            }
            _ => filling.filter(|one| line(one.start) == variable.line).fold(0, |words, one| words | one.fills),
        };
        Some(Construction { instructions, needed })
    }

    /// The register and the offset that a location stands for at an instruction.
    fn place(&self, location: &Operation<Reader>, address: u64) -> Option<(u16, i64)> {
        let offset = match *location {
            Operation::RegisterOffset { register, offset, .. } => return Some((register.0, offset)),
            Operation::FrameOffset { offset } => offset,
            _ => return None,
        };
        let base = self.function.frame_base.at(address)?;
        match base.code.operations(base.unit.raw.encoding()).next().ok()?? {
            Operation::Register { register } => Some((register.0, offset)),
            Operation::RegisterOffset { register, offset: more, .. } => Some((register.0, offset.checked_add(more)?)),
            Operation::CallFrameCFA => {
                match self.cfi.table(self.file, address, || Some(self.file.elf))?.row(address)?.cfa {
                    CfaRule::RegisterAndOffset { register, offset: more } => {
                        Some((register.0, offset.checked_add(more)?))
                    }
                    CfaRule::Expression(_) => None,
                }
            }
            _ => None,
        }
    }
}

/// Whether it holds a container, or an array whose length is known only at run time.
fn has_bounds(ty: TypeRef, budget: &mut u32) -> bool {
    let Some(left) = budget.checked_sub(1) else { return false };
    *budget = left;
    match &ty.get().form {
        Form::Container(_) => true,
        Form::Array(array) => array.is_dynamic() || has_bounds(array.element, budget),
        Form::Record(record) => record.members.iter().any(|member| has_bounds(member.ty, budget)),
        _ => false,
    }
}

/// Of an array with constant bounds, whose elements are no arrays.
fn array_size(ty: TypeRef) -> Option<u64> {
    let Form::Array(array) = &ty.get().form else { return None };
    array.dimensions.iter().try_fold(array.element.get().size?, |size, dimension| match dimension.extent {
        Extent::Count(Property::Constant(count)) => size.checked_mul(count.try_into().ok()?),
        Extent::Upper(Property::Constant(last)) => size.checked_mul(last.checked_add(1)?.try_into().ok()?),
        _ => None,
    })
}
