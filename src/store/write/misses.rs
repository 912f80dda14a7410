//! The draws of open trials that have found nothing, so that no resume asks them again.
//!
//! A trial is open because it has missed. A second try at the same moments and lots would favour whatever was rare there.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result};

use super::files::{self, cannot_write};
use crate::{
    sampling::{Miss, MissLog},
    store::{format, readers::Readers},
};

/// The file is written anew once it has so many lines that are of no more use.
const MOST_STALE_LINES: usize = 100_000;

/// Of one section. It is not synced: a power cut costs only as many misses as records.
pub struct Misses {
    path: PathBuf,
    readers: Readers,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// By iteration, in the order of their answers, each with the index of its draw.
    open: BTreeMap<u64, Vec<(u32, Miss)>>,
    file: Option<File>,
    stale_lines: usize,
}

impl Misses {
    /// Keeps those of the iterations that are `still_open`. Lines that are torn are left out.
    pub(super) fn open(path: PathBuf, readers: Readers, still_open: impl Fn(u64) -> bool) -> Result<Self> {
        let mut held = Held::default();
        let stored = if path.exists() { fs::read(&path).with_context(|| cannot_write(&path))? } else { vec![] };
        for (iteration, draw, miss) in stored.split(|&byte| byte == b'\n').flat_map(format::parse_miss) {
            if still_open(iteration) {
                held.open.entry(iteration).or_default().push((draw, miss));
            }
        }
        let misses = Self { path, readers, held: held.into() };
        misses.tidy().map(|()| misses)
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Once the trial is on record.
    pub fn forget(&self, iteration: u64) -> Result<()> {
        let mut held = self.held();
        held.stale_lines += held.open.remove(&iteration).map_or(0, |misses| misses.len());
        if held.stale_lines > MOST_STALE_LINES { self.rewrite(&mut held) } else { Ok(()) }
    }

    /// Leaves no file if no trial is open.
    pub fn tidy(&self) -> Result<()> {
        self.rewrite(&mut self.held())
    }

    fn rewrite(&self, held: &mut Held) -> Result<()> {
        (held.file, held.stale_lines) = (None, 0);
        let mut all =
            held.open.iter().flat_map(|(&it, misses)| misses.iter().map(move |&(draw, miss)| (it, draw, miss)));
        let written = match held.open.is_empty() {
            true if self.path.exists() => fs::remove_file(&self.path).map_err(Into::into),
            true => Ok(()),
            false => files::replace(&self.path, self.readers, |file| {
                all.try_for_each(|miss| Ok(file.write_all(format::miss_line(miss)?.as_bytes())?))
            }),
        };
        written.with_context(|| cannot_write(&self.path))
    }
}

impl MissLog for Misses {
    fn of(&self, iteration: u64) -> Vec<(u32, Miss)> {
        self.held().open.get(&iteration).cloned().unwrap_or_default()
    }

    /// Whatever keeps it from the file also fails the next record, and [`Self::tidy`] then tries again.
    fn note(&self, iteration: u64, draw: u32, miss: Miss) {
        let mut held = self.held();
        held.open.entry(iteration).or_default().push((draw, miss));
        held.file = held.file.take().or_else(|| self.readers.append(&self.path).ok());
        if let (Some(file), Ok(line)) = (&held.file, format::miss_line((iteration, draw, miss))) {
            let _ = files::append_whole(file, line.as_bytes());
        }
    }
}
