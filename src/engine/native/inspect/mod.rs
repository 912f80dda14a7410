//! Shows stopped tracees to the selector, through their debug information and ptrace.

mod cell;
mod check;
mod cpu;
mod heap;
mod holdings;
mod live;
mod operands;
mod regions;
mod resident;
mod roots;
mod stacks;
mod stopped;
mod target;

use std::{
    cell::OnceCell,
    collections::{BTreeMap, btree_map::Entry},
    ops::Range,
    rc::Rc,
};

use anyhow::{Context, Result};
use nix::unistd::Pid;
use procfs::{
    FromRead,
    process::{MemoryMap, MemoryMaps},
};

use self::live::{Live, Pages};
pub use self::{
    check::check,
    cpu::Register,
    target::{Home, Piece, Target},
};
use crate::{
    dwarf::{self, AddressSpace},
    site,
    tracer::Tid,
};

/// Beyond this, a stack is taken to be a loop.
const MAX_FRAMES: usize = 1 << 20;
const CRASH_FRAMES: usize = 16;

/// A stopped thread.
#[derive(Debug, Clone, Copy)]
pub struct Thread {
    /// From 1, in order of creation.
    pub number: u32,
    pub pid: Pid,
    pub tid: Tid,
    pub in_syscall: bool,
    /// For a process's main thread: where its stack in use ends.
    pub stack_top: Option<u64>,
}

/// A place in the program that the selector may choose.
#[derive(Clone)]
pub struct Value {
    thread: u32,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Typed(dwarf::Value),
    /// A register, or a word of memory.
    Raw(Piece),
}

impl Value {
    fn typed(thread: u32, value: dwarf::Value) -> Self {
        Self { thread, place: Place::Typed(value) }
    }

    fn raw(thread: u32, home: Home, bit_offset: u64, bits: u64) -> Self {
        Self { thread, place: Place::Raw(Piece { home, bit_offset, bits }) }
    }

    /// Of a scalar, a pointer or a register.
    pub fn target(&self) -> Target {
        let pieces = match &self.place {
            Place::Typed(value) => value.pieces().into_iter().map(Piece::from_dwarf).collect(),
            Place::Raw(piece) => Some(vec![*piece]),
        };
        Target { thread: self.thread, pieces: pieces.unwrap_or_default() }
    }
}

/// One stop of a program. It is stale once any thread has run, except by its own `step`.
pub struct View<'a> {
    threads: BTreeMap<u32, Seen>,
    /// Whether shells and other launchers take faults too.
    pub includes_launchers: bool,
    system_libraries: bool,
    step: &'a mut dyn FnMut(Tid) -> Result<bool>,
}

/// What has been read of a thread.
struct Seen {
    thread: Thread,
    process: Rc<Process>,
    live: Live,
    walk: OnceCell<dwarf::Walk>,
}

struct Process {
    /// Any of its threads: the first may have ended.
    tid: Tid,
    space: AddressSpace,
    pages: Rc<Pages>,
    maps: OnceCell<Vec<MemoryMap>>,
    resident: OnceCell<Vec<Range<u64>>>,
    /// Each with the number of its thread.
    suspended: OnceCell<Vec<(u32, dwarf::Walk)>>,
    is_launcher: OnceCell<bool>,
    globals: OnceCell<Vec<(Range<u64>, dwarf::Variable)>>,
}

impl<'a> View<'a> {
    /// The threads may belong to several processes. `step` runs one instruction of a thread, and says whether it could.
    pub fn new(
        threads: &[Thread],
        system_libraries: bool,
        step: &'a mut dyn FnMut(Tid) -> Result<bool>,
    ) -> Result<Self> {
        let mut processes = BTreeMap::new();
        let mut seen = BTreeMap::new();
        for &thread in threads {
            let process = match processes.entry(thread.pid) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(Rc::new(Process::open(thread.tid)?)),
            };
            let live = Live::new(thread.tid, process.pages.clone())?;
            seen.insert(thread.number, Seen { thread, process: process.clone(), live, walk: OnceCell::new() });
        }
        Ok(Self { threads: seen, includes_launchers: false, system_libraries, step })
    }

    fn seen(&self, thread: u32) -> Result<&Seen> {
        self.threads.get(&thread).with_context(|| format!("there is no thread {thread}"))
    }

    fn suspended<'s>(&'s self, seen: &'s Seen) -> Result<Vec<&'s dwarf::Walk>> {
        stacks::suspended(seen, &self.threads_of(seen.process.id()))
    }

    fn threads_of(&self, process: u32) -> Vec<&Seen> {
        self.threads.values().filter(|seen| seen.process.id() == process).collect()
    }
}

impl Seen {
    fn walk(&self) -> &dwarf::Walk {
        self.walk.get_or_init(|| self.process.space.walk(&self.live, MAX_FRAMES))
    }

    fn frames(&self) -> &[dwarf::Frame] {
        &self.walk().frames
    }
}

impl Process {
    fn open(tid: Tid) -> Result<Self> {
        Ok(Self {
            tid,
            space: AddressSpace::of_process(tid.0, false)?,
            pages: Pages::open(tid)?,
            maps: OnceCell::new(),
            resident: OnceCell::new(),
            suspended: OnceCell::new(),
            is_launcher: OnceCell::new(),
            globals: OnceCell::new(),
        })
    }

    fn id(&self) -> u32 {
        self.tid.0 as u32
    }

    fn is_launcher(&self) -> bool {
        *self
            .is_launcher
            .get_or_init(|| std::fs::read_link(self.tid.proc("exe")).is_ok_and(|path| site::is_launcher(&path)))
    }

    fn maps(&self) -> Result<&[MemoryMap]> {
        if let Some(maps) = self.maps.get() {
            return Ok(maps);
        }
        // A mapped file's name need not be UTF-8.
        let text = std::fs::read(self.tid.proc("maps"))?;
        let maps = MemoryMaps::from_read(String::from_utf8_lossy(&text).as_bytes())?.0;
        Ok(self.maps.get_or_init(|| maps))
    }
}

fn mapping_at(maps: &[MemoryMap], address: u64) -> Option<&MemoryMap> {
    maps.get(maps.partition_point(|map| map.address.1 <= address)).filter(|map| map.address.0 <= address)
}

fn site_frame(pc: u64, position: dwarf::Position) -> site::Frame {
    let dwarf::Position { function, source, in_system_library, has_system_source } = position;
    site::Frame { function, pc, source, in_system_library, has_system_source }
}

fn site_frames(frames: &[dwarf::Frame]) -> Vec<site::Frame> {
    frames.iter().map(|frame| site_frame(frame.pc, frame.position())).collect()
}

fn site_variable(thread: u32, variable: dwarf::Variable) -> site::Variable<Value> {
    let dwarf::Variable { name, file, line, value } = variable;
    site::Variable { name, file, line, value: value.map(|value| Value::typed(thread, value)) }
}

fn unwind(tid: Tid, most: usize) -> Result<Vec<dwarf::Frame>> {
    let process = Process::open(tid)?;
    Ok(process.space.frames(&Live::new(tid, process.pages.clone())?, most))
}

/// The innermost frames of a stopped thread, one line each.
pub fn backtrace(tid: Tid) -> Result<Vec<String>> {
    Ok(site::backtrace(&site_frames(&unwind(tid, CRASH_FRAMES)?)))
}

/// Where a stopped thread's calls will return to, innermost first, as far as `main` and at most `most` frames out.
pub fn return_addresses(tid: Tid, most: usize) -> Result<Vec<u64>> {
    let mut frames = unwind(tid, most.saturating_add(1))?;
    frames.dedup_by_key(|frame| (frame.pc, frame.stack_pointer));
    Ok(frames.iter().skip(1).map(|frame| frame.pc).collect())
}
