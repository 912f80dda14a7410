//! Finds a source file that a record names, also after its study has moved.

use std::{
    borrow::Cow,
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use gimli::{DwarfSections, EndianSlice, RunTimeEndian};
use object::{Object, ObjectSection};

use crate::{
    report::page::study::Subject,
    store::{read::Source, record::Section},
    sys::mapping::map_file,
};

/// Folders to look in before the places that the debug information names.
pub struct SourceSearch(pub Vec<PathBuf>);

/// For one experiment.
pub struct Finder<'a> {
    folders: &'a [PathBuf],
    subject: &'a Subject<'a>,
    /// Folders that the campaign knew, the narrowest first, each with where it may be now.
    moves: Vec<(PathBuf, PathBuf)>,
    /// Each compilation unit's folder and file.
    units: OnceCell<BTreeSet<(PathBuf, PathBuf)>>,
}

impl<'a> Finder<'a> {
    pub fn new(search: &'a SourceSearch, subject: &'a Subject) -> Self {
        let moves = BTreeSet::from_iter(subject.setups.iter().flat_map(|(source, section)| moves(source, section)));
        Self { folders: &search.0, subject, moves: moves.into_iter().rev().collect(), units: OnceCell::new() }
    }

    pub fn find(&self, file: &str) -> Option<PathBuf> {
        let file = Path::new(file);
        let tails = (usize::from(file.is_absolute())..file.iter().count())
            .map(|skip| file.iter().skip(skip).collect::<PathBuf>());
        let mut given = tails.flat_map(|tail| self.folders.iter().map(move |folder| folder.join(&tail)));
        given.find(|path| path.is_file()).or_else(|| match file.is_absolute() {
            true => self.now(file),
            false => self.starts(file).find_map(|folder| self.now(&folder.join(file))),
        })
    }

    /// A relative name, as older records have, starts where the compiler ran. If the program no longer tells where that
    /// was, it is usually at or a little above the program.
    fn starts(&self, file: &Path) -> impl Iterator<Item = &Path> {
        let sections = || self.subject.sections();
        let programs = || {
            let launched = sections().filter_map(|section| Some(&section.settings.launch.as_ref()?.program));
            launched.chain(sections().flat_map(|section| section.programs.keys()))
        };
        let units = self.units.get_or_init(|| {
            let present = BTreeSet::from_iter(programs().filter_map(|program| self.now(program)));
            present.iter().filter_map(|program| units_of(program)).flatten().collect()
        });
        let mut units = Vec::from_iter(units);
        units.sort_by_key(|(_, name)| name != file);
        let near_program = programs().flat_map(|program| program.ancestors().skip(1).take(4));
        let directories = sections().map(|section| &*section.settings.directory);
        units.into_iter().map(|(folder, _)| &**folder).chain(near_program).chain(directories).chain([Path::new("")])
    }

    /// Where a file of the campaign's is now.
    fn now(&self, then: &Path) -> Option<PathBuf> {
        let direct = without_detours(then);
        let moved = self.moves.iter().filter_map(|(old, new)| Some(new.join(direct.strip_prefix(old).ok()?)));
        [then.to_owned(), direct.clone()].into_iter().chain(moved).find(|path| path.is_file())
    }
}

/// A build folder that a path leads through may be gone.
fn without_detours(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut so_far, step| {
        if step != Component::ParentDir || so_far.file_name().is_none() || !so_far.pop() {
            so_far.push(step);
        }
        so_far
    })
}

/// The folders around the logs have moved with them, and a pack lists its own.
fn moves(source: &Source, section: &Section) -> Vec<(PathBuf, PathBuf)> {
    let Ok(logs) = source.logs.canonicalize() else { return vec![] };
    let old_logs = source.header.started.inherited.as_ref().map(|inherited| inherited.logs.clone());
    let old_logs = old_logs.unwrap_or_else(|| section.settings.directory.join("logs"));
    let around = old_logs.ancestors().zip(logs.ancestors()).filter(|(old, new)| old != new);
    let mut moves = Vec::from_iter(around.map(|(old, new)| (old.to_owned(), new.to_owned())));
    for (old, place) in packed_folders(source).unwrap_or_default() {
        let mut there = logs.ancestors().map(|top| top.join(&place));
        moves.extend(there.find(|folder| folder.is_dir()).map(|folder| (old, folder)));
    }
    moves
}

fn packed_folders(source: &Source) -> Option<BTreeMap<PathBuf, PathBuf>> {
    let mut places: serde_json::Value =
        serde_json::from_slice(&fs::read(source.part.0.join("places.json")).ok()?).ok()?;
    serde_json::from_value(places.get_mut("folders")?.take()).ok()
}

/// The `DW_AT_comp_dir` and `DW_AT_name` of each compilation unit.
fn units_of(program: &Path) -> Option<Vec<(PathBuf, PathBuf)>> {
    let bytes = map_file(program).ok()?;
    let elf = object::File::parse(&*bytes).ok()?;
    let load = |id: gimli::SectionId| -> gimli::Result<Cow<[u8]>> {
        Ok(elf.section_by_name(id.name()).and_then(|section| section.uncompressed_data().ok()).unwrap_or_default())
    };
    let order = if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let sections = DwarfSections::load(load).ok()?;
    let dwarf = sections.borrow(|section| EndianSlice::new(section, order));
    let path = |name: EndianSlice<_>| PathBuf::from(OsStr::from_bytes(name.slice()));
    let mut units = vec![];
    let mut headers = dwarf.units();
    while let Ok(Some(header)) = headers.next() {
        let Ok(unit) = dwarf.unit(header) else { continue };
        units.extend(unit.comp_dir.map(|folder| (path(folder), unit.name.map(path).unwrap_or_default())));
    }
    Some(units)
}
