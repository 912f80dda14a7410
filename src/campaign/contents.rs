//! The files that a stored campaign's runs are made from, as they are on this machine now.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, ensure};

use super::{
    moved::{self, Whereabouts},
    needs, pins,
    reopen::{Occasion, reopen},
    scratch::Scratch,
    target::is_own,
};
use crate::{
    engine::{self, FailedControl, trouble::until_untouched},
    notice,
    store::{read::Source, record::Section},
    text::printable,
    workspace::{BlockSizes, Relocation},
};

/// All paths are real ones, with no links but at the end of `links`.
#[derive(Default)]
pub struct Contents {
    pub relocation: Relocation,
    /// Where the campaign ran.
    pub directory: PathBuf,
    pub programs: BTreeSet<PathBuf>,
    pub inputs: BTreeSet<PathBuf>,
    /// The files that its commands name.
    pub named: BTreeSet<PathBuf>,
    pub configuration: Option<PathBuf>,
    pub links: BTreeSet<PathBuf>,
    pub folders: BTreeSet<PathBuf>,
    /// What runs may meet, and is none of those: each with why.
    pub others: BTreeSet<(PathBuf, &'static str)>,
    /// The inputs that an earlier pack left out, by the paths that the campaign knew.
    pub lacking: BTreeSet<PathBuf>,
    /// A clause for each file that is missing or has changed.
    pub problems: Vec<String>,
}

pub const OF_THE_SYSTEM: &str = "the system's";
pub const UNREAD: &str = "looked at, but not read";

/// For the sections that were asked for.
pub fn of(source: &Source) -> Result<Contents> {
    let sections = Vec::from_iter(source.sections());
    let scratch = Scratch::new()?;
    let mut found = moved::find(&source.part, &source.header.started, &sections, None)?;
    let relocation = found.relocation.clone();
    found.add_stand_ins(&sections, scratch.path())?;
    found.check_again(&sections);
    let directory = relocation.real(&sections[0].settings.directory);
    let mut contents = Contents { directory, relocation, problems: found.problems(), ..Contents::default() };
    if !contents.problems.is_empty() {
        return Ok(contents);
    }
    for stored in sections {
        match stored.needs {
            Some(_) => contents.add(stored, &found),
            None => {
                let name = &stored.settings.section;
                let surveyed =
                    survey(source, stored).with_context(|| format!("[{name}]: cannot tell what it reads"))?;
                contents.add(&surveyed, &found);
            }
        }
    }
    for (seen, sha256) in source.header.started.inherited.iter().flat_map(|inherited| &inherited.configuration) {
        let real = contents.relocation.real(seen);
        if pins::sha256(&real).is_ok_and(|found| found == *sha256) {
            contents.configuration = Some(real);
        } else {
            contents.others.insert((real, "no longer the campaign's; --resume needs none"));
        }
    }
    contents.lacking = found.lacking;
    Ok(contents)
}

impl Contents {
    fn add(&mut self, stored: &Section, found: &Whereabouts) {
        let settings = &stored.settings;
        let real = |seen: &PathBuf| found.relocation.follow(seen).canonicalize().ok();
        for (seen, sha256) in moved::files_of(stored).iter().filter(|(seen, _)| !found.lacking.contains(*seen)) {
            let is_program = stored.programs.contains_key(seen) || stored.program_sha256.as_ref() == Some(sha256);
            if is_program { &mut self.programs } else { &mut self.inputs }.extend(real(seen));
        }
        if let Some(gold) = settings.gold_file.as_ref().filter(|gold| is_own(gold, settings)) {
            match real(gold).filter(|gold| pins::digest(gold).is_ok_and(|found| found == stored.gold_sha256)) {
                Some(gold) => drop(self.inputs.insert(gold)),
                None => {
                    self.problems.push(format!("{} is not the campaign's gold", found.relocation.real(gold).display()))
                }
            }
        }
        let launches = settings.launch.iter();
        let words =
            launches.flat_map(|it| it.arguments.iter().map(|word| it.directory.join(word)).chain(it.stdin.clone()));
        self.named.extend(words.chain(settings.gold_file.clone()).filter_map(|path| real(&path)));

        let needs = stored.needs.clone().unwrap_or_default();
        let lexical = |seen: &PathBuf| self.relocation.real(seen);
        self.links.extend(needs.links.keys().map(lexical).filter(|link| link.is_symlink()));
        self.folders.extend(needs.folders.iter().map(lexical));
        self.others.extend(needs.unread.iter().map(|seen| (lexical(seen), UNREAD)));
        let files = stored.programs.keys().chain(stored.inputs.keys()).filter(|path| !is_own(path, settings));
        let libraries = needs.libraries.iter().filter(|path| !is_own(path, settings));
        self.others.extend(files.chain(libraries).map(|path| (path.clone(), OF_THE_SYSTEM)));
        let shared = found.settings(settings).shared_files;
        self.others.extend(shared.into_iter().map(|pattern| (pattern.into(), "in sharedFiles, so it has no hash")));
    }
}

/// Format 1 has no list of the files, so one run must show them. Gives the section as a campaign would store it now.
fn survey(source: &Source, stored: &Section) -> Result<Section> {
    notice::info(format_args!(
        "{}: its header lists no inputs, so one run is made to find them",
        stored.settings.section
    ));
    let start = &source.header.started;
    let reopened =
        reopen(&Occasion { part: &source.part, stored, start, library_cache_bytes: None, shares_files: false })?;
    let target = &reopened.target;
    let mut worker = target.engine.worker(&reopened.scratch()?)?;
    let verdict = reopened.judge.verdict(&until_untouched(|| worker.undisturbed())?.1)?;
    ensure!(
        verdict.is_as_baseline(),
        "{}; restore the inputs that the campaign had",
        printable(&FailedControl(verdict.into()).to_string())
    );
    let mut pins = target.pins.clone();
    target.pin_sources(&mut pins)?;
    let moved = Relocation::current();
    let [programs, inputs] = target
        .programs_and_inputs(&pins)
        .map(|files| files.into_iter().map(|(path, hash)| (moved.seen(&path), hash)).collect());
    let mut needs = needs::of(target, &pins);
    needs.folders.iter_mut().chain(&mut needs.unread).for_each(|path| *path = moved.seen(path));
    needs.links = needs.links.into_iter().map(|(link, target)| (moved.seen(&link), target)).collect();
    Relocation::default().install();
    BlockSizes::default().install();
    engine::inherited::replace(None);
    Ok(Section { programs, inputs, needs: Some(needs), ..stored.clone() })
}
