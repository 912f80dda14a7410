//! Which variables a block, a unit and a module declare.

use std::collections::{BTreeMap, HashSet};

use super::{
    die::{Die, DieRef},
    location::Location,
    outline::{Outline, qualified_name, scope},
    types::TypeRef,
    unit::{Language, Unit, Units},
};
use crate::dwarf::lookup::{Memo, identity};

const DEEPEST_BLOCK: usize = 16;

pub struct Declared {
    pub name: String,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
    pub ty: TypeRef,
    pub location: Location,
    /// Its name for the linker, if other modules can refer to it.
    pub symbol: Option<&'static str>,
    /// Whether it holds nothing until its declaration has been executed.
    pub starts_at_declaration: bool,
}

#[derive(Default)]
pub struct Locals {
    pub own: Vec<Declared>,
    /// What `extern` declarations and Fortran's `use` bring in.
    pub imported: Vec<&'static Declared>,
}

impl Declared {
    pub fn new(die: &Die, name: String) -> Self {
        let location = Location::of(die, gimli::DW_AT_location);
        let is_automatic = matches!(location, Location::Single(_)) && !location.is_static();
        Self {
            name,
            file: die.file(gimli::DW_AT_decl_file),
            line: die.line(gimli::DW_AT_decl_line),
            ty: TypeRef::of(die),
            symbol: die.flag(gimli::DW_AT_external).then(|| die.linkage_name().or_else(|| die.name())).flatten(),
            starts_at_declaration: match die.unit.language() {
                // Its blocks begin after each `let`.
                Language::Rust => false,
                // The bounds of an argument, too, are worked out by code at its declaration.
                Language::Fortran => is_automatic,
                Language::C | Language::Go | Language::Other => is_automatic && die.tag() == gimli::DW_TAG_variable,
            },
            location,
        }
    }

    fn is_nowhere(&self) -> bool {
        matches!(self.location, Location::Nowhere)
    }
}

pub fn locals(block: &Die) -> Locals {
    let mut locals = Locals::default();
    locals.gather(block, DEEPEST_BLOCK);
    // An inlined or cloned copy may leave out its statics, and the variables that it optimised away.
    if let Some(origin) = block.own_reference(gimli::DW_AT_abstract_origin).and_then(DieRef::read) {
        locals.gather(&origin, 0);
    }
    // Compilers give no place to `this`, nor to Fortran's assumed-shape arguments.
    for own in &mut locals.own {
        own.file = own.file.or_else(|| block.file(gimli::DW_AT_decl_file));
    }
    locals.own.sort_by_key(Declared::is_nowhere);
    locals
}

impl Locals {
    fn gather(&mut self, block: &Die, depth: usize) {
        for child in block.children() {
            match child.tag() {
                gimli::DW_TAG_variable if child.is_declaration() => self.imported.extend(definition(&child)),
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => self.add(&child),
                gimli::DW_TAG_common_block | gimli::DW_TAG_GNU_formal_parameter_pack => {
                    child.children().for_each(|member| self.add(&member));
                }
                gimli::DW_TAG_lexical_block if depth > 0 && !child.has_code() => self.gather(&child, depth - 1),
                _ => self.imported.extend(used(&child)),
            }
        }
    }

    fn add(&mut self, die: &Die) {
        self.own.extend(die.name().map(|name| Declared::new(die, name.to_owned())));
    }
}

/// The variable that a declaration stands for, if this module has debug information on it.
fn definition(declaration: &Die) -> Option<&'static Declared> {
    let externals = externals(declaration.unit.peers);
    externals.get(qualified_name(declaration)?.as_str()).or_else(|| externals.get(declaration.name()?)).copied()
}

/// The variables that a Fortran `use` statement makes visible.
fn used(import: &Die) -> Vec<&'static Declared> {
    let is_import = matches!(import.tag(), gimli::DW_TAG_imported_module | gimli::DW_TAG_imported_declaration);
    let target =
        (is_import && import.unit.language() == Language::Fortran).then(|| import.reference(gimli::DW_AT_import));
    match target.flatten().and_then(DieRef::read) {
        Some(module) if module.tag() == gimli::DW_TAG_module => {
            let prefix = format!("{}::", module.name().unwrap_or_default());
            let from_prefix = externals(import.unit.peers).range(prefix.as_str()..);
            from_prefix.take_while(|(name, _)| name.starts_with(&prefix)).map(|(_, &variable)| variable).collect()
        }
        Some(variable) if variable.tag() == gimli::DW_TAG_variable => Vec::from_iter(definition(&variable)),
        _ => Vec::new(),
    }
}

fn globals(unit: &'static Unit) -> impl Iterator<Item = Die> {
    Outline::of(unit).globals.iter().filter_map(move |&offset| DieRef { unit, offset }.read())
}

/// The statics and globals that a unit defines, less the compiler's own tables and the constants of system headers.
pub fn defined(unit: &'static Unit) -> &'static [Declared] {
    static DEFINED: Memo<usize, Vec<Declared>> = Memo::new();
    DEFINED.get(identity(unit), || {
        let definitions = globals(unit).filter(|die| !die.is_declaration() && !die.flag(gimli::DW_AT_artificial));
        let named = definitions.filter_map(|die| Some(Declared::new(&die, qualified_name(&die)?)));
        let is_noise = |variable: &Declared| {
            let is_system = variable.file.is_some_and(|file| file.starts_with("/usr/") && file.contains("/include/"));
            variable.name.ends_with("{vtable}") || variable.is_nowhere() && is_system
        };
        named.filter(|variable| !is_noise(variable)).collect()
    })
}

/// The statics and globals that a unit's functions see.
pub fn visible(unit: &'static Unit) -> &'static [&'static Declared] {
    static VISIBLE: Memo<usize, Vec<&Declared>> = Memo::new();
    VISIBLE.get(identity(unit), || {
        let mut visible: Vec<_> = siblings(unit).into_iter().flat_map(defined).collect();
        let mut names: HashSet<_> = visible.iter().map(|variable| variable.name.clone()).collect();
        let is_foreign = |die: &Die| die.is_declaration() && qualified_name(die).is_some_and(|name| names.insert(name));
        visible.extend(globals(unit).filter(is_foreign).filter_map(|die| definition(&die)));
        if unit.language() == Language::Fortran {
            let modules =
                DieRef::root(unit).read().into_iter().flat_map(|root| root.children_tagged(gimli::DW_TAG_module));
            visible.extend(modules.flat_map(|module| module.children()).flat_map(|child| used(&child)));
        }
        visible.sort_by_key(|variable| variable.is_nowhere());
        visible
    })
}

/// rustc cuts a crate into units at will, and names them `ROOT/@/PART`.
fn siblings(unit: &'static Unit) -> Vec<&'static Unit> {
    let root = |unit: &Unit| Some(str::from_utf8(unit.raw.name?.slice()).ok()?.split_once("/@/")?.0);
    let Some(own) = root(unit) else { return vec![unit] };
    let is_sibling = |other: &&Unit| root(other) == Some(own) && other.raw.comp_dir == unit.raw.comp_dir;
    unit.peers.all().iter().copied().filter(is_sibling).collect()
}

/// The variables that other units can refer to, by qualified name.
fn externals(units: &'static Units) -> &'static BTreeMap<&'static str, &'static Declared> {
    static EXTERNALS: Memo<usize, BTreeMap<&str, &Declared>> = Memo::new();
    EXTERNALS.get(identity(units), || {
        let all = units.all().iter().copied().flat_map(defined);
        let external = all.filter(|variable| variable.symbol.is_some() && !variable.is_nowhere());
        external.map(|variable| (variable.name.as_str(), variable)).collect()
    })
}

/// The variables at fixed addresses, those inside functions included.
pub fn statics(unit: &'static Unit) -> impl Iterator<Item = Declared> {
    let variables = DieRef::root(unit).walk().filter(|entry| entry.abbreviation.tag() == gimli::DW_TAG_variable);
    let placed = variables.filter(|entry| entry.form(gimli::DW_AT_location) == Some(gimli::DW_FORM_exprloc));
    let fixed = placed.filter_map(|entry| entry.at.read());
    let fixed = fixed.filter(|die| Location::of(die, gimli::DW_AT_location).is_static());
    fixed.filter_map(|die| Some(Declared::new(&die, variable_name(&die)?)))
}

/// Qualified, unless it is a local.
fn variable_name(die: &Die) -> Option<String> {
    let is_local = scope(die).is_some_and(|scope| scope.tag() == gimli::DW_TAG_subprogram);
    if is_local { die.name().map(str::to_owned) } else { qualified_name(die) }
}
