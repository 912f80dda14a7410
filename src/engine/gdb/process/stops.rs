//! Takes a run from stop to stop, without steps.

use anyhow::{Result, bail, ensure};

use super::{
    breakpoints::Purpose,
    debugger::Stop,
    endings, outside,
    run::{Goal, Run},
    running::PRECISION,
    signals::{Arrival, Disposition},
    thread::Thread,
};
use crate::{
    engine::{OutsideTrouble, gdb::places::Location},
    outcome::Ending,
    site::OutOfSight,
};

const LOST_WAIT: &str = "qemu-user cannot be stopped while the program sleeps or waits, as that call would fail; set \
                         injectAt, or keep the window from initSignal to endSignal clear of the waits";
const OTHER_PROGRAM: &str = "the program starts another one, into which GDB would put its breakpoints at addresses too; \
                             use engine = ptrace, or carolfi run with a function or a line in injectAt";

impl Run<'_> {
    /// Stops at the goal, unless the run ends first. Hits are those of the one breakpoint that counts them.
    pub(super) fn run_to(&mut self, goal: Goal) -> Result<Option<Ending>> {
        self.skip_hits(goal)?;
        if goal != Goal::End {
            self.check_stop_has_held()?;
        }
        let interrupt = self.stop_signal();
        loop {
            let resumed_at = self.seconds();
            let stop = self.next_stop(goal).or_else(|error| self.gdb.ending_behind(error))?;
            if !matches!(stop, Stop::Ended(_)) {
                self.undo_stop(&stop, goal)?;
                self.repeated_seconds += if self.calls.restarts_a_wait { self.seconds() - resumed_at } else { 0.0 };
            }
            self.check_addresses_hold()?;
            match stop {
                Stop::Ended(ending) => {
                    self.gdb.is_spoilt |= matches!((&ending, goal), (Ending::Signalled(_), Goal::Hit(_) | Goal::Entry));
                    return endings::note_end(self.gdb, &ending).map(|()| Some(ending));
                }
                Stop::ChildEnded(ending) => endings::note_end(self.gdb, &ending)?,
                Stop::Breakpoint(number) => match self.breakpoints.purpose(number) {
                    Some(Purpose::Place | Purpose::Return(..)) => {
                        self.hits = self.breakpoints.note_hit(&mut self.gdb.mi)?;
                        if self.has_passed(goal) {
                            return Ok(None);
                        }
                        self.skip_hits(goal)?;
                        self.check_stop_has_held()?;
                    }
                    Some(Purpose::Pause | Purpose::Entry(_)) => return Ok(None),
                    Some(Purpose::Detection(function)) => return Ok(Some(Ending::Detected(function.clone()))),
                    // GDB names only one of the breakpoints at an address.
                    Some(Purpose::Exit) if goal == Goal::Entry && self.has_first_stopped() => return Ok(None),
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
                Stop::Library if !self.has_first_stopped() => {}
                Stop::Library if goal == Goal::Entry => return Ok(None),
                Stop::Library if self.awaited_place.is_some() => {
                    self.find_place()?;
                    self.skip_hits(goal)?;
                }
                Stop::Library | Stop::Vfork | Stop::Exec | Stop::Other => {}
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

    fn has_first_stopped(&self) -> bool {
        let inferiors = &self.gdb.inferiors;
        self.gdb.stopped_thread.is_none_or(|thread| inferiors.process_of(thread) == inferiors.first)
    }

    /// GDB puts a breakpoint at an address into every program of the run, where it may lie inside an instruction.
    fn check_addresses_hold(&mut self) -> Result<()> {
        let has_addresses = self.setup.settings.is_sweep || matches!(self.setup.place, Some(Location::Exact(_)));
        if has_addresses && self.gdb.inferiors.has_forked && !self.setup.observed.is_complete() {
            self.gdb.executable_of(self.gdb.inferiors.first)?;
            ensure!(self.gdb.executables.len() <= 1, OTHER_PROGRAM);
        }
        Ok(())
    }

    fn skip_hits(&mut self, goal: Goal) -> Result<()> {
        let skipped = match goal {
            Goal::Hit(hit) => Some(hit - self.hits - 1),
            _ => None,
        };
        self.breakpoints.skip_hits(&mut self.gdb.mi, skipped)
    }

    /// Sees to it that the program will go on as if it had not stopped.
    pub(super) fn undo_stop(&mut self, stop: &Stop, goal: Goal) -> Result<()> {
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
        if is_handled && matches!(goal, Goal::Hit(_)) {
            self.breakpoints.expect_return(&mut self.gdb.mi, thread)?;
        }
        self.calls.examine(self.gdb, is_handled.then_some(thread))?;
        let is_ignored = disposition == Some(Disposition::Ignored) && name != self.stop_signal();
        self.has_pending_signal = !is_ignored && name != self.stop_signal();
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

    pub(super) fn stop_signal(&self) -> &'static str {
        self.meter.local.map_or("SIGINT", |local| local.stop_signal.as_str())
    }
}
