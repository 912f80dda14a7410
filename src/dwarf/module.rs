//! An executable or a library with its debug information, mapped once for all threads.

use std::{
    collections::HashMap,
    fs,
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError},
};

use anyhow::{Context, Result, ensure};

use super::{
    callees::{self, Callee},
    construction::Point,
    elf::{
        cfi::Cfi,
        file::File,
        sections::parse_elf,
        symbols::{demangle, is_region},
        tls::Tls,
    },
    info::{
        breakpoints,
        debug_info::DebugInfo,
        entries::{self, Entry},
        function::Function,
        function_code,
        levels::{Declaration, Level},
        names::Names,
        sources,
    },
    lookup::leak,
    naming,
};
use crate::{
    arch::{Flow, target::Architecture},
    sys::mapping::map_file,
};

/// Its addresses are those of the file, before any load bias.
pub struct Module {
    pub(super) file: File,
    pub(super) cfi: Cfi,
    pub(super) tls: Tls,
    debug: OnceLock<DebugInfo>,
    breakpoints: Mutex<HashMap<(String, bool), Vec<u64>>>,
    names: OnceLock<Names>,
}

struct Opened {
    inode: (u64, u64),
    version: (u64, i64, i64),
    module: &'static Module,
}

static OPENED: Mutex<Vec<Opened>> = Mutex::new(Vec::new());

impl Module {
    pub fn open(path: &Path) -> Result<&'static Self> {
        let real = fs::canonicalize(path).with_context(|| format!("cannot open {}", path.display()))?;
        Self::open_through(&real, &real).with_context(|| format!("cannot read {}", path.display()))
    }

    /// `route` leads to the file that a process, perhaps in another mount namespace, knows as `path`.
    pub(super) fn open_through(route: &Path, path: &Path) -> Result<&'static Self> {
        let status = fs::metadata(route)?;
        ensure!(status.is_file(), "it is not a regular file");
        let inode = (status.dev(), status.ino());
        let version = (status.size(), status.mtime(), status.mtime_nsec());
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = opened.iter().find(|known| (known.inode, known.version) == (inode, version)) {
            return Ok(known.module);
        }
        let bytes = map_file(route)?;
        // A script may copy or rebuild the same program for each run.
        let is_copy = |known: &&Opened| {
            known.inode != inode
                && known.module.file.path.file_name() == path.file_name()
                && *known.module.file.bytes == *bytes
        };
        if let Some(original) = opened.iter().find(is_copy) {
            return Ok(original.module);
        }
        parse_elf(&bytes)?;
        let module = Self::parse(leak(bytes), path)?;
        opened.push(Opened { inode, version, module });
        Ok(module)
    }

    pub(super) fn parse(bytes: &'static [u8], path: &Path) -> Result<&'static Self> {
        Ok(leak(Self {
            file: File::parse(bytes, path)?,
            cfi: Cfi::default(),
            tls: Tls::default(),
            debug: OnceLock::new(),
            breakpoints: Mutex::default(),
            names: OnceLock::new(),
        }))
    }

    pub fn architecture(&self) -> &'static Architecture {
        self.file.architecture
    }

    pub fn is_big_endian(&self) -> bool {
        !object::Object::is_little_endian(self.file.elf)
    }

    /// The data among its code, such as literal pools, as far as Arm's mapping symbols show them.
    pub fn data_in_code(&self) -> Vec<Range<u64>> {
        super::elf::mapping_symbols::marked(self.file.elf, 'd')
    }

    /// The same for the code of 32-bit Arm that is not Thumb.
    pub fn a32_code(&self) -> Vec<Range<u64>> {
        super::elf::mapping_symbols::marked(self.file.elf, 'a')
    }

    /// The address of its `.text` section.
    pub fn text(&self) -> Option<u64> {
        self.file.section_address(".text")
    }

    pub fn has_debug_info(&'static self) -> bool {
        self.debug().describes_own_code()
    }

    /// Whether an address of the file lies in the compiled part of the standard library of Rust or Go.
    pub fn is_runtime_code(&'static self, address: u64) -> bool {
        self.debug().is_runtime_code(address)
    }

    /// Why debug information that the file refers to is missing or incomplete, with the remedy.
    pub fn debug_info_problem(&'static self) -> Option<String> {
        self.debug().problem.clone()
    }

    pub(super) fn debug(&'static self) -> &'static DebugInfo {
        self.debug.get_or_init(|| DebugInfo::load(&self.file))
    }

    /// Whether it imports this function of the C library or, if it is linked statically, holds it.
    pub fn uses(&self, function: &str) -> bool {
        self.file.symbols.uses(function)
    }

    /// That of the symbol with this very name, if the file defines it.
    pub fn address_of(&self, symbol: &str) -> Option<u64> {
        self.file.symbols.address_of(symbol)
    }

    /// Whether the function at this address only picks the routine that its name stands for.
    pub fn is_resolver(&self, address: u64) -> bool {
        self.file.symbols.is_resolver(address)
    }

    /// The names that its symbols give to its functions.
    pub fn function_names(&self) -> impl Iterator<Item = String> {
        self.file.symbols.functions().iter().map(|(_, symbol)| demangle(symbol))
    }

    pub fn names(&'static self) -> Names {
        let special = |(code, symbol): (&Range<u64>, &&str)| match is_region(symbol) {
            true => naming::of_symbol(&self.file, code.start),
            false => self.folded_name(code.start).map(str::to_owned),
        };
        let functions = || self.function_names().chain(self.file.symbols.functions().iter().filter_map(special));
        self.names.get_or_init(|| Names::gather(functions(), self.debug().units())).clone()
    }

    /// Where the source file may be that frames and variables know by this name, the likeliest place first.
    pub fn source_paths(&'static self, name: &str) -> Vec<PathBuf> {
        sources::paths(&self.file.path, self.debug().units(), name)
    }

    /// What `Frame::variables` would list at an address of the file, for each inlined level, innermost first.
    /// This needs no process, and works for any architecture.
    pub fn declarations(&'static self, address: u64) -> Vec<Vec<Declaration>> {
        let Some(function) = self.debug().function_at(address) else { return Vec::new() };
        let declarations = |level: Level| {
            let point = self.point(function, level, address);
            let all = level.declarations(function).into_iter().zip(level.declared(function));
            all.map(|(one, (declared, _))| Declaration {
                is_unconstructed: point.is_before_construction(declared),
                lacks_frame: point.lacks_frame_for(declared),
                ..one
            })
            .collect()
        };
        let mut levels: Vec<Vec<_>> = Level::all(function, address).into_iter().map(declarations).collect();
        // GDB may go by the description of any of several folded functions. Theirs match ours one by one.
        let others = self.debug().functions_at(address).filter(|&other| !std::ptr::eq(other, function));
        for other in others.filter(|_| self.folded_name(address).is_some()) {
            for (depth, level) in Level::all(other, address).iter().enumerate() {
                let mut theirs = level.declarations(other);
                for (their, our) in theirs.iter_mut().zip(levels.get(depth).into_iter().flatten()) {
                    their.is_unconstructed = their.is_local && our.is_unconstructed;
                }
                levels.push(theirs);
            }
        }
        levels
    }

    pub(super) fn point(&'static self, function: &'static Function, level: Level, address: u64) -> Point {
        Point { file: &self.file, cfi: &self.cfi, function, level, address }
    }

    /// Such as `add or sum (folded)`, if the code at an address of the file serves several functions.
    pub fn folded_name(&'static self, address: u64) -> Option<&'static str> {
        naming::folded(&self.file, self.debug(), address)
    }

    /// Of each wanted function, its clones and its inlined calls. The last need the debug information.
    pub fn entries(&'static self, uses_debug_info: bool, is_wanted: impl Fn(&str) -> bool) -> Vec<Entry> {
        let mut entries =
            entries::find(&self.file, if uses_debug_info { self.debug().units() } else { &[] }, &is_wanted);
        for entry in entries.iter_mut().filter(|entry| uses_debug_info && !entry.is_inlined) {
            entry.folded = self
                .folded_name(entry.address)
                .filter(|name| !naming::folded_functions(name).into_iter().all(&is_wanted));
        }
        entries
    }

    /// That of each wanted function, in ranges that may overlap. Its inlined calls need the debug information.
    pub fn code_of(&'static self, uses_debug_info: bool, is_wanted: impl Fn(&str) -> bool) -> Vec<Range<u64>> {
        function_code::by_name(&self.file, if uses_debug_info { self.debug().units() } else { &[] }, is_wanted)
    }

    /// The same for all functions that the program's authors wrote.
    pub fn own_code(&'static self) -> Vec<Range<u64>> {
        let mut code = function_code::own(&self.file, self.debug().units());
        code.retain(|code| !self.is_runtime_code(code.start));
        code
    }

    /// The file's own bytes, which hold no breakpoints.
    pub fn code(&self, addresses: Range<u64>) -> Option<&'static [u8]> {
        self.file.code(addresses)
    }

    /// The code of the function around an address of the file, by its symbol or else by the unwind table.
    pub fn function_code(&'static self, address: u64) -> Option<Range<u64>> {
        let unwound = || self.cfi.table(&self.file, address, || None).map(|table| &table.code);
        self.file.symbols.functions().range_at(address).or_else(unwound).cloned()
    }

    /// The name and the code of the symbol around an address of the file.
    pub fn symbol_at(&self, address: u64) -> Option<(String, Range<u64>)> {
        let symbols = &self.file.symbols;
        Some((demangle(symbols.at(address)?), symbols.functions().range_at(address)?.clone()))
    }

    /// Those of all symbols around an address of the file, since a function may have several.
    pub fn symbol_names_at(&self, address: u64) -> impl Iterator<Item = String> {
        self.file.symbols.functions().at(address).map(|symbol| demangle(symbol))
    }

    /// That of the instruction with these addresses in the file.
    pub fn callee(&self, instruction: Range<u64>, flow: Flow, is_indirect_call: bool) -> Option<Callee> {
        callees::of(&self.file, instruction, flow, is_indirect_call)
    }

    /// An address of the file as `injectAt` takes it, such as `check+0x1c`.
    pub fn place_name(&self, address: u64) -> String {
        match self.symbol_at(address) {
            Some((name, code)) => format!("{name}+{:#x}", address - code.start),
            None => format!("*{address:#x}"),
        }
    }

    /// The first byte of each function that has this name, and a symbol.
    pub fn function_starts(&self, name: &str) -> Vec<u64> {
        breakpoints::named_symbols(&self.file, name).collect()
    }

    /// Where GDB's `break` would stop for `FUNCTION` or `FILE:LINE`. Empty if this module has no such place.
    pub fn breakpoints(&'static self, place: &str) -> Vec<u64> {
        self.remembered_breakpoints(place, true)
    }

    /// A search reads every unit, and each run asks again.
    pub(super) fn remembered_breakpoints(&'static self, place: &str, uses_debug_info: bool) -> Vec<u64> {
        let mut known = self.breakpoints.lock().unwrap_or_else(PoisonError::into_inner);
        let search = || {
            let none = DebugInfo::default();
            breakpoints::find(&self.file, if uses_debug_info { self.debug() } else { &none }, place.trim())
        };
        known.entry((place.to_owned(), uses_debug_info)).or_insert_with(search).clone()
    }
}
