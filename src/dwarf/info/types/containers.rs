//! Where a standard container keeps the members that lead to its elements.

use super::{BYTE, Form, Offset, Type, TypeRef, members};
use crate::dwarf::info::{
    containers::{ContainerLayout, Element, Length},
    die::Die,
    outline::{is_record, qualified_name},
    unit::Language,
};

/// How many members are looked at in the search for one.
const SEARCH_BUDGET: u32 = 200;

/// Offsets are in bytes from the start of the container.
pub struct Container {
    pub element: TypeRef,
    pub data: u64,
    pub length: Length<u64>,
}

impl Container {
    pub fn recognise(die: &Die, name: &str) -> Option<Self> {
        let layouts = match die.unit.language() {
            Language::Go => {
                ContainerLayout::in_go(name, &Vec::from_iter(members(die).iter().filter_map(|member| member.name)))
            }
            _ => ContainerLayout::candidates(name),
        };
        layouts.into_iter().find_map(|layout| Self::with(die, layout))
    }

    fn with(die: &Die, layout: ContainerLayout) -> Option<Self> {
        let offset = |path| Some(find_path(die, path)?.0);
        let (data, pointer) = find_path(die, layout.data)?;
        let element = match layout.element {
            Element::Pointee => TypeRef::of(&pointer.underlying()?),
            Element::Argument => TypeRef::of(&die.children_tagged(gimli::DW_TAG_template_type_parameter).next()?),
            Element::Byte(name) => TypeRef::Made(name, &BYTE),
        };
        let length = match layout.length {
            Length::Count(count) => Length::Count(offset(count)?),
            Length::End(end) => Length::End(offset(end)?),
            Length::Bits { last, used } => Length::Bits { last: offset(last)?, used: offset(used)? },
            Length::BitCount(count) => Length::BitCount(offset(count)?),
            Length::Fixed(length) => Length::Fixed(length),
            Length::BeforeData(words) => Length::BeforeData(words),
            // libc++'s alternate layout has the pointer first, and the mark elsewhere.
            Length::ShortOrLong { .. } if data == 0 => return None,
            Length::ShortOrLong { count, buffer } => {
                Length::ShortOrLong { count: offset(count)?, buffer: offset(buffer)? }
            }
        };
        Some(Self { element, data, length })
    }

    pub fn holds_bits(&self) -> bool {
        self.length.counts_bits()
    }

    /// The offsets of the members without which it has no elements.
    pub fn header(&self) -> Vec<u64> {
        match self.length {
            Length::Count(other) | Length::End(other) | Length::BitCount(other) => vec![self.data, other],
            Length::Bits { last, used } => vec![self.data, last, used],
            Length::Fixed(_) | Length::BeforeData(_) => vec![self.data],
            Length::ShortOrLong { .. } => vec![0],
        }
    }
}

/// Clang leaves `std::string` to the debug information of libstdc++, whose ABI fixes the layout.
pub fn undescribed(declaration: &Die) -> Option<Type> {
    let name = qualified_name(declaration)?;
    let abis = [
        ("std::__cxx11::basic_string<char,", 32, Length::Count(8)),
        ("std::basic_string<char,", 8, Length::BeforeData(3)),
    ];
    let (_, size, length) = abis.into_iter().find(|(start, ..)| name.starts_with(start) && name.ends_with('>'))?;
    let string = Container { element: TypeRef::Made("char", &BYTE), data: 0, length };
    Some(Type { size: Some(size), form: Form::Container(string) })
}

/// The wrappers on a path differ between versions of a library, so one that is missing is passed over.
fn find_path(record: &Die, path: &str) -> Option<(u64, TypeRef)> {
    let find = |record: &Die, name| find(record, name, &mut SEARCH_BUDGET.clone());
    let (wrappers, name) = path.rsplit_once('.').unwrap_or(("", path));
    let mut inner = record.clone();
    let mut start = 0_u64;
    for wrapper in wrappers.split_terminator('.') {
        if let Some((offset, ty)) = find(&inner, wrapper) {
            inner = ty.underlying()?;
            start = start.checked_add(offset)?;
        }
    }
    let (offset, ty) = find(&inner, name)?;
    Some((start.checked_add(offset)?, ty))
}

/// The byte offset and type of the innermost member of that name, through bases and wrappers.
fn find(record: &Die, name: &str, budget: &mut u32) -> Option<(u64, TypeRef)> {
    members(record).into_iter().find_map(|member| {
        *budget = budget.checked_sub(1)?;
        let Offset::Bits(offset) = member.offset else { return None };
        let wrapper = member.ty.underlying().filter(|die| is_record(die.tag()));
        let inner = wrapper.and_then(|wrapper| find(&wrapper, name, budget));
        let (within, ty) = inner.or((member.name == Some(name)).then_some((0, member.ty)))?;
        Some((within.checked_add(offset / 8)?, ty))
    })
}
