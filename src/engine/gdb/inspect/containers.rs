//! Expressions for the elements of a standard container.

use anyhow::Result;

use super::{
    evaluator::{Evaluator, Value, name},
    layout::{self, Member},
};
use crate::dwarf::{ContainerLayout, Element, Length};

/// Both expressions have `#` for the container.
pub struct Container {
    /// A pointer to the first element.
    pub start: String,
    pub length: String,
    pub holds_bits: bool,
}

impl Container {
    pub fn recognise(gdb: &mut Evaluator, value: &Value, type_name: &str, members: &[Member]) -> Result<Option<Self>> {
        let fields = members.iter().filter_map(|member| match member {
            Member::Field { name, .. } => Some(name.as_str()),
            _ => None,
        });
        let layouts = match value.cursor.is_in_go() {
            true => ContainerLayout::in_go(type_name, &Vec::from_iter(fields)),
            false => ContainerLayout::candidates(type_name),
        };
        for layout in layouts {
            let Some(container) = Self::with(layout, type_name) else { continue };
            let members = format!("sizeof(#.{}) + sizeof({})", layout.data, container.length);
            if gdb.evaluate(value, &members)?.is_err() {
                continue;
            }
            // libc++ marks a short string in another way on big-endian targets, and where the pointer comes first.
            let is_unusual = matches!(layout.length, Length::ShortOrLong { .. })
                && (gdb.is_big_endian
                    || gdb.number(value, &format!("(char *)&#.{} - (char *)&#", layout.data))? == Some(0));
            return Ok(Some(container).filter(|_| !is_unusual));
        }
        Ok(None)
    }

    fn with(ContainerLayout { data, element, length }: ContainerLayout, type_name: &str) -> Option<Self> {
        const FIRST_BYTE: &str = "*(unsigned char *)&#";
        let holds_bits = length.counts_bits();
        let pointer_to = |element: &str| format!("*({} **)&#.{data}", name(element));
        let start = match (element, length) {
            (_, Length::ShortOrLong { buffer, .. }) => format!("{FIRST_BYTE} & 1 ? #.{data} : &#.{buffer}[0]"),
            (Element::Byte(byte), _) if !holds_bits => pointer_to(byte),
            (Element::Pointee | Element::Byte(_), _) => format!("#.{data}"),
            (Element::Argument, _) => {
                let arguments = type_name.split_once('<')?.1.strip_suffix('>')?;
                pointer_to(layout::split_outside_brackets(arguments).first()?)
            }
        };
        let length = match length {
            Length::Count(count) | Length::BitCount(count) => format!("#.{count}"),
            Length::End(end) => format!("#.{end} - #.{data}"),
            Length::Bits { last, used } => format!("(#.{last} - #.{data}) * 8 * sizeof(long) + #.{used}"),
            Length::Fixed(length) => length.to_string(),
            Length::BeforeData(words) => format!("((unsigned long *)#.{data})[-{words}]"),
            Length::ShortOrLong { count, .. } => format!("{FIRST_BYTE} & 1 ? #.{count} : {FIRST_BYTE} >> 1"),
        };
        Some(Self { start, length, holds_bits })
    }
}
