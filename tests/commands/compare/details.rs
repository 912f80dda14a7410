//! What `compare` shows beside its verdict.

use std::fs;

use serde_json::{Value, json};

use super::verdicts::{against_plain, compare, program};
use crate::support::{Lab, made_up::MadeUp};

/// Each variable takes 100 faults, of which so many are SDCs.
fn with_variables(digit: char, site: &str, variables: &[(&str, usize)]) -> MadeUp {
    variables.iter().fold(MadeUp::new(digit, "solver", site), |made, &(name, sdcs)| {
        let fields = json!({"variable": name, "file": format!("{digit}.c"), "line": u32::from(digit)});
        made.with(sdcs, "sdc", fields.clone()).with(100 - sdcs, "masked", fields)
    })
}

fn hardened(site: &str) -> Lab {
    let lab = Lab::new();
    with_variables('a', site, &[("grid", 80), ("step", 10), ("pad", 0), ("spare", 0)]).write(&lab, "a");
    let b = with_variables('b', site, &[("grid", 0), ("step", 10), ("pad", 0), ("<copy>", 30)]);
    b.set("baseline/lengths", json!([2.0, 2.0, 2.0])).write(&lab, "b");
    lab
}

#[test]
fn it_shows_the_overhead_and_what_changed_for_each_variable_wherever_that_has_moved() {
    let lab = hardened("memory");
    let result = compare(&lab, "a b --outcome sdc");
    assert_eq!(result["overhead"]["run_time"]["value"], 2.0);
    let changes = result["pairs"][0]["changes"].as_array().unwrap();
    let of = |path: &str| Value::from_iter(changes.iter().map(|change| change.pointer(path).unwrap().clone()));
    assert_eq!(of("/variable"), json!(["grid", "<copy>", "step"]));
    assert_eq!(of("/ratio/value"), json!([0.0, null, 2.0]));
    let parts: f64 = changes.iter().map(|change| change["b"]["expected"]["value"].as_f64().unwrap()).sum();
    assert_eq!(result["verdicts"]["sdc"]["b"]["expected"]["value"], parts);

    let shown = lab.carolfi("compare a b --outcome sdc --top 2 -o charts/b.svg").exits(0);
    shown.says("2.00 (").says("80 of 100").says("0 of 0").says("1 more");
    let chart = fs::read_to_string(lab.path("charts/b.svg")).unwrap();
    assert!(chart.contains("sdc from grid") && chart.contains("&lt;copy&gt;") && !chart.contains("step"), "{chart}");
    lab.carolfi("compare a b -o table.txt").exits(2).says("must end in .svg");
}

#[test]
fn variable_faults_show_each_variables_rates_and_the_way_to_a_verdict() {
    let lab = hardened("variable");
    lab.carolfi("compare a b").exits(0).says("80.0% (71.1–86.7%)").says("--set faultSite=memory,register");
    lab.carolfi("compare a b -o b.svg").exits(2).says("no ratio to draw");
}

#[test]
fn the_runs_that_it_asks_for_decide_with_room_to_spare() {
    let repeated = |times: usize| {
        let lab = Lab::new();
        for (digit, sdcs) in [('a', 20), ('b', 30)] {
            let made = MadeUp::new(digit, "s", "memory").with(sdcs * times, "sdc", json!({}));
            made.with((400 - sdcs) * times, "masked", json!({})).write(&lab, &digit.to_string());
        }
        lab
    };
    let lab = repeated(1);
    let runs = compare(&lab, "a b")["runs_to_decide"].as_u64().unwrap() as usize;
    // The textbook's size for 5% against 7.5%, with a power of 80% and times that are known, is 1,471.
    assert!((1471..4000).contains(&runs), "{runs}");
    lab.carolfi("compare a b").says(&format!("{} more runs a side", runs - 400)).says(&format!("--resume -i {runs}"));
    let decided = compare(&repeated(runs / 400), "a b");
    assert_eq!((&decided["verdict"], &decided["runs_to_decide"]), (&json!("worse"), &Value::Null));
    against_plain(&program('b', "b", "memory", 165, json!({}))).carolfi("compare a b").says("no number of runs");
}

#[test]
fn two_builds_of_a_suite_pair_up_by_section_and_model() {
    let lab = Lab::new();
    let mut digits = "12345678".chars();
    for (opt, section, model) in ["O0", "O2"].into_iter().flat_map(|opt| {
        ["lu", "fft"].into_iter().flat_map(move |section| ["single", "zero"].map(|model| (opt, section, model)))
    }) {
        let sdcs = if (opt, section, model) == ("O2", "fft", "zero") { 200 } else { 40 };
        let made = program(
            digits.next().unwrap(),
            &format!("{section}-{opt}-{model}"),
            "memory",
            sdcs,
            json!({"model": model}),
        );
        made.set("settings/written_section", json!(section)).set("settings/tags", json!({"opt": opt})).write(&lab, opt);
    }
    let shown = lab.carolfi("compare O0 O2 --fail-if-worse -o builds.svg").exits(1);
    shown.says("lu-single").says("all 4 pairs").says("guard: failed; B is worse in fft-zero\n");
    assert!(fs::read_to_string(lab.path("builds.svg")).unwrap().contains("fft-single"));
}
