//! The fingerprint of one pass through one instruction. Taking it only reads.
//!
//! Keys are values that the program can be made to compare itself, at native speed. Digests cover more, and tell
//! apart the few passes that the keys let through.

pub mod code;
pub mod probe;

use std::fs;

use anyhow::{Context, Result};
use iced_x86::Register;
use serde::{Deserialize, Serialize};

use self::{
    code::Function,
    probe::{Probe, code_digest, lane, word},
};
use crate::{
    dwarf::{self, AddressSpace},
    engine::native::{inspect::Target, process::Run},
    tracer::{Memory, Registers, Tid, general},
};

const VERSION: &str = "1:";
/// These bound the cost of recording.
const FRAMES: usize = 8;
const LONGEST_FUNCTION: u64 = 32 << 10;
const WORDS: usize = 14;
const WORDS_PER_LOOP: usize = 3;
const VECTORS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    /// The low half of a general register, by its number.
    Register(usize),
    /// One of the four 32-bit lanes of each of xmm0 to xmm15, counted through.
    Lane(usize),
    Word(u64),
    /// Where a repeated string instruction with elements of this size will end.
    End(u32),
    /// A hash of so many words of the stack, from this many above the stack pointer.
    Sum {
        first: u32,
        words: u32,
    },
}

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
    pub regs: [u32; 16],
    pub lanes: Vec<(u8, u32)>,
    /// Each with its distance from `sp`.
    pub words: Vec<(i64, u32)>,
    /// How many of the first words the innermost loop stores to.
    pub inner: usize,
    pub sums: [u32; 4],
    pub digests: String,
    pub target: Target,
}

/// `None` where no other run would pass through the same state.
pub fn record(run: &Run, target: &Target) -> Option<String> {
    let (tid, _) = run.tasks.living().next().filter(|_| run.observed.most_threads == 1)?;
    let point = has_fixed_addresses(tid).then(|| Point::take(run, tid, target).ok())??;
    Some(VERSION.to_owned() + &serde_json::to_string(&point).ok()?)
}

fn has_fixed_addresses(tid: Tid) -> bool {
    let number = |path: &std::path::Path| i32::from_str_radix(fs::read_to_string(path).ok()?.trim(), 16).ok();
    number(&tid.proc("personality")).is_some_and(|flags| flags & libc::ADDR_NO_RANDOMIZE != 0)
        || number("/proc/sys/kernel/randomize_va_space".as_ref()) == Some(0)
}

impl Point {
    pub fn parse(text: &str) -> Result<Self> {
        let json = text.strip_prefix(VERSION).context("the run's point needs a newer carolfi")?;
        serde_json::from_str(json).context("the run's point is damaged; restore its record from a copy")
    }

    fn take(run: &Run, tid: Tid, target: &Target) -> Result<Self> {
        let probe = Probe::new(run, tid)?;
        let registers = tid.registers()?;
        let space = AddressSpace::of_process(tid.0, false)?;
        let memory = &probe.memory;
        let pc = registers.rip;
        let frames = frames(&space, memory, &registers);
        let (addresses, inner) = telling_words(&frames, memory, &registers, probe.stack_top);
        let scope = frames.first().map_or(&[][..], |frame| frame.function.scope(pc));
        Ok(Self {
            execs: run.observed.execs,
            pc,
            sp: registers.rsp,
            code: code_digest(memory, pc),
            call: run.tasks.sleeps_in(tid),
            regs: general(&registers).map(|value| value as u32),
            lanes: telling_lanes(tid, &code::written_registers(scope))?,
            words: addresses.iter().map(|&at| (at.wrapping_sub(registers.rsp) as i64, word(memory, at))).collect(),
            inner,
            sums: probe.sum_keys(registers.rsp).map(|key| probe.sum(key, registers.rsp)),
            digests: hex::encode(probe.digests(&registers).as_flattened()),
            target: target.clone(),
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
fn telling_lanes(tid: Tid, written: &[Register]) -> Result<Vec<(u8, u32)>> {
    let vectors = written.iter().filter(|register| register.is_vector_register() && register.number() < 16);
    let firsts: Vec<_> = vectors.take(VECTORS).map(|register| 4 * register.number()).collect();
    let xstate = if firsts.is_empty() { vec![] } else { tid.xstate()? };
    let telling = firsts.into_iter().map(|first| first + usize::from(lane(&xstate, first) == 0));
    Ok(telling.map(|index| (index as u8, lane(&xstate, index))).collect())
}

struct Frame {
    /// For a caller, an address within its call.
    pc: u64,
    sp: u64,
    function: Function,
}

fn frames(space: &AddressSpace, memory: &Memory, registers: &Registers) -> Vec<Frame> {
    let mut frames = space.frames(&Unwound { memory, registers }, FRAMES);
    frames.dedup_by_key(|frame| (frame.pc, frame.stack_pointer));
    let decode = |(depth, frame): (usize, &dwarf::Frame)| {
        let pc = frame.pc.wrapping_sub((depth > 0).into());
        Frame { pc, sp: frame.stack_pointer, function: Function::around(pc, space, memory, LONGEST_FUNCTION) }
    };
    frames.iter().enumerate().map(decode).collect()
}

/// Where the loops around each frame keep their counters, and how many of those places the innermost one stores to.
fn telling_words(frames: &[Frame], memory: &Memory, registers: &Registers, stack_top: u64) -> (Vec<u64>, usize) {
    let mut words = vec![];
    let mut inner = 0;
    let mut rbp = registers.rbp;
    // Where the frames so far have saved their callers' registers.
    let mut saved: Vec<(Register, u64)> = vec![];
    for (depth, Frame { pc, sp, function }) in frames.iter().enumerate() {
        let loops = function.loops(*pc);
        let scopes = if depth == 0 && loops.is_empty() { vec![&function.instructions[..]] } else { loops };
        for (nesting, body) in scopes.into_iter().enumerate() {
            if words.len() >= WORDS {
                break;
            }
            let written = if saved.is_empty() { vec![] } else { code::written_registers(body) };
            let slots = written.iter().filter_map(|register| Some(saved.iter().rfind(|(r, _)| r == register)?.1));
            let enough = words.len() + WORDS_PER_LOOP;
            for address in slots.chain(code::stores(body, *sp, if rbp < stack_top { rbp } else { 0 })) {
                if words.len() < enough && !words.contains(&address) {
                    words.push(address);
                }
            }
            if (depth, nesting) == (0, 0) {
                inner = words.len();
            }
        }
        let top = frames.get(depth + 1).map_or(0, |caller| caller.sp);
        let slots = function.pushes().zip((2..).map(|index| top.saturating_sub(8 * index)));
        for (register, slot) in slots.filter(|(_, slot)| slot >= sp) {
            saved.push((register, slot));
            if let (Register::RBP, Ok([value])) = (register, memory.words(slot)) {
                rbp = value;
            }
        }
    }
    (words, inner)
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
        let r = self.registers;
        let low = [r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp];
        let value = low.into_iter().chain(general(r).into_iter().skip(8)).chain([r.rip]).nth(number.into())?;
        Some(value.to_le_bytes().to_vec())
    }

    fn thread_pointer(&self) -> Option<u64> {
        Some(self.registers.fs_base)
    }
}
