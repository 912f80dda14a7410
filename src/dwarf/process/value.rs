//! A typed place, and the way down from it to its scalars.

use std::ops::Range;

use super::{
    elements::{self, Axis, size_of},
    evaluate::{Context, Inputs},
    place::{Home, Piece, Place, UNBOUNDED},
};
use crate::{
    arch::target::{Thread, word},
    dwarf::info::{
        containers::names_an_end,
        fields::{Contents, Reachable},
        members::member_name,
        types::{Form, Kind, Member, Offset, Record, TypeRef},
        unit::Language,
        variables::Declared,
    },
    dwarf::lookup::identity,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shape {
    Scalar {
        kind: Kind,
        bits: u32,
    },
    /// Or a reference. Child 0 is what it points to; it has none when null or pointing to `void` or code.
    Pointer {
        bits: u32,
        has_target: bool,
    },
    /// Also the live elements of a container.
    Array {
        length: u64,
    },
    /// A struct, class, union or the live variant of an enum. Base classes come first, in declaration order.
    Record {
        fields: u64,
    },
    /// Nothing to corrupt: no size, or an incomplete type.
    Empty,
}

/// How a child is reached from its parent, for the recorded expression.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// In the language's own numbering.
    Index(i64),
    Field(String),
    Dereference,
    /// A base class, an anonymous member or a reference: nothing to spell.
    Implicit,
}

/// Its methods take the thread whose frame it came from.
#[derive(Clone)]
pub struct Value {
    context: Context,
    ty: TypeRef,
    place: Place,
    /// Of a bit-field.
    bits: Option<u32>,
    /// For a row of an array with several dimensions, the axes that are left.
    row: Option<Vec<Axis>>,
    /// Its pointers are not followed.
    may_point_past_end: bool,
    /// Not yet constructed: the bounds and container headers in it are left over from something else.
    is_unconstructed: bool,
    /// The innermost field of the program's own types on the way from the variable.
    member: Option<&'static str>,
}

/// Equal for values that differ only in their place, given that they come from one variable.
#[derive(PartialEq, Eq, Hash)]
pub struct Likeness(usize, Option<&'static str>, bool, Option<usize>);

/// The live elements of an array or container.
struct Elements {
    first: Place,
    ty: TypeRef,
    /// Empty if there are no elements.
    axes: Vec<Axis>,
    are_bits: bool,
}

impl Value {
    pub(super) fn of_variable(
        thread: &dyn Thread,
        context: &Context,
        declared: &Declared,
        place: Place,
        is_unconstructed: bool,
    ) -> Option<Self> {
        let may_point_past_end = is_unconstructed || names_an_end(&declared.name);
        Self {
            context: context.clone(),
            ty: declared.ty,
            place,
            bits: None,
            row: None,
            may_point_past_end,
            is_unconstructed,
            member: None,
        }
        .if_reachable(thread)
    }

    fn part(&self, ty: TypeRef, place: Place) -> Self {
        Self { context: self.context.clone(), ty, place, bits: None, row: None, ..*self }
    }

    fn form(&self) -> &'static Form {
        &self.ty.get().form
    }

    /// `None` if there is nothing in it that could be written.
    fn if_reachable(self, thread: &dyn Thread) -> Option<Self> {
        let is_reachable = match (self.form(), self.scalar_bits()) {
            (_, Some(_)) => !self.pieces().is_empty() || self.target(thread).is_some(),
            (Form::Container(_), _) => self.elements(thread).is_some(),
            (Form::Array(_), _) => self.elements(thread).is_some_and(|elements| elements.first.is_partly_stored()),
            _ => self.place.is_partly_stored(),
        };
        // An absent optional argument of Fortran is at address 0.
        (is_reachable && self.place.address() != Some(0)).then_some(self)
    }

    fn scalar_bits(&self) -> Option<u32> {
        match *self.form() {
            Form::Scalar { bits, .. } => Some(self.bits.unwrap_or(bits)).filter(|&bits| bits > 0),
            Form::Pointer { .. } => Some(64),
            _ => None,
        }
    }

    pub fn shape(&self, thread: &dyn Thread) -> Shape {
        match self.form() {
            &Form::Scalar { kind, .. } => self.scalar_bits().map_or(Shape::Empty, |bits| Shape::Scalar { kind, bits }),
            // Its value is only a formula, so all that can be written is what it points to.
            Form::Pointer { .. } if self.pieces().is_empty() => Shape::Record { fields: 1 },
            Form::Pointer { .. } => Shape::Pointer { bits: 64, has_target: self.target(thread).is_some() },
            Form::Array(_) | Form::Container(_) => Shape::Array {
                length: self.elements(thread).and_then(|all| Some(all.axes.first()?.length)).unwrap_or(0),
            },
            Form::Record(record) => match self.live_members(thread, record).len() {
                0 => Shape::Empty,
                fields => Shape::Record { fields: fields as u64 },
            },
            Form::Empty => Shape::Empty,
        }
    }

    /// `None` if that part is optimised out.
    pub fn child(&self, thread: &dyn Thread, index: u64) -> Option<(Step, Self)> {
        let (step, child) = match self.form() {
            Form::Pointer { is_reference, .. } if index == 0 => {
                let (ty, address) = self.target(thread)?;
                (if *is_reference { Step::Implicit } else { Step::Dereference }, self.part(ty, Place::at(address)))
            }
            Form::Array(_) | Form::Container(_) => self.element(thread, &self.elements(thread)?, index)?,
            Form::Record(record) => {
                let member = *self.live_members(thread, record).get(usize::try_from(index).ok()?)?;
                let mut child = self.member(thread, member)?;
                child.may_point_past_end |= record.may_point_past_end;
                child.member = member_name(self.ty, member).or(self.member);
                (member.name.map_or(Step::Implicit, |name| Step::Field(name.to_owned())), child)
            }
            _ => return None,
        };
        Some((step, child.if_reachable(thread)?))
    }

    fn target(&self, thread: &dyn Thread) -> Option<(TypeRef, u64)> {
        let &Form::Pointer { target, .. } = self.form() else { return None };
        let address = self.place.word(thread, 0).filter(|&address| address != 0 && !self.may_point_past_end)?;
        (!matches!(target.get().form, Form::Empty)).then_some((target, address))
    }

    fn member(&self, thread: &dyn Thread, member: &Member) -> Option<Self> {
        let place = match member.offset {
            Offset::Bits(offset) => {
                let size = member.bits.map(u64::from).or_else(|| member.ty.get().size?.checked_mul(8));
                self.place.part(offset, size.unwrap_or(UNBOUNDED))
            }
            Offset::Computed(expression) => {
                Place::at(self.context.compute(thread, expression, Inputs::pushed(self.place.address()?))?)
            }
        };
        Some(Self { bits: member.bits, ..self.part(member.ty, place) })
    }

    /// For an enum: its tag, unless that is part of the data, and the live variant, unless that is empty.
    fn live_members(&self, thread: &dyn Thread, record: &'static Record) -> Vec<&'static Member> {
        let mut live: Vec<_> = record.members.iter().collect();
        let variant = match &record.tag {
            None => record.variants.first(),
            Some(tag) => self.member(thread, tag).and_then(|tag| tag.read(thread)).and_then(|bytes| {
                let mask = word(&vec![0xff; bytes.len()]);
                let tagged =
                    record.variants.iter().find(|(value, _)| value.is_some_and(|value| value & mask == word(&bytes)));
                tagged.or_else(|| record.variants.iter().find(|(value, _)| value.is_none()))
            }),
        };
        live.extend(record.tag.iter().filter(|_| variant.is_none_or(|(value, _)| value.is_some())));
        let has_data =
            |member: &&Member| matches!(&member.ty.get().form, Form::Record(data) if !data.members.is_empty());
        live.extend(variant.map(|(_, member)| member).filter(has_data));
        live
    }

    /// `None` if the bounds are optimised out.
    fn elements(&self, thread: &dyn Thread) -> Option<Elements> {
        let (mut elements, is_dynamic) = match (self.form(), &self.row) {
            (Form::Array(array), Some(axes)) => {
                return Some(Elements {
                    first: self.place.clone(),
                    ty: array.element,
                    axes: axes.clone(),
                    are_bits: false,
                });
            }
            (Form::Array(array), None) => {
                let (first, axes) = elements::of_array(array, thread, &self.context, &self.place)?;
                (Elements { first, ty: array.element, axes, are_bits: false }, array.is_dynamic())
            }
            (Form::Container(container), _) => {
                let size = size_of(container.element, thread, &self.context)?;
                let (data, length) = elements::of_container(container, thread, &self.place, size)?;
                let axes = vec![Axis { lower: 0, length, stride: size.try_into().ok()? }];
                (
                    Elements { first: Place::at(data), ty: container.element, axes, are_bits: container.holds_bits() },
                    true,
                )
            }
            _ => return None,
        };
        let is_mapped =
            |memory: Range<u64>| [memory.start, memory.end - 1].iter().all(|&end| thread.read_memory(end, &mut [0]));
        let is_in_registers = elements.first.address().is_none();
        if is_dynamic
            && (self.is_unconstructed || !(is_in_registers || self.extent(thread, &elements).is_some_and(is_mapped)))
        {
            elements.axes.clear();
        }
        Some(elements)
    }

    /// Never empty.
    fn extent(&self, thread: &dyn Thread, elements: &Elements) -> Option<Range<u64>> {
        let first = elements.first.address().filter(|_| !elements.axes.is_empty())?;
        if elements.are_bits {
            return Some(first..first.checked_add(elements.axes.first()?.length.div_ceil(8))?)
                .filter(|memory| !memory.is_empty());
        }
        let mut memory = first..first.checked_add(size_of(elements.ty, thread, &self.context)?)?;
        for axis in &elements.axes {
            let reach = i64::try_from(axis.length.checked_sub(1)?).ok()?.checked_mul(axis.stride)?;
            memory = memory.start.checked_add_signed(reach.min(0))?..memory.end.checked_add_signed(reach.max(0))?;
        }
        Some(memory).filter(|memory| !memory.is_empty())
    }

    fn element(&self, thread: &dyn Thread, elements: &Elements, index: u64) -> Option<(Step, Self)> {
        let (axis, rest) = elements.axes.split_first().filter(|(axis, _)| index < axis.length)?;
        let position = i64::try_from(index).ok()?;
        let step = Step::Index(axis.lower.checked_add(position)?);
        if elements.are_bits {
            return Some((step, Self { bits: Some(1), ..self.part(elements.ty, elements.first.part(index, 1)) }));
        }
        let offset = position.checked_mul(axis.stride)?;
        let place = match elements.first.address().filter(|_| elements.first.is_unbounded()) {
            Some(first) => Place::at(first.checked_add_signed(offset)?),
            None => {
                let size = if rest.is_empty() {
                    size_of(elements.ty, thread, &self.context)?
                } else {
                    axis.stride.unsigned_abs()
                };
                elements.first.part(u64::try_from(offset).ok()?.checked_mul(8)?, size.checked_mul(8)?)
            }
        };
        let row = || Self { row: Some(rest.to_vec()), ..self.part(self.ty, place.clone()) };
        Some((step, if rest.is_empty() { self.part(elements.ty, place.clone()) } else { row() }))
    }

    /// Where the bits of a scalar or pointer are, least significant first.
    pub fn pieces(&self) -> Vec<Piece> {
        self.scalar_bits().and_then(|bits| self.place.part(0, bits.into()).pieces()).unwrap_or_default()
    }

    /// The bytes of a scalar or pointer; a bit-field is widened with zeros. `None` if they cannot be read.
    pub fn read(&self, thread: &dyn Thread) -> Option<Vec<u8>> {
        self.place.read(thread, self.scalar_bits()?)
    }

    /// What to store, and where, so that `read` gives `bytes`: whole bytes of memory and whole registers.
    pub fn stores(&self, thread: &dyn Thread, bytes: &[u8]) -> Option<Vec<(Home, Vec<u8>)>> {
        self.place.stores(thread, self.scalar_bits()?, bytes)
    }

    /// Also one whose value is only a formula, and whose [shape](Self::shape) is therefore a record.
    pub fn is_pointer(&self) -> bool {
        matches!(self.form(), Form::Pointer { .. })
    }

    /// As in an iterator. The type of what such a pointer points to is not used.
    pub fn may_point_past_end(&self) -> bool {
        self.may_point_past_end
    }

    pub fn is_unconstructed(&self) -> bool {
        self.is_unconstructed
    }

    /// Where it points, if it is a pointer.
    pub fn pointed_address(&self, thread: &dyn Thread) -> Option<u64> {
        self.is_pointer().then(|| self.place.word(thread, 0))?
    }

    pub fn type_name(&self) -> String {
        self.ty.name()
    }

    /// The innermost field of the program's own types that holds it or points to it.
    pub fn member_name(&self) -> Option<&'static str> {
        self.member
    }

    pub fn reachable(&self) -> &'static Reachable {
        Reachable::from(self.ty)
    }

    pub fn contents(&self) -> Contents {
        match self.form() {
            Form::Array(array) if self.row.is_some() => {
                let contents = Contents::of(array.element);
                Contents { varies: contents.varies || array.is_dynamic(), ..contents }
            }
            _ => Contents::of(self.ty),
        }
    }

    /// Those of what a pointer points to, or of the elements of an array or container.
    pub fn element_contents(&self) -> Contents {
        match self.form() {
            Form::Pointer { target, .. } => Contents::of(*target),
            Form::Array(array) => Contents::of(array.element),
            Form::Container(container) => Contents::of(container.element),
            _ => Contents::default(),
        }
    }

    pub fn likeness(&self) -> Likeness {
        Likeness(identity(self.ty.get()), self.member, self.may_point_past_end, self.row.as_ref().map(Vec::len))
    }

    /// Its like at another address.
    pub fn moved_to(&self, address: u64) -> Self {
        Self { row: self.row.clone(), bits: self.bits, ..self.part(self.ty, Place::at(address)) }
    }

    /// Where it starts in memory. For an array with a descriptor, where that does.
    pub fn address(&self) -> Option<u64> {
        self.place.address()
    }

    /// Rather than a container or a pointer, whose elements are always as far apart as their type says.
    pub fn is_array(&self) -> bool {
        matches!(self.form(), Form::Array(_))
    }

    /// The bytes from one element to the next, behind a pointer or in an array or container.
    pub fn stride(&self, thread: &dyn Thread) -> Option<u64> {
        let stride = match self.is_pointer() {
            true => size_of(self.target(thread)?.0, thread, &self.context)?,
            false => self.elements(thread)?.axes.first()?.stride.unsigned_abs(),
        };
        Some(stride).filter(|&stride| stride > 0)
    }

    /// Fortran's arrays give their last index first.
    pub fn is_fortran(&self) -> bool {
        matches!(self.ty, TypeRef::Entry(entry) if entry.unit.language() == Language::Fortran)
    }

    /// The memory that holds the value itself, if it is all in one run. For a container, that is its header.
    pub fn memory(&self, thread: &dyn Thread) -> Option<Range<u64>> {
        match (self.form(), &self.pieces()[..]) {
            (_, &[Piece { home: Home::Memory(start), bit_offset, bits }]) => {
                Some(start..start.checked_add((bit_offset + bits).div_ceil(8))?)
            }
            (Form::Array(array), _) if self.row.is_some() || !array.has_descriptor() => self.elements_memory(thread),
            _ => {
                let start = self.place.address()?;
                Some(start..start.checked_add(self.ty.get().size?)?)
            }
        }
    }

    /// The memory of the live elements of an array or container.
    pub fn elements_memory(&self, thread: &dyn Thread) -> Option<Range<u64>> {
        self.extent(thread, &self.elements(thread)?)
    }

    /// The field or element that holds `address`. A pointer is taken to point at an array: `p[i]`.
    pub fn child_at(&self, thread: &dyn Thread, address: u64) -> Option<(Step, Self)> {
        let holds = |child: &(Step, Self)| child.1.memory(thread).is_some_and(|memory| memory.contains(&address));
        match self.shape(thread) {
            _ if self.is_pointer() => {
                let (ty, first) = self.target(thread)?;
                let size = i64::try_from(size_of(ty, thread, &self.context)?).ok()?;
                let index = address.wrapping_sub(first).cast_signed().checked_div_euclid(size)?;
                Some((
                    Step::Index(index),
                    self.part(ty, Place::at(first.checked_add_signed(index.checked_mul(size)?)?)),
                ))
            }
            Shape::Array { .. } => {
                let elements = self.elements(thread)?;
                let memory = self.extent(thread, &elements)?;
                let axis = elements.axes.first()?;
                let distance = if axis.stride < 0 {
                    (memory.end - 1).checked_sub(address)?
                } else {
                    address.checked_sub(memory.start)?
                };
                let index = if elements.are_bits {
                    distance.checked_mul(8)?
                } else {
                    distance.checked_div(axis.stride.unsigned_abs())?
                };
                self.element(thread, &elements, index).filter(holds)
            }
            Shape::Record { fields } => (0..fields).filter_map(|index| self.child(thread, index)).find(holds),
            Shape::Scalar { .. } | Shape::Pointer { .. } | Shape::Empty => None,
        }
    }
}
