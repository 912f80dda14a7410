//! The files and scripts of one worker's runs, and whether several workers can keep theirs apart.

use std::{
    cell::Cell,
    env,
    fs::{self, File, Permissions},
    io,
    os::{
        fd::AsFd,
        unix::{
            fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt},
            process::ExitStatusExt,
        },
    },
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, poll};

use super::init::{Init, Link};
use crate::{
    child::{self, ProcessTree, quoted},
    config::Settings,
    engine::Sources,
    judge::{RunFiles, RunResult},
    mi::Lost,
    outcome::{Ending, Processes},
    sys::interrupt::SIGNALS_FROM_OUTSIDE,
    workspace::{Party, Supervisor, Workspace},
};

const SCRIPT_LIMIT: Duration = Duration::from_secs(600);
const KEPT_STDERR: u64 = 4 << 10;
const LOST_CALL: &str = "the program's signals keep coming while its calls on files wait for carolfi, which can fail \
                         them with EINTR; use engine = ptrace, or let runs change your files with \
                         sharedFiles = / and name their result in outputFile";

/// Fails unless runs can have private files on this machine.
pub fn check_kernel(settings: &Settings) -> Result<()> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR to a writable one")?;
    let supervisor = Supervisor::new(Workspace::new(scratch.path(), &settings.shared_files)?);
    if let Err(error) = supervisor.spawn(child::shell(":"), Party::Run) {
        bail!(
            "the gdb engine cannot keep runs' files private here ({}); that takes Linux 5.19 and seccomp's user \
             notification. Use engine = ptrace, or let runs change your files with sharedFiles = / and name their \
             result in outputFile",
            error.root_cause()
        );
    }
    supervisor.failure().map_or(Ok(()), |reason| bail!(reason))
}

pub fn why_one_job(settings: &Settings, init: &Init) -> Option<&'static str> {
    let starts_qemu = init.commands.iter().chain(&settings.pre_exec_script).any(|line| line.contains("qemu-"));
    let has_own_target = match init.link() {
        None | Some(Link::LocalServer(_)) => true,
        Some(Link::Address(path)) => starts_qemu && !path.contains(':') && !path.starts_with("/dev/"),
        Some(Link::Pipe(_)) => false,
    };
    if !has_own_target {
        Some("they would all use one target")
    } else if !settings.gdb.kill_commands.is_empty() || settings.gdb.signal_command.is_some() {
        Some("killStrs or signalCmd could hit other runs")
    } else {
        (!settings.shared_files.is_empty()).then_some("they all use the real sharedFiles")
    }
}

/// By a signal that a scheduler or a user would send. A shell passes its last command's on as 128 + the number.
fn is_killed(status: ExitStatus) -> bool {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    SIGNALS_FROM_OUTSIDE.iter().any(|&known| signal == Some(known as i32))
}

/// Without symbolic links, as far as the path exists.
fn canonical(path: &Path) -> PathBuf {
    let resolved = |start: &Path| {
        Some(start.canonicalize().ok()?.components().chain(path.strip_prefix(start).ok()?.components()).collect())
    };
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned())
}

/// When the file was last changed in any way.
fn stamp(file: &Path) -> Option<(i64, i64)> {
    file.metadata().ok().map(|data| (data.ctime(), data.ctime_nsec()))
}

pub struct Files<'a> {
    /// The key of a script that a signal has ended, since this was last taken.
    pub killed_script: Cell<Option<&'static str>>,
    settings: &'a Settings,
    init: &'a Init,
    pub supervisor: Supervisor,
    pub scratch: PathBuf,
    /// The program's own streams.
    pub stdout: PathBuf,
    pub stderr: PathBuf,
    /// What scripts and servers print.
    log: PathBuf,
    absent_at_start: Vec<PathBuf>,
    /// On the clock that files are stamped by.
    run_start: Option<(i64, i64)>,
}

impl<'a> Files<'a> {
    pub fn new(settings: &'a Settings, init: &'a Init, scratch: &Path) -> Result<Self> {
        for file in settings.absent_at_start() {
            let is_device = file.starts_with("/proc") || (file.starts_with("/dev") && !file.starts_with("/dev/shm"));
            ensure!(
                !is_device && (file.is_file() || !file.exists()),
                "{} is not a regular file; outputFile and detectFile must be, since each run begins without them",
                file.display()
            );
        }
        let scratch = scratch.canonicalize()?;
        Ok(Self {
            settings,
            init,
            supervisor: Supervisor::new(Workspace::new(&scratch, &settings.shared_files)?),
            stdout: scratch.join("stdout"),
            stderr: scratch.join("stderr"),
            log: scratch.join("log"),
            scratch,
            absent_at_start: settings.absent_at_start().map(canonical).collect(),
            run_start: None,
            killed_script: Cell::default(),
        })
    }

    /// Starts GDB. It and all that it starts see this worker's files.
    pub fn spawn_debugger(&self, command: Command) -> Result<ProcessTree> {
        self.spawn(command, Party::Debugger)
    }

    fn spawn(&self, mut command: Command, party: Party) -> Result<ProcessTree> {
        command.current_dir(&self.settings.directory);
        self.supervisor.spawn(command, party)
    }

    /// GDB and gdbserver start everything through `$SHELL`, and the program by `exec`. This one gives the program its
    /// streams, and keeps all others' output off the MI pipe.
    pub fn write_shell(&self) -> Result<PathBuf> {
        let input = self.settings.launch.as_ref().and_then(|launch| launch.stdin.as_deref());
        let [stdin, stdout, stderr, log] =
            [input.unwrap_or("/dev/null".as_ref()), &self.stdout, &self.stderr, &self.log].map(quoted);
        let restore =
            env::var_os("SHELL").map_or("unset SHELL".into(), |own| format!("SHELL={}", quoted(own.as_ref())));
        let script = format!(
            "#!/bin/sh\n\
             case $2 in ': server;'*) ;; *) [ \"$SHELL\" != \"$0\" ] || {restore} ;; esac\n\
             case $2 in\n\
             ': server;'* | ': pipe;'*) exec 2>>{log} ;;\n\
             'exec '*) exec >>{stdout} 2>>{stderr} <{stdin} ;;\n\
             *) exec >>{stdout} 2>>{stderr} </dev/null ;;\n\
             esac\n\
             eval \"set --; $2\"\n"
        );
        let path = self.scratch.join("shell");
        fs::write(&path, script).and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o700)))?;
        Ok(path)
    }

    /// Discards the last run's files.
    pub fn clear(&mut self) -> Result<()> {
        {
            let mut workspace = self.supervisor.workspace();
            *workspace = Workspace::new(&self.scratch, &self.settings.shared_files)?;
        }
        self.remove_outputs()?;
        self.empty_streams()?;
        self.run_start = File::create(&self.log).map(|_| stamp(&self.log))?;
        Ok(())
    }

    pub fn remove_outputs(&self) -> Result<()> {
        let mut workspace = self.supervisor.workspace();
        for file in &self.absent_at_start {
            // A target on another machine can write only a real file.
            let is_shared = workspace.stays_real(file);
            if !is_shared {
                workspace.hide(file);
            }
            let place = workspace.locate(file);
            if (is_shared || workspace.holds(&place)) && place.is_file() {
                fs::remove_file(place).with_context(|| format!("cannot remove the last run's {}", file.display()))?;
            }
        }
        Ok(())
    }

    /// Everyone appends to them, so this works while they are open.
    pub fn empty_streams(&self) -> io::Result<()> {
        File::create(&self.stdout).and(File::create(&self.stderr)).map(drop)
    }

    pub fn streamed_bytes(&self) -> u64 {
        [&self.stdout, &self.stderr].iter().filter_map(|file| file.metadata().ok()).map(|data| data.len()).sum()
    }

    pub fn stderr_tail(&self) -> String {
        let notes = self.supervisor.workspace().private_file("scripts");
        let tails = [&self.log, &self.stderr, &notes].map(|file| child::tail_of(file, KEPT_STDERR));
        tails.into_iter().filter(|tail| !tail.is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// What the script leaves in the background, such as an emulator, lives as long as the result.
    pub fn run_script(&self, key: &'static str, script: &str) -> Result<ProcessTree> {
        let append = |file: &Path| File::options().append(true).open(file);
        let mut command = child::shell(script);
        // An emulator prints for the program. What comes before the program's start is thrown away.
        let [stdout, stderr] = if key == "preExecScript" { [&self.stdout, &self.stderr] } else { [&self.log; 2] };
        command.stdout(append(stdout)?).stderr(append(stderr)?);
        let mut tree = self.spawn(command, Party::Run)?;
        let status = tree.wait(SCRIPT_LIMIT)?;
        if key.ends_with("ExecScript") && status.is_some_and(is_killed) {
            self.killed_script.set(Some(key));
        }
        match status.map(|status| status.code()) {
            None => bail!(Lost(format!("{key} did not end within {} s", SCRIPT_LIMIT.as_secs()))),
            Some(Some(126 | 127)) if key != "killStrs" => {
                bail!(Lost(format!("{key} names a command that cannot run; correct it\n{}", self.stderr_tail())))
            }
            // As in CAROL-FI, a script may fail: `rm output` does whenever there is none.
            Some(_) => Ok(tree),
        }
    }

    /// Fails if the run did not see its files as it would have without us.
    pub fn check(&self) -> Result<()> {
        ensure!(!self.has_lost_a_call(), Lost(LOST_CALL.to_owned()));
        self.supervisor.failure().map_or(Ok(()), |reason| bail!(Lost(reason)))
    }

    /// Fails if the run must be made again with early copies.
    pub fn check_restart(&self) -> Result<()> {
        self.supervisor.workspace().check()
    }

    pub fn has_lost_a_call(&self) -> bool {
        self.supervisor.has_lost_a_call()
    }

    pub fn run_result(&self, ending: Ending, processes: Processes) -> Result<RunResult> {
        self.check()?;
        self.refuse_lost_input()?;
        let stderr = self.stderr_tail();
        let workspace = self.supervisor.workspace();
        self.refuse_outside_writer(&workspace)?;
        let files = RunFiles {
            stdout: Some(self.stdout.clone()),
            stderr: Some(self.stderr.clone()),
            left: workspace.left(),
            locate: &|path| workspace.locate(path),
            scratch: &workspace.private_file(""),
        };
        let wrote_detect_file = self.settings.detect_file.as_ref().is_some_and(|file| workspace.locate(file).exists());
        Ok(RunResult {
            ending,
            processes,
            outputs: files.outputs(self.settings)?,
            searched: files.searched(self.settings),
            wrote_detect_file,
            stderr,
        })
    }

    /// Only a program that starts through our shell gets the input that is piped into carolfi.
    fn refuse_lost_input(&self) -> Result<()> {
        let has_our_shell = matches!(self.init.link(), None | Some(Link::LocalServer(_)))
            && self.init.setting("startup-with-shell") != Some("off");
        let input = self.settings.launch.as_ref().and_then(|launch| launch.stdin.as_deref());
        let pipe = input.filter(|input| !has_our_shell && input.metadata().is_ok_and(|it| it.file_type().is_fifo()));
        let Some(pipe) = pipe else { return Ok(()) };
        let pipe = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(pipe)?;
        let mut polled = [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)];
        poll(&mut polled, 0u8)?;
        ensure!(
            !polled[0].revents().is_some_and(|events| events.contains(PollFlags::POLLIN)),
            "piped input cannot reach a program that GDB does not start through a shell here; save it in a file, and \
             redirect that where the program starts. If it needs no input, run carolfi with < /dev/null"
        );
        Ok(())
    }

    /// A target that we did not start may share our disk. We would not see its output, or take an old one for it.
    fn refuse_outside_writer(&self, workspace: &Workspace) -> Result<()> {
        if matches!(self.init.link(), None | Some(Link::LocalServer(_))) {
            return Ok(());
        }
        let outputs = self.absent_at_start.iter().map(PathBuf::as_path).filter(|file| !workspace.stays_real(file));
        match outputs.chain(workspace.read()).find(|file| stamp(file) > self.run_start) {
            None => Ok(()),
            Some(file) => bail!(
                "{0} was written during a run, by a process that carolfi did not start; if that is the target, set \
                 sharedFiles = {0}",
                file.display()
            ),
        }
    }

    /// What the last run has read.
    pub fn sources(&self) -> Sources {
        let mut sources = Sources { looked_at: self.supervisor.workspace().looked_at.clone(), ..Sources::default() };
        sources.read.extend(self.supervisor.workspace().read().map(Path::to_owned));
        // GDB reads much that no run depends on, such as source files. What it is told to read counts.
        let words = self.init.commands.iter().filter_map(|command| shell_words::split(command).ok());
        let told =
            words.filter(|words| words.first().is_some_and(|verb| ["source", "load", "restore"].contains(&&**verb)));
        let files = told.flatten().filter_map(|word| self.settings.directory.join(word).canonicalize().ok());
        sources.read.extend(files.filter(|file| file.is_file() && !self.supervisor.workspace().stays_real(file)));
        sources
    }
}
