//! The native engine's stops and traps leave no trace in the program. Each gold is the output of an untraced run.

use crate::support::{Lab, Ran};

const COMPILER: &str = "cc -g -O0 -pthread";

/// Asserts that every run is masked, and gives what the campaign printed.
#[track_caller]
fn assert_unseen(lab: &Lab, logs: &str, runs: usize, keys: &str, command: &str) -> Ran {
    let untraced = Ran::of(lab.command("sh").args(["-c", command])).exits(0);
    lab.write("gold", untraced.stdout);
    let keys = format!("goldFile=gold maxWaitTime=30 {keys}");
    let keys: String = keys.split_whitespace().map(|key| format!(" --set {key}")).collect();
    let ran = lab.carolfi(&format!("run -i {runs} --logs {logs}{keys} -- {command}")).exits(0);
    let outcomes: Vec<_> = lab.runs(logs).iter().map(|run| run["outcome"].clone()).collect();
    assert_eq!(outcomes, vec!["masked"; runs], "{keys}");
    ran
}

/// The stops come more often than any wait's limit, so a limit that started anew at each would never be reached.
#[track_caller]
fn assert_calls_are_whole(mode: &str, expected: &[&str]) {
    let lab = Lab::with(COMPILER, "stops/broken_off.c");
    assert_unseen(
        &lab,
        "halts",
        2,
        "onlyVariables=unused shortcuts=off injectAt=tick",
        &format!("./broken_off {mode}"),
    );
    assert_unseen(&lab, "signals", 4, "onlyVariables=unused shortcuts=off", &format!("./broken_off {mode} ignored"));
    let gold = lab.read("gold");
    assert!(expected.iter().all(|line| gold.contains(line)) && !gold.contains("early"), "{gold}");
}

#[test]
fn a_wait_times_out_through_halts_timers_and_ignored_signals() {
    assert_calls_are_whole("waits", &["MILLISECONDS): 0 0", "readv(end, &byte, 1): -1 11", "room): -1 115"]);
}

#[test]
fn a_transfer_is_finished_through_halts_timers_and_ignored_signals() {
    assert_calls_are_whole("transfers", &["2 * SIZE): 524288 0\nsame: 1", "NULL): 4 0", "MSG_WAITALL): 10 0"]);
}

#[test]
fn the_programs_own_signals_end_just_the_calls_that_they_would() {
    assert_calls_are_whole("signals", &["within the wait: 0", "-1): -1 4", "SIZE): 65536 0", "child: 4"]);
}

#[test]
fn breakpoints_steps_and_timers_keep_the_mask_and_the_handler_of_sigtrap() {
    let lab = Lab::with(COMPILER, "stops/own_traps.c");
    assert_unseen(&lab, "hits", 8, "onlyVariables=pad injectAt=work", "./own_traps raise");
    assert_unseen(&lab, "times", 24, "onlyVariables=pad", "./own_traps raise");
    assert!(lab.read("gold").contains("pending: handled, blocked 1, pending 1, delivered 0"));
}

#[test]
fn a_watchpoint_keeps_them_while_the_program_changes_them() {
    let lab = Lab::with(COMPILER, "stops/own_traps.c");
    // An audited run goes on to its end, and so shows what a proof would hide.
    let keys = "onlyVariables=pad onlyFunctions=work shortcuts=audit";
    assert_unseen(&lab, "audit", 16, keys, "./own_traps").says("early verdicts: audited").says("disagreements: 0");
}

#[test]
fn each_pass_counts_once_among_signals_and_other_threads() {
    let lab = Lab::with(COMPILER, "stops/passes.c");
    assert_unseen(&lab, "last", 2, "onlyVariables=unused injectAt=place injectHit=400", "./passes");
    let beyond = "--set onlyVariables=unused --set injectAt=place --set injectHit=401";
    lab.carolfi(&format!("run -i 1 --logs beyond {beyond} -- ./passes")).exits(2).says("400");
}

#[test]
fn a_step_leaves_no_flag_in_memory() {
    let lab = Lab::with(COMPILER, "stops/instructions.c");
    assert_unseen(&lab, "logs", 2, "onlyVariables=unused injectAt=save_flags injectHit=3", "./instructions");
}

#[test]
fn a_place_that_no_run_can_be_halted_at_or_taken_past_is_refused() {
    let lab = Lab::with(COMPILER, "stops/instructions.c");
    for (place, why) in [("enter_kernel", "the instruction of a system call"), ("in_child", "a child of vfork")] {
        lab.carolfi(&format!("run -i 1 --set injectAt={place} -- ./instructions")).exits(2).says(why);
    }
}
