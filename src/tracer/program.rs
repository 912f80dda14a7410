//! Starts a program under the tracer.

use std::{
    ffi::{CString, OsStr, OsString},
    fs::File,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use anyhow::{Context, Result};

use super::{filter::Filter, host, start::start, tree::Tracer};
use crate::sys::spawn::Image;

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
    /// Returns with the root thread stopped as after [`Event::Exec`](super::Event::Exec).
    pub fn spawn(&self) -> Result<Tracer> {
        host::require(&[])?;
        self.try_spawn()
            .with_context(|| format!("cannot start {} in {}", self.path.display(), self.directory.display()))
    }

    fn try_spawn(&self) -> Result<Tracer> {
        let text = |text: &OsStr| CString::new(text.as_bytes());
        let pair = |(name, value): &(OsString, OsString)| text(&[name.as_os_str(), value].join("=".as_ref()));
        start(&Image {
            path: &text(self.path.as_os_str())?,
            arguments: &self.arguments.iter().map(|argument| text(argument)).collect::<Result<Vec<_>, _>>()?,
            environment: &self.environment.iter().map(pair).collect::<Result<Vec<_>, _>>()?,
            directory: &text(self.directory.as_os_str())?,
            streams: self.streams,
            filter: &self.filter.0,
            file_size_limit: self.file_size_limit,
            fixed_addresses: self.fixed_addresses,
        })
    }
}
