//! Starts a program under the tracer.

use std::{
    ffi::{CString, OsStr, OsString},
    fs::File,
    os::unix::ffi::OsStrExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};

use super::{event::Event, filter::Filter, tid::unless_gone, tree::Tracer};
use crate::sys::{
    self,
    ptrace::Control,
    spawn::{self, Image},
};

pub struct Program<'a> {
    /// Not looked up in `PATH`.
    pub path: &'a Path,
    /// With the program's own name first.
    pub arguments: &'a [OsString],
    /// The whole environment.
    pub environment: &'a [(OsString, OsString)],
    pub directory: &'a Path,
    /// Standard input, output and error.
    pub streams: [&'a File; 3],
    pub filter: &'a Filter,
    pub file_size_limit: Option<u64>,
    /// Turns address randomisation off, where the host allows that.
    pub fixed_addresses: bool,
}

impl Program<'_> {
    /// Returns with the root thread stopped as after [`Event::Exec`].
    pub fn spawn(&self) -> Result<Tracer> {
        self.try_spawn()
            .with_context(|| format!("cannot start {} in {}", self.path.display(), self.directory.display()))
    }

    fn try_spawn(&self) -> Result<Tracer> {
        let text = |text: &OsStr| CString::new(text.as_bytes());
        let pair = |(name, value): &(OsString, OsString)| text(&[name.as_os_str(), value].join("=".as_ref()));
        let mut waiting = spawn::start(&Image {
            path: &text(self.path.as_os_str())?,
            arguments: &self.arguments.iter().map(|argument| text(argument)).collect::<Result<Vec<_>, _>>()?,
            environment: &self.environment.iter().map(pair).collect::<Result<Vec<_>, _>>()?,
            directory: &text(self.directory.as_os_str())?,
            streams: self.streams,
            filter: &self.filter.0,
            file_size_limit: self.file_size_limit,
            fixed_addresses: self.fixed_addresses,
        })?;
        let mut tracer = Tracer::attach(waiting.pid).inspect_err(|_| {
            let _ = kill(waiting.pid, Signal::SIGKILL);
            let _ = sys::ptrace::wait(waiting.pid.as_raw(), true);
        })?;
        waiting.release()?;
        loop {
            match tracer.wait(Duration::from_secs(1))? {
                Some((_, Event::Exec { .. })) => return Ok(tracer),
                Some((_, Event::Exited(_) | Event::Killed(_))) => return Err(waiting.failure().into()),
                Some((tid, _)) => drop(unless_gone(tid.resume(Control::Continue, 0))?),
                None => sys::interrupt::check()?,
            }
        }
    }
}
