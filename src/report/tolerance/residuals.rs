//! Notices when a number near zero, whose relative error is huge, keeps a tolerance from forgiving small errors.

use anyhow::Result;

use crate::judge::{Gold, Outputs};

/// This is only advice, so it reads few outputs.
const MOST_RUNS: u64 = 200;
const MOST_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct Residuals {
    runs: u64,
    bytes: u64,
    /// The runs that are wrong in nothing else.
    held_back: u64,
    example: Option<String>,
}

impl Residuals {
    pub fn has_seen_enough(&self) -> bool {
        self.runs >= MOST_RUNS || self.bytes >= MOST_BYTES
    }

    /// At the wrong outputs of a run that stays an SDC.
    pub fn look_at(&mut self, gold: &Gold, outputs: &Outputs) -> Result<()> {
        if self.has_seen_enough() {
            return Ok(());
        }
        self.runs += 1;
        let mut first = None;
        for (output, file) in outputs {
            self.bytes += file.metadata()?.len();
            match gold.comparer(output).residual(&gold.files[output], file)? {
                None if gold.difference(output, file)?.is_some() => return Ok(()),
                residual => first = first.or(residual),
            }
        }
        self.held_back += u64::from(first.is_some());
        self.example = self.example.take().or(first);
        Ok(())
    }

    pub fn note(&self) -> Option<String> {
        let Self { runs, held_back, .. } = self;
        Some(format!(
            "of {runs} remaining SDCs that were looked at, {held_back} are wrong only in a number near zero, as in {}, \
             where any change is a huge relative error; if that is a residual, name the result's lines with \
             --only-lines REGEX, or run again with absTolerance",
            self.example.as_ref()?
        ))
    }
}
