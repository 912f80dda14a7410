//! The report of several experiments.

use serde_json::json;

use super::{MODELS, experiment, found, holds, report, with_sdcs};
use crate::support::{Lab, made_up::MadeUp, project};

/// The labels of the opening figure, without those of its legend and axes.
fn labels(lab: &Lab, arguments: &str) -> String {
    report(lab, &format!("{arguments} --figures ."));
    let mut labels = found(&lab.read("outcomes-wide.svg"), "<text[^>]*>([^<]+)");
    labels.drain(..=labels.iter().position(|label| label.starts_with("95%")).unwrap());
    labels.retain(|label| label.parse::<f64>().is_err() && !label.starts_with("Share"));
    labels.join("|")
}

/// From each section's name, program and model.
fn written_out(sections: &[(&str, &str, &str)]) -> Lab {
    let lab = Lab::new();
    for (number, (section, program, model)) in sections.iter().enumerate() {
        with_sdcs(experiment(number, section, program, model), 1, 2, json!({})).write(&lab, "logs");
    }
    lab
}

/// Two programs, two builds and these models. The number of SDCs is that of the experiment, from 1.
fn with_lists(models: &[&str]) -> Lab {
    let lab = Lab::new();
    let mut number = 0;
    for (program, build) in [("fft", "O0"), ("fft", "O2"), ("lu", "O0"), ("lu", "O2")] {
        for model in models {
            number += 1;
            let campaign = experiment(number, &format!("{program}-{build}-{model}"), &format!("{program}.exe"), model)
                .set("settings/written_section", json!(program))
                .set("settings/tags", json!({"opt": build, "suite": format!("of {program}")}))
                .set("program_sha256", json!(format!("{program}{build}")));
            let fault = json!({"variable": "grid", "file": format!("{program}.c"), "line": 1});
            with_sdcs(campaign, number, 50, fault).write(&lab, "logs");
        }
    }
    lab
}

#[test]
fn programs_are_groups_models_are_bars_and_builds_are_panels_unless_by_says_otherwise() {
    let lab = with_lists(&["zero", "single"]);
    let panel = "single|zero|fft|single|zero|lu";
    assert_eq!(labels(&lab, ""), format!("opt = O0|{panel}|opt = O2|{panel}"));
    let panel = "O0|O2|fft.exe|O0|O2|lu.exe";
    assert_eq!(labels(&lab, "--by 'Program, tag:OPT'"), format!("model single|{panel}|model zero|{panel}"));
    let panel = "single|zero|O0|single|zero|O2";
    assert_eq!(labels(&lab, "--by tag:opt,model,section"), format!("fft|{panel}|lu|{panel}"));
    // What three keys leave together stays apart.
    holds(&labels(&lab, "--by section,model,site"), &["single, O0|single, O2|zero, O0|zero, O2|fft"]);
    for (keys, cause) in [
        ("tag:op", "the tags are opt and suite"),
        ("model,model", "names model twice"),
        ("variable", "program, section, model, site or tag:NAME"),
        ("model,,site", "program, section, model, site or tag:NAME"),
        ("program,model,site,section", "up to three keys"),
    ] {
        lab.carolfi(&format!("report --by {keys}")).exits(2).says(cause);
    }
}

#[test]
fn sections_that_are_written_out_group_by_their_program() {
    let grid = |names: [&str; 4], programs: [&str; 2]| {
        let sections = [0, 1, 2, 3].map(|at| (names[at], programs[at / 2], ["single", "zero"][at % 2]));
        labels(&written_out(&sections), "")
    };
    for (names, programs) in [
        (["fft-single", "fft-zero", "lu-single", "lu-zero"], ["fft", "lu"]),
        (["one", "two", "three", "four"], ["fft", "lu"]),
        (["Single_fft", "Zero_fft", "Single_lu", "Zero_lu"], ["a.out", "a.out"]),
        (["fft_0", "fft_3", "lu_0", "lu_3"], ["sh", "sh"]),
    ] {
        assert_eq!(grid(names, programs), "single|zero|fft|single|zero|lu", "{names:?}");
    }
    let builds = [("fft-O0", "fft"), ("fft-O2", "fft"), ("lu-O0", "lu"), ("lu-O2", "lu")];
    assert_eq!(
        labels(&written_out(&builds.map(|(name, program)| (name, program, "single"))), ""),
        "O0|O2|fft|O0|O2|lu"
    );
    let summary = "fft-single - SDC\nfft-zero - SDC\nlu-single - SDC\nlu-zero - SDC\n";
    assert_eq!(labels(Lab::new().write("summary.log", summary), "summary.log"), "single|zero|fft|single|zero|lu");
    let old = project("tests/fixtures/legacy/logs");
    holds(&labels(&Lab::new(), &shell_words::quote(old.to_str().unwrap())), &["lsb|exchange", "single|oracle"]);
}

#[test]
fn each_program_has_one_part_with_a_column_for_each_experiment() {
    let lab = with_lists(&MODELS);
    let page = report(lab.write("fft.c", "transform();").write("lu.c", "factorise();"), "--source .");
    assert_eq!(found(&page, "<h2>(.*?)</h2>"), ["All experiments", "fft", "lu", "Methods"]);
    for target in found(&page, r##"href="#(.*?)""##) {
        assert_eq!(page.matches(&format!(r#"id="{target}""#)).count(), 1, "{target}");
    }
    let rows = found(&page, r#"<th scope="row">grid \(lu.c:1\)(.*?)</tr>"#);
    assert_eq!(found(&rows.concat(), r"<b>(\d+)</b>/50"), Vec::from_iter((11..=20).map(|sdcs| sdcs.to_string())));
    assert_eq!(["transform();", "factorise();", r#"class="methods""#].map(|text| page.matches(text).count()), [1; 3]);
    holds(
        &page,
        &["20 experiments of 50 runs each, 1,000 in all", "“lu.exe” (SHA-256 luO0 and luO2)", "opt = O0 or O2"],
    );
    assert_eq!(page.matches("variable faults in <code>").count(), 20);
}

#[test]
fn a_suite_beyond_the_limits_says_what_is_left_out() {
    let lab = Lab::new();
    for number in 0..203 {
        let (program, model) = (format!("p{}", number / 2), MODELS[number % 2]);
        with_sdcs(experiment(number, &format!("{program}-{model}"), &program, model), 1, 2, json!({}))
            .write(&lab, "logs");
    }
    lab.carolfi("report --figures .").exits(0).says("3 more experiments are not shown");
    let page = lab.read("stats/report.html");
    holds(&page, &["3 more experiments are not shown", "60 more programs", "no room for its charts"]);
    assert!(page.len() < 2_000_000 && lab.path("p101-single-masked.svg").exists());
}

#[test]
fn the_methods_give_the_hash_of_the_program_that_took_the_faults() {
    let lab = Lab::new();
    MadeUp::new('a', "wrapped", "memory")
        .set("settings/launch/program", json!("/bin/sh"))
        .set("program_sha256", json!("5e115e11"))
        .set("programs", json!({"/bin/sh": "5e115e11", "/study/gemm": "9e339e33"}))
        .with(9, "sdc", json!({"program": "gemm"}))
        .write(&lab, "logs");
    lab.carolfi("report").exits(0);
    assert!(lab.read("stats/report.html").contains("“gemm” (SHA-256 9e339e33)"));
}
