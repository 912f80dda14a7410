//! Finds one run by its id.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::{
    records::{LISTED, list, read},
    results::Results,
    source::Source,
};
use crate::store::record::Record;

/// A run that was looked up by its id.
pub struct Found {
    pub source: Source,
    /// An index into the header's sections.
    pub section: usize,
    pub record: Record,
}

/// The run with this id, or else the only one whose id starts so.
pub fn find(logs: &Path, id: &str) -> Result<Found> {
    let id = id.trim().to_ascii_lowercase();
    let mut sources = Results::open(&[PathBuf::from(logs)])?.sources;
    let mut matches: BTreeMap<String, (usize, Record)> = BTreeMap::new();
    for (index, source) in sources.iter().enumerate() {
        if !id.starts_with(source.header.short_id()) && !source.header.short_id().starts_with(&id) {
            continue;
        }
        read(&source.part.runs(), &mut |record| {
            if record.id == id || record.id.starts_with(&id) && matches.len() <= LISTED {
                matches.entry(record.id.clone()).or_insert((index, record));
            }
            Ok(())
        })?;
    }
    let only = if matches.len() == 1 { matches.pop_first().map(|(_, run)| run) } else { matches.remove(&id) };
    let Some((index, record)) = only else {
        match list(matches.into_keys()) {
            Some(ids) => bail!("several runs start with {id}: {ids}; give more of the id"),
            None => bail!(
                "{} holds no record of a run {id}; `carolfi runs` lists the ids, and --logs names another folder \
                 (runs in CAROL-FI's format have no record)",
                logs.display()
            ),
        }
    };
    let source = sources.swap_remove(index);
    let section = source.header.sections.iter().position(|section| section.settings.section == record.section);
    let section = section.with_context(|| format!("{} lacks the run's section", source.part.header().display()))?;
    Ok(Found { source, section, record })
}
