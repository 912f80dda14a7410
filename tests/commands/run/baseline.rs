//! All that comes before the first fault.

use std::fs::File;

use crate::support::{Lab, Ran, study::*};

#[test]
fn a_bad_gold_in_the_last_section_stops_the_campaign_before_run_one() {
    let lab = study("[good]\n[bad]\ngoldFile = gold\n");
    refused(&lab, "-c a.conf -i 3").says("[bad]").says("no goldFile").says("leave the key out");
    lab.write("gold", "kept 0123456789abcdef\nstamp -1\nscratch 8\n");
    refused(&lab, "-c a.conf -i 3").says("differs from goldFile").says("scratch 7").says("ignoreText");
    lab.carolfi("-c a.conf -i 3 --set ignoreLines=^scratch").exits(0);
}

#[test]
fn a_program_that_is_unsound_without_faults_is_refused_with_the_remedy() {
    let lab = Lab::new();
    for (setting, script, cause, remedy) in [
        ("debug=false", "date +%N", "varies from run to run", "make the program repeatable"),
        ("debug=false", "echo oops >&2; kill -SEGV $$", "crashed with SIGSEGV", "oops"),
        ("debug=false", "echo usage >&2; exit 64", "exited with 64 and no output", "usage"),
        ("outputFile=out", "echo 1 > other", "did not write", "outputFile"),
        ("outputFile=my out", "echo 1 > my out", "has spaces", "needs quotes"),
        ("detectExitCode=3", "echo 1; exit 3", "which is detectExitCode", "only a detection"),
        ("detectFile=alarm", "echo 1; : > alarm", "writes detectFile", "only when it detects"),
        ("initSignal=1000", "echo 1", "initSignal is 1000", "lower initSignal"),
        ("maxWaitTime=0.001", "sleep 0.02; echo 1", "maxWaitTime", "undisturbed run"),
        ("setupScript=echo no compiler; false", "echo 1", "setupScript failed", "no compiler"),
    ] {
        let arguments = format!("run -i 2 --set faultSite=register --set '{setting}' -- sh -c '{script}'");
        refused(&lab, &arguments).says(cause).says(remedy);
    }
}

#[test]
fn a_comparison_that_breaks_is_not_blamed_on_the_program() {
    let lab = study("[one]\n");
    for (setting, cause) in [("compareCmd=exit 7;", "compareCmd must exit with 0"), ("compare=f64", "is no array")] {
        let ran = refused(&lab, &format!("-c a.conf -i 2 --set '{setting}'")).says(cause);
        assert!(!ran.stderr.contains("runs differ"), "{}", ran.stderr);
    }
    refused(&lab, "run -i 2 --set faultSite=register -- date +%N").says("undisturbed runs differ");
}

#[test]
fn check_takes_a_line_of_run_as_it_is() {
    let lab = study("[one]\n");
    let ran = lab.carolfi("check -c a.conf -i 10 -j 1 --seed 3 --logs elsewhere --resume --shard 1/3").exits(0);
    ran.says("Ready: 4 injections");
    assert!(!lab.path("elsewhere").exists() && !lab.path("summary-carolfi.log").exists());
}

#[test]
fn bad_options_are_refused_by_name() {
    let lab = Lab::new();
    for (options, named) in [
        ("", "--iter"),
        ("-i 0", "--iter"),
        ("-i 5 --margin 5", "--margin"),
        ("--margin 0", "percentage"),
        ("--margin NaN", "percentage"),
        ("-i 5 -j 0", "--jobs"),
        ("-i 5 --shard 0/2", "K from 1"),
        ("-i 5 --shard 3/2", "K from 1"),
        ("-i 5 --shard 1/2", "--seed"),
        ("-i 5 -c a.conf", "--conf"),
        ("--resume", "-i N"),
    ] {
        refused(&lab, &format!("run {options} -- true")).says(named);
    }
}

#[test]
fn an_identical_setup_script_runs_once() {
    let lab = study("setupScript = echo a >> built\n[one]\n[two]\n[three]\nsetupScript = echo b >> built\n");
    lab.carolfi("check -c a.conf").exits(0);
    assert_eq!(lab.read("built"), "a\nb\n");
}

#[test]
fn a_setup_script_that_replaces_an_earlier_sections_program_is_refused() {
    let lab = study("[plain]\n[hardened]\nsetupScript = echo >> oracle\n");
    refused(&lab, "-c a.conf -i 2").says("[plain]").says("setupScript overwrites");
}

#[test]
fn check_says_what_a_campaign_would_use_and_cost_and_stores_nothing() {
    let lab = study("[one]\ncommand = ./oracle 20000000 out\ninjectAt =\nendSignal = 10\n[two]\n");
    let ran = Ran::of(&mut command(&lab, "check -c a.conf --margin 1% -j 3")).exits(0);
    ran.says("ptrace (nothing in the section needs GDB)")
        .says("3 (as asked)")
        .says("the window is clipped")
        .says("for 9604 injections")
        .says("19208 injections would take about");
    assert!(!lab.path("logs").exists() && !lab.path("out").exists());
    assert_nothing_left(&lab);
}

#[test]
fn auto_takes_gdb_where_a_section_needs_it_and_says_why() {
    let lab = study("");
    lab.write("b.conf", "[b]\noutputFile = out\ngdbInitStrings = file oracle; set args 20000000 out; set width 0\n");
    let ran = lab.carolfi("check -c b.conf").exits(0);
    assert!(ran.stdout.lines().any(|line| line.contains("gdb (") && line.contains("set width")), "{}", ran.stdout);
    lab.carolfi("check -c b.conf --engine ptrace").exits(2).says("set width");
}

#[test]
fn default_jobs_fit_a_slurm_allocation() {
    let lab = study("[one]\n");
    Ran::of(command(&lab, "check -c a.conf").env("SLURM_CPUS_PER_TASK", "1")).exits(0).says("1 (one for each core)");
}

#[test]
fn a_file_on_standard_input_goes_to_every_run() {
    let lab = study("");
    lab.write("words", "b\nc\na\n");
    let mut sort = command(&lab, "run -i 1 --set faultSite=register -- sh -c 'sort; ./oracle 20000000 out'");
    Ran::of(sort.stdin(File::open(lab.path("words")).unwrap())).exits(0);
    let part = &parts(&lab, "logs")[0];
    let gold = part.0.join(format!("gold-{}", text(&header(part)["sections"][0], "gold_sha256")));
    assert_eq!(std::fs::read_to_string(gold).unwrap(), "a\nb\nc\n");
}
