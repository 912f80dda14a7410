//! The registers of x86-64: their names, and where ptrace keeps them.

use std::{arch::x86_64::__cpuid_count, ops::Range, sync::LazyLock};

use iced_x86::Register as Iced;
use serde::{Deserialize, Serialize};

use crate::{site::RegisterClass, tracer::Registers};

const GENERAL_NAMES: [&str; 16] =
    ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];

/// XSAVE's state components.
const X87: usize = 0;
const SSE: usize = 1;
const YMM_HIGH: usize = 2;
const MASKS: usize = 5;
const ZMM_HIGH: usize = 6;
const ZMM_FROM_16: usize = 7;
/// In an XSAVE area: the components that the kernel has enabled, and those that are not in their initial state.
const XCR0: usize = 464;
const XSTATE_BV: usize = 512;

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
    pub(super) fn from_dwarf(number: u16) -> Option<Self> {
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
    pub fn iced(self) -> Option<Iced> {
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
    pub(super) fn name(self, bits: u64) -> String {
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

    pub(super) fn class(self) -> RegisterClass {
        match self {
            Self::General(_) => RegisterClass::General,
            Self::Rip => RegisterClass::ProgramCounter,
            Self::Flags => RegisterClass::Flags,
            _ => RegisterClass::Vector,
        }
    }

    /// `None` for those that are in the XSAVE area.
    pub(super) fn slot(self, r: &mut Registers) -> Option<&mut u64> {
        let low = [&mut r.rax, &mut r.rcx, &mut r.rdx, &mut r.rbx, &mut r.rsp, &mut r.rbp, &mut r.rsi, &mut r.rdi];
        let high = [&mut r.r8, &mut r.r9, &mut r.r10, &mut r.r11, &mut r.r12, &mut r.r13, &mut r.r14, &mut r.r15];
        match self {
            Self::General(number) => low.into_iter().chain(high).nth(number.into()),
            Self::Rip => Some(&mut r.rip),
            Self::Flags => Some(&mut r.eflags),
            _ => None,
        }
    }
}

/// The `register` site's candidates on this machine, with their widths. A vector register comes once for each name.
pub fn all_registers() -> Vec<(Register, u64)> {
    let mut all: Vec<_> = (0..16).map(|number| (Register::General(number), 64)).collect();
    all.extend([(Register::Rip, 64), (Register::Flags, 32)]);
    let has_avx512 = is_x86_feature_detected!("avx512f");
    for (bits, exists) in [(128, true), (256, is_x86_feature_detected!("avx")), (512, has_avx512)] {
        let count = if has_avx512 { 32 } else { 16 * u8::from(exists) };
        all.extend((0..count).map(|number| (Register::Vector(number), bits)));
    }
    let mask_bits = if is_x86_feature_detected!("avx512bw") { 64 } else { 16 };
    all.extend((0..8 * u8::from(has_avx512)).map(|number| (Register::Mask(number), mask_bits)));
    all
}

/// Where each component starts in XSAVE's standard layout, which differs between processors.
pub struct Layout([usize; 8]);

pub static LAYOUT: LazyLock<Layout> = LazyLock::new(|| {
    Layout(std::array::from_fn(|component| match component {
        X87 => 32,
        SSE => 160,
        _ => __cpuid_count(0xd, component as u32).ebx as usize,
    }))
});

impl Layout {
    /// The register's bytes in `xstate`, lowest first, with the component of each run.
    fn runs(&self, register: Register, xstate: &[u8]) -> Vec<(usize, Range<usize>)> {
        let (number, parts): (u8, &[(usize, usize, usize)]) = match register {
            Register::Vector(number @ 0..16) => (number, &[(SSE, 16, 16), (YMM_HIGH, 16, 16), (ZMM_HIGH, 32, 32)]),
            Register::Vector(number @ 16..32) => (number - 16, &[(ZMM_FROM_16, 64, 64)]),
            Register::Mask(number @ 0..8) => (number, &[(MASKS, 8, 8)]),
            Register::X87(number @ 0..8) => (number, &[(X87, 16, 10)]),
            _ => (0, &[]),
        };
        let enabled = if xstate.len() > XSTATE_BV { xstate[XCR0] } else { 0 };
        let runs = parts.iter().map(|&(component, stride, length)| {
            let start = self.0[component] + usize::from(number) * stride;
            (component, start..start + length)
        });
        runs.take_while(|(component, run)| enabled >> component & 1 == 1 && run.end <= xstate.len()).collect()
    }

    /// At its full width; empty if this processor lacks it.
    pub fn read(&self, register: Register, xstate: &[u8]) -> Vec<u8> {
        self.runs(register, xstate).into_iter().flat_map(|(_, run)| &xstate[run]).copied().collect()
    }

    /// `bytes` is as long as [`Self::read`] gives it.
    pub fn write(&self, register: Register, xstate: &mut [u8], mut bytes: &[u8]) {
        for (component, run) in self.runs(register, xstate) {
            let (part, rest) = bytes.split_at(run.len());
            if xstate[run.clone()] != *part {
                xstate[run].copy_from_slice(part);
                // The processor ignores the bytes of a component that is marked as initial.
                xstate[XSTATE_BV] |= 1 << component;
            }
            bytes = rest;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Intel's and AMD's processors with AVX-512.
    const LAYOUTS: [[usize; 8]; 2] =
        [[32, 160, 576, 960, 1024, 1088, 1152, 1664], [32, 160, 576, 0, 0, 832, 896, 1408]];

    fn initial_state(enabled: u8) -> Vec<u8> {
        let mut xstate = vec![0; 2688];
        xstate[XCR0] = enabled;
        xstate
    }

    #[test]
    fn a_zmm_register_is_spread_over_three_components() {
        let bytes: Vec<u8> = (1..=64).collect();
        for offsets in LAYOUTS {
            let layout = Layout(offsets);
            let mut xstate = initial_state(0xe7);
            layout.write(Register::Vector(3), &mut xstate, &bytes);
            assert_eq!(xstate[160 + 48..][..16], bytes[..16]);
            assert_eq!(xstate[576 + 48..][..16], bytes[16..32]);
            assert_eq!(xstate[offsets[6] + 96..][..32], bytes[32..]);
            assert_eq!(xstate[XSTATE_BV], 0b0100_0110);

            layout.write(Register::Vector(31), &mut xstate, &bytes);
            layout.write(Register::Mask(7), &mut xstate, &bytes[..8]);
            assert_eq!(xstate[offsets[7] + 15 * 64..][..64], bytes);
            assert_eq!(xstate[offsets[5] + 56..][..8], bytes[..8]);
            assert_eq!(xstate[XSTATE_BV], 0b1110_0110);
            assert_eq!(layout.read(Register::Vector(3), &xstate), bytes);
        }
    }

    #[test]
    fn a_register_is_as_wide_as_the_enabled_components() {
        let width = |number, enabled| Layout(LAYOUTS[0]).read(Register::Vector(number), &initial_state(enabled)).len();
        assert_eq!([width(0, 0x03), width(0, 0x07), width(0, 0xe7), width(16, 0x07)], [16, 32, 64, 0]);
    }

    #[test]
    fn names_agree_with_the_decoder() {
        for (register, _) in all_registers().into_iter().filter(|(register, _)| *register != Register::Flags) {
            assert_eq!(format!("{:?}", register.iced().unwrap()).to_lowercase(), register.name(512));
        }
    }
}
