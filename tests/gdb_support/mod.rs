//! What the gdb engine's quick and heavy tests share.
#![allow(dead_code, reason = "each test binary uses its own part")]

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::support::Lab;

pub const ORACLE: [(&str, &str); 8] = [
    ("kept", "sdc"),
    ("unused", "masked"),
    ("scratch", "masked"),
    ("guard", "crash"),
    ("status", "crash"),
    ("spin", "hang"),
    ("sleeper", "hang"),
    ("skip", "no-output"),
];

/// The records of a campaign in a logs folder of its own, in order.
#[track_caller]
pub fn campaign(lab: &Lab, arguments: &str) -> Vec<Value> {
    let logs = (0..).map(|number| format!("logs{number}")).find(|name| !lab.path(name).exists()).unwrap();
    lab.carolfi(&format!("run --logs {logs} --seed 1 {arguments}")).exits(0);
    let mut runs = lab.runs(&logs);
    runs.sort_by_key(|run| (run["section"].to_string(), run["iteration"].as_u64()));
    runs
}

/// Corrupts the oracle's globals at random moments until each has been hit, and checks every outcome.
#[track_caller]
pub fn assert_oracle(runs: &[Value]) {
    for run in runs {
        let (_, outcome) = ORACLE.iter().find(|(name, _)| run["variable"] == *name).unwrap_or_else(|| panic!("{run}"));
        assert_eq!(run["outcome"], *outcome, "{run}");
        assert_eq!(run["engine"], "gdb");
        match run["variable"].as_str().unwrap() {
            "guard" => assert_eq!(run["signal"], "SIGABRT"),
            "status" => assert_eq!(run["exit_code"], 3),
            _ => {}
        }
    }
    for (name, _) in ORACLE {
        assert!(runs.iter().any(|run| run["variable"] == name), "{name} was never hit");
    }
}

/// Options that keep faults in the globals of [`ORACLE`], while `work` runs.
pub fn oracle_filters() -> String {
    format!("--set onlyFunctions=work --set onlyVariables={}", ORACLE.map(|(name, _)| name).join(","))
}

/// The pairs of records in which the two engines chose differently, with one seed.
#[track_caller]
pub fn disagreements(lab: &Lab, arguments: &str) -> Vec<String> {
    let [native, gdb] = ["ptrace", "gdb"].map(|engine| campaign(lab, &format!("--engine {engine} {arguments}")));
    assert_eq!(native.len(), gdb.len());
    let choice = |run: &Value| {
        assert_ne!(run["outcome"], "failed", "{run}");
        let bytes = |field: &str| hex::decode(run[field].as_str().unwrap()).unwrap();
        let flips: Vec<_> = bytes("before").iter().zip(bytes("after")).map(|(before, after)| before ^ after).collect();
        let [function, expression, register, line] = ["function", "expression", "register", "line"].map(|f| &run[f]);
        format!("{function} {expression} {register} {line} {}", hex::encode(flips))
    };
    let pairs = native.iter().map(choice).zip(gdb.iter().map(choice));
    pairs.filter(|(native, gdb)| native != gdb).map(|(native, gdb)| format!("ptrace {native}, gdb {gdb}")).collect()
}

/// The ids and names of the live processes whose working directory is the lab.
pub fn processes_in(lab: &Lab) -> Vec<(i32, String)> {
    let folder = lab.path(".").canonicalize().unwrap();
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let ours = entries.filter(|entry| fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd == folder));
    let describe = |entry: fs::DirEntry| {
        let name = fs::read_to_string(entry.path().join("comm")).ok()?;
        Some((entry.file_name().to_str()?.parse().ok()?, name.trim().to_owned()))
    };
    ours.filter_map(describe).collect()
}

#[track_caller]
pub fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "never saw {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
