//! Which variables a block, a unit and a module declare.

use std::collections::{BTreeMap, HashSet};

use super::{
    die::{Die, DieRef},
    location::Location,
    outline::{Outline, qualified_name, scope},
    regions::{is_helper, is_made_for_openmp},
    types::TypeRef,
    unit::{Language, Unit, Units},
};
use crate::dwarf::lookup::{Memo, identity};

const DEEPEST_BLOCK: usize = 16;

pub struct Declared {
    pub name: String,
    /// The name that debuggers know it by, where that is not the source's.
    pub alias: Option<&'static str>,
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
            alias: die.name().filter(|&described| written_name(die).is_some_and(|written| written != described)),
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
    if is_helper(block) {
        locals.own = lent_by_helper(block, locals.own);
    }
    // Compilers give no place to `this`, nor to Fortran's assumed-shape arguments.
    for own in &mut locals.own {
        own.file = own.file.or_else(|| block.file(gimli::DW_AT_decl_file));
    }
    locals.own.sort_by_key(|own| (own.alias.is_some(), own.is_nowhere()));
    locals
}

/// The name that the source gives to a variable. `None` if it is the compiler's own.
///
/// `DW_AT_artificial` alone does not tell: `this`, the private copies in Clang's OpenMP regions, the captures of GCC's
/// lambdas and Fortran's assumed-shape arguments have it too, and Go's temporaries do not.
pub fn written_name(variable: &Die) -> Option<&'static str> {
    let name = variable.name()?;
    let language = variable.unit.language();
    if language == Language::Go {
        return Some(name).filter(|name| !name.starts_with(['.', '~', '#']) && !name.contains(".."));
    } else if !variable.flag(gimli::DW_AT_artificial) {
        return Some(name).filter(|name| !name.starts_with('.'));
    }
    // In an OpenMP region, gfortran has nothing but `a.0` for an assumed-shape argument `a`.
    if let Some(array) =
        name.strip_suffix(".0").filter(|_| language == Language::Fortran && is_argument_around(variable))
    {
        return Some(array);
    }
    let is_reserved = ["__", "_Coro_"].iter().any(|start| name.starts_with(start))
        || language == Language::Fortran && name.starts_with('_');
    // A Fortran function's result and a coroutine's promise are the program's.
    let is_written = name.starts_with("__result") || name == "__promise";
    Some(name).filter(|_| is_written || !(is_reserved || name.contains('.') || ["vla", "frame_ptr"].contains(&name)))
}

/// Whether `a.0` stands for an argument `a` of a function around its own.
fn is_argument_around(variable: &Die) -> bool {
    let name = variable.name().and_then(|name| name.strip_suffix(".0"));
    let functions = std::iter::successors(scope(variable), scope).take(DEEPEST_BLOCK).skip(1);
    functions.flat_map(|function| function.children_tagged(gimli::DW_TAG_formal_parameter)).any(|it| it.name() == name)
}

/// A region's helper has a copy of each captured variable, which is dead once it has passed that on. But where the body
/// is inlined, Clang often says only of the helper's copy where it is.
fn lent_by_helper(helper: &Die, copies: Vec<Declared>) -> Vec<Declared> {
    let bodies = helper.children_tagged(gimli::DW_TAG_inlined_subroutine).filter(is_made_for_openmp);
    let originals: Vec<_> = bodies.flat_map(|body| locals(&body).own).collect();
    let lend = |copy: Declared| {
        let original = originals.iter().find(|original| original.name == copy.name)?;
        original.is_nowhere().then_some(Declared { file: original.file, line: original.line, ..copy })
    };
    copies.into_iter().filter_map(lend).collect()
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
        let Some(new) = written_name(die).map(|name| Declared::new(die, name.to_owned())) else { return };
        // In Clang's OpenMP regions, a thread's private copy comes after the shared variable that it hides.
        let is_copy =
            die.tag() == gimli::DW_TAG_variable && new.line.is_none() && new.alias.is_none() && !new.is_nowhere();
        match self.own.iter_mut().find(|old| is_copy && old.name == new.name && old.line.is_some()) {
            Some(old) => *old = Declared { file: old.file, line: old.line, starts_at_declaration: false, ..new },
            None => self.own.push(new),
        }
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
        let definitions = definitions.filter(|die| die.name().is_none() || written_name(die).is_some());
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
    let name = written_name(die)?;
    let is_local = scope(die).is_some_and(|scope| scope.tag() == gimli::DW_TAG_subprogram);
    if is_local { Some(name.to_owned()) } else { qualified_name(die) }
}
