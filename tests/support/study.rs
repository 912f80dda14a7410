//! A small campaign on the oracle, and the checks that its results are whole.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use carolfi::{
    outcome::Outcome,
    store::layout::{Part, section_folder},
};

use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{Background, Lab, Ran, wait_until};

/// Short runs that end masked, as SDCs or as crashes, and whose faults depend on the seed alone.
pub const DEFAULTS: &str = "[DEFAULT]
command = ./oracle 1000000 out
outputFile = out
injectAt = work
onlyVariables = kept, unused, guard
";

/// `a.conf` holds the defaults and `sections`.
pub fn study(sections: &str) -> Lab {
    let lab = Lab::new();
    // Linked statically, so that no start has the C library's debug information to read.
    lab.build("cc -g -O0 -static", "oracle.c").write("a.conf", format!("{DEFAULTS}{sections}"));
    fs::create_dir(lab.path("tmp")).unwrap();
    lab
}

/// carolfi with its scratch folders in the study's `tmp`.
pub fn command(lab: &Lab, arguments: &str) -> Command {
    let mut command = lab.carolfi_command(arguments);
    command.env("TMPDIR", lab.path("tmp"));
    command
}

/// Its runs stall while the file `hold` exists and two are on record, so a test can act in mid-campaign.
pub fn held_campaign(keys: &str) -> (Lab, Background) {
    let lab = study("");
    let stall = "while [ -e hold ] && [ $(cat logs/_records/*/*/runs.jsonl | wc -l) -ge 2 ]; do sleep 0.05; done";
    lab.write("a.conf", format!("{DEFAULTS}[one]\nshortcuts = off\npreExecScript = {stall}\n{keys}"));
    lab.write("hold", "").write("input", "first\n");
    let campaign = Background::start(&mut command(&lab, "-c a.conf -i 6 -j 1"));
    wait_until("two runs are on record", || recorded(&lab, "logs") >= 2);
    (lab, campaign)
}

/// Asserts that carolfi ends with an error before it has stored anything.
#[track_caller]
pub fn refused(lab: &Lab, arguments: &str) -> Ran {
    let ran = lab.carolfi(arguments).exits(2);
    assert!(!lab.path("logs").exists() && !lab.path("summary-carolfi.log").exists());
    ran
}

/// How many records have this outcome.
pub fn count(lab: &Lab, logs: &str, outcome: &str) -> usize {
    records(lab, logs).iter().filter(|record| record["outcome"] == outcome).count()
}

pub fn parts(lab: &Lab, logs: &str) -> Vec<Part> {
    Part::all(&lab.path(logs)).unwrap()
}

pub fn header(part: &Part) -> Value {
    serde_json::from_slice(&fs::read(part.header()).unwrap()).unwrap()
}

pub fn lines_in(part: &Part) -> usize {
    fs::read(part.runs()).unwrap().iter().filter(|&&byte| byte == b'\n').count()
}

pub fn recorded(lab: &Lab, logs: &str) -> usize {
    parts(lab, logs).iter().map(lines_in).sum()
}

/// Every stored line, where `carolfi runs` would hide a repeated one.
pub fn records(lab: &Lab, logs: &str) -> Vec<Value> {
    let text: String = parts(lab, logs).iter().map(|part| fs::read_to_string(part.runs()).unwrap()).collect();
    text.lines().filter(|line| !line.trim().is_empty()).map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn run_folders(lab: &Lab, logs: &str) -> Vec<PathBuf> {
    let walk = WalkDir::new(lab.path(logs)).min_depth(4).max_depth(4).sort_by_file_name();
    let folders = walk.into_iter().map(|entry| entry.unwrap().into_path()).filter(|path| path.is_dir());
    folders.collect()
}

pub fn text<'a>(record: &'a Value, field: &str) -> &'a str {
    record[field].as_str().unwrap_or_else(|| panic!("no {field} in {record}"))
}

fn sorted(mut items: Vec<String>) -> Vec<String> {
    items.sort();
    items
}

/// The logs hold `sections` (of all campaigns) whose iterations are each there once, with the oracle's outcome, in
/// the records, the summary logs and the run folders.
#[track_caller]
pub fn assert_whole(lab: &Lab, logs: &str, sections: usize, iterations: u64) {
    let records = records(lab, logs);
    let runs: BTreeSet<_> =
        records.iter().map(|r| (text(r, "campaign"), text(r, "section"), r["iteration"].as_u64().unwrap())).collect();
    assert_eq!((records.len(), runs.len()), (sections * iterations as usize, records.len()));
    assert!(runs.iter().all(|(.., iteration)| (1..=iterations).contains(iteration)));

    let mut entries = Vec::new();
    let mut folders = Vec::new();
    for record in &records {
        let outcome: Outcome = serde_json::from_value(record["outcome"].clone()).unwrap();
        let known = [("kept", Outcome::Sdc), ("unused", Outcome::Masked), ("guard", Outcome::Crash)];
        assert!(known.contains(&(text(record, "variable"), outcome)), "{record}");
        assert_eq!(
            outcome == Outcome::Sdc,
            record["output"].as_str().is_some_and(|o| lab.path(logs).join(o).is_file())
        );
        let campaign = text(record, "campaign");
        let section = text(record, "section");
        entries.push(format!("FI-uniqueID={campaign}\n{section} - {}\n", outcome.summary_label()));
        folders.push(format!("{}/{}/{campaign}/{}", section_folder(section), outcome.folder(), record["iteration"]));
    }
    assert_eq!(sorted(summary_entries(lab.path(logs).parent().unwrap())), sorted(entries));
    assert_eq!(sorted(run_folders(lab, logs).iter().map(|path| identity(path)).collect()), sorted(folders));
}

/// Without their times.
fn summary_entries(folder: &Path) -> Vec<String> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap());
    let summaries = files.filter(|entry| entry.file_name().to_string_lossy().starts_with("summary-carolfi"));
    let text: String = summaries.map(|entry| fs::read_to_string(entry.path()).unwrap()).collect();
    text.split("[SUMMARY -- ").skip(1).map(|entry| entry.split_once("]\n").unwrap().1.to_owned()).collect()
}

/// A complete run folder's section, outcome, campaign and iteration.
fn identity(folder: &Path) -> String {
    let names: Vec<_> = folder.iter().rev().map(|name| name.to_str().unwrap()).collect();
    let campaign = &names[0][..36];
    let iteration = names[0].rsplit('-').next().unwrap();
    let log = fs::read_to_string(folder.join(format!("carolfi-flipvalue-{campaign}.log"))).unwrap();
    assert!(log.contains("Fault Injection Successful"), "{folder:?}");
    format!("{}/{}/{campaign}/{iteration}", names[3], names[2])
}

/// No process, mount or scratch folder of the study remains.
#[track_caller]
pub fn assert_nothing_left(lab: &Lab) {
    let oracle = lab.path("oracle");
    wait_until("no oracle runs", || {
        !fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .any(|p| fs::read_link(p.path().join("exe")).is_ok_and(|e| e == oracle))
    });
    assert!(!fs::read_to_string("/proc/self/mountinfo").unwrap().contains(lab.path("tmp").to_str().unwrap()));
    assert_eq!(Ran::of(lab.command("ls").args(["-A", "tmp"])).exits(0).stdout, "");
}

/// The lines of `--progress json`, which must all be events.
#[track_caller]
pub fn events(stderr: &str) -> Vec<Value> {
    let event = |line| serde_json::from_str(line).ok().filter(|event: &Value| event["event"].is_string());
    stderr.lines().map(|line| event(line).unwrap_or_else(|| panic!("{line:?} is no event, in:\n{stderr}"))).collect()
}

pub fn of_kind<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["event"] == kind).collect()
}
