//! Changes in mid-campaign, which must never pass for the faults' work.

use std::fs;

use nix::sys::signal::Signal;

use crate::support::{Lab, Ran, study::*};

fn release(lab: &Lab) {
    fs::remove_file(lab.path("hold")).unwrap();
}

#[test]
fn a_program_rebuilt_in_mid_campaign_stops_it() {
    let (lab, mut campaign) = held_campaign("");
    release(lab.build("cc -g -O1", "oracle.c"));
    assert_eq!((campaign.code(), recorded(&lab, "logs")), (Some(2), 2));
}

#[test]
fn an_input_that_no_argument_names_stops_the_campaign_until_it_is_restored() {
    for engine in ["ptrace", "gdb"] {
        let keys = format!("engine = {engine}\nposExecScript = cat input >> out\nonlyVariables = unused\n");
        let (lab, mut campaign) = held_campaign(&keys);
        release(lab.write("input", "second\n"));
        assert_eq!((campaign.code(), recorded(&lab, "logs")), (Some(2), 2), "{engine}");
        lab.carolfi("-c a.conf --resume").exits(2).says("the input").says("/input");
        lab.write("input", "first\n").carolfi("-c a.conf --resume").exits(0);
        assert_eq!(count(&lab, "logs", "masked"), 6);
        let measured_again = records(&lab, "logs").iter().map(|run| run["window_end"].is_f64()).collect::<Vec<_>>();
        assert_eq!(measured_again, [false, false, true, true, true, true]);
    }
}

#[test]
fn an_input_that_is_saved_again_as_it_was_stops_nothing() {
    let (lab, mut campaign) = held_campaign("posExecScript = cat input >> out\nonlyVariables = unused\n");
    fs::rename(lab.write("copy", "first\n").path("copy"), lab.path("input")).unwrap();
    release(&lab);
    assert_eq!((campaign.code(), count(&lab, "logs", "masked")), (Some(0), 6));
}

#[test]
fn a_file_that_runs_only_look_for_invalidates_none_when_it_appears() {
    for engine in ["ptrace", "gdb"] {
        for (script, code) in [("ls flag >> out 2> /dev/null", 2), ("ls flag 2> /dev/null >&2", 0)] {
            let keys = format!("engine = {engine}\nposExecScript = {script}\nonlyVariables = unused\n");
            let (lab, mut campaign) = held_campaign(&keys);
            release(lab.write("flag", ""));
            assert_eq!(campaign.code(), Some(code), "{engine}: {script}");
            let set_aside = fs::read_to_string(parts(&lab, "logs")[0].set_aside()).unwrap_or_default();
            assert!(count(&lab, "logs", "sdc") == 0 && !set_aside.contains(r#""outcome":"sdc""#));
        }
    }
}

#[test]
fn an_inherited_variable_that_the_program_names_makes_another_experiment() {
    let lab = study("[one]\nposExecScript = sh script\n");
    lab.write("script", "test -z \"$SOLVER_MODE\"");
    let run = |variable, options| Ran::of(command(&lab, &format!("-c a.conf {options}")).env(variable, "fast"));
    let rows = || lab.carolfi("stats --format json").exits(0).json()["groups"].as_array().unwrap().len();
    run("UNRELATED_ONE", "-i 2").exits(0);
    run("UNRELATED_TWO", "-i 2").exits(0);
    run("CI", "-i 2").exits(0);
    assert_eq!(rows(), 1);
    run("SOLVER_MODE", "-i 3 --resume").exits(2).says("the environment variable SOLVER_MODE");
    run("SOLVER_MODE", "-i 2").exits(0);
    assert_eq!(rows(), 2);
}

#[test]
fn a_variable_is_found_in_a_program_that_does_not_end_its_strings() {
    let lab = Lab::with("rustc -g", "defaults/modes.rs");
    let run = |options, mode| {
        let arguments = format!("run {options} --set injectAt=work --set onlyVariables=rounds -- ./modes");
        Ran::of(lab.carolfi_command(&arguments).env("SOLVER_MODE", mode))
    };
    run("-i 1", "fast").exits(0);
    run("-i 2 --resume", "exact").exits(2).says("the environment variable SOLVER_MODE");
}

#[test]
fn runs_that_a_failed_control_puts_in_doubt_are_set_aside_and_repeated() {
    // Shared files are not watched, so only a control shows it.
    let keys = "posExecScript = if [ -e flag ]; then echo more >> out; fi\nsharedFiles = flag, hold, logs\n";
    let (lab, mut campaign) = held_campaign(&format!("{keys}onlyVariables = unused\n"));
    release(lab.write("flag", ""));
    assert_eq!((campaign.code(), count(&lab, "logs", "sdc")), (Some(2), 0));
    assert!(fs::read_to_string(parts(&lab, "logs")[0].set_aside()).unwrap().contains(r#""outcome":"sdc""#));
    assert!(!lab.read("summary-carolfi.log").contains("SDC") && run_folders(&lab, "logs").len() <= 2);
    lab.carolfi("stats").says("a run without a fault ended as sdc");
    lab.carolfi("-c a.conf --resume").exits(2).says("changed since the campaign began");

    fs::remove_file(lab.path("flag")).unwrap();
    lab.carolfi("-c a.conf --resume").exits(0);
    assert_whole(&lab, "logs", 1, 6);
    lab.carolfi("stats").exits(0).says("were repeated");
}

#[test]
fn a_resume_whose_undisturbed_runs_fail_keeps_no_unconfirmed_run() {
    let (lab, campaign) =
        held_campaign("posExecScript = if [ -e flag ]; then rm out; fi\nsharedFiles = flag, hold, logs\n");
    campaign.end_with(Signal::SIGKILL);
    release(lab.write("flag", ""));
    lab.carolfi("-c a.conf --resume").exits(2).says("did not write").says("set aside");
    fs::remove_file(lab.path("flag")).unwrap();
    lab.carolfi("-c a.conf --resume").exits(0).says("0 of 6");
    assert_whole(&lab, "logs", 1, 6);
}

#[test]
fn a_resume_with_no_run_missing_still_makes_the_closing_controls() {
    let lab = study("[one]\nonlyVariables = kept\n");
    lab.carolfi("-c a.conf -i 2").exits(0);
    let part = parts(&lab, "logs").remove(0);
    let mut stored = header(&part);
    stored["sections"][0]["counted_until"] = 0.into();
    stored["sections"][0]["checks"]["controls"] = 0.into();
    fs::write(part.header(), stored.to_string()).unwrap();
    lab.carolfi("-c a.conf --resume").exits(0);
    let stored = &header(&part)["sections"][0];
    assert!(stored["counted_until"] == 2 && stored["checks"]["controls"].as_u64() > Some(0), "{stored}");
}

/// The program changes its ways once the one run has its folder.
fn a_closing_control_is_stopped(how: &str, words: &str) {
    for engine in ["ptrace", "gdb"] {
        let lab = Lab::with("cc -g -O0", "campaign/patient.c");
        let keys = format!("engine = {engine}\ninjectAt = work\nonlyVariables = kept\nsharedFiles = logs, waiting\n");
        lab.write("hold", "").write("a.conf", format!("[a]\ncommand = ./patient logs/a {how}\n{keys}"));
        lab.carolfi("-c a.conf -i 1").exits(2).says("a run without a fault ended as hang").says(words);
    }
}

#[test]
fn a_closing_control_has_a_deadline() {
    a_closing_control_is_stopped("", "deadline");
}

#[test]
fn a_closing_control_has_limits() {
    a_closing_control_is_stopped("flood", "more than the limit");
}

#[test]
fn a_program_that_is_another_without_a_tracer_is_refused() {
    let lab = study("[one]\nposExecScript = grep -c 'TracerPid:.0' /proc/self/status >> out\n");
    let unchecked = study("[one]\n").carolfi("check -c a.conf").exits(0).stdout.contains("no run (");
    let ran = lab.carolfi("-c a.conf -i 2");
    if unchecked {
        ran.exits(0).says("checked by no untraced run (");
    } else {
        ran.exits(2).says("with no tracer a run without a fault ended as sdc");
        assert!(!lab.path("logs").exists());
    }
}

#[test]
fn every_campaign_says_how_much_it_checked() {
    let lab = study("[one]\nshortcuts = audit\nonlyVariables = unused\n[two]\nonlyVariables = guard\n");
    let events = events(&lab.carolfi("-c a.conf -i 5 --progress json").exits(0).stderr);
    let [one, two] = of_kind(&events, "section-finished")[..] else { panic!("{events:?}") };
    assert!(one["checked"]["early_verdicts"] == 5 && one["checked"]["audited"] == 5, "{one}");
    assert!(one["checked"]["untraced_runs"] == 1 || one["checked"]["why_not_untraced"].is_string(), "{one}");
    assert!(two["checked"]["controls"].as_u64() > Some(0), "{two}");
    assert_eq!(lab.carolfi("stats --format json").exits(0).json()["checked"]["two"], two["checked"]);
    lab.carolfi("stats").exits(0).says(&format!("one: {}", text(one, "text")));
    lab.carolfi("report").exits(0);
    assert!(lab.read("stats/report.html").contains("5 of 5 early verdicts audited"));
}
