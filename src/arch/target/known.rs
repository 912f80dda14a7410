//! Finds the architecture of a file, and what a register's name means.
//!
//! A target of GDB's may come with no file, so a register is looked up in every architecture. No name has two meanings.

use super::{
    aarch64::AARCH64,
    architecture::{Architecture, RegisterNames, SystemCallRegisters},
    arm::ARM,
    others::OTHERS,
    x86_64::X86_64,
};
use crate::arch::RegisterClass;

/// Each with its names in the `object` crate and in Rust.
static KNOWN: [(object::Architecture, &str, &Architecture); 3] = [
    (object::Architecture::X86_64, "x86_64", &X86_64),
    (object::Architecture::Aarch64, "aarch64", &AARCH64),
    (object::Architecture::Arm, "arm", &ARM),
];

pub fn of_file(machine: object::Architecture) -> &'static Architecture {
    KNOWN.iter().find(|known| known.0 == machine).map_or(&OTHERS, |known| known.2)
}

/// That of this machine's processes.
pub fn host() -> &'static Architecture {
    KNOWN.iter().find(|known| known.1 == std::env::consts::ARCH).map_or(&OTHERS, |known| known.2)
}

fn all_names() -> impl Iterator<Item = &'static RegisterNames> {
    KNOWN.iter().map(|known| known.2).chain([&OTHERS]).map(|architecture| &architecture.registers)
}

/// A vector register's family, its width as a rank in that family, and its number.
fn vector(name: &str) -> Option<(&'static [&'static str], usize, u8)> {
    all_names().find_map(|names| {
        let mut widths = names.vectors.iter().enumerate();
        widths.find_map(|(width, prefix)| Some((names.vectors, width, name.strip_prefix(prefix)?.parse().ok()?)))
    })
}

/// `None` for a general register, and for one that takes no faults.
pub fn special_class(register: &str) -> Option<RegisterClass> {
    if all_names().any(|names| names.program_counters.contains(&register)) {
        Some(RegisterClass::ProgramCounter)
    } else if all_names().flat_map(|names| names.flags).any(|flags| flags.name == register) {
        Some(RegisterClass::Flags)
    } else {
        vector(register).map(|_| RegisterClass::Vector)
    }
}

pub fn is_fixed_register(register: &str) -> bool {
    all_names().any(|names| names.fixed.contains(&register))
}

pub fn register_aliases(register: &str) -> &'static [&'static str] {
    all_names().flat_map(|names| names.aliases).find(|(name, _)| *name == register).map_or(&[], |(_, aliases)| aliases)
}

/// Tells whether a bit of the register is the program's.
pub fn takes_faults(register: &str) -> impl Fn(&u32) -> bool + use<> {
    let flags = all_names().flat_map(|names| names.flags).find(|flags| flags.name == register);
    move |&bit| flags.is_none_or(|flags| flags.program_bits.unbounded_shr(bit) & 1 == 1)
}

/// As `xmm3` is of `ymm3`.
pub fn is_low_part(register: &str, wider: &str) -> bool {
    // Nearly all pairs end here, which matters as every pair of a thread's registers is asked.
    if register.as_bytes().last() != wider.as_bytes().last() || register == wider {
        return false;
    }
    let Some((family, width, number)) = vector(register) else { return false };
    vector(wider).is_some_and(|other| other.0 == family && other.1 > width && other.2 == number)
}

/// `xmm3` for `zmm3`. Any other register keeps its name.
pub fn narrowest_vector(register: &str) -> String {
    vector(register).map_or_else(|| register.to_owned(), |(family, _, number)| format!("{}{number}", family[0]))
}

pub fn system_call_registers() -> impl Iterator<Item = &'static SystemCallRegisters> {
    all_names().filter_map(|names| names.system_call.as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_is_known_by_its_name_on_any_host() {
        use RegisterClass::{Flags, ProgramCounter, Vector};
        let classes = ["rip", "pc", "eip", "cpsr", "zmm31", "v7", "x0", "vg", "ymm0h"].map(special_class);
        let known = [ProgramCounter, ProgramCounter, ProgramCounter, Flags, Vector, Vector].map(Some);
        assert_eq!(classes[..], [&known[..], &[None; 3]].concat());
        assert_eq!(Vec::from_iter((0..64).filter(takes_faults("eflags"))), [0, 2, 4, 6, 7, 10, 11]);
        assert_eq!(Vec::from_iter((0..64).filter(takes_faults("cpsr"))), [28, 29, 30, 31]);
        assert!((0..512).all(|bit| takes_faults("zmm0")(&bit)));
    }

    #[test]
    fn a_vector_register_is_part_of_the_wider_ones_with_its_number() {
        assert!(is_low_part("xmm3", "ymm3") && is_low_part("xmm3", "zmm3") && is_low_part("ymm13", "zmm13"));
        assert!(!is_low_part("ymm3", "xmm3") && !is_low_part("xmm3", "ymm13") && !is_low_part("v3", "ymm3"));
        assert_eq!(["zmm12", "v3", "rax"].map(narrowest_vector), ["xmm12", "v3", "rax"]);
    }
}
