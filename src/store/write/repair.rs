//! Brings what a stopped campaign left back in step with its records.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{BufRead, BufReader, Seek},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    claim::Claim,
    files::{self, cannot_write},
    folder, summary,
};
use crate::{
    notice,
    outcome::Outcome,
    store::{
        format,
        iterations::Iterations,
        layout,
        record::{Header, Record},
    },
    sys::{interrupt, tree::remove_tree},
};

/// Gives `seen` each record that stands, with the index of its section. Returns the size of the saved outputs.
pub fn repair(logs: &Path, claim: &Claim, header: &Header, seen: &mut dyn FnMut(usize, &Record)) -> Result<u64> {
    let mut unclaimed = run_folders(logs, header)?;
    let mut entries = String::new();
    let mut saved_bytes = 0;
    each_standing_record(claim, header, |section, record| {
        seen(section, record);
        entries += &summary::entry(&header.sections[section], record)?;
        let stored = &header.sections[section];
        if let Some(path) = folder::relative_path(record, stored.settings.keep_logs)? {
            let path = logs.join(path);
            unclaimed.remove(&path);
            if !fs::metadata(folder::flip_log(&path, record)).is_ok_and(|log| log.len() > 0) {
                folder::write(&path, stored, record, None, claim.readers).with_context(|| cannot_write(&path))?;
            }
        }
        saved_bytes += folder::saved_bytes(logs, record);
        Ok(())
    })?;
    for path in unclaimed {
        remove_tree(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    let summary = layout::summary(logs, header);
    summary::restore(&summary, &header.campaign, &entries).with_context(|| cannot_write(&summary))?;
    Ok(saved_bytes)
}

/// The folders that this shard has written.
fn run_folders(logs: &Path, header: &Header) -> Result<HashSet<PathBuf>> {
    let is_ours = |path: &PathBuf| {
        let rest = path.file_name().and_then(|name| name.to_str()?.strip_prefix(&header.campaign));
        rest.and_then(|rest| rest.rsplit_once('-')?.1.parse().ok()).is_some_and(|run| header.shard.holds(run))
    };
    let mut folders = HashSet::new();
    for section in &header.sections {
        let section = logs.join(layout::section_folder(&section.settings.section));
        for outcome in Outcome::ALL {
            for day in layout::subfolders(&section.join(outcome.folder()))? {
                folders.extend(layout::subfolders(&day)?.into_iter().filter(is_ours));
            }
        }
    }
    Ok(folders)
}

/// Drops the other lines: a torn last one is cut off, and any other is set aside and becomes blank.
fn each_standing_record(
    claim: &Claim,
    header: &Header,
    mut visit: impl FnMut(usize, &Record) -> Result<()>,
) -> Result<()> {
    let path = claim.part.runs();
    let file = File::options().read(true).write(true).open(&path).with_context(|| cannot_write(&path))?;
    let names = header.sections.iter().map(|section| section.settings.section.as_str());
    let sections: HashMap<&str, usize> = names.zip(0..).collect();
    let parse = |line: &[u8]| {
        let record = format::parse_record(line).ok()?;
        Some((*sections.get(record.section.as_str())?, record))
    };
    let mut visited = Vec::from_iter(header.sections.iter().map(|_| Iterations::default()));
    let torn_at = each_line(&file, |offset, line| {
        match parse(line) {
            Some((section, record)) if header.sections[section].sets_aside(record.iteration) => {}
            Some((section, record)) if visited[section].insert(record.iteration) => return visit(section, &record),
            _ if line.trim_ascii().is_empty() => return Ok(()),
            _ => notice::info(format_args!("set aside a damaged or repeated record of {}", path.display())),
        }
        let aside = claim.part.set_aside();
        let kept = claim.readers.append(&aside).and_then(|file| files::append_whole(&file, line));
        kept.with_context(|| cannot_write(&aside))?;
        file.write_all_at(&vec![b' '; line.len() - 1], offset).with_context(|| cannot_write(&path))
    })?;
    if let Some(offset) = torn_at {
        notice::info("the last record is torn, so its run will be repeated");
        file.set_len(offset).with_context(|| cannot_write(&path))?;
    }
    Ok(())
}

/// Visits each whole line, with its offset and its newline. Returns the offset of a torn last one.
fn each_line(mut file: &File, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<Option<u64>> {
    file.rewind()?;
    let mut reader = BufReader::new(file);
    let mut line = Vec::new();
    let mut offset = 0;
    while reader.read_until(b'\n', &mut line)? > 0 {
        interrupt::check()?;
        if !line.ends_with(b"\n") {
            return Ok(Some(offset));
        }
        visit(offset, &line)?;
        offset += line.len() as u64;
        line.clear();
    }
    Ok(None)
}
