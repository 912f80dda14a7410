//! The inherited environment variables that a program may act on, such as `OMP_NUM_THREADS`.

use std::{collections::BTreeMap, ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

use anyhow::Result;
use object::{Object, ObjectSegment};
use regex::bytes::Regex;
use sha2::{Digest, Sha256};

use crate::{config::Settings, engine::inherited::Variables, sys::mapping::map_file};

/// Those of the session or the scheduler, and those that only lead to files which are pinned. `CI` matches stray bytes
/// in the C library.
const LEFT_OUT: &str = r"(?x)
    ^(_|CI|HOME|USER|LOGNAME|HOSTNAME|MAIL|SHELL|SHLVL|PS\d|(OLD)?PWD|TE?MP(DIR)?|DISPLAY|LINES|COLUMNS|TZ|EDITOR|PAGER|STY)$
    | ^(LANG|LC_|TERM|TMUX|HIST|SSH_|SUDO_|XDG_|DBUS_|BASH_FUNC_|CAROLFI_|SLURM|PBS_|LSB_|PMI)
    | PATH$ | COLOR | _VISIBLE_DEVICES$";
pub const SECRET: &str = "(?i:key|token|secret|pass|auth|cred|proxy)";
/// A larger input is data, and no script.
const LARGEST_SCRIPT: usize = 1 << 20;
/// A shorter name is too often the start of another word.
const SHORTEST_DISTINCT_NAME: usize = 5;

/// Each variable whose name stands in one of the files, with a hash that is too short to give its value away.
pub fn named_in<'a>(
    files: impl Iterator<Item = &'a PathBuf>,
    variables: &Variables,
    settings: &Settings,
) -> Result<BTreeMap<String, String>> {
    let Some(launch) = settings.launch.as_ref().filter(|launch| !launch.clear_environment) else {
        return Ok(BTreeMap::new());
    };
    let left_out = Regex::new(&format!("{LEFT_OUT} | {SECRET}"))?;
    let files: Vec<_> = files.filter_map(|path| map_file(path).ok()).collect();
    let code: Vec<_> = files.iter().flat_map(|file| code_in(file)).collect();
    let mut named = BTreeMap::new();
    for (name, value) in variables.iter().filter_map(|(name, value)| Some((name.to_str()?.to_owned(), value))) {
        if left_out.is_match(name.as_bytes()) || launch.environment.iter().any(|(own, _)| *own == name) {
            continue;
        }
        // A linker may store a name as the end of a longer one, and Rust and Go put nothing between their strings.
        let end = if name.len() < SHORTEST_DISTINCT_NAME { r"(?-u:\b)" } else { "" };
        let word = Regex::new(&(regex::escape(&name) + end))?;
        if code.iter().any(|bytes| word.is_match(bytes)) {
            named.insert(name, short_hash(value));
        }
    }
    Ok(named)
}

pub fn short_hash(value: &OsStr) -> String {
    hex::encode(&Sha256::digest(value.as_bytes())[..2])
}

/// A script, or the loaded parts of a program: its debug information can be far larger.
fn code_in(file: &[u8]) -> Vec<&[u8]> {
    match object::File::parse(file) {
        Ok(program) => program.segments().filter_map(|segment| segment.data().ok()).collect(),
        Err(_) => Vec::from_iter((file.len() <= LARGEST_SCRIPT).then_some(file)),
    }
}
