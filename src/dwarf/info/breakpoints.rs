//! The addresses of `FUNCTION` and `FILE:LINE`, by GDB's rules.

use std::{collections::HashSet, path::Path};

use super::{
    debug_info::DebugInfo,
    die::{Die, DieRef},
    outline::qualified_name,
    unit::{Language, Unit},
};
use crate::dwarf::{
    elf::{file::File, symbols::demangle},
    templates::without_templates,
};

/// Of the instructions that set up a frame pointer, in bytes.
const LONGEST_SET_UP: u64 = 16;

pub fn find(file: &File, debug: &DebugInfo, place: &str) -> Vec<u64> {
    Search { file, debug }.addresses(place)
}

/// Where each begins.
pub fn named_symbols<'a>(file: &'a File, wanted: &'a str) -> impl Iterator<Item = u64> + 'a {
    // Demangling is slow, and a mangled name still holds each of its identifiers, unless it is an operator's.
    let identifier = wanted.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    let identifier = if ["std", "operator"].contains(&identifier) { "" } else { identifier };
    let symbols = file.symbols.functions().iter().filter(move |(_, symbol)| symbol.contains(identifier));
    let matching = symbols.filter(move |&(_, &symbol)| symbol == wanted || ends_with_name(&demangle(symbol), wanted));
    matching.map(|(code, _)| code.start)
}

struct Search<'a> {
    file: &'a File,
    debug: &'a DebugInfo,
}

impl Search<'_> {
    fn addresses(&self, place: &str) -> Vec<u64> {
        let file_and_line =
            place.rsplit_once(':').and_then(|(file, line)| Some((file.trim(), line.trim().parse().ok()?)));
        let mut addresses = match file_and_line {
            Some((file, line)) => self.line_addresses(Path::new(file), line),
            None => self.function_addresses(place),
        };
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    fn function_addresses(&self, wanted: &str) -> Vec<u64> {
        let routines =
            self.debug.units().iter().flat_map(|unit| DieRef::root(unit).walk()).filter(|entry| entry.is_routine());
        let named = routines.filter_map(|entry| entry.at.read()).filter(|die| is_named(die, wanted));
        let described = named.filter_map(|die| {
            let start = die.ranges().first()?.start;
            Some(if die.tag() == gimli::DW_TAG_subprogram { self.after_prologue(start) } else { start })
        });
        described.chain(named_symbols(self.file, wanted).map(|start| self.after_prologue(start))).collect()
    }

    fn after_prologue(&self, start: u64) -> u64 {
        if let Some(function) = self.debug.function_at(start) {
            return if function.prologue.contains(&start) { function.prologue.end } else { start };
        }
        let code = (1..=LONGEST_SET_UP).rev().find_map(|length| self.file.code(start..start.checked_add(length)?));
        start + self.file.architecture.instructions.zip(code).map_or(0, |(set, code)| set.frame_set_up(code))
    }

    /// The first statement of the line in each block. A line without code stands for the next one that has some.
    fn line_addresses(&self, file: &Path, line: u32) -> Vec<u64> {
        let statements: Vec<_> = self.debug.units().iter().flat_map(|unit| statements(unit, file, line)).collect();
        let best = statements.iter().map(|&(line, _)| line).min().filter(|_| line > 0);
        let mut blocks = HashSet::new();
        let on_line = statements.iter().filter(|&&(line, _)| Some(line) == best).map(|&(_, address)| address);
        let first_in_block = on_line.filter(|&address| {
            let block = self.debug.function_at(address).map(|function| function.innermost(address));
            block.is_none_or(|block| blocks.insert(std::ptr::from_ref(block)))
        });
        let has_function = |address| self.debug.function_at(address).is_some();
        first_in_block
            .map(|address| if has_function(address) { self.after_prologue(address) } else { address })
            .collect()
    }
}

/// The lines, from `first` on, and addresses of a file's statements.
fn statements(unit: &'static Unit, file: &Path, first: u32) -> Vec<(u32, u64)> {
    let file = file.strip_prefix(".").unwrap_or(file);
    let files = unit.lines().files.iter();
    let matches: Vec<_> = files.map(|known| known.as_ref().is_some_and(|known| known.path.ends_with(file))).collect();
    if !matches.contains(&true) {
        return Vec::new();
    }
    let rows = unit.lines().all_rows().filter(|row| row.is_statement && row.line >= first);
    rows.filter(|row| matches.get(row.file as usize) == Some(&true)).map(|row| (row.line, row.address)).collect()
}

fn is_named(routine: &Die, wanted: &str) -> bool {
    let lower_case = (routine.unit.language() == Language::Fortran).then(|| wanted.to_lowercase());
    let wanted = lower_case.as_deref().unwrap_or(wanted);
    // Qualifying a name is slow, and this rules out nearly all.
    let might_be = routine.name().is_some_and(|name| wanted.contains(name.split('<').next().unwrap_or(name)));
    might_be && qualified_name(routine).is_some_and(|name| ends_with_name(&name, wanted))
}

/// `step` and `Grid::step` both name `physics::Grid<double>::step`.
fn ends_with_name(qualified: &str, wanted: &str) -> bool {
    let ends = |name: &str| name.strip_suffix(wanted).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"));
    ends(qualified) || qualified.contains('<') && ends(&without_templates(qualified))
}
