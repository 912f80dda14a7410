//! Executes instructions only so far as to know where the stack pointer and the saved registers go.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::abi::{ABI, RBP, RSP, number};
use crate::arch::target::{Registers, Saved, Thread};

#[derive(Clone)]
pub struct Machine {
    /// For each register: where the value that it would now hold is kept in the stopped thread.
    pub registers: Registers,
    /// The same for the words that would have been stored on the stack, the latest last.
    pub stored: Vec<(u64, Saved)>,
}

fn writes(access: OpAccess) -> bool {
    !matches!(access, OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess)
}

impl Machine {
    pub fn new(registers: Registers) -> Self {
        Self { registers, stored: Vec::new() }
    }

    pub fn value(&self, thread: &dyn Thread, number: u16) -> Option<u64> {
        self.registers[usize::from(number)].value(thread)
    }

    pub fn load(&self, address: u64) -> Saved {
        self.stored.iter().rfind(|(at, _)| *at == address).map_or(Saved::Slot(address), |&(_, saved)| saved)
    }

    /// A call is taken to return, and to keep to the ABI.
    pub fn execute(&mut self, thread: &dyn Thread, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        if instruction.is_call_near() || instruction.is_call_near_indirect() {
            ABI.caller_saved.iter().for_each(|&number| self.registers[usize::from(number)] = Saved::Lost);
        } else if self.execute_exactly(thread, instruction).is_none() {
            let info = factory.info(instruction);
            if instruction.op0_kind() == OpKind::Memory && writes(info.op0_access()) {
                self.store(thread, instruction, Saved::Lost);
            }
            let written = info.used_registers().iter().filter(|used| writes(used.access()));
            let result = (instruction.mnemonic() == Mnemonic::Syscall).then_some(0);
            for number in written.filter_map(|used| number(used.register())).chain(result) {
                self.registers[number] = Saved::Lost;
            }
        }
    }

    /// `None`, with nothing changed, if what the instruction writes cannot be told.
    fn execute_exactly(&mut self, thread: &dyn Thread, instruction: &Instruction) -> Option<()> {
        let target = instruction.op0_register();
        let whole = number(target).filter(|_| target.is_gpr64());
        let stack = usize::from(RSP);
        let growth = instruction.stack_pointer_increment();
        match instruction.mnemonic() {
            Mnemonic::Push | Mnemonic::Pushfq if growth == -8 => {
                let slot = self.value(thread, RSP)?.wrapping_sub(8);
                self.stored.push((slot, self.operand(thread, instruction, 0).unwrap_or(Saved::Lost)));
                self.registers[stack] = Saved::Computed(slot);
            }
            Mnemonic::Pop | Mnemonic::Popfq if growth == 8 => self.pop(self.value(thread, RSP)?, whole),
            Mnemonic::Leave => self.pop(self.value(thread, RBP)?, Some(RBP.into())),
            Mnemonic::Mov if instruction.op0_kind() == OpKind::Memory && instruction.op1_register().is_gpr64() => {
                self.store(thread, instruction, self.operand(thread, instruction, 1)?);
            }
            Mnemonic::Mov if target.is_gpr32() => {
                self.registers[number(target)?] = Saved::Computed(instruction.try_immediate(1).ok()?);
            }
            Mnemonic::Mov => self.registers[whole?] = self.operand(thread, instruction, 1)?,
            Mnemonic::Lea => self.registers[whole?] = Saved::Computed(self.address(thread, instruction)?),
            mnemonic @ (Mnemonic::Add | Mnemonic::Sub | Mnemonic::And) => {
                let old = self.registers[whole?].value(thread)?;
                let operand = instruction.try_immediate(1).ok()?;
                self.registers[whole?] = Saved::Computed(match mnemonic {
                    Mnemonic::Add => old.wrapping_add(operand),
                    Mnemonic::Sub => old.wrapping_sub(operand),
                    // How far this moves a pointer depends on the address, which only a real thread has.
                    _ => thread.register(RSP).map(|_| old & operand)?,
                });
            }
            _ => return None,
        }
        Some(())
    }

    fn pop(&mut self, slot: u64, into: Option<usize>) {
        self.registers[usize::from(RSP)] = Saved::Computed(slot.wrapping_add(8));
        if let Some(number) = into {
            self.registers[number] = self.load(slot);
        }
    }

    /// Only into the function's own frame: on a path that the program would not take, other pointers lead anywhere.
    fn store(&mut self, thread: &dyn Thread, instruction: &Instruction, saved: Saved) {
        let is_in_frame = match instruction.memory_base() {
            Register::RBP => instruction.memory_displacement64().cast_signed() < 0,
            base => base == Register::RSP,
        };
        if is_in_frame && instruction.memory_index() == Register::None {
            let address = self.address(thread, instruction);
            self.stored.extend(address.map(|address| (address, saved)));
        }
    }

    pub fn operand(&self, thread: &dyn Thread, instruction: &Instruction, index: u32) -> Option<Saved> {
        match instruction.op_kind(index) {
            OpKind::Register => Some(self.registers[number(instruction.op_register(index))?]),
            OpKind::Memory => Some(self.load(self.address(thread, instruction)?)),
            _ => instruction.try_immediate(index).ok().map(Saved::Computed),
        }
    }

    fn address(&self, thread: &dyn Thread, instruction: &Instruction) -> Option<u64> {
        let operand = (0..instruction.op_count()).find(|&index| instruction.op_kind(index) == OpKind::Memory)?;
        instruction.virtual_address(operand, 0, |register, _, _| match register {
            Register::DS | Register::SS | Register::ES | Register::CS => Some(0),
            _ => self.registers[number(register)?].value(thread),
        })
    }
}
