//! How much memory a pointer stands for.

use std::{cell::OnceCell, collections::HashMap, ops::Range};

use procfs::process::MMapPath;

use super::{
    element::{MAX_DEPTH, address_in},
    heap::Heap,
    process::mapping_at,
    roots::{Root, Roots},
};
use crate::{
    arch::page_size,
    dwarf::{self, Shape},
};

pub struct Extents<'a> {
    pub roots: Roots<'a>,
    heap: Heap<'a>,
    /// Where pointer variables point at the start of a page, ascending.
    mapping_starts: OnceCell<Vec<u64>>,
    /// The array variable that the last such pointer led into: the next one usually does too.
    last_array: Range<u64>,
    /// For other addresses outside the heap, whether a variable has them. Many elements may point back at one.
    is_in_variable: HashMap<u64, bool>,
}

impl<'a> Extents<'a> {
    pub fn new(roots: Roots<'a>, is_thorough: bool) -> Self {
        let mut heap = Heap::new(&roots.process.pages);
        heap.is_thorough = is_thorough;
        Self { roots, heap, mapping_starts: OnceCell::new(), last_array: 0..0, is_in_variable: HashMap::new() }
    }

    /// The block of `malloc` that has the address.
    pub fn block(&mut self, address: u64) -> Option<Range<u64>> {
        let map = mapping_at(self.roots.maps, address)?;
        matches!(map.pathname, MMapPath::Heap | MMapPath::Anonymous).then(|| self.heap.block(map, address))?
    }

    /// A block, an array variable, a mapping, or else just one element of this length.
    pub fn around(&mut self, target: u64, length: impl Fn() -> Option<u64>) -> Option<Range<u64>> {
        let map = mapping_at(self.roots.maps, target)?;
        if let Some(block) = self.block(target) {
            return Some(block);
        }
        let element = || Some(target..target.checked_add(length()?)?);
        // A search for labels can do without this: a variable's own bytes are named after it.
        if self.heap.is_thorough {
            if self.last_array.contains(&target) {
                return Some(self.last_array.clone());
            }
            if !self.is_in_variable.contains_key(&target) {
                let root = self.roots.holder(target);
                if let Some(array) = root.as_ref().and_then(|root| array_around(root, target)) {
                    self.last_array = array.clone();
                    return Some(array);
                }
                self.is_in_variable.insert(target, root.is_some());
            }
            if self.is_in_variable[&target] {
                return element();
            }
        }
        let starts_page =
            target.is_multiple_of(page_size()) && matches!(map.pathname, MMapPath::Anonymous | MMapPath::Path(_));
        // Go keeps all of its objects in one mapping, and a pointer stands for one of them.
        if !starts_page || self.roots.process.space.has_goroutines() {
            return element();
        }
        // The program's own `mmap`. The kernel merges neighbours, so it ends where another variable's starts.
        let starts = self.mapping_starts.get_or_init(|| {
            let roots = self.roots.all(None);
            let all = roots.iter().filter_map(|root| address_in(root.inspected, root.variable.value.as_ref()?));
            let mut starts = Vec::from_iter(all.filter(|address| address.is_multiple_of(page_size())));
            starts.sort_unstable();
            starts
        });
        let next = starts.get(starts.partition_point(|&start| start <= target)).copied().unwrap_or(u64::MAX);
        Some(target..self.heap.gap_end(map, target).min(next))
    }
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
