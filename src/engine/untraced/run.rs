//! The untraced run as a whole: its scripts, its streams and its outputs.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use nix::fcntl::OFlag;

use super::{
    command::{AtExec, Command, Started},
    folders::{Folders, Wanted},
    footprint::Footprint,
    mounts::{Mounts, text},
};
use crate::{
    child::{self, quoted},
    config::{Launch, Redirect, Settings},
    disk::ensure_room,
    engine::{
        interface::{OutsideTrouble, Plan},
        limits::Limits,
    },
    judge::{RunFiles, RunResult},
    outcome::{Ending, Outcome, Processes},
    sys::{
        interrupt,
        namespace::{Action, Step},
        tree::remove_tree,
    },
};

const KEPT_STDERR: u64 = 4 << 10;
/// In seconds.
const SCRIPT_DEADLINE: f64 = 600.0;
/// What a scheduler, a user or the out-of-memory killer ends a process with.
const SIGNALS_FROM_OUTSIDE: [&str; 4] = ["SIGKILL", "SIGTERM", "SIGINT", "SIGHUP"];

pub struct Section<'a> {
    pub settings: &'a Settings,
    /// The variables that the engine sets for sanitizers.
    pub variables: Vec<(&'static str, OsString)>,
    pub start: Start,
    pub footprint: Footprint,
    /// The worker's.
    pub scratch: &'a Path,
}

/// How the engine starts a program, which decides its addresses.
#[derive(Clone, Copy)]
pub enum Start {
    /// With this change to its stack.
    Directly(AtExec),
    /// Through a shell. What `preExecScript` leaves running lasts for the run.
    AsGdbDoes,
}

/// The inner error says why there can be no such run.
pub fn run(section: &Section, plan: &Plan) -> Result<Result<RunResult, String>> {
    let result = checked(section, plan);
    interrupt::check()?;
    ensure_room(section.scratch)?;
    match result {
        Err(error) if error.is::<OutsideTrouble>() => Err(error),
        result => Ok(result.map_err(|error| format!("{error:#}"))),
    }
}

fn checked(section: &Section, plan: &Plan) -> Result<RunResult> {
    let settings = section.settings;
    if let Some(why) = settings.gdb.needed_because.as_ref().filter(|_| !settings.gdb.commands.is_empty()) {
        bail!("only GDB can run this section: {why}");
    }
    let launch = settings.launch.as_ref().context("only GDB can run this section")?;
    let mut is_complete = false;
    loop {
        let attempt = Attempt::new(section, launch, plan, is_complete)?;
        let ran = attempt.run();
        let is_right = |(result, _): &(RunResult, bool)| {
            plan.judge.verdict(result).is_ok_and(|verdict| verdict.outcome == Outcome::Masked)
        };
        if ran.as_ref().is_ok_and(is_right) {
            return Ok(ran?.0);
        }
        interrupt::check()?;
        if attempt.folders.has_left_out {
            is_complete = true;
            continue;
        }
        let (result, was_suspended) = ran?;
        match &result.ending {
            _ if was_suspended => bail!(OutsideTrouble("the untraced run was suspended".into())),
            Ending::Signalled(signal) if SIGNALS_FROM_OUTSIDE.contains(&&**signal) => {
                bail!(OutsideTrouble(format!("the untraced run was killed by {signal}")))
            }
            _ => return Ok(result),
        }
    }
}

/// The files for one run.
struct Attempt<'a> {
    section: &'a Section<'a>,
    launch: &'a Launch,
    plan: &'a Plan<'a>,
    program: PathBuf,
    scratch: PathBuf,
    folders: Folders,
    steps: Vec<Step>,
}

impl<'a> Attempt<'a> {
    fn new(section: &'a Section, launch: &'a Launch, plan: &'a Plan, is_complete: bool) -> Result<Self> {
        let Section { settings, footprint, .. } = section;
        let scratch = section.scratch.canonicalize()?.join("untraced");
        remove_tree(&scratch).and_then(|()| fs::create_dir(&scratch)).context("its folder cannot be made")?;
        let program = launch.find_program()?;
        let mounts = Mounts::read()?;

        let absent = settings.absent_at_start().filter_map(|file| file.canonicalize().ok());
        let absent: BTreeSet<_> = absent.filter(|file| file.is_file() && !file.starts_with("/proc")).collect();
        let nearest_folder = |path: &Path| path.ancestors().find(|above| above.is_dir())?.canonicalize().ok();
        let (shared, beside_shared): (Vec<_>, Vec<_>) = (settings.shared_files.iter())
            .filter_map(|pattern| nearest_folder(pattern.as_ref()))
            .partition(|folder| footprint.stays_real(folder));
        let beside_absent = absent.iter().filter_map(|file| nearest_folder(file));
        let groups = mounts.group(footprint.folders.iter().cloned().chain(beside_shared).chain(beside_absent));

        let named = [&program, &launch.directory, &settings.directory].into_iter().chain(&launch.stdin);
        let named: Vec<_> = named.flat_map(|path| [path.clone(), path.canonicalize().unwrap_or_default()]).collect();
        let used =
            footprint.used().chain(named.iter().chain(&shared).chain(groups.iter().flatten()).map(|path| &**path));
        let used = (!is_complete).then(|| used.flat_map(Path::ancestors).collect());
        let folders = Folders::new(&Wanted { footprint, groups: groups.clone(), absent, used }, &scratch)?;
        let steps = mounts.steps(&folders, footprint, &shared, &scratch);
        Ok(Self { section, launch, plan, program, scratch, folders, steps })
    }

    /// Also says whether it was suspended.
    fn run(&self) -> Result<(RunResult, bool)> {
        let settings = self.section.settings;
        let before = self.run_script("preExecScript", &settings.pre_exec_script)?;
        let _servers = before.filter(|_| matches!(self.section.start, Start::AsGdbDoes));
        let (ending, was_suspended) = self.run_program()?;
        self.run_script("posExecScript", &settings.pos_exec_script)?;
        let mut left = self.folders.left();
        left.retain(|(name, _)| !self.section.footprint.stays_real(name) || self.section.footprint.left.contains(name));
        let files = RunFiles {
            stdout: Some(self.scratch.join("stdout")),
            stderr: Some(self.scratch.join("stderr")),
            left,
            locate: &|path| self.folders.locate(path),
            scratch: &self.scratch,
        };
        let tails = ["stderr", "scripts"].map(|name| child::tail_of(&self.scratch.join(name), KEPT_STDERR));
        let result = RunResult {
            ending,
            processes: Processes::default(),
            outputs: files.outputs(settings)?,
            wrote_detect_file: settings.detect_file.as_ref().is_some_and(|file| self.folders.locate(file).exists()),
            stderr: tails.join("\n").trim().to_owned(),
        };
        Ok((result, was_suspended))
    }

    /// What the script leaves running lives as long as the result.
    fn run_script(&self, key: &str, script: &Option<String>) -> Result<Option<Started>> {
        let Some(script) = script else { return Ok(None) };
        let log = File::options().create(true).append(true).open(self.scratch.join("scripts"))?;
        let command = Command {
            path: "/bin/sh".as_ref(),
            arguments: &["sh", "-c", script].map(OsString::from),
            environment: &env::vars_os().collect::<Vec<_>>(),
            directory: &self.section.settings.directory,
            streams: [&File::open("/dev/null")?, &log, &log],
            steps: self.steps.clone(),
            limits: None,
            deadline: SCRIPT_DEADLINE,
            scratch: &self.scratch,
        };
        let mut started = command.start()?;
        started.release(None)?;
        match started.wait(&command)? {
            Ending::Hung(why) => bail!("{key} did not finish: {why}"),
            _ => Ok(Some(started)),
        }
    }

    fn run_program(&self) -> Result<(Ending, bool)> {
        let launch = self.launch;
        let mut steps = self.steps.clone();
        // Opened inside, so that no descriptor leads to a real file that can be changed.
        let mut open = |stream, file: &Path, flags| {
            steps.push(Step { action: Action::Open { stream, file: text(file), flags }, tolerated: &[] });
        };
        open(0, launch.stdin.as_deref().unwrap_or("/dev/null".as_ref()), OFlag::O_RDONLY);
        for (stream, redirect) in [(1, &launch.stdout), (2, &launch.stderr)] {
            match redirect {
                Some(Redirect::Truncate(file)) => open(stream, file, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC),
                Some(Redirect::Append(file)) => open(stream, file, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_APPEND),
                Some(Redirect::ToStdout) | None => {}
            }
        }
        let as_gdb_does = matches!(self.section.start, Start::AsGdbDoes);
        let create = |name| File::options().create(true).write(true).append(as_gdb_does).open(self.scratch.join(name));
        let stdout = create("stdout")?;
        let stderr = create("stderr")?;
        let (path, arguments, at_exec) = match self.section.start {
            Start::Directly(at_exec) => {
                let arguments = launch.arguments.iter().map(OsString::from);
                (&*self.program, [launch.program.clone().into()].into_iter().chain(arguments).collect(), Some(at_exec))
            }
            Start::AsGdbDoes => ("/bin/sh".as_ref(), vec!["sh".into(), "-c".into(), self.shell_line().into()], None),
        };
        let command = Command {
            path,
            arguments: &arguments,
            environment: &self.environment(),
            directory: &launch.directory,
            streams: [
                &File::open("/dev/null")?,
                &stdout,
                if launch.stderr == Some(Redirect::ToStdout) { &stdout } else { &stderr },
            ],
            steps,
            limits: Some(Limits::new(self.plan.baseline)),
            deadline: self.plan.schedule.control_deadline(),
            scratch: &self.scratch,
        };
        let mut started = command.start()?;
        started.release(at_exec)?;
        Ok((started.wait(&command)?, started.was_suspended))
    }

    fn shell_line(&self) -> String {
        match &self.launch.arguments[..] {
            [flag, line] if self.program == Path::new("/bin/sh") && flag == "-c" => line.clone(),
            arguments => {
                // GDB follows the links to the program's folder, and not one to the program.
                let folder = self.program.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
                let program = folder.join(self.program.file_name().unwrap_or_default());
                format!("exec {} {}", quoted(&program), shell_words::join(arguments))
            }
        }
    }

    fn environment(&self) -> Vec<(OsString, OsString)> {
        let mut environment: Vec<_> = env::vars_os().filter(|_| !self.launch.clear_environment).collect();
        let by_gdb = ["LINES", "COLUMNS"].into_iter().filter(|_| matches!(self.section.start, Start::AsGdbDoes));
        let own = self.launch.environment.iter().map(|(name, value)| (&**name, value.as_ref().map(OsString::from)));
        let ours = self.section.variables.iter().map(|(name, value)| (*name, Some(value.clone())));
        for (name, value) in by_gdb.map(|name| (name, None)).chain(own).chain(ours) {
            environment.retain(|(other, _)| other != name);
            environment.extend(value.map(|value| (name.into(), value)));
        }
        environment
    }
}
