//! Undisturbed runs, which measure a program and prove that its output can be judged.

use std::{
    fmt,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    crew::Crew,
    host,
    scratch::Scratch,
    target::{self, Pinned, Target},
};
use crate::{
    config::{Output, Settings},
    engine::{Measurement, Plan, Strategy, schedule::Schedule},
    judge::{Gold, Judge, Remains},
    outcome::{Ending, Outcome, Verdict},
    store::record::{Baseline, GoldFile, Host, Section},
    sys::interrupt,
    terminal::{self, printable},
};

/// Short runs vary more and cost less, so they are repeated until they add up to this.
const ENOUGH_SECONDS: f64 = 0.3;
const FEWEST_RUNS: usize = 3;
const MOST_RUNS: usize = 9;
const SHOWN_STDERR_LINES: usize = 10;

/// What every section's baseline needs to know of the campaign.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub seed: u64,
    pub jobs: Option<usize>,
    pub host: &'a Host,
}

/// What runs are judged and timed against.
pub struct Reference {
    pub baseline: Measurement,
    pub schedule: Schedule,
    pub judge: Judge,
}

impl Reference {
    pub fn plan<'a>(&'a self, seed: u64, settings: &'a Settings, injections: u64) -> Plan<'a> {
        let Self { baseline, schedule, judge } = self;
        Plan { seed, section: &settings.section, baseline, schedule, judge, injections, checkpoints_failed: false }
    }
}

/// A section that is ready for its faults.
pub struct Calibrated {
    pub reference: Arc<Reference>,
    pub strategy: Strategy,
    pub stored: Section,
    pub why_jobs: String,
    /// The files among the program's arguments that its runs leave alone.
    pub inputs: Vec<Pinned>,
}

/// `kept` is the section as a resumed campaign stored it, with its gold.
pub fn calibrate<'env>(
    crew: &mut Crew<'_, 'env>,
    target: &'env Target,
    conditions: Conditions,
    injections: u64,
    kept: Option<(&Section, &Path)>,
) -> Result<Calibrated> {
    let settings = &target.settings;
    let arguments = target.argument_files();
    // Until one run has shown how many cores and how much memory it takes, a second may not fit beside it.
    let (first, remains) = crew.one(target, |worker| worker.undisturbed())?;
    let exit_code = sound_ending(settings, &remains)?;
    let mut outputs = remains.outputs.clone();
    outputs.retain(|output, place| *output != Output::Stderr || place.metadata().is_ok_and(|file| file.len() > 0));
    let given = settings.gold_file.as_deref().or(kept.map(|(_, gold)| gold));
    outputs.values_mut().zip(given).for_each(|(place, given)| *place = given.into());
    let mut golds = vec![];
    for (output, place) in &mut outputs {
        let sha256;
        (*place, sha256) = snapshot(place, crew.scratch)?;
        golds.push(GoldFile { output: output.clone(), sha256 });
    }
    let exit_code = kept.map_or(exit_code, |(stored, _)| stored.baseline.exit_code);
    let deaths: Vec<_> = remains.deaths.iter().map(|(death, _)| death.clone()).collect();
    let new_judge = || anyhow::Ok(Judge::new(settings, Gold::new(settings, outputs.clone())?, exit_code, &deaths));
    let judge = new_judge()?;
    if given.is_some() {
        let source = if settings.gold_file.is_some() { Against::GoldFile } else { Against::Campaign };
        confirm(settings, &judge, &remains, source)?;
    }

    let (jobs, why_jobs) = choose_jobs(target, conditions, &first);
    let runs = repeat(crew, target, judge, first, jobs)?;
    let baseline = median(&runs);
    let schedule = Schedule::new(settings, &baseline)?;
    check_timing(settings, &baseline, &schedule)?;
    runs.iter().skip(1).for_each(|run| schedule.observe(Outcome::Masked, run.seconds));
    let reference = Arc::new(Reference { baseline, schedule, judge: new_judge()? });
    let (shared, seed) = (Arc::clone(&reference), conditions.seed);
    let strategy = crew.one(target, move |worker| worker.prepare(&shared.plan(seed, settings, injections)))?;

    let hash = |file: &Option<Pinned>| file.as_ref().map(|file| file.sha256.clone());
    let stored = Section {
        settings: settings.clone(),
        engine: target.engine.name().to_owned(),
        program_sha256: hash(&target.program),
        gold_sha256: golds.first().map(|gold| gold.sha256.clone()).unwrap_or_default(),
        golds,
        stdin_sha256: hash(&target.stdin),
        baseline: to_store(&reference.baseline, &runs, exit_code),
        window_start: reference.schedule.start,
        window_end: reference.schedule.end,
        deadline: reference.schedule.deadline,
        jobs,
        isolation: target.engine.isolation().description,
        notes: strategy.notes.clone(),
        caveats: target.engine.caveats(),
        ..Section::default()
    };
    let untouched = target.argument_files().into_iter().filter(|file| arguments.contains(file));
    let inputs = untouched.filter_map(|(path, _)| Pinned::new(&path).ok()).collect();
    Ok(Calibrated { reference, strategy, stored, why_jobs, inputs })
}

/// What is wrong with one more undisturbed run. Whatever changed overnight would otherwise pass for the faults' work.
pub fn control<'env>(
    crew: &mut Crew<'_, 'env>,
    target: &'env Target,
    calibrated: &Calibrated,
) -> Result<Option<String>> {
    let reference = Arc::clone(&calibrated.reference);
    let verdict = crew.one(target, move |worker| reference.judge.verdict(&worker.undisturbed()?.1));
    interrupt::check()?;
    Ok(match verdict {
        Ok(Verdict { outcome: Outcome::Masked, .. }) => None,
        Ok(Verdict { outcome, severity, reason, .. }) => {
            let detail = severity.map(|severity| severity.first).or(reason).map(|detail| format!(" ({detail})"));
            Some(format!("a run without a fault ended as {}{}", outcome.name(), detail.unwrap_or_default()))
        }
        Err(error) => Some(format!("a run without a fault was not possible ({error:#})")),
    })
}

fn choose_jobs(target: &Target, conditions: Conditions, run: &Measurement) -> (usize, String) {
    let isolation = target.engine.isolation();
    match conditions.jobs {
        _ if !isolation.parallel => (1, format!("runs cannot be kept apart: {}", isolation.description)),
        Some(jobs) => (jobs, "as asked".to_owned()),
        None => host::jobs_for(conditions.host, run),
    }
}

/// The first run and its repetitions, which run side by side as the injections will.
fn repeat<'env>(
    crew: &mut Crew<'_, 'env>,
    target: &'env Target,
    judge: Judge,
    first: Measurement,
    jobs: usize,
) -> Result<Vec<Measurement>> {
    let more = (((ENOUGH_SECONDS / first.wall_seconds) as usize).clamp(FEWEST_RUNS, MOST_RUNS) | 1) - 1;
    let jobs = jobs.min(more);
    let started = crew.start(target, jobs, move |job, worker| {
        let run = |_| {
            let (measurement, remains) = worker.undisturbed()?;
            confirm(&target.settings, &judge, &remains, Against::FirstRun)?;
            Ok(measurement)
        };
        (job..more).step_by(jobs).map(run).collect::<Result<Vec<_>>>()
    })?;
    let repeated = started.finish(|| Ok(()), || ()).map_err(|error| match jobs {
        _ if error.is::<Unjudged>() => error,
        1 => error.context("undisturbed runs differ"),
        _ => error.context("undisturbed runs differ (try -j 1 if the program cannot run beside a copy of itself)"),
    })?;
    Ok([first].into_iter().chain(repeated.into_iter().flatten()).collect())
}

/// The exit status and the output of a run that ended as an undisturbed one should.
fn sound_ending(settings: &Settings, remains: &Remains) -> Result<i32> {
    let said = last_words(remains);
    let code = match &remains.ending {
        Ending::Exited(code) => *code,
        Ending::Signalled(signal) => bail!("an undisturbed run crashed with {signal}; fix the program first{said}"),
        Ending::Detected(function) => bail!(
            "an undisturbed run enters {function}, which detectFunction matches; name a function that only a detection calls{said}"
        ),
        Ending::Hung(why) => bail!("an undisturbed run did not end: {why}; check its input and maxWaitTime{said}"),
        Ending::OverLimit(why) | Ending::Broken(why) => bail!("an undisturbed run failed: {why}{said}"),
    };
    ensure!(
        !settings.detect_exit_codes.contains(&code),
        "an undisturbed run exits with {code}, which is detectExitCode; use a status that only a detection gives{said}"
    );
    ensure!(
        !remains.wrote_detect_file,
        "an undisturbed run writes detectFile; the program must create it only when it detects an error{said}"
    );
    let is_written = |path: &&Path| remains.outputs.keys().filter_map(Output::path).any(|file| file.starts_with(path));
    if let Some(name) = settings.output_paths().find(|path| !is_written(path)).map(Path::to_string_lossy) {
        let quotes = if name.contains(' ') { " (this path has spaces, so it needs quotes there)" } else { "" };
        bail!(
            "an undisturbed run exited with {code} and did not write {name}; check the program's arguments{quotes}, \
             and that outputFile names the file that it writes{said}"
        );
    }
    Ok(code)
}

fn last_words(remains: &Remains) -> String {
    let lines: Vec<_> = remains.stderr.lines().collect();
    let shown = &lines[lines.len().saturating_sub(SHOWN_STDERR_LINES)..];
    let title = if shown.is_empty() { "" } else { "\nIts standard error:" };
    shown.iter().fold(title.to_owned(), |text, line| text + "\n  " + &printable(line))
}

/// The comparison broke, which says nothing of the runs.
#[derive(Debug)]
struct Unjudged(String);

impl fmt::Display for Unjudged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "cannot judge an undisturbed run: {}", self.0)
    }
}

enum Against {
    GoldFile,
    Campaign,
    FirstRun,
}

fn confirm(settings: &Settings, judge: &Judge, remains: &Remains, against: Against) -> Result<()> {
    const FORGIVE: &str = "skip lines that vary with ignoreLines, or allow small errors with compare and tolerance";
    let code = sound_ending(settings, remains)?;
    let verdict = judge.verdict(remains)?;
    let first = printable(&verdict.severity.map(|severity| severity.first).unwrap_or_default());
    let said = last_words(remains);
    match (verdict.outcome, against) {
        (Outcome::Masked, _) => Ok(()),
        (Outcome::Failed, _) => bail!(Unjudged(verdict.reason.unwrap_or_default())),
        (Outcome::Crash, _) => bail!("the exit status varies, and was now {code}; make the program repeatable{said}"),
        (_, Against::GoldFile) => bail!(
            "an undisturbed run's output differs from goldFile: {first}\nMake the gold again from this program and \
             input, {FORGIVE}{said}"
        ),
        (_, Against::Campaign) => bail!(
            "an undisturbed run's output has changed since the campaign began: {first}\nRestore the program's input, \
             or leave out --resume to start a new campaign"
        ),
        (_, Against::FirstRun) => {
            bail!("the output varies from run to run: {first}\nFix the program's random seed, {FORGIVE}")
        }
    }
}

fn check_timing(settings: &Settings, baseline: &Measurement, schedule: &Schedule) -> Result<()> {
    let (section, length) = (&settings.section, baseline.seconds);
    ensure!(
        schedule.deadline > length,
        "an undisturbed run takes {length:.3} s, more than twice maxWaitTime, so every run would count as a hang; \
         raise maxWaitTime or leave it out"
    );
    if let (Some(end), None) = (schedule.clipped_from, &settings.inject_at) {
        terminal::notice(format_args!(
            "{section}: endSignal is {end} s, but an undisturbed run ends after {length:.3} s; the window is clipped"
        ));
    }
    Ok(())
}

/// A private copy of a gold, and its hash. Sections with the same gold share one.
fn snapshot(source: &Path, scratch: &Scratch) -> Result<(PathBuf, String)> {
    let copy = || -> Result<(PathBuf, String)> {
        let sha256 = target::digest(source)?;
        let path = scratch.path().join(format!("gold-{sha256}"));
        if !path.exists() {
            io::copy(&mut File::open(source)?, &mut File::create(&path)?)?;
            fs::set_permissions(&path, Permissions::from_mode(0o400))?;
        }
        Ok((path, sha256))
    };
    copy().with_context(|| format!("cannot copy the gold {} into {}", source.display(), scratch.path().display()))
}

/// The typical times and hits, and the most that any run needed.
fn median(runs: &[Measurement]) -> Measurement {
    let middle = |figure: fn(&Measurement) -> f64| {
        let mut sorted: Vec<_> = runs.iter().collect();
        sorted.sort_by(|a, b| figure(a).total_cmp(&figure(b)));
        sorted[sorted.len() / 2]
    };
    Measurement {
        wall_seconds: middle(|run| run.wall_seconds).wall_seconds,
        peak_memory_bytes: runs.iter().map(|run| run.peak_memory_bytes).max().unwrap_or_default(),
        written_bytes: runs.iter().map(|run| run.written_bytes).max().unwrap_or_default(),
        threads: runs.iter().map(|run| run.threads).max().unwrap_or_default(),
        ..middle(|run| run.seconds).clone()
    }
}

fn to_store(baseline: &Measurement, runs: &[Measurement], exit_code: i32) -> Baseline {
    let Measurement { seconds, cpu_seconds, wall_seconds, peak_memory_bytes, written_bytes, threads, hits } = *baseline;
    let lengths = runs.iter().map(|run| run.seconds).collect();
    Baseline {
        lengths,
        exit_code,
        deaths: vec![],
        seconds,
        cpu_seconds,
        wall_seconds,
        peak_memory_bytes,
        written_bytes,
        threads,
        hits,
    }
}

pub fn from_store(baseline: &Baseline) -> Measurement {
    let Baseline { seconds, cpu_seconds, wall_seconds, peak_memory_bytes, written_bytes, threads, hits, .. } =
        *baseline;
    Measurement { seconds, cpu_seconds, wall_seconds, peak_memory_bytes, written_bytes, threads, hits }
}
