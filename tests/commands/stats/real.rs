//! Real campaigns, from the first fault to the verdict.

use std::fs;

use carolfi::store::{layout::Part, record::Header};
use nix::sys::signal::Signal;

use crate::support::{
    Background, Lab, Ran, project,
    stats::{groups, stats},
    wait_until,
};

fn campaign(lab: &Lab, logs: &str, runs: u32, rest: &str) {
    // Most of the other memory is that of system libraries, where it would take many more runs to see a difference.
    let variables = if logs == "hardened" { "bodies,twin" } else { "bodies" };
    let faults = format!("--set faultSite=memory --set onlyVariables={variables}");
    lab.carolfi(&format!("run -i {runs} --seed 1 -j 2 --logs {logs} {faults} {rest}")).exits(0);
}

#[test]
fn the_hardened_sample_is_better_for_sdcs_and_the_report_says_what_needed_it() {
    let lab = Lab::new();
    fs::create_dir_all(lab.path("project/build")).unwrap();
    fs::copy(project("sample-code/nbody/nbody.c"), lab.path("project/nbody.c")).unwrap();
    for flags in ["-o build/plain", "-o build/hardened -DHARDENED"] {
        let mut cc = lab.command("cc");
        Ran::of(cc.current_dir(lab.path("project")).args(["-g", "-O2", "nbody.c", "-lm"]).args(flags.split(' ')))
            .exits(0);
    }
    // The rates are about 60% and under 0.3%. With over three times the exposure, 8 SDCs of 120 would still be better
    // than half of 60.
    campaign(&lab, "plain", 60, "-- project/build/plain 8");
    campaign(&lab, "hardened", 120, "--set detectExitCode=77 -- project/build/hardened 8");
    lab.carolfi("compare plain hardened --outcome sdc --fail-if-worse").exits(0).says("verdict: better (sdc)");

    assert_eq!(stats(&lab, "plain summary-carolfi.log hardened")["total"]["runs"], 180);
    lab.carolfi("report plain").exits(0);
    let page = lab.read("stats/report.html");
    for text in ["body::position", "static void accelerate(", "--logs plain"] {
        assert!(page.contains(text), "no {text:?} in:\n{page}");
    }
}

#[test]
fn a_fixed_program_gets_its_own_row_and_a_repeated_seed_adds_nothing() {
    let lab = Lab::with("cc -g", "defaults/results.c");
    let run = |options: &str| lab.carolfi(&format!("run -i 8 --set onlyVariables=sum {options} -- ./results print"));
    for seed in [1, 1, 2] {
        run(&format!("--seed {seed}")).exits(0);
    }
    assert_eq!(groups(&lab, ""), ["results=16"]);
    lab.build("cc -g -DSAFE", "defaults/results.c");
    run("--seed 1").exits(0);
    for path in ["logs", "summary-carolfi.log"] {
        let rows = &stats(&lab, path)["groups"];
        assert_eq!([&rows[0]["runs"], &rows[1]["runs"]], [16, 8]);
        assert!(rows[1]["name"].as_str().unwrap().contains("(program "), "{rows}");
    }
    let rows = &stats(&lab, "")["groups"];
    let [plain, safe] = [0, 1].map(|row| rows[row]["experiment"].as_str().unwrap());
    lab.carolfi(&format!("compare {safe} {plain} --fail-if-worse")).exits(2).says("Variable faults cannot show");

    let closing = run("--set compare=none --logs blind").exits(0).says("no output is judged");
    assert!(!closing.stdout.contains("sdc"));
}

#[test]
fn an_interrupted_campaign_counts_no_run_beyond_its_confirmed_start() {
    let lab = Lab::with("cc -g", "defaults/phases.c");
    let campaign = Background::start(&mut lab.carolfi_command("run -i 400 -j 1 --set onlyVariables=key -- ./phases"));
    let part = || Part::all(&lab.path("logs")).unwrap().pop();
    let on_record = || part().map_or(0, |part| fs::read_to_string(part.runs()).unwrap().lines().count());
    wait_until("some runs are on record", || on_record() >= 5);
    campaign.end_with(Signal::SIGINT);
    let confirmed = Header::read(&part().unwrap().header()).unwrap().sections[0].counted_until.unwrap();
    assert_eq!(stats(&lab, "")["total"]["runs"], confirmed);
    for run in lab.runs("logs") {
        assert_eq!(run["counted"], run["iteration"].as_u64().unwrap() <= confirmed);
    }
}
