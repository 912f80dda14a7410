//! What kind of value an expression is, and the expressions for its parts.

use anyhow::{Error, Result};

use super::{
    access,
    containers::Container,
    evaluator::{Evaluator, Value, name},
    layout::{self, Member},
};
use crate::{
    arch::target::{self, FloatLayout},
    dwarf,
    site::{Kind, OutOfSight, Shape, Step, Storage},
};

const HAS_64_BITS_OF_PRECISION: &str =
    "(typeof(#))1 + (typeof(#))1e-25 == (typeof(#))1 && (typeof(#))1 + (typeof(#))1e-18 > (typeof(#))1";

/// What GDB found a value to be.
#[derive(Clone)]
pub struct Inspected {
    pub shape: Shape,
    type_name: String,
    parts: Parts,
}

impl Inspected {
    pub fn plain(shape: Shape) -> Self {
        Self { shape, type_name: String::new(), parts: Parts::None }
    }
}

#[derive(Clone)]
enum Parts {
    None,
    /// A pointer, or the address that a reference holds.
    Target(Step, Value),
    /// An array or a pointer, and the index of its first element.
    Elements(Value, i64),
    /// A pointer to the real part of a complex number.
    Halves(Value),
    /// A pointer to the words of a `vector<bool>`, and their width.
    Bits(Value, u64),
    /// And whether the pointers among them may point past the end of something.
    Members(Vec<Member>, bool),
}

pub fn inspect(gdb: &mut Evaluator, value: &Value) -> Result<Inspected> {
    let empty = Inspected::plain(Shape::Empty);
    if let Some(members) = value.members.clone() {
        return Ok(Inspected { shape: record_shape(&members), parts: Parts::Members(members, false), ..empty });
    }
    let Ok(reply) = gdb.ask(value, "-var-create v *", &value.expression)? else { return Ok(empty) };
    gdb.mi.call("-var-delete v")?;
    let text = reply.fields.text("value").unwrap_or_default();
    let type_name = reply.fields.text("type");
    let type_name = type_name.unwrap_or_default();
    let children = reply.fields.number("numchild").unwrap_or(0);
    let (shape, parts) = if type_name.ends_with('&') && !type_name.starts_with('&') || type_name.contains("(&)") {
        pointer(gdb, &value.derive(format!("(&{})", value.expression)), Step::Implicit, true)?
    } else if text.starts_with('[') {
        let (first, length) = bounds(gdb, value, type_name, children)?;
        (Shape::Array { length }, Parts::Elements(value.clone(), first))
    } else if type_name == "<invalid type code 13>" {
        // Fortran's string, which C++ has no word for.
        let characters = value.derive(format!("((unsigned char *)&{} - 1)", value.expression));
        (Shape::Array { length: gdb.number(value, "sizeof(#)")?.unwrap_or(0) }, Parts::Elements(characters, 1))
    } else if text == "{...}" {
        record(gdb, value)?
    } else if text.starts_with("0x") {
        pointer(gdb, value, Step::Dereference, children > 0)?
    } else if text.contains(" + ") && text.ends_with('i') {
        let size = gdb.number(value, "sizeof(#) / 8")?.unwrap_or(0);
        let half = ["float", "float", "double"].get(size as usize).unwrap_or(&"long double");
        (Shape::Record { fields: 2 }, Parts::Halves(value.derive(format!("(({half} *)&{})", value.expression))))
    } else if children == 0 {
        (scalar(gdb, value)?, Parts::None)
    } else {
        (Shape::Empty, Parts::None)
    };
    Ok(Inspected { shape, type_name: type_name.to_owned(), parts })
}

/// The first index and the length. GDB indexes by Fortran's bounds and strides in any language, but its count of
/// `children` includes the gaps between the elements, and only in Fortran does it tell the bounds.
fn bounds(gdb: &mut Evaluator, array: &Value, type_name: &str, children: u64) -> Result<(i64, u64)> {
    let type_name = dwarf::without_templates(type_name);
    let spelled = type_name.split(['[', ']']).nth(1).and_then(|length| length.parse().ok());
    let second = gdb.number(array, "(long long)&#[1] - (long long)&# == sizeof(#[1])")?;
    if spelled.is_none_or(|length: u64| length == children) && second != Some(0) || children == 0 {
        return Ok((0, children));
    }
    if gdb.evaluate(array, "$carolfi_array = &#")?.is_err() {
        return Ok((0, 0));
    }
    let mut bound = |function: &str| {
        let command = "-data-evaluate-expression --language fortran";
        let reply = gdb.ask(array, command, &format!("{function}(*$carolfi_array)"))?;
        // One for each dimension. The last varies slowest.
        let list = reply.as_ref().ok().and_then(|reply| reply.fields.text("value")).unwrap_or_default();
        list.trim_end_matches(')').rsplit(['(', ' ']).next().and_then(|last| last.parse::<i64>().ok()).ok_or_else(
            || {
                let cause = format!("GDB does not tell the bounds of {}", array.expression);
                Error::from(OutOfSight(format!("{cause}; use GDB 11 or later, or engine = ptrace")))
            },
        )
    };
    let first = bound("lbound")?;
    let last = bound("ubound")?;
    Ok((first, last.saturating_sub(first).saturating_add(1).max(0).cast_unsigned()))
}

fn pointer(gdb: &mut Evaluator, pointer: &Value, step: Step, has_type: bool) -> Result<(Shape, Parts)> {
    let (Some(bytes), Some(target)) = (gdb.number(pointer, "sizeof(#)")?, gdb.number(pointer, "#")?) else {
        return Ok((Shape::Empty, Parts::None));
    };
    let has_target = has_type && target != 0 && !pointer.may_point_past_end;
    let shape = match (access::is_stored(gdb, pointer)?, has_target) {
        (true, _) => Shape::Pointer { bits: 8 * bytes as u32, has_target },
        // Its value is only a formula, so all that can be written is what it points to.
        (false, true) => Shape::Record { fields: 1 },
        (false, false) => Shape::Empty,
    };
    Ok((shape, Parts::Target(step, pointer.clone())))
}

fn scalar(gdb: &mut Evaluator, value: &Value) -> Result<Shape> {
    let Some(bytes @ 1..=64) = gdb.number(value, "sizeof(#)")? else { return Ok(Shape::Empty) };
    let width = 8 * bytes as u32;
    let kind = match gdb.number(value, "(int)((typeof(#))-0.5 < 0) + (int)((typeof(#))-1 < 0)")? {
        Some(2) if width > 64 && gdb.number(value, HAS_64_BITS_OF_PRECISION)? == Some(1) => {
            Kind::Float(FloatLayout::EXTENDED)
        }
        Some(2) => Kind::binary_float(width),
        Some(1) => Kind::Signed,
        _ => Kind::Unsigned,
    };
    let without_padding = if let Kind::Float(layout) = kind { layout.bits() } else { width };
    Ok(Shape::Scalar { kind, bits: value.bits.unwrap_or(without_padding) })
}

fn record(gdb: &mut Evaluator, value: &Value) -> Result<(Shape, Parts)> {
    let Ok(reply) = gdb.ask(value, "-interpreter-exec console", &format!("ptype/or {}", value.expression))? else {
        return Ok((Shape::Empty, Parts::None));
    };
    let pointer_bytes = gdb.number(value, "sizeof(void *)")?.unwrap_or(8);
    let (type_name, members) = layout::members(&reply.console, pointer_bytes);
    let Some(container) = Container::recognise(gdb, value, &type_name, &members)? else {
        return Ok((record_shape(&members), Parts::Members(members, dwarf::may_point_past_end(&type_name))));
    };
    let start = value.derive(format!("({})", container.start.replace('#', &value.expression)));
    let word_bits = if container.holds_bits { 8 * pointer_bytes } else { 1 };
    let length = gdb.number(value, &container.length)?.filter(|&length| length > 0 && !value.is_unconstructed);
    // A header that makes no sense has no elements.
    let last = length.map(|length| format!("*(char *)&#[0] + *(char *)&#[{}]", (length - 1) / word_bits));
    let is_mapped = last.map(|last| gdb.number(&start, &last)).transpose()?.flatten().is_some();
    let parts = if container.holds_bits { Parts::Bits(start, word_bits) } else { Parts::Elements(start, 0) };
    Ok((Shape::Array { length: length.filter(|&length| is_mapped && length < 1 << 48).unwrap_or(0) }, parts))
}

pub fn child(parent: &Value, inspected: &Inspected, index: u64) -> Option<(Step, Value)> {
    let (step, child) = part(parent, inspected, index)?;
    let cursor = match (&inspected.parts, &step) {
        (Parts::Target(..), _) => parent.cursor.target(),
        (_, Step::Field(name)) => parent.cursor.field(name),
        (Parts::Members(members, _), _) => {
            let is_unnamed = |member: &&Member| matches!(member, Member::Base(_) | Member::Anonymous(_));
            parent.cursor.unnamed_part(members.iter().take(index as usize).filter(is_unnamed).count())
        }
        _ => parent.cursor,
    };
    Some((step, Value { cursor, ..child }))
}

fn part(parent: &Value, inspected: &Inspected, index: u64) -> Option<(Step, Value)> {
    let is_inside = matches!(inspected.parts, Parts::Members(_, true));
    let parent = &Value { may_point_past_end: parent.may_point_past_end || is_inside, ..parent.clone() };
    let outer = &parent.expression;
    Some(match &inspected.parts {
        Parts::None => return None,
        Parts::Target(step, pointer) => (step.clone(), parent.derive(format!("(*{})", pointer.expression))),
        Parts::Elements(array, first) => {
            let index = first.checked_add_unsigned(index)?;
            (Step::Index(index), parent.derive(format!("{}[{index}]", array.expression)))
        }
        Parts::Halves(real) => {
            let half = ["real", "imag"].get(index as usize)?.to_string();
            (Step::Field(half), parent.derive(format!("{}[{index}]", real.expression)))
        }
        Parts::Bits(words, width) => {
            let word = parent.derive(format!("{}[{}]", words.expression, index / width));
            (Step::Index(index as i64), Value { bits: Some(1), shift: Some(index % width), ..word })
        }
        Parts::Members(members, _) => match members.get(index as usize)?.clone() {
            // GDB takes a cast of a bare variable for a copy, which cannot be written.
            Member::Base(base) => (Step::Implicit, parent.derive(format!("(({})(0, {outer}))", name(&base)))),
            Member::Table(table) => (Step::Field(table), parent.derive(format!("(*(void ***)&{outer})"))),
            Member::Anonymous(members) => (Step::Implicit, Value { members: Some(members), ..parent.clone() }),
            Member::Field { name: field, bits } => {
                (Step::Field(field.clone()), Value { bits, ..parent.member(&name(&field)) })
            }
        },
    })
}

/// What holds the bits of a scalar, pointer or reference, and how many bytes they fill.
pub fn holder(value: &Value, inspected: &Inspected) -> (Value, usize) {
    let (Shape::Scalar { bits, .. } | Shape::Pointer { bits, .. }) = inspected.shape else {
        return (value.clone(), 0);
    };
    let holder = if let Parts::Target(_, pointer) = &inspected.parts { pointer } else { value };
    (holder.clone(), bits.div_ceil(8) as usize)
}

pub fn storage(gdb: &mut Evaluator, holder: &Value, inspected: &Inspected) -> Result<Storage> {
    let reason = gdb.evaluate(holder, "&#")?.err().unwrap_or_default();
    let register = reason.split_once("register $").map(|(_, register)| register);
    // GDB names the widest vector register that the machine has.
    let register = register.map(target::narrowest_vector);
    let type_name = Some(inspected.type_name.clone()).filter(|name| !name.is_empty());
    Ok(Storage { address: gdb.number(holder, "&#")?, register, type_name })
}

fn record_shape(members: &[Member]) -> Shape {
    if members.is_empty() { Shape::Empty } else { Shape::Record { fields: members.len() as u64 } }
}
