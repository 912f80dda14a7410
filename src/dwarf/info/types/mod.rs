//! Types, reduced to what is needed to find their scalars.
//!
//! Arrays and containers are types and have types, so the three files of this folder import each other.

pub mod arrays;
pub mod containers;

use gimli::AttributeValue;

use self::{arrays::Array, containers::Container};
use super::{
    containers::may_point_past_end,
    die::{Die, DieRef},
    location::{Expression, constant},
    outline::{is_record, qualified_name, records_named},
    unit::Language,
};
use crate::{
    arch::target::{FloatLayout, word},
    dwarf::{
        lookup::{Memo, identity, leak},
        system::{is_go_library, is_system_source},
    },
};

/// Of typedefs and qualifiers, which in a damaged file may form a circle.
const LONGEST_CHAIN: usize = 64;
const WIDEST_SCALAR: u64 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float(FloatLayout),
}

impl Kind {
    /// IEEE 754's binary format of this width. Of a float of any other width only the sign is known.
    pub fn binary_float(bits: u32) -> Self {
        FloatLayout::binary(bits).map_or(Self::Signed, Self::Float)
    }
}

#[derive(Clone, Copy)]
pub enum TypeRef {
    Void,
    Entry(DieRef),
    /// A scalar that has no entry of its own, such as half of a complex number.
    Made(&'static str, &'static Type),
}

pub struct Type {
    /// In bytes. An array's may be known only at run time.
    pub size: Option<u64>,
    pub form: Form,
}

pub enum Form {
    Scalar { kind: Kind, bits: u32 },
    Pointer { target: TypeRef, is_reference: bool },
    Array(Array),
    Record(Record),
    Container(Container),
    Empty,
}

#[derive(Default)]
pub struct Record {
    /// Whether the program's own source declares it, rather than a standard library, a system header or the compiler.
    pub is_own: bool,
    pub members: Vec<Member>,
    /// Those of a Rust enum, of which `tag` says which is live.
    pub variants: Vec<(Option<u64>, Member)>,
    pub tag: Option<Member>,
    /// An iterator, or a container's insides.
    pub may_point_past_end: bool,
}

pub struct Member {
    /// `None` for a base class or an anonymous member.
    pub name: Option<&'static str>,
    pub ty: TypeRef,
    pub offset: Offset,
    /// Of a bit-field.
    pub bits: Option<u32>,
}

#[derive(Clone, Copy)]
pub enum Offset {
    Bits(u64),
    /// From the object's address to that of a virtual base.
    Computed(Expression),
}

static EMPTY: Type = Type { size: None, form: Form::Empty };
pub static BYTE: Type = Type { size: Some(1), form: Form::Scalar { kind: Kind::Unsigned, bits: 8 } };

impl TypeRef {
    pub fn of(die: &Die) -> Self {
        die.reference(gimli::DW_AT_type).map_or(Self::Void, Self::Entry)
    }

    pub fn get(self) -> &'static Type {
        match self {
            Self::Void => &EMPTY,
            Self::Made(_, made) => made,
            Self::Entry(at) => {
                static TYPES: Memo<(usize, usize), Option<Type>> = Memo::new();
                TYPES.get((identity(at.unit), at.offset.0), || parse(&self.underlying()?)).as_ref().unwrap_or(&EMPTY)
            }
        }
    }

    /// The entry behind typedefs and qualifiers.
    pub fn underlying(self) -> Option<Die> {
        let Self::Entry(mut at) = self else { return None };
        for _ in 0..LONGEST_CHAIN {
            let die = at.read()?;
            at = match die.tag() {
                gimli::DW_TAG_typedef
                | gimli::DW_TAG_const_type
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type
                | gimli::DW_TAG_atomic_type
                | gimli::DW_TAG_subrange_type => die.reference(gimli::DW_AT_type)?,
                gimli::DW_TAG_enumeration_type if die.entry.has_attr(gimli::DW_AT_type) => {
                    die.reference(gimli::DW_AT_type)?
                }
                _ if die.entry.has_attr(gimli::DW_AT_signature) => die.reference(gimli::DW_AT_signature)?,
                _ => return Some(die),
            };
        }
        None
    }

    pub fn name(self) -> String {
        let mut current = self;
        let mut before = String::new();
        let mut after = String::new();
        for _ in 0..LONGEST_CHAIN {
            let die = match current {
                Self::Made(name, _) => return name.to_owned(),
                Self::Entry(at) => at.read(),
                Self::Void => None,
            };
            let Some(die) = die else { break };
            if let Some(name) = if is_record(die.tag()) { qualified_name(&die) } else { die.name().map(str::to_owned) }
            {
                return format!("{before}{name}{after}");
            }
            match die.tag() {
                gimli::DW_TAG_pointer_type => after.insert_str(0, " *"),
                gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => after.insert_str(0, " &"),
                gimli::DW_TAG_array_type => after.insert_str(0, " []"),
                gimli::DW_TAG_const_type if !before.contains("const") => before.push_str("const "),
                gimli::DW_TAG_subroutine_type => return format!("function{after}"),
                gimli::DW_TAG_string_type => return format!("character{after}"),
                tag if is_record(tag) => return format!("{before}{{...}}{after}"),
                _ => {}
            }
            current = Self::of(&die);
        }
        format!("{before}void{after}").replace("* *", "**")
    }
}

/// Never calls `TypeRef::get`, so that types that contain themselves cannot make it recurse.
fn parse(die: &Die) -> Option<Type> {
    let size = die.number(gimli::DW_AT_byte_size);
    match die.tag() {
        gimli::DW_TAG_base_type => base_type(die, size?),
        gimli::DW_TAG_enumeration_type => scalar(Kind::Unsigned, size?),
        gimli::DW_TAG_ptr_to_member_type => {
            let is_method = TypeRef::of(die).underlying()?.tag() == gimli::DW_TAG_subroutine_type;
            scalar(Kind::Unsigned, if is_method { 16 } else { 8 })
        }
        tag @ (gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type) => {
            let is_reference = tag != gimli::DW_TAG_pointer_type;
            Some(Type { size: Some(8), form: Form::Pointer { target: TypeRef::of(die), is_reference } })
        }
        gimli::DW_TAG_array_type => Some(Type { size: None, form: Form::Array(Array::parse(die)) }),
        gimli::DW_TAG_string_type => Some(Type { size: None, form: Form::Array(Array::of_characters(die)) }),
        tag if is_record(tag) && die.is_declaration() => {
            containers::undescribed(die).or_else(|| record(&definition(die)?))
        }
        tag if is_record(tag) => record(die),
        _ => None,
    }
}

fn scalar(kind: Kind, size: u64) -> Option<Type> {
    let form = (1..=WIDEST_SCALAR).contains(&size).then(|| Form::Scalar { kind, bits: size as u32 * 8 })?;
    Some(Type { size: Some(size), form })
}

fn base_type(die: &Die, size: u64) -> Option<Type> {
    let name = die.name().unwrap_or_default();
    // DWARF does not tell an extended format and its padding from a quadruple-precision number.
    let float = |size: u64| match size {
        16 if !["128", "kind=16"].iter().any(|mark| name.contains(mark)) => {
            let layout = die.unit.peers.file.architecture.long_double;
            Some(Type { size: Some(size), form: Form::Scalar { kind: Kind::Float(layout), bits: layout.bits() } })
        }
        _ => scalar(Kind::binary_float(size.checked_mul(8)?.try_into().ok()?), size),
    };
    match die.own(gimli::DW_AT_encoding)? {
        AttributeValue::Encoding(gimli::DW_ATE_float) => float(size),
        AttributeValue::Encoding(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char) => scalar(Kind::Signed, size),
        AttributeValue::Encoding(gimli::DW_ATE_complex_float) => {
            let ty = TypeRef::Made(name, leak(float(size / 2)?));
            let half = |name, offset| Member { name: Some(name), ty, offset: Offset::Bits(offset), bits: None };
            let members = vec![half("real", 0), half("imag", size * 4)];
            Some(Type { size: Some(size), form: Form::Record(Record { members, ..Record::default() }) })
        }
        _ => scalar(Kind::Unsigned, size),
    }
}

/// Compilers describe a class in only one of the units that use it.
fn definition(declaration: &Die) -> Option<Die> {
    let name = declaration.name()?;
    let qualified = qualified_name(declaration);
    let mut records = records_named(declaration.unit.peers, name);
    records.find(|record| qualified_name(record) == qualified)
}

fn record(die: &Die) -> Option<Type> {
    let size = die.number(gimli::DW_AT_byte_size);
    let name = qualified_name(die).unwrap_or_default();
    if let Some(container) = Container::recognise(die, &name) {
        return Some(Type { size, form: Form::Container(container) });
    }
    let may_point_past_end = may_point_past_end(&name);
    let is_own = is_own(die, &name);
    let mut record = Record { is_own, members: members(die), may_point_past_end, ..Record::default() };
    if let Some(part) = die.children_tagged(gimli::DW_TAG_variant_part).next() {
        let tag = part.reference(gimli::DW_AT_discr).and_then(|tag| Member::parse(&tag.read()?));
        record.tag = tag.map(|tag| Member { name: Some("tag"), ..tag });
        let variant = |variant: Die| {
            let value = variant.own(gimli::DW_AT_discr_value).map(|value| match value {
                AttributeValue::Block(wide) => word(wide.slice()),
                other => constant(&other).unwrap_or_default().cast_unsigned(),
            });
            Some((value, members(&variant).pop()?))
        };
        record.variants = part.children_tagged(gimli::DW_TAG_variant).filter_map(variant).collect();
    }
    Some(Type { size, form: Form::Record(record) })
}

/// rustc, gfortran and Go do not say where a type is declared, so there its name tells.
fn is_own(record: &Die, name: &str) -> bool {
    match (record.unit.language(), record.file(gimli::DW_AT_decl_file)) {
        (Language::Rust, _) => {
            let is_built_in = name.starts_with(['(', '&', '*', '[', '{']) || name.contains("::{closure_env");
            !is_built_in && !["std::", "core::", "alloc::", "hashbrown::"].iter().any(|root| name.starts_with(root))
        }
        (Language::Go, _) => name.contains('.') && !name.starts_with(['[', '*']) && !is_go_library(name),
        (_, Some(file)) => !is_system_source(file),
        (_, None) => !name.starts_with("std::") && !name.starts_with("__"),
    }
}

/// Base classes first. Static members are globals.
pub fn members(record: &Die) -> Vec<Member> {
    let is_part =
        |die: &Die| matches!(die.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance) && !die.is_declaration();
    let mut parts: Vec<_> = record.children().filter(is_part).collect();
    parts.sort_by_key(|part| part.tag() != gimli::DW_TAG_inheritance);
    parts.iter().filter_map(Member::parse).collect()
}

impl Member {
    fn parse(die: &Die) -> Option<Self> {
        let bits = die.number(gimli::DW_AT_bit_size).map(|bits| bits.min(WIDEST_SCALAR * 8) as u32);
        let offset = match die.own(gimli::DW_AT_data_member_location) {
            Some(AttributeValue::Exprloc(code)) => Offset::Computed(Expression { unit: die.unit, code }),
            Some(bytes) => {
                Offset::Bits(bytes.udata_value()?.checked_mul(8)?.checked_add_signed(old_bit_offset(die).unwrap_or(0))?)
            }
            None => Offset::Bits(
                die.number(gimli::DW_AT_data_bit_offset).or(old_bit_offset(die).map(i64::cast_unsigned)).unwrap_or(0),
            ),
        };
        Some(Self { name: die.name(), ty: TypeRef::of(die), offset, bits })
    }
}

/// Before DWARF 5, a bit-field is placed from the most significant end of its storage unit.
fn old_bit_offset(member: &Die) -> Option<i64> {
    let number = |name| constant(&member.own(name)?);
    let from_top = number(gimli::DW_AT_bit_offset)?;
    number(gimli::DW_AT_byte_size)?.checked_mul(8)?.checked_sub(from_top)?.checked_sub(number(gimli::DW_AT_bit_size)?)
}
