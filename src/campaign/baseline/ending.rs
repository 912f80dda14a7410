//! How an undisturbed run must end.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::{
    config::{Output, Settings},
    judge::{RunResult, status_of},
    outcome::Ending,
    text::printable,
};

const SHOWN_STDERR_LINES: usize = 10;

/// The exit status of a run that ended as an undisturbed one should.
pub fn sound_ending(settings: &Settings, result: &RunResult) -> Result<i32> {
    const ONLY_DETECTIONS: &str = "use a status that only a detection gives";
    let said = stderr_excerpt(result);
    let code = match &result.ending {
        Ending::Exited(code) => *code,
        Ending::Signalled(signal) => bail!("an undisturbed run crashed with {signal}; fix the program first{said}"),
        Ending::Detected(function) => bail!(
            "an undisturbed run enters {function}, which detectFunction matches; name a function that only a \
             detection calls{said}"
        ),
        Ending::Hung(why) => bail!("an undisturbed run did not end: {why}; check its input and maxWaitTime{said}"),
        Ending::OverLimit(why) | Ending::Broken(why) => bail!("an undisturbed run failed: {why}{said}"),
    };
    let is_detection = |code| settings.detect_exit_codes.contains(&code);
    ensure!(
        !is_detection(code),
        "an undisturbed run exits with {code}, which is detectExitCode; {ONLY_DETECTIONS}{said}"
    );
    if let Some((death, _)) =
        result.processes.deaths.iter().find(|(death, _)| status_of(&death.signal).is_some_and(is_detection))
    {
        bail!("in an undisturbed run {death}, which detectExitCode matches; {ONLY_DETECTIONS}{said}");
    }
    ensure!(
        !result.wrote_detect_file,
        "an undisturbed run writes detectFile; the program must create it only when it detects an error{said}"
    );
    let is_written = |wanted: &&Output| match wanted.path() {
        Some(path) => result.outputs.keys().filter_map(Output::path).any(|file| file.starts_with(path)),
        None => result.outputs.contains_key(wanted),
    };
    if let Some(missing) = settings.outputs.iter().find(|wanted| !is_written(wanted)) {
        let has_spaces = missing.path().and_then(Path::to_str).is_some_and(|path| path.contains(' '));
        let quotes = if has_spaces { " (this path has spaces, so it needs quotes there)" } else { "" };
        bail!(
            "an undisturbed run exited with {code} and did not write {missing}; check the program's arguments{quotes}, \
             and that outputFile names what it writes, one path a line{said}"
        );
    }
    Ok(code)
}

pub fn stderr_excerpt(result: &RunResult) -> String {
    let lines: Vec<_> = result.stderr.lines().collect();
    let shown = &lines[lines.len().saturating_sub(SHOWN_STDERR_LINES)..];
    let title = if shown.is_empty() { "" } else { "\nIts standard error:" };
    shown.iter().fold(title.to_owned(), |text, line| text + "\n  " + &printable(line))
}
