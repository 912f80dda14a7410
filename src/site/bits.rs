//! The `bits` key.

use super::Kind;
use crate::fault::Bits;

/// Those bits of a value `width` bits wide that the items allow, ascending. No items allow all.
pub fn allowed(items: &[Bits], kind: Kind, width: u32) -> Vec<u32> {
    // IEEE 754's binary formats, and the x87's, whose mantissa includes its leading bit.
    let mantissa = match (kind, width) {
        (Kind::Float, 16) => Some(10),
        (Kind::Float, 32) => Some(23),
        (Kind::Float, 64) => Some(52),
        (Kind::Float, 80) => Some(64),
        (Kind::Float, 128) => Some(112),
        _ => None,
    };
    let has = |item: Bits, bit: u32| match item {
        Bits::Range(first, last) => (first..=last).contains(&bit),
        Bits::Sign => kind != Kind::Unsigned && bit == width - 1,
        Bits::Exponent => mantissa.is_some_and(|mantissa| (mantissa..width - 1).contains(&bit)),
        Bits::Mantissa => mantissa.is_some_and(|mantissa| bit < mantissa),
    };
    (0..width).filter(|&bit| items.is_empty() || items.iter().any(|&item| has(item, bit))).collect()
}
