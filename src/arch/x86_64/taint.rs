//! What instructions do to wrong bits in registers.

use std::ops::Range;

use iced_x86::{InstructionInfoFactory, Mnemonic, OpAccess, Register as Iced, RflagsBits};

use super::{general::Registers, instruction::Instruction, register::Register, xsave::VectorRegisters};
use crate::arch::Effect;

/// The trap and resume flags are the debugger's.
pub(super) const OWN_FLAGS: u64 = 1 << 8 | 1 << 16;
/// Each status flag's bit in `eflags`, and in the decoder's own numbering.
pub(super) const STATUS_FLAGS: [(u32, u32); 6] = [
    (0, RflagsBits::CF),
    (2, RflagsBits::PF),
    (4, RflagsBits::AF),
    (6, RflagsBits::ZF),
    (7, RflagsBits::SF),
    (11, RflagsBits::OF),
];

pub enum Taint {
    /// These bytes of a full register.
    Bytes(Iced, Range<usize>),
    /// As [`RflagsBits`].
    Flags(u32),
}

impl Taint {
    pub fn of_change(register: Register, before: &[u8], after: &[u8]) -> Option<Self> {
        let register = register.iced().filter(|register| register.is_gpr() || register.is_vector_register())?;
        Self::of_bytes(register, before, after)
    }

    pub fn between(ours: &Registers, theirs: &Registers) -> Option<Vec<Self>> {
        let fixed = |registers: &Registers| [registers.0.rip, registers.0.fs_base, registers.0.gs_base];
        let flags = Some((ours.0.eflags ^ theirs.0.eflags) & !OWN_FLAGS).filter(|_| fixed(ours) == fixed(theirs))?;
        let pairs = (0u32..).zip(ours.general().into_iter().zip(theirs.general()));
        let mut taints: Vec<_> = pairs
            .filter_map(|(number, (a, b))| Self::of_bytes(Iced::RAX + number, &a.to_le_bytes(), &b.to_le_bytes()))
            .collect();
        if flags != 0 {
            taints.push(Self::of_flags(flags)?);
        }
        Some(taints)
    }

    /// `None` if they differ in anything but ymm0-15, such as the flags of floating-point exceptions.
    pub fn between_vectors(ours: &VectorRegisters, theirs: &VectorRegisters) -> Option<Vec<Self>> {
        let mut taints = vec![];
        for number in 0..16 {
            taints.extend(Self::of_bytes(Iced::YMM0 + number as u32, &ours.ymm(number)?, &theirs.ymm(number)?));
        }
        (ours.beside_ymm()? == theirs.beside_ymm()?).then_some(taints)
    }

    /// `None` if a bit other than a status flag is among them.
    fn of_flags(eflags: u64) -> Option<Self> {
        let set = STATUS_FLAGS.iter().filter(|(bit, _)| eflags >> bit & 1 == 1);
        (set.clone().count() == eflags.count_ones() as usize).then(|| Self::Flags(set.map(|(_, flag)| flag).sum()))
    }

    /// `None` if the two are equal.
    fn of_bytes(register: Iced, one: &[u8], other: &[u8]) -> Option<Self> {
        let differs = |at: &usize| one[*at] != other[*at];
        Some(Self::Bytes(register.full_register(), (0..one.len()).find(differs)?..(0..one.len()).rfind(differs)? + 1))
    }

    pub fn is_in_stack_pointer(&self) -> bool {
        matches!(self, Self::Bytes(Iced::RSP, _))
    }

    pub fn effect_of(&self, instruction: &Instruction) -> Effect {
        match self.is_overwritten_by(&instruction.0) {
            _ if instruction.0.is_save_restore_instruction() => Effect::MayRead,
            None => Effect::MayRead,
            Some(true) => Effect::Overwrites,
            Some(false) => Effect::Keeps,
        }
    }

    /// `None` if the instruction may read it.
    fn is_overwritten_by(&self, instruction: &iced_x86::Instruction) -> Option<bool> {
        let (register, bytes) = match self {
            Self::Bytes(register, bytes) => (register, bytes),
            Self::Flags(flags) => {
                // With a count of zero these leave the flags alone.
                let may_skip = instruction.is_string_instruction()
                    || (1..instruction.op_count()).any(|operand| instruction.op_register(operand) == Iced::CL);
                let written = instruction.rflags_written() | instruction.rflags_cleared() | instruction.rflags_set();
                return (instruction.rflags_read() & flags == 0).then_some(!may_skip && written & flags == *flags);
            }
        };
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(instruction);
        let mut overwritten = false;
        for used in info.used_registers().iter().filter(|used| used.register().full_register() == *register) {
            let start = usize::from((Iced::AH..=Iced::BH).contains(&used.register()));
            let end = start + used.register().size();
            match used.access() {
                OpAccess::Write => overwritten |= start <= bytes.start && bytes.end <= end,
                OpAccess::CondWrite => {}
                _ if bytes.start >= 8 && is_scalar_sse(instruction) => {}
                _ if start < bytes.end && bytes.start < end => return None,
                _ => {}
            }
        }
        Some(overwritten)
    }
}

/// These neither look at nor move the upper half of a vector register, though the decoder lists it as read.
fn is_scalar_sse(instruction: &iced_x86::Instruction) -> bool {
    use Mnemonic::*;
    let arithmetic =
        [Addsd, Subsd, Mulsd, Divsd, Sqrtsd, Minsd, Maxsd, Addss, Subss, Mulss, Divss, Sqrtss, Minss, Maxss];
    let others =
        [Movsd, Movss, Comisd, Comiss, Ucomisd, Ucomiss, Cvtsi2sd, Cvtsi2ss, Cvtsd2ss, Cvtss2sd, Cvttsd2si, Cvttss2si];
    arithmetic.iter().chain(&others).any(|mnemonic| *mnemonic == instruction.mnemonic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_write_that_covers_the_wrong_byte_overwrites_it() {
        let second_byte_of_rax = Taint::of_change(Register::General(0), &[0, 0], &[0, 1]).unwrap();
        for (assembly, code, expected) in [
            ("mov eax, ebx", "89d8", Effect::Overwrites),
            ("mov ah, bl", "88dc", Effect::Overwrites),
            ("mov al, bl", "88d8", Effect::Keeps),
            ("mov bl, al", "88c3", Effect::Keeps),
            ("mov bl, ah", "88e3", Effect::MayRead),
            ("mov ebx, [rax]", "8b18", Effect::MayRead),
            ("fxsave [rbx]", "0fae03", Effect::MayRead),
        ] {
            let instruction = Instruction::decode(&hex::decode(code).unwrap(), 0).unwrap();
            assert_eq!(second_byte_of_rax.effect_of(&instruction), expected, "{assembly}");
        }
    }
}
