//! `onlyLines`, and `stats --only-lines`.

use std::fs;

use crate::support::{Lab, Ran, stats::stats};

/// Each gives a known outcome: an error below 1e-9, a large one, another word, no result line, and three of them.
const LOW: &str = "--set onlyVariables=energy --set bits=0-15";
const HIGH: &str = "--set onlyVariables=energy --set bits=48-51";
const WORD: &str = "--set onlyVariables=word";
const LACKING: &str = "--set onlyVariables=copies --set bits=0";
const REPEATED: &str = "--set onlyVariables=copies --set bits=1";

fn lab() -> Lab {
    Lab::with("cc -g", "lines.c")
}

/// In place of the last campaign.
fn run(lab: &Lab, options: &str, arguments: &str) -> Ran {
    let _ = fs::remove_dir_all(lab.path("logs"));
    lab.carolfi(&format!("run -i 3 -j 1 --set injectAt=step {options} -- ./lines {arguments}"))
}

fn sdcs(lab: &Lab, options: &str) -> u64 {
    stats(lab, options)["total"]["outcomes"]["sdc"]["count"].as_u64().unwrap()
}

#[test]
fn only_matching_lines_are_compared_and_judging_again_gives_the_same() {
    let lab = lab();
    let pattern = r"'^energy \S+$'";
    for format in ["exact", "text"] {
        for (faults, expected) in [(LOW, 3), (WORD, 0), (LACKING, 3), (REPEATED, 3)] {
            run(&lab, &format!("{faults} --set compare={format} --set onlyLines={pattern}"), "").exits(0);
            assert_eq!(sdcs(&lab, ""), expected, "{format} {faults}");
            run(&lab, &format!("{faults} --set compare={format}"), "").exits(0);
            assert_eq!([sdcs(&lab, ""), sdcs(&lab, &format!("--only-lines {pattern}"))], [3, expected], "{faults}");
        }
    }
}

#[test]
fn it_works_with_the_keys_that_ignore_and_reaches_replay_and_the_report() {
    let lab = lab();
    let keys = "--set 'onlyLines=^(energy|word)'";
    for (more, expected) in [("--set ignoreLines=^word", 0), ("--set 'ignoreText=word .*'", 0), ("", 3)] {
        run(&lab, &format!("{WORD} {keys} {more}"), "").exits(0);
        assert_eq!(sdcs(&lab, ""), expected, "{more}");
    }
    let sdc = &lab.runs("logs")[0];
    let saved = format!("logs/{}", sdc["output"].as_str().unwrap());
    lab.write(&saved, lab.read(&saved).replace("residual", "other"));
    lab.carolfi(&format!("replay {}", sdc["id"])).exits(0).says("with the same output");
    lab.carolfi("report").exits(0);
    assert!(lab.read("stats/report.html").contains("only the lines that match ^(energy|word)"));
}

#[test]
fn a_blind_pattern_is_refused_and_an_unjudged_file_is_named() {
    let lab = lab();
    run(&lab, "--set onlyLines=^Energy", "").exits(2).says("matches no line of standard output");
    run(&lab, "--set onlyLines=^energy --set ignoreLines=^en", "").exits(2).says("after onlyLines and ignoreLines");
    run(&lab, "--set onlyLines=a --set compare=f64", "").exits(2).says("binary array");
    run(&lab, &format!("{WORD} --set onlyLines=^energy"), "a").exits(0).says("matches no line of a/out.txt");
    assert_eq!(sdcs(&lab, ""), 0);
}

#[test]
fn a_binary_file_beside_the_text_is_still_judged() {
    let lab = lab();
    lab.script("job", r"./lines > text; cat text; (printf '\0'; grep word text) > binary; rm text");
    lab.carolfi(&format!("run -i 2 --set injectAt=step {WORD} --set onlyLines=^energy -- ./job")).exits(0);
    assert_eq!([sdcs(&lab, ""), sdcs(&lab, "--only-lines ^energy")], [2, 2]);
}

#[test]
fn proposals_overlook_the_lines_that_are_not_compared() {
    let lab = Lab::new();
    let job = r"echo sum 5 pid $$; echo noise $(od -An -N4 -tu4 /dev/urandom)";
    lab.script("job", job)
        .carolfi("run -i 1 --set faultSite=register --set onlyLines=^sum -- ./job")
        .exits(2)
        .says("ignoreText = ");
}

#[test]
fn a_tolerance_forgives_small_errors_once_the_residual_is_left_out() {
    let lab = lab();
    run(&lab, &format!("{LOW} --set compare=text"), "").exits(0);
    let ran = lab.carolfi("stats --tolerance 1e-6").exits(0).says("now masked: 0");
    ran.says("3 are wrong only in a number near zero, as in `residual 1e-20").says("--only-lines");
    let again = "--tolerance 1e-6 --only-lines ^energy";
    assert_eq!(sdcs(&lab, again), 0);
    for (faults, expected) in [(LOW, 0), (HIGH, 3)] {
        run(&lab, faults, "a b").exits(0);
        assert_eq!(sdcs(&lab, again), expected, "{faults}");
        let ran = lab.carolfi(&format!("stats {again}")).exits(0).says("matches no line of a/out.txt");
        assert!(!ran.stdout.contains("near zero"), "{}", ran.stdout);
    }
}

#[test]
fn outputs_that_share_a_name_are_told_apart() {
    let lab = lab();
    for (faults, expected) in [(WORD, [0, 3]), (HIGH, [3, 0])] {
        run(&lab, faults, "a b").exits(0);
        assert_eq!(["^energy", "^word"].map(|pattern| sdcs(&lab, &format!("--only-lines {pattern}"))), expected);
    }
}

#[test]
fn an_output_that_was_cut_or_not_saved_is_never_forgiven() {
    let lab = lab();
    run(&lab, WORD, "").exits(0);
    let saved = Vec::from_iter(lab.runs("logs").iter().map(|run| format!("logs/{}", run["output"].as_str().unwrap())));
    lab.write(&saved[0], "energy 1.5\r\n");
    fs::remove_file(lab.path(&saved[1])).unwrap();
    assert_eq!(sdcs(&lab, "--only-lines ^energy"), 2);
    lab.carolfi("stats --only-lines ^energy --format csv").exits(0).says("upper bound: the outputs of 2 of 3 SDCs");
    run(&lab, &format!("{WORD} --set keepLogs=none"), "").exits(0);
    lab.carolfi("stats --only-lines ^energy").exits(2).says("all its 3 SDCs were not saved");
}

#[test]
fn lines_that_the_campaign_left_out_cannot_be_judged_later() {
    let lab = lab();
    let again = |pattern: &str| lab.carolfi(&format!("stats --only-lines '{pattern}'"));
    run(&lab, &format!("{WORD} --set onlyLines=^energy"), "").exits(0);
    again("^(energy|word)").exits(2).says("did not compare `word 7`");
    again("nothing").exits(2).says("matches no line of the gold");
    again("(").exits(2).says("not a regular expression");
    run(&lab, &format!("{WORD} --set ignoreLines=^word --set 'ignoreText=e-20'"), "").exits(0);
    again("^word").exits(2).says("left out all that ^word matches");
    again("^(residual|word)").exits(0).says("leaves out lines like `word 7`").says("a part of lines like `residual");
    run(&lab, &format!("{WORD} --set compare=none"), "").exits(0);
    again("^word").exits(2).says("compare = none");
}

#[test]
fn compare_tells_golds_apart_by_what_is_compared_of_them() {
    let lab = Lab::with("cc -g", "echoes.c");
    for (logs, words) in [("a", "sum=1 time=1"), ("other-time", "sum=1 time=2"), ("other-sum", "sum=2 time=1")] {
        let keys = "--set faultSite=register --set ignoreLines=^time";
        lab.carolfi(&format!("run -i 2 -j 1 --logs {logs} {keys} -- ./echoes {words}")).exits(0);
    }
    for (other, differs) in [("other-time", false), ("other-sum", true)] {
        let ran = lab.carolfi(&format!("compare a {other}")).exits(0);
        assert_eq!(ran.stdout.contains("The two right outputs differ"), differs, "{}", ran.stdout);
    }
}

#[test]
fn a_faults_rank_and_member_show_in_replay_and_the_report() {
    let lab = lab();
    run(&lab, WORD, "").exits(0);
    let find = |name: &str| Ran::of(lab.command("find").args(["logs", "-name", name])).stdout.trim().to_owned();
    let member = regex::Regex::new(r#""member":"[^"]*","#).unwrap();
    let records = member.replace_all(&lab.read(&find("runs.jsonl")), "").into_owned();
    lab.write(
        &find("runs.jsonl"),
        records.replace(r#""variable":"w"#, r#""rank":1,"member":"Mesh::word","variable":"w"#),
    );
    let mut header: serde_json::Value = serde_json::from_str(&lab.read(&find("header.json"))).unwrap();
    let id = lab.runs("logs")[0]["id"].clone();
    lab.carolfi(&format!("replay {id}"))
        .exits(1)
        .says("the choice fell elsewhere")
        .says("part of Mesh::word")
        .says(" of rank 1");
    header["sections"][0]["settings"]["population"]["ranks"]["only"] = serde_json::json!([[1, 3]]);
    lab.write(&find("header.json"), header.to_string()).carolfi("report").exits(0);
    let page = lab.read("stats/report.html");
    assert!(page.contains("<code>Mesh::word</code>, in rank 1") && page.contains("only the MPI ranks 1–3"), "{page}");
}

#[test]
fn keys_that_leave_nothing_to_hit_are_refused() {
    let lab = lab();
    run(&lab, "--set faultSite=register --set onlyMembers=energy", "").exits(2).says("no effect with faultSite");
    run(&lab, "--set onlyRanks=1-3 --set skipRanks=3,0-2", "").exits(2).says("leaves none of the ranks");
}
