//! Faults at each site, in programs whose answers are known.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use crate::support::{Lab, chance::*};

#[track_caller]
fn campaign(lab: &Lab, runs: usize, keys: &str, command: &str) -> Vec<Value> {
    super::reach::campaign(lab, "ptrace", runs, keys, command)
}

#[track_caller]
fn all(records: &[Value], test: impl Fn(&Value) -> bool) {
    for run in records {
        assert!(test(run), "{run:#}");
    }
}

fn text<'a>(run: &'a Value, field: &str) -> &'a str {
    run[field].as_str().unwrap_or_default()
}

fn distinct<'a>(records: &'a [Value], field: &str) -> Vec<&'a str> {
    BTreeSet::from_iter(records.iter().map(|run| text(run, field))).into_iter().collect()
}

fn number(run: &Value, field: &str) -> u64 {
    hex::decode(text(run, field)).unwrap().iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn indices(run: &Value) -> Vec<i64> {
    text(run, "expression").split(['[', ']']).filter_map(|part| part.parse().ok()).collect()
}

fn output_line(lab: &Lab, run: &Value, line: usize) -> String {
    assert_eq!(run["outcome"], "sdc", "{run:#}");
    lab.read(&format!("logs/{}", text(run, "output"))).lines().nth(line).unwrap().to_owned()
}

const HEAP: &str = "./heap_array 2000000";
/// A timed stop could come before `spin` has stored its parameters.
const IN_HEAP: &str = "faultSite=memory onlyFunctions=spin injectAt=spin";

#[test]
fn memory_faults_land_on_a_heap_array_by_its_share_and_cover_it() {
    let keys = format!("{IN_HEAP} systemLibraries=false");
    let records = campaign(&Lab::with("cc -g", "heap_array.c"), 120, &keys, HEAP);
    let bytes = records[0]["population_bits"].as_u64().unwrap() / 8;
    assert!((3_980_000..4_020_000).contains(&bytes), "{bytes}");
    let hits: Vec<_> = records
        .into_iter()
        .filter(|run| text(run, "expression").starts_with("data[") && indices(run)[0] < 450_000)
        .collect();
    // The seed alone decides these faults.
    assert!((96..=118).contains(&hits.len()), "{}", hits.len());
    all(&hits, |run| f64::from_bits(number(run, "before")) == indices(run)[0] as f64 && run["outcome"] == "sdc");
    assert_uniform(hits.iter().map(|run| indices(run)[0] as f64 / 450_000.0), 0.0);
}

#[test]
fn memory_is_named_after_whatever_holds_it_or_points_into_it() {
    let lab = Lab::with("cc -g", "heap_array.c");
    // With the bytes that each must be drawn from, counting the pointers themselves and malloc's rounding.
    for (variable, pattern, bytes) in [
        ("rows", r"rows\[\d\]\[\d+\]", 8 + 88 + 160_080),
        ("slices", r"slices\[\d\](\[(\d\d?|10\d)\])?", 8 + 88 + 4088),
        ("mapped", r"mapped\[\d+\]", 8 + 8192),
        ("neighbour", r"neighbour\[\d+\]", 8 + 8192),
        ("opaque", r"opaque(\[\d+\])?", 8 + 1000),
        ("lookup", r"lookup\[\d+\]", 8 + 200_000),
        ("single", r"\*?single(->\w+)?", 8 + 24),
        ("particles", r"particles\[\d\](\.\w+)?", 96),
        ("scratch", r"scratch\[\d+\]", 32),
        ("private_count", "private_count", 4),
    ] {
        let records = campaign(&lab, 3, &format!("{IN_HEAP} onlyVariables={variable}"), HEAP);
        let pattern = regex::Regex::new(&format!("^({pattern})$")).unwrap();
        all(&records, |run| pattern.is_match(text(run, "expression")) && run["population_bits"] == bytes * 8);
        if variable == "rows" {
            all(&records, |run| number(run, "before") as i64 == indices(run)[0] << 16 | indices(run)[1]);
        }
    }
}

#[test]
fn memory_filters_and_bits_narrow_the_population() {
    let lab = Lab::with("cc -g", "heap_array.c");
    let exponents = campaign(&lab, 10, &format!("{IN_HEAP} skipVariables=data bits=exponent"), HEAP);
    all(&exponents, |run| run["variable"] == "table" && (23..31).contains(&number(run, "after").trailing_zeros()));

    let size =
        |keys: &str| campaign(&lab, 1, &format!("{IN_HEAP} {keys}"), HEAP)[0]["population_bits"].as_u64().unwrap() / 8;
    let own = size("");
    assert!((3_600_000..3_605_000).contains(&(own - size("skipVariables=cursor"))));
}

#[test]
fn memory_faults_in_containers_hit_live_elements_in_each_language() {
    for (compiler, program, extension) in [
        ("c++ -std=c++17 -g -O2", "mesh_cpp", "cpp"),
        ("rustc -g", "mesh_rust", "rs"),
        ("gfortran -g", "mesh_fortran", "f90"),
    ] {
        let lab = Lab::with(compiler, &format!("{program}.{extension}"));
        let records = campaign(&lab, 8, "faultSite=memory injectAt=spin onlyVariables=mesh", &format!("./{program} 1"));
        all(&records, |run| (40_000..40_300).contains(&(run["population_bits"].as_u64().unwrap() / 8)));
        all(&records, |run| text(run, "expression").starts_with("mesh.cells["));
        all(&records, |run| number(run, "before") as i64 == indices(run)[0] * 1000 + indices(run)[1]);
    }
}

#[test]
fn only_functions_spreads_faults_evenly_over_the_kernel() {
    let lab = Lab::with("cc -g", "phases.c");
    let records = campaign(&lab, 80, "onlyFunctions=kernel onlyVariables=stamp", "./phases 5000000");
    assert_eq!(distinct(&records, "function"), ["kernel"]);
    let seen = records.iter().filter(|run| run["outcome"] == "sdc").map(|run| output_line(&lab, run, 0));
    let seen: Vec<f64> = seen.map(|line| line.parse().unwrap()).collect();
    assert_rate("stamps that were seen", seen.len(), 80, 0.999..=1.0);
    let early = seen.iter().filter(|&&thousandth| thousandth == 0.0).count();
    assert_rate("faults in the first thousandth, or before it", early, seen.len(), 0.0..=0.003);
    assert_uniform(seen.iter().map(|thousandth| thousandth / 1000.0), 0.1);
}

#[test]
fn other_sites_need_the_function_on_the_stack() {
    let lab = Lab::with("cc -g", "phases.c");
    for keys in ["faultSite=register onlyFunctions=kernel", "faultSite=memory onlyFunctions=watch skipFunctions=set_up"]
    {
        all(&campaign(&lab, 3, keys, "./phases 500000"), |run| run["at_line"].is_u64());
        let files = walkdir::WalkDir::new(lab.path("logs")).into_iter().map(Result::unwrap);
        let logs = files.filter(|file| file.file_name().to_string_lossy().starts_with("carolfi-flipvalue"));
        assert_eq!(logs.filter(|log| fs::read_to_string(log.path()).unwrap().contains(" in kernel ()")).count(), 3);
    }
}

#[test]
fn general_vector_and_flags_registers_keep_their_faults() {
    let lab = Lab::with("cc -g", "known_registers.c");
    let vector = if is_x86_feature_detected!("avx") { "ymm5" } else { "xmm5" };
    for (keys, line) in [("r12 faultModel=double", 0), (&format!("{vector} faultModel=random"), 1), ("flags bits=0", 2)]
    {
        let keys = format!("faultSite=register onlyFunctions=hold onlyRegisters={keys}");
        let records = campaign(&lab, 6, &keys, "./known_registers 1000000");
        let shows = |run: &Value| {
            let expected = if line == 2 { "01" } else { text(run, "after") };
            run["outcome"] == "sdc" && output_line(&lab, run, line).starts_with(expected)
        };
        // A stop may come before the loop.
        assert_rate(&keys, records.iter().filter(|run| shows(run)).count(), 6, 0.999..=1.0);
    }
    let wild = campaign(
        &lab,
        3,
        "faultSite=register onlyFunctions=hold onlyRegisters=rip bits=40-44",
        "./known_registers 1000000",
    );
    all(&wild, |run| run["outcome"] == "crash" && run["population_bits"] == 5);
}

#[test]
fn operands_are_corrupted_before_they_are_read_and_after_they_are_written() {
    let lab = Lab::with("cc -g", "known_registers.c");
    for register in ["r12d", "r13d"] {
        let keys = format!("faultSite=operand onlyFunctions=copy onlyRegisters={register}");
        let records = campaign(&lab, 8, &keys, "./known_registers 500000");
        all(&records, |run| run["register"] == register && run["population_bits"] == 32);
        let shows = |run: &&Value| {
            run["outcome"] == "sdc" && output_line(&lab, run, 3) == format!("{}00000000", text(run, "after"))
        };
        // A stop may come at the instruction that clears r12d.
        assert_rate(register, records.iter().filter(shows).count(), 8, 0.9999..=1.0);
    }
}

#[test]
fn a_stripped_system_program_takes_operand_faults() {
    let lab = Lab::new();
    lab.write("numbers", (0..30_000).map(|n| format!("{}\n", n * 7919 % 10_007)).collect::<String>());
    // No outcome, and no three registers, take two thirds of the faults.
    let records = campaign(&lab, runs_to_meet(2, 1.0 / 3.0), "faultSite=operand", "gzip -nc numbers");
    assert!(distinct(&records, "register").len() > 3 && distinct(&records, "outcome").len() > 1, "{records:#?}");
}

#[test]
fn system_libraries_are_spared_only_on_request() {
    let lab = Lab::new();
    // The clock of a sleep is an estimate, and no late stop may get to the program's own code after it.
    let asleep = "faultSite=register compare=none initSignal=0.02 endSignal=0.03";
    let records = campaign(&lab, 2, asleep, "sleep 0.5");
    all(&records, |run| run["population_bits"] == 15 * 64);
    let keys = format!("{asleep} systemLibraries=false").replace(' ', " --set ");
    lab.carolfi(&format!("run -i 1 --set {keys} -- sleep 0.5")).exits(2).says("systemLibraries = true");
}

#[test]
fn memory_leaves_out_the_globals_of_system_libraries_only_on_request() {
    let lab = Lab::with("cc -g", "heap_array.c");
    let bytes = |keys: &str| {
        let records = campaign(&lab, 1, &format!("faultSite=memory injectAt=spin injectHit=1 {keys}"), HEAP);
        records[0]["population_bits"].as_u64().unwrap() / 8
    };
    let added = bytes("") - bytes("systemLibraries=false");
    assert!((10_000..500_000).contains(&added), "{added}");
}

#[test]
fn variables_of_standard_templates_are_hit_only_on_request() {
    for (compiler, source) in [("c++ -g", "sorted_cpp.cpp"), ("rustc -g", "sorted_rust.rs")] {
        let lab = Lab::with(compiler, source);
        let program = format!("./{}", source.split('.').next().unwrap());
        let at_comparison = "injectAt=precedes injectHit=1 faultModel=zero";
        let own = campaign(&lab, 8, at_comparison, &program);
        all(&own, |run| text(run, "file").ends_with(source) && text(run, "at_file").ends_with(source));
        let any = campaign(&lab, 8, &format!("{at_comparison} systemLibraries=true"), &program);
        assert!(any.iter().any(|run| !text(run, "file").ends_with(source)), "{any:#?}");
    }
    let lab = Lab::with("rustc", "sorted_rust.rs");
    lab.carolfi("run -i 1 -- ./sorted_rust").exits(2).says("has no debug information: build it with -g");
}

#[test]
fn variables_of_all_threads_are_hit_in_an_optimised_build() {
    let runs = runs_to_meet(3, 0.3);
    let records =
        campaign(&Lab::with("cc -g -O2 -pthread", "crowd.c"), runs, "onlyVariables=mine", "./crowd 3 3 5000000");
    assert_eq!(BTreeSet::from_iter(records.iter().map(|run| run["thread"].as_u64().unwrap())), [1, 2, 3].into());
    assert_rate("SDCs", records.iter().filter(|run| run["outcome"] == "sdc").count(), runs, 0.95..=1.0);
}

#[test]
fn sixty_four_threads_and_ten_thousand_frames_work() {
    let lab = Lab::with("cc -g -pthread", "crowd.c");
    for keys in ["onlyVariables=mine", "onlyVariables=mine faultSite=memory"] {
        let records = campaign(&lab, 3, &format!("{keys} injectAt=crowd.c:18 injectHit=1"), "./crowd 64 10000 1");
        all(&records, |run| run["variable"] == "mine" && run["outcome"] == "sdc");
    }
    let records = campaign(&lab, 2, "onlyFunctions=main onlyVariables=others injectAt=crowd.c:18", "./crowd 1 10000 0");
    all(&records, |run| run["function"] == "main" && run["before"] == "00000000");
}

/// A stop of so many takes longer than the last stretch to a moment, whose timer then fires while all stand still.
#[test]
fn moments_are_reached_among_hundreds_of_threads() {
    let records = campaign(&Lab::with("cc -g -pthread", "crowd.c"), 12, "onlyVariables=mine", "./crowd 200 1 20000000");
    all(&records, |run| run["variable"] == "mine");
}

#[test]
fn a_population_that_can_hold_nothing_is_refused_before_the_first_run() {
    let lab = Lab::with("cc -g", "phases.c");
    for (keys, message) in [
        ("onlyVariables=stmap", "the nearest is `stamp`"),
        ("onlyFunctions=Kernel", "the nearest is `kernel`"),
        ("onlyFiles=phase.c", "the nearest is `phases.c`"),
        ("faultSite=register --set onlyRegisters=xmm99", "matches none of the program's registers"),
    ] {
        lab.carolfi(&format!("run -i 1 --set {keys} -- ./phases 1000")).exits(2).says(message);
    }
    lab.build("cc", "phases.c").carolfi("run -i 1 -- ./phases 1000").exits(2).says("-g").says("faultSite = register");
}
