//! The inherited environment variables that a program may act on, such as `OMP_NUM_THREADS`.

use std::{collections::BTreeMap, env, os::unix::ffi::OsStrExt};

use anyhow::Result;
use object::{Object, ObjectSegment};
use regex::bytes::Regex;
use sha2::{Digest, Sha256};

use super::pins::Pins;
use crate::{config::Settings, sys::mapping::map_file};

/// Those of the session or the scheduler, those that only lead to files which are pinned, and secrets. `CI` matches
/// stray bytes in the C library.
const LEFT_OUT: &str = r"(?x)
    ^(_|CI|HOME|USER|LOGNAME|HOSTNAME|MAIL|SHELL|SHLVL|PS\d|(OLD)?PWD|TE?MP(DIR)?|DISPLAY|LINES|COLUMNS|TZ|EDITOR|PAGER|STY)$
    | ^(LANG|LC_|TERM|TMUX|HIST|SSH_|SUDO_|XDG_|DBUS_|BASH_FUNC_|CAROLFI_|SLURM|PBS_|LSB_|PMI)
    | PATH$ | COLOR | _VISIBLE_DEVICES$ | (?i:key|token|secret|pass|auth|cred|proxy)";
/// A larger input is data, and no script.
const LARGEST_SCRIPT: usize = 1 << 20;
/// A shorter name is too often the start of another word.
const SHORTEST_DISTINCT_NAME: usize = 5;

/// Each variable whose name stands in one of the pinned files, with a hash that is too short to give its value away.
pub fn named_in(pins: &Pins, settings: &Settings) -> Result<BTreeMap<String, String>> {
    let Some(launch) = settings.launch.as_ref().filter(|launch| !launch.clear_environment) else {
        return Ok(BTreeMap::new());
    };
    let left_out = Regex::new(LEFT_OUT)?;
    let files: Vec<_> = pins.0.keys().filter_map(|path| map_file(path).ok()).collect();
    let code: Vec<_> = files.iter().flat_map(|file| code_in(file)).collect();
    let mut named = BTreeMap::new();
    for (name, value) in env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value))) {
        if left_out.is_match(name.as_bytes()) || launch.environment.iter().any(|(own, _)| *own == name) {
            continue;
        }
        // A linker may store a name as the end of a longer one, and Rust and Go put nothing between their strings.
        let end = if name.len() < SHORTEST_DISTINCT_NAME { r"(?-u:\b)" } else { "" };
        let word = Regex::new(&(regex::escape(&name) + end))?;
        if code.iter().any(|bytes| word.is_match(bytes)) {
            named.insert(name, hex::encode(&Sha256::digest(value.as_bytes())[..2]));
        }
    }
    Ok(named)
}

/// A script, or the loaded parts of a program: its debug information can be far larger.
fn code_in(file: &[u8]) -> Vec<&[u8]> {
    match object::File::parse(file) {
        Ok(program) => program.segments().filter_map(|segment| segment.data().ok()).collect(),
        Err(_) => Vec::from_iter((file.len() <= LARGEST_SCRIPT).then_some(file)),
    }
}
