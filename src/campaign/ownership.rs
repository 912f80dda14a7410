//! Which files are the study's, and which the system's.

use std::path::Path;

use crate::config::Settings;

/// Their files differ from one machine to the next, and are no part of a study.
const SYSTEM_FOLDERS: [&str; 9] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/run", "/var/lib"];
/// Below these, users have folders of their own too.
const MIXED_FOLDERS: [&str; 3] = ["/usr/local", "/run", "/var/lib"];

pub fn is_of_the_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/usr/src")
}

/// Whether a file is part of the study, and so travels with it.
pub fn is_own(path: &Path, Settings { directory, .. }: &Settings) -> bool {
    let is_users = |folder| directory.parent().is_some_and(|parent| parent.starts_with(folder));
    !is_of_the_system(path) || (path.starts_with(directory) && MIXED_FOLDERS.into_iter().any(is_users))
}
