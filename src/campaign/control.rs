//! Undisturbed runs between the faulty ones. Whatever changed overnight would otherwise pass for the faults' work.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::{Context, Error, Result, anyhow};

use super::{
    baseline::{self, Reference},
    pins::Version,
    tally::Tally,
};
use crate::{
    config::Settings,
    engine::{FailedControl, Worker},
    outcome::Outcome,
    sys::interrupt,
};

/// For a control that the harness lost, or whose input was rewritten meanwhile.
const TRIES: usize = 3;
/// An output that varies only now and then passes for SDCs. So a section that has any ends with as many controls as fit.
const CLOSING_CONTROLS: u32 = 40;
const CLOSING_TIME: Duration = Duration::from_millis(600);

/// The error for runs on record that something other than their faults may have spoiled.
#[derive(Debug)]
pub struct Spoiled {
    pub what: String,
    /// Then all of the section's runs are in doubt, and not only those since the last control.
    pub by_checkpoints: bool,
    pub remedy: String,
}

impl fmt::Display for Spoiled {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n{}", self.what, self.remedy)
    }
}

impl std::error::Error for Spoiled {}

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

/// How many controls confirm the runs so far. Runs that all match the gold are controls enough.
pub fn wanted(tally: &Tally, is_closing: bool) -> u32 {
    if is_closing && tally.count(Outcome::Sdc) > 0 {
        CLOSING_CONTROLS
    } else {
        u32::from(tally.count(Outcome::Masked) < tally.runs())
    }
}

/// The first control always runs, and the others if there is time.
pub fn repeat(wanted: u32, mut control: impl FnMut() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    let has_time = |done: &u32| *done == 0 || start.elapsed() / *done * (done + 1) < CLOSING_TIME;
    (0..wanted).take_while(has_time).try_for_each(|_| control())
}

/// Fails with [`Spoiled`] if the run does not end as the baseline did.
pub fn run(worker: &mut dyn Worker, settings: &Settings, reference: &Reference) -> Result<()> {
    let mut trouble = anyhow!("its input was rewritten");
    for _ in 0..TRIES {
        let version = check_inputs(reference)?;
        let ran = worker.undisturbed().and_then(|(_, remains)| Ok((reference.judge.verdict(&remains)?, remains)));
        interrupt::check()?;
        let is_unchanged = check_inputs(reference)? == version;
        match ran {
            Err(error) => trouble = error,
            Ok((verdict, _)) if verdict.outcome == Outcome::Masked => return Ok(()),
            Ok((verdict, _)) if verdict.outcome == Outcome::Failed => {
                trouble = anyhow!(verdict.reason.unwrap_or_default())
            }
            Ok((verdict, remains)) if is_unchanged => {
                let mut remedy = "If something that the program depends on has changed, restore it.".to_owned();
                if verdict.outcome == Outcome::Sdc {
                    let runs = [baseline::produced(settings, &remains)];
                    let keys = baseline::remedy(settings, reference, &runs)?;
                    remedy += &format!(" Otherwise its output varies, which takes a new campaign. {keys}");
                }
                let what = FailedControl(verdict.into()).to_string();
                return Err(Spoiled { what, by_checkpoints: false, remedy }.into());
            }
            Ok(_) => {}
        }
    }
    Err(trouble.context("the last runs cannot be confirmed, because a run without a fault was not possible"))
}

/// For a control of the engine's own that failed. A plain run tells whether the checkpoints are to blame.
pub fn blame(failed: &FailedControl, worker: &mut dyn Worker, settings: &Settings, reference: &Reference) -> Error {
    run(worker, settings, reference).err().unwrap_or_else(|| {
        let remedy = "--resume repeats this section's runs without checkpoints.".to_owned();
        Spoiled { what: format!("with checkpoints, {failed}"), by_checkpoints: true, remedy }.into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_with_sdcs_closes_with_many_controls() {
        let wanted_after = |outcome: Outcome| {
            let mut tally = Tally::default();
            tally.counts[Outcome::Masked as usize] = 9;
            tally.counts[outcome as usize] += 1;
            [wanted(&tally, false), wanted(&tally, true)]
        };
        assert_eq!(wanted_after(Outcome::Masked), [0, 0]);
        assert_eq!(wanted_after(Outcome::Crash), [1, 1]);
        assert_eq!(wanted_after(Outcome::Sdc), [1, CLOSING_CONTROLS]);
    }
}
