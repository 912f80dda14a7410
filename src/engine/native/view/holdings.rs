//! Names memory after the variables that hold it or point into it.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
    ops::Range,
};

use anyhow::{Context, Result};
use procfs::process::{MMapPath, MemoryMap};

use super::{
    Home, Place, Process, Seen, Value, View, heap::Heap, live::PAGE, mapping_at, regions::RED_ZONE, site_variable,
};
use crate::{
    dwarf::{self, Shape, Step},
    site::{Cell, Holding, Wanted},
};

/// How many pointers or containers may lie between a variable and memory that is named after it.
const MAX_HOPS: usize = 4;
/// Ends a type that contains itself, which only broken debug information has.
const MAX_DEPTH: usize = 64;
/// Where a name is only a label, the search ends after this many values, and frames of one place in a recursion.
const CHEAP_VALUES: usize = 50_000;
const CHEAP_REPEATS: usize = 16;

/// A variable, with the thread that sees it.
struct Root<'a> {
    seen: &'a Seen,
    variable: dwarf::Variable,
}

/// A holding in the making.
#[derive(Clone)]
struct Claim {
    root: usize,
    path: Vec<Step>,
    holder: dwarf::Value,
    bytes: Range<u64>,
    /// Where the holder points, if it is a pointer.
    target: Option<u64>,
}

pub struct Search<'a> {
    process: &'a Process,
    threads: Vec<&'a Seen>,
    maps: &'a [MemoryMap],
    system_libraries: bool,
    heap: Heap<'a>,
    /// Where all pointer variables point, ascending.
    targets: OnceCell<Vec<u64>>,
    values_left: usize,
}

impl<'a> Search<'a> {
    pub fn new(view: &'a View, process: u32) -> Result<Self> {
        let threads = view.threads_of(process);
        let process = &*threads.first().context("there is no such process")?.process;
        let (maps, heap, system_libraries) = (process.maps()?, Heap::new(&process.pages), view.system_libraries);
        Ok(Self { process, threads, maps, system_libraries, heap, targets: OnceCell::new(), values_left: usize::MAX })
    }

    fn globals(&self) -> &'a [dwarf::Variable] {
        self.process.globals.get_or_init(|| {
            let modules = self.process.space.modules();
            let own = modules.iter().filter(|loaded| self.system_libraries || !loaded.is_system_library);
            own.flat_map(|loaded| self.process.space.globals(&self.threads[0].live, loaded)).collect()
        })
    }

    /// The variable in whose own bytes the address lies.
    pub fn holder(&self, address: u64) -> Option<Holding<Value>> {
        let holds = |seen: &Seen, variable: &dwarf::Variable| {
            let holder = variable.value.as_ref()?;
            let bytes = holder.memory(&seen.live).filter(|bytes| bytes.contains(&address))?;
            let claim = Claim { root: 0, path: vec![], holder: holder.clone(), bytes, target: None };
            Some(holding(&Root { seen, variable: variable.clone() }, claim))
        };
        let map = mapping_at(self.maps, address)?;
        for &seen in &self.threads {
            let registers = &seen.live.registers;
            let in_map = |pointer| (map.address.0..map.address.1).contains(&pointer);
            if !in_map(registers.rsp) && !in_map(registers.fs_base) {
                continue;
            }
            // The frame that owns the address, its callee (whose arguments may lie there) and calls inlined in both.
            let frames = seen.frames();
            let owner = frames.partition_point(|frame| frame.stack_pointer <= address.saturating_add(RED_ZONE));
            let near = frames[..owner].iter().rev().take(CHEAP_REPEATS).chain(frames.last());
            let found = near.flat_map(|frame| frame.variables(&seen.live)).find_map(|variable| holds(seen, &variable));
            if found.is_some() {
                return found;
            }
        }
        if matches!(map.pathname, MMapPath::Heap | MMapPath::Stack) {
            return None;
        }
        self.globals().iter().find_map(|variable| holds(self.threads[0], variable))
    }

    /// Globals first, then each stack from its outermost frame: the longer a name lives, the more it tells.
    fn roots(&self, wanted: Option<Wanted>) -> Vec<Root<'a>> {
        let is_wanted =
            |variable: &dwarf::Variable| wanted.is_none_or(|is| is(&variable.name, variable.file.as_deref()));
        let mut roots = vec![];
        let mut known = HashSet::new();
        let mut add = |seen: &'a Seen, variable: dwarf::Variable| {
            let Some(value) = &variable.value else { return };
            if value.memory(&seen.live).is_none_or(|bytes| known.insert((bytes, variable.name.clone()))) {
                roots.push(Root { seen, variable });
            }
        };
        self.globals()
            .iter()
            .filter(|global| is_wanted(global))
            .for_each(|global| add(self.threads[0], global.clone()));
        for &seen in &self.threads {
            // By pc and depth of inlining: how many more of the frames there are worth a look.
            let mut repeats = HashMap::new();
            for inlined in seen.frames().chunk_by(|a, b| (a.pc, a.stack_pointer) == (b.pc, b.stack_pointer)).rev() {
                for (depth, frame) in inlined.iter().rev().enumerate() {
                    let left = repeats.entry((frame.pc, depth)).or_insert(wanted.map_or(CHEAP_REPEATS, |_| usize::MAX));
                    if *left > 0 {
                        let variables: Vec<_> = frame.variables(&seen.live).into_iter().filter(is_wanted).collect();
                        *left = if variables.is_empty() { 0 } else { *left - 1 };
                        variables.into_iter().for_each(|variable| add(seen, variable));
                    }
                }
            }
        }
        roots
    }

    /// The best names first: a block's start before its middle, then the fewest hops.
    pub fn holdings(mut self, wanted: Option<Wanted>) -> Vec<Holding<Value>> {
        let roots = self.roots(wanted);
        self.values_left = wanted.map_or(CHEAP_VALUES, |_| usize::MAX);
        let own = roots.iter().enumerate().filter_map(|(root, Root { seen, variable })| {
            let holder = variable.value.clone()?;
            Some(Claim { root, path: vec![], bytes: holder.memory(&seen.live).unwrap_or(0..0), holder, target: None })
        });
        let mut level: Vec<_> = own.collect();
        let mut ranked: Vec<_> = level.iter().map(|claim| (false, claim.clone())).collect();
        let mut entered = HashSet::new();
        for hop in 0..MAX_HOPS {
            let mut next = vec![];
            for mut claim in level {
                let seen = roots[claim.root].seen;
                if hop == 0 {
                    self.scan(seen, &claim.holder, claim.root, &mut claim.path, &mut next);
                } else if entered.insert((claim.bytes.start, claim.holder.type_name())) {
                    self.scan_elements(seen, &claim.holder, &claim.bytes, claim.root, &mut claim.path, &mut next);
                }
            }
            let shared = share_blocks(next);
            level = shared.iter().map(|(_, claim)| claim.clone()).collect();
            ranked.extend(shared);
        }
        ranked.retain(|(_, claim)| !claim.bytes.is_empty());
        ranked.sort_by_key(|(in_middle, _)| *in_middle);
        ranked.into_iter().map(|(_, claim)| holding(&roots[claim.root], claim)).collect()
    }

    /// Finds the pointers and containers in a value, and says whether one of its type may have any.
    fn scan(
        &mut self,
        seen: &Seen,
        value: &dwarf::Value,
        root: usize,
        path: &mut Vec<Step>,
        found: &mut Vec<Claim>,
    ) -> bool {
        // A variable's own pointers are always worth a look.
        if path.len() > MAX_DEPTH || (self.values_left == 0 && !path.is_empty()) {
            return false;
        }
        self.values_left = self.values_left.saturating_sub(1);
        let live = &seen.live;
        let mut claim =
            |bytes, target| found.push(Claim { root, path: path.clone(), holder: value.clone(), bytes, target });
        match value.shape(live) {
            Shape::Scalar { .. } | Shape::Empty => false,
            Shape::Pointer { .. } => {
                if let Some(target) = address_in(seen, value)
                    && let Some(bytes) = self.extent(seen, value, target)
                {
                    claim(bytes, Some(target));
                }
                true
            }
            Shape::Array { .. } => {
                let Some(elements) = value.elements_memory(live).filter(|bytes| !bytes.is_empty()) else { return true };
                if value.memory(live).is_some_and(|own| own == elements) {
                    return self.scan_elements(seen, value, &elements, root, path, found);
                }
                claim(elements, None);
                true
            }
            Shape::Record { fields } => {
                // Another variant of an enum may have fields.
                let mut may_have = fields == 0;
                for (step, field) in (0..fields).filter_map(|index| value.child(live, index)) {
                    path.push(step);
                    may_have |= self.scan(seen, &field, root, path, found);
                    path.pop();
                }
                may_have
            }
        }
    }

    fn scan_elements(
        &mut self,
        seen: &Seen,
        holder: &dwarf::Value,
        bytes: &Range<u64>,
        root: usize,
        path: &mut Vec<Step>,
        found: &mut Vec<Claim>,
    ) -> bool {
        let (mut address, depth) = (bytes.start, path.len());
        while let Some((step, element)) = element_at(seen, holder, bytes, address)
            && let Some(end) =
                element.memory(&seen.live).map(|own| own.end).filter(|&end| end > address && end <= bytes.end)
        {
            path.push(step);
            let may_have = self.scan(seen, &element, root, path, found);
            path.truncate(depth);
            if !may_have {
                return false;
            }
            address = end;
        }
        true
    }

    /// The memory that a pointer points into: a block, an array variable, a mapping, or else just one element.
    fn extent(&mut self, seen: &Seen, pointer: &dwarf::Value, target: u64) -> Option<Range<u64>> {
        let map = mapping_at(self.maps, target)?;
        let is_heap = matches!(map.pathname, MMapPath::Heap | MMapPath::Anonymous);
        if let Some(block) = is_heap.then(|| self.heap.block(map, target)).flatten() {
            return Some(block);
        }
        let element = || pointer.child(&seen.live, 0)?.1.memory(&seen.live);
        // A search for labels needs no more: a variable's own bytes are named after it.
        let is_thorough = self.values_left > CHEAP_VALUES;
        if let Some(holding) = is_thorough.then(|| self.holder(target)).flatten() {
            let Place::Typed(mut value) = holding.holder.place else { return None };
            for _ in 0..MAX_DEPTH {
                match value.shape(&seen.live) {
                    Shape::Array { .. } => return value.memory(&seen.live),
                    Shape::Record { .. } if let Some((_, field)) = value.child_at(&seen.live, target) => value = field,
                    _ => break,
                }
            }
            return element();
        }
        if !target.is_multiple_of(PAGE) || !matches!(map.pathname, MMapPath::Anonymous | MMapPath::Path(_)) {
            return element();
        }
        // The program's own `mmap`. The kernel merges neighbours, so it ends where another variable's starts.
        let targets = self.targets.get_or_init(|| {
            let roots = self.roots(None);
            let all = roots.iter().filter_map(|root| address_in(root.seen, root.variable.value.as_ref()?));
            all.filter(|address| address.is_multiple_of(PAGE)).collect()
        });
        let next = targets.iter().copied().filter(|&other| other > target).min().unwrap_or(u64::MAX);
        Some(target..self.heap.gap_end(map, target).min(next))
    }
}

fn address_in(seen: &Seen, value: &dwarf::Value) -> Option<u64> {
    let Shape::Pointer { .. } = value.shape(&seen.live) else { return None };
    Some(u64::from_le_bytes(value.read(&seen.live)?.try_into().ok()?))
}

/// Where one variable has several pointers into a block, as the rows of a matrix may, each gets the part from its
/// target on. The flag says that none of them points at the block's start.
fn share_blocks(mut claims: Vec<Claim>) -> Vec<(bool, Claim)> {
    claims.sort_by_key(|claim| (claim.root, claim.bytes.start, claim.target));
    claims.dedup_by_key(|claim| (claim.root, claim.bytes.clone(), claim.target));
    let mut shared = vec![];
    for group in claims.chunk_by(|a, b| a.root == b.root && a.bytes == b.bytes) {
        let block = &group[0].bytes;
        let in_middle = group[0].target.is_some_and(|target| target != block.start);
        let cuts: Vec<_> = group[1..].iter().map(|claim| claim.target.unwrap_or(block.start)).collect();
        let (starts, ends) = ([block.start].into_iter().chain(cuts.clone()), cuts.into_iter().chain([block.end]));
        let parts = group.iter().zip(starts.zip(ends));
        shared.extend(parts.map(|(claim, (start, end))| (in_middle, Claim { bytes: start..end, ..claim.clone() })));
    }
    shared
}

fn holding(root: &Root, claim: Claim) -> Holding<Value> {
    let thread = root.seen.thread.number;
    Holding {
        bytes: claim.bytes,
        variable: site_variable(thread, root.variable.clone()),
        path: claim.path,
        holder: Value::typed(thread, claim.holder),
        is_pointed_at: claim.target.is_some(),
    }
}

/// `p[i]`, or `*p` where the pointer's memory has room for only one.
fn element_at(seen: &Seen, holder: &dwarf::Value, bytes: &Range<u64>, address: u64) -> Option<(Step, dwarf::Value)> {
    let (step, element) = holder.child_at(&seen.live, address)?;
    let is_alone =
        |own: Range<u64>| own.start == bytes.start && bytes.end.saturating_sub(own.end) < own.end - own.start;
    if matches!(holder.shape(&seen.live), Shape::Pointer { .. }) && element.memory(&seen.live).is_some_and(is_alone) {
        return holder.child(&seen.live, 0);
    }
    Some((step, element))
}

/// The scalar that has the bit, or else the aligned word.
pub fn cell(seen: &Seen, holding: Option<&Holding<Value>>, (address, bit): (u64, u32)) -> Cell<Value> {
    let thread = seen.thread.number;
    let mut path = holding.map(|holding| holding.path.clone()).unwrap_or_default();
    if let Some(holding) = holding
        && let Place::Typed(holder) = &holding.holder.place
    {
        let mut value = Some(holder.clone());
        if holding.is_pointed_at {
            // Behind a `void *`, the index counts bytes.
            let offset = address_in(seen, holder).map(|target| Step::Index((address & !7).wrapping_sub(target) as i64));
            let (step, element) = element_at(seen, holder, &holding.bytes, address).unzip();
            path.extend(step.or(offset));
            value = element;
        }
        if let Some((scalar, bit)) = value.and_then(|value| scalar_at(seen, value, (address, bit), &mut path)) {
            return Cell { value: Value::typed(thread, scalar), bit, path };
        }
    }
    Cell { value: Value::raw(thread, Home::Memory(address & !7), 0, 64), bit: (address % 8) as u32 * 8 + bit, path }
}

/// With the number of the bit in it. Where there is none, the path ends at what has the padding.
fn scalar_at(seen: &Seen, value: dwarf::Value, at: (u64, u32), path: &mut Vec<Step>) -> Option<(dwarf::Value, u32)> {
    let live = &seen.live;
    match value.shape(live) {
        Shape::Scalar { .. } | Shape::Pointer { .. } => bit_in(&value, at).map(|bit| (value, bit)),
        shape if path.len() <= MAX_DEPTH => {
            // Bit-fields share bytes.
            let fields = if let Shape::Record { fields } = shape { fields } else { 0 };
            let is_hit = |(_, field): &(Step, dwarf::Value)| {
                matches!(field.shape(live), Shape::Scalar { .. }) && bit_in(field, at).is_some()
            };
            let field = (0..fields).filter_map(|index| value.child(live, index)).find(is_hit);
            let (step, child) = field.or_else(|| value.child_at(live, at.0))?;
            path.push(step);
            scalar_at(seen, child, at, path)
        }
        _ => None,
    }
}

fn bit_in(scalar: &dwarf::Value, (address, bit): (u64, u32)) -> Option<u32> {
    let mut below = 0;
    for piece in scalar.pieces() {
        if let dwarf::Home::Memory(start) = piece.home
            && let Some(bytes) = address.checked_sub(start).filter(|&bytes| bytes < PAGE)
            && let Some(offset) = (bytes * 8 + u64::from(bit)).checked_sub(piece.bit_offset)
            && offset < piece.bits
        {
            return Some((below + offset) as u32);
        }
        below += piece.bits;
    }
    None
}
