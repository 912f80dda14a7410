//! An ELF file's segments and code.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSegment, SectionKind};

use super::{
    sections::{Elf, parse_elf},
    symbols::Symbols,
};
use crate::{
    arch::target::{self, Architecture},
    dwarf::lookup::leak,
};

const PAGE: u64 = 4096;

/// Its addresses are those of the file, before any load bias.
pub struct File {
    pub path: PathBuf,
    pub bytes: &'static [u8],
    pub elf: &'static Elf<'static>,
    pub architecture: &'static Architecture,
    pub symbols: Symbols,
    segments: Vec<Segment>,
    possible_entries: OnceLock<Vec<u64>>,
}

struct Segment {
    addresses: Range<u64>,
    file_offset: u64,
    is_code: bool,
}

impl File {
    pub fn parse(bytes: &'static [u8], path: &Path) -> Result<Self> {
        let elf = leak(parse_elf(bytes)?);
        let segments = elf.segments().map(|segment| Segment {
            addresses: segment.address()..segment.address().saturating_add(segment.size()),
            file_offset: segment.file_range().0,
            is_code: segment.permissions().executable(),
        });
        Ok(Self {
            path: path.to_owned(),
            bytes,
            elf,
            architecture: target::of_file(elf.architecture()),
            symbols: Symbols::new(elf),
            segments: segments.collect(),
            possible_entries: OnceLock::new(),
        })
    }

    pub fn section_address(&self, name: &str) -> Option<u64> {
        Some(self.elf.section_by_name(name)?.address())
    }

    pub fn entry_point(&self) -> Option<u64> {
        Some(self.elf.entry()).filter(|&entry| entry != 0)
    }

    /// Where its functions may begin: the code that it calls, names or takes the address of, ascending.
    pub fn possible_entries(&self) -> &[u64] {
        self.possible_entries.get_or_init(|| {
            let mut entries: Vec<_> = self.symbols.functions().iter().map(|(code, _)| code.start).collect();
            for section in self.elf.sections().filter(|section| section.kind() == SectionKind::Text) {
                let code = section.data().unwrap_or_default();
                let referred =
                    self.architecture.instructions.map(|set| set.referred_addresses(code, section.address()));
                // A small number is no address, though a library's code may lie there in its file.
                entries
                    .extend(referred.into_iter().flatten().filter(|&target| target > PAGE && self.holds_code(target)));
            }
            entries.sort_unstable();
            entries.dedup();
            entries
        })
    }

    pub fn holds(&self, address: u64) -> bool {
        self.segments.iter().any(|segment| segment.addresses.contains(&address))
    }

    /// Linkers leave the debug information of discarded functions behind, at or near address 0.
    pub fn holds_code(&self, address: u64) -> bool {
        address > 1 && self.segments.iter().any(|segment| segment.is_code && segment.addresses.contains(&address))
    }

    pub fn code_segments(&self) -> impl Iterator<Item = Range<u64>> {
        self.segments.iter().filter(|segment| segment.is_code).map(|segment| segment.addresses.clone())
    }

    /// The load bias, given an executable mapping of the file.
    pub fn bias(&self, mapped_at: u64, file_offset: u64) -> Option<u64> {
        let mut code = self.segments.iter().rev().filter(|segment| segment.is_code);
        let segment = code.find(|segment| segment.file_offset / PAGE * PAGE <= file_offset)?;
        Some(
            mapped_at.wrapping_sub(file_offset).wrapping_add(segment.file_offset).wrapping_sub(segment.addresses.start),
        )
    }

    /// The file's own bytes, which hold no breakpoints.
    pub fn code(&self, addresses: Range<u64>) -> Option<&'static [u8]> {
        let size = addresses.end.checked_sub(addresses.start)?;
        self.elf.segments().find_map(|segment| segment.data_range(addresses.start, size).ok()?)
    }
}
