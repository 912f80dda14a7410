//! Finds the stored campaign that a command line means, and refuses one that has changed.

use std::{collections::BTreeSet, env, path::Path};

use anyhow::{Context, Result, bail, ensure};
use chrono::DateTime;

use super::{
    Length, Request, balancing, environment, inherited,
    moved::{self, Whereabouts},
    system_programs,
    target::Target,
    variables,
};
use crate::{
    config::{self, Settings},
    doubt::Doubt,
    engine::{self, inherited::Variables},
    notice,
    sampling::GroupBy,
    store::{
        layout::Part,
        readers::Readers,
        record::{Header, Section},
        write::Claim,
    },
    text,
    workspace::Relocation,
};

const REMEDY: &str = "Undo that, or leave out --resume to start a new campaign";

/// A stored campaign that is ours to continue.
pub struct Resumed {
    pub claim: Claim,
    pub found: Whereabouts,
}

/// The latest campaign with these settings, or with any if there are none. `None` if the logs have nothing like it.
pub fn find(request: &Request) -> Result<Option<(Resumed, Header)>> {
    let parts = match &request.campaign {
        Some(id) => Vec::from_iter(Some(Part::new(&request.logs, id, request.shard)).filter(|p| p.header().exists())),
        None => Part::all(&request.logs)?,
    };
    let parts = match &request.resumed_id {
        Some(id) => with_id(parts, id, request)?,
        None => parts,
    };
    let mut candidates = Vec::new();
    for part in parts {
        let header = Header::read(&part.header())?;
        let is_sibling = header.shard != request.shard && header.shard.count() == request.shard.count();
        let is_alike = request.sections.iter().any(|settings| stored_settings(&header, settings).is_some());
        let is_of_this_command = header.sections.iter().all(|stored| stored.settings.is_sweep == request.is_sweep);
        ensure!(
            is_of_this_command || request.resumed_id.is_none(),
            "campaign {} was begun by another command; resume it with carolfi {}",
            header.short_id(),
            if request.is_sweep { "run" } else { "sweep" }
        );
        if request.resumed_id.is_some()
            || (is_of_this_command && !is_sibling && (is_alike || request.sections.is_empty()))
        {
            candidates.push((changes(request, &header), header, part));
        }
    }
    let matching = candidates.iter().filter(|(changes, ..)| changes.is_empty());
    let matching = Vec::from_iter(matching.map(|(_, header, _)| text::printable(header.short_id())));
    let directory = request.sections.first().map(|settings| &*settings.directory);
    let latest = candidates.into_iter().max_by_key(|(changes, header, _)| {
        let is_here = header.sections.first().map(|stored| &*stored.settings.directory) == directory;
        (changes.is_empty(), is_here, DateTime::parse_from_rfc3339(&header.started.time).ok())
    });
    let Some((changes, header, part)) = latest else { return Ok(None) };
    refuse(&header, &changes)?;
    if matching.len() > 1 {
        let (count, ids) = (matching.len(), matching.join(", "));
        notice::info(format_args!("{count} campaigns match ({ids}), so the latest is resumed; --id ID picks another"));
    }
    let found = moved::find(&part, &header.started, &Vec::from_iter(&header.sections), directory)?;
    let sources = header.sections.iter().flat_map(|stored| stored.programs.keys().chain(stored.inputs.keys()));
    let sources = sources.map(|path| found.relocation.real(path)).chain(request.conf.clone());
    let readers = sources.filter(|path| path.exists()).map(|path| Readers::of(&path));
    let readers = readers.fold(Readers::of_mode(&part.header()), Readers::and);
    let claim = Claim::take(part, readers)?;
    // Whoever held the claim until now may have extended the campaign.
    let header = Header::read(&claim.part.header())?;
    Ok(Some((Resumed { claim, found }, header)))
}

/// Those of each section, once the campaign is resumed.
pub fn iterations(length: Option<Length>, header: &Header) -> Result<u64> {
    let asked = length.map(|it| balancing::planned_runs(it.runs_for_margin(), &header.sections).unwrap_or(it.runs()));
    let planned = header.sections.iter().map(|stored| header.iterations_of(stored)).max().unwrap_or_default();
    ensure!(
        asked.is_none_or(|iterations| iterations >= planned),
        "campaign {} plans {planned} runs for a section, and cannot be shortened; ask for at least as many",
        header.short_id()
    );
    Ok(asked.unwrap_or(header.iterations))
}

/// The parts of the one campaign whose id starts so.
fn with_id(mut parts: Vec<Part>, start: &str, request: &Request) -> Result<Vec<Part>> {
    let id_of = |part: &Part| part.0.parent().and_then(Path::file_name).unwrap_or_default().display().to_string();
    let ids = |parts: &[Part]| Vec::from_iter(BTreeSet::from_iter(parts.iter().map(|it| text::printable(&id_of(it)))));
    let (all, logs) = (ids(&parts), request.logs.display());
    parts.retain(|part| id_of(part).starts_with(start));
    let known = if all.is_empty() { "none".to_owned() } else { all.join(", ") };
    ensure!(!parts.is_empty(), "{logs} has no campaign {start}; it has {known}");
    let matching = ids(&parts);
    ensure!(matching.len() == 1, "several campaigns start with {start}: {}; give more of the id", matching.join(", "));
    Ok(parts)
}

/// Lets the runs of a study that has moved see their old paths and variables. Stand-ins go into `scratch`.
pub fn restore(found: &mut Whereabouts, header: &Header, scratch: &Path) -> Result<()> {
    let sections = Vec::from_iter(&header.sections);
    found.add_stand_ins(&sections, scratch).context("cannot make stand-ins for the study's folders")?;
    found.check_again(&sections);
    inherited::find_libraries(&sections, &mut found.relocation);
    // GDB keeps our environment, and would itself get that cache.
    let restored = header.started.inherited.as_ref().filter(|_| sections.iter().all(|it| it.engine != "gdb"));
    if let Some(then) = restored {
        inherited::restore_library_cache(&sections, None, &mut found.relocation, scratch)?;
        let ours: Variables = env::vars_os().collect();
        let mut named = BTreeSet::new();
        for stored in &sections {
            named.extend(inherited::named_variables(&found.section(stored), &ours)?.into_keys());
        }
        engine::inherited::replace(Some(variables::with_values(&then.variables, &ours, &named)));
    }
    found.relocation.clone().install();
    let old = &sections[0].settings.directory;
    notice::info(format_args!(
        "the campaign began in {}; its runs see that path{}",
        text::printable(&old.to_string_lossy()),
        if restored.is_some() { ", and get its locale and search paths" } else { "" }
    ));
    Ok(())
}

/// Names what is not as at the campaign's start, and gives the doubts that this leaves in each section.
pub fn differences(found: &Whereabouts, header: &Header) -> Vec<Vec<Doubt>> {
    let start = &header.started;
    let libraries = inherited::differing_libraries(start, &Vec::from_iter(&header.sections));
    libraries.into_iter().chain(inherited::differing_processor(start)).for_each(notice::warning);
    let doubts = |stored: &Section| {
        let libraries = inherited::differing_libraries(start, &[stored]);
        let libraries = libraries.map(|what| Doubt::new("changed-libraries", format!("at a resume, {what}")));
        let lacking = found.lacking.iter().filter(|path| stored.inputs.contains_key(*path));
        let lacking =
            lacking.map(|path| Doubt::new("lacking-input", format!("a resume had no copy of {}", path.display())));
        let programs = system_programs::differing(&found.section(stored));
        let programs = programs.map(|what| Doubt::new("changed-system-programs", format!("at a resume, {what}")));
        let hidden = stored.environment.iter().flatten().filter(|(_, then)| environment::is_only_length(then));
        let hidden = Vec::from_iter(hidden.map(|(name, _)| text::printable(name))).join(", ");
        let hidden = (!hidden.is_empty()).then(|| {
            let what = format!("a resume could compare only the length of {hidden}, which may hold a secret");
            Doubt::new("unchecked-variable", what)
        });
        libraries.into_iter().chain(programs).chain(lacking).chain(hidden).collect()
    };
    header.sections.iter().map(doubts).collect()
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
    // Another system may have another shell altogether.
    let lacks_one = system_programs::without_faults(stored).iter().any(|path| !path.exists());
    let spared = system_programs::without_faults(now);
    let is_excused = |path| spared.contains(path) && (lacks_one || stored.programs.contains_key(path));
    let new = now.programs.iter().filter(|(path, sha256)| is_new(*sha256) && !is_excused(*path));
    let mut changes = Vec::from_iter(new.map(|(path, _)| format!("a run now uses {}", path.display())));
    if let Some((then, now)) = stored.environment.as_ref().zip(now.environment.as_ref()) {
        let names: BTreeSet<_> =
            then.keys().chain(now.keys()).filter(|name| then.get(*name) != now.get(*name)).collect();
        changes.extend(names.into_iter().map(|name| {
            let length = then.get(name).filter(|then| environment::is_only_length(then));
            let length = length.map_or(String::new(), |length| format!(" (it had {length})"));
            text::printable(&format!("the environment variable {name}{length}"))
        }));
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
    let balanced_by = header.sections.iter().find_map(|stored| Some(stored.balance.as_ref()?.by));
    let asked_by = request.balance;
    // A line that names no program takes all that it leaves out from the campaign.
    if asked_by != balanced_by && (asked_by.is_some() || !request.sections.is_empty()) {
        changes.push(format!("--balance (it was {})", balanced_by.map_or("not given", GroupBy::name)));
    }
    if request.shard != header.shard {
        changes.push(format!("--shard (it was {})", header.shard));
    }
    let names: Vec<_> = header.sections.iter().map(|stored| stored.settings.section.as_str()).collect();
    if !request.sections.is_empty() && !request.sections.iter().map(|settings| &settings.section).eq(&names) {
        changes.push(format!("the sections (they were {})", names.join(", ")));
    }
    for settings in &request.sections {
        let keys = stored_settings(header, settings).map(|stored| {
            let mut moved = Relocation::default();
            moved.add(&stored.directory, &settings.directory);
            config::differing_keys(stored, &moved::with_paths(settings, &|path| moved.meant(path.to_owned())))
        });
        if let Some(keys) = keys.filter(|keys| !keys.is_empty()) {
            changes.push(format!("{} in [{}]", keys.join(", "), settings.section));
        }
    }
    changes
}
