//! Walks the stack at every instruction of a program, and compares it with the calls that the program has made.

use std::collections::HashSet;

use carolfi::dwarf::{End, Thread, Walk};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};

use crate::support::{
    Lab,
    dwarf::{Halted, show},
};

const EXIT_GROUP: u64 = 231;

/// Gives `look` each instruction before it runs, until the program is about to exit.
fn step_through(halted: &mut Halted, mut look: impl FnMut(&Halted, &Instruction)) {
    loop {
        let registers = halted.tid.registers().unwrap();
        let mut code = [0; 15];
        assert!(halted.read_memory(registers.pc(), &mut code));
        let instruction = Decoder::with_ip(64, &code, registers.pc(), DecoderOptions::NONE).decode();
        look(halted, &instruction);
        if code.starts_with(b"\x0f\x05") && registers.general()[0] == EXIT_GROUP {
            return;
        }
        halted.step();
    }
}

fn functions(walk: &Walk) -> Vec<String> {
    walk.frames.iter().map(|frame| frame.position().function.unwrap_or_else(|| format!("{:#x}", frame.pc))).collect()
}

/// From the program's first instruction, or from a function, to its last.
fn walks_match_calls(compiler: &str, from: Option<&str>) {
    let lab = Lab::with(compiler, "reach/library_tour.c");
    let mut halted = Halted::start(&lab, "./library_tour");
    if let Some(function) = from {
        halted.run_to(function);
    }
    // Where each return address lies, and what it is.
    let mut calls = Vec::<(u64, u64)>::new();
    let mut wrong = vec![];
    let mut space = halted.space();
    let mut visited = HashSet::new();
    let mut may_have_mapped = false;
    step_through(&mut halted, |halted, instruction| {
        let pointer = halted.tid.registers().unwrap().sp();
        calls.retain(|&(slot, _)| slot >= pointer);
        if std::mem::replace(&mut may_have_mapped, instruction.mnemonic() == Mnemonic::Syscall) {
            space = halted.space();
        }
        let before = calls.len();
        if instruction.is_call_near() || instruction.is_call_near_indirect() {
            calls.push((pointer - 8, instruction.next_ip()));
        }
        if !visited.insert(instruction.ip()) {
            return;
        }
        let walk = space.walk(halted, 1000);
        let top = walk.frames.last().unwrap().stack_pointer;
        let found = walk.frames.iter().map(|frame| (frame.stack_pointer - 8, frame.pc));
        let mut made = calls[..before].iter().filter(|&&(slot, _)| slot < top || walk.end != End::Main);
        let visit = walk.frames.iter().skip(1).find(|frame| frame.position().function.as_deref() == Some("visit"));
        let kept = visit.and_then(|frame| frame.variables(halted).into_iter().find(|one| one.name == "kept"));
        let kept = kept.map(|kept| kept.value.map_or("gone".to_owned(), |value| show(halted, &value)));
        if !matches!(walk.end, End::Main | End::Start)
            || !made.all(|&call| found.clone().any(|frame| frame == call))
            || kept.as_ref().is_some_and(|kept| kept != "12345")
        {
            wrong.push(format!(
                "{:#x}: {:?} after {:?}, kept = {kept:?}",
                instruction.ip(),
                walk.end,
                functions(&walk)
            ));
        }
    });
    wrong.truncate(20);
    assert!(wrong.is_empty(), "{compiler}:\n{}", wrong.join("\n"));
    assert!(visited.len() > 2000, "{}", visited.len());
}

#[test]
fn every_instruction_of_musl_leads_to_its_callers_and_their_registers() {
    walks_match_calls("musl-gcc -g -O2 -static", None);
    walks_match_calls("musl-gcc -g -O2", Some("main"));
}

#[test]
fn so_does_every_instruction_of_a_program_without_tables_or_symbols() {
    walks_match_calls("musl-gcc -s -O2 -static -fno-asynchronous-unwind-tables", None);
}

#[test]
fn so_does_every_instruction_of_glibc() {
    walks_match_calls("cc -g -O2 -lm", Some("main"));
}

#[test]
fn each_live_stack_is_found_once_at_every_instruction_of_a_switch() {
    for compiler in ["cc -g", "cc -g -O2 -fno-inline -static"] {
        let lab = Lab::with(&format!("{compiler} -Wl,-z,now"), "reach/coroutines.c");
        let mut halted = Halted::start(&lab, "./coroutines 2 1");
        halted.run_to("produce");
        let space = halted.space();
        let mut phases = vec![];
        let context = |name| halted.value("produce", name).unwrap().memory(&halted).unwrap();
        let memory = ["home", "first", "second"].map(context);
        step_through(&mut halted, |halted, instruction| {
            let running = space.walk(halted, 100);
            let suspended = space.suspended(halted, &memory, &[&running], 100);
            let mut live: Vec<_> = suspended.iter().chain([&running]).flat_map(functions).collect();
            live.retain(|name| ["main", "produce", "consume"].contains(&name.as_str()));
            live.sort();
            let phase = live.join(" ") + if running.end == End::Stuck { " stuck" } else { "" };
            if phases.last().is_none_or(|(last, _)| *last != phase) {
                phases.push((phase, format!("{:#x} {:?}", instruction.ip(), functions(&running))));
            }
        });
        let seen = Vec::from_iter(phases.iter().map(|(phase, _)| phase.as_str()));
        assert_eq!(seen, ["main produce", "consume main produce", "consume main", "main", ""], "{phases:#?}");
    }
}
