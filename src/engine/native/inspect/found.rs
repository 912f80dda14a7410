//! The memory that a search has reached. A name is spelled out only for the bytes that are drawn.

use std::{cell::RefCell, collections::HashMap, ops::Range};

use super::{
    element::element_at,
    masks,
    routes::{Link, Route},
    state::ThreadState,
    value::{Value, site_variable},
};
use crate::{
    dwarf,
    site::{Mask, MemberFilter, NamedMemory, NamedRange},
};

/// How many pointers or containers may lie between a variable and memory that is named after it.
pub const MAX_HOPS: u32 = 4;

/// Memory that a route leads to.
#[derive(Clone)]
pub struct Pointee {
    pub route: usize,
    /// The pointee that has the element in which the route starts, unless it starts in a variable.
    pub parent: Option<usize>,
    pub element: u64,
    pub bytes: Range<u64>,
    /// Where the holder points, if it is a pointer.
    pub target: Option<u64>,
    pub hops: u32,
    /// It, or a pointer on the way to it, points into the middle of a block, whose type is then a guess.
    pub in_middle: bool,
}

pub struct Found {
    /// Each with the number of the thread that sees it.
    pub roots: Vec<(u32, dwarf::Variable)>,
    pub states: HashMap<u32, ThreadState>,
    pub routes: Vec<Route>,
    pub pointees: Vec<Pointee>,
    /// Those that give names, the best first.
    pub ranked: Vec<usize>,
    /// By route, and whether its variable gives a name.
    pub masks: RefCell<HashMap<(usize, bool), Mask>>,
}

impl Found {
    fn parts(&self, index: usize) -> (&Pointee, &Route, &ThreadState) {
        let pointee = &self.pointees[self.ranked[index]];
        let route = &self.routes[pointee.route];
        (pointee, route, &self.states[&self.roots[route.root].0])
    }

    fn path(&self, state: &ThreadState, pointee: &Pointee) -> Vec<dwarf::Step> {
        let mut path = vec![];
        if let Some(parent) = pointee.parent.map(|parent| &self.pointees[parent]) {
            path = self.path(state, parent);
            let holder = self.routes[parent.route].holder_in(parent.element);
            path.extend(element_at(state, &holder, &parent.bytes, pointee.element).map(|(step, _)| step));
        }
        path.extend_from_slice(&self.routes[pointee.route].steps);
        path
    }
}

impl NamedMemory<Value> for Found {
    fn extents(&self) -> Vec<(Range<u64>, usize)> {
        self.ranked.iter().map(|&at| (self.pointees[at].bytes.clone(), self.pointees[at].route)).collect()
    }

    fn named_range(&self, index: usize) -> NamedRange<Value> {
        let (pointee, route, state) = self.parts(index);
        let (thread, variable) = &self.roots[route.root];
        let is_near = pointee.hops <= MAX_HOPS;
        NamedRange {
            bytes: pointee.bytes.clone(),
            variable: is_near.then(|| site_variable(*thread, variable.clone())),
            path: if is_near { self.path(state, pointee) } else { vec![] },
            holder: Value::typed(*thread, route.holder_in(pointee.element)),
            is_pointed_at: pointee.target.is_some(),
        }
    }

    fn kept(&self, index: usize, keeps: MemberFilter) -> (u64, Mask) {
        let (pointee, route, state) = self.parts(index);
        let variable = Some(self.roots[route.root].1.name.as_str()).filter(|_| pointee.hops <= MAX_HOPS);
        let masks = masks::Masks { state, keeps: &|member| keeps(member.or(variable)) };
        let Pointee { bytes, element, target, .. } = pointee;
        if route.link == Link::Variable {
            return (bytes.start, masks.of_value(&route.holder, 0));
        }
        let spacing = route.has_inner_members.then(|| route.spacing(state, *element, bytes.start, *target));
        let Some(spacing) = spacing.flatten() else { return (bytes.start, masks.uniform(&route.holder)) };
        // Padding goes by the variable, and that does not name what is far from it.
        let key = (pointee.route, variable.is_some());
        if let Some(mask) = self.masks.borrow().get(&key) {
            return (spacing.first, mask.clone());
        }
        let mask = masks.of_elements(&route.holder_in(*element), spacing, bytes.end, 0);
        if !route.is_array && !route.holder.element_contents().varies {
            self.masks.borrow_mut().insert(key, mask.clone());
        }
        (spacing.first, mask)
    }
}
