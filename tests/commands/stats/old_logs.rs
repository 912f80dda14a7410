//! Logs that CAROL-FI wrote.

use std::{fs, path::PathBuf};

use carolfi::store::read::Results;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::{
    Lab, Ran,
    made_up::MadeUp,
    project,
    stats::{groups, stats},
};

const KNOWN: [u64; 7] = [14, 6, 0, 2, 5, 2, 13];

fn sample() -> Lab {
    let lab = Lab::new();
    Ran::of(lab.command("cp").arg("-r").arg(project("tests/fixtures/legacy/.")).arg(".")).exits(0);
    lab
}

fn counts(lab: &Lab, paths: &str) -> [u64; 7] {
    let outcomes = &stats(lab, paths)["total"]["outcomes"];
    ["masked", "sdc", "detected", "crash", "hang", "no-output", "failed"]
        .map(|name| outcomes[name]["count"].as_u64().unwrap())
}

fn flip_logs(lab: &Lab) -> Vec<PathBuf> {
    let files =
        walkdir::WalkDir::new(lab.path("logs")).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    files.filter(|path| path.to_string_lossy().contains("flipvalue")).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn the_sample_has_its_known_counts_however_often_it_is_named() {
    let lab = sample();
    Ran::of(lab.command("cp").args(["-r", "logs", "copy"])).exits(0);
    let summary = lab.read("summary-carolfi.log");
    lab.write("older.log", summary.lines().take(30).collect::<Vec<_>>().join("\n"));
    for paths in [
        "",
        ".",
        "summary-carolfi.log",
        "older.log summary-carolfi.log older.log",
        "summary-carolfi.log logs copy logs/too-late",
        "logs/oracle-single/sdcs summary-carolfi.log",
    ] {
        assert_eq!(counts(&lab, paths), KNOWN, "{paths}");
    }
    assert_eq!(groups(&lab, ""), ["exchange-lsb=14", "oracle-single=14", "too-late=14"]);
    assert_eq!(stats(&lab, "")["total"]["injected"], 29);
    assert_eq!(stats(&lab, "logs/oracle-single")["total"]["outcomes"]["sdc"]["rate"], 4.0 / 14.0);
}

#[test]
fn a_run_folder_gives_its_variable_model_and_time() {
    let runs = sample().runs("logs/oracle-single/crashes");
    let expected = json!({
        "section": "oracle-single", "outcome": "crash", "model": "single", "site": "variable", "variable": "argv",
        "function": "main", "file": "oracle.c", "line": 38, "at_line": 31, "before": "88e4ffffff7f0000",
        "after": "88e4bfffff7f0000", "bits": [22], "address": "0x7fffffffe350", "exit_code": 2, "iteration": null,
        "finished": "2026-12-25T17:30:12",
    });
    assert_eq!(runs.len(), 1);
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&runs[0][field], value, "{field}");
    }
    assert!((runs[0]["time"].as_f64().unwrap() - 0.6837039).abs() < 1e-6);
}

#[test]
fn times_that_miss_the_window_are_not_piled_into_its_last_tenth() {
    let logged = sample().runs("logs/oracle-single");
    let late = logged.iter().filter(|run| run["time"].as_f64().unwrap() > 1.0).count();
    let slices = groups(&sample(), "logs/oracle-single --by time");
    assert_eq!(slices.last(), Some(&format!("(outside the window)={late}")));
}

#[test]
fn a_summary_invents_no_model() {
    let expected = ["exchange-lsb", "oracle-single", "too-late"].map(|name| format!("{name} / (none) / (none)=14"));
    assert_eq!(groups(&sample(), "summary-carolfi.log --by model,site"), expected);
}

#[test]
fn untidy_logs_read_like_clean_ones() {
    let lab = sample();
    let clean = lab.runs("logs");
    for (index, path) in flip_logs(&lab).iter().enumerate() {
        let text = fs::read_to_string(path).unwrap().replace("symbol name:", " Symbol Name: ").replace(" at ", " AT ");
        let commented = |line: &str| {
            let is_number = ["faultModel:", "symbol line:", "exit code:"].iter().any(|key| line.starts_with(key));
            if is_number { line.replace(':', " : ") + " # why\r\n" } else { format!("{line} \r\n\r\n") }
        };
        let text: String = text.lines().map(commented).collect();
        let saved = [
            utf16(&text),
            format!("\u{feff}{text}").into_bytes(),
            [b"caf\xe9\n", text.as_bytes()].concat(),
            text.replace('\n', "").into_bytes(),
        ];
        fs::write(path, &saved[index % 4]).unwrap();
    }
    fs::create_dir_all(lab.path("deeper/__MACOSX/logs/x/sdcs/2026_01_01/a-2026_01_01_00_00_00")).unwrap();
    fs::rename(lab.path("logs"), lab.path("deeper/logs")).unwrap();
    fs::create_dir(lab.path("deeper/logs/too-late/failed-injection/2026_12_25/notes")).unwrap();
    lab.write("deeper/logs/.DS_Store", "x").write("deeper/logs/too-late/failed-injection/2026_12_25/README", "x");
    std::os::unix::fs::symlink("..", lab.path("deeper/logs/loop")).unwrap();
    assert_eq!(lab.runs("deeper"), clean);

    let summary = lab.read("summary-carolfi.log").replace(" - Masked", "  -  MASKED ").replace('\n', "\r\n\r\n");
    assert_eq!(counts(lab.write("saved.txt", utf16(&summary)), "saved.txt"), KNOWN);
    assert_eq!(counts(lab.write("saved.txt", summary.replace('\n', "")), "saved.txt"), KNOWN);
}

#[test]
fn a_comment_may_follow_a_time_and_an_unclear_one_is_named() {
    let lab = sample();
    let arguments = "logs/oracle-single/crashes --by time";
    let log = flip_logs(&lab).into_iter().find(|path| path.to_string_lossy().contains("single/crashes")).unwrap();
    let clean = fs::read_to_string(&log).unwrap();
    fs::write(&log, clean.replace("initSignal:0.3", "INITSIGNAL : 0.3 # seconds")).unwrap();
    assert_eq!(groups(&lab, arguments), ["50-60%=1"]);
    for (text, note) in [
        (clean.replace(":0.3", ":0,3"), "line 13: `0,3` is ambiguous"),
        (clean.replace("after 0.6837038993835449", "after nan"), "`nan` is not a number"),
        (String::new(), "it tells of no fault"),
    ] {
        fs::write(&log, text).unwrap();
        assert_eq!(groups(&lab, arguments), ["(none)=1"]);
        lab.carolfi("stats").exits(0).says(note);
    }
}

#[test]
fn what_cannot_be_read_is_announced() {
    let lab = sample();
    let clean = lab.carolfi("stats").exits(0);
    assert!(!format!("{}{}", clean.stdout, clean.stderr).contains("flipvalue"));
    fs::remove_file(&flip_logs(&lab)[0]).unwrap();
    assert_eq!(counts(&lab, "logs"), KNOWN);
    lab.carolfi("stats").exits(0).says("without a readable flipvalue log count by their outcome alone: 1");
    lab.write("cut.log", lab.read("summary-carolfi.log") + "oracle-single - Mas");
    lab.carolfi("stats cut.log").exits(0).says("the first is line 127");
    lab.carolfi("stats quicksort.conf").exits(2).says("quicksort.conf holds no runs");
    lab.carolfi("runs nowhere").exits(2).says("nowhere").says("name a logs folder");
}

#[test]
fn old_runs_add_to_ours_but_our_own_folders_and_summary_do_not() {
    let lab = sample();
    let ours = MadeUp::new('a', "../x", "variable").with(1, "sdc", json!({}));
    let part = ours.write(&lab, "logs");
    let campaign = ours.header["campaign"].as_str().unwrap();
    fs::create_dir_all(lab.path(&format!("logs/%2E.%2Fx/sdcs/2026_01_01/{campaign}-2026_01_01_12_00_00-1"))).unwrap();
    let entry = format!("[SUMMARY -- 2026-01-01 12:00:00]\nFI-uniqueID={campaign}\n../x - SDC\n");
    lab.write("summary-carolfi.log", lab.read("summary-carolfi.log") + &entry);
    let expected = ["../x=1", "exchange-lsb=14", "oracle-single=14", "too-late=14"];
    assert_eq!(groups(&lab, "summary-carolfi.log logs"), expected);
    fs::remove_dir_all(part.0).unwrap();
    assert_eq!(groups(&lab, "summary-carolfi.log logs"), expected);
}

#[test]
fn alike_entries_of_one_second_and_of_different_shards_all_count() {
    let lab = Lab::new();
    let entry = "[SUMMARY -- 2026-01-01 12:00:00]\nFI-uniqueID=a\ns - SDC Detected\n";
    lab.write("summary-carolfi-a-1-of-2.log", entry.repeat(3)).write("summary-carolfi-a-2-of-2.log", entry.repeat(2));
    let paths = "summary-carolfi-a-1-of-2.log summary-carolfi-a-2-of-2.log summary-carolfi-a-1-of-2.log";
    assert_eq!(counts(&lab, paths), [0, 0, 5, 0, 0, 0, 0]);
}

#[test]
fn damaged_flip_logs_never_lose_a_run() {
    let lab = sample();
    let mut rng = carolfi::seed::Rng::seed_from_u64(1);
    let logs = flip_logs(&lab);
    for _ in 0..10 {
        for path in &logs {
            let mut bytes = fs::read(path).unwrap();
            for _ in 0..10 {
                let place = rng.random_range(0..bytes.len());
                bytes[place] = rng.random();
            }
            fs::write(path, bytes).unwrap();
        }
        let results = Results::open(&[lab.path("logs")]).unwrap();
        assert!(carolfi::report::page::render(&results, None).unwrap().html.contains("42 runs"));
    }
}

#[test]
fn runs_of_one_name_are_kept_apart_by_their_tool_and_their_logged_settings() {
    let lab = sample();
    MadeUp::new('a', "oracle-single", "variable").with(3, "sdc", json!({})).write(&lab, "logs");
    let rows = groups(&lab, "logs/oracle-single");
    assert_eq!((rows.len(), &*rows[0]), (2, "oracle-single@aaaaaaaa (carolfi, format 2)=3"));
    assert!(rows[1].ends_with(" (CAROL-FI)=14"), "{rows:?}");

    let log =
        fs::read_to_string(flip_logs(&lab).iter().find(|path| path.to_string_lossy().contains("single")).unwrap());
    let log = log.unwrap();
    let old = rows[1].split(['@', ' ']).nth(1).unwrap();
    for (id, log) in [("bbbbbbbb", log.clone()), ("cccccccc", log.replace("initSignal:0.3", "initSignal:0.5"))] {
        let run = format!("logs/oracle-single/sdcs/2027_01_01/{id}-2027_01_01_00_00_00");
        fs::create_dir_all(lab.path(&run)).unwrap();
        lab.write(&format!("{run}/carolfi-flipvalue-{id}.log"), log);
    }
    assert_eq!(groups(&lab, &format!("logs/oracle-single@{old}")), ["oracle-single=15"]);
    assert_eq!(groups(&lab, "logs/oracle-single")[2], "oracle-single@cccccccc (CAROL-FI, initSignal 0.5)=1");
}

#[test]
fn our_run_folders_with_gaps_give_no_rate() {
    let lab = Lab::new();
    let add = |outcome, iteration| {
        fs::create_dir_all(lab.path(&format!("logs/s/{outcome}/2026_01_01/a-2026_01_01_12_00_00-{iteration}"))).unwrap()
    };
    add("sdcs", 2);
    lab.carolfi("stats").exits(0).says("no rate yet").says("_records");
    add("masked", 1);
    assert_eq!(groups(&lab, ""), ["s=2"]);
}
