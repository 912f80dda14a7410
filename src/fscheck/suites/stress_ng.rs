//! stress-ng: several workers at once on one kind of operation.

use std::{
    fs,
    path::Path,
    process::{Command, ExitStatus},
};

use crate::fscheck::{Options, Profile, check::Check};

const CHECK: &str = "workers";
/// Its exit statuses for a missing resource and for a stressor that is not implemented.
const SKIPPED: [i32; 2] = [3, 4];

pub struct Stressor {
    pub name: &'static str,
    /// How many ordinary operations one of its own is worth: `link` counts one for thousands of links.
    cost: u64,
    arguments: &'static [&'static str],
}

static ALL: [Stressor; 8] = [
    Stressor { name: "rename", cost: 1, arguments: &[] },
    Stressor { name: "dir", cost: 1, arguments: &[] },
    Stressor { name: "link", cost: 1000, arguments: &[] },
    Stressor { name: "xattr", cost: 50, arguments: &[] },
    Stressor { name: "hdd", cost: 1, arguments: &["--hdd-bytes", "8M"] },
    Stressor { name: "symlink", cost: 2000, arguments: &[] },
    Stressor { name: "dentry", cost: 1, arguments: &[] },
    Stressor { name: "lockf", cost: 1, arguments: &[] },
];

pub fn chosen(profile: Profile) -> &'static [Stressor] {
    profile.pick(&ALL[..5], &ALL)
}

impl Stressor {
    /// The workers, and the operations that they share equally.
    fn load(&self, options: &Options) -> (u64, u64) {
        let workers = options.profile.pick(2, 4);
        (workers, options.stress_ops.div_ceil(self.cost).next_multiple_of(workers))
    }

    pub fn prepare(&self, command: &mut Command, stem: &Path, options: &Options) {
        let name = self.name;
        let (workers, operations) = self.load(options);
        // Its own limit would end a slow run as if it had stopped short.
        let never = options.limit.as_secs() * 2 + 60;
        let words = format!("--{name} {workers} --{name}-ops {operations} --seed {} --timeout {never}", options.seed);
        command.args(words.split(' ')).args(self.arguments).args(["--temp-path", ".", "--verify", "--metrics-brief"]);
        command.arg("--yaml").arg(stem.with_extension("yaml"));
    }

    pub fn read(
        &self,
        lines: impl Iterator<Item = String>,
        log: &Path,
        status: ExitStatus,
        options: &Options,
    ) -> Check {
        let metrics = fs::read(log.with_extension("yaml")).unwrap_or_default();
        judge(lines, &String::from_utf8_lossy(&metrics), status, self.load(options).1)
    }
}

pub fn judge(lines: impl Iterator<Item = String>, metrics: &str, status: ExitStatus, planned: u64) -> Check {
    let mut failure = None;
    let mut excuse = None;
    for line in lines {
        // Lines read `stress-ng: LEVEL: [PID] MESSAGE`.
        let message = || line.split_once("] ").map_or(line.as_str(), |(_, message)| message).to_owned();
        if line.starts_with("stress-ng: fail:") {
            failure.get_or_insert_with(message);
        } else if line.contains("skip") || line.starts_with("stress-ng: error:") {
            excuse.get_or_insert_with(message);
        }
    }
    let done = metrics.lines().find_map(|line| line.trim().strip_prefix("bogo-ops: ")?.parse().ok()).unwrap_or(0_u64);
    let excuse = excuse.unwrap_or_default();
    match (failure, status.code()) {
        (Some(failure), _) => Check::failed(CHECK, failure),
        (None, Some(code)) if SKIPPED.contains(&code) => Check::skipped(CHECK, format!("stress-ng gave up: {excuse}")),
        (None, Some(0)) if done >= planned => Check::passed(CHECK),
        (None, Some(0)) => Check::failed(CHECK, format!("stopped short at {done} of {planned} operations {excuse}")),
        (None, _) => Check::failed(CHECK, format!("{excuse} ({status})")),
    }
}
