//! `carolfi replay`, on campaigns of real programs.

use std::{fs, process::Stdio};

use serde_json::Value;

use crate::support::{CAROLFI, Lab, Ran, chance::*};

fn lab(level: &str) -> Lab {
    Lab::with(&format!("gcc -g -pthread {level}"), "replayed.c")
}

/// Runs a campaign in place of the last one.
fn campaign(lab: &Lab, runs: usize, options: &str, arguments: &str) -> Vec<Value> {
    let _ = fs::remove_dir_all(lab.path("logs"));
    lab.carolfi(&format!("run -i {runs} -j 1 --seed 1 {options} -- ./replayed {arguments}")).exits(0);
    lab.runs("logs")
}

fn replay(lab: &Lab, run: &Value, options: &str) -> Ran {
    lab.carolfi(&format!("replay {} {options}", run["id"]))
}

/// A fault may hit a timestamp, which no run repeats. So a miss among the first few runs calls for a larger sample.
#[track_caller]
fn assert_exact(lab: &Lab, first: &[Value], campaign_of: impl FnOnce(usize) -> Vec<Value>) {
    let misses = |runs: &[Value]| {
        let missed = runs.iter().map(|run| replay(lab, run, "")).filter(|ran| ran.code != Some(0));
        Vec::from_iter(missed.map(|ran| ran.stdout + &ran.stderr))
    };
    if !misses(first).is_empty() {
        let missed = misses(&campaign_of(30));
        println!("{}", missed.join("\n"));
        assert_rate("replays that missed", missed.len(), 30, 0.0..=0.02);
    }
}

fn in_gdb(lab: &Lab, run: &Value, options: &str, commands: &str) -> Ran {
    lab.write("commands", commands);
    let mut command = lab.command(CAROLFI);
    command.args(["replay", run["id"].as_str().unwrap(), "--gdb"]).args(options.split_whitespace());
    Ran::of(command.env("HOME", lab.path("")).stdin(Stdio::from(fs::File::open(lab.path("commands")).unwrap())))
}

fn unsigned(digits: &Value) -> u32 {
    u32::from_str_radix(digits.as_str().unwrap(), 16).unwrap().swap_bytes()
}

fn has_point(lab: &Lab, run: &serde_json::Value) -> bool {
    carolfi::store::read::find(&lab.path("logs"), run["id"].as_str().unwrap()).unwrap().record.point.is_some()
}

#[test]
fn every_site_replays_exactly_though_only_an_outer_counter_tells_the_passes_apart() {
    for level in ["-O0", "-O2 -no-pie"] {
        let lab = lab(level);
        for site in ["variable", "register", "operand", "memory"] {
            let rounds = if level == "-O0" { 2500 } else { 7000 };
            let skipped = if site == "variable" { "--set skipVariables=now" } else { "" };
            let options = format!("--set faultSite={site} {skipped}");
            let campaign_of = |runs| campaign(&lab, runs, &options, &format!("same {rounds}"));
            let runs = campaign_of(8);
            assert!(runs.iter().all(|run| has_point(&lab, run)), "{runs:?}");
            assert_exact(&lab, &runs[..4], campaign_of);
        }
    }
}

#[test]
fn points_are_found_in_jump_tables_recursion_libraries_string_instructions_and_sleeps() {
    let lab = lab("-O2");
    for arguments in ["jumps 3000", "branching 30", "float 5000", "memset 200", "library 3000", "wait 8"] {
        let campaign_of = |runs| campaign(&lab, runs, "--set faultSite=register --set systemLibraries=true", arguments);
        assert_exact(&lab, &campaign_of(4), campaign_of);
    }
}

#[test]
fn a_replay_tells_the_story_and_leaves_the_logs_alone() {
    let lab = lab("-O0");
    let runs = campaign(&lab, runs_to_meet(1, 0.95), "--set onlyVariables=result", "same 2000");
    let sdc = runs.iter().find(|run| run["outcome"] == "sdc").unwrap();
    let files = || Ran::of(lab.command("find").args(["logs", "-printf", "%p %s %T@\\n"])).stdout;
    let before = files();
    let ran = replay(&lab, sdc, "").exits(0).says("exact: ").says("result (unsigned int, at 0x").says(" in main, ");
    ran.says("sdc, as recorded, with the same output").says(sdc["severity"]["first"].as_str().unwrap());
    replay(&lab, sdc, "--no-fault").exits(0).says("exact: ").says("masked, as it should be");
    assert_eq!(files(), before);

    lab.write(&format!("logs/{}", sdc["output"].as_str().unwrap()), "0\n");
    replay(&lab, sdc, "").exits(1).says("its output is not the saved one");
    lab.carolfi("replay 0-0-0").exits(2).says("holds no record");
    lab.build("gcc -g -O1", "replayed.c");
    replay(&lab, sdc, "").exits(2).says("has changed since the campaign");
}

#[test]
fn a_crash_is_repeated_with_its_backtrace_in_either_engine() {
    let lab = lab("-O0");
    for engine in ["ptrace", "gdb"] {
        let options = "--set injectAt=sum --set onlyRegisters=rbp --set faultSite=register --set bits=60";
        let runs = campaign(&lab, 1, &format!("--engine {engine} {options}"), "same 20");
        let ran = replay(&lab, &runs[0], "").exits(0).says(&format!("exact: hit {} of injectAt", runs[0]["hit"]));
        ran.says("crash (SIGBUS), as recorded").says("after the fault, in:");
    }
}

#[test]
fn threads_and_timed_faults_of_the_gdb_engine_are_approximate() {
    let lab = lab("-O0");
    for (engine, mode) in [("ptrace", "threads"), ("gdb", "same")] {
        let runs = campaign(&lab, 1, &format!("--engine {engine} --set onlyVariables=total"), &format!("{mode} 4000"));
        replay(&lab, &runs[0], "").exits(1).says("approximate: ").says("total (unsigned int").says("outcome");
    }
}

#[test]
fn a_value_that_is_not_the_recorded_one_is_not_called_exact() {
    let lab = lab("-O0");
    let runs = campaign(&lab, 1, "--set onlyVariables=total", "same 1000");
    let records = Ran::of(lab.command("find").args(["logs", "-name", "runs.jsonl"])).stdout;
    lab.write(
        records.trim(),
        lab.read(records.trim()).replace(
            &format!(r#""before":{}"#, runs[0]["before"]),
            &format!(r#""before":"{:08x}""#, !unsigned(&runs[0]["before"]).swap_bytes()),
        ),
    );
    replay(&lab, &runs[0], "").exits(1).says("approximate: the value to corrupt is not the same");
}

#[test]
fn a_point_that_lacks_a_register_is_called_damaged() {
    let lab = lab("-O0");
    let runs = campaign(&lab, 1, "--set onlyVariables=total", "same 1000");
    let records = Ran::of(lab.command("find").args(["logs", "-name", "runs.jsonl"])).stdout;
    let first_register = regex::Regex::new(r#"(regs\\":\[)\d+,"#).unwrap();
    lab.write(records.trim(), first_register.replace(&lab.read(records.trim()), "$1").into_owned());
    replay(&lab, &runs[0], "").exits(2).says("the run's point is damaged");
}

#[test]
fn passes_that_look_alike_are_not_called_exact() {
    let lab = lab("-O0");
    let runs = campaign(&lab, 1, "--set onlyVariables=total --set initSignal=0.0005", "hidden 1000");
    replay(&lab, &runs[0], "").exits(1).says("passes look alike");
}

#[test]
fn a_wrong_pass_at_which_a_volatile_value_matches_is_not_called_exact() {
    let lab = Lab::new();
    lab.build("gcc -g -O0", "ticking.c");
    lab.carolfi("run -i 10 --set onlyVariables=stamp -- ./ticking").exits(0);
    for run in lab.runs("logs") {
        let ran = replay(&lab, &run, "");
        assert_eq!(ran.stdout.contains("exact: "), ran.code == Some(0), "{}", ran.stdout);
    }
}

#[test]
fn a_point_is_found_though_a_clock_ticks_between_the_runs_of_the_search() {
    let lab = Lab::with("gcc -g -O0", "one_tick.c");
    lab.write("fuse", "-".repeat(1000));
    let options = format!("-i {} --set onlyVariables=state --set sharedFiles=fuse", runs_to_meet(1, 0.7));
    lab.carolfi(&format!("run {options} -- ./one_tick")).exits(0);
    let is_in_loop = |run: &Value| run["at_line"].as_u64().is_some_and(|line| (13..=15).contains(&line));
    let run = &lab.runs("logs").into_iter().find(is_in_loop).unwrap();
    for runs_before_the_tick in 0..8 {
        lab.write("fuse", "-".repeat(runs_before_the_tick));
        replay(&lab, run, "").exits(0).says("exact: ");
    }
}

#[test]
fn a_point_is_found_after_an_exec() {
    let lab = lab("-O0");
    let campaign_of = |runs| {
        let _ = fs::remove_dir_all(lab.path("logs"));
        lab.carolfi(&format!("run -i {runs} --set onlyVariables=result -- env ./replayed same 2000")).exits(0);
        lab.runs("logs")
    };
    assert_exact(&lab, &campaign_of(3), campaign_of);
}

#[test]
fn a_host_that_forces_random_addresses_gets_an_approximate_replay() {
    let lab = lab("-O0");
    lab.carolfi_confined("run -i 1 --set onlyVariables=result -- ./replayed same 2000").exits(0);
    let run = &lab.runs("logs")[0];
    assert!(!has_point(&lab, run), "{run}");
    lab.carolfi_confined(&format!("replay {}", run["id"])).exits(1).says("approximate: ").says("result (");
}

#[test]
fn gdb_starts_at_the_corrupted_value_in_its_frame_and_runs_on_to_the_outcome() {
    let lab = lab("-O0");
    let runs = campaign(&lab, runs_to_meet(1, 0.75), "--set onlyVariables=mine", "recursion 1000");
    let is_deep = |run: &&Value| run["outcome"] == "sdc" && (1001..1006).contains(&unsigned(&run["before"]));
    let run = runs.iter().find(is_deep).unwrap();
    let before = unsigned(&run["before"]);
    let after = unsigned(&run["after"]);
    let commands = "printf \"<%u at %d>\\n\", mine, depth\nawatch -l mine\ncontinue\ndelete\nbreak printf\ncontinue\n\
                    next\ndelete\nbreak write\ncontinue\ndelete\nstepi 12\nprint $xmm0.v2_double\ncontinue\n";
    let ran = in_gdb(&lab, run, "", commands).exits(0).says(&format!("mine:\n$1 = {after}\n"));
    let ran = ran.says(&format!("<{after} at {}>", before - 1000)).says(&format!("Value = {after}"));
    ran.says("Breakpoint 2, ").says("exited normally").says("sdc, as recorded, with the same output");
    in_gdb(&lab, run, "--no-fault", "quit\n").exits(0).says(&format!("mine:\n$1 = {before}\n"));
}

#[test]
fn gdb_stops_at_the_fatal_signal() {
    let lab = lab("-O0");
    let options = "--set injectAt=sum --set onlyRegisters=rbp --set faultSite=register --set bits=60";
    let runs = campaign(&lab, 1, options, "same 20");
    let ran = in_gdb(&lab, &runs[0], "", "continue\ncontinue\n").exits(0).says("0x10007fff");
    ran.says("received signal SIGBUS").says("terminated with signal SIGBUS").says("crash (SIGBUS), as recorded");
}
