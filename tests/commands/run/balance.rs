//! `--balance` gives a rare variable its share of the runs, and its weights give the plain campaign's rates back.

use std::{fs, ops::RangeInclusive};

use serde_json::Value;

use crate::support::{
    Lab,
    chance::assert_rate,
    stats::stats,
    study::{header, parts, records, refused, run_folders, text},
};

const TIMED: &str = "--set onlyVariables=idle,vital -- ./twentieth";
const AT_HITS: &str = "--set injectAt=spin --set onlyVariables=idle,vital -- ./twentieth";
/// The plain campaign's share of faults in `vital`, and so its SDC rate.
const TRUE_SHARE: f64 = 0.05;

fn program(rounds: u32) -> Lab {
    Lab::with(&format!("cc -g -O0 -static -DROUNDS={rounds}"), "balance/twentieth.c")
}

fn weight(run: &Value) -> f64 {
    run["weight"].as_f64().unwrap()
}

fn rare(runs: &[Value]) -> Vec<&Value> {
    runs.iter().filter(|run| run["variable"] == "vital").collect()
}

/// For runs of one pilot: `vital` has about half of them, and as many as its weight must have for such a true share.
#[track_caller]
fn assert_balanced(runs: &[Value], shares: RangeInclusive<f64>) {
    let weight_of = |name: &str| weight(runs.iter().find(|run| run["variable"] == name).unwrap());
    let (light, heavy) = (weight_of("vital"), weight_of("idle"));
    assert!(runs.iter().all(|run| weight(run) == weight_of(text(run, "variable"))), "{runs:#?}");
    let of_runs = |share: &f64| share / light / (share / light + (1.0 - share) / heavy);
    assert!((0.25..0.65).contains(&of_runs(&TRUE_SHARE)), "the weights are {light} and {heavy}");
    assert_rate("runs in vital", rare(runs).len(), runs.len(), of_runs(shares.start())..=of_runs(shares.end()));
}

fn weighted_sdc_rate(runs: &[Value]) -> f64 {
    runs.iter().filter(|run| run["outcome"] == "sdc").map(weight).sum::<f64>() / runs.iter().map(weight).sum::<f64>()
}

#[track_caller]
fn assert_total(lab: &Lab, paths: &str, runs: &[Value]) {
    let total = &stats(lab, paths)["total"];
    let rate = total["outcomes"]["sdc"]["rate"].as_f64().unwrap();
    assert!((rate - weighted_sdc_rate(runs)).abs() < 1e-9 && total["runs"] == runs.len(), "{paths}: {total}");
}

#[test]
fn weights_give_the_known_rate_in_the_closing_table_and_in_every_reader() {
    let lab = program(100_000);
    let ran = lab.carolfi(&format!("run -i 400 --balance variable {AT_HITS}")).exits(0).says("over the 2 variables");
    let runs = records(&lab, "logs");
    assert_balanced(&runs, TRUE_SHARE..=TRUE_SHARE);
    assert!(runs.iter().all(|run| (run["outcome"] == "sdc") == (run["variable"] == "vital") && run["draws"] == 1));
    let shown = format!("{:.1}%", 100.0 * weighted_sdc_rate(&runs));
    ran.says(&format!("{} ({shown})", rare(&runs).len())).says("Rates are weighted");
    assert_total(&lab, "logs", &runs);
    lab.carolfi("report -o page.html").exits(0);
    let page = lab.read("page.html");
    assert!(page.contains(&format!("{shown} corrupted the output")) && page.contains("evenly over variables"));
    lab.carolfi("stats --fail-above sdc=25").exits(0);

    fs::remove_dir_all(lab.path("logs/_records")).unwrap();
    assert_total(&lab, "summary-carolfi.log", &runs);
    assert_total(&lab, "logs", &runs);
    fs::write(lab.path("summary-carolfi.log"), lab.read("summary-carolfi.log").replacen("weight=", "weight=-", 1))
        .unwrap();
    lab.carolfi("stats summary-carolfi.log").exits(2).says("is no weight");
    let folder = &run_folders(&lab, "logs")[0];
    fs::remove_file(folder.join(format!("carolfi-flipvalue-{}.log", text(&runs[0], "campaign")))).unwrap();
    lab.carolfi("stats logs").exits(2).says("has lost its weight");
}

#[test]
fn timed_faults_are_balanced_and_replayed() {
    let lab = program(300_000);
    lab.carolfi(&format!("run -i 80 --balance function {TIMED}")).exits(0).says("over the 2 functions");
    let runs = records(&lab, "logs");
    assert_balanced(&runs, 0.8 * TRUE_SHARE..=1.25 * TRUE_SHARE);
    let run = rare(&runs)[0];
    lab.carolfi(&format!("replay {}", text(run, "id"))).says("vital (").says(text(run, "after"));
}

#[test]
fn both_engines_make_the_same_runs_with_and_without_checkpoints_and_replay_them() {
    let lab = program(1000);
    let faults = |logs: &str, options: &str| {
        lab.carolfi(&format!("run -i 30 --seed 1 --balance variable --logs {logs} {options} {AT_HITS}")).exits(0);
        let mut runs = records(&lab, logs);
        runs.sort_by_key(|run| run["iteration"].as_u64());
        assert_balanced(&runs, TRUE_SHARE..=TRUE_SHARE);
        for run in [rare(&runs)[0], &runs[0]] {
            let exact = format!("exact: hit {} of injectAt", run["hit"]);
            lab.carolfi(&format!("replay {} --logs {logs}", text(run, "id"))).exits(0).says(&exact);
        }
        Vec::from_iter(
            runs.iter().map(|run| ["hit", "variable", "bits", "weight", "outcome"].map(|it| run[it].clone())),
        )
    };
    assert_eq!(faults("native", "--set shortcuts=off"), faults("gdb", "--engine gdb"));
}

#[test]
fn a_resume_keeps_the_pilot_of_the_header() {
    let lab = program(100_000);
    lab.carolfi(&format!("run -i 20 --balance variable {AT_HITS}")).exits(0);
    // No pilot would find this, so only the header can be where the new runs' weights come from.
    let part = &parts(&lab, "logs")[0];
    let mut stored = header(part);
    let balance = &mut stored["sections"][0]["balance"];
    balance["level"] = 300.into();
    for group in balance["groups"].as_array_mut().unwrap() {
        group["stops"] = if group["name"] == "vital" { 300 } else { 4700 }.into();
    }
    fs::write(part.header(), stored.to_string()).unwrap();
    lab.carolfi("run --resume -i 120").exits(0).says("over the 2 variables");
    let later = Vec::from_iter(records(&lab, "logs").into_iter().filter(|run| run["resume"] == 1));
    assert_balanced(&later, TRUE_SHARE..=TRUE_SHARE);
    assert!(later.len() == 100 && (weight(rare(&later)[0]) - 0.12).abs() < 1e-12);

    for other in ["", "--balance function"] {
        lab.carolfi(&format!("run --resume -i 130 {other} {AT_HITS}")).exits(2).says("--balance (it was variable)");
    }
    stored["sections"][0]["balance"]["level"] = 0.into();
    fs::write(part.header(), stored.to_string()).unwrap();
    lab.carolfi("run --resume -i 130").exits(2).says("is damaged");
}

#[test]
fn shards_and_plain_campaigns_add_up() {
    let lab = program(100_000);
    for shard in ["1/2", "2/2"] {
        lab.carolfi(&format!("run -i 200 --seed 1 --shard {shard} --balance variable {AT_HITS}")).exits(0);
    }
    let balanced = records(&lab, "logs");
    assert_eq!(stats(&lab, "--by campaign")["groups"].as_array().unwrap().len(), 1);
    assert_total(&lab, "logs", &balanced);
    let mean = balanced.iter().map(weight).sum::<f64>() / 200.0;
    assert!((0.6..1.4).contains(&mean), "{mean}");
    lab.carolfi(&format!("run -i 50 --seed 2 {AT_HITS}")).exits(0);
    assert_total(&lab, "logs", &records(&lab, "logs"));
}

#[test]
fn a_margin_holds_for_each_group() {
    let lab = program(100_000);
    let options = format!("--margin 20 --seed 1 --set shortcuts=off --balance variable {AT_HITS}");
    let forecast = lab.carolfi(&format!("check {options}")).exits(0);
    lab.carolfi(&format!("run {options}")).exits(0);
    let runs = records(&lab, "logs");
    forecast.says(&format!("Ready: {} injections", runs.len()));
    // The seed fixes every run, since the moments are hits.
    assert!(rare(&runs).len() >= 25 && runs.len() - rare(&runs).len() >= 25 && runs.len() < 110, "{}", runs.len());
    lab.carolfi("run --resume --margin 20").exits(0);
    assert_eq!(records(&lab, "logs").len(), runs.len());
    lab.carolfi("run --resume --margin 30").exits(2).says("cannot be shortened");
}

#[test]
fn compare_expects_the_failures_of_a_plain_campaign() {
    let lab = program(300_000);
    for (logs, options) in [("plain", "-i 20"), ("balanced", "-i 60 --balance variable")] {
        lab.carolfi(&format!("run {options} --logs {logs} --set faultSite=memory {TIMED}")).exits(0);
    }
    let runs = records(&lab, "balanced");
    // Hardly a moment has neither variable, so the draws that were passed over must not count as empty.
    let empty: u64 =
        runs.iter().map(|run| run["draws"].as_u64().unwrap() - run["late_draws"].as_u64().unwrap() - 1).sum();
    assert_rate("empty draws", empty as usize, runs.len() + empty as usize, 0.0..=0.2);
    let shown = format!("{:.1}% (", 100.0 * weighted_sdc_rate(&runs));
    lab.carolfi("compare plain balanced").exits(0).says(&shown);
}

#[test]
fn what_cannot_be_balanced_is_refused_with_a_remedy() {
    let lab = program(1000);
    lab.write("a.conf", "[one]\ncommand = ./twentieth\n");
    for (arguments, remedy) in [
        ("run -i 9 --balance variable --set faultSite=register", "use --balance function"),
        ("check --balance variable --set faultSite=operand", "use --balance function"),
        ("run -i 9 --balance function --set faultCount=2", "set faultCount = 1"),
        ("run --margin 9 --balance function --seed 1 --shard 1/2", "give -i instead"),
        ("submit --margin 9 --balance function --shards 2", "give -i instead"),
        ("run -i 9 --balance line", "variable, function"),
        ("sweep --balance function", "--balance"),
    ] {
        refused(&lab, &format!("{arguments} -c a.conf")).says(remedy);
    }
    lab.carolfi("submit -c a.conf -i 9 --shards 2 --balance function --dry-run").exits(0).says("--balance=function");
    lab.build("cc -s -static -DROUNDS=1000000", "balance/twentieth.c");
    refused(&lab, "run -i 9 --balance function --set faultSite=register -c a.conf").says("build with -g");
}
