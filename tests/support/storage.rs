//! Runs `powercut` and `iofault` on shell scripts.

use super::{Lab, Ran};

pub const SAVED: &str = "! grep -q saved || grep -qx v1 state";
/// Saves `state` as [`SAVED`] asks, but promises nothing.
pub const SAVE: &str = "echo v1 > new; sync new; mv new state; sync .";

/// `command` is the command's name with its options.
pub fn arguments(command: &str, setup: &str, check: &str, script: &str) -> String {
    format!("{command} --out . {}", shell_words::join(["--setup", setup, "--check", check, "--", "sh", "-ec", script]))
}

pub fn explore(lab: &Lab, command: &str, setup: &str, check: &str, script: &str) -> Ran {
    lab.carolfi(&arguments(command, setup, check, script))
}
