//! `--recover`, on a store whose journal holds the new `state`.

use serde_json::json;

use crate::support::{Lab, Ran, storage::explore};

const SETUP: &str = "echo v0 > state";
const COMMIT: &str = "echo v1 > new; sync new; mv new journal; sync .; echo saved";
const CHECK: &str = "grep -qx v1 state || { ! grep -q saved && grep -qx v0 state; }";

fn recover(lab: &Lab, options: &str, replay: &str) -> Ran {
    let script = shell_words::quote(&format!("if [ -e journal ]; then {replay}; fi")).into_owned();
    explore(lab, &format!("powercut --format json {options} --recover {script}"), SETUP, CHECK, COMMIT)
}

#[test]
fn a_recovery_that_drops_its_journal_too_soon_is_broken_only_by_a_second_cut() {
    let lab = Lab::new();
    let replay = "cat journal > state; rm journal";
    explore(&lab, "powercut", SETUP, &format!("[ ! -e journal ] || {{ {replay}; }}; {CHECK}"), COMMIT).exits(0);

    let found = recover(&lab, "", replay).exits(1).json();
    let failure = &found["failures"][0];
    assert_eq!(
        (&failure["cut_after"], &failure["missing_syncs"]),
        (&json!("remove journal"), &json!(["fsync of the file state"]))
    );
    assert!(failure["first_cut"]["cut_after"].is_string(), "{found:#}");
    let kept = lab.path(failure["folder"].as_str().unwrap());
    assert!(kept.join("state").exists() && !kept.join("journal").exists());
    let on_one_job = recover(&lab, "-j 1", replay).json();
    assert_eq!((&on_one_job["states"], &on_one_job["broken"]), (&found["states"], &found["broken"]));
}

#[test]
fn a_recovery_that_can_be_repeated_is_safe_and_says_when_it_was_capped() {
    let lab = Lab::new();
    let replay = "cat journal > state; sync state; rm journal; echo replayed";
    let found = recover(&lab, "", replay).exits(0).json();
    assert_eq!((&found["capped"], &found["recovery"]["changing"]), (&json!(false), &json!(2)), "{found:#}");
    assert!(found["recovery"]["states"].as_u64().unwrap() > 10);
    let found = recover(&lab, "--max-states 30", replay).exits(0).json();
    assert!(found["recovery"]["capped"] == true && found["states"].as_u64().unwrap() <= 30, "{found:#}");
}

#[test]
fn a_recovery_that_fails_breaks_its_state() {
    let lab = Lab::new();
    let replay = "mkdir busy || exit 7; cat journal > state; sync state; rm journal; rmdir busy";
    recover(&lab, "", replay).exits(1).says("the recovery exited with status 7");
    recover(&lab, "", "exit 3").exits(2).says("complete final state").says("the recovery exited with status 3");
    explore(&lab, "powercut --recover ''", "", "true", "mkdir a").exits(2).says("--recover is empty");
}
