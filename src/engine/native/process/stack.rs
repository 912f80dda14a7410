//! Gives a new program a stack that does not depend on its environment.
//!
//! The kernel puts the environment at the top of the stack, so its size shifts every local's address, and with it
//! what a corrupted pointer hits. Moving the arguments and the first frame to a fixed distance makes results, and
//! replays, the same from any shell.

use anyhow::Result;

use crate::tracer::{Memory, Tid};

const BYTES_A_READ: usize = 16 << 10;
/// The room left for the environment grows in steps of this size.
const ENVIRONMENT_STEP: u64 = 64 << 10;
const VECTORS_STEP: u64 = 8 << 10;
/// Takes the place of the kernel's random bytes, from which libc makes its stack canary.
const CANARY_SEED: &[u8; 16] = b"\x9e\x37\x79\xb9\x7f\x4a\x7c\x15\xf3\x9c\xc0\x60\x5c\xed\xc8\x34";

/// Call it at the `exec` event. Gives the address at which the program's frames end.
pub fn normalise(tid: Tid) -> Result<Option<u64>> {
    let mut registers = tid.registers()?;
    let memory = Memory::open(tid)?;
    if !registers.is_64_bit() {
        return Ok(None);
    }
    let old = read_to_top(&memory, registers.sp());
    let Some((pointer, new)) = relocate(registers.sp(), &old) else { return Ok(Some(registers.sp())) };
    // A small stack limit may leave no room.
    if memory.write(pointer, &new).is_ok() {
        registers.set_sp(pointer);
        tid.set_registers(registers)?;
    }
    Ok(Some(registers.sp()))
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

/// `old` holds argc, argv, envp, the auxiliary vector and their strings. Gives the new stack pointer and its content.
fn relocate(pointer: u64, old: &[u8]) -> Option<(u64, Vec<u8>)> {
    let mut words: Vec<u64> = old.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
    let count = *words.first()? as usize;
    let auxiliary = count + 3 + words.get(count + 2..)?.iter().position(|&word| word == 0)?;
    let entries = words[auxiliary..].chunks(2).position(|entry| entry[0] == libc::AT_NULL)?;
    words.truncate(auxiliary + 2 * entries + 2);

    let first = *words.get(1)?;
    let last = *words.get(count)?;
    let offset = |address: u64| address.checked_sub(pointer).map(|offset| offset as usize);
    let end = offset(last)? + memchr::memchr(0, old.get(offset(last)?..)?)? + 1;
    let strings = [CANARY_SEED, old.get(offset(first)?..end)?].concat();

    let top = pointer + old.len() as u64;
    let strings_at = (top - (old.len() as u64).next_multiple_of(ENVIRONMENT_STEP) - strings.len() as u64) & !15;
    let new_pointer = strings_at - (8 * words.len() as u64).next_multiple_of(VECTORS_STEP);
    words[1..=count]
        .iter_mut()
        .for_each(|argument| *argument = *argument - first + strings_at + CANARY_SEED.len() as u64);
    words[auxiliary..]
        .chunks_mut(2)
        .filter(|entry| entry[0] == libc::AT_RANDOM)
        .for_each(|entry| entry[1] = strings_at);

    let mut new: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    new.resize((strings_at - new_pointer) as usize, 0);
    new.extend(strings);
    Some((new_pointer, new))
}
