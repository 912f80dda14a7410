//! Writes a campaign's results.
//!
//! A run's folder comes first, then its record, then its summary entry. The record decides: whatever a kill leaves
//! of the other two, a resumed campaign brings back in step with it.

mod files;
mod folder;
mod repair;
mod summary;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use chrono::{Local, SecondsFormat};

pub use files::{lock_within, open_to_append};

use super::{
    layout::{self, Part},
    readers::Readers,
    record::{Header, Record, Section},
};
use crate::{notice, outcome::Outcome, sys::tree::remove_tree, trial::Trial};

/// The children of a killed campaign hold its lock until they too are gone.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// The sole right to write in a part.
pub struct Claim {
    pub part: Part,
    runs: File,
    readers: Readers,
}

impl Claim {
    /// All that it stores of programs and their data is for these readers at most.
    pub fn take(part: Part, readers: Readers) -> Result<Self> {
        let runs = fs::create_dir_all(&part.0)
            .and_then(|()| readers.append(&part.runs()))
            .with_context(|| format!("cannot write in {}; choose another folder with --logs", part.0.display()))?;
        ensure!(
            lock_within(&runs, LOCK_PATIENCE)?,
            "the campaign in {} is already running; wait for it to end, or stop it",
            part.0.display()
        );
        Ok(Self { part, runs, readers })
    }

    /// Stores or replaces the header, after the copies that it names: where each is, and where it goes.
    pub fn describe(&self, header: &Header, copies: &[(&Path, PathBuf)]) -> Result<()> {
        let store = || -> Result<()> {
            for (source, kept) in copies.iter().filter(|(_, kept)| !kept.exists()) {
                files::replace(kept, self.readers, |file| Ok(io::copy(&mut File::open(source)?, file).map(drop)?))?;
            }
            files::replace(&self.part.header(), self.readers, |file| Ok(serde_json::to_writer_pretty(file, header)?))?;
            // A power cut must not lose the new folders either.
            for folder in self.part.0.ancestors().take(4) {
                let _ = File::open(folder).and_then(|folder| folder.sync_all());
            }
            Ok(())
        };
        store().with_context(|| format!("cannot write in {}", self.part.0.display()))
    }
}

/// Shared by all workers.
pub struct Writer {
    /// As it was at the start; see [`Self::latest`].
    pub header: Header,
    latest: Mutex<Header>,
    claim: Claim,
    logs: PathBuf,
    summary: PathBuf,
    /// Keeps the records and the summary entries in one order.
    turn: Mutex<()>,
    unsynced: AtomicBool,
    saved_bytes: AtomicU64,
    over_budget: AtomicBool,
}

impl Writer {
    pub fn open(logs: &Path, claim: Claim, header: Header) -> Result<Self> {
        let writer = Self {
            summary: layout::summary(logs, &header),
            logs: logs.to_owned(),
            latest: Mutex::new(header.clone()),
            header,
            claim,
            turn: Mutex::default(),
            unsynced: AtomicBool::default(),
            saved_bytes: AtomicU64::default(),
            over_budget: AtomicBool::default(),
        };
        open_to_append(&writer.summary).with_context(|| cannot_write(&writer.summary))?;
        Ok(writer)
    }

    /// Once this returns, the record outlives the process. After the next [`Self::sync`] it outlives a power cut.
    pub fn write(&self, section: usize, trial: &Trial, window_end: f64) -> Result<Record> {
        let mut record = record_of(&self.header, section, trial);
        let stored = &self.header.sections[section];
        record.window_end = (window_end != stored.window_end).then_some(window_end);
        let folder = folder::relative_path(&record, stored.settings.keep_logs)?;
        let mut store = || -> Result<()> {
            if let Some(folder) = &folder {
                let path = self.logs.join(folder);
                folder::write(&path, stored, &record, Some(trial), self.claim.readers)
                    .with_context(|| cannot_write(&path))?;
                record.output = self.save_outputs(section, trial, folder)?;
            }
            Ok(())
        };
        let turn = store().and_then(|()| self.append(&record)).inspect_err(|_| {
            let _ = folder.as_ref().map(|folder| remove_tree(&self.logs.join(folder)));
        })?;
        summary::append(&self.summary, &record).with_context(|| cannot_write(&self.summary))?;
        drop(turn);
        Ok(record)
    }

    fn append(&self, record: &Record) -> Result<MutexGuard<'_, ()>> {
        let line = record.to_line()?;
        let turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        files::append_whole(&self.claim.runs, &line).with_context(|| cannot_write(&self.claim.part.runs()))?;
        self.unsynced.store(true, Ordering::Relaxed);
        Ok(turn)
    }

    /// Gives the path of the first.
    fn save_outputs(&self, section: usize, trial: &Trial, folder: &str) -> Result<Option<String>> {
        let settings = &self.header.sections[section].settings;
        let outputs = &trial.finding.verdict.wrong_outputs;
        if trial.finding.verdict.outcome != Outcome::Sdc {
            return Ok(None);
        }
        let size: u64 = outputs.iter().filter_map(|(_, output)| output.metadata().ok()).map(|file| file.len()).sum();
        let budget = settings.max_saved_bytes / u64::from(self.header.shard.count());
        let within_budget = |saved: u64| saved.checked_add(size).filter(|&total| total <= budget);
        if self.saved_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within_budget).is_err() {
            if !self.over_budget.swap(true, Ordering::Relaxed) {
                notice::info(format_args!(
                    "saved outputs have reached maxSavedBytes ({}); further SDCs are recorded without their output",
                    indicatif::HumanBytes(settings.max_saved_bytes)
                ));
            }
            return Ok(None);
        }
        for (name, output) in outputs {
            let path = self.logs.join(folder).join(name);
            // Not `fs::copy`: a corrupted program may have given its output any permissions.
            let copy = || io::copy(&mut File::open(output)?, &mut self.claim.readers.create(&path)?);
            copy().with_context(|| cannot_write(&path))?;
        }
        Ok(outputs.first().map(|(name, _)| format!("{folder}/{name}")))
    }

    /// The header with all its amendments.
    pub fn latest(&self) -> Header {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Changes what the header says of a section. It never gets ahead of the records.
    pub fn amend(&self, section: usize, change: impl FnOnce(&mut Section)) -> Result<()> {
        let mut header = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut header.sections[section]);
        self.claim.runs.sync_data().with_context(|| cannot_write(&self.claim.part.runs()))?;
        self.claim.describe(&header, &[])
    }

    pub fn sync(&self) -> Result<()> {
        if self.unsynced.swap(false, Ordering::Relaxed) {
            self.claim.runs.sync_data().with_context(|| cannot_write(&self.claim.part.runs()))?;
        }
        Ok(())
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

pub fn record_of(header: &Header, section: usize, trial: &Trial) -> Record {
    let stored = &header.sections[section];
    let verdict = trial.finding.verdict.clone();
    let first = trial.finding.injections.first();
    let fault = first.map(|first| first.fault.clone()).unwrap_or_default();
    let injected = first.is_some();
    let to_microseconds = |seconds: f64| (seconds * 1e6).round() / 1e6;
    Record {
        id: header.run_id(section, trial.iteration),
        campaign: header.campaign.clone(),
        section: stored.settings.section.clone(),
        iteration: trial.iteration,
        engine: stored.engine.clone(),
        model: stored.settings.population.model,
        site: stored.settings.population.site,
        outcome: verdict.outcome,
        reason: verdict.reason,
        time: first.map(|first| to_microseconds(first.time)),
        thread: fault.thread,
        function: fault.function,
        variable: fault.variable,
        expression: fault.expression,
        file: fault.file,
        line: fault.line,
        register: fault.register,
        address: fault.address,
        before: injected.then_some(fault.before),
        after: injected.then_some(fault.after),
        exit_code: verdict.exit_code,
        signal: verdict.signal,
        shortcut: trial.finding.shortcut,
        output: None,
        bits: injected.then_some(fault.bits),
        value_type: fault.value_type,
        at_file: fault.at_file,
        at_line: fault.at_line,
        population_bits: fault.population_bits,
        variables_met: fault.variables_met,
        optimised_out: fault.optimised_out,
        severity: verdict.severity,
        false_alarm: verdict.false_alarm,
        hit: first.and_then(|first| first.hit),
        draws: trial.draws,
        late_draws: trial.late_draws,
        audit_shortcut: trial.finding.audited.map(|(shortcut, _)| shortcut),
        audit_outcome: trial.finding.audited.map(|(_, outcome)| outcome),
        crash_frame: verdict.crash.as_ref().and_then(|crash| crash.backtrace.first().cloned()),
        crash_latency: verdict.crash.as_ref().map(|crash| to_microseconds(crash.seconds_after_fault)),
        window_end: None,
        point: first.and_then(|first| first.point.clone()),
        finished: Local::now().to_rfc3339_opts(SecondsFormat::Secs, false),
    }
}
