//! The critical rate, and buffers whose faults have no effect.

use serde_json::{Value, json};

use crate::support::{
    Lab,
    made_up::MadeUp,
    stats::{groups, stats},
};

fn fault(variable: &str, critical: bool) -> Value {
    json!({"variable": variable, "critical": critical})
}

/// `scores` has most SDCs, and `labels` all critical ones.
fn network(digit: char, critical: usize) -> MadeUp {
    MadeUp::new(digit, "net", "exposed")
        .set("settings/comparison/critical_lines", json!("^label"))
        .with(critical, "sdc", fault("labels", true))
        .with(50 - critical, "sdc", fault("scores", false))
        .with(50, "masked", fault("scores", false))
}

#[test]
fn the_rate_is_in_every_format_and_ranks_filters_and_guards() {
    let lab = Lab::new();
    network('a', 20).write(&lab, "logs");
    let share = stats(&lab, "")["total"]["critical"].take();
    let in_thousandths = ["rate", "low", "high"].map(|field| (1e3 * share[field].as_f64().unwrap()).round());
    assert_eq!(in_thousandths, [200.0, 133.0, 289.0]);
    lab.carolfi("stats").exits(0).says("50 (50.0%)  20 (20.0%)");
    lab.carolfi("stats --format csv").exits(0).says("critical_count,critical_rate").says(",20,0.2,0.133");
    assert_eq!(groups(&lab, "--by variable --outcome critical"), ["labels=20", "scores=80"]);
    assert_eq!(stats(&lab, "--outcome critical,sdc")["total"]["share_of_failures"]["count"], 50);
    assert_eq!(lab.runs("logs --outcome critical").len(), 20);
    lab.carolfi("stats --fail-above critical=13").exits(1);
    lab.carolfi("stats --fail-above critical=30,sdc=70").exits(0);
    lab.carolfi("report --outcome critical").exits(0);
    assert!(lab.read("stats/report.html").contains("20.0% caused a critical SDC"));
}

#[test]
fn weights_count_and_a_sweep_is_exact() {
    let lab = Lab::new();
    network('a', 0).with(1, "sdc", json!({"critical": true, "weight": 100.0})).write(&lab, "weighted");
    assert_eq!(stats(&lab, "weighted")["total"]["critical"]["rate"], 0.5);
    network('a', 20).swept().write(&lab, "a");
    assert_eq!(stats(&lab, "a")["total"]["critical"], json!({"count": 20, "rate": 0.2, "low": 0.2, "high": 0.2}));
    network('b', 21).swept().write(&lab, "b");
    lab.carolfi("compare a b --outcome critical --fail-if-worse").exits(1);
    lab.carolfi("compare a b --outcome sdc --fail-if-worse").exits(0);
}

#[test]
fn without_the_key_there_is_no_rate_and_no_pass() {
    let lab = Lab::new();
    MadeUp::new('a', "net", "exposed").with(100, "sdc", json!({})).write(&lab, "logs");
    assert_eq!(stats(&lab, "")["total"]["critical"], Value::Null);
    for command in ["stats --fail-above critical=1", "runs --outcome critical"] {
        lab.carolfi(command).exits(2).says("criticalLines");
    }
    network('b', 20).write(&lab, "logs");
    assert_eq!(groups(&lab, "").len(), 2);
    for command in ["stats", "report", "compare net@a net@b"] {
        lab.carolfi(&format!("{command} --outcome critical")).exits(2).says("criticalLines");
    }
}

#[test]
fn compare_gives_critical_sdcs_a_verdict_of_their_own() {
    let lab = Lab::new();
    network('a', 45).write(&lab, "a");
    network('b', 3).write(&lab, "b");
    let compare = |options| lab.carolfi(&format!("compare a b --format json {options}")).exits(0).json();
    let all = compare("");
    assert_eq!([&all["verdict"], &all["verdicts"]["critical"]["verdict"]], ["inconclusive", "better"]);
    let critical = compare("--outcome critical");
    assert_eq!([&critical["verdict"], &critical["pairs"][0]["changes"][0]["variable"]], ["better", "labels"]);
}

#[test]
fn only_enough_faults_with_no_effect_raise_the_suspicion_of_a_copy() {
    let lab = Lab::new();
    let unread = |name| json!({"variable": name, "shortcut": "never-read"});
    let with = |runs, fields| MadeUp::new('a', "net", "exposed").with(runs, "masked", fields);
    let plain = json!({"variable": "w"});
    let cases = [
        (
            with(10, unread("w")).with(9, "masked", unread("b")).with(1, "sdc", json!({"variable": "c"})),
            Some("10 faults in w was"),
        ),
        (with(20, unread("w")).with(1, "sdc", plain.clone()), None),
        (with(9, unread("w")), None),
        (with(30, plain.clone()), Some("none of the 30 faults in w had any effect")),
        (with(29, plain.clone()), None),
        (with(40, plain.clone()).with(5, "sdc", json!({"variable": "b"})), Some("40 faults in w had any effect")),
        (
            with(40, plain.clone()).with(5, "sdc", json!({"variable": "b"})).with(
                95,
                "masked",
                json!({"variable": "b"}),
            ),
            None,
        ),
        (with(30, plain).set("settings/comparison/format", json!("none")), None),
        (MadeUp::new('a', "net", "memory").with(50, "masked", unread("w")), None),
    ];
    for (index, (campaign, said)) in cases.into_iter().enumerate() {
        campaign.write(&lab, &format!("logs{index}"));
        let notes = stats(&lab, &format!("logs{index}"))["notes"].to_string();
        assert!(said.map_or(notes == "[]", |said| notes.contains(said)), "{index}: {notes}");
    }
}
