//! The frames of a thread as the source has them, inlined calls included, and the variables that each sees.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use super::{
    AddressSpace, Loaded, Module, Thread, Value,
    code::Code,
    expression::{Context, Stack},
    function::{Block, Function},
    is_system_source,
    place::Place,
    space::Image,
    symbols::demangle,
    unwind::{Activation, CALLEE_SAVED, End, RBP, Registers, Saved, unwind},
    variables::Declared,
};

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

/// The frames of one stack, innermost first, inlined calls included.
pub struct Walk {
    pub frames: Vec<Frame>,
    pub end: End,
}

/// A call that may be in progress in a part of a stack that could not be walked.
#[derive(Debug, Clone, Default)]
pub struct Suspect {
    pub position: Position,
    pub variables: Vec<Declaration>,
}

/// One of the functions, inlined into each other, that an instruction belongs to.
#[derive(Clone, Copy, Default)]
struct Level {
    /// Its innermost block around the instruction, and its outermost.
    blocks: Option<(&'static Block, &'static Block)>,
    /// The inlined call that it is making.
    callee: Option<&'static Block>,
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

#[derive(Debug, Clone, Copy)]
pub struct Declaration {
    /// A global's is qualified.
    pub name: &'static str,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
    pub is_local: bool,
}

/// Innermost first; at least one.
fn levels(image: Option<Image>, address: u64) -> Vec<Level> {
    let described = image.and_then(|image| Some(Level::all(image.function_at(address)?, image.in_file(address))));
    described.unwrap_or_else(|| vec![Level::default()])
}

impl Level {
    fn all(function: &'static Function, address: u64) -> Vec<Self> {
        let mut levels = Vec::new();
        let mut innermost = None;
        let mut callee = None;
        for block in function.outwards(function.innermost(address)) {
            innermost = innermost.or(Some(block));
            if block.is_routine {
                levels.push(Self { blocks: innermost.take().zip(Some(block)), callee: callee.replace(block) });
            }
        }
        levels
    }

    /// Those that are not shadowed, each with whether it is a local.
    fn declared(&self, function: &'static Function) -> impl Iterator<Item = (&'static Declared, bool)> + use<> {
        let mut declared = Vec::new();
        for block in self.blocks.iter().flat_map(|(innermost, _)| function.outwards(innermost)) {
            declared.extend(block.locals().own.iter().map(|own| (own, true)));
            declared.extend(block.locals().imported.iter().map(|&imported| (imported, false)));
            if block.is_routine {
                break;
            }
        }
        declared.extend(function.unit.visible().iter().map(|&global| (global, false)));
        let mut names = HashSet::new();
        declared.into_iter().filter(move |&(declared, _)| names.insert(declared.name.as_str()))
    }

    fn declarations(&self, function: &'static Function) -> Vec<Declaration> {
        let declaration = |(declared, is_local): (&'static Declared, bool)| Declaration {
            name: &declared.name,
            file: declared.file,
            line: declared.line,
            is_local,
        };
        self.declared(function).map(declaration).collect()
    }

    fn suspect(&self, image: Option<Image>, address: u64) -> Suspect {
        let function = image.and_then(|image| image.function_at(address));
        let variables = function.map(|function| self.declarations(function)).unwrap_or_default();
        Suspect { position: self.position(image, address), variables }
    }

    fn is_main(&self, activation: &Activation) -> bool {
        activation.image.filter(|image| image.is_executable).is_some_and(|image| match self.blocks {
            Some((_, outermost)) => outermost.routine().is_main,
            None => image.module.symbol_at(image.in_file(activation.address())) == Some("main"),
        })
    }

    fn source(&self, image: Image, address: u64) -> Option<(&'static str, u32)> {
        match self.callee {
            Some(callee) => callee.routine().called_from,
            None => image.debug()?.unit_at(image.in_file(address))?.source_at(image.in_file(address)),
        }
    }

    fn position(&self, image: Option<Image>, address: u64) -> Position {
        let Some(image) = image else { return Position::default() };
        let routine = self.blocks.map(|(_, outermost)| outermost.routine());
        let described = routine.and_then(|routine| routine.name.clone());
        let source = self.source(image, address);
        // An optimiser may credit an instruction of the program's own function to a line of a header.
        let file = routine.and_then(|routine| routine.file).or(source.map(|(file, _)| file));
        Position {
            function: described.or_else(|| image.module.symbol_at(image.in_file(address)).map(demangle)),
            source: source.map(|(file, line)| (file.to_owned(), line)),
            in_system_library: image.is_system_library || image.module.is_runtime_code(image.in_file(address)),
            has_system_source: file.is_some_and(is_system_source),
        }
    }
}

impl AddressSpace {
    /// Innermost first, inlined calls included, ending at `main`, the thread's first function or `limit` frames.
    pub fn frames(&self, thread: &dyn Thread, limit: usize) -> Vec<Frame> {
        self.walk(thread, limit).frames
    }

    /// The same, and why there are no more.
    pub fn walk(&self, thread: &dyn Thread, limit: usize) -> Walk {
        self.walk_from(thread, std::array::from_fn(|number| Saved::Live(number as u16)), true, limit)
    }

    pub(super) fn walk_from(&self, thread: &dyn Thread, start: Registers, is_interrupted: bool, limit: usize) -> Walk {
        let mut found = Vec::new();
        let mut index = 0;
        let first = Activation::new(self, thread, start, is_interrupted);
        let (activations, end) = unwind(Code { space: self, thread }, first, |activation| {
            for level in levels(activation.image, activation.address()) {
                found.push((activation.pc, activation.stack_pointer, index, level));
                if level.is_main(activation) {
                    let has_frame = activation.cfa.is_none_or(|cfa| cfa > activation.stack_pointer);
                    return Some(if has_frame { End::Main } else { End::Stuck });
                } else if found.len() >= limit {
                    return Some(End::Limit);
                }
            }
            index += 1;
            None
        });
        let stack = Arc::new(Stack { activations, executable: self.executable() });
        let frame = |(pc, stack_pointer, index, level)| Frame {
            pc,
            stack_pointer,
            context: Context { stack: Arc::clone(&stack), index },
            level,
        };
        Walk { frames: found.into_iter().take(limit).map(frame).collect(), end }
    }

    /// The calls that these words of a stack would return to. They include all that are in progress there, beside some
    /// that have long returned.
    pub fn suspects(&self, thread: &dyn Thread, words: impl Iterator<Item = u64>) -> Vec<Suspect> {
        let code = Code { space: self, thread };
        let in_code: BTreeSet<_> = words.filter(|&word| word > 0 && self.is_code(word)).collect();
        let is_other_processor = |word| self.image_at(word).is_some_and(|image| !image.module.is_x86_64());
        let returns = in_code.into_iter().filter(|&word| is_other_processor(word) || code.call_before(word).is_some());
        returns.flat_map(|word| self.suspects_at(word - 1)).collect()
    }

    /// The calls that an instruction belongs to, inlined or not.
    pub fn suspects_at(&self, address: u64) -> Vec<Suspect> {
        let image = self.image_at(address);
        levels(image, address).iter().map(|level| level.suspect(image, address)).collect()
    }

    /// The innermost function, inlined or not, at an instruction.
    pub fn position(&self, pc: u64) -> Position {
        let image = self.image_at(pc);
        levels(image, pc).first().map(|level| level.position(image, pc)).unwrap_or_default()
    }

    /// The variables at fixed addresses in a module, function statics and the thread's own copies included.
    pub fn globals(&self, thread: &dyn Thread, module: &Loaded) -> Vec<Variable> {
        let Some(image) = self.image_of(module).filter(|image| image.uses_debug_info) else { return Vec::new() };
        let stack = Stack { activations: vec![Activation::outside_code(Some(image))], executable: self.executable() };
        let context = Context { stack: Arc::new(stack), index: 0 };
        image.module.statics().iter().map(|declared| context.variable(thread, declared, None)).collect()
    }
}

impl Frame {
    pub fn position(&self) -> Position {
        let activation = self.context.activation();
        self.level.position(activation.image, activation.address())
    }

    pub fn suspect(&self) -> Suspect {
        let activation = self.context.activation();
        self.level.suspect(activation.image, activation.address())
    }

    pub fn has_table(&self) -> bool {
        self.context.activation().has_table()
    }

    /// Whether it keeps one of its caller's registers elsewhere, other than the frame pointer.
    pub fn has_moved_registers(&self) -> bool {
        let own = self.context.activation();
        let caller = self.context.stack.activations.get(self.context.index + 1);
        let mut numbers = CALLEE_SAVED.into_iter().map(|(number, _)| number).filter(|&number| number != RBP);
        caller.is_some_and(|caller| numbers.any(|number| caller.register(number) != own.register(number)))
    }

    /// The visible locals and arguments, and the statics and globals of the frame's unit, without shadowed ones.
    pub fn variables(&self, thread: &dyn Thread) -> Vec<Variable> {
        let activation = self.context.activation();
        let (Some(image), Some(function)) = (activation.image, activation.function) else { return Vec::new() };
        let source = self.level.source(image, activation.address());
        self.level.declared(function).map(|(declared, _)| self.context.variable(thread, declared, source)).collect()
    }
}

impl Module {
    /// What `Frame::variables` would list at an address of the file, for each inlined level, innermost first.
    /// This needs no process, and works for any architecture.
    pub fn declarations(&'static self, address: u64) -> Vec<Vec<Declaration>> {
        let Some(function) = self.debug().function_at(address) else { return Vec::new() };
        Level::all(function, address).iter().map(|level| level.declarations(function)).collect()
    }
}

impl Context {
    fn variable(&self, thread: &dyn Thread, declared: &Declared, executing: Option<(&str, u32)>) -> Variable {
        let is_unborn = declared.starts_at_declaration
            && executing.is_some_and(|(file, line)| Some(file) == declared.file && Some(line) <= declared.line);
        let place = self.copy_in_executable(declared).or_else(|| self.locate(thread, &declared.location));
        Variable {
            name: declared.name.clone(),
            file: declared.file.map(str::to_owned),
            line: declared.line,
            value: place.and_then(|place| Value::of_variable(thread, self, declared, place, is_unborn)),
        }
    }

    /// When a program uses a library's variable, the loader moves it into the program and abandons the original.
    fn copy_in_executable(&self, declared: &Declared) -> Option<Place> {
        let library = self.activation().image.filter(|image| !image.is_executable)?;
        let executable = self.stack.executable?;
        let symbol = declared.symbol.filter(|symbol| library.module.exported_data(symbol).is_some())?;
        Some(Place::at(executable.module.exported_data(symbol)?.wrapping_add(executable.bias)))
    }
}
