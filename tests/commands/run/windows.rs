//! The windows that a program marks, and the checkpoints that are made there.

use serde_json::Value;

use super::reach::{campaign, text};
use crate::support::{
    Lab, assert_checkpoints,
    chance::{assert_rate, assert_uniform},
    project,
};

/// Ten times the window, so that checkpoints pay there even if the machine's speed changes threefold.
const START_UP: u32 = 200_000_000;

fn phases() -> Lab {
    Lab::with("cc -g -O1", "marks/phases.c")
}

fn count_in(runs: &[Value], function: &str) -> usize {
    runs.iter().filter(|run| run["function"] == function).count()
}

/// The function of a thread that waits for its child is `main`.
#[track_caller]
fn assert_within_windows(runs: &[Value]) {
    assert_eq!((count_in(runs, "start_up"), count_in(runs, "between")), (0, 0), "{runs:#?}");
}

#[test]
fn every_site_keeps_to_the_windows() {
    let lab = phases();
    for keys in
        ["onlyVariables=inside", "faultSite=register", "faultSite=operand", "faultSite=memory", "faultModel=skip"]
    {
        assert_within_windows(&campaign(&lab, "ptrace", 12, &format!("{keys} maxWaitTime=0.3"), "./phases 4000000 2"));
    }
    let several = campaign(&lab, "ptrace", 10, "faultSite=exposed faultCount=3", "./phases 4000000 4");
    assert_within_windows(&Vec::from_iter(several.iter().flat_map(|run| run["faults"].as_array().unwrap().clone())));
}

#[test]
fn moments_spread_evenly_over_the_windows_however_a_run_gets_there() {
    let lab = phases();
    for (shortcuts, start_up, windows) in [("on", START_UP, 1), ("on", 1, 4), ("off", 1, 4)] {
        let keys = format!("faultSite=exposed shortcuts={shortcuts}");
        let runs = campaign(&lab, "ptrace", 100, &keys, &format!("./phases {start_up} {windows}"));
        assert_within_windows(&runs);
        assert!(runs.iter().all(|run| run["outcome"] == "sdc"));
        assert_rate("faults in the first halves", count_in(&runs, "first_half"), runs.len(), 0.25..=0.6);
        if windows == 1 {
            // A checkpoint's page faults would put most moments there.
            assert_rate("faults among the stores", count_in(&runs, "touch_pages"), runs.len(), 0.0..=0.12);
            assert!(runs.iter().all(|run| run["origin"] == "checkpoint" && run["leader"].is_null()), "{runs:#?}");
            assert_uniform(runs.iter().map(|run| run["progress"].as_f64().unwrap()), 0.5);
            lab.carolfi(&format!("replay {}", text(&runs[0], "id"))).exits(0).says("sdc");
        }
    }
}

#[test]
fn a_dropped_checkpoint_of_the_window_is_the_last_and_leaves_a_doubt() {
    let lab = phases();
    let runs = campaign(&lab, "ptrace", 10, "faultSite=exposed", &format!("./phases {START_UP} 1 asks"));
    assert!(runs.iter().all(|run| run["outcome"] == "sdc" && run["origin"] == "leader"), "{runs:#?}");
    let doubts =
        Vec::from_iter(runs.iter().flat_map(|run| run["doubts"].as_array().unwrap()).map(|it| text(it, "kind")));
    assert!(matches!(doubts[..], [] | ["repeated-moment"]), "{doubts:?}");
    // That run's second try may come after its leader's end.
    if doubts.is_empty() {
        lab.carolfi("stats").exits(0).says("another was drawn in its place");
    }
}

#[test]
fn a_run_waits_at_its_window_only_if_it_bears_the_jump_of_its_clock() {
    let lab = phases();
    let check =
        |mode| lab.carolfi(&format!("check -i 500 --set faultSite=exposed -- ./phases {START_UP} 1 {mode}")).exits(0);
    check("logs").says("checkpoints: on, from the first window");
    check("expires").says("checkpoints: off (the program goes by its clock");
}

#[test]
fn a_window_covers_children_and_works_behind_a_script() {
    let lab = phases();
    let runs = campaign(&lab, "ptrace", 12, "faultSite=exposed onlyFunctions=work", "./phases 4000000 1 child");
    assert!(runs.iter().all(|run| run["outcome"] == "sdc" && run["thread"] == 2), "{runs:#?}");
    let runs = campaign(&lab, "ptrace", 12, "faultSite=exposed", &format!("sh -c './phases {START_UP} 1; exit $?'"));
    assert_within_windows(&runs);
    assert_checkpoints(&runs);
}

#[test]
fn only_the_hits_within_windows_count() {
    let lab = phases();
    let keys = "injectAt=step faultSite=register onlyRegisters=rdi";
    lab.carolfi("check --set injectAt=step -- ./phases 1 3")
        .exits(0)
        .says("within the windows")
        .says("hits in a run: 3)");
    let runs = campaign(&lab, "ptrace", 10, keys, "./phases 1 3");
    assert!(runs.iter().all(|run| text(run, "before").starts_with("01000000")), "{runs:#?}");

    lab.carolfi("sweep --logs swept --set onlyFunctions=step --set faultModel=zero -- ./phases 1 3").exits(0);
    // Two instructions in each window.
    assert_eq!(lab.runs("swept").len(), 3 * 2);
}

#[test]
fn brief_windows_leave_a_doubt() {
    let lab = phases();
    lab.carolfi("check --set faultSite=exposed -- ./phases 1 200").exits(0).says("windows last under 0.5 ms");
}

#[test]
fn the_gdb_engine_refuses_a_program_with_windows() {
    let lab = phases();
    let refusal = |keys: &str, command: &str| {
        lab.carolfi(&format!("run -i 1 --engine gdb --set faultSite=register {keys} -- {command}")).exits(2)
    };
    refusal("--set sharedFiles=/", "./phases 1 1").says("the program marks windows");
    lab.write("marks.py", "import carolfi\nwith carolfi.window():\n    print(1)\n");
    let package = format!("PYTHONPATH={}", project("python").display());
    lab.write(
        "python.conf",
        format!("[python]\ncommand = {package} /usr/bin/python3 marks.py\nfaultSite = register\n"),
    );
    lab.carolfi("run -i 1 --engine gdb -c python.conf").exits(2).says("the program marks windows");
}

#[test]
fn runs_that_share_a_start_up_unlike_the_others_leave_a_doubt() {
    let lab = Lab::with("cc -O1", "marks/tuned.c");
    let runs = campaign(&lab, "ptrace", 80, "faultSite=exposed endSignal=0 sharedFiles=count", "./tuned");
    assert_checkpoints(&runs);
    lab.carolfi("stats").exits(0).says("runs that shared one start-up");
}
