//! Finds the memory that variables point into.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    ops::Range,
};

use anyhow::Result;

use super::{
    element::MAX_DEPTH,
    extents::Extents,
    found::{Found, MAX_HOPS, Pointee},
    roots::{Root, Roots},
    routes::{self, Link, Route, Spacing},
    state::ThreadState,
};
use crate::{dwarf, site::Sought, sys::interrupt};

/// Where a name is only a label, no more elements than this are searched for pointers.
const CHEAP_ELEMENTS: usize = 1_000_000;
/// The same for a byte in no block of `malloc`'s, which is seldom one that elements point to.
const ELEMENTS_OUTSIDE_BLOCKS: usize = 50_000;
/// What one of them counts for if it has to be taken apart by itself.
const COST_OF_PARSING: usize = 20;

pub struct Search<'a> {
    sought: Sought<'a>,
    extents: Extents<'a>,
    roots: Vec<Root<'a>>,
    routes: Vec<Route>,
    pointees: Vec<Pointee>,
    /// The routes in each element, by the variable and the holder's likeness. Types that point to themselves end here.
    by_type: HashMap<(usize, dwarf::Likeness), Range<usize>>,
    /// The same by the route that leads to the elements, which is quicker.
    by_route: HashMap<usize, Range<usize>>,
    /// A number for each type of holder, with and without a member: a block is searched once as each.
    views: HashMap<(String, bool), u32>,
    view_of_route: Vec<Option<u32>>,
    entered: HashSet<(u64, u32)>,
    elements_left: usize,
    /// The block of `malloc`'s that a label is sought in.
    goal: Option<Range<u64>>,
    /// The next level's pointers into other blocks. They are measured only if that level gives no good label.
    put_off: Vec<Pointee>,
}

impl<'a> Search<'a> {
    pub fn new(roots: Roots<'a>, sought: Sought<'a>) -> Self {
        let all = match sought {
            Sought::Variables(wanted) => roots.all(Some(wanted)),
            Sought::Members => roots.all(Some(&|_, _| true)),
            Sought::Label(_) => roots.all(None),
        };
        let is_thorough = !matches!(sought, Sought::Label(_));
        let mut extents = Extents::new(roots, is_thorough);
        let (goal, elements_left) = match sought {
            Sought::Label(address) => match extents.block(address) {
                None => (None, ELEMENTS_OUTSIDE_BLOCKS),
                block => (block, CHEAP_ELEMENTS),
            },
            _ => (None, usize::MAX),
        };
        Self {
            sought,
            extents,
            roots: all,
            routes: vec![],
            pointees: vec![],
            by_type: HashMap::new(),
            by_route: HashMap::new(),
            views: HashMap::new(),
            view_of_route: vec![],
            entered: HashSet::new(),
            elements_left,
            goal,
            put_off: vec![],
        }
    }

    pub fn run(mut self) -> Result<Found> {
        let mut next = vec![];
        for root in 0..self.roots.len() {
            self.start_at(root, &mut next)?;
        }
        let mut needs_more = match self.sought {
            Sought::Variables(_) => false,
            Sought::Members => true,
            Sought::Label(_) => self.goal.is_some(),
        };
        while let Some(hops) = next.first().or(self.put_off.first()).map(|pointee| pointee.hops) {
            let start = self.pointees.len();
            self.add_pointees(&mut next);
            if let Sought::Label(address) = self.sought {
                let mut labels = self.pointees[start..].iter().filter(|pointee| pointee.bytes.contains(&address));
                needs_more &= labels.clone().next().is_none();
                if labels.any(|label| self.routes[label.route].has_member() && !label.in_middle) {
                    break;
                }
            }
            if hops >= MAX_HOPS && !needs_more {
                break;
            }
            let mut put_off = std::mem::take(&mut self.put_off);
            next.extend(put_off.drain(..).filter_map(|pointer| self.measure(pointer)));
            self.put_off = put_off;
            self.add_pointees(&mut next);
            for index in start..self.pointees.len() {
                if self.enters(index) {
                    self.scan_elements(index, &mut next, 0)?;
                }
            }
        }
        interrupt::check()?;
        self.conclude()
    }

    /// The best names first: a variable's own bytes, a member before a plain variable, a block's start before its
    /// middle, then the fewest hops.
    fn conclude(self) -> Result<Found> {
        let Self { sought, roots, routes, pointees, .. } = self;
        let gives_name = |&index: &usize| {
            let Pointee { route, bytes, hops, .. } = &pointees[index];
            let route = &routes[*route];
            let is_sought =
                if let Sought::Label(address) = sought { bytes.contains(&address) } else { !bytes.is_empty() };
            is_sought && route.link != Link::Inline && (*hops <= MAX_HOPS || route.has_member())
        };
        let mut ranked = Vec::from_iter((0..pointees.len()).filter(gives_name));
        ranked.sort_by_key(|&index| {
            let Pointee { route, hops, in_middle, .. } = pointees[index];
            (hops > 0, hops > MAX_HOPS, hops > 0 && !routes[route].has_member(), in_middle)
        });
        let mut states = HashMap::new();
        for Root { inspected, .. } in &roots {
            if let Entry::Vacant(entry) = states.entry(inspected.thread.number) {
                entry.insert(ThreadState::new(inspected.thread.tid, inspected.process.pages.clone())?);
            }
        }
        let roots = roots.into_iter().map(|root| (root.inspected.thread.number, root.variable)).collect();
        Ok(Found { roots, states, routes, pointees, ranked, masks: Default::default() })
    }

    fn state(&self, root: usize) -> &'a ThreadState {
        &self.roots[root].inspected.state
    }

    fn add_routes(&mut self, routes: Vec<Route>) -> Range<usize> {
        let start = self.routes.len();
        self.routes.extend(routes);
        start..self.routes.len()
    }

    fn add_pointees(&mut self, new: &mut Vec<Pointee>) {
        self.share_blocks(new);
        self.pointees.append(new);
    }

    fn start_at(&mut self, root: usize, next: &mut Vec<Pointee>) -> Result<()> {
        interrupt::check()?;
        let state = self.state(root);
        let Some(value) = self.roots[root].variable.value.clone() else { return Ok(()) };
        let bytes = value.memory(state).unwrap_or(0..0);
        let route = self.routes.len();
        let own = Pointee { route, parent: None, element: 0, bytes, target: None, hops: 0, in_middle: false };
        self.pointees.push(own.clone());
        let mut found = vec![Route::new(root, Link::Variable, vec![], value.clone())];
        routes::find(state, root, &value, &mut vec![], &mut found);
        self.add_routes(found).skip(1).try_for_each(|route| self.follow(Pointee { route, ..own.clone() }, next, 0))
    }

    /// Whether its elements are worth a search, and have not had one.
    fn enters(&mut self, index: usize) -> bool {
        let pointee = &self.pointees[index];
        let route = &self.routes[pointee.route];
        if !route.leads_on {
            return false;
        }
        self.view_of_route.resize(self.routes.len(), None);
        let view = *self.view_of_route[pointee.route].get_or_insert_with(|| {
            let count = self.views.len() as u32;
            *self.views.entry((route.holder.type_name(), route.holder.member_name().is_some())).or_insert(count)
        });
        self.entered.insert((pointee.bytes.start, view))
    }

    fn scan_elements(&mut self, index: usize, next: &mut Vec<Pointee>, depth: usize) -> Result<()> {
        let outer = self.pointees[index].clone();
        let route = &self.routes[outer.route];
        let spacing = route.spacing(self.state(route.root), outer.element, outer.bytes.start, outer.target);
        let Some(Spacing { first, stride }) = spacing else { return Ok(()) };
        let room = outer.bytes.end.saturating_sub(first);
        // The last element of a strided array has no gap after it.
        let count = if route.is_array { room.div_ceil(stride) } else { room / stride };
        // What a variable reaches without an index is always worth a look.
        let is_free = count == 1 && outer.hops < MAX_HOPS;
        for element in (0..count).map(|position| first + position * stride) {
            if self.elements_left == 0 && !is_free {
                break;
            }
            self.elements_left = self.elements_left.saturating_sub(1);
            interrupt::check()?;
            for route in self.routes_in(&outer, element) {
                self.follow(Pointee { route, parent: Some(index), element, ..outer.clone() }, next, depth)?;
            }
        }
        Ok(())
    }

    fn routes_in(&mut self, outer: &Pointee, element: u64) -> Range<usize> {
        if let Some(known) = self.by_route.get(&outer.route) {
            return known.clone();
        }
        let route = &self.routes[outer.route];
        let (root, holder) = (route.root, route.holder_in(outer.element));
        let key = (root, holder.likeness());
        if let Some(known) = self.by_type.get(&key) {
            self.by_route.insert(outer.route, known.clone());
            return known.clone();
        }
        self.elements_left = self.elements_left.saturating_sub(COST_OF_PARSING);
        let (found, serve_all) =
            routes::in_element(self.state(root), root, &holder, &outer.bytes, element).unwrap_or_default();
        let found = self.add_routes(found);
        if serve_all {
            self.by_type.insert(key, found.clone());
        }
        found
    }

    /// `from` has the route and where it starts. Its bytes, hops and doubt are still those of what it starts in.
    fn follow(&mut self, from: Pointee, next: &mut Vec<Pointee>, depth: usize) -> Result<()> {
        let route = &self.routes[from.route];
        let state = self.state(route.root);
        let hops = from.hops + 1;
        if route.link == Link::Pointer {
            let target = match route.offset {
                Some(offset) => state.pages.word(from.element.wrapping_add(offset)),
                None => route.holder.pointed_address(state),
            };
            let Some(target) = target.filter(|&target| target != 0) else { return Ok(()) };
            let pointer = Pointee { target: Some(target), hops, ..from };
            if self.goal.as_ref().is_none_or(|goal| goal.contains(&target)) {
                next.extend(self.measure(pointer));
            } else if route.leads_on {
                self.put_off.push(pointer);
            }
        } else if let Some(bytes) = route.holder_in(from.element).elements_memory(state) {
            if route.link == Link::Container {
                next.push(Pointee { bytes, target: None, hops, ..from });
            } else if depth < MAX_DEPTH {
                self.pointees.push(Pointee { bytes, target: None, ..from });
                self.scan_elements(self.pointees.len() - 1, next, depth + 1)?;
            }
        }
        Ok(())
    }

    /// Gives a pointer the bytes that its target stands for.
    fn measure(&mut self, pointer: Pointee) -> Option<Pointee> {
        let route = &self.routes[pointer.route];
        let state = self.state(route.root);
        let target = pointer.target?;
        let length =
            || route.holder_in(pointer.element).child(state, 0)?.1.memory(state).map(|own| own.end - own.start);
        let bytes = match pointer.hops <= MAX_HOPS {
            true => self.extents.around(target, || *route.target_length.get_or_init(length)),
            // Further out only whole blocks are followed, which keeps the search linear.
            false => self.extents.block(target).filter(|block| block.start == target),
        }?;
        Some(Pointee { bytes, ..pointer })
    }

    /// Where one variable has several pointers into a block, as the rows of a matrix may, each gets the part from its
    /// target on. Of several that point to one place, a member's is kept.
    fn share_blocks(&self, pointees: &mut Vec<Pointee>) {
        let route = |pointee: &Pointee| &self.routes[pointee.route];
        let sharer = |pointee: &Pointee| (route(pointee).root, route(pointee).is_cursor);
        pointees.sort_by_key(|one| (sharer(one), one.bytes.start, one.target, !route(one).has_member()));
        pointees.dedup_by_key(|one| (sharer(one), one.bytes.clone(), one.target));
        for group in pointees.chunk_by_mut(|a, b| sharer(a) == sharer(b) && a.bytes == b.bytes) {
            let block = group[0].bytes.clone();
            let in_middle = route(&group[0]).is_cursor || group[0].target.is_some_and(|target| target != block.start);
            let mut end = block.end;
            for (index, pointee) in group.iter_mut().enumerate().rev() {
                let start = pointee.target.filter(|_| index > 0).unwrap_or(block.start);
                pointee.bytes = start..end;
                pointee.in_middle |= in_middle;
                end = start;
            }
        }
    }
}
