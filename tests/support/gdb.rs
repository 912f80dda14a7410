//! What the gdb engine's quick and heavy tests share.

use std::fs;

use serde_json::Value;

use crate::support::{Background, Lab, ORACLE, chance::kinds_met, wait_until};

/// The records of a campaign in a logs folder of its own, in order.
#[track_caller]
pub fn campaign(lab: &Lab, arguments: &str) -> Vec<Value> {
    let logs = (0..).map(|number| format!("logs{number}")).find(|name| !lab.path(name).exists()).unwrap();
    lab.carolfi(&format!("run --logs {logs} --seed 1 {arguments}")).exits(0);
    let mut runs = lab.runs(&logs);
    runs.sort_by_key(|run| (run["section"].to_string(), run["iteration"].as_u64()));
    runs
}

/// From what `carolfi check` has printed.
pub fn baseline_seconds(checked: &str) -> f64 {
    checked.split_whitespace().skip_while(|word| *word != "baseline").nth(1).unwrap().parse().unwrap()
}

pub fn lab_with(source: &str) -> Lab {
    Lab::with(if source.ends_with(".c") { "cc -g -O0" } else { "c++ -g -O0" }, source)
}

pub fn saved_output(lab: &Lab, run: &Value) -> String {
    lab.read(&format!("logs0/{}", run["output"].as_str().unwrap_or_else(|| panic!("{run}"))))
}

pub fn number(run: &Value, field: &str) -> u64 {
    u64::from_str_radix(run[field].as_str().unwrap().trim_start_matches("0x"), 16).unwrap().swap_bytes()
}

/// Corrupts the oracle's globals at random moments. `options` say how to run it.
#[track_caller]
pub fn oracle_campaign(lab: &Lab, runs: usize, options: &str) -> Vec<Value> {
    let names = ORACLE.map(|(name, _)| name).join(",");
    campaign(lab, &format!("-i {runs} -j 2 --set onlyFunctions=work --set onlyVariables={names} {options}"))
}

#[track_caller]
pub fn check_oracle(lab: &Lab, runs: usize, options: &str) {
    check_oracle_runs(lab, &oracle_campaign(lab, runs, options));
}

#[track_caller]
pub fn check_oracle_runs(lab: &Lab, runs: &[Value]) {
    for run in runs {
        let (_, outcome) = ORACLE.iter().find(|(name, _)| run["variable"] == *name).unwrap_or_else(|| panic!("{run}"));
        assert_eq!((&run["outcome"], &run["engine"]), (&Value::from(*outcome), &Value::from("gdb")), "{run}");
        match run["variable"].as_str().unwrap() {
            "kept" => assert!(saved_output(lab, run).contains(&format!("kept {:016x}", number(run, "after"))), "{run}"),
            "guard" => assert_eq!(run["signal"], "SIGABRT"),
            "status" => assert_eq!(run["exit_code"], 3),
            _ => {}
        }
    }
    // Which global a run takes depends on how many moments it drew, so a few may go unhit.
    let hit = ORACLE.iter().filter(|(name, _)| runs.iter().any(|run| run["variable"] == *name)).count();
    assert!(hit >= kinds_met(ORACLE.len(), runs.len()), "only {hit} globals were hit");
    assert_eq!(processes_in(lab), []);
}

/// Starts a campaign whose one faulty run sleeps for ever, and waits for that run.
pub fn asleep(lab: &Lab, init: &str) -> Background {
    let keys = "outputFile = out\nmaxWaitTime = 300\ninjectAt = work\nonlyVariables = sleeper\nengine = gdb";
    lab.write("a.conf", format!("[s]\ngdbInitStrings = file oracle; set args 9 out; {init}\n{keys}\n"));
    let carolfi = Background::start(&mut lab.carolfi_command("-c a.conf -i 1"));
    let pause = format!("{} ", libc::SYS_pause);
    let is_paused = |(pid, name): &(i32, String)| {
        name == "oracle"
            && fs::read_to_string(format!("/proc/{pid}/syscall")).is_ok_and(|call| call.starts_with(&pause))
    };
    wait_until("the program sleeps", || processes_in(lab).iter().any(is_paused));
    carolfi
}

/// The pairs of records in which the two engines chose differently, with one seed.
#[track_caller]
pub fn disagreements(lab: &Lab, arguments: &str) -> Vec<String> {
    let [native, gdb] = ["ptrace", "gdb"].map(|engine| campaign(lab, &format!("--engine {engine} {arguments}")));
    assert_eq!(native.len(), gdb.len());
    let choice = |run: &Value| {
        assert_ne!(run["outcome"], "failed", "{run}");
        ["hit", "function", "expression", "register", "line", "bits"].map(|field| run[field].to_string()).join(" ")
    };
    let pairs = native.iter().map(choice).zip(gdb.iter().map(choice));
    pairs.filter(|(native, gdb)| native != gdb).map(|(native, gdb)| format!("ptrace {native}, gdb {gdb}")).collect()
}

/// The ids and names of the live processes whose working directory is the lab.
pub fn processes_in(lab: &Lab) -> Vec<(i32, String)> {
    let folder = lab.path(".").canonicalize().unwrap();
    let entries = fs::read_dir("/proc").unwrap().flatten();
    // In a chroot, the paths of another mount namespace start outside it.
    let tail = folder.strip_prefix("/").unwrap();
    let ours = entries.filter(|entry| fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd.ends_with(tail)));
    let describe = |entry: fs::DirEntry| {
        let name = fs::read_to_string(entry.path().join("comm")).ok()?;
        Some((entry.file_name().to_str()?.parse().ok()?, name.trim().to_owned()))
    };
    ours.filter_map(describe).collect()
}
