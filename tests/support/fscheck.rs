//! Folders to check, stand-in suites, and the results of `carolfi fscheck`.

use std::{env, fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::Value;

use crate::support::{Lab, wait_until};

/// The end of a stand-in for fsx that finds nothing.
pub const FSX_PASSES: &str = "echo 'All operations completed A-OK!'";

/// A lab with the folders `dir` and `ref` that anyone may write in, and `bin` for stand-ins.
pub fn lab() -> Lab {
    let lab = Lab::new();
    for name in ["dir", "ref", "bin"] {
        fs::create_dir(lab.path(name)).unwrap();
        fs::set_permissions(lab.path(name), fs::Permissions::from_mode(0o777)).unwrap();
    }
    lab
}

/// Puts a script ahead of the real program. In it, `here` succeeds on the side of `dir`.
pub fn stand_in(lab: &Lab, name: &str, script: &str) {
    lab.script(&format!("bin/{name}"), &format!("here() {{ pwd | grep -q /dir/; }}\n{script}"));
}

/// Checks `dir` against `ref`, with the results in `out`.
pub fn fscheck(lab: &Lab, options: &str) -> Command {
    let mut command = lab.carolfi_command(&format!("fscheck dir --baseline ref --out out {options}"));
    command.env("PATH", path_with_stand_ins(lab));
    command
}

pub fn path_with_stand_ins(lab: &Lab) -> String {
    format!("{}:{}", lab.path("bin").display(), env::var("PATH").unwrap())
}

pub fn summary(lab: &Lab) -> Value {
    serde_json::from_str(&lab.read("out/summary.json")).unwrap()
}

pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap()).collect()
}

/// The status of each step on the side of `dir`.
pub fn statuses(summary: &Value) -> Vec<&str> {
    summary["steps"].as_array().unwrap().iter().map(|step| step["here"]["status"].as_str().unwrap()).collect()
}

pub fn entries(lab: &Lab, folder: &str) -> usize {
    fs::read_dir(lab.path(folder)).unwrap().count()
}

/// Waits until a file has some content.
pub fn await_file(lab: &Lab, name: &str) {
    wait_until(&format!("{name} is written"), || fs::metadata(lab.path(name)).is_ok_and(|file| file.len() > 0));
}
