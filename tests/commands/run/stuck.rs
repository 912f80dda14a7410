//! Stuck bits and bursts.

use std::fs;

use serde_json::{Value, json};

use super::reach::text;
use crate::support::{CAROLFI, Lab, Ran, assert_checkpoints, study::refused};

/// Bit 3 of `cell` is 1 from `ready` on.
const STUCK: &str = "faultModel=stuck1 injectAt=ready onlyVariables=cell bits=3";

/// Linked statically, so that no start has the C library's debug information to read.
fn lab(program: &str) -> Lab {
    Lab::with("cc -g -O0 -static -pthread", &format!("stuck/{program}.c"))
}

#[track_caller]
fn campaign(lab: &Lab, runs: usize, keys: &str, command: &str) -> Vec<Value> {
    super::reach::campaign(lab, "ptrace", runs, keys, command)
}

#[track_caller]
fn one_run(lab: &Lab, keys: &str, command: &str) -> Value {
    campaign(lab, 1, keys, command).remove(0)
}

#[track_caller]
fn output(lab: &Lab, run: &Value) -> String {
    assert_eq!(run["outcome"], "sdc", "{run:#}");
    lab.read(&format!("logs/{}", text(run, "output")))
}

fn doubts(run: &Value) -> Vec<&str> {
    run["doubts"].as_array().unwrap().iter().map(|doubt| text(doubt, "kind")).collect()
}

fn options(keys: &str) -> String {
    keys.split(' ').map(|key| format!("--set {key} ")).collect()
}

#[test]
fn a_stuck_bit_survives_a_rewrite_that_masks_a_flip() {
    let lab = lab("cells");
    let flip = one_run(&lab, "injectAt=ready onlyVariables=cell bits=3", "./cells rewrite");
    assert_eq!(flip["outcome"], "masked");
    // It is 0 already, which proves nothing.
    let keys = "faultModel=stuck0 faultSite=memory injectAt=ready onlyVariables=cell bits=1";
    let stuck = one_run(&lab, keys, "./cells rewrite");
    assert_eq!(output(&lab, &stuck), "5\ndone\n");
    assert_eq!((&stuck["bits"], &stuck["stuck_bit"]), (&json!([]), &json!(1)));
    assert_eq!(output(&lab, &one_run(&lab, STUCK, "sh -c './cells rewrite | cat'")), "15\ndone\n");
}

#[test]
fn a_bit_is_held_in_a_checkpoint_and_not_in_its_leader() {
    let lab = lab("cells");
    let runs = campaign(&lab, 8, STUCK, "./cells rewrite 40000000");
    assert_checkpoints(&runs);
    for run in runs {
        assert_eq!((text(&run, "before"), output(&lab, &run).as_str()), ("00000000", "15\ndone\n"));
    }
}

#[test]
fn a_bit_holds_against_every_writer_whatever_the_program_does_with_sigtrap() {
    let lab = lab("writers");
    for trap in ["default", "handle", "ignore", "handle,block"] {
        let undisturbed = Ran::of(lab.command("./writers").arg(trap)).exits(0).stdout;
        assert_eq!(undisturbed.matches(" 0\n").count(), 13);
        fs::remove_file(lab.path("made")).unwrap();
        let run = one_run(&lab, STUCK, &format!("./writers {trap}"));
        assert_eq!((text(&run, "expression"), output(&lab, &run)), ("*cell", undisturbed.replace(" 0\n", " 8\n")));
        assert!(doubts(&run).is_empty());
    }
}

#[test]
fn a_bit_holds_against_a_call_that_its_fault_has_interrupted() {
    let lab = lab("cells");
    let keys = "faultModel=stuck1 onlyFunctions=receive onlyVariables=cell bits=3";
    let run = one_run(&lab, keys, "sh -c '(sleep 0.05; echo 0) | ./cells receive'");
    assert_eq!(output(&lab, &run), format!("{}\ndone\n", b'0' | 8));
}

#[test]
fn a_bit_holds_while_its_run_is_stepped_to_a_second_fault() {
    let lab = lab("cells");
    let keys = options("faultModel=stuck1 faultCount=2 onlyFunctions=rewrite onlyVariables=cell bits=0");
    lab.carolfi(&format!("sweep -j 1 {keys} -- ./cells rewrite")).exits(0);
    let from_the_start = Vec::from_iter(lab.runs("logs").into_iter().filter(|run| run["hit"] == 1));
    assert!(from_the_start.len() > 4);
    for run in from_the_start {
        assert_eq!(output(&lab, &run), "9\ndone\n");
    }
}

#[test]
fn several_bits_hold_at_once() {
    let lab = lab("cells");
    for run in campaign(&lab, 3, "faultModel=stuck1 faultCount=4 injectAt=ready onlyVariables=cell", "./cells twice") {
        let bits = Vec::from_iter(run["faults"].as_array().unwrap().iter().map(|it| it["stuck_bit"].as_u64().unwrap()));
        assert_eq!(bits.len(), 4);
        assert_eq!(output(&lab, &run), format!("{}\ndone\n", bits.iter().fold(0_u32, |all, bit| all | 1 << bit)));
    }
}

#[test]
fn a_bit_is_free_again_after_its_duration_which_stops_do_not_shorten() {
    let lab = lab("cells");
    let run = one_run(&lab, &format!("{STUCK} faultDuration=0.05"), "./cells later 5000");
    assert_eq!((output(&lab, &run).as_str(), doubts(&run)), ("8\n0\ndone\n", vec!["held-clock"]));
}

#[test]
fn a_harmless_bit_that_is_written_very_often_is_no_hang() {
    let run = one_run(&lab("cells"), STUCK, "./cells busy 110000");
    assert!(run["outcome"] == "masked" && doubts(&run).is_empty(), "{run:#}");
}

#[test]
fn a_loop_that_a_stuck_bit_makes_endless_is_a_hang() {
    let lab = lab("cells");
    let counter = one_run(&lab, "faultModel=stuck0 injectAt=ready onlyVariables=cell bits=2", "./cells count 100");
    assert!(counter["outcome"] == "hang" && doubts(&counter) == ["hang-by-count"], "{counter:#}");
    let flag = one_run(&lab, STUCK, "./cells spin");
    assert!(flag["outcome"] == "hang" && doubts(&flag).is_empty(), "{flag:#}");
}

#[test]
fn where_no_bit_can_be_held_that_is_said_before_the_first_run() {
    let lab = lab("cells");
    lab.build("cc -g -O2 -static", "stuck/widths.c").build("cc", "host/pretender.c");
    let run = format!("run -i 1 {}", options(STUCK));
    refused(&lab, &format!("{run} -- ./cells thread")).says("cells has several threads");
    refused(&lab, &format!("{run} -- ./cells aio")).says("cells uses io_uring or AIO");
    refused(&lab, &format!("{run} -- ./cells poke")).says("reaches into the memory of another process");
    refused(&lab, &format!("{run} --set faultCount=5 -- ./cells twice")).says("set it to at most 4");
    let in_register = options("faultModel=stuck1 injectAt=ready onlyVariables=number");
    refused(&lab, &format!("run -i 1 {in_register} -- ./widths")).says("a variable in a register");
    let arguments = shell_words::split(&format!("{run} -- ./cells rewrite")).unwrap();
    let without_watchpoints = Ran::of(lab.command("./pretender").args(["watchpoints", CAROLFI]).args(arguments));
    without_watchpoints.exits(2).says("cannot hold a bit, since this host gives no watchpoints");
}

#[test]
fn shared_memory_does_not_qualify() {
    let keys = "faultModel=stuck1 injectAt=ready onlyVariables=shared bits=0";
    let runs = campaign(&lab("cells"), 6, keys, "./cells remap");
    assert!(runs.iter().all(|run| run["expression"] == "shared"), "{runs:?}");
}

#[test]
fn a_writer_that_comes_only_after_the_fault_is_a_doubt() {
    let lab = lab("cells");
    assert_eq!(doubts(&one_run(&lab, STUCK, "./cells surprise")), ["unheld-bit"]);
    let run = one_run(&lab, "faultModel=stuck1 injectAt=ready onlyVariables=page bits=3", "./cells remap");
    assert_eq!((output(&lab, &run).as_str(), doubts(&run)), ("1\ndone\n", vec!["unheld-bit"]));
}

#[test]
fn gdb_watches_and_writes_a_bit_that_stays_stuck() {
    let lab = lab("cells");
    let run = one_run(&lab, STUCK, "./cells rewrite");
    let commands = "set var cell = 1\nprintf \"<%d>\\n\", cell\nwatch cell\ncontinue\ndelete\ncontinue\n";
    lab.write("commands", commands);
    let mut replay = lab.carolfi_command(&format!("replay {} --gdb", run["id"]));
    let ran = Ran::of(replay.env("HOME", lab.path("")).stdin(fs::File::open(lab.path("commands")).unwrap()));
    ran.says("<9>").says("New value = 14").says("exited normally").says("found `15`");
}

#[test]
fn a_parity_check_finds_one_flip_and_misses_a_burst_of_two() {
    let lab = lab("cells");
    for (model, outcome) in [("single", "crash"), ("burst:2", "sdc"), ("burst:3", "crash")] {
        let runs =
            campaign(&lab, 4, &format!("faultModel={model} injectAt=ready onlyVariables=cell"), "./cells parity");
        assert!(runs.iter().all(|run| run["outcome"] == outcome), "{runs:?}");
    }
}

#[test]
fn a_burst_is_a_row_of_bits_at_every_site() {
    let lab = lab("cells");
    for site in ["variable", "register", "operand", "memory", "instruction"] {
        for run in
            campaign(&lab, 3, &format!("faultModel=burst:5 faultSite={site} injectAt=rewrite+0"), "./cells rewrite")
        {
            let [before, after] = ["before", "after"].map(|field| hex::decode(text(&run, field)).unwrap());
            let changed = Vec::from_iter(
                (0..8 * before.len()).filter(|bit| (before[bit / 8] ^ after[bit / 8]) >> (bit % 8) & 1 == 1),
            );
            assert_eq!(changed, Vec::from_iter(changed[0]..changed[0] + 5), "{run:#}");
            assert_eq!(run["bits"], json!(changed));
        }
    }
}

#[test]
fn the_population_of_a_burst_is_the_bits_that_it_can_reach() {
    let lab = lab("widths");
    let memory = "faultSite=memory injectAt=ready";
    let runs = campaign(&lab, 8, &format!("{memory} faultModel=burst:9 onlyVariables=narrow,middle,wide"), "./widths");
    assert!(runs.iter().all(|run| run["variable"] != "narrow"), "{runs:?}");
    let mean = runs.iter().map(|run| run["population_bits"].as_f64().unwrap()).sum::<f64>() / 8.0;
    // The seed settles the samples.
    assert!((mean / f64::from(2 * 8 * 4096) - 1.0).abs() < 0.1, "{mean}");
    let run = one_run(&lab, &format!("{memory} faultModel=burst:2 onlyVariables=wide bits=0-1,40"), "./widths");
    assert_eq!(run["population_bits"], 2 * 512);
}
