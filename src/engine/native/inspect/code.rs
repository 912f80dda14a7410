//! The instructions that a stopped thread is about to run.

use std::collections::BTreeMap;

use nix::unistd::Pid;

use super::thread::InspectedThread;
use crate::{
    arch::{Flow, Instruction, LONGEST_INSTRUCTION, TRAP, page_size},
    dwarf::Callee,
    site,
};

/// What our traps have replaced, by process and address.
pub type Hidden = BTreeMap<(Pid, u64), [u8; TRAP.len()]>;

/// With its encoding. `None` while the thread is in a system call.
pub fn decode(inspected: &InspectedThread, hidden: &Hidden, address: u64) -> Option<(Instruction, Vec<u8>)> {
    let mut code = vec![0; LONGEST_INSTRUCTION];
    let in_page = LONGEST_INSTRUCTION.min((page_size() - address % page_size()) as usize);
    let length =
        [LONGEST_INSTRUCTION, in_page].into_iter().find(|&n| inspected.state.pages.read(address, &mut code[..n]));
    code.truncate(length.filter(|_| !inspected.thread.in_syscall)?);
    let pid = inspected.thread.pid;
    for ((_, at), original) in hidden.range((pid, address)..(pid, address.saturating_add(code.len() as u64))) {
        code[(at - address) as usize..].iter_mut().zip(original).for_each(|(byte, original)| *byte = *original);
    }
    let instruction = Instruction::decode(&code, address)?;
    code.truncate((instruction.end() - address) as usize);
    Some((instruction, code))
}

/// Its addresses are those of its file, as `objdump -d` shows them.
pub fn describe(inspected: &InspectedThread, hidden: &Hidden, address: u64) -> Option<site::Instruction> {
    let (_, bytes) = decode(inspected, hidden, address)?;
    let loaded = inspected.process.space.module_at(address);
    let in_file = address.wrapping_sub(loaded.as_ref().map_or(0, |loaded| loaded.bias));
    let module = loaded.map(|loaded| loaded.module);
    let instruction = Instruction::decode(&bytes, in_file)?;
    let callee =
        module.and_then(|it| it.callee(in_file..instruction.end(), instruction.flow(), instruction.is_indirect_call()));
    Some(site::Instruction {
        address,
        bytes,
        mnemonic: instruction.mnemonic(),
        text: instruction.disassembly() + &callee.as_ref().map(Callee::label).unwrap_or_default(),
        place: module.map_or_else(|| format!("*{address:#x}"), |module| module.place_name(in_file)),
        is_conditional_jump: matches!(instruction.flow(), Flow::Branch(_)),
        callee: callee.map(Callee::into_name),
    })
}
