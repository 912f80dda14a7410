//! The instructions that run when a function is entered, and only then.

use std::ops::Range;

use super::{
    die::{Die, DieRef},
    outline::qualified_name,
    unit::Unit,
};
use crate::{
    arch::TRAP,
    dwarf::elf::{file::File, symbols::demangle},
};

pub struct Entry {
    /// In the file.
    pub address: u64,
    pub function: String,
    pub is_inlined: bool,
    /// The name of its code, if that also serves a function that is not wanted.
    pub folded: Option<&'static str>,
    /// The file's bytes that a trap would replace, if carolfi can read its code.
    pub code: Option<&'static [u8]>,
}

pub fn find(file: &File, units: &[&'static Unit], is_wanted: impl Fn(&str) -> bool) -> Vec<Entry> {
    let mut entries = vec![];
    let mut add = |address: u64, function: &str, is_inlined| {
        let code =
            file.architecture.instructions.and_then(|_| file.code(address..address.saturating_add(TRAP.len() as u64)));
        entries.push(Entry { address, function: function.to_owned(), is_inlined, folded: None, code });
    };
    let routines = units.iter().flat_map(|unit| DieRef::root(unit).walk()).filter(|entry| entry.is_routine());
    for die in routines.filter_map(|entry| entry.at.read()) {
        let Some(name) = qualified_name(&die).filter(|name| is_wanted(name)) else { continue };
        if die.tag() == gimli::DW_TAG_subprogram {
            die.ranges().first().into_iter().for_each(|code| add(code.start, &name, false));
        } else {
            inlined_entries(file, &die).into_iter().for_each(|address| add(address, &name, true));
        }
    }
    for (code, symbol) in file.symbols.functions().iter().filter(|(code, _)| file.holds_code(code.start)) {
        Some(demangle(symbol)).filter(|name| is_wanted(name)).inspect(|name| add(code.start, name, false));
    }
    entries.sort_by_key(|entry| (entry.address, entry.is_inlined));
    entries.dedup_by_key(|entry| entry.address);
    entries
}

/// A compiler moves loads and arithmetic out of an inlined call, to before the test that guards it. It cannot do
/// that with a jump, a call or a store, so these are the starts of the stretches that lead straight to one.
fn inlined_entries(file: &File, call: &Die) -> Vec<u64> {
    let ranges = call.ranges();
    let declared = call.own(gimli::DW_AT_entry_pc).and_then(|value| call.unit.gimli().attr_address(value).ok()?);
    let declared = declared.filter(|&address| file.holds_code(address));
    let stretches: Vec<_> = ranges.iter().flat_map(|range| stretches_with_effects(file, range)).collect();
    if stretches.is_empty() {
        return Vec::from_iter(declared.or(ranges.first().map(|code| code.start)));
    }
    let within = declared.filter(|address| stretches.iter().any(|stretch| stretch.contains(address)));
    stretches.iter().map(|stretch| stretch.start).chain(within).collect()
}

fn stretches_with_effects(file: &File, range: &Range<u64>) -> Vec<Range<u64>> {
    let readable = file.architecture.instructions.zip(file.code(range.clone()));
    readable.map(|(set, code)| set.stretches_with_effects(code, range.start)).unwrap_or_default()
}
