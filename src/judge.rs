//! Turns a run's end and its output into an outcome.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{
    compare::Comparer,
    config::Settings,
    outcome::{Ending, Outcome, Verdict},
    sys::interrupt::Interrupted,
};

/// What a run left behind. Its files last until the worker's next run.
#[derive(Debug, Clone)]
pub struct Remains {
    pub ending: Ending,
    /// This run's own copy of the output, if it wrote one.
    pub output: Option<PathBuf>,
    pub wrote_detect_file: bool,
    /// The end of the program's standard error.
    pub stderr: String,
}

pub struct Judge {
    comparer: Comparer,
    gold: PathBuf,
    exit_code: i32,
    detect_exit_code: Option<i32>,
}

impl Judge {
    /// `gold` is a copy that no run writes, and `exit_code` is that of an undisturbed run.
    pub fn new(settings: &Settings, gold: &Path, exit_code: i32) -> Result<Self> {
        let comparer = Comparer::new(settings)?;
        Ok(Self { comparer, gold: gold.to_owned(), exit_code, detect_exit_code: settings.detect_exit_code })
    }

    pub fn gold(&self) -> &Path {
        &self.gold
    }

    /// Errors stop the campaign. A comparison that cannot decide only fails its run.
    pub fn verdict(&self, remains: &Remains) -> Result<Verdict> {
        let explained = |outcome, reason: &String| Verdict { reason: Some(reason.clone()), ..Verdict::new(outcome) };
        Ok(match &remains.ending {
            Ending::Broken(reason) => Verdict::failed(reason),
            Ending::Hung(reason) => explained(Outcome::Hang, reason),
            Ending::OverLimit(reason) => explained(Outcome::Crash, reason),
            Ending::Signalled(signal) => Verdict { signal: Some(signal.clone()), ..Verdict::new(Outcome::Crash) },
            Ending::Exited(code) => Verdict { exit_code: Some(*code), ..self.of_exit(*code, remains)? },
        })
    }

    fn of_exit(&self, code: i32, remains: &Remains) -> Result<Verdict> {
        let says_detected = Some(code) == self.detect_exit_code;
        if code != self.exit_code && !says_detected {
            return Ok(Verdict::new(Outcome::Crash));
        }
        let of_output = self.of_output(remains.output.as_deref())?;
        if !says_detected && !remains.wrote_detect_file {
            return Ok(of_output);
        }
        let false_alarm = (of_output.outcome != Outcome::Failed).then_some(of_output.outcome == Outcome::Masked);
        Ok(Verdict { outcome: Outcome::Detected, false_alarm, ..of_output })
    }

    fn of_output(&self, output: Option<&Path>) -> Result<Verdict> {
        let Some(output) = output else { return Ok(Verdict::new(Outcome::NoOutput)) };
        match self.comparer.difference(&self.gold, output) {
            Ok(None) => Ok(Verdict::new(Outcome::Masked)),
            Ok(severity) => Ok(Verdict { severity, ..Verdict::new(Outcome::Sdc) }),
            Err(error) if error.is::<Interrupted>() => Err(error),
            Err(error) => Ok(Verdict::failed(format!("{error:#}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_first_outcome_that_applies_wins() {
        let folder = tempfile::tempdir().unwrap();
        let (right, wrong) = (folder.path().join("right"), folder.path().join("wrong"));
        fs::write(&right, "1\n").unwrap();
        fs::write(&wrong, "2\n").unwrap();
        let judge = Judge::new(&Settings { detect_exit_code: Some(3), ..Settings::default() }, &right, 1).unwrap();
        for (ending, output, wrote_detect_file, expected) in [
            (Ending::Broken("lost".into()), Some(&right), true, (Outcome::Failed, None)),
            (Ending::Hung("late".into()), Some(&right), true, (Outcome::Hang, None)),
            (Ending::Signalled("SIGSEGV".into()), Some(&right), true, (Outcome::Crash, None)),
            (Ending::Exited(0), Some(&right), true, (Outcome::Crash, None)),
            (Ending::Exited(3), Some(&right), false, (Outcome::Detected, Some(true))),
            (Ending::Exited(3), None, false, (Outcome::Detected, Some(false))),
            (Ending::Exited(1), Some(&wrong), true, (Outcome::Detected, Some(false))),
            (Ending::Exited(1), None, false, (Outcome::NoOutput, None)),
            (Ending::Exited(1), Some(&wrong), false, (Outcome::Sdc, None)),
            (Ending::Exited(1), Some(&right), false, (Outcome::Masked, None)),
        ] {
            let remains = Remains { ending, output: output.cloned(), wrote_detect_file, stderr: String::new() };
            let verdict = judge.verdict(&remains).unwrap();
            assert_eq!((verdict.outcome, verdict.false_alarm), expected, "{remains:?}");
        }
    }
}
