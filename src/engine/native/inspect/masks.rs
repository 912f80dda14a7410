//! Which bits of a value belong to members that a filter keeps. Each bit goes where `element_with_bit` puts it.

use super::{
    element::MAX_DEPTH,
    routes::{Spacing, is_inline},
    state::ThreadState,
};
use crate::{
    dwarf::{self, Shape},
    site::{Mask, MemberFilter, Placed},
    sys::interrupt,
};

pub struct Masks<'a> {
    pub state: &'a ThreadState,
    pub keeps: MemberFilter<'a>,
}

impl Masks<'_> {
    /// For what belongs to the same member as this value.
    pub fn uniform(&self, value: &dwarf::Value) -> Mask {
        Mask::Uniform((self.keeps)(value.member_name()))
    }

    /// From the start of its memory.
    pub fn of_value(&self, value: &dwarf::Value, depth: usize) -> Mask {
        let state = self.state;
        let bytes = (value.contents().has_members && depth < MAX_DEPTH).then(|| value.memory(state)).flatten();
        match (bytes, value.shape(state)) {
            (Some(bytes), Shape::Record { fields }) => {
                let fields = Vec::from_iter((0..fields).filter_map(|index| Some(value.child(state, index)?.1)));
                let from_start = |address: u64| address.checked_sub(bytes.start)?.checked_mul(8);
                let scalar = |field: &dwarf::Value| {
                    let [piece] = field.pieces()[..] else { return None };
                    let dwarf::Home::Memory(address) = piece.home else { return None };
                    let start = from_start(address)? + piece.bit_offset;
                    let is_scalar = matches!(field.shape(state), Shape::Scalar { .. });
                    is_scalar.then(|| Placed { bits: start..start + piece.bits, mask: self.uniform(field) })
                };
                let whole = |field: &dwarf::Value| {
                    let own = field.memory(state)?;
                    Some(Placed {
                        bits: from_start(own.start)?..from_start(own.end)?,
                        mask: self.of_value(field, depth + 1),
                    })
                };
                let padding = Placed { bits: 0..u64::MAX, mask: self.uniform(value) };
                let parts = fields.iter().filter_map(scalar).chain(fields.iter().filter_map(whole));
                Mask::layered(parts.chain([padding]).collect())
            }
            (Some(bytes), Shape::Array { .. }) if is_inline(state, value) => match value.stride(state) {
                Some(stride) => self.of_elements(value, Spacing { first: bytes.start, stride }, bytes.end, depth + 1),
                None => self.uniform(value),
            },
            _ => self.uniform(value),
        }
    }

    /// From the start of the first.
    pub fn of_elements(
        &self,
        holder: &dwarf::Value,
        Spacing { first, stride }: Spacing,
        end: u64,
        depth: usize,
    ) -> Mask {
        let at = |address| match holder.child_at(self.state, address) {
            Some((_, element)) => self.of_value(&element, depth),
            None => self.uniform(holder),
        };
        let period = stride.saturating_mul(8);
        if !holder.element_contents().varies {
            return Mask::repeated(period, at(first));
        }
        // The caller reports the interrupt.
        let addresses = (first..end).step_by(stride as usize).take_while(|_| interrupt::check().is_ok());
        let placed = |address: u64| {
            let start = 8 * (address - first);
            Placed { bits: start..start.saturating_add(period), mask: at(address) }
        };
        Mask::layered(addresses.map(placed).collect())
    }
}
