//! Checkpoints and early verdicts change what a run costs, never its outcome.

use crate::support::{Lab, chance::assert_rate};

fn stateful() -> Lab {
    let lab = Lab::new();
    lab.build("cc -g -O0 -pthread", "stateful.c")
        .write("input", "the quick brown fox jumps over the lazy dog, twice over\n");
    lab
}

fn readers_give_their_known_outcomes(command: &str) {
    let lab = Lab::new();
    let variables = "onlyVariables = by_*, half_stored, stored, unread\ninjectAt = work\nbits = 32-63\n";
    lab.build("cc -g -O0 -pthread", "readers.c").write("a.conf", format!("[a]\ncommand = {command}\n{variables}"));
    lab.carolfi("-c a.conf -i 40 -j 1 --seed 1").exits(0).says("early verdicts: on");
    for run in lab.runs("logs") {
        let (outcome, shortcut) = match run["variable"].as_str().unwrap() {
            "stored" => ("masked", Some("overwritten")),
            "unread" => ("masked", Some("never-read")),
            _ => ("sdc", None),
        };
        assert!(run["outcome"] == outcome && [shortcut, None].contains(&run["shortcut"].as_str()), "{run}");
    }
    for shortcut in ["overwritten", "never-read"] {
        assert!(lab.runs("logs").iter().any(|run| run["shortcut"] == shortcut), "{shortcut}");
    }
}

#[test]
fn reads_by_the_kernel_and_partial_stores_are_no_proof() {
    readers_give_their_known_outcomes("./readers");
}

#[test]
fn reads_by_another_thread_are_no_proof() {
    readers_give_their_known_outcomes("./readers threaded");
}

#[test]
fn a_use_that_no_watchpoint_shows_is_no_proof() {
    let uses = [("divide", "divisor"), ("execute", "code"), ("allow-and-execute", "code"), ("jump", "destination")];
    for (how, variable) in uses {
        let lab = Lab::with("cc -g -O0", "unseen_reads.c");
        let fault = format!("--set onlyVariables={variable} --set onlyFunctions=work --set bits=4");
        lab.carolfi(&format!("run -i 3 {fault} -- ./unseen_reads {how}")).exits(0).says("early verdicts: on");
        let outcomes: Vec<_> = lab.runs("logs").iter().map(|run| run["outcome"].clone()).collect();
        assert_eq!(outcomes, ["sdc"; 3], "{how}");
    }
}

#[test]
fn a_read_through_proc_is_no_proof() {
    for when in ["early", "late"] {
        let lab = Lab::with("cc -g -O0", "checkpoints/kernel_reads.c");
        lab.carolfi(&format!("run -i 8 --set onlyVariables=hidden --set injectAt=work -- ./kernel_reads {when}"))
            .exits(0);
        let runs = lab.runs("logs");
        assert!(runs.iter().all(|run| run["outcome"] == "sdc" && run["audit_shortcut"].is_null()), "{runs:?}");
    }
}

#[test]
fn a_register_that_is_read_and_leaves_no_trace_has_converged() {
    for (bits, outcome) in [("1-63", "masked"), ("0", "sdc")] {
        let lab = Lab::with("cc -g -O0", "checkpoints/converges.c");
        let keys =
            format!("--set faultSite=register --set onlyRegisters=r12 --set onlyFunctions=main --set bits={bits}");
        lab.carolfi(&format!("run -i 30 {keys} --set shortcuts=audit -- ./converges")).exits(0).says("checkpoints: on");
        let runs = lab.runs("logs");
        let count = |field: &str, value: &str| runs.iter().filter(|run| run[field] == value).count();
        // A stop may also fall just before or after the loop.
        assert_rate(outcome, count("outcome", outcome), 30, 0.99..=1.0);
        assert_eq!(count("shortcut", "converged") > 0, outcome == "masked", "{runs:?}");
    }
}

fn outcomes_with_checkpoints(program: &str, variable: &str, runs: usize) -> Vec<serde_json::Value> {
    let lab = Lab::with("cc -g -O0", &format!("defaults/{program}.c"));
    let arguments = format!("run -i {runs} -j 1 --set onlyVariables={variable} -- ./{program}");
    lab.carolfi(&arguments).exits(0).says("checkpoints: on").says("early verdicts: on");
    let runs = lab.runs("logs");
    assert!(runs.iter().any(|run| run["origin"] == "checkpoint") && runs.iter().all(|run| run["origin"] != "start"));
    runs.iter().map(|run| run["outcome"].clone()).collect()
}

/// The chances of an SDC are about 7/16 and 1/2.
#[test]
fn one_runs_watch_settles_no_other_run() {
    for (program, variable) in [("rewritten", "word"), ("coin", "table")] {
        let outcomes = outcomes_with_checkpoints(program, variable, 80);
        let count = |outcome: &str| outcomes.iter().filter(|seen| *seen == outcome).count();
        assert_rate(program, count("sdc"), 80, 0.33..=0.6);
        assert_eq!(count("sdc") + count("masked"), 80);
    }
}

#[test]
fn zero_on_zero_is_masked_at_once() {
    let lab = stateful();
    lab.carolfi("run -i 3 --set onlyVariables=seen --set faultModel=zero -- ./stateful plain").exits(0);
    assert!(lab.runs("logs").iter().all(|run| run["shortcut"] == "unchanged" && run["before"] == run["after"]));
}

#[test]
fn copies_keep_their_threads_and_files() {
    for how in ["files", "threads"] {
        let lab = stateful();
        lab.write("a.conf", format!("[a]\ncommand = ./stateful {how} < input\nonlyVariables = seen\n"));
        let ran = lab.carolfi_confined("-c a.conf -i 30").exits(0).says("checkpoints: on");
        assert!(lab.runs("logs").iter().all(|run| run["outcome"] == "masked"), "{}", ran.stdout);
    }
}

#[test]
fn a_copy_that_signals_itself_by_an_old_id_or_its_group_hits_only_itself() {
    let lab = stateful();
    for how in ["signal", "group"] {
        lab.carolfi(&format!("run -i 30 --set onlyVariables=seen --set onlyFunctions=work -- ./stateful {how}"))
            .exits(0)
            .says("checkpoints: on");
    }
    assert!(lab.runs("logs").iter().all(|run| run["signal"] == "SIGTERM" && run["origin"] == "checkpoint"));
}

#[test]
fn a_time_limit_of_the_programs_own_turns_checkpoints_off() {
    let ran = stateful().carolfi("check -i 500 --set maxWaitTime=100 -- ./stateful clock").exits(0);
    ran.says("checkpoints: off (the program goes by its clock");
}

#[test]
fn check_says_why_it_falls_back() {
    let lab = stateful();
    lab.carolfi("check -- ./stateful sleep").exits(0).says("checkpoints: off (the program sleeps for");
    lab.carolfi("check --set preExecScript=true -- ./stateful plain").exits(0).says("off (preExecScript must run");
}

#[test]
fn an_audit_finds_no_disagreement_at_any_site() {
    let lab = stateful();
    let mut audits = 0;
    for site in ["variable", "register", "operand", "memory"] {
        lab.carolfi(&format!(
            "run -i 40 --seed 2 --logs {site} --set shortcuts=audit --set faultSite={site} -- ./stateful plain"
        ))
        .exits(0);
        let runs = lab.runs(site);
        let audited: Vec<_> = runs.iter().filter(|run| run["audit_shortcut"].is_string()).collect();
        audits += audited.len();
        assert!(
            audited.iter().all(|run| run["audit_outcome"] == run["outcome"] && !run["exit_code"].is_null()),
            "{site}"
        );
    }
    // Most faults in registers and in memory are never read.
    assert_rate("audits", audits, 160, 0.25..=1.0);
}
