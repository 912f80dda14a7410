//! The names of members: the fields of the program's own types, such as `Mesh::energy`.

use std::collections::HashMap;

use super::{
    die::{Die, DieRef},
    outline::{is_record, qualified_name, scope},
    types::{Form, Member, Record, TypeRef},
    unit::{Language, Unit},
};
use crate::dwarf::{
    lookup::{Memo, identity},
    templates::without_templates,
};

/// Of types that refer to or lie in each other, which in a damaged file may form a circle.
pub const LONGEST_CHAIN: usize = 64;

/// All that it may hold, in any variant.
pub fn parts(record: &Record) -> impl Iterator<Item = &Member> {
    record.members.iter().chain(&record.tag).chain(record.variants.iter().map(|(_, variant)| variant))
}

/// `None` for a base class, an anonymous part, and the fields of a library's or the compiler's type.
pub fn member_name(owner: TypeRef, field: &'static Member) -> Option<&'static str> {
    static NAMES: Memo<usize, Option<String>> = Memo::new();
    let name = || {
        let name = field.name.filter(|_| matches!(&owner.get().form, Form::Record(record) if record.is_own))?;
        // Compilers spell it differently.
        let name = if is_table_pointer(name) { "_vptr" } else { name };
        Some(format!("{}::{name}", record_name(&owner.underlying()?, LONGEST_CHAIN)?))
    };
    NAMES.get(identity(field), name).as_deref()
}

pub fn is_table_pointer(field: &str) -> bool {
    field.starts_with("_vptr.") || field.starts_with("_vptr$")
}

/// The same in every unit and for every instance of a template. `None` for what a compiler has made up.
fn record_name(record: &Die, depth: usize) -> Option<String> {
    if let Some(name) = record.name() {
        let is_fortran = record.unit.language() == Language::Fortran;
        // OpenMP's shared data, closures, and the insides of Fortran's `class`.
        let is_made_up = name.starts_with(['.', '<', '{']) || is_fortran && name.starts_with("__");
        // gfortran repeats a type in each scope that uses it.
        return if is_fortran { Some(name.to_owned()) } else { source_name(record) }.filter(|_| !is_made_up);
    }
    let namer = namers(record.unit).get(&record.at().offset.0).and_then(|(_, namer)| namer.read());
    match namer {
        Some(typedef) if typedef.tag() == gimli::DW_TAG_typedef => source_name(&typedef),
        _ if is_closure(record) => None,
        Some(field) if field.tag() == gimli::DW_TAG_member => {
            let outer = record_name(&scope(&field)?, depth.checked_sub(1)?)?;
            Some(field.name().map_or(outer.clone(), |name| format!("{outer}::{name}")))
        }
        variable => source_name(&variable?),
    }
}

fn source_name(die: &Die) -> Option<String> {
    Some(without_templates(&qualified_name(die)?).replace("(anonymous namespace)::", ""))
}

/// Of a record without a name.
fn is_closure(record: &Die) -> bool {
    let is_call = |method: Die| method.name().is_some_and(|name| name.starts_with("operator()"));
    record.tag() == gimli::DW_TAG_class_type || record.children_tagged(gimli::DW_TAG_subprogram).any(is_call)
}

/// By the offset of each record without a name: its typedef, or else the first field or variable that is declared with
/// it. The number ranks them.
fn namers(unit: &'static Unit) -> &'static HashMap<usize, (u8, DieRef)> {
    static NAMERS: Memo<usize, HashMap<usize, (u8, DieRef)>> = Memo::new();
    NAMERS.get(identity(unit), || {
        let mut namers = HashMap::new();
        let tags = [gimli::DW_TAG_typedef, gimli::DW_TAG_member, gimli::DW_TAG_variable];
        for entry in DieRef::root(unit).walk() {
            let Some(kind) = tags.iter().position(|&tag| tag == entry.abbreviation.tag()) else { continue };
            let Some(die) = entry.at.read() else { continue };
            let next = |die: &Die| die.reference(gimli::DW_AT_type)?.read();
            let chain = std::iter::successors(next(&die), next).take(LONGEST_CHAIN);
            let found = chain.take_while(|ty| ty.name().is_none()).enumerate().find(|(_, ty)| is_record(ty.tag()));
            if let Some((distance, record)) = found.filter(|(_, record)| identity(record.unit) == identity(unit)) {
                let rank = 2 * kind as u8 + u8::from(distance > 0);
                let best = namers.entry(record.at().offset.0).or_insert((rank, entry.at));
                if rank < best.0 {
                    *best = (rank, entry.at);
                }
            }
        }
        namers
    })
}
