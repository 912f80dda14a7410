//! Undisturbed runs: those that survey the program, and those that are compared with them.

use std::{
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};

use super::{
    run::{Goal, Run},
    worker::GdbWorker,
};
use crate::{
    config::OutputFormat,
    doubt::Doubt,
    dwarf::{self, Module},
    engine::{
        Measurement, Plan, Sources,
        doubts::{is_dense_in_calls, untested_clocks},
        limits::Limits,
        sanitizers::{LEAK_CHECK_DIED, LEAK_CHECK_SAYS},
    },
    judge::Remains,
    outcome::Outcome,
};

const CLOCK_FUNCTIONS: [&str; 6] = ["time", "gettimeofday", "clock_gettime", "clock", "times", "getrusage"];
/// Where clocks cannot be set, a program is held this long before this many of its readings.
const HOLD: Duration = Duration::from_millis(1050);
const MOST_HOLDS: u32 = 3;

impl GdbWorker<'_> {
    /// Adds what the run shows to what the engine knows.
    pub(super) fn survey(&mut self) -> Result<(Measurement, Remains)> {
        let start = Instant::now();
        let engine = self.engine;
        let stdout = self.files.stdout.clone();
        let settings = &engine.settings;
        let known = (engine.sanitizer_options(), engine.detected_functions());
        let (measurement, ended, loaded) = self.with_run(|run, _| {
            ensure!(
                settings.output_paths().next().is_some()
                    || settings.comparison.format == OutputFormat::None
                    || settings.launch.as_ref().is_some_and(|launch| launch.stdout.is_some())
                    || run.watch.local.is_some_and(|local| local.prints_to(&stdout)),
                "the program's standard output does not come here through this target; have it write a file, name \
                 that in outputFile, and copy it to this machine in posExecScript if need be"
            );
            run.deadline = settings.max_wait_time.map_or(f64::INFINITY, |wait| 2.0 * wait);
            let earlier_calls = run.calls_on_files();
            let Some(ending) =
                run.advance(if settings.inject_at.is_some() { Goal::Hit(u64::MAX) } else { Goal::End })?
            else {
                bail!("the program passes injectAt too often to count; choose another place")
            };
            let hits = settings.inject_at.as_ref().map(|_| run.count_hits()).transpose()?;
            let calls = run.calls_on_files() - earlier_calls;
            if hits.is_none() && run.watch.local.is_some() && is_dense_in_calls(calls, run.seconds()) {
                engine.add_doubt(Doubt::new(
                    "dense-calls",
                    "the program makes over 2,500 calls on files a second, which do not get their true share of the \
                     moments under GDB; sharedFiles = / avoids that",
                ));
            }
            let measurement = Measurement { hits, ..measure(run) };
            let ended = run.conclude(ending, 0.0)?;
            doubts_of(run).for_each(|doubt| engine.add_doubt(doubt));
            Ok((measurement, ended, loaded_files(run)?))
        })?;
        self.look_in(loaded);
        if known != (engine.sanitizer_options(), engine.detected_functions()) {
            return self.survey();
        }
        let remains = self.remains(ended)?;
        ensure!(!remains.stderr.contains(LEAK_CHECK_SAYS), LEAK_CHECK_DIED);
        engine.add_sources(self.files.sources());
        engine.is_surveyed.get_or_init(|| ());
        Ok((Measurement { wall_seconds: start.elapsed().as_secs_f64(), ..measurement }, remains))
    }

    /// Each file comes with whether it is a library.
    fn look_in(&self, loaded: Vec<(PathBuf, bool)>) {
        let engine = self.engine;
        let mut sources = Sources::default();
        for (path, is_library) in loaded {
            let is_system_library = is_library && dwarf::is_system_library(&path);
            engine.sanitizers.look_in(&path, is_system_library);
            let Ok(path) = path.canonicalize() else { continue };
            if let Some(detector) = &engine.detector
                && let Ok(module) = Module::open(&path)
            {
                detector.entries(module, is_system_library);
            }
            if is_system_library { &mut sources.system_libraries } else { &mut sources.programs }.insert(path);
        }
        engine.add_sources(sources);
    }

    /// It counts no hits, and leaves what the engine knows as it is.
    pub(super) fn control(&mut self, (deadline, limits): (f64, Limits)) -> Result<(Measurement, Remains)> {
        let start = Instant::now();
        let (measurement, ended) = self.with_run(|run, _| {
            run.deadline = deadline;
            run.limits = Some(limits);
            let ended = run.finish(0.0)?;
            Ok((measure(run), ended))
        })?;
        let remains = self.remains(ended)?;
        Ok((Measurement { wall_seconds: start.elapsed().as_secs_f64(), ..measurement }, remains))
    }

    pub(super) fn run_with_fast_clocks(&mut self, plan: &Plan) -> Result<Option<Remains>> {
        #[cfg(target_arch = "x86_64")]
        if self.engine.settings.gdb.needed_because.is_none() {
            match self.run_natively_with_fast_clocks(plan) {
                Ok(Some(remains)) => return Ok(Some(remains)),
                _ => crate::sys::interrupt::check()?,
            }
        }
        let (readings, ended) = self.with_run(|run, _| {
            run.deadline = plan.schedule.control_deadline();
            run.limits = Some(Limits::new(plan.baseline));
            run.pause_at(&CLOCK_FUNCTIONS)?;
            for readings in 0..=MOST_HOLDS {
                if let Some(ending) = run.advance(Goal::End)? {
                    return Ok((readings, run.conclude(ending, 0.0)?));
                }
                thread::sleep(HOLD * readings.min(1));
            }
            run.pause_at(&[])?;
            Ok((MOST_HOLDS, run.finish(0.0)?))
        })?;
        // Holding a program does not move the clocks of its CPU time.
        if readings > 0 {
            self.engine.add_doubt(untested_clocks());
        }
        let remains = self.remains(ended)?;
        Ok(matches!(plan.judge.verdict(&remains)?.outcome, Outcome::Masked | Outcome::Sdc).then_some(remains))
    }

    /// The other engine can set every clock.
    #[cfg(target_arch = "x86_64")]
    fn run_natively_with_fast_clocks(&self, plan: &Plan) -> Result<Option<Remains>> {
        let scratch = self.files.scratch.join("fast-clocks");
        std::fs::create_dir_all(&scratch)?;
        let native = crate::engine::native::open(&self.engine.settings)?;
        let mut worker = native.worker(&scratch)?;
        if self.engine.sanitizers.are_present() {
            worker.undisturbed()?;
        }
        worker.with_fast_clocks(plan)
    }
}

fn measure(run: &Run) -> Measurement {
    Measurement {
        seconds: run.seconds(),
        cpu_seconds: run.watch.clock.cpu_seconds,
        peak_memory_bytes: run.watch.usage.memory_bytes,
        written_bytes: run.written_bytes(),
        threads: run.watch.usage.threads as u32,
        ..Measurement::default()
    }
}

fn doubts_of(run: &Run) -> impl Iterator<Item = Doubt> {
    let has_children = run.gdb.mi.has_detached_child || run.watch.usage.processes > 1;
    let doubts = [
        (
            run.gdb.family.has_forked,
            "first-process-only",
            "the program starts other processes, and the gdb engine puts faults only into the first; the ptrace \
             engine reaches them all",
        ),
        (
            has_children && !run.gdb.family.has_forked,
            "unfollowed-processes",
            "the program starts other processes, which GDB cannot follow through this target: they take no faults, and \
             their crashes and detections count only as far as the first process passes them on",
        ),
        (
            run.watch.local.is_none(),
            "remote-target",
            "the program is no process of carolfi's, so its files are not pinned, and its moments and its deadline \
             are on the wall clock, which load can shift; keep the target otherwise idle",
        ),
    ];
    doubts.into_iter().filter(|(applies, ..)| *applies).map(|(_, kind, text)| Doubt::new(kind, text))
}

/// The executables and libraries of a run that has ended, with whether each is a library.
fn loaded_files(run: &mut Run) -> Result<Vec<(PathBuf, bool)>> {
    let folder = PathBuf::from(run.gdb.mi.call("-environment-pwd")?.fields.text("cwd").unwrap_or_default());
    let is_ours = run.watch.local.is_some();
    // Of another machine's file only the name is of use.
    let locate = |name: &String| match name.strip_prefix("target:") {
        Some(path) if is_ours => folder.join(path),
        Some(_) => Path::new(name).to_owned(),
        None => folder.join(name),
    };
    let executables = run.gdb.executables.iter().map(|name| (locate(name), false));
    Ok(executables.chain(run.gdb.libraries.iter().map(|name| (locate(name), true))).collect())
}
