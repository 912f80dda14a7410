//! Arrays, whose bounds, strides and address may be known only at run time.

use gimli::{AttributeValue, DwAt};

use super::{BYTE, TypeRef};
use crate::dwarf::info::{
    die::{Die, DieRef},
    location::{Expression, Location, constant},
    unit::Language,
};

pub struct Array {
    pub element: TypeRef,
    /// The one that varies slowest first.
    pub dimensions: Vec<Dimension>,
    /// For a Fortran descriptor: where the elements are, and whether there are any.
    pub data: Option<Property>,
    pub is_present: Option<Property>,
}

pub struct Dimension {
    pub lower: Property,
    pub extent: Extent,
    pub stride: Option<Property>,
}

pub enum Extent {
    Count(Property),
    Upper(Property),
}

pub enum Property {
    Constant(i64),
    Computed(Expression),
    /// In a variable, of so many bits.
    Stored(Location, u32),
    Unknown,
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
                .or_else(|| Self::of_variable(DieRef::referred(unit, value)?))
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
}

/// The variable that a lone `DW_OP_GNU_variable_value` names.
fn variable_value(expression: Expression) -> Option<DieRef> {
    let mut operations = expression.code.operations(expression.unit.raw.encoding());
    match (operations.next(), operations.next()) {
        (Ok(Some(gimli::Operation::VariableValue { offset })), Ok(None)) => {
            DieRef::referred(expression.unit, AttributeValue::DebugInfoRef(offset))
        }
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
}
