//! One decoded instruction.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register as Iced,
};

use super::{
    disassembly,
    general::{Registers, key_of},
    operands,
    register::Register,
};
use crate::arch::{Entry, Flow, Key, Operand, ProcessMemory};

pub const LONGEST_INSTRUCTION: usize = 15;
pub const SYSCALL: &[u8] = &[0x0f, 0x05];
/// `int3`
pub const TRAP: &[u8] = &[0xcc];
pub(super) const RETURN: u8 = 0xc3;

#[derive(Clone, Copy)]
pub struct Instruction(pub(super) iced_x86::Instruction);

impl Instruction {
    pub fn decode(code: &[u8], address: u64) -> Option<Self> {
        let instruction = Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode();
        (!instruction.is_invalid()).then_some(Self(instruction))
    }

    pub fn operand_names() -> Vec<String> {
        operands::names()
    }

    pub fn end(&self) -> u64 {
        self.0.next_ip()
    }

    pub fn flow(&self) -> Flow {
        let target = self.0.near_branch_target();
        match self.0.flow_control() {
            FlowControl::Next => Flow::Next,
            FlowControl::UnconditionalBranch => Flow::Jump(target),
            FlowControl::ConditionalBranch => Flow::Branch(target),
            FlowControl::Call if self.0.is_call_near() => Flow::Call(target),
            FlowControl::Return => Flow::Return,
            _ => Flow::Unknown,
        }
    }

    pub fn mnemonics() -> Vec<String> {
        Mnemonic::values().map(disassembly::spell).collect()
    }

    pub fn mnemonic(&self) -> String {
        disassembly::spell(self.0.mnemonic())
    }

    pub fn disassembly(&self) -> String {
        disassembly::of(&self.0)
    }

    pub fn enters_kernel(&self) -> bool {
        matches!(self.0.mnemonic(), Mnemonic::Syscall | Mnemonic::Sysenter | Mnemonic::Int)
    }

    pub fn is_indirect_call(&self) -> bool {
        self.0.flow_control() == FlowControl::IndirectCall
    }

    pub fn repeats(&self) -> bool {
        self.0.is_string_instruction() && (self.0.has_rep_prefix() || self.0.has_repne_prefix())
    }

    pub fn no_operation(&self) -> Vec<u8> {
        [vec![0x66; self.0.len() - 1], vec![0x90]].concat()
    }

    pub fn inverted(&self, encoding: &[u8]) -> Option<Vec<u8>> {
        let offset_bytes = if self.0.is_jcc_short() { 1 } else { self.0.is_jcc_near().then_some(4)? };
        let mut inverted = encoding.to_vec();
        inverted[self.0.len() - offset_bytes - 1] ^= 1;
        Some(inverted)
    }

    pub fn diverts_returns(&self, memory: &dyn ProcessMemory) -> bool {
        let instruction = &self.0;
        let mut factory = InstructionInfoFactory::new();
        let accesses = factory.info(instruction).used_memory();
        let stores_on_stack = accesses.iter().any(|used| used.base() == Iced::RSP && used.access() == OpAccess::Write);
        let loads_rsp = matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Xchg | Mnemonic::Pop)
            && instruction.op0_register() == Iced::RSP
            && instruction.op1_register() != Iced::RBP;
        loads_rsp || (stores_on_stack && !instruction.is_call_near() && memory.read_some(self.end(), 1) == [RETURN])
    }

    pub fn operands(&self) -> Vec<Operand<Register>> {
        operands::of(&self.0)
    }

    pub fn stores(&self, registers: &Registers) -> Option<Vec<(u64, usize)>> {
        self.memory_used(registers, |access| !matches!(access, OpAccess::Read | OpAccess::CondRead))
    }

    pub fn accesses(&self, registers: &Registers) -> Option<Vec<(u64, usize)>> {
        self.memory_used(registers, |_| true)
    }

    /// The last few show the address of an x87 instruction, which is another in translated code.
    pub fn takes_input(&self) -> bool {
        use Mnemonic::*;
        let of_the_machine = [Cpuid, Lar, Lsl, Rdpid, Rdpmc, Rdpru, Rdrand, Rdseed, Rdtsc, Rdtscp, Xgetbv, Xtest];
        let others = [Sgdt, Sidt, Sldt, Smsw, Str, Tpause, Umwait, Mwaitx, Fnstenv, Fstenv, Fnsave, Fsave];
        of_the_machine.iter().chain(&others).any(|mnemonic| *mnemonic == self.0.mnemonic())
    }

    fn memory_used(&self, registers: &Registers, is_wanted: fn(OpAccess) -> bool) -> Option<Vec<(u64, usize)>> {
        let mut factory = InstructionInfoFactory::new();
        let accesses = self.is_plain().then(|| factory.info(&self.0).used_memory())?.iter();
        accesses
            .filter(|used| used.access() != OpAccess::NoMemAccess && is_wanted(used.access()))
            .map(|used| registers.address_of(used).zip(Some(used.memory_size().size()).filter(|size| *size > 0)))
            .collect()
    }

    /// It stays out of the kernel, the decoder knows all that it writes, and stepping does not change what it does.
    fn is_plain(&self) -> bool {
        use Mnemonic::{Btc, Btr, Bts, Enter, Popfq, Pushfq, Syscall, Sysenter};
        !matches!(
            self.0.flow_control(),
            FlowControl::Interrupt | FlowControl::Exception | FlowControl::XbeginXabortXend
        ) && ![Syscall, Sysenter, Pushfq, Popfq, Enter, Bts, Btr, Btc].contains(&self.0.mnemonic())
            && !self.0.is_string_instruction()
            && !self.0.is_save_restore_instruction()
    }

    /// For a repeated string instruction that stores, the size of its elements.
    fn element_size(&self) -> Option<u32> {
        (self.0.has_rep_prefix() && self.0.op0_kind() == OpKind::MemoryESRDI)
            .then(|| self.0.memory_size().size() as u32)
    }

    pub fn block_entry(&self, recorded: &[u32]) -> Option<Entry> {
        let size = self.element_size()?;
        let end = recorded[Iced::RDI.number()].wrapping_add(recorded[Iced::RCX.number()].wrapping_mul(size));
        Some(Entry { changed: [Iced::RCX, Iced::RSI, Iced::RDI].map(key_of).into(), required: (Key::End(size), end) })
    }

    pub fn shorten_block(&self, start: &Registers, recorded: &[u32]) -> Option<Registers> {
        let left = u64::from(recorded[Iced::RCX.number()]);
        (self.element_size().is_some() && start.0.rcx > left)
            .then(|| Registers(libc::user_regs_struct { rcx: start.0.rcx - left, ..start.0 }))
    }

    pub fn reenter_block(&self, end: &Registers, recorded: &[u32]) -> Registers {
        Registers(libc::user_regs_struct { rcx: recorded[Iced::RCX.number()].into(), rip: self.0.ip(), ..end.0 })
    }
}
