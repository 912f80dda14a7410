//! One run in namespaces: its scripts, its streams and its outputs.

use std::{
    collections::BTreeSet,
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
    watch::Watch,
};
use crate::{
    child::{self, quoted},
    config::{Launch, Redirect, Settings},
    engine::{inherited, interface::Plan, limits::Limits},
    judge::{RunFiles, RunResult},
    outcome::{Ending, Processes},
    sys::{
        namespace::{Action, Step},
        tree::remove_tree,
    },
    workspace::Workspace,
};

const KEPT_STDERR: u64 = 4 << 10;
/// In seconds.
const SCRIPT_DEADLINE: f64 = 600.0;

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

/// The files for one run.
pub(super) struct Attempt<'a> {
    section: &'a Section<'a>,
    launch: &'a Launch,
    plan: &'a Plan<'a>,
    program: PathBuf,
    scratch: PathBuf,
    /// Only to ask which paths stay real.
    sharing: Workspace,
    pub folders: Folders,
    steps: Vec<Step>,
    watch: Option<Watch>,
}

impl<'a> Attempt<'a> {
    /// They replace the last of that name. Unless `is_complete`, a large folder has only what golden runs used.
    pub fn new(section: &'a Section, plan: &'a Plan, name: &str, is_complete: bool) -> Result<Self> {
        let Section { settings, footprint, .. } = section;
        let launch = settings.launch.as_ref().context("only GDB can run this section")?;
        let scratch = section.scratch.canonicalize()?.join(name);
        remove_tree(&scratch).and_then(|()| fs::create_dir(&scratch)).context("its folder cannot be made")?;
        let program = launch.find_program()?;
        let mounts = Mounts::read()?;
        let sharing = Workspace::new(&scratch, &settings.shared_files)?;

        let absent = settings.absent_at_start().filter_map(|file| file.canonicalize().ok());
        let absent: BTreeSet<_> = absent.filter(|file| file.is_file() && !file.starts_with("/proc")).collect();
        let nearest_folder = |path: &Path| path.ancestors().find(|above| above.is_dir())?.canonicalize().ok();
        let (shared, beside_shared): (Vec<_>, Vec<_>) = (settings.shared_files.iter())
            .filter_map(|pattern| nearest_folder(pattern.as_ref()))
            .partition(|folder| sharing.stays_real(folder));
        let beside_absent = absent.iter().filter_map(|file| nearest_folder(file));
        let groups = mounts.group(footprint.folders.iter().cloned().chain(beside_shared).chain(beside_absent));

        let named = [&program, &launch.directory, &settings.directory].into_iter().chain(&launch.stdin);
        let named: Vec<_> = named.flat_map(|path| [path.clone(), path.canonicalize().unwrap_or_default()]).collect();
        let used = footprint.used.iter().chain(named.iter().chain(&shared).chain(groups.iter().flatten()));
        let used = (!is_complete).then(|| used.flat_map(|path| path.ancestors()).collect());
        let folders =
            Folders::new(&Wanted { footprint, sharing: &sharing, groups: groups.clone(), absent, used }, &scratch)?;
        let steps = mounts.steps(&folders, &sharing, &shared, &scratch);
        Ok(Self { section, launch, plan, program, scratch, sharing, folders, steps, watch: None })
    }

    /// Runs it under a [`Watch`], and also gives its sign.
    pub fn run_watched(mut self, alters: bool) -> Result<(RunResult, Option<String>)> {
        let at_exec = if let Start::Directly(at_exec) = self.section.start { Some(at_exec) } else { None };
        self.watch = Some(Watch::new(alters, at_exec, self.folders.originals.clone())?);
        Ok((self.run()?.0, self.watch.as_ref().and_then(Watch::sign)))
    }

    /// Also says whether it was suspended.
    pub fn run(&self) -> Result<(RunResult, bool)> {
        let settings = self.section.settings;
        let keeps_servers = matches!(self.section.start, Start::AsGdbDoes);
        let watch = self.watch.as_ref();
        let before = self.run_script("preExecScript", &settings.pre_exec_script, watch.filter(|_| !keeps_servers))?;
        let _servers = before.filter(|_| keeps_servers);
        let (ending, was_suspended) = self.run_program()?;
        self.run_script("posExecScript", &settings.pos_exec_script, watch)?;
        let mut left = self.folders.left(&self.section.footprint);
        left.retain(|(name, _)| !self.sharing.stays_real(name) || self.section.footprint.left.contains(name));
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
            searched: files.searched(settings),
            wrote_detect_file: settings.detect_file.as_ref().is_some_and(|file| self.folders.locate(file).exists()),
            stderr: tails.join("\n").trim().to_owned(),
        };
        Ok((result, was_suspended))
    }

    /// What the script leaves running lives as long as the result.
    fn run_script(&self, key: &str, script: &Option<String>, watch: Option<&Watch>) -> Result<Option<Started>> {
        let Some(script) = script else { return Ok(None) };
        let log = File::options().create(true).append(true).open(self.scratch.join("scripts"))?;
        let command = Command {
            path: "/bin/sh".as_ref(),
            arguments: &["sh", "-c", script].map(OsString::from),
            environment: &inherited::variables(),
            directory: &self.section.settings.directory,
            streams: [&File::open("/dev/null")?, &log, &log],
            steps: self.steps.clone(),
            filter: watch.map(|watch| &watch.filter),
            limits: None,
            deadline: SCRIPT_DEADLINE,
            scratch: &self.scratch,
        };
        let mut started = command.start()?;
        match finish(&mut started, &command, None, watch)? {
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
            filter: self.watch.as_ref().map(|watch| &watch.filter),
            limits: Some(Limits::new(self.plan.baseline)),
            deadline: self.plan.schedule.control_deadline(),
            scratch: &self.scratch,
        };
        let mut started = command.start()?;
        Ok((finish(&mut started, &command, at_exec, self.watch.as_ref())?, started.was_suspended))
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
        let mut environment: Vec<_> =
            inherited::variables().into_iter().filter(|_| !self.launch.clear_environment).collect();
        let by_gdb = ["LINES", "COLUMNS"].into_iter().filter(|_| matches!(self.section.start, Start::AsGdbDoes));
        let own = self.launch.environment.iter().map(|(name, value)| (&**name, value.as_ref().map(OsString::from)));
        let ours = self.section.variables.iter().map(|(name, value)| (*name, Some(value.clone())));
        for (name, value) in by_gdb.map(|name| (name, None)).chain(own).chain(ours) {
            environment.retain(|(other, _)| other != name);
            environment.extend(value.map(|value| (name.into(), value)));
        }
        // GDB's own variables may move the stack.
        if matches!(self.section.start, Start::AsGdbDoes) && self.watch.as_ref().is_some_and(|watch| watch.alters) {
            environment.push(("CAROLFI_PADDING".into(), "-".repeat(64).into()));
        }
        environment
    }
}

fn finish(started: &mut Started, command: &Command, at_exec: Option<AtExec>, watch: Option<&Watch>) -> Result<Ending> {
    let pid = started.pid;
    let mut run = |at_exec| started.release(at_exec).and_then(|()| started.wait(command));
    match watch {
        Some(watch) => watch.during(pid, || run(None)),
        None => run(at_exec),
    }
}
