//! What a fault is: where it lands, what it does there, and how long it lasts.

mod model;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub use self::model::Model;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Site {
    #[default]
    Variable,
    Register,
    Operand,
    Memory,
    Instruction,
    Exposed,
}

impl Site {
    pub const ALL: [Self; 6] =
        [Self::Variable, Self::Register, Self::Operand, Self::Memory, Self::Instruction, Self::Exposed];

    pub fn name(self) -> &'static str {
        ["variable", "register", "operand", "memory", "instruction", "exposed"][self as usize]
    }
}

/// `faultDuration`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Lifetime {
    /// One write of a value, or one execution of an instruction.
    #[default]
    Once,
    /// On the run's clock.
    Seconds(f64),
    Permanent,
}

/// Tells which fault is meant among those that a stop offers, where the trial's own generator does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    /// A random one, by a generator with this seed.
    Seeded(u64),
    /// In a sweep: the one that has so many before it.
    Nth(u64),
}

impl Selection {
    /// As it is recorded.
    pub fn number(self) -> u64 {
        let (Self::Seeded(number) | Self::Nth(number)) = self;
        number
    }
}

/// One execution of an instruction that a sweep covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Executed {
    /// A hash of its [`Fault::instruction_at`].
    pub place: u64,
    /// In the run that listed it, unless the executions of an address no longer tell its hits apart.
    pub address: Option<u64>,
    /// How many different faults can land there.
    pub faults: u64,
}

impl Executed {
    pub fn place_of(instruction_at: &str) -> u64 {
        xxh3_64(instruction_at.as_bytes())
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
    /// The disassembly of the instruction that was about to run, for the sites that go by it and in a sweep.
    pub instruction: Option<String>,
    /// Where that is, as `injectAt` takes it, such as `check+0x1c`.
    pub instruction_at: Option<String>,
    /// Hexadecimal digits of the bytes in memory order. `after` is empty for a skip and an inverted branch.
    pub before: String,
    pub after: String,
    /// The bits that changed; 0 is the value's least significant.
    pub bits: Vec<u32>,
    /// The bit that is held, whether or not it had that value already.
    pub stuck_bit: Option<u32>,
    /// For the uniform sites, how many bits the fault was drawn from: one over the chance of its bit at that moment.
    pub population_bits: Option<u64>,
    /// How many variables the chosen frame has, and how many of them were optimised out.
    pub variables_met: Option<u32>,
    pub optimised_out: Option<u32>,
    /// The innermost frames at the fault, one line each, as GDB would print them.
    pub backtrace: Vec<String>,
}
