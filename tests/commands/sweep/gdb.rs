//! The GDB engine on instructions, several faults and sweeps.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{
    Lab, Ran,
    chance::assert_rate,
    gdb::{campaign, saved_output},
    project,
};

const SKIPS: &str = "--set faultSite=instruction --set faultModel=skip";
const GATE: &str = "--set onlyFunctions=gate --set successPattern=open";
const AS_NATIVE: [&str; 9] =
    ["hit", "instruction", "instruction_at", "address", "before", "after", "function", "outcome", "success"];

/// The records of a sweep in a logs folder of its own, in order. It must exit with 1 if any is a success.
#[track_caller]
fn sweep(lab: &Lab, arguments: &str) -> Vec<Value> {
    let logs = (0..).map(|number| format!("logs{number}")).find(|name| !lab.path(name).exists()).unwrap();
    let mut command = lab.carolfi_command(&format!("sweep --logs {logs} {arguments}"));
    // The engines begin their stacks at different depths, and a skip may take half of a pointer into the stack for an
    // index. With so much above the stack, that index leaves the program in both.
    let ran = Ran::of(command.env("PADDING", "x".repeat(1 << 16)));
    assert!(matches!(ran.code, Some(0 | 1)), "{}", ran.stderr);
    let mut runs = lab.runs(&logs);
    runs.sort_by_key(|run| run["iteration"].as_u64());
    assert!(runs.iter().all(|run| run["outcome"] != "failed"), "{runs:?}");
    assert_eq!(ran.code, Some(i32::from(!successes(&runs).is_empty())));
    runs
}

/// By their hits.
fn successes(runs: &[Value]) -> Vec<u64> {
    runs.iter().filter(|run| run["success"] == true).map(|run| run["hit"].as_u64().unwrap()).collect()
}

#[track_caller]
fn assert_alike(native: &[Value], gdb: &[Value], fields: &[&str]) {
    assert_eq!(native.len(), gdb.len());
    let places = |run: &Value| {
        let faults = run["faults"].as_array().into_iter().flatten();
        Vec::from_iter(faults.map(|fault| (fault["hit"].clone(), fault["instruction_at"].clone())))
    };
    for (native, gdb) in native.iter().zip(gdb) {
        assert_eq!(gdb["engine"], "gdb");
        assert!(fields.iter().all(|field| native[field] == gdb[field]), "{native}\n{gdb}");
        assert_eq!(places(native), places(gdb));
    }
}

/// Gives GDB's records.
#[track_caller]
fn sweep_as_native(lab: &Lab, arguments: &str) -> Vec<Value> {
    let [native, gdb] = ["ptrace", "gdb"].map(|engine| sweep(lab, &format!("--engine {engine} {arguments}")));
    assert_alike(&native, &gdb, &AS_NATIVE);
    gdb
}

fn gate() -> Lab {
    Lab::with("cc -g", "gdb_sweeps/gate.c")
}

fn counter() -> Lab {
    Lab::with("cc -g", "gdb_sweeps/counter.c")
}

#[test]
fn a_sweep_of_skips_makes_one_run_for_each_executed_instruction() {
    let runs = sweep_as_native(&gate(), &format!("{SKIPS} {GATE} -- ./gate"));
    assert_eq!((runs.len(), successes(&runs)), (17, vec![15, 16]));
    assert_eq!(runs[14]["instruction"], "xor r8d, r8d");
    assert_eq!(runs[16]["outcome"], "crash");
}

#[test]
fn the_plain_pin_check_falls_to_a_skip_and_the_hardened_does_not() {
    for (flags, falls) in [("-O0", true), ("-O2 -DHARDENED", false)] {
        let lab = Lab::with(&format!("cc -g {flags}"), project("sample-code/pin/pin.c").to_str().unwrap());
        let keys = "--set onlyFunctions=check_pin --set successPattern=granted";
        let runs = sweep_as_native(&lab, &format!("{SKIPS} {keys} -- ./pin 0000"));
        assert_eq!(!successes(&runs).is_empty(), falls);
    }
}

#[test]
fn a_sweep_follows_exceptions_long_jumps_handlers_and_inlined_calls() {
    let lab = Lab::with("c++ -g -O2", "gdb_sweeps/ways_in.cpp");
    let keys = "--set faultSite=instruction --set faultModel=branch --set onlyFunctions=swept,inlined";
    let runs = sweep_as_native(&lab, &format!("{keys} -- ./ways_in"));
    assert_eq!(runs.iter().filter(|run| run["function"] == "inlined").count(), 3);
}

#[test]
fn pairs_are_those_of_the_run_that_has_the_first_fault() {
    let keys = "--set faultCount=2 --set onlyInstructions=jg,call,xor";
    let runs = sweep_as_native(&gate(), &format!("{SKIPS} {GATE} {keys} -- ./gate"));
    // A skipped `jg` leaves the loop, so each of the three is paired with `call` and `xor`; and `call` with `xor`.
    assert_eq!((runs.len(), successes(&runs)), (7, vec![3, 5, 7, 12]));
}

#[test]
fn branches_encodings_and_registers_are_swept_as_by_the_native_engine() {
    let lab = gate();
    let site = "--set faultSite=instruction";
    let branches = sweep_as_native(&lab, &format!("{site} --set faultModel=branch {GATE} -- ./gate"));
    assert_eq!((branches.len(), successes(&branches)), (4, vec![14]));
    // One flip makes `xor r8d, r8d` another operation, or no instruction at all.
    let flips = sweep_as_native(&lab, &format!("{site} --set onlyInstructions=xor --set bits=8-15 {GATE} -- ./gate"));
    assert!(flips.len() == 8 && !successes(&flips).is_empty(), "{flips:?}");
    let keys = "--set faultSite=register --set onlyRegisters=r8 --set bits=1";
    let registers = sweep_as_native(&lab, &format!("{keys} {GATE} -- ./gate"));
    assert_eq!((registers.len(), successes(&registers)), (17, vec![16]));
}

#[test]
fn variables_are_swept_as_by_the_native_engine() {
    let lab = Lab::with("cc -g -pthread", "gdb_sweeps/shared.c");
    let keys = "--set faultSite=variable --set onlyFunctions=alone --set onlyVariables=number --set bits=1";
    let arguments = format!("{keys} --set successPattern=^43$ -- ./shared thread");
    let [native, gdb] = ["ptrace", "gdb"].map(|engine| sweep(&lab, &format!("--engine {engine} {arguments}")));
    assert_alike(&native, &gdb, &["hit", "instruction_at", "expression", "bits", "outcome", "success"]);
    assert_eq!(successes(&gdb).len(), 1);
}

#[test]
fn a_sweep_goes_through_gdbserver_and_into_a_library() {
    let lab = Lab::new();
    let source = project("tests/programs/gdb_sweeps/gate.c");
    lab.write("main.c", "int real_main(void); int main(void) { return real_main(); }");
    let library = ["-g", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-Dmain=real_main", "-o", "libgate.so"];
    Ran::of(lab.command("cc").arg(source).args(library)).exits(0);
    Ran::of(lab.command("cc").args(["-g", "main.c", "-L.", "-lgate", "-Wl,-rpath,$ORIGIN", "-o", "gate"])).exits(0);
    let init = "file ./gate; target extended-remote | gdbserver --multi -; set remote exec-file ./gate";
    lab.write("a.conf", format!("[s]\ngdbInitStrings = {init}\n"));
    let runs = sweep(&lab, &format!("-c a.conf {SKIPS} {GATE}"));
    assert_eq!((runs.len(), successes(&runs)), (17, vec![15, 16]));
    let place = runs[14]["instruction_at"].as_str().unwrap();
    let runs = campaign(&lab, &format!("-c a.conf -i 1 {SKIPS} --set injectAt={place}"));
    assert_eq!((&runs[0]["instruction"], &runs[0]["outcome"]), (&"xor r8d, r8d".into(), &"sdc".into()));
}

#[test]
fn code_that_another_thread_or_a_child_runs_is_not_swept() {
    let lab = Lab::with("cc -g -pthread", "gdb_sweeps/shared.c");
    for (other, cause) in
        [("thread", "several threads run"), ("child", "a child process runs"), ("program", "starts another one")]
    {
        let arguments = format!("sweep --engine gdb --logs {other} {SKIPS} --set onlyFunctions=twice");
        lab.carolfi(&format!("{arguments} -- ./shared {other}")).exits(2).says(cause);
    }
}

#[test]
fn an_offset_or_an_address_is_one_instruction_of_a_pie() {
    let lab = counter();
    let symbols = Ran::of(lab.command("nm").arg("counter")).exits(0).stdout;
    let start = symbols.lines().find_map(|line| line.strip_suffix(" T count")).unwrap();
    let start = u64::from_str_radix(start, 16).unwrap();
    let options = format!("--engine gdb -i 1 {SKIPS}");
    let runs = campaign(&lab, &format!("{options} --set injectAt=*{:#x} -- ./counter 9", start + 2));
    assert_eq!((&runs[0]["instruction"], &runs[0]["instruction_at"]), (&"add rax, 1".into(), &"count+0x2".into()));
    assert_eq!(saved_output(&lab, &runs[0]), "8\n");
    for (place, remedy) in [("count+3", "write count+0x2"), ("count+4000", "lower the offset"), ("*0x1", "objdump -d")]
    {
        lab.carolfi(&format!("run {options} --set injectAt={place} -- ./counter 9")).exits(2).says(remedy);
    }
}

#[test]
fn a_damaged_instruction_runs_once_or_for_good() {
    let at = "--engine gdb -i 1 --set faultSite=instruction --set injectAt=count+2 --set injectHit=4";
    // Those bits make the constant 7.
    let burst = "--set faultModel=burst:2 --set bits=25-26";
    for (keys, sum) in [
        (burst.to_owned(), "15\n"),
        (format!("{burst} --set faultDuration=permanent"), "45\n"),
        ("--set faultModel=skip:2 --set faultDuration=permanent".to_owned(), "3\n"),
    ] {
        let lab = counter();
        let runs = campaign(&lab, &format!("{at} {keys} -- ./counter 9"));
        assert_eq!(saved_output(&lab, &runs[0]), sum, "{keys}");
    }
}

#[test]
fn each_of_several_faults_falls_on_its_own_hit() {
    let lab = counter();
    let arguments = format!("-i 4 {SKIPS} --set faultCount=3 --set injectAt=count+2 -- ./counter 200");
    let [gdb, native] = ["gdb", "ptrace"].map(|engine| campaign(&lab, &format!("--engine {engine} {arguments}")));
    assert_alike(&native, &gdb, &AS_NATIVE);
    for run in &gdb {
        let faults = run["faults"].as_array().unwrap();
        let hits = BTreeSet::from_iter(faults.iter().map(|fault| fault["hit"].as_u64()));
        assert_eq!((faults.len(), saved_output(&lab, run)), (3, format!("{}\n", 200 - hits.len())));
    }
}

#[test]
fn timed_faults_keep_to_the_chosen_instructions() {
    let lab = counter();
    let keys = "--set onlyFunctions=count --set onlyInstructions=add --set faultCount=2 --set endSignal=0.02";
    for run in campaign(&lab, &format!("--engine gdb -i 2 {SKIPS} {keys} -- ./counter 200000000")) {
        let faults = run["faults"].as_array().unwrap();
        assert!(faults.iter().all(|fault| fault["instruction"] == "add rax, 1"), "{run}");
        assert_eq!(saved_output(&lab, &run), format!("{}\n", 200_000_000 - faults.len()));
    }
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn timed_stops_are_scattered_over_a_loop() {
    let lab = counter();
    let runs = campaign(&lab, &format!("--engine gdb -i 160 {SKIPS} --set onlyFunctions=count -- ./counter 30000000"));
    for mnemonic in ["add", "imul", "dec", "jg"] {
        let is_it = |run: &&Value| run["instruction"].as_str().is_some_and(|text| text.starts_with(mnemonic));
        assert_rate(mnemonic, runs.iter().filter(is_it).count(), runs.len(), 0.24..=0.26);
    }
}

#[test]
fn what_gdb_cannot_do_is_refused_before_the_first_run() {
    let lab = counter();
    for (keys, remedy) in [
        ("--set faultModel=stuck1", "needs the ptrace engine"),
        ("--set faultSite=operand", "needs the ptrace engine"),
        ("--set faultSite=instruction --set faultDuration=0.1", "set it to permanent"),
        ("--set faultSite=instruction --set injectAt=count --set onlyInstructions=imull", "imull"),
    ] {
        lab.carolfi(&format!("run --engine gdb -i 1 {keys} -- ./counter 9")).exits(2).says(remedy);
    }
    // The program's output goes where the server's does.
    let init = "file counter; set sysroot /; target remote | sh -c 'gdbserver - ./counter 9 2>/dev/null'";
    lab.write("a.conf", format!("[s]\ngdbInitStrings = {init}\ncompare = none\nsuccessPattern = 8\n"));
    let refused = lab.carolfi(&format!("sweep -c a.conf {SKIPS} --set onlyFunctions=count"));
    refused.exits(2).says("successPattern would never match");
}

/// With `a.conf`, which runs `gate` under qemu-user.
fn gate_under_qemu(architecture: &str, triple: &str, flags: &str) -> Lab {
    let lab = Lab::with(&format!("{triple}-gcc -g {flags}"), "gdb_sweeps/gate.c");
    let start = format!("preExecScript = rm -f socket; qemu-{architecture} -L /usr/{triple} -g socket ./gate &");
    let init = format!("gdbInitStrings = file gate; set sysroot /usr/{triple}; target remote socket");
    lab.write("a.conf", format!("[s]\ngdbExecName = gdb-multiarch\n{start}\n{init}\n"));
    lab
}

#[test]
#[ignore = "needs qemu-user and gdb-multiarch; run by make test-all"]
fn a_sweep_under_qemu_finds_the_known_successes() {
    for flags in ["-static", "-pie"] {
        let lab = gate_under_qemu("aarch64", "aarch64-linux-gnu", flags);
        let runs = sweep(&lab, &format!("-c a.conf {SKIPS} {GATE}"));
        assert_eq!((runs.len(), successes(&runs)), (17, vec![15, 16]));
        assert_eq!(
            (&runs[14]["instruction"], &runs[14]["instruction_at"]),
            (&"mov w9, #0x0".into(), &"gate+0x28".into())
        );
        assert!(runs[10]["instruction"].as_str().unwrap().ends_with(" <helper>"), "{}", runs[10]);
        let branches = sweep(&lab, &format!("-c a.conf --set faultSite=instruction --set faultModel=branch {GATE}"));
        assert_eq!((branches.len(), successes(&branches)), (4, vec![14]));
    }
}

#[test]
#[ignore = "needs qemu-user and gdb-multiarch; run by make test-all"]
fn pairs_places_and_mnemonics_work_under_qemu() {
    let lab = gate_under_qemu("aarch64", "aarch64-linux-gnu", "-pie");
    let pairs = sweep(&lab, &format!("-c a.conf {SKIPS} {GATE} --set faultCount=2 --set onlyInstructions=b.gt,bl,ret"));
    assert_eq!(pairs.len(), 7);
    let runs = campaign(&lab, &format!("-c a.conf -i 1 {SKIPS} --set injectAt=gate+0x28"));
    assert_eq!(runs[0]["outcome"], "sdc");
    lab.carolfi(&format!("run -c a.conf -i 1 {SKIPS} --set injectAt=gate+0x29")).exits(2).says("write gate+0x28");
    let misspelt = lab.carolfi(&format!("sweep -c a.conf {SKIPS} {GATE} --set onlyInstructions=bl,jg"));
    misspelt.exits(2).says("jg");
    // From 8.1 on, qemu lets GDB write code. Then bit 5 makes `mov w9, 0` load 1.
    let flip = "--set faultSite=instruction --set bits=5 --set injectAt=gate+0x28 --logs flip";
    let ran = lab.carolfi(&format!("run -c a.conf -i 1 {flip}"));
    match ran.code {
        Some(0) => assert_eq!(lab.runs("flip")[0]["outcome"], "sdc"),
        _ => drop(ran.exits(2).says("use faultModel = skip or branch")),
    }
}

#[test]
#[ignore = "needs qemu-user, gdb-multiarch and gcc-arm-linux-gnueabihf; run by make test-all"]
fn thumb_code_is_swept_through_its_it_blocks_and_a32_code_is_refused() {
    let lab = gate_under_qemu("arm", "arm-linux-gnueabihf", "-mthumb -static");
    let runs = sweep(&lab, &format!("-c a.conf {SKIPS} {GATE}"));
    assert_eq!((runs.len(), successes(&runs)), (17, vec![9, 15, 16]));
    assert_eq!((&runs[0]["instruction_at"], &runs[8]["instruction"]), (&"gate+0x0".into(), &"ite ne".into()));
    let branches = sweep(&lab, &format!("-c a.conf --set faultSite=instruction --set faultModel=branch {GATE}"));
    assert_eq!((branches.len(), successes(&branches)), (2, vec![14]));
    let in_block = runs[10]["instruction_at"].as_str().unwrap();
    lab.carolfi(&format!("run -c a.conf -i 1 --set injectAt={in_block}")).exits(2).says("lies in an IT block");
    // Only the second call's condition holds.
    lab.build("arm-linux-gnueabihf-gcc -g -O2 -mthumb -static", "gdb_sweeps/conditional.c");
    lab.write("b.conf", lab.read("a.conf").replace("gate", "conditional"));
    let inlined = sweep(&lab, &format!("-c b.conf {SKIPS} --set onlyFunctions=drop"));
    assert_eq!(Vec::from_iter(inlined.iter().map(|run| &run["outcome"])), ["masked", "sdc"]);
    lab.write("a32.c", "int main(void) { return 0; }");
    Ran::of(lab.command("arm-linux-gnueabihf-gcc").args(["-g", "-marm", "-static", "a32.c", "-o", "gate"])).exits(0);
    for command in ["sweep --logs swept", "run -i 1 --logs timed"] {
        lab.carolfi(&format!("{command} -c a.conf {SKIPS} --set compare=none")).exits(2).says("build it with -mthumb");
    }
}
