//! Text files that any editor may have saved.

use std::{fs, io::Read, path::Path};

use anyhow::{Context, Result, ensure};

use crate::store::record::WEIGHTS;

/// A whole text file, however it was saved.
pub fn read_text(path: &Path, limit_mib: u64) -> Result<String> {
    let file = fs::File::open(path)?;
    let limit = limit_mib << 20;
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    if size <= limit {
        bytes.reserve(size as usize + 1);
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    ensure!(size.max(bytes.len() as u64) <= limit, "it is larger than the limit of {limit_mib} MiB");
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Each line that is not blank, trimmed, with its number. A lone CR ends a line too.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (u64, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim)).filter(|(_, line)| !line.is_empty())
}

/// What follows a prefix in any letter case, trimmed.
pub(super) fn after<'t>(line: &'t str, prefix: &str) -> Option<&'t str> {
    line.split_at_checked(prefix.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        .map(|(_, rest)| rest.trim())
}

/// That of a balanced campaign's run, as we add it to CAROL-FI's logs.
pub(super) fn logged_weight(text: &str) -> Result<f64> {
    let weight = text.trim().parse().ok().filter(|weight| WEIGHTS.contains(weight));
    weight.with_context(|| format!("{text:?} is no weight; restore the log, or name the folder that holds _records"))
}
