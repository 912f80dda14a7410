//! Shows a checkpoint its copies of the leader's files as the files that the leader has.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File, Metadata},
    mem::offset_of,
    os::unix::fs::{MetadataExt, OpenOptionsExt, chown},
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use libc::stat;
use nix::{
    fcntl::{AT_FDCWD, FallocateFlags, fallocate},
    sys::{
        stat::{UtimensatFlags, utimensat},
        time::TimeSpec,
    },
    unistd::{Whence, lseek},
};
use walkdir::WalkDir;

use crate::{tracer::Memory, workspace::Workspace};

/// Where a structure has its fields. Each is a word, and a time is followed by its nanoseconds.
pub(super) struct Layout {
    inode: usize,
    size: usize,
    blocks: usize,
    modified: usize,
    changed: usize,
    created: Option<usize>,
    device: fn(&Memory, u64) -> Option<u64>,
}

pub(super) const STAT: Layout = Layout {
    inode: offset_of!(stat, st_ino),
    size: offset_of!(stat, st_size),
    blocks: offset_of!(stat, st_blocks),
    modified: offset_of!(stat, st_mtime),
    changed: offset_of!(stat, st_ctime),
    created: None,
    device: |memory, at| memory.words(at + offset_of!(stat, st_dev) as u64).ok().map(|[device]| device),
};

/// The same on every architecture.
pub(super) const STATX: Layout = Layout {
    inode: 32,
    size: 40,
    blocks: 48,
    modified: 112,
    changed: 96,
    created: Some(80),
    device: |memory, at| {
        let mut halves = [[0; 4]; 2];
        memory.read(at + 136, halves.as_flattened_mut()).ok()?;
        Some(libc::makedev(u32::from_ne_bytes(halves[0]), u32::from_ne_bytes(halves[1])))
    },
};

/// By a copy's device and inode.
pub(super) struct FileIdentities {
    /// The copy as it was made, and the leader's file.
    files: HashMap<(u64, u64), (Metadata, Metadata)>,
    /// A store to a new mapping changes a file's times and blocks, which one to the leader's dirty page would not.
    mapped: HashSet<(u64, u64)>,
}

impl FileIdentities {
    /// `own` has just been forked.
    pub fn new(own: &Workspace, leaders: &Workspace) -> Result<Self> {
        let mut files = HashMap::new();
        for entry in WalkDir::new(own.private_file("")) {
            let entry = entry?;
            let original = leaders.inherited(own, entry.path()).context("a copy has no original")?;
            if entry.file_type().is_file() {
                let _ = restore_holes(entry.path(), &original);
            }
            let copy = entry.path().symlink_metadata()?;
            files.insert((copy.dev(), copy.ino()), (copy, original.symlink_metadata()?));
        }
        Ok(Self { files, mapped: HashSet::new() })
    }

    pub fn note_mapped(&mut self, copy: &Path) -> Result<()> {
        let copy = copy.metadata()?;
        self.mapped.insert((copy.dev(), copy.ino()));
        Ok(())
    }

    /// For a pipe or a removed file, by their links in `/proc`. The copy gets the original's attributes.
    pub fn add_nameless(&mut self, copy: &Path, original: &Path) -> Result<()> {
        let _ = restore_holes(copy, original);
        let original = original.metadata()?;
        chown(copy, Some(original.uid()), Some(original.gid()))?;
        fs::set_permissions(copy, original.permissions())?;
        let accessed = TimeSpec::new(original.atime(), original.atime_nsec());
        let modified = TimeSpec::new(original.mtime(), original.mtime_nsec());
        utimensat(AT_FDCWD, copy, &accessed, &modified, UtimensatFlags::FollowSymlink)?;
        let copy = copy.metadata()?;
        self.files.insert((copy.dev(), copy.ino()), (copy, original));
        Ok(())
    }

    /// For the structure that a call has just filled.
    pub fn correct(&self, memory: &Memory, address: u64, layout: &Layout) -> Result<()> {
        let word = |offset: usize| memory.words(address + offset as u64).map(|[word]| word);
        let set = |offset: usize, word: u64| memory.write(address + offset as u64, &word.to_ne_bytes());
        let time = |offset: usize| memory.words(address + offset as u64).map(|[whole, part]| (whole, part as u32));
        let set_time = |offset, (whole, part): (u64, u32)| set(offset, whole).and(set(offset + 8, part.into()));

        let device = (layout.device)(memory, address).context("cannot read a file's status")?;
        let Some((copy, original)) = self.files.get(&(device, word(layout.inode)?)) else { return Ok(()) };
        let changed = |file: &Metadata| (file.ctime() as u64, file.ctime_nsec() as u32);
        let modified = (copy.mtime() as u64, copy.mtime_nsec() as u32);
        set(layout.inode, original.ino())?;
        if let (Some(offset), Ok(created)) = (layout.created, original.created()) {
            let created = created.duration_since(UNIX_EPOCH).unwrap_or(Duration::ZERO);
            set_time(offset, (created.as_secs(), created.subsec_nanos()))?;
        }
        if time(layout.changed)? == changed(copy)
            && time(layout.modified)? == modified
            && word(layout.size)? == copy.len()
        {
            set_time(layout.changed, changed(original))?;
            set(layout.size, original.len())?;
            set(layout.blocks, original.blocks())?;
        } else {
            ensure!(!self.mapped.contains(&(copy.dev(), copy.ino())), "the copy is mapped anew");
            ensure!(!copy.is_file() || copy.blocks() == original.blocks(), "the copy has other holes");
        }
        Ok(())
    }
}

/// Copying fills them, and a database that writes its pages out of order has some. Where this fails, a checkpoint that
/// changes the file and then asks for its status is dropped.
fn restore_holes(copy: &Path, original: &Path) -> Result<()> {
    let (made, wanted) = (copy.metadata()?, original.metadata()?);
    if !made.is_file() || made.blocks() <= wanted.blocks() {
        return Ok(());
    }
    let source = File::options().read(true).custom_flags(libc::O_NOATIME).open(original)?;
    let file = File::options().write(true).open(copy)?;
    let length = wanted.len() as i64;
    let punch_all = || {
        let mut end = 0;
        while let Some(start) = lseek(&source, end, Whence::SeekHole).ok().filter(|&start| start < length) {
            let last = (length as u64).next_multiple_of(made.blksize()) as i64;
            end = match lseek(&source, start, Whence::SeekData) {
                Err(nix::Error::ENXIO) => last,
                found => found?,
            };
            let how = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
            fallocate(&file, how, start, end - start)?;
        }
        anyhow::Ok(())
    };
    punch_all().and(Ok(file.set_modified(made.modified()?)?))
}
