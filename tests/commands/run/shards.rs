//! A campaign in shards.

use std::fs;

use crate::support::{Background, Lab, Ran, study::*};

fn faults(lab: &Lab, logs: &str) -> Vec<[String; 3]> {
    let fault = |run: &serde_json::Value| ["iteration", "variable", "after"].map(|field| run[field].to_string());
    let mut faults: Vec<_> = lab.runs(logs).iter().map(fault).collect();
    faults.sort();
    faults
}

#[test]
fn shards_together_inject_the_faults_of_the_whole_campaign() {
    let lab = study("[one]\n");
    let shard = |index| format!("-c a.conf -i 11 --seed 7 --shard {index}/3");
    let mut shards = [1, 2, 3].map(|index| Background::start(&mut command(&lab, &shard(index))));
    assert!(shards.iter_mut().all(|shard| shard.0.wait().unwrap().success()));
    assert_whole(&lab, "logs", 1, 11);
    assert!(!lab.path("summary-carolfi.log").exists(), "machines must not append to one file");
    lab.carolfi(&shard(2)).exits(2).says("--resume");
    lab.carolfi("-c a.conf -i 11 --seed 7 -j 2 --logs whole/logs").exits(0);
    assert_eq!(faults(&lab, "logs"), faults(&lab, "whole/logs"));
}

#[test]
fn shards_from_separate_folders_merge_and_the_missing_one_is_named() {
    let here = study("[one]\n");
    let there = study("[one]\n");
    fs::copy(here.path("oracle"), there.path("oracle")).unwrap();
    here.carolfi("-c a.conf -i 9 --seed 7 --shard 1/3").exits(0);
    there.carolfi("-c a.conf -i 9 --seed 7 --shard 3/3").exits(0);
    Ran::of(here.command("cp").arg("-r").arg(there.path("logs")).arg("copy")).exits(0);
    let stats = here.carolfi(&format!("stats logs copy {} --format json", there.path("logs").display())).exits(0);
    assert_eq!(stats.says("missing shards: 2/3").json()["total"]["runs"], 6);
}
