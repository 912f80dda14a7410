//! The golden trace settles a fault only if nothing goes on to read it. Under `shortcuts = audit`, a wrong proof fails the campaign.

use serde_json::Value;

use super::reach::{campaign, text};
use crate::support::{Lab, Ran, chance::assert_rate};

const KEYS: &str = "shortcuts=audit onlyFunctions=spin";

fn rounds() -> Lab {
    Lab::with("cc -g -O0", "trace/rounds.c")
}

fn note(lab: &Lab, command: &str) -> String {
    let said = lab.carolfi(&format!("check --set shortcuts=audit -- {command}")).exits(0);
    let all = said.stdout + &said.stderr;
    all.lines().find_map(|line| Some(line.split_once("golden trace: ")?.1.to_owned())).expect(&all)
}

/// A watch, or the end of the run, may settle a fault in one of the last rounds first.
#[track_caller]
fn assert_settled(runs: &[Value], shortcut: &str) {
    assert!(runs.iter().all(|run| run["outcome"] == "masked"), "{runs:#?}");
    assert_rate(shortcut, runs.iter().filter(|run| run["shortcut"] == shortcut).count(), runs.len(), 0.75..=1.0);
}

#[track_caller]
fn assert_unproved_sdcs(runs: &[Value]) {
    assert!(runs.iter().all(|run| run["outcome"] == "sdc" && run["audit_shortcut"].is_null()), "{runs:#?}");
}

fn assert_live(lab: &Lab, variables: &[&str]) {
    for variable in variables {
        let keys = format!("{KEYS} onlyVariables=live_{variable}");
        assert_unproved_sdcs(&campaign(lab, "ptrace", 3, &keys, "./rounds"));
    }
}

#[test]
fn a_value_that_is_not_read_again_is_pruned() {
    let keys = format!("{KEYS} onlyVariables=dead_early,dead_rewritten");
    assert_settled(&campaign(&rounds(), "ptrace", 16, &keys, "./rounds"), "pruned");
}

#[test]
fn a_value_that_is_read_and_leaves_no_trace_rejoins() {
    let keys = format!("{KEYS} onlyVariables=dead_ignored");
    assert_settled(&campaign(&rounds(), "ptrace", 16, &keys, "./rounds"), "rejoined");
}

#[test]
fn each_byte_has_its_own_fate() {
    let lab = rounds();
    let with = |keys: &str| campaign(&lab, "ptrace", 16, &format!("{KEYS} {keys}"), "./rounds");
    assert_settled(&with("onlyVariables=live_beside_store bits=0-7"), "pruned");
    assert_unproved_sdcs(&with("onlyVariables=live_beside_store bits=8-15"));
}

#[test]
fn no_way_to_read_a_value_is_missed() {
    let lab = rounds();
    assert!(note(&lab, "./rounds").starts_with("on"));
    assert_live(&lab, &["at_end", "by_kernel", "by_string", "by_vector", "beside_mask", "in_thread"]);
}

#[test]
fn a_trace_that_only_the_kernel_keeps_is_seen() {
    assert_live(&rounds(), &["skips_write", "changes_write", "moves_offset"]);
}

#[test]
fn what_a_call_has_left_in_the_kernel_is_not_missed() {
    let lab = Lab::with("cc -g -O0", "trace/later.c");
    assert!(note(&lab, "./later limit").starts_with("on"));
    for (how, outcome) in [("limit", "sdc"), ("duplicate", "sdc"), ("timer", "crash")] {
        let keys = "shortcuts=audit onlyFunctions=early onlyVariables=gate preExecScript=true";
        let runs = campaign(&lab, "ptrace", 3, keys, &format!("./later {how}"));
        assert!(runs.iter().all(|run| run["outcome"] == outcome && run["audit_shortcut"].is_null()), "{runs:#?}");
    }
}

#[test]
fn a_program_that_is_linked_statically_at_a_low_address_has_a_trace() {
    assert!(note(&Lab::with("cc -g -O0 -static", "trace/rounds.c"), "./rounds large").starts_with("on"));
}

#[test]
fn a_saved_register_is_dead_unless_its_copy_is_read() {
    let lab = rounds();
    for command in ["./rounds", "./rounds slots"] {
        let with = |runs, name: &str| {
            campaign(&lab, "ptrace", runs, &format!("{KEYS} faultSite=register onlyRegisters={name}"), command)
        };
        assert_settled(&with(16, "r12"), "pruned");
        assert_unproved_sdcs(&[with(3, "r13"), with(3, "r14")].concat());
    }
}

#[test]
fn a_program_that_takes_input_at_its_end_has_no_trace() {
    let lab = rounds();
    for how in ["counter", "clock", "core", "status"] {
        let note = note(&lab, &format!("./rounds {how}"));
        assert!(note.starts_with("off") && (note.contains("its end") || note.contains("takes input")), "{how}: {note}");
    }
}

/// Whichever way the trace's own coin fell, it says nothing of the runs whose coin fell the other way.
#[test]
fn a_coin_that_was_tossed_at_the_start_keeps_its_odds() {
    let lab = rounds();
    for how in ["random", "early-random", "early-clock", "early-counter"] {
        // With a script there are no checkpoints, and so each run has a coin of its own.
        let keys = format!("{KEYS} onlyVariables=table preExecScript=true");
        let runs = campaign(&lab, "ptrace", 40, &keys, &format!("./rounds {how}"));
        assert!(runs.iter().all(|run| run["audit_outcome"].is_null() || run["audit_outcome"] == run["outcome"]));
        assert_rate(how, runs.iter().filter(|run| text(run, "outcome") == "sdc").count(), runs.len(), 0.45..=0.5);
    }
}

#[test]
fn a_short_campaign_does_without() {
    rounds().carolfi("check -i 50 -- ./rounds").exits(0).says("golden trace: off (the campaign is too short");
}

#[test]
fn a_hang_is_ended_only_if_its_state_repeats() {
    let lab = Lab::with("cc -g -O0", "trace/loops.c");
    let keys = "onlyFunctions=spin onlyVariables=gate maxWaitTime=20";
    for how in ["stuck", "cycle"] {
        let runs = campaign(&lab, "ptrace", 2, keys, &format!("./loops {how}"));
        assert!(runs.iter().all(|run| run["outcome"] == "hang" && run["shortcut"] == "repeating"), "{runs:#?}");
    }
    for how in ["memory", "vector", "clock", "counter"] {
        let runs = campaign(&lab, "ptrace", 1, keys, &format!("./loops {how}"));
        assert!(runs[0]["outcome"] == "masked" && runs[0]["shortcut"].is_null(), "{runs:#?}");
    }
}

#[test]
fn a_loop_that_a_limit_will_end_is_no_hang() {
    let lab = Lab::with("cc -g -O0", "trace/loops.c");
    let carolfi = env!("CARGO_BIN_EXE_carolfi");
    let keys = "--set onlyFunctions=spin --set onlyVariables=gate --set maxWaitTime=60";
    let script = format!("ulimit -St 5; exec \"$0\" run -i 1 {keys} -- ./loops stuck");
    Ran::of(lab.command("sh").args(["-c", &script, carolfi])).exits(0);
    assert_eq!(lab.runs("logs")[0]["signal"], "SIGXCPU");
}

#[test]
fn a_record_has_the_processor_time_after_its_fault() {
    let lab = Lab::with("cc -g -O0", "trace/loops.c");
    for engine in ["ptrace", "gdb"] {
        let seconds = |how: &str| {
            let runs =
                campaign(&lab, engine, 1, "injectAt=spin onlyVariables=gate maxWaitTime=20", &format!("./loops {how}"));
            runs[0]["cpu_seconds"].as_f64().unwrap()
        };
        // 100,000,000 dependent subtractions take over 0.02 s on any processor.
        assert!((0.02..40.0).contains(&seconds("vector")), "{engine}");
    }
    let runs = campaign(&lab, "ptrace", 8, "onlyFunctions=spin onlyVariables=gate faultModel=zero", "./loops stuck");
    assert!(runs.iter().all(|run| (run["cpu_seconds"] == 0.0) == run["audit_shortcut"].is_null()), "{runs:#?}");
}
