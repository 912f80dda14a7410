//! The functions that Clang makes of OpenMP regions.
//!
//! GCC names them after the function that they are written in. Clang does so only from version 17 on, and not for tasks.

use super::{
    die::{Die, DieRef},
    lines::Row,
    outline::{qualified_name, scope},
    unit::{Language, Unit},
};
use crate::dwarf::{
    elf::symbols::{REGION, demangle, is_region},
    lookup::{Memo, identity},
    templates::without_templates,
};

/// Of regions, which in a damaged file may lie in or start each other.
pub const DEEPEST_NESTING: usize = 32;

/// A function that the program's authors wrote.
struct Written {
    file: &'static str,
    line: u32,
    die: DieRef,
}

/// Qualified. All that Clang makes of the regions of `relax` is `relax.omp_outlined`.
pub fn routine_name(routine: &Die) -> Option<String> {
    let name = qualified_name(routine)?;
    // gfortran names a region after its procedure's symbol, such as `__field_MOD_relax`.
    if let Some((symbol, number)) =
        name.split_once("._omp_fn.").filter(|_| routine.unit.language() == Language::Fortran)
    {
        let mut around = std::iter::successors(scope(routine), scope).take(DEEPEST_NESTING);
        let procedure = around.find(|outer| outer.name().is_some_and(|name| !name.contains("._omp_fn.")));
        let procedure = procedure.and_then(|procedure| qualified_name(&procedure));
        return Some(format!("{}._omp_fn.{number}", procedure.as_deref().unwrap_or(symbol)));
    }
    let Some((stated, _)) = name.split_once(".omp").filter(|_| is_made_for_openmp(routine)) else { return Some(name) };
    let parent = if stated.is_empty() { parent(routine) } else { Some(demangle(stated)) };
    Some(parent.map_or(name, |parent| parent + REGION))
}

/// A region, or one of the helpers that start it, copy its variables or reduce them.
pub fn is_made_for_openmp(routine: &Die) -> bool {
    routine.unit.language() != Language::Go && routine.name().or_else(|| routine.linkage_name()).is_some_and(is_region)
}

/// Whether it holds none of the program's statements. With `-g`, the runtime calls such a function, and that calls the
/// region's body.
pub fn is_helper(routine: &Die) -> bool {
    let name = routine.name().or_else(|| routine.linkage_name()).unwrap_or_default();
    let is_of_body = |child: Die| {
        matches!(child.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_lexical_block) || child.name() == Some(".part_id.")
    };
    let described = || routine.origins().last().unwrap_or_else(|| routine.clone());
    is_made_for_openmp(routine)
        && ![".omp_combiner.", ".omp_initializer."].iter().any(|start| name.starts_with(start))
        && !name.ends_with("_debug__")
        && !name.rsplit_once('.').is_some_and(|(stem, _)| stem.ends_with("_debug__"))
        && !described().children().any(is_of_body)
}

/// The last function that begins before the region in its file, and has not ended by then.
fn parent(region: &Die) -> Option<String> {
    let (file, line) = region.file(gimli::DW_AT_decl_file).zip(region.line(gimli::DW_AT_decl_line))?;
    let before = written(region.unit).iter().rev().filter(|function| function.file == file && function.line <= line);
    let mut around = before.filter_map(|function| Some((function.line, function.die.read()?)));
    let (start, nearest) = around.find(|(_, function)| !is_local(function) || reaches(function, file, line))?;
    let name = qualified_name(&nearest)?;
    // The instances of a template share their lines.
    let mut others = around.take_while(|&(other, _)| other == start).filter_map(|(_, other)| qualified_name(&other));
    Some(if others.any(|other| other != name) { without_templates(&name) } else { name })
}

/// A lambda, or a method of a local class.
fn is_local(function: &Die) -> bool {
    scope(function).filter(|class| class.tag() != gimli::DW_TAG_namespace).is_some_and(|class| {
        class.name().is_none() || scope(&class).is_some_and(|outer| outer.tag() == gimli::DW_TAG_subprogram)
    })
}

fn reaches(function: &Die, file: &str, line: u32) -> bool {
    let lines = function.unit.lines();
    let is_there = |row: &Row| row.line >= line && lines.file(row.file.into()).is_some_and(|its| its.name == file);
    function.ranges().iter().any(|code| lines.rows_in(code).any(is_there))
}

/// By line. Those that were inlined everywhere count too.
fn written(unit: &'static Unit) -> &'static [Written] {
    static WRITTEN: Memo<usize, Vec<Written>> = Memo::new();
    WRITTEN.get(identity(unit), || {
        let defined = DieRef::root(unit).walk().filter(|entry| {
            entry.abbreviation.tag() == gimli::DW_TAG_subprogram && entry.form(gimli::DW_AT_declaration).is_none()
        });
        let dies = defined.filter_map(|entry| entry.at.read());
        let placed = |die: Die| {
            let (file, line) = die.file(gimli::DW_AT_decl_file).zip(die.line(gimli::DW_AT_decl_line))?;
            (!die.flag(gimli::DW_AT_artificial) && !is_made_for_openmp(&die)).then(|| Written {
                file,
                line,
                die: die.at(),
            })
        };
        let mut written: Vec<_> = dies.filter_map(placed).collect();
        written.sort_by_key(|function| function.line);
        written
    })
}
