//! Tells what something outside a run has done to it from what the run did itself.

use std::{thread, time::Duration};

use nix::unistd::{Pid, getpid};
use procfs::process::Process;

use super::{debugger::Debugger, local::Local};
use crate::{
    child::ProcessTree,
    engine::{OutsideTrouble, clock},
    workspace::waits_for_supervisor,
};

/// Whether a signal from this process is neither the run's own nor carolfi's.
pub fn is_stranger(signal: &str, sender: i32, local: Local, gdb: &Debugger, background: Option<&ProcessTree>) -> bool {
    let is_ours = || {
        sender == getpid().as_raw()
            || gdb.inferiors.has_had(sender)
            || background.into_iter().chain([&gdb.tree]).any(|tree| tree.descendants().contains(&sender))
    };
    // GDB hands on the SIGINT that it gets. Now and then it also reports a SIGSTOP of its own.
    signal == "SIGINT" && local.tracer().is_some_and(|tracer| tracer.as_raw() == sender) || !is_ours()
}

/// For a signal that has killed a process, and was not seen to come from a stranger. SIGKILL is never seen.
pub fn may_have_sent(signal: &str, knows_senders: bool) -> bool {
    let requests_to_end = ["SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU"];
    signal == "SIGKILL" || !knows_senders && requests_to_end.contains(&signal)
}

/// `helpers` are GDB, and the servers and emulators that run the program.
pub fn check_suspension(helpers: &[Pid]) -> Result<(), OutsideTrouble> {
    match helpers.iter().find(|helper| matches!(clock::state(**helper), Some((b'T', _)))) {
        Some(helper) => Err(OutsideTrouble(format!("{} was stopped from outside", name_of(*helper)))),
        None => Ok(()),
    }
}

/// For a GDB that has ended or has not answered in time: the cause, if that is none of GDB's or the run's doing.
pub fn behind_loss(gdb: &mut Debugger) -> Option<OutsideTrouble> {
    if let Some(how) = gdb.end_from_outside() {
        return Some(OutsideTrouble(format!("GDB was ended from outside ({how})")));
    }
    if let Err(suspension) = check_suspension(&gdb.helpers) {
        return Some(suspension);
    }
    let is_blocked =
        |helper: &&Pid| matches!(clock::state(**helper), Some((b'D', _))) || waits_for_supervisor(**helper);
    // One that is merely busy with files is found in such a wait too, but not in the same one twice.
    let switches = |helper: &Pid| Process::new(helper.as_raw()).ok()?.status().ok()?.voluntary_ctxt_switches;
    let stalled = gdb.helpers.iter().find(is_blocked).filter(|_| gdb.mi.is_busy())?;
    let before = switches(stalled)?;
    thread::sleep(Duration::from_millis(200));
    if switches(stalled)? != before {
        return None;
    }
    Some(OutsideTrouble(format!("{} waited for a stalled disk", name_of(*stalled))))
}

fn name_of(process: Pid) -> String {
    Process::new(process.as_raw()).and_then(|process| process.stat()).map_or_else(|_| "GDB".into(), |stat| stat.comm)
}
