//! Undisturbed runs from the start: golden runs, which survey the program, and controls, which are compared with them.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{
    process::{self, Bounds, FastClocks, Run, Stop},
    ranks,
    setup::Survey,
    spawner::Spawner,
};
use crate::{
    engine::{Plan, Sources, cores, doubts::is_dense_in_calls, limits::Limits, sanitizers::LEAK_CHECK_DIED},
    judge::RunResult,
    measurement::Measurement,
    outcome::{Outcome, Verdict},
    tracer::Filter,
    workspace::{Workspace, with_restarts},
};

/// Stopping for these slows them down, so a golden run that makes more starts again without.
const MOST_UNLISTED_CALLS: u32 = 200;
/// Each costs about 30 µs in every run that passes it.
const MOST_HITS: u64 = 1_000_000;

struct Golden {
    ended: Run,
    hits: Option<u64>,
    /// In a sweep: its time.
    first_hit: Option<f64>,
}

/// For a run without a fault, once the baseline is known.
pub fn control_bounds(plan: &Plan) -> Bounds {
    let limits = Some(Limits::new(plan.baseline));
    Bounds { deadline: plan.schedule.control_deadline(), limits, needs_fine_ticks: true }
}

/// Adds what the run shows to the survey.
pub(super) fn run(spawner: &Spawner) -> Result<(Measurement, RunResult)> {
    let start = Stopwatch::start();
    let Some(Golden { ended, hits, first_hit }) = try_run(spawner)? else { return run(spawner) };
    let census = ended.job.census.clone();
    let clock = ended.clock.clone();
    let mut observed = ended.observed.clone();
    let within = ended.totals_in_windows();
    let windows = ended.windows.clone();
    if hits.is_none() {
        spawner.setup.survey().window_doubts.note(&ended);
    }
    let (measurement, result, workspace) = measure(spawner, ended, start)?;
    ranks::ensure_started(&census, &result)?;
    let mut survey = spawner.setup.survey();
    observed.hazard = survey.observed.hazard.take().or(observed.hazard);
    observed.exposure = survey.observed.exposure.take().or(observed.exposure);
    observed.handling_programs.append(&mut survey.observed.handling_programs);
    let Sources { programs, system_libraries, read, looked_at } = &mut survey.sources;
    for module in observed.modules.iter().filter(|module| module.path.is_file() && !workspace.holds(&module.path)) {
        if module.is_system_library { &mut *system_libraries } else { &mut *programs }.insert(module.path.clone());
    }
    read.extend(workspace.read().map(Path::to_owned));
    looked_at.extend(workspace.looked_at);
    survey.is_dense_in_calls |= hits.is_none() && is_dense_in_calls(within.trapped_calls as u64, within.seconds);
    survey.observed = observed;
    survey.windows = windows.count;
    survey.before_windows = windows.first_opening;
    survey.between_windows = (windows.last_change() - windows.first_opening - within.seconds).max(0.0);
    survey.asleep = survey.asleep.max(clock.asleep_seconds / clock.seconds);
    survey.asleep_in_windows = survey.asleep_in_windows.max(within.asleep_seconds / within.seconds);
    let seconds_from_first_hit = first_hit.map(|seconds| clock.seconds - seconds);
    Ok((Measurement { hits, seconds_from_first_hit, ..measurement }, result))
}

/// Runs the program to its end, or gives `None` if it has to be run again.
fn try_run(spawner: &Spawner) -> Result<Option<Golden>> {
    let settings = &spawner.setup.settings;
    let deadline = settings.max_wait_time.map_or(f64::INFINITY, |wait| 2.0 * wait);
    let Survey { has_unseen_hazards, has_unseen_exposures, .. } = *spawner.setup.survey();
    let mut run =
        spawner.start(Bounds { deadline, limits: None, needs_fine_ticks: true }, spawner.setup.program_filter())?;
    run.detect(spawner.setup.detector.as_ref())?;
    let first_hit = (settings.is_sweep && run.reach_hit(1)?.is_none()).then_some(run.clock.seconds);
    if settings.counts_hits() {
        run.reach_hit(settings.inject_hit.unwrap_or(MOST_HITS + 1).min(MOST_HITS + 1))?;
        if run.breakpoints.hits() > MOST_HITS && !run.windows.are_in_force {
            run.remove_breakpoints()?;
            run.reach_window()?;
            if survey_marks(spawner, &mut run) {
                return Ok(None);
            }
        }
        ensure!(
            run.breakpoints.hits() <= MOST_HITS || !settings.is_sweep,
            "the chosen functions execute more than {MOST_HITS} instructions, too many to sweep; name fewer in \
             onlyFunctions, give the program less work, or use carolfi run"
        );
        ensure!(
            run.breakpoints.hits() <= MOST_HITS,
            "injectAt is reached more than {MOST_HITS} times, and each run would have to stop at all of them; set a \
                 lower injectHit, choose a place outside the hot loop, or use onlyFunctions"
        );
        run.remove_breakpoints()?;
    }
    let mut searched = 0;
    loop {
        let stop = run.advance()?;
        if finds_sanitizer(spawner, &run, &mut searched) {
            return Ok(None);
        }
        let has_many_exposures = !has_unseen_exposures && run.observed.exposing_calls > MOST_UNLISTED_CALLS;
        if has_many_exposures || (!has_unseen_hazards && run.observed.unlisted_calls > MOST_UNLISTED_CALLS) {
            let mut survey = spawner.setup.survey();
            survey.has_unseen_hazards = true;
            survey.has_unseen_exposures |= has_many_exposures;
            survey.observed.hazard = run.observed.hazard.take();
            survey.observed.exposure = run.observed.exposure.take();
            return Ok(None);
        }
        if let Stop::Ended(ending) = stop {
            ranks::ensure_all_here(&run, &ending)?;
            break;
        }
    }
    ensure!(!(run.observed.traces_itself && spawner.setup.sanitizers.check_leaks()), LEAK_CHECK_DIED);
    let hits = settings.counts_hits().then(|| run.breakpoints.hits());
    // With no program but the shell, the breakpoints belong in that.
    let has_wrong_hits = (survey_processes(spawner, &mut run) | survey_marks(spawner, &mut run)) && hits.is_some();
    Ok((!has_wrong_hits).then_some(Golden { ended: run, hits, first_hit }))
}

/// For a run that has ended. True if it shows that other processes take faults than was thought.
fn survey_processes(spawner: &Spawner, run: &mut Run) -> bool {
    run.charge_survivors();
    let before = spawner.setup.process_filter();
    let mut survey = spawner.setup.survey();
    survey.census.absorb(&run.job.census);
    survey.ranks.learn(run);
    survey.hit_addresses = std::mem::take(&mut run.breakpoints.visited).into();
    drop(survey);
    let now = spawner.setup.process_filter();
    run.job.census.identities().any(|process| before.keeps(process) != now.keeps(process))
}

/// True if it shows that the program marks windows, which was not known at its start.
fn survey_marks(spawner: &Spawner, run: &mut Run) -> bool {
    let mut survey = spawner.setup.survey();
    survey.buffer_names.append(&mut run.buffers.names);
    survey.buffer_problem = survey.buffer_problem.take().or(run.buffers.problem.take());
    survey.has_windows |= run.windows.count > 0;
    std::mem::replace(&mut run.windows.are_in_force, survey.has_windows) != survey.has_windows
}

/// Leaves out the wait for other runs' cores.
struct Stopwatch(Instant, Duration);

impl Stopwatch {
    fn start() -> Self {
        Self(Instant::now(), cores::waited())
    }

    fn seconds(&self) -> f64 {
        self.0.elapsed().saturating_sub(cores::waited() - self.1).as_secs_f64()
    }
}

/// Whether the run has loaded one that it has no options for. The first `searched` modules are known to have none.
fn finds_sanitizer(spawner: &Spawner, run: &Run, searched: &mut usize) -> bool {
    let new = &run.observed.modules[std::mem::replace(searched, run.observed.modules.len())..];
    new.iter().filter(|loaded| spawner.setup.sanitizers.look_in(&loaded.path, loaded.is_system_library)).count() > 0
}

/// For a replay, which has no survey: finds a run's processes, the sanitizers that it loads, and the files that it needs early copies of.
pub fn rehearse(spawner: &Spawner, plan: &Plan) -> Result<Verdict> {
    spawner.setup.survey().has_windows = plan.baseline.seconds_in_window.is_some();
    with_restarts(|| {
        let bounds = Bounds { deadline: plan.schedule.control_deadline(), limits: None, needs_fine_ticks: false };
        let mut run = spawner.start(bounds, &spawner.setup.filter)?;
        if spawner.setup.settings.is_sweep {
            run.reach_hit(MOST_HITS)?;
        }
        run.remove_breakpoints()?;
        run.restart_clock();
        let ending = run.run_to_end()?;
        if finds_sanitizer(spawner, &run, &mut 0) {
            drop(run);
            return rehearse(spawner, plan);
        }
        survey_processes(spawner, &mut run);
        plan.judge.verdict(&spawner.finish(run, ending)?.0)
    })
}

/// It counts no hits, and leaves the survey as it is.
pub(super) fn control(spawner: &Spawner, bounds: Bounds) -> Result<(Measurement, RunResult)> {
    let start = Stopwatch::start();
    let run = start_control(spawner, bounds, &spawner.setup.filter)?;
    measure(spawner, run, start).map(|(measurement, result, _)| (measurement, result))
}

pub(super) fn with_fast_clocks(spawner: &Spawner, plan: &Plan) -> Result<Option<RunResult>> {
    let (result, readings) = with_trapped_clocks(spawner, plan, FastClocks::for_timings())?;
    let is_normal = matches!(plan.judge.verdict(&result)?.outcome, Outcome::Masked | Outcome::Sdc);
    let mut survey = spawner.setup.survey();
    survey.has_untested_clocks = !is_normal;
    survey.clock_readings = is_normal.then_some(readings);
    Ok(is_normal.then_some(result))
}

/// With how often it read them.
pub(super) fn with_trapped_clocks(spawner: &Spawner, plan: &Plan, clocks: FastClocks) -> Result<(RunResult, u64)> {
    let filter = Filter::new(process::traps().chain(process::fast_clock_traps()))?;
    let mut run = start_control(spawner, control_bounds(plan), &filter)?;
    run.speed_clocks_up(clocks)?;
    run.run_to_end()?;
    let readings = run.observed.clock_readings;
    measure(spawner, run, Stopwatch::start()).map(|(_, result, _)| (result, readings))
}

/// A run that is halted where a leader may first wait: at a sweep's first hit, or else at the first window.
pub(super) fn at_first_stop(spawner: &Spawner, plan: &Plan) -> Result<Run> {
    let mut run = spawner.start(control_bounds(plan), &spawner.setup.filter)?;
    if spawner.setup.settings.is_sweep {
        run.reach_hit(1)?;
    }
    run.remove_breakpoints()?;
    if !spawner.setup.settings.is_sweep {
        run.reach_window()?;
    }
    Ok(run)
}

/// As [`with_trapped_clocks`], but only for the rest of a halted run.
pub(super) fn finish_with_trapped_clocks(
    spawner: &Spawner,
    mut run: Run,
    clocks: FastClocks,
) -> Result<(RunResult, u64)> {
    if run.halt()?.is_none() {
        run.trap_clocks_from_now(clocks)?;
    }
    run.restart_clock();
    run.run_to_end()?;
    let readings = run.observed.clock_readings;
    measure(spawner, run, Stopwatch::start()).map(|(_, result, _)| (result, readings))
}

pub(super) fn start_control(spawner: &Spawner, bounds: Bounds, filter: &Filter) -> Result<Run> {
    let mut run = spawner.start(bounds, filter)?;
    run.remove_breakpoints()?;
    run.detect(spawner.setup.detector.as_ref())?;
    Ok(run)
}

/// Lets the run end.
fn measure(spawner: &Spawner, mut run: Run, start: Stopwatch) -> Result<(Measurement, RunResult, Workspace)> {
    let ending = run.run_to_end()?;
    let clock = run.clock.clone();
    let observed = run.observed.clone();
    let within = run.windows.are_in_force.then(|| run.totals_in_windows());
    let (result, workspace) = spawner.finish(run, ending)?;
    let measurement = Measurement {
        seconds: clock.seconds,
        cpu_seconds: clock.cpu_seconds,
        wall_seconds: start.seconds(),
        peak_memory_bytes: observed.peak_memory_bytes,
        written_bytes: workspace.bytes().max(observed.written_bytes),
        threads: observed.most_threads as u32,
        hits: None,
        seconds_from_first_hit: None,
        seconds_in_window: within.map(|within| within.seconds),
        cpu_seconds_in_window: within.map(|within| within.cpu_seconds),
    };
    Ok((measurement, result, workspace))
}
