//! A run's beginning and end: its files, its streams and its scripts.

use std::{
    ffi::OsString,
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::{
    process::{self, Bounds, Job, Role, Run},
    setup::Setup,
};
use crate::{
    child,
    config::Redirect,
    disk::ensure_room,
    engine::{
        Plan,
        cores::{Demand, Lease},
        inherited,
        untraced::{self, Footprint, Section, Start},
    },
    judge::{RunFiles, RunResult},
    outcome::Ending,
    tracer::{Filter, Program},
    workspace::{Access, Relocation, Workspace, interpreter},
};

const KEPT_STDERR: u64 = 4 << 10;
/// A script gets this many seconds more than ten times what it took in the baseline.
const SCRIPT_PATIENCE: f64 = 60.0;
/// The shell's exit statuses for a command that it cannot run or find.
const CANNOT_RUN: [i32; 2] = [126, 127];

/// One worker's way to start runs.
pub struct Spawner<'a> {
    pub setup: &'a Setup,
    /// A folder for its runs' files.
    pub scratch: PathBuf,
}

impl<'a> Spawner<'a> {
    pub fn new(setup: &'a Setup, scratch: &Path) -> Self {
        Self { setup, scratch: scratch.to_owned() }
    }

    /// Gives the program, stopped before its first instruction.
    pub(super) fn start(&self, bounds: Bounds, filter: &Filter) -> Result<Run> {
        let settings = &self.setup.settings;
        let launch = &self.setup.launch;
        let mut workspace = Workspace::new(&self.scratch, &settings.shared_files)?;
        workspace.take_turn(&self.setup.program)?;
        let ranks = self.setup.survey().ranks.clone();
        let lease = ranks.demand.as_ref().map(Lease::take).transpose()?;
        let job = Job::new(self.setup.process_filter(), bounds.limits.is_some() && !ranks.fail_undisturbed, lease);
        settings.absent_at_start().for_each(|file| workspace.hide(file));
        if let Some(script) = &settings.pre_exec_script {
            workspace = self.run_script("preExecScript", script, workspace, bounds.limits.is_none())?;
        }

        let input = launch.stdin.as_deref().unwrap_or("/dev/null".as_ref());
        let input = workspace.redirect(input, true, Access::Read)?.unwrap_or_else(|| input.to_owned());
        let stdin =
            File::open(&input).with_context(|| format!("cannot read standard input from {}", input.display()))?;
        let stdout = open_stream(&mut workspace, launch.stdout.as_ref(), "stdout")?;
        let stderr = match &launch.stderr {
            Some(Redirect::ToStdout) => stdout.try_clone()?,
            redirect => open_stream(&mut workspace, redirect.as_ref(), "stderr")?,
        };
        let (path, seen, first_words) = self.executable();
        let directory = workspace.locate(&launch.directory);
        let program = Program {
            path: &workspace.path_to_start(&path, &seen, &directory),
            arguments: &first_words.into_iter().chain(launch.arguments.iter().map(OsString::from)).collect::<Vec<_>>(),
            environment: &self.setup.environment(),
            directory: &directory,
            streams: [&stdin, &stdout, &stderr],
            filter: &*workspace.complete(filter)?,
            file_size_limit: bounds.limits.map(|limits| limits.written_bytes),
            fixed_addresses: true,
        };
        let mut run = Run::begin(program.spawn()?, workspace, Role::Program, bounds, job, self.setup.places.clone())?;
        if let Some(bytes) = self.setup.kernel_mapping_bytes {
            run.resize_kernel_mappings(run.tasks.root(), bytes)?;
        }
        process::measure_stop_cost(&mut run)?;
        run.windows.are_in_force = self.setup.survey().has_windows;
        run.transcript = settings.debug.then(String::new);
        run.deadline.waits_for_reports = self.setup.sanitizers.are_present();
        Ok(run)
    }

    /// The file to execute, its path as the run sees it, and the words before the arguments. The kernel would look for
    /// a moved script's interpreter in its old place.
    fn executable(&self) -> (PathBuf, PathBuf, Vec<OsString>) {
        let Setup { program, program_as_seen, launch, .. } = self.setup;
        let moved = Relocation::current();
        let line = if moved.is_empty() { None } else { interpreter(program) };
        match line.filter(|(seen, _)| moved.follow(seen) != *seen) {
            Some((seen, argument)) => {
                let words = [seen.clone().into()].into_iter().chain(argument).chain([program_as_seen.into()]);
                (moved.follow(&seen), seen, words.collect())
            }
            None => (program.clone(), program_as_seen.clone(), vec![launch.program.clone().into()]),
        }
    }

    /// Ends what is left of the run, and runs `posExecScript`.
    pub(super) fn finish(&self, mut run: Run, ending: Ending) -> Result<(RunResult, Workspace)> {
        let settings = &self.setup.settings;
        let is_golden = run.is_golden();
        run.workspace.check()?;
        ensure_room(&self.scratch)?;
        let mut processes = process::take_processes(&mut run)?;
        if is_golden {
            self.setup.survey().statuses.absorb(&mut run.statuses);
        }
        processes.unusual_statuses = run.statuses.beyond(&self.setup.survey().statuses);
        self.setup.survey().ranks.note_contention(&run.clock);
        // The script may read them.
        let _segments = std::mem::take(&mut run.job.segments);
        let mut workspace = run.into_workspace();
        if let Some(script) = &settings.pos_exec_script {
            workspace = self.run_script("posExecScript", script, workspace, is_golden)?;
            ensure_room(&self.scratch)?;
        }
        if is_golden && self.setup.survey().footprint.is_none() {
            let footprint = Footprint::of(&workspace);
            self.setup.survey().footprint = Some(footprint);
        }
        let files = RunFiles {
            stdout: Some(workspace.private_file("stdout")),
            stderr: Some(workspace.private_file("stderr")),
            left: workspace.left(),
            locate: &|path| workspace.locate(path),
            scratch: &workspace.private_file(""),
        };
        let result = RunResult {
            ending,
            processes,
            outputs: files.outputs(settings)?,
            searched: files.searched(settings),
            wrote_detect_file: settings.detect_file.as_ref().is_some_and(|file| workspace.locate(file).exists()),
            stderr: [tail(&workspace, "stderr"), tail(&workspace, "scripts")].join("\n").trim().to_owned(),
        };
        Ok((result, workspace))
    }

    pub(super) fn untraced(&self, plan: &Plan) -> Result<Result<RunResult, String>> {
        let setup = self.setup;
        let footprint = setup.survey().footprint.clone().context("the untraced run must follow a golden run")?;
        // It takes the real locks of shared files, as any run does.
        let mut turn = Workspace::new(&self.scratch, &setup.settings.shared_files)?;
        turn.take_turn(&setup.program)?;
        // Nothing moves its ranks off the cores that their launcher chooses.
        let has_ranks = setup.survey().ranks.demand.is_some();
        let _cores = has_ranks.then(|| Lease::take(&Demand::everything())).transpose()?;
        let section = Section {
            settings: &setup.settings,
            variables: setup.sanitizers.options(Some(&setup.launch)),
            start: Start::Directly(|tid| process::normalise_stack(tid, |_| None).map(drop)),
            footprint,
            scratch: &self.scratch,
        };
        untraced::run(&section, plan)
    }

    /// As in CAROL-FI, a script may fail: `rm output` does whenever there is none.
    fn run_script(&self, key: &str, script: &str, workspace: Workspace, is_golden: bool) -> Result<Workspace> {
        let mut log = File::options().create(true).append(true).open(workspace.private_file("scripts"))?;
        let program = Program {
            path: "/bin/sh".as_ref(),
            arguments: &["sh", "-c", script].map(OsString::from),
            environment: &inherited::variables(),
            directory: &self.setup.settings.directory,
            streams: [&File::open("/dev/null")?, &log, &log],
            filter: &*workspace.complete(&self.setup.filter)?,
            file_size_limit: None,
            fixed_addresses: false,
        };
        let deadline =
            if is_golden { f64::INFINITY } else { SCRIPT_PATIENCE + 10.0 * self.setup.survey().script_seconds };
        let bounds = Bounds { deadline, limits: None, needs_fine_ticks: false };
        let mut run = Run::begin(program.spawn()?, workspace, Role::Script, bounds, Job::default(), None)?;
        let ending = run.run_to_end()?;
        let seconds = run.clock.seconds;
        let workspace = run.into_workspace();
        // After preExecScript the program may yet show more such files.
        if key == "posExecScript" || workspace.is_restart_due() {
            workspace.check()?;
        }
        if is_golden {
            let mut survey = self.setup.survey();
            survey.script_seconds = survey.script_seconds.max(seconds);
        }
        match ending {
            Ending::Exited(0) => {}
            Ending::Exited(code) if CANNOT_RUN.contains(&code) => {
                bail!("{key} names a command that cannot run; correct it\n{}", tail(&workspace, "scripts"))
            }
            Ending::Exited(code) => writeln!(log, "{key} ended with exit status {code}")?,
            Ending::Signalled(signal) => writeln!(log, "{key} was killed by {signal}")?,
            Ending::Hung(why) | Ending::Detected(why) | Ending::OverLimit(why) | Ending::Broken(why) => {
                bail!("{key} did not finish: {why}")
            }
        }
        Ok(workspace)
    }
}

/// Standard output and error are files, so that no reader has to keep up and a checkpoint can copy them.
fn open_stream(workspace: &mut Workspace, redirect: Option<&Redirect>, name: &str) -> Result<File> {
    let (path, append): (&Path, _) = match redirect {
        Some(Redirect::Truncate(path)) => (path, false),
        Some(Redirect::Append(path)) => (path, true),
        Some(Redirect::ToStdout) | None => return Ok(File::create(workspace.private_file(name))?),
    };
    let real = workspace.redirect(path, true, Access::Write { create: true, truncate: !append })?;
    let opened =
        File::options().create(true).write(true).append(append).truncate(!append).open(real.as_deref().unwrap_or(path));
    opened.with_context(|| format!("cannot send the program's {name} to {}", path.display()))
}

fn tail(workspace: &Workspace, name: &str) -> String {
    let file = File::open(workspace.private_file(name)).ok();
    file.and_then(|mut file| child::tail(&mut file, KEPT_STDERR).ok()).unwrap_or_default()
}
