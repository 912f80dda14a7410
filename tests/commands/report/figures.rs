//! `report --figures`.

use std::fs;

use serde_json::json;

use super::{experiment, found, holds, report, with_sdcs};
use crate::support::Lab;

fn files(lab: &Lab, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(lab.path(folder)).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_files_are_those_of_the_page_and_fit_a_paper() {
    let lab = Lab::new();
    let fault = json!({"variable": "grid", "function": "step", "time": 0.5, "progress": 0.5, "bits": [3]});
    with_sdcs(experiment(0, "fft", "fft", "single"), 5, 10, fault.clone()).write(&lab, "logs");
    report(&lab, "--figures alone");
    let own = ["bits", "functions", "masked", "time", "variables"].map(|chart| format!("fft-{chart}.svg"));
    assert_eq!(files(&lab, "alone"), [&own[..], &["outcomes.svg".into()]].concat());

    for (number, name) in (1..).zip(["../a b", "../a;b", "-", "漢", &"x".repeat(250)]) {
        with_sdcs(experiment(number, name, "other", "single"), 5, 10, fault.clone()).write(&lab, "logs");
    }
    let mut linked = found(&report(&lab, "--figures paper/all"), r#"download="(.*?)""#);
    linked.sort();
    assert_eq!((files(&lab, "paper/all"), linked.len()), (linked.clone(), 32));
    assert!(own.iter().all(|name| lab.read(&format!("alone/{name}")) == lab.read(&format!("paper/all/{name}"))));
    for name in linked {
        assert_eq!(found(&name, r"^([[:alnum:]][[:alnum:]_-]{0,110})\.svg$").len(), 1, "{name}");
        let svg = lab.read(&format!("paper/all/{name}"));
        let (inches, points) = if name == "outcomes-wide.svg" { ("7", "504") } else { ("3.3", "237.6") };
        holds(&svg, &[&format!(r#"width="{inches}in""#), &format!(r#"viewBox="0 0 {points} "#), r##"fill="#fff""##]);
        assert_eq!(found(&svg, r#"font-size="(.*?)""#), ["7"]);
    }
}

#[test]
fn a_bar_and_its_interval_read_against_the_axis() {
    let lab = Lab::new();
    for (number, (name, sdcs)) in [("fft", 40), ("lu", 0)].into_iter().enumerate() {
        let campaign = with_sdcs(experiment(number, name, name, "single"), sdcs, 80, json!({}));
        campaign.with(20, "crash", json!({})).write(&lab, "logs");
    }
    report(&lab, "--figures .");
    let svg = lab.read("outcomes.svg");
    let numbers =
        |text: &str, pattern| Vec::from_iter(found(text, pattern).iter().map(|it| it.parse::<f64>().unwrap()));
    let grid = numbers(&svg, r#"<path d="M29,([\d.]+)L235.6"#);
    let percent = |y: f64| (100.0 * (grid[0] - y) / (grid[0] - grid[grid.len() - 1])).round();
    let bar = &found(&svg, "<g><title>(SDC.*?)</g>")[0];
    assert_eq!(Vec::from_iter(numbers(bar, r#" y="(.*?)""#).into_iter().map(percent)), [40.0, 60.0, 100.0]);
    let ends = [r#"d="M[\d.]+,([\d.]+)"#, r#"d="M[^L]+L[\d.]+,([\d.]+)"#].map(|end| percent(numbers(bar, end)[0]));
    assert_eq!(ends, [31.0, 50.0]);
}

#[test]
fn figures_that_cannot_be_written_are_an_error() {
    let lab = Lab::new();
    experiment(0, "fft", "fft", "single").with(3, "failed", json!({})).write(&lab, "logs");
    lab.write("file", "kept").carolfi("report --figures file").exits(2).says("is not a folder");
    lab.carolfi("report --figures paper").exits(2).says("no run got a fault");
}
