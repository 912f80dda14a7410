//! Summary logs: a time, a campaign and `SECTION - OUTCOME` for each run.

use std::{
    collections::{HashMap, HashSet},
    fs,
    hash::{BuildHasher, RandomState},
    path::Path,
    str::FromStr,
};

use anyhow::{Context, Result, ensure};

use super::{
    design::{Design, Tool},
    experiments::Survey,
    folders::{Counts, Known},
    run::{Run, Standing, Visit},
    source::{Location, Source},
    text::{after, lines, logged_weight, read_text},
};
use crate::{outcome::Outcome, store::layout};

const LIMIT_MIB: u64 = 1024;
const SWEEP_RUNS: &str = "sweepRuns=";

/// The shards beside a summary log that have written to it. Unlike it, their records say what ran.
pub(super) fn sources(path: &Path) -> Vec<Source> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let beside =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| path.with_file_name(entry.file_name()));
    let mut sources: Vec<Source> = beside.flat_map(|logs| Source::all(&logs).unwrap_or_default()).collect();
    sources.retain(|source| layout::summary(&source.logs, &source.header) == path);
    if !sources.is_empty() {
        let text = read_text(path, LIMIT_MIB).unwrap_or_default();
        sources.retain(|source| text.contains(&source.header.campaign));
    }
    sources
}

/// A summary adds only the runs that neither records, run folders nor an earlier summary have given.
pub(super) fn each<'a>(
    locations: &[Location],
    recorded: &HashSet<&str>,
    (mut known, mut in_folders): (Known, Counts),
    survey: &mut Survey<'a>,
    visit: Visit<'_, 'a>,
    notes: &mut Vec<String>,
) -> Result<()> {
    // Entries have no identity, and several may be alike. So each counts as often as any one file holds it.
    let hasher = RandomState::new();
    let mut most = HashMap::<u64, u32>::new();
    for location @ Location { path, .. } in locations {
        let text = read_text(path, LIMIT_MIB).with_context(|| format!("cannot read {}", path.display()))?;
        let mut time = "";
        let mut more = "";
        let mut campaign = "";
        let lengths = if text.contains(SWEEP_RUNS) { entries_of_each(&text) } else { HashMap::new() };
        let mut strays = 0_u64;
        let mut first_stray = None;
        let shard = shard_of(path);
        let mut here = HashMap::<u64, u32>::new();
        for (number, line) in lines(&text) {
            if let Some((section, outcome)) = verdict(line) {
                let key = hasher.hash_one((&shard, time, more, campaign, section, outcome));
                let nth = here.entry(key).or_default();
                let most = most.entry(key).or_default();
                *nth += 1;
                if *nth <= *most || recorded.contains(campaign) || !location.keeps(campaign, section) {
                    continue;
                }
                *most = *nth;
                match in_folders.get_mut(&(campaign.to_owned(), section.to_owned(), outcome)) {
                    Some(left @ 1..) => *left -= 1,
                    _ => {
                        let mut run = Run::old_style(campaign, section, outcome);
                        run.record.id = format!("{}:{number}", path.display());
                        run.record.finished = time.replacen(' ', "T", 1);
                        run.record.success = field(more, "success=");
                        if let Some(weight) = field::<String>(more, "weight=") {
                            run.record.weight = logged_weight(&weight).with_context(|| run.record.id.clone())?;
                        }
                        let first_met = || match field(more, SWEEP_RUNS) {
                            None => (survey.add(campaign, section, Design::default()), Standing::Counted),
                            Some(runs) => {
                                let design = Design::of_logged_sweep(Tool::Unknown, campaign, runs);
                                let is_whole = lengths.get(&(campaign, section)) == Some(&runs);
                                let standing = if is_whole { Standing::Counted } else { Standing::Unconfirmed };
                                (survey.add(campaign, section, design), standing)
                            }
                        };
                        let (experiment, standing) =
                            *known.entry((campaign.to_owned(), section.to_owned())).or_insert_with(first_met);
                        visit(survey.enter(experiment, Run { standing, ..run }))?;
                    }
                }
            } else if let Some(rest) = after(line, "[SUMMARY") {
                (time, more) = rest.split_once(']').unwrap_or((rest, ""));
                time = time.trim_matches(['-', ' ']);
            } else if let Some(rest) = after(line, "FI-uniqueID") {
                campaign = rest.trim_start_matches(['=', ' ']);
            } else {
                strays += 1;
                first_stray = first_stray.or(Some(number));
            }
        }
        ensure!(!here.is_empty(), "{} holds no runs; name a logs folder or a summary-carolfi.log", path.display());
        notes.extend(first_stray.map(|number| {
            format!(
                "lines that are not understood are left out: {strays} in {}, the first is line {number}",
                path.display()
            )
        }));
    }
    Ok(())
}

/// Of those that we add after an entry's time.
fn field<T: FromStr>(fields: &str, label: &str) -> Option<T> {
    fields.split(' ').find_map(|field| field.strip_prefix(label)?.parse().ok())
}

/// By campaign and section.
fn entries_of_each(text: &str) -> HashMap<(&str, &str), u64> {
    let mut counts = HashMap::new();
    let mut campaign = "";
    for (_, line) in lines(text) {
        if let Some((section, _)) = verdict(line) {
            *counts.entry((campaign, section)).or_default() += 1;
        } else if let Some(rest) = line.strip_prefix("FI-uniqueID=") {
            campaign = rest;
        }
    }
    counts
}

/// The shards of a campaign share its id, and only their files' names tell their entries apart.
fn shard_of(path: &Path) -> Option<u32> {
    let (start, _) = path.file_name()?.to_str()?.rsplit_once("-of-")?;
    start.rsplit('-').next()?.parse().ok()
}

fn verdict(line: &str) -> Option<(&str, Outcome)> {
    let (section, label) = line.rsplit_once('-')?;
    let outcome =
        Outcome::ALL.into_iter().find(|outcome| outcome.summary_label().eq_ignore_ascii_case(label.trim()))?;
    Some((section.trim(), outcome))
}
