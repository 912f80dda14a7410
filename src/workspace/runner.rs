//! Runs a command that is no part of a run, with private files of its own.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, panic, process::Command, thread, time::Duration};

use anyhow::{Context, Result};

use super::Workspace;
use crate::{
    child::{self, Finished},
    sys::tree::remove_tree,
};

/// As [`child::run`], but whatever the command writes outside `shared` is discarded. Its program must be a path.
pub fn run_privately(command: Command, shared: &[String], limit: Duration) -> Result<Finished> {
    let scratch =
        tempfile::Builder::new().prefix("carolfi-check-").permissions(Permissions::from_mode(0o700)).tempdir();
    let scratch = scratch.context("cannot make a temporary folder; set TMPDIR to a writable one")?;
    let mut log = tempfile::tempfile_in(&scratch).context("cannot create a temporary file")?;
    let workspace = Workspace::new(scratch.path(), shared)?;
    // The calling thread may have tracees of its own.
    let status = thread::scope(|scope| scope.spawn(|| workspace.run(command, &log, limit)).join());
    let _ = remove_tree(scratch.path());
    let status = status.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
    Ok(Finished { status, output: child::tail(&mut log, child::KEPT_OUTPUT)? })
}
