//! A run in which every thread waits, and nothing can wake one.

use std::fs;

use anyhow::Result;

use super::interface::{Claim, Monitor, Proof, Report, Subject, Watched};
use crate::{
    engine::{clock::Activity, native::process::Stop},
    outcome::Shortcut,
    syscalls::Call,
    tracer::Tid,
};

struct Deadlock {
    /// The CPU time at which every thread was last seen to wait for ever.
    stuck_at: Option<f64>,
}

pub fn attach<'a>(_: &Subject<'_, 'a>) -> Option<Box<dyn Monitor + 'a>> {
    Some(Box::new(Deadlock { stuck_at: None }))
}

impl Monitor for Deadlock {
    fn on_stop(&mut self, run: &mut Watched, stop: &Stop) -> Result<Report> {
        let Stop::Tick(Activity::Asleep) = stop else { return Ok(Report::Undecided) };
        let mut threads = run.tasks.unfinished();
        let are_stuck = run.tasks.living().next().is_some()
            && !run.tasks.has_thread_on_its_way_out()
            && !run.tasks.has_ended_process()
            && threads.all(|(tid, thread)| thread.is_running() && waits_without_timeout(tid) == Some(true));
        if are_stuck && !run.policy.allows_deadlock_proof(run) {
            return Ok(Report::Undecided);
        }
        // Had any thread run between the two looks, it could have woken another.
        let cpu_seconds = run.clock.cpu_seconds;
        Ok(if are_stuck && self.stuck_at.replace(cpu_seconds) == Some(cpu_seconds) {
            let claim = Claim::Hang("every thread waits, and nothing can wake one");
            Report::Proved(Proof { shortcut: Shortcut::Deadlock, claim })
        } else {
            Report::Undecided
        })
    }
}

fn waits_without_timeout(tid: Tid) -> Option<bool> {
    let line = fs::read_to_string(tid.proc("syscall")).ok()?;
    let mut fields = line.split_whitespace();
    let number = fields.next()?.parse().ok()?;
    let words: Vec<u64> = fields.filter_map(|field| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok()).collect();
    Some(Call::new(number, *words.first_chunk()?).waits_without_limit())
}
