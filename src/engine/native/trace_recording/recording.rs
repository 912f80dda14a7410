//! The second traced run: its state at landmarks, and what it first does with each byte and register after each.

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::{
    budget::Budget,
    inputs,
    landmarks::Landmarks,
    liveness::{self, Snapshot, Stretch},
    memory_image::MemoryImage,
    shadow,
    translated_run::{Event, TranslatedRun},
};
use crate::{
    arch::{Recording, RegisterUse, Registers},
    engine::native::{
        golden_trace::{GoldenTrace, Identity, KernelView, PAGE},
        runner::Runner,
    },
    syscalls::Call,
};

const MOST_STATES: f64 = 128.0;
/// What all states may take: in any case, in the program's peaks beside that, and at most.
const LEAST_BYTES: u64 = 32 << 20;
const PEAKS: u64 = 3;
const MOST_BYTES: u64 = 512 << 20;
/// The time that taking them may cost, as a share of the campaign's whole runs, and at least.
const TIME_SHARE: f64 = 0.003;
const LEAST_SECONDS: f64 = 0.3;
/// Within an area for restartable sequences: what the kernel writes as it moves the thread, and what it reads then.
const RSEQ_WRITTEN: [(u64, u64); 2] = [(0, 8), (20, 28)];
const RSEQ_READ: (u64, u64) = (8, 20);

struct Recorder<'a> {
    traced: TranslatedRun,
    landmarks: &'a Landmarks,
    /// Those since the last input.
    stretches: Vec<Stretch>,
    /// At the start of the stretch that it is in.
    open: Option<Snapshot>,
    has_taken_input: bool,
    passes: u64,
    /// Of the last snapshot.
    last_pass: u64,
    last_progress: f64,
    passes_between: u64,
    bytes: Allowance,
    seconds: Allowance,
}

struct Allowance {
    spent: f64,
    /// For a whole run.
    all: f64,
}

pub fn record(runner: Runner, budget: Budget, landmarks: &Landmarks, labels: u8) -> Result<GoldenTrace> {
    let plan = runner.plan;
    let room = (LEAST_BYTES + PEAKS * plan.baseline.peak_memory_bytes).min(MOST_BYTES);
    ensure!(2 * plan.baseline.peak_memory_bytes <= room, "has more memory than can be traced");
    let mut recorder = Recorder {
        traced: TranslatedRun::start(runner, budget, Recording::FirstAccesses { labels }, &landmarks.addresses)?,
        landmarks,
        stretches: vec![],
        open: None,
        has_taken_input: false,
        passes: 0,
        last_pass: 0,
        last_progress: f64::NEG_INFINITY,
        passes_between: 1,
        bytes: Allowance { spent: 0.0, all: room as f64 },
        seconds: Allowance {
            spent: 0.0,
            all: (TIME_SHARE * plan.injections as f64 * plan.baseline.seconds).max(LEAST_SECONDS),
        },
    };
    let mut identity = None;
    let ending = loop {
        match recorder.traced.next()? {
            Event::Landmark(registers) => recorder.on_landmark(*registers)?,
            Event::Call(call) if call.number == libc::SYS_exit_group => {
                recorder.close_stretch()?;
                identity = Some(Identity::read(recorder.traced.homes, &recorder.traced.memory));
            }
            Event::Call(call) => recorder.on_call(&call)?,
            Event::Return { call, result, is_input } => recorder.on_return(&call, result, is_input)?,
            Event::Tick => {}
            Event::Ended(ending) => break ending,
        }
    };
    let Recorder { traced, stretches, passes_between, .. } = recorder;
    ensure!(!traced.run.has_set_timer(), "sets a timer");
    traced.judge(runner, ending)?;
    let identity = identity.filter(|_| !stretches.is_empty()).context("takes input after its last landmark")?;
    Ok(GoldenTrace {
        landmarks: landmarks.addresses.clone(),
        passes_between: passes_between as u32,
        states: liveness::states(stretches, labels),
        identity,
    })
}

impl Recorder<'_> {
    fn on_call(&mut self, call: &Call) -> Result<()> {
        if self.open.is_some() {
            match call.read_spans(&self.traced.memory) {
                Some(spans) => spans.iter().try_for_each(|bytes| shadow::mark_read(&self.traced.memory, bytes))?,
                None => self.has_taken_input = true,
            }
        }
        Ok(())
    }

    fn on_return(&mut self, call: &Call, result: i64, is_input: bool) -> Result<()> {
        self.has_taken_input |= is_input;
        if TranslatedRun::changes_mappings(call) {
            shadow::ensure_unambiguous(&self.traced.mappings)?;
        }
        inputs::stored(call, result).map_or(Ok(()), |bytes| shadow::mark_written(&self.traced.memory, &bytes))
    }

    fn on_landmark(&mut self, registers: Registers) -> Result<()> {
        self.passes += 1;
        let progress = self.landmarks.progress(self.passes);
        let spent = (self.bytes.spent / self.bytes.all).max(self.seconds.spent / self.seconds.all);
        // The first takes all the program's pages, and may put off the second only so far.
        let is_affordable = spent <= 0.35 + 0.65 * progress;
        if progress < self.landmarks.settled_from || progress - self.last_progress < 1.0 / MOST_STATES || !is_affordable
        {
            return Ok(());
        }
        let began = Instant::now();
        let earlier = self.open.is_some().then_some(self.last_pass);
        self.close_stretch()?;
        self.passes_between = self.passes_between.max(earlier.map_or(0, |earlier| self.passes - earlier));
        (self.last_pass, self.last_progress) = (self.passes, progress);

        let traced = &mut self.traced;
        let none = MemoryImage::default();
        let memory = MemoryImage::of(traced, self.stretches.last().map_or(&none, |last| &last.start.memory))?;
        self.bytes.spent += memory.new_bytes as f64;
        let kernel = KernelView::of(&traced.run, traced.tid, &traced.mappings)?;
        self.open = Some(Snapshot { progress, registers, vectors: traced.tid.vector_registers()?, memory, kernel });
        shadow::clear(traced)?;
        traced.translator.clear_cells(&traced.memory)?;
        if let Some(area) = traced.tid.rseq_area() {
            shadow::mark_read(&traced.memory, &(area.start + RSEQ_READ.0..area.start + RSEQ_READ.1))?;
        }
        self.seconds.spent += began.elapsed().as_secs_f64();
        Ok(())
    }

    /// No state before an input says what follows it.
    fn close_stretch(&mut self) -> Result<()> {
        // The stack grows without a call.
        self.traced.read_mappings()?;
        shadow::ensure_unambiguous(&self.traced.mappings)?;
        let mut has_taken_input = std::mem::take(&mut self.has_taken_input);
        let Some(start) = self.open.take() else { return Ok(()) };
        let traced = &self.traced;
        let cells = traced.translator.cells(&traced.memory);
        ensure!(cells.len() == traced.translator.blocks().len(), "has memory that cannot be read");
        let mut blocks =
            Vec::from_iter(cells.into_iter().zip(traced.translator.blocks()).filter(|(order, _)| *order > 0));
        blocks.sort_by_key(|(order, _)| *order);
        // Vector registers that were saved before the landmark are in memory that no read shows.
        has_taken_input |= blocks.iter().any(|(_, block)| block.takes_input)
            || blocks.iter().find_map(|(_, block)| block.saves_vectors) == Some(false);
        if let Some(area) = traced.tid.rseq_area() {
            for (from, to) in RSEQ_WRITTEN {
                has_taken_input |= shadow::is_read_first(&traced.memory, &(area.start + from..area.start + to))?;
            }
        }
        if has_taken_input {
            self.stretches.clear();
            self.bytes.spent = 0.0;
            return Ok(());
        }
        let registers = blocks.iter().fold(RegisterUse::default(), |all, (_, block)| all.then(block.registers));
        let pages = shadow::read(traced)?;
        self.bytes.spent += (pages.len() * PAGE / 4) as f64;
        self.stretches.push(Stretch { start, registers, copies: traced.translator.copies(&traced.memory), pages });
        Ok(())
    }
}
