//! The names of code that is not one function of the source: OpenMP regions, and functions that were folded into one.
//!
//! A linker (`--icf`) or GCC (`-fipa-icf`) keeps one copy of functions whose code is the same. Each leaves another trace:
//! lld several symbols, gold several descriptions, and GCC a second symbol or a jump that it does not describe.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    elf::{
        file::File,
        symbols::{REGION, demangle, is_region},
    },
    info::{
        debug_info::DebugInfo,
        die::{Die, DieRef},
        regions::DEEPEST_NESTING,
        unit::{Language, Unit},
    },
    lookup::{Memo, identity},
};

const BETWEEN: &str = " or ";
const FOLDED: &str = " (folded)";
/// In bytes.
const LONGEST_JUMP: u64 = 16;

/// The functions that a name such as `add or sum (folded)` stands for. Any other stands for itself.
pub fn folded_functions(name: &str) -> Vec<&str> {
    name.strip_suffix(FOLDED).map_or(vec![name], |names| names.split(BETWEEN).collect())
}

/// Whether it names an OpenMP region or folded functions, which other tools spell in ways of their own.
pub fn is_composed_name(name: &str) -> bool {
    name.ends_with(FOLDED) || name.ends_with(REGION) || name.contains("._omp_fn.")
}

/// `None` unless the code at this address serves several functions.
pub fn folded(file: &'static File, debug: &'static DebugInfo, address: u64) -> Option<&'static str> {
    static NAMES: Memo<(usize, u64), Option<String>> = Memo::new();
    let described = debug.function_at(address).map(|function| function.prologue.start);
    let start = described.or_else(|| Some(file.symbols.functions().range_at(address)?.start))?;
    NAMES.get((identity(file), start), || folded_at(file, debug, start)).as_deref()
}

fn folded_at(file: &'static File, debug: &'static DebugInfo, start: u64) -> Option<String> {
    let symbols = sharing_symbols(file, debug).get(&start).map_or(&[][..], Vec::as_slice);
    let is_fortran = || debug.unit_at(start).map(Unit::language) == Some(Language::Fortran);
    let name = |symbol: &&str| {
        // Without the suffix of a clone.
        let name = demangle(symbol).split('.').next().unwrap_or_default().to_owned();
        if is_fortran() { fortran_name(&name) } else { name }
    };
    // Libraries give a function further names that are reserved, such as `__libc_start_main`.
    let is_written = |name: &String| !name.is_empty() && !name.starts_with('_');
    let by_symbol: BTreeSet<_> = symbols.iter().map(name).filter(is_written).collect();
    let starting = debug.functions_at(start).filter(|function| function.prologue.start == start);
    let described = starting.filter_map(|function| function.outermost().routine().name.clone());
    let names = [described.collect(), by_symbol].into_iter().max_by_key(BTreeSet::len)?;
    (names.len() > 1).then(|| Vec::from_iter(names).join(BETWEEN) + FOLDED)
}

/// Of gfortran's `__field_MOD_relax` and `relax_`.
fn fortran_name(symbol: &str) -> String {
    let in_module = symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_"));
    in_module.map_or_else(|| symbol.trim_end_matches('_').to_owned(), |(module, name)| format!("{module}::{name}"))
}

fn sharing_symbols(file: &'static File, debug: &'static DebugInfo) -> &'static BTreeMap<u64, Vec<&'static str>> {
    static SHARING: Memo<usize, BTreeMap<u64, Vec<&str>>> = Memo::new();
    SHARING.get(identity(file), || {
        let mut sharing = file.symbols.shared();
        let short = file.symbols.functions().iter().filter(|(code, _)| code.end - code.start <= LONGEST_JUMP);
        for (code, &symbol) in short {
            let instructions = file.architecture.instructions.zip(file.code(code.clone()));
            let Some(target) = instructions.and_then(|(set, bytes)| set.lone_jump(bytes, code.start)) else { continue };
            // A function that the source makes call another is described. A C++ thunk adjusts `this` first.
            let is_made = debug.function_at(code.start).is_none()
                && debug.function_at(target).is_some_and(|kept| kept.is_from_gcc && kept.prologue.start == target)
                && debug.function_at(target).is_some_and(|kept| defines(kept.unit, symbol));
            if is_made {
                for start in [target, code.start] {
                    sharing.entry(start).or_default().extend(file.symbols.at(target).into_iter().chain([symbol]));
                }
            }
        }
        sharing
    })
}

/// Whether the unit's source has the body of the function that the linker knows by this name.
fn defines(unit: &'static Unit, symbol: &str) -> bool {
    let defined = DieRef::root(unit).walk().filter(|entry| {
        entry.abbreviation.tag() == gimli::DW_TAG_subprogram && entry.form(gimli::DW_AT_declaration).is_none()
    });
    let is_named = |die: Die| die.linkage_name().or_else(|| die.name()) == Some(symbol);
    defined.filter_map(|entry| entry.at.read()).any(is_named)
}

/// For code without debug information. A region is named after the function that hands it to the runtime.
pub fn of_symbol(file: &'static File, address: u64) -> Option<String> {
    let symbol = file.symbols.at(address)?;
    let Some((stated, _)) = symbol.split_once(".omp").filter(|_| is_region(symbol)) else {
        return Some(demangle(symbol));
    };
    let start = |address| Some(file.symbols.functions().range_at(address)?.start);
    let users = std::iter::successors(start(address), |region| region_users(file).get(region).copied());
    let mut symbols = users.take(DEEPEST_NESTING).filter_map(|user| file.symbols.at(user));
    let parent = if stated.is_empty() { symbols.find(|user| !user.starts_with('.')) } else { Some(stated) };
    let parent = parent.map(|parent| parent.split(".omp").next().unwrap_or(parent));
    Some(parent.map_or_else(|| symbol.to_owned(), |parent| demangle(parent) + REGION))
}

/// From the start of each region to that of the first function that calls it or takes its address.
fn region_users(file: &'static File) -> &'static HashMap<u64, u64> {
    static USERS: Memo<usize, HashMap<u64, u64>> = Memo::new();
    USERS.get(identity(file), || {
        let functions = file.symbols.functions();
        let regions: BTreeSet<_> =
            functions.iter().filter(|(_, symbol)| is_region(symbol)).map(|(code, _)| code.start).collect();
        let mut users = HashMap::new();
        for (code, _) in functions.iter() {
            let Some((set, bytes)) = file.architecture.instructions.zip(file.code(code.clone())) else { continue };
            for region in set.referred_addresses(bytes, code.start).into_iter().filter(|at| regions.contains(at)) {
                users.entry(region).or_insert(code.start);
            }
        }
        users
    })
}
