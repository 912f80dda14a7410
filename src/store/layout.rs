//! Where things are in a logs folder.
//!
//! ```text
//! summary-carolfi.log                  a shard has its own: summary-carolfi-<short id>-<K>-of-<N>.log
//! logs/_records/<campaign>/<K>-of-<N>/{header.json, runs.jsonl, leaders.jsonl, gold-<sha256>, …}
//! logs/<section>/<outcome>/<YYYY_MM_DD>/<campaign>-<YYYY_MM_DD_HH_MM_SS>-<iteration>/
//! ```

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::record::{Header, Section, Shard};

/// No section's folder has this name.
pub const RECORDS: &str = "_records";
const LONGEST_NAME: usize = 200;

/// The folder of one shard of one campaign. Only one process ever writes in it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part(pub PathBuf);

impl Part {
    pub fn new(logs: &Path, campaign: &str, shard: Shard) -> Self {
        Self(logs.join(RECORDS).join(campaign).join(shard_name(shard)))
    }

    /// Every part in a logs folder that has a header, in order of their paths.
    pub fn all(logs: &Path) -> Result<Vec<Self>> {
        let mut parts = Vec::new();
        for campaign in subfolders(&logs.join(RECORDS))? {
            parts.extend(subfolders(&campaign)?.into_iter().map(Self).filter(|part| part.header().exists()));
        }
        parts.sort();
        Ok(parts)
    }

    /// If the path is `LOGS/_records/CAMPAIGN`: the logs folder, and the campaign's parts that have a header.
    pub fn of_campaign(path: &Path) -> Result<Option<(&Path, Vec<Self>)>> {
        let records = path.parent().filter(|parent| parent.ends_with(RECORDS));
        let Some(logs) = records.and_then(Path::parent).filter(|_| path.file_name().is_some() && path.is_dir()) else {
            return Ok(None);
        };
        let logs = if logs.as_os_str().is_empty() { Path::new(".") } else { logs };
        let mut parts = Self::all(logs)?;
        parts.retain(|part| part.0.parent().and_then(Path::file_name) == path.file_name());
        Ok(Some((logs, parts)))
    }

    /// The parts of the same campaign beside it. Another machine may not have written their headers yet.
    pub fn others(&self) -> Vec<Self> {
        let all = self.0.parent().and_then(|campaign| subfolders(campaign).ok()).unwrap_or_default();
        all.into_iter().filter(|path| *path != self.0).map(Self).collect()
    }

    pub fn header(&self) -> PathBuf {
        self.0.join("header.json")
    }

    /// Exists whenever the header does.
    pub fn runs(&self) -> PathBuf {
        self.0.join("runs.jsonl")
    }

    /// The records of runs that a failed control or shortcut put in doubt. Nothing reads them.
    pub fn set_aside(&self) -> PathBuf {
        self.0.join("set-aside.jsonl")
    }

    /// The length of each leader that got to its end.
    pub fn leaders(&self) -> PathBuf {
        self.0.join("leaders.jsonl")
    }

    /// The draws of this section's open trials that have found nothing.
    pub fn misses(&self, section: usize) -> PathBuf {
        self.0.join(format!("misses-{}.jsonl", section + 1))
    }

    /// The copy of a section's input, if that was piped in.
    pub fn piped_input(&self, section: &Section) -> Option<PathBuf> {
        let has_own_file = section.settings.launch.as_ref()?.stdin.is_some();
        section.stdin_sha256.as_ref().filter(|_| !has_own_file).map(|sha256| self.0.join(format!("stdin-{sha256}")))
    }

    pub fn gold(&self, sha256: &str) -> PathBuf {
        self.0.join(format!("gold-{sha256}"))
    }
}

fn shard_name(shard: Shard) -> String {
    format!("{}-of-{}", shard.index(), shard.count())
}

/// None if the folder does not exist.
pub(super) fn subfolders(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || -> io::Result<Vec<PathBuf>> { fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect() };
    match list() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(vec![]),
        paths => {
            let paths = paths.with_context(|| format!("cannot list {}", folder.display()))?;
            Ok(paths.into_iter().filter(|path| path.is_dir()).collect())
        }
    }
}

/// The summary log, in the folder that holds `logs`. Shards may run on different machines, so they share none.
pub fn summary(logs: &Path, header: &Header) -> PathBuf {
    logs.with_file_name(match header.shard.count() {
        1 => "summary-carolfi.log".to_owned(),
        _ => format!("summary-carolfi-{}-{}.log", header.short_id(), shard_name(header.shard)),
    })
}

/// A section's name as one harmless component of a path. Different names give different folders.
pub fn section_folder(section: &str) -> String {
    let mut name = String::new();
    for (index, c) in section.char_indices() {
        let special_start = index == 0 && (c == '.' || section == RECORDS);
        if special_start || c.is_control() || "/%\\:*?\"<>|".contains(c) {
            name.extend(utf8_percent_encode(&c.to_string(), NON_ALPHANUMERIC));
        } else {
            name.push(c);
        }
    }
    if name.is_empty() || name.len() > LONGEST_NAME {
        name.truncate(name.floor_char_boundary(LONGEST_NAME));
        name = format!("{name}%-{}", hex::encode(&Sha256::digest(section)[..8]));
    }
    name
}

/// Undoes [`section_folder`].
pub(super) fn section_name(folder: &str) -> String {
    percent_decode_str(folder).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_name_stays_one_component() {
        for (section, folder) in
            [("lud single-é", "lud single-é"), ("../x", "%2E.%2Fx"), ("_records", "%5Frecords"), ("5%\n", "5%25%0A")]
        {
            assert_eq!(section_folder(section), folder);
            assert_eq!(section_name(folder), section);
        }
        let long = section_folder(&"é".repeat(300));
        let longer = section_folder(&"é".repeat(301));
        assert!(long != longer && longer.len() < 255);
    }
}
