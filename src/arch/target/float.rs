//! The formats of floating-point numbers.

/// From the lowest bit: the mantissa, the exponent and one bit of sign.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FloatLayout {
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
}

impl FloatLayout {
    pub const HALF: Self = Self { exponent_bits: 5, mantissa_bits: 10 };
    pub const BFLOAT: Self = Self { exponent_bits: 8, mantissa_bits: 7 };
    pub const SINGLE: Self = Self { exponent_bits: 8, mantissa_bits: 23 };
    pub const DOUBLE: Self = Self { exponent_bits: 11, mantissa_bits: 52 };
    /// Its mantissa includes the leading bit, and it is stored with padding.
    pub const EXTENDED: Self = Self { exponent_bits: 15, mantissa_bits: 64 };
    pub const QUADRUPLE: Self = Self { exponent_bits: 15, mantissa_bits: 112 };

    /// IEEE 754's binary format of this width.
    pub fn binary(bits: u32) -> Option<Self> {
        [Self::HALF, Self::SINGLE, Self::DOUBLE, Self::QUADRUPLE].into_iter().find(|layout| layout.bits() == bits)
    }

    pub const fn bits(self) -> u32 {
        self.mantissa_bits + self.exponent_bits + 1
    }
}
