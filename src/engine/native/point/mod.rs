//! The fingerprint of one pass through one instruction. Taking it only reads.
//!
//! Keys are values that the program can be made to compare itself, at native speed. Digests cover more, and tell
//! apart the few passes that the keys let through.

pub mod code;
pub mod probe;

use std::fs;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use self::probe::{Probe, code_digest, word};
use crate::{
    arch::{self, FramePosition, Function, Key, Registers},
    dwarf::{self, AddressSpace},
    engine::{
        inherited::library_cache_bytes,
        native::{inspect::Target, process::Run},
    },
    tracer::host::{self, Mechanism},
    tracer::{Memory, Tid},
};

const VERSION: &str = "1:";
const DAMAGED: &str = "the run's point is damaged; restore its record from a copy";
/// These bound the cost of recording.
const FRAMES: usize = 8;
const LONGEST_FUNCTION: u64 = 32 << 10;
const VECTORS: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Point {
    pub execs: u32,
    pub pc: u64,
    pub sp: u64,
    /// A digest of the code at `pc`.
    pub code: u16,
    /// The system call that the thread sleeps in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<i64>,
    /// The low halves of the general registers.
    pub regs: Vec<u32>,
    pub lanes: Vec<(u8, u32)>,
    /// Each with its distance from `sp`.
    pub words: Vec<(i64, u32)>,
    /// How many of the first words the innermost loop stores to.
    pub inner: usize,
    pub sums: [u32; 4],
    pub digests: String,
    pub target: Target,
    /// The length of the loader's cache, which a package that is installed in mid-campaign changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<u64>,
}

/// `None` where no other run would pass through the same state.
pub fn record(run: &Run, target: &Target) -> Option<String> {
    let (tid, thread) = run.tasks.working().next().filter(|_| run.observed.most_threads == 1)?;
    // A shell's forks run the same code at the same addresses.
    let has_twins = run.tasks.is_launcher(thread.process) && run.observed.has_had_children;
    (thread.number == target.thread && !has_twins).then_some(())?;
    let point = has_fixed_addresses(tid).then(|| Point::take(run, tid, target).ok())??;
    Some(VERSION.to_owned() + &serde_json::to_string(&point).ok()?)
}

pub fn has_fixed_addresses(tid: Tid) -> bool {
    let number = |path: &std::path::Path| i32::from_str_radix(fs::read_to_string(path).ok()?.trim(), 16).ok();
    let is_asked_for = number(&tid.proc("personality")).is_some_and(|flags| flags & libc::ADDR_NO_RANDOMIZE != 0)
        || number("/proc/sys/kernel/randomize_va_space".as_ref()) == Some(0);
    is_asked_for && host::offers(&[Mechanism::FixedAddresses]).is_ok()
}

impl Point {
    pub fn parse(text: &str) -> Result<Self> {
        let json = text.strip_prefix(VERSION).context("the run's point needs a newer carolfi")?;
        let point: Self = serde_json::from_str(json).context(DAMAGED)?;
        ensure!(point.regs.len() == arch::GENERAL_REGISTERS, DAMAGED);
        Ok(point)
    }

    fn take(run: &Run, tid: Tid, target: &Target) -> Result<Self> {
        let probe = Probe::new(run, tid)?;
        let registers = tid.registers()?;
        let space = AddressSpace::of_process(tid.0, false)?;
        let memory = &probe.memory;
        let pc = registers.pc();
        let frames = frames(&space, memory, &registers)?;
        let (addresses, inner) = arch::counter_words(&frames, &registers, memory, probe.stack_top);
        let vectors = frames.first().map(|(_, function)| function.counter_lanes(pc)).unwrap_or_default();
        Ok(Self {
            execs: run.observed.execs,
            pc,
            sp: registers.sp(),
            code: code_digest(memory, pc),
            call: run.tasks.sleeps_in(tid),
            regs: registers.general().map(|value| value as u32).into(),
            lanes: counter_lanes(tid, &vectors)?,
            words: addresses.iter().map(|&at| (at.wrapping_sub(registers.sp()) as i64, word(memory, at))).collect(),
            inner,
            sums: probe.sum_keys(registers.sp()).map(|key| probe.sum(key, registers.sp())),
            digests: hex::encode(probe.digests(&registers).as_flattened()),
            target: target.clone(),
            cache: library_cache_bytes(),
        })
    }

    /// Words first, then registers, then lanes.
    pub fn keys(&self) -> Vec<(Key, u32)> {
        let words = self.words.iter().map(|&(offset, value)| (Key::Word(self.sp.wrapping_add_signed(offset)), value));
        let registers = self.regs.iter().enumerate().map(|(number, &value)| (Key::Register(number), value));
        let lanes = self.lanes.iter().map(|&(lane, value)| (Key::Lane(usize::from(lane) % 64), value));
        words.chain(registers).chain(lanes).collect()
    }

    /// These are slow to check, but nothing else tells the calls of a recursion apart.
    pub fn stack_keys(&self, probe: &Probe) -> impl Iterator<Item = (Key, u32)> {
        probe.sum_keys(self.sp).into_iter().zip(self.sums)
    }

    /// How many digests differ, and how many there are.
    pub fn differing_digests(&self, probe: &Probe, registers: &Registers) -> (usize, usize) {
        let recorded = hex::decode(&self.digests).unwrap_or_default();
        let found = probe.digests(registers);
        let same = recorded.chunks(2).zip(&found).filter(|(recorded, found)| recorded == found).count();
        (found.len() - same, found.len())
    }
}

/// A loop may count in floating point. A round double has nothing in its low lane.
fn counter_lanes(tid: Tid, first_lanes: &[usize]) -> Result<Vec<(u8, u32)>> {
    if first_lanes.is_empty() {
        return Ok(vec![]);
    }
    let vectors = tid.vector_registers()?;
    let lanes = first_lanes.iter().take(VECTORS).map(|&first| first + usize::from(vectors.lane(first) == 0));
    Ok(lanes.map(|index| (index as u8, vectors.lane(index))).collect())
}

fn frames(space: &AddressSpace, memory: &Memory, registers: &Registers) -> Result<Vec<(FramePosition, Function)>> {
    let mut frames = space.frames(&Unwound { memory, registers }, FRAMES);
    frames.dedup_by_key(|frame| (frame.pc, frame.stack_pointer));
    let decode = |(depth, frame): (usize, &dwarf::Frame)| {
        let pc = frame.pc.wrapping_sub((depth > 0).into());
        let function = code::function_around(pc, space, memory, LONGEST_FUNCTION)?;
        Ok((FramePosition { pc, sp: frame.stack_pointer }, function))
    };
    frames.iter().enumerate().map(decode).collect()
}

/// As much of a thread as unwinding needs.
struct Unwound<'a> {
    memory: &'a Memory,
    registers: &'a Registers,
}

impl dwarf::Thread for Unwound<'_> {
    fn read_memory(&self, address: u64, into: &mut [u8]) -> bool {
        self.memory.read(address, into).is_ok()
    }

    fn register(&self, number: u16) -> Option<Vec<u8>> {
        self.registers.by_dwarf_number(number)
    }

    fn thread_pointer(&self) -> Option<u64> {
        Some(self.registers.thread_pointer())
    }
}
