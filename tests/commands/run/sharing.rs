//! Sections that run the same program share its golden runs, and no others do.

use std::fs;

use serde_json::Value;

use crate::support::{Background, Lab, Ran, study::*, wait_until};

/// Each run that reaches its end leaves a line. All faults are masked, so there are no controls.
const COUNTED: &str = "onlyVariables = unused\nposExecScript = echo >> ended\nsharedFiles = ended\n";

fn study_with(defaults: &str, sections: &str) -> Lab {
    let lab = study("");
    let usual = DEFAULTS.replace("onlyVariables = kept, unused, guard\n", "");
    lab.write("a.conf", format!("{usual}{defaults}{sections}"));
    lab
}

fn sections(lab: &Lab) -> Vec<Value> {
    header(&parts(lab, "logs")[0])["sections"].as_array().unwrap().clone()
}

/// For each section, the one whose golden runs it has, or `-`.
fn sharing(sections: &[Value]) -> Vec<&str> {
    let notes = sections.iter().map(|section| section["notes"].as_array().unwrap());
    let shared =
        notes.map(|notes| notes.iter().find_map(|note| note.as_str()?.strip_prefix("golden runs: shared with ")));
    shared.map(|name| name.unwrap_or("-")).collect()
}

/// With the one that has fast clocks, and the untraced one. Under GDB, one more comes before that.
fn golden_runs(section: &Value) -> usize {
    let untraced = section["checks"]["untraced_runs"].as_u64().unwrap() as usize;
    section["baseline"]["lengths"].as_array().unwrap().len() + 1 + untraced + usize::from(section["engine"] == "gdb")
}

#[test]
fn sections_that_differ_only_in_their_faults_share_one_baseline() {
    for engine in ["ptrace", "gdb"] {
        let file = "[one]\n[two]\nfaultModel = zero\n[three]\nbits = 3\nkeepLogs = none\n";
        let lab = study_with(COUNTED, file);
        lab.carolfi(&format!("-c a.conf -i 2 --engine {engine}")).exits(0).says("golden runs: shared with [one]");
        let sections = sections(&lab);
        assert_eq!(sharing(&sections), ["-", "[one]", "[one]"]);
        // Under GDB each section also tries its breakpoint.
        let own_runs = if engine == "gdb" { 3 } else { 2 };
        assert_eq!(lab.read("ended").len(), golden_runs(&sections[0]) + 3 * own_runs, "{engine}");
        assert_eq!(count(&lab, "logs", "masked"), 6);
        for field in ["baseline", "golds", "programs", "inputs", "environment", "deadline", "jobs"] {
            assert!(!sections[0][field].is_null() && sections[2][field] == sections[0][field], "{engine}: {field}");
        }
    }
}

#[test]
fn the_doubts_of_a_population_stay_with_its_section() {
    let lab = study("[one]\n[two]\nfaultSite = register\nonlyVariables =\n[three]\n");
    Ran::of(lab.write("bare.c", "int bare;").command("cc").args(["-shared", "bare.c", "-o", "libbare.so"])).exits(0);
    lab.build("cc -g -O0 -Wl,--no-as-needed ./libbare.so", "oracle.c");
    for engine in ["ptrace", "gdb"] {
        let ran = lab.carolfi(&format!("check -c a.conf --engine {engine} --progress json")).exits(0);
        assert_eq!(ran.stdout.matches("shared with [one]").count(), 2);
        let events = events(&ran.stderr);
        let doubts = of_kind(&events, "doubt").into_iter().filter(|doubt| doubt["kind"] == "no-debug-info");
        assert_eq!(Vec::from_iter(doubts.map(|doubt| text(doubt, "section"))), ["one", "three"], "{engine}");
    }
}

#[test]
fn a_key_that_bears_on_undisturbed_runs_gives_a_section_its_own() {
    let keys = [
        "setupScript = true",
        "",
        "injectAt = main",
        "injectHit = 1",
        "detectFunction = abort",
        "detectExitCode = 3",
        "maxWaitTime = 60",
        "ignoreText = seen",
        "preExecScript = true",
        "command = ./oracle 2000000 out",
        "engine = gdb",
        "injectAt = main\nfaultModel = zero\nengine = ptrace",
    ];
    let file: String = keys.iter().enumerate().map(|(index, keys)| format!("[s{index}]\n{keys}\n")).collect();
    let lab = study_with(COUNTED, &file);
    lab.carolfi("-c a.conf -i 1").exits(0);
    let sections = sections(&lab);
    assert_eq!(sharing(&sections), [&["-"; 11][..], &["[s2]"]].concat());
    // One trial each, and the run in which GDB tries its breakpoint.
    assert_eq!(lab.read("ended").len(), sections[..11].iter().map(golden_runs).sum::<usize>() + 12 + 1);
}

#[test]
fn a_section_that_shares_gets_the_right_verdicts_and_its_own_window() {
    for engine in ["ptrace", "gdb"] {
        let lab = study("");
        let defaults =
            format!("[DEFAULT]\ncommand = ./oracle 20000000 out\nengine = {engine}\ndetectFunction = abort\n");
        let file = "onlyFunctions = work\n[one]\nonlyVariables = kept\n[two]\nonlyVariables = guard\ninitSignal = 0.002\nendSignal = 0.01\n";
        lab.write("a.conf", defaults + file).carolfi("-c a.conf -i 3").exits(0);
        let sections = sections(&lab);
        assert_eq!(sharing(&sections), ["-", "[one]"]);
        assert_eq!([&sections[0]["window_start"], &sections[1]["window_start"]], [0.0, 0.002]);
        assert_eq!([count(&lab, "logs", "sdc"), count(&lab, "logs", "detected")], [3, 3], "{engine}");
    }
}

#[test]
fn a_change_after_the_first_section_stops_the_one_that_shares() {
    // The one is read, and the other only looked for.
    for changed in ["input", "flag"] {
        let defaults = "onlyVariables = unused\nshortcuts = off\nposExecScript = cat input >> out; ls flag >> out\n\
            preExecScript = while [ -e hold ] && [ $(cat logs/_records/*/*/runs.jsonl | wc -l) -ge 2 ]; do sleep 0.05; done\n";
        let lab = study_with(defaults, "[one]\n[two]\nfaultModel = zero\n");
        lab.write("hold", "").write("input", "first\n");
        let mut campaign = Background::start(&mut command(&lab, "-c a.conf -i 2 -j 1"));
        wait_until("the first section is on record", || recorded(&lab, "logs") >= 2);
        fs::remove_file(lab.write(changed, "second\n").path("hold")).unwrap();
        assert_eq!((campaign.code(), recorded(&lab, "logs")), (Some(2), 2), "{changed}");
        assert_eq!(sharing(&sections(&lab)), ["-", "[one]"]);
    }
}

#[test]
fn a_resume_shares_only_among_sections_with_the_same_stored_gold() {
    let lab = study("[one]\n[two]\nfaultModel = double\n");
    lab.carolfi("-c a.conf -i 2").exits(0);
    lab.carolfi("-c a.conf -i 4 --resume").exits(0).says("golden runs: shared with [one]");
    assert_whole(&lab, "logs", 2, 4);

    // As if the sections had been measured apart, and the output had changed between them.
    let part = &parts(&lab, "logs")[0];
    let mut header = header(part);
    let other = "0".repeat(64);
    fs::write(part.gold(&other), "another result\n").unwrap();
    header["sections"][1]["golds"][0]["sha256"] = other.into();
    fs::write(part.header(), header.to_string()).unwrap();
    lab.carolfi("-c a.conf -i 6 --resume").exits(2).says("section [two]").says("changed since the campaign began");
}

#[test]
fn an_input_that_a_later_setup_script_changes_is_refused() {
    let sections = |second| {
        format!(
            "[one]\nsetupScript = echo 1 > in\ncommand = cat in; ./oracle 1000 out\n[two]\nsetupScript = {second}\n"
        )
    };
    refused(&study(&sections("echo 2 > in")), "-c a.conf -i 2").says("section [one]").says("/in has changed");
    study(&sections("printf '1\\n' > in")).carolfi("-c a.conf -i 1").exits(0);
}

#[test]
fn a_program_that_a_later_setup_script_rebuilds_is_never_shared() {
    let lab = study("[one]\n[two]\nsetupScript = cp oracle new; echo >> new; mv new oracle\n");
    refused(&lab, "-c a.conf -i 2").says("a later section's setupScript overwrites its files");
}
