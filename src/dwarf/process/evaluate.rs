//! Evaluates DWARF locations in a frame.

use std::sync::Arc;

use gimli::{EvaluationResult, Operation, UnitOffset, ValueType};

use super::{
    image::Image,
    place::{Home, Place, Source, Span, UNBOUNDED},
    unwind::{Activation, MOST_OPERATIONS},
};
use crate::{
    arch::target::{Saved, TRACKED_REGISTERS, Thread, word},
    dwarf::{
        elf::sections::Reader,
        info::{
            die::{Die, DieRef},
            location::{Expression, Location},
            unit::Unit,
        },
    },
};

/// How many other expressions one may need in all: its frame base, and the values that callers passed.
const MOST_NESTED: u32 = 32;

pub struct Stack {
    pub activations: Vec<Activation>,
    pub executable: Option<Image>,
}

/// One activation, and its callers.
#[derive(Clone)]
pub struct Context {
    pub stack: Arc<Stack>,
    pub index: usize,
}

/// What an expression starts from.
#[derive(Clone, Copy, Default)]
pub struct Inputs {
    pub object: Option<u64>,
    pub pushed: Option<u64>,
    /// It claims to hold throughout the function, which is untrue of the prologue and epilogue.
    is_single: bool,
}

impl Inputs {
    pub fn object(address: Option<u64>) -> Self {
        Self { object: address, ..Self::default() }
    }

    pub fn pushed(address: u64) -> Self {
        Self { pushed: Some(address), ..Self::default() }
    }
}

impl Context {
    pub fn activation(&self) -> &Activation {
        &self.stack.activations[self.index]
    }

    pub fn locate(&self, thread: &dyn Thread, location: &Location) -> Option<Place> {
        Evaluator { thread, stack: &self.stack, budget: MOST_NESTED }.locate(self.index, location)
    }

    pub fn compute(&self, thread: &dyn Thread, expression: Expression, inputs: Inputs) -> Option<u64> {
        Evaluator { thread, stack: &self.stack, budget: MOST_NESTED }.compute(self.index, expression, inputs)
    }
}

struct Evaluator<'a> {
    thread: &'a dyn Thread,
    stack: &'a Stack,
    budget: u32,
}

impl Evaluator<'_> {
    fn locate(&mut self, frame: usize, location: &Location) -> Option<Place> {
        let activation = self.stack.activations.get(frame)?;
        let expression = location.at(activation.image?.in_file(activation.address()))?;
        let inputs = Inputs { is_single: matches!(location, Location::Single(_)), ..Inputs::default() };
        let pieces = self.run(frame, expression, inputs)?;
        Some(Place(pieces.iter().map(|piece| span(activation, piece)).collect()))
    }

    fn compute(&mut self, frame: usize, expression: Expression, inputs: Inputs) -> Option<u64> {
        match self.run(frame, expression, inputs)?.first()?.location {
            gimli::Location::Address { address } => Some(address),
            gimli::Location::Value { value } => value.to_u64(u64::MAX).ok(),
            gimli::Location::Register { register } => self.stack.activations.get(frame)?.value(self.thread, register.0),
            _ => None,
        }
    }

    /// A piece that cannot be worked out is missing, and leaves the others intact.
    fn run(&mut self, frame: usize, expression: Expression, inputs: Inputs) -> Option<Vec<gimli::Piece<Reader>>> {
        self.budget = self.budget.checked_sub(1)?;
        let whole = expression.code;
        let unit = expression.unit;
        let mut operations = whole.operations(unit.raw.encoding());
        let mut start = 0;
        let mut pieces = Vec::new();
        while let Ok(Some(operation)) = operations.next() {
            if let Operation::Piece { size_in_bits, .. } = operation {
                let end = operations.offset_from(&whole);
                let part = Expression { unit, code: gimli::Expression(whole.0.range(start..end)) };
                let missing = gimli::Piece {
                    size_in_bits: Some(size_in_bits),
                    bit_offset: None,
                    location: gimli::Location::Empty,
                };
                pieces.extend(self.run_piece(frame, part, inputs).unwrap_or_else(|| vec![missing]));
                start = end;
            }
        }
        if pieces.is_empty() { self.run_piece(frame, expression, inputs) } else { Some(pieces) }
    }

    fn run_piece(&mut self, frame: usize, expression: Expression, inputs: Inputs) -> Option<Vec<gimli::Piece<Reader>>> {
        let activation = self.stack.activations.get(frame)?;
        let unit = expression.unit;
        let thread = self.thread;
        let image = activation.image?;
        let relocated = |address: u64| (address != 0).then(|| address.wrapping_add(image.bias));
        let mut evaluation = expression.code.evaluation(unit.raw.encoding());
        evaluation.set_max_iterations(MOST_OPERATIONS);
        inputs.object.inspect(|&address| evaluation.set_object_address(address));
        inputs.pushed.inspect(|&value| evaluation.set_initial_value(value));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return Some(evaluation.result()),
                EvaluationResult::RequiresMemory { address, size, base_type, .. } => {
                    let bytes = Place::at(address).read(thread, u32::from(size) * 8)?;
                    evaluation.resume_with_memory(typed(unit, base_type, &bytes)?)
                }
                EvaluationResult::RequiresRegister { register, base_type } => {
                    let value = activation
                        .value(thread, register.0)
                        .filter(|_| is_usable(activation, Some(register.0), inputs))?;
                    evaluation.resume_with_register(typed(unit, base_type, &value.to_le_bytes())?)
                }
                EvaluationResult::RequiresFrameBase => {
                    let base = frame_base(activation).filter(|_| is_usable(activation, None, inputs))?;
                    evaluation.resume_with_frame_base(self.compute(frame, base, Inputs::default())?)
                }
                EvaluationResult::RequiresCallFrameCfa => evaluation.resume_with_call_frame_cfa(activation.cfa?),
                EvaluationResult::RequiresTls(offset) => {
                    evaluation.resume_with_tls(image.thread_local(thread, unit, offset)?)
                }
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(relocated(address)?)
                }
                EvaluationResult::RequiresIndexedAddress { index, relocate } => {
                    let address = unit.gimli().address(index).ok()?;
                    evaluation.resume_with_indexed_address(if relocate { relocated(address)? } else { address })
                }
                EvaluationResult::RequiresBaseType(offset) => {
                    evaluation.resume_with_base_type(value_type(unit, offset)?)
                }
                EvaluationResult::RequiresEntryValue(code) => {
                    let value = self.passed_in(frame, Expression { unit, code }.register()?)?;
                    evaluation.resume_with_entry_value(gimli::Value::Generic(value))
                }
                _ => return None,
            };
        }
    }

    /// What a register held on entry, according to the caller's description of the call.
    fn passed_in(&mut self, frame: usize, register: u16) -> Option<u64> {
        let [callee, caller] = self.stack.activations.get(frame..)?.first_chunk()?;
        let call = caller.function?.call_returning_to(caller.image?.in_file(caller.pc))?;
        let target =
            call.own_reference(gimli::DW_AT_call_origin).or_else(|| call.own_reference(gimli::DW_AT_abstract_origin));
        // After a tail call, the caller describes the arguments of another function.
        let symbol = |die: DieRef| die.read().and_then(|die| die.linkage_name().or_else(|| die.name()));
        if symbol(target?)? != symbol(callee.function?.outermost().die)? {
            return None;
        }
        let expression = |die: &Die, name| Some(Expression { unit: die.unit, code: die.own(name)?.exprloc_value()? });
        let is_wanted =
            |die: &Die| expression(die, gimli::DW_AT_location).and_then(|at| at.register()) == Some(register);
        let argument = call.children().find(is_wanted)?;
        let value = expression(&argument, gimli::DW_AT_call_value)
            .or_else(|| expression(&argument, gimli::DW_AT_GNU_call_site_value));
        self.compute(frame + 1, value?, Inputs::default())
    }
}

fn frame_base(activation: &Activation) -> Option<Expression> {
    activation.function?.frame_base.at(activation.image?.in_file(activation.address()))
}

/// Whether addresses worked out from a register (or, for `None`, the frame base) lead to live slots here.
/// Compilers describe only the function's body: elsewhere the slots are stale, or even the caller's.
fn is_usable(activation: &Activation, register: Option<u16>, inputs: Inputs) -> bool {
    let (Some(function), Some(image)) = (activation.function, activation.image) else { return true };
    let base = frame_base(activation).and_then(|base| base.register());
    let base_has_moved = base.is_some() && (register.is_none() || register == base) && !activation.is_in_body();
    let is_outside_body = function.prologue.contains(&image.in_file(activation.address())) || activation.lacks_frame;
    !(base_has_moved || inputs.is_single && is_outside_body)
}

fn value_type(unit: &'static Unit, offset: UnitOffset) -> Option<ValueType> {
    if offset.0 == 0 { Some(ValueType::Generic) } else { ValueType::from_entry(&unit.raw.entry(offset).ok()?).ok()? }
}

fn typed(unit: &'static Unit, base_type: UnitOffset, bytes: &[u8]) -> Option<gimli::Value> {
    match value_type(unit, base_type)? {
        ValueType::Generic => Some(gimli::Value::Generic(word(bytes))),
        other => gimli::Value::parse(other, gimli::EndianSlice::new(bytes, gimli::LittleEndian)).ok(),
    }
}

fn span(activation: &Activation, piece: &gimli::Piece<Reader>) -> Span {
    let computed = |value: u64| Source::Computed(value.to_le_bytes().into());
    let (source, most_bits) = match piece.location {
        gimli::Location::Address { address } => (Source::Stored(Home::Memory(address)), UNBOUNDED),
        gimli::Location::Register { register } => match activation.register(register.0) {
            Saved::Live(number) => {
                (Source::Stored(Home::Register(number)), if usize::from(number) < TRACKED_REGISTERS { 64 } else { 512 })
            }
            Saved::Slot(address) => (Source::Stored(Home::Memory(address)), 64),
            Saved::Computed(value) => (computed(value), 64),
            Saved::Lost => (Source::Missing, UNBOUNDED),
        },
        gimli::Location::Value { value } => (value.to_u64(u64::MAX).map_or(Source::Missing, computed), 64),
        gimli::Location::Bytes { value } => (Source::Computed(value.slice().into()), UNBOUNDED),
        _ => (Source::Missing, UNBOUNDED),
    };
    let bits = piece.size_in_bits.unwrap_or(most_bits);
    Span {
        source: if bits <= most_bits { source } else { Source::Missing },
        bit_offset: piece.bit_offset.unwrap_or(0),
        bits,
    }
}
