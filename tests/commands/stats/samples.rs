//! The rates of an unfinished campaign come from a fair sample only.

use serde_json::json;

use crate::support::{Lab, made_up::MadeUp, stats::stats};

fn campaign() -> MadeUp {
    MadeUp::new('a', "s", "memory").with(40, "sdc", json!({}))
}

fn with_checkpoints() -> MadeUp {
    campaign().set("notes", json!(["checkpoints: on, at about 1.0 ms each"]))
}

/// The iterations that count, by the word of both `runs` and `stats`.
#[track_caller]
fn counted(lab: &Lab, logs: &str) -> Vec<u64> {
    let runs = lab.runs(logs).into_iter().filter(|run| run["counted"] == true);
    let mut iterations: Vec<_> = runs.map(|run| run["iteration"].as_u64().unwrap()).collect();
    assert_eq!(stats(lab, logs)["total"]["runs"], iterations.len());
    iterations.sort();
    iterations
}

#[test]
fn only_a_whole_and_confirmed_start_counts() {
    let with_gaps = |iteration| iteration <= 20 || iteration % 3 == 0 && iteration != 21;
    let mut resumed = campaign().in_format_1().keeping(with_gaps);
    resumed.header["resumed"] = json!([{}]);
    for (case, (campaign, expected)) in [
        (with_checkpoints(), 40),
        (with_checkpoints().set("counted_until", json!(10)).keeping(with_gaps), 10),
        (with_checkpoints().set("counted_until", json!(0)), 0),
        (with_checkpoints().set("counted_until", json!(10)).set("failed_control", json!("it crashed")), 10),
        // The header vouches for records that are gone.
        (with_checkpoints().keeping(with_gaps), 0),
        (campaign().keeping(with_gaps), 20),
        (with_checkpoints().in_format_1(), 40),
        (with_checkpoints().in_format_1().keeping(|iteration| iteration < 40), 0),
        (campaign().in_format_1().keeping(with_gaps), 20),
        (campaign().in_format_1().set("failed_control", json!("it crashed")), 0),
        (resumed, 0),
    ]
    .into_iter()
    .enumerate()
    {
        let lab = Lab::new();
        campaign.write(&lab, "logs");
        assert_eq!(counted(&lab, "logs"), Vec::from_iter(1..=expected), "case {case}");
    }
}

#[test]
fn each_shard_counts_as_far_as_it_has_come() {
    let lab = Lab::new();
    campaign().set("counted_until", json!(4)).write_shard(&lab, "logs", "1/2");
    campaign().set("counted_until", json!(8)).write_shard(&lab, "logs", "2/2");
    assert_eq!(counted(&lab, "logs"), [1, 2, 3, 4, 6, 8]);
}

#[test]
fn of_the_copies_of_a_shard_the_latest_and_soundest_decides() {
    let lab = Lab::new();
    with_checkpoints().set("counted_until", json!(10)).keeping(|iteration| iteration < 30).write(&lab, "early");
    with_checkpoints().keeping(|iteration| iteration % 2 == 0).write(&lab, "cut");
    with_checkpoints().write(&lab, "whole");
    assert_eq!(counted(&lab, "early cut whole").len(), 40);
    let failed = with_checkpoints().set("counted_until", json!(0)).set("checkpoints_failed", json!(true));
    failed.set("failed_control", json!("a checkpoint crashed")).keeping(|_| false).write(&lab, "failed");
    assert_eq!(counted(&lab, "early failed"), [0; 0]);
}

#[test]
fn without_a_fair_sample_no_command_shows_a_rate() {
    let lab = Lab::new();
    with_checkpoints().set("counted_until", json!(0)).write(&lab, "logs");
    for command in ["stats", "stats --by variable", "compare s s", "report"] {
        assert!(!lab.carolfi(command).exits(0).says("no rate yet").stdout.contains(".0%"), "{command}");
    }
    let page = lab.read("stats/report.html");
    assert!(page.contains("no rate yet") && !page.contains(".0%"));
}
