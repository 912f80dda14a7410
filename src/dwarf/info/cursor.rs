//! Tells the member of a value that another debugger has found, from the types alone.

use std::fmt;

use super::{
    fields::{Reachable, innermost_element},
    members::{is_table_pointer, member_name, parts},
    types::{Form, Member, TypeRef},
    unit::Language,
};

/// Follows the way down from a variable. An index changes nothing, as all elements are alike.
#[derive(Clone, Copy, Default)]
pub struct MemberCursor {
    /// `None` if the debug information does not describe it.
    ty: Option<TypeRef>,
    pub member: Option<&'static str>,
}

impl MemberCursor {
    pub(super) fn new(ty: TypeRef) -> Self {
        Self { ty: Some(ty), member: None }
    }

    pub fn reachable(self) -> Option<&'static Reachable> {
        self.ty.map(Reachable::from)
    }

    pub fn is_in_go(self) -> bool {
        matches!(self.ty, Some(TypeRef::Entry(entry)) if entry.unit.language() == Language::Go)
    }

    /// What a pointer or a reference leads to.
    pub fn target(self) -> Self {
        let ty = self.ty.and_then(|ty| match innermost_element(ty).get().form {
            Form::Pointer { target, .. } => Some(target),
            _ => None,
        });
        Self { ty, ..self }
    }

    pub fn field(self, name: &str) -> Self {
        let is_it = |own: &str| own == name || is_table_pointer(own) && is_table_pointer(name);
        self.enter(|parts| parts.into_iter().find(|part| part.name.is_some_and(is_it)))
    }

    /// A base class or an anonymous part, by its number among those.
    pub fn unnamed_part(self, number: usize) -> Self {
        self.enter(|parts| parts.into_iter().filter(|part| part.name.is_none()).nth(number))
    }

    fn enter(self, choose: impl FnOnce(Vec<&'static Member>) -> Option<&'static Member>) -> Self {
        let entered = self.ty.map(innermost_element).and_then(|owner| {
            let Form::Record(record) = &owner.get().form else { return None };
            let part = choose(parts(record).collect())?;
            Some(Self { ty: Some(part.ty), member: member_name(owner, part).or(self.member) })
        });
        entered.unwrap_or(Self { ty: None, ..self })
    }
}

impl fmt::Debug for MemberCursor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.member.fmt(f)
    }
}
