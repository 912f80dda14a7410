//! Finds a source file that a record names, also after its study has moved.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Component, Path, PathBuf},
};

use crate::{
    dwarf::Module,
    report::page::study::Subject,
    store::{read::Source, record::Section},
};

/// Folders to look in before the places that the debug information names.
pub struct SourceSearch(pub Vec<PathBuf>);

/// For one experiment.
pub struct Finder<'a> {
    folders: &'a [PathBuf],
    subject: &'a Subject<'a>,
    /// Folders that the campaign knew, the narrowest first, each with where it may be now.
    moves: Vec<(PathBuf, PathBuf)>,
    /// Those of its programs and libraries that are still there.
    modules: OnceCell<Vec<&'static Module>>,
}

impl<'a> Finder<'a> {
    pub fn new(search: &'a SourceSearch, subject: &'a Subject) -> Self {
        let moves = BTreeSet::from_iter(subject.setups.iter().flat_map(|(source, section)| moves(source, section)));
        Self { folders: &search.0, subject, moves: moves.into_iter().rev().collect(), modules: OnceCell::new() }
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
        let sections = || self.subject.sections();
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
