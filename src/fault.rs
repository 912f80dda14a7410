//! What a fault is: where it lands, and what it does to a value.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::seed::Rng;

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

    /// Whether it can act on a value of which these bits may be touched.
    pub fn fits(self, allowed: &[u32]) -> bool {
        match self {
            Self::Double => allowed.len() >= 2,
            Self::Lsb => allowed.iter().any(|&bit| bit < 8),
            _ => !allowed.is_empty(),
        }
    }

    /// The bits to invert, ascending. `allowed` is ascending, and [fits](Self::fits).
    pub fn flips(self, allowed: &[u32], is_set: impl Fn(u32) -> bool, rng: &mut Rng) -> Vec<u32> {
        let mut left = allowed.to_vec();
        match self {
            Self::Random => left.retain(|&bit| rng.random::<bool>() != is_set(bit)),
            Self::Zero => left.retain(|&bit| is_set(bit)),
            Self::Single | Self::Double | Self::Lsb => {
                left.retain(|&bit| self != Self::Lsb || bit < 8);
                let count = left.len().min(if self == Self::Double { 2 } else { 1 });
                left = (0..count).map(|_| left.remove(rng.random_range(0..left.len() as u32) as usize)).collect();
                left.sort_unstable();
            }
        }
        left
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
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fault {
    /// The file name of the executable that took it.
    pub program: Option<String>,
    /// The MPI rank of that process.
    pub rank: Option<u32>,
    /// From 1, in order of creation.
    pub thread: Option<u32>,
    /// The frame whose variable was hit; for other sites, the innermost frame of the program's own code.
    pub function: Option<String>,
    pub variable: Option<String>,
    pub expression: Option<String>,
    /// The innermost field of the program's own types that holds or points to the value, else the variable.
    pub member: Option<String>,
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
    /// For the uniform sites, how many bits the fault was drawn from: one over the chance of its bit at that moment.
    pub population_bits: Option<u64>,
    /// How many variables the chosen frame has, and how many of them were optimised out.
    pub variables_met: Option<u32>,
    pub optimised_out: Option<u32>,
    /// The innermost frames at the fault, one line each, as GDB would print them.
    pub backtrace: Vec<String>,
}
