//! `stats`, `runs`, `compare` and `report`.

mod comparing;
mod experiments;
mod grouping;
mod made_up;
mod old_logs;
mod page;
mod privacy;
mod real;
mod records;
mod samples;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;
use support::Lab;

#[track_caller]
fn stats(lab: &Lab, arguments: &str) -> Value {
    lab.carolfi(&format!("stats --format json {arguments}")).exits(0).json()
}

/// Each group's name and number of runs, in order, as `name=runs`.
#[track_caller]
fn groups(lab: &Lab, arguments: &str) -> Vec<String> {
    let describe = |group: &Value| format!("{}={}", group["name"].as_str().unwrap(), group["runs"]);
    stats(lab, arguments)["groups"].as_array().unwrap().iter().map(describe).collect()
}
