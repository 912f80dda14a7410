//! `criticalLines`, on a program in which each variable has a known effect.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Lab, Ran, stats::stats};

/// The `$` does not match before a carriage return that is left on the line.
const KEY: &str = r"--set 'criticalLines=^label \d+ .*\d$'";
/// It moves the label's line by 1e-9 of its figure, and the score by 1e-3.
const MARGIN: &str = "margin --set bits=22";

fn lab() -> Lab {
    Lab::with("cc -g", "labels.c")
}

/// In place of the last campaign.
fn run(lab: &Lab, options: &str, arguments: &str) -> Ran {
    let _ = fs::remove_dir_all(lab.path("logs"));
    lab.carolfi(&format!("run -i 1 -j 1 --set injectAt=step --set onlyVariables={options} -- ./labels {arguments}"))
}

#[track_caller]
fn judged(lab: &Lab, options: &str, arguments: &str) -> Value {
    run(lab, &format!("{options} {KEY}"), arguments).exits(0);
    let run = &lab.runs("logs")[0];
    json!([run["outcome"], run["critical"]])
}

/// The SDCs and the critical ones.
fn counts(lab: &Lab, options: &str) -> Value {
    let total = &stats(lab, options)["total"];
    json!([total["outcomes"]["sdc"]["count"], total["critical"]["count"]])
}

#[test]
fn a_line_that_changes_goes_or_appears_is_critical_and_no_other() {
    let lab = lab();
    for (options, outcome, is_critical) in [
        ("label --set bits=0", "sdc", true),
        ("score --set bits=40", "sdc", false),
        ("copies --set bits=0", "sdc", true),
        ("copies --set bits=1 --set compare=text", "sdc", true),
        ("broken --set bits=0", "sdc", true),
        (r"took --set bits=0 --set 'ignoreText=took \d+'", "masked", false),
        (&format!("{MARGIN} --set compare=text --set tolerance=1e-6"), "sdc", false),
        (&format!(r"{MARGIN} --set 'ignoreText=by \S+'"), "sdc", false),
        ("alarm --set bits=0 --set detectExitCode=3", "detected", false),
        ("label --set bits=0 --engine gdb", "sdc", true),
    ] {
        assert_eq!(judged(&lab, options, ""), json!([outcome, is_critical]), "{options}");
    }
}

#[test]
fn each_output_counts_and_replay_checks_it() {
    let lab = lab();
    fs::create_dir(lab.path("out")).unwrap();
    for (bit, is_critical) in [(0, true), (1, false)] {
        let options = format!("surplus --set bits={bit} --set outputFile=out");
        assert_eq!(judged(&lab, &options, "out/labels"), json!(["sdc", is_critical]));
    }
    assert_eq!(judged(&lab, MARGIN, "out/labels"), json!(["sdc", true]));
    let record = &lab.runs("logs")[0];
    let replay = format!("replay {}", record["id"]);
    lab.carolfi(&replay).exits(0).says("sdc (critical), as recorded");
    let stored = format!("logs/_records/{}/1-of-1/runs.jsonl", record["campaign"].as_str().unwrap());
    lab.write(&stored, lab.read(&stored).replace(r#""critical":true"#, r#""critical":false"#));
    lab.carolfi(&replay).exits(1).says("but critical, unlike the record");
}

#[test]
fn judging_again_gives_what_a_campaign_would() {
    let lab = lab();
    run(&lab, &format!("{MARGIN} {KEY} --set compare=text"), "").exits(0).says("Critical SDCs are among the SDCs.");
    for (options, expected) in [
        ("--tolerance 1e-12", json!([1, 1])),
        ("--tolerance 1e-6", json!([1, 0])),
        ("--tolerance 0.1", json!([0, 0])),
        ("--only-lines ^label", json!([1, 1])),
        ("--only-lines ^score", json!([1, null])),
    ] {
        assert_eq!(counts(&lab, options), expected, "{options}");
    }
    lab.carolfi("stats --only-lines ^score").exits(0).says("so there is no critical rate");
    fs::remove_file(lab.path("logs").join(lab.runs("logs")[0]["output"].as_str().unwrap())).unwrap();
    assert_eq!(counts(&lab, "--tolerance 1e-6"), json!([1, 1]));
    lab.carolfi("stats --tolerance 1e-6").exits(0).says("the critical rate is only an upper bound");
}

#[test]
fn a_check_that_could_see_nothing_is_refused() {
    let lab = lab();
    for (options, said) in [
        ("--set criticalLines=^Label", "matches no compared line"),
        ("--set criticalLines=^label --set ignoreLines=^label", "ignoreLines may leave those lines out"),
        ("--set criticalLines=^label --set 'ignoreText=label.*'", "ignoreText may leave those lines out"),
        ("--set criticalLines=^label --set compare=none", "no effect with compare = none"),
        ("--set criticalLines=^label --set compare=f32", "no effect on a binary array"),
        ("--set criticalLines=^label --set compareCmd=cmp", "no effect with compareCmd"),
        ("--set 'criticalLines=('", "criticalLines"),
    ] {
        run(&lab, &format!("label {options}"), "").exits(2).says(said);
    }
}
