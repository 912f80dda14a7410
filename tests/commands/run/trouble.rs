//! A run that something outside has touched is made again, and never recorded.

use std::{
    fs::{self, File},
    process::Stdio,
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::support::{Background, Lab, study::*, wait_until};

/// Its runs wait while `hold` and `gate` exist.
fn patient(gate: &str, options: &str) -> (Lab, Background) {
    let lab = Lab::with("cc -g -O0", "campaign/patient.c");
    let keys = "injectAt = work\nonlyVariables = unused\nshortcuts = off\nmaxWaitTime = 100\n";
    lab.write("a.conf", format!("[a]\ncommand = ./patient {gate}\n{keys}sharedFiles = hold, waiting, logs\n"));
    let mut command =
        lab.write("hold", "").write("waiting", "").carolfi_command(&format!("-c a.conf -i 3 -j 1 {options}"));
    let campaign =
        Background(command.stderr(File::create(lab.path("said")).unwrap()).stdout(Stdio::null()).spawn().unwrap());
    (lab, campaign)
}

/// The id of the run that is the `number`th to wait, from 1.
fn waiting(lab: &Lab, number: usize) -> Pid {
    wait_until("a run waits", || {
        let said = lab.read("said");
        assert!(!said.contains("error:") && !said.contains("checked by"), "run {number} never waited: {said}");
        lab.read("waiting").matches('\n').count() >= number
    });
    id_of(lab, number)
}

fn id_of(lab: &Lab, number: usize) -> Pid {
    Pid::from_raw(lab.read("waiting").lines().nth(number - 1).unwrap().parse().unwrap())
}

fn stored(lab: &Lab) -> Value {
    header(&parts(lab, "logs")[0])["sections"][0].clone()
}

#[track_caller]
fn assert_ends_all_masked(lab: &Lab, mut campaign: Background) {
    fs::remove_file(lab.path("hold")).unwrap();
    assert_eq!(campaign.code(), Some(0), "{}", lab.read("said"));
    assert_eq!((count(lab, "logs", "masked"), recorded(lab, "logs")), (3, 3));
    assert!(stored(lab)["checks"]["disturbed_runs"].as_u64() > Some(0));
    assert!(lab.read("said").contains("redone after trouble from outside"));
}

fn a_strangers_signal_is_no_verdict(engine: &str) {
    // In a trial, and in a golden run.
    for gate in ["logs", "."] {
        let (lab, campaign) = patient(gate, &format!("--engine {engine}"));
        let signals = [Signal::SIGTERM, Signal::SIGKILL, Signal::SIGTSTP, Signal::SIGSTOP];
        for (number, signal) in (1..).zip(signals) {
            kill(waiting(&lab, number), signal).unwrap();
        }
        waiting(&lab, signals.len() + 1);
        assert_ends_all_masked(&lab, campaign);
    }
}

#[test]
fn a_strangers_signal_is_no_verdict_of_the_native_engine() {
    a_strangers_signal_is_no_verdict("ptrace");
}

#[test]
fn a_strangers_signal_is_no_verdict_of_the_gdb_engine() {
    a_strangers_signal_is_no_verdict("gdb");
}

/// As after Ctrl-Z, the program gets no signal.
#[test]
fn a_run_during_which_carolfi_alone_was_stopped_is_made_again() {
    for engine in ["ptrace", "gdb"] {
        for gate in ["logs", "."] {
            let (lab, campaign) = patient(gate, &format!("--engine {engine}"));
            waiting(&lab, 1);
            campaign.signal(Signal::SIGSTOP);
            let process = procfs::process::Process::new(campaign.0.id() as i32).unwrap();
            wait_until("all of it has stopped", || {
                process.tasks().unwrap().flatten().all(|task| task.stat().is_ok_and(|stat| stat.state == 'T'))
            });
            campaign.signal(Signal::SIGCONT);
            assert_ends_all_masked(&lab, campaign);
        }
    }
}

#[test]
fn a_run_that_is_killed_each_time_stops_the_campaign_until_it_is_resumed() {
    let (lab, mut campaign) = patient("logs", "");
    let mut killed = 0;
    wait_until("the campaign ends", || {
        if lab.read("waiting").matches('\n').count() > killed {
            killed += 1;
            let _ = kill(id_of(&lab, killed), Signal::SIGKILL);
        }
        campaign.0.try_wait().unwrap().is_some()
    });
    assert_eq!((campaign.code(), recorded(&lab, "logs")), (Some(2), 0));
    let said = lab.read("said");
    assert!(
        killed <= 10 && ["10 times in a row", "out of memory", "--resume"].iter().all(|it| said.contains(it)),
        "{said}"
    );
    fs::remove_file(lab.path("hold")).unwrap();
    lab.carolfi("-c a.conf --resume").exits(0);
    assert_eq!(count(&lab, "logs", "masked"), 3);
}

/// The campaign's own process comes first.
fn processes_of(campaign: &Background) -> Vec<i32> {
    let mut all = vec![campaign.0.id() as i32];
    let mut visited = 0;
    while let Some(&id) = all.get(visited) {
        let tasks = procfs::process::Process::new(id).and_then(|process| process.tasks());
        let children = tasks.into_iter().flatten().flatten().flat_map(|task| task.children().unwrap_or_default());
        all.extend(children.map(|child| child as i32));
        visited += 1;
    }
    all
}

#[test]
fn a_schedulers_suspension_leaves_no_hang_and_no_failed_run() {
    for (options, words) in
        [("", "checkpoints: on"), ("--set shortcuts=off", "checkpoints: off"), ("--engine gdb", "gdb")]
    {
        let lab = Lab::with("cc -g -O0", "campaign/marked.c");
        let arguments = format!("run -i 1000000 -j 2 {options} --set onlyVariables=pad -- ./marked");
        let said = File::create(lab.path("said")).unwrap();
        let campaign = Background(lab.carolfi_command(&arguments).stderr(said).spawn().unwrap());
        let go_on = || {
            let before = recorded(&lab, "logs");
            wait_until("more runs are on record", || recorded(&lab, "logs") >= before + 4);
        };
        for is_carolfi_last in [false, true] {
            go_on();
            let mut processes = processes_of(&campaign);
            if is_carolfi_last {
                processes.reverse();
            }
            for signal in [Signal::SIGTSTP, Signal::SIGSTOP, Signal::SIGCONT] {
                processes.iter().for_each(|&id| _ = kill(Pid::from_raw(id), signal));
                // Longer than a run's deadline.
                thread::sleep(Duration::from_millis(if signal == Signal::SIGSTOP { 400 } else { 0 }));
            }
        }
        go_on();
        assert_eq!(campaign.end_with(Signal::SIGTERM), Some(143));
        assert!(lab.read("said").contains(words));
        let records = records(&lab, "logs");
        assert!(records.iter().all(|run| run["outcome"] == "masked"), "{options}: {records:?}");
    }
}
