//! Brings what a stopped campaign left back in step with its records.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{BufRead, BufReader},
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::atomic::Ordering,
};

use anyhow::{Context, Result};

use super::{Writer, cannot_write, files, folder, summary};
use crate::{
    notice,
    outcome::Outcome,
    store::{layout, record::Record},
    sys::{interrupt, tree::remove_tree},
};

impl Writer {
    /// Gives `seen` each record, with the index of its section. Those that may be spoiled are set aside instead.
    pub fn repair(&self, seen: &mut dyn FnMut(usize, &Record)) -> Result<()> {
        let mut unclaimed = self.run_folders()?;
        let mut entries = String::new();
        self.each_sound_record(|section, record| {
            seen(section, record);
            entries += &summary::entry(record)?;
            let stored = &self.header.sections[section];
            if let Some(path) = folder::relative_path(record, stored.settings.keep_logs)? {
                let path = self.logs.join(path);
                unclaimed.remove(&path);
                if !fs::metadata(folder::flip_log(&path, record)).is_ok_and(|log| log.len() > 0) {
                    folder::write(&path, stored, record, None, self.claim.readers)
                        .with_context(|| cannot_write(&path))?;
                }
            }
            let saved = record.output.as_ref().and_then(|output| fs::metadata(self.logs.join(output)).ok());
            self.saved_bytes.fetch_add(saved.map_or(0, |saved| saved.len()), Ordering::Relaxed);
            Ok(())
        })?;
        for path in unclaimed {
            remove_tree(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        summary::restore(&self.summary, &self.header.campaign, &entries).with_context(|| cannot_write(&self.summary))
    }

    /// The folders that this shard has written.
    fn run_folders(&self) -> Result<HashSet<PathBuf>> {
        let is_ours = |path: &PathBuf| {
            let rest = path.file_name().and_then(|name| name.to_str()?.strip_prefix(&self.header.campaign));
            rest.and_then(|rest| rest.rsplit_once('-')?.1.parse().ok()).is_some_and(|run| self.header.shard.holds(run))
        };
        let mut folders = HashSet::new();
        for section in &self.header.sections {
            let section = self.logs.join(layout::section_folder(&section.settings.section));
            for outcome in Outcome::ALL {
                for day in layout::subfolders(&section.join(outcome.folder()))? {
                    folders.extend(layout::subfolders(&day)?.into_iter().filter(is_ours));
                }
            }
        }
        Ok(folders)
    }

    /// Drops the other lines: a torn last one is cut off, and one that a power cut has damaged becomes blank.
    fn each_sound_record(&self, mut visit: impl FnMut(usize, &Record) -> Result<()>) -> Result<()> {
        let path = self.claim.part.runs();
        let file = File::options().read(true).write(true).open(&path).with_context(|| cannot_write(&path))?;
        let names = self.header.sections.iter().map(|section| section.settings.section.as_str());
        let sections: HashMap<&str, usize> = names.zip(0..).collect();
        let mut reader = BufReader::new(&file);
        let mut line = Vec::new();
        let mut offset = 0;
        let mut runs = HashSet::new();
        let latest = self.latest();
        let blank =
            |offset, length| file.write_all_at(&vec![b' '; length], offset).with_context(|| cannot_write(&path));
        while reader.read_until(b'\n', &mut line)? > 0 {
            interrupt::check()?;
            let Some(text) = line.strip_suffix(b"\n") else {
                notice::info("the last record is torn, so its run will be repeated");
                return file.set_len(offset).with_context(|| cannot_write(&path));
            };
            let record = serde_json::from_slice::<Record>(text).ok();
            match record.as_ref().and_then(|record| Some((*sections.get(record.section.as_str())?, record))) {
                Some((section, record)) if latest.sections[section].is_spoiled(record.iteration) => {
                    let aside = self.claim.part.set_aside();
                    let kept = self.claim.readers.append(&aside).and_then(|file| files::append_whole(&file, &line));
                    kept.with_context(|| cannot_write(&aside))?;
                    blank(offset, text.len())?;
                }
                Some((section, record)) if runs.insert((section, record.iteration)) => visit(section, record)?,
                _ if text.trim_ascii().is_empty() => {}
                _ => {
                    notice::info(format_args!("dropped a damaged or repeated record from {}", path.display()));
                    blank(offset, text.len())?;
                }
            }
            offset += line.len() as u64;
            line.clear();
        }
        Ok(())
    }
}
