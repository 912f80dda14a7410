//! Finds a recorded point again. One run weighs every pass through its instruction, and a second stops at the best.

use anyhow::{Context, Result, bail, ensure};
use iced_x86::Register;

use super::{
    check::Keys,
    twin::{TRAP, Twin, set_pc},
};
use crate::{
    dwarf::AddressSpace,
    engine::native::point::{
        Key, Point,
        code::{self, Function},
        probe::{Probe, code_digest},
    },
    engine::native::{
        process::{Run, Stop},
        runner::Runner,
    },
    tracer::{Memory, SyscallRegisters, Tid},
};

/// So many keys may hold what differs from run to run, such as times and process ids.
const MOST_JUNK: usize = 4;
/// After so many equally poor passes, the search waits for a better one.
const CROWD: usize = 100;
/// After so many traps, it starts again with the stack among the keys. The second number ends the search.
const MOST_TRAPS: [usize; 2] = [500, 50_000];
const LONGEST_FUNCTION: u64 = 16 << 20;
const SYSCALL_LENGTH: u64 = 2;

/// How many keys differ, and how many digests. Junk differs at every pass, so the true one has the least.
type Score = (usize, usize);

pub struct Found {
    /// Parked at the point, with its code as it was.
    pub run: Run,
    pub tid: Tid,
    /// How many passes matched as well as this one, itself included. `None` if there were too many to count.
    pub equals: Option<usize>,
    /// Another pass has a recorded key that this one lacks.
    pub has_rival: bool,
    /// Of the keys and digests.
    pub matching: usize,
    pub compared: usize,
}

#[derive(Clone, Copy)]
struct Sieve {
    /// Requires what the innermost loop writes, which is what makes the search fast.
    is_strict: bool,
    tolerance: usize,
    skips_crowds: bool,
    sums_stack: bool,
    also_requires: Option<Key>,
}

/// The best passes of one run.
#[derive(Default)]
struct Census {
    score: Score,
    /// As shares of the run's length.
    times: Vec<f64>,
    /// The keys that differ at the first of them.
    differing: Vec<Key>,
    is_complete: bool,
}

pub struct Search<'a> {
    pub runner: Runner<'a>,
    pub point: &'a Point,
    pub before: &'a [u8],
}

impl Search<'_> {
    /// Among equal passes, it takes the one nearest to `seconds`.
    pub fn find(&self, seconds: f64) -> Result<Found> {
        // A coarse clock may tick after the passes were weighed. In a second search it is junk throughout.
        match self.weigh_and_stop(seconds)? {
            Some(found) => Ok(found),
            None => self.weigh_and_stop(seconds)?.context("the program does not run the same way twice"),
        }
    }

    /// `None` if the last run has no pass as good as the best that was weighed.
    fn weigh_and_stop(&self, seconds: f64) -> Result<Option<Found>> {
        let (sieve, census) = self.narrow_down()?;
        let distance = |index: &usize| (census.times[*index] - seconds / self.runner.plan.baseline.seconds).abs();
        let nearest = (0..census.times.len()).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0);

        let mut has_rival = census.is_complete && census.times.len() == 1 && self.has_rival(sieve, &census)?;

        let mut passed = 0;
        let mut is_another = false;
        let (mut run, stopped) = self.scan(sieve, &mut |score, differing, _| {
            passed += usize::from(score <= census.score);
            is_another = differing.iter().any(|key| !census.differing.contains(key));
            (passed <= nearest).then_some(sieve.tolerance)
        })?;
        let Some(tid) = stopped else { return Ok(None) };
        has_rival |= is_another;
        self.finish_approach(&mut run, tid)?;
        let probe = Probe::new(&run, tid)?;
        let registers = tid.registers()?;
        let keys = self.point.keys();
        let (digests_differing, digests) = self.point.differing_digests(&probe, &registers);
        let compared = keys.len() + digests;
        let matching = compared - probe.differing_keys(&keys, &registers)?.len() - digests_differing;
        let equals = census.is_complete.then_some(census.times.len());
        Ok(Some(Found { run, tid, equals, has_rival, matching, compared }))
    }

    /// Junk that takes few values, such as a coarse clock, matches at some wrong pass, which may then outscore the
    /// true one. So a key that differs at the best pass counts as junk only if it matches at no other.
    fn has_rival(&self, sieve: Sieve, census: &Census) -> Result<bool> {
        for key in census.differing.iter().filter(|key| !matches!(key, Key::Sum { .. })) {
            let sieve = Sieve { also_requires: Some(*key), tolerance: MOST_JUNK, sums_stack: false, ..sieve };
            if self.scan(sieve, &mut |_, _, _| None)?.1.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives the best passes, and the sieve that lets all of them through. Most points take one run.
    fn narrow_down(&self) -> Result<(Sieve, Census)> {
        let mut sieve =
            Sieve { is_strict: true, tolerance: MOST_JUNK, skips_crowds: true, sums_stack: false, also_requires: None };
        loop {
            let census = self.census(sieve)?;
            if census.times.is_empty() {
                ensure!(sieve.is_strict, "no pass through its instruction has the recorded state");
                sieve.is_strict = false;
            } else if census.is_complete || (sieve.sums_stack && (census.score.0 == 0 || !sieve.skips_crowds)) {
                return Ok((Sieve { tolerance: census.score.0, ..sieve }, census));
            } else if sieve.sums_stack {
                sieve.tolerance = census.score.0;
                sieve.skips_crowds = false;
            } else {
                sieve.tolerance = census.score.0 + self.point.sums.len();
                sieve.sums_stack = true;
            }
        }
    }

    fn census(&self, sieve: Sieve) -> Result<Census> {
        let mut census = Census { score: (usize::MAX, 0), ..Census::default() };
        let mut traps = 0;
        let most_traps = MOST_TRAPS[usize::from(sieve.sums_stack)];
        let (run, _) = self.scan(sieve, &mut |score, differing, seconds| {
            traps = if score.0 < census.score.0 { 1 } else { traps + 1 };
            if score < census.score {
                census.score = score;
                census.times = vec![];
                census.differing = differing;
            }
            census.times.extend((score == census.score).then_some(seconds));
            let skips = sieve.skips_crowds && census.score.0 > 0 && traps >= CROWD;
            census.is_complete = !skips && traps < most_traps;
            (traps < most_traps).then_some(census.score.0 - usize::from(skips))
        })?;
        census.times.iter_mut().for_each(|seconds| *seconds /= run.clock.seconds);
        Ok(census)
    }

    /// Shows `visit` each pass that gets through the sieve, its differing keys and its time. It answers with the
    /// tolerance to go on with, or with `None` to stop there. Gives the thread if it did.
    fn scan(
        &self,
        sieve: Sieve,
        visit: &mut dyn FnMut(Score, Vec<Key>, f64) -> Option<usize>,
    ) -> Result<(Run, Option<Tid>)> {
        let mut run = self.runner.start()?;
        // The check slows a tight loop down, and so does every trap.
        run.deadline.seconds = 20.0 * run.deadline.seconds + 60.0;
        let pc = self.point.pc.wrapping_sub(self.point.call.map_or(0, |_| SYSCALL_LENGTH));
        let tid = self.await_code(&mut run)?;
        self.run_to(&mut run, tid, pc)?;
        let probe = Probe::new(&run, tid)?;
        let function = Function::around(pc, &AddressSpace::of_process(tid.0, false)?, &probe.memory, LONGEST_FUNCTION);
        let keys = self.keys(&function, &probe, sieve);
        let mut twin = Twin::install(&mut run, tid, &function, pc, &keys)?;
        twin.tolerate(sieve.tolerance)?;
        while let Some(address) =
            self.next_trap(&mut run, tid, |address| address == twin.trap || function.range.contains(&address))?
        {
            if address != twin.trap {
                twin.forward(address)?;
                continue;
            }
            let registers = tid.registers()?;
            let value_differs = self.point.target.read(tid).ok().as_deref() != Some(self.before);
            let digests = self.point.differing_digests(&probe, &registers).0 + usize::from(value_differs);
            let differing = probe.differing_keys(&keys.counted, &registers)?;
            match visit((differing.len(), digests), differing, run.clock.seconds) {
                Some(tolerance) => twin.tolerate(tolerance)?,
                None => return twin.remove(&mut run).map(|()| (run, Some(tid))),
            }
        }
        Ok((run, None))
    }

    fn keys(&self, function: &Function, probe: &Probe, sieve: Sieve) -> Keys {
        let point = self.point;
        let register = |register: Register| Key::Register(register.number());
        let mut all = point.keys();
        let mut required = vec![];
        let mut forget = |registers: [Register; 3]| all.retain(|(key, _)| !registers.map(register).contains(key));
        if let Some(call) = point.call {
            forget([Register::RAX, Register::RCX, Register::R11]);
            required.push((register(Register::RAX), call as u32));
        } else if let Some(size) = code::repeats(&code::instruction_at(point.pc, &probe.memory)) {
            forget([Register::RCX, Register::RSI, Register::RDI]);
            let start = point.regs[Register::RDI.number()];
            let count = point.regs[Register::RCX.number()];
            required.push((Key::End(size), start.wrapping_add(count.wrapping_mul(size))));
        }
        let mut wanted = vec![];
        if sieve.is_strict {
            let written = code::written_registers(function.scope(point.pc));
            wanted.extend(all.iter().take(point.inner).map(|(key, _)| *key));
            wanted.extend(written.into_iter().filter(|written| written.is_gpr()).map(register));
            wanted.extend(all.iter().map(|(key, _)| *key).filter(|key| matches!(key, Key::Lane(_))));
        }
        for wanted in wanted.into_iter().chain([register(Register::RSP)]).chain(sieve.also_requires) {
            required.extend(all.extract_if(.., |(key, _)| *key == wanted));
        }
        all.extend(point.stack_keys(probe).filter(|_| sieve.sums_stack));
        Keys { required, counted: all }
    }

    /// Runs until the point's code is loaded.
    fn await_code(&self, run: &mut Run) -> Result<Tid> {
        let (tid, _) = run.tasks.living().next().context("the program is gone")?;
        let Point { pc, code, execs, .. } = *self.point;
        // The loader maps a library whole, and then again in parts, which would undo a breakpoint.
        let is_loaded = |run: &Run| -> Result<bool> {
            Ok(run.observed.execs == execs
                && code_digest(&Memory::open(tid)?, pc) == code
                && AddressSpace::of_process(tid.0, false)?.module_at(pc).is_some())
        };
        run.stops_at_syscalls = true;
        while !is_loaded(run)? {
            loop {
                match run.advance()? {
                    Stop::Ended(_) => bail!("its instruction is no longer there; has a library changed?"),
                    _ if run.observed.most_threads > 1 => bail!("the program does not run the same way twice"),
                    Stop::Syscall(registers) if registers.syscall() == libc::SYS_mmap => break,
                    Stop::Timer => break,
                    _ => {}
                }
            }
        }
        run.stops_at_syscalls = false;
        Ok(tid)
    }

    fn run_to(&self, run: &mut Run, tid: Tid, address: u64) -> Result<()> {
        let memory = Memory::open(tid)?;
        let original = memory.read_some(address, 1);
        memory.write(address, &[TRAP])?;
        self.next_trap(run, tid, |trap| trap == address)?.context("the program does not get to its instruction")?;
        memory.write(address, &original)?;
        set_pc(tid, address)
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
                (Stop::FatalSignal(_), Some(libc::SIGTRAP)) => tid.registers()?.rip.wrapping_sub(1),
                (Stop::FatalSignal(_), Some(libc::SIGILL)) => tid.registers()?.rip,
                _ => continue,
            };
            if is_ours(address) {
                run.tasks.set_pending_signal(tid, None);
                return Ok(Some(address));
            }
        }
    }

    /// The check stops before an instruction, and the point may lie within it.
    fn finish_approach(&self, run: &mut Run, tid: Tid) -> Result<()> {
        if self.point.call.is_some() {
            return run.enter_syscall(tid);
        }
        let instruction = code::instruction_at(self.point.pc, &Memory::open(tid)?);
        let start = tid.registers()?;
        let left = u64::from(self.point.regs[Register::RCX.number()]);
        if code::repeats(&instruction).is_some() && start.rcx > left {
            let mut registers = start;
            registers.rcx -= left;
            tid.set_registers(registers)?;
            self.run_to(run, tid, instruction.next_ip())?;
            registers = tid.registers()?;
            registers.rcx = left;
            registers.rip = start.rip;
            tid.set_registers(registers)?;
        }
        Ok(())
    }
}
