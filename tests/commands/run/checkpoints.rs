//! A checkpoint acts as its leader would, or the leader takes the fault.

use serde_json::Value;

use crate::support::Lab;

fn with(program: &str) -> Lab {
    Lab::with("cc -g -O0 -pthread", &format!("checkpoints/{program}.c"))
}

#[track_caller]
fn assert_all(runs: &[Value], outcome: &str, origin: &str) {
    assert!(runs.len() >= 8 && runs.iter().all(|run| run["outcome"] == outcome && run["origin"] == origin), "{runs:?}");
}

#[test]
fn a_checkpoint_has_its_leaders_ids_counters_and_files() {
    let lab = with("inherited");
    lab.write("gold", "counters 1\nids 1 1 1 0\nfile 1 1\nextended 1 1\njoined 1, thread id 1\n");
    let keys = "--set onlyVariables=pad --set injectAt=work --set goldFile=gold --set outputFile=-";
    lab.carolfi_confined(&format!("run -i 30 {keys} -- ./inherited")).exits(0).says("checkpoints: on");
    assert_all(&lab.runs("logs"), "masked", "checkpoint");
}

fn the_leader_takes_the_fault(how: &str) {
    let lab = with("detour");
    let keys = "--set onlyVariables=detour --set injectAt=work --set sharedFiles=token";
    lab.carolfi(&format!("run -i 20 -j 1 {keys} -- ./detour {how}")).exits(0).says("checkpoints: on");
    assert_all(&lab.runs("logs"), "masked", "leader");
}

#[test]
fn the_leader_takes_a_fault_that_leads_to_its_entry_in_proc() {
    the_leader_takes_the_fault("proc");
}

#[test]
fn the_leader_takes_a_fault_that_leads_to_a_handler_or_a_child() {
    the_leader_takes_the_fault("signal");
    the_leader_takes_the_fault("child");
}

#[test]
fn the_leader_takes_a_fault_that_leads_to_a_shared_file_or_an_abandoned_mutex() {
    the_leader_takes_the_fault("shared");
    the_leader_takes_the_fault("robust");
}

#[test]
fn the_leader_takes_a_fault_that_leads_to_the_status_of_a_changed_file_that_is_mapped() {
    the_leader_takes_the_fault("mapped");
}

#[test]
fn check_names_the_hazard() {
    let lab = with("holds");
    for (how, why) in [
        ("timer", "has a timer running"),
        ("socket", "has socket:["),
        ("shared", "has a shared mapping"),
        ("mapped", "maps a file that it has made or changed"),
        ("zombie", "has child processes"),
        ("pending", "has a signal pending"),
        ("nap", "has a thread in a wait with a time limit"),
        ("paced", "read its clock"),
        ("ids", "asks very often"),
        ("listing", "lists a folder that it has changed"),
        ("status", "uses /proc/self/status"),
    ] {
        lab.carolfi(&format!("check -- ./holds {how}")).exits(0).says(&format!("checkpoints: off (the program {why}"));
    }
}

#[test]
fn a_program_that_keeps_making_unlisted_calls_is_not_stopped_for_them_and_gets_no_checkpoints() {
    let lab = with("holds");
    let ran = lab.carolfi("run -i 8 --set onlyVariables=pad -- ./holds locks").exits(0);
    ran.says("checkpoints: off (the program makes a call to mlock").says("early verdicts: on");
    assert!(lab.runs("logs").iter().all(|run| run["outcome"] == "masked" && run["origin"] == "start"));
}

/// Needs Linux 6.7.
#[test]
fn terabytes_of_reserved_memory_leave_checkpoints_on() {
    let lab = with("large");
    lab.carolfi("run -i 30 --set onlyVariables=pad --set onlyFunctions=main -- ./large 1 40000000")
        .exits(0)
        .says("checkpoints: on");
    assert_all(&lab.runs("logs"), "masked", "checkpoint");
}

#[test]
#[ignore = "takes 4 GiB and half a minute"]
fn checkpoints_work_with_a_gibibyte_resident() {
    let lab = with("large");
    let arguments = "run -i 8 --set onlyVariables=pad --set onlyFunctions=main -- ./large 1024 1500000000";
    lab.carolfi(arguments).exits(0).says("checkpoints: on");
    assert_all(&lab.runs("logs"), "masked", "checkpoint");
}

#[test]
fn an_audit_pairs_every_checkpoint_that_fails() {
    let lab = Lab::with("cc -g -O0", "stateful.c");
    let keys = "--set onlyVariables=total --set onlyFunctions=work --set bits=62 --set shortcuts=audit";
    lab.carolfi(&format!("run -i 30 {keys} -- ./stateful plain")).exits(0).says("checkpoints: on");
    let runs = lab.runs("logs");
    assert_all(&runs, "sdc", "checkpoint");
    assert!(runs.iter().all(|run| run["paired"] == true), "{runs:?}");
}
