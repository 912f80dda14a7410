//! The x87, SSE and AVX registers, in XSAVE's standard (not compacted) layout.

use std::{arch::x86_64::__cpuid_count, ops::Range, sync::LazyLock};

use nix::{Result, unistd::Pid};

use super::register::Register;
use crate::sys::ptrace;

const NT_X86_XSTATE: usize = 0x202;
/// Room for every component up to AMX.
const LARGEST_AREA: usize = 16 << 10;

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
/// In an XSAVE area: xmm0-15, then bytes that describe the area itself, then the upper halves of ymm0-15.
const XMM: usize = 160;
const YMM_UPPER: usize = 576;
const AFTER_YMM: usize = 832;
/// In an XSAVE area: its opcode, its address and that of its operand.
const LAST_X87_INSTRUCTION: Range<usize> = 6..24;

pub struct VectorRegisters(Vec<u8>);

impl VectorRegisters {
    pub fn read(thread: Pid) -> Result<Self> {
        ptrace::register_set(thread.as_raw(), NT_X86_XSTATE, LARGEST_AREA).map(Self)
    }

    pub fn write(&self, thread: Pid) -> Result<()> {
        ptrace::set_register_set(thread.as_raw(), NT_X86_XSTATE, &self.0)
    }

    pub fn get(&self, register: Register) -> Option<Vec<u8>> {
        Some(LAYOUT.read(register, &self.0)).filter(|bytes| !bytes.is_empty())
    }

    pub fn set(&mut self, register: Register, bytes: &[u8]) {
        LAYOUT.write(register, &mut self.0, bytes);
    }

    pub fn lane(&self, index: usize) -> u32 {
        self.0.get(XMM + 4 * index..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_le_bytes(*bytes))
    }

    pub(super) fn ymm(&self, number: usize) -> Option<Vec<u8>> {
        let half = |start: usize| self.0.get(start + 16 * number..)?.get(..16);
        Some([half(XMM)?, half(YMM_UPPER)?].concat())
    }

    /// All the state but for ymm0-15.
    pub(super) fn beside_ymm(&self) -> Option<[&[u8]; 2]> {
        Some([self.0.get(..XMM)?, self.0.get(AFTER_YMM..)?])
    }

    /// The same without what it notes of the last x87 instruction.
    pub(super) fn values_beside_ymm(&self) -> Option<[&[u8]; 3]> {
        let [legacy, extended] = self.beside_ymm()?;
        Some([&legacy[..LAST_X87_INSTRUCTION.start], &legacy[LAST_X87_INSTRUCTION.end..], extended])
    }
}

/// Where each component starts in XSAVE's standard layout, which differs between processors.
struct Layout([usize; 8]);

static LAYOUT: LazyLock<Layout> = LazyLock::new(|| {
    Layout(std::array::from_fn(|component| match component {
        X87 => 32,
        SSE => XMM,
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
    fn read(&self, register: Register, xstate: &[u8]) -> Vec<u8> {
        self.runs(register, xstate).into_iter().flat_map(|(_, run)| &xstate[run]).copied().collect()
    }

    /// `bytes` is as long as [`Self::read`] gives it.
    fn write(&self, register: Register, xstate: &mut [u8], mut bytes: &[u8]) {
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
}
