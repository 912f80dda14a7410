//! An ELF file, mapped once for all threads.

use std::{
    borrow::Cow,
    collections::HashMap,
    fs,
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError},
};

use anyhow::{Context, Result, ensure};
use gimli::RunTimeEndian;
use object::{Object, ObjectSection, ObjectSegment};

use super::{Names, Reader, cfi::Cfi, leak, symbols::Symbols, tls::Tls, unit::DebugInfo};
use crate::sys::mapping::map_file;

const PAGE: u64 = 4096;

pub(super) type Elf<'a> = object::File<'a>;

/// Its addresses are those of the file, before any load bias.
pub struct Module {
    pub(super) path: PathBuf,
    pub(super) elf: Elf<'static>,
    bytes: &'static [u8],
    segments: Vec<Segment>,
    debug: OnceLock<DebugInfo>,
    pub(super) symbols: Symbols,
    pub(super) cfi: Cfi,
    /// Where its functions may begin.
    pub(super) entries: OnceLock<Vec<u64>>,
    pub(super) breakpoints: Mutex<HashMap<(String, bool), Vec<u64>>>,
    pub(super) names: OnceLock<Names>,
    pub(super) tls: OnceLock<Option<Tls>>,
}

struct Segment {
    addresses: Range<u64>,
    file_offset: u64,
    is_code: bool,
}

struct Opened {
    inode: (u64, u64),
    version: (u64, i64, i64),
    module: &'static Module,
}

static OPENED: Mutex<Vec<Opened>> = Mutex::new(Vec::new());

impl Module {
    pub fn open(path: &Path) -> Result<&'static Self> {
        let real = fs::canonicalize(path).with_context(|| format!("cannot open {}", path.display()))?;
        Self::open_through(&real, &real).with_context(|| format!("cannot read {}", path.display()))
    }

    /// `route` leads to the file that a process, perhaps in another mount namespace, knows as `path`.
    pub(super) fn open_through(route: &Path, path: &Path) -> Result<&'static Self> {
        let status = fs::metadata(route)?;
        ensure!(status.is_file(), "it is not a regular file");
        let inode = (status.dev(), status.ino());
        let version = (status.size(), status.mtime(), status.mtime_nsec());
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = opened.iter().find(|known| (known.inode, known.version) == (inode, version)) {
            return Ok(known.module);
        }
        let bytes = map_file(route)?;
        // A script may copy or rebuild the same program for each run.
        let is_copy = |known: &&Opened| {
            known.inode != inode && known.module.path.file_name() == path.file_name() && *known.module.bytes == *bytes
        };
        if let Some(original) = opened.iter().find(is_copy) {
            return Ok(original.module);
        }
        parse_elf(&bytes)?;
        let module = Self::parse(leak(bytes), path)?;
        opened.push(Opened { inode, version, module });
        Ok(module)
    }

    pub(super) fn parse(bytes: &'static [u8], path: &Path) -> Result<&'static Self> {
        let elf = parse_elf(bytes)?;
        let segments = elf.segments().map(|segment| Segment {
            addresses: segment.address()..segment.address().saturating_add(segment.size()),
            file_offset: segment.file_range().0,
            is_code: segment.permissions().executable(),
        });
        Ok(leak(Self {
            path: path.to_owned(),
            segments: segments.collect(),
            elf,
            bytes,
            debug: OnceLock::new(),
            symbols: Symbols::default(),
            cfi: Cfi::default(),
            entries: OnceLock::new(),
            breakpoints: Mutex::default(),
            names: OnceLock::new(),
            tls: OnceLock::new(),
        }))
    }

    pub fn is_x86_64(&self) -> bool {
        self.elf.architecture() == object::Architecture::X86_64
    }

    /// The address of its `.text` section.
    pub fn text(&self) -> Option<u64> {
        Some(self.elf.section_by_name(".text")?.address())
    }

    pub fn has_debug_info(&'static self) -> bool {
        self.debug().describes_own_code()
    }

    /// Whether an address of the file lies in the compiled part of Rust's standard library.
    pub fn is_runtime_code(&'static self, address: u64) -> bool {
        self.debug().is_runtime_code(address)
    }

    /// Why debug information that the file refers to is missing or incomplete, with the remedy.
    pub fn debug_info_problem(&'static self) -> Option<String> {
        self.debug().problem.clone()
    }

    pub(super) fn debug(&'static self) -> &'static DebugInfo {
        self.debug.get_or_init(|| DebugInfo::load(self))
    }

    pub(super) fn holds(&self, address: u64) -> bool {
        self.segments.iter().any(|segment| segment.addresses.contains(&address))
    }

    /// Linkers leave the debug information of discarded functions behind, at or near address 0.
    pub(super) fn holds_code(&self, address: u64) -> bool {
        address > 1 && self.segments.iter().any(|segment| segment.is_code && segment.addresses.contains(&address))
    }

    pub(super) fn code_segments(&self) -> impl Iterator<Item = Range<u64>> {
        self.segments.iter().filter(|segment| segment.is_code).map(|segment| segment.addresses.clone())
    }

    /// The load bias, given an executable mapping of the file.
    pub(super) fn bias(&self, mapped_at: u64, file_offset: u64) -> Option<u64> {
        let mut code = self.segments.iter().rev().filter(|segment| segment.is_code);
        let segment = code.find(|segment| segment.file_offset / PAGE * PAGE <= file_offset)?;
        Some(
            mapped_at.wrapping_sub(file_offset).wrapping_add(segment.file_offset).wrapping_sub(segment.addresses.start),
        )
    }

    /// The file's own bytes, which hold no breakpoints.
    pub(super) fn code(&self, addresses: Range<u64>) -> Option<&'static [u8]> {
        let size = addresses.end.checked_sub(addresses.start)?;
        self.elf.segments().find_map(|segment| segment.data_range(addresses.start, size).ok()?)
    }
}

pub(super) fn parse_elf(bytes: &[u8]) -> Result<Elf<'_>> {
    Elf::parse(bytes).context("it is not a sound ELF file")
}

/// The uncompressed contents of a section; empty if there is none.
pub(super) fn section(elf: &Elf<'static>, name: &str) -> object::Result<Reader> {
    let bytes = match elf.section_by_name(name).map(|section| section.uncompressed_data()).transpose()? {
        None => &[],
        Some(Cow::Borrowed(bytes)) => bytes,
        Some(Cow::Owned(bytes)) => &*bytes.leak(),
    };
    Ok(Reader::new(bytes, if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big }))
}
