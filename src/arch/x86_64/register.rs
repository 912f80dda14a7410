//! The names and numbers of the registers.

use iced_x86::Register as Iced;
use serde::{Deserialize, Serialize};

use crate::arch::RegisterClass;

const GENERAL_NAMES: [&str; 16] =
    ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];

/// A whole register.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Register {
    /// In the order of their encoding: rax, rcx, rdx, rbx, rsp and so on.
    General(u8),
    Rip,
    Flags,
    Vector(u8),
    Mask(u8),
    X87(u8),
}

impl Register {
    pub fn all() -> Vec<(Self, u64)> {
        let mut all: Vec<_> = (0..16).map(|number| (Self::General(number), 64)).collect();
        all.extend([(Self::Rip, 64), (Self::Flags, 32)]);
        let has_avx512 = is_x86_feature_detected!("avx512f");
        for (bits, exists) in [(128, true), (256, is_x86_feature_detected!("avx")), (512, has_avx512)] {
            let count = if has_avx512 { 32 } else { 16 * u8::from(exists) };
            all.extend((0..count).map(|number| (Self::Vector(number), bits)));
        }
        let mask_bits = if is_x86_feature_detected!("avx512bw") { 64 } else { 16 };
        all.extend((0..8 * u8::from(has_avx512)).map(|number| (Self::Mask(number), mask_bits)));
        all
    }

    pub fn from_dwarf(number: u16) -> Option<Self> {
        Some(match u8::try_from(number).ok()? {
            number @ 0..8 => Self::General([0, 2, 1, 3, 6, 7, 5, 4][usize::from(number)]),
            number @ 8..16 => Self::General(number),
            16 => Self::Rip,
            number @ 17..33 => Self::Vector(number - 17),
            number @ 33..41 => Self::X87(number - 33),
            49 => Self::Flags,
            number @ 67..83 => Self::Vector(number - 67 + 16),
            number @ 118..126 => Self::Mask(number - 118),
            _ => return None,
        })
    }

    pub(super) fn from_iced(part: Iced) -> Option<Self> {
        let number = part.full_register().number() as u8;
        match part {
            _ if part.is_gpr() => Some(Self::General(number)),
            _ if part.is_vector_register() => Some(Self::Vector(number)),
            _ if part.is_k() => Some(Self::Mask(number)),
            _ if part.is_st() => Some(Self::X87(number)),
            _ => None,
        }
    }

    /// As `full_register` gives it. The flags have none.
    pub(super) fn iced(self) -> Option<Iced> {
        let (first, number) = match self {
            Self::General(number) => (Iced::RAX, number),
            Self::Rip => (Iced::RIP, 0),
            Self::Flags => return None,
            Self::Vector(number) => (Iced::ZMM0, number),
            Self::Mask(number) => (Iced::K0, number),
            Self::X87(number) => (Iced::ST0, number),
        };
        Iced::try_from(first as usize + usize::from(number)).ok()
    }

    /// A vector register has the narrowest name that covers its first `bits`.
    pub fn name(self, bits: u64) -> String {
        match self {
            Self::General(number) => GENERAL_NAMES[usize::from(number) % 16].to_owned(),
            Self::Rip => "rip".to_owned(),
            Self::Flags => "eflags".to_owned(),
            Self::Vector(number) if bits <= 128 => format!("xmm{number}"),
            Self::Vector(number) if bits <= 256 => format!("ymm{number}"),
            Self::Vector(number) => format!("zmm{number}"),
            Self::Mask(number) => format!("k{number}"),
            Self::X87(number) => format!("st{number}"),
        }
    }

    pub fn class(self) -> RegisterClass {
        match self {
            Self::General(_) => RegisterClass::General,
            Self::Rip => RegisterClass::ProgramCounter,
            Self::Flags => RegisterClass::Flags,
            _ => RegisterClass::Vector,
        }
    }

    pub fn holds_call_state(self) -> bool {
        matches!(self, Self::General(0) | Self::Rip)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_names_stay_readable() {
        use Register::*;
        let stored = r#"[{"general":3},"rip","flags",{"vector":17},{"mask":1},{"x87":0}]"#;
        let read: Vec<Register> = serde_json::from_str(stored).unwrap();
        assert_eq!(read, [General(3), Rip, Flags, Vector(17), Mask(1), X87(0)]);
    }

    #[test]
    fn names_agree_with_the_decoder() {
        for (register, _) in Register::all().into_iter().filter(|(register, _)| *register != Register::Flags) {
            assert_eq!(format!("{:?}", register.iced().unwrap()).to_lowercase(), register.name(512));
        }
    }
}
