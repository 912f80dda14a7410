//! CAROL-FI's run folders: `SECTION/OUTCOME/DAY/CAMPAIGN-STAMP/`.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::{
    design::{Design, Tool},
    experiments::Survey,
    run::{Run, Standing, Visit},
    source::Location,
    text::{after, lines, logged_weight, read_text},
};
use crate::{
    config::{Settings, before_comment, logged_seconds},
    fault::{Model, Site},
    outcome::Outcome,
    store::{iterations::Iterations, layout, readers::Readers},
};

const LOG_LIMIT_MIB: u64 = 64;
/// A day, a folder that someone added, and the run.
const DEEPEST: usize = 3;

/// The campaign, the stamp, and the iteration that we add. A file manager's `(copy)` may follow.
static RUN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?:(.*?)-)?([0-9]{4}(?:_[0-9]{1,2}){5})(?:-([0-9]+))?").expect("a valid pattern"));
static DAY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^[0-9]{4}(_[0-9]{1,2}){2}$").expect("a valid pattern"));

/// How many runs each campaign and section has of each outcome.
pub(super) type Counts = HashMap<(String, String, Outcome), u64>;
/// The experiment of each campaign and section, and whether its runs count.
pub(super) type Known = HashMap<(String, String), (usize, Standing)>;

fn name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// The outcome that the nearest folder above names, and the section's folder above that.
fn filed_under(path: &Path) -> Option<(Outcome, &Path)> {
    path.ancestors().skip(1).take(DEEPEST).find_map(|folder| {
        let name = name(folder);
        Outcome::ALL.into_iter().find(|outcome| name.eq_ignore_ascii_case(outcome.folder())).zip(folder.parent())
    })
}

pub(super) fn holds_runs(path: &Path) -> bool {
    (DAY.is_match(&name(path)) || RUN.is_match(&name(path))) && filed_under(path).is_some()
}

/// One run's folder, and what its path says.
struct Folder<'p> {
    path: &'p Path,
    campaign: &'p str,
    section: String,
    outcome: Outcome,
    /// Its name, without what a file manager adds to a copy's.
    name: &'p str,
    stamp: &'p str,
    /// CAROL-FI's have none.
    iteration: Option<u64>,
}

/// Visits the folders of the runs that have no records.
fn walk(roots: &[Location], recorded: &HashSet<&str>, mut visit: impl FnMut(Folder) -> Result<()>) -> Result<()> {
    for root in roots {
        let mut pending = vec![root.path.clone()];
        while let Some(path) = &pending.pop() {
            let Some((outcome, section)) = filed_under(path) else { continue };
            let section = name(section);
            let name = name(path);
            let Some(parts) = RUN.captures(&name) else {
                pending.extend(subfolders(path, recorded).with_context(|| format!("cannot list {}", path.display()))?);
                continue;
            };
            let campaign = parts.get(1).map_or("", |part| part.as_str());
            let iteration = parts.get(3).and_then(|part| part.as_str().parse().ok());
            let section = if iteration.is_some() { layout::section_name(&section) } else { section.into_owned() };
            if !recorded.contains(campaign) && root.keeps(campaign, &section) {
                visit(Folder { path, campaign, section, outcome, name: &parts[0], stamp: &parts[2], iteration })?;
            }
        }
    }
    Ok(())
}

/// One section of one campaign.
#[derive(Default)]
struct Campaign {
    start: String,
    /// From the first log that gives the settings.
    design: Option<Box<Design>>,
    iterations: Iterations,
}

pub(super) fn experiments(roots: &[Location], recorded: &HashSet<&str>, survey: &mut Survey) -> Result<Known> {
    let mut campaigns: HashMap<(String, String), Campaign> = HashMap::new();
    walk(roots, recorded, |Folder { path, campaign, section, stamp, iteration, .. }| {
        let Campaign { start, design, iterations } = campaigns.entry((campaign.into(), section)).or_default();
        if start.is_empty() || stamp < start.as_str() {
            *start = stamp.into();
        }
        if let Some(iteration) = iteration {
            iterations.insert(iteration.saturating_sub(1));
        }
        if design.is_none() {
            let logged = || logged_settings(&flip_log(path, campaign).ok()?).map(Design::of_carol_fi);
            let ours = |_| match flip_log(path, campaign).ok().and_then(|log| logged_number(&log, "sweepRuns:")) {
                Some(runs) => Design::of_logged_sweep(Tool::Folders, campaign, runs),
                None => Design::of_folders(campaign),
            };
            *design = iteration.map(ours).or_else(logged).map(Box::new);
        }
        Ok(())
    })?;
    let mut campaigns = Vec::from_iter(campaigns);
    campaigns.sort_by(|(a_name, a), (b_name, b)| (&a.start, a_name).cmp(&(&b.start, b_name)));
    let mut known = Known::new();
    for ((campaign, section), Campaign { design, iterations, .. }) in campaigns {
        let design = design.map_or_else(|| Design::of_carol_fi(Settings::default()), |design| *design);
        // Ours have gaps where a campaign is unfinished, or `keepLogs` has left the masked runs out.
        let is_short = design.sweep.as_ref().is_some_and(|sweep| iterations.first_missing() < sweep.runs);
        let standing = if iterations.is_whole() && !is_short { Standing::Counted } else { Standing::Unconfirmed };
        let experiment = survey.add(&campaign, &section, design);
        known.insert((campaign, section), (experiment, standing));
    }
    Ok(known)
}

pub(super) fn each<'a>(
    roots: &[Location],
    recorded: &HashSet<&str>,
    known: &Known,
    survey: &mut Survey<'a>,
    visit: Visit<'_, 'a>,
    notes: &mut Vec<String>,
) -> Result<Counts> {
    let mut seen = HashSet::new();
    let mut counts = Counts::new();
    let mut unread = Cases::default();
    let mut unclear = Cases::default();
    let mut weights = HashMap::<usize, LoggedWeights>::new();
    walk(roots, recorded, |Folder { path, campaign, section, outcome, name, stamp, iteration }| {
        let id = format!("{section}/{name}");
        // An unknown section has begun since the folders were first listed.
        let Some(&(experiment, standing)) = known.get(&(campaign.to_owned(), section.clone())) else { return Ok(()) };
        if !seen.insert((id.clone(), outcome)) {
            return Ok(());
        }
        let mut run = Run { standing, ..Run::old_style(campaign, &section, outcome) };
        run.record.id = id;
        run.record.finished = time_of(stamp);
        if iteration.is_none() {
            run.site = Some(Site::Variable);
            run.record.engine = "carol-fi".into();
        }
        let log = flip_log(path, campaign);
        if iteration.is_some() {
            run.record.weight =
                weights.entry(experiment).or_default().read(log.as_deref().unwrap_or_default(), path)?;
        }
        match log.and_then(|text| read_faults(&text, &mut run)) {
            Ok(None) => {}
            Ok(Some(problem)) => unclear.add(path, problem),
            Err(error) => unread.add(path, error),
        }
        *counts.entry((campaign.to_owned(), section, outcome)).or_default() += 1;
        visit(survey.enter(experiment, run))
    })?;
    notes.extend(unread.note("runs without a readable flipvalue log count by their outcome alone"));
    notes.extend(unclear.note("runs whose flipvalue log has an unclear time count without it"));
    Ok(counts)
}

/// Those who can read every run's folder and log.
pub(super) fn readers(roots: &[Location], recorded: &HashSet<&str>) -> Result<Readers> {
    let mut readers = Readers::Everyone;
    let mut last_parent = PathBuf::new();
    walk(roots, recorded, |Folder { path, campaign, .. }| {
        if let Some(parent) = path.parent().filter(|&parent| parent != last_parent) {
            readers = readers.and(Readers::of(parent));
            last_parent = parent.into();
        }
        let log = flip_log_path(path, campaign).map_or(Readers::Everyone, |log| Readers::of_mode(&log));
        readers = readers.and(Readers::of_mode(path)).and(log);
        Ok(())
    })?;
    Ok(readers)
}

/// Our run folders of one campaign have weights either all or none.
#[derive(Default)]
struct LoggedWeights {
    has_any: bool,
    first_without: Option<PathBuf>,
}

impl LoggedWeights {
    fn read(&mut self, log: &str, folder: &Path) -> Result<f64> {
        let weight = lines(log).find_map(|(_, line)| line.strip_prefix("weight:"));
        self.has_any |= weight.is_some();
        if weight.is_none() {
            self.first_without.get_or_insert_with(|| folder.to_owned());
        }
        if let Some(folder) = self.first_without.as_ref().filter(|_| self.has_any) {
            bail!(
                "{} is of a balanced campaign and has lost its weight; restore its flipvalue log, or name the folder \
                 that holds _records",
                folder.display()
            );
        }
        weight.map_or(Ok(1.0), logged_weight).with_context(|| folder.display().to_string())
    }
}

/// The runs that have one kind of trouble.
#[derive(Default)]
struct Cases {
    count: u64,
    first: Option<String>,
}

impl Cases {
    fn add(&mut self, folder: &Path, problem: impl Display) {
        self.count += 1;
        self.first.get_or_insert_with(|| format!("{}: {problem}", folder.display()));
    }

    fn note(self, trouble: &str) -> Option<String> {
        Some(format!("{trouble}: {} (such as {})", self.count, self.first?))
    }
}

/// In reverse order, and without the runs that have records: there may be millions of those.
fn subfolders(folder: &Path, recorded: &HashSet<&str>) -> Result<Vec<PathBuf>> {
    const UUID_LENGTH: usize = 36;
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let has_record =
            entry.file_name().to_str().and_then(|name| name.get(..UUID_LENGTH)).is_some_and(|id| recorded.contains(id));
        if !has_record && (entry.file_type()?.is_dir() || entry.path().is_dir()) {
            paths.push(entry.path());
        }
    }
    paths.sort_by(|a, b| b.as_os_str().cmp(a.as_os_str()));
    Ok(paths)
}

fn time_of(stamp: &str) -> String {
    let parts = stamp.split('_').zip(["", "-", "-", "T", ":", ":"]);
    parts.flat_map(|(number, separator)| [separator, if number.len() < 2 { "0" } else { "" }, number]).collect()
}

fn flip_log_path(folder: &Path, campaign: &str) -> Result<PathBuf> {
    let path = folder.join(format!("carolfi-flipvalue-{campaign}.log"));
    if path.is_file() {
        return Ok(path);
    }
    let files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    files
        .filter(|path| after(&name(path), "carolfi-flipvalue").is_some() && path.is_file())
        .min()
        .context("there is none")
}

fn flip_log(folder: &Path, campaign: &str) -> Result<String> {
    read_text(&flip_log_path(folder, campaign)?, LOG_LIMIT_MIB)
}

/// The commands, window and model at the top of a log. `None` unless it is whole.
fn logged_settings(log: &str) -> Option<Settings> {
    let mut run = Run::old_style("", "", Outcome::Failed);
    read_fault(log, &mut run).ok()?;
    let (start, end) = run.window?;
    let mut settings = Settings { window_start: start, window_end: Some(end), ..Settings::default() };
    settings.population.model = run.model?;
    for (_, line) in lines(log).take_while(|(_, line)| after(line, "initSignal").is_none()) {
        let command = line.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        settings.gdb.commands.extend(command.map(|(_, command)| command.trim().to_owned()));
    }
    Some(settings)
}

fn logged_number(log: &str, label: &str) -> Option<u64> {
    lines(log).find_map(|(_, line)| line.strip_prefix(label)?.parse().ok())
}

/// Like [`read_fault`], with the later faults that our logs may have.
fn read_faults(log: &str, run: &mut Run) -> Result<Option<String>> {
    if logged_number(log, "faultCount:").is_some() {
        let mut injections = vec![];
        for entry in log.split("\nBacktrace BEGIN:").skip(1) {
            let mut one = Run::old_style("", "", Outcome::Failed);
            read_fault(entry, &mut one)?;
            injections.extend(one.record.injections());
        }
        run.record.several_injections = Some(injections).filter(|all| all.len() > 1);
    }
    read_fault(log, run)
}

/// Where CAROL-FI tried several times, the try that it called successful counts.
/// Returns what is wrong with the first time that cannot be read.
fn read_fault(log: &str, run: &mut Run) -> Result<Option<String>> {
    let mut problem = None;
    let mut succeeded = false;
    let word = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty() && text != "None");
    let record = &mut run.record;
    let mut start = None;
    let mut end = None;
    for (number, line) in lines(log) {
        let mut time =
            |text| logged_seconds(text).map_err(|error| problem.get_or_insert(format!("line {number}: {error}"))).ok();
        if let Some(code) = after(line, "exit code").and_then(|rest| after(rest, ":")) {
            record.exit_code = before_comment(code).parse().ok();
        } else if let Some(answer) = line.strip_prefix("success: ") {
            record.success = answer.parse().ok();
        } else if succeeded {
            continue;
        } else if let Some(seconds) = after(line, "Fault Injection Successful after") {
            record.time = time(seconds);
            succeeded = true;
        } else if line.starts_with('#') && record.at_line.is_none() {
            let place = line.to_ascii_lowercase().rfind(" at ").and_then(|at| line[at + 4..].rsplit_once(':'));
            (record.at_file, record.at_line) = place.and_then(|(file, line)| word(file).zip(line.parse().ok())).unzip();
        } else if let Some((key, value)) = line.split_once(':').filter(|(key, _)| key.len() < 40) {
            let value = value.trim();
            match &*key.to_ascii_lowercase().replace(' ', "") {
                "initsignal" => start = time(value),
                "endsignal" => end = time(value),
                "faultmodel" => run.model = model(before_comment(value)).or(run.model),
                "backtracebegin" => record.at_line = None,
                "memorycontentbeforebitflip" => record.before = hex_digits(value),
                "memorycontentafterbitflip" => record.after = hex_digits(value),
                "baseaddresstoflipvalue" => record.address = value.split(' ').next().and_then(word),
                "framename" => record.function = word(value),
                "symbolname" => record.variable = word(value),
                "symbolfilename" => record.file = word(value),
                "symbolline" => record.line = before_comment(value).parse().ok(),
                "instruction" => record.instruction = word(value),
                "instructionat" => record.instruction_at = word(value),
                "stuckbit" => record.stuck_bit = value.parse().ok(),
                _ => {}
            }
        }
    }
    run.window = start.zip(end);
    record.bits = record.before.as_ref().zip(record.after.as_ref()).and_then(|(old, new)| changed_bits(old, new));
    let says_something = succeeded || start.is_some() || run.model.is_some() || record.before.is_some();
    ensure!(says_something || problem.is_some(), "it tells of no fault; is it empty, or UTF-16 without a BOM?");
    Ok(problem)
}

/// From a number, a name, or words such as `Single bit-flip`.
fn model(text: &str) -> Option<Model> {
    let numbered = text.parse().ok().and_then(|number: usize| Model::OF_CAROL_FI.get(number).copied());
    numbered
        .or(text.parse().ok())
        .or_else(|| Model::OF_CAROL_FI.into_iter().find(|model| after(text, model.name()).is_some()))
}

/// From `0xef0xcd`.
fn hex_digits(text: &str) -> Option<String> {
    let digits = text.to_ascii_lowercase().replace("0x", "").replace(' ', "");
    (!digits.is_empty() && hex::decode(&digits).is_ok()).then_some(digits)
}

/// The logs do not give the byte order; CAROL-FI's targets are little-endian.
fn changed_bits(before: &str, after: &str) -> Option<Vec<u32>> {
    let before = hex::decode(before).ok()?;
    let after = hex::decode(after).ok()?;
    let changes = before.iter().zip(&after).flat_map(|(old, new)| (0..8).map(move |bit| (old ^ new) >> bit & 1 == 1));
    (before.len() == after.len())
        .then(|| (0..).zip(changes).filter_map(|(bit, changed)| changed.then_some(bit)).collect())
}
