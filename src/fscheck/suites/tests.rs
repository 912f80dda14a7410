use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use proptest::{prelude::*, test_runner::RngSeed};

use super::{fsstress, fsx, pjdfstest, read_probe, stress_ng};
use crate::fscheck::check::{Check, Status};

fn lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(str::to_owned)
}

fn exit(code: i32) -> ExitStatus {
    ExitStatus::from_raw(code << 8)
}

#[track_caller]
fn assert_is(check: Check, status: Status, detail: &str) {
    assert!(check.status == status && check.detail.contains(detail), "{check:?}");
}

#[test]
fn fsx_tells_wrong_data_from_a_missing_operation() {
    let read = |text, code| fsx::read(lines(text), exit(code));
    assert_is(read("All operations completed A-OK!", 0), Status::Passed, "");
    assert_is(read("[ERROR fsx] miscompare: offset= 0x10, size = 0x20", 1), Status::Failed, "wrong data: ");
    assert_is(
        read("\nthread 'main' panicked at main.rs:1:1:\n`Err` value: EOPNOTSUPP", 101),
        Status::Skipped,
        "support",
    );
    assert_is(read("\nthread 'main' panicked at main.rs:1:1:\n`Err` value: EIO", 101), Status::Failed, "EIO");
    assert_is(read("", 0), Status::Failed, "");
}

#[test]
fn stress_ng_passes_only_with_its_whole_count_and_no_complaint() {
    let judge = |text, done, code| stress_ng::judge(lines(text), &format!("  bogo-ops: {done}\n"), exit(code), 100);
    assert_is(judge("", 100, 0), Status::Passed, "");
    assert_is(judge("", 99, 0), Status::Failed, "stopped short at 99 of 100");
    assert_is(judge("stress-ng: fail:  [7] dir: mkdir failed", 100, 0), Status::Failed, "dir: mkdir failed");
    assert_is(judge("stress-ng: info:  [7] xattr stressor will be skipped", 0, 3), Status::Skipped, "xattr");
    assert_is(judge("", 100, 5), Status::Failed, "exit status: 5");
}

#[test]
fn fsstress_errors_are_counted_but_for_those_it_provokes() {
    let log = "0/0: creat f0 x:0 28 0\n1/0: rmdir d1 39\n0/1: rename() f0 to f1 0\n0/1: rename source entry: id=0,parent=-1\n\
               1/1: write - open f2 failed 5\n0/2: write f1[6 1 0 0 0 0] [10,20] 5\n1/2: read - no filename";
    let reading = fsstress::read(lines(log), (2, 3));
    let errors: Vec<_> = reading.checks.iter().map(|check| (check.name.as_str(), check.errors)).collect();
    assert_eq!(errors, [("creat", 1), ("rename", 0), ("rmdir", 0), ("write", 2)]);
    assert_eq!(reading.cut_short, None);
    assert_eq!(fsstress::read(lines(log), (3, 3)).cut_short.unwrap(), "stopped short at 6 of 9 operations");
}

fn results() -> impl Strategy<Value = Vec<(String, (&'static str, Status), String)>> {
    let verdicts = [("ok", Status::Passed), ("FAILED", Status::Failed), ("skipped", Status::Skipped)];
    prop::collection::vec(
        ("[a-z]{1,9}(::[a-z_0-9]{1,40}){1,3}", prop::sample::select(verdicts.to_vec()), "[a-z]{0,9}"),
        1..9,
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..Default::default() })]

    #[test]
    fn pjdfstest_output_is_read_back_and_any_cut_is_noticed(results in results(), cut: prop::sample::Index) {
        let mut log: String = results.iter().map(|(name, (word, _), why)| format!("{name:72} {word}\n\t{why}\n")).collect();
        log += &format!("\nSummary: 0 failed, 0 skipped, 0 passed, 0 expected failures, {} total", results.len());
        let reading = pjdfstest::read(lines(&log));
        let expected: Vec<_> = results.iter().map(|(name, (_, status), why)| Check::new(name, *status, why)).collect();
        prop_assert_eq!((reading.checks, reading.cut_short), (expected, None));
        prop_assert!(pjdfstest::read(lines(&log[..cut.index(log.len())])).cut_short.is_some());
    }

    #[test]
    fn noise_is_never_a_pass(noise in r"(\PC{0,20}|[0-9]{1,21}/[0-9]{1,21}: (creat|write) -?[0-9]{1,11}|Summary: |\n){0,12}") {
        prop_assert!(pjdfstest::read(lines(&noise)).cut_short.is_some());
        prop_assert!(read_probe(lines(&noise)).cut_short.is_some());
        prop_assert!(fsstress::read(lines(&noise), (40, 100)).cut_short.is_some());
        prop_assert_ne!(fsx::read(lines(&noise), exit(0)).status, Status::Passed);
        prop_assert_ne!(stress_ng::judge(lines(&noise), &noise, exit(0), 1).status, Status::Passed);
    }
}
