//! All the code of some functions.

use std::ops::Range;

use super::{
    die::{Die, DieRef},
    outline::qualified_name,
    unit::Unit,
};
use crate::dwarf::{
    elf::{file::File, symbols::demangle},
    system::is_system_source,
};

/// With their clones, their cold parts and their inlined calls. The ranges may overlap.
pub fn by_name(file: &File, units: &[&'static Unit], is_wanted: impl Fn(&str) -> bool) -> Vec<Range<u64>> {
    let described = routines(units).filter(|die| qualified_name(die).is_some_and(|name| is_wanted(&name)));
    let symbols = file.symbols.functions().iter();
    let symbols =
        symbols.filter(|(code, symbol)| is_wanted(&demangle(symbol)) && !file.symbols.is_resolver(code.start));
    let all = described.flat_map(|die| die.ranges()).chain(symbols.map(|(code, _)| code.clone()));
    all.filter(|code| file.holds_code(code.start)).collect()
}

/// That of the functions that are described, and are no system header's.
pub fn own(file: &File, units: &[&'static Unit]) -> Vec<Range<u64>> {
    let own = routines(units).filter(|die| !die.file(gimli::DW_AT_decl_file).is_some_and(is_system_source));
    own.flat_map(|die| die.ranges()).filter(|code| file.holds_code(code.start)).collect()
}

fn routines<'a>(units: &'a [&'static Unit]) -> impl Iterator<Item = Die> + 'a {
    let entries = units.iter().flat_map(|unit| DieRef::root(unit).walk()).filter(|entry| entry.is_routine());
    entries.filter_map(|entry| entry.at.read())
}
