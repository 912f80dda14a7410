//! `compare` as a check in CI.

use serde_json::json;

use super::verdicts::{against_plain, compare, program};
use crate::support::{Lab, made_up::MadeUp};

#[test]
fn a_threshold_allows_so_much_and_no_more() {
    let lab = against_plain(&program('b', "b", "memory", 320, json!({})));
    let low = compare(&lab, "a b")["ratio"]["low"].as_f64().unwrap();
    assert!((1.6..1.8).contains(&low), "{low}");
    lab.carolfi("compare a b --fail-if-worse --threshold 50").exits(1).says("guard: failed; B is more than 50% worse");
    lab.carolfi("compare a b --threshold 50%").exits(1);
    lab.carolfi("compare a b --threshold 90").exits(0).says("verdict: worse").says("do not rule that out");
    lab.carolfi("compare a b --threshold 200").exits(0).says("guard: passed; B is not more than 200% worse");
    let result = compare(&lab, "a b --threshold 90");
    assert_eq!((&result["threshold"], &result["exceeds_threshold"]), (&json!(90.0), &json!(false)));
    for bad in ["-5", "nan", "2,5"] {
        lab.carolfi(&format!("compare a b --threshold {bad}")).exits(2).says("a percentage from 0 up");
    }
}

#[test]
fn a_threshold_does_not_pass_what_has_no_verdict() {
    let lab = against_plain(&program('b', "b", "memory", 0, json!({})).set("counted_until", json!(200)));
    lab.carolfi("compare a b --threshold 1000").exits(2).says("none is possible");
}

#[test]
fn a_guard_that_could_not_have_failed_does_not_pass() {
    let lab = against_plain(&MadeUp::new('b', "b", "memory").with(2, "masked", json!({})));
    MadeUp::new('c', "c", "memory").with(2, "masked", json!({})).write(&lab, "c");
    lab.carolfi("compare b c").exits(0);
    lab.carolfi("compare b c --fail-if-worse").exits(2).says("so few runs");
    lab.carolfi("compare a a").exits(0);
    lab.carolfi("compare a a --fail-if-worse").exits(2).says("the very same runs");
}

#[test]
fn variable_faults_leave_the_verdict_to_the_other_sites_of_their_own_section() {
    let lab = Lab::new();
    let write = |digit, logs, section: &str, site, sdcs| {
        let made = program(digit, &format!("{section}-{site}"), site, sdcs, json!({}));
        made.set("settings/written_section", json!(section)).write(&lab, logs);
    };
    write('a', "a", "solver", "variable", 20);
    write('b', "a", "solver", "memory", 200);
    write('c', "b", "solver", "variable", 200);
    write('d', "b", "solver", "memory", 20);
    lab.carolfi("compare a b --fail-if-worse").exits(0).says("verdict: better").says("no part in the verdict");
    write('e', "a", "other", "variable", 20);
    write('f', "b", "other", "variable", 200);
    lab.carolfi("compare a b --fail-if-worse").exits(2).says("--set faultSite=memory,register");
}
