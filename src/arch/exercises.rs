//! Machine code with which a host's mechanisms are tried.

/// Each is one instruction. They take their operands from the registers of a system call's first two arguments.
pub struct Exercises {
    /// Reads the eight bytes at the first into the register of a call's result.
    pub load: &'static [u8],
    /// Writes the second to the eight bytes at the first.
    pub store: &'static [u8],
    /// Writes a vector register, at its full width, to the first.
    pub store_vector: &'static [u8],
    /// That register, as DWARF numbers it.
    pub vector: u16,
    pub nothing: &'static [u8],
    /// Jumps to itself.
    pub spin: &'static [u8],
}
