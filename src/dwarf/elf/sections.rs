//! The bytes of an ELF file's sections.

use std::{borrow::Cow, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use anyhow::{Context, Result};
use gimli::RunTimeEndian;
use object::{Object, ObjectSection};

pub type Elf<'a> = object::File<'a>;
pub type Reader = gimli::EndianSlice<'static, RunTimeEndian>;

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn parse_elf(bytes: &[u8]) -> Result<Elf<'_>> {
    Elf::parse(bytes).context("it is not a sound ELF file")
}

/// The uncompressed contents of a section; empty if there is none.
pub fn section(elf: &Elf<'static>, name: &str) -> object::Result<Reader> {
    let bytes = match elf.section_by_name(name).map(|section| section.uncompressed_data()).transpose()? {
        None => &[],
        Some(Cow::Borrowed(bytes)) => bytes,
        Some(Cow::Owned(bytes)) => &*bytes.leak(),
    };
    Ok(Reader::new(bytes, if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big }))
}
