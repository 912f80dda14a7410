//! How a run and each of its processes end.

use std::path::Path;

use anyhow::Result;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{
    debugger::{Debugger, PATIENCE, Stop},
    frames, signals,
};
use crate::{
    mi::Lost,
    outcome::{Crash, Death, Ending, FailedExit, Processes},
    site,
};

const CRASH_FRAMES: usize = 16;

/// As in [`RunResult`](crate::judge::RunResult).
pub struct Ended {
    pub ending: Ending,
    pub processes: Processes,
}

/// Takes what is known of the run's processes. Its fault came at `fault_seconds`.
pub fn collect(gdb: &mut Debugger, ending: Ending, fault_seconds: f64) -> Result<Ended> {
    for (process, signal) in gdb.inferiors.unreported_deaths() {
        note_death(gdb, process, signal)?;
    }
    let inferiors = &mut gdb.inferiors;
    let deaths = inferiors.take_deaths(fault_seconds);
    let failed_exits = std::mem::take(&mut inferiors.failed_exits);
    Ok(Ended { ending, processes: Processes { deaths, failed_exits, ..Processes::default() } })
}

pub fn note_signal(gdb: &mut Debugger, name: String, thread: u64, seconds: f64) -> Result<()> {
    if signals::never_kills(&name) {
        return Ok(());
    }
    let backtrace = site::backtrace(&frames::list(&mut gdb.mi, thread, CRASH_FRAMES, None)?);
    gdb.inferiors.note_signal(thread, name, Crash { backtrace, seconds_after_fault: seconds });
    Ok(())
}

/// Of any process.
pub fn note_end(gdb: &mut Debugger, ending: &Ending) -> Result<()> {
    let process = gdb.inferiors.last_ended;
    match ending {
        Ending::Signalled(signal) => note_death(gdb, process, signal.clone())?,
        &Ending::Exited(status @ 1..) if process != gdb.inferiors.first => {
            let program = program_of(gdb, process)?;
            gdb.inferiors.failed_exits.push(FailedExit { program, status });
        }
        _ => drop(gdb.executable_of(process)?),
    }
    gdb.select_oldest()
}

pub fn program_of(gdb: &mut Debugger, process: u64) -> Result<String> {
    let executable = gdb.executable_of(process)?.unwrap_or_default();
    Ok(Path::new(&executable).file_name().unwrap_or_default().to_string_lossy().into())
}

fn note_death(gdb: &mut Debugger, process: u64, signal: String) -> Result<()> {
    let program = program_of(gdb, process)?;
    gdb.inferiors.note_death(process, Death { program, signal });
    Ok(())
}

/// A program may kill its helper and end at once. Which of the two GDB hears of first must not change the verdict,
/// so each child runs until it has taken its signals. The kernel delivers the usual ones before a SIGSTOP.
pub fn note_late_deaths(gdb: &mut Debugger, seconds: f64) -> Result<()> {
    let mut stopping = vec![];
    while !gdb.inferiors.children().is_empty() {
        for (child, pid) in gdb.inferiors.children() {
            if pid > 0 && !stopping.contains(&child) {
                stopping.push(child);
                let _ = kill(Pid::from_raw(pid), Signal::SIGSTOP);
            }
        }
        gdb.select_oldest()?;
        let resumed = gdb.mi.call("-exec-continue").and_then(|_| gdb.stop(PATIENCE));
        match resumed.or_else(|error| gdb.ending_behind(error).map(Some))? {
            Some(Stop::ChildEnded(ending)) => note_end(gdb, &ending)?,
            Some(Stop::Signal { name, thread }) if name == "SIGSTOP" => {
                gdb.kill_child(gdb.inferiors.process_of(thread))?;
            }
            Some(Stop::Signal { name, thread }) => note_signal(gdb, name, thread, seconds)?,
            Some(_) => {}
            None => return Err(Lost("a child of the program did not stop".to_owned()).into()),
        }
    }
    Ok(())
}
