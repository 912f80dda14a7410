//! The system's programs that a run starts beside the study's own, such as the shell behind a wrapper.

use std::{
    collections::BTreeSet,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use super::{ownership::is_own, pins};
use crate::{site::is_launcher, store::record::Section, text::printable};

/// Those that only start the real program. `real` has its real paths.
pub fn without_faults(real: &Section) -> BTreeSet<&PathBuf> {
    // Otherwise the shell is the program.
    let starts_another = real.programs.keys().any(|path| !is_launcher(path) && is_executable(path));
    let is_debugged = |sha256| real.engine == "gdb" && real.program_sha256.as_ref() == Some(sha256);
    let is_spared = |(path, sha256): &(&PathBuf, _)| {
        starts_another && is_launcher(path) && !is_own(path, &real.settings) && !is_debugged(*sha256)
    };
    real.programs.iter().filter(is_spared).map(|(path, _)| path).collect()
}

/// Neither a script nor a library.
fn is_executable(path: &Path) -> bool {
    let mut magic = [0; 4];
    let is_elf = File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF";
    is_elf && !path.file_name().unwrap_or_default().to_string_lossy().split('.').skip(1).any(|part| part == "so")
}

/// A clause for those that are not the campaign's, whether they take faults or not.
pub fn differing(real: &Section) -> Option<String> {
    let is_library = |path| real.needs.as_ref().is_some_and(|needs| needs.libraries.contains(path));
    let difference = |(path, then): (&PathBuf, &String)| match pins::sha256(path) {
        Ok(now) => (now != *then).then(|| printable(&path.to_string_lossy())),
        Err(_) => Some(format!("{} (not here)", printable(&path.to_string_lossy()))),
    };
    let programs = real.programs.iter().filter(|(path, _)| !is_own(path, &real.settings) && !is_library(*path));
    let differing = Vec::from_iter(programs.filter_map(difference)).join(", ");
    (!differing.is_empty()).then(|| format!("these system programs differ from the campaign's: {differing}"))
}
