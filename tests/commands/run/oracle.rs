//! The native engine against programs whose answer to every fault is known.

use serde_json::Value;

use crate::support::{Lab, ORACLE, assert_checkpoints, chance::*};

const CLEAN: u64 = 0x0123_4567_89ab_cdef;

fn oracle(sections: &str) -> Lab {
    let lab = Lab::new();
    let defaults = "[DEFAULT]\ncommand = ./oracle 10000000 out\noutputFile = out\nonlyFunctions = work\n";
    lab.build("cc -g -O0", "oracle.c").write("oracle.conf", format!("{defaults}{sections}"));
    lab
}

fn every_variable() -> Lab {
    oracle(&ORACLE.map(|(variable, _)| format!("[{variable}]\nonlyVariables = {variable}\n")).concat())
}

fn assert_known_outcomes(lab: &Lab, each: usize) {
    let runs = lab.runs("logs");
    assert_eq!(runs.len(), each * ORACLE.len());
    for run in runs {
        let (variable, outcome) = ORACLE.iter().find(|(variable, _)| run["section"] == *variable).unwrap();
        assert!(run["variable"] == *variable && run["outcome"] == *outcome, "{run}");
        assert_eq!(run["signal"] == "SIGABRT", *variable == "guard", "{run}");
        assert_eq!(run["exit_code"] == 3, *variable == "status", "{run}");
    }
}

fn saved_field(lab: &Lab, run: &Value, name: &str) -> String {
    let output = lab.read(&format!("logs/{}", run["output"].as_str().unwrap()));
    output.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
}

#[test]
fn every_variable_gives_its_known_outcome_without_shortcuts() {
    let lab = every_variable();
    lab.carolfi("-c oracle.conf -i 3 -j 2 --set shortcuts=off").exits(0);
    assert_known_outcomes(&lab, 3);
    assert!(lab.runs("logs").iter().all(|run| run["shortcut"].is_null()));
}

#[test]
fn every_variable_gives_its_known_outcome_unprivileged_in_a_container() {
    let lab = every_variable();
    lab.carolfi_confined("-c oracle.conf -i 8 -j 2").exits(0).says("2 at a time");
    assert_known_outcomes(&lab, 8);
}

#[test]
fn the_output_confirms_each_models_bits() {
    let lab = oracle(&(0..5).map(|model| format!("[m{model}]\nfaultModel = {model}\n")).collect::<String>());
    lab.carolfi("-c oracle.conf -i 8 --seed 1 --set onlyVariables=kept").exits(0);
    for run in lab.runs("logs") {
        let shown = u64::from_str_radix(&saved_field(&lab, &run, "kept"), 16).unwrap();
        assert_eq!(run["before"], hex::encode(CLEAN.to_le_bytes()));
        assert_eq!(run["after"], hex::encode(shown.to_le_bytes()));
        let flipped = shown ^ CLEAN;
        let fits = match run["model"].as_str().unwrap() {
            "single" => flipped.count_ones() == 1,
            "double" => flipped.count_ones() == 2,
            // Each of 64 bits flips with a chance of one half, so 10 or fewer do once in 100 million runs.
            "random" => flipped.count_ones() > 10,
            "zero" => shown == 0,
            _ => flipped.count_ones() == 1 && flipped < 256,
        };
        assert!(fits, "{run}");
    }
}

/// The clock of a run is an estimate, and the program's pace is not quite even.
fn assert_uniform_stamps(lab: &Lab, count: usize) {
    let runs = lab.runs("logs");
    let seen = Vec::from_iter(runs.iter().filter(|run| run["outcome"] == "sdc"));
    assert_eq!(runs.len(), count);
    assert_rate("stamps that were seen", seen.len(), count, 0.999..=1.0);
    assert_uniform(seen.iter().map(|run| saved_field(lab, run, "stamp").parse::<f64>().unwrap() / 1000.0), 0.1);
}

#[test]
fn moments_are_uniform_over_the_run() {
    // Only a longer run makes checkpoints pay on any machine.
    for (shortcuts, rounds) in [("on", 25_000_000), ("off", 5_000_000)] {
        let lab = oracle(&format!("[stamp]\nonlyVariables = stamp\ncommand = ./oracle {rounds} out\n"));
        lab.carolfi(&format!("-c oracle.conf -i 200 -j 2 --set shortcuts={shortcuts}")).exits(0);
        assert_uniform_stamps(&lab, 200);
        if shortcuts == "on" {
            assert_checkpoints(&lab.runs("logs"));
        }
    }
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn moments_are_uniform_while_a_program_rewrites_100_megabytes() {
    let lab = Lab::new();
    let arguments = "run -i 200 --set onlyVariables=stamp --set onlyFunctions=sweep -- ./tempting 100 30";
    lab.build("cc -g -O0", "tempting.c").carolfi(arguments).exits(0);
    assert_uniform_stamps(&lab, 200);
}

#[test]
fn stops_do_not_gather_at_system_calls() {
    let lab = Lab::new();
    lab.build("cc -g -O0", "tempting.c")
        .carolfi_confined("run -i 160 --set faultSite=register --set compare=none -- ./tempting 0 20000")
        .exits(0);
    let computing = lab.runs("logs").iter().filter(|run| run["function"] == "compute").count();
    // The true share is about 0.3, and stops that gather leave none.
    assert_rate("stops outside the system call", computing, 160, 0.22..=1.0);
}

#[test]
fn inject_at_stops_at_the_given_pass() {
    let lab = Lab::new();
    lab.build("cc -g -O0", "oracle.c");
    for (logs, hit) in [("logs", "--set injectHit=301"), ("random", "")] {
        let place = "--set injectAt=oracle.c:32 --set onlyVariables=stamp --set outputFile=out";
        lab.carolfi(&format!("run -i 10 --logs {logs} {place} {hit} -- ./oracle 1000 out")).exits(0);
        for run in lab.runs(logs) {
            let round = run["hit"].as_u64().unwrap() - 1;
            assert!(
                lab.read(&format!("{logs}/{}", run["output"].as_str().unwrap())).contains(&format!("stamp {round}\n"))
            );
            assert!(hit.is_empty() || round == 300);
        }
    }
    lab.carolfi("run -i 1 --set injectAt=nowhere -- ./oracle 1000 out").exits(2).says("never reaches injectAt");
    lab.carolfi("run -i 1 --set injectAt=work --set injectHit=2 -- ./oracle 1000 out").exits(2).says("lower it");
}

#[test]
fn a_wrapper_script_is_followed_through_fork_and_exec() {
    let lab = oracle("[wrapped]\ncommand = ./oracle 3000000 raw && sort raw > out\nonlyVariables = kept\n");
    lab.carolfi("-c oracle.conf -i 6").exits(0).says("early verdicts: on");
    assert!(lab.runs("logs").iter().all(|run| run["outcome"] == "sdc" && run["variable"] == "kept"));
    assert!(!lab.path("raw").exists() && !lab.path("out").exists());
}

#[test]
fn a_program_without_debug_information_is_told_what_to_do() {
    let lab = Lab::new();
    lab.build("cc -O0 -s", "oracle.c");
    let rest = "--set outputFile=out -- ./oracle 1000000 out";
    lab.carolfi(&format!("run -i 5 {rest}")).exits(2).says("-g").says("register");
    lab.carolfi(&format!("run -i 5 --set faultSite=register {rest}")).exits(0);
    assert!(lab.runs("logs").iter().all(|run| run["register"].is_string()));
}
