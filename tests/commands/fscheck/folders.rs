//! `carolfi fscheck` on ordinary folders, with scripts in place of the suites.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::symlink},
};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{
    Background, CAROLFI, Ran,
    fscheck::{
        FSX_PASSES, await_file, column, entries, fscheck, lab, path_with_stand_ins, stand_in, statuses, summary,
    },
};

#[test]
fn two_folders_of_one_file_system_do_not_differ_and_are_left_as_they_were() {
    let lab = lab();
    lab.write("dir/mine", "kept");
    Ran::of(fscheck(&lab, "--only probe,git,tar --seed 7").env("GIT_INDEX_FILE", lab.path("dir/mine"))).exits(0);
    let summary = summary(&lab);
    assert_eq!((&summary["fail_here_only"], &summary["seed"]), (&json!([]), &json!(7)));
    assert_eq!(statuses(&summary)[1..], ["passed", "passed"]);
    assert!(summary["steps"][0]["here"]["counts"]["passed"].as_u64().unwrap() >= 20);
    assert_eq!((entries(&lab, "dir"), entries(&lab, "ref"), lab.read("dir/mine").as_str()), (1, 0, "kept"));
    assert_eq!(lab.read("out/probe.diff"), "--- baseline\n+++ here\n");
    assert!(lab.read("out/baseline/probe.log").contains("hard-links"));
    assert!(lab.read("out/summary.md").contains("| hard-links | yes | yes |"));
}

#[test]
fn without_root_the_probe_says_what_it_left_out() {
    let lab = lab();
    let ran = lab.carolfi_confined("fscheck dir --baseline ref --out out --only probe").exits(0);
    ran.says("probe (chown, device-nodes, other-users): requires root privileges");
}

#[test]
fn a_missing_suite_is_skipped_with_its_install_command_and_is_no_pass() {
    let lab = lab();
    for tool in ["mkdir", "rm"] {
        symlink(which::which(tool).unwrap(), lab.path("bin").join(tool)).unwrap();
    }
    let run = |options| Ran::of(fscheck(&lab, options).env("PATH", lab.path("bin")));
    run("").exits(0).says("cargo install pjdfstest").says("cargo install fsx").says("apt install stress-ng");
    assert!(statuses(&summary(&lab))[1..].iter().all(|&status| status == "skipped"));
    assert!(column(&summary(&lab)["skipped"], "step").contains(&"fsstress"));
    run("--only probe,fsx").exits(2).says("nothing was checked by fsx-plain");
    let alone = Ran::of(lab.carolfi_command("fscheck dir --no-baseline").env("PATH", lab.path("bin")));
    alone.exits(0).says("No findings in the 1 step that ran");
}

#[test]
fn only_what_fails_here_alone_is_a_finding() {
    let lab = lab();
    stand_in(&lab, "git", "echo broken everywhere; exit 1");
    Ran::of(&mut fscheck(&lab, "--only git")).exits(2).says("could not be compared").says("broken everywhere");
    let path = path_with_stand_ins(&lab);
    Ran::of(lab.command(CAROLFI).args(["fscheck", "dir", "--no-baseline", "--only", "git"]).env("PATH", path)).exits(1);

    stand_in(&lab, "fsx", &format!("if here; then echo 'miscompare: <b>*'; exit 1; fi; {FSX_PASSES}"));
    Ran::of(&mut fscheck(&lab, "--only git,fsx")).exits(1).says("1 finding");
    assert_eq!(column(&summary(&lab)["fail_here_only"], "cause"), ["wrong-data"]);
    assert!(lab.read("out/fsx.diff").contains("-fsx-mmap data: passed\n+fsx-mmap data: failed wrong data"));
    assert!(lab.read("out/summary.md").contains(r"miscompare: \<b\>\*"));
}

#[test]
fn a_stress_step_that_stops_short_is_a_finding() {
    let lab = lab();
    stand_in(&lab, "stress-ng", r#"count=$4; here && count=1; for last; do :; done; echo "bogo-ops: $count" >"$last""#);
    Ran::of(&mut fscheck(&lab, "--only stress-ng --stress-ops 50")).exits(1).says("stopped short at 1 of 50");
}

#[test]
fn a_pjdfstest_difference_counts_only_if_it_repeats_on_both_sides() {
    let lab = lab();
    let script = r#"
        real=ok chance=ok shaky=ok
        here && real=FAILED shaky=FAILED
        case "$*" in *--exact*) shaky=FAILED ;; *) here && chance=FAILED ;; esac
        printf 'open::real %s\nopen::chance %s\nopen::shaky %s\nSummary: 3 total\n' $real $chance $shaky"#;
    stand_in(&lab, "pjdfstest", script);
    Ran::of(&mut fscheck(&lab, "--only pjdfstest")).exits(1).says("(open::chance): unsteady");
    assert_eq!(column(&summary(&lab)["fail_here_only"][0]["failures"], "check"), ["open::real"]);
    assert_eq!(column(&summary(&lab)["fail_uncompared"][0]["failures"], "check"), ["open::shaky"]);
}

#[test]
fn a_step_that_hangs_is_no_pass_and_the_run_goes_on() {
    let lab = lab();
    stand_in(&lab, "git", "here && exec sleep 600; exit 1");
    Ran::of(&mut fscheck(&lab, "--only git,tar --timeout 15")).exits(1);
    assert_eq!(statuses(&summary(&lab)), ["timed-out", "passed"]);
    assert_eq!((column(&summary(&lab)["fail_here_only"], "cause"), entries(&lab, "dir")), (vec!["timed-out"], 0));
}

#[test]
fn an_interrupted_run_cleans_up_and_keeps_what_it_found() {
    let lab = lab();
    stand_in(&lab, "git", "echo started | tee file; exec sleep 600");
    let run = Background::start(&mut fscheck(&lab, "--only probe,git,tar"));
    await_file(&lab, "out/baseline/git.log");
    assert_eq!(run.end_with(Signal::SIGINT), Some(130));
    assert_eq!(statuses(&summary(&lab))[1..], ["skipped", "skipped"]);
    assert!(lab.read("out/summary.md").contains("No verdict"));
    assert_eq!(entries(&lab, "dir") + entries(&lab, "ref"), 0);
}

#[test]
fn odd_characters_in_paths_stay_text() {
    let lab = lab();
    let dir = OsStr::from_bytes(b"-a b'\"$(mkdir x);*[l](u)<i>|\n\x1b\xff");
    fs::create_dir(lab.path("").join(dir)).unwrap();
    let arguments = ["fscheck", "--baseline", "ref", "--only", "probe,git,tar", "--out", "o 'ut.d", "--"];
    let ran = Ran::of(lab.command(CAROLFI).args(arguments).arg(dir)).exits(0).says("0 of 3 steps skipped");
    assert!(!(ran.stdout + &ran.stderr).contains('\x1b'));
    assert!(lab.read("o 'ut.d/summary.md").contains(r#"/-a b'"\$(mkdir x);\*\[l\](u)\<i\>\|\\n\\u{1b}"#));
    assert_eq!(fs::read_dir(lab.path("").join(dir)).unwrap().count(), 0);
}

#[test]
fn results_neither_land_in_the_checked_folder_nor_replace_earlier_ones() {
    let lab = lab();
    let mut inside = lab.command(CAROLFI);
    inside.args(["fscheck", ".", "--only", "probe"]).current_dir(lab.path("dir")).env("TMPDIR", lab.path("ref"));
    Ran::of(&mut inside).exits(0).says("The results go to the temporary folder");
    assert_eq!((entries(&lab, "dir"), entries(&lab, "ref")), (0, 1));

    Ran::of(&mut fscheck(&lab, "--only tar")).exits(0);
    let first = lab.read("out/summary.json");
    let ran = Ran::of(&mut fscheck(&lab, "--only probe")).exits(0);
    let moved = ran.stderr.lines().find_map(|line| line.strip_prefix("Earlier results were moved to ")).unwrap();
    assert_eq!(lab.read(&format!("{moved}/summary.json")), first);
    assert!(!lab.path("out/tar.diff").exists());
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let lab = lab();
    lab.write("file", "").write("ref/summary.md", "my notes");
    for (arguments, cause) in [
        ("nowhere", "nowhere must be a folder that you can write in: No such file"),
        ("file", "file must be a folder that you can write in: Not a directory"),
        ("dir --baseline nowhere", "choose another with --baseline"),
        ("dir --baseline ref --no-baseline", "cannot be used with"),
        ("dir --out ref", "it holds other files"),
        ("dir --out file/out", "choose another --out"),
        ("dir --only fxs", "possible values"),
        ("dir --pjdfstest-groups chmood", "chmod"),
        ("dir --timeout 0", "--timeout"),
        ("dir --fsx-ops 99999999999999", "--fsx-ops"),
    ] {
        lab.carolfi(&format!("fscheck {arguments}")).exits(2).says(cause);
    }
    lab.carolfi_confined("fscheck /usr").exits(2).says("/usr must be a folder that you can write in");
    assert_eq!((lab.read("ref/summary.md").as_str(), lab.path("stats").exists()), ("my notes", false));
}
