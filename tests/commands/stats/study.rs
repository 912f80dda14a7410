//! `stats` and `runs` on a study of several programs, builds and models.

use std::collections::BTreeMap;

use serde_json::json;

use crate::support::{
    Lab,
    made_up::MadeUp,
    stats::{groups, stats},
};

/// In each experiment `loop` has 4 crashes, `sum` 2 SDCs, `grid` 1 and `idle` none.
fn study() -> Lab {
    let lab = Lab::new();
    let mut digits = "12345678".chars();
    for program in ["sort", "gemm"] {
        for opt in ["O0", "O2"] {
            for model in ["single", "zero"] {
                let hit = |name, function| json!({"program": program, "model": model, "variable": name, "function": function});
                MadeUp::new(digits.next().unwrap(), &format!("{program}-{opt}-{model}"), "variable")
                    .set("settings/written_section", json!(program))
                    .set("settings/population/model", json!(model))
                    .set("settings/tags", json!({"opt": opt, "flags": "=1+1", "cc": "gcc@12"}))
                    .with(4, "crash", hit("loop", "main"))
                    .with(2, "sdc", hit("sum", "work"))
                    .with(1, "sdc", hit("grid", "work"))
                    .with(3, "masked", hit("idle", "main"))
                    .write(&lab, "logs");
            }
        }
    }
    lab
}

#[test]
fn rows_follow_the_keys_and_unlike_experiments_are_never_added_up() {
    let lab = study();
    assert_eq!(
        groups(&lab, "logs/sort --by model,TAG:Opt"),
        ["single / O0=10", "single / O2=10", "zero / O0=10", "zero / O2=10"]
    );
    assert_eq!(groups(&lab, "logs@opt=O2 --by program,model --top 1"), ["gemm / single=10", "sort / single=10"]);
    assert_eq!(groups(&lab, "logs@opt=O2 --by program --top 1").len(), 2);
    assert_eq!(groups(&lab, "logs@cc=gcc@12,opt=O2 --by program,model").len(), 4);
    let ambiguous = groups(&lab, "--by program,model");
    assert_eq!(ambiguous[..2], ["gemm-O0-single / gemm / single=10", "gemm-O2-single / gemm / single=10"]);
    lab.carolfi("stats --by program,model").exits(0).says("--by tag:opt,program,model tells them apart");
    lab.carolfi("stats --by tag:ld").exits(2).says("the tags are cc, flags, opt");
    lab.carolfi("stats --by colour").exits(2).says("or tag:NAME");
}

#[test]
fn top_applies_within_the_outer_key_and_rankings_count_what_is_asked() {
    let lab = study();
    let ranked = |options| groups(&lab, &format!("logs/sort@opt=O0 {options}")).join(", ");
    assert_eq!(ranked("--by model,variable --top 2"), "single / loop=4, single / sum=2, zero / loop=4, zero / sum=2");
    assert_eq!(
        ranked("--by model,variable --top 3 --outcome sdc"),
        "single / sum=2, single / grid=1, zero / sum=2, zero / grid=1"
    );
    let one = "logs/sort-O0-zero --by function,variable";
    assert_eq!(groups(&lab, &format!("{one} --top 1")), ["main / loop=4", "work / sum=2"]);
    assert_eq!(stats(&lab, &format!("{one} --outcome SDC"))["groups"][0]["share_of_failures"]["rate"], 2.0 / 3.0);
    let table = lab.carolfi("stats --by variable --outcome sdc,hang").exits(0).says("of all sdc+hang");
    let table = table.says("faultSite = memory or register").stdout;
    assert_eq!(table.matches("The order of the rows with no sdc+hang means nothing").count(), 1, "{table}");
    lab.carolfi("stats --by variable --outcome hang --top 1").exits(0).says("nothing to rank");
}

#[test]
fn a_ranking_says_what_it_cannot_see() {
    let lab = Lab::new();
    MadeUp::new('a', "s", "memory")
        .with(3, "sdc", json!({}))
        .with(1, "sdc", json!({"variable": "x"}))
        .with(9, "crash", json!({"variable": "x"}))
        .write(&lab, "logs");
    let table =
        lab.carolfi("stats --by variable --outcome sdc --top 1").exits(0).says("Most sdc (3 of 4) lie in (none)");
    assert!(!table.stdout.contains("carolfi compare"));
    assert!(!lab.carolfi("stats --by variable").stdout.contains("lie in (none)"));
    lab.carolfi("stats --by program").exits(0).says("(none)").says("Older records");
    MadeUp::new('b', "blind", "memory")
        .set("settings/comparison", json!({"format": "none"}))
        .with(1, "crash", json!({}))
        .write(&lab, "logs");
    lab.carolfi("stats --by variable --outcome sdc").exits(2).says("section blind");
    lab.carolfi("stats --by variable --outcome crash").exits(0);
}

#[test]
fn a_sheet_has_a_column_for_each_key_and_label() {
    let lab = study();
    let first_row = |arguments| -> BTreeMap<String, String> {
        let text = lab.carolfi(arguments).exits(0).stdout;
        csv::Reader::from_reader(text.as_bytes()).deserialize().next().unwrap().unwrap()
    };
    let row = first_row("stats --by tag:opt,function,variable --format csv");
    let columns =
        ["tag:opt", "function", "variable", "section", "written_section", "program", "site", "model", "tag:flags"];
    let expected = ["O0", "main", "loop", "gemm-O0-single", "gemm", "gemm", "variable", "single", "'=1+1"];
    assert_eq!(columns.map(|column| &row[column]), expected);
    let group = &stats(&lab, "--by tag:opt,function")["groups"][0];
    assert_eq!((&group["keys"], &group["tags"]["opt"]), (&json!({"tag:opt": "O0", "function": "main"}), &json!("O0")));
    let run = first_row("runs logs/gemm@opt=O2 --format csv");
    assert_eq!([&run["program"], &run["tags"]], ["gemm", "cc=gcc@12, flags==1+1, opt=O2"]);
}

#[test]
fn a_path_selects_by_written_name_tag_model_and_site() {
    let lab = study();
    let count = |path| groups(&lab, path).len();
    let paths = [
        "logs/sort",
        "logs/sort-O0-zero",
        "logs@OPT=O2",
        "logs/gemm@opt=O0,model=3",
        "logs@opt=O0,opt=O2,site=Variable",
    ];
    assert_eq!(paths.map(count), [4, 1, 4, 1, 8]);
    assert_eq!(lab.runs("logs/sort@model=zero").len(), 20);
    for path in ["logs@opt=O3", "logs@opt=O0,opt=O3", "logs@cc=gcc", "logs@opt=a/b"] {
        lab.carolfi(&format!("stats {path}")).exits(2).says("no experiment has").says("opt = O0, O2");
    }
    lab.carolfi("stats logs@opt=O0,").exits(2).says("is not NAME=VALUE");
    lab.carolfi("stats logs/srot").exits(2).says("the sections there are gemm, sort");
    lab.carolfi("compare sort@opt=O0,model=zero sort@opt=O2,model=zero").exits(0).says("sort-O2-zero");
}

#[test]
fn tags_set_experiments_apart() {
    let lab = Lab::new();
    for (digit, size) in [('a', "100"), ('b', "20")] {
        MadeUp::new(digit, "s", "memory")
            .set("settings/tags", json!({"n": size}))
            .with(1, "sdc", json!({}))
            .write(&lab, "logs");
    }
    assert_eq!(groups(&lab, ""), ["s@aaaaaaaa (tags n=100)=1", "s@bbbbbbbb (tags n=20)=1"]);
    assert_eq!(groups(&lab, "--by tag:n"), ["20=1", "100=1"]);
}
