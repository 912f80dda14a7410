//! Places a fault within its own run. A record is written before its leader has ended, and so holds only an estimate.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufRead, BufReader, ErrorKind},
};

use anyhow::{Context, Result};

use crate::{
    config::Settings,
    store::{format, layout::Part, record::Record},
};

/// In seconds, by the leaders' ids.
#[derive(Default)]
pub(super) struct LeaderLengths(HashMap<u64, f64>);

impl LeaderLengths {
    /// Skips torn and damaged lines.
    pub fn read(part: &Part) -> Result<Self> {
        let path = part.leaders();
        let lines = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            opened => opened.map(|file| BufReader::new(file).split(b'\n')),
        };
        let mut lengths = Self::default();
        let unreadable = || format!("cannot read {}", path.display());
        for line in lines.with_context(unreadable)? {
            let length = format::parse_leader(&line.with_context(unreadable)?);
            lengths.0.extend(length.map(|length| (length.leader, length.seconds)));
        }
        Ok(lengths)
    }

    pub fn place(&self, record: &mut Record, settings: &Settings) {
        let length = record.leader.and_then(|leader| self.0.get(&leader).copied());
        let Some((time, length)) = record.time.zip(length) else { return };
        let start = settings.window_start;
        let end = settings.window_end.map_or(length, |end| end.min(length));
        if start < end {
            record.set_progress((time - start) / (end - start));
        }
    }
}
