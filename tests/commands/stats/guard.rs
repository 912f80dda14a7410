//! `stats --fail-above`.

use serde_json::json;

use crate::support::{Lab, Ran, made_up::MadeUp};

/// Its SDC rate is 20%, from 13.3% to 28.9%.
fn campaign(digit: char, section: &str) -> MadeUp {
    let severity = json!({"unit": "numbers", "differences": 1, "first": "", "max_relative_error": 0.001});
    MadeUp::new(digit, section, "memory")
        .set("settings/comparison", json!({"format": "text"}))
        .with(20, "sdc", json!({"severity": severity}))
        .with(10, "crash", json!({}))
        .with(70, "masked", json!({}))
}

fn guard(campaign: &MadeUp, options: &str) -> Ran {
    let lab = Lab::new();
    campaign.write(&lab, "logs");
    lab.carolfi(&format!("stats --fail-above {options}"))
}

#[test]
fn only_a_whole_interval_above_the_limit_fails() {
    let guard = |options| guard(&campaign('a', "s"), options);
    guard("sdc=13.3").exits(1).says("20 (20.0%)").says("FAIL s: sdc 20.0% (13.3–28.9%) is above 13.3%");
    guard("sdc=13.4%").exits(0).says("the interval holds the limit");
    guard("SDC=29").exits(0).says("the whole interval of sdc is below 29%");
    guard("sdc=29,hang=0 --fail-above failures=20").exits(1).says("FAIL s: failures");
    guard("sdc=5 --tolerance 0.01").exits(0);
    guard("sdc=5 --format csv").exits(1).says("FAIL s");
    let result = &guard("sdc=5,crash=50 --format json").exits(1).json()["fail_above"];
    let checks = &result["checks"];
    assert_eq!(
        json!([result["exceeded"], checks[0]["verdict"], checks[1]["verdict"]]),
        json!([true, "above", "below"])
    );
    for bad in ["sdc", "sdc=0,5", "sdc=100", "sdc=-1", "sdc=nan", "wrong=5", "sdc=5,sdc=6"] {
        assert!(guard(bad).exits(2).stdout.is_empty(), "{bad}");
    }
}

#[test]
fn every_experiment_is_checked_even_if_top_hides_it() {
    let lab = Lab::new();
    MadeUp::new('a', "a", "memory").with(100, "masked", json!({})).write(&lab, "logs");
    campaign('b', "b").write(&lab, "logs");
    campaign('c', "c").write(&lab, "logs");
    campaign('d', "d").keeping(|iteration| iteration < 50).write(&lab, "logs");
    lab.carolfi("stats --top 1 --fail-above sdc=5")
        .exits(1)
        .says("FAIL b")
        .says("FAIL c")
        .says("no verdict for section d");
}

#[test]
fn what_could_not_look_is_no_pass() {
    let blind = MadeUp::new('a', "s", "memory").set("settings/comparison", json!({"format": "none"}));
    let blind = blind.with(100, "masked", json!({}));
    for (campaign, limit, cause) in [
        (&campaign('a', "s").set("counted_until", json!(90)), "sdc=50", "unfinished, with 90 of 100"),
        (&campaign('a', "s").set("counted_until", json!(0)), "sdc=50", "unfinished, with 0 of 100"),
        (&campaign('a', "s").set("failed_control", json!("it crashed")), "sdc=50", "without a fault"),
        (&MadeUp::new('a', "s", "memory").with(9, "failed", json!({})), "sdc=5", "no run got a fault"),
        (&MadeUp::new('a', "s", "memory").with(3, "masked", json!({})), "sdc=50", "so few runs (3)"),
        (&blind, "sdc=5", "compare = none"),
        (&blind, "failures=5", "compare = none"),
    ] {
        guard(campaign, limit).exits(2).says(cause).says("Rates are shares");
    }
    guard(&blind, "crash=5").exits(0);
    let lab = Lab::new();
    campaign('a', "s").write_shard(&lab, "logs", "1/2");
    lab.carolfi("stats --fail-above sdc=50").exits(2).says("50 of 100");
}
