//! Undisturbed runs between the faulty ones. Whatever changed overnight would otherwise pass for the faults' work.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use super::{
    baseline::{self, Reference},
    errors::InvalidRuns,
    pins::Version,
    tally::Tally,
};
use crate::{
    config::Settings,
    engine::{
        FailedControl, Worker,
        trouble::{Persistent, until_untouched},
    },
    outcome::Outcome,
    sys::interrupt,
};

/// For a control that the harness lost, or whose input was rewritten meanwhile.
const TRIES: usize = 3;
/// An output that varies only now and then passes for SDCs. So a section that has any gets this many, as far as they fit.
pub const CLOSING_CONTROLS: u32 = 40;
const CLOSING_TIME: Duration = Duration::from_millis(600);

#[derive(Clone, Copy, PartialEq)]
pub struct Inputs {
    pins: Version,
    pub changes_around: u32,
}

pub fn check_inputs(reference: &Reference) -> Result<Inputs> {
    let pins =
        reference.pins.check().context("the campaign needs its programs and inputs as they were; restore them")?;
    Ok(Inputs { pins, changes_around: reference.surroundings.changes() })
}

/// How many controls confirm the runs so far. Runs that all end as the baseline did are controls enough.
pub fn needed(tally: &Tally, is_closing: bool, made: u32) -> u32 {
    if is_closing && tally.count(Outcome::Sdc) > 0 {
        CLOSING_CONTROLS.saturating_sub(made).max(1)
    } else {
        u32::from(tally.count(Outcome::Masked) < tally.runs() || tally.successes.count > 0)
    }
}

/// One job's share of them. Its first control always runs, and the others if there is time.
pub fn repeat(needed: u32, (job, jobs): (u32, u32), mut control: impl FnMut() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    let has_time = |done: &u32| *done == 0 || start.elapsed() / *done * (done + 1) < CLOSING_TIME / jobs;
    (0..(needed + job) / jobs).take_while(has_time).try_for_each(|_| control())
}

/// Gives the run's length, within its windows if it marks any. Fails with [`InvalidRuns`] if it does not end as the baseline did.
pub fn run(worker: &mut dyn Worker, settings: &Settings, reference: &Reference) -> Result<f64> {
    let mut trouble = anyhow!("its input was rewritten");
    for _ in 0..TRIES {
        let version = check_inputs(reference)?;
        let ran = until_untouched(|| worker.undisturbed())
            .and_then(|(measurement, result)| Ok((reference.judge.verdict(&result)?, result, measurement.time())));
        interrupt::check()?;
        let is_unchanged = check_inputs(reference)? == version;
        match ran {
            Err(error) if error.is::<Persistent>() => return Err(error),
            Err(error) => trouble = error,
            Ok((verdict, _, seconds)) if verdict.is_as_baseline() => return Ok(seconds),
            Ok((verdict, ..)) if verdict.outcome == Outcome::Failed => {
                trouble = anyhow!(verdict.reason.unwrap_or_default())
            }
            Ok((verdict, result, _)) if is_unchanged => {
                let mut remedy = "If something that the program depends on has changed, restore it.".to_owned();
                if verdict.outcome == Outcome::Sdc {
                    let runs = [baseline::produced(settings, &result)];
                    let keys = baseline::remedy(settings, reference, &runs)?;
                    remedy += &format!(" Otherwise its output varies, which takes a new campaign. {keys}");
                }
                let what = FailedControl(verdict.into()).to_string();
                return Err(InvalidRuns { what, remedy }.into());
            }
            Ok(_) => {}
        }
    }
    Err(trouble.context("the last runs cannot be confirmed, because a run without a fault was not possible"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        outcome::Verdict,
        store::{
            record::{Header, Section},
            write::record_of,
        },
        trial::{Finding, Trial},
    };

    #[test]
    fn a_section_with_sdcs_closes_with_many_controls() {
        let needed_after = |outcome: Outcome| {
            let mut tally = Tally::default();
            let header = Header { sections: vec![Section::default()], ..Header::default() };
            for outcome in [Outcome::Masked, outcome] {
                let finding = Finding::new(Verdict::new(outcome), vec![]);
                tally.add(&record_of(
                    &header,
                    0,
                    &Trial { iteration: 1, weight: 1.0, draws: 1, late_draws: 0, finding },
                ));
            }
            [needed(&tally, false, 0), needed(&tally, true, 0), needed(&tally, true, 30), needed(&tally, true, 99)]
        };
        assert_eq!(needed_after(Outcome::Masked), [0; 4]);
        assert_eq!(needed_after(Outcome::Crash), [1; 4]);
        assert_eq!(needed_after(Outcome::Sdc), [1, CLOSING_CONTROLS, CLOSING_CONTROLS - 30, 1]);
    }
}
