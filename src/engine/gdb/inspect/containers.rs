//! Expressions for the elements of a standard container.

use super::{evaluator::name, layout};
use crate::dwarf::{ContainerLayout, Element, Length};

/// Both expressions have `#` for the container.
pub struct Container {
    /// A pointer to the first element.
    pub start: String,
    pub length: String,
    pub holds_bits: bool,
}

impl Container {
    pub fn recognise(type_name: &str) -> Option<Self> {
        let ContainerLayout { data, element, length } = ContainerLayout::of(type_name)?;
        let holds_bits = matches!(length, Length::Bits { .. });
        let pointer_to = |element: &str| format!("*({} **)&#.{data}", name(element));
        let start = match element {
            Element::Byte(byte) if !holds_bits => pointer_to(byte),
            Element::Pointee | Element::Byte(_) => format!("#.{data}"),
            Element::Argument => {
                let arguments = type_name.split_once('<')?.1.strip_suffix('>')?;
                pointer_to(layout::split_outside_brackets(arguments).first()?)
            }
        };
        let length = match length {
            Length::Count(count) => format!("#.{count}"),
            Length::End(end) => format!("#.{end} - #.{data}"),
            Length::Bits { last, used } => format!("(#.{last} - #.{data}) * 8 * sizeof(long) + #.{used}"),
        };
        Some(Self { start, length, holds_bits })
    }
}
