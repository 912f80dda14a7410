//! The `bits` key.

use crate::{dwarf::Kind, fault::Bits};

/// Those bits of a value `width` bits wide that the items allow, ascending. No items allow all.
pub fn allowed(items: &[Bits], kind: Kind, width: u32) -> Vec<u32> {
    let (mantissa, exponent) = match kind {
        Kind::Float(layout) => (layout.mantissa_bits, layout.exponent_bits),
        Kind::Signed | Kind::Unsigned => (0, 0),
    };
    let has = |item: Bits, bit: u32| match item {
        Bits::Range(first, last) => (first..=last).contains(&bit),
        Bits::Sign => kind != Kind::Unsigned && bit == width - 1,
        Bits::Exponent => (mantissa..mantissa + exponent).contains(&bit),
        Bits::Mantissa => bit < mantissa,
    };
    (0..width).filter(|&bit| items.is_empty() || items.iter().any(|&item| has(item, bit))).collect()
}
