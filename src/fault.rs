//! What a fault is: where it lands, and what it does to a value.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    #[default]
    Single,
    Double,
    Random,
    Zero,
    Lsb,
}

impl Model {
    /// In the order of CAROL-FI's numbers.
    pub const ALL: [Self; 5] = [Self::Single, Self::Double, Self::Random, Self::Zero, Self::Lsb];

    pub fn name(self) -> &'static str {
        ["single", "double", "random", "zero", "lsb"][self as usize]
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Site {
    #[default]
    Variable,
    Register,
    Operand,
    Memory,
}

impl Site {
    pub const ALL: [Self; 4] = [Self::Variable, Self::Register, Self::Operand, Self::Memory];

    pub fn name(self) -> &'static str {
        ["variable", "register", "operand", "memory"][self as usize]
    }
}

/// One item of the `bits` key. Bit 0 is the least significant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bits {
    /// First and last, inclusive.
    Range(u32, u32),
    Sign,
    Exponent,
    Mantissa,
}

/// One injected fault, as it is recorded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fault {
    /// From 1, in order of creation.
    pub thread: Option<u32>,
    /// The frame whose variable was hit; for other sites, the innermost frame of the program's own code.
    pub function: Option<String>,
    pub variable: Option<String>,
    pub expression: Option<String>,
    /// Where the variable is declared.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The statement that the program's own code was executing.
    pub at_file: Option<String>,
    pub at_line: Option<u32>,
    pub value_type: Option<String>,
    pub register: Option<String>,
    /// Such as `0x555555558048`.
    pub address: Option<String>,
    /// Hexadecimal digits of the bytes in memory order.
    pub before: String,
    pub after: String,
    /// The bits that changed; 0 is the value's least significant.
    pub bits: Vec<u32>,
    /// For the uniform sites, how many bits the fault was drawn from.
    pub population_bits: Option<u64>,
    /// How many variables the chosen frame has, and how many of them were optimised out.
    pub variables_met: Option<u32>,
    pub optimised_out: Option<u32>,
    /// The innermost frames at the fault, one line each, as GDB would print them.
    pub backtrace: Vec<String>,
}
