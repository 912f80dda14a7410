//! Undisturbed runs: the golden ones, and those that are compared with them.

use std::{
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    observed::LoadedFile,
    process::{
        local::Local,
        run::{Goal, Run},
    },
    runner::Runner,
    setup::Calibration,
};
use crate::{
    arch,
    config::OutputFormat,
    doubt::Doubt,
    dwarf,
    engine::{
        Plan,
        doubts::{is_dense_in_calls, untested_clocks},
        limits::Limits,
        sanitizers::{LEAK_CHECK_DIED, LEAK_CHECK_SAYS},
    },
    judge::RunResult,
    measurement::Measurement,
    outcome::{Ending, Outcome},
    sys::mapping::map_file,
    tracer::host::{self, Mechanism},
    workspace::WINDOWS_NEED_PTRACE,
};

const CLOCK_FUNCTIONS: [&str; 6] = ["time", "gettimeofday", "clock_gettime", "clock", "times", "getrusage"];
/// Where clocks cannot be set, a program is held this long before this many of its readings.
const HOLD: Duration = Duration::from_millis(1050);
const MOST_HOLDS: u32 = 3;
/// Each is a step of GDB's in every golden run, and at least one run of the sweep.
const MOST_SWEPT: u64 = 100_000;

/// Adds what the run shows to what the engine knows.
pub fn run(runner: &mut Runner) -> Result<(Measurement, RunResult)> {
    let start = Instant::now();
    let setup = runner.setup;
    let stdout = runner.files.stdout.clone();
    let settings = &setup.settings;
    let observed = &setup.observed;
    let knowledge = || (setup.sanitizer_options(), observed.detected_functions(), observed.has_threads());
    let known = knowledge();
    let (measurement, ended, loaded) = runner.with_run(|run, _| {
        ensure!(
            settings.output_paths().next().is_some()
                || settings.comparison.format == OutputFormat::None
                || settings.launch.as_ref().is_some_and(|launch| launch.stdout.is_some())
                || run.meter.local.is_some_and(|local| local.prints_to(&stdout)),
            "the program's standard output does not come here through this target; have it write a file, name \
                 that in outputFile, and copy it to this machine in posExecScript if need be"
        );
        if settings.success.pattern.is_some() {
            check_success_shows(run, &stdout)?.into_iter().for_each(|doubt| observed.add_doubt(doubt));
        }
        if run.meter.local.is_some() {
            try_clock()?.into_iter().for_each(|doubt| observed.add_doubt(doubt));
        }
        run.deadline = settings.max_wait_time.map_or(f64::INFINITY, |wait| 2.0 * wait);
        let earlier_calls = run.calls_on_files();
        let (ending, seconds_from_first_hit) = run_to_end(run)?;
        let hits = settings.counts_hits().then(|| run.count_hits()).transpose()?;
        let calls = run.calls_on_files() - earlier_calls;
        if hits.is_none() && run.meter.local.is_some() && is_dense_in_calls(calls, run.seconds()) {
            observed.add_doubt(Doubt::new(
                "dense-calls",
                "the program makes over 2,500 calls on files a second, which do not get their true share of the \
                     moments under GDB; sharedFiles = / avoids that",
            ));
        }
        let measurement = Measurement { hits, seconds_from_first_hit, ..measure(run) };
        let ended = run.conclude(ending, 0.0)?;
        doubts_of(run).for_each(|doubt| observed.add_doubt(doubt));
        if run.gdb.inferiors.has_had_threads && setup.init.link().is_some() {
            observed.note_threads();
        }
        let loaded = loaded_files(run)?;
        let mut own = loaded.iter().filter(|file| !(file.is_library && dwarf::is_system_library(&file.path)));
        own.try_for_each(|file| run.gdb.version.check_file(&file.path).and_then(|()| refuse_windows(&file.path)))?;
        Ok((measurement, ended, loaded))
    })?;
    observed.add_files(loaded);
    if known != knowledge() {
        return run(runner);
    }
    let run_result = runner.run_result(ended)?;
    ensure!(!run_result.stderr.contains(LEAK_CHECK_SAYS), LEAK_CHECK_DIED);
    observed.add_sources(runner.files.sources());
    observed.complete();
    // A file may have grown by no `write`, or been large before.
    let written_bytes = measurement.written_bytes.max(runner.files.supervisor.workspace().bytes());
    Ok((Measurement { wall_seconds: start.elapsed().as_secs_f64(), written_bytes, ..measurement }, run_result))
}

/// It counts the hits on its way. With the time since a sweep's first, unless that would be the link's as much as the
/// program's.
fn run_to_end(run: &mut Run) -> Result<(Ending, Option<f64>)> {
    let settings = &run.setup.settings;
    if !settings.is_sweep {
        let ending = run.advance(if settings.counts_hits() { Goal::Hit(u64::MAX) } else { Goal::End })?;
        return Ok((ending.context("the program passes injectAt too often to count; choose another place")?, None));
    }
    if let Some(ending) = run.advance(Goal::Hit(1))? {
        return Ok((ending, None));
    }
    let first_hit = run.seconds();
    let Some(ending) = run.advance(Goal::Hit(MOST_SWEPT + 1))? else {
        bail!(
            "the chosen functions execute more than {MOST_SWEPT} instructions, too many to sweep under GDB; name fewer \
             in onlyFunctions, give the program less work, or use carolfi run"
        )
    };
    Ok((ending, run.meter.local.map(|_| run.seconds() - first_hit)))
}

/// A pattern that is sought in output which never comes here would find no success.
fn check_success_shows(run: &Run, stdout: &Path) -> Result<Option<Doubt>> {
    let settings = &run.setup.settings;
    let is_redirected = settings.launch.as_ref().is_some_and(|launch| launch.stdout.is_some());
    if run.meter.local.is_some_and(|local| is_redirected || local.prints_to(stdout)) {
        return Ok(None);
    }
    ensure!(
        settings.output_paths().next().is_some(),
        "successPattern would never match, as the program's standard output does not come here through this target; \
         send it to a file and name that in outputFile, or use successExitCode"
    );
    let text = "the program's standard output does not come here through this target, so successPattern finds only what \
                is in outputFile";
    Ok(Some(Doubt::new("unseen-output", text)))
}

/// That of a program on this machine. Trying it takes a tracer of our own, which GDB's runs do without.
fn try_clock() -> Result<Option<Doubt>> {
    if arch::IS_PORTED && host::offers(&[]).is_ok() {
        return host::require(&[Mechanism::CpuClocks, Mechanism::States]).map(|()| None);
    }
    let text = "this host's CPU clocks and thread states could not be tried, and moments and deadlines rest on them";
    Ok(Some(Doubt::new("limited-host", text)))
}

/// It counts no hits, and leaves what the engine knows as it is.
pub fn control(runner: &mut Runner, calibration: &Calibration) -> Result<(Measurement, RunResult)> {
    let start = Instant::now();
    let (measurement, ended) = runner.with_run(|run, _| {
        run.deadline = calibration.control_deadline;
        run.limits = Some(calibration.limits);
        let ended = run.finish(None, 0.0)?;
        Ok((measure(run), ended))
    })?;
    let run_result = runner.run_result(ended)?;
    Ok((Measurement { wall_seconds: start.elapsed().as_secs_f64(), ..measurement }, run_result))
}

/// For a run without a fault, once the baseline is known.
pub fn bound(run: &mut Run, plan: &Plan) {
    run.deadline = plan.schedule.control_deadline();
    run.limits = Some(Limits::new(plan.baseline));
}

pub fn with_fast_clocks(runner: &mut Runner, plan: &Plan) -> Result<Option<RunResult>> {
    if arch::IS_PORTED && runner.setup.settings.gdb.needed_because.is_none() {
        match natively_with_fast_clocks(runner, plan) {
            Ok(Some(run_result)) => return Ok(Some(run_result)),
            _ => crate::sys::interrupt::check()?,
        }
    }
    let (readings, ended) = runner.with_run(|run, _| {
        bound(run, plan);
        run.pause_at(&CLOCK_FUNCTIONS)?;
        for readings in 0..=MOST_HOLDS {
            if let Some(ending) = run.advance(Goal::End)? {
                return Ok((readings, run.conclude(ending, 0.0)?));
            }
            thread::sleep(HOLD * readings.min(1));
        }
        run.pause_at(&[])?;
        Ok((MOST_HOLDS, run.finish(None, 0.0)?))
    })?;
    // Holding a program does not move the clocks of its CPU time.
    if readings > 0 {
        runner.setup.observed.add_doubt(untested_clocks());
    }
    let run_result = runner.run_result(ended)?;
    Ok(matches!(plan.judge.verdict(&run_result)?.outcome, Outcome::Masked | Outcome::Sdc).then_some(run_result))
}

/// The other engine can set every clock.
fn natively_with_fast_clocks(runner: &Runner, plan: &Plan) -> Result<Option<RunResult>> {
    let scratch = runner.files.scratch.join("fast-clocks");
    std::fs::create_dir_all(&scratch)?;
    let native = crate::engine::native::open(&runner.setup.settings)?;
    let mut worker = native.worker(&scratch)?;
    if runner.setup.observed.sanitizers.are_present() {
        worker.undisturbed()?;
    }
    worker.with_fast_clocks(plan)
}

fn measure(run: &Run) -> Measurement {
    Measurement {
        seconds: run.seconds(),
        cpu_seconds: run.meter.clock.cpu_seconds,
        peak_memory_bytes: run.meter.usage.memory_bytes,
        written_bytes: run.written_bytes(),
        threads: run.meter.usage.threads as u32,
        ..Measurement::default()
    }
}

fn doubts_of(run: &Run) -> impl Iterator<Item = Doubt> {
    let has_children = run.gdb.mi.has_detached_child || run.meter.usage.processes > 1;
    let doubts = [
        (
            run.gdb.inferiors.has_forked,
            "first-process-only",
            "the program starts other processes, and the gdb engine puts faults only into the first; the ptrace \
             engine reaches them all",
        ),
        (
            has_children && !run.gdb.inferiors.has_forked,
            "unfollowed-processes",
            "the program starts other processes, which GDB cannot follow through this target: they take no faults, and \
             their crashes and detections count only as far as the first process passes them on",
        ),
        (
            !run.calls.can_repair() && !run.meter.local.is_some_and(Local::is_emulator),
            "unrepaired-calls",
            "GDB does not show this target's system calls: if it runs Linux, a stop can cut a write to a pipe or a \
             socket short unseen, and a signal that the program ignores can end a wait such as epoll_wait",
        ),
        (
            run.meter.local.is_none(),
            "remote-target",
            "the program is no process of carolfi's, so its files are not pinned, and its moments and its deadline \
             are on the wall clock, which load can shift; keep the target otherwise idle",
        ),
    ];
    doubts.into_iter().filter(|(applies, ..)| *applies).map(|(_, kind, text)| Doubt::new(kind, text))
}

/// The executables and libraries of a run that has ended.
fn loaded_files(run: &mut Run) -> Result<Vec<LoadedFile>> {
    let folder = PathBuf::from(run.gdb.mi.call("-environment-pwd")?.fields.text("cwd").unwrap_or_default());
    let is_ours = run.meter.local.is_some();
    // Of another machine's file only the name is of use.
    let locate = |name: &String| match name.strip_prefix("target:") {
        Some(path) if is_ours => folder.join(path),
        Some(_) => Path::new(name).to_owned(),
        None => folder.join(name),
    };
    let executables = run.gdb.executables.iter().map(|name| LoadedFile { path: locate(name), is_library: false });
    Ok(executables
        .chain(run.gdb.libraries.iter().map(|name| LoadedFile { path: locate(name), is_library: true }))
        .collect())
}

/// No call shows the marks of a program on another machine, but `carolfi.h` leaves a text in its file.
fn refuse_windows(file: &Path) -> Result<()> {
    let has_marks =
        map_file(file).is_ok_and(|bytes| memchr::memmem::find(&bytes, b"carolfi.h marks a window").is_some());
    ensure!(!has_marks, WINDOWS_NEED_PTRACE);
    Ok(())
}
