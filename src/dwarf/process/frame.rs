//! The frames of a thread as the source has them, inlined calls included, and the variables that each sees.

use std::sync::Arc;

use super::{
    code::ProcessCode,
    evaluate::{Context, Stack},
    image::Image,
    place::Place,
    unwind::{Activation, End, unwind},
    value::Value,
};
use crate::{
    arch::target::{Abi, Registers, Thread},
    dwarf::{
        info::{
            function::Block,
            levels::{Declaration, Level},
            variables::Declared,
        },
        naming,
        system::is_system_source,
    },
};

/// What the first function of every goroutine returns to.
const GOROUTINE_START: &str = "runtime.goexit";

#[derive(Debug, Clone, Default)]
pub struct Position {
    /// Demangled, without the parameter list.
    pub function: Option<String>,
    /// File and line. `None` without debug information.
    pub source: Option<(String, u32)>,
    pub in_system_library: bool,
    /// The function is defined in a standard library or a system header, wherever its code is.
    pub has_system_source: bool,
}

#[derive(Clone)]
pub struct Frame {
    pub pc: u64,
    pub stack_pointer: u64,
    context: Context,
    level: Level,
}

/// One call of a function that was not inlined.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call {
    /// The canonical frame address, at which its frame ends.
    pub cfa: u64,
    /// That of its function.
    pub entry: Option<u64>,
    return_address: Option<u64>,
}

/// A function, an inlined call or a block, as the debug information has it.
#[derive(Clone, Copy)]
pub struct Scope(&'static Block);

/// The frames of one stack, innermost first, inlined calls included.
pub struct Walk {
    pub frames: Vec<Frame>,
    pub end: End,
}

/// A call that may be in progress in a part of a stack that could not be walked.
#[derive(Debug, Clone, Default)]
pub struct PossibleCall {
    pub position: Position,
    pub variables: Vec<Declaration>,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    /// Of the declaration.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// `None` if it is optimised out here, or lives nowhere that could be written.
    pub value: Option<Value>,
}

/// Innermost first; at least one.
fn levels(image: Option<Image>, address: u64) -> Vec<Level> {
    let described = image.and_then(|image| Some(Level::all(image.function_at(address)?, image.in_file(address))));
    described.unwrap_or_else(|| vec![Level::default()])
}

fn is_main(level: Level, activation: &Activation) -> bool {
    activation.image.filter(|image| image.is_executable).is_some_and(|image| match level.routine() {
        Some(routine) => routine.is_main,
        None => image.symbol_at(activation.address()) == Some("main"),
    })
}

fn source(level: Level, image: Image, address: u64) -> Option<(&'static str, u32)> {
    level.source(image.debug()?.unit_at(image.in_file(address))?, image.in_file(address))
}

impl Position {
    /// Of the innermost function, inlined or not, at an instruction.
    pub(super) fn innermost(image: Option<Image>, address: u64) -> Self {
        levels(image, address).first().map(|&level| Self::of(level, image, address)).unwrap_or_default()
    }

    pub(super) fn all(image: Option<Image>, address: u64) -> Vec<Self> {
        levels(image, address).into_iter().map(|level| Self::of(level, image, address)).collect()
    }

    fn of(level: Level, image: Option<Image>, address: u64) -> Self {
        let Some(image) = image else { return Self::default() };
        let routine = level.routine();
        let (module, in_file) = (image.module, image.in_file(address));
        let may_be_folded = !image.is_system_library && !level.is_inlined();
        let folded = may_be_folded.then(|| module.folded_name(in_file)).flatten().map(str::to_owned);
        let described = folded.or_else(|| routine?.name.clone());
        let source = source(level, image, address);
        // An optimiser may credit an instruction of the program's own function to a line of a header.
        let file = routine.and_then(|routine| routine.file).or(source.map(|(file, _)| file));
        Self {
            function: described.or_else(|| naming::of_symbol(&module.file, in_file)),
            source: source.map(|(file, line)| (file.to_owned(), line)),
            in_system_library: image.is_system_library || module.is_runtime_code(in_file),
            has_system_source: file.is_some_and(is_system_source)
                || routine.is_some_and(|routine| routine.is_go_library),
        }
    }
}

impl PossibleCall {
    /// The calls that an instruction belongs to, inlined or not.
    pub(super) fn all_at(image: Option<Image>, address: u64) -> Vec<Self> {
        levels(image, address).into_iter().map(|level| Self::of(level, image, address)).collect()
    }

    fn of(level: Level, image: Option<Image>, address: u64) -> Self {
        let function = image.and_then(|image| image.function_at(address));
        let variables = function.map(|function| level.declarations(function)).unwrap_or_default();
        Self { position: Position::of(level, image, address), variables }
    }
}

impl Call {
    /// Whether nothing that is known of both tells them apart.
    pub fn may_be(&self, other: &Self) -> bool {
        let agree = |own: Option<u64>, others: Option<u64>| own.zip(others).is_none_or(|(own, others)| own == others);
        self.cfa == other.cfa && agree(self.entry, other.entry) && agree(self.return_address, other.return_address)
    }
}

impl Walk {
    pub(super) fn new(code: ProcessCode, start: Registers, is_interrupted: bool, limit: usize) -> Self {
        let mut found = Vec::new();
        let mut index = 0;
        let first = Activation::new(code, start, is_interrupted);
        let (activations, end) = unwind(code, first, |activation| {
            for level in levels(activation.image, activation.address()) {
                found.push((activation.pc, activation.stack_pointer, index, level));
                if is_main(level, activation) {
                    let has_frame = activation.cfa.is_none_or(|cfa| cfa > activation.stack_pointer);
                    return Some(if has_frame { End::Main } else { End::Stuck });
                } else if level.routine().is_some_and(|routine| routine.name.as_deref() == Some(GOROUTINE_START)) {
                    return Some(End::Coroutine);
                } else if found.len() >= limit {
                    return Some(End::Limit);
                }
            }
            index += 1;
            None
        });
        let stack = Arc::new(Stack { activations, executable: code.mappings.executable() });
        let frame = |(pc, stack_pointer, index, level)| Frame {
            pc,
            stack_pointer,
            context: Context { stack: Arc::clone(&stack), index },
            level,
        };
        Self { frames: found.into_iter().take(limit).map(frame).collect(), end }
    }
}

impl Frame {
    pub fn position(&self) -> Position {
        let activation = self.context.activation();
        Position::of(self.level, activation.image, activation.address())
    }

    pub fn possible_call(&self) -> PossibleCall {
        let activation = self.context.activation();
        PossibleCall::of(self.level, activation.image, activation.address())
    }

    /// `None` if the end of its frame is not known.
    pub fn call(&self) -> Option<Call> {
        let own = self.context.activation();
        let return_address = self.context.stack.activations.get(self.context.index + 1).map(|caller| caller.pc);
        Some(Call { cfa: own.cfa?, entry: own.entry(), return_address })
    }

    /// The one that declares the variable at this address, shadowed or not, in any inlined call of the same frame.
    pub fn scope_holding(&self, thread: &dyn Thread, address: u64) -> Option<Scope> {
        let holds = |declared: &Declared| {
            let value = Variable::new(&self.context, thread, declared, false).value;
            value.and_then(|value| value.memory(thread)).is_some_and(|bytes| bytes.contains(&address))
        };
        self.blocks().find(|block| block.locals().own.iter().any(holds)).map(Scope)
    }

    pub fn is_in(&self, Scope(scope): Scope) -> bool {
        self.blocks().any(|block| std::ptr::eq(block, scope))
    }

    /// Those around its instruction, out to the function that was not inlined.
    fn blocks(&self) -> impl Iterator<Item = &'static Block> + use<> {
        let activation = self.context.activation();
        let address = activation.image.map(|image| image.in_file(activation.address()));
        let described = activation.function.zip(address);
        described.into_iter().flat_map(|(function, address)| function.outwards(function.innermost(address)))
    }

    pub fn has_table(&self) -> bool {
        self.context.activation().has_table()
    }

    /// Whether it keeps one of its caller's registers elsewhere, other than the frame pointer.
    pub fn has_moved_registers(&self, abi: &Abi) -> bool {
        let own = self.context.activation();
        let caller = self.context.stack.activations.get(self.context.index + 1);
        let mut numbers = abi.callee_saved.iter().copied().filter(|&number| number != abi.frame_pointer);
        caller.is_some_and(|caller| numbers.any(|number| caller.register(number) != own.register(number)))
    }

    /// The visible locals and arguments, and the statics and globals of the frame's unit, without shadowed ones.
    pub fn variables(&self, thread: &dyn Thread) -> Vec<Variable> {
        let activation = self.context.activation();
        let (Some(image), Some(function)) = (activation.image, activation.function) else { return Vec::new() };
        let point = image.module.point(function, self.level, image.in_file(activation.address()));
        self.level
            .declared(function)
            .map(|(declared, _)| Variable::new(&self.context, thread, declared, point.is_before_construction(declared)))
            .collect()
    }
}

impl Variable {
    /// Those at fixed addresses in a module, function statics and the thread's own copies included.
    pub(super) fn globals(thread: &dyn Thread, image: Image, executable: Option<Image>) -> Vec<Self> {
        let stack = Stack { activations: vec![Activation::outside_code(Some(image))], executable };
        let context = Context { stack: Arc::new(stack), index: 0 };
        let statics = image.debug().map(|debug| debug.statics()).unwrap_or_default();
        statics.iter().map(|declared| Self::new(&context, thread, declared, false)).collect()
    }

    fn new(context: &Context, thread: &dyn Thread, declared: &Declared, is_unconstructed: bool) -> Self {
        let place = copy_in_executable(context, declared).or_else(|| context.locate(thread, &declared.location));
        Self {
            name: declared.name.clone(),
            file: declared.file.map(str::to_owned),
            line: declared.line,
            value: place.and_then(|place| Value::of_variable(thread, context, declared, place, is_unconstructed)),
        }
    }
}

/// When a program uses a library's variable, the loader moves it into the program and abandons the original.
fn copy_in_executable(context: &Context, declared: &Declared) -> Option<Place> {
    let library = context.activation().image.filter(|image| !image.is_executable)?;
    let executable = context.stack.executable?;
    let symbol = declared.symbol.filter(|symbol| library.module.file.symbols.exported_data(symbol).is_some())?;
    Some(Place::at(executable.module.file.symbols.exported_data(symbol)?.wrapping_add(executable.bias)))
}
