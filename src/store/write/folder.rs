//! A run's folder, with the two logs that CAROL-FI's users parse.

use std::{
    fmt::Write as _,
    fs,
    io::Write as _,
    path::{Path, PathBuf},
};

use anyhow::Result;
use chrono::DateTime;

use crate::{
    config::KeepLogs,
    fault::{Fault, Model},
    outcome::Outcome,
    store::{
        layout,
        readers::Readers,
        record::{Record, Section},
    },
    text::printable,
    trial::{Injection, Trial},
};

/// Below the logs folder. `None` for a run that gets no folder.
pub fn relative_path(record: &Record, keep: KeepLogs) -> Result<Option<String>> {
    if keep == KeepLogs::None || (keep == KeepLogs::Failures && record.outcome == Outcome::Masked) {
        return Ok(None);
    }
    let finished = DateTime::parse_from_rfc3339(&record.finished)?;
    let day = finished.format("%Y_%m_%d");
    let time = finished.format("%H_%M_%S");
    let section = layout::section_folder(&record.section);
    let outcome = record.outcome.folder();
    Ok(Some(format!("{section}/{outcome}/{day}/{}-{day}_{time}-{}", record.campaign, record.iteration)))
}

/// The size of its first saved output.
pub fn saved_bytes(logs: &Path, record: &Record) -> u64 {
    record.output.as_ref().and_then(|output| fs::metadata(logs.join(output)).ok()).map_or(0, |saved| saved.len())
}

/// The log that is written last.
pub fn flip_log(folder: &Path, record: &Record) -> PathBuf {
    folder.join(format!("carolfi-flipvalue-{}.log", record.campaign))
}

/// Without the trial, the logs lack only the backtraces and the program's own words.
pub fn write(folder: &Path, section: &Section, record: &Record, trial: Option<&Trial>, readers: Readers) -> Result<()> {
    let stamp = format!("[INFO -- {}]", DateTime::parse_from_rfc3339(&record.finished)?.format("%F %T"));
    let log = |entries: Vec<String>| entries.iter().map(|entry| format!("{stamp}\n{entry}\n")).collect::<String>();
    fs::create_dir_all(folder)?;
    let write = |path: PathBuf, entries| readers.create(&path)?.write_all(log(entries).as_bytes());
    write(folder.join(format!("carolfi-{}.log", record.campaign)), run_entries(section, record, trial))?;
    Ok(write(flip_log(folder, record), flip_entries(section, record, trial)?)?)
}

fn window_entries(section: &Section) -> [String; 2] {
    [("initSignal", section.window_start), ("endSignal", section.window_end)]
        .map(|(key, time)| format!("{key}:{time:.6}"))
}

fn success_entry(record: &Record) -> Option<String> {
    record.success.map(|is_success| format!("success: {is_success}"))
}

fn run_entries(section: &Section, record: &Record, trial: Option<&Trial>) -> Vec<String> {
    let mut entries = vec![format!("run: {}", record.id)];
    entries.extend(window_entries(section));
    let finish = if record.outcome == Outcome::Hang { "did not finish" } else { "finished" };
    entries.push(format!("Execution {finish} before waitTime"));
    entries.push(format!("outcome: {}", record.outcome.name()));
    entries.extend(success_entry(record));
    entries.extend(record.reason.iter().map(|reason| format!("reason: {}", printable(reason))));
    entries.extend(record.doubts.iter().map(|doubt| format!("doubt: {}", printable(&doubt.text))));
    entries.extend(record.severity.iter().map(|severity| format!("first difference: {}", printable(&severity.first))));
    if let Some(Trial { finding, .. }) = trial {
        let crash = finding.verdict.crash.as_ref().map(|crash| crash.backtrace.join("\n")).unwrap_or_default();
        let texts =
            [("stack at the signal", &crash), ("standard error", &finding.stderr), ("debug", &finding.transcript)];
        for (title, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
            entries.push(text.lines().fold(format!("{title}:"), |entry, line| entry + "\n    " + line));
        }
    }
    entries
}

fn flip_entries(section: &Section, record: &Record, trial: Option<&Trial>) -> Result<Vec<String>> {
    let mut entries = window_entries(section).to_vec();
    entries.push(format!("faultModel:{}", record.model.number().map_or(record.model.to_string(), |it| it.to_string())));
    let count = section.settings.population.count;
    entries.extend((count > 1).then(|| format!("faultCount:{count}")));
    entries.extend(section.sweep.iter().map(|sweep| format!("sweepRuns:{}", sweep.runs)));
    entries.extend(section.balance.iter().map(|_| format!("weight:{}", record.weight)));
    for Injection { fault, time, .. } in &trial.map_or_else(|| record.injections(), |it| it.finding.injections.clone())
    {
        entries.push(fault_entry(record.model, fault)?);
        if record.outcome != Outcome::Failed {
            entries.push(format!("Fault Injection Successful after {time:.6}s"));
        }
    }
    entries.extend(success_entry(record));
    // A run that was proved masked before its end would have ended as the baseline did.
    let proved = (record.outcome == Outcome::Masked).then_some(section.baseline.exit_code);
    if let Some(code) = record.exit_code.or(proved) {
        entries.extend(["event type: exit".to_owned(), format!("exit code: {code}")]);
    }
    entries.extend(record.signal.iter().map(|signal| format!("signal: {signal}")));
    Ok(entries)
}

fn fault_entry(model: Model, fault: &Fault) -> Result<String> {
    let Fault { backtrace, before, after, .. } = fault;
    let bytes = |digits: &str| -> String {
        digits.as_bytes().chunks(2).map(|pair| format!("0x{}", String::from_utf8_lossy(pair))).collect()
    };
    let mut entry = "Backtrace BEGIN:\n".to_owned();
    for frame in backtrace {
        writeln!(entry, "{}", printable(frame))?;
    }
    writeln!(entry, "\nBacktrace END\nMemory content before bitflip:{}", bytes(before))?;
    match model.number() {
        Some(number) => {
            writeln!(entry, "Fault Model: {} bit-flip", ["Single", "Double", "Random", "Zero", "LSB"][number])?
        }
        None => writeln!(entry, "Fault Model: {model}")?,
    }
    writeln!(entry, "Memory content after  bitflip:{}", bytes(after))?;
    for (label, value) in [
        ("frame name", &fault.function),
        ("symbol name", &fault.variable),
        ("symbol filename", &fault.file),
        ("symbol line", &fault.line.map(|line| line.to_string())),
        ("expression", &fault.expression),
        ("member", &fault.member),
        ("rank", &fault.rank.map(|rank| rank.to_string())),
        ("register", &fault.register),
        ("instruction", &fault.instruction),
        ("instruction at", &fault.instruction_at),
        ("stuck bit", &fault.stuck_bit.map(|bit| bit.to_string())),
        ("value address", &fault.address),
    ] {
        if let Some(value) = value {
            writeln!(entry, "{label}: {}", printable(value))?;
        }
    }
    writeln!(entry, "Type sizeof: {}", before.len() / 2)?;
    Ok(entry)
}
