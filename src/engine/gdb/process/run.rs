//! One run of the program: its start, its state and its end.

use anyhow::Result;
use nix::unistd::Pid;

use super::{
    breakpoints::{self, Breakpoints, Purpose},
    calls::Calls,
    debugger::{Debugger, PATIENCE, Stop},
    endings::{self, Ended},
    local::Local,
    meter::Meter,
    modules::Modules,
    signals::Passed,
    walk::Walk,
};
use crate::{
    child::ProcessTree,
    engine::{
        disk_wait::DiskWait,
        gdb::{files::Files, places::Location, setup::Setup},
        limits::Limits,
    },
    mi::Lost,
    outcome::Ending,
    sampling::Moment,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Goal {
    Time(f64),
    /// Of `injectAt` or in a sweep, from 1.
    Hit(u64),
    /// Into a sweep's code, or to where more of that may have been loaded.
    Entry,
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
    pub setup: &'a Setup,
    pub(super) files: &'a Files<'a>,
    pub gdb: &'a mut Debugger,
    pub meter: Meter,
    pub deadline: f64,
    pub limits: Option<Limits>,
    /// As of the last [`Goal::Hit`].
    pub hits: u64,
    /// Where hits are counted, until the file that has it is loaded.
    pub(super) awaited_place: Option<Location>,
    pub(super) walk: Walk,
    /// GDB stops when a library comes or goes.
    reports_libraries: bool,
    /// The last stop's signal is yet to be delivered.
    pub has_pending_signal: bool,
    pub(super) breakpoints: Breakpoints,
    pub calls: Calls,
    pub(super) passed: Passed,
    /// A server stops all threads at each breakpoint, and an emulator fails to, so GDB must not go on from one unseen.
    reports_each_breakpoint: bool,
    /// At most this much of the run's time went into waits that then began again.
    pub(super) repeated_seconds: f64,
    /// The seconds that do not count towards the deadline.
    pub(super) uncounted_seconds: f64,
    pub(super) disk: DiskWait,
    /// GDB takes this signal for its own unless it is told otherwise.
    pub(super) has_pending_trap: bool,
    /// By GDB, since the program was last resumed.
    pub(super) was_interrupted: bool,
    /// Our last stop signal found the emulator asleep.
    pub(super) has_lost_a_wait: bool,
    /// What `preExecScript` left in the background.
    pub(super) background: Option<ProcessTree>,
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
        let may_have_threads = setup.observed.has_threads() || is_emulated && !setup.observed.is_complete();
        let reports_each_breakpoint = setup.init.link().is_some() && may_have_threads;
        let meter = Meter::new(local, gdb.inferiors.threads().len());
        let mut run = Self {
            calls,
            passed: Passed::default(),
            reports_each_breakpoint,
            repeated_seconds: 0.0,
            setup,
            files,
            gdb,
            meter,
            deadline: f64::INFINITY,
            limits: None,
            hits: 0,
            awaited_place: setup.place.clone(),
            walk: Walk::default(),
            reports_libraries: false,
            has_pending_signal: false,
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
        // A library's constructor may run a sweep's code.
        if !is_traced && !setup.settings.is_sweep {
            run.leave_loader()?;
        }
        if reports_each_breakpoint && !is_emulated {
            run.report_libraries()?;
        }
        if setup.goes_by_instruction() {
            run.gdb.console("set scheduler-locking step")?;
        }
        run.find_place()?;
        let mi = &mut run.gdb.mi;
        for function in setup.observed.detected_functions() {
            run.breakpoints.add_in(mi, &function, Purpose::Detection(function.clone()))?;
        }
        if local.is_some() {
            // A process that has ended has no clock left to read.
            run.breakpoints.add_in(mi, "_exit", Purpose::Exit)?;
        }
        Ok(run)
    }

    pub(super) fn report_libraries(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.reports_libraries, true) {
            return Ok(());
        }
        self.gdb.console("set stop-on-solib-events 1")
    }

    /// Sets the breakpoint that counts hits, now or once its library has been loaded.
    pub(super) fn find_place(&mut self) -> Result<()> {
        let Some(place) = &self.awaited_place else { return Ok(()) };
        let mi = &mut self.gdb.mi;
        let location = match place {
            Location::Named(location) => Some(location.clone()),
            Location::Exact(exact) => exact.address(&Modules::new(mi)?.files())?.map(|at| format!("*{at:#x}")),
        };
        let Some(location) = location else { return self.report_libraries() };
        self.awaited_place = None;
        self.breakpoints.add_place(mi, location, self.gdb.inferiors.first)?;
        if self.reports_each_breakpoint || self.passed.has_any() {
            self.breakpoints.report_each_hit(mi)?;
        }
        Ok(())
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

    pub fn cpu_seconds(&self) -> Option<f64> {
        self.meter.local.map(|_| self.meter.clock.cpu_seconds)
    }

    /// Whether the stop has found a thread of the first process in a call that had to wait for us.
    pub fn is_in_call_on_file(&self) -> bool {
        let calls = self.meter.local.map(Local::current_calls).unwrap_or_default();
        calls.into_iter().any(|call| self.files.supervisor.serves(call))
    }

    pub fn calls_on_files(&self) -> u64 {
        self.files.supervisor.calls()
    }

    /// Where it is stopped.
    pub fn moment(&self) -> Moment {
        if self.setup.settings.counts_hits() { Moment::Hit(self.hits) } else { Moment::Time(self.seconds()) }
    }

    pub fn has_passed(&self, goal: Goal) -> bool {
        match goal {
            Goal::Time(moment) => moment <= self.seconds(),
            Goal::Hit(hit) => hit <= self.hits,
            Goal::Entry | Goal::End => false,
        }
    }

    /// For the ending that [`Self::advance`] gave.
    pub fn conclude(&mut self, ending: Ending, fault_seconds: f64) -> Result<Ended> {
        if matches!(ending, Ending::Exited(_)) && self.meter.local.is_some() {
            endings::note_late_deaths(self.gdb, self.meter.clock.seconds)?;
        }
        endings::collect(self.gdb, ending, fault_seconds)
    }

    pub fn count_hits(&mut self) -> Result<u64> {
        if self.setup.settings.is_sweep { Ok(self.hits) } else { self.breakpoints.count_hits(&mut self.gdb.mi) }
    }

    pub fn written_bytes(&self) -> u64 {
        self.files.streamed_bytes().max(self.meter.usage.written_bytes)
    }

    /// Leaves no process of the run.
    pub fn end(mut self) -> Result<()> {
        self.breakpoints.remove(&mut self.gdb.mi, |_| true)?;
        self.passed.stop_again(&mut self.gdb.mi)?;
        if self.reports_libraries {
            self.gdb.console("set stop-on-solib-events 0")?;
        }
        self.gdb.console("set language auto")?;
        self.gdb.end_run(self.setup.init.reconnects && self.setup.init.link().is_some())
    }
}
