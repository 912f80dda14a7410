//! The instructions in a pack.

use std::{collections::BTreeSet, fmt::Write};

use anyhow::Result;

use super::members::{Content, Kind, Members};
use crate::{
    store::{read::Source, record::Section},
    text::printable,
};

const NAME: &str = "README-carolfi.txt";
const COMMANDS: &str = "\
This is a fault-injection study, packed by carolfi. In this folder, wherever it is:

    carolfi stats                   the rates
    carolfi report -o report.html   the same as a page
    carolfi runs --outcome sdc      the runs, with their ids
    carolfi replay ID               repeats one of them; add --gdb to look around
    carolfi run --resume -i N       extends the latest campaign to N runs a section

The last two run the programs and scripts that are named here, with your rights. They need no
configuration, sources or compiler, and say so if your libraries or your processor differ.
";

pub fn add(members: &mut Members, sources: &[Source]) -> Result<()> {
    let mut text = COMMANDS.to_owned();
    let mut seen = BTreeSet::new();
    for header in sources.iter().map(|source| &source.header).filter(|it| seen.insert((&it.campaign, it.shard))) {
        let start = &header.started;
        let shard = if header.shard.count() > 1 { format!(" --shard {}", header.shard) } else { String::new() };
        let named = |stored: &Section| match stored.sweep.is_some() || stored.early_stop.is_some() {
            true => format!("{} ({} runs)", stored.settings.section, header.iterations_of(stored)),
            false => stored.settings.section.clone(),
        };
        let sections = Vec::from_iter(header.sections.iter().map(named)).join(", ");
        let (command, size) = match header.sections.iter().any(|section| section.sweep.is_some()) {
            true => ("sweep", "swept; `carolfi runs --success` lists the successes".into()),
            false if header.sections.iter().any(|it| it.early_stop.is_some()) => {
                ("run", "each until it had its margin".into())
            }
            false => ("run", format!("{} runs each", header.iterations)),
        };
        let lines = [
            format!("Campaign {}, begun {:.10} with carolfi {}", header.short_id(), start.time, start.version),
            format!("    sections  {sections}, {size}"),
            format!("    machine   {}, {}", start.host.system, start.host.cpu),
            format!("    resume    carolfi {command} --resume --id {}{shard}", header.short_id()),
        ];
        write!(text, "\n{}\n", lines.map(|line| printable(&line)).join("\n"))?;
    }
    // That of an earlier pack, which --add has met.
    members.all.remove(std::path::Path::new(NAME));
    members.add(NAME.as_ref(), Kind::Readme, Content::Text(text.into()))
}
