//! Finds what some paths hold, and goes through its runs.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use super::{
    experiments::{Experiment, Survey},
    folders,
    records::{Scan, Shards},
    run::{Run, Visit},
    selection::{self, split_id},
    source::{Location, Source},
    summary,
};
use crate::{
    notice,
    store::{
        layout::{self, Part},
        readers::Readers,
    },
    text,
};

/// Everything that some paths hold.
#[derive(Default)]
pub struct Results {
    pub sources: Vec<Source>,
    /// Folders that hold runs in CAROL-FI's format, or are one.
    folders: Vec<Location>,
    summaries: Vec<Location>,
}

impl Results {
    /// Each path is a logs folder, a folder above some, one section as `LOGS/SECTION`, one campaign as
    /// `LOGS/_records/CAMPAIGN`, or a summary log. With `@ID` after it, it stands for the experiments there that have a
    /// campaign whose id starts so, and with `@NAME=VALUE` for those with that tag, model or site.
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut results = Self::default();
        for path in paths {
            let before = results.locations();
            results.add(path).with_context(|| format!("cannot read the results in {}", path.display()))?;
            ensure!(
                results.locations() > before,
                "{} holds no runs; run a campaign first, or name a logs folder or a summary log",
                path.display()
            );
        }
        Ok(results)
    }

    fn locations(&self) -> usize {
        self.sources.len() + self.folders.len() + self.summaries.len()
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        if let Some((logs, parts)) = Part::of_campaign(path)? {
            self.sources.extend(Source::of_parts(logs, parts)?);
            return Ok(());
        }
        let is_section = !path.is_file() && !path.join(layout::RECORDS).exists() && self.add_section(path)?;
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => self.search(path)?,
            Ok(_) => {
                self.sources.extend(summary::sources(path));
                self.summaries.push(Location { path: path.into(), only: None });
            }
            // With `keepLogs = none` a section has no folder.
            Err(_) if is_section => {}
            Err(error) => match split_id(path) {
                Some((path, id)) => self.add_experiments(path, id)?,
                None => bail!(
                    "{error}; name a logs folder, one of its sections as LOGS/SECTION, or a summary log{}",
                    neighbours(path).unwrap_or_default()
                ),
            },
        }
        Ok(())
    }

    fn add_experiments(&mut self, path: &Path, id: &str) -> Result<()> {
        let mut all = Self::default();
        all.add(path)?;
        let ((), survey) = all.gather(|_, _| ())?;
        let chosen = selection::choose(&survey, id)?;
        let mut in_parts = BTreeMap::<Part, HashSet<String>>::new();
        let mut in_locations = HashSet::new();
        for Experiment { section, setups, campaigns, .. } in chosen {
            in_locations.extend(campaigns.iter().map(|campaign| (campaign.clone(), section.clone())));
            for (source, _) in setups {
                in_parts.entry(source.part.clone()).or_default().insert(section.clone());
            }
        }
        for source in all.sources {
            let only = in_parts.get(&source.part).cloned();
            self.sources.extend(only.is_some().then_some(Source { only, ..source }));
        }
        let only = Some(Rc::new(in_locations));
        self.folders.extend(all.folders.into_iter().map(|location| Location { only: only.clone(), ..location }));
        self.summaries.extend(all.summaries.into_iter().map(|location| Location { only: only.clone(), ..location }));
        Ok(())
    }

    fn add_section(&mut self, path: &Path) -> Result<bool> {
        let resolved = path.canonicalize().unwrap_or_else(|_| path.into());
        let path = if path.file_name().is_some() { path } else { &resolved };
        let (Some(logs), Some(name)) = (path.parent(), path.file_name()) else { return Ok(false) };
        let named = |section: &String| *name == **section || *name == *layout::section_folder(section);
        let before = self.sources.len();
        for source in Source::all(if logs.as_os_str().is_empty() { Path::new(".") } else { logs })? {
            let all = source.header.sections.iter().map(|stored| &stored.settings);
            let wanted = all.filter(|settings| named(&settings.section) || named(&settings.written_section));
            let only = HashSet::from_iter(wanted.map(|settings| settings.section.clone()));
            self.sources.extend((!only.is_empty()).then_some(Source { only: Some(only), ..source }));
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
                    notice::note(format_args!("skipped: {error}"));
                    continue;
                }
                Ok(_) => continue,
            };
            let path = absolute.join(entry.path().strip_prefix(root)?);
            if entry.file_name() == layout::RECORDS {
                self.sources.extend(Source::all(entry.path().parent().unwrap_or(root))?);
            } else if folders::holds_runs(&path) {
                self.folders.push(Location { path, only: None });
            } else if entry.file_name() != "__MACOSX" {
                continue;
            }
            walk.skip_current_dir();
        }
        Ok(())
    }

    /// Gives `add` every run on record once, whether it counts or not. Whether a sample is fair shows only at the
    /// end of its file, so this may have to begin again with a new `S`.
    pub fn gather<'a, S: Default>(&'a self, add: impl Fn(&mut S, Run<'a>)) -> Result<(S, Survey<'a>)> {
        let mut reading = Reading::new(self)?;
        let mut scan = || {
            let mut gathered = S::default();
            let is_sound = reading.scan(&mut |run| {
                add(&mut gathered, run);
                Ok(())
            })?;
            anyhow::Ok((gathered, is_sound))
        };
        let gathered = match scan()? {
            (gathered, true) => gathered,
            _ => scan()?.0,
        };
        Ok((gathered, reading.survey))
    }

    /// The same for a visit that cannot be undone, and that gets the [id](Experiment::id) of the run's experiment. It
    /// reads everything twice.
    pub fn each<'a>(&'a self, mut visit: impl FnMut(Run<'a>, &str) -> Result<()>) -> Result<Survey<'a>> {
        let mut reading = Reading::new(self)?;
        reading.scan(&mut |_| Ok(()))?;
        let ids: Vec<String> = reading.survey.experiments.iter().map(Experiment::id).collect();
        // A summary log may have gained a section meanwhile.
        reading.scan(&mut |run| ids.get(run.experiment).map_or(Ok(()), |id| visit(run, id)))?;
        Ok(reading.survey)
    }

    fn recorded(&self) -> HashSet<&str> {
        self.sources.iter().map(|source| &*source.header.campaign).collect()
    }

    /// Those who can read all of it.
    pub fn readers(&self) -> Result<Readers> {
        let records = self.sources.iter().flat_map(|source| [source.part.header(), source.part.runs()]);
        let files = records.chain(self.summaries.iter().map(|location| location.path.clone()));
        Ok(files.map(|file| Readers::of(&file)).fold(folders::readers(&self.folders, &self.recorded())?, Readers::and))
    }
}

/// What is learnt of some results from one scan over their runs to the next.
struct Reading<'a> {
    results: &'a Results,
    survey: Survey<'a>,
    shards: Shards<'a>,
    in_folders: folders::Known,
}

impl<'a> Reading<'a> {
    fn new(results: &'a Results) -> Result<Self> {
        let mut survey = Survey::default();
        let shards = Shards::new(&results.sources, &mut survey);
        let in_folders = folders::experiments(&results.folders, &results.recorded(), &mut survey)?;
        Ok(Self { results, survey, shards, in_folders })
    }

    /// Returns whether every run had its true standing. In a second scan that is so.
    fn scan(&mut self, visit: Visit<'_, 'a>) -> Result<bool> {
        let Self { results, survey, shards, in_folders } = self;
        survey.experiments.iter_mut().for_each(|experiment| experiment.runs = Default::default());
        let Scan { mut notes, must_repeat } = shards.each(survey, visit)?;
        let recorded = results.recorded();
        let counts = folders::each(&results.folders, &recorded, in_folders, survey, visit, &mut notes)?;
        summary::each(&results.summaries, &recorded, (in_folders.clone(), counts), survey, visit, &mut notes)?;
        survey.notes = notes;
        survey.label_namesakes();
        Ok(!must_repeat)
    }
}

/// The sections that lie beside a path that names none.
fn neighbours(path: &Path) -> Option<String> {
    let sources = Source::all(path.parent()?).ok()?;
    let sections = sources.iter().flat_map(|source| &source.header.sections);
    let written = Vec::from_iter(BTreeSet::from_iter(sections.map(|stored| &stored.settings.written_section)));
    (!written.is_empty())
        .then(|| format!("; the sections there are {}", text::printable(&text::first_few(&written, 50))))
}
