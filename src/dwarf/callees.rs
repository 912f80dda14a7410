//! The other function that an instruction leads to.

use std::ops::Range;

use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::elf::{file::File, symbols::demangle};
use crate::arch::Flow;

/// In bytes.
const LONGEST_STUB: u64 = 16;

pub enum Callee {
    /// It calls it or jumps to it, perhaps through the loader's table.
    Named(String),
    /// It is the last of its function, and this one follows.
    Next(String),
    Unknown,
}

/// `code` is that of the instruction.
pub fn of(file: &File, code: Range<u64>, flow: Flow, is_indirect_call: bool) -> Option<Callee> {
    let symbols = &file.symbols;
    let is_elsewhere = |target| symbols.functions().range_at(target).is_none_or(|other| !other.contains(&code.start));
    match flow {
        Flow::Call(target) | Flow::Jump(target) | Flow::Branch(target) if is_elsewhere(target) => {
            let stub = (1..=LONGEST_STUB).rev().find_map(|length| file.code(target..target.checked_add(length)?));
            let name = symbols.at(target).map(demangle).or_else(|| through_table(file, stub?, target));
            name.map(Callee::Named).or(matches!(flow, Flow::Call(_)).then_some(Callee::Unknown))
        }
        Flow::Next | Flow::Branch(_) if is_elsewhere(code.end) => symbols.at(code.end).map(demangle).map(Callee::Next),
        Flow::Unknown => {
            let name = file.code(code.clone()).and_then(|bytes| through_table(file, bytes, code.start));
            name.map(Callee::Named).or(is_indirect_call.then_some(Callee::Unknown))
        }
        _ => None,
    }
}

/// For code that begins with a jump or a call through an entry that the loader fills in.
fn through_table(file: &File, code: &[u8], address: u64) -> Option<String> {
    let slot = file.architecture.instructions?.pointer_to_target(code, address)?;
    let (_, relocation) = file.elf.dynamic_relocations()?.find(|(address, _)| *address == slot)?;
    let RelocationTarget::Symbol(index) = relocation.target() else { return None };
    file.elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok().map(demangle)
}

impl Callee {
    /// For a message.
    pub fn into_name(self) -> String {
        match self {
            Self::Named(name) | Self::Next(name) => name,
            Self::Unknown => "a function that has no name there".into(),
        }
    }

    /// What follows the disassembly, as in `call 0x1030 <memcmp>`.
    pub fn label(&self) -> String {
        if let Self::Named(name) = self { format!(" <{name}>") } else { String::new() }
    }
}
