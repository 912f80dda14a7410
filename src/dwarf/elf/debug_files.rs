//! Finds debug information that is kept outside the program: by build ID, debug link, dwz link or split unit.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gimli::{Dwarf, DwarfPackage, SectionId};
use object::Object;

use super::{
    file::File,
    sections::{Elf, Reader, as_path, parse_elf, section},
};
use crate::{dwarf::lookup::leak, sys::mapping::map_file};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn build_id<'a>(elf: &Elf<'a>) -> Option<&'a [u8]> {
    elf.build_id().ok().flatten()
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    Some(format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{}.debug", hex::encode(rest)).into())
}

fn open_if(path: &Path, fits: impl Fn(&Elf, &[u8]) -> bool) -> Option<&'static Elf<'static>> {
    let bytes = path.is_file().then(|| map_file(path).ok())??;
    parse_elf(&bytes).ok().filter(|elf| fits(elf, &bytes))?;
    parse_elf(leak(bytes)).ok().map(leak)
}

/// The file that holds a module's DWARF, which may be the module itself, and its path.
pub fn main_file(file: &File) -> Result<Option<(&'static Elf<'static>, PathBuf)>> {
    if file.elf.has_debug_symbols() {
        return Ok(Some((file.elf, file.path.clone())));
    }
    let id = build_id(file.elf);
    let link = file.elf.gnu_debuglink().ok().flatten();
    let mut candidates = Vec::from_iter(id.and_then(by_build_id));
    if let Some((name, _)) = link {
        let beside = folder(&file.path);
        let mirrored = Path::new(SYSTEM_FOLDER).join(beside.strip_prefix("/").unwrap_or(beside));
        candidates.extend([beside, &beside.join(".debug"), &mirrored].map(|folder| folder.join(as_path(name))));
    }
    // One left from another build would put variables at the wrong addresses.
    let fits = |elf: &Elf, bytes: &[u8]| match id {
        Some(_) => build_id(elf) == id,
        None => link.is_some_and(|(_, checksum)| crc32fast::hash(bytes) == checksum),
    };
    let found = candidates
        .into_iter()
        .find_map(|path| Some((open_if(&path, |elf, bytes| elf.has_debug_symbols() && fits(elf, bytes))?, path)));
    match link {
        None => Ok(found),
        Some((name, _)) => found.map(Some).with_context(|| {
            let name = as_path(name).display();
            format!("its debug file {name} is missing or from another build; put the right one beside it")
        }),
    }
}

/// The file into which `dwz` moved what several programs share.
pub fn supplement(elf: &Elf<'static>, path: &Path) -> Result<Option<Dwarf<Reader>>> {
    let Some((name, id)) = elf.gnu_debugaltlink().ok().flatten() else { return Ok(None) };
    let mut candidates = [folder(path).join(as_path(name))].into_iter().chain(by_build_id(id));
    let found = candidates.find_map(|path| open_if(&path, |elf, _| build_id(elf) == Some(id)));
    let missing = || format!("its shared debug file {} is missing; install it", as_path(name).display());
    sections(found.with_context(missing)?).map(Some)
}

pub fn sections(elf: &Elf<'static>) -> Result<Dwarf<Reader>> {
    let unused = [SectionId::DebugAranges, SectionId::DebugMacinfo, SectionId::DebugMacro, SectionId::DebugNames];
    Dwarf::load(|id| if unused.contains(&id) { Ok(Reader::default()) } else { section(elf, id.name()) })
        .context("a debug section is damaged; rebuild it")
}

fn split_section(elf: &Elf<'static>, id: SectionId) -> gimli::Result<Reader> {
    Ok(id.dwo_name().and_then(|name| section(elf, name).ok()).unwrap_or_default())
}

/// `PROGRAM.dwp`, which gathers a program's split units.
pub fn package(file: &File) -> Option<DwarfPackage<Reader>> {
    let elf = open_if(&file.path.with_added_extension("dwp"), |_, _| true)?;
    DwarfPackage::load(|id| split_section(elf, id), Reader::default()).ok()
}

/// The `.dwo` file of a skeleton unit: where the compiler left it, or beside the program.
pub fn split_file(file: &File, parent: &Dwarf<Reader>, compiled_at: &Path) -> Option<Dwarf<Reader>> {
    let beside = folder(&file.path).join(compiled_at.file_name()?);
    let elf = open_if(compiled_at, |_, _| true).or_else(|| open_if(&beside, |_, _| true))?;
    let mut dwarf = Dwarf::load(|id| split_section(elf, id)).ok()?;
    dwarf.make_dwo(parent);
    Some(dwarf)
}
