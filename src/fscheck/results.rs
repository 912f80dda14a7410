//! The results folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::{
    Options, Suite, Summary,
    check::Check,
    difference::Pair,
    place::{self, Place, shown},
    summary::HEADING,
};
use crate::{notice, text::printable};

/// Creates the folder, where a hanging mount cannot reach it.
pub fn prepare(options: &Options, dir: &Place, baseline: Option<&Place>) -> Result<PathBuf> {
    let is_safe =
        |out: &Place| !baseline.into_iter().chain([dir]).any(|side| side.may_hang() && side.device == out.device);
    let name = format!("fscheck-{}", chrono::Local::now().format("%Y%m%d-%H%M%S%.3f"));
    let mut out = Place::locate(options.out.as_ref().unwrap_or(&Path::new("stats").join(&name)), options.limit)?;
    if options.out.is_none() && (!is_safe(&out) || out.path.starts_with(&dir.path)) {
        let folders = place::temporary_folders().into_iter();
        let mut places = folders.filter_map(|folder| Place::writable(&folder, options.limit).ok());
        // Every folder lies under `/`.
        let is_apart = |place: &Place| !place.path.starts_with(&dir.path) || dir.path.parent().is_none();
        if let Some(place) = places.find(|place| is_safe(place) && is_apart(place)) {
            notice::info("The results go to the temporary folder, to keep them off the folder under test.");
            out = Place::locate(&place.path.join(&name), options.limit)?;
        }
    }
    ensure!(is_safe(&out), "the results would go to {out}, a mount under test that may hang; choose another --out");
    let ready = fs::create_dir_all(&out.path).map_err(Into::into).and_then(|()| set_aside_earlier(&out.path, &name));
    ready.with_context(|| format!("cannot keep the results in {}; choose another --out", shown(&out.path)))?;
    Ok(out.path)
}

fn set_aside_earlier(out: &Path, name: &str) -> Result<()> {
    if fs::read_dir(out)?.next().is_none() {
        return Ok(());
    }
    let is_ours = fs::read(out.join("summary.md")).is_ok_and(|text| text.starts_with(HEADING.as_bytes()));
    ensure!(is_ours, "it holds other files");
    let earlier = out.join(format!("before-{name}"));
    fs::create_dir(&earlier)?;
    let diffs = Suite::value_variants().iter().map(|suite| format!("{suite}.diff"));
    for entry in diffs.chain(["here", "baseline", "summary.json", "summary.md"].map(String::from)) {
        if out.join(&entry).exists() {
            fs::rename(out.join(&entry), earlier.join(&entry))?;
        }
    }
    notice::info(format_args!("Earlier results were moved to {}", shown(&earlier)));
    Ok(())
}

pub fn write(out: &Path, summary: &Summary) -> Result<()> {
    let save = |name: &str, text: String| {
        fs::write(out.join(name), text).with_context(|| format!("cannot write {}", shown(&out.join(name))))
    };
    save("summary.json", serde_json::to_string_pretty(summary)? + "\n")?;
    save("summary.md", summary.markdown())?;
    for pairs in summary.steps.chunk_by(|a, b| a.suite == b.suite) {
        save(&format!("{}.diff", pairs[0].suite), diff(pairs))?;
    }
    Ok(())
}

/// The checks whose verdicts differ, the baseline's marked `-` and ours `+`.
fn diff(pairs: &[Pair]) -> String {
    let mut text = "--- baseline\n+++ here\n".to_owned();
    let verdict = |check: Option<&Check>| check.map(|check| (check.status, check.errors));
    for pair in pairs {
        for (name, here, baseline) in pair.checks().filter(|&(_, here, baseline)| verdict(here) != verdict(baseline)) {
            for (sign, check) in [('-', baseline), ('+', here)] {
                if let Some(Check { status, detail, .. }) = check {
                    text += printable(&format!("{sign}{} {name}: {status} {detail}", pair.name)).trim_end();
                    text.push('\n');
                }
            }
        }
    }
    text
}
