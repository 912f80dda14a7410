//! Starts a command under the recorder, and follows it to its end.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::{
    fcntl::OFlag,
    pty::{grantpt, posix_openpt, ptsname_r, unlockpt},
    sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr},
};

use super::{
    calls,
    file_call::{self, Interceptor},
    journal::Journal,
    run::{self, Run, TimeLimits},
    session::Session,
};
use crate::{
    child,
    storage::{scratch::Scratch, tree::Tree},
    syscalls,
    tracer::{Control, Filter, Program, unless_gone},
};

/// Keeps colours and pagers out of the promises.
const PLAIN_TERMINAL: [(&str, &str); 4] = [("TERM", "dumb"), ("NO_COLOR", "1"), ("PAGER", "cat"), ("GIT_PAGER", "cat")];
const POLLING: Duration = Duration::from_micros(100);
const KEPT_ERRORS: u64 = 2000;

pub struct Command {
    path: PathBuf,
    words: Vec<OsString>,
    makes_promises: bool,
}

impl Command {
    /// Its program may be named relative to the root, or to where carolfi was started.
    pub fn workload(words: &[OsString], scratch: &Scratch) -> Result<Self> {
        let name = words.first().context("name a workload after `--`")?;
        let find = |start: &Path| which::which_in(name, env::var_os("PATH"), start);
        let path = find(scratch.root()).or_else(|_| find(&scratch.caller)).ok();
        let missing = || format!("cannot find the workload {}, or it is not executable", name.display());
        Ok(Self { path: path.with_context(missing)?, words: words.into(), makes_promises: true })
    }

    /// A script whose output is no promise.
    pub fn script(script: &OsStr) -> Self {
        Self {
            path: "/bin/sh".into(),
            words: vec!["/bin/sh".into(), "-c".into(), script.into()],
            makes_promises: false,
        }
    }

    /// Records it and all that it starts. `known` is what the root holds, if that need not be read.
    pub fn record(
        &self,
        scratch: &Scratch,
        known: Option<&Tree>,
        limits: TimeLimits,
        interceptor: Option<&mut dyn Interceptor>,
    ) -> Result<Run> {
        let root = scratch.root();
        let mut environment: BTreeMap<OsString, OsString> = env::vars_os().collect();
        environment.extend(scratch.environment().map(|(name, value)| (name.into(), value.into())));
        let terminal = self.makes_promises.then(terminal).transpose();
        let (promises, output) = terminal.context("cannot open a pseudo-terminal for the workload's output")?.unzip();
        if self.makes_promises {
            environment.extend(PLAIN_TERMINAL.map(|(name, value)| (name.into(), value.into())));
        }
        let mut errors = tempfile::tempfile()?;
        let mut traps = calls::traps();
        traps.extend(interceptor.iter().flat_map(|_| syscalls::traps(file_call::can_fail)));
        let journal = Journal::new(root, known, promises)?;
        let metadata = output.as_ref().map(File::metadata).transpose()?;
        let session = Session::new(journal, metadata.as_ref(), Control::Continue, interceptor)?;
        let starting = scratch.start_process();
        let mut tracer = Program {
            path: &self.path,
            arguments: &self.words,
            environment: &Vec::from_iter(environment),
            directory: root,
            streams: [&File::open("/dev/null")?, output.as_ref().unwrap_or(&errors), &errors],
            filter: &Filter::new(traps)?,
            file_size_limit: None,
            fixed_addresses: false,
        }
        .spawn()?;
        drop(starting);
        // Only a workload whose root is read is recorded while no other job runs.
        if known.is_none() && thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
            tracer.polls_for = POLLING;
        }
        unless_gone(tracer.root().resume(Control::Continue, 0))?;
        let run = run::follow(session, &mut tracer, limits)?;
        Ok(Run { errors: child::tail(&mut errors, KEPT_ERRORS)?, ..run })
    }
}

/// Our end and the workload's. Into a file or a pipe, C and Python would hold their lines back until they exit, and
/// a promise that comes late hides what broke it.
fn terminal() -> Result<(File, File)> {
    let ours = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC)?;
    grantpt(&ours)?;
    unlockpt(&ours)?;
    let theirs = File::options().write(true).custom_flags(libc::O_NOCTTY).open(ptsname_r(&ours)?)?;
    let mut settings = tcgetattr(&theirs)?;
    cfmakeraw(&mut settings);
    tcsetattr(&theirs, SetArg::TCSANOW, &settings)?;
    Ok((std::os::fd::OwnedFd::from(ours).into(), theirs))
}
