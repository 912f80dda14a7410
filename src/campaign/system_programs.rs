//! The system's programs that a run starts beside the study's own, such as the shell behind a wrapper.

use std::{
    collections::BTreeSet,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use super::{ownership::is_own, pins};
use crate::{dwarf::Module, fault::Site, site::is_launcher, store::record::Section, text::printable};

const DISTRIBUTED: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

/// Launchers, and tools that have no variables to offer. `real` has its real paths.
pub fn without_faults(real: &Section) -> BTreeSet<&PathBuf> {
    // Otherwise the shell is the program.
    let starts_another = real.programs.keys().any(|path| !is_launcher(path) && is_executable(path));
    let is_spared = |(path, sha256): &(&PathBuf, &String)| {
        let is_command = real.program_sha256.as_ref() == Some(*sha256);
        if is_launcher(path) {
            // It may be the one that the key names.
            if !real.settings.population.programs.only.is_empty() {
                return false;
            }
            return starts_another && !(is_command && real.engine == "gdb");
        }
        // A distribution strips its own programs, so the campaign's build had no variables either.
        let is_distributed = DISTRIBUTED.iter().any(|folder| path.starts_with(folder));
        let is_stripped = || Module::open(path).is_ok_and(|module| !module.has_debug_info());
        real.settings.population.site == Site::Variable && !is_command && is_distributed && is_stripped()
    };
    let of_the_system = real.programs.iter().filter(|(path, _)| !is_own(path, &real.settings));
    of_the_system.filter(is_spared).map(|(path, _)| path).collect()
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
