//! One quick pass over a unit, which finds its functions, its globals and the scopes that qualify names.

use std::collections::HashMap;

use gimli::{DwTag, UnitOffset};

use super::{
    die::{Die, DieRef},
    function::Function,
    lookup::{Lazy, RangeMap},
    symbols::demangle,
    unit::{DebugInfo, Language, Unit},
};

const DEEPEST_NAME: usize = 32;

pub struct Outline {
    functions: Vec<Lazy<UnitOffset, Function>>,
    by_address: RangeMap<usize>,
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
    fn of(unit: &'static Unit) -> Self {
        let mut functions = Vec::new();
        let mut ranges = Vec::new();
        let mut globals = Vec::new();
        let mut scopes = Vec::<Scope>::new();
        let mut has_location_lists = false;
        let mut open: Vec<(isize, usize)> = Vec::new();
        for entry in unit.walk() {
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
                        functions.push(Lazy::new(offset));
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
        let producer = unit.root().and_then(|root| root.text(gimli::DW_AT_producer));
        let is_from_gcc = producer.is_some_and(|producer| producer.starts_with("GNU "));
        Self { functions, by_address: ranges.into_iter().collect(), globals, scopes, has_location_lists, is_from_gcc }
    }
}

impl Unit {
    pub fn outline(&'static self) -> &'static Outline {
        self.outline.get_or_init(|| Outline::of(self))
    }

    pub fn function_at(&'static self, address: u64) -> Option<&'static Function> {
        let outline = self.outline();
        let function = outline.functions.get(*outline.by_address.at(address).next()?)?;
        function.get(|offset| Function::parse(&DieRef { unit: self, offset }.read()?))
    }
}

impl DebugInfo {
    /// The definitions of structs and classes with this unqualified name.
    pub fn records_named(&self, name: &str) -> impl Iterator<Item = Die> {
        let records = self.records.get_or_init(|| {
            let mut records = HashMap::<_, Vec<DieRef>>::new();
            for &unit in &self.units {
                let scopes = unit.outline().scopes.iter().filter(|scope| is_record(scope.tag));
                let dies = scopes.filter_map(|scope| DieRef { unit, offset: UnitOffset(scope.start) }.read());
                for die in dies.filter(|die| !die.is_declaration()) {
                    die.name().inspect(|&name| records.entry(name).or_default().push(die.at()));
                }
            }
            records
        });
        records.get(name).into_iter().flatten().filter_map(|at| at.read())
    }
}

impl Die {
    /// The namespace, module, record or function in which it was declared.
    pub fn scope(&self) -> Option<Die> {
        let DieRef { unit, offset } = self.origins().last().map_or(self.at(), |declaration| declaration.at());
        let scopes = &unit.outline().scopes;
        let mut scope = scopes.get(scopes.partition_point(|scope| scope.start < offset.0).checked_sub(1)?)?;
        while scope.end <= offset.0 {
            scope = scopes.get(scope.parent? as usize)?;
        }
        DieRef { unit, offset: UnitOffset(scope.start) }.read()
    }

    /// Such as `physics::Grid::step`.
    pub fn qualified_name(&self) -> Option<String> {
        let Some(name) = self.name() else { return self.linkage_name().map(demangle) };
        // GCC names the body of a parallel region after the symbol of the function that it came from.
        if name.contains("._omp_fn.") {
            return Some(demangle(name));
        }
        let mut parts = vec![name];
        if self.unit.language() != Language::C {
            let scopes = std::iter::successors(self.scope(), Die::scope).take(DEEPEST_NAME);
            let unnamed = |scope: &Die| (scope.tag() == gimli::DW_TAG_namespace).then_some("(anonymous namespace)");
            parts.extend(scopes.filter_map(|scope| scope.name().or_else(|| unnamed(&scope))));
            parts.reverse();
        }
        Some(parts.join("::"))
    }
}
