//! `stats --by` and `--tolerance`.

use serde_json::json;

use crate::support::{
    Lab,
    made_up::MadeUp,
    stats::{groups, stats},
};

#[test]
fn variables_are_told_apart_by_declaration_and_ranked_by_their_share_of_failures() {
    let lab = Lab::new();
    let variable = |name, file, line| json!({"variable": name, "file": file, "line": line});
    MadeUp::new('a', "s", "variable")
        .with(1, "crash", variable("unlucky", "/a/main.c", 1))
        .with(5, "sdc", variable("i", "/a/main.c", 9))
        .with(45, "masked", variable("i", "/a/main.c", 9))
        .with(2, "hang", variable("i", "/a/util.c", 3))
        .with(9, "detected", variable("i", "/b/util.c", 3))
        .write(&lab, "logs");
    let ranked = ["i (main.c:9)=50", "i (/a/util.c:3)=2", "unlucky (main.c:1)=1", "i (/b/util.c:3)=9"];
    assert_eq!(groups(&lab, "--by variable"), ranked);
    assert_eq!(stats(&lab, "--by variable --top 1")["groups"][0]["share_of_failures"]["rate"], 5.0 / 8.0);
}

#[test]
fn every_grouping_puts_each_run_in_one_group() {
    let lab = Lab::new();
    let known = json!({
        "function": "f", "at_file": "a.c", "at_line": 7, "register": "rax", "bits": [10], "time": 0.25, "thread": 2,
        "signal": "SIGSEGV", "model": "lsb",
    });
    MadeUp::new('a', "s", "register")
        .with(2, "crash", known)
        .with(1, "masked", json!({"bits": [9], "time": 1.2, "thread": 10}))
        .with(1, "masked", json!({"bits": [1, 2]}))
        .write(&lab, "logs");
    for (by, expected) in [
        ("model", "lsb=2 single=2"),
        ("site", "register=4"),
        ("function", "f=2 (none)=2"),
        ("line", "a.c:7=2 (none)=2"),
        ("register", "rax=2 (none)=2"),
        ("bit", "9=1 10=2 (several)=1"),
        ("time", "20-30%=2 90-100%=1 (none)=1"),
        ("thread", "2=2 10=1 (none)=1"),
        ("signal", "SIGSEGV=2 (none)=2"),
    ] {
        assert_eq!(groups(&lab, &format!("--by {by}")).join(" "), expected);
    }
}

#[test]
fn the_table_says_what_rates_do_not_show() {
    let lab = Lab::new();
    MadeUp::new('a', "s\u{1b}[2J", "variable")
        .with(1, "detected", json!({"false_alarm": true, "variables_met": 8, "optimised_out": 2}))
        .with(2, "detected", json!({"false_alarm": false}))
        .with(1, "masked", json!({"after": "00"}))
        .with(6, "failed", json!({}))
        .write(&lab, "logs");
    let table =
        lab.carolfi("stats").exits(0).says("3 (75.0%)").says("left out of every rate: 6").says("1 of 3 detected");
    assert!(!table.says("zero on zero: 1").says("25.0% were optimised out").stdout.contains('\u{1b}'));
}

#[test]
fn every_share_is_made_of_numbers_and_failed_is_one_of_all_runs() {
    let lab = Lab::new();
    MadeUp::new('a', "a", "memory").with(3, "sdc", json!({})).with(1, "failed", json!({})).write(&lab, "logs");
    MadeUp::new('b', "b", "memory").with(2, "failed", json!({})).write(&lab, "logs");
    let groups = &stats(&lab, "")["groups"];
    assert_eq!(["sdc", "failed"].map(|outcome| groups[0]["outcomes"][outcome]["rate"].clone()), [1.0, 0.25]);
    assert_eq!(groups[1]["outcomes"]["sdc"], json!({"count": 0, "rate": 0.0, "low": 0.0, "high": 1.0}));
}

#[test]
fn a_tolerance_forgives_only_measured_errors_within_it() {
    let lab = Lab::new();
    let error = |error: Option<f64>| {
        let severity = json!({"unit": "numbers", "differences": 1, "first": "", "max_relative_error": error});
        json!({"severity": severity})
    };
    MadeUp::new('a', "s", "memory")
        .set("settings/comparison", json!({"format": "text", "tolerance": 1e-9}))
        .with(1, "sdc", error(Some(1e-6)))
        .with(2, "sdc", error(Some(0.01)))
        .with(4, "sdc", error(None))
        .with(8, "crash", error(Some(1e-6)))
        .write(&lab, "logs");
    let sdcs =
        |tolerance| stats(&lab, &format!("--tolerance {tolerance}"))["total"]["outcomes"]["sdc"]["count"].clone();
    assert_eq!(["1e-7", "1e-3", "0.01", "1e9"].map(sdcs), [7, 6, 4, 4]);
    lab.carolfi("stats --tolerance 1e-9").exits(0).says("stay SDCs: 4");
    lab.carolfi("stats --tolerance 0").exits(2).says("ran with tolerance = 1e-9");
    MadeUp::new('b', "exact", "memory").with(1, "sdc", json!({})).write(&lab, "logs");
    lab.carolfi("stats --tolerance 1").exits(2).says("section exact").says("--set compare=text");
    lab.carolfi("stats --tolerance 0,5").exits(2).says("such as 0.01");
}

#[test]
fn a_run_that_was_resumed_on_a_slower_machine_is_placed_in_its_own_window() {
    let lab = Lab::new();
    MadeUp::new('a', "s", "memory").with(1, "sdc", json!({"time": 1.1, "window_end": 2.0})).write(&lab, "logs");
    assert_eq!(stats(&lab, "--by time")["groups"][0]["name"], "50-60%");
}
