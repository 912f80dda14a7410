//! Run times come from the whole campaign.

use serde_json::{Value, json};

use super::verdicts::{compare, program};
use crate::support::{Lab, made_up::MadeUp};

fn timed(digit: char, baseline: f64, seconds: f64, speed_test_seconds: f64) -> MadeUp {
    let timings = vec![json!({"seconds": seconds, "speed_test_seconds": speed_test_seconds}); 30];
    let made = program(digit, "solver", "memory", 300, json!({}));
    made.set("baseline/lengths", json!(vec![baseline; 3])).set("timings", timings.into())
}

fn between(a: MadeUp, b: MadeUp) -> Value {
    let lab = Lab::new();
    a.write(&lab, "a");
    b.write(&lab, "b");
    compare(&lab, "a b")
}

#[test]
fn load_during_the_baseline_does_not_change_the_run_time() {
    let result = between(timed('a', 1.0, 1.0, 1e-3), timed('b', 2.0, 1.0, 1e-3));
    assert_eq!((&result["ratio"]["value"], &result["pairs"][0]["b"]["timed_runs"]), (&json!(1.0), &json!(33)));
}

#[test]
fn a_machine_that_was_slower_throughout_is_not_blamed_on_the_program() {
    assert_eq!(between(timed('a', 1.0, 1.0, 1e-3), timed('b', 1.5, 1.5, 1e-3))["verdict"], "worse");
    assert_eq!(between(timed('a', 1.5, 1.5, 1.5e-3), timed('b', 1.0, 1.0, 1e-3))["verdict"], "inconclusive");
    let result = between(timed('a', 1.0, 1.0, 1e-3), timed('b', 1.5, 1.5, 1.5e-3));
    assert_eq!(result["verdict"], "inconclusive");
    assert!(result["pairs"][0]["notes"].to_string().contains("slower all through B's"), "{result}");
    // That it is slower on a faster machine leaves no doubt.
    assert_eq!(between(timed('a', 1.0, 1.0, 2e-3), timed('b', 1.5, 1.5, 1e-3))["verdict"], "worse");
}

/// It may act on what no hash covers, such as a file's presence.
#[test]
fn the_same_program_is_not_taken_to_have_the_same_run_time() {
    let built = |made: MadeUp| made.set("program_sha256", json!("11"));
    assert_eq!(between(built(timed('a', 1.0, 1.0, 1e-3)), built(timed('b', 2.0, 2.0, 1e-3)))["verdict"], "worse");
}

fn marked(digit: char, whole: f64, in_window: f64) -> MadeUp {
    let made = timed(digit, whole, in_window, 1e-3).set("baseline/seconds_in_window", json!(in_window));
    made.set("baseline/lengths_in_window", json!(vec![in_window; 3]))
}

#[test]
fn only_the_time_in_marked_windows_is_exposed() {
    let result = between(marked('a', 1.0, 0.25), marked('b', 8.0, 0.5));
    let b = &result["pairs"][0]["b"];
    assert_eq!([&result["ratio"]["value"], &b["exposed_seconds"], &b["run_seconds"]], [2.0, 0.5, 8.0]);
    let result = between(timed('a', 1.0, 1.0, 1e-3), marked('b', 1.0, 0.25));
    assert!(result["ratio"].is_null() && result["reason"].to_string().contains("Only one program marks"), "{result}");
}

#[test]
fn a_program_that_read_no_fault_is_not_called_better() {
    let unread = json!({"variable": "w", "shortcut": "never-read"});
    let a = MadeUp::new('a', "net", "exposed").with(100, "sdc", json!({"variable": "w"}));
    let result = between(a, MadeUp::new('b', "net", "exposed").with(100, "masked", unread));
    assert!(result["verdict"] == "inconclusive" && result["reason"].to_string().contains("a copy"), "{result}");
}
