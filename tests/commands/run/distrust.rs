//! A shortcut that fails its check is turned off, and all runs that were made with it are made again.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Background, Lab, Ran, study::*, wait_until};

const CAMPAIGN: &str = "-j 1 --set onlyFunctions=work -- ./marked";
const BOTH: &str = "--seed 1 --set onlyVariables=kept,pad";

fn lab() -> Lab {
    let lab = Lab::with("cc -g -O0 -no-pie -Wl,--section-start=.mark=0x10000000", "campaign/marked.c");
    lab.build("cc -shared -fPIC -ldl", "campaign/lying_host.c");
    lab
}

fn run(lab: &Lab, options: &str) -> Ran {
    lab.carolfi(&format!("run {options} {CAMPAIGN}"))
}

/// It goes wrong just before the first fault. The first use of a shortcut is always checked, so nothing is left to chance.
fn on_a_lying_host(lab: &Lab, lie: &str, options: &str) -> Ran {
    let shard = if options.contains("--shard") { "2-of-2" } else { "1-of-1" };
    let mut command = lab.carolfi_command(&format!("run {options} {CAMPAIGN}"));
    command.env("LD_PRELOAD", lab.path("lying_host")).env("LIE", lie);
    Ran::of(command.env("LIE_AFTER", format!("logs/_records/*/{shard}/header.json")))
}

/// So many runs count, each with its right outcome, and `was_used` is true of none.
#[track_caller]
fn assert_right(lab: &Lab, runs: usize, was_used: fn(&Value) -> bool) {
    let counted = Vec::from_iter(lab.runs("logs").into_iter().filter(|run| run["counted"] == true));
    assert_eq!(counted.len(), runs);
    for run in counted {
        assert!(run["outcome"] == if run["variable"] == "kept" { "sdc" } else { "masked" } && !was_used(&run), "{run}");
    }
}

fn used_a_leader(run: &Value) -> bool {
    run["origin"] != "start"
}

fn set_aside(lab: &Lab) -> usize {
    fs::read_to_string(parts(lab, "logs")[0].set_aside()).unwrap().lines().count()
}

#[test]
fn wrong_checkpoints_are_turned_off_and_every_run_is_made_again() {
    let lab = lab();
    run(&lab, &format!("-i 8 {BOTH}")).exits(0);
    let ran = on_a_lying_host(&lab, "forks", &format!("--resume -i 38 {BOTH} --progress json")).exits(0);
    let events = events(&ran.says("checkpoints: on").says("starting again without checkpoints").stderr);
    assert_right(&lab, 38, used_a_leader);
    let redone = set_aside(&lab);
    assert!(redone >= 8 && run_folders(&lab, "logs").len() == 38);
    assert_eq!(lab.read("summary-carolfi.log").matches("SUMMARY").count(), 38);
    assert_eq!(of_kind(&events, "section-finished")[0]["checked"]["distrusted_runs"], redone);
    assert!(of_kind(&events, "doubt").iter().any(|doubt| doubt["kind"] == "distrusted-shortcut"));

    run(&lab, &format!("--resume -i 46 {BOTH}")).exits(0).says("38 of 46").says("checkpoints: off");
    assert_right(&lab, 46, used_a_leader);
    lab.carolfi("stats").exits(0).says(&format!("{redone} runs redone without a distrusted shortcut"));
}

#[test]
fn wrong_early_verdicts_are_turned_off_and_every_run_is_made_again() {
    let lab = lab();
    run(&lab, "-i 4 --set onlyVariables=kept").exits(0);
    let ran = on_a_lying_host(&lab, "watchpoints", "--resume -i 8 --set onlyVariables=kept").exits(0);
    ran.says("early verdicts: on").says("starting again without early verdicts");
    assert_right(&lab, 8, |run| run["shortcut"].is_string() || run["audit_shortcut"].is_string());
    assert_eq!(set_aside(&lab), 4);
    let stored = &header(&parts(&lab, "logs")[0])["sections"][0];
    assert!(stored["early_verdicts_failed"] == true && stored["notes"].to_string().contains("early verdicts: off"));
}

#[test]
fn an_audit_exits_with_1_for_either_kind_of_disagreement() {
    for (lie, runs, words) in
        [("forks", 30, "an unfaulted checkpoint differed"), ("watchpoints", 2, "whole run gave sdc")]
    {
        let lab = lab();
        let options = format!("-i {runs} --set shortcuts=audit --set onlyVariables=kept");
        on_a_lying_host(&lab, lie, &options).exits(1).says(words);
        assert_right(&lab, runs, |_| false);
    }
}

#[test]
fn a_paired_failure_says_so_in_its_record() {
    let lab = lab();
    let ran = run(&lab, "-i 30 --set onlyVariables=kept").exits(0).says("checkpoints: on");
    let paired = lab.runs("logs").iter().filter(|run| run["paired"] == true).count();
    assert!(paired > 0 && ran.stderr.contains(&format!(", {paired} of ")) && !ran.stdout.contains("audited"));
}

#[test]
fn one_shards_distrust_holds_for_the_others() {
    let lab = lab();
    run(&lab, &format!("-i 16 --shard 1/2 {BOTH}")).exits(0);
    on_a_lying_host(&lab, "forks", &format!("-i 60 --shard 2/2 {BOTH}")).exits(0).says("checkpoints: on");
    assert_right(&lab, 30, used_a_leader);
    lab.carolfi("stats").exits(0).says("the runs of shard 1/2 do not count, since checkpoints failed a check");
    run(&lab, &format!("--resume --shard 1/2 {BOTH}")).exits(0).says("failed its check in shard 2/2").says("0 of 8");
    assert_right(&lab, 38, used_a_leader);
    assert!(!lab.carolfi("stats").exits(0).stdout.contains("do not count"));
}

#[test]
fn a_running_shard_takes_over_anothers_distrust() {
    let lab = study("[one]\n");
    lab.carolfi("-c a.conf -i 8 --seed 1 --shard 2/2 --logs elsewhere").exits(0);
    let other = parts(&lab, "elsewhere").remove(0);
    let mut distrusting = header(&other);
    distrusting["sections"][0]["early_verdicts_failed"] = json!(true);
    let stall = "while [ -e hold ] && [ -s summary-carolfi-*-1-of-2.log ]; do sleep 0.05; done";
    let keys = format!("-c a.conf -i 8 --seed 1 --shard 1/2 -j 1 --set 'preExecScript={stall}'");
    let mut campaign = Background::start(&mut command(lab.write("hold", ""), &keys));
    wait_until("a run is on record", || recorded(&lab, "logs") > 0);
    let beside = parts(&lab, "logs")[0].0.with_file_name("2-of-2");
    fs::create_dir(&beside).unwrap();
    fs::write(beside.join("header.json"), distrusting.to_string()).unwrap();
    fs::remove_file(lab.path("hold")).unwrap();
    assert_eq!(campaign.code(), Some(0));
    fs::remove_dir_all(beside).unwrap();
    assert!(set_aside(&lab) > 0);
    assert!(lab.runs("logs").len() == 4 && lab.runs("logs").iter().all(|run| run["shortcut"].is_null()));
}

#[test]
fn a_kill_just_after_a_disagreement_leaves_no_run_that_counts() {
    let lab = study("[one]\n");
    lab.carolfi("-c a.conf -i 6").exits(0);
    let part = parts(&lab, "logs").remove(0);
    let mut stored = header(&part);
    stored["sections"][0]["early_verdicts_failed"] = json!(true);
    stored["sections"][0]["failed_control"] = json!("a run contradicted its early verdict");
    stored["sections"][0]["counted_until"] = json!(0);
    fs::write(part.header(), stored.to_string()).unwrap();
    lab.carolfi("stats").exits(0).says("no rate yet");
    lab.carolfi("-c a.conf --resume").exits(0).says("0 of 6").says("early verdicts: off");
    assert_whole(&lab, "logs", 1, 6);
}
