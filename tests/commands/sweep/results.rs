//! What the commands make of sweeps, successes and the faults in instructions.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use crate::support::{
    Lab, Ran,
    made_up::MadeUp,
    project,
    study::{events, of_kind, parts, run_folders},
};

const BUILDS: [(&str, &str); 4] =
    [("plain", ""), ("twice", "-DTWICE"), ("hole", "-DTWICE -DHOLE"), ("other", "-DREWRITTEN")];

/// `a.conf` has a section for each of these builds of `denial.c`.
fn gates(names: &[&str]) -> Lab {
    let lab = Lab::new();
    fs::copy(project("tests/programs/denial.c"), lab.path("denial.c")).unwrap();
    let mut conf = "[DEFAULT]\nonlyFunctions = gate\nsuccessPattern = open\nmaxWaitTime = 30\n".to_owned();
    for (name, flags) in BUILDS.into_iter().filter(|(name, _)| names.contains(name)) {
        Ran::of(lab.command("cc").args(["-g", "-static", "denial.c", "-o", name]).args(flags.split_whitespace()))
            .exits(0);
        conf += &format!("[{name}]\ncommand = ./{name}\n");
    }
    lab.write("a.conf", conf);
    lab
}

fn report(lab: &Lab, arguments: &str) -> String {
    lab.carolfi(&format!("report {arguments}")).exits(0);
    lab.read("stats/report.html")
}

#[track_caller]
fn holds(text: &str, present: &[&str], absent: &[&str]) {
    present.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
    absent.iter().for_each(|part| assert!(!text.contains(part), "{part:?} in:\n{text}"));
}

fn total(lab: &Lab, path: &str) -> Value {
    lab.carolfi(&format!("stats {path} --format json")).exits(0).json()["total"].take()
}

/// A sweep of skips with these runs. Each has its outcome, and whether it is a success.
fn made_up(digit: char, runs: &[(usize, &str, Option<bool>)]) -> MadeUp {
    let sweep = MadeUp::new(digit, "s", "instruction").set("settings/success", json!({"pattern": "open"}));
    let fields =
        |success| json!({"model": "skip", "after": "", "function": "gate", "instruction": "nop", "success": success});
    runs.iter().fold(sweep, |sweep, &(count, outcome, success)| sweep.with(count, outcome, fields(success))).swept()
}

#[test]
fn a_sweep_lists_its_success_and_every_command_counts_it_exactly() {
    let lab = gates(&["plain"]);
    let swept = lab.carolfi("sweep -c a.conf --progress json").exits(1);
    let id = lab.runs("logs --success").iter().map(|run| run["id"].as_str().unwrap().to_owned()).collect::<String>();
    assert!(id.ends_with("-1-2") && id.len() == 12, "{id}");
    let line = "denial.c:7  __asm__(\"xor %eax, %eax\");";
    let listed = ["plain: 1 success in 3 runs", &id, line, "gate+0x5: xor eax, eax"];
    holds(&swept.stdout, &listed, &["–", "interval"]);
    assert_eq!(of_kind(&events(&swept.stderr), "section-finished")[0]["successes"], 1);
    holds(&lab.carolfi("sweep -c a.conf --resume").exits(1).stdout, &listed, &[]);

    let page = report(&lab, "");
    let marked = "&lt;b&gt;deny&lt;/b&gt; */ <mark>1 success</mark>";
    holds(
        &page,
        &[&id, marked, "every fault at each of 3 executed instructions"],
        &["<b>deny", "interval", "drawn", "chance"],
    );
    assert_eq!(page.matches("<mark>").count(), 1);
    holds(&report(&lab, "--no-source"), &[&id, "gate+0x5"], &["deny"]);
    holds(&lab.carolfi("runs --format csv").exits(0).stdout, &[",0x31c0,,"], &["0x,"]);

    // Without the records, the run folders and the summary log still tell it all.
    fs::create_dir(lab.path("apart")).unwrap();
    Ran::of(lab.command("cp").args(["-r", "logs/plain", "summary-carolfi.log", "apart"])).exits(0);
    lab.carolfi("sweep -c a.conf --seed 5").exits(1);
    lab.carolfi("pack -o pack.tar.gz").exits(0);
    Ran::of(lab.command("sh").args(["-c", "mkdir unpacked && tar -xzf pack.tar.gz -C unpacked"])).exits(0);
    holds(&lab.read("unpacked/README-carolfi.txt"), &["plain (3 runs)", "carolfi sweep --resume"], &[]);
    holds(&report(&lab, "unpacked/logs"), &[&id], &["interval"]);
    let third = 1.0 / 3.0;
    for path in ["logs", "unpacked/logs", "apart/plain", "apart/summary-carolfi.log"] {
        let total = total(&lab, path);
        assert_eq!(total["successes"], json!({"count": 1, "rate": third, "low": third, "high": third}), "{path}");
        assert!(total["runs"] == 3 && total["exact"] == true, "{path}: {total}");
    }
    fs::remove_dir_all(lab.path("apart/plain/crashes")).unwrap();
    assert_eq!(total(&lab, "apart/plain")["runs"], 0);

    let ranked = lab.carolfi("stats --by mnemonic,instruction --format json").exits(0).json();
    assert_eq!(ranked["groups"][0]["keys"], json!({"mnemonic": "xor", "instruction": "gate+0x5: xor eax, eax"}));
    lab.carolfi("stats --fail-above success=0").exits(1).says("FAIL plain: success 33.3% is above 0%");
    lab.carolfi("stats --fail-above sdc=34").exits(0).says("the exact rate of sdc is at most 34%");

    let random = "-c a.conf -i 3 --set injectAt=gate+0x5 --set faultSite=instruction --set faultModel=skip";
    lab.carolfi(&format!("check {random}")).exits(0).says("output that matches “open”").says("one execution");
    holds(
        &lab.carolfi(&format!("run {random} --logs random")).exits(0).stdout,
        &["success\n", "3 (100.0%)\n", "43.9–100.0%\n"],
        &[],
    );
    let both = lab.carolfi("stats logs random").exits(0).stdout;
    holds(&both, &["(carolfi sweep", "(carolfi run", "a sweep's are exact"], &[]);
    lab.carolfi("compare logs random").exits(2).says("A is a sweep");
}

#[test]
fn a_shard_is_only_a_part_and_gives_no_rate() {
    let lab = gates(&["plain", "twice"]);
    lab.carolfi("sweep -c a.conf --shard 1/2")
        .exits(0)
        .says("only a part")
        .says("plain: no success in 2 runs of shard 1/2");
    let total = total(&lab, "logs/plain");
    assert!(total["runs"] == 0 && total["outcomes"]["sdc"]["rate"].is_null() && total["exact"] != true, "{total}");
    lab.carolfi("stats --fail-above success=0").exits(2).says("with 4 of 7 runs; missing shards: 2/2");
    holds(&report(&lab, "logs/plain"), &["not whole"], &["no success"]);

    lab.carolfi("sweep -c a.conf --shard 2/2").exits(1).says("plain: 1 success in 1 run of shard 2/2");
    holds(&lab.carolfi("stats --fail-above success=0").exits(1).stderr, &[], &["incomplete"]);
    fs::remove_dir_all(&parts(&lab, "logs")[0].0).unwrap();
    lab.carolfi("stats").exits(0).says("only 1 of the sweep's 3 runs").says("Successes so far: 1");
    holds(&report(&lab, "logs/plain"), &["1 success so far", "<mark>"], &[]);
    lab.carolfi("sweep -c a.conf --shard 4/4 --logs last").exits(0).says("plain: no success in 0 runs of shard 4/4");
}

#[test]
fn compare_says_which_successes_were_removed_remain_or_are_new() {
    let lab = gates(&["plain", "twice", "hole", "other"]);
    lab.carolfi("sweep -c a.conf").exits(1).says("twice: no success in 4 runs\n");
    let compare = |sides: &str, status| {
        let answer = lab.carolfi(&format!("compare {sides} --fail-if-worse --format json")).exits(status).json();
        let counts =
            ["removed", "remains", "new", "unclear"].map(|kind| answer["pairs"][0][kind].as_array().unwrap().len());
        (answer["verdict"].as_str().unwrap().to_owned(), counts)
    };
    assert_eq!(compare("plain twice", 0), ("better".into(), [1, 0, 0, 0]));
    assert_eq!(compare("twice plain", 1), ("worse".into(), [0, 0, 1, 0]));
    assert_eq!(compare("plain hole", 1), ("worse".into(), [1, 0, 2, 0]));
    assert_eq!(compare("plain other", 0), ("inconclusive".into(), [0, 0, 0, 2]));
    assert_eq!(compare("plain plain", 2), ("same".into(), [0, 1, 0, 0]));
    let text = lab.carolfi("compare plain twice").exits(0).stdout;
    holds(&text, &["removed successes:", "denial.c:7  __asm__", "gate+0x5: xor eax, eax"], &["–", "confidence"]);

    // Its lines may have moved, so they are neither quoted nor relied on.
    let source = fs::File::options().write(true).open(lab.path("denial.c")).unwrap();
    source.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    holds(&lab.carolfi("compare plain twice").exits(0).stdout, &["has changed since", "1 removed"], &["__asm__"]);
    assert_eq!(compare("plain hole", 1), ("worse".into(), [0, 0, 0, 3]));
}

#[test]
fn both_faults_of_a_pair_are_shown_and_logged() {
    let lab = gates(&["twice"]);
    let swept = lab.carolfi("sweep -c a.conf --set faultCount=2").exits(1).says("twice: 1 success in");
    holds(&swept.stdout, &["gate+0x5: xor eax, eax", "gate+0x7: sub eax, eax"], &[]);
    lab.carolfi("stats --by line").exits(0).says("several faults and are grouped by their first");
    let page = report(&lab, "");
    assert_eq!(page.matches("<mark>1 success</mark>").count(), 2);
    holds(&page, &["two faults", "grouped by their first"], &[]);
    holds(&lab.read("summary-carolfi.log"), &[" faults=2 success=true\n"], &[]);

    // A resume writes them again from the records.
    run_folders(&lab, "logs")
        .iter()
        .filter(|it| it.to_string_lossy().contains("/sdcs/"))
        .for_each(|it| fs::remove_dir_all(it).unwrap());
    lab.carolfi("sweep --resume").exits(1);
    fs::remove_dir_all(lab.path("logs/_records")).unwrap();
    let [run] = &lab.runs("logs --success")[..] else { panic!("not one success") };
    assert_eq!(
        [&run["instruction_at"], &run["faults"][1]["instruction_at"], &run["model"]],
        ["gate+0x5", "gate+0x7", "skip"]
    );
}

#[test]
fn a_sweep_that_looked_for_no_success_says_so() {
    let lab = gates(&["plain"]);
    let swept = lab.carolfi("sweep --set onlyFunctions=gate -- ./plain").exits(0);
    holds(&swept.stdout, &["No success was looked for"], &["no success in"]);
    lab.carolfi("stats --fail-above success=0").exits(2).says("no success is defined");
    lab.carolfi("runs --success").exits(2).says("none was looked for");
    lab.carolfi("compare logs logs").exits(0).says("failures are compared");
}

#[test]
fn nothing_is_removed_by_a_sweep_that_did_not_look() {
    let lab = Lab::new();
    let clean = || made_up('b', &[(100, "masked", Some(false))]);
    made_up('a', &[(93, "masked", Some(false)), (7, "sdc", Some(true))]).write(&lab, "weak");
    lab.carolfi("stats weak --fail-above success=7").exits(0);
    lab.carolfi("stats weak --fail-above success=6.9").exits(1);
    clean().write(&lab, "clean");
    lab.carolfi("compare weak clean --fail-if-worse").exits(0).says("7 removed");

    let mut elsewhere = clean().set("settings/population/functions", json!({"only": ["main"]}));
    elsewhere.records.iter_mut().for_each(|record| record["function"] = json!("main"));
    for (logs, sweep, reason) in [
        ("stopped", clean().set("counted_until", json!(99)), "A sweep is unfinished"),
        ("lost", clean().keeping(|iteration| iteration != 50), "A sweep is unfinished"),
        ("failed", made_up('b', &[(99, "masked", Some(false)), (1, "failed", None)]), "not exhaustive"),
        ("elsewhere", elsewhere, "leave out code in which A is weak"),
        ("pairs", clean().set("settings/population/count", json!(2)), "the same faultCount"),
        ("shut", clean().set("settings/success/pattern", json!("shut")), "define a success differently"),
    ] {
        sweep.write(&lab, logs);
        let compared = lab.carolfi(&format!("compare weak {logs} --fail-if-worse")).exits(2).says(reason);
        holds(&compared.stdout, &[], &["removed", "better"]);
    }
    for logs in ["stopped", "lost", "failed"] {
        lab.carolfi(&format!("stats {logs} --fail-above success=0")).exits(2);
    }

    // A second sweep makes up for a run that failed, and shows a success that the first missed.
    made_up('c', &[(100, "masked", Some(false))]).write(&lab, "failed");
    lab.carolfi("stats failed --fail-above success=0").exits(0);
    assert_eq!(total(&lab, "failed")["injected"], 100);
    made_up('d', &[(99, "masked", Some(false)), (1, "sdc", Some(true))]).write(&lab, "clean");
    lab.carolfi("stats clean --fail-above success=0").exits(2).says("only when the sweep was repeated");
}

#[test]
fn very_many_successes_are_cut_short() {
    let lab = Lab::new();
    made_up('a', &[(300, "sdc", Some(true)), (1, "hang", Some(false))]).write(&lab, "logs");
    holds(&report(&lab, ""), &["aaaaaaaa-1-50<", "And 250 more", "maxWaitTime"], &["aaaaaaaa-1-51<"]);
}

#[test]
fn run_times_do_not_weigh_lasting_faults_several_or_those_in_instructions() {
    for (site, key, value, reason, method) in [
        ("instruction", "count", json!(1), "strike by the instruction", "in its encoding for one execution"),
        ("memory", "count", json!(3), "meets several faults", "3 faults"),
        ("memory", "lifetime", json!("permanent"), "A fault that lasts", "until the run ended"),
    ] {
        let lab = Lab::new();
        for (digit, logs, sdcs) in [('a', "a", 90), ('b', "b", 1)] {
            let campaign = MadeUp::new(digit, "s", site).set(&format!("settings/population/{key}"), value.clone());
            campaign.with(sdcs, "sdc", json!({})).with(100 - sdcs, "masked", json!({})).write(&lab, logs);
        }
        lab.carolfi("compare a b").exits(0).says("verdict: inconclusive").says(reason).says("90.0% (");
        holds(&report(&lab, "a"), &[method], &[]);
    }
}

#[test]
fn a_stuck_bit_that_had_its_value_has_a_bit_and_is_no_empty_fault() {
    let lab = Lab::new();
    let fields = json!({"model": "stuck0", "after": "00", "bits": [], "stuck_bit": 5});
    MadeUp::new('a', "s", "memory").with(4, "sdc", fields).write(&lab, "logs");
    let group = lab.carolfi("stats --by bit --format json").exits(0).json()["groups"][0].take();
    assert!(group["keys"]["bit"] == 5 && group["unchanged"] == 0, "{group}");
    holds(&report(&lab, ""), &["Bit 5 was stuck"], &[]);
}
