//! pjdfstest: POSIX conformance, one system call at a time.

use std::{fs, path::Path, process::Command, sync::LazyLock};

use anyhow::Result;
use nix::unistd::{Group, User};
use regex::Regex;

use super::Reading;
use crate::fscheck::{
    Options,
    check::{Check, Status},
};

pub const GROUPS: [&str; 15] = [
    "chmod",
    "chown",
    "ftruncate",
    "link",
    "mkdir",
    "mkfifo",
    "mknod",
    "open",
    "posix_fallocate",
    "rename",
    "rmdir",
    "symlink",
    "truncate",
    "unlink",
    "utimensat",
];
/// The scratch folder, as a suite sees it. The name is the same on both sides, short enough for a socket's address,
/// free of odd characters, and open to the other users that pjdfstest acts as, whatever the folders above allow.
const SCRATCH: &str = "/proc/self/cwd";
pub const NO_USERS: &str = "pjdfstest needs two of the users nobody, daemon and bin: useradd --system NAME";
const LONG_PATHS: &str = "enametoolong_path";
const NO_LONG_PATHS: [&str; 3] = ["ftruncate", "posix_fallocate", "utimensat"];
/// Its filters see this prefix, which its output leaves out.
const PREFIX: &str = "pjdfstest::tests::";

static RESULT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(\w+(?:::\w+)+) +(ok|FAILED|skipped)$").expect("a valid pattern"));

/// The tests of one step.
pub struct Selection {
    /// Tests of `PATH_MAX` fill a path up from the folder's name. Under our short name for it, the real path that a
    /// FUSE daemon sees would be too long, so they run apart, under a name that is padded.
    long_paths: bool,
    /// Empty means all that the options ask for.
    tests: Vec<String>,
}

/// With the name of each one's step.
pub fn selections(options: &Options) -> Vec<(&'static str, Selection)> {
    let step = |name, long_paths| (name, Selection { long_paths, tests: Vec::new() });
    let groups = &options.pjdfstest_groups;
    let has_long_paths = groups.is_empty() || groups.iter().any(|group| !NO_LONG_PATHS.contains(&group.as_str()));
    [step("pjdfstest", false)].into_iter().chain(has_long_paths.then(|| step("pjdfstest-long-paths", true))).collect()
}

/// Two users for it to act as, each with its own group.
pub fn spare_users() -> Option<Vec<[String; 2]>> {
    let with_group = |name| {
        let user = User::from_name(name).ok()??;
        Some([user.name, Group::from_gid(user.gid).ok()??.name])
    };
    let users: Vec<_> = ["nobody", "daemon", "bin"].into_iter().filter_map(with_group).take(2).collect();
    (users.len() == 2).then_some(users)
}

impl Selection {
    pub fn only(&self, tests: Vec<String>) -> Self {
        Self { long_paths: self.long_paths, tests }
    }

    pub fn prepare(&self, command: &mut Command, stem: &Path, options: &Options, users: &[[String; 2]]) -> Result<()> {
        // A JSON array of strings is valid TOML.
        let entries = serde_json::to_string(users)?;
        let features = "[features]\nposix_fallocate = {}\nutime_now = {}\nutimensat = {}";
        let path = stem.with_extension("toml");
        fs::write(&path, format!("{features}\n\n[settings]\nnaptime = 0.02\n\n[dummy_auth]\nentries = {entries}\n"))?;
        let padding = "/.".repeat(if self.long_paths { 1000 } else { 0 });
        command.arg("-c").arg(path).arg("-p").arg(format!("{SCRATCH}{padding}"));
        match (self.tests.as_slice(), self.long_paths) {
            ([], true) => command.arg(LONG_PATHS),
            ([], false) => command.args(options.pjdfstest_groups.iter().map(|group| format!("{PREFIX}{group}::"))),
            (tests, _) => command.arg("--exact").args(tests.iter().map(|test| format!("{PREFIX}{test}"))),
        };
        Ok(())
    }

    /// Drops the results that belong to the other step or to no chosen group: its filters can only add tests.
    pub fn narrow(&self, mut reading: Reading, options: &Options) -> Reading {
        let groups = &options.pjdfstest_groups;
        let is_chosen = |name: &str| groups.is_empty() || groups.iter().any(|g| name.starts_with(&format!("{g}::")));
        reading.checks.retain(|check| check.name.contains(LONG_PATHS) == self.long_paths && is_chosen(&check.name));
        reading
    }
}

/// Whether a test failed over two clock readings, which can agree by chance.
pub fn compares_clocks(test: &str, failure: &str) -> bool {
    failure.contains("Timestamps") || (test.contains("time") && failure.contains("assertion"))
}

/// A result is a line `group::name  ok|FAILED|skipped`, and its reason is what follows up to the next one.
pub fn read(lines: impl Iterator<Item = String>) -> Reading {
    let mut results: Vec<(String, Status, String)> = Vec::new();
    let mut total = None;
    for line in lines {
        if let Some(found) = RESULT.captures(&line) {
            let status = match &found[2] {
                "ok" => Status::Passed,
                "FAILED" => Status::Failed,
                _ => Status::Skipped,
            };
            results.push((found[1].to_owned(), status, String::new()));
        } else if let Some(counts) = line.strip_prefix("Summary: ").and_then(|rest| rest.strip_suffix(" total")) {
            total = counts.rsplit(' ').next().and_then(|number| number.parse().ok());
            break;
        } else if let Some((_, _, reason)) = results.last_mut() {
            reason.extend([" ", &line.replace("called `Result::unwrap()` on an `Err` value:", "unexpected error")]);
        }
    }
    let cut_short =
        (total != Some(results.len()) || results.is_empty()).then(|| format!("stopped after {} tests", results.len()));
    Reading { checks: results.iter().map(|(name, status, why)| Check::new(name, *status, why)).collect(), cut_short }
}
