//! Runs a workload under the tracer, and records what it does under its root.

mod calls;
mod effects;
mod journal;
mod mappings;
mod names;
mod session;
mod source;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs::{self, File},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    fcntl::OFlag,
    pty::{grantpt, posix_openpt, ptsname_r, unlockpt},
    sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr},
    unistd::Pid,
};

use self::session::Session;
use super::{advice::WHERE_COMMANDS_START, record::Record, scratch::Scratch};
use crate::{
    child,
    tracer::{Control, Event, Filter, Program, Tracer, signal_name, unless_gone},
};

/// Keeps colours and pagers out of the promises.
const PLAIN_TERMINAL: [(&str, &str); 4] = [("TERM", "dumb"), ("NO_COLOR", "1"), ("PAGER", "cat"), ("GIT_PAGER", "cat")];

/// Records a command and all that it starts. Its children may outlive it by `patience`.
pub fn command(words: &[OsString], scratch: &Scratch, patience: Duration) -> Result<Record> {
    let root = scratch.root();
    let name = words.first().context("name a workload after `--`")?;
    let find = |start: &Path| which::which_in(name, env::var_os("PATH"), start);
    let path = find(&root).or_else(|_| find(&scratch.caller)).ok();
    let path = path.with_context(|| format!("cannot find the workload {}, or it is not executable", name.display()))?;

    let mut environment: BTreeMap<OsString, OsString> = env::vars_os().collect();
    environment.extend(scratch.environment(&root).map(|(name, value)| (name.into(), value.into())));
    environment.extend(PLAIN_TERMINAL.map(|(name, value)| (name.into(), value.into())));
    let (promises, output) = terminal().context("cannot open a pseudo-terminal for the workload's output")?;
    let mut errors = tempfile::tempfile()?;
    let mut session = Session::new(&root, promises, &output.metadata()?, Control::Continue)?;
    let mut tracer = Program {
        path: &path,
        arguments: words,
        environment: &Vec::from_iter(environment),
        directory: &root,
        streams: [&File::open("/dev/null")?, &output, &errors],
        filter: &Filter::new(calls::traps())?,
        file_size_limit: None,
        fixed_addresses: false,
    }
    .spawn()?;
    unless_gone(tracer.root().resume(Control::Continue, 0))?;
    if let Some(ending) = follow(&mut session, &mut tracer, patience)? {
        let errors = child::tail(&mut errors, 2000)?;
        bail!("the workload {ending}, with no power cut. {WHERE_COMMANDS_START}\n{errors}");
    }
    session.finish()
}

/// Returns when all have ended, or else says how the workload failed.
fn follow(session: &mut Session, tracer: &mut Tracer, patience: Duration) -> Result<Option<String>> {
    let mut ended: Option<Instant> = None;
    while !tracer.is_empty() {
        match session.step(tracer)? {
            Some((_, Event::Killed(libc::SIGSYS))) => {
                bail!("the workload runs a 32-bit program, which cannot be recorded")
            }
            Some((tid, event)) if tid == tracer.root() => match event {
                Event::Exited(0) => ended = Some(Instant::now()),
                Event::Exited(code) => return Ok(Some(format!("exited with status {code}"))),
                Event::Killed(signal) => return Ok(Some(format!("was killed by {}", signal_name(signal)))),
                _ => {}
            },
            _ => {}
        }
        ensure!(
            ended.is_none_or(|ended| ended.elapsed() < patience),
            "the workload left a process running for more than {patience:?}; make it stop what it starts, or raise \
             --timeout"
        );
    }
    Ok(None)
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

/// Records a running process from the call of `ready` until it appends a zero byte to the file `promises`.
///
/// The process lives on, so it gets no filter, which would be for ever. It stops at every call instead, until the
/// tracing thread ends.
pub fn running_process(
    pid: Pid,
    root: &Path,
    promises: &Path,
    ready: impl FnOnce() -> Result<()> + Send,
) -> Result<Record> {
    let trace = || {
        let mut session = Session::new(root, File::open(promises)?, &fs::metadata(promises)?, Control::ToSyscall)?;
        let (mut tracer, mut running) = Tracer::visit(pid)?;
        while !running.is_empty() {
            let stopped = session.step(&mut tracer)?;
            running.retain(|&tid| stopped.is_none_or(|(stopped, _)| stopped != tid));
        }
        ready()?;
        while session.printed().last() != Some(&0) {
            session.step(&mut tracer)?;
            ensure!(!tracer.is_empty(), "the workload's process ended");
        }
        Ok(session)
    };
    let session = thread::scope(|scope| scope.spawn(trace).join());
    let mut record = session.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?.finish()?;
    record.drop_last_printed_byte();
    Ok(record)
}
