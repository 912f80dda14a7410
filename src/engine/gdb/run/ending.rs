//! How a run and each of its processes end.

use std::path::Path;

use anyhow::Result;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{Goal, Run};
use crate::{
    engine::{
        gdb::{
            debugger::{PATIENCE, Stop},
            view,
        },
        sanitizers::{self, LONGEST_REPORT, REPORT_FRAMES},
    },
    mi::Lost,
    outcome::{Crash, Death, Ending, FailedExit, Processes},
    site,
};

const CRASH_FRAMES: usize = 16;

/// As in [`Remains`](crate::judge::Remains).
pub struct Ended {
    pub ending: Ending,
    pub processes: Processes,
}

impl Run<'_> {
    /// Lets the run end. Its fault came at this time.
    pub fn finish(&mut self, fault_seconds: f64) -> Result<Ended> {
        let ending = self.advance(Goal::End)?.unwrap_or_else(|| Ending::Broken("GDB stopped the program".to_owned()));
        let mut ended = self.conclude(ending, fault_seconds)?;
        if !ended.processes.failed_exits.is_empty() {
            ended.processes.struck = Some(self.program_of(self.gdb.family.first)?);
        }
        Ok(ended)
    }

    /// For the ending that [`Self::advance`] gave.
    pub fn conclude(&mut self, ending: Ending, fault_seconds: f64) -> Result<Ended> {
        if matches!(ending, Ending::Exited(_)) && self.watch.local.is_some() {
            self.note_late_deaths()?;
        }
        for (process, signal) in self.gdb.family.unreported_deaths() {
            self.note_death(process, signal)?;
        }
        let family = &mut self.gdb.family;
        let deaths = family.take_deaths(fault_seconds);
        let failed_exits = std::mem::take(&mut family.failed_exits);
        Ok(Ended { ending, processes: Processes { deaths, failed_exits, struck: None } })
    }

    pub(super) fn note_signal(&mut self, name: String, thread: u64) -> Result<()> {
        let backtrace = site::backtrace(&view::frames(&mut self.gdb.mi, thread, CRASH_FRAMES, None)?);
        self.owes_trap = name == "SIGTRAP";
        self.gdb.family.note_signal(thread, name, Crash { backtrace, seconds_after_fault: self.watch.clock.seconds });
        Ok(())
    }

    /// Of any process.
    pub(super) fn note_end(&mut self, ending: &Ending) -> Result<()> {
        let process = self.gdb.family.last_ended;
        match ending {
            Ending::Signalled(signal) => self.note_death(process, signal.clone())?,
            &Ending::Exited(status @ 1..) if process != self.gdb.family.first => {
                let program = self.program_of(process)?;
                self.gdb.family.failed_exits.push(FailedExit { program, status });
            }
            _ => drop(self.gdb.executable_of(process)?),
        }
        self.gdb.select_eldest()
    }

    fn program_of(&mut self, process: u64) -> Result<String> {
        let executable = self.gdb.executable_of(process)?.unwrap_or_default();
        Ok(Path::new(&executable).file_name().unwrap_or_default().to_string_lossy().into())
    }

    fn note_death(&mut self, process: u64, signal: String) -> Result<()> {
        let program = self.program_of(process)?;
        self.gdb.family.note_death(process, Death { program, signal });
        Ok(())
    }

    /// A program may kill its helper and end at once. Which of the two GDB hears of first must not change the verdict,
    /// so each child runs until it has taken its signals. The kernel delivers the usual ones before a SIGSTOP.
    fn note_late_deaths(&mut self) -> Result<()> {
        let mut stopping = vec![];
        while !self.gdb.family.children().is_empty() {
            for (child, pid) in self.gdb.family.children() {
                if pid > 0 && !stopping.contains(&child) {
                    stopping.push(child);
                    let _ = kill(Pid::from_raw(pid), Signal::SIGSTOP);
                }
            }
            self.gdb.select_eldest()?;
            let resumed = self.gdb.mi.call("-exec-continue").and_then(|_| self.gdb.stop(PATIENCE));
            match resumed.or_else(|error| self.ending_behind(error).map(Some))? {
                Some(Stop::ChildEnded(ending)) => self.note_end(&ending)?,
                Some(Stop::Signal { name, thread }) if name == "SIGSTOP" => {
                    self.gdb.kill_child(self.gdb.family.process_of(thread))?;
                }
                Some(Stop::Signal { name, thread }) => self.note_signal(name, thread)?,
                Some(_) => {}
                None => return Err(Lost("a child of the program did not stop".to_owned()).into()),
            }
        }
        Ok(())
    }

    /// A run that is writing a sanitizer's report at its deadline is no hang.
    pub(super) fn is_reporting(&mut self) -> Result<bool> {
        if !self.engine.sanitizers.are_present() || self.seconds() > self.deadline + LONGEST_REPORT {
            return Ok(false);
        }
        let listed = self.gdb.mi.call("-thread-info")?.fields;
        for thread in listed.list("threads").iter().filter_map(|thread| thread.number("id")) {
            let frames = view::frames(&mut self.gdb.mi, thread, REPORT_FRAMES, None)?;
            if frames.iter().filter_map(|frame| frame.function.as_deref()).any(sanitizers::reports) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
