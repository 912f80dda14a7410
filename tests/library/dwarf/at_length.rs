//! The comparison with GDB, whole campaigns and damaged files, at length and for more ways to build.

use crate::support::dwarf::differential::{C, CPP, FORTRAN, RUST, compare};

const STOPS: u32 = 250;

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn c_reads_as_in_gdb() {
    for compiler in ["gcc -g -O0", "gcc -g -O2", "gcc -gdwarf-4 -O3 -flto", "clang -g -O0", "clang -gdwarf-4 -O2"] {
        compare(compiler, C, STOPS);
    }
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn cpp_reads_as_in_gdb() {
    for compiler in ["g++ -g -O0", "g++ -g -O2", "clang++ -g -O0", "clang++ -g -O2"] {
        compare(compiler, CPP, STOPS);
    }
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn fortran_reads_as_in_gdb() {
    for compiler in ["gfortran -g -O0", "gfortran -g -O2"] {
        compare(compiler, FORTRAN, STOPS);
    }
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn rust_reads_as_in_gdb() {
    for compiler in ["rustc -g", "rustc -g -O"] {
        compare(compiler, RUST, STOPS);
    }
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn unfiltered_campaigns_reach_the_main_array_in_every_language() {
    for (compiler, source, rounds) in [
        ("gcc -g -O0", "zoo.c", 50_000),
        ("gcc -g -O2", "zoo.c", 150_000),
        ("clang -g -O2", "zoo.c", 150_000),
        ("g++ -g -O0", "zoo.cpp", 25_000),
        ("g++ -g -O2", "zoo.cpp", 150_000),
        ("gfortran -g -O0", "zoo.f90", 50_000),
        ("gfortran -g -O2", "zoo.f90", 150_000),
        ("rustc -g", "zoo.rs", 25_000),
        ("rustc -g -O", "zoo.rs", 150_000),
    ] {
        crate::support::dwarf::campaign::reaches_the_main_array(compiler, source, rounds, 300, "");
    }
}

#[test]
#[ignore = "needs libc6-dbg; run by make test-all"]
fn a_debug_package_is_found_by_build_id_and_names_the_c_librarys_variables() {
    let lab = crate::support::Lab::new();
    lab.build("gcc -g", "heap_array.c");
    let run = "run -i 3 --set injectAt=malloc --set onlyVariables=main_arena";
    lab.carolfi(&format!("{run} -- ./heap_array 1")).exits(2).says("matches none");
    lab.carolfi(&format!("{run} --set systemLibraries=true -- ./heap_array 1")).exits(0);
    let runs = lab.runs("logs");
    assert!(runs.len() == 3 && runs.iter().all(|run| run["variable"] == "main_arena"), "{runs:?}");
}

#[test]
#[ignore = "needs qemu-user and a cross compiler; run by make test-all"]
fn the_threads_of_an_emulated_program_are_in_sight() {
    let lab = crate::support::Lab::with("aarch64-linux-gnu-gcc -g -O2 -static", "crowd.c");
    let start = "preExecScript = rm -f socket; qemu-aarch64 -g socket ./crowd 3 3 200000000 &";
    let init = "gdbExecName = gdb-multiarch\ngdbInitStrings = file crowd; target remote socket";
    // While the threads start or end, several are awake.
    let keys = "onlyVariables = mine\ninitSignal = 0.06\nendSignal = 0.1";
    lab.write("a.conf", format!("[s]\n{start}\n{init}\n{keys}\n")).carolfi("-c a.conf -i 6").exits(0);
    let runs = lab.runs("logs");
    assert!(runs.len() == 6 && runs.iter().all(|run| run["variable"] == "mine"), "{runs:?}");
}

#[test]
#[ignore = "needs dwz; run by make test-all"]
fn debug_information_that_dwz_has_shared_out_is_read() {
    let lab = crate::support::Lab::new();
    lab.build("g++ -g", "zoo/zoo.cpp");
    crate::support::Ran::of(lab.command("sh").args(["-ec", "cp zoo copy; dwz -m shared.debug zoo copy"])).exits(0);
    let halted = crate::support::dwarf::Halted::at_checkpoint(&lab, "zoo");
    halted.sees("inspect", "numbers = [7, 8, 9]\nbrief = [104, 105]\nphysics::Both::count = 15");
    std::fs::remove_file(lab.path("shared.debug")).unwrap();
    assert!(
        crate::support::dwarf::open(&lab, "copy").debug_info_problem().unwrap().contains("shared.debug is missing")
    );
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn many_damaged_programs_are_read_without_a_panic() {
    for (compiler, source) in
        [("clang -g -O2", "zoo/zoo.c"), ("g++ -g -O1", "zoo/zoo.cpp"), ("gfortran -g -O2", "zoo/zoo.f90")]
    {
        crate::support::dwarf::damage::survives(compiler, source, 300);
    }
}
