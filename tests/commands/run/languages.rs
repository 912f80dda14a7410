//! Short campaigns on optimised programs in each language, and on awkward stacks.

use crate::support::{Lab, chance::runs_to_meet, dwarf::campaign::reaches_the_main_array};

#[test]
fn faults_in_the_main_array_corrupt_the_output_in_every_language() {
    for (compiler, source, array) in [
        ("gcc -g -O2", "zoo.c", "cells,values"),
        ("g++ -g -O2", "zoo.cpp", "cells"),
        ("gfortran -g -O2", "zoo.f90", "cells"),
        ("rustc -g -O", "zoo.rs", "cells"),
    ] {
        let settings = format!("--set onlyVariables={array} --set faultModel=zero");
        // In C a quarter of these faults go into the pointer `values`.
        reaches_the_main_array(compiler, source, 200_000, runs_to_meet(1, 0.6), &settings);
    }
}

#[test]
fn faults_reach_all_of_a_deep_stack_and_of_64_threads() {
    let lab = Lab::new();
    lab.build("gcc -g -O1 -pthread", "zoo/stacks.c");
    let distinct = |mode: &str, variable: &str| {
        let settings =
            format!("--set injectAt=checkpoint --set onlyVariables={variable} --set compare=none --logs {mode}");
        lab.carolfi(&format!("run -i 8 --seed 1 {settings} -- ./stacks {mode}")).exits(0);
        let runs = lab.runs(mode);
        assert!(runs.iter().all(|run| run["variable"] == variable && run["outcome"] != "failed"), "{runs:?}");
        runs.iter().map(|run| run["before"].to_string()).collect::<std::collections::BTreeSet<_>>().len()
    };
    assert!(distinct("deep", "depth") > 5);
    assert!(distinct("threads", "mine") > 5);
}
