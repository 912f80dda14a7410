//! Walks a stack, keeping track of where each frame's registers now are.

use gimli::{CfaRule, EvaluationResult, RegisterRule};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, Register};

use super::{
    AddressSpace, Thread,
    cfi::{NO_FRAME, Row, Table},
    code::Code,
    expression::MOST_OPERATIONS,
    function::Function,
    read_word,
    space::Image,
    untabled, word,
};

pub const RSP: u16 = 7;
pub const RBP: u16 = 6;
pub const RIP: u16 = 16;
pub const CALLEE_SAVED: [(u16, Register); 6] = [
    (3, Register::RBX),
    (6, Register::RBP),
    (12, Register::R12),
    (13, Register::R13),
    (14, Register::R14),
    (15, Register::R15),
];
pub const CALLER_SAVED: [usize; 9] = [0, 1, 2, 4, 5, 8, 9, 10, 11];
/// Only a change of stacks leads to lower addresses, so only that can make a corrupted stack endless.
const MOST_STACKS: usize = 256;
/// Where a `ucontext_t` keeps each register.
const IN_CONTEXT: [u64; 17] = [144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96, 168];
const LONGEST_PROLOGUE: u64 = 96;

/// Where the value that a frame has in a register is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Saved {
    Live(u16),
    Slot(u64),
    Computed(u64),
    Lost,
}

/// By DWARF number.
pub type Registers = [Saved; RIP as usize + 1];

pub fn in_context(context: u64) -> Registers {
    IN_CONTEXT.map(|offset| Saved::Slot(context.wrapping_add(offset)))
}

/// Why a walk has no more frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Main,
    /// At the code with which the program or the thread began.
    Start,
    /// At the first frame of another stack than the one that the thread began on.
    Coroutine,
    Limit,
    /// The last frame's caller cannot be told.
    Stuck,
}

/// One call of a function that was not inlined.
#[derive(Clone)]
pub struct Activation {
    pub pc: u64,
    pub stack_pointer: u64,
    /// Stopped or interrupted at `pc`, rather than waiting for a call to return there.
    pub is_interrupted: bool,
    pub image: Option<Image>,
    pub function: Option<&'static Function>,
    pub cfa: Option<u64>,
    rules: Option<(&'static Table, &'static Row)>,
    has_vectors: bool,
    pub registers: Registers,
}

impl Activation {
    pub fn new(space: &AddressSpace, thread: &dyn Thread, registers: Registers, is_interrupted: bool) -> Option<Self> {
        let mut new = Self {
            pc: value(registers[RIP as usize], thread)?,
            stack_pointer: value(registers[RSP as usize], thread)?,
            is_interrupted,
            has_vectors: registers[RIP as usize] == Saved::Live(RIP),
            registers,
            ..Self::outside_code(None)
        };
        let address = new.address();
        new.image = space.image_at(address);
        if let Some(image) = new.image {
            new.function = image.function_at(address);
            new.rules = image.unwind_table(address).and_then(|table| Some((table, table.row(image.in_file(address))?)));
        }
        new.cfa = new.rules.and_then(|(table, row)| match &row.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                Some(new.value(thread, register.0)?.wrapping_add_signed(*offset))
            }
            CfaRule::Expression(expression) => new.evaluate(thread, table, expression, None),
        });
        Some(new)
    }

    /// A stand-in in which a module's globals can be located.
    pub fn outside_code(image: Option<Image>) -> Self {
        let registers = [Saved::Lost; 17];
        let function = None;
        let cfa = None;
        let rules = None;
        Self {
            pc: 0,
            stack_pointer: 0,
            is_interrupted: true,
            image,
            function,
            cfa,
            rules,
            has_vectors: false,
            registers,
        }
    }

    /// An address in the current instruction. A return address may already belong to the next line or function.
    pub fn address(&self) -> u64 {
        self.pc.wrapping_sub(u64::from(!self.is_interrupted))
    }

    pub fn register(&self, number: u16) -> Saved {
        let vector = if self.has_vectors { Saved::Live(number) } else { Saved::Lost };
        self.registers.get(usize::from(number)).copied().unwrap_or(vector)
    }

    pub fn value(&self, thread: &dyn Thread, number: u16) -> Option<u64> {
        value(self.register(number), thread)
    }

    /// Whether the stack and frame pointers are as the function's body has them.
    pub fn is_in_body(&self) -> bool {
        self.rules.is_none_or(|(table, row)| row.cfa == table.body)
    }

    /// Whether the function's frame is yet to be made, or already gone.
    pub fn lacks_frame(&self) -> bool {
        self.rules.is_some_and(|(table, row)| row.cfa == NO_FRAME && table.body != NO_FRAME)
    }

    pub fn has_table(&self) -> bool {
        self.rules.is_some()
    }

    fn caller(&self, code: Code) -> Result<Self, End> {
        let Code { space, thread } = code;
        let table = self.rules.and_then(|_| space.function_range(self.address()));
        // No call comes before such a return address, so the table is that of another function, if there is one.
        let is_past_table = table.as_ref().is_none_or(|function| function.end <= self.pc);
        // The assembly that switches stacks has tables that say nothing of it.
        let may_switch = self.is_interrupted || self.rules.is_some_and(|(table, _)| table.body == NO_FRAME);
        let unsure = table.filter(|_| may_switch);
        if is_past_table && code.starts_context(self.pc)
            || unsure.as_ref().is_some_and(|all| code.starts_context(all.start))
        {
            return Err(End::Coroutine);
        }
        let by_code = || {
            let (registers, is_interrupted) = self.caller_by_code(code)?;
            Self::new(space, thread, registers, is_interrupted)
        };
        if self.is_interrupted && unsure.is_some_and(|function| code.has_switched_stacks(function, self.pc)) {
            // A context that has not begun has nothing to return to.
            return by_code().ok_or(End::Coroutine);
        }
        let by_table = self.rules.and_then(|(table, row)| self.caller_by_table(space, thread, table, row));
        let is_first = self.rules.is_some_and(|(_, row)| match &by_table {
            Some(caller) => caller.pc == 0 && !caller.is_interrupted,
            None => row.registers.iter().all(|(register, rule)| register.0 != RIP || *rule == RegisterRule::Undefined),
        });
        let caller = by_table.filter(|caller| caller.is_interrupted || space.is_code(caller.address()));
        let caller =
            caller.or_else(|| (self.rules.is_none() || self.is_interrupted && !is_first).then(by_code).flatten());
        caller.filter(|caller| self.is_interrupted || caller.stack_pointer != self.stack_pointer).ok_or_else(|| {
            if code.starts_thread(self.pc) {
                End::Start
            } else if is_first {
                End::Coroutine
            } else {
                End::Stuck
            }
        })
    }

    fn caller_by_code(&self, code: Code) -> Option<(Registers, bool)> {
        if code.space.is_code(self.address()) {
            return untabled::caller(code, self);
        }
        // After a call through a bad pointer, the return address is on top of the stack.
        let mut registers = self.callee_saved();
        registers[RIP as usize] = Saved::Slot(self.stack_pointer);
        registers[RSP as usize] = Saved::Computed(self.stack_pointer.checked_add(8)?);
        code.is_return_address(read_word(code.thread, self.stack_pointer)?).then_some((registers, false))
    }

    fn callee_saved(&self) -> Registers {
        let mut registers = [Saved::Lost; 17];
        for (number, _) in CALLEE_SAVED {
            registers[usize::from(number)] = self.register(number);
        }
        registers
    }

    fn caller_by_table(&self, space: &AddressSpace, thread: &dyn Thread, table: &Table, row: &Row) -> Option<Self> {
        let mut registers = self.callee_saved();
        let cfa = self.cfa?;
        registers[RSP as usize] = Saved::Computed(cfa);
        if self.is_interrupted {
            for (number, slot) in self.pushed_so_far(table, cfa) {
                registers[usize::from(number)] = Saved::Slot(slot);
            }
        }
        for (register, rule) in &row.registers {
            if let Some(saved) = registers.get_mut(usize::from(register.0)) {
                *saved = self.apply(thread, table, register.0, rule).unwrap_or(Saved::Lost);
            }
        }
        let mut caller = Self::new(space, thread, registers, table.is_signal_frame)?;
        if caller.knows_registers_of(self) {
            caller.has_vectors = self.has_vectors;
            for number in CALLER_SAVED.into_iter().filter(|&number| registers[number] == Saved::Lost) {
                caller.registers[number] = self.registers[number];
            }
        }
        Some(caller)
    }

    /// Within a unit, GCC leaves variables in any register that the callee does not touch. Its locations say so
    /// exactly: those that the call destroys end just before the return address.
    fn knows_registers_of(&self, callee: &Self) -> bool {
        let units = self.function.zip(callee.function).map(|(caller, callee)| (caller.unit, callee.unit));
        units.is_some_and(|(caller, callee)| std::ptr::eq(caller, callee) && caller.outline().is_from_gcc)
    }

    fn apply(&self, thread: &dyn Thread, table: &Table, number: u16, rule: &RegisterRule<usize>) -> Option<Saved> {
        Some(match rule {
            RegisterRule::SameValue => self.register(number),
            RegisterRule::Offset(offset) => {
                // Compilers do not say when an epilogue has popped a register. A write to its slot would be lost.
                let slot = self.cfa?.wrapping_add_signed(*offset);
                let is_popped = slot < self.stack_pointer && read_word(thread, slot) == self.value(thread, number);
                if is_popped { self.register(number) } else { Saved::Slot(slot) }
            }
            RegisterRule::ValOffset(offset) => Saved::Computed(self.cfa?.wrapping_add_signed(*offset)),
            RegisterRule::Register(other) => self.register(other.0),
            RegisterRule::Expression(at) => Saved::Slot(self.evaluate(thread, table, at, self.cfa)?),
            RegisterRule::ValExpression(at) => Saved::Computed(self.evaluate(thread, table, at, self.cfa)?),
            RegisterRule::Constant(value) => Saved::Computed(*value),
            RegisterRule::Undefined | RegisterRule::Architectural => Saved::Lost,
        })
    }

    /// Compilers describe a prologue's pushes only after the last one. A write to a pushed register would be lost.
    fn pushed_so_far(&self, table: &Table, cfa: u64) -> Vec<(u16, u64)> {
        let executed = self.image.and_then(|image| {
            let code = table.code.start..image.in_file(self.pc);
            let is_early =
                code.end.wrapping_sub(code.start) <= LONGEST_PROLOGUE && table.row(code.start)?.cfa == NO_FRAME;
            image.module.code(code).filter(|_| is_early && table.body != NO_FRAME)
        });
        let mut pushed = Vec::new();
        let mut slot = cfa.wrapping_sub(8);
        for instruction in Decoder::new(64, executed.unwrap_or_default(), DecoderOptions::NONE) {
            if instruction.flow_control() != FlowControl::Next {
                return Vec::new();
            } else if instruction.mnemonic() == Mnemonic::Push {
                slot = slot.wrapping_sub(8);
                let saved = CALLEE_SAVED.iter().find(|(_, register)| *register == instruction.op0_register());
                pushed.extend(saved.map(|&(number, _)| (number, slot)));
            } else if instruction.mnemonic() == Mnemonic::Pop {
                return Vec::new();
            } else if instruction.op0_register() == Register::RSP {
                break;
            }
        }
        pushed
    }

    fn evaluate(
        &self,
        thread: &dyn Thread,
        table: &Table,
        at: &gimli::UnwindExpression<usize>,
        first: Option<u64>,
    ) -> Option<u64> {
        let mut evaluation = table.expression(at)?.evaluation(table.encoding);
        evaluation.set_max_iterations(MOST_OPERATIONS);
        first.inspect(|&first| evaluation.set_initial_value(first));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(gimli::Value::Generic(read_word(thread, address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(gimli::Value::Generic(self.value(thread, register.0)?))
                }
                _ => return None,
            };
        }
    }
}

pub fn value(saved: Saved, thread: &dyn Thread) -> Option<u64> {
    match saved {
        Saved::Live(number) => Some(word(&thread.register(number)?)),
        Saved::Slot(address) => read_word(thread, address),
        Saved::Computed(value) => Some(value),
        Saved::Lost => None,
    }
}

/// Innermost first, until the stack ends or makes no sense, or `ends` says so.
pub fn unwind(
    code: Code,
    first: Option<Activation>,
    mut ends: impl FnMut(&Activation) -> Option<End>,
) -> (Vec<Activation>, End) {
    let mut next = first.ok_or(End::Stuck);
    let mut stack = Vec::new();
    let mut changes = 0;
    loop {
        let mut activation = match next {
            Ok(activation) => activation,
            Err(end) => return (stack, end),
        };
        let end = ends(&activation).or((changes >= MOST_STACKS).then_some(End::Stuck));
        let needs_cfa = activation.function.is_some() && !activation.has_table();
        next = end.filter(|_| !needs_cfa).map_or_else(|| activation.caller(code), Err);
        if let Ok(caller) = &next {
            activation.cfa = activation.cfa.or(Some(caller.stack_pointer));
            changes += usize::from(caller.stack_pointer <= activation.stack_pointer);
        }
        next = end.map_or(next, Err);
        stack.push(activation);
    }
}
