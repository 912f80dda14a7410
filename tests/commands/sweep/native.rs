//! Sweeps with the native engine, on programs whose answers are known.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use crate::support::{Lab, Ran, assert_checkpoints, project};

const GATE: &str = "onlyFunctions=gate successPattern=^open";

/// In a new `logs`, with these keys, split at spaces.
pub fn sweep(lab: &Lab, keys: &str, command: &str) -> Ran {
    let _ = fs::remove_dir_all(lab.path("logs"));
    lab.carolfi(&format!("sweep -j 2 {} -- {command}", as_options(keys)))
}

fn as_options(keys: &str) -> String {
    keys.split_whitespace().map(|key| format!("--set '{key}' ")).collect()
}

/// For each run, the hits of its faults and whether it was a success.
pub fn listed(lab: &Lab) -> Vec<(Vec<u64>, bool)> {
    let hits = |run: &Value| run["faults"].as_array().unwrap().iter().map(|it| it["hit"].as_u64().unwrap()).collect();
    let mut runs = Vec::from_iter(lab.runs("logs").iter().map(|run| (hits(run), run["success"].as_bool().unwrap())));
    runs.sort();
    runs
}

fn successes(lab: &Lab) -> Vec<String> {
    let runs = lab.runs("logs");
    let successes = runs.iter().filter(|run| run["success"] == true);
    let described = successes.map(|run| format!("{} {}", run["instruction_at"], run["instruction"]).replace('"', ""));
    Vec::from_iter(BTreeSet::from_iter(described))
}

/// Interprets `gate`, skipping `length` instructions at each of these hits. Gives its hits, and whether it opens.
fn interpret(skips: &[u64], length: usize) -> (u64, bool) {
    let (mut pc, mut hits, mut eax, mut ecx, mut is_zero) = (0, 0, 1, 1, true);
    while pc < 8 {
        hits += 1;
        pc += 1;
        match pc - 1 {
            _ if skips.contains(&hits) => pc += length - 1,
            0 => (eax, is_zero) = (0, true),
            1 => ecx = 3,
            2 => (ecx, is_zero) = (ecx - 1, ecx == 1),
            3 if !is_zero => pc = 2,
            4 => is_zero = false,
            5 if !is_zero => pc = 7,
            6 => eax = 1,
            7 => return (hits, eax == 1),
            _ => {}
        }
    }
    (hits, false)
}

#[test]
fn each_executed_instruction_is_skipped_once_and_the_known_successes_are_found() {
    let lab = Lab::with("cc -g", "instructions/gate.s");
    for shortcuts in ["on", "off"] {
        sweep(&lab, &format!("{GATE} shortcuts={shortcuts}"), "./gate").exits(1).says("11 runs");
        assert_eq!(listed(&lab), Vec::from_iter((1..=11).map(|hit| (vec![hit], interpret(&[hit], 1).1))));
        let found = successes(&lab);
        assert_eq!(found[..2], ["gate+0x0 xor eax, eax", "gate+0xb cmp edi, 0x2a"]);
        assert!(found.len() == 3 && found[2].starts_with("gate+0xe jne 0x"), "{found:?}");
    }
    sweep(&lab, &format!("{GATE} faultModel=skip:2 skipInstructions=ret"), "./gate").exits(1);
    assert_eq!(listed(&lab), Vec::from_iter((1..=10).map(|hit| (vec![hit], interpret(&[hit], 2).1))));
}

#[test]
fn a_second_fault_falls_on_what_runs_after_the_first() {
    let lab = Lab::with("cc -g", "instructions/gate.s");
    let pairs =
        (1..=11).flat_map(|first| (first + 1..=interpret(&[first], 1).0).map(move |second| vec![first, second]));
    let expected = Vec::from_iter(pairs.map(|pair| (pair.clone(), interpret(&pair, 1).1)));
    for shortcuts in ["on", "off"] {
        let keys = format!("{GATE} faultCount=2 shortcuts={shortcuts}");
        sweep(&lab, &keys, "./gate").exits(1).says(&format!("{} runs", expected.len()));
        assert_eq!(listed(&lab), expected);
    }
    let runs = lab.runs("logs");
    let success = runs.iter().find(|run| run["success"] == true).unwrap();
    lab.carolfi(&format!("replay {}", success["id"])).exits(0).says("and a success, as recorded");
}

#[test]
fn a_pair_is_the_same_whether_its_second_fault_is_reached_by_steps_or_by_a_breakpoint() {
    let lab = Lab::with("cc -g", "instructions/gate.s");
    let records = |shortcuts| {
        let keys = format!("{GATE} faultCount=2 faultSite=register onlyRegisters=eflags bits=6 shortcuts={shortcuts}");
        sweep(&lab, &keys, "./gate").exits(1);
        let mut runs = lab.runs("logs");
        runs.sort_by_key(|run| run["iteration"].as_u64());
        let fields = |run: &Value| ["hit", "instruction_at", "before"].map(|field| run["faults"][1][field].clone());
        Vec::from_iter(runs.iter().map(|run| (fields(run), run["outcome"].clone())))
    };
    assert_eq!(records("on"), records("off"));
}

#[test]
fn a_second_fault_is_reached_past_a_spawn_an_exec_or_a_signal() {
    let lab = Lab::with("cc -g -pthread", "instructions/stages.c");
    for between in ["fork", "thread", "exec", "signal"] {
        let keys = "onlyFunctions=check onlyInstructions=xor faultCount=2 successPattern=granted";
        sweep(&lab, keys, &format!("./stages {between}")).exits(1);
        assert_eq!(listed(&lab), [(vec![2, 5], true)], "{between}");
    }
}

#[test]
fn a_second_fault_behind_a_damaged_repeat_falls_on_the_programs_own_code() {
    let lab = Lab::with("cc -g -pthread", "instructions/stages.c");
    sweep(&lab, "onlyFunctions=copy faultSite=instruction bits=8 faultCount=2", "./stages copy").exits(0);
    let runs = lab.runs("logs");
    assert!(runs.len() == 1 && runs[0]["faults"][1]["instruction"] == "mov eax, 5", "{runs:?}");
}

#[test]
fn each_round_of_a_loop_to_itself_is_swept() {
    let lab = Lab::with("cc -g -pthread", "instructions/stages.c");
    let keys = "onlyFunctions=rounds onlyInstructions=loop";
    sweep(&lab, keys, "./stages rounds").exits(0).says("6 runs");
    // A skip ends the loop, and leaves the count of its round.
    sweep(&lab, &format!("{keys} faultCount=2 successPattern=^21$"), "./stages rounds").exits(1);
    let mut pairs = listed(&lab);
    assert_eq!(pairs.len(), 9);
    pairs.retain(|(_, is_success)| *is_success);
    assert_eq!(pairs, [(vec![5, 13], true)]);
}

#[test]
fn a_status_below_a_script_counts_for_each_faulty_process_that_lacks_it_undisturbed() {
    let lab = Lab::with("cc -g -pthread", "instructions/stages.c");
    let keys = "onlyFunctions=check onlyInstructions=mov,xor successExitCode=0";
    sweep(&lab, keys, "./stages worker").exits(1);
    assert_eq!(listed(&lab), [(vec![1], false), (vec![2], true)]);
    // The first always exits with 0.
    let script = "sh -c './stages nothing; ./stages status; exit 7'";
    sweep(&lab, &format!("{keys} faultCount=2"), script).exits(1);
    let mut pairs = listed(&lab);
    assert_eq!(pairs.len(), 6);
    pairs.retain(|(_, is_success)| *is_success);
    assert_eq!(pairs, [(vec![1, 5], true), (vec![2, 5], true)]);
    let runs = lab.runs("logs");
    let failure = runs.iter().find(|run| run["success"] == false).unwrap();
    lab.carolfi(&format!("replay {}", failure["id"])).exits(0);
}

#[test]
fn a_slow_second_stage_is_no_loop_in_the_check_whose_addresses_it_has() {
    let lab = Lab::new();
    let source = project("tests/programs/instructions/chain.c");
    for (name, flag) in [("first", "-DFIRST"), ("second", "-DSECOND")] {
        Ran::of(lab.command("cc").args([flag, "-Wl,--section-start=.stage=0x100000", "-o", name]).arg(&source))
            .exits(0);
    }
    sweep(&lab, "onlyFunctions=check onlyInstructions=xor successPattern=granted", "./first").exits(1);
}

#[test]
fn each_model_and_site_has_its_known_number_of_faults() {
    let lab = Lab::with("cc -g", "instructions/gate.s");
    let opens = |hit| (vec![hit], true);
    for (keys, runs, expected) in [
        ("faultModel=branch", 4, vec![opens(10)]),
        // 83 ff 2a compares with 42, and only a burst of three could leave 0.
        ("faultSite=instruction onlyInstructions=cmp bits=16-23", 8, vec![]),
        ("faultSite=instruction onlyInstructions=cmp bits=16-23 faultModel=zero", 1, vec![opens(9)]),
        ("faultSite=instruction onlyInstructions=cmp bits=16-23 faultModel=double", 28, vec![]),
        // eax holds 0 from the second instruction on.
        ("faultSite=register onlyRegisters=rax bits=0-1", 22, Vec::from_iter((2..=11).map(opens))),
        ("faultSite=operand onlyInstructions=xor onlyRegisters=eax bits=0-3 faultModel=burst:2", 3, vec![]),
    ] {
        sweep(&lab, &format!("{GATE} {keys}"), "./gate").exits(i32::from(!expected.is_empty()));
        let mut all = listed(&lab);
        assert_eq!(all.len(), runs, "{keys}");
        all.retain(|(_, is_success)| *is_success);
        assert_eq!(all, expected, "{keys}");
    }
}

#[test]
fn a_repeat_a_system_call_and_a_call_are_one_instruction_each() {
    let lab = Lab::with("cc", "instructions/gate.s");
    // A trap in its table would change the output.
    sweep(&lab, "onlyFunctions=errands onlyInstructions=stosb,syscall,call", "./gate")
        .exits(0)
        .says("3 runs")
        .says("9 executed instructions")
        .says("leads to helper, which onlyFunctions leaves out");
    assert!(lab.runs("logs").iter().all(|run| run["outcome"] == "masked"));
    sweep(&lab, "onlyFunctions=errands,helper faultCount=2 onlyInstructions=stosb,syscall,call", "./gate").exits(0);
    assert_eq!(lab.runs("logs").len(), 3);
}

#[test]
fn the_hardened_pin_check_falls_only_to_two_skips() {
    let lab = Lab::new();
    let source = project("sample-code/pin/pin.c");
    for (name, flag) in [("plain", "-O0"), ("hardened", "-DHARDENED")] {
        Ran::of(lab.command("cc").args(["-g", flag, "-o", name]).arg(&source)).exits(0);
    }
    let keys = "onlyFunctions=check_pin successPattern=granted detectExitCode=3";
    sweep(&lab, keys, "./plain 0000").exits(1);
    sweep(&lab, keys, "./hardened 0000").exits(0);
    assert!(listed(&lab).len() > 100 && successes(&lab).is_empty());
    sweep(&lab, &format!("{keys} faultCount=2 onlyInstructions=j*,call"), "./hardened 0000").exits(1);
    sweep(&lab, keys, "./plain 7319").exits(2).says("a success already");
}

#[test]
fn a_value_in_three_copies_falls_only_to_pairs_in_the_same_bit() {
    let lab = Lab::with("cc -g", "instructions/voted.c");
    let keys = "faultSite=variable onlyVariables=copies onlyFunctions=idle bits=0-1";
    sweep(&lab, keys, "./voted").exits(0);
    let singles = lab.runs("logs");
    assert!(singles.len().is_multiple_of(6) && singles.iter().all(|run| run["outcome"] == "masked"));
    sweep(&lab, &format!("{keys} faultCount=2"), "./voted").exits(0);
    let (pairs, instructions) = (lab.runs("logs"), singles.len() / 6);
    assert_eq!(pairs.len(), 36 * instructions * (instructions - 1) / 2);
    for run in pairs {
        let (first, second) = (&run["faults"][0], &run["faults"][1]);
        let outvotes = first["bits"] == second["bits"] && first["expression"] != second["expression"];
        assert_eq!(run["outcome"], if outvotes { "sdc" } else { "masked" }, "{run}");
    }
}

#[test]
fn shards_and_resumes_make_each_run_once() {
    let lab = Lab::with("cc -g", "instructions/gate.s");
    let command = |options: &str| format!("sweep {options} {} -- ./gate", as_options(GATE));
    lab.carolfi(&command("--shard 1/2")).exits(1).says("this shard makes 6");
    lab.carolfi(&command("--shard 2/2")).exits(1);
    let whole = listed(&lab);
    assert_eq!(whole.len(), 11);
    assert_eq!(BTreeSet::from_iter(lab.runs("logs").iter().map(|run| run["campaign"].to_string())).len(), 1);

    sweep(&lab, GATE, "./gate").exits(1);
    let files = walkdir::WalkDir::new(lab.path("logs/_records")).into_iter().map(|entry| entry.unwrap().into_path());
    let records = files
        .into_iter()
        .find(|path| path.extension().is_some_and(|it| it == "jsonl") && path.metadata().unwrap().len() > 2000);
    let records = records.unwrap();
    let kept: String = fs::read_to_string(&records).unwrap().split_inclusive('\n').take(4).collect();
    fs::write(&records, kept).unwrap();
    let header = records.with_file_name("header.json");
    fs::write(&header, fs::read_to_string(&header).unwrap().replace("\"counted_until\": 11", "\"counted_until\": 0"))
        .unwrap();
    lab.carolfi("run --resume").exits(2).says("no campaign to resume");
    lab.carolfi("sweep --resume").exits(1).says("resuming with 4 of 11 runs");
    assert_eq!(listed(&lab), whole);
}

#[test]
fn a_long_way_to_the_function_is_gone_once_for_each_job() {
    let lab = Lab::with("cc -g -pthread", "instructions/late.c");
    for wait in ["sleep", "clock"] {
        sweep(&lab, "onlyFunctions=check successExitCode=7 faultModel=skip,single faultSite=instruction onlyInstructions=cmp,sete", &format!("./late {wait}")).exits(1);
        let runs = lab.runs("logs");
        assert_checkpoints(&runs);
        assert!(runs.iter().all(|run| run["success"] == (run["exit_code"] == 7)));
    }
}

#[test]
fn what_cannot_be_swept_is_refused() {
    let lab = Lab::with("cc -g -pthread", "instructions/late.c");
    for (keys, argument, message) in [
        ("onlyFunctions=check", "threads", "run the chosen functions, in an order"),
        ("onlyFunctions=in_thread", "none", "executes no instruction of the functions to sweep"),
        ("onlyFunctions=now", "clock", "so no list of them holds"),
        ("onlyFunctions=check faultModel=branch", "none", "can take a fault"),
        ("onlyFunctions=check onlyInstructions=imull", "none", "the nearest is `imul`"),
        ("faultModel=random", "none", "too many values to sweep"),
        ("faultSite=memory", "none", "too many bits to sweep"),
        ("faultCount=3", "none", "single faults or pairs"),
        ("injectAt=check", "none", "no effect in a sweep"),
    ] {
        sweep(&lab, &format!("successExitCode=7 {keys}"), &format!("./late {argument}")).exits(2).says(message);
    }
    let timed = "run -i 5 --set faultModel=skip --set successExitCode=7 --set onlyFunctions=in_thread -- ./late sleep";
    lab.carolfi(timed).exits(2).says("use carolfi sweep");
}

#[test]
fn a_success_is_seen_however_it_shows() {
    let lab = Lab::with("cc -g", "instructions/boot.c");
    // Bit 0 of its result opens it.
    let fault = "onlyFunctions=verify faultSite=register onlyRegisters=rax bits=0";
    sweep(&lab, &format!("{fault} successPattern=granted"), "./boot quick").exits(1);
    let expected = listed(&lab);
    for (keys, command) in [
        ("successPattern=\"granted\"", "./boot slow"),
        ("successPattern=granted compare=none", "./boot file"),
        ("successPattern=granted", "./boot cores"),
        ("successExitCode=0", "sh -c './boot quick; exit 3'"),
    ] {
        sweep(&lab, &format!("{fault} {keys}"), command).exits(1);
        assert_eq!(listed(&lab), expected, "{keys} {command}");
    }
    sweep(&lab, "onlyFunctions=serve faultModel=branch successExitCode=0", "./boot serve").exits(1);
    sweep(&lab, &format!("{fault} successExitCode=0"), "sh -c './boot quick; ./boot quick; exit 3'").exits(1);
    assert_eq!(listed(&lab).len(), 2 * expected.len());
    for (lines, message) in [
        ("command = ./boot quick\nsuccessPattern = granted  # never", "seems to end in a comment"),
        ("command = ./boot quick > /dev/null\nsuccessPattern = granted\ncompare = none", "cannot be sought"),
    ] {
        lab.write("a.conf", format!("[s]\nonlyFunctions = verify\n{lines}\n"))
            .carolfi("sweep -c a.conf")
            .exits(2)
            .says(message);
    }
}

#[test]
fn what_a_sweep_leaves_out_is_named() {
    let lab = Lab::with("cc -g", "instructions/boot.c");
    for (keys, doubt) in [
        ("onlyFunctions=compare", "leads to memcmp, which onlyFunctions leaves out"),
        ("onlyFunctions=forward", "leads to a function that has no name there"),
        ("onlyFunctions=flags", "leads to flags_end"),
        ("onlyFunctions=compare faultSite=variable onlyVariables=pin bits=0", "that pin may point to, only the first"),
    ] {
        lab.carolfi(&format!("check --sweep {} -- ./boot quick", as_options(keys))).exits(0).says(doubt);
    }
    lab.carolfi("check --sweep --set onlyFunctions=flags,flags_end -- ./boot quick")
        .exits(0)
        .says("Ready: 5 injections");
}

#[test]
fn code_that_has_only_moved_out_of_the_sweep_is_not_called_hardened() {
    let lab = Lab::new();
    let main = "int main(int argc, char **argv) { return verify(argc) == 1 ? 0 : 4; }";
    let check = "(int code) { if (code != 42) return 0; return 1; }";
    lab.write("a.c", format!("int verify{check}\n{main}"));
    lab.write(
        "b.c",
        format!("int body{check}\nint verify(int);\n__asm__(\".globl verify\\nverify: .fill 20, 1, 0x90\\njmp body\\nud2\");\n{main}"),
    );
    for (side, status) in [("a", 1), ("b", 0)] {
        Ran::of(lab.command("cc").args(["-g", &format!("{side}.c"), "-o", side])).exits(0);
        let keys = as_options("onlyFunctions=verify successExitCode=0");
        lab.carolfi(&format!("sweep {keys} --logs logs-{side} -- ./{side}")).exits(status);
    }
    lab.carolfi("compare logs-a logs-b --fail-if-worse").exits(2).says("verdict: inconclusive");
}
