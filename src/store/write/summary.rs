//! `summary-carolfi.log`, which campaigns on one machine share.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    time::Duration,
};

use anyhow::Result;
use chrono::DateTime;

use super::files;
use crate::store::{
    readers::Readers,
    record::{Record, Section},
};

const OPENING: &str = "[SUMMARY -- ";

/// What CAROL-FI's entries lack follows the time, so that they keep their three lines.
pub fn entry(section: &Section, record: &Record) -> Result<String> {
    let time = DateTime::parse_from_rfc3339(&record.finished)?.format("%F %T");
    let sweep = section.sweep.as_ref().map(|sweep| format!(" sweepRuns={}", sweep.runs));
    let faults = record.several_injections.as_ref().map(|all| format!(" faults={}", all.len()));
    let success = record.success.map(|is_success| format!(" success={is_success}"));
    let weight = section.balance.as_ref().map(|_| format!(" weight={}", record.weight));
    let more: String = [sweep, faults, success, weight].into_iter().flatten().collect();
    let Record { campaign, section, outcome, .. } = record;
    Ok(format!("{OPENING}{time}]{more}\nFI-uniqueID={campaign}\n{section} - {}\n", outcome.summary_label()))
}

pub fn append(path: &Path, section: &Section, record: &Record) -> Result<()> {
    let (file, length) = open_locked(path)?;
    let mut last = [b'\n'];
    if let Some(offset) = length.checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    let after_torn_entry = if last == [b'\n'] { "" } else { "\n" };
    Ok(files::append_whole(&file, format!("{after_torn_entry}{}", entry(section, record)?).as_bytes())?)
}

/// Makes `entries` the only ones of `campaign`, and keeps everybody else's.
pub fn restore(path: &Path, campaign: &str, entries: &str) -> Result<()> {
    let _lock = open_locked(path)?;
    let mut unmatched = Some(entries.as_bytes());
    each_entry(path, campaign, |entry, ours| {
        if ours {
            unmatched = unmatched.and_then(|rest| rest.strip_prefix(entry));
        }
        Ok(())
    })?;
    if unmatched.is_some_and(<[u8]>::is_empty) {
        return Ok(());
    }
    files::replace(&fs::canonicalize(path)?, Readers::Owner, |file| {
        file.get_ref().set_permissions(fs::metadata(path)?.permissions())?;
        each_entry(path, campaign, |entry, ours| if ours { Ok(()) } else { file.write_all(entry) })?;
        Ok(file.write_all(entries.as_bytes())?)
    })
}

/// The file and its length.
fn open_locked(path: &Path) -> Result<(File, u64)> {
    loop {
        let file = files::open_to_append(path)?;
        files::lock_within(&file, Duration::MAX)?;
        let metadata = file.metadata()?;
        // The last holder of the lock may have replaced the file.
        if fs::metadata(path).is_ok_and(|now| now.ino() == metadata.ino()) {
            return Ok((file, metadata.len()));
        }
    }
}

/// Visits each entry, and says whether it is the campaign's or a torn one that may have been.
fn each_entry(path: &Path, campaign: &str, mut visit: impl FnMut(&[u8], bool) -> io::Result<()>) -> io::Result<()> {
    let own_line = format!("FI-uniqueID={campaign}");
    let opens = |line: &[u8]| {
        line.starts_with(OPENING.as_bytes()) || (!line.is_empty() && OPENING.as_bytes().starts_with(line))
    };
    let mut lines = BufReader::new(File::open(path)?).split(b'\n').peekable();
    while let Some(line) = lines.next() {
        let mut entry = vec![line?];
        let is_entry = opens(&entry[0]);
        while is_entry
            && entry.len() < 3
            && let Some(line) = lines.next_if(|line| !line.as_ref().is_ok_and(|line| opens(line)))
        {
            entry.push(line?);
        }
        let ours = is_entry && entry.get(1).is_none_or(|line| own_line.as_bytes().starts_with(line));
        entry.push(vec![]);
        visit(&entry.join(&b'\n'), ours)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_torn_at_any_byte_is_restored_and_others_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("summary");
        let entry = |campaign: &str| format!("{OPENING}2026-01-02 03:04:05]\nFI-uniqueID={campaign}\nlud - Masked\n");
        let theirs = entry("theirs") + "a note\n";
        let ours = entry("ours");
        for cut in (0..ours.len() - 1).step_by(4) {
            fs::write(&path, format!("{ours}{theirs}{}", &ours[..cut])).unwrap();
            restore(&path, "ours", &ours.repeat(2)).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), format!("{theirs}{ours}{ours}"), "cut at {cut}");
        }
    }
}
