//! Finds the stored campaign that a command line means, and refuses one that has changed.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use chrono::DateTime;

use super::{Request, target::Target};
use crate::{
    config::{self, Settings},
    notice,
    store::{
        layout::Part,
        readers::Readers,
        record::{Header, Section},
        write::Claim,
    },
    text,
};

const REMEDY: &str = "Undo that, or leave out --resume to start a new campaign";

/// The latest campaign with these settings. `None` if the logs folder has nothing like it.
pub fn find(request: &Request) -> Result<Option<(Claim, Header)>> {
    let parts = match &request.campaign {
        Some(id) => Vec::from_iter(Some(Part::new(&request.logs, id, request.shard)).filter(|p| p.header().exists())),
        None => Part::all(&request.logs)?,
    };
    let mut candidates = Vec::new();
    for part in parts {
        let header = Header::read(&part.header())?;
        let is_sibling = header.shard != request.shard && header.shard.count() == request.shard.count();
        if !is_sibling && request.sections.iter().any(|settings| stored_settings(&header, settings).is_some()) {
            candidates.push((changes(request, &header), header, part));
        }
    }
    let matching = candidates.iter().filter(|(changes, ..)| changes.is_empty()).count();
    let latest = candidates.into_iter().max_by_key(|(changes, header, _)| {
        (changes.is_empty(), DateTime::parse_from_rfc3339(&header.started.time).ok())
    });
    let Some((changes, header, part)) = latest else { return Ok(None) };
    refuse(&header, &changes)?;
    if matching > 1 {
        notice::info(format_args!("{matching} campaigns match, so the latest is resumed; --seed picks another"));
    }
    let sources = header.sections.iter().flat_map(|stored| stored.programs.keys().chain(stored.inputs.keys()));
    let readers = sources.chain(&request.conf).filter(|path| path.exists()).map(|path| Readers::of(path));
    let readers = readers.fold(Readers::of_mode(&part.header()), Readers::and);
    let claim = Claim::take(part, readers)?;
    // Whoever held the claim until now may have extended the campaign.
    let header = Header::read(&claim.part.header())?;
    ensure!(
        request.iterations.is_none_or(|iterations| iterations >= header.iterations),
        "campaign {} plans {} runs for each section, and cannot be shortened; ask for at least as many",
        header.short_id(),
        header.iterations
    );
    Ok(Some((claim, header)))
}

pub fn check_files(header: &Header, targets: &[Target]) -> Result<()> {
    let mut changes: Vec<_> = targets
        .iter()
        .zip(&header.sections)
        .flat_map(|(target, stored)| target.changes_since(stored, |_| true))
        .collect();
    changes.dedup();
    refuse(header, &changes)
}

/// A changed `PATH` or library path leads to other programs than those whose hashes are stored.
pub fn check_environment(header: &Header, stored: &Section, now: &Section) -> Result<()> {
    let is_new = |sha256| !stored.programs.is_empty() && !stored.programs.values().any(|known| known == sha256);
    let new = now.programs.iter().filter(|(_, sha256)| is_new(*sha256));
    let mut changes = Vec::from_iter(new.map(|(path, _)| format!("a run now uses {}", path.display())));
    if let Some((then, now)) = stored.environment.as_ref().zip(now.environment.as_ref()) {
        let names: BTreeSet<_> =
            then.keys().chain(now.keys()).filter(|name| then.get(*name) != now.get(*name)).collect();
        changes.extend(names.into_iter().map(|name| format!("the environment variable {}", text::printable(name))));
    }
    refuse(header, &changes)
}

fn refuse(header: &Header, changes: &[String]) -> Result<()> {
    if !changes.is_empty() {
        bail!(
            "cannot resume campaign {}, because this has changed: {}\n{REMEDY}",
            header.short_id(),
            changes.join("; ")
        );
    }
    Ok(())
}

fn stored_settings<'a>(header: &'a Header, settings: &Settings) -> Option<&'a Settings> {
    header.sections.iter().map(|stored| &stored.settings).find(|stored| stored.section == settings.section)
}

fn changes(request: &Request, header: &Header) -> Vec<String> {
    let mut changes = Vec::new();
    if request.seed.is_some_and(|seed| seed != header.seed) {
        changes.push(format!("--seed (it was {})", header.seed));
    }
    if request.shard != header.shard {
        changes.push(format!("--shard (it was {})", header.shard));
    }
    let names: Vec<_> = header.sections.iter().map(|stored| stored.settings.section.as_str()).collect();
    if !request.sections.iter().map(|settings| &settings.section).eq(&names) {
        changes.push(format!("the sections (they were {})", names.join(", ")));
    }
    for settings in &request.sections {
        let keys = stored_settings(header, settings).map(|stored| config::differing_keys(stored, settings));
        if let Some(keys) = keys.filter(|keys| !keys.is_empty()) {
            changes.push(format!("{} in [{}]", keys.join(", "), settings.section));
        }
    }
    changes
}
