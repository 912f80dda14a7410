//! What undisturbed runs need beside their programs and inputs, so that another place can offer the same.

use std::{
    collections::BTreeSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    library_cache,
    pins::Pins,
    target::{Target, is_own},
};
use crate::{
    engine::{Sources, inherited::LIBRARY_CACHE},
    store::record::Needs,
    workspace::interpreter,
};

pub const USUAL_BLOCK_BYTES: u64 = 4096;
/// The C library maps its files as it does libraries.
const LOCALES: &str = "/usr/lib/locale";
const MOST_LINKS: usize = 40;

/// `pins` are those of the target's undisturbed runs.
pub fn of(target: &Target, pins: &Pins) -> Needs {
    let settings = &target.settings;
    let Sources { programs, system_libraries, looked_at, .. } = target.engine.sources();
    let launch = settings.launch.as_ref();
    // No call of the run's names these.
    let named =
        target.engine.program().into_iter().chain(settings.gold_file.clone()).chain(target.named_by_the_check());
    let named = named.chain(launch.map(|launch| launch.directory.clone()));
    let named =
        named.chain(pins.0.keys().filter_map(|path| Some(interpreter(path)?.0)).filter(|path| path.is_absolute()));
    let on_the_way = named.flat_map(|path| links_to(path.clone()).into_iter().chain(path.canonicalize()));
    let met: BTreeSet<_> = looked_at.into_iter().map(|(path, _)| path).chain(on_the_way).collect();
    let is_wanted = |path: &PathBuf| is_own(path, settings) && !path.starts_with("/dev") && path.to_str().is_some();
    let mut needs = Needs::default();
    for path in met.into_iter().filter(|path| is_wanted(path) && !pins.0.contains_key(path)) {
        match (path.read_link(), path.metadata()) {
            (Ok(target), _) => needs.links.extend(target.to_str().map(|target| (path, target.to_owned()))),
            (_, Ok(found)) if found.is_dir() => needs.folders.push(path),
            (_, Ok(found)) if found.is_file() && !target.pins.0.keys().any(|pinned| is_same(pinned, &path)) => {
                needs.unread.push(path);
            }
            _ => {}
        }
    }
    let is_library = |path: &&PathBuf| system_libraries.contains(*path) || path.starts_with(LOCALES);
    needs.libraries = pins.0.keys().filter(is_library).cloned().collect();
    let block_bytes =
        pins.0.keys().filter_map(|path| Some((path.canonicalize().ok()?, path.metadata().ok()?.blksize())));
    needs.block_bytes = block_bytes.filter(|(_, bytes)| *bytes != USUAL_BLOCK_BYTES).collect();
    let loaded: BTreeSet<_> = programs.iter().chain(&system_libraries).filter_map(|path| identity(path)).collect();
    needs.cached_libraries = library_cache::read(LIBRARY_CACHE.as_ref());
    needs.cached_libraries.retain(|entry| identity(&entry.path).is_some_and(|file| loaded.contains(&file)));
    needs
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

fn is_same(one: &Path, other: &Path) -> bool {
    identity(one) == identity(other)
}

/// The symbolic links on the way to a file, each by a path that has no other.
pub fn links_to(mut path: PathBuf) -> Vec<PathBuf> {
    let mut links = vec![];
    while links.len() < MOST_LINKS
        && let Some(link) = path.ancestors().filter(|start| start.is_symlink()).last()
        && let (Some(Ok(folder)), Some(name)) = (link.parent().map(Path::canonicalize), link.file_name())
        && let Ok(target) = link.read_link()
    {
        links.push(folder.join(name));
        path = folder.join(target).components().chain(path.components().skip(link.components().count())).collect();
    }
    links
}
