//! Reads runs from logs folders and summary logs, ours and CAROL-FI's, each run once.

mod design;
mod experiments;
mod folders;
mod labels;
mod records;
mod sample;
mod summary;

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    io::Read,
    path::{Path, PathBuf},
    rc::Rc,
    sync::LazyLock,
};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use super::{
    layout::{self, Part},
    readers::Readers,
    record::{Header, Record, Section},
};
use crate::{
    config::OutputFormat,
    fault::{Model, Site},
    notice,
    outcome::Outcome,
    text,
};

pub use design::{Design, Tool};
pub use experiments::{Experiment, Survey};
pub use records::{Found, find};
use records::{Pass, Shards};

/// One shard of one campaign, and where it was found.
pub struct Source {
    pub logs: PathBuf,
    pub part: Part,
    pub header: Header,
    /// The names of the sections that were asked for, if not all were.
    only: Option<HashSet<String>>,
}

impl Source {
    fn all(logs: &Path) -> Result<Vec<Self>> {
        let source =
            |part: Part| Ok(Self { header: Header::read(&part.header())?, logs: logs.into(), part, only: None });
        Part::all(logs)?.into_iter().map(source).collect()
    }

    pub fn sections(&self) -> impl Iterator<Item = &Section> {
        let wanted =
            |section: &&Section| self.only.as_ref().is_none_or(|only| only.contains(&section.settings.section));
        self.header.sections.iter().filter(wanted)
    }

    fn is_copy_of(&self, other: &Self) -> bool {
        (&self.header.campaign, self.header.shard) == (&other.header.campaign, other.header.shard)
    }
}

/// A folder of runs in CAROL-FI's format, or a summary log.
struct Place {
    path: PathBuf,
    /// The campaigns and sections that were asked for, if not all were.
    only: Option<Rc<HashSet<(String, String)>>>,
}

impl Place {
    fn keeps(&self, campaign: &str, section: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(&(campaign.into(), section.into())))
    }
}

/// Whether a run on record goes into the rates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Counted,
    /// It lies beyond the fair sample of an unfinished campaign.
    Unconfirmed,
    /// An earlier campaign with the same seed has made the same draws.
    Repeated,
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
    pub standing: Standing,
    /// An index into [`Survey::experiments`].
    pub experiment: usize,
}

impl<'a> Run<'a> {
    pub fn counts(&self) -> bool {
        self.standing == Standing::Counted
    }

    /// Otherwise it cannot be an SDC, whatever it wrote.
    pub fn had_output_judged(&self) -> bool {
        self.origin.is_none_or(|(_, section)| section.settings.comparison.format != OutputFormat::None)
    }

    fn recorded(record: Record, source: &'a Source, section: &'a Section, standing: Standing) -> Self {
        let model = Some(record.model);
        let site = Some(record.site);
        let window = Some((section.window_start, record.window_end.unwrap_or(section.window_end)));
        Self { record, origin: Some((source, section)), model, site, window, standing, experiment: 0 }
    }

    /// A run in CAROL-FI's format, of which nothing more is known yet.
    fn old_style(campaign: &str, section: &str, outcome: Outcome) -> Self {
        let record = Record { campaign: campaign.into(), section: section.into(), outcome, ..BLANK_RECORD.clone() };
        let standing = Standing::Counted;
        Self { record, origin: None, model: None, site: None, window: None, standing, experiment: 0 }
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
    folders: Vec<Place>,
    summaries: Vec<Place>,
}

impl Results {
    /// Each path is a logs folder, a folder above some, one section as `LOGS/SECTION`, or a summary log. With `@ID`
    /// after it, it stands for the experiments there that have a campaign whose id starts so.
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
            Ok(_) => {
                self.sources.extend(summary::sources(path));
                self.summaries.push(Place { path: path.into(), only: None });
            }
            // With `keepLogs = none` a section has no folder.
            Err(_) if is_section => {}
            Err(error) => match split_id(path) {
                Some((path, id)) => self.add_experiments(path, id)?,
                None => bail!("{error}; name a logs folder, one of its sections as LOGS/SECTION, or a summary log"),
            },
        }
        Ok(())
    }

    fn add_experiments(&mut self, path: &Path, id: &str) -> Result<()> {
        let mut all = Self::default();
        all.add(path)?;
        let ((), survey) = all.gather(|_, _| ())?;
        let mut chosen: Vec<&Experiment> = Vec::new();
        for namesakes in survey.namesakes() {
            let has_id = |experiment: &&Experiment| experiment.campaigns.iter().any(|known| known.starts_with(id));
            match namesakes.iter().find(|experiment| experiment.tag == id) {
                Some(tagged) => chosen.push(tagged),
                None => chosen.extend(namesakes.into_iter().filter(has_id)),
            }
        }
        ensure!(!chosen.is_empty(), "no campaign's id starts with {id}; `carolfi stats --by campaign` lists them");
        let mut in_parts = BTreeMap::<Part, HashSet<String>>::new();
        let mut in_places = HashSet::new();
        for Experiment { section, setups, campaigns, .. } in chosen {
            in_places.extend(campaigns.iter().map(|campaign| (campaign.clone(), section.clone())));
            for (source, _) in setups {
                in_parts.entry(source.part.clone()).or_default().insert(section.clone());
            }
        }
        for source in all.sources {
            let only = in_parts.get(&source.part).cloned();
            self.sources.extend(only.is_some().then_some(Source { only, ..source }));
        }
        let only = Some(Rc::new(in_places));
        self.folders.extend(all.folders.into_iter().map(|place| Place { only: only.clone(), ..place }));
        self.summaries.extend(all.summaries.into_iter().map(|place| Place { only: only.clone(), ..place }));
        Ok(())
    }

    fn add_section(&mut self, path: &Path) -> Result<bool> {
        let resolved = path.canonicalize().unwrap_or_else(|_| path.into());
        let path = if path.file_name().is_some() { path } else { &resolved };
        let (Some(logs), Some(name)) = (path.parent(), path.file_name()) else { return Ok(false) };
        let named = |section: &&String| *name == ***section || *name == *layout::section_folder(section);
        let before = self.sources.len();
        for source in Source::all(if logs.as_os_str().is_empty() { Path::new(".") } else { logs })? {
            if let Some(section) = source.header.sections.iter().map(|stored| &stored.settings.section).find(named) {
                self.sources.push(Source { only: Some([section.clone()].into()), ..source });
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
                    notice::info(text::printable(&format!("note: skipped: {error}")));
                    continue;
                }
                Ok(_) => continue,
            };
            let path = absolute.join(entry.path().strip_prefix(root)?);
            if entry.file_name() == layout::RECORDS {
                self.sources.extend(Source::all(entry.path().parent().unwrap_or(root))?);
            } else if folders::holds_runs(&path) {
                self.folders.push(Place { path, only: None });
            } else if entry.file_name() != "__MACOSX" {
                continue;
            }
            walk.skip_current_dir();
        }
        Ok(())
    }

    /// Gives `add` every run on record once, whether it counts or not. Whether a sample is fair shows only at the end of
    /// its file, so this may have to begin again with a new `S`.
    pub fn gather<'a, S: Default>(&'a self, add: impl Fn(&mut S, Run<'a>)) -> Result<(S, Survey<'a>)> {
        let mut reading = Reading::new(self)?;
        let mut pass = || {
            let mut gathered = S::default();
            let is_sound = reading.pass(&mut |run| {
                add(&mut gathered, run);
                Ok(())
            })?;
            anyhow::Ok((gathered, is_sound))
        };
        let gathered = match pass()? {
            (gathered, true) => gathered,
            _ => pass()?.0,
        };
        Ok((gathered, reading.survey))
    }

    /// The same for a visit that cannot be undone, and that gets the [id](Experiment::id) of the run's experiment. It
    /// reads everything twice.
    pub fn each<'a>(&'a self, mut visit: impl FnMut(Run<'a>, &str) -> Result<()>) -> Result<Survey<'a>> {
        let mut reading = Reading::new(self)?;
        reading.pass(&mut |_| Ok(()))?;
        let ids: Vec<String> = reading.survey.experiments.iter().map(Experiment::id).collect();
        // A summary log may have gained a section meanwhile.
        reading.pass(&mut |run| ids.get(run.experiment).map_or(Ok(()), |id| visit(run, id)))?;
        Ok(reading.survey)
    }

    fn recorded(&self) -> HashSet<&str> {
        self.sources.iter().map(|source| &*source.header.campaign).collect()
    }

    /// Those who can read all of it.
    pub fn readers(&self) -> Result<Readers> {
        let records = self.sources.iter().flat_map(|source| [source.part.header(), source.part.runs()]);
        let files = records.chain(self.summaries.iter().map(|place| place.path.clone()));
        Ok(files.map(|file| Readers::of(&file)).fold(folders::readers(&self.folders, &self.recorded())?, Readers::and))
    }
}

/// What is learnt of some results from one pass over their runs to the next.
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

    /// Returns whether every run had its true [`Standing`]. In a second pass it has.
    fn pass(&mut self, visit: Visit<'_, 'a>) -> Result<bool> {
        let Self { results, survey, shards, in_folders } = self;
        survey.experiments.iter_mut().for_each(|experiment| experiment.runs = Default::default());
        let Pass { mut notes, counted_too_many } = shards.each(survey, visit)?;
        let recorded = results.recorded();
        let counts = folders::each(&results.folders, &recorded, in_folders, survey, visit, &mut notes)?;
        summary::each(&results.summaries, &recorded, (in_folders.clone(), counts), survey, visit, &mut notes)?;
        survey.notes = notes;
        survey.label_namesakes();
        Ok(!counted_too_many)
    }
}

/// The two parts of `PATH@ID`.
pub fn split_id(path: &Path) -> Option<(&Path, &str)> {
    let (path, id) = path.to_str()?.rsplit_once('@')?;
    (!path.is_empty() && !id.is_empty() && !id.contains('/')).then_some((Path::new(path), id))
}

/// A whole text file, however it was saved.
pub fn read_text(path: &Path, limit_mib: u64) -> Result<String> {
    let file = fs::File::open(path)?;
    let limit = limit_mib << 20;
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
