//! The separate debug files that lie with a program. Those under `/usr/lib/debug` are the system's.

use std::{
    borrow::Cow,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use gimli::{Dwarf, DwarfSections, EndianSlice, RunTimeEndian};
use object::{Object, ObjectSection};

use crate::sys::mapping::map_file;

/// Each with the place, near the program, where a debugger looks for it.
pub fn of(program: &Path) -> Vec<(PathBuf, PathBuf)> {
    let mut found = linked_from(program);
    let further = Vec::from_iter(found.iter().flat_map(|(file, _)| linked_from(file)));
    found.extend(further);
    let package = program.with_added_extension("dwp");
    found.extend(package.is_file().then(|| (package.clone(), package)));
    found
}

fn linked_from(file: &Path) -> Vec<(PathBuf, PathBuf)> {
    let Ok(bytes) = map_file(file) else { return vec![] };
    let (Ok(elf), Some(folder)) = (object::File::parse(&*bytes), file.parent()) else { return vec![] };
    let link = elf.gnu_debuglink().ok().flatten().filter(|_| !elf.has_debug_symbols()).map(|(name, _)| as_path(name));
    let linked = link.into_iter().flat_map(|name| [folder.join(name), folder.join(".debug").join(name)]);
    let shared = elf.gnu_debugaltlink().ok().flatten().map(|(name, _)| as_path(name)).filter(|name| name.is_relative());
    let in_place = linked.chain(shared.map(|name| folder.join(name))).filter_map(|path| path.canonicalize().ok());
    let split = split_units(&elf).unwrap_or_default().into_iter().filter_map(|compiled| {
        let beside = folder.join(compiled.file_name()?);
        Some((compiled.canonicalize().or_else(|_| beside.canonicalize()).ok()?, beside))
    });
    // A name in a program must not lead to any file whatever.
    let is_debug_file =
        |path: &Path| path.is_file() && map_file(path).is_ok_and(|bytes| object::File::parse(&*bytes).is_ok());
    in_place.map(|path| (path.clone(), path)).chain(split).filter(|(path, _)| is_debug_file(path)).collect()
}

fn as_path(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

/// Where the compiler left the `.dwo` files.
fn split_units(elf: &object::File) -> gimli::Result<Vec<PathBuf>> {
    let load = |id: gimli::SectionId| -> gimli::Result<Cow<[u8]>> {
        Ok(elf.section_by_name(id.name()).and_then(|section| section.uncompressed_data().ok()).unwrap_or_default())
    };
    let order = if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let sections = DwarfSections::load(load)?;
    let dwarf: Dwarf<_> = sections.borrow(|section| EndianSlice::new(section, order));
    let mut paths = vec![];
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        if let Some(name) = unit.dwo_name()? {
            let folder = unit.comp_dir.map(|folder| as_path(folder.slice())).unwrap_or("".as_ref());
            paths.push(folder.join(as_path(dwarf.attr_string(&unit, name)?.slice())));
        }
    }
    Ok(paths)
}
