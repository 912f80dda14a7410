//! Finds a recorded point again. One run weighs every pass through its instruction, and a second stops at the best.

use anyhow::{Context, Result, bail, ensure};

use super::instrumentation::Instrumentation;
use crate::{
    arch::{self, Entry, Function, Key, Keys, SyscallRegisters},
    dwarf::AddressSpace,
    engine::native::{
        point::{
            Point,
            code::{function_around, instruction_at},
            probe::{Probe, code_digest},
        },
        process::{Run, Stop},
        runner::Runner,
    },
    tracer::{Memory, Tid},
};

/// So many keys may be volatile: they differ from run to run, as do times and process ids.
const MOST_VOLATILE: usize = 4;
/// After so many equally poor passes, the search waits for a better one.
const MOST_TIES: usize = 100;
/// After so many traps, it starts again with the stack among the keys. The second number ends the search.
const MOST_TRAPS: [usize; 2] = [500, 50_000];
const LONGEST_FUNCTION: u64 = 16 << 20;

/// How many keys differ, and how many digests. Volatile values differ at every pass, so the true one has the least.
type Score = (usize, usize);

pub struct Found {
    /// Parked at the point, with its code as it was.
    pub run: Run,
    pub tid: Tid,
    pub route: Route,
    /// How many passes matched as well as this one, itself included. `None` if there were too many to count.
    pub equals: Option<usize>,
    /// Another pass has a recorded key that this one lacks.
    pub has_rival: bool,
    /// Of the keys and digests.
    pub matching: usize,
    pub compared: usize,
}

#[derive(Clone, Copy)]
struct Criteria {
    /// Requires what the innermost loop writes, which is what makes the search fast.
    is_strict: bool,
    tolerance: usize,
    skips_ties: bool,
    sums_stack: bool,
    also_requires: Option<Key>,
}

/// How a further run gets to the pass that a search has found.
#[derive(Clone, Copy)]
pub struct Route {
    criteria: Criteria,
    score: Score,
    /// How many passes that are as good come before it.
    passes: usize,
}

/// The best passes of one run.
#[derive(Default)]
struct BestPasses {
    score: Score,
    /// As shares of the run's length.
    times: Vec<f64>,
    /// The keys that differ at the first of them.
    differing: Vec<Key>,
    is_complete: bool,
}

pub struct Search<'a> {
    pub runner: Runner<'a>,
    /// Gives a halted run that has yet to pass the point.
    pub start: &'a dyn Fn() -> Result<Run>,
    pub point: &'a Point,
    pub before: &'a [u8],
}

impl Search<'_> {
    /// Among equal passes, it takes the one nearest to `seconds`.
    pub fn find(&self, seconds: f64) -> Result<Found> {
        // A coarse clock may tick after the passes were weighed. In a second search it differs throughout.
        match self.weigh_and_stop(seconds)? {
            Some(found) => Ok(found),
            None => self.weigh_and_stop(seconds)?.context("the program does not run the same way twice"),
        }
    }

    /// `None` if the last run has no pass as good as the best that was weighed.
    fn weigh_and_stop(&self, seconds: f64) -> Result<Option<Found>> {
        let (criteria, best) = self.narrow_down()?;
        let distance = |index: &usize| (best.times[*index] - seconds / self.runner.plan.baseline.time()).abs();
        let nearest = (0..best.times.len()).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0);

        let mut has_rival = best.is_complete && best.times.len() == 1 && self.has_rival(criteria, &best)?;

        let route = Route { criteria, score: best.score, passes: nearest };
        let Some((run, tid, differing)) = self.follow(route)? else { return Ok(None) };
        has_rival |= differing.iter().any(|key| !best.differing.contains(key));
        let probe = Probe::new(&run, tid)?;
        let registers = tid.registers()?;
        let keys = self.point.keys();
        let (digests_differing, digests) = self.point.differing_digests(&probe, &registers);
        let compared = keys.len() + digests;
        let matching = compared - probe.differing_keys(&keys, &registers)?.len() - digests_differing;
        let equals = best.is_complete.then_some(best.times.len());
        Ok(Some(Found { run, tid, route, equals, has_rival, matching, compared }))
    }

    /// Gives the run that is parked at its end, the thread, and the keys that differ there.
    pub fn follow(&self, Route { criteria, score: best, passes }: Route) -> Result<Option<(Run, Tid, Vec<Key>)>> {
        let mut passed = 0;
        let mut last_differing = vec![];
        let (mut run, stopped) = self.scan(criteria, &mut |score, differing, _| {
            passed += usize::from(score <= best);
            last_differing = differing;
            (passed <= passes).then_some(criteria.tolerance)
        })?;
        let Some(tid) = stopped else { return Ok(None) };
        self.finish_approach(&mut run, tid)?;
        Ok(Some((run, tid, last_differing)))
    }

    /// A volatile value with few states, such as a coarse clock, matches at some wrong pass, which may then outscore
    /// the true one. So a key that differs at the best pass counts as volatile only if it matches at no other.
    fn has_rival(&self, criteria: Criteria, best: &BestPasses) -> Result<bool> {
        for key in best.differing.iter().filter(|key| !matches!(key, Key::Sum { .. })) {
            let criteria =
                Criteria { also_requires: Some(*key), tolerance: MOST_VOLATILE, sums_stack: false, ..criteria };
            if self.scan(criteria, &mut |_, _, _| None)?.1.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives the best passes, and the criteria that all of them meet. Most points take one run.
    fn narrow_down(&self) -> Result<(Criteria, BestPasses)> {
        let mut criteria = Criteria {
            is_strict: true,
            tolerance: MOST_VOLATILE,
            skips_ties: true,
            sums_stack: false,
            also_requires: None,
        };
        loop {
            let best = self.best_passes(criteria)?;
            if best.times.is_empty() {
                ensure!(criteria.is_strict, "no pass through its instruction has the recorded state");
                criteria.is_strict = false;
            } else if best.is_complete || (criteria.sums_stack && (best.score.0 == 0 || !criteria.skips_ties)) {
                return Ok((Criteria { tolerance: best.score.0, ..criteria }, best));
            } else if criteria.sums_stack {
                criteria.tolerance = best.score.0;
                criteria.skips_ties = false;
            } else {
                criteria.tolerance = best.score.0 + self.point.sums.len();
                criteria.sums_stack = true;
            }
        }
    }

    fn best_passes(&self, criteria: Criteria) -> Result<BestPasses> {
        let mut best = BestPasses { score: (usize::MAX, 0), ..BestPasses::default() };
        let mut traps = 0;
        let most_traps = MOST_TRAPS[usize::from(criteria.sums_stack)];
        let (run, _) = self.scan(criteria, &mut |score, differing, seconds| {
            traps = if score.0 < best.score.0 { 1 } else { traps + 1 };
            if score < best.score {
                best.score = score;
                best.times = vec![];
                best.differing = differing;
            }
            best.times.extend((score == best.score).then_some(seconds));
            let skips = criteria.skips_ties && best.score.0 > 0 && traps >= MOST_TIES;
            best.is_complete = !skips && traps < most_traps;
            (traps < most_traps).then_some(best.score.0 - usize::from(skips))
        })?;
        best.times.iter_mut().for_each(|seconds| *seconds /= run.time());
        Ok(best)
    }

    /// Shows `visit` each pass that meets the criteria, its differing keys and its time. It answers with the
    /// tolerance to go on with, or with `None` to stop there. Gives the thread if it did.
    fn scan(
        &self,
        criteria: Criteria,
        visit: &mut dyn FnMut(Score, Vec<Key>, f64) -> Option<usize>,
    ) -> Result<(Run, Option<Tid>)> {
        let mut run = (self.start)()?;
        // The check slows a tight loop down, and so does every trap.
        run.deadline.seconds = 20.0 * run.deadline.seconds + 60.0;
        let pc = self.point.pc.wrapping_sub(self.point.call.map_or(0, |_| arch::SYSCALL.len() as u64));
        ensure!(run.settle()?.is_none(), "an earlier fault ends the run");
        run.follow_signal_masks(run.tasks.root())?;
        let tid = self.await_code(&mut run)?;
        self.run_to(&mut run, tid, pc)?;
        let probe = Probe::new(&run, tid)?;
        let function = function_around(pc, &AddressSpace::of_process(tid.0, false)?, &probe.memory, LONGEST_FUNCTION)?;
        let keys = self.keys(&function, &probe, criteria);
        let mut copy = Instrumentation::install(&mut run, tid, &function, pc, &keys)?;
        copy.tolerate(criteria.tolerance)?;
        while let Some(address) =
            self.next_trap(&mut run, tid, |address| address == copy.trap() || function.range().contains(&address))?
        {
            if address != copy.trap() {
                copy.forward(address)?;
                continue;
            }
            let registers = tid.registers()?;
            let value_differs = self.point.target.read(tid).ok().as_deref() != Some(self.before);
            let digests = self.point.differing_digests(&probe, &registers).0 + usize::from(value_differs);
            let differing = probe.differing_keys(&keys.counted, &registers)?;
            match visit((differing.len(), digests), differing, run.time()) {
                Some(tolerance) => copy.tolerate(tolerance)?,
                None => return copy.remove(&mut run).map(|()| (run, Some(tid))),
            }
        }
        Ok((run, None))
    }

    fn keys(&self, function: &Function, probe: &Probe, criteria: Criteria) -> Keys {
        let point = self.point;
        let mut all = point.keys();
        let mut required = vec![];
        let entry = match point.call {
            Some(call) => arch::syscall_entry(call),
            None => instruction_at(point.pc, &probe.memory).and_then(|found| found.block_entry(&point.regs)),
        };
        if let Some(Entry { changed, required: key }) = entry {
            all.retain(|(key, _)| !changed.contains(key));
            required.push(key);
        }
        let mut strict = vec![];
        if criteria.is_strict {
            strict.extend(all.iter().take(point.inner).map(|(key, _)| *key));
            strict.extend(function.counter_registers(point.pc));
            strict.extend(all.iter().map(|(key, _)| *key).filter(|key| matches!(key, Key::Lane(_))));
        }
        for strict_key in strict.into_iter().chain([arch::STACK_POINTER_KEY]).chain(criteria.also_requires) {
            required.extend(all.extract_if(.., |(key, _)| *key == strict_key));
        }
        all.extend(point.stack_keys(probe).filter(|_| criteria.sums_stack));
        Keys { required, counted: all }
    }

    /// Runs until the point's code is loaded.
    fn await_code(&self, run: &mut Run) -> Result<Tid> {
        let working = |run: &Run| run.tasks.working().next().map(|(tid, _)| tid).context("the program is gone");
        let Point { pc, code, execs, .. } = *self.point;
        // The loader maps a library whole, and then again in parts, which would undo a breakpoint.
        let is_loaded = |run: &Run| -> Result<bool> {
            let Ok(tid) = working(run) else { return Ok(false) };
            Ok(run.observed.execs == execs
                && code_digest(&Memory::open(tid)?, pc) == code
                && AddressSpace::of_process(tid.0, false)?.module_at(pc).is_some())
        };
        run.stops_at_syscalls = true;
        let mut images = run.observed.execs;
        while !is_loaded(run)? {
            loop {
                match run.advance()? {
                    Stop::Ended(_) => bail!("its instruction is no longer there; has a library changed?"),
                    _ if run.observed.most_threads > 1 => bail!("the program does not run the same way twice"),
                    Stop::Syscall(_, registers) if registers.syscall() == libc::SYS_mmap => break,
                    Stop::Timer => break,
                    _ => {}
                }
            }
            let is_new_image = std::mem::replace(&mut images, run.observed.execs) != run.observed.execs;
            if let Some(bytes) = self.runner.spawner.setup.kernel_mapping_bytes.filter(|_| is_new_image) {
                run.resize_kernel_mappings(working(run)?, bytes)?;
            }
        }
        run.stops_at_syscalls = false;
        working(run)
    }

    fn run_to(&self, run: &mut Run, tid: Tid, address: u64) -> Result<()> {
        let memory = Memory::open(tid)?;
        let original = memory.read_some(address, arch::TRAP.len());
        memory.write(address, arch::TRAP)?;
        self.next_trap(run, tid, |trap| trap == address)?.context("the program does not get to its instruction")?;
        memory.write(address, &original)?;
        Ok(tid.set_pc(address)?)
    }

    /// The address of the next trap of ours. `None` once the run is past any place where the point could be.
    fn next_trap(&self, run: &mut Run, tid: Tid, is_ours: impl Fn(u64) -> bool) -> Result<Option<u64>> {
        loop {
            let stop = run.advance()?;
            if matches!(stop, Stop::Ended(_)) || run.observed.most_threads > 1 || run.observed.execs > self.point.execs
            {
                return Ok(None);
            }
            let address = match (stop, run.tasks.pending_signal(tid)) {
                (Stop::FatalSignal(_), Some(libc::SIGTRAP)) => tid.registers()?.trap_address(),
                (Stop::FatalSignal(_), Some(libc::SIGILL)) => tid.registers()?.pc(),
                _ => continue,
            };
            if is_ours(address) {
                run.take_trap(tid)?;
                return Ok(Some(address));
            }
        }
    }

    /// The check stops before an instruction, and the point may lie within it.
    fn finish_approach(&self, run: &mut Run, tid: Tid) -> Result<()> {
        if self.point.call.is_some() {
            return run.enter_syscall(tid);
        }
        let Some(instruction) = instruction_at(self.point.pc, &Memory::open(tid)?) else { return Ok(()) };
        if let Some(shortened) = instruction.shorten_block(&tid.registers()?, &self.point.regs) {
            tid.set_registers(shortened)?;
            self.run_to(run, tid, instruction.end())?;
            tid.set_registers(instruction.reenter_block(&tid.registers()?, &self.point.regs))?;
        }
        Ok(())
    }
}
