//! Turns a run's end and its outputs into an outcome.

mod gold;
mod outputs;
mod success;

use std::{path::PathBuf, str::FromStr};

use anyhow::Result;
use nix::sys::signal::Signal;

use self::success::Success;
pub use self::{
    gold::{Gold, is_binary},
    outputs::{Outputs, RunFiles},
};
use crate::{
    config::Settings,
    outcome::{Crash, Death, Ending, FailedExit, JobFailure, Outcome, Processes, Verdict},
};

/// What a run left behind. Its files last until the worker's next run.
#[derive(Debug, Clone)]
pub struct RunResult {
    /// How the run as a whole ended: as its first process did, unless carolfi ended it.
    pub ending: Ending,
    pub processes: Processes,
    pub outputs: Outputs,
    /// Where `successPattern` is sought beside those.
    pub searched: Vec<PathBuf>,
    pub wrote_detect_file: bool,
    /// The end of the program's standard error.
    pub stderr: String,
}

pub struct Judge {
    pub gold: Gold,
    exit_code: i32,
    usual_deaths: Vec<Death>,
    usual_exits: Vec<FailedExit>,
    detect_exit_codes: Vec<i32>,
    success: Success,
}

impl Judge {
    /// The last three are those of undisturbed runs.
    pub fn new(
        settings: &Settings,
        gold: Gold,
        exit_code: i32,
        deaths: &[Death],
        exits: &[FailedExit],
    ) -> Result<Self> {
        let detect_exit_codes = settings.detect_exit_codes.clone();
        let success = Success::new(&settings.success)?;
        Ok(Self {
            gold,
            exit_code,
            usual_deaths: deaths.to_vec(),
            usual_exits: exits.to_vec(),
            detect_exit_codes,
            success,
        })
    }

    /// Errors stop the campaign.
    pub fn verdict(&self, result: &RunResult) -> Result<Verdict> {
        let verdict = self.outcome(result)?;
        let status = verdict.exit_code.or_else(|| status_of(verdict.signal.as_ref()?));
        let is_success = status.is_some_and(|status| self.success.is_status(status)) || self.is_success(result)?;
        Ok(Verdict { is_success, ..verdict })
    }

    /// However the run has ended since.
    pub fn is_success(&self, result: &RunResult) -> Result<bool> {
        let of_run = if let Ending::Exited(status) = result.ending { Some(status) } else { None };
        let mut statuses = of_run.into_iter().chain(result.processes.unusual_statuses.iter().copied());
        Ok(statuses.any(|status| self.success.is_status(status))
            || self.success.is_in(result.searched.iter().chain(result.outputs.values()))?)
    }

    fn outcome(&self, result: &RunResult) -> Result<Verdict> {
        let explained = |outcome, reason: &String| Verdict { reason: Some(reason.clone()), ..Verdict::new(outcome) };
        let deaths = self.unusual_deaths(result);
        let first_process = if let Ending::Signalled(signal) = &result.ending { Some((signal, None)) } else { None };
        let fatal = deaths.first().map(|(death, crash)| (&death.signal, crash.as_ref())).or(first_process);
        if let (None, Some(verdict)) = (fatal, self.of_failed_job(result)) {
            return verdict;
        }
        Ok(match (&result.ending, fatal) {
            (Ending::Broken(reason), _) => Verdict::failed(reason),
            (_, Some((signal, crash))) => {
                let is_report = status_of(signal).is_some_and(|status| self.detect_exit_codes.contains(&status));
                let outcome = if is_report { Outcome::Detected } else { Outcome::Crash };
                let is_other = result.ending != Ending::Signalled(signal.clone());
                let reason = deaths.first().and_then(|(death, _)| match &result.processes.job_failure {
                    Some(JobFailure::Death(rank, cause)) if cause == death => Some(format!("rank {rank}: {death}")),
                    _ => is_other.then(|| death.to_string()),
                });
                Verdict { signal: Some(signal.clone()), crash: crash.cloned(), reason, ..Verdict::new(outcome) }
            }
            (Ending::Detected(function), _) => explained(Outcome::Detected, &format!("it entered {function}")),
            (Ending::Hung(reason), _) => explained(Outcome::Hang, reason),
            (Ending::OverLimit(reason) | Ending::Signalled(reason), _) => explained(Outcome::Crash, reason),
            (Ending::Exited(code), _) => match self.exit_below_a_script(*code, result) {
                Some(FailedExit { program, status }) => Verdict {
                    reason: Some(format!("{program} exited with {status}")),
                    ..self.of_exit(*status, false, result)?
                },
                None => self.of_exit(*code, *code == self.exit_code, result)?,
            },
        })
    }

    /// The first failing status counts, whatever the launcher or a script around it makes of that. A launcher may even
    /// hang on it.
    fn of_failed_job(&self, result: &RunResult) -> Option<Result<Verdict>> {
        let (status, reason) = match (result.processes.job_failure.as_ref()?, &result.ending) {
            (JobFailure::Exit(rank, FailedExit { program, status }), _) => {
                let rank = rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
                (*status, format!("{rank}{program} exited with {status}"))
            }
            (JobFailure::Killed, Ending::Exited(status)) => {
                (*status, "the launcher killed ranks, as after MPI_Abort or an exit without MPI_Finalize".into())
            }
            _ => return None,
        };
        let script_says_detected = |code| {
            (code != status && self.detect_exit_codes.contains(&code))
                || (code == self.exit_code && result.wrote_detect_file)
        };
        match result.ending {
            Ending::Exited(code) if !script_says_detected(code) => {}
            Ending::Hung(_) => {}
            _ => return None,
        }
        Some(self.of_exit(status, false, result).map(|verdict| Verdict { reason: Some(reason), ..verdict }))
    }

    /// The cause comes first: a broken pipe follows from another process's end.
    fn unusual_deaths<'a>(&self, result: &'a RunResult) -> Vec<&'a (Death, Option<Crash>)> {
        let mut usual: Vec<_> = self.usual_deaths.iter().collect();
        let mut is_usual = |death| usual.iter().position(|&known| known == death).map(|at| usual.remove(at)).is_some();
        let mut deaths: Vec<_> = result.processes.deaths.iter().filter(|(death, _)| !is_usual(death)).collect();
        deaths.sort_by_key(|(death, _)| death.signal == Signal::SIGPIPE.as_str());
        deaths
    }

    /// A script around a program must not change its verdict. Other programs are left out: a tool such as `cmp` fails
    /// on an SDC.
    fn exit_below_a_script<'a>(&self, code: i32, result: &'a RunResult) -> Option<&'a FailedExit> {
        let Processes { failed_exits, injected_program, .. } = &result.processes;
        let says_detected = self.detect_exit_codes.contains(&code) || result.wrote_detect_file;
        let is_unusual =
            |exit: &&FailedExit| Some(&exit.program) == injected_program.as_ref() && !self.usual_exits.contains(exit);
        let unusual = failed_exits.iter().filter(is_unusual).filter(|_| !says_detected);
        unusual.min_by_key(|exit| !self.detect_exit_codes.contains(&exit.status))
    }

    fn of_exit(&self, code: i32, is_usual: bool, result: &RunResult) -> Result<Verdict> {
        let says_detected = self.detect_exit_codes.contains(&code);
        let exit_code = Some(code);
        if !is_usual && !says_detected {
            return Ok(Verdict { exit_code, ..Verdict::new(Outcome::Crash) });
        }
        let of_outputs = Verdict { exit_code, ..self.gold.verdict(&result.outputs)? };
        if !says_detected && !result.wrote_detect_file {
            return Ok(of_outputs);
        }
        let false_alarm = (!self.gold.files.is_empty()).then_some(of_outputs.outcome == Outcome::Masked);
        Ok(Verdict { outcome: Outcome::Detected, false_alarm, is_critical: false, ..of_outputs })
    }
}

/// What a shell makes of death by the signal of this name.
pub fn status_of(signal: &str) -> Option<i32> {
    let number = Signal::from_str(signal).map(|signal| signal as i32).ok();
    Some(128 + number.or_else(|| signal.strip_prefix("SIG")?.parse().ok())?)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::config::Output;

    fn death(program: &str, signal: &str) -> Death {
        Death { program: program.into(), signal: signal.into() }
    }

    fn verdict(ending: Ending, deaths: &[Death], output: Option<&str>, wrote_detect_file: bool) -> Verdict {
        let folder = tempfile::tempdir().unwrap();
        let stdout = |name: &str, text: &str| {
            fs::write(folder.path().join(name), text).unwrap();
            (Output::Stdout, folder.path().join(name))
        };
        let settings = Settings { detect_exit_codes: vec![3, 134], ..Settings::default() };
        let gold = Gold::new(&settings, Outputs::from([stdout("gold", "right")])).unwrap();
        let outputs = Outputs::from_iter(output.map(|text| stdout("output", text)));
        let deaths = deaths.iter().map(|death| (death.clone(), None)).collect();
        let processes = Processes { deaths, ..Processes::default() };
        let result =
            RunResult { ending, processes, outputs, searched: vec![], wrote_detect_file, stderr: String::new() };
        Judge::new(&settings, gold, 1, &[death("yes", "SIGPIPE")], &[]).unwrap().verdict(&result).unwrap()
    }

    #[test]
    fn the_first_outcome_that_applies_wins() {
        let right = Some("right");
        let wrong = Some("wrong");
        for (ending, output, wrote_detect_file, expected) in [
            (Ending::Broken("lost".into()), right, true, (Outcome::Failed, None)),
            (Ending::Hung("late".into()), right, true, (Outcome::Hang, None)),
            (Ending::Signalled("SIGSEGV".into()), right, true, (Outcome::Crash, None)),
            (Ending::Signalled("SIGABRT".into()), right, false, (Outcome::Detected, None)),
            (Ending::Detected("caught".into()), wrong, false, (Outcome::Detected, None)),
            (Ending::Exited(0), right, true, (Outcome::Crash, None)),
            (Ending::Exited(3), right, false, (Outcome::Detected, Some(true))),
            (Ending::Exited(3), None, false, (Outcome::Detected, Some(false))),
            (Ending::Exited(1), wrong, true, (Outcome::Detected, Some(false))),
            (Ending::Exited(1), None, false, (Outcome::NoOutput, None)),
            (Ending::Exited(1), wrong, false, (Outcome::Sdc, None)),
            (Ending::Exited(1), right, false, (Outcome::Masked, None)),
        ] {
            let verdict = verdict(ending.clone(), &[], output, wrote_detect_file);
            assert_eq!((verdict.outcome, verdict.false_alarm), expected, "{ending:?}, {output:?}");
        }
    }

    #[test]
    fn only_deaths_beyond_the_baselines_are_crashes() {
        let pipe = death("yes", "SIGPIPE");
        let wild = death("solver", "SIGSEGV");
        for (ending, deaths, expected) in [
            (Ending::Exited(1), vec![pipe.clone()], (Outcome::Masked, None)),
            (Ending::Exited(1), vec![pipe.clone(), pipe.clone()], (Outcome::Crash, Some("SIGPIPE"))),
            (Ending::Exited(1), vec![death("cat", "SIGPIPE"), wild.clone()], (Outcome::Crash, Some("SIGSEGV"))),
            (Ending::Hung("late".into()), vec![wild], (Outcome::Crash, Some("SIGSEGV"))),
            (Ending::Exited(1), vec![death("solver", "SIGABRT")], (Outcome::Detected, Some("SIGABRT"))),
        ] {
            let verdict = verdict(ending, &deaths, Some("right"), false);
            assert_eq!((verdict.outcome, verdict.signal.as_deref()), expected, "{deaths:?}");
        }
    }
}
