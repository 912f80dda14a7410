//! A row is one experiment, and says what weakens it.

use std::fs;

use carolfi::store::{format::header_text, record::Header};
use serde_json::{Value, json};

use crate::support::{
    Lab,
    made_up::MadeUp,
    stats::{groups, stats},
    study::parts,
};

fn campaign(digit: char, outcome: &str) -> MadeUp {
    let settings = json!({
        "section": "s", "directory": "/study", "population": {"site": "memory", "system_libraries": true},
        "launch": {"program": "/study/solver", "arguments": ["/data/in.dat"], "directory": "/study"},
    });
    MadeUp::new(digit, "s", "memory")
        .set("settings", settings)
        .set("program_sha256", json!("11"))
        .set("programs", json!({"/study/solver": "11", "/study/libm.so": "22"}))
        .set("inputs", json!({"/data/in.dat": "33"}))
        .set("golds", json!([{"output": "/study/out", "sha256": "44"}]))
        .with(10, outcome, json!({"variable": "x"}))
}

fn beside_the_first(second: &MadeUp) -> Lab {
    let lab = Lab::new();
    campaign('a', "sdc").write(&lab, "logs");
    second.write(&lab, "logs");
    lab
}

#[test]
fn whatever_can_change_an_outcome_gets_its_own_row_and_is_named() {
    for (path, value, label) in [
        ("program_sha256", json!("99"), "program 99"),
        ("programs", json!({"/study/solver": "11", "/study/libm.so": "99"}), "libraries and child programs #2"),
        ("stdin_sha256", json!("99"), "input #2"),
        ("golds", json!([{"output": "/study/out", "sha256": "99"}]), "undisturbed result #2"),
        ("golds", json!([{"output": "-", "sha256": "44"}]), "outputs #2"),
        ("engine", json!("gdb"), "engine gdb"),
        ("settings/launch/arguments", json!(["-x"]), "arguments #2"),
        ("settings/launch/environment", json!([["A", "b"]]), "environment #2"),
        ("settings/detect_exit_codes", json!([2, 77]), "detectExitCode 2,77"),
        ("settings/population/bits", json!([{"range": [48, 62]}]), "bits 48-62"),
        ("settings/max_wait_time", json!(0.5), "maxWaitTime 0.5"),
        ("settings/pre_exec_script", json!("true"), "preExecScript #2"),
    ] {
        let rows = groups(&beside_the_first(&campaign('b', "masked").set(path, value)), "");
        assert_eq!(rows[1..], [format!("s@bbbbbbbb ({label})=10")], "{path}");
    }
    let rows = groups(&beside_the_first(&campaign('b', "masked").in_format_1()), "");
    assert_eq!(rows, ["s@aaaaaaaa (carolfi, format 2)=10", "s@bbbbbbbb (carolfi, format 1)=10"]);
}

#[test]
fn what_a_resume_or_a_few_golden_runs_leave_to_chance_splits_no_experiment() {
    let polling = campaign('b', "masked").set("baseline/failed_exits", json!([{"program": "grep", "status": 1}]));
    assert_eq!(groups(&beside_the_first(&polling), ""), ["s=20"]);

    let lab = Lab::new();
    campaign('a', "sdc").in_format_1().write(&lab, "logs");
    campaign('b', "sdc").in_format_1().write(&lab, "logs");
    let header = parts(&lab, "logs")[1].header();
    fs::write(&header, header_text(&Header::read(&header).unwrap()).unwrap()).unwrap();
    assert_eq!(groups(&lab, ""), ["s=20"]);
}

#[test]
fn inputs_that_have_changed_places_do_not_pool() {
    let lab = Lab::new();
    campaign('a', "sdc").set("inputs", json!({"/study/x": "55", "/study/y": "66"})).write(&lab, "logs");
    campaign('b', "sdc").set("inputs", json!({"/study/x": "66", "/study/y": "55"})).write(&lab, "logs");
    assert_eq!(groups(&lab, ""), ["s@aaaaaaaa (input names #1)=10", "s@bbbbbbbb (input names #2)=10"]);
}

#[test]
fn another_seed_pools_whatever_its_paths_and_its_harmless_keys() {
    let mut moved = campaign('b', "masked").set("settings/keep_logs", json!("none")).set("jobs", json!(9));
    let text = moved.header.to_string().replace("/study", "/else/where").replace("/data", "/copy");
    moved.header = serde_json::from_str(&text).unwrap();
    let all = stats(&beside_the_first(&moved), "");
    assert_eq!((&all["groups"][0]["runs"], &all["notes"]), (&json!(20), &json!([])));
    assert_eq!(all["total"]["outcomes"]["sdc"]["rate"], 0.5);
}

#[test]
fn no_grouping_and_no_total_adds_up_unlike_experiments() {
    let other_section = MadeUp::new('b', "t", "memory").with(10, "masked", json!({"variable": "x"}));
    for second in [campaign('b', "masked").set("program_sha256", json!("99")), other_section] {
        let lab = beside_the_first(&second);
        for by in ["section", "variable", "site", "campaign", "model,bit"] {
            let all = stats(&lab, &format!("--by {by}"));
            let rates = all["groups"].as_array().unwrap().iter().map(|group| &group["outcomes"]["sdc"]["rate"]);
            assert_eq!(Vec::from_iter(rates), [1.0, 0.0], "{by}");
            assert_ne!(all["groups"][0]["name"], all["groups"][1]["name"]);
            assert_eq!(all["total"]["outcomes"]["sdc"], json!({"count": 10, "rate": null, "low": null, "high": null}));
            assert!(!lab.carolfi(&format!("stats --by {by}")).exits(0).stdout.contains("50.0%"));
        }
        let listed = lab.runs("logs");
        assert_ne!(listed[0]["experiment"], listed[10]["experiment"]);
    }
}

#[test]
fn a_repeated_seed_counts_once_and_a_longer_repeat_adds_its_further_runs() {
    let mut again = campaign('b', "crash").with(5, "masked", json!({}));
    again.header["seed"] = campaign('a', "sdc").header["seed"].clone();
    let lab = beside_the_first(&again);
    let outcomes = &stats(&lab, "")["total"]["outcomes"];
    assert_eq!(["sdc", "crash", "masked"].map(|outcome| outcomes[outcome]["count"].clone()), [10, 0, 5]);
    lab.carolfi("stats").exits(0).says("10 runs repeat others");
    let listed = lab.runs("logs");
    assert_eq!((listed.len(), listed.iter().filter(|run| run["counted"] == true).count()), (25, 15));
}

#[test]
fn compare_refuses_a_mixture_and_what_it_offers_works_when_pasted() {
    let lab = Lab::new();
    campaign('a', "sdc").write(&lab, "my logs");
    // Two shards of one campaign, between which the program was rebuilt.
    campaign('b', "masked").set("program_sha256", json!("88")).write_shard(&lab, "my logs", "1/2");
    campaign('b', "crash").set("program_sha256", json!("99")).write_shard(&lab, "my logs", "2/2");
    for side in ["'my logs/'", "'my logs/s'", "s"] {
        let refusal = lab.carolfi(&format!("compare --logs 'my logs' {side} {side}")).exits(2).stderr;
        let choices: Vec<_> = refusal.lines().skip(1).map(|line| line.split_once(" # ").unwrap().0).collect();
        assert_eq!(choices.len(), 3, "{refusal}");
        for (choice, outcome, runs) in [(0, "sdc", 10), (1, "masked", 5), (2, "crash", 5)] {
            let arguments = format!("compare --format json --logs 'my logs' {} {}", choices[0], choices[choice]);
            let b = &lab.carolfi(&arguments).exits(0).json()["pairs"][0]["b"];
            assert_eq!([&b["runs"], &b["outcomes"][outcome]["count"]], [runs, runs]);
        }
    }
}

#[test]
fn every_format_shows_each_doubt() {
    let lab = Lab::new();
    let doubts: Vec<_> = (10..40).map(|number| format!("weakness {number}")).collect();
    campaign('a', "sdc").write_shard(&lab, "logs", "1/2");
    let doubt = |kind: &str| json!({"kind": kind, "text": "it was odd"});
    let mut weak = campaign('a', "sdc")
        .set("doubts", doubts.iter().map(|text| json!({"kind": "made-up", "text": text})).collect())
        .set("failed_control", json!("the control crashed"));
    weak.records[1]["doubts"] = json!([doubt("one"), doubt("other"), doubt("one")]);
    weak.records[3]["doubts"] = json!([doubt("one")]);
    weak.write_shard(&lab, "logs", "2/2");
    let commands =
        ["stats", "stats --by bit --format csv", "stats --format json", "compare s s", "compare s s --format json"];
    let mut outputs = commands.map(|command| lab.carolfi(command).exits(0).stdout).to_vec();
    lab.carolfi("report").exits(0);
    outputs.push(lab.read("stats/report.html"));
    for output in outputs {
        for counted in ["2 of 10 runs have the doubt one, such as: it was odd", "1 of 10 runs have the doubt other"] {
            assert!(output.contains(counted), "{output}");
        }
        assert!(doubts.iter().all(|doubt| output.contains(doubt)) && output.contains("control crashed"), "{output}");
    }
}

#[test]
fn runs_whose_output_is_not_judged_have_no_sdc_rate() {
    let lab = Lab::new();
    let blind = campaign('a', "masked").with(10, "crash", json!({})).set("settings/comparison/format", json!("none"));
    blind.set("golds", json!([])).write(&lab, "logs");
    lab.carolfi("report").exits(0);
    let texts = ["stats", "stats --by variable", "compare s s"].map(|command| lab.carolfi(command).exits(0).stdout);
    for text in texts.into_iter().chain([lab.read("stats/report.html")]) {
        assert!(!text.contains("sdc") && !text.contains("SDC") && !text.contains("silent"), "{text}");
    }
    let all = stats(&lab, "");
    assert_eq!([&all["total"], &all["groups"][0]].map(|row| &row["outcomes"]["sdc"]["high"]), [&Value::Null; 2]);
    let compared = lab.carolfi("compare s s --format json").exits(0).json();
    assert_eq!((&compared["verdicts"]["sdc"], &compared["covers"]), (&Value::Null, &json!(["crash", "hang"])));
    lab.carolfi("compare s s --outcome sdc --fail-if-worse").exits(2).says("no output is judged");
    lab.carolfi("stats --tolerance 0.1").exits(2);

    MadeUp::new('b', "judged", "memory").with(1, "masked", json!({})).write(&lab, "logs");
    let table = lab.carolfi("stats").exits(0).stdout;
    let row = table.lines().find(|line| line.starts_with("s ")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace()), ["s", "20", "10", "(50.0%)", "-", "10", "(50.0%)"]);
}
