//! `--margin` with `--stop-early`. At `injectAt` the faults depend on the seed alone.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Lab, study::*};

/// Every fault is masked in the one, and a third of them in the other.
const SECTIONS: &str = "keepLogs = none\ncommand = ./oracle 1000 out\n[calm]\nonlyVariables = unused\n";

fn lab(more: &str) -> Lab {
    let lab = study("");
    lab.write("a.conf", DEFAULTS.replace("command = ./oracle 1000000 out\n", "") + SECTIONS + more);
    lab
}

fn iterations(lab: &Lab, section: &str) -> Vec<u64> {
    let own = records(lab, "logs").into_iter().filter(|record| record["section"] == section);
    let mut iterations = Vec::from_iter(own.map(|record| record["iteration"].as_u64().unwrap()));
    iterations.sort();
    iterations
}

fn rule(lab: &Lab) -> Value {
    header(&parts(lab, "logs")[0])["sections"][0]["early_stop"].clone()
}

#[test]
fn each_section_stops_at_its_own_margin_with_a_whole_sample() {
    let lab = lab("[mixed]\n");
    let ran = lab.carolfi("-c a.conf --margin 6 --stop-early --seed 1").exits(0);
    assert!(!ran.says("calm: stopped after 61 of at most 267 runs").stderr.contains("mixed: stopped after 61"));
    assert_eq!(iterations(&lab, "calm"), Vec::from_iter(1..=61));
    let mixed = iterations(&lab, "mixed");
    assert!(mixed.len() > 150 && mixed == Vec::from_iter(1..=mixed.len() as u64));
    let stats = lab.carolfi("stats").exits(0);
    assert!(!["incomplete", "unfinished"].iter().any(|word| (stats.stdout.clone() + &stats.stderr).contains(word)));
}

#[test]
fn a_resume_keeps_the_rule_unless_it_names_another_length() {
    let lab = lab("");
    lab.carolfi("-c a.conf --margin 6.5 --stop-early").exits(0);
    let stopped = json!({"margin": 6.5, "look": 57, "has_stopped": true});
    for length in ["", "--margin 6.5 --stop-early"] {
        lab.carolfi(&format!("-c a.conf --resume {length}")).exits(0).says("resuming with 57 of 57");
        assert_eq!(rule(&lab), stopped);
    }
    lab.carolfi("-c a.conf --resume -i 56").exits(2).says("plans 57 runs");
    lab.carolfi("report").exits(0);
    assert!(lab.read("stats/report.html").contains("within 6.5 points of its rate"));
    lab.carolfi("-c a.conf --resume -i 60").exits(0);
    lab.carolfi("-c a.conf --resume --margin 6.5").exits(0);
    assert_eq!((iterations(&lab, "calm").len(), rule(&lab)), (228, Value::Null));
    // The first look would be at about 125, but must not leave out runs that are on record.
    lab.carolfi("-c a.conf --resume --margin 3 --stop-early").exits(0).says("stopped after 228 of at most 1068");
    lab.carolfi("-c a.conf --resume --margin 1.5 --stop-early").exits(0).says("within ±1.5 points");
    assert!((253..270).contains(&iterations(&lab, "calm").len()));
}

#[test]
fn a_campaign_that_was_cut_short_fills_its_gaps_before_it_looks() {
    let lab = lab("");
    lab.carolfi("-c a.conf --margin 5 --stop-early").exits(0);
    let part = &parts(&lab, "logs")[0];
    let mut stored = header(part);
    stored["sections"][0]["counted_until"] = 0.into();
    stored["sections"][0]["early_stop"]["has_stopped"] = false.into();
    fs::write(part.header(), stored.to_string()).unwrap();
    let runs = fs::read_to_string(part.runs()).unwrap();
    fs::write(part.runs(), String::from_iter(runs.split_inclusive('\n').skip(10))).unwrap();
    lab.carolfi("stats").says("incomplete, with 63 of 385");
    lab.carolfi("run --resume").exits(0).says("stopped after 73");
    assert_eq!(iterations(&lab, "calm"), Vec::from_iter(1..=73));
}

#[test]
fn it_needs_a_margin_and_all_the_runs() {
    let lab = lab("");
    refused(&lab, "-c a.conf -i 400 --stop-early").says("--stop-early");
    refused(&lab, "-c a.conf --resume --stop-early").says("--margin");
    refused(&lab, "-c a.conf --margin 5 --stop-early --seed 1 --shard 1/2").says("a shard sees only its own runs");
    refused(&lab, "-c a.conf --margin 5 --stop-early --balance variable").says("each group's");
    lab.carolfi("check -c a.conf --margin 5 --stop-early").exits(0).says("385 injections");
}
