//! The golden runs of one program, and all that they establish whatever the faults will be.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, bail, ensure};

use super::{
    ending::{sound_ending, stderr_excerpt},
    golds,
    reference::Reference,
    samples::{self, Sample},
    untraced, variation,
};
use crate::{
    campaign::{
        environment, errors::InvalidRuns, host, needs, pins::Pins, pool::WorkerPool, surroundings::Surroundings,
        target::Target,
    },
    config::{Output, OutputFormat, Settings},
    doubt::Doubt,
    engine::{inherited, trouble::until_untouched},
    judge::{Gold, Judge, Outputs},
    measurement::Measurement,
    outcome::{Death, Ending, Outcome},
    sampling::Schedule,
    store::{
        layout::Part,
        readers::Readers,
        record::{Baseline, Checks, GoldFile, Host, Needs, Section},
    },
    text,
    trial::Distrusted,
};

/// What every section's baseline needs to know of the campaign.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub seed: u64,
    pub jobs: Option<usize>,
    pub host: &'a Host,
}

pub struct GoldenRuns {
    pub stored: Baseline,
    pub golds: Vec<GoldFile>,
    pub environment: BTreeMap<String, String>,
    pub needs: Needs,
    /// Without those of the engine.
    pub doubts: Vec<Doubt>,
    /// What became of the untraced run.
    pub checks: Checks,
    pub jobs: usize,
    pub why_jobs: String,
    /// Those who may read all that the runs are made from, and all that they write.
    pub readers: Readers,
    judge: Arc<Judge>,
    pins: Pins,
    /// As they were just after the runs.
    surroundings: Surroundings,
}

impl GoldenRuns {
    /// `kept` is the section as a resumed campaign stored it.
    pub fn measure<'env>(
        pool: &mut WorkerPool<'_, 'env>,
        target: &'env Target,
        conditions: Conditions,
        kept: Option<(&Section, &Part)>,
    ) -> Result<Self> {
        let settings = &target.settings;
        let scratch = pool.scratch;
        // Until one run has shown how many cores and how much memory it takes, a second may not fit beside it.
        let (measurement, result) = pool.one(target, |worker| until_untouched(|| worker.undisturbed()))?;
        let exit_code = sound_ending(settings, &result)?;
        let produced = golds::produced(settings, &result);
        let mut pins = target.pins.clone();
        target.pin_sources(&mut pins)?;
        let readers_of_outputs = readers_of_outputs(&produced);
        let outputs = golds::copies(&produced, scratch)?;
        let files = match kept {
            Some((stored, part)) => golds::kept(part, stored),
            None => golds::from_first_run(settings, &outputs, scratch),
        }?;
        let gold = Gold::new(settings, files.clone())?;
        if let Some((stored, _)) = kept {
            check_resumable(stored, &gold, exit_code, &outputs)?;
        }
        ensure!(
            !Judge::new(settings, Gold::new(settings, files.clone())?, exit_code, &[], &[])?.is_success(&result)?,
            "a run without a fault is a success already, so every run would be one; give the program an input that it \
             must refuse, or correct successPattern and successExitCode, which a script's own status matches too"
        );
        let mut doubts = golds::refuse_blind(settings, &gold, exit_code, &result)?;
        doubts.extend(golds::refuse_unsearched(settings, &result)?);

        let (jobs, why_jobs) = choose_jobs(target, conditions, &measurement);
        let first = Sample::of(measurement, &result, settings, &gold, scratch)?;
        let runs = samples::repeat(pool, target, (gold, exit_code), first, jobs)?;
        target.pin_sources(&mut pins)?;
        check_pins(&pins)?;

        let measurements: Vec<_> = runs.iter().map(|run| run.measurement.clone()).collect();
        let deaths =
            usual_deaths(runs.iter().map(|run| &run.deaths).chain(kept.map(|(stored, _)| &stored.baseline.deaths)));
        let exits =
            runs.iter().map(|run| &run.failed_exits).chain(kept.map(|(stored, _)| &stored.baseline.failed_exits));
        let failed_exits = Vec::from_iter(exits.flatten().cloned().collect::<BTreeSet<_>>());
        let judge = Judge::new(settings, Gold::new(settings, files)?, exit_code, &deaths, &failed_exits)?;
        doubts.extend(doubts_of(settings, exit_code, &deaths));
        let sources = pins.0.keys().chain(&settings.gold_file);
        let mut golden = Self {
            stored: Baseline { exit_code, deaths, failed_exits, ..to_store(&median(&measurements), &measurements) },
            golds: golds::to_store(settings, &judge.gold.files)?,
            environment: environment::named_in(pins.0.keys(), &inherited::variables(), settings)?,
            needs: needs::of(target, &pins),
            doubts,
            checks: Checks::default(),
            jobs,
            why_jobs,
            readers: sources.map(|path| Readers::of(path)).fold(readers_of_outputs, Readers::and),
            surroundings: Surroundings::new(target.engine.sources().looked_at, &pins),
            judge: Arc::new(judge),
            pins,
        };
        let reference = Arc::new(golden.reference(settings, Distrusted::default())?);
        let deviating = runs.iter().filter_map(|run| run.deviating.clone()).collect::<Vec<_>>();
        refuse_other_gold(settings, &reference.judge.gold, &deviating, runs.len(), &stderr_excerpt(&result))?;
        let start = || untraced::Pending::start(pool, target, &reference, conditions.seed, jobs);
        let pending = deviating.is_empty().then(start).transpose()?;
        refuse_variation(pool, target, &reference, (conditions.seed, exit_code), deviating)?;
        let untraced = pending.map(untraced::Pending::finish).transpose()?.unwrap_or_default();
        golden.checks = untraced.checks;
        golden.doubts.extend(untraced.doubt);
        Ok(golden)
    }

    /// Each section has its own window, and follows the lengths of its own runs.
    pub fn reference(&self, settings: &Settings, distrusted: Distrusted) -> Result<Reference> {
        check_pins(&self.pins)?;
        let baseline = from_store(&self.stored);
        let schedule = Schedule::new(settings, &baseline)?;
        ensure!(
            schedule.deadline > baseline.seconds,
            "an undisturbed run takes {:.3} s, more than twice maxWaitTime, so every run would count as a hang; raise \
             maxWaitTime or leave it out",
            baseline.seconds
        );
        let lengths = baseline.seconds_in_window.map_or(&self.stored.lengths, |_| &self.stored.lengths_in_window);
        lengths.iter().skip(1).for_each(|&seconds| schedule.observe(Outcome::Masked, seconds));
        Ok(Reference {
            baseline,
            schedule,
            judge: Arc::clone(&self.judge),
            pins: self.pins.clone(),
            surroundings: self.surroundings.clone(),
            jobs: self.jobs,
            distrusted: distrusted.into(),
        })
    }
}

fn check_pins(pins: &Pins) -> Result<()> {
    pins.check().map(drop).map_err(|error| error.context("an input changed during the baseline; start again"))
}

/// By the modes that the run gave them, and by the places where they would really have been.
fn readers_of_outputs(outputs: &Outputs) -> Readers {
    let real = outputs.keys().filter_map(Output::path).filter_map(|path| path.ancestors().find(|path| path.exists()));
    let private = outputs.values().map(|file| Readers::of_mode(file));
    real.map(Readers::of).chain(private).fold(Readers::Everyone, Readers::and)
}

fn check_resumable(stored: &Section, gold: &Gold, exit_code: i32, outputs: &Outputs) -> Result<()> {
    const REMEDY: &str = "Restore what the program depends on, or leave out --resume to start a new campaign";
    if let Some(new) = outputs.keys().find(|output| !gold.files.contains_key(output)) {
        bail!(
            "a run writes {}, which the campaign did not judge; leave out --resume to start a new one",
            gold.name(new)
        );
    }
    let what = match gold.verdict(outputs)? {
        _ if exit_code != stored.baseline.exit_code => format!("an undisturbed run now exits with {exit_code}"),
        verdict if verdict.outcome == Outcome::Masked => return Ok(()),
        verdict => {
            let first = verdict.severity.map(|severity| severity.first).or(verdict.reason).unwrap_or_default();
            format!("an undisturbed run's output has changed since the campaign began: {}", text::printable(&first))
        }
    };
    bail!(InvalidRuns { what, remedy: REMEDY.into() })
}

/// For runs that agree with each other, and not with `goldFile`.
fn refuse_other_gold(settings: &Settings, gold: &Gold, deviating: &[Outputs], runs: usize, said: &str) -> Result<()> {
    let Some(first) = deviating.first().filter(|_| settings.gold_file.is_some() && deviating.len() == runs) else {
        return Ok(());
    };
    ensure!(
        !variation::differences(&Gold::new(settings, first.clone())?, deviating)?.is_empty(),
        "an undisturbed run's output differs from goldFile:{}\nMake the gold again from this program and input, leave \
         out what differs with ignoreText, or allow small errors with compare and tolerance{said}",
        variation::listed(gold, &variation::differences(gold, deviating)?)
    );
    Ok(())
}

/// Also for a timing that is too coarse to have differed so far.
fn refuse_variation<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    target: &'env Target,
    reference: &Arc<Reference>,
    (seed, exit_code): (u64, i32),
    mut deviating: Vec<Outputs>,
) -> Result<()> {
    let settings = &target.settings;
    let gold = &reference.judge.gold;
    let shared = Arc::clone(reference);
    let heading = match deviating.is_empty() {
        _ if gold.files.is_empty() => return Ok(()),
        true => "the output depends on the time, so it will vary from run to run. With faster clocks it was",
        false => "undisturbed runs differ: the output varies from run to run",
    };
    let fast =
        pool.one(target, move |worker| until_untouched(|| worker.with_fast_clocks(&shared.plan(seed, settings, 0))))?;
    if let Some(result) = fast.filter(|result| result.ending == Ending::Exited(exit_code)) {
        deviating.extend(variation::with_durations(gold, &result.outputs)?);
    }
    let differences = variation::differences(gold, &deviating)?;
    ensure!(
        deviating.is_empty(),
        "{heading}:{}\n{}",
        variation::listed(gold, &differences),
        variation::remedy(settings, reference, &deviating)?
    );
    Ok(())
}

/// Each as often as any one run showed it.
fn usual_deaths<'a>(runs: impl Iterator<Item = &'a Vec<Death>>) -> Vec<Death> {
    let mut most = BTreeMap::<&Death, usize>::new();
    for run in runs {
        for death in run {
            let count = most.entry(death).or_default();
            *count = run.iter().filter(|other| *other == death).count().max(*count);
        }
    }
    most.into_iter().flat_map(|(death, count)| vec![death.clone(); count]).collect()
}

fn doubts_of(settings: &Settings, exit_code: i32, deaths: &[Death]) -> impl Iterator<Item = Doubt> {
    let judges_all = settings.outputs.is_empty() && settings.comparison.format != OutputFormat::None;
    let death = deaths.iter().find(|death| death.signal != "SIGPIPE");
    let doubts = [
        // A check that refuses is meant to say so.
        (exit_code != 0 && !settings.success.is_set())
            .then(|| format!("an undisturbed run exits with {exit_code}, so any other status counts as a crash")),
        death.map(|death| format!("even in an undisturbed run {death}, so that does not count as a crash")),
        (judges_all && !settings.shared_files.is_empty()).then(|| "the files in sharedFiles are not judged".to_owned()),
    ];
    ["exit-status", "usual-death", "unjudged-files"]
        .into_iter()
        .zip(doubts)
        .filter_map(|(kind, text)| Some(Doubt::new(kind, text?)))
}

fn choose_jobs(target: &Target, conditions: Conditions, run: &Measurement) -> (usize, String) {
    let isolation = target.engine.isolation();
    match conditions.jobs {
        _ if !isolation.parallel => (1, format!("runs cannot be kept apart: {}", isolation.description)),
        Some(jobs) => (jobs, "as asked".to_owned()),
        None => host::jobs_for(conditions.host, run),
    }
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
        seconds_in_window: middle(Measurement::time).seconds_in_window,
        ..middle(|run| run.seconds).clone()
    }
}

fn to_store(baseline: &Measurement, runs: &[Measurement]) -> Baseline {
    let Measurement { seconds, cpu_seconds, wall_seconds, peak_memory_bytes, written_bytes, threads, hits, .. } =
        *baseline;
    let lengths = runs.iter().map(|run| run.seconds).collect();
    Baseline {
        lengths,
        seconds,
        cpu_seconds,
        wall_seconds,
        peak_memory_bytes,
        written_bytes,
        threads,
        hits,
        seconds_from_first_hit: runs.iter().filter_map(|run| run.seconds_from_first_hit).reduce(f64::max),
        seconds_in_window: baseline.seconds_in_window,
        lengths_in_window: runs.iter().filter_map(|run| run.seconds_in_window).collect(),
        ..Baseline::default()
    }
}

pub fn from_store(baseline: &Baseline) -> Measurement {
    let Baseline { seconds, cpu_seconds, wall_seconds, peak_memory_bytes, written_bytes, threads, hits, .. } =
        *baseline;
    let Baseline { seconds_from_first_hit, seconds_in_window, .. } = *baseline;
    Measurement {
        seconds,
        cpu_seconds,
        wall_seconds,
        peak_memory_bytes,
        written_bytes,
        threads,
        hits,
        seconds_from_first_hit,
        seconds_in_window,
        cpu_seconds_in_window: None,
    }
}
