//! One archive with all that another user needs to read, replay and resume a study. `docs/pack.md` describes it.
//!
//! `records` gathers what comes from the logs, `study` the programs and inputs, `redaction` keeps secrets out, and
//! `archive` writes them.

mod added;
mod archive;
mod debug_files;
mod members;
mod readme;
mod records;
mod redaction;
mod request;
mod secret_names;
mod secrets;
mod study;

use anyhow::{Result, bail, ensure};

pub use self::{
    archive::write,
    members::{Kind, Members},
    request::Request,
};
use crate::{
    campaign::contents::{self, Contents},
    store::read::{Results, Source},
};

pub fn gather(request: &Request) -> Result<Members> {
    archive::check_place(request)?;
    let all = Results::open(&request.logs)?.sources;
    ensure!(
        !all.is_empty(),
        "these logs have no records, as CAROL-FI's have none, and so name no files; use tar for them"
    );
    let contents = all.iter().map(contents::of).collect::<Result<Vec<_>>>()?;
    let campaigns = Vec::from_iter(all.iter().zip(&contents));
    refuse_changes(&campaigns)?;
    let mut members = Members::default();
    let layout = study::add(&mut members, &campaigns, request)?;
    records::add(&mut members, &campaigns, &layout, &request.logs)?;
    readme::add(&mut members, &all)?;
    redaction::apply(&mut members)?;
    Ok(members)
}

fn refuse_changes(campaigns: &[(&Source, &Contents)]) -> Result<()> {
    let mut problems = vec![];
    let mut sound = vec![];
    for (Source { logs, header, .. }, contents) in campaigns {
        let id = header.short_id();
        problems.extend(contents.problems.iter().map(|problem| format!("campaign {id}: {problem}")));
        if campaigns.iter().all(|(other, it)| other.header.campaign != header.campaign || it.problems.is_empty()) {
            sound.push(shell_words::quote(&format!("{}@{id}", logs.display())).into_owned());
        }
    }
    problems.dedup();
    sound.dedup();
    let other_way = match sound.is_empty() {
        _ if problems.is_empty() => return Ok(()),
        true => "name the sections that do not need it, as LOGS/SECTION".to_owned(),
        false => format!("pack only the other campaigns, by naming {}", sound.join(" ")),
    };
    bail!("{}\nNo run of it could be repeated. Restore that, or {other_way}", problems.join("\n"))
}
