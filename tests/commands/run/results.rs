//! What a campaign writes.

use std::fs;

use crate::support::{Background, Ran, chance::runs_to_meet, study::*};

#[test]
fn each_run_gets_a_record_a_summary_entry_and_a_folder() {
    let lab = study("[one]\n[../x]\nfaultModel = lsb\n[_records]\n");
    let ran = Ran::of(&mut command(&lab, "--conf a.conf --iter 8 -j 2 --seed 18446744073709551615")).exits(0);
    assert!(ran.stdout.contains("../x") && ran.stderr.contains("seed 18446744073709551615"));
    assert_whole(&lab, "logs", 3, 8);
    assert_nothing_left(&lab);
    assert!(!lab.path("x").exists());
    assert_eq!(header(&parts(&lab, "logs")[0])["seed"], "18446744073709551615");
    assert_eq!(lab.carolfi("stats logs summary-carolfi.log --format json").exits(0).json()["total"]["runs"], 24);
}

#[test]
fn run_folders_tell_old_scripts_what_the_records_say() {
    let lab = study("[one]\nfaultModel = 4\n");
    lab.carolfi("-c a.conf -i 8").exits(0);
    let shared_fields = || {
        let fields = ["section", "outcome", "variable", "function", "line", "model", "before", "after", "time"];
        let mut runs: Vec<_> = lab.runs("logs").iter().map(|run| fields.map(|field| run[field].to_string())).collect();
        runs.sort();
        runs
    };
    let from_records = shared_fields();
    fs::remove_dir_all(lab.path("logs/_records")).unwrap();
    assert_eq!(shared_fields(), from_records);
}

#[test]
fn margin_fixes_the_number_of_runs() {
    let lab = study("[one]\n");
    lab.carolfi("-c a.conf --margin 40").exits(0);
    assert_whole(&lab, "logs", 1, 7);
}

#[test]
fn keep_logs_chooses_the_folders_and_never_the_records() {
    let lab = study("[none]\nkeepLogs = none\n[failures]\nkeepLogs = failures\n");
    lab.carolfi("-c a.conf -i 12 --seed 1").exits(0);
    let records = records(&lab, "logs");
    let failures = records.iter().filter(|run| run["section"] == "failures" && run["outcome"] != "masked").count();
    assert!(records.len() == 24 && (1..12).contains(&failures));
    assert_eq!(run_folders(&lab, "logs").len(), failures);
    assert!(!lab.path("logs/none").exists() && !lab.path("logs/failures/masked").exists());
}

#[test]
fn saved_outputs_stay_within_their_budget_across_a_resume() {
    let lab = study("[one]\nonlyVariables = kept\nmaxSavedBytes = 130\n");
    let saved = || records(&lab, "logs").iter().filter(|run| run["output"].is_string()).count();
    assert!(!lab.carolfi("-c a.conf -i 2").exits(0).stderr.contains("maxSavedBytes"));
    let ran = lab.carolfi("-c a.conf -i 6 --resume").exits(0);
    assert_eq!((saved(), ran.stderr.matches("maxSavedBytes").count()), (3, 1), "each output has 41 bytes");
}

#[test]
fn a_detect_file_tells_false_alarms_from_true_detections() {
    let lab = study("[one]\nonlyVariables = kept\nposExecScript = grep -q 0123456789abcdef out || touch alarm\n");
    lab.write("b.conf", lab.read("a.conf") + "[forgiving]\nonlyVariables = kept\nignoreLines = ^kept\n");
    lab.write("b.conf", lab.read("b.conf") + "posExecScript = grep -q 0123456789abcdef out || touch alarm\n");
    lab.carolfi("-c b.conf -i 3 -d alarm").exits(0);
    for run in records(&lab, "logs") {
        assert!(run["outcome"] == "detected" && run["false_alarm"] == (run["section"] == "forgiving"), "{run}");
    }
    assert_eq!(lab.read("summary-carolfi.log").matches(" - SDC Detected\n").count(), 6);
}

#[test]
fn a_campaign_whose_runs_all_fail_stops_early_with_the_reason() {
    let lab = study("[one]\nonlyVariables = kept\nsharedFiles = logs\n");
    // The baseline is over by the time that there is a logs folder.
    let script = "if [ -e logs ]; then chmod -x oracle; fi";
    let ran = lab.carolfi(&format!("-c a.conf -i 300 -j 1 --set shortcuts=off --set 'preExecScript={script}'"));
    ran.exits(2).says("20 runs in a row failed").says("Permission denied");
    assert_eq!(recorded(&lab, "logs"), 20);
}

#[test]
fn an_audit_counts_the_early_verdicts() {
    let lab = study("[one]\nonlyVariables = unused\ncommand = ./oracle 20000000 out\ninjectAt =\n");
    let ran = lab.carolfi(&format!("-c a.conf -i {} -j 1 --set shortcuts=audit", runs_to_meet(1, 0.95))).exits(0);
    let audited = records(&lab, "logs").iter().filter(|run| run["audit_outcome"] == "masked").count();
    assert!(audited > 0);
    ran.says(&format!("audited {audited} early verdicts")).says("disagreements: 0");
}

#[test]
fn two_campaigns_share_a_logs_folder_at_once() {
    let lab = study("[one]\n");
    let mut both = [(); 2].map(|()| Background::start(&mut command(&lab, "-c a.conf -i 20 --seed 1")));
    assert!(both.iter_mut().all(|campaign| campaign.0.wait().unwrap().success()));
    assert_whole(&lab, "logs", 2, 20);
    assert_nothing_left(&lab);
}

#[test]
fn a_logs_folder_that_cannot_be_made_is_an_error() {
    let lab = study("[one]\n");
    lab.carolfi("-c a.conf -i 2 --logs a.conf/logs").exits(2).says("cannot write in").says("--logs");
}
