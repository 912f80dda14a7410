//! Typed places in the program, as expressions that GDB evaluates. All are in C++, whatever the program's language.

use anyhow::{Error, Result};

use super::{
    containers::Container,
    layout::{self, Member},
};
use crate::{
    arch::target::{self, FloatLayout},
    dwarf,
    mi::{Lost, Reply, Session, quote},
    site::{Kind, OutOfSight, Shape, Step, Storage},
};

/// Words that GDB reserves in C++, even in quotes, and that other languages allow as names.
const RESERVED: &str = "and bitand bitor class compl decltype delete false namespace new not operator or template this \
                        true typeid typename xor";

const OPTIMISED_OUT: &str = "<optimized out>";
const HAS_64_BITS_OF_PRECISION: &str =
    "(typeof(#))1 + (typeof(#))1e-25 == (typeof(#))1 && (typeof(#))1 + (typeof(#))1e-18 > (typeof(#))1";

#[derive(Debug, Clone)]
pub struct Value {
    /// GDB's numbers of the thread and frame in which the expression holds.
    pub frame: (u64, usize),
    pub expression: String,
    /// Of a bit-field.
    pub bits: Option<u32>,
    /// Of an anonymous struct or union, which has no expression of its own.
    pub members: Option<Vec<Member>>,
    /// For an element of `vector<bool>`: where its bit is in the word that the expression names.
    pub shift: Option<u64>,
    /// Its pointers are not followed.
    pub may_point_past_end: bool,
    /// Not yet constructed: a container's header in it is left over from something else.
    pub is_unconstructed: bool,
}

impl Value {
    pub fn new(frame: (u64, usize), expression: String) -> Self {
        Self {
            frame,
            expression,
            bits: None,
            members: None,
            shift: None,
            may_point_past_end: false,
            is_unconstructed: false,
        }
    }

    fn derive(&self, expression: String) -> Self {
        Self { expression, bits: None, members: None, shift: None, ..*self }
    }

    fn member(&self, path: &str) -> Self {
        self.derive(format!("{}.{path}", self.expression))
    }
}

/// Keeps a name such as `ns::table<int>` one name. Shorter ones would pass for characters.
pub fn name(text: &str) -> String {
    if text.len() > 2 { format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")) } else { text.to_owned() }
}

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

pub struct Evaluator<'a> {
    pub mi: &'a mut Session,
    pub is_big_endian: bool,
}

impl Evaluator<'_> {
    fn ask(&mut self, value: &Value, command: &str, text: &str) -> Result<Result<Reply, String>> {
        let (thread, frame) = value.frame;
        let (verb, operands) = command.split_once(' ').unwrap_or((command, ""));
        let line = format!("{verb} --thread {thread} --frame {frame} {operands} {}", quote(text));
        let reply = self.mi.attempt(&line)?;
        if reply.is_ok() || !RESERVED.split(' ').any(|word| text.contains(&name(word))) {
            return Ok(reply);
        }
        self.mi.call("-gdb-set language c")?;
        let reply = self.mi.attempt(&line)?;
        self.mi.call("-gdb-set language c++").map(|_| reply)
    }

    /// `template` has `#` for the value.
    fn evaluate(&mut self, value: &Value, template: &str) -> Result<Result<String, String>> {
        let reply = self.ask(value, "-data-evaluate-expression", &template.replace('#', &value.expression))?;
        Ok(reply.map(|reply| reply.fields.text("value").unwrap_or_default().to_owned()))
    }

    pub fn number(&mut self, value: &Value, template: &str) -> Result<Option<u64>> {
        let text = self.evaluate(value, &format!("(unsigned long long)({template})"))?;
        Ok(text.ok().and_then(|text| text.parse().ok()))
    }

    /// `false` if it is optimised out, or lives nowhere that could be written.
    pub fn exists(&mut self, value: &Value) -> Result<bool> {
        // Without an address it is in a register or in pieces, or else it is a constant. A constant pointer still leads
        // somewhere.
        let leads_on = |text: String| text.starts_with('{') || (text.starts_with("0x") && text != "0x0");
        Ok(self.is_stored(value)? || self.evaluate(value, "#")?.is_ok_and(leads_on))
    }

    fn is_stored(&mut self, value: &Value) -> Result<bool> {
        Ok(self.evaluate(value, "&#")?.is_ok() || self.is_assignable(value)?)
    }

    fn is_assignable(&mut self, value: &Value) -> Result<bool> {
        if self.evaluate(value, "&#")?.is_err_and(|reason| reason.contains("in register $")) {
            return Ok(self.evaluate(value, "#")?.is_ok_and(|text| !text.starts_with('<')));
        } else if self.evaluate(value, "#")?.is_ok_and(|text| text == OPTIMISED_OUT) {
            return Ok(false);
        }
        let live = self.live_registers(value)?;
        // GDB accepts an assignment to a piece that is only a formula, and answers that it is optimised out.
        let is_assignable = self.evaluate(value, "# = #")?.is_ok_and(|text| text != OPTIMISED_OUT);
        self.restore(value, &live).map(|_| is_assignable)
    }

    pub fn inspect(&mut self, value: &Value) -> Result<Inspected> {
        let empty = Inspected::plain(Shape::Empty);
        if let Some(members) = value.members.clone() {
            return Ok(Inspected { shape: record(&members), parts: Parts::Members(members, false), ..empty });
        }
        let Ok(reply) = self.ask(value, "-var-create v *", &value.expression)? else { return Ok(empty) };
        self.mi.call("-var-delete v")?;
        let text = reply.fields.text("value").unwrap_or_default();
        let type_name = reply.fields.text("type");
        let type_name = type_name.unwrap_or_default();
        let children = reply.fields.number("numchild").unwrap_or(0);
        let (shape, parts) = if type_name.ends_with('&') && !type_name.starts_with('&') || type_name.contains("(&)") {
            self.pointer(&value.derive(format!("(&{})", value.expression)), Step::Implicit, true)?
        } else if text.starts_with('[') {
            let (first, length) = self.bounds(value, type_name, children)?;
            (Shape::Array { length }, Parts::Elements(value.clone(), first))
        } else if type_name == "<invalid type code 13>" {
            // Fortran's string, which C++ has no word for.
            let characters = value.derive(format!("((unsigned char *)&{} - 1)", value.expression));
            (Shape::Array { length: self.number(value, "sizeof(#)")?.unwrap_or(0) }, Parts::Elements(characters, 1))
        } else if text == "{...}" {
            self.record(value)?
        } else if text.starts_with("0x") {
            self.pointer(value, Step::Dereference, children > 0)?
        } else if text.contains(" + ") && text.ends_with('i') {
            let size = self.number(value, "sizeof(#) / 8")?.unwrap_or(0);
            let half = ["float", "float", "double"].get(size as usize).unwrap_or(&"long double");
            (Shape::Record { fields: 2 }, Parts::Halves(value.derive(format!("(({half} *)&{})", value.expression))))
        } else if children == 0 {
            (self.scalar(value)?, Parts::None)
        } else {
            (Shape::Empty, Parts::None)
        };
        Ok(Inspected { shape, type_name: type_name.to_owned(), parts })
    }

    /// The first index and the length. GDB indexes by Fortran's bounds and strides in any language, but its count of
    /// `children` includes the gaps between the elements, and only in Fortran does it tell the bounds.
    fn bounds(&mut self, array: &Value, type_name: &str, children: u64) -> Result<(i64, u64)> {
        let type_name = dwarf::without_templates(type_name);
        let spelled = type_name.split(['[', ']']).nth(1).and_then(|length| length.parse().ok());
        let second = self.number(array, "(long long)&#[1] - (long long)&# == sizeof(#[1])")?;
        if spelled.is_none_or(|length: u64| length == children) && second != Some(0) || children == 0 {
            return Ok((0, children));
        }
        if self.evaluate(array, "$carolfi_array = &#")?.is_err() {
            return Ok((0, 0));
        }
        let mut bound = |function: &str| {
            let command = "-data-evaluate-expression --language fortran";
            let reply = self.ask(array, command, &format!("{function}(*$carolfi_array)"))?;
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

    fn pointer(&mut self, pointer: &Value, step: Step, has_type: bool) -> Result<(Shape, Parts)> {
        let (Some(bytes), Some(target)) = (self.number(pointer, "sizeof(#)")?, self.number(pointer, "#")?) else {
            return Ok((Shape::Empty, Parts::None));
        };
        let has_target = has_type && target != 0 && !pointer.may_point_past_end;
        let shape = match (self.is_stored(pointer)?, has_target) {
            (true, _) => Shape::Pointer { bits: 8 * bytes as u32, has_target },
            // Its value is only a formula, so all that can be written is what it points to.
            (false, true) => Shape::Record { fields: 1 },
            (false, false) => Shape::Empty,
        };
        Ok((shape, Parts::Target(step, pointer.clone())))
    }

    fn scalar(&mut self, value: &Value) -> Result<Shape> {
        let Some(bytes @ 1..=64) = self.number(value, "sizeof(#)")? else { return Ok(Shape::Empty) };
        let width = 8 * bytes as u32;
        let kind = match self.number(value, "(int)((typeof(#))-0.5 < 0) + (int)((typeof(#))-1 < 0)")? {
            Some(2) if width > 64 && self.number(value, HAS_64_BITS_OF_PRECISION)? == Some(1) => {
                Kind::Float(FloatLayout::EXTENDED)
            }
            Some(2) => Kind::binary_float(width),
            Some(1) => Kind::Signed,
            _ => Kind::Unsigned,
        };
        let without_padding = if let Kind::Float(layout) = kind { layout.bits() } else { width };
        Ok(Shape::Scalar { kind, bits: value.bits.unwrap_or(without_padding) })
    }

    fn record(&mut self, value: &Value) -> Result<(Shape, Parts)> {
        let Ok(reply) = self.ask(value, "-interpreter-exec console", &format!("ptype/or {}", value.expression))? else {
            return Ok((Shape::Empty, Parts::None));
        };
        let pointer_bytes = self.number(value, "sizeof(void *)")?.unwrap_or(8);
        let (type_name, members) = layout::members(&reply.console, pointer_bytes);
        let mut container = Container::recognise(&type_name);
        let length = container.as_ref().map(|container| self.number(value, &container.length)).transpose()?.flatten();
        // Such as a `std::span` whose length is part of its type.
        if let (Some(Container { length: expression, .. }), None) = (&container, length)
            && self.evaluate(value, &format!("sizeof({expression})"))?.is_err()
        {
            container = None;
        }
        let Some(container) = container else {
            return Ok((record(&members), Parts::Members(members, dwarf::may_point_past_end(&type_name))));
        };
        let start = value.derive(format!("({})", container.start.replace('#', &value.expression)));
        let word_bits = if container.holds_bits { 8 * pointer_bytes } else { 1 };
        let length = length.filter(|&length| length > 0 && !value.is_unconstructed);
        // A header that makes no sense has no elements.
        let last = length.map(|length| format!("*(char *)&#[0] + *(char *)&#[{}]", (length - 1) / word_bits));
        let is_mapped = last.map(|last| self.number(&start, &last)).transpose()?.flatten().is_some();
        let parts = if container.holds_bits { Parts::Bits(start, word_bits) } else { Parts::Elements(start, 0) };
        Ok((Shape::Array { length: length.filter(|&length| is_mapped && length < 1 << 48).unwrap_or(0) }, parts))
    }

    pub fn child(parent: &Value, inspected: &Inspected, index: u64) -> Option<(Step, Value)> {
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
                Member::Base(base) => (Step::Implicit, parent.derive(format!("(({}){outer})", name(&base)))),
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

    pub fn storage(&mut self, holder: &Value, inspected: &Inspected) -> Result<Storage> {
        let reason = self.evaluate(holder, "&#")?.err().unwrap_or_default();
        let register = reason.split_once("register $").map(|(_, register)| register);
        // GDB names the widest vector register that the machine has.
        let register = register.map(target::narrowest_vector);
        let type_name = Some(inspected.type_name.clone()).filter(|name| !name.is_empty());
        Ok(Storage { address: self.number(holder, "&#")?, register, type_name })
    }

    pub fn read(&mut self, holder: &Value, length: usize) -> Result<Option<Vec<u8>>> {
        if let Some(bits) = holder.bits {
            let shifted = format!("(unsigned long long)# >> {}", holder.shift.unwrap_or(0));
            let number = self.number(holder, &shifted)?.filter(|_| (1..=64).contains(&bits));
            return Ok(number.map(|number| self.bytes_of(number & (u64::MAX >> (64 - bits)), length)));
        }
        if let Some(address) = self.number(holder, "&#")? {
            let reply = self.mi.attempt(&format!("-data-read-memory-bytes {address:#x} {length}"))?.ok();
            let digits = reply.as_ref().and_then(|reply| reply.fields.list("memory").first()?.text("contents"));
            return Ok(digits.and_then(|digits| hex::decode(digits).ok()).filter(|bytes| bytes.len() == length));
        }
        // A piece of a variable may be a constant.
        if !holder.expression.starts_with('$') && !self.is_assignable(holder)? {
            return Ok(None);
        }
        let mut bytes = vec![];
        for (word, size) in words(length) {
            let Some(number) = self.number(holder, &word)? else { return Ok(None) };
            bytes.extend(self.bytes_of(number, size));
        }
        Ok(Some(bytes))
    }

    /// Writes the bytes, and reads them back.
    pub fn write(&mut self, holder: &Value, bytes: &[u8]) -> Result<()> {
        let lost = |reason: String| Error::from(Lost(format!("GDB could not write {}: {reason}", holder.expression)));
        if holder.frame.1 == 0 || self.number(holder, "&#")?.is_some() {
            return self.assign(holder, bytes)?.map_err(lost);
        }
        let before = self.read(holder, bytes.len())?.ok_or_else(|| lost("it cannot be read".to_owned()))?;
        if before == bytes {
            return Ok(());
        }
        let live = self.live_registers(holder)?;
        let Err(reason) = self.assign(holder, bytes)? else { return Ok(()) };
        let with_new = self.restore(holder, &live)?;
        self.assign(holder, &before)?.ok();
        let with_old = self.restore(holder, &live)?;
        self.flip_in_frame(holder, &with_new, &with_old)?;
        if self.read(holder, bytes.len())?.as_deref() == Some(bytes) { Ok(()) } else { Err(lost(reason)) }
    }

    /// The inner error says why the value does not have the bytes now.
    fn assign(&mut self, holder: &Value, bytes: &[u8]) -> Result<Result<(), String>> {
        let mut written = holder.clone();
        let address = self.number(holder, "&#")?;
        let refusal = if let Some(shift) = holder.shift {
            self.evaluate(holder, &format!("# = # & ~(1ULL << {shift}) | {}ULL << {shift}", self.number_of(bytes)))?
                .err()
        } else if holder.bits.is_some() {
            self.evaluate(holder, &format!("# = {}ULL", self.number_of(bytes)))?.err()
        } else if let Some(address) = address {
            // The expression may lead elsewhere once the value has changed.
            written = Value::new((holder.frame.0, 0), format!("(*(char *){address:#x})"));
            self.mi.attempt(&format!("-data-write-memory-bytes {address:#x} {}", hex::encode(bytes)))?.err()
        } else {
            let mut refusal = None;
            for ((word, _), bytes) in words(bytes.len()).zip(bytes.chunks(word_size(bytes.len()))) {
                refusal = refusal.or(self.evaluate(holder, &format!("{word} = {}ULL", self.number_of(bytes)))?.err());
            }
            refusal
        };
        let is_written = refusal.is_none() && self.read(&written, bytes.len())?.as_deref() == Some(bytes);
        Ok(if is_written { Ok(()) } else { Err(refusal.unwrap_or_else(|| "it reads back differently".to_owned())) })
    }

    fn bytes_of(&self, number: u64, length: usize) -> Vec<u8> {
        let low_first = number.to_le_bytes().into_iter().take(length);
        if self.is_big_endian { low_first.rev().collect() } else { low_first.collect() }
    }

    fn number_of(&self, bytes: &[u8]) -> u64 {
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        if self.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
    }
}

fn record(members: &[Member]) -> Shape {
    if members.is_empty() { Shape::Empty } else { Shape::Record { fields: members.len() as u64 } }
}

fn word_size(length: usize) -> usize {
    1 << length.trailing_zeros().min(3)
}

/// Templates for the words of a value that has no address. A cast to an array of the same size keeps the bits and the
/// place, so even a NaN in a vector register is read and written exactly.
fn words(length: usize) -> impl Iterator<Item = (String, usize)> {
    let size = word_size(length);
    let unit = ["char", "short", "int", "long long"][size.ilog2() as usize];
    let count = length / size;
    (0..count).map(move |index| (format!("((unsigned {unit}[{count}])#)[{index}]"), size))
}
