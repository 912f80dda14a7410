//! One quick walk through a unit, which finds its functions, its globals and the scopes that qualify names.

use std::{collections::HashMap, ops::Range};

use gimli::{DwTag, UnitOffset};

use super::{
    die::{Die, DieRef},
    unit::{Language, Unit, Units},
};
use crate::dwarf::{
    elf::symbols::demangle,
    lookup::{Memo, identity},
};

const DEEPEST_NAME: usize = 32;

pub struct Outline {
    /// Those that have code.
    pub functions: Vec<UnitOffset>,
    /// Each with the index of its function.
    pub code: Vec<(Range<u64>, usize)>,
    /// Definitions and declarations outside any function.
    pub globals: Vec<UnitOffset>,
    /// In order of their start.
    scopes: Vec<Scope>,
    /// Whether the compiler tracked where variables move, which it does when it optimises.
    pub has_location_lists: bool,
    pub is_from_gcc: bool,
}

/// A namespace, module, record or function that has entries inside it.
struct Scope {
    start: usize,
    end: usize,
    parent: Option<u32>,
    tag: DwTag,
}

pub fn is_record(tag: DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type)
}

impl Outline {
    pub fn of(unit: &'static Unit) -> &'static Self {
        static OUTLINES: Memo<usize, Outline> = Memo::new();
        OUTLINES.get(identity(unit), || Self::read(unit))
    }

    fn read(unit: &'static Unit) -> Self {
        let mut functions = Vec::new();
        let mut ranges = Vec::new();
        let mut globals = Vec::new();
        let mut scopes = Vec::<Scope>::new();
        let mut has_location_lists = false;
        let mut open: Vec<(isize, usize)> = Vec::new();
        for entry in DieRef::root(unit).walk() {
            let tag = entry.abbreviation.tag();
            let offset = entry.at.offset;
            while let Some((_, closed)) = open.pop_if(|(depth, _)| *depth >= entry.depth) {
                scopes[closed].end = offset.0;
            }
            let parent = open.last().map(|&(_, index)| index);
            match tag {
                gimli::DW_TAG_subprogram if entry.form(gimli::DW_AT_declaration).is_none() => {
                    let code = entry.at.read().map(|die| die.ranges()).unwrap_or_default();
                    if !code.is_empty() {
                        ranges.extend(code.into_iter().map(|range| (range, functions.len())));
                        functions.push(offset);
                    }
                }
                gimli::DW_TAG_variable if parent.is_none_or(|index| scopes[index].tag != gimli::DW_TAG_subprogram) => {
                    globals.push(offset);
                }
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter if !has_location_lists => {
                    let form = entry.form(gimli::DW_AT_location);
                    has_location_lists = matches!(form, Some(gimli::DW_FORM_sec_offset | gimli::DW_FORM_loclistx));
                }
                _ => {}
            }
            let qualifies = matches!(tag, gimli::DW_TAG_namespace | gimli::DW_TAG_module | gimli::DW_TAG_subprogram);
            if (qualifies || is_record(tag)) && entry.abbreviation.has_children() {
                // Most are declarations of methods, which hold only their parameters.
                if tag != gimli::DW_TAG_subprogram || entry.form(gimli::DW_AT_declaration).is_none() {
                    open.push((entry.depth, scopes.len()));
                    scopes.push(Scope {
                        start: offset.0,
                        end: usize::MAX,
                        parent: parent.map(|index| index as u32),
                        tag,
                    });
                }
            }
        }
        scopes.shrink_to_fit();
        let producer = DieRef::root(unit).read().and_then(|root| root.text(gimli::DW_AT_producer));
        let is_from_gcc = producer.is_some_and(|producer| producer.starts_with("GNU "));
        Self { functions, code: ranges, globals, scopes, has_location_lists, is_from_gcc }
    }
}

/// The definitions of structs and classes with this unqualified name.
pub fn records_named(units: &'static Units, name: &str) -> impl Iterator<Item = Die> {
    static RECORDS: Memo<usize, HashMap<&str, Vec<DieRef>>> = Memo::new();
    let records = RECORDS.get(identity(units), || {
        let mut records = HashMap::<_, Vec<DieRef>>::new();
        for &unit in units.all() {
            let scopes = Outline::of(unit).scopes.iter().filter(|scope| is_record(scope.tag));
            let dies = scopes.filter_map(|scope| DieRef { unit, offset: UnitOffset(scope.start) }.read());
            for die in dies.filter(|die| !die.is_declaration()) {
                die.name().inspect(|&name| records.entry(name).or_default().push(die.at()));
            }
        }
        records
    });
    records.get(name).into_iter().flatten().filter_map(|at| at.read())
}

/// The namespace, module, record or function in which it was declared.
pub fn scope(die: &Die) -> Option<Die> {
    let DieRef { unit, offset } = die.origins().last().map_or(die.at(), |declaration| declaration.at());
    let scopes = &Outline::of(unit).scopes;
    let mut scope = scopes.get(scopes.partition_point(|scope| scope.start < offset.0).checked_sub(1)?)?;
    while scope.end <= offset.0 {
        scope = scopes.get(scope.parent? as usize)?;
    }
    DieRef { unit, offset: UnitOffset(scope.start) }.read()
}

/// Such as `physics::Grid::step`.
pub fn qualified_name(die: &Die) -> Option<String> {
    let Some(name) = die.name() else { return die.linkage_name().map(demangle) };
    // GCC names the body of a parallel region after the symbol of the function that it came from.
    if name.contains("._omp_fn.") {
        return Some(demangle(name));
    }
    let mut parts = vec![name];
    if die.unit.language() != Language::C {
        let scopes = std::iter::successors(scope(die), scope).take(DEEPEST_NAME);
        let unnamed = |scope: &Die| (scope.tag() == gimli::DW_TAG_namespace).then_some("(anonymous namespace)");
        parts.extend(scopes.filter_map(|scope| scope.name().or_else(|| unnamed(&scope))));
        parts.reverse();
    }
    Some(parts.join("::"))
}
