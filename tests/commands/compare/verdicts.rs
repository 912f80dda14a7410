//! `compare`. The simulations of its error rate are beside the intervals, in `src/stats.rs`.

use serde_json::{Value, json};

use crate::support::{Lab, made_up::MadeUp};

pub fn program(digit: char, section: &str, site: &str, sdcs: usize, fields: Value) -> MadeUp {
    MadeUp::new(digit, section, site).with(sdcs, "sdc", fields.clone()).with(400 - sdcs, "masked", fields)
}

pub fn against_plain(b: &MadeUp) -> Lab {
    let lab = Lab::new();
    program('a', "plain", "memory", 160, json!({})).write(&lab, "a");
    b.write(&lab, "b");
    lab
}

pub fn compare(lab: &Lab, arguments: &str) -> Value {
    lab.carolfi(&format!("compare --format json {arguments}")).exits(0).json()
}

#[test]
fn a_lower_rate_that_comes_from_more_time_or_more_memory_is_no_improvement() {
    let longer = |b: MadeUp| b.set("baseline/lengths", json!([4.0, 4.0, 4.0]));
    for padded in [
        longer(program('b', "b", "memory", 40, json!({}))),
        program('b', "b", "memory", 40, json!({"population_bits": 4000})),
        longer(program('b', "b", "memory", 160, json!({"draws": 6, "late_draws": 2}))),
    ] {
        let result = compare(&against_plain(&padded), "a b --fail-if-worse");
        assert_eq!((&result["verdict"], &result["ratio"]["value"]), (&json!("inconclusive"), &json!(1.0)));
    }
}

#[test]
fn the_same_rate_for_longer_is_a_regression() {
    let lab =
        against_plain(&program('b', "b", "memory", 160, json!({})).set("baseline/lengths", json!([2.0, 2.0, 2.0])));
    lab.carolfi("compare a b").exits(0).says("verdict: worse");
    lab.carolfi("compare a b --fail-if-worse").exits(1).says("2.00 (");
    assert_eq!(compare(&lab, "b a --fail-if-worse")["verdict"], "better");
}

#[test]
fn unsteady_run_times_widen_the_interval() {
    let unsteady = program('b', "b", "memory", 160, json!({})).set("baseline/lengths", json!([1.0, 2.0, 3.0]));
    assert_eq!(compare(&against_plain(&unsteady), "a b")["verdict"], "inconclusive");
}

#[test]
fn each_kind_of_failure_has_its_verdict_and_a_detection_is_none() {
    let lab =
        against_plain(&MadeUp::new('b', "b", "memory").with(240, "detected", json!({})).with(160, "crash", json!({})));
    let result = compare(&lab, "a b");
    let verdicts = ["sdc", "crash", "hang", "failures"].map(|kind| result["verdicts"][kind]["verdict"].clone());
    assert_eq!(verdicts, ["better", "worse", "inconclusive", "inconclusive"]);
    assert_eq!((&result["verdict"], &result["covers"]), (&verdicts[3], &json!(["sdc", "crash", "hang", "no-output"])));
    assert_eq!(compare(&lab, "a b --outcome sdc")["verdict"], "better");
    lab.carolfi("compare a b --outcome crash --fail-if-worse").exits(1);
}

#[test]
fn unlike_experiments_are_refused_with_the_reason() {
    let same = || program('b', "b", "memory", 10, json!({}));
    for (b, reason) in [
        (program('b', "b", "register", 10, json!({})), "different sites (memory and register)"),
        (program('b', "b", "memory", 10, json!({"model": "zero"})), "different models (single and zero)"),
        (same().set("settings/population/bits", json!(["sign"])), "different bits"),
        (same().set("settings/population/system_libraries", json!(false)), "the same systemLibraries"),
        (same().set("settings/comparison/tolerance", json!(0.1)), "forgive different errors"),
        (same().set("settings/comparison/format", json!("none")), "only one of them judges"),
        (MadeUp::new('b', "b", "memory").with(3, "failed", json!({})), "no run of b got a fault"),
    ] {
        against_plain(&b).carolfi("compare a b").exits(2).says(reason);
    }
}

#[test]
fn rates_that_prove_nothing_are_shown_without_a_verdict() {
    let good = || program('b', "b", "memory", 0, json!({}));
    let mut elsewhere = good();
    elsewhere.header["started"] = json!({"host": {"cpu": "another"}});
    let in_libraries = program('b', "b", "memory", 0, json!({"draws": 3}));
    for (b, reason) in [
        (good().set("failed_control", json!("it crashed")), "went wrong without a fault"),
        (good().set("failed_control", json!("it crashed")).in_format_1(), "went wrong without a fault"),
        (good().set("counted_until", json!(200)), "is unfinished"),
        (good().set("counted_until", json!(0)), "is unfinished"),
        (good().in_format_1(), "different formats"),
        // It began in format 1, and was resumed.
        (good().set("environment", Value::Null), "different formats"),
        (good().set("engine", json!("gdb")), "same --engine"),
        (good().set("jobs", json!(64)), "same --jobs"),
        (elsewhere, "different processors"),
        (good().set("settings/inject_at", json!({"function": "f"})), "injectAt"),
        (good().set("settings/window_end", json!(0.5)), "different shares"),
        (program('b', "b", "memory", 0, json!({"population_bits": null})), "lack"),
    ] {
        let lab = against_plain(&b);
        lab.carolfi("compare a b").exits(0).says("verdict: inconclusive").says(reason);
        lab.carolfi("compare a b --fail-if-worse").exits(2).says("none is possible").says(reason);
    }
    let lab = against_plain(&in_libraries.set("settings/population/system_libraries", json!(false)));
    lab.carolfi("compare b b --fail-if-worse").exits(2).says("systemLibraries = true");
    let lab = Lab::new();
    program('a', "plain", "variable", 200, json!({})).write(&lab, "logs");
    program('b', "hardened", "variable", 0, json!({})).write(&lab, "logs");
    let shown = lab.write("plain", "the program itself").carolfi("compare plain hardened").exits(0);
    shown.says("50.0% (45.1–54.9%)").says("1.00 s").says("verdict: inconclusive").says("Variable faults cannot show");
}

#[test]
fn sections_pair_up_by_model_and_one_regression_is_enough() {
    let lab = Lab::new();
    for (digit, logs, model, sdcs) in
        [('a', "a", "single", 200), ('b', "a", "zero", 20), ('c', "b", "single", 20), ('d', "b", "zero", 200)]
    {
        program(digit, &format!("{logs}-{model}"), "memory", sdcs, json!({"model": model})).write(&lab, logs);
    }
    let result = compare(&lab, "a b");
    assert_eq!(
        [&result["pairs"][0]["verdict"], &result["pairs"][1]["verdict"], &result["verdict"]],
        ["better", "worse", "worse"]
    );
    lab.carolfi("compare a b/b-zero").exits(2).says("name one on each side");
}

#[test]
fn a_verdict_says_what_may_have_biased_it() {
    let good = |fields| program('b', "b", "memory", 0, fields);
    for (b, note) in [
        (good(json!({})).with(40, "failed", json!({})), "could have ended"),
        (good(json!({"draws": 3})), "nothing could be hit"),
        (good(json!({})).set("settings/max_wait_time", json!(9.0)), "differ in maxWaitTime"),
        (good(json!({})).set("settings/comparison/ignore_lines", json!("a")), "by different rules"),
    ] {
        against_plain(&b).carolfi("compare a b").exits(0).says("verdict: better").says(note);
    }
    let lab = against_plain(&good(json!({})));
    good(json!({})).write_shard(&lab, "half", "1/2");
    let result = compare(&lab, "a half");
    assert_eq!((&result["verdict"], &result["pairs"][0]["notes"]), (&json!("better"), &json!([])));
}

#[test]
fn failed_runs_that_could_turn_the_verdict_leave_it_open() {
    let b = program('b', "b", "memory", 0, json!({})).with(300, "failed", json!({}));
    assert_eq!(compare(&against_plain(&b), "a b --fail-if-worse")["verdict"], "inconclusive");
}

#[test]
fn an_abandoned_campaign_does_not_block_the_one_that_replaced_it() {
    let lab = against_plain(&program('b', "b", "memory", 0, json!({})));
    program('c', "b", "memory", 400, json!({})).set("counted_until", json!(0)).write(&lab, "b");
    assert_eq!(compare(&lab, "a b --fail-if-worse")["verdict"], "better");
}
