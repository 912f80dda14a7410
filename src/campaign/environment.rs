//! The inherited environment variables that a program may act on, such as `OMP_NUM_THREADS`.

use std::{collections::BTreeMap, ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf, sync::LazyLock};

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
    | PATH$ | COLOR | _VISIBLE_DEVICES$ | (?i:^(https?|ftp|all|no)_proxy$)";
pub const SECRET: &str = "(?i:key|token|secret|pass|auth|cred|proxy)";
/// Values that hide nothing, whatever their variable.
pub const SWITCHES: [&str; 9] = ["", "0", "1", "true", "false", "yes", "no", "on", "off"];
/// With one of these words in its name, a variable's number is an amount. Any other may be a PIN.
const AMOUNTS: [&str; 16] = [
    "N", "NUM", "MAX", "MIN", "COUNT", "SIZE", "LEN", "LENGTH", "BITS", "BYTES", "LIMIT", "ROUNDS", "THREADS",
    "PASSES", "KEYS", "TOKENS",
];
const LONGEST_AMOUNT: usize = 10;
const LONGEST_SMALL_NUMBER: usize = 2;
const LENGTH_UNIT: &str = " bytes";
/// A larger input is data, and no script.
const LARGEST_SCRIPT: usize = 1 << 20;
/// A shorter name is too often the start of another word.
const SHORTEST_DISTINCT_NAME: usize = 5;

/// Each variable whose name stands in one of the files, with its [`fingerprint`].
pub fn named_in<'a>(
    files: impl Iterator<Item = &'a PathBuf>,
    variables: &Variables,
    settings: &Settings,
) -> Result<BTreeMap<String, String>> {
    let Some(launch) = settings.launch.as_ref().filter(|launch| !launch.clear_environment) else {
        return Ok(BTreeMap::new());
    };
    let left_out = Regex::new(LEFT_OUT)?;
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
            named.insert(name.clone(), fingerprint(&name, value));
        }
    }
    Ok(named)
}

/// A hash that is too short to give the value away. Even that would test a guess, so a secret has only its length.
pub fn fingerprint(name: &str, value: &OsStr) -> String {
    if may_be_secret(name, value) {
        return format!("{}{LENGTH_UNIT}", value.len());
    }
    hex::encode(&Sha256::digest(value.as_bytes())[..2])
}

pub fn is_only_length(fingerprint: &str) -> bool {
    fingerprint.ends_with(LENGTH_UNIT)
}

fn may_be_secret(name: &str, value: &OsStr) -> bool {
    static SOUNDS_SECRET: LazyLock<Regex> = LazyLock::new(|| Regex::new(SECRET).expect("it is constant"));
    let value = value.to_string_lossy().trim().to_ascii_lowercase();
    let is_amount = name.to_ascii_uppercase().split('_').any(|word| AMOUNTS.contains(&word));
    let longest = if is_amount { LONGEST_AMOUNT } else { LONGEST_SMALL_NUMBER };
    let is_number = value.len() <= longest && value.parse::<f64>().is_ok();
    SOUNDS_SECRET.is_match(name.as_bytes()) && !is_number && !SWITCHES.contains(&value.as_str())
}

/// A script, or the loaded parts of a program: its debug information can be far larger.
fn code_in(file: &[u8]) -> Vec<&[u8]> {
    match object::File::parse(file) {
        Ok(program) => program.segments().filter_map(|segment| segment.data().ok()).collect(),
        Err(_) => Vec::from_iter((file.len() <= LARGEST_SCRIPT).then_some(file)),
    }
}
