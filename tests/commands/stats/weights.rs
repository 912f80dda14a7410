//! A run counts by its weight.

use serde_json::json;

use crate::support::{
    Lab,
    made_up::MadeUp,
    stats::{groups, stats},
};

/// `rare` has most of the SDCs on record, and few of those of a plain sample, of which 20% are SDCs.
fn balanced(digit: char, scale: f64) -> MadeUp {
    let common = json!({"variable": "common", "weight": 1.75 * scale});
    let rare = json!({"variable": "rare", "weight": 0.25 * scale});
    (MadeUp::new(digit, "s", "memory").with(30, "sdc", common.clone()).with(170, "masked", common))
        .with(110, "sdc", rare.clone())
        .with(90, "masked", rare)
}

#[test]
fn every_command_gives_the_weighted_rate_with_a_wider_interval() {
    let lab = Lab::new();
    balanced('a', 1.0).write(&lab, "logs");
    MadeUp::new('b', "s", "memory").with(80, "sdc", json!({})).with(320, "masked", json!({})).write(&lab, "plain");
    let [weighted, plain] = ["logs", "plain"].map(|logs| stats(&lab, logs)["total"]["outcomes"]["sdc"].clone());
    assert!(weighted["count"] == 140 && weighted["rate"] == 0.2, "{weighted}");
    assert!(weighted["low"].as_f64() < plain["low"].as_f64() && weighted["high"].as_f64() > plain["high"].as_f64());
    lab.carolfi("stats").exits(0).says("140 (20.0%)").says("as much as 256 of equal weight");
    assert_eq!(groups(&lab, "--by variable"), ["common=200", "rare=200"]);
    lab.carolfi("report").exits(0);
    let page = lab.read("stats/report.html");
    assert!(page.contains("20.0% caused a failure") && page.contains("<code>common</code> account for 65.6%"));
    let compared = lab.carolfi("compare plain logs --format json").exits(0).json();
    assert_eq!((&compared["verdict"], &compared["ratio"]["value"]), (&json!("inconclusive"), &json!(1.0)));
}

#[test]
fn the_scale_of_the_weights_changes_nothing() {
    let lab = Lab::new();
    balanced('a', 1.0).write(&lab, "a");
    balanced('b', 8.0).write(&lab, "b");
    let pair = &lab.carolfi("compare a b --format json").exits(0).json()["pairs"][0];
    assert_eq!(pair["a"], pair["b"]);
    assert_eq!(pair["verdicts"]["sdc"]["a"], pair["verdicts"]["sdc"]["b"]);
}

#[test]
fn a_record_with_an_impossible_weight_is_damaged() {
    for weight in [json!(0), json!(-1), json!(1e300), json!(null)] {
        let lab = Lab::new();
        balanced('a', 1.0).with(1, "sdc", json!({"weight": weight})).write(&lab, "logs");
        lab.carolfi("stats").exits(0).says("damaged records are left out: 1").says("140 (20.0%)");
    }
}
