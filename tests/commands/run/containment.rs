//! A corrupted program, or a script, can neither run away nor touch what is not its own.

use std::{fs, time::Duration};

use nix::sys::signal::Signal;

use crate::support::{Background, Lab, wait_until};

const TRIGGER: &str = "--set onlyVariables=trigger --set onlyFunctions=work";

fn unruly() -> Lab {
    Lab::with("cc -g -O0 -pthread", "unruly.c")
}

/// Every run has this outcome, and a reason with these words.
#[track_caller]
fn assert_ends(lab: &Lab, arguments: &str, outcome: &str, reason: &str) {
    lab.carolfi(&format!("run -i 2 {TRIGGER} {arguments}")).exits(0);
    let runs = lab.runs("logs");
    assert_eq!(runs.len(), 2);
    for run in runs {
        assert!(run["outcome"] == outcome && run["reason"].as_str().unwrap_or_default().contains(reason), "{run}");
    }
}

fn is_running(id: &str) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains("(unruly)") && !stat.contains(") Z"))
}

#[test]
fn endless_output_is_a_hang() {
    assert_ends(&unruly(), "--set maxWaitTime=60 -- ./unruly print", "hang", "wrote more than");
}

#[test]
fn eight_megabytes_of_output_are_no_hang() {
    assert_ends(&unruly(), "--set shortcuts=off -- ./unruly verbose", "masked", "");
}

#[test]
fn endless_allocation_is_a_crash() {
    assert_ends(&unruly(), "--set maxWaitTime=60 -- ./unruly eat", "crash", "more memory than");
}

#[test]
fn endless_forking_is_a_crash() {
    assert_ends(&unruly(), "--set maxWaitTime=60 -- ./unruly multiply", "crash", "threads and processes");
}

#[test]
fn a_program_that_stops_itself_is_a_hang() {
    assert_ends(&unruly(), "-- ./unruly stop", "hang", "deadline");
}

#[test]
fn a_deadlock_is_a_hang_long_before_the_deadline() {
    let lab = unruly();
    assert_ends(&lab, "--set maxWaitTime=3600 -- ./unruly deadlock", "hang", "every thread waits");
    assert_eq!(lab.runs("logs")[0]["shortcut"], "deadlock");
}

#[test]
fn a_kill_by_the_programs_own_cpu_limit_is_a_crash() {
    let lab = unruly();
    assert_ends(&lab, "--set maxWaitTime=3600 -- ./unruly limit", "crash", "");
    assert_eq!(lab.runs("logs")[0]["signal"], "SIGKILL");
}

#[test]
fn a_thread_that_sleeps_after_main_has_ended_is_a_hang() {
    assert_ends(&unruly(), "--set compare=none -- ./unruly orphan", "hang", "deadline");
}

#[test]
fn a_stop_does_not_cut_a_write_short() {
    assert_ends(&unruly(), "--set compare=none -- ./unruly pipe", "masked", "");
}

#[test]
fn calls_that_fail_or_overwrite_leave_files_as_they_would_be() {
    let lab = unruly();
    fs::create_dir(lab.path("data")).unwrap();
    lab.write("data/input", "kept\n").write("gold", "done\nkept\nran\nkept\n").write("tool", "");
    fs::set_permissions(lab.path("tool"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let steps = "./unruly none; rmdir data; (set -C; : > data/input); cat data/input; echo echo ran > tool; ./tool; \
                 mv tool data; cat data/input; exec 3< data/input; echo changed > /dev/fd/3";
    lab.write("steps", steps).carolfi("check --set goldFile=gold -- sh steps").exits(0);
    assert_eq!(lab.read("data/input"), "kept\n");
}

#[test]
fn a_daemon_ends_with_its_run() {
    let lab = unruly();
    assert_ends(&lab, "--set sharedFiles=ids --set maxWaitTime=60 -- ./unruly daemon ids", "masked", "");
    wait_until("the program is gone", || !lab.read("ids").lines().any(is_running));
}

#[test]
fn no_process_outlives_carolfi() {
    for (signal, status) in [(Signal::SIGINT, Some(130)), (Signal::SIGKILL, None)] {
        let lab = unruly();
        let arguments =
            format!("run -i 2 {TRIGGER} --set sharedFiles=ids --set maxWaitTime=3600 -- ./unruly linger ids");
        let carolfi = Background::start(lab.write("ids", "").carolfi_command(&arguments).env("TMPDIR", lab.path("")));
        wait_until("the program runs", || lab.read("ids").lines().any(is_running));
        assert_eq!(carolfi.end_with(signal), status);
        wait_until("the program is gone", || !lab.read("ids").lines().any(is_running));
    }
}

#[test]
fn the_gold_cannot_be_damaged() {
    let lab = unruly();
    assert_ends(lab.write("gold", "done\n"), "--set goldFile=gold -- ./unruly clobber gold", "masked", "");
    assert_eq!(lab.read("gold"), "done\n");
}

#[test]
fn signals_do_not_leave_the_run() {
    let lab = unruly();
    let mut bystander = carolfi::child::Child::spawn(lab.command("sleep").arg("600")).unwrap();
    assert_ends(&lab, &format!("-- ./unruly kill {}", bystander.pid()), "masked", "");
    assert_eq!(bystander.wait(Some(Duration::ZERO)).unwrap(), None);
}

#[test]
fn scripts_work_on_their_own_runs_files() {
    let lab = Lab::new();
    fs::create_dir(lab.path("results")).unwrap();
    lab.build("cc -g -O0", "oracle.c").write("results/stale", "").write("out", "left over").write("notes", "old\n");
    std::os::unix::fs::symlink("notes", lab.path("link")).unwrap();
    lab.write(
        "oracle.conf",
        "[scripts]\ncommand = ./oracle 1000000 results/raw.1\noutputFile = out\ngoldFile = gold\n\
         onlyVariables = kept, skip\nonlyFunctions = work\n\
         preExecScript = rm -r results && mkdir results && echo new > link && echo ran >> tally\n\
         posExecScript = cd results && cat raw.* > ../tmp && ls . >> ../tmp && cat ../notes >> ../tmp && mv ../tmp ../out\n",
    );
    lab.write("gold", "kept 0123456789abcdef\nstamp -1\nscratch 7\nraw.1\nnew\n");
    fs::set_permissions(lab.path("results"), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    fs::set_permissions(lab.path("notes"), std::os::unix::fs::PermissionsExt::from_mode(0o666)).unwrap();
    lab.carolfi_confined("-c oracle.conf -i 12 -j 2 --seed 1").exits(0);
    for run in lab.runs("logs") {
        assert_eq!(run["outcome"], if run["variable"] == "kept" { "sdc" } else { "no-output" }, "{run}");
    }
    assert!(!lab.path("tally").exists());
    assert_eq!([lab.read("out"), lab.read("notes"), lab.read("results/stale")], ["left over", "old\n", ""]);
}
