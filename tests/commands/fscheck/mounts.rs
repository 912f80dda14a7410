//! `carolfi fscheck` with the real suites, on real mounts.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
};

use nix::{
    mount::{MntFlags, umount2},
    sys::signal::Signal,
};
use serde_json::{Value, json};

use crate::support::{
    Background, CAROLFI, Lab, Ran,
    fscheck::{await_file, column, entries, fscheck, lab, path_with_stand_ins, stand_in, statuses, summary},
    wait_until,
};

/// Every suite that can be installed from a package, with few operations.
const BRIEF: &str = "--only probe,pjdfstest,fsx,stress-ng,git,sqlite,tar --fsx-ops 500 --stress-ops 200";

/// A FUSE daemon in the foreground, mounted on `dir`.
struct Mount<'a> {
    lab: &'a Lab,
    daemon: Background,
}

impl<'a> Mount<'a> {
    fn new(lab: &'a Lab, command: &str) -> Self {
        let device = |name| fs::metadata(lab.path(name)).unwrap().dev();
        let words: Vec<_> = command.split(' ').collect();
        let mut mount = Self { lab, daemon: Background::start(lab.command(words[0]).args(&words[1..])) };
        wait_until("it is mounted", || {
            assert_eq!(mount.daemon.0.try_wait().unwrap(), None, "{command} ended");
            device("dir") != device("ref")
        });
        mount
    }

    fn bindfs(lab: &'a Lab, options: &str) -> Self {
        fs::create_dir(lab.path("backing")).unwrap();
        Self::new(lab, &format!("bindfs -f {options}backing dir"))
    }

    fn exfat(lab: &'a Lab) -> Self {
        File::create(lab.path("image")).unwrap().set_len(256 << 20).unwrap();
        Ran::of(lab.command("mkfs.exfat").arg("image")).exits(0);
        let device = Ran::of(lab.command("losetup").args(["--find", "--show", "image"])).exits(0).stdout;
        let mount = Self::new(lab, &format!("mount.exfat-fuse -d {} dir", device.trim()));
        // A device in use is released at its last close.
        Ran::of(lab.command("losetup").args(["--detach", device.trim()])).exits(0);
        mount
    }

    /// Starts a run, and stops the daemon once pjdfstest is at work on the mount.
    fn stop_in_mid_run(&self) -> Background {
        let mut command = fscheck(self.lab, "--only probe,pjdfstest,git,tar --pjdfstest-groups rename --timeout 15");
        let run = Background::start(&mut command);
        await_file(self.lab, "out/here/pjdfstest.log");
        self.daemon.signal(Signal::SIGSTOP);
        run
    }
}

impl Drop for Mount<'_> {
    fn drop(&mut self) {
        let _ = self.daemon.0.kill();
        let _ = self.daemon.0.wait();
        let _ = umount2(&self.lab.path("dir"), MntFlags::MNT_DETACH);
    }
}

fn failures_of(summary: &Value, suite: &str) -> usize {
    let findings = summary["fail_here_only"].as_array().unwrap();
    findings.iter().flat_map(|finding| column(&finding["failures"], "suite")).filter(|&name| name == suite).count()
}

fn real(program: &str) -> String {
    shell_words::quote(which::which(program).unwrap().to_str().unwrap()).into_owned()
}

/// From now on pjdfstest runs the tests of its last log, less the one that makes 65,000 links. That one reads no clock
/// and takes no seed, and costs as much as all the other suites together.
fn stop_filling_up_link_counts(lab: &Lab) {
    let log = lab.read("out/here/pjdfstest.log");
    let names = log.lines().filter_map(|line| line.split(' ').next()).filter(|word| word.contains("::"));
    let tests: Vec<_> =
        names.filter(|&name| name != "link::link_count_max").map(|name| format!("pjdfstest::tests::{name}")).collect();
    // With only -c and -p it would run them all.
    let narrow = format!(r#"[ $# != 4 ] || set -- "$@" --exact {}"#, shell_words::join(tests));
    stand_in(lab, "pjdfstest", &format!(r#"{narrow}; exec {} "$@""#, real("pjdfstest")));
}

fn shows_no_difference_ten_times(as_root: bool, least_pjdfstest_passes: u64) {
    let lab = lab();
    // Neither the length of a path nor its characters may matter.
    let odd = format!("dir/{} 'q\" $x", "long".repeat(40));
    Ran::of(lab.command("mkdir").args(["-m", "2777", &odd])).exits(0);
    for seed in 1..=10 {
        if seed == 2 {
            stop_filling_up_link_counts(&lab);
        }
        let mut command = if as_root { lab.command(CAROLFI) } else { lab.confined() };
        command.args(["fscheck", &odd]).args(format!("--baseline ref --out out --seed {seed} {BRIEF}").split(' '));
        Ran::of(command.env("PATH", path_with_stand_ins(&lab))).exits(0);
        let summary = summary(&lab);
        for list in ["fail_here_only", "fail_baseline_only", "fail_uncompared", "left_behind"] {
            assert_eq!(summary[list], json!([]), "{list} with seed {seed}");
        }
        assert!(statuses(&summary).iter().all(|&status| status == "passed"), "{summary:#}");
        assert!(summary["steps"][1]["here"]["counts"]["passed"].as_u64().unwrap() >= least_pjdfstest_passes);
        assert_eq!((&summary["root"], entries(&lab, &odd) + entries(&lab, "ref")), (&json!(as_root), 0));
    }
}

#[test]
#[ignore = "needs root and the suites; run by make test-all"]
fn two_folders_show_no_difference_ten_times_as_root() {
    shows_no_difference_ten_times(true, 340);
}

#[test]
#[ignore = "needs the suites; run by make test-all"]
fn two_folders_show_no_difference_ten_times_without_root() {
    shows_no_difference_ten_times(false, 150);
}

#[test]
#[ignore = "needs root, bindfs and the suites; run by make test-all"]
fn bindfs_is_reported_for_chmod_and_for_xattrs_only_when_told_to_drop_them() {
    for (options, dropped) in [("--chmod-ignore --xattr-none ", true), ("", false)] {
        let lab = lab();
        let _mount = Mount::bindfs(&lab, options);
        Ran::of(&mut fscheck(&lab, "--only probe,pjdfstest")).exits(1);
        let summary = summary(&lab);
        let causes = column(&summary["fail_here_only"], "cause");
        assert_eq!((causes.contains(&"chmod"), causes.contains(&"xattrs")), (dropped, dropped), "{causes:?}");
        assert_eq!(statuses(&summary)[2], "passed", "long paths work on bindfs");
        lab.carolfi("fscheck dir --out dir/out").exits(2).says("may hang");
    }
}

#[test]
#[ignore = "needs root, exfat-fuse and the suites; run by make test-all"]
fn the_hundreds_of_failures_of_exfat_fold_into_at_most_fifteen_findings() {
    let lab = lab();
    let _mount = Mount::exfat(&lab);
    Ran::of(&mut fscheck(&lab, BRIEF)).exits(1);
    let summary = summary(&lab);
    let causes = column(&summary["fail_here_only"], "cause");
    assert!(failures_of(&summary, "pjdfstest") >= 220 && causes.len() <= 15, "{causes:?}");
    for cause in ["special-files", "symbolic-links", "hard-links", "timestamps", "names"] {
        assert!(causes.contains(&cause), "no {cause} in {causes:?}");
    }
    assert_eq!((failures_of(&summary, "fsx"), entries(&lab, "dir")), (0, 0));
}

#[test]
#[ignore = "needs root, bindfs and the suites; run by make test-all"]
fn a_daemon_stopped_in_mid_run_gives_timed_out_steps_and_a_complete_summary() {
    let lab = lab();
    let mount = Mount::bindfs(&lab, "");
    assert_eq!(mount.stop_in_mid_run().code(), Some(1));
    let summary = summary(&lab);
    assert_eq!(statuses(&summary)[1..], ["timed-out"; 4]);
    assert_eq!(column(&summary["fail_here_only"], "cause")[0], "timed-out");
    assert_eq!(summary["steps"][4]["baseline"]["status"], "passed");
    assert!(lab.read("out/summary.md").contains("| tar | timed-out | passed |"));
    assert!(lab.read("out/summary.md").contains("Scratch folders that may remain"));
    // A name that the kernel has not cached needs the daemon.
    lab.carolfi("fscheck dir/new --timeout 2").exits(2).says("gave no answer");
}

#[test]
#[ignore = "needs root, bindfs and the suites; run by make test-all"]
fn a_mount_that_recovers_costs_no_later_step_and_is_left_clean() {
    let lab = lab();
    let mount = Mount::bindfs(&lab, "");
    let mut run = mount.stop_in_mid_run();
    await_file(&lab, "out/baseline/pjdfstest-long-paths.log");
    mount.daemon.signal(Signal::SIGCONT);
    assert_eq!(run.code(), Some(1));
    assert_eq!(statuses(&summary(&lab))[1..4], ["timed-out", "passed", "passed"]);
    assert_eq!((&summary(&lab)["left_behind"], entries(&lab, "backing")), (&json!([]), 0));
}

#[test]
#[ignore = "needs fsx; run by make test-all"]
fn a_write_that_fsx_finds_lost_is_reported_as_wrong_data() {
    let lab = lab();
    let real = real("fsx");
    // With this option fsx leaves an operation undone; among several, one is sure to be a write that is read again.
    let script = format!(
        r#"for lost in $(seq 20); do here || lost=999999; out=$({real} --inject $lost "$@" 2>&1) || break; done"#
    );
    stand_in(&lab, "fsx", &format!(r#"{script}; echo "$out"; echo "$out" | grep -q A-OK"#));
    Ran::of(&mut fscheck(&lab, "--only fsx --fsx-ops 100 --seed 1")).exits(1);
    assert_eq!(column(&summary(&lab)["fail_here_only"], "cause"), ["wrong-data"]);
}
