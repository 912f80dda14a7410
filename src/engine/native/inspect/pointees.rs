//! Finds the memory that variables point into.

use std::{cell::OnceCell, collections::HashSet, ops::Range};

use procfs::process::MMapPath;

use super::{
    element::{MAX_DEPTH, address_in, element_at},
    heap::Heap,
    process::mapping_at,
    roots::{Root, Roots},
    thread::InspectedThread,
    value::Value,
};
use crate::{
    arch::page_size,
    dwarf::{self, Shape, Step},
    site::{NamedRange, VariableFilter},
};

/// How many pointers or containers may lie between a variable and memory that is named after it.
const MAX_HOPS: usize = 4;
/// Where a name is only a label, no more elements than this are searched for pointers.
const CHEAP_ELEMENTS: usize = 50_000;

/// Memory that a path from a variable leads to.
#[derive(Clone)]
struct Pointee {
    root: usize,
    path: Vec<Step>,
    holder: dwarf::Value,
    bytes: Range<u64>,
    /// Where the holder points, if it is a pointer.
    target: Option<u64>,
}

pub struct Search<'a> {
    roots: Roots<'a>,
    heap: Heap<'a>,
    /// Where pointer variables point at the start of a page.
    mapping_starts: OnceCell<Vec<u64>>,
    /// The array variable that the last such pointer led into: the next one usually does too.
    last_array: Range<u64>,
    /// `None` is no limit.
    elements_left: Option<usize>,
}

impl<'a> Search<'a> {
    pub fn new(roots: Roots<'a>) -> Self {
        let heap = Heap::new(&roots.process.pages);
        Self { roots, heap, mapping_starts: OnceCell::new(), last_array: 0..0, elements_left: None }
    }

    /// The best names first: a block's start before its middle, then the fewest hops.
    pub fn run(mut self, wanted: Option<VariableFilter>) -> Vec<NamedRange<Value>> {
        let roots = self.roots.all(wanted);
        self.elements_left = wanted.is_none().then_some(CHEAP_ELEMENTS);
        self.heap.is_thorough = wanted.is_some();
        let own = roots.iter().enumerate().filter_map(|(root, Root { inspected, variable })| {
            let holder = variable.value.clone()?;
            Some(Pointee {
                root,
                path: vec![],
                bytes: holder.memory(&inspected.state).unwrap_or(0..0),
                holder,
                target: None,
            })
        });
        let mut level: Vec<_> = own.collect();
        let mut ranked: Vec<_> = level.iter().map(|pointee| (false, pointee.clone())).collect();
        let mut entered = HashSet::new();
        for hop in 0..MAX_HOPS {
            let mut next = vec![];
            for mut pointee in level {
                let inspected = roots[pointee.root].inspected;
                if hop == 0 {
                    self.scan(inspected, &pointee.holder, pointee.root, &mut pointee.path, &mut next);
                } else if entered.insert((pointee.bytes.start, pointee.holder.type_name())) {
                    self.scan_elements(
                        inspected,
                        &pointee.holder,
                        &pointee.bytes,
                        pointee.root,
                        &mut pointee.path,
                        &mut next,
                    );
                }
            }
            let shared = share_blocks(next);
            level = shared.iter().map(|(_, pointee)| pointee.clone()).collect();
            ranked.extend(shared);
        }
        ranked.retain(|(_, pointee)| !pointee.bytes.is_empty());
        ranked.sort_by_key(|(in_middle, _)| *in_middle);
        let named_range = |Pointee { root, path, holder, bytes, target }| NamedRange {
            path,
            is_pointed_at: target.is_some(),
            ..roots[root].named_range(holder, bytes)
        };
        ranked.into_iter().map(|(_, pointee)| named_range(pointee)).collect()
    }

    /// Finds the pointers and containers in a value, and says whether one of its type may have any.
    fn scan(
        &mut self,
        inspected: &InspectedThread,
        value: &dwarf::Value,
        root: usize,
        path: &mut Vec<Step>,
        found: &mut Vec<Pointee>,
    ) -> bool {
        if path.len() > MAX_DEPTH {
            return false;
        }
        let state = &inspected.state;
        let mut pointee =
            |bytes, target| found.push(Pointee { root, path: path.clone(), holder: value.clone(), bytes, target });
        match value.shape(state) {
            _ if value.is_pointer() => {
                if let Some(target) = address_in(inspected, value)
                    && let Some(bytes) = self.extent(inspected, value, target)
                {
                    pointee(bytes, Some(target));
                }
                true
            }
            Shape::Scalar { .. } | Shape::Pointer { .. } | Shape::Empty => false,
            Shape::Array { .. } => {
                let Some(elements) = value.elements_memory(state).filter(|bytes| !bytes.is_empty()) else {
                    return true;
                };
                if value.memory(state).is_some_and(|own| own == elements) {
                    return self.scan_elements(inspected, value, &elements, root, path, found);
                }
                pointee(elements, None);
                true
            }
            Shape::Record { fields } => {
                // Another variant of an enum may have fields.
                let mut may_have = fields == 0;
                for (step, field) in (0..fields).filter_map(|index| value.child(state, index)) {
                    path.push(step);
                    may_have |= self.scan(inspected, &field, root, path, found);
                    path.pop();
                }
                may_have
            }
        }
    }

    fn scan_elements(
        &mut self,
        inspected: &InspectedThread,
        holder: &dwarf::Value,
        bytes: &Range<u64>,
        root: usize,
        path: &mut Vec<Step>,
        found: &mut Vec<Pointee>,
    ) -> bool {
        let mut address = bytes.start;
        let depth = path.len();
        while let Some((step, element)) = element_at(inspected, holder, bytes, address)
            && let Some(end) =
                element.memory(&inspected.state).map(|own| own.end).filter(|&end| end > address && end <= bytes.end)
        {
            // What a variable reaches without an index is always worth a look.
            if self.elements_left == Some(0) && path.iter().chain([&step]).any(|step| matches!(step, Step::Index(_))) {
                break;
            }
            self.elements_left = self.elements_left.map(|left| left.saturating_sub(1));
            path.push(step);
            let may_have = self.scan(inspected, &element, root, path, found);
            path.truncate(depth);
            if !may_have {
                return false;
            }
            address = end;
        }
        true
    }

    /// The memory that a pointer points into: a block, an array variable, a mapping, or else just one element.
    fn extent(&mut self, inspected: &InspectedThread, pointer: &dwarf::Value, target: u64) -> Option<Range<u64>> {
        let map = mapping_at(self.roots.maps, target)?;
        let is_heap = matches!(map.pathname, MMapPath::Heap | MMapPath::Anonymous);
        if let Some(block) = is_heap.then(|| self.heap.block(map, target)).flatten() {
            return Some(block);
        }
        let element = || pointer.child(&inspected.state, 0)?.1.memory(&inspected.state);
        // A search for labels can do without this: a variable's own bytes are named after it.
        if self.elements_left.is_none() {
            if self.last_array.contains(&target) {
                return Some(self.last_array.clone());
            }
            if let Some(root) = self.roots.holder(target) {
                let Some(array) = array_around(&root, target) else { return element() };
                self.last_array = array.clone();
                return Some(array);
            }
        }
        if !target.is_multiple_of(page_size()) || !matches!(map.pathname, MMapPath::Anonymous | MMapPath::Path(_)) {
            return element();
        }
        // The program's own `mmap`. The kernel merges neighbours, so it ends where another variable's starts.
        let targets = self.mapping_starts.get_or_init(|| {
            let roots = self.roots.all(None);
            let all = roots.iter().filter_map(|root| address_in(root.inspected, root.variable.value.as_ref()?));
            all.filter(|address| address.is_multiple_of(page_size())).collect()
        });
        let next = targets.iter().copied().filter(|&other| other > target).min().unwrap_or(u64::MAX);
        Some(target..self.heap.gap_end(map, target).min(next))
    }
}

/// Where one variable has several pointers into a block, as the rows of a matrix may, each gets the part from its
/// target on. The flag says that none of them points at the block's start.
fn share_blocks(mut pointees: Vec<Pointee>) -> Vec<(bool, Pointee)> {
    pointees.sort_by_key(|pointee| (pointee.root, pointee.bytes.start, pointee.target));
    pointees.dedup_by_key(|pointee| (pointee.root, pointee.bytes.clone(), pointee.target));
    let mut shared = vec![];
    for group in pointees.chunk_by(|a, b| a.root == b.root && a.bytes == b.bytes) {
        let block = &group[0].bytes;
        let in_middle = group[0].target.is_some_and(|target| target != block.start);
        let cuts: Vec<_> = group[1..].iter().map(|pointee| pointee.target.unwrap_or(block.start)).collect();
        let starts = [block.start].into_iter().chain(cuts.clone());
        let ends = cuts.into_iter().chain([block.end]);
        let parts = group.iter().zip(starts.zip(ends));
        shared
            .extend(parts.map(|(pointee, (start, end))| (in_middle, Pointee { bytes: start..end, ..pointee.clone() })));
    }
    shared
}

/// The outermost array in a variable that has the address.
fn array_around(root: &Root, address: u64) -> Option<Range<u64>> {
    let state = &root.inspected.state;
    let inner = |value: &dwarf::Value| match value.shape(state) {
        Shape::Record { .. } => Some(value.child_at(state, address)?.1),
        _ => None,
    };
    let value = std::iter::successors(root.variable.value.clone(), inner).take(MAX_DEPTH).last()?;
    value.memory(state).filter(|_| matches!(value.shape(state), Shape::Array { .. }))
}
