//! One GDB process: it starts the program, resumes it and reports its stops.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::File,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use super::{
    inferiors::{Inferiors, process_number},
    signals,
};
use crate::{
    child::{self, ProcessTree},
    engine::gdb::{
        files::Files,
        init::{Link, with_variables},
        setup::Setup,
        version::Version,
    },
    mi::{self, Lost, Session},
    outcome::Ending,
    site,
};

pub const PATIENCE: Duration = Duration::from_secs(20);
/// The user's commands may read a huge program, or send one to a board.
const INIT_PATIENCE: Duration = Duration::from_secs(300);
/// How long GDB may take to report an end that has already come.
const ENDING_PATIENCE: Duration = Duration::from_secs(2);
/// How long a server may take to begin listening.
const CONNECT_PATIENCE: Duration = Duration::from_secs(15);

/// Older versions of GDB lack some of these settings, and need none of those.
const DEFAULTS: [&str; 12] = [
    "set confirm off",
    "set mi-async on",
    "set width 0",
    "set height 0",
    "set auto-load off",
    "set debuginfod enabled off",
    "set print frame-arguments none",
    "set max-value-size 16777216",
    "set tcp auto-retry off",
    "unset environment LINES",
    "unset environment COLUMNS",
    "handle all nostop noprint pass",
];

const FOLLOW_CHILDREN: [&str; 7] = [
    "set detach-on-fork off",
    "set schedule-multiple on",
    // Putting them back after each stop damages the code of a child that has just called `exec`.
    "set breakpoint always-inserted on",
    "catch vfork",
    // Only for the end of a `vfork`: GDB gets stuck if it stops at an `exec` while other children run.
    "catch exec",
    "set $carolfi_exec = $bpnum",
    "disable $carolfi_exec",
];

#[derive(Debug, PartialEq)]
pub enum Stop {
    /// The first process has.
    Ended(Ending),
    ChildEnded(Ending),
    Signal {
        name: String,
        thread: u64,
    },
    Breakpoint(u64),
    Vfork,
    Exec,
    /// One has been loaded or closed.
    Library,
    Other,
}

pub struct Debugger {
    pub mi: Session,
    pub tree: ProcessTree,
    pub version: Version,
    /// GDB itself, and the servers and emulators that run the program.
    pub helpers: Vec<Pid>,
    /// Of the last stop, if that was a thread's.
    pub stopped_thread: Option<u64>,
    /// The pc of that thread, as it was then.
    pub stopped_at: Option<u64>,
    /// Every signal stops the program.
    pub reports_signals: bool,
    has_run: bool,
    /// The program may have ended as GDB took it past a breakpoint, after which GDB 13 fails an assertion in the next run.
    pub is_spoilt: bool,
    /// As it was when the first run began.
    executable: Option<String>,
    /// The program's process id on its own machine, while it lives.
    pub pid: Option<i32>,
    /// GDB's number for the program's first thread.
    pub first_thread: u64,
    /// All that the program has loaded, as GDB names them.
    pub libraries: BTreeSet<String>,
    pub executables: BTreeSet<String>,
    pub inferiors: Inferiors,
    /// Only the child of a `vfork` is being run.
    is_in_vfork: bool,
    /// The variables that it sets for the program's sanitizers.
    pub sanitizer_options: Vec<(&'static str, OsString)>,
    /// The exit status or signal of a program that has ended comes in a `stopped` event, unless the link broke.
    awaits_ending: bool,
}

impl Debugger {
    pub fn new(setup: &Setup, files: &Files) -> Result<Self> {
        let log = files.scratch.join("gdb.log");
        let mut command = Command::new(&setup.executable);
        command.args(&setup.arguments).args(["-nx", "-q", "--interpreter=mi2"]).env("SHELL", files.write_shell()?);
        // For a server or an emulator that GDB starts.
        let sanitizer_options = setup.sanitizer_options();
        command.envs(sanitizer_options.clone());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log)?);
        let mut tree = files.spawn_debugger(command)?;
        let (input, output) =
            tree.subreaper.stdin.take().zip(tree.subreaper.stdout.take()).context("GDB has no pipes")?;
        let mut mi = Session::new(input, output, PATIENCE);
        mi.transcript = setup.settings.debug.then(String::new);
        let sysroot = matches!(setup.init.link(), Some(Link::LocalServer(_))).then_some("set sysroot /");
        let stop_at_fatal = format!("handle {} stop print pass", signals::FATAL);
        for setting in DEFAULTS.into_iter().chain([&*stop_at_fatal]).chain(sysroot) {
            let _ = mi.console(setting).map_err(|error| {
                let remedy = format!("check that {} is a working GDB (gdbExecName)", setup.executable.display());
                explained(error, &remedy, &child::tail_of(&log, 1 << 10))
            })?;
        }
        Ok(Self {
            version: Version::of(&mut mi)?,
            helpers: tree.descendants().into_iter().map(Pid::from_raw).collect(),
            stopped_thread: None,
            stopped_at: None,
            reports_signals: false,
            mi,
            tree,
            has_run: false,
            is_spoilt: false,
            executable: None,
            pid: None,
            first_thread: 1,
            libraries: BTreeSet::new(),
            executables: BTreeSet::new(),
            inferiors: Inferiors::default(),
            is_in_vfork: false,
            sanitizer_options,
            awaits_ending: false,
        })
    }

    /// Leaves the program stopped: at its first instruction, or wherever the user's commands take it.
    pub fn launch(&mut self, setup: &Setup, files: &Files) -> Result<()> {
        self.mi.patience = INIT_PATIENCE;
        let init = &setup.init;
        for command in if self.has_run { init.repeated().collect() } else { Vec::from_iter(&init.commands) } {
            self.run_command(&with_variables(command, &self.sanitizer_options), files)?;
            // The command may have changed the environment.
            for (variable, value) in &self.sanitizer_options {
                let _ = self.mi.console(&format!("set environment {variable}={}", value.to_string_lossy()))?;
            }
        }
        if !std::mem::replace(&mut self.has_run, true) {
            self.executable = self.current_executable()?;
            self.executable.iter().try_for_each(|path| self.version.check_file(path.as_ref()))?;
            self.mi.call("-gdb-set output-radix 10")?;
            // Through gdbserver, GDB loses most runs in which two processes end at once.
            if init.link().is_none() {
                for line in FOLLOW_CHILDREN {
                    self.console(line)?;
                }
            }
            // The C library's debug information would be read again for each run. The program's is loaded by now.
            if !site::describes_system_libraries(&setup.settings.population)
                && init.setting("debug-file-directory").is_none()
            {
                self.mi.call("-gdb-set debug-file-directory")?;
            }
            if init.setting("startup-with-shell") == Some("off") {
                self.mi.call(&format!("-inferior-tty-set {}", mi::quote(&files.stderr.to_string_lossy())))?;
            }
        }
        if self.pid.is_none() {
            self.run_command("starti", files)?;
        }
        self.mi.patience = PATIENCE;
        self.pid.map(drop).ok_or_else(|| Lost(format!("the program did not start: {}", files.stderr_tail())).into())
    }

    /// For a command that must succeed.
    pub fn console(&mut self, line: &str) -> Result<()> {
        self.mi.call(&format!("-interpreter-exec console {}", mi::quote(line))).map(drop)
    }

    /// After the program has called `exec`, GDB would start the other program instead.
    pub fn has_same_program(&mut self) -> bool {
        self.current_executable().is_ok_and(|current| current == self.executable)
    }

    fn current_executable(&mut self) -> Result<Option<String>> {
        self.executable_of(self.inferiors.first.max(1))
    }

    /// Also of a process that has just ended. It adds every process's to `executables`.
    pub fn executable_of(&mut self, process: u64) -> Result<Option<String>> {
        let listed = self.mi.call("-list-thread-groups")?.fields;
        let groups = listed.list("groups");
        self.executables.extend(groups.iter().filter_map(|group| group.text("executable")).map(str::to_owned));
        let group = groups.iter().find(|group| group.text("id").and_then(process_number) == Some(process));
        Ok(group.and_then(|group| group.text("executable")).map(str::to_owned))
    }

    /// GDB waits for ever if it has to stop a parent in `vfork`. So all the others wait until its child has gone on.
    fn set_in_vfork(&mut self, is_in_vfork: bool) -> Result<()> {
        if std::mem::replace(&mut self.is_in_vfork, is_in_vfork) != is_in_vfork {
            let [followed, runs_all, catches] =
                if is_in_vfork { ["child", "off", "enable"] } else { ["parent", "on", "disable"] };
            self.mi.call(&format!("-break-{catches} $carolfi_exec"))?;
            self.mi.call(&format!("-gdb-set follow-fork-mode {followed}"))?;
            self.mi.call(&format!("-gdb-set schedule-multiple {runs_all}"))?;
        }
        Ok(())
    }

    /// After a child's stop GDB's commands would go to that child.
    pub fn select_oldest(&mut self) -> Result<()> {
        let Some(thread) = self.inferiors.oldest_thread().filter(|_| self.inferiors.has_forked && !self.is_in_vfork)
        else {
            return Ok(());
        };
        self.mi.attempt(&format!("-thread-select {thread}")).map(drop)
    }

    /// GDB takes only the selected thread past a breakpoint at which a signal has stopped it.
    pub fn select_stopped(&mut self) -> Result<()> {
        match self.stopped_thread {
            Some(thread) => self.mi.attempt(&format!("-thread-select {thread}")).map(drop),
            None => self.select_oldest(),
        }
    }

    /// How GDB has ended, unless it lives or has crashed. It takes SIGTERM and SIGHUP for an order to quit.
    pub fn end_from_outside(&mut self) -> Option<String> {
        if !self.mi.has_ended {
            return None;
        }
        // The subreaper tells nothing if it was itself told to end.
        let Ok(status) = self.tree.wait(ENDING_PATIENCE) else { return Some("with its parent".to_owned()) };
        let crashes = [libc::SIGSEGV, libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];
        // Where it may not dump core, it exits with 1 at an internal error.
        let is_outside =
            |status: &ExitStatus| status.signal().map_or(self.has_run && status.success(), |it| !crashes.contains(&it));
        status.filter(is_outside).map(|status| status.to_string())
    }

    pub fn kill_child(&mut self, process: u64) -> Result<()> {
        let _ = self.mi.console(&format!("kill inferiors {process}"))?;
        self.set_in_vfork(false)?;
        self.settle()
    }

    fn run_command(&mut self, command: &str, files: &Files) -> Result<()> {
        let link = Link::of(command);
        let start = Instant::now();
        let line = match link {
            Some(Link::LocalServer(line)) => format!("{}: server;{line}", command.trim_end_matches(line)),
            Some(Link::Pipe(line)) => format!("{}: pipe;{line}", command.trim_end_matches(line)),
            _ => command.to_owned(),
        };
        let reply = loop {
            let reason = match self.mi.console(&line)? {
                Ok(reply) => break reply,
                Err(reason) => reason,
            };
            let is_early = matches!(link, Some(Link::Address(_))) && start.elapsed() < CONNECT_PATIENCE;
            // GDB takes a socket for a device if it appears between two looks.
            if !(is_early
                && ["Connection refused", "No such file", "No such device"].iter().any(|text| reason.contains(text)))
            {
                let what =
                    if command == "starti" { "start the program".to_owned() } else { format!("run `{command}`") };
                let error = Lost(format!("GDB could not {what}: {}", reason.trim_end_matches('.'))).into();
                return Err(explained(error, "check gdbInitStrings", &files.stderr_tail()));
            }
            thread::sleep((start.elapsed() / 8).max(Duration::from_millis(2)));
        };
        if reply.is_running {
            let never = || Lost(format!("the program did not stop after `{command}`; check gdbInitStrings"));
            // What a whole undisturbed run has written must not pass for the output of the next.
            if let Stop::Ended(_) = self.stop(INIT_PATIENCE)?.ok_or_else(never)? {
                files.remove_outputs()?;
            }
        }
        self.settle()
    }

    /// Takes in the events so far, which nobody waits for.
    fn settle(&mut self) -> Result<()> {
        self.mi.ping()?;
        while let Some(event) = self.mi.event(Duration::ZERO)? {
            self.follow(&event);
        }
        self.awaits_ending = false;
        Ok(())
    }

    /// The next stop, if it comes in time.
    pub fn stop(&mut self, wait: Duration) -> Result<Option<Stop>> {
        let until = Instant::now() + wait;
        while let Some(event) = self.mi.event(until.saturating_duration_since(Instant::now()))? {
            let stop = self.follow(&event);
            self.mi.unreadable_library.iter().try_for_each(|library| self.version.refuse_library(library))?;
            if self.inferiors.has_forked {
                self.version.check_children()?;
            }
            if let Some(stop) = stop {
                if matches!(stop, Stop::Vfork | Stop::Exec | Stop::ChildEnded(_)) {
                    self.set_in_vfork(stop == Stop::Vfork)?;
                }
                return Ok(Some(stop));
            }
            if std::mem::take(&mut self.awaits_ending) {
                self.mi.ping()?;
                if !self.mi.has_event("stopped") {
                    return Err(Lost(format!("GDB lost the program: {}", self.mi.last_log)).into());
                }
                return self.stop(Duration::ZERO);
            }
            // A breakpoint that is being ignored reports each hit, and must not keep the caller from its clock.
            if Instant::now() >= until && !self.mi.has_event("stopped") {
                break;
            }
        }
        Ok(None)
    }

    /// GDB resumes threads one by one, and fails if the first has ended the process meanwhile. Losing those runs would
    /// lose crashes above all.
    pub fn ending_behind(&mut self, error: anyhow::Error) -> Result<Stop> {
        if !error.to_string().contains("No such process") {
            return Err(error);
        }
        match self.stop(ENDING_PATIENCE)? {
            Some(stop @ (Stop::Ended(_) | Stop::ChildEnded(_))) => Ok(stop),
            _ => Err(error),
        }
    }

    fn follow(&mut self, event: &mi::Event) -> Option<Stop> {
        let fields = &event.fields;
        self.inferiors.follow(event);
        let is_first = |name| fields.text(name).and_then(process_number) == Some(self.inferiors.first);
        match event.class.as_str() {
            "thread-group-started" if is_first("id") => {
                self.pid = Some(fields.number("pid").unwrap_or(0) as i32);
                self.first_thread = u64::MAX;
            }
            "thread-group-exited" if is_first("id") => {
                self.pid = None;
                self.awaits_ending = true;
            }
            "thread-created" => self.first_thread = self.first_thread.min(fields.number("id")?),
            "library-loaded" => self.libraries.extend(fields.text("host-name").map(str::to_owned)),
            "stopped" => {
                self.awaits_ending = false;
                self.stopped_thread = fields.number("thread-id");
                self.stopped_at = fields.get("frame").and_then(|frame| frame.number("addr"));
                return Some(match stop_of(fields) {
                    Stop::Ended(ending) if self.inferiors.last_ended != self.inferiors.first => {
                        Stop::ChildEnded(ending)
                    }
                    stop => stop,
                });
            }
            _ => {}
        }
        None
    }

    /// Kills the program if it lives, and whatever it or a `shell` command left behind.
    pub fn end_run(&mut self, disconnect: bool) -> Result<()> {
        self.set_in_vfork(false)?;
        if self.inferiors.has_forked {
            for (child, _) in self.inferiors.children().into_iter().rev() {
                self.kill_child(child)?;
            }
            ensure!(!self.inferiors.has_children(), Lost("GDB could not kill a child of the program".to_owned()));
            let _ = self.mi.console(&format!("inferior {}", self.inferiors.first))?;
        }
        if self.pid.is_some() {
            // A stub that quits when it is told to kill may do so before it has answered.
            let _ = self.mi.console("kill")?;
        }
        if disconnect {
            let _ = self.mi.attempt("-target-disconnect")?;
        }
        self.settle()?;
        self.tree.kill_orphans();
        self.pid.map_or(Ok(()), |_| Err(Lost(format!("GDB could not kill the program: {}", self.mi.last_log)).into()))
    }
}

fn stop_of(fields: &mi::Value) -> Stop {
    let name = fields.text("signal-name").unwrap_or_default().to_owned();
    let exit_code = fields.text("exit-code").and_then(|octal| i32::from_str_radix(octal, 8).ok());
    match (fields.text("reason"), exit_code) {
        (Some("exited-normally"), _) => Stop::Ended(Ending::Exited(0)),
        (Some("exited"), Some(code)) => Stop::Ended(Ending::Exited(code)),
        (Some("exited-signalled"), _) => Stop::Ended(Ending::Signalled(name)),
        (Some("signal-received"), _) => Stop::Signal { name, thread: fields.number("thread-id").unwrap_or(1) },
        (Some("breakpoint-hit"), _) => fields.number("bkptno").map_or(Stop::Other, Stop::Breakpoint),
        (Some("vfork"), _) => Stop::Vfork,
        (Some("exec"), _) => Stop::Exec,
        (Some("solib-event"), _) => Stop::Library,
        _ => Stop::Other,
    }
}

/// Adds a remedy, and what a process wrote, to the loss of GDB.
fn explained(error: anyhow::Error, remedy: &str, output: &str) -> anyhow::Error {
    match error.downcast::<Lost>() {
        Ok(lost) => Lost(format!("{lost}; {remedy}\n{output}").trim_end().to_owned()).into(),
        Err(other) => other,
    }
}
