//! Judges SDCs again with another tolerance, from their recorded severity.

use crate::{outcome::Outcome, store::read::Run};

pub struct Rescoring {
    tolerance: f64,
    forgiven: u64,
    /// SDCs that no tolerance forgives.
    unmeasured: u64,
    /// The largest tolerance that a campaign itself allowed.
    recorded: f64,
}

impl Rescoring {
    pub fn new(tolerance: f64) -> Self {
        Self { tolerance, forgiven: 0, unmeasured: 0, recorded: 0.0 }
    }

    pub fn apply(&mut self, run: &mut Run) {
        let record = &mut run.record;
        self.recorded = self.recorded.max(run.origin.map_or(0.0, |(_, section)| section.settings.comparison.tolerance));
        let error = record.severity.as_ref().and_then(|severity| severity.max_relative_error);
        match (record.outcome, error.map(|error| error <= self.tolerance)) {
            (Outcome::Sdc, Some(true)) => (record.outcome, self.forgiven) = (Outcome::Masked, self.forgiven + 1),
            (Outcome::Sdc, None) => self.unmeasured += 1,
            (Outcome::Detected, Some(true)) => record.false_alarm = Some(true),
            _ => {}
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let Self { tolerance, forgiven, unmeasured, recorded } = self;
        let mut notes =
            vec![format!("SDCs within a relative error of {tolerance:e}, now counted as masked: {forgiven}")];
        if *unmeasured > 0 {
            notes.push(format!(
                "SDCs with no relative error on record stay SDCs: {unmeasured} (other text, another length, NaN, or \
                 a campaign that did not set compare to text, f32 or f64)"
            ));
        }
        if recorded > tolerance {
            notes.push(format!(
                "a campaign ran with tolerance = {recorded:e} and kept no smaller errors, so the tolerance of \
                 {tolerance:e} does not hold for it; run it again with --set tolerance=0"
            ));
        }
        notes
    }
}

/// Reads the value of `--tolerance`.
pub fn parse(text: &str) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| "a tolerance is a relative error of 0 or more, such as 0.01 or 1e-6".into())
}
