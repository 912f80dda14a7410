//! A module where a process has loaded it.

use std::path::PathBuf;

use crate::{
    arch::target::Thread,
    dwarf::{
        elf::{cfi::Table, tls},
        info::{debug_info::DebugInfo, function::Function, unit::Unit},
        module::Module,
    },
};

/// A module in a process.
#[derive(Clone)]
pub struct Loaded {
    pub module: &'static Module,
    pub path: PathBuf,
    /// Added to the module's addresses.
    pub bias: u64,
    /// Never true of the main executable.
    pub is_system_library: bool,
    pub is_executable: bool,
    pub(super) uses_debug_info: bool,
}

impl Loaded {
    /// The same as the module's, in the process. In a system library only the symbols count, unless its debug
    /// information was asked for.
    pub fn breakpoints(&self, place: &str) -> Vec<u64> {
        let addresses = self.module.remembered_breakpoints(place, self.uses_debug_info);
        addresses.into_iter().map(|address| address.wrapping_add(self.bias)).collect()
    }
}

/// What frames and values need of a loaded module.
#[derive(Clone, Copy)]
pub struct Image {
    pub module: &'static Module,
    pub bias: u64,
    pub is_system_library: bool,
    pub is_executable: bool,
    pub uses_debug_info: bool,
}

impl Image {
    pub fn in_file(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }

    pub fn debug(&self) -> Option<&'static DebugInfo> {
        self.uses_debug_info.then(|| self.module.debug())
    }

    pub fn function_at(&self, address: u64) -> Option<&'static Function> {
        self.debug()?.function_at(self.in_file(address))
    }

    pub fn symbol_at(&self, address: u64) -> Option<&'static str> {
        self.module.file.symbols.at(self.in_file(address))
    }

    /// Its addresses are the file's.
    pub fn unwind_table(&self, pc: u64) -> Option<&'static Table> {
        let Module { file, cfi, .. } = self.module;
        cfi.table(file, self.in_file(pc), || Some(self.debug()?.elf.unwrap_or(file.elf)))
    }

    /// The address of a thread's own copy of a variable, given its offset as `unit` states it.
    pub fn thread_local(&self, thread: &dyn Thread, unit: &Unit, offset: u64) -> Option<u64> {
        let Module { file, tls, .. } = self.module;
        let offset = tls::offset_in_block(file, offset, unit.raw.dwo_id.is_some())?;
        tls.block(file, self.is_executable, self.bias, thread)?.checked_add(offset)
    }
}
