//! A study from one written section, and the program and function that its records name.

use std::{collections::BTreeSet, os::unix::fs::symlink};

use crate::support::{Lab, gdb::campaign, stats::groups};

#[test]
fn lists_run_in_shards_resume_and_share_their_golden_runs() {
    let lab = Lab::with("cc -g -O0", "defaults/results.c");
    let keys = "--set faultModel=single,random --set forEach=copy=a,b --set injectAt=results.c:17 \
                --set onlyVariables=sum --seed 1 -j 1";
    let run = |options: &str| lab.carolfi(&format!("{options} {keys} -- ./results print")).exits(0);
    run("check").says("[results-a-random] as [results-a-single], but for").says("copy=b");
    let first = run("run -i 2 --shard 1/2");
    assert_eq!(first.stderr.matches("golden runs: shared with [results-a-single]").count(), 3, "{}", first.stderr);
    run("run -i 2 --shard 2/2");
    lab.carolfi("stats --fail-above crash=1").exits(0);
    run("run -i 8 --shard 1/2 --resume");
    assert_eq!(groups(&lab, "logs/results@model=random --by program,tag:copy"), ["results / a=5", "results / b=5"]);
    let runs = lab.runs("logs");
    let bits = |copy| {
        let own = runs.iter().filter(|run| run["tags"]["copy"] == copy && run["model"] == "random");
        BTreeSet::from_iter(own.map(|run| run["bits"].to_string()))
    };
    assert!(bits("a").len() == 5 && bits("a").is_disjoint(&bits("b")), "the sections share a random stream");

    lab.carolfi("run -i 1 --engine ptrace --set ENGINE=gdb -- ./results").exits(2).says("given twice");
}

#[test]
fn the_program_is_the_executable_behind_wrappers_and_links() {
    let lab = Lab::with("cc -g -O0", "defaults/results.c");
    symlink("results", lab.path("link")).unwrap();
    lab.script("wrapper", "exec ./link print");
    for (engine, command) in [("ptrace", "env ./wrapper"), ("gdb", "./link print"), ("gdb", "env ./link print")] {
        let keys = "-i 1 --set injectAt=results.c:17 --set onlyVariables=sum";
        assert_eq!(campaign(&lab, &format!("--engine {engine} {keys} -- {command}"))[0]["program"], "results");
    }
}

#[test]
fn an_inlined_kernel_without_variables_of_its_own_is_named_and_can_be_chosen() {
    let lab = Lab::with("gcc -g -O2", "inlined_kernel.c");
    for engine in ["ptrace", "gdb"] {
        for (keys, function) in [
            ("onlyVariables=total", "kernel"),
            ("onlyVariables=total --set onlyFunctions=kernel", "kernel"),
            ("onlyVariables=total --set onlyFunctions=main", "main"),
            ("faultSite=register --set onlyFunctions=kernel", "kernel"),
        ] {
            let options = format!("--engine {engine} -i 1 --set injectAt=inlined_kernel.c:7 --set {keys}");
            let run = &campaign(&lab, &format!("{options} -- ./inlined_kernel"))[0];
            assert_eq!(run["function"], function, "{engine}, {keys}");
        }
    }
}

#[test]
fn a_pointer_that_is_only_a_formula_names_its_block() {
    let lab = Lab::with("gcc -g -O2", "formula.c");
    let keys = "--set faultSite=memory --set onlyVariables=shifted --set injectAt=formula.c:8";
    for run in campaign(&lab, &format!("-i 2 {keys} -- ./formula")) {
        assert!(run["expression"].as_str().unwrap().starts_with("shifted["), "{run}");
        assert_eq!(run["population_bits"], 1001 * 64);
    }
}
