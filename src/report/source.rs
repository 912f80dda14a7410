//! Finds a source file that a record names, also after its study has moved, and reads its lines.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Component, Path, PathBuf},
    time::SystemTime,
};

use chrono::{DateTime, TimeDelta};

use crate::{
    dwarf::Module,
    store::{
        read::{Source, read_text},
        readers::Readers,
        record::{Header, Section},
    },
};

pub const FILE_LIMIT_MIB: u64 = 16;

/// Folders to look in before the places that the debug information names.
pub struct SourceSearch(pub Vec<PathBuf>);

/// For one experiment.
pub struct Finder<'a> {
    folders: &'a [PathBuf],
    sections: Vec<&'a Section>,
    /// Of its earliest campaign.
    start: Option<SystemTime>,
    /// Folders that the campaign knew, the narrowest first, each with where it may be now.
    moves: Vec<(PathBuf, PathBuf)>,
    /// Those of its programs and libraries that are still there.
    modules: OnceCell<Vec<&'static Module>>,
}

impl<'a> Finder<'a> {
    pub fn new(folders: &'a [PathBuf], setups: &[(&'a Source, &'a Section)]) -> Self {
        let moves = BTreeSet::from_iter(setups.iter().flat_map(|(source, section)| moves(source, section)));
        Self {
            folders,
            sections: setups.iter().map(|&(_, section)| section).collect(),
            start: setups.iter().filter_map(|(source, _)| start(&source.header)).min(),
            moves: moves.into_iter().rev().collect(),
            modules: OnceCell::new(),
        }
    }

    /// For a campaign that has just run here.
    pub fn in_place(header: &Header, section: &'a Section) -> Self {
        Self { sections: vec![section], start: start(header), ..Self::new(&[], &[]) }
    }

    /// Whether it was written after the campaign began.
    pub fn is_changed(&self, path: &Path) -> bool {
        let modified = path.metadata().and_then(|file| file.modified()).ok();
        self.start.zip(modified).is_some_and(|(start, modified)| modified > start)
    }

    pub fn find(&self, file: &str) -> Option<PathBuf> {
        let file = Path::new(file);
        let tails = (usize::from(file.is_absolute())..file.iter().count())
            .map(|skip| file.iter().skip(skip).collect::<PathBuf>());
        let mut given = tails.flat_map(|tail| self.folders.iter().map(move |folder| folder.join(&tail)));
        given.find(|path| path.is_file()).or_else(|| match file.is_absolute() {
            true => self.now(file),
            false => self.whole_paths(file).find_map(|path| self.now(&path)),
        })
    }

    /// A relative name starts where the compiler ran. If the program no longer tells where that was, it is usually at
    /// or a little above the program.
    fn whole_paths(&self, file: &Path) -> impl Iterator<Item = PathBuf> {
        let sections = || self.sections.iter().copied();
        let programs = || {
            let launched = sections().filter_map(|section| Some(&section.settings.launch.as_ref()?.program));
            launched.chain(sections().flat_map(|section| section.programs.keys()))
        };
        let modules = self.modules.get_or_init(|| {
            let present = BTreeSet::from_iter(programs().filter_map(|program| self.now(program)));
            present.iter().filter_map(|program| Module::open(program).ok()).collect()
        });
        let compiled = modules.iter().flat_map(move |module| module.source_paths(&file.to_string_lossy()));
        let near_program = programs().flat_map(|program| program.ancestors().skip(1).take(4));
        let directories = sections().map(|section| &*section.settings.directory);
        compiled.chain(near_program.chain(directories).chain([Path::new("")]).map(move |folder| folder.join(file)))
    }

    /// Where a file of the campaign's is now.
    fn now(&self, then: &Path) -> Option<PathBuf> {
        let direct = without_detours(then);
        let moved = self.moves.iter().filter_map(|(old, new)| Some(new.join(direct.strip_prefix(old).ok()?)));
        [then.to_owned(), direct.clone()].into_iter().chain(moved).find(|path| path.is_file())
    }
}

/// The text of single lines. A file that has changed gives none, since its lines may have moved.
pub struct SourceLines<'a> {
    finder: Finder<'a>,
    files: BTreeMap<String, Vec<String>>,
    /// Those who can read all the files that were read.
    pub readers: Readers,
}

impl<'a> SourceLines<'a> {
    pub fn new(finder: Finder<'a>) -> Self {
        Self { finder, files: BTreeMap::new(), readers: Readers::Everyone }
    }

    /// With single spaces between its words, and none around them.
    pub fn text(&mut self, file: &str, line: u32) -> Option<String> {
        let Self { finder, files, readers } = self;
        let lines = files.entry(file.to_owned()).or_insert_with(|| {
            let path = finder.find(file).filter(|path| !finder.is_changed(path));
            path.iter().for_each(|path| *readers = readers.and(Readers::of(path)));
            let text = path.and_then(|path| read_text(&path, FILE_LIMIT_MIB).ok()).unwrap_or_default();
            text.lines().map(String::from).collect()
        });
        Some(Vec::from_iter(lines.get(line.checked_sub(1)? as usize)?.split_whitespace()).join(" "))
    }
}

fn start(header: &Header) -> Option<SystemTime> {
    // It is recorded to the second.
    Some((DateTime::parse_from_rfc3339(&header.started.time).ok()? + TimeDelta::seconds(1)).into())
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
