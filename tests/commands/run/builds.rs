//! What real builds have: views, debug containers, OpenMP regions, folded functions and runtimes.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{
    Lab, Ran,
    gdb::{campaign, disagreements},
    project,
};

const CONTAINERS: &str = "fixed,open,view,listed,cells,values,flags,word,text,wide";
const NONE: [String; 0] = [];

fn lab_with(compiler: &str, source: &str) -> Lab {
    Lab::with(compiler, &format!("builds/{source}"))
}

fn all(runs: &[Value], field: &str) -> BTreeSet<String> {
    runs.iter().map(|run| run[field].as_str().unwrap_or_else(|| panic!("no {field} in {run}")).to_owned()).collect()
}

#[track_caller]
fn assert_within(runs: &[Value], field: &str, allowed: &[&str]) {
    let found = all(runs, field);
    assert!(!found.is_empty() && found.iter().all(|one| allowed.contains(&one.as_str())), "{field}: {found:?}");
}

#[test]
fn faults_go_to_the_live_elements_of_views_and_containers() {
    for compiler in ["g++ -D_GLIBCXX_DEBUG -D_GLIBCXX_USE_CXX11_ABI=0", "clang++ -stdlib=libc++"] {
        let lab = lab_with(&format!("{compiler} -g -std=c++20"), "views.cpp");
        let filter = format!("--set injectAt=checkpoint --set onlyVariables={CONTAINERS}");
        let runs = campaign(&lab, &format!("-i 30 {filter} -- ./views"));
        assert_within(&runs, "outcome", &["sdc"]);
        let is_element = |expression: &String| ["[0]", "[1]", "[2]"].iter().any(|index| expression.ends_with(index));
        assert!(all(&runs, "expression").iter().all(is_element), "{compiler}: {runs:?}");
        let few = "--set injectAt=checkpoint --set onlyVariables=fixed,view,cells,flags,word,text";
        assert_eq!(disagreements(&lab, &format!("-i 12 {few} -- ./views")), NONE, "{compiler}");
        // Of the 8 bytes of each header and the 12 or 3 of its elements, only the elements have an index.
        let memory = "--set injectAt=checkpoint --set faultSite=memory --set onlyVariables=fixed,view,text";
        let named = all(&campaign(&lab, &format!("-i 30 {memory} -- ./views")), "expression");
        assert!(named.iter().any(is_element), "{compiler}: {named:?}");
    }
}

#[test]
fn both_engines_reach_a_vector_on_its_own_line_but_not_in_its_initialiser() {
    let lab = lab_with("g++ -g", "one_line.cpp");
    for engine in ["ptrace", "gdb"] {
        let at = |place| format!("--engine {engine} -i 3 --set injectAt={place} --set onlyFunctions=line");
        let runs = campaign(&lab, &format!("{} --set onlyVariables=cells -- ./one_line", at("in_use")));
        assert_within(&runs, "expression", &["cells[0]", "cells[1]", "cells[2]"]);
        assert_within(&runs, "outcome", &["sdc"]);
        let early =
            format!("run --logs early-{engine} {} --set onlyVariables=cells -- ./one_line", at("in_initialiser"));
        lab.carolfi(&early).exits(2).says("nothing qualified");
    }
}

#[test]
fn a_function_s_filter_reaches_its_openmp_regions_in_worker_threads() {
    for (compiler, region) in
        [("clang -g", "relax.omp_outlined"), ("clang -g -O2", "relax.omp_outlined"), ("gcc -g", "relax._omp_fn.0")]
    {
        let lab = lab_with(&format!("{compiler} -fopenmp"), "regions.c");
        let at = "--set injectAt=checkpoint";
        let runs = campaign(&lab, &format!("-i 20 {at} --set onlyFunctions=relax -- ./regions"));
        assert_within(&runs, "function", &["relax", region]);
        assert_within(&runs, "variable", &["n", "scale", "cells", "total", "i", "mine"]);
        assert!(runs.iter().any(|run| run["thread"] == 2), "{compiler}: {runs:?}");
        let runs = campaign(&lab, &format!("-i 6 {at} --set skipFunctions=relax -- ./regions"));
        assert_within(&runs, "function", &["main"]);
    }
}

#[test]
fn both_engines_name_clang_s_tasks_after_their_function() {
    let lab = lab_with("clang -g -fopenmp", "regions.c");
    for engine in ["ptrace", "gdb"] {
        let filter = "--set injectAt=in_task --set onlyFunctions=gather --set onlyVariables=part";
        let runs = campaign(&lab, &format!("--engine {engine} -i 2 {filter} -- ./regions"));
        assert_within(&runs, "function", &["gather.omp_outlined"]);
        assert_within(&runs, "outcome", &["sdc"]);
    }
}

#[test]
fn regions_without_debug_information_belong_to_the_function_that_starts_them() {
    let lab = lab_with("clang -O1 -fopenmp", "regions.c");
    let filter = "--set faultSite=register --set onlyRegisters=r11 --set injectAt=checkpoint --set onlyFunctions=relax";
    let runs = campaign(&lab, &format!("-i 20 {filter} -- ./regions"));
    assert!(runs.iter().any(|run| run["thread"] == 2), "{runs:?}");
}

#[test]
fn folded_functions_are_named_together_and_a_filter_says_so() {
    const BOTH: &str = "count_apples or count_pears (folded)";
    for (compiler, program) in [
        ("clang -g -O1 -ffunction-sections -fuse-ld=lld -Wl,--icf=all", "folded"),
        ("gcc -g -O1 -ffunction-sections -fuse-ld=gold -Wl,--icf=all", "folded"),
        ("gcc -g -O2", "folded"),
        ("gcc -g -O2", "jumping"),
    ] {
        let lab = lab_with(compiler, &format!("{program}.c"));
        for engine in ["ptrace", "gdb"] {
            let filter = "--set injectAt=checkpoint --set onlyFunctions=count_pears";
            let ran =
                lab.carolfi(&format!("run --engine {engine} --logs {engine} -i 2 --seed 1 {filter} -- ./{program}"));
            ran.exits(0).says(&format!("onlyFunctions cannot tell apart `{BOTH}`"));
            assert_within(&lab.runs(engine), "function", &[BOTH]);
        }
        let skipped =
            campaign(&lab, &format!("-i 4 --set injectAt=checkpoint --set skipFunctions=count_pears -- ./{program}"));
        assert_within(&skipped, "function", &["main"]);
    }
    let lab = lab_with("gcc -g -O2 -fno-ipa-icf", "folded.c");
    let runs = campaign(&lab, "-i 2 --set injectAt=checkpoint --set onlyFunctions=count_pears -- ./folded");
    assert_within(&runs, "function", &["count_pears"]);
}

fn lab_with_go(program: &str) -> Lab {
    let lab = Lab::new();
    let mut build = lab.command("go");
    build.args(["build", "-gcflags=-N -l", "-trimpath", "-o", program]).env("GOCACHE", lab.path("cache"));
    Ran::of(build.arg(project(&format!("tests/programs/builds/{program}.go")))).exits(0);
    lab
}

#[test]
#[ignore = "needs Go"]
fn go_s_slices_give_their_elements_and_its_runtime_no_names() {
    let lab = lab_with_go("slices");
    let at = "--set injectAt=main.checkpoint";
    let each = format!("-i 12 {at} --set onlyVariables=grid,rows,word -- ./slices");
    let runs = campaign(&lab, &each);
    assert_within(&runs, "outcome", &["sdc"]);
    assert!(all(&runs, "expression").iter().all(|expression| expression.ends_with(']')), "{runs:?}");
    assert_eq!(disagreements(&lab, &each), NONE);
    assert_within(
        &campaign(&lab, &format!("-i 2 {at} --set onlyVariables=total -- ./slices")),
        "variable",
        &["&total"],
    );

    let memory = |runs, key| campaign(&lab, &format!("-i {runs} {at} --set faultSite=memory --set {key} -- ./slices"));
    let energy = memory(3, "onlyMembers=Mesh::energy");
    assert_within(&energy, "member", &["main.Mesh::energy"]);
    assert_eq!(energy[0]["population_bits"], (3 + 1000) * 64);
    // A block of this size starts a page, like a mapping of the program's own.
    assert_eq!(memory(1, "onlyVariables=page")[0]["population_bits"], (1 + 8192) * 64);
    let named: Vec<_> =
        memory(15, "systemLibraries=true").into_iter().filter(|run| run["variable"].is_string()).collect();
    assert!(all(&named, "variable").iter().all(|name| !name.starts_with("runtime.")), "{named:?}");
}

#[test]
#[ignore = "needs Go"]
fn go_s_runtime_and_library_take_no_faults_and_waiting_goroutines_do() {
    let lab = lab_with_go("sums");
    let at = "--set injectAt=main.checkpoint";
    let runs = campaign(&lab, &format!("-i 10 {at} -- ./sums"));
    assert!(all(&runs, "function").iter().all(|function| function.starts_with("main.")), "{runs:?}");
    assert_within(&runs, "variable", &["a", "b", "cells", "ready", "done", "kept", "index"]);
    let running = campaign(&lab, &format!("--engine gdb -i 4 {at} --set onlyVariables=a,b,cells -- ./sums"));
    assert_within(&running, "function", &["main.main", "main.main.func1"]);
    let refused = format!("run --engine gdb --logs refused -i 4 {at} --set onlyVariables=kept -- ./sums");
    lab.carolfi(&refused).exits(2).says("GDB shows no goroutine that waits");
    let waiting = campaign(&lab, &format!("-i 4 {at} --set onlyVariables=kept -- ./sums"));
    assert_within(&waiting, "function", &["main.keep"]);
    let runtime =
        campaign(&lab, &format!("-i 2 {at} --set systemLibraries=true --set onlyFunctions=sort.Slice -- ./sums"));
    assert_within(&runtime, "function", &["sort.Slice"]);
}
