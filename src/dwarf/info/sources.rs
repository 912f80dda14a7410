//! From the name that a source file was compiled under to the places where it may be.

use std::{
    collections::HashSet,
    path::{Component, Path, PathBuf},
};

use super::unit::Unit;

/// Several units may each have another file of that name. `program` is the file that holds their code.
pub fn paths(program: &Path, units: &[&'static Unit], name: &str) -> Vec<PathBuf> {
    let files = units.iter().flat_map(|unit| unit.lines().files.iter().flatten());
    let mut stated: Vec<&Path> = files.filter(|file| file.name == name).map(|file| &*file.path).collect();
    let mut seen = HashSet::new();
    stated.retain(|&path| seen.insert(path));
    // `-ffile-prefix-map` makes the compiler's folder relative to a root that it does not name, and may put the root in
    // the name as well. Programs are usually built below that root.
    if stated.iter().any(|path| path.is_relative()) {
        stated.push(Path::new(name));
    }
    let below_roots = program.ancestors().skip(1).flat_map(|root| stated.iter().map(move |path| root.join(path)));
    let mut seen = HashSet::new();
    below_roots
        .flat_map(|path| [tidy(&path), without_parents(&path)])
        .filter(|path| seen.insert(path.clone()))
        .collect()
}

/// `..` after a symbolic link leads elsewhere than its spelling suggests, so the file system is asked first.
fn tidy(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| without_parents(path))
}

/// `build/../src` leads nowhere once the build folder has been removed.
fn without_parents(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            _ => plain.push(part),
        }
    }
    plain
}
