//! `carolfi fscheck` never passes what it did not look at, or what its baseline could not have shown.

use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
};

use serde_json::json;
use tempfile::TempDir;

use crate::support::{
    CAROLFI, Lab, Ran,
    fscheck::{FSX_PASSES, column, fscheck, lab, path_with_stand_ins, stand_in, summary},
};

/// A lab whose `ref` is on another file system.
fn lab_of_two_file_systems() -> (Lab, TempDir) {
    let lab = lab();
    let other = tempfile::tempdir_in("/dev/shm").unwrap();
    fs::remove_dir(lab.path("ref")).unwrap();
    symlink(other.path(), lab.path("ref")).unwrap();
    assert_ne!(device(&lab, "dir"), device(&lab, "ref"), "TMPDIR must not be in /dev/shm");
    (lab, other)
}

fn device(lab: &Lab, path: &str) -> u64 {
    fs::metadata(lab.path(path)).unwrap().dev()
}

/// `open::fine` passes, and the script sets `verdict` and `why` for `open::other`.
fn pjdfstest(lab: &Lab, script: &str) {
    let print = r#"printf 'open::fine ok\nopen::other %s\n\t%s\n' $verdict "$why"
        printf 'open::enametoolong_path ok\nSummary: 3 total\n'"#;
    stand_in(lab, "pjdfstest", &format!("verdict=FAILED why=EPERM\n{script}\n{print}"));
}

#[track_caller]
fn is_inconclusive(lab: &Lab, options: &str, reason: &str) {
    let ran = Ran::of(&mut fscheck(lab, options)).exits(2).says(reason);
    assert!(ran.stdout.starts_with("No verdict") && lab.read("out/summary.md").contains("\nNo verdict"));
    assert_eq!(summary(lab)["verdict"], "inconclusive");
}

/// Runs a script in a mount namespace of its own, with carolfi as `$0`.
fn with_own_mounts(lab: &Lab, script: &str) -> Ran {
    let mut command = lab.command("unshare");
    Ran::of(command.args(["--mount", "sh", "-ec", script, CAROLFI]).env("PATH", path_with_stand_ins(lab)))
}

#[test]
fn the_default_baseline_is_on_another_file_system_wherever_tmpdir_leads() {
    let lab = lab();
    fs::create_dir(lab.path("dir/inside")).unwrap();
    symlink("dir", lab.path("link")).unwrap();
    // A fault of the whole file system, which a baseline there would share.
    stand_in(&lab, "fsx", &format!("[ $(stat -c %d .) != {} ] && {FSX_PASSES}", device(&lab, "dir")));
    for temporary in ["ref", "dir", "dir/inside", "link", "missing"] {
        let mut command = lab.carolfi_command("fscheck dir --only fsx --out out");
        command.env("TMPDIR", lab.path(temporary)).env("PATH", path_with_stand_ins(&lab));
        Ran::of(&mut command).exits(1).says("The baseline is /").says("1 finding");
    }
}

#[test]
fn a_baseline_on_the_same_file_system_excuses_nothing() {
    let lab = lab();
    pjdfstest(&lab, "");
    is_inconclusive(&lab, "--only pjdfstest", "the baseline is on the same file system");
    assert_eq!(summary(&lab)["fail_both"], json!([]));

    pjdfstest(&lab, "verdict=ok");
    let ran = Ran::of(&mut fscheck(&lab, "--only pjdfstest")).exits(0).says("against the same file system");
    assert!(!ran.stdout.contains("No findings"));
    assert_eq!(summary(&lab)["same_file_system"], true);
}

#[test]
fn a_failure_is_excused_only_where_the_baseline_steadily_fails_alike() {
    let (lab, _other) = lab_of_two_file_systems();
    pjdfstest(&lab, "");
    Ran::of(&mut fscheck(&lab, "--only pjdfstest")).exits(0).says("No findings on").says("and 1 failed");
    assert_eq!(column(&summary(&lab)["fail_both"][0]["failures"], "check"), ["open::other"]);

    for script in [
        "here || verdict=skipped",
        "here || exit 1",
        "here || why=EACCES",
        r#"case "$*" in *--exact*) here || verdict=ok ;; esac"#,
        r#"case "$*" in *--exact*) ;; *) here || verdict=ok ;; esac"#,
        "why=ENOSPC",
    ] {
        pjdfstest(&lab, script);
        is_inconclusive(&lab, "--only pjdfstest", "1 failure could not be compared");
        assert_eq!(column(&summary(&lab)["fail_uncompared"][0]["failures"], "check"), ["open::other"], "{script}");
    }
}

#[test]
fn a_step_that_breaks_off_on_both_sides_is_no_pass() {
    let (lab, _other) = lab_of_two_file_systems();
    for suite in ["pjdfstest", "fsx", "stress-ng", "fsstress", "git"] {
        stand_in(&lab, suite, "echo unknown option; exit 1");
        is_inconclusive(&lab, &format!("--only tar,{suite}"), "could not be compared");
    }
}

#[test]
fn a_step_that_times_out_on_the_baseline_excuses_nothing() {
    let (lab, _other) = lab_of_two_file_systems();
    stand_in(&lab, "git", "here && exit 1; exec sleep 600");
    is_inconclusive(&lab, "--only git --timeout 8", "raise --timeout");
    assert_eq!(summary(&lab)["steps"][0]["baseline"]["status"], "timed-out");
}

#[test]
fn a_step_that_checks_nothing_is_no_pass() {
    let (lab, _other) = lab_of_two_file_systems();
    stand_in(&lab, "fsx", &format!("here && echo ENOSYS && exit 101; {FSX_PASSES}"));
    is_inconclusive(&lab, "--only tar,fsx", "nothing was checked by fsx-plain, fsx-mmap");
    stand_in(&lab, "stress-ng", "exit 3");
    is_inconclusive(&lab, "--only tar,stress-ng", "nothing was checked by stress-ng-rename");
    stand_in(&lab, "fsstress", "echo '0/0: unknown words'; echo '1/0: unknown words'");
    is_inconclusive(&lab, "--only tar,fsstress --stress-ops 2", "nothing was checked by fsstress");
}

#[test]
fn only_the_clock_excuses_a_failure_that_does_not_repeat() {
    let (lab, _other) = lab_of_two_file_systems();
    let once = r#"case "$*" in *--exact*) verdict=ok ;; *) here || verdict=ok ;; esac"#;
    pjdfstest(&lab, &format!("{once}; why='Timestamps did not change as expected'"));
    Ran::of(&mut fscheck(&lab, "--only pjdfstest")).exits(0).says("(open::other): unsteady");
    pjdfstest(&lab, &format!("{once}; why=EIO"));
    is_inconclusive(&lab, "--only pjdfstest", "open::other failed only at times");
}

#[test]
fn two_listings_that_fail_are_not_equal() {
    let lab = lab();
    stand_in(&lab, "find", "exit 1");
    is_inconclusive(&lab, "--only tar", "could not be compared");
}

#[test]
#[ignore = "needs root, btrfs and bindfs; run by make test-all"]
fn a_bind_mount_a_subvolume_and_a_layer_are_the_file_system_under_test() {
    let lab = lab();
    pjdfstest(&lab, "");
    Ran::of(lab.command("sh").args(["-c", "truncate -s 256M image && mkfs.btrfs -q image"])).exits(0);
    let btrfs = "mount -o loop image dir; mkdir -p dir/a dir/b dir/c; [ -e dir/sub ] || btrfs subvolume create dir/sub";
    for (mount, folder) in [
        ("mount --bind dir/a ref", "ref"),
        (":", "dir/sub"),
        (r#"mount -o subvol=sub "$(findmnt -no SOURCE dir)" ref"#, "ref"),
        ("mount -t overlay -o lowerdir=dir/a,upperdir=dir/b,workdir=dir/c overlay ref", "ref"),
        ("bindfs dir/a ref; trap 'umount ref' EXIT", "ref"),
    ] {
        let start = format!(r#"{btrfs}; {mount}; TMPDIR=$PWD/{folder} "$0" fscheck dir --only pjdfstest --out out"#);
        let given = with_own_mounts(&lab, &format!("{start} --baseline {folder}"));
        given.exits(2).says("the baseline is on the same file system");
        with_own_mounts(&lab, &start).exits(0).says("is on the file system under test");
        assert_eq!(summary(&lab)["same_file_system"], false, "{mount}");
    }
}

#[test]
#[ignore = "needs root; run by make test-all"]
fn without_a_sound_default_baseline_the_run_is_refused() {
    let lab = lab();
    // The program may lie in a folder that is about to be covered.
    let script = r#"mount -t tmpfs none /dev/shm; cp "$0" /dev/shm/carolfi
        mount -t tmpfs none /var/tmp; mount --bind /dev/shm /tmp
        env -u TMPDIR /tmp/carolfi fscheck /tmp --only probe"#;
    let ran = with_own_mounts(&lab, script).exits(2).says("found no baseline").says("--no-baseline");
    ran.says("/var/tmp (tmpfs) is of the type under test").says("/dev/shm (tmpfs) is on the file system under test");
}

#[test]
#[ignore = "needs root; run by make test-all"]
fn a_mount_that_goes_away_during_the_run_is_no_pass() {
    let lab = lab();
    stand_in(&lab, "fsx", &format!("here && umount --lazy '{}' 2>/dev/null; {FSX_PASSES}", lab.path("dir").display()));
    let script = r#"mount -t tmpfs none dir; "$0" fscheck dir --baseline ref --only fsx --out out"#;
    with_own_mounts(&lab, script).exits(2).says("during the run; mount it again");
}
