//! The report in a real browser. Screenshots and PDFs are left in `target/tmp`, to be looked at.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::{MODELS, bits, experiment, with_sdcs};
use crate::support::{Lab, Ran, made_up::MadeUp, project};

const TAG: &str = "</text></svg><img src=x><script>x</script>";

/// Loads the page in a frame of each width, and writes what it finds there into its own body.
const PROBE: &str = r#"<!doctype html><body>
<iframe src="report.html" width="340"></iframe><iframe src="report.html" width="1200"></iframe>
<script>
// The labels of a saved chart that leave it or meet another, in its own font and in the widest common one.
const misplaced = chart => ["", "DejaVu Sans"].flatMap(font => {
  const svg = document.body.appendChild(document.importNode(chart.documentElement, true));
  svg.querySelector("g").style.fontFamily = font;
  const frame = svg.getBoundingClientRect();
  const labels = [...svg.querySelectorAll("text")].filter(text => text.textContent)
    .map(text => [text.textContent, text.getBoundingClientRect()]);
  svg.remove();
  const meets = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  return labels.filter(([, box]) => box.left < frame.left || box.right > frame.right || box.top < frame.top
    || box.bottom > frame.bottom || labels.some(([, other]) => other != box && meets(box, other)))
    .map(([text]) => text);
});
onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(({ contentDocument: page }) => {
    page.querySelectorAll("details").forEach(details => details.open = true);
    const saved = [...page.querySelectorAll("a[download]")].map(({ href }) =>
      new DOMParser().parseFromString(decodeURIComponent(href.slice(href.indexOf(",") + 1)), "image/svg+xml"));
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      misplaced: saved.flatMap(misplaced),
      intruders: page.querySelectorAll("script, img").length,
      charts: [...page.querySelectorAll("figure svg")].filter(svg => svg.getBoundingClientRect().width > 200).length,
      saved: saved.filter(svg => svg.querySelector("rect") && !svg.querySelector("parsererror, script, img")).length,
    };
  });
  document.body.textContent = JSON.stringify(found);
};
</script>"#;

fn campaign(runs: usize) -> MadeUp {
    let source = project("tests/programs/oracle.c");
    (0..runs.min(500)).fold(MadeUp::new('a', TAG, "variable"), |campaign, index| {
        let error = 10_f64.powi(-(index as i32 % 12));
        let fields = json!({
            "variable": if index % 7 == 0 { TAG.repeat(9) } else { format!("v{}\u{1}", index % 40) }, "function": TAG,
            "file": source, "line": 24, "at_file": source, "at_line": 28 + index % 8, "bits": [index % 64],
            "time": index as f64 * 0.37 % 1.0,
            "severity": {"unit": "numbers", "differences": 1, "first": TAG, "max_relative_error": error},
        });
        let outcome = ["sdc", "masked", "crash", "masked", "hang", "detected", "no-output", "sdc", "masked"][index % 9];
        campaign.with(runs.div_ceil(500), outcome, fields)
    })
}

fn chromium(lab: &Lab, page: &str, options: &[&str]) -> String {
    let mut command = lab.command("chromium");
    command.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    command.args(["--disable-background-networking", "--disable-component-update", "--user-data-dir=profile"]);
    command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    Ran::of(command.args(options).arg(format!("file://{}", lab.path(page).display()))).exits(0).stdout
}

fn probe(lab: &Lab, charts: usize, saved: usize) {
    lab.write("probe.html", PROBE).carolfi("report -o report.html").exits(0);
    let dom = chromium(lab, "probe.html", &["--allow-file-access-from-files", "--dump-dom"]);
    let found = dom.split_once("<body>").and_then(|(_, body)| body.split_once("</body>")).unwrap().0;
    let sound = json!({"overflow": 0, "misplaced": [], "intruders": 0, "charts": charts, "saved": saved});
    assert_eq!(serde_json::from_str::<Value>(found).ok(), Some(json!([sound, sound])), "{dom}");
}

fn check_in_browser(runs: usize) {
    let lab = Lab::new();
    campaign(runs).write(&lab, "logs");
    probe(&lab, 7, 7);

    let kept = |extension| Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("report-{runs}.{extension}"));
    let picture = kept("png");
    let print = kept("pdf");
    chromium(&lab, "report.html", &["--window-size=1100,4200", "--screenshot=page.png", "--print-to-pdf=page.pdf"]);
    for (made, kept) in [("page.png", picture), ("page.pdf", print)] {
        assert!(fs::copy(lab.path(made), kept).unwrap() > 50_000, "{made} is nearly blank");
    }
}

#[test]
#[ignore = "needs Chromium; run by make test-all"]
fn the_report_of_ten_runs_fits_any_screen_and_its_charts_can_be_saved() {
    check_in_browser(10);
}

#[test]
#[ignore = "needs Chromium; run by make test-all"]
fn the_report_of_a_hundred_thousand_runs_fits_any_screen_and_its_charts_can_be_saved() {
    check_in_browser(100_000);
}

#[test]
#[ignore = "needs Chromium; run by make test-all"]
fn no_label_of_a_large_suite_is_clipped_or_covered() {
    let lab = Lab::new();
    let names = ["W".repeat(90), TAG.into(), "矩阵乘法的一个很长的名字".into(), "x".into(), "jacobi-2d imper".into()];
    for number in 0..200 {
        let program = format!("{}{}", names[number / 10 % 5], number / 50);
        let model = MODELS[number % 5];
        let build = if number / 5 % 2 == 0 { "O0".into() } else { "M".repeat(200) };
        let campaign = experiment(number, &format!("s{number}"), "solver", model)
            .set("settings/written_section", json!(program))
            .set("settings/tags", json!({"opt": build}));
        let campaign = match number % 67 {
            66 => campaign.with(2, "failed", json!({"model": model})),
            65 => with_sdcs(campaign.set("settings/comparison/format", json!("none")), 0, 10, json!({})),
            _ => with_sdcs(campaign, number % 9, 10, json!({})),
        };
        campaign.write(&lab, "logs");
    }
    // Forty experiments get their chart of masked faults.
    probe(&lab, 41, 42);
    fs::copy(lab.path("report.html"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("report-suite.html")).unwrap();
}

#[test]
#[ignore = "needs Chromium; run by make test-all"]
fn no_label_of_a_heat_map_is_clipped_or_covered() {
    let lab = Lab::new();
    let types = [("float32", 4), ("float64", 8), ("float16", 2), ("bfloat16", 2), ("int8", 1), (TAG, 16)];
    let with_fault = |campaign: MadeUp, index: usize| {
        let (value_type, bytes) = types[index % 6];
        let name = format!(
            "{}{}",
            ["encoder.layers.attention.", TAG, "矩阵", "WWWWWWWWWWWWWWWW", "b"][index % 5],
            index % 300
        );
        let fault = bits::fault(&name, value_type, bytes, index / 7 % (8 * bytes), index.is_multiple_of(11));
        campaign.with(1, if index % 11 < 4 { "sdc" } else { "masked" }, fault)
    };
    (0..3000).fold(bits::network(), with_fault).write(&lab, "logs");
    probe(&lab, 11, 11);
}

#[test]
#[ignore = "needs Chromium; run by make test-all"]
fn thirty_programs_fit_one_plot_of_two_columns() {
    let lab = Lab::new();
    for number in 0..30 {
        let program = format!("{}{number}", ["floyd-warshall", "lu", "covariance"][number % 3]);
        with_sdcs(experiment(number, &program, &program, "single"), number, 40, json!({})).write(&lab, "logs");
    }
    probe(&lab, 31, 32);
    lab.carolfi("report --figures .").exits(0);
    assert_eq!(lab.read("outcomes-wide.svg").matches("Share of faults").count(), 1);
    fs::copy(lab.path("outcomes-wide.svg"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("report-30.svg")).unwrap();
}
