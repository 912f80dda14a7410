use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// A step whose checks all fail here and pass on the baseline.
fn failing(suite: Suite, names: &[&str]) -> Pair {
    let side = |status| Attempt::of(names.iter().map(|name| Check::new(name, status, "EPERM")).collect());
    Pair { name: suite.to_string(), suite, here: side(Status::Failed), baseline: Some(side(Status::Passed)) }
}

fn compared(pairs: &[Pair]) -> Difference {
    Difference::of(pairs, false)
}

fn sizes(findings: &[Finding]) -> Vec<(&str, usize)> {
    findings.iter().map(|finding| (finding.cause.as_str(), finding.failures.len())).collect()
}

const TESTS: [&str; 4] =
    ["rename::preserve::fifo", "mkfifo::mode", "unlink::remove::symlink", "unlink::remove::regular"];

#[test]
fn failures_fold_into_the_feature_that_the_probe_found_missing() {
    let pairs = [failing(Suite::Probe, &["fifos", "hard-links", "xattrs"]), failing(Suite::Pjdfstest, &TESTS)];
    let expected = [("special-files", 3), ("pjdfstest-unlink", 2), ("hard-links", 1), ("xattrs", 1)];
    assert_eq!(sizes(&compared(&pairs).fail_here_only), expected);
}

#[test]
fn a_feature_that_both_sides_lack_explains_no_difference() {
    let mut probe = failing(Suite::Probe, &["fifos"]);
    probe.baseline = Some(probe.here.clone());
    let difference = compared(&[probe, failing(Suite::Pjdfstest, &TESTS[..1])]);
    assert_eq!(sizes(&difference.fail_here_only), [("pjdfstest-rename", 1)]);
    assert_eq!(sizes(&difference.fail_both), [("special-files", 1)]);
}

#[test]
fn wrong_data_comes_first_and_is_never_blamed_on_a_feature() {
    let mut fsx = failing(Suite::Fsx, &["data"]);
    fsx.here = Attempt::of(vec![Check::failed("data", "wrong data: after fallocate")]);
    let difference = compared(&[failing(Suite::Probe, &["fallocate", "punch-hole"]), fsx]);
    assert_eq!(sizes(&difference.fail_here_only), [("wrong-data", 1), ("allocation", 2)]);
}

#[test]
fn more_errors_than_on_the_baseline_are_a_difference() {
    let side = |errors| Attempt::of(vec![Check { errors, ..Check::failed("write", "") }]);
    let with =
        |errors| compared(&[Pair { here: side(errors), baseline: Some(side(3)), ..failing(Suite::Fsstress, &[]) }]);
    assert_eq!((with(3).fail_here_only.len(), with(4).fail_here_only.len()), (0, 1));
}

#[test]
fn only_the_same_wrong_answer_from_another_file_system_excuses_a_failure() {
    let is_excused = |suite, check, ours, theirs, same_file_system| {
        let side = |detail| Attempt::of(vec![Check::failed(check, detail)]);
        let pair = Pair { here: side(ours), baseline: Some(side(theirs)), ..failing(suite, &[]) };
        let found = Difference::of(&[pair], same_file_system);
        assert_eq!(found.fail_both.len() + found.fail_uncompared.len(), 1);
        found.fail_uncompared.is_empty()
    };
    assert!(is_excused(Suite::Pjdfstest, "open::a", "EPERM on /x/ab at 17", "EPERM on /x/cd at 18", false));
    assert!(!is_excused(Suite::Pjdfstest, "open::a", "EPERM", "EPERM", true));
    assert!(!is_excused(Suite::Pjdfstest, "open::a", "EPERM", "EACCES", false));
    assert!(!is_excused(Suite::Probe, "chmod", "the mode is 777", "the mode is 755", false));
    for (suite, check, detail) in [
        (Suite::Pjdfstest, "open::a", "unexpected error ENOSPC"),
        (Suite::Pjdfstest, FINISHES, "stopped after 0 tests"),
        (Suite::Probe, "fifos", "mkdir: Input/output error (os error 5)"),
        (Suite::Probe, FINISHES, "timed out after 1 s"),
        (Suite::Fsx, "data", "unknown option"),
        (Suite::Git, "workload", "unknown option"),
    ] {
        assert!(!is_excused(suite, check, detail, detail, false), "{detail}");
    }
}

fn attempt(statuses: impl Iterator<Item = Option<Status>>) -> Attempt {
    let checks = statuses.zip(TESTS).filter_map(|(status, name)| Some(Check::new(name, status?, "why")));
    Attempt::of(checks.collect())
}

fn status() -> impl Strategy<Value = Option<Status>> {
    prop::sample::select(vec![None, Some(Status::Passed), Some(Status::Failed), Some(Status::Skipped)])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_check_is_listed_where_its_two_verdicts_put_it(verdicts in prop::array::uniform4((status(), status()))) {
        use Status::{Failed, Passed, Skipped};
        let here = attempt(verdicts.iter().map(|v| v.0));
        let baseline = attempt(verdicts.iter().map(|v| v.1));
        let found = compared(&[Pair { here, baseline: Some(baseline), ..failing(Suite::Pjdfstest, &[]) }]);
        for (name, verdict) in TESTS.into_iter().zip(verdicts) {
            let times = |list: &[Finding]| list.iter().flat_map(|f| &f.failures).filter(|f| f.check == name).count();
            let lists = [&found.fail_here_only, &found.fail_both, &found.fail_uncompared, &found.fail_baseline_only];
            let expected = match verdict {
                (Some(Failed), Some(Passed)) => [1, 0, 0, 0],
                (Some(Failed), Some(Failed)) => [0, 1, 0, 0],
                (Some(Failed), _) => [0, 0, 1, 0],
                (_, Some(Failed)) => [0, 0, 0, 1],
                _ => [0; 4],
            };
            prop_assert_eq!(lists.map(|list| times(list)), expected);
            let has_gap = verdict != (None, None) && [verdict.0, verdict.1].iter().any(|v| matches!(v, None | Some(Skipped)));
            prop_assert_eq!(found.skipped.iter().any(|gap| gap.checks.iter().any(|check| check == name)), has_gap);
        }
    }
}
