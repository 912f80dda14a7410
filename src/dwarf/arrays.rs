//! Arrays, whose bounds, strides and address may be known only at run time.

use gimli::{AttributeValue, DwAt};

use super::{
    Thread,
    die::{Die, DieRef},
    expression::{Context, Expression, Inputs, Location, constant},
    place::Place,
    types::{BYTE, Form, TypeRef},
    unit::Language,
    word,
};

/// Of arrays of arrays, which in a damaged file may contain themselves.
const DEEPEST: u32 = 16;

pub struct Array {
    pub element: TypeRef,
    /// The one that varies slowest first.
    dimensions: Vec<Dimension>,
    /// For a Fortran descriptor: where the elements are, and whether there are any.
    data: Option<Property>,
    is_present: Option<Property>,
}

struct Dimension {
    lower: Property,
    extent: Extent,
    stride: Option<Property>,
}

enum Extent {
    Count(Property),
    Upper(Property),
}

enum Property {
    Constant(i64),
    Computed(Expression),
    /// In a variable, of so many bits.
    Stored(Location, u32),
    Unknown,
}

/// A dimension at one moment.
#[derive(Clone, Copy)]
pub struct Axis {
    pub lower: i64,
    pub length: u64,
    /// In bytes.
    pub stride: i64,
}

impl Property {
    fn of(die: &Die, name: DwAt) -> Option<Self> {
        let (unit, value) = die.attribute(name)?;
        Some(match value {
            AttributeValue::Exprloc(code) => match variable_value(Expression { unit, code }) {
                Some(variable) => Self::of_variable(variable).unwrap_or(Self::Unknown),
                None => Self::Computed(Expression { unit, code }),
            },
            _ => constant(&value)
                .map(Self::Constant)
                .or_else(|| Self::of_variable(unit.follow(value)?))
                .unwrap_or(Self::Unknown),
        })
    }

    fn of_variable(variable: DieRef) -> Option<Self> {
        let variable = variable.read()?;
        if let Some((_, value)) = variable.attribute(gimli::DW_AT_const_value) {
            return constant(&value).map(Self::Constant);
        }
        let size = TypeRef::of(&variable).underlying()?.number(gimli::DW_AT_byte_size)?;
        Some(Self::Stored(Location::of(&variable, gimli::DW_AT_location), size.clamp(1, 8) as u32 * 8))
    }

    fn is_constant(&self) -> bool {
        matches!(self, Self::Constant(_))
    }

    fn get(&self, thread: &dyn Thread, context: &Context, descriptor: Option<u64>) -> Option<i64> {
        match self {
            Self::Constant(value) => Some(*value),
            Self::Computed(expression) => {
                context.compute(thread, *expression, Inputs::object(descriptor)).map(u64::cast_signed)
            }
            Self::Stored(location, bits) => {
                let value = word(&context.locate(thread, location)?.read(thread, *bits)?).cast_signed();
                Some(value << (64 - bits) >> (64 - bits))
            }
            Self::Unknown => None,
        }
    }
}

/// The variable that a lone `DW_OP_GNU_variable_value` names.
fn variable_value(expression: Expression) -> Option<DieRef> {
    let mut operations = expression.code.operations(expression.unit.raw.encoding());
    match (operations.next(), operations.next()) {
        (Ok(Some(gimli::Operation::VariableValue { offset })), Ok(None)) => expression.unit.sections.at_offset(offset),
        _ => None,
    }
}

impl Array {
    pub fn parse(die: &Die) -> Self {
        let is_fortran = die.unit.language() == Language::Fortran;
        let dimension = |range: Die| Dimension {
            lower: Property::of(&range, gimli::DW_AT_lower_bound).unwrap_or(Property::Constant(is_fortran.into())),
            extent: Property::of(&range, gimli::DW_AT_count)
                .map(Extent::Count)
                .or_else(|| Property::of(&range, gimli::DW_AT_upper_bound).map(Extent::Upper))
                // A flexible array member may have no element; an assumed-size argument has a first.
                .unwrap_or(Extent::Count(Property::Constant(is_fortran.into()))),
            stride: Property::of(&range, gimli::DW_AT_byte_stride),
        };
        let mut dimensions: Vec<_> = die.children_tagged(gimli::DW_TAG_subrange_type).map(dimension).collect();
        if is_fortran {
            dimensions.reverse();
        }
        Self::with(die, TypeRef::of(die), dimensions)
    }

    /// Fortran's `character(len=...)`.
    pub fn of_characters(die: &Die) -> Self {
        let length = match die.own(gimli::DW_AT_string_length) {
            None => Property::of(die, gimli::DW_AT_byte_size),
            Some(AttributeValue::UnitRef(_)) => Property::of(die, gimli::DW_AT_string_length),
            Some(_) => {
                let size = die.number(gimli::DW_AT_string_length_byte_size).or(die.number(gimli::DW_AT_byte_size));
                Some(Property::Stored(
                    Location::of(die, gimli::DW_AT_string_length),
                    size.unwrap_or(8).clamp(1, 8) as u32 * 8,
                ))
            }
        };
        let extent = Extent::Count(length.unwrap_or(Property::Unknown));
        Self::with(
            die,
            TypeRef::Made("character", &BYTE),
            vec![Dimension { lower: Property::Constant(1), extent, stride: None }],
        )
    }

    fn with(die: &Die, element: TypeRef, dimensions: Vec<Dimension>) -> Self {
        let is_present =
            Property::of(die, gimli::DW_AT_allocated).or_else(|| Property::of(die, gimli::DW_AT_associated));
        Self { element, dimensions, data: Property::of(die, gimli::DW_AT_data_location), is_present }
    }

    pub fn has_descriptor(&self) -> bool {
        self.data.is_some()
    }

    pub fn is_dynamic(&self) -> bool {
        self.has_descriptor()
            || self.dimensions.iter().any(
                |Dimension { lower, extent: Extent::Count(extent) | Extent::Upper(extent), .. }| {
                    !lower.is_constant() || !extent.is_constant()
                },
            )
    }

    /// Where the first element is, and the axes; none if it is not allocated. `None` if a bound is optimised out.
    pub fn resolve(&self, thread: &dyn Thread, context: &Context, place: &Place) -> Option<(Place, Vec<Axis>)> {
        let descriptor = place.address();
        let get = |property: &Property| property.get(thread, context, descriptor);
        if self.is_present.as_ref().map_or(Some(1), get)? == 0 {
            return Some((place.clone(), Vec::new()));
        }
        let first = match &self.data {
            Some(data) => Place::at(get(data)?.cast_unsigned()),
            None => place.clone(),
        };
        Some((first, self.axes(thread, context, descriptor, DEEPEST)?))
    }

    fn axes(&self, thread: &dyn Thread, context: &Context, descriptor: Option<u64>, depth: u32) -> Option<Vec<Axis>> {
        let get = |property: &Property| property.get(thread, context, descriptor);
        let mut dense_stride =
            i64::try_from(size_within(self.element, thread, context, depth.checked_sub(1)?)?).ok()?;
        let mut axes = Vec::new();
        for dimension in self.dimensions.iter().rev() {
            let lower = get(&dimension.lower)?;
            let length = match &dimension.extent {
                Extent::Count(count) => get(count)?,
                Extent::Upper(upper) => get(upper)?.saturating_sub(lower).saturating_add(1),
            };
            let stride = dimension.stride.as_ref().map_or(Some(dense_stride), get)?;
            dense_stride = stride.saturating_mul(length.max(0));
            axes.push(Axis { lower, length: length.max(0).cast_unsigned(), stride });
        }
        axes.reverse();
        Some(axes)
    }
}

/// In bytes. Unknown for a descriptor, whose size DWARF does not give.
pub fn size_of(ty: TypeRef, thread: &dyn Thread, context: &Context) -> Option<u64> {
    size_within(ty, thread, context, DEEPEST)
}

fn size_within(ty: TypeRef, thread: &dyn Thread, context: &Context, depth: u32) -> Option<u64> {
    match &ty.get().form {
        Form::Array(array) if !array.has_descriptor() => {
            let outermost = *array.axes(thread, context, None, depth)?.first()?;
            outermost.length.checked_mul(outermost.stride.unsigned_abs())
        }
        _ => ty.get().size,
    }
}
