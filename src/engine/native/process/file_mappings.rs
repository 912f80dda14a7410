//! Maps a fork's copies of the private files where its leader has shared mappings of them.
//!
//! Such a mapping has no bytes of its own, so the copy of the file holds them all.

use std::{
    fs,
    ops::Range,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use libc::*;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};

use super::{call_history::CallHistory, hazard::Hazard};
use crate::{
    syscalls::Call,
    tracer::{Filter, Remote, Tid, Trap},
    workspace::Workspace,
};

/// Those of `VmFlags` in proc_pid_smaps(5) that a new mapping gets too, or that only advise the kernel.
const PLAIN_FLAGS: [&str; 14] = ["rd", "wr", "sh", "mr", "mw", "me", "ms", "sd", "nr", "sr", "rr", "dd", "hg", "nh"];

pub(super) struct FileMapping {
    addresses: Range<u64>,
    protection: c_int,
    path: PathBuf,
    offset: u64,
    /// Its file was open for writing, so `mprotect` may allow that.
    may_write: bool,
}

/// The private file of a shared mapping, if it still has that name.
pub(super) fn private_file<'a>(workspace: &Workspace, mapping: &'a MemoryMap) -> Option<&'a PathBuf> {
    let MMapPath::Path(path) = &mapping.pathname else { return None };
    let is_there = || path.symlink_metadata().is_ok_and(|file| file.is_file() && file.ino() == mapping.inode);
    (mapping.perms.contains(MMPermissions::SHARED) && workspace.holds(path) && is_there()).then_some(path)
}

/// For a fork that has such mappings, so that [`remaps_several`] is asked.
pub(super) fn trap_remapping(remote: &mut Remote) -> Result<()> {
    remote.add_filter(&Filter::new([Trap::Always(SYS_mremap)])?)
}

/// Whether it is an `mremap` of neighbouring mappings of a private file. That fails unless the kernel has joined them,
/// which it does only for those that came from one `open`.
pub(super) fn remaps_several(tid: Tid, call: &Call, workspace: &Workspace) -> bool {
    let [start, length, ..] = call.arguments;
    let ends_within = |mapping: &MemoryMap| {
        (start.saturating_add(1)..start.saturating_add(length)).contains(&mapping.address.1)
            && matches!(&mapping.pathname, MMapPath::Path(path) if workspace.holds(path))
    };
    let mappings = || Process::new(tid.0).and_then(|process| process.maps());
    call.number == SYS_mremap && mappings().map_or(true, |mappings| mappings.iter().any(ends_within))
}

impl FileMapping {
    pub fn all_of(tid: Tid, workspace: &Workspace, history: &CallHistory) -> Result<Vec<Self>> {
        let mappings = Process::new(tid.0)?.maps()?.0;
        let mut found = vec![];
        let mut details = None;
        for mapping in &mappings {
            let Some(path) = private_file(workspace, mapping) else { continue };
            // The mapping may keep a lock alive, which no descriptor shows.
            ensure!(!history.has_locked_description(&path.metadata()?), Hazard::MappedPrivateFile);
            let details = match &details {
                Some(details) => details,
                None => details.insert(fs::read_to_string(tid.proc("smaps"))?),
            };
            let (start, end) = mapping.address;
            let flags = flags_at(details, start).ok_or(Hazard::MappedPrivateFile)?;
            ensure!(flags.iter().all(|flag| PLAIN_FLAGS.contains(flag)), Hazard::MappedPrivateFile);
            let right = |flag, right| if flags.contains(&flag) { right } else { PROT_NONE };
            found.push(Self {
                addresses: start..end,
                protection: right("rd", PROT_READ) | right("wr", PROT_WRITE),
                path: path.clone(),
                offset: mapping.offset,
                may_write: flags.contains(&"mw"),
            });
        }
        Ok(found)
    }

    /// In the fork, whose workspace `own` is a fork of `parents`. Gives the copy that it has mapped.
    pub fn renew(&self, remote: &mut Remote, own: &Workspace, parents: &Workspace) -> Result<PathBuf> {
        let copy = own.inherited(parents, &self.path).context("a mapped file has no copy")?;
        let path = remote.place(&[copy.as_os_str().as_bytes(), &[0]].concat())?;
        let access = if self.may_write { O_RDWR } else { O_RDONLY };
        let file = remote.call(SYS_openat, &[AT_FDCWD as u64, path, (access | O_NOATIME) as u64])?;
        let Range { start, end } = self.addresses;
        let flags = (MAP_SHARED | MAP_FIXED) as u64;
        remote.call(SYS_mmap, &[start, end - start, self.protection as u64, flags, file, self.offset])?;
        remote.call(SYS_close, &[file]).map(|_| copy)
    }
}

/// `procfs` drops the flags that it does not know.
fn flags_at(smaps: &str, start: u64) -> Option<Vec<&str>> {
    let heading = format!("{start:08x}-");
    let mut lines = smaps.lines().skip_while(|line| !line.starts_with(&heading));
    Some(lines.find_map(|line| line.strip_prefix("VmFlags:"))?.split_whitespace().collect())
}
