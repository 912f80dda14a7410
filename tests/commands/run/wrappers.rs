//! The shortcuts behind a wrapper: checkpoints where it only waits and exits, and early verdicts in any case.

use serde_json::Value;

use crate::support::{Lab, ORACLE, assert_checkpoints};

const ORACLE_COMMAND: &str = "./oracle 20000000 out";

fn behind(script: &str) -> Lab {
    let lab = Lab::with("cc -g -O0", "oracle.c");
    lab.script("job", &script.replace("ORACLE", ORACLE_COMMAND));
    lab
}

#[track_caller]
fn campaign(lab: &Lab, variable: &str, keys: &str, says: &str) -> Vec<Value> {
    let keys = format!("--set outputFile=out --set onlyFunctions=work --set onlyVariables={variable} {keys}");
    lab.carolfi(&format!("run -i 12 -j 1 --logs {variable} {keys} -- ./job")).exits(0).says(says);
    lab.runs(variable)
}

#[track_caller]
fn assert_all(runs: &[Value], field: &str, value: impl Into<Value>) {
    let value = value.into();
    assert!(!runs.is_empty() && runs.iter().all(|run| run[field] == value), "{field} is not {value}: {runs:?}");
}

#[test]
fn a_script_that_ends_with_the_program_leaves_it_its_checkpoints_and_its_known_outcomes() {
    let lab = behind("mkdir -p results\ncp job results\nexport MODE=fast\nORACLE");
    for (variable, outcome) in ORACLE.into_iter().filter(|(variable, _)| *variable != "stamp") {
        let runs = campaign(&lab, variable, "", "checkpoints: on");
        assert_all(&runs, "outcome", outcome);
        assert_checkpoints(&runs);
        match variable {
            "guard" => assert_all(&runs, "reason", "oracle died of SIGABRT"),
            "status" => assert_all(&runs, "reason", "oracle exited with 3"),
            "sleeper" => assert!(runs.iter().any(|run| run["shortcut"] == "deadlock"), "{runs:?}"),
            _ => {}
        }
    }
}

#[test]
fn so_do_scripts_within_scripts_without_root() {
    let lab = behind("bash inner\nexit $?");
    lab.write("inner", format!("set -e\n(env MODE=fast {ORACLE_COMMAND} > log; exit $?)\n"));
    let keys = "--set outputFile=out --set onlyFunctions=work --set onlyVariables=kept --set shortcuts=audit";
    lab.carolfi_confined(&format!("run -i 12 {keys} -- ./job")).exits(0).says("checkpoints: on");
    let runs = lab.runs("logs");
    assert_all(&runs, "outcome", "sdc");
    assert_checkpoints(&runs);
}

#[test]
fn later_lines_rule_out_checkpoints_and_not_early_verdicts() {
    for (script, why) in [
        ("ORACLE\necho done", "is started by a script or program that goes on after it, with a call to write"),
        ("ORACLE\ntest -s out", "is started by a script or program that goes on after it"),
        ("ORACLE | cat", "has child processes"),
        ("timeout 1000 ORACLE", ""),
    ] {
        let lab = behind(script);
        for (variable, shortcut) in [("unused", "never-read"), ("scratch", "overwritten")] {
            let runs = campaign(&lab, variable, "", &format!("checkpoints: off (the program {why}"));
            assert_all(&runs, "outcome", "masked");
            assert!(runs.iter().any(|run| run["shortcut"] == shortcut), "{script}: {runs:?}");
        }
    }
}

#[test]
fn a_script_sees_an_exit_status_that_only_a_fault_gives() {
    let runs = campaign(&behind("ORACLE || exit 77"), "status", "--set detectExitCode=77", "checkpoints: on");
    assert_all(&runs, "outcome", "detected");
    assert_checkpoints(&runs);
    let runs = campaign(&behind("ORACLE || touch alarm"), "status", "--set detectFile=alarm", "checkpoints: on");
    assert_all(&runs, "outcome", "detected");
    assert_all(&runs, "origin", "leader");
}

#[test]
fn a_script_that_shares_its_input_with_the_program_is_not_left_behind() {
    let lab = behind("while read -r line; do ORACLE; done < lines");
    lab.write("lines", "one\n");
    campaign(&lab, "kept", "", "checkpoints: off (the program is started by a script or program that goes on after it");
}

#[test]
fn the_leader_takes_a_fault_that_concerns_the_parent() {
    let lab = Lab::with("cc -g -O0", "checkpoints/wrapped.c");
    for (how, variable, place, outcome, origin) in [
        ("nothing", "detour", "injectAt=work", "masked", "checkpoint"),
        ("parent", "detour", "injectAt=work", "crash", "leader"),
        ("group", "detour", "injectAt=work", "crash", "leader"),
        ("ask", "detour", "injectAt=work", "masked", "leader"),
        ("waits", "added_to_status", "onlyFunctions=wait_for", "crash", "leader"),
    ] {
        let keys = format!("--set onlyVariables={variable} --set {place}");
        lab.carolfi(&format!("run -i 12 -j 1 --logs {how} {keys} -- ./wrapped {how}")).exits(0).says("checkpoints: on");
        let runs = lab.runs(how);
        assert_all(&runs, "outcome", outcome);
        if origin == "checkpoint" { assert_checkpoints(&runs) } else { assert_all(&runs, "origin", origin) }
    }
}

#[test]
fn a_parent_that_a_mapping_or_a_fifo_leads_to_is_not_left_behind() {
    let lab = Lab::with("cc -g -O0", "checkpoints/wrapped.c");
    for (how, why) in [("maps", "maps"), ("listens", "has a socket or a FIFO")] {
        let keys = "--set onlyVariables=detour --set injectAt=work";
        let ran = lab.carolfi(&format!("run -i 8 -j 1 --logs {how} {keys} -- ./wrapped {how}")).exits(0);
        ran.says(&format!("checkpoints: off (the program has a wrapper that {why}"));
        assert_all(&lab.runs(how), "outcome", "crash");
    }
}

/// Each run shows the chance with a probability of a quarter, so 80 miss it once in ten billion times.
#[test]
fn checkpoints_end_once_chance_decides_whether_they_are_dropped() {
    let lab = Lab::with("cc -g -O0", "checkpoints/chance.c");
    lab.script("job", "./chance exit || echo failed");
    for (logs, command) in [("script", "./job"), ("call", "./chance nice"), ("proof", "./chance nice unread")] {
        let keys = "--set onlyVariables=flag --set injectAt=work";
        lab.carolfi(&format!("run -i 100 -j 1 --logs {logs} {keys} -- {command}")).exits(0).says("checkpoints: on");
        let runs = lab.runs(logs);
        assert_all(&runs[80..], "origin", "leader");
        assert!(runs.iter().any(|run| run["outcome"] == "crash") && runs.iter().any(|run| run["outcome"] == "masked"));
    }
}

#[test]
fn the_last_of_several_programs_has_checkpoints_also_if_bash_waits_for_it_by_its_id() {
    let lab = Lab::with("cc -g -O0", "checkpoints/passing.c");
    lab.write("job", "./passing none\n./passing none\n./passing none &\nwait $!\n");
    let ran = lab.carolfi("check --set onlyVariables=pad --set injectAt=mark -- bash job").exits(0);
    ran.says("checkpoints: on").says("but only in part of a run (the program is started by a script");
}

#[test]
fn a_run_behind_a_script_is_replayed_exactly() {
    let lab = behind("mkdir -p results\nORACLE\ncat out");
    let runs = campaign(&lab, "stamp", "", "early verdicts: on");
    for run in &runs[..3] {
        lab.carolfi(&format!("replay {} --logs stamp", run["id"])).exits(0).says("exact");
    }
}
