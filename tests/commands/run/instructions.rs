//! Faults in instructions, and several faults in a run.

use std::collections::BTreeMap;

use serde_json::Value;

use super::reach::{campaign, text};
use crate::support::{Lab, Ran, chance::*};

/// What `damaged` prints after one fault.
fn printed(lab: &Lab, keys: &str, command: &str) -> String {
    let run = campaign(lab, "ptrace", 1, keys, command).remove(0);
    assert_eq!(run["outcome"], "sdc", "{run}");
    lab.carolfi(&format!("replay {}", run["id"])).exits(0).says("with the same output");
    lab.read(&format!("logs/{}", text(&run, "output"))).trim().to_owned()
}

fn damaged() -> Lab {
    let lab = Lab::with("cc -g", "instructions/damaged.c");
    lab.write("input.dat", "text");
    lab
}

#[test]
fn a_fault_in_an_instruction_lasts_for_one_execution_or_as_long_as_it_is_told() {
    let lab = damaged();
    for (fault, once, permanent, for_a_while) in [
        ("injectAt=five+2 faultModel=skip", "20 5", "0 5", "15 5"),
        ("injectAt=five+0x2 faultSite=instruction bits=9", "27 5", "35 5", "29 5"),
        ("injectAt=sign+7 faultModel=branch", "25 3", "25 -5", "25 1"),
    ] {
        for (duration, expected) in
            [("", once), ("faultDuration=permanent", permanent), ("faultDuration=0.1", for_a_while)]
        {
            let command = if expected == for_a_while { "./damaged pause" } else { "./damaged" };
            let output = printed(&lab, &format!("{fault} injectHit=1 {duration}"), command);
            assert_eq!(output, format!("{expected} 0 whole"), "{fault} {duration}");
        }
    }
}

#[test]
fn an_instruction_that_is_damaged_into_a_repeat_or_a_system_call_runs_whole_once_and_in_private() {
    let lab = damaged();
    let fault = |place, bit| format!("faultSite=instruction injectAt={place} bits={bit} injectHit=1");
    assert_eq!(printed(&lab, &fault("strays+8", 6), "./damaged"), "25 5 300000 whole");
    assert_eq!(printed(&lab, &fault("strays+20", 15), "./damaged"), "25 5 0 emptied");
    assert_eq!(lab.read("input.dat"), "text");
}

#[test]
fn an_address_is_that_of_the_file_and_must_begin_an_instruction() {
    let lab = damaged();
    let symbols = Ran::of(lab.command("nm").arg("damaged")).stdout;
    let five = symbols.lines().find_map(|line| u64::from_str_radix(line.strip_suffix(" T five")?, 16).ok()).unwrap();
    let runs = campaign(&lab, "ptrace", 3, &format!("faultModel=skip injectAt=*{:#x}", five + 2), "./damaged");
    for run in runs {
        let fields = ["instruction", "instruction_at", "before", "after", "outcome"].map(|field| text(&run, field));
        assert_eq!(fields, ["mov eax, 5", "five+0x2", "b805000000", "", "sdc"]);
    }
    for (place, message) in [
        (format!("*{:#x}", five + 3), "lies inside an instruction; write five+0x2"),
        ("five+100".to_owned(), "lies past the function's 8 bytes"),
        ("*0x10".to_owned(), "lies in no function"),
        ("*five".to_owned(), "is no address"),
    ] {
        lab.carolfi(&format!("run -i 1 --set 'injectAt={place}' -- ./damaged")).exits(2).says(message);
    }
}

fn by_place(runs: &[Value]) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    runs.iter().for_each(|run| *counts.entry(text(run, "instruction_at")).or_default() += 1);
    counts
}

#[test]
fn timed_faults_reach_each_branch_and_each_multiplication_of_a_loop_alike() {
    let lab = Lab::with("cc -g -O1", "instructions/loop.c");
    for (keys, places, mnemonic) in
        [("faultModel=branch", 3, "j"), ("faultSite=operand onlyInstructions=*mul", 2, "imul")]
    {
        let runs = campaign(&lab, "ptrace", 60, &format!("onlyFunctions=spin {keys}"), "./loop");
        assert!(runs.iter().all(|run| text(run, "instruction").starts_with(mnemonic)));
        let counts = by_place(&runs);
        assert_eq!(counts.len(), places, "{counts:?}");
        let share = 1.0 / places as f64;
        counts.iter().for_each(|(place, &count)| assert_rate(place, count, runs.len(), 0.9 * share..=1.1 * share));
        let changed = runs.iter().find(|run| run["outcome"] == "sdc").unwrap();
        lab.carolfi(&format!("replay {}", changed["id"])).exits(0).says("exact");
    }
}

/// Whether some bit is wrong in two copies or more.
fn outvotes(run: &Value) -> bool {
    let mut wrong = BTreeMap::<&str, u64>::new();
    for fault in run["faults"].as_array().unwrap() {
        *wrong.entry(text(fault, "expression")).or_default() ^= 1 << fault["bits"][0].as_u64().unwrap();
    }
    (0..8).any(|bit| wrong.values().filter(|&mask| mask >> bit & 1 == 1).count() > 1)
}

#[test]
fn a_value_in_three_copies_survives_every_single_fault_and_falls_to_some_double_ones() {
    let lab = Lab::with("cc -g", "instructions/voted.c");
    for (moments, command) in [("injectAt=idle", "./voted"), ("onlyFunctions=work", "./voted work")] {
        let keys = format!("onlyVariables=copies bits=0 {moments}");
        assert!(campaign(&lab, "ptrace", 20, &keys, command).iter().all(|run| run["outcome"] == "masked"));
        let runs = campaign(&lab, "ptrace", runs_to_meet(2, 0.15), &format!("{keys} faultCount=2"), command);
        for run in &runs {
            assert_eq!(run["outcome"], if outvotes(run) { "sdc" } else { "masked" }, "{run}");
            let faults = run["faults"].as_array().unwrap();
            assert!(faults.is_sorted_by_key(|fault| fault["time"].as_f64()) && faults[0]["before"] == run["before"]);
            assert_eq!(faults.len() < 2, run["doubts"][0]["kind"] == "fewer-faults", "{run}");
        }
        assert!(runs.iter().any(|run| run["outcome"] == "masked" && run["faults"][1].is_object()));
        let fallen = runs.iter().find(|run| run["outcome"] == "sdc").unwrap();
        lab.carolfi(&format!("replay {}", fallen["id"])).exits(0).says("with the same output");
    }
}

#[test]
fn a_later_fault_is_delivered_or_the_run_ends_whatever_the_first_did_to_the_stack() {
    let lab = Lab::with("cc -g -O1", "instructions/loop.c");
    let runs = campaign(&lab, "ptrace", 12, "faultSite=register onlyRegisters=rsp bits=40-60 faultCount=3", "./loop");
    assert!(runs.iter().any(|run| run["faults"][2].is_object()), "{runs:?}");
}

#[test]
fn keys_that_contradict_the_model_are_refused() {
    let lab = damaged();
    for (keys, message) in [
        ("faultModel=skip faultSite=register", "skip cannot act with faultSite = register; set that to instruction"),
        ("faultModel=stuck1 faultSite=operand", "set that to variable, memory or exposed"),
        ("faultDuration=1", "it has no effect with faultModel = single"),
        ("faultModel=branch bits=3", "it has no effect with faultModel = branch"),
        ("onlyInstructions=imul", "set faultSite to operand or instruction"),
        ("faultModel=burst:0", "a whole number from 1 to 512"),
        ("faultModel=burst:9 bits=0-7", "nothing to act on"),
        ("faultModel=skip faultDuration=0", "a fault of 0 seconds is none"),
        ("faultCount=0", "a whole number from 1 to 1000"),
        ("successExitCode=0", "a success already"),
    ] {
        let keys: String = keys.split(' ').map(|key| format!("--set {key} ")).collect();
        lab.carolfi(&format!("run -i 1 {keys} -- ./damaged")).exits(2).says(message);
    }
}
