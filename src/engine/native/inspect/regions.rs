//! The memory that the `memory` site draws from: stacks in use, globals and resident heap.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSegment, SectionKind};
use procfs::process::{MMapPath, MemoryMap};

use super::{
    process::{Process, mapping_at},
    stacks,
    thread::InspectedThread,
};
use crate::{
    arch::{RED_ZONE, page_size},
    dwarf::{End, Loaded},
    site::{Span, complement, overlaps},
    sys::mapping::map_file,
};

/// A stack this shallow is unwound to find its top. In a deeper one, the C library's 2 KB above the top hardly count.
const SHALLOW_FRAMES: usize = 256;

/// Where an ELF file keeps its data, in its own addresses.
#[derive(Default)]
struct Image {
    segments: Vec<Range<u64>>,
    /// `.data`, `.bss` and their like, without the dynamic linker's tables.
    globals: Vec<Range<u64>>,
    thread_local_bytes: u64,
}

impl Image {
    fn of(loaded: &Loaded) -> Result<Arc<Self>> {
        static READ: Mutex<BTreeMap<(usize, PathBuf), Arc<Image>>> = Mutex::new(BTreeMap::new());
        // A file that was rebuilt is another module.
        let key = (std::ptr::from_ref(loaded.module).addr(), loaded.path.clone());
        let mut read = READ.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(image) = read.get(&key) {
            return Ok(image.clone());
        }
        let image = Self::parse(loaded).with_context(|| format!("cannot read {}", loaded.path.display()))?;
        Ok(read.entry(key).or_insert(Arc::new(image)).clone())
    }

    fn parse(loaded: &Loaded) -> Result<Self> {
        // The vDSO has no file, and no data.
        if !loaded.path.is_absolute() {
            return Ok(Self::default());
        }
        let bytes = map_file(&loaded.path)?;
        let file = object::File::parse(&*bytes)?;
        let range = |start: u64, size: u64| start..start.saturating_add(size);
        let segments = file.segments().map(|segment| range(segment.address(), segment.size())).collect();
        let mut image = Self { segments, ..Self::default() };
        for section in file.sections() {
            match section.kind() {
                SectionKind::Data | SectionKind::UninitializedData if !section.name()?.starts_with(".got") => {
                    image.globals.push(range(section.address(), section.size()));
                }
                SectionKind::Tls | SectionKind::UninitializedTls => {
                    let size = section.size().next_multiple_of(section.align().max(1));
                    image.thread_local_bytes = image.thread_local_bytes.saturating_add(size);
                }
                _ => {}
            }
        }
        if file.sections().next().is_none() {
            image.globals = image.segments.clone();
        }
        Ok(image)
    }
}

/// Those of the process of `first`, whose threads are `all`. Only the `chosen` threads' stacks are among them.
pub fn spans(
    first: &InspectedThread,
    all: &[&InspectedThread],
    chosen: &[u32],
    system_libraries: bool,
) -> Result<Vec<Span>> {
    let process = &*first.process;
    let maps = process.maps()?;
    let writable = process.writable()?;
    let resident = process.resident()?;
    let mut spans = vec![];
    let mut add = |inspected: &InspectedThread, bytes: Range<u64>| {
        let process = process.id();
        let thread = inspected.thread.number;
        spans.extend(overlaps(bytes, &writable).map(|bytes| Span { process, bytes, thread }));
    };

    let mut not_heap = vec![];
    let mut thread_local_bytes = 0;
    let interpreter = interpreter_base(process)?;
    for (index, loaded) in process.space.modules().iter().enumerate() {
        let image = Image::of(loaded)?;
        let biased = |bytes: &Range<u64>| bytes.start.wrapping_add(loaded.bias)..bytes.end.wrapping_add(loaded.bias);
        not_heap.extend(image.segments.iter().map(biased).map(whole_pages));
        if system_libraries || !loaded.is_system_library {
            image.globals.iter().for_each(|bytes| add(first, biased(bytes)));
        } else if Some(loaded.bias) == interpreter {
            not_heap.extend(image.globals.iter().flat_map(|bytes| loader_pages(process, maps, biased(bytes))));
        }
        if index == 0 {
            thread_local_bytes = image.thread_local_bytes;
        }
    }

    for inspected in all {
        let registers = &inspected.state.registers;
        let pointer = registers.thread_pointer();
        let thread_locals = registers.thread_locals(thread_local_bytes);
        let block = registers.thread_block(thread_local_bytes);
        let is_anonymous = mapping_at(maps, pointer).is_some_and(|map| map.pathname == MMapPath::Anonymous);
        not_heap.push(thread_locals.clone());
        if is_anonymous && !system_libraries {
            not_heap.push(whole_pages(block.clone()));
        }
        let stack = stack(inspected, all, block.start)?;
        not_heap.extend(stack.as_ref().map(|(reserved, _)| reserved.clone()));
        if chosen.contains(&inspected.thread.number) {
            stack
                .into_iter()
                .flat_map(|(_, in_use)| in_use)
                .chain([thread_locals])
                .for_each(|bytes| add(inspected, bytes));
        }
    }

    let heap = complement(not_heap);
    resident.iter().flat_map(|bytes| overlaps(bytes.clone(), &heap)).for_each(|bytes| add(first, bytes));
    Ok(spans)
}

fn whole_pages(bytes: Range<u64>) -> Range<u64> {
    bytes.start / page_size() * page_size()..bytes.end.saturating_add(page_size() - 1) / page_size() * page_size()
}

/// The memory set aside for a thread's own stack, and the parts in use.
type Stack = (Range<u64>, Vec<Range<u64>>);

/// `None` if it is a piece of the heap. Other stacks that the thread runs on count as whatever they are part of.
fn stack(inspected: &InspectedThread, all: &[&InspectedThread], thread_block: u64) -> Result<Option<Stack>> {
    let Some((map, mut own)) = stacks::own_stack(inspected)?.filter(|(map, _)| map.pathname != MMapPath::Heap) else {
        return Ok(None);
    };
    let is_first = map.pathname == MMapPath::Stack;
    if !is_first {
        own.end = thread_block.max(own.start);
    }
    let reserved = own.start..if is_first { map.address.1 } else { own.end };
    let shallow = inspected.process.space.walk(&inspected.state, SHALLOW_FRAMES);
    let is_plain = own.contains(&inspected.state.registers.sp()) && !inspected.process.space.makes_contexts();
    let walk =
        if shallow.end == End::Limit && is_plain { Some(&shallow) } else { stacks::first_stack(inspected, all)? };
    let pointers = walk.iter().flat_map(|walk| &walk.frames).map(|frame| frame.stack_pointer);
    let Some(lowest) = pointers.filter(|pointer| own.contains(pointer)).min() else {
        // Where its frames end is not known, so all that was ever used counts.
        return Ok(Some((reserved, overlaps(own, inspected.process.resident()?).collect())));
    };
    let outermost = walk.filter(|walk| walk.end == End::Start && !is_first).and_then(|walk| walk.frames.last());
    let top = outermost.map(|frame| frame.stack_pointer).filter(|top| (lowest..own.end).contains(top));
    let in_use = lowest.saturating_sub(RED_ZONE).max(own.start)..top.unwrap_or(own.end);
    Ok(Some((reserved, vec![in_use])))
}

fn interpreter_base(process: &Process) -> Result<Option<u64>> {
    let bytes = std::fs::read(process.tid.proc("auxv"))?;
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    Ok(words.chunks_exact(2).find(|pair| pair[0] == libc::AT_BASE).map(|pair| pair[1]))
}

/// The anonymous pages in which the dynamic linker describes the libraries, known by the pointers in its globals.
fn loader_pages(process: &Process, maps: &[MemoryMap], globals: Range<u64>) -> Vec<Range<u64>> {
    let words = |bytes: Range<u64>| (bytes.start / 8..bytes.end / 8).filter_map(|index| process.pages.word(index * 8));
    let is_anonymous = |&word: &u64| mapping_at(maps, word).is_some_and(|map| map.pathname == MMapPath::Anonymous);
    let pages: BTreeSet<_> = words(globals).filter(is_anonymous).map(|word| word / page_size() * page_size()).collect();
    // Some of those pointers are stale, and lead to what is now the program's.
    let in_library = |word| process.space.module_at(word).is_some_and(|loaded| loaded.is_system_library);
    let own: Vec<_> = pages.into_iter().filter(|&start| words(start..start + page_size()).any(in_library)).collect();
    // It maps at least two pages at a time.
    let runs = own.chunk_by(|page, next| page + page_size() == *next);
    runs.map(|run| run[0]..run[0] + page_size() * run.len().max(2) as u64).collect()
}
