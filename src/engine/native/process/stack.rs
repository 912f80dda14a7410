//! Gives a new program a stack that does not depend on its environment.
//!
//! The kernel puts the environment at the top of the stack, so its size shifts every local's address, and with it
//! what a corrupted pointer hits. Moving the arguments and the first frame to a fixed distance makes results, and
//! replays, the same from any shell.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::tracer::{Memory, Tid};

const BYTES_A_READ: usize = 16 << 10;
/// The room left for the environment grows in steps of this size.
const ENVIRONMENT_STEP: u64 = 64 << 10;
const VECTORS_STEP: u64 = 8 << 10;
/// Takes the place of the kernel's random bytes, from which libc makes its stack canary.
const CANARY_SEED: &[u8; 16] = b"\x9e\x37\x79\xb9\x7f\x4a\x7c\x15\xf3\x9c\xc0\x60\x5c\xed\xc8\x34";

/// Call it at the `exec` event. Gives the address at which the program's frames end. `rename` may put another path
/// in the place of the one that the program was started by.
pub fn normalise(tid: Tid, rename: impl FnOnce(&Path) -> Option<PathBuf>) -> Result<Option<u64>> {
    let mut registers = tid.registers()?;
    let memory = Memory::open(tid)?;
    if !registers.is_64_bit() {
        return Ok(None);
    }
    let old = read_to_top(&memory, registers.sp());
    let Some(words) = vectors(&old) else { return Ok(Some(registers.sp())) };
    let renamed = entry_of(&words, libc::AT_EXECFN).map(|at| words[at]).and_then(|address| {
        let given = memory.path(address)?;
        let [name, given] = [rename(&given)?, given].map(|path| [path.as_os_str().as_bytes(), &[0]].concat());
        if name.len() <= given.len() {
            let _ = memory.write(address, &name);
        }
        Some([given, name])
    });
    let Some((pointer, new)) = relocate(registers.sp(), &old, words, renamed) else { return Ok(Some(registers.sp())) };
    // A small stack limit may leave no room.
    if memory.write(pointer, &new).is_ok() {
        registers.set_sp(pointer);
        tid.set_registers(registers)?;
    }
    Ok(Some(registers.sp()))
}

/// Before the program's first instruction: changes what it is told of its vDSO.
pub fn change_vdso_address(tid: Tid, change: impl FnOnce(u64) -> u64) -> Result<()> {
    let (memory, pointer) = (Memory::open(tid)?, tid.registers()?.sp());
    let words = vectors(&read_to_top(&memory, pointer)).context("the program's stack is not a new one's")?;
    let at = entry_of(&words, libc::AT_SYSINFO_EHDR).context("the program has no vDSO")?;
    Ok(memory.write(pointer + 8 * at as u64, &change(words[at]).to_ne_bytes())?)
}

fn read_to_top(memory: &Memory, from: u64) -> Vec<u8> {
    let mut bytes = vec![];
    loop {
        let more = memory.read_some(from + bytes.len() as u64, BYTES_A_READ);
        let is_last = more.len() < BYTES_A_READ;
        bytes.extend(more);
        if is_last {
            return bytes;
        }
    }
}

/// From argc to the end of the auxiliary vector.
fn vectors(stack: &[u8]) -> Option<Vec<u64>> {
    let mut words: Vec<u64> = stack.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
    let auxiliary = auxiliary_start(&words)?;
    let entries = words[auxiliary..].chunks(2).position(|entry| entry[0] == libc::AT_NULL)?;
    words.truncate(auxiliary + 2 * entries + 2);
    Some(words)
}

fn auxiliary_start(words: &[u64]) -> Option<usize> {
    let count = *words.first()? as usize;
    Some(count + 3 + words.get(count + 2..)?.iter().position(|&word| word == 0)?)
}

/// The index of a value of the auxiliary vector.
fn entry_of(words: &[u64], kind: u64) -> Option<usize> {
    (auxiliary_start(words)?..words.len() - 1).step_by(2).find(|&at| words[at] == kind).map(|at| at + 1)
}

/// `old` holds argc, argv, envp, the auxiliary vector and their strings. Gives the new stack pointer and its content.
fn relocate(pointer: u64, old: &[u8], mut words: Vec<u64>, renamed: Option<[Vec<u8>; 2]>) -> Option<(u64, Vec<u8>)> {
    let count = words[0] as usize;
    let auxiliary = auxiliary_start(&words)?;
    let mut strings = CANARY_SEED.to_vec();
    for argument in &mut words[1..=count] {
        let rest = old.get(argument.checked_sub(pointer)? as usize..)?;
        let text = &rest[..=memchr::memchr(0, rest)?];
        *argument = strings.len() as u64;
        // The kernel passes a script's path to its interpreter.
        strings.extend(renamed.as_ref().filter(|[given, _]| given == text).map_or(text, |[_, name]| name));
    }

    let top = pointer + old.len() as u64;
    let strings_at = (top - (old.len() as u64).next_multiple_of(ENVIRONMENT_STEP) - strings.len() as u64) & !15;
    let new_pointer = strings_at - (8 * words.len() as u64).next_multiple_of(VECTORS_STEP);
    words[1..=count].iter_mut().for_each(|offset| *offset += strings_at);
    words[auxiliary..]
        .chunks_mut(2)
        .filter(|entry| entry[0] == libc::AT_RANDOM)
        .for_each(|entry| entry[1] = strings_at);

    let mut new: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    new.resize((strings_at - new_pointer) as usize, 0);
    new.extend(strings);
    Some((new_pointer, new))
}
