//! Where the pointers and containers in a value are. That is worked out once for a type, and not for each element.

use std::{cell::OnceCell, ops::Range};

use super::{
    element::{MAX_DEPTH, element_at},
    state::ThreadState,
};
use crate::dwarf::{self, Shape, Step};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// A variable's own bytes.
    Variable,
    Pointer,
    /// Or an array with a descriptor.
    Container,
    /// An array that lies in the value itself, and has pointers in it.
    Inline,
}

/// The way from a variable, or from each of some elements, to one of its pointers, containers or arrays.
pub struct Route {
    pub root: usize,
    pub link: Link,
    pub steps: Vec<Step>,
    /// That of the first element.
    pub holder: dwarf::Value,
    /// From the element's start. `None` if the route serves only one.
    pub offset: Option<u64>,
    /// Whether there are pointers among the elements that it leads to.
    pub leads_on: bool,
    /// A pointer inside an iterator. It marks a place in another's block, and names that only where nothing else does.
    pub is_cursor: bool,
    /// Whether there are members among the elements.
    pub has_inner_members: bool,
    /// The bytes of what a pointer points to.
    pub target_length: OnceCell<Option<u64>>,
    /// Each array has bounds and strides of its own.
    pub is_array: bool,
    stride: OnceCell<Option<u64>>,
}

/// Elements at equal distances.
#[derive(Clone, Copy)]
pub struct Spacing {
    /// Of the one that has the first byte, which may start before it.
    pub first: u64,
    pub stride: u64,
}

impl Route {
    pub fn new(root: usize, link: Link, steps: Vec<Step>, holder: dwarf::Value) -> Self {
        let contents = if link == Link::Variable { holder.contents() } else { holder.element_contents() };
        let is_cursor = link == Link::Pointer && holder.may_point_past_end();
        Self {
            root,
            link,
            steps,
            offset: None,
            leads_on: contents.has_pointers && !is_cursor,
            is_cursor,
            has_inner_members: contents.has_members,
            is_array: holder.is_array(),
            holder,
            target_length: OnceCell::new(),
            stride: OnceCell::new(),
        }
    }

    /// Whether a member names what it leads to.
    pub fn has_member(&self) -> bool {
        self.has_inner_members || self.holder.member_name().is_some()
    }

    pub fn holder_in(&self, element: u64) -> dwarf::Value {
        self.offset.map_or_else(|| self.holder.clone(), |offset| self.holder.moved_to(element.wrapping_add(offset)))
    }

    /// Of what the holder in `element` leads to.
    pub fn spacing(&self, state: &ThreadState, element: u64, start: u64, target: Option<u64>) -> Option<Spacing> {
        let measure = || self.holder_in(element).stride(state);
        let stride = if self.is_array { measure() } else { *self.stride.get_or_init(measure) }?;
        let before = target.map_or(Some(0), |target| {
            start.wrapping_sub(target).cast_signed().checked_rem_euclid(stride.cast_signed())
        })?;
        Some(Spacing { first: start.checked_sub(before.cast_unsigned())?, stride })
    }
}

/// Adds the routes in a value, and says whether all of its parts could be seen.
pub fn find(
    state: &ThreadState,
    root: usize,
    value: &dwarf::Value,
    steps: &mut Vec<Step>,
    found: &mut Vec<Route>,
) -> bool {
    if steps.len() > MAX_DEPTH || !value.contents().has_pointers || value.is_unconstructed() {
        return true;
    }
    let link = match value.shape(state) {
        _ if value.is_pointer() => Link::Pointer,
        Shape::Array { .. } if is_inline(state, value) => Link::Inline,
        Shape::Array { .. } => Link::Container,
        Shape::Record { fields } => {
            let mut is_whole = true;
            for index in 0..fields {
                let Some((step, field)) = value.child(state, index) else {
                    is_whole = false;
                    continue;
                };
                steps.push(step);
                is_whole &= find(state, root, &field, steps, found);
                steps.pop();
            }
            return is_whole;
        }
        Shape::Scalar { .. } | Shape::Pointer { .. } | Shape::Empty => return true,
    };
    found.push(Route::new(root, link, steps.clone(), value.clone()));
    true
}

/// Whether an array's elements are its own bytes.
pub fn is_inline(state: &ThreadState, array: &dwarf::Value) -> bool {
    array.elements_memory(state).is_some_and(|elements| array.memory(state) == Some(elements))
}

/// The routes in the element at `address`. They get offsets if they serve every element of its type.
pub fn in_element(
    state: &ThreadState,
    root: usize,
    holder: &dwarf::Value,
    bytes: &Range<u64>,
    address: u64,
) -> Option<(Vec<Route>, bool)> {
    let (_, element) = element_at(state, holder, bytes, address)?;
    let mut routes = vec![];
    let is_whole = find(state, root, &element, &mut vec![], &mut routes);
    let offset = |route: &Route| route.holder.address()?.checked_sub(address);
    let serve_all = is_whole && !element.contents().varies && routes.iter().all(|route| offset(route).is_some());
    for route in routes.iter_mut().filter(|_| serve_all) {
        route.offset = offset(route);
    }
    Some((routes, serve_all))
}
