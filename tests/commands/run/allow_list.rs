//! What a checkpoint survives. The generated programs test each kind of state; these are real programs that have it.

use serde_json::Value;

use crate::support::{Lab, chance::assert_rate};

/// Faults in a register that no code here uses, each followed to its end.
const IDLE_FAULTS: &str = "-i 8 -j 1 --set faultSite=register --set onlyRegisters=ymm13 --set bits=255 \
                           --set systemLibraries=true --set shortcuts=audit --set outputFile=-";

fn count(runs: &[Value], field: &str, value: &str) -> usize {
    runs.iter().filter(|run| run[field] == value).count()
}

#[track_caller]
fn assert_checkpoints_end_well(lab: &Lab, command: &str) {
    lab.carolfi(&format!("run {IDLE_FAULTS} -- {command}")).exits(0).says("checkpoints: on");
    let runs = lab.runs("logs");
    assert!(count(&runs, "outcome", "masked") == 8 && count(&runs, "origin", "checkpoint") > 0, "{runs:?}");
}

#[test]
fn xz_has_checkpoints_with_the_pipe_for_its_signals() {
    let lab = Lab::new();
    lab.write("text", String::from_iter((0..60_000u64).map(|number| format!("{} ", number * number % 9973))));
    assert_checkpoints_end_well(&lab, "xz -c -T1 text");
}

/// With so small a cache it sorts in a file that it has removed. A write-ahead log has a shared mapping.
#[test]
fn sqlite_has_checkpoints_with_its_locks_and_temporary_files() {
    for journal in ["delete", "wal"] {
        let lab = Lab::new();
        let script = format!(
            "PRAGMA journal_mode = {journal}; PRAGMA synchronous = off; PRAGMA cache_size = 10; BEGIN;
             CREATE TABLE t AS SELECT value, value * 7919 % 10007 AS key FROM generate_series(1, 20000);
             SELECT sum(key) FROM (SELECT a.key FROM t a, generate_series(1, 15) b GROUP BY b.value * a.value); COMMIT;
             PRAGMA integrity_check;"
        );
        lab.write("work.sql", script);
        assert_checkpoints_end_well(&lab, "sqlite3 -init work.sql new.db .quit");
    }
}

#[test]
fn a_hazard_costs_only_the_stops_that_meet_it() {
    for how in ["timer", "socket"] {
        let lab = Lab::with("cc -g -O0", "checkpoints/passing.c");
        let keys = "--set onlyVariables=pad --set injectAt=mark --set shortcuts=audit";
        let ran = lab.carolfi(&format!("run -i 30 -j 1 {keys} -- ./passing {how}")).exits(0);
        ran.says("checkpoints: on").says("but only in part of a run (the program has ");
        let runs = lab.runs("logs");
        assert_eq!(count(&runs, "outcome", "masked"), 30);
        for run in runs {
            assert_eq!(
                run["origin"],
                if run["hit"].as_u64().unwrap() <= 12 { "leader" } else { "checkpoint" },
                "{run}"
            );
        }
    }
}

#[test]
fn a_lock_that_a_wrapper_holds_rules_out_checkpoints() {
    let lab = Lab::with("cc -g -O0", "checkpoints/passing.c");
    lab.write("locked.sh", "exec 9>lock\nflock 9\n./passing none\n");
    lab.carolfi("check -- sh locked.sh").exits(0).says("checkpoints: off (the program has a wrapper that holds a lock");
}

#[test]
fn a_detour_that_leaves_no_trace_has_converged_unless_it_is_a_detection() {
    for (key, outcome) in [("", "masked"), ("--set detectFunction=repair", "detected")] {
        let lab = Lab::with("cc -g -O0", "checkpoints/detours.c");
        let keys = "--set faultSite=register --set onlyRegisters=r12 --set onlyFunctions=main";
        lab.carolfi(&format!("run -i 30 {keys} {key} -- ./detours")).exits(0).says("checkpoints: on");
        let runs = lab.runs("logs");
        // A stop may also fall just before or after the loop.
        assert_rate(outcome, count(&runs, "outcome", outcome), 30, 0.99..=1.0);
        assert_eq!(count(&runs, "shortcut", "converged") > 0, outcome == "masked", "{runs:?}");
    }
}
