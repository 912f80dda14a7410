//! Each of `fixtures/format-*` was written by a release. Never regenerate one: every later version must open it.

use std::fs;

use carolfi::store::{
    layout::Part,
    record::{FORMAT, Header, Record},
};
use serde_json::{Value, json, to_value};
use sha2::{Digest, Sha256};

use crate::support::{Lab, Ran, project, study::*};

fn stored_study(format: u32) -> (Lab, Part) {
    let lab = study("");
    Ran::of(lab.command("cp").arg("-r").arg(project(&format!("tests/fixtures/format-{format}/."))).arg(".")).exits(0);
    let part = parts(&lab, "logs").remove(0);
    (lab, part)
}

#[track_caller]
fn assert_holds(read: &Value, stored: &Value) {
    match stored {
        Value::Object(fields) => fields.iter().for_each(|(name, field)| assert_holds(&read[name], field)),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| assert_holds(&read[index], item)),
        Value::Number(number) => assert!((read.as_f64().unwrap() - number.as_f64().unwrap()).abs() < 1e-12),
        _ => assert_eq!(read, stored),
    }
}

/// A header of format 1, with the fields that have moved in their new places.
fn with_new_names(mut header: Value) -> Value {
    for section in header["sections"].as_array_mut().unwrap() {
        let settings = section["settings"].as_object_mut().unwrap();
        for (old, new) in [("output_file", "outputs"), ("detect_exit_code", "detect_exit_codes")] {
            let value = settings.remove(old).filter(|value| !value.is_null());
            settings.insert(new.into(), Vec::from_iter(value).into());
        }
    }
    header
}

#[test]
fn every_field_of_every_format_is_still_read() {
    for format in 1..=FORMAT {
        let (lab, part) = stored_study(format);
        let stored = if format == 1 { with_new_names(header(&part)) } else { header(&part) };
        assert_holds(&to_value(Header::read(&part.header()).unwrap()).unwrap(), &stored);
        for stored in records(&lab, "logs") {
            assert_holds(&to_value(serde_json::from_value::<Record>(stored.clone()).unwrap()).unwrap(), &stored);
        }
        let stats = lab.carolfi("stats --format json").exits(0).json();
        let counts = ["masked", "sdc", "crash"].map(|outcome| stats["total"]["outcomes"][outcome]["count"].as_u64());
        assert_eq!(counts, [1, 3, 2].map(Some), "format {format}");
    }
}

#[test]
fn a_campaign_in_every_format_can_be_extended() {
    for format in 1..=FORMAT {
        let (lab, part) = stored_study(format);
        // It ran in another folder, on another compiler's build of the oracle.
        let build = hex::encode(Sha256::digest(fs::read(lab.path("oracle")).unwrap()));
        let moved = (fs::read_to_string(part.header()).unwrap())
            .replace(text(&header(&part)["sections"][0], "program_sha256"), &build)
            .replace("/srv/study", lab.path("").canonicalize().unwrap().to_str().unwrap());
        fs::write(part.header(), moved).unwrap();
        // It inherited no variable that the program names, whatever this test has inherited.
        let mut resume = lab.carolfi_command("-c a.conf -i 8 --resume");
        Ran::of(resume.env_clear()).exits(0).says("resuming with 6 of 8");
        assert_whole(&lab, "logs", 1, 8);
        assert_eq!(lab.carolfi("stats --format json").exits(0).json()["total"]["runs"], 8);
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
