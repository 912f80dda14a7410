//! Runs a command that is no part of a run, with private files of its own.

use std::{
    fs::{File, Permissions},
    os::unix::fs::PermissionsExt,
    panic,
    process::{Command, ExitStatus, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};

use super::{
    Workspace,
    exposures::with_restarts,
    supervised::{Party, Supervisor},
};
use crate::{
    arch,
    child::{self, Finished},
    sys::tree::remove_tree,
};

/// As [`child::run`], but whatever the command writes outside `shared` is discarded. Its program must be a path.
pub fn run_privately(command: Command, shared: &[String], limit: Duration) -> Result<Finished> {
    with_restarts(|| {
        let mut again = Command::new(command.get_program());
        again.args(command.get_args()).stdin(Stdio::null());
        again.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        again.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
        run_once(again, shared, limit)
    })
}

fn run_once(command: Command, shared: &[String], limit: Duration) -> Result<Finished> {
    let scratch =
        tempfile::Builder::new().prefix("carolfi-check-").permissions(Permissions::from_mode(0o700)).tempdir();
    let scratch = scratch.context("cannot make a temporary folder; set TMPDIR to a writable one")?;
    let mut log = tempfile::tempfile_in(&scratch).context("cannot create a temporary file")?;
    let workspace = Workspace::new(scratch.path(), shared)?;
    let run = if arch::IS_PORTED { Workspace::run_traced } else { run_supervised };
    // The calling thread may have tracees of its own.
    let status = thread::scope(|scope| scope.spawn(|| run(workspace, command, &log, limit)).join());
    let _ = remove_tree(scratch.path());
    let status = status.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
    Ok(Finished { status, output: child::tail(&mut log, child::KEPT_OUTPUT)? })
}

/// Runs a command to its end, or gives `None` at the limit.
fn run_supervised(
    workspace: Workspace,
    mut command: Command,
    log: &File,
    limit: Duration,
) -> Result<Option<ExitStatus>> {
    command.stdout(log.try_clone()?).stderr(log.try_clone()?);
    let supervisor = Supervisor::new(workspace);
    let status = supervisor.spawn(command, Party::Run)?.wait(limit)?;
    supervisor.workspace().check()?;
    supervisor.failure().map_or(Ok(status), |reason| Err(anyhow!(reason)))
}
