//! The gold comes from traced runs. A run with no tracer shows whether that has changed it.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::{ending::stderr_excerpt, golds, reference::Reference, variation};
use crate::{
    campaign::{
        pool::{Started, WorkerPool},
        target::Target,
    },
    config::Settings,
    doubt::Doubt,
    engine::{FailedControl, Worker, trouble::until_untouched},
    judge::RunResult,
    outcome::{Outcome, Verdict},
    store::record::Checks,
    text::printable,
};

/// Nothing sees a stranger's signal to such a run. So one that differs is forgiven if this many more match.
const MATCHES_TO_FORGIVE: u64 = 3;
/// To tell whether traced runs vary too.
const TRACED_RUNS: u32 = 3;

#[derive(Default)]
pub struct Untraced {
    pub checks: Checks,
    pub doubt: Option<Doubt>,
}

/// It runs on the second job if there is one, which leaves the first free meanwhile.
pub struct Pending(Started<Option<Untraced>>);

impl Pending {
    pub fn start<'env>(
        pool: &mut WorkerPool<'_, 'env>,
        target: &'env Target,
        reference: &Arc<Reference>,
        seed: u64,
        jobs: usize,
    ) -> Result<Self> {
        let reference = Arc::clone(reference);
        let jobs = jobs.min(2);
        let task = move |job, worker: &mut dyn Worker| {
            (job == jobs - 1).then(|| check(worker, &target.settings, &reference, seed)).transpose()
        };
        pool.start(target, jobs, task).map(Self)
    }

    pub fn finish(self) -> Result<Untraced> {
        Ok(self.0.finish(|| Ok(()), || ())?.into_iter().flatten().next().unwrap_or_default())
    }
}

fn check(worker: &mut dyn Worker, settings: &Settings, reference: &Reference, seed: u64) -> Result<Untraced> {
    let plan = reference.plan(seed, settings, 0);
    let mut found = Untraced::default();
    let mut difference = None;
    while found.checks.untraced_runs < if difference.is_some() { MATCHES_TO_FORGIVE } else { 1 } {
        let result = match until_untouched(|| worker.untraced(&plan))? {
            Ok(result) => result,
            Err(why) => {
                found.checks.why_not_untraced = Some(why);
                break;
            }
        };
        let verdict = reference.judge.verdict(&result)?;
        if verdict.is_as_baseline() {
            found.checks.untraced_runs += 1;
        } else if difference.is_none() {
            difference = Some(FailedControl(verdict.into()));
        } else {
            let (what, keys) = describe(settings, reference, verdict, &result)?;
            refuse_variation(worker, settings, reference)?;
            bail!(
                "with no tracer {what}\nSo the program does not behave under carolfi as it does alone, and its rates \
                 would not be its own. If it looks for a debugger, turn that off; if it needs a file to be the real one, \
                 name that in sharedFiles. {keys}"
            );
        }
    }
    found.doubt = difference.map(|difference| {
        let later = match &found.checks.why_not_untraced {
            Some(why) => format!("and no further one was possible: {why}"),
            None => "but the next ones matched the gold".to_owned(),
        };
        Doubt::new("untraced-differed", format!("with no tracer {difference}, {later}"))
    });
    Ok(found)
}

fn refuse_variation(worker: &mut dyn Worker, settings: &Settings, reference: &Reference) -> Result<()> {
    for _ in 0..TRACED_RUNS {
        let (_, result) = until_untouched(|| worker.undisturbed())?;
        let verdict = reference.judge.verdict(&result)?;
        if !verdict.is_as_baseline() {
            let (what, keys) = describe(settings, reference, verdict, &result)?;
            bail!("undisturbed runs differ: {what}\n{keys}");
        }
    }
    Ok(())
}

/// How a run differed, and the keys that would deal with it.
fn describe(settings: &Settings, reference: &Reference, verdict: Verdict, run: &RunResult) -> Result<(String, String)> {
    let keys = match verdict.outcome {
        Outcome::Sdc => variation::remedy(settings, reference, &[golds::produced(settings, run)])?,
        _ => "Make it end the same way each time.".to_owned(),
    };
    let status = verdict.exit_code.filter(|_| verdict.outcome != Outcome::Sdc);
    let status = status.map(|code| format!(", with exit status {code}")).unwrap_or_default();
    Ok((printable(&FailedControl(verdict.into()).to_string()) + &status + &stderr_excerpt(run), keys))
}
