//! Reads and writes a stopped program's code. GDB hides its own breakpoints from both.

use anyhow::{Context, Result, bail};

use super::{modules::Modules, thread::Thread};
use crate::{
    arch::target::{Encoding, ThumbStatus},
    engine::gdb::encoding,
    mi::Session,
};

pub fn encoding(modules: &Modules) -> Result<&'static dyn Encoding> {
    let file = modules.main().and_then(|main| main.file());
    encoding::of(file.context("carolfi must read the program's file; give GDB a copy on this machine with `file`")?.0)
}

/// `None` for any other encoding.
pub fn thumb_status(mi: &mut Session, encoding: &dyn Encoding, thread: Thread) -> Result<Option<ThumbStatus>> {
    if !encoding.is_thumb() {
        return Ok(None);
    }
    for register in ThumbStatus::REGISTERS {
        if let Some(value) = thread.register(mi, register)? {
            return Ok(Some(ThumbStatus { register, value: value as u32 }));
        }
    }
    bail!("this target shows neither xpsr nor cpsr, without which Thumb code cannot be followed; update its GDB server")
}

/// Fewer bytes where the memory ends.
pub fn read(mi: &mut Session, thread: Thread, address: u64, most: usize) -> Result<Vec<u8>> {
    let reply = mi.attempt(&format!("-data-read-memory-bytes --thread {} {address:#x} {most}", thread.0))?.ok();
    let block = reply.as_ref().and_then(|reply| reply.fields.list("memory").first());
    let digits = block.filter(|block| block.number("begin") == Some(address)).and_then(|block| block.text("contents"));
    Ok(digits.and_then(|digits| hex::decode(digits).ok()).unwrap_or_default())
}

/// The inner error says why the code does not have the bytes now.
pub fn write(mi: &mut Session, thread: Thread, address: u64, code: &[u8]) -> Result<Result<(), String>> {
    let command = format!("-data-write-memory-bytes --thread {} {address:#x} {}", thread.0, hex::encode(code));
    Ok(match mi.attempt(&command)? {
        Ok(_) if read(mi, thread, address, code.len())? == code => Ok(()),
        Ok(_) => Err("it reads back differently".to_owned()),
        Err(reason) => Err(reason),
    })
}
