//! The gdb engine's stops, which no program may notice, and what touches its runs from outside.

use std::fs;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::support::{Background, Lab, Ran, gdb::*, wait_until};

const SERVER: &str = "target extended-remote | gdbserver --multi -";

fn lab(program: &str) -> Lab {
    Lab::with("cc -g -O0 -w -pthread", &format!("gdb_stops/{program}.c"))
}

/// Faults in `unused`, against the output of a run without carolfi.
fn options(lab: &Lab, command: &str) -> String {
    lab.write("gold", Ran::of(lab.command("sh").args(["-c", command])).exits(0).stdout);
    "--engine gdb -j 1 --set goldFile=gold --set onlyVariables=unused --set maxWaitTime=30".to_owned()
}

#[track_caller]
fn assert_masked(runs: &[Value]) {
    assert!(!runs.is_empty() && runs.iter().all(|run| run["outcome"] == "masked"), "{runs:?}");
}

#[track_caller]
fn check_stops_in_another_thread(calls: &[&str]) {
    let lab = lab("calls");
    for call in calls {
        let options = options(&lab, &format!("./calls {call}"));
        assert_masked(&campaign(&lab, &format!("-i 2 {options} --set injectAt=probe -- ./calls {call}")));
    }
}

#[test]
fn a_stop_ends_no_wait_of_another_thread() {
    check_stops_in_another_thread(&["epoll", "socket", "signal"]);
}

#[test]
fn a_stop_cuts_no_transfer_short() {
    check_stops_in_another_thread(&["write", "writev", "sendmsg", "sendfile", "waitall"]);
}

#[test]
fn a_server_ends_no_wait_at_a_hit_that_is_passed_over_or_a_library_that_is_loaded() {
    let lab = lab("calls");
    let options = options(&lab, "./calls epoll");
    let init = format!("file calls; {SERVER}; set remote exec-file ./calls; set args epoll");
    lab.write("a.conf", format!("[s]\ngdbInitStrings = {init}\ninjectAt = probe\ninjectHit = 2\n"));
    assert_masked(&campaign(&lab, &format!("-c a.conf -i 1 {options}")));
}

#[test]
fn a_call_that_cannot_be_resumed_gives_no_verdict() {
    let lab = lab("calls");
    let options = options(&lab, "./calls sendmmsg");
    lab.carolfi(&format!("run -i 20 {options} --set injectAt=probe -- ./calls sendmmsg"))
        .exits(2)
        .says("broke off the program's call of sendmmsg")
        .says("use engine = ptrace");
    assert!(lab.runs("logs").iter().all(|run| run["outcome"] == "failed"));
}

#[test]
fn an_interrupt_or_an_ignored_signal_leaves_no_trace() {
    let lab = lab("alone");
    for mode in ["epoll", "child", "blocked"] {
        // Faults go only into the first process, so the child must be gone.
        let moments = if mode == "child" { "--set injectAt=main" } else { "" };
        let options = options(&lab, &format!("./alone {mode}"));
        assert_masked(&campaign(&lab, &format!("-i 3 {options} {moments} -- ./alone {mode}")));
    }
}

#[test]
fn a_breakpoint_that_changes_the_result_is_refused() {
    let refused = lab("alone").carolfi("run --engine gdb -i 1 --set injectAt=probe -- ./alone blocked");
    refused.exits(2).says("blocks or ignores SIGTRAP").says("use engine = ptrace");
}

#[test]
fn a_pass_counts_once_although_a_signal_arrives_there() {
    let lab = lab("alone");
    for mode in ["timer", "ignored", "handled"] {
        let keys = "--set injectAt=probe --set onlyVariables=passes --set maxWaitTime=30";
        for run in campaign(&lab, &format!("--engine gdb -i 3 {keys} -- ./alone {mode}")) {
            assert_eq!(Some(number(&run, "before") + 1), run["hit"].as_u64(), "{mode}: {run}");
        }
    }
}

/// Sends each signal to the process of that name in the middle of a faulty run, which would otherwise be masked.
fn check_trouble(name: &str, signals: &[Signal]) {
    let lab = lab("alone");
    let keys = "--set injectAt=probe --set onlyVariables=gate --set maxWaitTime=300";
    let command = format!("run --engine gdb -i 1 -j 1 {keys} -- ./alone gate");
    let mut carolfi = Background::start(&mut lab.carolfi_command(&command));
    let find = |wanted: &str| processes_in(&lab).into_iter().find(|(_, name)| name == wanted).map(|(pid, _)| pid);
    let sleeps = |pid: &i32| {
        let call = fs::read_to_string(format!("/proc/{pid}/syscall"));
        call.is_ok_and(|call| call.starts_with(&format!("{} ", libc::SYS_clock_nanosleep)))
    };
    for &signal in signals {
        wait_until("the faulty run waits", || find("alone").as_ref().is_some_and(sleeps));
        let touched = find("alone");
        kill(Pid::from_raw(find(name).unwrap()), signal).unwrap();
        wait_until("that run is over", || find("alone") != touched);
    }
    lab.write("open", "");
    assert_eq!(carolfi.code(), Some(0));
    assert_masked(&lab.runs("logs"));
}

#[test]
fn a_run_that_a_stranger_signals_is_made_again() {
    check_trouble("alone", &[Signal::SIGHUP, Signal::SIGINT, Signal::SIGCONT, Signal::SIGKILL, Signal::SIGKILL]);
}

#[test]
fn a_run_whose_gdb_is_stopped_or_ended_is_made_again() {
    check_trouble("gdb", &[Signal::SIGSTOP, Signal::SIGTERM, Signal::SIGKILL]);
}

#[test]
fn a_signal_that_a_fault_makes_the_program_raise_is_a_crash() {
    let lab = lab("alone");
    for (argument, signal) in [("", "SIGHUP"), ("kill", "SIGKILL")] {
        let keys = "--set injectAt=probe --set onlyVariables=gate";
        let run = &campaign(&lab, &format!("--engine gdb -i 1 {keys} -- ./alone suicide {argument}"))[0];
        assert_eq!((run["outcome"].as_str(), run["signal"].as_str()), (Some("crash"), Some(signal)), "{run}");
    }
}

#[test]
fn a_run_whose_script_a_stranger_ends_is_made_again() {
    let lab = lab("alone");
    // Only the script of the run with the fault waits.
    let wait = "while [ -e hold ] && [ -e logs/_records ]; do echo $$ > id; sleep 0.1; done";
    let keys = "injectAt = probe\nonlyVariables = unused\noutputFile = out\nsharedFiles = hold, id, logs";
    lab.write("a.conf", format!("[s]\ncommand = ./alone gate\n{keys}\nposExecScript = {wait}; echo 1 > out\n"));
    let mut carolfi =
        Background::start(&mut lab.write("hold", "").write("id", "").carolfi_command("-c a.conf -i 1 --engine gdb"));
    let mut script = None;
    wait_until("the script waits", || {
        script = lab.read("id").trim().parse().ok();
        script.is_some()
    });
    kill(Pid::from_raw(script.unwrap()), Signal::SIGKILL).unwrap();
    fs::remove_file(lab.path("hold")).unwrap();
    assert_eq!(carolfi.code(), Some(0));
    assert_masked(&lab.runs("logs"));
}

#[test]
fn a_script_that_always_kills_itself_is_no_trouble_from_outside() {
    let lab = lab("alone");
    let keys = "--set injectAt=probe --set onlyVariables=unused --set 'posExecScript=kill $$'";
    assert_masked(&campaign(&lab, &format!("--engine gdb -i 2 {keys} -- ./alone gate")));
    lab.carolfi("stats logs0").exits(0).says("posExecScript dies of a signal by a run's own doing");
}

#[test]
fn a_fault_in_an_argument_does_not_reach_a_transfer_that_has_begun() {
    let lab = lab("calls");
    let options = options(&lab, "./calls write").replace("onlyVariables=unused", "faultSite=register");
    // Each thread takes half of the faults, and neither reads this register again.
    let keys = "--set injectAt=probe --set injectHit=1 --set onlyRegisters=rdx --set bits=12";
    let runs = campaign(&lab, &format!("-i 6 {options} {keys} -- ./calls write"));
    assert_masked(&runs);
    assert!(runs.iter().any(|run| number(run, "before") == 1 << 20), "{runs:?}");
}

#[test]
fn an_old_gdb_is_refused_where_it_would_go_wrong() {
    let lab = Lab::with("cc -g -gdwarf-5", "gdb_stops/alone.c");
    let check = |version: &str| {
        // The real GDB, under another version's name.
        lab.script("old", &format!("gdb \"$@\" | sed -u 's/^~\"GNU gdb .*/~\"GNU gdb (GDB) {version}\"/'"));
        lab.carolfi("check --engine gdb --set gdbExecName=./old --set injectAt=probe -- ./alone gate")
    };
    check("7.12").exits(2).says("GDB 7.12 is too old");
    check("9.2").exits(2).says("GDB 9.2 misreads").says("-gdwarf-4");
    lab.build("cc -g -gdwarf-4", "gdb_stops/alone.c");
    check("9.2").exits(0);
    lab.carolfi("check --engine gdb --set gdbExecName=./old -- ./alone child").exits(2).says("GDB 9.2 gets stuck");
    let warning = r"warning: \`/lib/libc.so.6': Shared library architecture unknown is not compatible";
    lab.script("old", &format!("echo \"&\\\"{warning}\\\"\"; exec gdb \"$@\""));
    let refused = lab.carolfi("check --engine gdb --set gdbExecName=./old -- ./alone gate");
    refused.exits(2).says("cannot read /lib/libc.so.6").says("-static");
}

#[test]
fn sleep_counts_as_time_after_the_first_thread_has_ended() {
    let lab = Lab::with("cc -g -pthread", "reach/thread_lives.c");
    let checked = lab.carolfi("check --engine gdb -- ./thread_lives exit-asleep").exits(0).stdout;
    // It sleeps for 0.4 s, and computes next to nothing.
    assert!(baseline_seconds(&checked) > 0.1, "{checked}");
}
