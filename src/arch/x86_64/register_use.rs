//! Which parts of the registers an instruction uses, and in which two threads differ.
//!
//! A general register has four parts, ymm0-15 have three each, and each status flag is one. All other state has none, and
//! so must always be equal.

use std::ops::Range;

use iced_x86::{Instruction, InstructionInfo, Mnemonic, OpAccess, OpKind, Register as Iced};

use super::{
    general::Registers,
    taint::{OWN_FLAGS, STATUS_FLAGS},
    xsave::VectorRegisters,
};
use crate::arch::RegisterUse;

const GENERAL_PARTS: [Range<usize>; 4] = [0..1, 1..2, 2..4, 4..8];
const VECTOR_PARTS: [Range<usize>; 3] = [0..8, 8..16, 16..32];
const FIRST_VECTOR_PART: usize = 64;
const FIRST_FLAG: usize = 112;
const VECTORS: u128 = (1 << FIRST_FLAG) - (1 << FIRST_VECTOR_PART);
const SYSCALL_READS: [Iced; 7] = [Iced::RAX, Iced::RDI, Iced::RSI, Iced::RDX, Iced::R10, Iced::R8, Iced::R9];

pub(super) fn of(instruction: &Instruction, info: &InstructionInfo) -> RegisterUse {
    let mnemonic = instruction.mnemonic();
    let mut used = RegisterUse { read: flags(instruction.rflags_read()), written: 0 };
    // The decoder takes `vzeroupper` to read what it only keeps.
    for register in info.used_registers().iter().filter(|_| mnemonic != Mnemonic::Vzeroupper) {
        match register.access() {
            // For a zero these leave their destination alone.
            OpAccess::Write if matches!(mnemonic, Mnemonic::Bsf | Mnemonic::Bsr) => {}
            OpAccess::Write => used.written |= parts(register.register(), true),
            OpAccess::CondWrite => {}
            _ => used.read |= parts(register.register(), false),
        }
    }
    if !may_keep_flags(instruction) {
        used.written |= flags(instruction.rflags_written() | instruction.rflags_cleared() | instruction.rflags_set());
    }
    if instruction.is_save_restore_instruction() {
        used.read |= VECTORS;
    }
    if mnemonic == Mnemonic::Syscall {
        used.read |= SYSCALL_READS.iter().fold(flags(u32::MAX), |all, register| all | parts(*register, false));
    }
    used
}

/// With a count of zero, a shift or a repetition leaves them alone.
fn may_keep_flags(instruction: &Instruction) -> bool {
    use Mnemonic::{Rcl, Rcr, Rol, Ror, Sal, Sar, Shl, Shld, Shr, Shrd};
    let last = instruction.op_count().saturating_sub(1);
    let may_be_zero = || instruction.op_kind(last) == OpKind::Register || instruction.immediate8().is_multiple_of(32);
    instruction.is_string_instruction()
        || ([Rcl, Rcr, Rol, Ror, Sal, Sar, Shl, Shld, Shr, Shrd].contains(&instruction.mnemonic()) && may_be_zero())
}

/// Those that the register covers wholly, or at all.
pub(super) fn parts(register: Iced, wholly: bool) -> u128 {
    let number = register.full_register().number();
    let (first, parts): (usize, &[_]) = match register {
        _ if register.is_gpr() => (GENERAL_PARTS.len() * number, &GENERAL_PARTS),
        _ if register.is_vector_register() && number < 16 => {
            (FIRST_VECTOR_PART + VECTOR_PARTS.len() * number, &VECTOR_PARTS)
        }
        _ => return 0,
    };
    let start = usize::from((Iced::AH..=Iced::BH).contains(&register));
    let end = start + register.size();
    let is_in = |part: &Range<usize>| match wholly {
        true => start <= part.start && part.end <= end,
        false => start < part.end && part.start < end,
    };
    (first..).zip(parts).filter(|(_, part)| is_in(part)).map(|(bit, _)| 1 << bit).sum()
}

/// From the decoder's numbering.
fn flags(bits: u32) -> u128 {
    (FIRST_FLAG..).zip(STATUS_FLAGS).filter(|(_, (_, flag))| bits & flag != 0).map(|(bit, _)| 1 << bit).sum()
}

fn differing(first: usize, parts: &[Range<usize>], ours: &[u8], theirs: &[u8]) -> u128 {
    let differs = |part: &Range<usize>| ours[part.clone()] != theirs[part.clone()];
    (first..).zip(parts).filter(|(_, part)| differs(part)).map(|(bit, _)| 1 << bit).sum()
}

impl Registers {
    pub fn differing_parts(&self, other: &Self) -> Option<u128> {
        let mut eflags = (self.0.eflags ^ other.0.eflags) & !OWN_FLAGS;
        let mut all = 0;
        for (bit, (flag, _)) in (FIRST_FLAG..).zip(STATUS_FLAGS) {
            all |= u128::from(eflags >> flag & 1) << bit;
            eflags &= !(1 << flag);
        }
        for (number, (ours, theirs)) in self.general().into_iter().zip(other.general()).enumerate() {
            if ours != theirs {
                let first = GENERAL_PARTS.len() * number;
                all |= differing(first, &GENERAL_PARTS, &ours.to_le_bytes(), &theirs.to_le_bytes());
            }
        }
        let fixed = |registers: &Self| [registers.0.rip, registers.0.rsp, registers.0.fs_base, registers.0.cs];
        (eflags == 0 && fixed(self) == fixed(other)).then_some(all)
    }
}

impl VectorRegisters {
    pub fn differing_parts(&self, other: &Self) -> Option<u128> {
        let mut all = 0;
        for number in 0..16 {
            let first = FIRST_VECTOR_PART + VECTOR_PARTS.len() * number;
            all |= differing(first, &VECTOR_PARTS, &self.ymm(number)?, &other.ymm(number)?);
        }
        (self.values_beside_ymm()? == other.values_beside_ymm()?).then_some(all)
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory};

    use super::*;

    #[test]
    fn only_a_certain_write_counts_as_one() {
        let (rax, eax, xmm0) = (parts(Iced::RAX, true), parts(Iced::EAX, true), parts(Iced::XMM0, true));
        let carry = flags(iced_x86::RflagsBits::CF);
        for (assembly, code, of_interest, read, written) in [
            ("mov eax, ebx", "89d8", rax, 0, rax),
            ("xor eax, eax", "31c0", rax, 0, rax),
            ("add eax, ebx", "01d8", rax, eax, rax),
            ("mov ah, bl", "88dc", rax, 0, parts(Iced::AH, true)),
            ("cmovz rax, rbx", "480f44c3", rax, 0, 0),
            ("bsf rax, rbx", "480fbcc3", rax, 0, 0),
            ("addsd xmm0, xmm1", "f20f58c1", xmm0, xmm0, 0),
            ("movaps xmm0, xmm1", "0f28c1", parts(Iced::YMM0, true), 0, xmm0),
            ("vzeroupper", "c5f877", xmm0, 0, 0),
            ("xsavec [rsp]", "0fc72424", xmm0, xmm0, 0),
            ("shl eax, 3", "c1e003", carry, 0, carry),
            ("shl eax, cl", "d3e0", carry, 0, 0),
            ("inc eax", "ffc0", carry, 0, 0),
            ("syscall", "0f05", parts(Iced::R9, true), parts(Iced::R9, true), 0),
        ] {
            let instruction = Decoder::new(64, &hex::decode(code).unwrap(), DecoderOptions::NONE).decode();
            let used = of(&instruction, InstructionInfoFactory::new().info(&instruction));
            assert_eq!((used.read & of_interest, used.written & of_interest), (read, written), "{assembly}");
        }
    }
}
