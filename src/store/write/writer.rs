//! Stores runs as they end.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use anyhow::{Context, Result};

use super::{
    claim::Claim,
    files::{self, cannot_write, open_to_append},
    folder,
    misses::Misses,
    repair::repair,
    summary,
};
use crate::{
    notice,
    outcome::Outcome,
    store::{
        format, layout,
        record::{Header, Record, Section, record_of},
    },
    sys::tree::remove_tree,
    trial::{LeaderLength, Trial},
};

/// Shared by all workers.
pub struct Writer {
    /// As it was at the start; see [`Self::latest`].
    pub header: Header,
    latest: Mutex<Header>,
    claim: Claim,
    logs: PathBuf,
    summary: PathBuf,
    /// Keeps records and summary entries in one order.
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
    pub fn write(&self, section: usize, trial: &Trial, window_end: f64, progress: Option<f64>) -> Result<Record> {
        let mut record = record_of(&self.header, section, trial);
        record.window_end = (window_end != self.header.sections[section].window_end).then_some(window_end);
        progress.into_iter().for_each(|share| record.set_progress(share));
        let (record, turn) = self.store(section, record, trial)?;
        summary::append(&self.summary, &self.header.sections[section], &record)
            .with_context(|| cannot_write(&self.summary))?;
        drop(turn);
        Ok(record)
    }

    /// They are not synced: a record that lacks its leader's length keeps its estimate.
    pub fn write_leaders(&self, lengths: Vec<LeaderLength>) -> Result<()> {
        if lengths.is_empty() {
            return Ok(());
        }
        let lines: String = lengths.into_iter().map(format::leader_line).collect::<Result<_>>()?;
        let path = self.claim.part.leaders();
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let appended = self.claim.readers.append(&path).and_then(|file| files::append_whole(&file, lines.as_bytes()));
        appended.with_context(|| cannot_write(&path))
    }

    pub fn misses(&self, section: usize, still_open: impl Fn(u64) -> bool) -> Result<Misses> {
        Misses::open(self.claim.part.misses(section), self.claim.readers, still_open)
    }

    /// Writes the folder and the record. No other record follows while the lock is held.
    fn store(&self, section: usize, mut record: Record, trial: &Trial) -> Result<(Record, MutexGuard<'_, ()>)> {
        let stored = &self.header.sections[section];
        let folder = folder::relative_path(&record, stored.settings.keep_logs)?;
        let mut write_folder = || -> Result<()> {
            if let Some(folder) = &folder {
                let path = self.logs.join(folder);
                folder::write(&path, stored, &record, Some(trial), self.claim.readers)
                    .with_context(|| cannot_write(&path))?;
                record.output = self.save_outputs(section, trial, folder)?;
            }
            Ok(())
        };
        let turn = write_folder().and_then(|()| self.append(&record)).inspect_err(|_| {
            let _ = folder.as_ref().map(|folder| remove_tree(&self.logs.join(folder)));
        })?;
        Ok((record, turn))
    }

    fn append(&self, record: &Record) -> Result<MutexGuard<'_, ()>> {
        let line = format::record_line(record)?;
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

    /// The header with all its updates.
    pub fn latest(&self) -> Header {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The headers of the campaign's other shards in this logs folder, as far as they can be read.
    pub fn other_shards(&self) -> impl Iterator<Item = Header> {
        self.claim.part.others().into_iter().filter_map(|part| Header::read(&part.header()).ok())
    }

    /// Changes what the header says of a section. It never gets ahead of the records.
    pub fn update_section(&self, section: usize, change: impl FnOnce(&mut Section)) -> Result<()> {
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

    /// Brings all files back in step with the records, and gives `seen` each that stands, with the index of its
    /// section. Those that a failed control or shortcut puts in doubt are set aside. No run may be under way.
    pub fn repair(&self, seen: &mut dyn FnMut(usize, &Record)) -> Result<()> {
        // The trials that are set aside begin anew, so the open ones must too.
        for (section, _) in self.latest().sections.iter().enumerate().filter(|(_, it)| it.failed_control.is_some()) {
            self.misses(section, |_| false)?;
        }
        let saved_bytes = repair(&self.logs, &self.claim, &self.latest(), seen)?;
        self.saved_bytes.store(saved_bytes, Ordering::Relaxed);
        Ok(())
    }
}
