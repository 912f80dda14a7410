//! An undisturbed run on translated code. Its errors complete the sentence "the program…".

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use libc::*;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};

use super::{
    budget::Budget,
    inputs::{self, Caller},
};
use crate::{
    arch::{CodeRegion, CodeSource, Recording, Registers, TranslationStop, Translator},
    engine::native::{
        golden,
        golden_trace::Homes,
        point,
        process::{Run, Stop},
        runner::Runner,
    },
    outcome::Ending,
    syscalls::Call,
    tracer::{Memory, SyscallRegisters, Tid},
};

/// How long it may take: in baseline lengths, and seconds more.
const LONGEST: (f64, f64) = (40.0, 2.0);
const MAPPING_CALLS: [i64; 5] = [SYS_brk, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap];

pub enum Event {
    /// With the program's own registers.
    Landmark(Box<Registers>),
    /// It is about to make the call.
    Call(Call),
    /// `is_input` unless the result follows from what is compared at a landmark.
    Return {
        call: Call,
        result: i64,
        is_input: bool,
    },
    Tick,
    Ended(Ending),
}

pub struct TranslatedRun {
    pub run: Run,
    pub tid: Tid,
    pub memory: Memory,
    pub translator: Translator,
    pub homes: Homes,
    /// The program's own, as of its last call that changed them.
    pub mappings: Vec<MemoryMap>,
    regions: Vec<CodeRegion>,
    loader: Option<MMapPath>,
    budget: Budget,
    /// The one that it is in.
    call: Option<Call>,
}

/// An undisturbed run that is halted at the start of the last program that it executes.
pub fn at_last_image(runner: Runner) -> Result<Run> {
    let setup = runner.spawner.setup;
    let mut run = runner.spawner.start(golden::control_bounds(runner.plan), setup.program_filter())?;
    run.remove_breakpoints()?;
    let execs = setup.survey().observed.execs;
    while run.observed.execs < execs && !matches!(run.advance()?, Stop::Ended(_)) {}
    ensure!(run.halt()?.is_none() && run.tasks.living().count() == 1, "has several threads or processes");
    ensure!(point::has_fixed_addresses(run.tasks.root()), "has other addresses in each run on this host");
    Ok(run)
}

impl TranslatedRun {
    pub fn start(runner: Runner, budget: Budget, recording: Recording, landmarks: &[u64]) -> Result<Self> {
        let mut run = at_last_image(runner)?;
        let tid = run.tasks.root();
        run.deadline.seconds = LONGEST.0 * runner.plan.baseline.seconds + LONGEST.1;
        run.stops_at_syscalls = true;
        run.translated_code = Translator::CODE;
        let translator = Translator::new(recording, landmarks);
        let mut remote = run.tasks.remote(tid)?;
        let data = Translator::DATA.map(|addresses| (addresses, PROT_WRITE));
        for (Range { start, end }, protection) in data.into_iter().chain([(Translator::CODE, PROT_EXEC)]) {
            let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
            let arguments = [start, end - start, (PROT_READ | protection) as u64, flags as u64, u64::MAX, 0];
            remote.call(SYS_mmap, &arguments).context("cannot reserve 9 GiB of addresses")?;
            // A kernel without huge pages refuses it.
            let _ = remote.call(SYS_madvise, &[start, end - start, MADV_NOHUGEPAGE as u64]);
        }
        remote.registers = translator.enter(&remote.memory, remote.registers)?;
        drop(remote);

        let process = Process::new(tid.0)?;
        let base = process.auxv()?.get(&AT_BASE).copied();
        let loader = process.maps()?.into_iter().find(|map| Some(map.address.0) == base).map(|map| map.pathname);
        let homes = Homes::default();
        let memory = Memory::open(tid)?;
        let mut started =
            Self { run, tid, memory, translator, homes, mappings: vec![], regions: vec![], loader, budget, call: None };
        started.read_mappings().map(|()| started)
    }

    pub fn read_mappings(&mut self) -> Result<()> {
        self.mappings = Process::new(self.tid.0)?.maps()?.0;
        self.mappings.retain(|map| !(Translator::CODE.start..Translator::DATA[1].end).contains(&map.address.0));
        let region = |map: &MemoryMap| {
            let source = match &map.pathname {
                MMapPath::Vdso => CodeSource::Vdso,
                name if Some(name) == self.loader.as_ref() => CodeSource::DynamicLoader,
                MMapPath::Path(path) if path.is_file() && !self.run.workspace.holds(path) => CodeSource::File,
                _ => return None,
            };
            Some(CodeRegion { addresses: map.address.0..map.address.1, source })
        };
        let is_code =
            |map: &&MemoryMap| map.perms.contains(MMPermissions::EXECUTE) && !map.perms.contains(MMPermissions::WRITE);
        self.regions = self.mappings.iter().filter(is_code).filter_map(region).collect();
        Ok(())
    }

    pub fn next(&mut self) -> Result<Event> {
        let contexts = (self.run.observed.execs, self.run.observed.signals);
        loop {
            self.budget.ensure_left()?;
            let stop = self.run.advance()?;
            ensure!(self.run.tasks.living().count() <= 1, "has several threads or processes");
            ensure!(contexts.0 == self.run.observed.execs, "starts another program");
            ensure!(
                contexts.1 == self.run.observed.signals,
                "gets a signal, or repeats an instruction backwards or without bound"
            );
            match stop {
                Stop::Breakpoint(tid) => {
                    let mut registers = tid.registers()?;
                    match self.translator.on_trap(&self.memory, &self.regions, &mut registers)? {
                        TranslationStop::Linked => tid.set_registers(registers)?,
                        TranslationStop::Landmark(address) => {
                            registers.set_pc(address);
                            return Ok(Event::Landmark(Box::new(registers)));
                        }
                    }
                }
                Stop::Syscall(_, registers) => return self.on_syscall(&registers),
                Stop::Tick(_) => return Ok(Event::Tick),
                Stop::Ended(ending) => return Ok(Event::Ended(ending)),
                _ => {}
            }
        }
    }

    fn on_syscall(&mut self, registers: &Registers) -> Result<Event> {
        let Some(call) = self.call.take() else {
            let call = Call::new(registers.syscall(), registers.arguments());
            ensure!(!replaced(&call).iter().any(|bytes| self.translator.covers(bytes)), "replaces its code");
            // It would fill all the addresses that are reserved for the translation.
            ensure!(call.number != SYS_mlockall, "locks all its memory");
            self.call = Some(call);
            return Ok(Event::Call(call));
        };
        self.translator.ensure_valid(registers)?;
        if Self::changes_mappings(&call) {
            self.read_mappings()?;
        }
        self.homes.note(&call, &self.mappings, || inputs::calling_function(self.tid, &self.memory, registers));
        let Self { run, tid, memory, homes, mappings, .. } = self;
        let caller = Caller { workspace: &run.workspace, tid: *tid, memory, homes: *homes, mappings };
        let is_input = !inputs::is_settled(&caller, &call, registers);
        // Its state then differs in each run, which would show only after all the work.
        ensure!(!is_input || !inputs::draws_random_numbers(&caller, &call), "draws random numbers");
        Ok(Event::Return { call, result: registers.result(), is_input })
    }

    pub fn changes_mappings(call: &Call) -> bool {
        MAPPING_CALLS.contains(&call.number)
    }

    /// The run must have ended as the baseline did.
    pub fn judge(self, runner: Runner, ending: Ending) -> Result<()> {
        if let Ending::Hung(_) = ending {
            bail!("takes over {} times as long when it is traced", LONGEST.0);
        }
        let (verdict, _) = runner.judge(self.run, ending)?;
        ensure!(verdict.is_as_baseline(), "ended as {} when it was traced", verdict.name());
        Ok(())
    }
}

/// The addresses at which the call may put something else.
fn replaced(call: &Call) -> Vec<Range<u64>> {
    let [start, length, new_length, flags, new_start, _] = call.arguments;
    let span = |start: u64, length| start..start.saturating_add(length);
    match call.number {
        libc::SYS_mremap if flags as i32 & MREMAP_FIXED != 0 => vec![span(start, length), span(new_start, new_length)],
        libc::SYS_mmap if flags as i32 & MAP_FIXED == 0 => vec![],
        libc::SYS_mmap | libc::SYS_mprotect | libc::SYS_mremap | libc::SYS_munmap | libc::SYS_madvise => {
            vec![span(start, length)]
        }
        _ => vec![],
    }
}
