//! Faults reach all that qualifies, in both engines, or the campaign is refused.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use crate::support::{Lab, Ran, chance::*, gdb::disagreements};

const ENGINES: [&str; 2] = ["ptrace", "gdb"];
/// Fewer could not show that a share is above one half, and count as so many.
const FEWEST_MOMENTS: usize = 24;

/// Runs a campaign in a new `logs`, with these keys, split at spaces.
fn run(lab: &Lab, engine: &str, runs: usize, keys: &str, command: &str) -> Ran {
    let _ = fs::remove_dir_all(lab.path("logs"));
    let keys: String = keys.split_whitespace().map(|key| format!("--set '{key}' ")).collect();
    let mut carolfi =
        lab.carolfi_command(&format!("run -i {runs} -j 1 --seed 1 --engine {engine} {keys} -- {command}"));
    Ran::of(carolfi.env("LD_LIBRARY_PATH", ".").env("ASAN_OPTIONS", "detect_leaks=0"))
}

/// Its records, of which none may have failed.
#[track_caller]
pub(super) fn campaign(lab: &Lab, engine: &str, runs: usize, keys: &str, command: &str) -> Vec<Value> {
    run(lab, engine, runs, keys, command).exits(0);
    let records = lab.runs("logs");
    assert_eq!(records.len(), runs);
    assert!(records.iter().all(|run| run["outcome"] != "failed"), "{records:#?}");
    records
}

pub(super) fn text<'a>(run: &'a Value, field: &str) -> &'a str {
    run[field].as_str().unwrap_or_default()
}

fn distinct<'a>(records: &'a [Value], field: &str) -> Vec<&'a str> {
    BTreeSet::from_iter(records.iter().map(|run| text(run, field))).into_iter().collect()
}

/// Asserts that at most this share of the moments was drawn again though the program had not ended.
#[track_caller]
fn assert_redrawn(records: &[Value], share: f64) {
    let in_time = |run: &Value| (run["draws"].as_u64().unwrap() - run["late_draws"].as_u64().unwrap()) as usize;
    let moments: usize = records.iter().map(in_time).sum();
    assert_rate("moments that were drawn again", moments - records.len(), moments.max(FEWEST_MOMENTS), 0.0..=share);
}

fn number(run: &Value, field: &str) -> u64 {
    hex::decode(text(run, field)).unwrap().iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

#[test]
fn moments_in_code_without_unwind_tables_are_not_drawn_again() {
    let lab = Lab::with("musl-gcc -g -static", "reach/filling.c");
    for engine in ENGINES {
        run(&lab, engine, 12, "onlyVariables=kept", "./filling").exits(0);
        let records = lab.runs("logs");
        // A rare moment falls in musl's `printf`. That is too late, and GDB cannot unwind it.
        assert_rate("SDCs", records.iter().filter(|run| run["outcome"] == "sdc").count(), 12, 0.99..=1.0);
        assert_redrawn(&records, 0.02);
    }
}

#[test]
fn suspended_stacks_take_faults_or_are_refused() {
    let lab = Lab::with("cc -g", "reach/coroutines.c");
    let keys = "onlyVariables=kept,produced,consumed";
    // `spin` is first entered by `produce`, and then by `consume`.
    let at_stop = format!("{keys} injectAt=spin injectHit=2");
    for keys in [&at_stop, &format!("{at_stop} faultSite=memory")] {
        let records = campaign(&lab, "ptrace", 24, keys, "./coroutines 3 1");
        assert_eq!(distinct(&records, "variable"), ["consumed", "kept", "produced"]);
        assert_eq!(distinct(&records, "outcome"), ["sdc"]);
    }
    run(&lab, "gdb", 4, &at_stop, "./coroutines 3 1").exits(2).says("swapcontext").says("use engine = ptrace");
}

#[test]
fn callers_are_reached_from_a_signal_stack_and_through_generated_code() {
    let lab = Lab::with("cc -g", "reach/elsewhere.c");
    for (engine, site, mode) in [
        ("ptrace", "variable", "signal"),
        ("ptrace", "memory", "signal"),
        ("gdb", "variable", "signal"),
        ("ptrace", "variable", "generated"),
    ] {
        let keys = format!("faultSite={site} onlyVariables=kept injectAt=spin");
        assert_eq!(distinct(&campaign(&lab, engine, 2, &keys, &format!("./elsewhere {mode}")), "outcome"), ["sdc"]);
    }
}

#[test]
fn what_is_out_of_sight_is_refused_and_the_remedy_works() {
    let lab = Lab::with("cc -g", "reach/elsewhere.c");
    for (engine, mode, remedy) in [
        ("ptrace", "switched", "faultSite = register"),
        ("gdb", "switched", "faultSite = register"),
        ("gdb", "generated", "use engine = ptrace"),
        ("gdb", "child", "use engine = ptrace"),
    ] {
        let command = format!("./elsewhere {mode}");
        run(&lab, engine, 20, "onlyVariables=kept", &command).exits(2).says("could not look").says(remedy);
        match mode {
            "switched" => campaign(&lab, engine, 2, "faultSite=register", &command),
            _ => campaign(&lab, "ptrace", 2, "onlyVariables=kept", &command),
        };
    }
}

#[test]
fn a_pass_goes_on_after_a_stop_that_is_out_of_sight() {
    let lab = Lab::with("cc -g", "reach/elsewhere.c");
    let refused = run(&lab, "ptrace", 20, "onlyVariables=kept", "./elsewhere switched late");
    refused.exits(2).says("could not look");
}

#[test]
fn ordinary_programs_are_never_out_of_sight() {
    for (compiler, engine, runs) in [("cc", "ptrace", 30), ("musl-gcc -static", "ptrace", 30), ("cc", "gdb", 6)] {
        let lab = Lab::with(&format!("{compiler} -g -O2 -pthread"), "reach/ordinary.c");
        let records = campaign(&lab, engine, runs, "onlyVariables=total", "./ordinary");
        assert!(records.iter().all(|run| ["sdc", "masked"].contains(&text(run, "outcome"))), "{records:#?}");
    }
}

#[test]
fn a_fault_in_a_saved_register_reaches_its_variable_and_nothing_else() {
    let lab = Lab::with("cc -g -O2", "reach/saved.c");
    for engine in ENGINES {
        let formula = campaign(&lab, engine, 6, "injectAt=checkpoint onlyVariables=half", "./saved");
        assert_eq!(distinct(&formula, "expression"), ["half.high"]);
        let keys = "injectAt=checkpoint onlyFunctions=outer onlyVariables=whole,pair bits=0-30";
        let records = campaign(&lab, engine, 16, keys, "./saved");
        assert_eq!(distinct(&records, "expression"), ["pair.high", "pair.low", "whole"]);
        for run in &records {
            let value = |name, usual| if run["expression"] == name { number(run, "after") } else { usual };
            let expected = format!("6 {} {} {}\n", value("whole", 2), value("pair.low", 3), value("pair.high", 4));
            assert_eq!(lab.read(&format!("logs/{}", text(run, "output"))), expected, "{run:#}");
        }
    }
}

#[test]
fn a_few_floats_among_many_integers_are_found_or_refused() {
    let lab = Lab::with("cc -g", "reach/lopsided.c");
    let keys = "faultSite=memory injectAt=checkpoint bits=exponent";
    run(&lab, "ptrace", 4, keys, "./lopsided").exits(2).says("such as `scale`, in onlyVariables");
    let records = campaign(&lab, "ptrace", 2, &format!("{keys} onlyVariables=scale"), "./lopsided");
    assert_eq!(distinct(&records, "outcome"), ["sdc"]);
}

#[test]
fn a_value_that_is_larger_than_gdb_would_fetch_takes_faults() {
    let lab = Lab::with("cc -g", "reach/lopsided.c");
    let differences = disagreements(&lab, "-i 4 --set injectAt=checkpoint --set onlyVariables=table -- ./lopsided");
    assert!(differences.is_empty(), "{differences:#?}");
}

fn lab_with_library() -> Lab {
    let lab = Lab::with("cc -g -shared -fPIC", "reach/library.c");
    lab.build("cc -g -L. -l:library", "reach/library_user.c");
    lab
}

#[test]
fn a_library_that_is_found_by_a_relative_path_takes_faults() {
    let lab = lab_with_library();
    for engine in ENGINES {
        let records = campaign(&lab, engine, 8, "onlyVariables=inside,factor injectAt=library.c:6", "./library_user");
        assert_eq!(distinct(&records, "variable"), ["factor", "inside"]);
    }
}

#[test]
fn a_library_without_debug_information_is_stored_as_a_doubt() {
    let lab = lab_with_library();
    lab.build("cc -shared -fPIC", "reach/library.c").build("cc -g -DLATE", "reach/library_user.c");
    for engine in ENGINES {
        campaign(&lab, engine, 1, "injectAt=main", "./library_user");
        let grep = ["-rq", "--include=*.json", "library has no debug information", "logs"];
        Ran::of(lab.command("grep").args(grep)).exits(0);
    }
}

#[test]
fn faults_stay_inside_strided_arrays() {
    let lab = Lab::with("gfortran -g", "defaults/strided.f90");
    let records = campaign(&lab, "gdb", 16, "onlyVariables=v injectAt=strided.f90:10", "./strided");
    assert_eq!(distinct(&records, "expression"), ["v[1]", "v[2]", "v[3]", "v[4]"]);
    assert_eq!(distinct(&records, "outcome"), ["sdc"]);

    let keys = "--set injectAt=sections.f90:31 --set onlyVariables=row,back,tile,pts,h,field,shifted,big";
    let differences =
        disagreements(lab.build("gfortran -g", "reach/sections.f90"), &format!("-i 40 {keys} -- ./sections"));
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn each_pattern_that_matches_nothing_is_named() {
    let lab = lab_with_library();
    lab.build("cc -g -DLATE", "reach/library_user.c");
    for engine in ENGINES {
        let keys = "onlyVariables=i,insid skipFunctions=scale,scael skipFiles=nowhere.c";
        let ran = run(&lab, engine, 1, keys, "./library_user").exits(2);
        let ran = ran.says("onlyVariables: `insid`").says("skipFunctions: `scael`").says("skipFiles: `nowhere.c`");
        // The library is loaded late, and only for a moment.
        assert!(!ran.stderr.contains("`scale` matches") && ran.stderr.contains("the nearest is `inside`"));
        run(&lab, engine, 1, "faultSite=register skipRegisters=rax,rzx", "./library_user").exits(2).says("`rzx`");
        campaign(&lab, engine, 1, "skipFunctions=scale injectAt=main", "./library_user");
    }
}

#[test]
fn time_in_system_libraries_takes_faults_by_default() {
    let lab = Lab::with("cc -g -DLIBC", "defaults/parse.c");
    for (engine, site) in [("ptrace", "register"), ("ptrace", "operand"), ("gdb", "register")] {
        let records = campaign(&lab, engine, 10, &format!("faultSite={site}"), "./parse");
        // Nearly all its time is in `sscanf`, but not every instruction has an operand.
        assert_redrawn(&records, if site == "operand" { 0.5 } else { 0.02 });
    }
}

#[test]
fn a_shell_takes_faults_only_where_it_is_the_program() {
    let lab = Lab::with("cc -g", "defaults/parse.c");
    lab.script("wrapper", "./parse\necho done")
        .script("alone", "i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done; echo $i");
    for site in ["register", "operand", "memory"] {
        let records = campaign(&lab, "ptrace", 8, &format!("faultSite={site}"), "./wrapper");
        assert!(records.iter().all(|run| run["thread"] == 2), "{records:#?}");
    }
    campaign(&lab, "ptrace", 2, "faultSite=register", "./alone");
}

#[test]
fn memory_that_a_sanitizer_has_only_reserved_takes_no_faults() {
    let lab = Lab::with("cc -g -fsanitize=address", "heap_array.c");
    let records = campaign(&lab, "ptrace", 4, "faultSite=memory", "./heap_array 100000");
    assert!(records.iter().all(|run| run["population_bits"].as_u64().unwrap() / 8 < 1 << 30), "{records:#?}");
}

#[test]
fn the_last_function_is_reached_when_runs_have_become_slower() {
    let lab = Lab::with("cc -g -static", "reach/slowing.c");
    for (engine, runs) in [("ptrace", 2), ("ptrace", 8), ("gdb", 2)] {
        let records = campaign(&lab, engine, runs, "onlyFunctions=last onlyVariables=kept", "./slowing");
        assert_eq!(distinct(&records, "function"), ["last"], "{engine}");
    }
}

#[test]
fn calls_on_files_do_not_collect_the_moments_of_the_code_between_them() {
    let lab = Lab::with("cc -g -static", "reach/looking.c");
    let records = campaign(&lab, "ptrace", 60, "faultSite=register shortcuts=off", "./looking 1500 8000");
    // Their true share is about 4. Stops that stay where they come give about 30.
    let in_calls = records.iter().filter(|run| text(run, "function").contains("access")).count();
    assert_rate("stops in calls", in_calls, 60, 0.0..=0.1);
}

#[test]
fn dense_calls_on_files_are_stored_as_a_doubt() {
    let lab = Lab::with("cc -g -static", "reach/looking.c");
    for (keys, command, is_dense) in [
        ("", "./looking 1500 8000", true),
        ("", "./looking 10 1000000", false),
        ("injectAt=main", "./looking 1500 8000", false),
    ] {
        campaign(&lab, "ptrace", 1, &format!("faultSite=register {keys}"), command);
        let stats = lab.carolfi("stats");
        assert_eq!(stats.exits(0).stdout.contains("only an estimate"), is_dense, "{keys} {command}");
    }
}
