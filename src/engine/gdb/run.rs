//! One run of the program, taken from stop to stop.

mod ending;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::kill;

pub use self::ending::Ended;
use super::{
    Gdb,
    debugger::{Debugger, PATIENCE, Stop},
    files::Files,
    modules::Modules,
    watch::{Local, SameCore, Watch},
};
use crate::{
    child::Kept,
    engine::limits::Limits,
    mi::{Lost, quote},
    outcome::Ending,
    site::OutOfSight,
};

/// How close to a moment counts as there.
const PRECISION: f64 = 50e-6;
/// Longer than a scheduler tick.
const APPROACH: f64 = 0.012;
/// How long GDB's own interrupt may take before `signalCmd` is tried.
const INTERRUPT_PATIENCE: Duration = Duration::from_secs(2);
const PING_EVERY: Duration = Duration::from_secs(2);
/// After this many pings in a row at which the run's clock has stood still, GDB is stuck.
const MOST_IDLE_PINGS: u32 = 3;
const STUCK: &str = "GDB holds the program's processes and reports no stop; use engine = ptrace";
const LOST_WAIT: &str = "qemu-user cannot be stopped while the program sleeps or waits, as that call would fail; set \
                         injectAt, or keep the window from initSignal to endSignal clear of the waits";
pub const CANNOT_INTERRUPT: &str = "the program did not stop when it was interrupted; start its emulator from \
                                    preExecScript, or set signalCmd to a command that sends it SIGINT";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Goal {
    Time(f64),
    /// Of `injectAt`, from 1.
    Hit(u64),
    End,
}

pub struct Run<'a> {
    engine: &'a Gdb,
    files: &'a Files<'a>,
    pub gdb: &'a mut Debugger,
    pub watch: Watch,
    pub deadline: f64,
    pub limits: Option<Limits>,
    /// How often it has passed `injectAt`, as of the last [`Goal::Hit`].
    pub hits: u64,
    place: Option<u64>,
    /// Breakpoints that only give a look at the program.
    lookouts: Vec<u64>,
    /// Breakpoints that end the run, with their functions.
    detections: Vec<(u64, String)>,
    /// Breakpoints that count as a goal.
    pauses: Vec<u64>,
    /// The seconds that do not count towards the deadline.
    excused: f64,
    /// GDB takes this signal for its own unless it is told otherwise.
    owes_trap: bool,
    /// By GDB, since the program was last resumed.
    was_interrupted: bool,
    /// Our last stop signal found the emulator asleep.
    has_lost_a_wait: bool,
    /// What `preExecScript` left in the background.
    _background: Option<Kept>,
}

impl<'a> Run<'a> {
    pub fn start(engine: &'a Gdb, files: &'a Files, gdb: &'a mut Debugger) -> Result<Self> {
        let script = engine.settings.pre_exec_script.as_ref();
        let background = script.map(|script| files.run_script("preExecScript", script)).transpose()?;
        gdb.launch(engine, files)?;
        let ours: Vec<i32> = background.iter().chain([&gdb.kept]).flat_map(Kept::descendants).collect();
        let local = Local::find(gdb.pid.unwrap_or(0), &ours);
        let mut run = Self {
            engine,
            files,
            gdb,
            watch: Watch::new(local),
            deadline: f64::INFINITY,
            limits: None,
            hits: 0,
            place: None,
            lookouts: vec![],
            detections: vec![],
            pauses: vec![],
            excused: 0.0,
            owes_trap: false,
            was_interrupted: false,
            has_lost_a_wait: false,
            _background: background,
        };
        let is_traced = local.is_some_and(|local| !local.is_emulator());
        run.order(if is_traced { "handle SIGINT nostop noprint pass" } else { "handle SIGINT stop print nopass" })?;
        run.order(if is_traced { "handle SIGSTOP stop print nopass" } else { "handle SIGSTOP nostop noprint pass" })?;
        files.empty_streams()?;
        if !is_traced {
            run.leave_loader()?;
        }
        let in_first_process = format!("-c \"$_inferior == {}\"", run.gdb.family.first);
        run.place =
            engine.place.as_ref().map(|place| run.break_at(&format!("{in_first_process} {place}"))).transpose()?;
        for function in engine.detected_functions() {
            let breakpoint = run.break_in(&function)?;
            run.detections.push((breakpoint, function));
        }
        if local.is_some() {
            // A process that has ended has no clock left to read.
            run.look_at("_exit")?;
        }
        Ok(run)
    }

    fn look_at(&mut self, function: &str) -> Result<u64> {
        self.break_in(function).inspect(|&number| self.lookouts.push(number))
    }

    /// From now on [`Self::advance`] also stops in these functions, and no longer in earlier ones.
    pub fn pause_at(&mut self, functions: &[&str]) -> Result<()> {
        for breakpoint in std::mem::take(&mut self.pauses) {
            self.gdb.mi.call(&format!("-break-delete {breakpoint}"))?;
        }
        self.pauses = functions.iter().map(|function| self.break_in(function)).collect::<Result<_>>()?;
        Ok(())
    }

    fn break_in(&mut self, function: &str) -> Result<u64> {
        self.break_at(&format!("--qualified --function {}", quote(function)))
    }

    /// Over a link, most of the loader's time is spent waiting for GDB to read the libraries' symbols.
    fn leave_loader(&mut self) -> Result<()> {
        let modules = Modules::new(&mut self.gdb.mi)?;
        let pc = self.gdb.mi.call("-stack-info-frame")?.fields.get("frame").and_then(|frame| frame.number("addr"));
        if let Some(entry) = modules.entry.filter(|_| pc.is_some_and(|pc| modules.is_in_loader(pc))) {
            let breakpoint = self.break_at(&format!("-t *{entry:#x}"))?;
            self.gdb.mi.call("-exec-continue")?;
            if self.gdb.stop(PATIENCE)? != Some(Stop::Breakpoint(breakpoint)) {
                return Err(Lost(format!("the program did not start: {}", self.files.stderr_tail())).into());
            }
        }
        Ok(())
    }

    fn break_at(&mut self, location: &str) -> Result<u64> {
        let reply = self.gdb.mi.call(&format!("-break-insert -f {location}"))?;
        let number = reply.fields.get("bkpt").and_then(|breakpoint| breakpoint.number("number"));
        Ok(number.ok_or_else(|| Lost("GDB set a breakpoint without a number".to_owned()))?)
    }

    fn order(&mut self, line: &str) -> Result<()> {
        self.gdb.mi.call(&format!("-interpreter-exec console {}", quote(line))).map(drop)
    }

    pub fn seconds(&self) -> f64 {
        self.watch.clock.seconds
    }

    /// Whether the stop has found a thread of the first process in a call that had to wait for us.
    pub fn is_in_call_on_file(&self) -> bool {
        let calls = self.watch.local.map(Local::current_calls).unwrap_or_default();
        calls.into_iter().any(|call| self.files.supervisor.serves(call))
    }

    pub fn calls_on_files(&self) -> u64 {
        self.files.supervisor.calls()
    }

    pub fn has_passed(&self, goal: Goal) -> bool {
        match goal {
            Goal::Time(moment) => moment <= self.seconds(),
            Goal::Hit(hit) => hit <= self.hits,
            Goal::End => false,
        }
    }

    /// Runs on to the goal and stops there, unless the run ends first.
    pub fn advance(&mut self, goal: Goal) -> Result<Option<Ending>> {
        if let Some(place) = self.place {
            self.gdb.mi.call(&match goal {
                Goal::Hit(hit) => format!("-break-after {place} {}", (hit - self.hits - 1).min(i32::MAX as u64)),
                _ => format!("-break-disable {place}"),
            })?;
        }
        let interrupt = self.watch.local.map_or("SIGINT", |local| local.stop_signal.as_str());
        loop {
            match self.next_stop(goal).or_else(|error| self.ending_behind(error))? {
                Stop::Ended(ending) => return self.note_end(&ending).map(|()| Some(ending)),
                Stop::ChildEnded(ending) => self.note_end(&ending)?,
                Stop::Breakpoint(number) if Some(number) == self.place => {
                    self.hits = self.count_hits()?;
                    return Ok(None);
                }
                Stop::Breakpoint(number) if self.pauses.contains(&number) => return Ok(None),
                Stop::Breakpoint(number) => {
                    if let Some((_, function)) = self.detections.iter().find(|(breakpoint, _)| *breakpoint == number) {
                        return Ok(Some(Ending::Detected(function.clone())));
                    }
                }
                // Stubs differ in how they report an interrupt.
                Stop::Signal { name, .. }
                    if name == interrupt || name == "0" || (name == "SIGTRAP" && self.was_interrupted) =>
                {
                    ensure!(!self.has_lost_a_wait || self.excess().is_some(), OutOfSight(LOST_WAIT.to_owned()));
                    if self.excess().is_none() && self.time_to(goal) < PRECISION {
                        return self.gdb.select_eldest().map(|()| None);
                    }
                }
                Stop::Signal { name, thread } => self.note_signal(name, thread)?,
                Stop::Vfork | Stop::Exec | Stop::Other => {}
            }
            // A program can be stopped so often that it is never seen running.
            if self.is_overdue() && self.is_reporting()? {
                self.excused = self.seconds();
            }
            if let Some(ending) = self.excess() {
                return Ok(Some(ending));
            }
        }
    }

    /// GDB resumes threads one by one, and fails if the first has ended the process meanwhile. Losing those runs would
    /// lose crashes above all.
    fn ending_behind(&mut self, error: anyhow::Error) -> Result<Stop> {
        if !error.to_string().contains("No such process") {
            return Err(error);
        }
        match self.gdb.stop(INTERRUPT_PATIENCE)? {
            Some(stop @ (Stop::Ended(_) | Stop::ChildEnded(_))) => Ok(stop),
            _ => Err(error),
        }
    }

    pub fn count_hits(&mut self) -> Result<u64> {
        let table = self.gdb.mi.call("-break-list")?.fields;
        let mut breakpoints = table.get("BreakpointTable").into_iter().flat_map(|table| table.list("body"));
        let place = breakpoints.find(|breakpoint| breakpoint.number("number") == self.place);
        Ok(place.and_then(|breakpoint| breakpoint.number("times")).unwrap_or(0))
    }

    fn time_to(&self, goal: Goal) -> f64 {
        if let Goal::Time(moment) = goal { moment - self.seconds() } else { f64::INFINITY }
    }

    /// How long the program runs between two looks at it.
    fn tick(&self) -> Duration {
        Duration::from_secs_f64((self.seconds() / 16.0).clamp(0.002, 0.01))
    }

    /// Resumes the program, and interrupts it at its goal or a limit.
    fn next_stop(&mut self, goal: Goal) -> Result<Stop> {
        self.watch.resume();
        self.was_interrupted = false;
        self.has_lost_a_wait = false;
        if std::mem::take(&mut self.owes_trap) {
            self.order("signal SIGTRAP&")?;
        } else if self.watch.local.is_some() {
            // The program may take GDB's core, and be past an early moment by the time that GDB answers.
            self.gdb.mi.send("-exec-continue")?;
        } else {
            self.gdb.mi.call("-exec-continue")?;
        }
        let mut pinged = Instant::now();
        let mut same_core = None;
        let mut idle_pings = 0;
        let mut last_progress = f64::NAN;
        let stop = loop {
            let left = self.time_to(goal);
            let tick = self.tick();
            if (left < PRECISION && self.watch.can_be_interrupted()) || self.excess().is_some() {
                break self.interrupt()?;
            }
            if let Some(local) = self.watch.local.filter(|_| left < APPROACH) {
                same_core.get_or_insert_with(SameCore::new).iter().for_each(|core| core.follow(local));
            }
            if let Some(stop) = self.gdb.stop(Duration::from_secs_f64(left.clamp(PRECISION, tick.as_secs_f64())))? {
                break stop;
            }
            self.watch.is_being_resumed = self.gdb.mi.is_busy();
            self.watch.sample(true, tick);
            if pinged.elapsed() > PING_EVERY {
                self.files.check()?;
                self.gdb.mi.ping()?;
                pinged = Instant::now();
                let progress = self.seconds() + self.watch.clock.disk_seconds;
                let is_idle = std::mem::replace(&mut last_progress, progress) == progress && !self.watch.waits_for_us;
                idle_pings = if is_idle && self.gdb.family.has_forked { idle_pings + 1 } else { 0 };
                ensure!(idle_pings < MOST_IDLE_PINGS, Lost(STUCK.to_owned()));
            }
        };
        self.watch.sample(false, self.tick());
        Ok(stop)
    }

    fn interrupt(&mut self) -> Result<Stop> {
        if let Some(stop) = self.gdb.stop(Duration::ZERO)? {
            return Ok(stop);
        }
        let signal_command = self.engine.settings.gdb.signal_command.as_deref();
        if let Some(local) = self.watch.local {
            self.has_lost_a_wait = local.would_lose_a_wait();
            let _ = kill(local.pid, local.stop_signal);
        } else if let Some(script) = signal_command.filter(|_| self.engine.ignores_interrupts.get().is_some()) {
            self.files.run_script("signalCmd", script)?;
        } else {
            self.was_interrupted = true;
            let _ = self.gdb.mi.attempt("-exec-interrupt")?;
            if signal_command.is_some() {
                if let Some(stop) = self.gdb.stop(INTERRUPT_PATIENCE)? {
                    return Ok(stop);
                }
                self.engine.ignores_interrupts.get_or_init(|| ());
                return self.interrupt();
            }
        }
        match self.gdb.stop(PATIENCE)? {
            Some(stop) => Ok(stop),
            None => self.gdb.mi.ping().and(Err(Lost(CANNOT_INTERRUPT.to_owned()).into())),
        }
    }

    fn is_overdue(&self) -> bool {
        self.seconds() - self.excused > self.deadline
    }

    fn excess(&self) -> Option<Ending> {
        let usage = self.watch.usage;
        let clock = &self.watch.clock;
        if self.is_overdue() || clock.disk_seconds > self.deadline + 60.0 {
            return Some(Ending::Hung(format!("it ran past the deadline of {:.3} s", self.deadline)));
        }
        let limits = self.limits?;
        (self.written_bytes() > limits.written_bytes)
            .then(|| limits.wrote_too_much())
            .or_else(|| limits.check_memory(usage.memory_bytes))
            .or_else(|| limits.check_threads(usage.threads))
    }

    pub fn written_bytes(&self) -> u64 {
        self.files.streamed_bytes().max(self.watch.usage.written_bytes)
    }

    /// Leaves no process of the run.
    pub fn end(mut self) -> Result<()> {
        let detections = self.detections.iter().map(|(breakpoint, _)| breakpoint);
        for breakpoint in self.place.iter().chain(&self.lookouts).chain(&self.pauses).chain(detections) {
            self.gdb.mi.call(&format!("-break-delete {breakpoint}"))?;
        }
        self.order("set language auto")?;
        self.gdb.end_run(self.engine.init.reconnects && self.engine.init.link().is_some())
    }
}
