//! `carolfi iofault` on writers whose verdicts are known.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Lab, Ran, project,
    storage::{SAVE, SAVED, arguments, explore},
};

const SETUP: &str = "echo version 0 > state";
const CHECK: &str = "grep -qx 'version 1' state || { ! grep -q saved && grep -qx 'version 0' state; }";

fn writers() -> Lab {
    Lab::with("cc -g -pthread", "iofault_writers.c")
}

fn run(lab: &Lab, options: &str, flaw: &str) -> Ran {
    let commands = shell_words::join(["--setup", SETUP, "--check", CHECK, "--", "./iofault_writers", flaw]);
    lab.carolfi(&format!("iofault --out . --format json {options} {commands}"))
}

fn only_cause(ran: Ran) -> Value {
    let found = ran.exits(1).json();
    let [cause] = &found["failures"].as_array().unwrap()[..] else { panic!("{found:#}") };
    assert_eq!(cause["runs"], found["broken"]);
    cause.clone()
}

#[test]
fn careful_writers_are_safe() {
    let lab = writers();
    for way in [
        "careful",
        "counts-writev",
        "rewrites-after-fsync",
        "trusts-close",
        "syncs-after-close",
        "stores-again",
        "in-a-thread",
    ] {
        let found = run(&lab, "", way).exits(0).json();
        assert!(found["runs"].as_u64().unwrap() >= 12 && found["capped"] == false, "{way}: {found:#}");
    }
    // Three for the creation and the rename, four for the write, two for the close, and one for the rest.
    assert_eq!(run(&lab, "", "careful").json()["runs"], 15);
}

#[test]
fn each_flaw_is_one_cause_that_only_its_errors_show() {
    let lab = writers();
    for (flaw, call, errors, others) in [
        ("ignores-short-write", "write", json!(["short"]), "eio,enospc,fsync"),
        ("ignores-short-writev", "writev", json!(["short"]), "eio"),
        ("ignores-close", "close", json!(["eio", "enospc"]), "short,fsync"),
        ("ignores-fsync", "fsync", json!(["fsync"]), "'EIO, short'"),
        ("retries-fsync", "fsync", json!(["fsync"]), "enospc"),
        ("ignores-msync", "msync", json!(["fsync"]), "eio"),
        ("ignores-rename", "rename", json!(["eio", "enospc"]), "fsync"),
    ] {
        let cause = only_cause(run(&lab, "", flaw));
        assert_eq!([&cause["call"], &cause["errors"], &cause["promise"]], [&json!(call), &errors, &json!("saved")]);
        run(&lab, &format!("--errors {others}"), flaw).exits(0);
    }
}

#[test]
fn a_cause_has_its_source_line_and_keeps_its_state() {
    let lab = writers();
    let source = fs::read_to_string(project("tests/programs/iofault_writers.c")).unwrap();
    for (flaw, function, mark, left) in [
        ("ignores-short-write", "fill", "the short write", "versi"),
        ("retries-fsync", "save", "the retry", "\0\0\0\0\0\0\0\0\0\0"),
    ] {
        let cause = only_cause(run(&lab, "", flaw));
        let line = source.lines().position(|line| line.contains(mark)).unwrap() + 1;
        assert_eq!(cause["source"][0], format!("{function} (iofault_writers.c:{line})"));
        assert_eq!(lab.read(&format!("{}/state", cause["folder"].as_str().unwrap())), left);
    }
}

#[test]
fn a_workload_that_dies_of_a_signal_is_broken_even_behind_a_shell() {
    let lab = writers();
    run(&lab, "--errors fsync", "aborts").exits(1).says("was killed by SIGABRT").says("cannot save");
    let script = "$CAROLFI_CWD/iofault_writers aborts || exit 1";
    explore(&lab, "iofault --errors fsync", SETUP, CHECK, script).exits(1).says("died of SIGABRT");
}

#[test]
fn a_workload_that_waits_for_room_hangs_only_if_the_disk_stays_full() {
    let cause = only_cause(run(&writers(), "--errors enospc", "waits-for-room"));
    assert_eq!([&cause["symptom"], &cause["runs"]], [&json!("hang"), &json!(1)]);
    assert_eq!(cause["fault"], "fails with ENOSPC, and the disk stays full");
}

#[test]
fn a_failed_read_can_lose_what_the_setup_saved() {
    let script = "cat state > new || :; echo more >> new; sync new; mv new state; echo saved";
    let ran = explore(&Lab::new(), "iofault --errors eio", SETUP, "grep -q version state", script);
    ran.exits(1).says("on state fails with EIO");
}

#[test]
fn a_workload_that_stops_is_blamed_for_what_it_left() {
    explore(&Lab::new(), "iofault", SETUP, CHECK, "echo version 1 > state; echo saved")
        .exits(1)
        .says("nothing further");
}

#[test]
fn what_a_careful_script_does_around_its_save_is_not_blamed() {
    let lab = Lab::new();
    // The failed `close` of `touch` has nothing to lose, and each run finds nothing beside its root.
    let script = "mkdir ../lock; echo v1 > state; echo saved; touch state";
    explore(&lab, "iofault", "", SAVED, script).exits(0).says("SAFE");
    let script = "(while kill -0 $$; do sleep 0.01; done; rm -f new) & echo a > new";
    explore(&lab, "iofault --errors enospc", "", "[ ! -e new ]", script).exits(0);
}

#[test]
fn sqlite_is_not_broken() {
    let lab = Lab::new();
    let check = r#"promised=$(wc -l)
                   set -- $(sqlite3 db 'PRAGMA integrity_check; SELECT count(*) FROM t' 2>&1)
                   [ "$1" = ok ] && [ "$2" -ge $promised ]"#;
    let script = "exec sqlite3 -bail db 'INSERT INTO t VALUES (1)' '.print 1' 'INSERT INTO t VALUES (2)' '.print 2'";
    for journal in ["DELETE", "WAL"] {
        let setup = format!("sqlite3 db 'PRAGMA journal_mode={journal}; CREATE TABLE t(x)'");
        let found = explore(&lab, "iofault --format json", &setup, check, script).exits(0).json();
        assert!(found["runs"].as_u64().unwrap() > 50 && found["capped"] == false, "{found:#}");
    }
}

#[test]
fn a_capped_search_says_so_and_still_tries_a_rare_call() {
    let lab = Lab::new();
    let script = "for i in $(seq 200); do echo $i >> log; [ $i != 117 ] || echo v1 > state || :; done; echo saved";
    explore(&lab, "iofault --errors eio --max-runs 8", "", SAVED, script).exits(1).says("was capped");
    let careful = format!("{SAVE}; echo saved");
    let ran = lab.carolfi_confined(&arguments("iofault --max-runs 3", "", SAVED, &careful));
    ran.exits(0).says("NONE FOUND: none of the 3 runs");
}

#[test]
fn faults_that_no_run_came_to_are_no_pass() {
    let lab = Lab::new();
    let first = "mkdir $CAROLFI_CWD/ran 2> /dev/null";
    let run = |script: String| explore(&lab, "iofault --errors fsync", "", "true", &script);
    run(format!(": > f; ! {first} || sync f")).exits(2).says("did not make the calls of the first");
    fs::remove_dir(lab.path("ran")).unwrap();
    run(format!(": > f; sync f; ! {first} || sync f")).exits(0).says("NONE FOUND").says("1 fault could not be tried");
}

#[test]
fn mistakes_are_errors_that_name_their_cause() {
    let lab = Lab::new();
    let fails = |command, check, script| explore(&lab, command, "", check, script).exits(2);
    fails("iofault", "echo never content; false", "mkdir a").says("with no fault").says("never content");
    fails("iofault", "true", "mkdir a; echo oops >&2; exit 3").says("exited with status 3").says("oops");
    fails("iofault --errors short", "true", "mkdir a").says("none of the workload's file calls can fail");
    fails("iofault --errors eio,flood", "true", "mkdir a").says("eio, enospc, short and fsync");
    fails("iofault", " ", "mkdir a").says("--check is empty");
}
