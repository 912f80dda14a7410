//! `--progress json`, on each command that runs a job.

use std::{fs::File, io, time::Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Background, Lab, Ran, fscheck, study::*, wait_until};

fn assert_ends_with(events: &[Value], event: &str, status: i32) {
    let last = events.last().unwrap();
    assert_eq!((text(last, "event"), &last["status"]), (event, &json!(status)), "{events:?}");
}

/// The task's first and last counts come, and the last is returned.
fn last_count<'a>(events: &'a [Value], task: &str) -> &'a Value {
    let counts: Vec<_> = of_kind(events, "progress").into_iter().filter(|count| count["task"] == task).collect();
    assert_eq!(counts[0]["done"], 0);
    assert!(counts.is_sorted_by_key(|count| count["done"].as_u64()), "{counts:?}");
    assert_eq!(counts.iter().position(|count| count["last"] == true), Some(counts.len() - 1));
    counts[counts.len() - 1]
}

#[test]
fn a_campaign_tells_its_start_its_doubts_and_its_counts_and_prints_the_same_table() {
    let lab =
        study("[one]\nsetupScript = echo noise; echo noise >&2\n[two]\ncompareCmd = test -s $2 || exit 0; cmp $1 $2\n");
    let start = Instant::now();
    let ran = lab.carolfi("-c a.conf -i 30 --seed 7 --progress json").exits(0);
    let seconds = start.elapsed().as_secs_f64();
    let events = events(&ran.stderr);
    let header = header(&parts(&lab, "logs")[0]);
    assert_eq!(events[0], json!({"event": "info", "text": "one: running setupScript"}));
    let logs = lab.path("logs");
    assert_eq!(
        events[1],
        json!({"event": "campaign-started", "campaign": header["campaign"], "seed": 7, "shard": null, "logs": logs})
    );
    for (index, name) in ["one", "two"].into_iter().enumerate() {
        let stored = &header["sections"][index];
        let ready = of_kind(&events, "section-ready")[index];
        assert_eq!([&ready["section"], &ready["engine"], &ready["judged"]], [name, "ptrace", "out"]);
        // That of the golden trace comes later.
        assert!(stored["notes"].as_array().unwrap().starts_with(ready["notes"].as_array().unwrap()));
        assert_eq!(ready["jobs"], stored["jobs"]);
        assert_eq!(ready["baseline_seconds"], stored["baseline"]["seconds"]);
        let last = last_count(&events, name);
        assert_eq!([&last["done"], &last["total"]], [30, 30]);
        assert_eq!(last["counts"], of_kind(&events, "section-finished")[index]["counts"]);
        let records = records(&lab, "logs");
        for outcome in ["masked", "sdc", "crash", "hang"] {
            let runs = records.iter().filter(|record| record["section"] == name && record["outcome"] == outcome);
            assert_eq!(last["counts"][outcome], runs.count());
        }
    }
    let doubts = of_kind(&events, "doubt");
    assert_eq!(
        Vec::from_iter(doubts.iter().map(|doubt| [&doubt["section"], &doubt["kind"]])),
        [["two", "lenient-check"]]
    );
    assert!(of_kind(&events, "progress").len() as f64 <= 4.0 + 5.0 * seconds);
    assert_ends_with(&events, "finished", 0);

    let for_people = lab.carolfi("-c a.conf -i 30 --seed 7 --logs other --progress none").exits(0);
    assert_eq!(for_people.stdout, ran.stdout);
    for_people.says("one: ptrace engine").says("warning: section two: compareCmd accepts an empty output");
}

#[test]
fn an_error_is_the_last_event_even_in_the_arguments() {
    let lab = study("[one]\n");
    for (arguments, cause) in [
        ("run --progress json -i 2 -- ./missing", "does not exist"),
        ("check --progress json -c a.conf --set injectAt=nowhere", "injectAt"),
        ("-c a.conf -i many --progress=json", "many"),
        ("replay --progress json 0123", "logs"),
        ("fscheck --progress json missing", "cannot check that folder"),
    ] {
        let events = events(&lab.carolfi(arguments).exits(2).stderr);
        assert_ends_with(&events, "error", 2);
        assert!(text(events.last().unwrap(), "text").contains(cause), "{events:?}");
    }
    assert!(lab.carolfi("run -i many -- ./oracle --progress json").exits(2).stderr.starts_with("error: "));
}

#[test]
fn an_interrupted_campaign_tells_how_far_it_came() {
    let lab = study("[one]\n");
    let mut campaign = command(&lab, "-c a.conf -i 1000000 --progress json");
    let campaign = Background(campaign.stderr(File::create(lab.path("said")).unwrap()).spawn().unwrap());
    wait_until("a run is counted", || lab.read("said").matches(r#""event":"progress""#).count() > 1);
    assert_eq!(campaign.end_with(Signal::SIGTERM), Some(143));
    let events = events(&lab.read("said"));
    let runs = recorded(&lab, "logs");
    assert_eq!(last_count(&events, "one")["done"], runs);
    assert_eq!(events[events.len() - 2], json!({"event": "stopped", "recorded": runs, "planned": 1_000_000}));
    assert_ends_with(&events, "interrupted", 143);
}

#[test]
fn a_closed_stream_stops_no_campaign() {
    let lab = study("[one]\n");
    for format in ["json", "text"] {
        let (_, unread) = io::pipe().unwrap();
        Ran::of(command(&lab, &format!("-c a.conf -i 4 --progress {format}")).stderr(unread)).exits(0).says("masked");
    }
    assert_whole(&lab, "logs", 2, 4);
}

#[test]
fn check_tells_programs_what_it_prints_for_people() {
    let lab = study("[one]\ncommand = ./oracle 1000000 out; exit 3\n");
    let ran = lab.carolfi("check -c a.conf --progress json").exits(0);
    let events = events(&ran.stderr);
    assert_eq!(Vec::from_iter(events.iter().map(|event| text(event, "event"))), ["section-ready", "doubt", "finished"]);
    assert_eq!(events[1]["kind"], "exit-status");
    assert!(ran.stdout.contains("Ready: 385 injections"));
    assert_eq!(lab.carolfi("check -c a.conf").exits(0).stderr, "");
}

#[test]
fn powercut_counts_its_states() {
    let job = "--format json --check 'echo noise >&2; test -e note' -- sh -c 'echo noise >&2; echo hello > note'";
    let ran = Lab::new().carolfi(&format!("powercut --progress json {job}")).exits(1);
    let events = events(&ran.stderr);
    assert!(last_count(&events, "crash states")["done"].as_u64() > Some(0));
    assert!(ran.json()["broken"].as_u64() > Some(0));
    assert_ends_with(&events, "finished", 1);
}

#[test]
fn fscheck_counts_its_steps() {
    let lab = fscheck::lab();
    let ran = Ran::of(&mut fscheck::fscheck(&lab, "--only probe,tar --progress json")).exits(0);
    let events = events(&ran.stderr);
    let last = last_count(&events, "fscheck");
    assert_eq!([&last["done"], &last["total"]], [2, 2]);
    assert_eq!(fscheck::statuses(&fscheck::summary(&lab)), ["passed", "passed"]);
    assert_ends_with(&events, "finished", 0);
}
