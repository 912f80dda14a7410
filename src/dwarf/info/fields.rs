//! What every value of a type holds and leads to, as far as the type alone tells.

use std::collections::{BTreeSet, HashSet};

use super::{
    die::DieRef,
    members::{LONGEST_CHAIN, member_name, parts},
    outline::is_record,
    types::{Form, Member, Offset, TypeRef},
    unit::Unit,
};
use crate::dwarf::lookup::{Memo, identity};

/// Of the bytes of a value itself.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    /// Or containers.
    pub has_pointers: bool,
    pub has_members: bool,
    /// Its parts lie elsewhere from one value to the next, as do an enum's and virtual bases.
    pub varies: bool,
}

impl Contents {
    pub fn of(ty: TypeRef) -> Self {
        static CONTENTS: Memo<usize, Contents> = Memo::new();
        *CONTENTS.get(identity(ty.get()), || {
            let mut contents = Self::default();
            visit(ty, |ty, next| match &ty.get().form {
                Form::Array(array) if !array.has_descriptor() => next.push(array.element),
                Form::Pointer { .. } | Form::Container(_) | Form::Array(_) => contents.has_pointers = true,
                Form::Record(record) => {
                    contents.varies |= record.tag.is_some();
                    for part in parts(record) {
                        contents.varies |= matches!(part.offset, Offset::Computed(_));
                        contents.has_members |= member_name(ty, part).is_some();
                        next.push(part.ty);
                    }
                }
                Form::Scalar { .. } | Form::Empty => {}
            });
            contents
        })
    }
}

/// Looks once at the type, and at each that `look` adds to the list.
fn visit(first: TypeRef, mut look: impl FnMut(TypeRef, &mut Vec<TypeRef>)) {
    let mut seen = HashSet::new();
    let mut next = vec![first];
    while let Some(ty) = next.pop() {
        if seen.insert(identity(ty.get())) {
            look(ty, &mut next);
        }
    }
}

/// Whether some of its bytes lie in no member of its own, and so belong to the field or variable that has this type.
fn has_plain_bytes(ty: TypeRef) -> bool {
    let mut has = false;
    visit(ty, |ty, next| match &ty.get().form {
        Form::Array(array) => next.push(array.element),
        Form::Record(record) if parts(record).next().is_some() => {
            next.extend(parts(record).filter(|part| member_name(ty, part).is_none()).map(|part| part.ty));
        }
        Form::Record(_) | Form::Empty => {}
        Form::Scalar { .. } | Form::Pointer { .. } | Form::Container(_) => has = true,
    });
    has
}

/// The members that the scalars in a value, and those behind its pointers, may belong to.
#[derive(Default)]
pub struct Reachable {
    pub members: BTreeSet<&'static str>,
    /// Some belong to the field or variable that the value itself is in.
    pub has_plain_bytes: bool,
}

impl Reachable {
    pub fn from(ty: TypeRef) -> &'static Self {
        static REACHABLE: Memo<usize, Reachable> = Memo::new();
        REACHABLE.get(identity(ty.get()), || {
            let mut members = BTreeSet::new();
            visit(ty, |ty, next| match &ty.get().form {
                Form::Array(array) => next.push(array.element),
                Form::Container(container) => next.push(container.element),
                Form::Pointer { target, .. } => next.push(*target),
                Form::Record(record) => {
                    members.extend(parts(record).filter_map(|part| holding_member(ty, part)));
                    next.extend(parts(record).map(|part| part.ty));
                }
                Form::Scalar { .. } | Form::Empty => {}
            });
            Self { members, has_plain_bytes: has_plain_bytes(ty) }
        })
    }
}

/// Its name, unless all that it holds lies in members further in.
fn holding_member(owner: TypeRef, field: &'static Member) -> Option<&'static str> {
    member_name(owner, field).filter(|_| has_plain_bytes(field.ty))
}

/// Behind any arrays and containers.
pub fn innermost_element(ty: TypeRef) -> TypeRef {
    let element = |ty: &TypeRef| match &ty.get().form {
        Form::Array(array) => Some(array.element),
        Form::Container(container) => Some(container.element),
        _ => None,
    };
    std::iter::successors(Some(ty), element).take(LONGEST_CHAIN).last().unwrap_or(ty)
}

/// All that a value may be recorded under: these units' members, and those of the `variables` that hold more than
/// members.
pub fn member_names(units: &[&'static Unit], mut variables: BTreeSet<String>) -> BTreeSet<String> {
    let mut members = BTreeSet::new();
    let mut plain = HashSet::new();
    for entry in units.iter().flat_map(|unit| DieRef::root(unit).walk()) {
        let tag = entry.abbreviation.tag();
        let ty = TypeRef::Entry(entry.at);
        if is_record(tag)
            && entry.form(gimli::DW_AT_declaration).is_none()
            && let Form::Record(record) = &ty.get().form
        {
            members.extend(parts(record).filter_map(|part| holding_member(ty, part)));
        } else if matches!(tag, gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter)
            && let Some(die) = entry.at.read()
            && let Some(name) = die.name()
            && !plain.contains(name)
            && has_plain_bytes(TypeRef::of(&die))
        {
            plain.insert(name);
        }
    }
    let is_plain = |name: &String| {
        plain.contains(name.as_str()) || name.match_indices("::").any(|(at, _)| plain.contains(&name[at + 2..]))
    };
    variables.retain(is_plain);
    variables.extend(members.into_iter().map(str::to_owned));
    variables
}
