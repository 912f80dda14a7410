//! Whether a run without findings looked at enough to pass.

use serde::Serialize;

use super::{
    Options,
    check::{Check, INTERRUPTED, Status, UNSTEADY},
    difference::{Difference, Pair},
    suites::pjdfstest,
};
use crate::text::counted;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    Findings,
    Inconclusive,
}

/// Why the run is no pass even without findings, each reason with its remedy.
pub fn doubts(options: &Options, steps: &[Pair], difference: &Difference, same_file_system: bool) -> Vec<String> {
    let mut doubts = Vec::new();
    let was_interrupted = |pair: &Pair| pair.here.checks.iter().any(|check| check.detail == INTERRUPTED);
    if steps.iter().any(was_interrupted) {
        return vec!["the run was interrupted; run it again".to_owned()];
    }
    let uncompared: usize = difference.fail_uncompared.iter().map(|finding| finding.failures.len()).sum();
    if uncompared > 0 {
        let remedy = if same_file_system {
            "the baseline is on the same file system, so choose another with --baseline"
        } else {
            "see the logs of both sides, then make room, raise --timeout or choose another --baseline"
        };
        doubts.push(format!("{} could not be compared; {remedy}", counted(uncompared, "failure")));
    }
    // A suite that is merely not installed was not asked for, unless --only names it.
    let was_due = |pair: &&Pair| pair.here.log.is_some() || !options.only.is_empty();
    let empty = steps.iter().filter(was_due).filter(|pair| pair.here.status == Status::Skipped);
    let empty: Vec<_> = empty.map(|pair| pair.name.as_str()).collect();
    if !empty.is_empty() {
        let names = empty.join(", ");
        doubts.push(format!("nothing was checked by {names}; see \"Not covered\", or choose other suites with --only"));
    }
    let checks = steps.iter().flat_map(|pair| &pair.here.checks);
    let unsteady: Vec<_> = checks.filter(|check| failed_once(check)).map(|check| check.name.as_str()).collect();
    if !unsteady.is_empty() {
        let names = unsteady.join(", ");
        doubts.push(format!("{names} failed only at times, and not over a clock reading; see the logs for a race"));
    }
    if doubts.is_empty() && difference.fail_here_only.is_empty() && !steps.iter().any(has_a_pass) {
        doubts.push("no check passed; see \"Fails on both\", and choose another --baseline".to_owned());
    }
    doubts
}

/// An unsteady check that the clock does not explain.
fn failed_once(check: &Check) -> bool {
    check.detail.strip_prefix(UNSTEADY).is_some_and(|failure| !pjdfstest::compares_clocks(&check.name, failure))
}

fn has_a_pass(pair: &Pair) -> bool {
    pair.here.count(Status::Passed) > 0
}
