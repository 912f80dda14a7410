//! `report`. `browser.rs` opens it in a browser.

use serde_json::json;

use super::{holds, report};
use crate::support::{Lab, made_up::MadeUp, project};

#[test]
fn the_page_gives_the_finding_its_grounds_and_the_commands_to_look_further() {
    let lab = Lab::new();
    let severity = json!({"unit": "numbers", "differences": 1, "first": "line 1", "max_relative_error": 1e-4});
    let fault = json!({
        "variable": "grid", "file": "/gone/src/a.c", "line": 1, "function": "step", "time": 0.5, "bits": [3],
        "severity": severity,
    });
    MadeUp::new('a', "s", "memory")
        .with(40, "sdc", fault)
        .with(10, "crash", json!({"signal": "SIGSEGV", "at_file": "/gone/src/a.c", "at_line": 2}))
        .with(50, "masked", json!({"shortcut": "overwritten"}))
        .write(&lab, "my logs");
    let page = report(lab.write("a.c", "double grid[9];\nsecret(grid);\n"), "'my logs' --source .");
    holds(
        &page,
        &["50.0% caused a failure", "<code>grid</code> account for 80.0%", "Outcomes over time", "Outcomes by bit"],
    );
    holds(
        &page,
        &["Relative error allowed", "Overwritten before it was read", "grid: 40 of 40", "secret(grid);", "seed 97"],
    );
    holds(&page, &["carolfi replay aaaaaaaa-1-1 --logs 'my logs'", "carolfi replay aaaaaaaa-1-41 --logs 'my logs'"]);
    assert_eq!(page.matches("<svg").count(), page.matches("Save as SVG").count());
    holds(&report(&lab, "'my logs'"), &["Not found: a.c"]);
    assert!(!report(&lab, "'my logs' --no-source").contains("line by line"));
}

#[test]
fn users_text_stays_text() {
    let lab = Lab::new();
    let tag = "\"><script>x</script>";
    let fields = json!({"variable": tag, "function": tag, "file": "a.c", "line": 1, "signal": tag, "crash_frame": tag});
    MadeUp::new('a', tag, "variable")
        .set("settings/launch/arguments", json!([tag]))
        .with(40, "crash", fields)
        .write(&lab, "logs");
    let page = report(lab.write("a.c", tag), "");
    holds(&page, &["&lt;script&gt;", "%26lt;script"]);
    assert!(!page.contains("<script") && !page.contains("%3Cscript"));
}

#[test]
fn different_programs_are_never_added_up() {
    let lab = Lab::new();
    let plain = MadeUp::new('a', "s", "memory").set("program_sha256", json!("first"));
    plain.with(10, "sdc", json!({})).write(&lab, "plain");
    MadeUp::new('b', "s", "memory")
        .set("program_sha256", json!("other"))
        .with(10, "masked", json!({}))
        .write(&lab, "hard");
    let page = report(&lab, "plain hard");
    holds(&page, &["solver [s@aaaaaaaa (program first)]", "100.0% caused a failure", "in plain"]);
    holds(&page, &["solver [s@bbbbbbbb (program other)]", "none caused a failure", "too early to say"]);
    assert!(!page.contains(">50.0%"));
}

#[test]
fn old_logs_and_campaigns_without_faults_give_a_page_with_no_empty_number() {
    let lab = Lab::new();
    let old = project("tests/fixtures/legacy");
    MadeUp::new('a', "s", "memory").with(3, "failed", json!({})).write(&lab, "logs");
    for (path, text) in [
        (old.join("logs"), "sleeper (oracle.c:25)"),
        (old.join("summary-carolfi.log"), "28.6%"),
        ("logs".into(), "None of the 3 runs"),
    ] {
        let page = report(&lab, &shell_words::quote(path.to_str().unwrap()));
        holds(&page, &[text]);
        assert!(!page.contains("NaN") && !page.contains("inf%") && !page.contains("carolfi replay"));
    }
}

#[test]
fn the_page_never_replaces_the_results() {
    let lab = Lab::new();
    lab.write("summary.log", "s - SDC\n")
        .carolfi("report summary.log -o ./summary.log")
        .exits(2)
        .says("give -o another name");
    assert_eq!(lab.read("summary.log"), "s - SDC\n");
}

#[test]
fn each_section_has_its_own_finding() {
    let lab = Lab::new();
    let section = |digit, name, outcome| MadeUp::new(digit, name, "memory").with(2, outcome, json!({}));
    section('a', "plain", "sdc").write(&lab, "logs");
    section('b', "zero", "masked").set("settings/population/model", json!("zero")).write(&lab, "logs");
    let page = report(&lab, "");
    holds(&page, &["solver [plain]", "100.0% caused a failure", "solver [zero]", "none caused a failure"]);
    assert!(!page.contains(">50.0%"));
}

#[test]
fn an_earlier_build_is_not_drawn_on_the_source_of_a_later_one() {
    let lab = Lab::new();
    for (digit, start) in [('a', "2001-01-01T00:00:00+00:00"), ('b', "2999-01-01T00:00:00+00:00")] {
        let fault = json!({"at_file": "a.c", "at_line": 1});
        let mut build = MadeUp::new(digit, "s", "memory").set("program_sha256", json!(digit)).with(1, "sdc", fault);
        build.header["started"] = json!({"time": start});
        build.write(&lab, "logs");
    }
    let page = report(lab.write("a.c", "fixed();"), "");
    holds(&page, &["Changed for a later build"]);
    assert_eq!(page.matches("fixed();").count(), 1);
}
