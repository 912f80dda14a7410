//! A headline names only what the data supports.

use serde_json::json;

use super::{experiment, found, holds, report, with_sdcs};
use crate::support::{Lab, made_up::MadeUp};

fn headline(page: &str) -> String {
    found(page, r#"<p class="finding">(.*?)</p>"#).concat()
}

/// From the runs, the outcome and the variable of each kind of fault. An empty name is unnamed memory.
fn lab_of(site: &str, faults: &[(usize, &str, &str)]) -> Lab {
    let lab = Lab::new();
    let with = |campaign: MadeUp, (line, &(runs, outcome, variable)): (usize, &(usize, &str, &str))| {
        let named = json!({"variable": variable, "file": "a.c", "line": line + 1});
        campaign.with(runs, outcome, if variable.is_empty() { json!({}) } else { named })
    };
    faults.iter().enumerate().fold(MadeUp::new('a', "s", site), with).write(&lab, "logs");
    lab.write("a.c", "int i;\nint grid;\nint rest;\n");
    lab
}

#[test]
fn a_variable_is_named_only_if_its_interval_sets_it_apart() {
    let crowd = [(14, "sdc", "a"), (12, "sdc", "b"), (11, "sdc", "c"), (9, "sdc", "d"), (7, "sdc", "e")];
    for (faults, text, named) in [
        (&[(60, "sdc", "a"), (10, "sdc", "b")][..], "account for 85.7%", &["a"][..]),
        (&[(40, "sdc", "a"), (35, "sdc", "b"), (5, "sdc", "c")], "account for 93.8%", &["a", "b"]),
        (&crowd, "No variable stands out", &[]),
        (&[(8, "sdc", "a"), (200, "masked", "b")], "too early to say", &[]),
        (&[(6, "sdc", "a"), (60, "sdc", "")], "Most failures (60 of 66) lie in <strong>unnamed memory", &[]),
    ] {
        let headline = headline(&report(&lab_of("memory", faults), ""));
        holds(&headline, &[text]);
        assert_eq!(found(&headline, "<code>(.)</code>"), named, "{headline}");
    }
}

#[test]
fn outcome_chooses_what_rankings_source_and_examples_count() {
    let lab = lab_of("variable", &[(150, "crash", "i"), (40, "sdc", "grid"), (10, "hang", "rest")]);
    let page = report(&lab, "--source .");
    holds(&headline(&page), &["<code>i</code> account for 75.0% of the failures", "but for no SDC"]);
    holds(&page, &["i (a.c:1) · no SDC", "i: 150 of 150", "--outcome sdc", "faultSite = memory", "carolfi compare"]);

    let page = report(&lab, "--source . --outcome SDC");
    holds(&headline(&page), &["20.0% caused an SDC", "<code>grid</code> account for 100.0% of the SDCs"]);
    holds(&page, &["What to protect first (SDCs only)", "Share of all SDCs (%)", "i: 0 of 150", "grid: 40 of 40"]);
    assert!(!page.contains("i (a.c:1)"));
    assert_eq!(found(&page, r"carolfi replay (\S+)"), ["aaaaaaaa-1-151"]);
    assert_eq!(found(&report(&lab, "--outcome hang"), r"carolfi replay (\S+)"), ["aaaaaaaa-1-191"]);
}

#[test]
fn with_no_sdc_there_is_a_limit_and_no_ranking() {
    let lab = lab_of("memory", &[(100, "crash", "i")]);
    holds(&headline(&report(&lab, "")), &["no SDC was seen</strong> (below 3.7%)"]);
    let page = report(&lab, "--outcome sdc");
    holds(&headline(&page), &["none caused an SDC", "the SDC rate is below 3.7%"]);
    assert!(!page.contains("What to protect"));
}

#[test]
fn outputs_that_were_not_judged_never_pass_for_right() {
    let lab = Lab::new();
    let blind = experiment(0, "blind", "blind", "single").set("settings/comparison/format", json!("none"));
    with_sdcs(blind, 0, 50, json!({})).write(&lab, "logs");
    lab.carolfi("report --outcome sdc").exits(2).says("no output was judged");
    with_sdcs(experiment(1, "judged", "judged", "single"), 25, 50, json!({})).write(&lab, "logs");
    let page = report(&lab, "--outcome sdc");
    holds(&headline(&page), &["In 1 of 2 experiments with 50 faults", "the SDC rate is 50.0%"]);
    holds(&page, &["say nothing of SDCs", ">output not judged<"]);
}

#[test]
fn a_suite_is_ordered_only_where_its_intervals_allow() {
    let of = |sdcs: [usize; 6]| {
        let lab = Lab::new();
        for (number, sdcs) in sdcs.into_iter().enumerate() {
            let (program, model) = (["fft", "lu", "sort"][number / 2], ["single", "zero"][number % 2]);
            let campaign = experiment(number, &format!("{program}-{model}"), program, model);
            with_sdcs(campaign, sdcs, 100, json!({})).write(&lab, "logs");
        }
        headline(&report(&lab, ""))
    };
    holds(&of([20, 22, 60, 65, 25, 21]), &["20.0% to 65.0%", "<code>lu</code> than for any other program in all 2"]);
    holds(&of([60, 20, 65, 25, 62, 21]), &["<code>single</code> than for <code>zero</code> in all 3"]);
    holds(&of([0; 6]), &["no SDC was seen</strong> (below 3.7% in each)"]);
    let close = of([20, 22, 30, 31, 25, 21]);
    holds(&close, &["no general order of the programs or the models"]);
    assert!(!close.contains("<code>"), "{close}");
}
