//! Keeps two processes from writing one shard.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use super::files::{self, lock_within};
use crate::store::{format, layout::Part, readers::Readers, record::Header};

/// The children of a killed campaign hold its lock until they too are gone.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// The sole right to write in a part.
pub struct Claim {
    pub part: Part,
    pub(super) runs: File,
    pub(super) readers: Readers,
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
        let text = format::header_text(header)?;
        let store = || -> Result<()> {
            for (source, kept) in copies.iter().filter(|(_, kept)| !kept.exists()) {
                files::replace(kept, self.readers, |file| Ok(io::copy(&mut File::open(source)?, file).map(drop)?))?;
            }
            files::replace(&self.part.header(), self.readers, |file| Ok(file.write_all(text.as_bytes())?))?;
            // A power cut must not lose the new folders either.
            for folder in self.part.0.ancestors().take(4) {
                let _ = File::open(folder).and_then(|folder| folder.sync_all());
            }
            Ok(())
        };
        store().with_context(|| format!("cannot write in {}", self.part.0.display()))
    }
}
