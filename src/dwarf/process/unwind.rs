//! Walks a stack, keeping track of where each frame's registers now are.

use gimli::{CfaRule, EvaluationResult, RegisterRule};

use super::{code::ProcessCode, image::Image};
use crate::{
    arch::target::{Callee, Registers, Saved, TRACKED_REGISTERS, Thread, read_word},
    dwarf::{
        elf::cfi::{Row, Table},
        info::{function::Function, unit::Language},
    },
};

/// In one DWARF expression, which in a damaged file may loop.
pub const MOST_OPERATIONS: u32 = 1000;
/// Only a change of stacks leads to lower addresses, so only that can make a corrupted stack endless.
const MOST_STACKS: usize = 256;
const LONGEST_PROLOGUE: u64 = 96;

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
    /// The function's frame is yet to be made, or already gone.
    pub lacks_frame: bool,
    has_vectors: bool,
    registers: Registers,
}

impl Activation {
    pub fn new(code: ProcessCode, registers: Registers, is_interrupted: bool) -> Option<Self> {
        let ProcessCode { mappings, thread, instructions } = code;
        let abi = instructions.abi();
        let pc = registers[usize::from(abi.pc)];
        let mut new = Self {
            pc: pc.value(thread)?,
            stack_pointer: registers[usize::from(abi.stack_pointer)].value(thread)?,
            is_interrupted,
            has_vectors: pc == Saved::Live(abi.pc),
            registers,
            ..Self::outside_code(None)
        };
        let address = new.address();
        new.image = mappings.image_at(address);
        if let Some(image) = new.image {
            new.function = image.function_at(address);
            new.rules = image.unwind_table(address).and_then(|table| Some((table, table.row(image.in_file(address))?)));
        }
        new.lacks_frame = new.rules.is_some_and(|(table, row)| row.cfa == abi.no_frame && table.body != abi.no_frame);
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
        Self {
            pc: 0,
            stack_pointer: 0,
            is_interrupted: true,
            image,
            function: None,
            cfa: None,
            rules: None,
            lacks_frame: false,
            has_vectors: false,
            registers: [Saved::Lost; TRACKED_REGISTERS],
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
        self.register(number).value(thread)
    }

    /// Whether the stack and frame pointers are as the function's body has them.
    pub fn is_in_body(&self) -> bool {
        self.rules.is_none_or(|(table, row)| row.cfa == table.body)
    }

    /// Where its function is entered, which may be in another part of its code.
    pub fn entry(&self) -> Option<u64> {
        let image = self.image?;
        let by_symbol = || {
            let symbols = &image.module.file.symbols;
            match image.symbol_at(self.address())?.split_once(".cold") {
                Some((function, _)) => symbols.address_of(function),
                None => Some(symbols.functions().range_at(image.in_file(self.address()))?.start),
            }
        };
        let by_table = || {
            let (table, _) = self.rules?;
            let no_frame = &image.module.architecture().instructions?.abi().no_frame;
            (table.row(table.code.start)?.cfa == *no_frame).then_some(table.code.start)
        };
        let described = self.function.and_then(|function| Some(function.code().first()?.start));
        Some(described.or_else(by_symbol).or_else(by_table)?.wrapping_add(image.bias))
    }

    pub fn has_table(&self) -> bool {
        self.rules.is_some()
    }

    fn caller(&self, code: ProcessCode) -> Result<Self, End> {
        let ProcessCode { mappings, instructions, .. } = code;
        let abi = instructions.abi();
        let table = self.rules.and_then(|_| mappings.function_range(self.address()));
        // No call comes before such a return address, so the table is that of another function, if there is one.
        let is_past_table = table.as_ref().is_none_or(|function| function.end <= self.pc);
        // The assembly that switches stacks has tables that say nothing of it.
        let may_switch = self.is_interrupted || self.rules.is_some_and(|(table, _)| table.body == abi.no_frame);
        let unsure = table.filter(|_| may_switch);
        if is_past_table && instructions.starts_context(&code, self.pc)
            || unsure.as_ref().is_some_and(|all| instructions.starts_context(&code, all.start))
        {
            return Err(End::Coroutine);
        }
        let by_code = || {
            let callee = Callee {
                pc: self.pc,
                stack_pointer: self.stack_pointer,
                is_interrupted: self.is_interrupted,
                registers: &self.registers,
            };
            let (registers, is_interrupted) = instructions.caller(&code, &callee)?;
            Self::new(code, registers, is_interrupted)
        };
        if self.is_interrupted
            && unsure.is_some_and(|function| instructions.has_switched_stacks(&code, function, self.pc))
        {
            // A context that has not begun has nothing to return to.
            return by_code().ok_or(End::Coroutine);
        }
        let by_table = self.rules.and_then(|(table, row)| self.caller_by_table(code, table, row));
        let is_first = self.rules.is_some_and(|(_, row)| match &by_table {
            Some(caller) => caller.pc == 0 && !caller.is_interrupted,
            None => {
                row.registers.iter().all(|(register, rule)| register.0 != abi.pc || *rule == RegisterRule::Undefined)
            }
        });
        let caller = by_table.filter(|caller| caller.is_interrupted || mappings.is_code(caller.address()));
        let caller =
            caller.or_else(|| (self.rules.is_none() || self.is_interrupted && !is_first).then(by_code).flatten());
        caller.filter(|caller| self.is_interrupted || caller.stack_pointer != self.stack_pointer).ok_or_else(|| {
            if instructions.starts_thread(&code, self.pc) {
                End::Start
            } else if is_first {
                End::Coroutine
            } else {
                End::Stuck
            }
        })
    }

    fn caller_by_table(&self, code: ProcessCode, table: &Table, row: &Row) -> Option<Self> {
        let ProcessCode { thread, instructions, .. } = code;
        let abi = instructions.abi();
        let cfa = self.cfa?;
        // Go's functions preserve no register for their callers.
        let preserves = self.function.is_none_or(|function| function.unit.language() != Language::Go);
        let kept = |number| if preserves { self.register(number) } else { Saved::Lost };
        let mut registers = abi.after_return(kept, Saved::Lost, cfa);
        // Compilers describe a prologue's pushes only after the last one. A write to a pushed register would be lost.
        if self.is_interrupted
            && let Some(executed) = self.executed_prologue(table, &abi.no_frame)
        {
            for (number, slot) in instructions.saved_by_prologue(executed, cfa) {
                registers[usize::from(number)] = Saved::Slot(slot);
            }
        }
        for (register, rule) in &row.registers {
            if let Some(saved) = registers.get_mut(usize::from(register.0)) {
                *saved = self.apply(thread, table, register.0, rule).unwrap_or(Saved::Lost);
            }
        }
        let mut caller = Self::new(code, registers, table.is_signal_frame)?;
        if caller.knows_registers_of(self) {
            caller.has_vectors = self.has_vectors;
            for number in abi
                .caller_saved
                .iter()
                .map(|&number| usize::from(number))
                .filter(|&number| registers[number] == Saved::Lost)
            {
                caller.registers[number] = self.registers[number];
            }
        }
        Some(caller)
    }

    /// Within a unit, GCC leaves variables in any register that the callee does not touch. Its locations say so
    /// exactly: those that the call destroys end just before the return address.
    fn knows_registers_of(&self, callee: &Self) -> bool {
        let functions = self.function.zip(callee.function);
        functions.is_some_and(|(caller, callee)| std::ptr::eq(caller.unit, callee.unit) && caller.is_from_gcc)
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

    /// The code from the function's start up to the pc, if that may still be in its prologue.
    fn executed_prologue(&self, table: &Table, no_frame: &CfaRule<usize>) -> Option<&'static [u8]> {
        let image = self.image?;
        let code = table.code.start..image.in_file(self.pc);
        let is_early = code.end.wrapping_sub(code.start) <= LONGEST_PROLOGUE && table.row(code.start)?.cfa == *no_frame;
        image.module.file.code(code).filter(|_| is_early && table.body != *no_frame)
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

/// Innermost first, until the stack ends or makes no sense, or `ends` says so.
pub fn unwind(
    code: ProcessCode,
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
