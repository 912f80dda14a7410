//! Which variables a block, a unit and a module declare.

use std::collections::{BTreeMap, HashSet};

use super::{
    Module,
    die::{Die, DieRef},
    expression::Location,
    types::TypeRef,
    unit::{Language, Unit},
};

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
                Language::C | Language::Other => is_automatic && die.tag() == gimli::DW_TAG_variable,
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
    let externals = declaration.unit.module.externals();
    externals.get(declaration.qualified_name()?.as_str()).or_else(|| externals.get(declaration.name()?)).copied()
}

/// The variables that a Fortran `use` statement makes visible.
fn used(import: &Die) -> Vec<&'static Declared> {
    let is_import = matches!(import.tag(), gimli::DW_TAG_imported_module | gimli::DW_TAG_imported_declaration);
    let target =
        (is_import && import.unit.language() == Language::Fortran).then(|| import.reference(gimli::DW_AT_import));
    match target.flatten().and_then(DieRef::read) {
        Some(module) if module.tag() == gimli::DW_TAG_module => {
            let prefix = format!("{}::", module.name().unwrap_or_default());
            let from_prefix = import.unit.module.externals().range(prefix.as_str()..);
            from_prefix.take_while(|(name, _)| name.starts_with(&prefix)).map(|(_, &variable)| variable).collect()
        }
        Some(variable) if variable.tag() == gimli::DW_TAG_variable => Vec::from_iter(definition(&variable)),
        _ => Vec::new(),
    }
}

impl Unit {
    fn globals(&'static self) -> impl Iterator<Item = Die> {
        self.outline().globals.iter().filter_map(move |&offset| DieRef { unit: self, offset }.read())
    }

    /// The statics and globals that it defines, less the compiler's own tables and the constants of system headers.
    pub fn defined(&'static self) -> &'static [Declared] {
        self.defined.get_or_init(|| {
            let definitions = self.globals().filter(|die| !die.is_declaration() && !die.flag(gimli::DW_AT_artificial));
            let named = definitions.filter_map(|die| Some(Declared::new(&die, die.qualified_name()?)));
            let is_noise = |variable: &Declared| {
                let is_system =
                    variable.file.is_some_and(|file| file.starts_with("/usr/") && file.contains("/include/"));
                variable.name.ends_with("{vtable}") || variable.is_nowhere() && is_system
            };
            named.filter(|variable| !is_noise(variable)).collect()
        })
    }

    /// The statics and globals that its functions see.
    pub fn visible(&'static self) -> &'static [&'static Declared] {
        self.visible.get_or_init(|| {
            let mut visible: Vec<_> = self.siblings().into_iter().flat_map(Unit::defined).collect();
            let mut names: HashSet<_> = visible.iter().map(|variable| variable.name.clone()).collect();
            let is_foreign =
                |die: &Die| die.is_declaration() && die.qualified_name().is_some_and(|name| names.insert(name));
            visible.extend(self.globals().filter(is_foreign).filter_map(|die| definition(&die)));
            if self.language() == Language::Fortran {
                let modules = self.root().into_iter().flat_map(|root| root.children_tagged(gimli::DW_TAG_module));
                visible.extend(modules.flat_map(|module| module.children()).flat_map(|child| used(&child)));
            }
            visible.sort_by_key(|variable| variable.is_nowhere());
            visible
        })
    }

    /// rustc cuts a crate into units at will, and names them `ROOT/@/PART`.
    fn siblings(&'static self) -> Vec<&'static Self> {
        let root = |unit: &Self| Some(str::from_utf8(unit.raw.name?.slice()).ok()?.split_once("/@/")?.0);
        let Some(own) = root(self) else { return vec![self] };
        let is_sibling = |unit: &&Self| root(unit) == Some(own) && unit.raw.comp_dir == self.raw.comp_dir;
        self.module.debug().units.iter().copied().filter(is_sibling).collect()
    }
}

impl Module {
    fn externals(&'static self) -> &'static BTreeMap<&'static str, &'static Declared> {
        self.debug().externals.get_or_init(|| {
            let defined = self.debug().units.iter().flat_map(|unit| unit.defined());
            let external = defined.filter(|variable| variable.symbol.is_some() && !variable.is_nowhere());
            external.map(|variable| (variable.name.as_str(), variable)).collect()
        })
    }

    /// All variables at fixed addresses, those inside functions included.
    pub(super) fn statics(&'static self) -> &'static [Declared] {
        self.debug().statics.get_or_init(|| {
            let entries = self.debug().units.iter().flat_map(|unit| unit.walk());
            let variables = entries.filter(|entry| entry.abbreviation.tag() == gimli::DW_TAG_variable);
            let placed = variables.filter(|entry| entry.form(gimli::DW_AT_location) == Some(gimli::DW_FORM_exprloc));
            let fixed = placed.filter_map(|entry| entry.at.read());
            let fixed = fixed.filter(|die| Location::of(die, gimli::DW_AT_location).is_static());
            fixed.filter_map(|die| Some(Declared::new(&die, die.variable_name()?))).collect()
        })
    }
}

impl Die {
    /// Qualified, unless it is a local.
    pub fn variable_name(&self) -> Option<String> {
        let is_local = self.scope().is_some_and(|scope| scope.tag() == gimli::DW_TAG_subprogram);
        if is_local { self.name().map(str::to_owned) } else { self.qualified_name() }
    }
}
