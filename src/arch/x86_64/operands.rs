//! The registers that an instruction uses.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register as Iced};

use super::register::Register;

type Operand = crate::arch::Operand<Register>;

pub fn names() -> Vec<String> {
    let parts = Iced::values().filter(|part| part.is_gpr() || part.is_st()).map(name_of);
    let whole = Register::all().into_iter().filter(|(register, _)| *register != Register::Rip);
    parts.chain(whole.map(|(register, bits)| register.name(bits))).collect()
}

pub fn of(instruction: &Instruction) -> Vec<Operand> {
    // A step into the kernel may never come back.
    if matches!(instruction.flow_control(), FlowControl::Interrupt | FlowControl::Exception)
        || matches!(instruction.mnemonic(), Mnemonic::Syscall | Mnemonic::Sysenter)
    {
        return vec![];
    }
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(instruction);
    let is_used = |part: Iced| info.used_registers().iter().any(|used| same(used.register(), part));

    // The decoder's own list widens what is written (eax to rax), so operands are taken as they are spelled.
    let mut parts = vec![(instruction.op_mask(), OpAccess::Read)];
    for operand in 0..instruction.op_count() {
        match instruction.op_kind(operand) {
            OpKind::Register => parts.push((instruction.op_register(operand), info.op_access(operand))),
            OpKind::Memory => {
                parts
                    .extend([instruction.memory_base(), instruction.memory_index()].map(|part| (part, OpAccess::Read)));
            }
            _ => {}
        }
    }
    parts.retain(|&(part, access)| access != OpAccess::None && is_used(part));
    let spelled = parts.len();
    for used in info.used_registers().iter().filter(|used| used.register().is_gpr()) {
        match parts.iter().position(|&(part, _)| same(part, used.register())) {
            None => parts.push((used.register(), used.access())),
            Some(implied) if implied >= spelled && writes(used.access()) => parts[implied].1 = used.access(),
            Some(_) => {}
        }
    }

    // A push or pop renumbers the x87's registers.
    let renumbers = instruction.fpu_stack_increment_info().writes_top();
    parts.retain(|&(part, access)| !(renumbers && part.is_st() && writes(access)));
    let mut uses: Vec<_> = parts.into_iter().filter_map(|(part, access)| operand_of(part, access)).collect();
    if instruction.rflags_read() | instruction.rflags_modified() != 0 {
        let is_written = instruction.rflags_modified() != 0;
        uses.push(Operand {
            name: "eflags".to_owned(),
            register: Register::Flags,
            bit_offset: 0,
            bits: 32,
            is_written,
        });
    }
    uses
}

/// As assemblers spell it.
fn name_of(part: Iced) -> String {
    let name = format!("{part:?}").to_lowercase();
    if (Iced::R8L..=Iced::R15L).contains(&part) { name.replace('l', "b") } else { name }
}

fn operand_of(part: Iced, access: OpAccess) -> Option<Operand> {
    Some(Operand {
        name: name_of(part),
        register: Register::from_iced(part)?,
        bit_offset: if (Iced::AH..=Iced::BH).contains(&part) { 8 } else { 0 },
        bits: part.size() as u64 * 8,
        is_written: writes(access),
    })
}

fn same(a: Iced, b: Iced) -> bool {
    a.full_register() == b.full_register()
}

fn writes(access: OpAccess) -> bool {
    !matches!(access, OpAccess::Read | OpAccess::CondRead)
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    #[test]
    fn instructions_give_the_registers_that_they_read_and_write() {
        for (assembly, code, expected) in [
            ("add eax, ebx", "01d8", "eax:w32 ebx:r32 eflags:w32"),
            ("mov rax, [rax+rcx*8]", "488b04c8", "rax:w64 rax:r64 rcx:r64"),
            ("mov ah, bl", "88dc", "ah:w8 bl:r8"),
            ("mov r8b, 1", "41b001", "r8b:w8"),
            ("push rbp", "55", "rbp:r64 rsp:w64"),
            ("div rcx", "48f7f1", "rcx:r64 rax:w64 rdx:w64 eflags:w32"),
            ("vaddpd ymm0, ymm1, ymm2", "c5f558c2", "ymm0:w256 ymm1:r256 ymm2:r256"),
            ("vaddpd zmm0{k1}, zmm1, zmm2", "62f1f54958c2", "k1:r64 zmm0:w512 zmm1:r512 zmm2:r512"),
            ("mov eax, [rip]", "8b0500000000", "eax:w32"),
            ("jne", "7500", "eflags:r32"),
            ("nop [rax+rax]", "0f1f440000", ""),
            ("syscall", "0f05", ""),
            ("cut short", "48", ""),
        ] {
            let uses = super::of(&Decoder::new(64, &hex::decode(code).unwrap(), DecoderOptions::NONE).decode());
            let spell = |used: &super::Operand| {
                format!("{}:{}{}", used.name, if used.is_written { 'w' } else { 'r' }, used.bits)
            };
            assert_eq!(uses.iter().map(spell).collect::<Vec<_>>().join(" "), expected, "{assembly}");
        }
    }
}
