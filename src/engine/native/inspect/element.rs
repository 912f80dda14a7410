//! Finds the element or field that has a bit of memory.

use std::ops::Range;

use super::{
    state::ThreadState,
    target::Home,
    thread::InspectedThread,
    value::{Place, Value},
};
use crate::{
    dwarf::{self, Shape, Step},
    site::{Cell, NamedRange},
};

/// Ends a type that contains itself, which only broken debug information has.
pub const MAX_DEPTH: usize = 64;
/// In bytes, with room to spare.
const LONGEST_SCALAR: u64 = 4 << 10;

/// Where a pointer points.
pub fn address_in(inspected: &InspectedThread, value: &dwarf::Value) -> Option<u64> {
    value.pointed_address(&inspected.state)
}

/// `p[i]`, or `*p` where the pointer's memory has room for only one.
pub fn element_at(
    state: &ThreadState,
    holder: &dwarf::Value,
    bytes: &Range<u64>,
    address: u64,
) -> Option<(Step, dwarf::Value)> {
    let (step, element) = holder.child_at(state, address)?;
    let is_alone =
        |own: Range<u64>| own.start == bytes.start && bytes.end.saturating_sub(own.end) < own.end - own.start;
    if holder.is_pointer() && element.memory(state).is_some_and(is_alone) {
        return holder.child(state, 0);
    }
    Some((step, element))
}

/// The scalar that has the bit, or else the aligned word.
pub fn element_with_bit(
    inspected: &InspectedThread,
    named_range: Option<&NamedRange<Value>>,
    (address, bit): (u64, u32),
) -> Cell<Value> {
    let thread = inspected.thread.number;
    let mut path = named_range.map(|named_range| named_range.path.clone()).unwrap_or_default();
    let mut member = None;
    if let Some(named_range) = named_range
        && let Place::Typed(holder) = &named_range.holder.place
    {
        member = holder.member_name();
        let mut value = Some(holder.clone());
        if named_range.is_pointed_at {
            // Behind a `void *`, the index counts bytes.
            let offset =
                address_in(inspected, holder).map(|target| Step::Index((address & !7).wrapping_sub(target) as i64));
            let (step, element) = element_at(&inspected.state, holder, &named_range.bytes, address).unzip();
            path.extend(step.or(offset));
            value = element;
        }
        if let Some((scalar, bit)) =
            value.and_then(|value| scalar_at(inspected, value, (address, bit), &mut path, &mut member))
        {
            return Cell { value: Value::typed(thread, scalar), bit, path, member };
        }
    }
    Cell {
        value: Value::raw(thread, Home::Memory(address & !7), 0, 64),
        bit: (address % 8) as u32 * 8 + bit,
        path,
        member,
    }
}

/// With the number of the bit in it. Where there is none, the path and the member are those of what has the padding.
fn scalar_at(
    inspected: &InspectedThread,
    value: dwarf::Value,
    at: (u64, u32),
    path: &mut Vec<Step>,
    member: &mut Option<&'static str>,
) -> Option<(dwarf::Value, u32)> {
    let state = &inspected.state;
    *member = value.member_name();
    match value.shape(state) {
        Shape::Scalar { .. } | Shape::Pointer { .. } => bit_in(&value, at).map(|bit| (value, bit)),
        shape if path.len() <= MAX_DEPTH => {
            // Bit-fields share bytes.
            let fields = if let Shape::Record { fields } = shape { fields } else { 0 };
            let is_hit = |(_, field): &(Step, dwarf::Value)| {
                matches!(field.shape(state), Shape::Scalar { .. }) && bit_in(field, at).is_some()
            };
            let field = (0..fields).filter_map(|index| value.child(state, index)).find(is_hit);
            let (step, child) = field.or_else(|| value.child_at(state, at.0))?;
            path.push(step);
            scalar_at(inspected, child, at, path, member)
        }
        _ => None,
    }
}

fn bit_in(scalar: &dwarf::Value, (address, bit): (u64, u32)) -> Option<u32> {
    let mut below = 0;
    for piece in scalar.pieces() {
        if let dwarf::Home::Memory(start) = piece.home
            && let Some(bytes) = address.checked_sub(start).filter(|&bytes| bytes < LONGEST_SCALAR)
            && let Some(offset) = (bytes * 8 + u64::from(bit)).checked_sub(piece.bit_offset)
            && offset < piece.bits
        {
            return Some((below + offset) as u32);
        }
        below += piece.bits;
    }
    None
}
