//! Gives a fork new pipes in place of the empty ones that only its leader has open, such as one for its own signals.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use libc::*;

use super::{hazard::Hazard, run::Run};
use crate::tracer::{Remote, Tid};

struct End {
    number: u64,
    flags: c_int,
}

/// By what `/proc` shows for each.
#[derive(Default)]
pub(super) struct OwnPipes(BTreeMap<PathBuf, Vec<End>>);

impl OwnPipes {
    /// False unless the descriptor came from `pipe` itself, so that all those of one end are duplicates. Any `open`
    /// adds `O_LARGEFILE`.
    pub fn add(&mut self, name: &Path, number: u64, flags: c_int) -> bool {
        let is_pipe = name.to_str().is_some_and(|name| name.starts_with("pipe:["));
        let is_original = is_pipe && [O_RDONLY, O_WRONLY].contains(&(flags & !(O_NONBLOCK | O_CLOEXEC)));
        if is_original {
            self.0.entry(name.to_owned()).or_default().push(End { number, flags });
        }
        is_original
    }

    /// A descriptor for each pipe.
    pub fn descriptors(&self) -> impl Iterator<Item = u64> {
        self.0.values().map(|ends| ends[0].number)
    }

    /// A run inherits no pipe from us, so only another of its processes or a socket can have taken one elsewhere.
    pub fn ensure_unshared(&self, owner: Tid, run: &Run) -> Result<()> {
        let Some(first) = self.0.keys().next() else { return Ok(()) };
        ensure!(!run.calls.history.has_had_socket, Hazard::Open(first.clone()));
        for (_, entry) in run.tasks.descriptors_beside(owner.pid())? {
            let name = fs::read_link(entry.path())?;
            ensure!(!self.0.contains_key(&name), Hazard::Open(name));
        }
        Ok(())
    }

    /// In the fork, which still has the leader's. How much more a pipe takes depends on how its bytes were written, so
    /// it must hold none.
    pub fn renew(&self, remote: &mut Remote) -> Result<()> {
        let fcntl =
            |remote: &Remote, number, command: c_int, value| remote.call(SYS_fcntl, &[number, command as u64, value]);
        for (name, ends) in &self.0 {
            let answer = remote.place_words(&[0])?;
            remote.call(SYS_ioctl, &[ends[0].number, FIONREAD as _, answer])?;
            ensure!(remote.memory.words(answer)? == [0], Hazard::Open(name.clone()));
            let capacity = fcntl(remote, ends[0].number, F_GETPIPE_SZ, 0)?;

            remote.call(SYS_pipe2, &[answer, 0])?;
            let mut new = [[0; 4]; 2];
            remote.memory.read(answer, new.as_flattened_mut())?;
            let [reader, writer] = new.map(|number| u64::from(u32::from_ne_bytes(number)));
            fcntl(remote, reader, F_SETPIPE_SZ, capacity)?;
            for End { number, flags } in ends {
                let end = if flags & O_ACCMODE == O_RDONLY { reader } else { writer };
                fcntl(remote, end, F_SETFL, (flags & O_NONBLOCK) as u64)?;
                remote.call(SYS_dup3, &[end, *number, (flags & O_CLOEXEC) as u64])?;
            }
            remote.call(SYS_close, &[reader])?;
            remote.call(SYS_close, &[writer])?;
        }
        Ok(())
    }
}
