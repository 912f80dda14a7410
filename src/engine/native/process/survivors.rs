//! What became of a run's processes, also of those that outlive its first.

use std::time::Duration;

use anyhow::Result;

use super::{deaths, run::Run};
use crate::{
    engine::clock,
    outcome::{Ending, Processes},
    tracer::Tid,
};

/// Call it once the run has ended.
pub fn take_processes(run: &mut Run) -> Result<Processes> {
    if matches!(run.ending(), Some(Ending::Exited(_))) && run.tasks.living().next().is_some() {
        note_late_deaths(run)?;
    }
    run.deaths.ensure_untouched()?;
    run.deadline.ensure_untouched()?;
    let mut processes = run.deaths.take();
    run.job.explain(&mut processes);
    Ok(processes)
}

/// For a run that has broken down. One that is killed while it is halted does so before we hear of its death.
pub fn rule_out_outside_trouble(run: &mut Run) -> Result<()> {
    let root = run.tasks.root();
    if run.tasks.get(root).is_some() && deaths::has_got_sigkill(root) {
        run.deaths.note(&run.tasks, &run.calls.signalling, root.pid(), libc::SIGKILL);
    }
    run.deaths.ensure_untouched()?;
    run.deadline.ensure_untouched()
}

/// A script may kill its helper and end at once. Which of the two goes first must not change the verdict.
fn note_late_deaths(run: &mut Run) -> Result<()> {
    let threads: Vec<_> = run.tasks.living().map(|(tid, thread)| (tid, thread.process)).collect();
    let pending = |&(tid, process)| Some((process, deaths::fatal_pending_signal(tid)?));
    let mut dying: Vec<_> = threads.iter().filter_map(pending).collect();
    // A signal that is no longer pending has stopped its thread.
    for (tid, _) in threads {
        while has_unheard_stop(run, tid)
            && let Some((tid, event)) = run.tasks.wait(Duration::from_millis(1))?
        {
            run.dispatch_unless_gone(tid, event)?;
        }
    }
    dying.extend(run.tasks.living().filter_map(|(_, thread)| Some((thread.process, thread.fatal_signal?))));
    for (process, signal) in dying {
        run.deaths.note(&run.tasks, &run.calls.signalling, process, signal);
    }
    Ok(())
}

fn has_unheard_stop(run: &Run, tid: Tid) -> bool {
    run.tasks.get(tid).is_some_and(|thread| thread.is_running())
        && clock::state(tid.pid()).is_none_or(|(state, _)| b"tZX".contains(&state))
}
