//! A campaign follows the speed of its runs, which may not be the baseline's.

use std::{collections::HashMap, fs};

use serde_json::Value;

use crate::support::{
    Lab, assert_checkpoints,
    chance::assert_uniform,
    study::{header, parts},
};

fn paced(percent: u32, keys: &str) -> (Lab, Vec<Value>) {
    let lab = Lab::with("cc -g -static", "campaign/paced.c");
    lab.carolfi(&format!("run -i 200 --set keepLogs=none --set maxWaitTime=10 {keys} -- ./paced {percent}")).exits(0);
    let runs = lab.runs("logs");
    (lab, runs)
}

fn number(run: &Value, field: &str) -> f64 {
    run[field].as_f64().unwrap()
}

fn tenths(lab: &Lab) -> Vec<f64> {
    let stats = lab.carolfi("stats --by time --format json").exits(0).json();
    let runs_of = |group: &Value| {
        let start: f64 = group["name"].as_str().unwrap().split('-').next().unwrap().parse().unwrap();
        vec![start / 100.0 + 0.05; number(group, "runs") as usize]
    };
    stats["groups"].as_array().unwrap().iter().flat_map(runs_of).collect()
}

#[test]
fn a_fault_is_placed_by_its_own_leaders_length() {
    for percent in [50, 170] {
        let (lab, runs) = paced(percent, "--set onlyVariables=kept");
        assert_checkpoints(&runs);
        assert_uniform(tenths(&lab), 0.2);

        let leaders = parts(&lab, "logs")[0].leaders();
        let line =
            |line: &str| serde_json::from_str(line).map(|it: Value| (it["leader"].clone(), number(&it, "seconds")));
        let lengths: HashMap<_, _> = fs::read_to_string(&leaders).unwrap().lines().flat_map(line).collect();
        let placed = Vec::from_iter(runs.iter().filter_map(|run| Some((run, lengths.get(&run["leader"])?))));
        assert!(placed.len() > 150, "{} of 200", placed.len());
        for (run, length) in placed {
            assert!((number(run, "progress") - number(run, "time") / length).abs() < 1e-5, "{run}");
        }
        // A torn line, or a lost file, leaves the estimates.
        fs::write(leaders, "{\"leader\":").unwrap();
        assert_eq!(tenths(&lab).len(), 200);
    }
}

#[test]
fn without_leaders_a_fault_is_placed_by_the_recent_runs_and_controls_give_the_run_time() {
    let (lab, runs) = paced(30, "--set faultSite=memory --set shortcuts=off");
    assert!(runs.iter().all(|run| run["leader"].is_null()));
    assert_uniform(tenths(&lab), 0.4);
    let timings = header(&parts(&lab, "logs")[0])["sections"][0]["timings"].as_array().unwrap().len();
    assert!(timings >= 200 / 32, "{timings}");
    let side = &lab.carolfi("compare logs logs --format json").exits(0).json()["pairs"][0]["a"];
    assert!(number(side, "timed_runs") as usize > timings, "{side}");
}
