//! `powercut` and `iofault` on writers in Node, Go and Java, whose runtimes bring threads and calls of their own.

use serde_json::{Value, json};

use crate::support::{Lab, Ran, project};

fn source(name: &str) -> String {
    project("tests/programs/storage").join(name).display().to_string()
}

/// Requires that both commands find the careless writer broken and the careful one safe. Returns the lost write and
/// the failed one.
#[track_caller]
fn assert_verdicts(lab: &Lab, writer: &[&str]) -> [Value; 2] {
    let check = format!(". '{}'", project("sample-code/powercut/check.sh").display());
    let run = |command: &str, way: &str| {
        let [check, writer] = [shell_words::quote(&check).into(), shell_words::join(writer)];
        lab.carolfi(&format!("{command} --out . --format json --timeout 60 --check {check} -- {writer} {way}"))
    };
    let cause = |command: &str, key: &str, value: Value| {
        let found = run(command, "careless").exits(1).json();
        let cause = found["failures"].as_array().unwrap().iter().find(|cause| cause[key] == value).cloned();
        cause.unwrap_or_else(|| panic!("no cause has the {key} {value}: {found:#}"))
    };
    for command in ["powercut", "iofault"] {
        assert_eq!(run(command, "careful").exits(0).json()["capped"], false, "{command}");
    }
    let lost = cause("powercut", "missing_syncs", json!(["fsync of the file state.json"]));
    let failed = cause("iofault --errors enospc", "call", json!("write"));
    assert_eq!((&failed["path"], &failed["symptom"]), (&json!("state.json"), &json!("check")));
    [lost["lost"][0].clone(), failed]
}

#[test]
#[ignore = "needs Node; run by make test-all"]
fn writers_in_node_get_their_verdicts() {
    assert_verdicts(&Lab::new(), &["node", &source("writer.js")]);
}

#[test]
#[ignore = "needs Go; run by make test-all"]
fn writers_in_go_get_their_verdicts_with_source_lines() {
    let lab = Lab::new();
    Ran::of(lab.command("go").env("GOCACHE", lab.path("cache")).args(["build", &source("writer.go")])).exits(0);
    let text = std::fs::read_to_string(source("writer.go")).unwrap();
    let line = text.lines().position(|line| line.contains("os.WriteFile")).unwrap() + 1;
    for write in assert_verdicts(&lab, &["./writer"]) {
        assert_eq!(write["source"][0], format!("main.careless (writer.go:{line})"));
    }
}

#[test]
#[ignore = "needs Java; run by make test-all"]
fn writers_in_java_get_their_verdicts() {
    let lab = Lab::new();
    Ran::of(lab.command("javac").args(["-d", ".", &source("Writer.java")])).exits(0);
    // With its performance data, HotSpot stays in another folder if it cannot open the current one, so that even the
    // careful writer is broken.
    assert_verdicts(&lab, &["java", "-XX:-UsePerfData", "-cp", lab.path("").to_str().unwrap(), "Writer"]);
}
