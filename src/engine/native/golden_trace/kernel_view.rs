//! What the kernel holds for a process, as far as a call after a landmark or a verdict can depend on it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use procfs::process::{MMPermissions, MMapPath, MemoryMap};
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    engine::native::process::{Run, kernel_state},
    sys::fdinfo::FdInfo,
    tracer::Tid,
};

#[derive(PartialEq)]
pub struct KernelView {
    mappings: Vec<Mapping>,
    pub files: Files,
    descriptions: Vec<Description>,
    directory: PathBuf,
    signal_mask: u64,
    limits: Vec<u8>,
    lasting_calls: u64,
}

/// The name of what each descriptor has open, the same in each run.
pub type Files = BTreeMap<i32, PathBuf>;

#[derive(PartialEq)]
struct Mapping {
    start: u64,
    end: u64,
    permissions: MMPermissions,
    /// Its inode, and where the file's start would be mapped.
    file: Option<(u64, u64)>,
}

#[derive(PartialEq)]
struct Description {
    position: u64,
    flags: i32,
    /// For a private file: its mode, and a hash of its bytes.
    content: Option<(u32, u128)>,
}

impl KernelView {
    pub fn of(run: &Run, tid: Tid, mappings: &[MemoryMap]) -> Result<Self> {
        for map in mappings {
            let is_private = matches!(&map.pathname, MMapPath::Path(path) if run.workspace.holds(path));
            ensure!(!is_private && !kernel_state::is_shared(run, map), "maps memory that may change without a store");
        }
        kernel_state::ensure_no_pending_signal(run)?;
        let files = files(run, tid)?;
        Ok(Self {
            mappings: merged(mappings),
            descriptions: files.keys().map(|&number| Description::of(run, tid, number)).collect::<Result<_>>()?,
            files,
            directory: name(run, &fs::read_link(tid.proc("cwd"))?),
            limits: fs::read(tid.proc("limits"))?,
            signal_mask: tid.signal_mask()?,
            lasting_calls: run.observed.lasting_calls,
        })
    }
}

pub fn files(run: &Run, tid: Tid) -> Result<Files> {
    let named = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        Ok((entry.file_name().to_string_lossy().parse()?, name(run, &fs::read_link(entry.path())?)))
    };
    fs::read_dir(tid.proc("fd"))?.map(named).collect()
}

/// A pipe's own has its inode, which is another in each run.
fn name(run: &Run, path: &Path) -> PathBuf {
    match path.strip_prefix(run.workspace.private_file("")) {
        Ok(own) => own.to_owned(),
        Err(_) if path.is_absolute() => run.workspace.name_of(path),
        Err(_) => PathBuf::new(),
    }
}

impl Description {
    fn of(run: &Run, tid: Tid, number: i32) -> Result<Self> {
        let FdInfo { position, flags, .. } = FdInfo::of(tid.0, number)?;
        let link = tid.proc(format_args!("fd/{number}"));
        let metadata = fs::metadata(&link)?;
        let mut content = None;
        if metadata.is_file() && run.workspace.holds(&fs::read_link(&link)?) {
            let mut bytes = vec![];
            io::copy(&mut File::options().read(true).custom_flags(libc::O_NOATIME).open(link)?, &mut bytes)?;
            content = Some((metadata.mode(), xxh3_128(&bytes)));
        }
        // A checkpoint opens its files anew, with a link to follow.
        Ok(Self { position, flags: flags & !libc::O_NOFOLLOW, content })
    }
}

/// Whether the kernel joins two neighbours depends on their past, such as a fork.
fn merged(mappings: &[MemoryMap]) -> Vec<Mapping> {
    let mut all: Vec<Mapping> = vec![];
    for map in mappings {
        let (start, end) = map.address;
        let file = (map.inode != 0).then(|| (map.inode, start.wrapping_sub(map.offset)));
        match all.last_mut() {
            Some(last) if (last.end, last.permissions, last.file) == (start, map.perms, file) => last.end = end,
            _ => all.push(Mapping { start, end, permissions: map.perms, file }),
        }
    }
    all
}
