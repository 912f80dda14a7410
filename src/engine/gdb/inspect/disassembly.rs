//! Instructions in the words of a record. Their addresses are those of their file, as `objdump -d` shows them.

use std::{collections::BTreeSet, ops::Range};

use anyhow::{Result, ensure};

use crate::{
    arch::{Flow, target::Class},
    dwarf::Callee,
    engine::gdb::{
        encoding::NOT_THUMB,
        process::{
            code,
            modules::{Module, Modules},
            thread::Thread,
        },
    },
    mi::Session,
    site::{Instruction, OutOfSight},
};

/// Those in this file of a program that has ended, since GDB has no list of its disassembler's. `None` if it cannot be read.
pub fn mnemonics(mi: &mut Session, file: &Module) -> Result<Option<BTreeSet<String>>> {
    let Some((module, bias)) = file.file() else { return Ok(None) };
    let mut found = BTreeSet::new();
    for code in module.code_of(false, |_| true) {
        let lines = ask_gdb(mi, "", code.start.wrapping_add(bias)..code.end.wrapping_add(bias))?;
        found.extend(lines.iter().map(|line| spelling(line, bias).0));
    }
    Ok(Some(found).filter(|found| !found.is_empty()))
}

/// The thread's next one, and those behind it in memory.
pub fn next_instructions(mi: &mut Session, modules: &Modules, thread: Thread, most: usize) -> Result<Vec<Instruction>> {
    let encoding = code::encoding(modules)?;
    let pc = thread.pc(mi)?;
    let is_a32 = code::thumb_status(mi, encoding, thread)?.is_some_and(|status| !status.is_thumb());
    ensure!(!is_a32, OutOfSight(format!("the instruction at {pc:#x} {NOT_THUMB} with onlyFunctions")));
    let code = code::read(mi, thread, pc, most * encoding.longest())?;
    let (module, bias) = modules.at(pc).and_then(|module| module.file()).unzip();
    let bias = bias.unwrap_or(0);
    let start = pc.wrapping_sub(bias);
    let mut instructions = vec![];
    for decoded in encoding.instructions(&code, start).take(most) {
        let (in_file, address) = (decoded.address, decoded.address.wrapping_add(bias));
        let bytes = code[(in_file - start) as usize..][..decoded.length].to_vec();
        let (mnemonic, text) = match encoding.spell(&bytes, in_file) {
            Some(spelling) => spelling,
            None => {
                let lines = ask_gdb(mi, &format!("--thread {}", thread.0), address..address.saturating_add(1))?;
                let Some(line) = lines.first() else { break };
                spelling(line, bias)
            }
        };
        let own = in_file..in_file + decoded.length as u64;
        let callee = module.and_then(|it| it.callee(own, decoded.flow, decoded.class == Class::IndirectCall));
        instructions.push(Instruction {
            address,
            bytes,
            mnemonic,
            text: text + &callee.as_ref().map(Callee::label).unwrap_or_default(),
            place: module.map_or_else(|| format!("*{address:#x}"), |module| module.place_name(in_file)),
            is_conditional_jump: matches!(decoded.flow, Flow::Branch(_)),
            callee: callee.map(Callee::into_name),
        });
    }
    Ok(instructions)
}

/// Nothing for memory that cannot be read.
fn ask_gdb(mi: &mut Session, options: &str, code: Range<u64>) -> Result<Vec<String>> {
    let reply = mi.attempt(&format!("-data-disassemble {options} -s {:#x} -e {:#x} -- 0", code.start, code.end))?.ok();
    let listed = reply.iter().flat_map(|reply| reply.fields.list("asm_insns"));
    Ok(listed.filter_map(|instruction| instruction.text("inst")).map(str::to_owned).collect())
}

/// The mnemonic and the text in a line of GDB's, without its comments.
fn spelling(line: &str, bias: u64) -> (String, String) {
    let line = [" <", "//", ";", "\t@"].iter().fold(line, |line, mark| line.split(mark).next().unwrap_or(line));
    // A constant has a `#` before it.
    let in_file = |word: &str| match word.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
        Some(address) if address >= bias => format!("{:#x}", address - bias),
        _ => word.to_owned(),
    };
    let words = Vec::from_iter(line.split_whitespace().map(in_file));
    (words.first().map(|word| word.to_lowercase()).unwrap_or_default(), words.join(" "))
}
