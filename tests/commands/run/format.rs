//! Each of `fixtures/format-*` was written by carolfi. Never regenerate a released one: later versions must open it.

use std::fs;

use carolfi::store::{
    format::{header_text, parse_record, record_line},
    layout::Part,
    record::{FORMAT, Header},
};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Lab, Ran, project, study::*};

fn stored_study(format: u32) -> (Lab, Part) {
    let lab = study("");
    Ran::of(lab.command("cp").arg("-r").arg(project(&format!("tests/fixtures/format-{format}/."))).arg(".")).exits(0);
    let part = parts(&lab, "logs").remove(0);
    (lab, part)
}

/// As if it had run here, on this compiler's build of the oracle.
fn moved_study(format: u32) -> (Lab, Part) {
    let (lab, part) = stored_study(format);
    let build = hex::encode(Sha256::digest(fs::read(lab.path("oracle")).unwrap()));
    let moved = (fs::read_to_string(part.header()).unwrap())
        .replace(text(&header(&part)["sections"][0], "program_sha256"), &build)
        .replace("/srv/study", lab.path("").canonicalize().unwrap().to_str().unwrap());
    fs::write(part.header(), moved).unwrap();
    (lab, part)
}

/// Each field at any depth as a JSON pointer, with its value.
fn fields(value: &Value) -> Vec<(String, &Value)> {
    let inside: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.replace('/', "~1"), field)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => vec![],
    };
    let mut all = vec![];
    for (name, field) in inside {
        all.push((format!("/{name}"), field));
        all.extend(fields(field).into_iter().map(|(path, value)| (format!("/{name}{path}"), value)));
    }
    all
}

#[track_caller]
fn assert_holds(read: &Value, stored: &Value) {
    for (path, value) in fields(stored) {
        let found = read.pointer(&path).unwrap_or_else(|| panic!("{path} is lost"));
        match value {
            Value::Object(_) => assert!(found.is_object(), "{path}"),
            Value::Array(items) => assert_eq!(found.as_array().map(Vec::len), Some(items.len()), "{path}"),
            _ => assert_eq!(found, value, "{path}"),
        }
    }
}

/// With the fields that have moved since format 1 in their new places.
fn with_new_names(mut header: Value) -> Value {
    if std::mem::replace(&mut header["format"], json!(FORMAT)) != 1 {
        return header;
    }
    for section in header["sections"].as_array_mut().unwrap() {
        section["failed_control"] = json!(section.as_object_mut().unwrap().remove("doubt"));
        let settings = section["settings"].as_object_mut().unwrap();
        for (old, new) in [("output_file", "outputs"), ("detect_exit_code", "detect_exit_codes")] {
            let value = settings.remove(old).filter(|value| !value.is_null());
            settings.insert(new.into(), Vec::from_iter(value).into());
        }
    }
    header
}

/// Through memory, and back into the current format.
fn rewritten_header(part: &Part) -> Value {
    serde_json::from_str(&header_text(&Header::read(&part.header()).unwrap()).unwrap()).unwrap()
}

fn rewritten_record(stored: &Value) -> Value {
    serde_json::from_slice(&record_line(&parse_record(stored.to_string().as_bytes()).unwrap()).unwrap()).unwrap()
}

#[test]
fn every_field_of_every_format_is_still_read() {
    for format in 1..=FORMAT {
        let (lab, part) = stored_study(format);
        assert_holds(&rewritten_header(&part), &with_new_names(header(&part)));
        let listed = lab.carolfi("runs").exits(0).stdout;
        assert_eq!(listed.lines().count(), 6);
        for (mut stored, listed) in records(&lab, "logs").into_iter().zip(listed.lines()) {
            assert_holds(&rewritten_record(&stored), &stored);
            let listed: Value = serde_json::from_str(listed).unwrap();
            stored.as_object_mut().unwrap().remove("point");
            assert_holds(&listed, &stored);
            assert_eq!(listed["origin"].is_null(), format == 1);
            assert_eq!(listed["weight"], 1.0);
            assert_holds(&listed, &listed["faults"][0].as_object().map(without_nulls).unwrap());
        }
        let stats = lab.carolfi("stats --format json").exits(0).json();
        let counts = ["masked", "sdc", "crash"].map(|outcome| stats["total"]["outcomes"][outcome]["count"].as_u64());
        assert_eq!(counts, [1, 3, 2].map(Some), "format {format}");
    }
}

fn without_nulls(fields: &Map<String, Value>) -> Value {
    fields.iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name, value.clone())).collect()
}

/// A field that is dropped, and takes its default, would not show in the fixture.
#[test]
fn so_are_the_fields_that_the_fixture_of_format_1_leaves_at_their_defaults() {
    let (lab, part) = stored_study(1);
    let mut stored = header(&part);
    stored["shard"] = json!("2/3");
    stored["resumed"] = json!([stored["started"]]);
    let section = &mut stored["sections"][0];
    section["stdin_sha256"] = json!("11");
    section["window_start"] = json!(0.001);
    section["baseline"]["exit_code"] = json!(3);
    section["doubt"] = json!("it crashed");
    let filter = |name: &str| json!({"only": [name], "skip": [name.to_uppercase()]});
    section["settings"] = json!({
        "section": "one", "directory": "/a", "engine": "gdb", "gold_file": "/b", "output_file": "/c",
        "launch": {
            "program": "d", "look_first_in": "/e", "arguments": ["f"], "directory": "/g", "clear_environment": true,
            "environment": [["h", "i"], ["j", null]], "stdin": "/k", "stdout": {"append": "/l"}, "stderr": "to_stdout",
        },
        "gdb": {
            "executable": "m", "commands": ["n"], "needed_because": "o", "signal_command": "p", "kill_commands": ["q"],
        },
        "shared_files": ["/r"], "window_start": 0.5, "window_end": 1.5, "max_wait_time": 2.5,
        "inject_at": {"line": ["s.c", 7]}, "inject_hit": 8,
        "population": {
            "site": "operand", "model": "lsb", "bits": [{"range": [1, 2]}, "sign", "exponent", "mantissa"],
            "variables": filter("t"), "functions": filter("u"), "files": filter("v"), "registers": filter("w"),
            "system_libraries": true,
        },
        "setup_script": "x", "pre_exec_script": "y", "pos_exec_script": "z", "detect_exit_code": 77,
        "detect_file": "/A", "keep_logs": "failures", "max_saved_bytes": 9, "shortcuts": "audit", "debug": true,
        "comparison": {"format": "f32", "tolerance": 0.1, "abs_tolerance": 0.2, "ignore_lines": "B", "command": "C"},
    });
    fs::write(part.header(), stored.to_string()).unwrap();
    assert_holds(&rewritten_header(&part), &with_new_names(stored));

    let mut record = records(&lab, "logs").remove(0);
    let rare = json!({
        "reason": "a", "register": "b", "population_bits": 3, "false_alarm": true, "audit_shortcut": "converged",
        "audit_outcome": "no-output", "window_end": 0.5, "point": "c", "late_draws": 4, "shortcut": "deadlock",
    });
    record.as_object_mut().unwrap().extend(rare.as_object().unwrap().clone());
    assert_holds(&rewritten_record(&record), &record);
}

#[test]
fn a_missing_field_is_an_error_and_takes_no_default() {
    for format in 1..=FORMAT {
        let (lab, part) = stored_study(format);
        let whole = header(&part);
        for (path, _) in fields(&whole) {
            let (parent, name) = path.rsplit_once('/').unwrap();
            let mut lacking = whole.clone();
            // The keys of a map are no fields.
            if !["/programs", "/inputs", "/environment"].iter().any(|map| parent.ends_with(map))
                && let Some(fields) = lacking.pointer_mut(parent).unwrap().as_object_mut()
            {
                fields.remove(name);
                fs::write(part.header(), lacking.to_string()).unwrap();
                assert!(Header::read(&part.header()).is_err(), "format {format}: {path}");
            }
        }
        lab.carolfi("stats").exits(2).says("is damaged").says("missing field");
        let record = records(&lab, "logs").remove(0);
        let mut annotated = record.clone();
        annotated["own_note"] = 1.into();
        assert!(parse_record(annotated.to_string().as_bytes()).is_ok(), "format {format}");
        let required = ["id", "iteration", "model", "site", "outcome", "draws", "late_draws", "weight"];
        for name in required.into_iter().filter(|name| record.get(name).is_some()) {
            let mut lacking = record.clone();
            lacking.as_object_mut().unwrap().remove(name);
            assert!(parse_record(lacking.to_string().as_bytes()).is_err(), "format {format}: {name}");
        }
    }
}

#[test]
fn a_campaign_in_every_format_can_be_extended_and_loses_nothing() {
    for format in 1..=FORMAT {
        let (lab, part) = moved_study(format);
        let mut stored = with_new_names(header(&part));
        let runs = lab.runs("logs");
        // It inherited no variable that the program names, whatever this test has inherited.
        let mut resume = lab.carolfi_command("-c a.conf -i 8 --resume");
        Ran::of(resume.env_clear()).exits(0).says("resuming with 6 of 8");
        assert_whole(&lab, "logs", 1, 8);
        assert_eq!(lab.carolfi("stats --format json").exits(0).json()["total"]["runs"], 8);
        assert!(runs.iter().all(|run| lab.runs("logs").contains(run)));
        stored["iterations"] = json!(8);
        stored["resumed"] = json!([{}]);
        stored["sections"][0]["counted_until"] = json!(8);
        // They go on being counted.
        stored["sections"][0].as_object_mut().unwrap().remove("checks");
        assert_holds(&header(&part), &stored);
    }
}

#[test]
fn a_run_of_every_format_can_be_replayed() {
    for format in 1..=FORMAT {
        let (lab, _) = moved_study(format);
        let sdc = records(&lab, "logs").into_iter().find(|record| record["outcome"] == "sdc").unwrap();
        lab.carolfi(&format!("replay {}", text(&sdc, "id"))).says("as recorded, with the same output");
    }
}

#[test]
fn a_newer_format_is_refused() {
    let (lab, part) = stored_study(1);
    fs::write(part.header(), json!({"format": FORMAT + 1, "sections": "anything"}).to_string()).unwrap();
    for arguments in ["stats", "-c a.conf --resume"] {
        lab.carolfi(arguments).exits(2).says("needs a newer carolfi");
    }
}
