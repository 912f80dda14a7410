//! The gdb engine under qemu-user, and its longer comparisons with the native engine.

use std::fs;

use crate::support::{CAROLFI, Lab, Ran, chance::*, gdb::*, project};

fn aarch64_lab(flags: &str, source: &str, name: &str) -> Lab {
    let lab = Lab::new();
    let source = project("tests/programs").join(source);
    Ran::of(lab.command("aarch64-linux-gnu-gcc").args(flags.split(' ')).arg(source).args(["-o", name])).exits(0);
    lab
}

fn qemu_example() -> String {
    format!("-c '{}'", project("confs/qemu-aarch64.conf").display())
}

#[test]
#[ignore = "needs qemu-user and gdb-multiarch; run by make test-all"]
fn the_qemu_example_gives_the_oracles_known_outcomes() {
    let lab = aarch64_lab("-g -O0 -static", "oracle.c", "oracle-aarch64");
    let mut runs = oracle_campaign(&lab, 32, &qemu_example());
    // A stop can fall in the few instructions around `main` that have no unwind tables.
    let stubs = ["_init", "_fini", "call_weak_fn"].map(|stub| format!("GDB cannot unwind the stack past `{stub}`"));
    runs.retain(|run| !run["reason"].as_str().is_some_and(|reason| stubs.iter().any(|stub| reason.contains(stub))));
    assert_rate("stops in stubs", 32 - runs.len(), 32, 0.0..=0.002);
    check_oracle_runs(&lab, &runs);
}

#[test]
#[ignore = "needs qemu-user and gdb-multiarch; run by make test-all"]
fn moments_that_pass_before_gdb_has_resumed_qemu_take_their_faults() {
    let lab = aarch64_lab("-g -O0 -static", "oracle.c", "oracle-aarch64");
    // Every process qualifies for these faults, so one that is mistaken for the program's child fails them too.
    let keys = "--set endSignal=0.0003 --set faultSite=register";
    let runs = campaign(&lab, &format!("{} -i 8 -j 2 {keys}", qemu_example()));
    assert_eq!(runs.len(), 8);
    assert!(runs.iter().all(|run| run["register"].is_string() && run["outcome"] != "failed"), "{runs:?}");
}

#[test]
#[ignore = "needs qemu-user and gdb-multiarch; run by make test-all"]
fn a_sleep_or_a_child_under_qemu_is_refused_and_the_remedy_works() {
    let lab = aarch64_lab("-g -O0 -static", "reach/waiting.c", "waiting");
    for (wait, cause) in [("sleep", "while the program sleeps"), ("child", "has started another process")] {
        let start = format!("preExecScript = rm -f socket; qemu-aarch64 -g socket ./waiting {wait} &");
        let keys = "gdbExecName = gdb-multiarch\nonlyVariables = kept\ninitSignal = 0.15\nendSignal = 0.25";
        lab.write("a.conf", format!("[s]\n{start}\ngdbInitStrings = file waiting; target remote socket\n{keys}\n"));
        lab.carolfi(&format!("-c a.conf -i 20 --logs {wait}")).exits(2).says(cause).says("set injectAt");
        let runs = campaign(&lab, "-c a.conf -i 2 --set injectAt=last");
        assert!(runs.iter().all(|run| run["outcome"] == "sdc"), "{runs:?}");
    }
}

#[test]
#[ignore = "needs qemu-user and gdb-multiarch; run by make test-all"]
fn under_qemu_a_thread_that_runs_alone_is_stopped_and_two_at_once_are_refused() {
    let lab = aarch64_lab("-g -O0 -static", "reach/workers.c", "workers");
    let init = "gdbExecName = gdb-multiarch\ngdbInitStrings = file workers; target remote socket";
    for count in [1, 2] {
        let start = format!("preExecScript = rm -f socket; qemu-aarch64 -g socket ./workers {count} &");
        lab.write(&format!("{count}.conf"), format!("[s]\n{start}\n{init}\ninitSignal = 0.06\nendSignal = 0.1\n"));
    }
    let runs = campaign(&lab, "-c 1.conf -i 3 --set onlyVariables=kept");
    assert!(runs.iter().all(|run| run["outcome"] == "sdc" && run["thread"] == 2), "{runs:?}");
    let runs = campaign(&lab, "-c 1.conf -i 3 --set faultSite=instruction --set faultModel=skip");
    assert!(runs.iter().all(|run| run["function"] == "work" && run["thread"] == 2), "{runs:?}");
    lab.carolfi("-c 2.conf -i 20 --set faultSite=register").exits(2).says("qemu-user stops only one thread");
}

#[test]
#[ignore = "needs qemu-user and gdb-multiarch; run by make test-all"]
fn under_qemu_no_wait_hit_or_later_fault_of_a_thread_is_lost_unseen() {
    let lab = aarch64_lab("-g -O0 -static", "reach/thread_lives.c", "lives");
    let init = "gdbExecName = gdb-multiarch\ngdbInitStrings = file lives; target remote socket";
    for mode in ["semaphore", "exit", "hits", "late"] {
        let start = format!("preExecScript = rm -f socket; qemu-aarch64 -g socket ./lives {mode} &");
        lab.write(&format!("{mode}.conf"), format!("[s]\n{start}\n{init}\n"));
    }
    let runs = campaign(&lab, "-c exit.conf -i 3 --set onlyVariables=kept --set initSignal=0.06 --set endSignal=0.1");
    assert!(runs.len() == 3 && runs.iter().all(|run| run["outcome"] == "sdc"), "{runs:?}");
    for (mode, keys, cause) in [
        ("semaphore", "--set initSignal=0.15 --set endSignal=0.25", "while the program sleeps or waits"),
        ("hits", "--set injectAt=place", "qemu-user stops only one thread"),
        ("late", "--set onlyVariables=kept --set faultCount=8", "qemu-user stops only one thread"),
    ] {
        lab.carolfi(&format!("-c {mode}.conf -i 20 --logs {mode} {keys}")).exits(2).says(cause);
    }
}

#[test]
#[ignore = "needs qemu-user and gdb-multiarch; run by make test-all"]
fn the_time_that_qemu_waits_for_gdb_is_none_of_the_programs() {
    let lab = aarch64_lab("-g -O0 -static", "oracle.c", "oracle");
    lab.write("link.py", fs::read(project("tests/programs/reach/slow_link.py")).unwrap());
    let start = "preExecScript = rm -f socket; qemu-aarch64 -g socket ./oracle 1000 /dev/stdout &";
    let init = "gdbExecName = gdb-multiarch\ngdbInitStrings = file oracle; target remote | python3 link.py";
    let checked = lab.write("a.conf", format!("[s]\n{start}\n{init}\n")).carolfi("check -c a.conf").exits(0).stdout;
    // The link holds the breakpoint at the program's end for longer than that.
    assert!(baseline_seconds(&checked) < 0.3, "{checked}");
}

#[test]
#[ignore = "needs qemu-user and gdb-multiarch; run by make test-all"]
fn qemu_started_by_gdb_gives_its_standard_output_and_its_own_registers() {
    let lab = aarch64_lab("-g -O0", "shapes.c", "shapes");
    let init = "file shapes; set sysroot /usr/aarch64-linux-gnu; shell rm -f socket; \
                shell qemu-aarch64 -L /usr/aarch64-linux-gnu -g socket ./shapes &; target remote socket";
    let keys = "gdbExecName = gdb-multiarch\nsignalCmd = killall -2 qemu-aarch64\ninjectAt = probe";
    lab.write("a.conf", format!("[s]\ngdbInitStrings = {init}\n{keys}\n"));
    for run in campaign(&lab, "-c a.conf -i 2 --set onlyVariables=größe") {
        assert!(saved_output(&lab, &run).contains(&format!("label {} ", number(&run, "after") as i64)), "{run}");
    }
    for run in campaign(&lab, "-c a.conf -i 6 --set faultSite=register") {
        assert!(run["register"].as_str().unwrap().starts_with(['x', 's']) && run["outcome"] != "failed", "{run}");
        assert_eq!(run["population_bits"], 32 * 64);
    }
    assert_eq!(processes_in(&lab), []);
}

#[test]
#[ignore = "needs half a minute; run by make test-all"]
fn both_engines_choose_alike_in_95_of_100_runs() {
    let rust = Lab::new();
    rust.build("rustc -g", "slices.rs");
    for (lab, runs, options) in [
        (lab_with("shapes.c"), 100, "-- ./shapes"),
        (lab_with("shapes.c"), 20, "--set bits=exponent -- ./shapes"),
        (lab_with("shapes.c"), 20, "--set faultSite=register -- ./shapes"),
        (lab_with("classes.cpp"), 20, "-- ./classes"),
        (rust, 10, "--set onlyFunctions=probe,slices::main --set skipVariables=maybe -- ./slices"),
    ] {
        let different = disagreements(&lab, &format!("-i {runs} --set injectAt=probe {options}"));
        eprintln!("{options}: {} of {runs} differ: {different:#?}", different.len());
        assert!(different.len() * 20 <= runs);
    }
}

#[test]
#[ignore = "needs half a minute; run by make test-all"]
fn timed_faults_give_the_same_outcomes_in_both_engines() {
    let lab = lab_with("oracle.c");
    // A leader draws its moments from a span twice as long, so few of its trials would end at the same draw.
    let keys = "--set shortcuts=off --set outputFile=out";
    let [native, gdb] = ["ptrace", "gdb"]
        .map(|engine| campaign(&lab, &format!("--engine {engine} -i 150 {keys} -- ./oracle 10000000 out")));
    assert!(gdb.len() == 150 && gdb.iter().all(|run| run["outcome"] != "failed"), "{gdb:?}");
    // With one seed, the same draw makes the same choice wherever the same frames are on the stack. Two rates of so
    // few runs would have to differ by far more.
    let pairs = Vec::from_iter(native.iter().zip(&gdb).filter(|(native, gdb)| native["draws"] == gdb["draws"]));
    assert_rate("the same draw", pairs.len(), 150, 0.5..=1.0);
    for (field, rate) in [("expression", 0.9), ("outcome", 0.85)] {
        let alike = pairs.iter().filter(|(native, gdb)| native[field] == gdb[field]).count();
        eprintln!("{field}: {alike} of {} alike", pairs.len());
        assert_rate(field, alike, pairs.len(), rate..=1.0);
    }
}

#[test]
#[ignore = "needs half a minute; run by make test-all"]
fn moments_are_uniform_in_a_short_run_on_a_busy_machine() {
    let lab = lab_with("oracle.c");
    let mut load = lab.command("sh");
    load.args(["-c", "while :; do :; done"]);
    let _load = carolfi::child::ProcessTree::spawn(load).unwrap();
    let keys = "--set outputFile=out --set onlyVariables=stamp --set onlyFunctions=work";
    let runs = campaign(&lab, &format!("--engine gdb -i 200 -j 2 {keys} -- ./oracle 20000000 out"));
    let fraction = |run| {
        let output = saved_output(&lab, run);
        output.lines().find_map(|line| line.strip_prefix("stamp ")).unwrap().parse::<f64>().unwrap() / 1000.0
    };
    assert_uniform(runs.iter().map(fraction), 0.1);
}

#[test]
#[ignore = "needs half a minute; run by make test-all"]
fn a_program_that_only_makes_calls_on_files_is_refused_and_the_remedies_work() {
    let lab = Lab::with("cc -g -static", "reach/looking.c");
    let options = "--engine gdb --set onlyVariables=kept";
    let refused = lab.carolfi(&format!("run -i 40 {options} --set initSignal=0.002 -- ./looking 2000 0"));
    refused.exits(2).says("over 2,500 calls on files a second").says("nearly every stop comes in a call on a file");
    for remedy in ["injectAt=main -- ./looking 2000 0", "sharedFiles=/ -- ./looking 100000 0"] {
        let runs = campaign(&lab, &format!("-i 2 {options} --set {remedy}"));
        assert!(runs.iter().all(|run| run["outcome"] != "failed"), "{runs:?}");
    }
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn carol_fis_quicksort_configuration_runs() {
    let lab = Lab::new();
    let folder = lab.path("quicksort").display().to_string();
    Ran::of(lab.command("make").arg("-C").arg(project("sample-code/quicksort")).arg(format!("DIR={folder}"))).exits(0);
    let original = fs::read_to_string(project("tests/fixtures/legacy/quicksort.conf")).unwrap();
    lab.write("a.conf", original.replace("/tmp/quicksort", &folder));
    // A corrupted run that hangs would otherwise take 20 s.
    let runs = campaign(&lab, "-c a.conf --engine gdb -i 1 --set maxWaitTime=2");
    assert_eq!(runs.len(), 5);
    assert!(runs.iter().all(|run| run["engine"] == "gdb" && run["outcome"] != "failed"), "{runs:?}");
}

#[test]
#[ignore = "needs a second; run by make test-all"]
fn a_target_out_of_our_reach_runs_alone_on_the_wall_clock() {
    let lab = lab_with("oracle.c");
    // As with ssh, the server is no descendant of GDB's: it is ours, at the far end of two named pipes.
    Ran::of(lab.command("mkfifo").args(["to", "from"])).exits(0);
    lab.script("board", "while :; do gdbserver --once --multi - <to >from 2>/dev/null; done");
    let _board = carolfi::child::ProcessTree::spawn(lab.command("./board")).unwrap();
    lab.write("link", "cat <from & exec cat >to");
    let init = "file oracle; set sysroot /; target extended-remote | sh link; set remote exec-file ./oracle; \
                set args 40000000 far";
    lab.write("a.conf", format!("[s]\ngdbInitStrings = {init}\nonlyFunctions = work\nposExecScript = mv far out\n"));
    lab.carolfi("check -c a.conf").exits(2).says("standard output does not come here");
    lab.carolfi("check -c a.conf --set outputFile=out").exits(2).says("set sharedFiles = ");
    lab.write("a.conf", lab.read("a.conf") + "sharedFiles = far\n");
    lab.carolfi("check -c a.conf --set outputFile=out").exits(0).says("wall clock").says("one target");
    for (variable, outcome) in [("kept", "sdc"), ("sleeper", "hang")] {
        let runs = campaign(&lab, &format!("-c a.conf -i 2 --set outputFile=out --set onlyVariables={variable}"));
        assert!(runs.iter().all(|run| run["outcome"] == outcome), "{runs:?}");
    }
}

#[test]
#[ignore = "needs qemu-user and gdb-multiarch; run by make test-all"]
fn signal_cmd_stops_a_target_that_ignores_gdbs_interrupt() {
    let lab = aarch64_lab("-g -O0 -static", "oracle.c", "oracle");
    let mut board = lab.command("sh");
    board.args([
        "-c",
        "while :; do rm -f socket; qemu-aarch64 -g socket ./oracle 30000000 out & echo $! >id; wait; done",
    ]);
    let _board = carolfi::child::ProcessTree::spawn(board).unwrap();
    // The pause lets the last emulator go before its socket is tried again.
    let keys = "gdbExecName = gdb-multiarch\noutputFile = out\nsharedFiles = out, id\nonlyVariables = kept\n\
                preExecScript = sleep 0.2";
    lab.write("a.conf", format!("[s]\ngdbInitStrings = file oracle; target remote socket\n{keys}\n"));
    lab.carolfi("check -c a.conf").exits(2).says("set signalCmd");
    for run in campaign(&lab, "-c a.conf -i 2 --set onlyFunctions=work --set 'signalCmd=kill -INT $(cat id)'") {
        assert_eq!(run["outcome"], "sdc", "{run}");
    }
}

#[test]
#[ignore = "needs root; run by make test-all"]
fn runs_stay_inside_a_chroot() {
    let lab = lab_with("oracle.c");
    // Only inside the chroot does /srv hold the program.
    let enter = "mkdir jail && mount --rbind / jail && mount --bind . jail/srv && exec chroot jail env -C /srv \"$@\"";
    let run = "run --engine gdb -i 4 -j 2 --set onlyVariables=unused -- ./oracle 20000000 /dev/stdout";
    Ran::of(lab.command("unshare").args(["-m", "sh", "-c", enter, "sh", CAROLFI]).args(run.split(' ')))
        .exits(0)
        .says("2 at a time");
    assert_eq!(lab.runs("logs").iter().filter(|run| run["outcome"] == "masked").count(), 4);
}
