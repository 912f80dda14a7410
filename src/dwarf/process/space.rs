//! A stopped process, as the engines ask about it.

use std::{collections::BTreeSet, ops::Range, path::Path};

use anyhow::Result;

use super::{
    code::ProcessCode,
    contexts,
    frame::{Frame, Position, PossibleCall, Variable, Walk},
    goroutines::Runtime,
    image::{Image, Loaded},
    mappings::Mappings,
    unwind::End,
};
use crate::{
    arch::target::{Abi, Thread, live_registers},
    dwarf::module::Module,
};

/// The modules of a process at one stop, and through them its stacks and variables.
pub struct AddressSpace(Mappings);

impl AddressSpace {
    /// Reads `/proc/PID/maps`. The debug information of system libraries is used only if `system_libraries`.
    pub fn of_process(pid: i32, system_libraries: bool) -> Result<Self> {
        Mappings::of_process(pid, system_libraries).map(Self)
    }

    /// A process that another debugger holds: its files with their load biases, the executable first, and
    /// the code that it has beside them.
    pub fn of_files(files: &[(&'static Module, u64)], code: Vec<Range<u64>>) -> Self {
        Self(Mappings::of_files(files, code))
    }

    /// A program that is never started, at the addresses of its file. This is how damaged ones are tested.
    pub fn of_file(bytes: &'static [u8], path: &Path) -> Result<Self> {
        Ok(Self::of_files(&[(Module::parse(bytes, path)?, 0)], vec![]))
    }

    /// Uses the debug information of system libraries after all. Call it before anything else.
    pub fn describe_system_libraries(&self) {
        self.0.describe_system_libraries();
    }

    /// `None` if carolfi cannot walk the stacks of its architecture.
    pub fn abi(&self) -> Option<&'static Abi> {
        self.0.instructions.map(|set| set.abi())
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.0.is_code(address)
    }

    /// The library of the program's own that has this code, if its file cannot be read, as when it was deleted.
    pub fn unreadable_library(&self, thread: &dyn Thread, address: u64) -> Option<&Path> {
        self.0.unreadable_library(thread, address)
    }

    /// The main executable first.
    pub fn modules(&self) -> Vec<Loaded> {
        self.0.modules()
    }

    pub fn module_at(&self, address: u64) -> Option<Loaded> {
        self.0.module_at(address)
    }

    /// The code of the function around `pc`, from its unwind entry.
    pub fn function_range(&self, pc: u64) -> Option<Range<u64>> {
        self.0.function_range(pc)
    }

    /// The innermost function, inlined or not, at an instruction.
    pub fn position(&self, pc: u64) -> Position {
        Position::innermost(self.0.image_at(pc), pc)
    }

    /// The same for every call that is inlined there, and then for the function that holds them.
    pub fn positions(&self, pc: u64) -> Vec<Position> {
        Position::all(self.0.image_at(pc), pc)
    }

    /// Innermost first, inlined calls included, ending at `main`, the thread's first function or `limit` frames.
    pub fn frames(&self, thread: &dyn Thread, limit: usize) -> Vec<Frame> {
        self.walk(thread, limit).frames
    }

    /// The same, and why there are no more.
    pub fn walk(&self, thread: &dyn Thread, limit: usize) -> Walk {
        match ProcessCode::new(&self.0, thread) {
            Some(code) => Walk::new(code, live_registers(), true, limit),
            None => Walk { frames: Vec::new(), end: End::Stuck },
        }
    }

    /// Whether the program itself may have stacks that `swapcontext` has suspended.
    pub fn makes_contexts(&self) -> bool {
        self.0.own_modules().any(|module| module.uses("makecontext"))
    }

    /// One walk for each stack that a context in `memory` leads to, and that is not among the `running` ones.
    pub fn suspended(&self, thread: &dyn Thread, memory: &[Range<u64>], running: &[&Walk], limit: usize) -> Vec<Walk> {
        let code = ProcessCode::new(&self.0, thread);
        code.map(|code| contexts::suspended(code, memory, running, limit)).unwrap_or_default()
    }

    pub fn has_goroutines(&self) -> bool {
        self.0.executable().and_then(Runtime::of).is_some()
    }

    /// One walk for each goroutine that is not among the `running` ones. A whole one ends as a coroutine's does.
    pub fn goroutines(&self, thread: &dyn Thread, running: &[&Walk], limit: usize) -> Vec<Walk> {
        let walks =
            |(code, image): (ProcessCode, Image)| Some(Runtime::of(image)?.suspended(code, image.bias, running, limit));
        ProcessCode::new(&self.0, thread).zip(self.0.executable()).and_then(walks).unwrap_or_default()
    }

    /// The calls that these words of a stack would return to. They include all that are in progress there, beside some
    /// that have long returned.
    pub fn possible_calls(&self, thread: &dyn Thread, words: impl Iterator<Item = u64>) -> Vec<PossibleCall> {
        let code = ProcessCode::new(&self.0, thread);
        let is_unreadable =
            |word| self.0.image_at(word).is_some_and(|image| image.module.architecture().instructions.is_none());
        let may_follow_call = |&word: &u64| {
            is_unreadable(word) || code.is_none_or(|code| code.instructions.call_before(&code, word).is_some())
        };
        let in_code: BTreeSet<_> = words.filter(|&word| word > 0 && self.is_code(word)).collect();
        in_code.into_iter().filter(may_follow_call).flat_map(|word| self.possible_calls_at(word - 1)).collect()
    }

    /// The calls that an instruction belongs to, inlined or not.
    pub fn possible_calls_at(&self, address: u64) -> Vec<PossibleCall> {
        PossibleCall::all_at(self.0.image_at(address), address)
    }

    /// The variables at fixed addresses in a module, function statics and the thread's own copies included.
    pub fn globals(&self, thread: &dyn Thread, module: &Loaded) -> Vec<Variable> {
        self.0.image_of(module).map(|image| Variable::globals(thread, image, self.0.executable())).unwrap_or_default()
    }
}
