//! What a pack takes from logs folders: the records, the outputs that they name, and the logs that have no records.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::FileExt,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::{
    members::{Content, Kind, Members},
    study::Layout,
};
use crate::{
    campaign::{Places, contents::Contents},
    store::{format, layout, read::Source, record::Header},
    sys::interrupt,
};

const LOGS: &str = "logs";

/// `asked` are the paths that the user named.
pub fn add(
    members: &mut Members,
    campaigns: &[(&Source, &Contents)],
    layout: &Layout,
    asked: &[PathBuf],
) -> Result<()> {
    // One part may have been named several times, each for some of its sections.
    let mut parts = BTreeMap::<PathBuf, (&Source, Places, BTreeSet<&String>)>::new();
    for (source, contents) in campaigns {
        let Header { campaign, shard, .. } = &source.header;
        let name = layout::Part::new(LOGS.as_ref(), campaign, *shard).0;
        ensure!(is_inside(campaign.as_ref()), "{} is damaged; restore it from a copy", source.part.header().display());
        let (first, places, sections) = parts.entry(name).or_insert((source, Places::default(), BTreeSet::new()));
        ensure!(
            first.part.0.canonicalize()? == source.part.0.canonicalize()?,
            "{} and {} are copies of one campaign; name only one of them",
            first.part.0.display(),
            source.part.0.display()
        );
        let Places { folders, left_out } = layout.places(contents);
        places.folders.extend(folders);
        places.left_out.extend(left_out);
        sections.extend(source.sections().map(|section| &section.settings.section));
    }
    for (name, (source, places, sections)) in &parts {
        add_part(members, name, source).with_context(|| format!("cannot read {}", source.part.0.display()))?;
        members.add(&name.join(Places::FILE), Kind::Records, Content::Text(serde_json::to_vec_pretty(places)?))?;
        let header = &source.header;
        let id = header.short_id();
        if sections.len() < header.sections.len() {
            members.notes.push(format!(
                "campaign {id} comes with the records of all its sections, and the files of those named"
            ));
        }
        if header.sections.iter().any(|it| it.counted_until.is_some_and(|until| until < header.iterations_of(it))) {
            members
                .notes
                .push(format!("campaign {id} is unfinished, and is packed as far as it has come; --resume goes on"));
        }
    }
    members.notes.dedup();
    let recorded = campaigns.iter().map(|(source, _)| source.header.campaign.as_str()).collect();
    for logs in campaigns.iter().map(|(source, _)| &source.logs).collect::<BTreeSet<_>>() {
        add_other_logs(members, logs, &recorded, asked.iter().any(|path| logs.starts_with(path)))?;
    }
    Ok(())
}

fn is_inside(path: &Path) -> bool {
    path.components().all(|step| matches!(step, Component::Normal(_)))
}

/// The campaign may be running. Its header is read first, so that it counts no run that the records lack.
fn add_part(members: &mut Members, name: &Path, source: &Source) -> Result<()> {
    let part = &source.part;
    members.add(&name.join("header.json"), Kind::Records, Content::Text(fs::read(part.header())?))?;
    members.copied.push(part.header());
    for entry in fs::read_dir(&part.0)? {
        let entry = entry?;
        let (path, file_name) = (entry.path(), entry.file_name());
        let is_draft = path.extension().is_some_and(|extension| extension == "new");
        if is_draft || path == part.header() || file_name == Places::FILE || !entry.file_type()?.is_file() {
            continue;
        }
        let is_lines = path.extension().is_some_and(|extension| extension == "jsonl");
        let bytes = if is_lines { whole_lines(&File::open(&path)?)? } else { entry.metadata()?.len() };
        if path == part.runs() {
            add_saved_outputs(members, &source.logs, File::open(&path)?.take(bytes))?;
        }
        let kind = match file_name.to_string_lossy().split_once('-') {
            Some(("stdin", _)) => Kind::PipedInput,
            Some(("gold", _)) => Kind::Gold,
            _ => Kind::Records,
        };
        members.add(&name.join(file_name), kind, Content::File(path, bytes))?;
    }
    Ok(())
}

/// The length up to the last newline.
fn whole_lines(file: &File) -> io::Result<u64> {
    let mut end = file.metadata()?.len();
    let mut block = [0; 4096];
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        if let Some(at) = memchr::memrchr(b'\n', block) {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

fn add_saved_outputs(members: &mut Members, logs: &Path, runs: impl Read) -> Result<()> {
    for line in BufReader::new(runs).split(b'\n') {
        interrupt::check()?;
        let Ok(record) = format::parse_record(&line?) else { continue };
        let folder = record.output.as_ref().and_then(|output| Path::new(output).parent()).filter(|it| is_inside(it));
        let Some(folder) = folder.filter(|folder| folder.to_string_lossy().contains(&record.campaign)) else {
            continue;
        };
        for entry in fs::read_dir(logs.join(folder)).into_iter().flatten() {
            let entry = entry?;
            let is_log = entry.file_name().to_string_lossy().ends_with(&format!("-{}.log", record.campaign));
            if !entry.file_type()?.is_file() || is_log {
                continue;
            }
            members.add_file(
                &Path::new(LOGS).join(folder).join(entry.file_name()),
                Kind::SavedOutput,
                &entry.path(),
            )?;
        }
    }
    Ok(())
}

/// Runs in CAROL-FI's format count in `stats` unless their campaign has records.
fn add_other_logs(members: &mut Members, logs: &Path, recorded: &BTreeSet<&str>, is_whole: bool) -> Result<()> {
    let is_recorded = |name: &str| name.get(..uuid::fmt::Hyphenated::LENGTH).is_some_and(|id| recorded.contains(id));
    let mut walk = WalkDir::new(logs).min_depth(1).into_iter();
    let mut run_folder = None;
    while let Some(entry) = walk.next() {
        interrupt::check()?;
        let entry = entry.with_context(|| format!("cannot list {}", logs.display()))?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
        if entry.file_type().is_dir() {
            if is_recorded(&name) {
                members.left_out.insert(("they derive from the records", logs.join("*/*/*/*/carolfi-*.log")));
            }
            if name == layout::RECORDS || is_recorded(&name) {
                walk.skip_current_dir();
            } else if holds_run_log(path) {
                run_folder = Some(path.to_owned());
            }
        } else if is_whole && entry.file_type().is_file() && path.parent() == run_folder.as_deref() {
            members.add_file(&Path::new(LOGS).join(path.strip_prefix(logs)?), Kind::OldLog, path)?;
        } else if is_whole {
            members.left_out.insert(("no part of a run", path.to_owned()));
        }
    }
    Ok(())
}

fn holds_run_log(folder: &Path) -> bool {
    let is_log = |name: &str| name.starts_with("carolfi-") && name.ends_with(".log");
    fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| is_log(&entry.file_name().to_string_lossy()))
}
