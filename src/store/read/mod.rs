//! Reads runs from logs folders and summary logs, ours and CAROL-FI's, each run once.

mod folders;
mod records;
mod summary;

use std::{
    collections::HashSet,
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use super::{
    layout::{self, Part},
    record::{Header, Record, Section},
};
use crate::{
    fault::{Model, Site},
    outcome::Outcome,
    terminal,
};

pub use records::{Found, find};

/// One shard of one campaign, and where it was found.
pub struct Source {
    pub logs: PathBuf,
    pub part: Part,
    pub header: Header,
    /// The index of the one section that was asked for.
    only: Option<usize>,
}

impl Source {
    fn all(logs: &Path) -> Result<Vec<Self>> {
        let source =
            |part: Part| Ok(Self { header: Header::read(&part.header())?, logs: logs.into(), part, only: None });
        Part::all(logs)?.into_iter().map(source).collect()
    }

    pub fn sections(&self) -> impl Iterator<Item = &Section> {
        let wanted = |(index, section)| self.only.is_none_or(|only| only == index).then_some(section);
        self.header.sections.iter().enumerate().filter_map(wanted)
    }
}

/// A run with what is known of its campaign.
pub struct Run<'a> {
    /// Without its `point`, which only [`find`] gives.
    pub record: Record,
    /// `None` for a run in CAROL-FI's format, which lacks much of a record: its `iteration` and `draws` are 0.
    pub origin: Option<(&'a Source, &'a Section)>,
    /// Unlike the record's, these two may be unknown.
    pub model: Option<Model>,
    pub site: Option<Site>,
    /// The seconds between which its fault was to strike.
    pub window: Option<(f64, f64)>,
}

impl Run<'_> {
    /// A run in CAROL-FI's format, of which nothing more is known yet.
    pub fn old_style(campaign: &str, section: &str, outcome: Outcome) -> Self {
        let record = Record { campaign: campaign.into(), section: section.into(), outcome, ..BLANK_RECORD.clone() };
        Self { record, origin: None, model: None, site: None, window: None }
    }
}

/// A record that says as little as one can.
pub static BLANK_RECORD: LazyLock<Record> = LazyLock::new(|| {
    let required = r#"{"id": "", "campaign": "", "section": "", "iteration": 0, "engine": "", "model": "single",
        "site": "variable", "outcome": "failed", "draws": 0, "late_draws": 0, "finished": ""}"#;
    serde_json::from_str(required).expect("a record's other fields are optional")
});

type Visit<'v, 'a> = &'v mut dyn FnMut(Run<'a>) -> Result<()>;

/// Everything that some paths hold.
#[derive(Default)]
pub struct Results {
    pub sources: Vec<Source>,
    /// Folders that hold runs in CAROL-FI's format, or are one.
    folders: Vec<PathBuf>,
    summaries: Vec<PathBuf>,
}

impl Results {
    /// Each path is a logs folder, a folder above some, one section as `LOGS/SECTION`, or a summary log.
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut results = Self::default();
        for path in paths {
            let before = results.places();
            results.add(path).with_context(|| format!("cannot read the results in {}", path.display()))?;
            ensure!(
                results.places() > before,
                "{} holds no runs; run a campaign first, or name a logs folder or a summary log",
                path.display()
            );
        }
        Ok(results)
    }

    fn places(&self) -> usize {
        self.sources.len() + self.folders.len() + self.summaries.len()
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        let is_section = !path.is_file() && !path.join(layout::RECORDS).exists() && self.add_section(path)?;
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => self.search(path)?,
            Ok(_) => self.summaries.push(path.into()),
            // With `keepLogs = none` a section has no folder.
            Err(_) if is_section => {}
            Err(error) => bail!("{error}; name a logs folder, one of its sections as LOGS/SECTION, or a summary log"),
        }
        Ok(())
    }

    fn add_section(&mut self, path: &Path) -> Result<bool> {
        let resolved = path.canonicalize().unwrap_or_else(|_| path.into());
        let path = if path.file_name().is_some() { path } else { &resolved };
        let (Some(logs), Some(name)) = (path.parent(), path.file_name()) else { return Ok(false) };
        let named = |section: &Section| {
            let section = &section.settings.section;
            *name == **section || *name == *layout::section_folder(section)
        };
        let before = self.sources.len();
        for source in Source::all(if logs.as_os_str().is_empty() { Path::new(".") } else { logs })? {
            if let Some(index) = source.header.sections.iter().position(named) {
                self.sources.push(Source { only: Some(index), ..source });
            }
        }
        Ok(self.sources.len() > before)
    }

    /// Finds records and old-style runs at any depth, without listing the runs yet.
    fn search(&mut self, root: &Path) -> Result<()> {
        let absolute = root.canonicalize()?;
        let mut walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let entry = match entry {
                Ok(entry) if entry.file_type().is_dir() => entry,
                Err(error) if error.depth() == 0 => return Err(error.into()),
                Err(error) => {
                    terminal::notice(terminal::printable(&format!("note: skipped: {error}")));
                    continue;
                }
                Ok(_) => continue,
            };
            let path = absolute.join(entry.path().strip_prefix(root)?);
            if entry.file_name() == layout::RECORDS {
                self.sources.extend(Source::all(entry.path().parent().unwrap_or(root))?);
            } else if folders::holds_runs(&path) {
                self.folders.push(path);
            } else if entry.file_name() != "__MACOSX" {
                continue;
            }
            walk.skip_current_dir();
        }
        Ok(())
    }

    /// Visits every run once. Returns what a reader of the numbers must know, having given each as a notice.
    pub fn each<'a>(&'a self, mut visit: impl FnMut(Run<'a>) -> Result<()>) -> Result<Vec<String>> {
        let mut caveats = records::each(&self.sources, &mut visit)?;
        let recorded: HashSet<&str> = self.sources.iter().map(|source| &*source.header.campaign).collect();
        let in_folders = folders::each(&self.folders, &recorded, &mut visit, &mut caveats)?;
        summary::each(&self.summaries, &recorded, in_folders, &mut visit, &mut caveats)?;
        for caveat in &caveats {
            terminal::notice(format_args!("note: {}", terminal::printable(caveat)));
        }
        Ok(caveats)
    }
}

/// A whole text file, however it was saved.
pub fn read_text(path: &Path, limit_mib: u64) -> Result<String> {
    let (file, limit) = (fs::File::open(path)?, limit_mib << 20);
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
fn lines(text: &str) -> impl Iterator<Item = (u64, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim)).filter(|(_, line)| !line.is_empty())
}

/// What follows a prefix in any letter case, trimmed.
fn after<'t>(line: &'t str, prefix: &str) -> Option<&'t str> {
    line.split_at_checked(prefix.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        .map(|(_, rest)| rest.trim())
}
