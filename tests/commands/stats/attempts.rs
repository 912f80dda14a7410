//! A later attempt at an iteration replaces an earlier one.

use std::fs;

use carolfi::{
    outcome::{Outcome, Verdict},
    store::{
        read::find,
        readers::Readers,
        record::{Header, Record},
        write::{Claim, Writer},
    },
    trial::{Finding, Trial},
};
use serde_json::{Value, json};

use crate::support::{
    Lab,
    made_up::MadeUp,
    stats::stats,
    study::{assert_whole, parts, records, run_folders, study},
};

fn campaign() -> MadeUp {
    MadeUp::new('a', "s", "memory").with(4, "sdc", json!({})).with(6, "masked", json!({}))
}

fn counts(tally: &Value) -> [u64; 3] {
    ["sdc", "crash", "masked"].map(|outcome| tally["outcomes"][outcome]["count"].as_u64().unwrap())
}

#[test]
fn every_reader_takes_only_the_latest_attempt() {
    let lab = Lab::new();
    campaign().again(1, "masked").again(2, "masked").again(2, "crash").write(&lab, "logs");
    let all = stats(&lab, "");
    assert_eq!((counts(&all["total"]), &all["notes"]), ([2, 1, 7], &json!([])));
    assert_eq!(counts(&lab.carolfi("compare s s --format json").exits(0).json()["pairs"][0]["b"]), [2, 1, 7]);
    let runs = lab.runs("logs");
    let second = Vec::from_iter(runs.iter().filter(|run| run["iteration"] == 2));
    assert!(runs.len() == 10 && second.len() == 1 && second[0]["attempt"] == 3 && second[0]["outcome"] == "crash");
    lab.carolfi("report").exits(0);
    assert!(lab.read("stats/report.html").contains("30.0% caused a failure"));
    assert_eq!(find(&lab.path("logs"), "aaaaaaaa-1-2").unwrap().record.attempt, 3);
}

#[test]
fn a_copy_from_before_the_later_attempt_does_not_bring_the_earlier_one_back() {
    let lab = Lab::new();
    campaign().write(&lab, "first");
    campaign().again(1, "masked").write(&lab, "second");
    let mut repaired = campaign().again(1, "masked").again(1, "crash");
    repaired.records.retain(|record| record["iteration"] != 1 || record["attempt"] == 3);
    repaired.write(&lab, "third");
    for (paths, expected) in [
        ("first second", [3, 0, 7]),
        ("second first", [3, 0, 7]),
        ("first second third", [3, 1, 6]),
        ("third second first", [3, 1, 6]),
    ] {
        assert_eq!(counts(&stats(&lab, paths)["total"]), expected, "{paths}");
    }
}

#[test]
fn a_torn_later_attempt_replaces_nothing() {
    let lab = Lab::new();
    let runs = campaign().again(1, "masked").write(&lab, "logs").runs();
    fs::write(&runs, fs::read_to_string(&runs).unwrap().trim_end()).unwrap();
    assert_eq!(counts(&stats(&lab, "")["total"]), [4, 0, 6]);
}

/// A real campaign of four runs, opened for writing, and its first record.
fn reopened() -> (Lab, Writer, Record) {
    let lab = study("[one]\nonlyVariables = unused\n");
    lab.carolfi("-c a.conf -i 4").exits(0);
    let part = parts(&lab, "logs").remove(0);
    let header = Header::read(&part.header()).unwrap();
    let first = find(&lab.path("logs"), &header.run_id(0, 1)).unwrap().record;
    let writer = Writer::open(&lab.path("logs"), Claim::take(part, Readers::Everyone).unwrap(), header).unwrap();
    (lab, writer, first)
}

fn again(writer: &Writer, earlier: &Record, outcome: Outcome) -> Record {
    let finding = Finding::new(Verdict::new(outcome), earlier.injections());
    let trial = Trial { iteration: earlier.iteration, weight: 1.0, draws: 1, late_draws: 0, finding };
    writer.write_again(0, earlier, &trial, writer.header.sections[0].window_end).unwrap()
}

#[test]
fn the_folders_and_the_summary_log_follow_the_latest_attempt() {
    let (lab, writer, first) = reopened();
    let second = again(&writer, &first, Outcome::Hang);
    let third = again(&writer, &second, Outcome::Crash);
    // Within one second and with one outcome, so that their folders would have one name.
    let fourth = again(&writer, &third, Outcome::Crash);
    writer.sync().unwrap();
    assert_eq!((fourth.attempt, fourth.injections()), (4, first.injections()));
    assert_eq!((records(&lab, "logs").len(), run_folders(&lab, "logs").len()), (7, 4));
    assert_eq!(counts(&stats(&lab, "logs")["total"]), [0, 1, 3]);
    drop(writer);
    fs::remove_dir_all(lab.path("logs/_records")).unwrap();
    for derived in ["logs", "summary-carolfi.log"] {
        let total = &stats(&lab, derived)["total"];
        assert_eq!((counts(total), &total["runs"]), ([0, 1, 3], &json!(4)), "{derived}");
    }
}

#[test]
fn a_resume_sets_replaced_attempts_aside_and_corrects_what_a_kill_left() {
    let (lab, writer, first) = reopened();
    let wrong = again(&writer, &first, Outcome::Hang);
    writer.sync().unwrap();
    again(&writer, &wrong, Outcome::Masked);
    drop(writer);
    assert!(lab.read("summary-carolfi.log").contains("Hang"));
    lab.carolfi("-c a.conf -i 5 --resume").exits(0).says("resuming with 4 of 5");
    assert_whole(&lab, "logs", 1, 5);
    assert!(records(&lab, "logs").iter().any(|record| record["iteration"] == 1 && record["attempt"] == 3));
    assert_eq!(fs::read_to_string(parts(&lab, "logs")[0].set_aside()).unwrap().lines().count(), 2);
}
