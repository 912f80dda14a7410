//! One run of the program, taken from stop to stop.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use nix::{sys::signal::kill, unistd::Pid};

use super::{
    breakpoints::{self, Breakpoints, Purpose},
    calls::Calls,
    debugger::{Debugger, PATIENCE, Stop},
    endings::{self, Ended},
    frames,
    local::{Local, SameCore},
    meter::Meter,
    modules::Modules,
    outside,
    signals::{Arrival, Disposition, Passed},
    thread::Thread,
};
use crate::{
    child::ProcessTree,
    engine::{
        OutsideTrouble,
        disk_wait::DiskWait,
        gdb::{files::Files, setup::Setup},
        limits::Limits,
        sanitizers::{self, LONGEST_REPORT, REPORT_FRAMES},
    },
    mi::Lost,
    outcome::Ending,
    sampling::Moment,
    site::OutOfSight,
};

/// How close to a moment counts as there.
const PRECISION: f64 = 50e-6;
/// Longer than a scheduler tick.
const APPROACH: f64 = 0.012;
/// How long GDB's own interrupt may take before `signalCmd` is tried.
const INTERRUPT_PATIENCE: Duration = Duration::from_secs(2);
const WAKE_EVERY: Duration = Duration::from_millis(100);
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

impl From<Moment> for Goal {
    fn from(moment: Moment) -> Self {
        match moment {
            Moment::Time(seconds) => Self::Time(seconds),
            Moment::Hit(hit) => Self::Hit(hit),
        }
    }
}

pub struct Run<'a> {
    setup: &'a Setup,
    files: &'a Files<'a>,
    pub gdb: &'a mut Debugger,
    pub meter: Meter,
    pub deadline: f64,
    pub limits: Option<Limits>,
    /// How often it has passed `injectAt`, as of the last [`Goal::Hit`].
    pub hits: u64,
    breakpoints: Breakpoints,
    pub calls: Calls,
    passed: Passed,
    /// A server stops all threads at each breakpoint, so GDB must not go on from one unseen.
    reports_each_breakpoint: bool,
    /// At most this much of the run's time went into waits that then began again.
    repeated_seconds: f64,
    /// The seconds that do not count towards the deadline.
    uncounted_seconds: f64,
    disk: DiskWait,
    /// GDB takes this signal for its own unless it is told otherwise.
    has_pending_trap: bool,
    /// By GDB, since the program was last resumed.
    was_interrupted: bool,
    /// Our last stop signal found the emulator asleep.
    has_lost_a_wait: bool,
    /// What `preExecScript` left in the background.
    background: Option<ProcessTree>,
}

impl<'a> Run<'a> {
    pub fn start(setup: &'a Setup, files: &'a Files, gdb: &'a mut Debugger) -> Result<Self> {
        let script = setup.settings.pre_exec_script.as_ref();
        let background = script.map(|script| files.run_script("preExecScript", script)).transpose()?;
        gdb.launch(setup, files)?;
        let ours: Vec<i32> = background.iter().chain([&gdb.tree]).flat_map(ProcessTree::descendants).collect();
        let local = Local::find(gdb.pid.unwrap_or(0), &ours);
        let is_emulated = local.is_some_and(Local::is_emulator);
        let is_traced = local.is_some() && !is_emulated;
        gdb.helpers = gdb.tree.descendants().into_iter().map(Pid::from_raw).collect();
        gdb.helpers.retain(|helper| local.is_none_or(|local| local.pid != *helper));
        gdb.helpers.extend(local.filter(|_| is_emulated).map(|local| local.pid));
        let calls = Calls::new(gdb, is_traced, is_emulated)?;
        if (is_traced || calls.can_repair()) && !std::mem::replace(&mut gdb.reports_signals, true) {
            gdb.console("handle all stop print")?;
        }
        let reports_each_breakpoint = setup.init.link().is_some() && !is_emulated && setup.observed.has_threads();
        let mut run = Self {
            calls,
            passed: Passed::default(),
            reports_each_breakpoint,
            repeated_seconds: 0.0,
            setup,
            files,
            gdb,
            meter: Meter::new(local),
            deadline: f64::INFINITY,
            limits: None,
            hits: 0,
            breakpoints: Breakpoints::default(),
            uncounted_seconds: 0.0,
            disk: DiskWait::default(),
            has_pending_trap: false,
            was_interrupted: false,
            has_lost_a_wait: false,
            background,
        };
        run.gdb.console(if is_traced { "handle SIGINT stop print pass" } else { "handle SIGINT stop print nopass" })?;
        run.gdb.console(if is_traced {
            "handle SIGSTOP stop print nopass"
        } else {
            "handle SIGSTOP nostop noprint pass"
        })?;
        files.empty_streams()?;
        if !is_traced {
            run.leave_loader()?;
        }
        if reports_each_breakpoint {
            run.gdb.console("set stop-on-solib-events 1")?;
        }
        let mi = &mut run.gdb.mi;
        if let Some(place) = &setup.place {
            let in_first_process = format!("-c \"$_inferior == {}\" {place}", run.gdb.inferiors.first);
            run.breakpoints.add(mi, &in_first_process, Purpose::Place)?;
        }
        if reports_each_breakpoint {
            run.breakpoints.report_each_hit(mi)?;
        }
        for function in setup.observed.detected_functions() {
            run.breakpoints.add_in(mi, &function, Purpose::Detection(function.clone()))?;
        }
        if local.is_some() {
            // A process that has ended has no clock left to read.
            run.breakpoints.add_in(mi, "_exit", Purpose::Exit)?;
        }
        Ok(run)
    }

    /// From now on [`Self::advance`] also stops in these functions, and no longer in earlier ones.
    pub fn pause_at(&mut self, functions: &[&str]) -> Result<()> {
        self.breakpoints.remove(&mut self.gdb.mi, |purpose| *purpose == Purpose::Pause)?;
        functions.iter().try_for_each(|function| self.breakpoints.add_in(&mut self.gdb.mi, function, Purpose::Pause))
    }

    /// Over a link, most of the loader's time is spent waiting for GDB to read the libraries' symbols.
    fn leave_loader(&mut self) -> Result<()> {
        let modules = Modules::new(&mut self.gdb.mi)?;
        let pc = self.gdb.mi.call("-stack-info-frame")?.fields.get("frame").and_then(|frame| frame.number("addr"));
        if let Some(entry) = modules.entry.filter(|_| pc.is_some_and(|pc| modules.is_in_loader(pc))) {
            let breakpoint = breakpoints::insert(&mut self.gdb.mi, &format!("-t *{entry:#x}"))?;
            self.gdb.mi.call("-exec-continue")?;
            if self.gdb.stop(PATIENCE)? != Some(Stop::Breakpoint(breakpoint)) {
                return Err(Lost(format!("the program did not start: {}", self.files.stderr_tail())).into());
            }
        }
        Ok(())
    }

    /// By GDB or a gdbserver on this machine. Then SIGSTOP stops it, and each signal's sender is known.
    pub fn is_traced_here(&self) -> bool {
        self.meter.local.is_some_and(|local| !local.is_emulator())
    }

    pub fn seconds(&self) -> f64 {
        self.meter.clock.seconds
    }

    /// Whether the stop has found a thread of the first process in a call that had to wait for us.
    pub fn is_in_call_on_file(&self) -> bool {
        let calls = self.meter.local.map(Local::current_calls).unwrap_or_default();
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
        self.skip_hits(goal)?;
        let interrupt = self.stop_signal();
        loop {
            let resumed_at = self.seconds();
            let stop = self.next_stop(goal).or_else(|error| self.gdb.ending_behind(error))?;
            if !matches!(stop, Stop::Ended(_)) {
                self.undo_stop(&stop, goal)?;
                self.repeated_seconds += if self.calls.restarts_a_wait { self.seconds() - resumed_at } else { 0.0 };
            }
            match stop {
                Stop::Ended(ending) => return endings::note_end(self.gdb, &ending).map(|()| Some(ending)),
                Stop::ChildEnded(ending) => endings::note_end(self.gdb, &ending)?,
                Stop::Breakpoint(number) => match self.breakpoints.purpose(number) {
                    Some(Purpose::Place | Purpose::Return(..)) => {
                        self.hits = self.breakpoints.note_hit(&mut self.gdb.mi)?;
                        if self.has_passed(goal) {
                            return Ok(None);
                        }
                        self.skip_hits(goal)?;
                    }
                    Some(Purpose::Pause) => return Ok(None),
                    Some(Purpose::Detection(function)) => return Ok(Some(Ending::Detected(function.clone()))),
                    Some(Purpose::Exit) | None => {}
                },
                // Stubs differ in how they report an interrupt.
                Stop::Signal { name, .. }
                    if name == interrupt || name == "0" || (name == "SIGTRAP" && self.was_interrupted) =>
                {
                    ensure!(!self.has_lost_a_wait || self.excess().is_some(), OutOfSight(LOST_WAIT.to_owned()));
                    if self.excess().is_none() && self.time_to(goal) < PRECISION {
                        return self.gdb.select_oldest().map(|()| None);
                    }
                }
                Stop::Signal { name, thread } => {
                    self.has_pending_trap = name == "SIGTRAP";
                    endings::note_signal(self.gdb, name, thread, self.meter.clock.seconds)?;
                }
                Stop::Vfork | Stop::Exec | Stop::Other => {}
            }
            // A program can be stopped so often that it is never seen running.
            if self.is_overdue() && self.is_reporting()? {
                self.uncounted_seconds = self.seconds();
            }
            if let Some(ending) = self.excess() {
                return Ok(Some(ending));
            }
        }
    }

    fn skip_hits(&mut self, goal: Goal) -> Result<()> {
        let skipped = match goal {
            Goal::Hit(hit) => Some(hit - self.hits - 1),
            _ => None,
        };
        self.breakpoints.skip_hits(&mut self.gdb.mi, skipped)
    }

    /// Sees to it that the program will go on as if it had not stopped.
    fn undo_stop(&mut self, stop: &Stop, goal: Goal) -> Result<()> {
        let &Stop::Signal { ref name, thread } = stop else { return self.calls.examine(self.gdb, None) };
        let pid = self.gdb.inferiors.pid_of(thread);
        let thread = Thread(thread);
        let arrival = if self.gdb.reports_signals { Arrival::of(&mut self.gdb.mi, thread, pid)? } else { None };
        if let Some((sender, local)) = arrival.and_then(|arrival| arrival.sender).zip(self.meter.local)
            && !self.meter.has_had(sender)
            && outside::is_stranger(name, sender, local, self.gdb, self.background.as_ref())
        {
            bail!(OutsideTrouble(format!("the run got {name} from process {sender}, which is not part of it")));
        }
        let disposition = arrival.map(|arrival| arrival.disposition);
        // GDB keeps our own signal from the program.
        let is_handled = disposition == Some(Disposition::Handled) && name != self.stop_signal();
        if let Some(place) = self.setup.place.as_ref().filter(|_| is_handled && matches!(goal, Goal::Hit(_))) {
            self.breakpoints.expect_return(&mut self.gdb.mi, thread, place)?;
        }
        self.calls.examine(self.gdb, is_handled.then_some(thread))?;
        let is_ignored = disposition == Some(Disposition::Ignored) && name != self.stop_signal();
        if is_ignored {
            // With a signal to deliver, GDB would hit the breakpoint that the thread stands at again.
            self.gdb.console("queue-signal 0")?;
        }
        if !(self.gdb.reports_signals && self.passed.note(&mut self.gdb.mi, name, disposition)?) {
            return Ok(());
        }
        // GDB counts a hit again when it returns from the handler of such a signal, but does not report it again.
        self.breakpoints.report_each_hit(&mut self.gdb.mi)?;
        ensure!(
            !(is_ignored && self.repeated_seconds > 0.0),
            OutOfSight(format!(
                "the program keeps getting {name}, which it ignores, but which breaks off its waits under GDB; use \
                 engine = ptrace"
            ))
        );
        Ok(())
    }

    fn stop_signal(&self) -> &'static str {
        self.meter.local.map_or("SIGINT", |local| local.stop_signal.as_str())
    }

    /// Lets the run end. Its fault came at this time.
    pub fn finish(&mut self, fault_seconds: f64) -> Result<Ended> {
        let ending = self.advance(Goal::End)?.unwrap_or_else(|| Ending::Broken("GDB stopped the program".to_owned()));
        let mut ended = self.conclude(ending, fault_seconds)?;
        if !ended.processes.failed_exits.is_empty() {
            ended.processes.injected_program = Some(endings::program_of(self.gdb, self.gdb.inferiors.first)?);
        }
        Ok(ended)
    }

    /// For the ending that [`Self::advance`] gave.
    pub fn conclude(&mut self, ending: Ending, fault_seconds: f64) -> Result<Ended> {
        if matches!(ending, Ending::Exited(_)) && self.meter.local.is_some() {
            endings::note_late_deaths(self.gdb, self.meter.clock.seconds)?;
        }
        endings::collect(self.gdb, ending, fault_seconds)
    }

    pub fn count_hits(&mut self) -> Result<u64> {
        self.breakpoints.count_hits(&mut self.gdb.mi)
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
        let own_command = self.calls.prepare_resumption(&mut self.gdb.mi, !self.has_pending_trap)?;
        self.meter.resume();
        self.was_interrupted = false;
        self.has_lost_a_wait = false;
        if std::mem::take(&mut self.has_pending_trap) {
            self.gdb.console("signal SIGTRAP&")?;
        } else if self.meter.local.is_some() {
            // The program may take GDB's core, and be past an early moment by the time that GDB answers.
            self.gdb.mi.send(own_command.as_deref().unwrap_or("-exec-continue"))?;
        } else {
            self.gdb.mi.call("-exec-continue")?;
        }
        let mut pinged = Instant::now();
        let mut woken = pinged;
        let mut same_core = None;
        let mut idle_pings = 0;
        let mut last_progress = f64::NAN;
        let stop = loop {
            let left = self.time_to(goal);
            let tick = self.tick();
            if (left < PRECISION && self.meter.can_be_interrupted()) || self.excess().is_some() {
                break self.interrupt()?;
            }
            if let Some(local) = self.meter.local.filter(|_| left < APPROACH) {
                same_core.get_or_insert_with(SameCore::new).iter().for_each(|core| core.follow(local));
            }
            if let Some(stop) = self.gdb.stop(Duration::from_secs_f64(left.clamp(PRECISION, tick.as_secs_f64())))? {
                break stop;
            }
            self.meter.is_being_resumed = self.gdb.mi.is_busy();
            self.meter.sample(true, tick);
            outside::check_suspension(&self.gdb.helpers)?;
            self.disk.look(&self.meter.clock, self.deadline);
            ensure!(!self.disk.has_stalled, OutsideTrouble("the run waited for a stalled disk".to_owned()));
            if self.gdb.inferiors.has_forked && woken.elapsed() > WAKE_EVERY {
                self.meter.local.inspect(|local| local.wake_tracer(&self.gdb.helpers));
                woken = Instant::now();
            }
            if pinged.elapsed() > PING_EVERY {
                self.files.check()?;
                self.gdb.mi.ping()?;
                pinged = Instant::now();
                let progress = self.seconds() + self.meter.clock.disk_seconds;
                let is_idle = std::mem::replace(&mut last_progress, progress) == progress && !self.meter.waits_for_us;
                idle_pings = if is_idle && self.gdb.inferiors.has_forked { idle_pings + 1 } else { 0 };
                ensure!(idle_pings < MOST_IDLE_PINGS, Lost(STUCK.to_owned()));
            }
        };
        self.meter.sample(false, self.tick());
        Ok(stop)
    }

    fn interrupt(&mut self) -> Result<Stop> {
        if let Some(stop) = self.gdb.stop(Duration::ZERO)? {
            return Ok(stop);
        }
        let signal_command = self.setup.settings.gdb.signal_command.as_deref();
        if let Some(local) = self.meter.local {
            self.has_lost_a_wait = local.would_lose_a_wait();
            self.meter.is_being_stopped = !local.is_emulator();
            let _ = kill(local.pid, local.stop_signal);
        } else if let Some(script) = signal_command.filter(|_| self.setup.ignores_interrupts.get().is_some()) {
            self.files.run_script("signalCmd", script)?;
        } else {
            self.was_interrupted = true;
            let _ = self.gdb.mi.attempt("-exec-interrupt")?;
            if signal_command.is_some() {
                if let Some(stop) = self.gdb.stop(INTERRUPT_PATIENCE)? {
                    return Ok(stop);
                }
                self.setup.ignores_interrupts.get_or_init(|| ());
                return self.interrupt();
            }
        }
        match self.gdb.stop(PATIENCE)? {
            Some(stop) => Ok(stop),
            None => self.gdb.mi.ping().and(Err(Lost(CANNOT_INTERRUPT.to_owned()).into())),
        }
    }

    fn is_overdue(&self) -> bool {
        self.seconds() - self.uncounted_seconds - self.repeated_seconds.min(self.deadline) > self.deadline
    }

    /// A run that is writing a sanitizer's report at its deadline is no hang.
    fn is_reporting(&mut self) -> Result<bool> {
        if !self.setup.observed.sanitizers.are_present() || self.seconds() > self.deadline + LONGEST_REPORT {
            return Ok(false);
        }
        let listed = self.gdb.mi.call("-thread-info")?.fields;
        for thread in listed.list("threads").iter().filter_map(|thread| thread.number("id")) {
            let frames = frames::list(&mut self.gdb.mi, thread, REPORT_FRAMES, None)?;
            if frames.iter().filter_map(|frame| frame.function.as_deref()).any(sanitizers::reports) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn excess(&self) -> Option<Ending> {
        let usage = self.meter.usage;
        if self.is_overdue() {
            return Some(Ending::Hung(format!("it ran past the deadline of {:.3} s", self.deadline)));
        }
        let limits = self.limits?;
        (self.written_bytes() > limits.written_bytes)
            .then(|| limits.wrote_too_much())
            .or_else(|| limits.check_memory(usage.memory_bytes))
            .or_else(|| limits.check_threads(usage.threads))
    }

    pub fn written_bytes(&self) -> u64 {
        self.files.streamed_bytes().max(self.meter.usage.written_bytes)
    }

    /// Leaves no process of the run.
    pub fn end(mut self) -> Result<()> {
        self.breakpoints.remove(&mut self.gdb.mi, |_| true)?;
        self.passed.stop_again(&mut self.gdb.mi)?;
        if self.reports_each_breakpoint {
            self.gdb.console("set stop-on-solib-events 0")?;
        }
        self.gdb.console("set language auto")?;
        self.gdb.end_run(self.setup.init.reconnects && self.setup.init.link().is_some())
    }
}
