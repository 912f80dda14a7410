//! Writes a page or a chart that the user has asked for.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result};

use crate::store::readers::Readers;

/// Makes its folder too.
pub fn write(path: &Path, text: &str, readers: Readers) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = folder.and_then(|()| readers.create(path)?.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))
}
