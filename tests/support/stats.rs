//! What `carolfi stats` says, as data.

use serde_json::Value;

use super::Lab;

#[track_caller]
pub fn stats(lab: &Lab, arguments: &str) -> Value {
    lab.carolfi(&format!("stats --format json {arguments}")).exits(0).json()
}

/// Each group's name and number of runs, in order, as `name=runs`.
#[track_caller]
pub fn groups(lab: &Lab, arguments: &str) -> Vec<String> {
    let describe = |group: &Value| format!("{}={}", group["name"].as_str().unwrap(), group["runs"]);
    stats(lab, arguments)["groups"].as_array().unwrap().iter().map(describe).collect()
}
