//! `fixtures/format-1` was written by the first release. Never regenerate it: every version must open it.

use std::fs;

use carolfi::store::{
    layout::Part,
    record::{Header, Record},
};
use serde_json::{Value, to_value};
use sha2::{Digest, Sha256};

use crate::{
    study::*,
    support::{Lab, Ran, project},
};

fn stored_study() -> (Lab, Part) {
    let lab = study("");
    Ran::of(lab.command("cp").arg("-r").arg(project("tests/fixtures/format-1/.")).arg(".")).exits(0);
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

#[test]
fn every_field_of_the_first_format_is_still_read() {
    let (lab, part) = stored_study();
    assert_holds(&to_value(Header::read(&part.header()).unwrap()).unwrap(), &header(&part));
    for stored in records(&lab, "logs") {
        assert_holds(&to_value(serde_json::from_value::<Record>(stored.clone()).unwrap()).unwrap(), &stored);
    }
    let stats = lab.carolfi("stats --format json").exits(0).json();
    let counts = ["masked", "sdc", "crash"].map(|outcome| stats["total"]["outcomes"][outcome]["count"].as_u64());
    assert_eq!(counts, [1, 3, 2].map(Some));
}

#[test]
fn a_campaign_in_the_first_format_can_be_extended() {
    let (lab, part) = stored_study();
    // It ran in another folder, on another compiler's build of the oracle.
    let build = hex::encode(Sha256::digest(fs::read(lab.path("oracle")).unwrap()));
    let moved = (fs::read_to_string(part.header()).unwrap())
        .replace(text(&header(&part)["sections"][0], "program_sha256"), &build)
        .replace("/srv/study", lab.path("").canonicalize().unwrap().to_str().unwrap());
    fs::write(part.header(), moved).unwrap();
    lab.carolfi("-c a.conf -i 8 --resume").exits(0).says("resuming with 6 of 8");
    assert_whole(&lab, "logs", 1, 8);
}

#[test]
fn a_newer_format_is_refused() {
    let (lab, part) = stored_study();
    fs::write(part.header(), r#"{"format": 2, "sections": "anything"}"#).unwrap();
    for arguments in ["stats", "-c a.conf --resume"] {
        lab.carolfi(arguments).exits(2).says("needs a newer carolfi");
    }
}
