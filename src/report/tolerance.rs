//! Judges SDCs again with another tolerance, from their recorded severity.

use anyhow::{Result, ensure};

use crate::{
    config::OutputFormat,
    outcome::Outcome,
    store::read::{Experiment, Run},
};

/// What it did to the SDCs of one experiment.
#[derive(Default)]
pub struct Rescoring {
    forgiven: u64,
    /// Those with no relative error on record.
    unmeasured: u64,
}

impl Rescoring {
    pub fn apply(&mut self, tolerance: f64, run: &mut Run) {
        let record = &mut run.record;
        let error = record.severity.as_ref().and_then(|severity| severity.max_relative_error);
        match (record.outcome, error.map(|error| error <= tolerance)) {
            (Outcome::Sdc, Some(true)) => {
                record.outcome = Outcome::Masked;
                self.forgiven += 1;
            }
            (Outcome::Sdc, None) => self.unmeasured += 1,
            (Outcome::Detected, Some(true)) => record.false_alarm = Some(true),
            _ => {}
        }
    }

    /// Says what changed. Fails if the rates are not those that a campaign with this tolerance would have given.
    pub fn conclude(&self, tolerance: f64, experiment: &Experiment) -> Result<String> {
        let Self { forgiven, unmeasured } = self;
        let id = experiment.id();
        let comparison = experiment.setups.first().map(|(_, s)| &s.settings.comparison);
        let measures = comparison.is_some_and(|comparison| {
            comparison.command.is_none() && !matches!(comparison.format, OutputFormat::Exact | OutputFormat::None)
        });
        ensure!(
            measures || (*unmeasured == 0 && experiment.design.judges_output()),
            "--tolerance cannot apply to section {id}, which did not measure how wrong its outputs are; run it again \
             with --set compare=text (f32 or f64 for binary arrays), or name only the other sections, as LOGS/SECTION"
        );
        let allowed = comparison.map_or(0.0, |comparison| comparison.tolerance);
        ensure!(
            allowed <= tolerance,
            "section {id} ran with tolerance = {allowed:e} and kept no smaller errors; give at least that, or run it \
             again with --set tolerance=0"
        );
        let mut note = format!("section {id}: SDCs within a relative error of {tolerance:e}, now masked: {forgiven}");
        if *unmeasured > 0 {
            note += &format!("; those with other text, another length or NaN stay SDCs: {unmeasured}");
        }
        Ok(note)
    }
}

/// Reads the value of `--tolerance`.
pub fn parse(text: &str) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| "a tolerance is a relative error of 0 or more, such as 0.01 or 1e-6".into())
}
