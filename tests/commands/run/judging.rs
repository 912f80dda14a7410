//! What is judged when no key says so, and the comparisons that are refused.

use std::fs;

use crate::support::{Lab, Ran, study::*};

/// Each of these faults changes the result of `results.c`.
const WRONG_RESULTS: &str = "run -i 4 --set onlyVariables=sum --set injectAt=results.c:17";
const ENGINES: [&str; 2] = ["ptrace", "gdb"];

fn results() -> Lab {
    Lab::with("cc -g -static", "defaults/results.c")
}

/// Runs a campaign of four in a logs folder of its own, and counts one outcome.
#[track_caller]
fn outcomes(lab: &Lab, options: &str, command: &str, outcome: &str) -> usize {
    let _ = fs::remove_dir_all(lab.path("logs"));
    let common = if options.contains("injectAt") {
        WRONG_RESULTS.split(" --set injectAt").next().unwrap()
    } else {
        WRONG_RESULTS
    };
    lab.carolfi(&format!("{common} {options} -- {command}")).exits(0);
    count(lab, "logs", outcome)
}

#[track_caller]
fn proposal(ran: &Ran) -> &str {
    let options = ran.stderr.split_once("add these options:").and_then(|(_, rest)| rest.split_once("or these keys:"));
    options.unwrap_or_else(|| panic!("no proposal in:\n{}", ran.stderr)).0.trim()
}

#[test]
fn a_result_is_judged_wherever_the_program_puts_it() {
    let lab = results();
    lab.script("nested", "mkdir -p a/b; cd a/b; exec ../../results file");
    for engine in ENGINES {
        for command in ["./results print", "./results file", "./results stderr"] {
            assert_eq!(outcomes(&lab, &format!("--engine {engine}"), command, "sdc"), 4, "{engine}, {command}");
        }
    }
    assert_eq!(outcomes(&lab, "", "./nested", "sdc"), 4);
    assert!(!lab.path("result.txt").exists() && !lab.path("a").exists());
    let saved = lab.path("logs").join(text(&records(&lab, "logs")[0], "output"));
    assert_eq!(saved.file_name().unwrap(), "result.txt");
}

#[test]
fn output_file_narrows_it_to_streams_files_or_folders() {
    let lab = results();
    lab.script("nested", "mkdir -p a/b; cd a/b; ../../results file; date +%N > ../../stamp");
    for (outputs, outcome) in [("-", "masked"), ("a", "sdc"), ("-\na/b/result.txt", "sdc")] {
        assert_eq!(outcomes(&lab, &format!("--set 'outputFile={outputs}'"), "./nested", outcome), 4, "{outputs}");
    }
}

#[test]
fn what_varies_is_named_and_the_proposal_still_sees_every_wrong_result() {
    let lab = results();
    lab.script("logged", "./results file; head -c 64 /dev/urandom > noise.bin");
    lab.script("dated", "date '+started %F %T.%N'; exec ./results stderr");
    for (command, named, key) in [
        ("./results timed", "standard output", "ignoreText="),
        ("./logged", "noise.bin", "outputFile="),
        ("./dated", "started", "ignoreText="),
    ] {
        let _ = fs::remove_dir_all(lab.path("logs"));
        let ran = lab.carolfi(&format!("{WRONG_RESULTS} -- {command}")).exits(2).says(named);
        let options = proposal(&ran);
        assert!(options.contains(key) && !lab.path("logs").exists(), "{options}");
        assert_eq!(outcomes(&lab, options, command, "sdc"), 4, "{options}");
        // The result has been copied by then.
        let too_late = format!("{options} --set injectAt=results.c:18");
        assert_eq!(outcomes(&lab, &too_late, command, "masked"), 4, "{options}");
    }
}

#[test]
fn nothing_is_proposed_that_may_drop_the_result() {
    let lab = results();
    for script in [
        "echo solver 1.0; (./results print; head -c 64 /dev/urandom) > res.bin",
        "echo solver 1.0; ./results print > out.$$",
        "./results print; echo estimate $$ in 0.1 s",
    ] {
        refused(lab.script("run", script), &format!("{WRONG_RESULTS} -- ./run")).says("no key is proposed");
    }
}

#[test]
fn a_comparison_that_sees_no_figure_is_stored_as_a_doubt() {
    let lab = results();
    for (options, doubt) in
        [("ignoreText=[0-9.]+", "no figure to judge"), ("'compareCmd=grep -q result \"$2\"'", "every figure is wrong")]
    {
        assert_eq!(outcomes(&lab, &format!("--set {options}"), "./results timed", "masked"), 4);
        lab.carolfi("stats").exits(0).says(doubt);
    }
}

#[test]
fn a_timing_too_coarse_to_differ_in_the_baseline_is_found() {
    let lab = Lab::with("cc -g -static", "defaults/coarse.c");
    let ran = refused(&lab, "run -i 2 -- ./coarse").says("elapsed");
    lab.carolfi(&format!("run -i 2 {} -- ./coarse", proposal(&ran))).exits(0);
}

#[test]
fn a_comparison_that_could_see_no_sdc_is_refused() {
    let lab = results();
    lab.write("stale", "199999990000000\n").script("reads-stale", r#"cmp "$1" stale"#);
    for (options, command, cause) in [
        ("--set ignoreLines=.", "./results print", "nothing of the output is left to judge after ignoreLines"),
        ("--set ignoreText=[0-9]", "./results print", "nothing of the output is left to judge after ignoreText"),
        ("--set compareCmd=true", "./results print", "accepts any output"),
        ("--set compareCmd=./reads-stale", "./results print", "accepts any output"),
        ("--set compareCmd=false", "./results print", "does not accept the gold itself"),
        ("", "sh -c './results print > /dev/null'", "produces no output"),
    ] {
        refused(&lab, &format!("{WRONG_RESULTS} {options} -- {command}")).says(cause);
    }
}

#[test]
fn a_check_that_breaks_on_a_wild_result_has_found_an_sdc() {
    let lab = results();
    lab.build("cc", "defaults/checker.c");
    assert_eq!(outcomes(&lab, "--set compareCmd=./checker --set bits=50-62", "./results print", "sdc"), 4);
    assert!(records(&lab, "logs").iter().all(|run| text(&run["severity"], "first").contains("compareCmd broke")));
}

#[test]
fn with_compare_none_only_the_ending_counts() {
    let lab = results();
    assert_eq!(outcomes(&lab, "--set compare=none", "./results timed", "masked"), 4);
    assert_eq!(outcomes(&lab, "--set compare=none --set detectExitCode=76,77", "./results detect", "detected"), 4);
}
