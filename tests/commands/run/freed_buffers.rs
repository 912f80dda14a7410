//! An exposed buffer that is freed takes no more faults.

use serde_json::Value;

use super::reach::{campaign, text};
use crate::support::{
    Lab,
    chance::{assert_rate, runs_to_meet},
    study::{header, parts, refused},
};

/// Those of the buffers that `endings.c` has left at `probe`. Each that has ended had more.
const KEPT_BYTES: u64 = 12;
const AT_PROBE: &str = "faultSite=exposed injectAt=probe";

#[track_caller]
fn assert_masked(records: &[Value]) {
    assert!(records.iter().all(|run| run["outcome"] == "masked"), "{records:#?}");
}

#[track_caller]
fn assert_doubt(lab: &Lab, kind: &str) {
    let stored = header(&parts(lab, "logs")[0]).to_string();
    assert!(stored.contains(&format!(r#""kind":"{kind}""#)), "{stored}");
}

#[track_caller]
fn assert_only_kept_buffers_are_left(compiler: &str) {
    let lab = Lab::with(&format!("{compiler} -g -pthread"), "freed/endings.c");
    lab.build("cc -shared -fPIC", "freed/library.c");
    let records = campaign(&lab, "ptrace", 2, AT_PROBE, "./endings");
    assert!(records.iter().all(|run| run["population_bits"] == 8 * KEPT_BYTES), "{records:#?}");
    assert_masked(&records);
}

#[test]
fn every_end_of_a_buffer_is_noticed_with_glibc() {
    assert_only_kept_buffers_are_left("c++ -O2 -fcf-protection -DREALLOC -DDLCLOSE");
    assert_only_kept_buffers_are_left("cc -O0 -static -DREALLOC");
}

#[test]
fn every_end_of_a_buffer_is_noticed_with_musl() {
    assert_only_kept_buffers_are_left("musl-gcc -O2 -DREALLOC");
    assert_only_kept_buffers_are_left("musl-gcc -O1 -static");
}

#[test]
fn every_end_of_a_buffer_is_noticed_with_another_allocator() {
    assert_only_kept_buffers_are_left("c++ -fsanitize=address -DREALLOC -DDLCLOSE");
}

#[test]
fn a_block_takes_faults_only_while_it_is_exposed_at_any_moment() {
    let lab = Lab::with("cc -g -O1 -fno-builtin -pthread", "freed/churn.c");
    // Each takes the faults of about half the time.
    let runs = runs_to_meet(2, 0.25);
    let records = campaign(&lab, "ptrace", runs, "faultSite=exposed", "./churn with-thread");
    assert_masked(&records);
    let in_block = records.iter().filter(|run| text(run, "member") == "block").count();
    assert_rate("faults in the block", in_block, runs, 0.25..=0.75);

    // A stop in the watch's own code would hide these functions.
    let keys = "faultSite=exposed faultCount=2 onlyFunctions=churn";
    assert_masked(&campaign(&lab, "ptrace", 10, keys, "./churn"));
}

#[test]
fn after_its_last_fault_a_run_has_its_own_code() {
    let lab = Lab::with("cc -g", "freed/own_code.c");
    let records = campaign(&lab, "ptrace", 3, AT_PROBE, "./own_code");
    assert_masked(&records);
    lab.carolfi(&format!("replay {}", records[0]["id"])).exits(0).says("masked");
}

#[test]
fn what_cannot_be_watched_is_refused_or_doubted() {
    let lab = Lab::with("cc -static -s", "freed/own_code.c");
    lab.write("a.conf", "[one]\ncommand = ./own_code\nfaultSite = exposed\n");
    refused(&lab, "-c a.conf -i 2").says("could not tell when `block` is freed").says("keep its symbols");

    lab.build("cc", "freed/own_code.c");
    campaign(&lab, "ptrace", 1, AT_PROBE, "./own_code");
    assert_doubt(&lab, "unwatched-buffer");
    lab.carolfi("stats logs").exits(0).says("such as `local`");

    lab.build("cc -g -fsanitize=address", "freed/own_code.c");
    campaign(&lab, "ptrace", 1, AT_PROBE, "./own_code");
    lab.carolfi("stats logs").exits(0).says("moves locals off the stack");

    lab.build("cc -O1 -fno-builtin", "freed/dense.c");
    campaign(&lab, "ptrace", 1, "faultSite=exposed", "./dense");
    assert_doubt(&lab, "dense-frees");
}

#[test]
fn a_child_ends_only_its_own_copy_of_a_buffer() {
    let lab = Lab::with("cc -g", "freed/forks.c");
    for (place, bytes) in [("in_child", 3), ("in_parent", 103)] {
        let records = campaign(&lab, "ptrace", 1, &format!("faultSite=exposed injectAt={place}"), "./forks");
        assert_eq!(records[0]["population_bits"], 8 * bytes, "{place}");
    }
}
