//! Reads and writes a scalar, wherever it is kept.

use anyhow::{Error, Result};

use super::{
    evaluator::{Evaluator, Value},
    saved,
};
use crate::mi::Lost;

const OPTIMISED_OUT: &str = "<optimized out>";

/// `false` if it is optimised out, or lives nowhere that could be written.
pub fn exists(gdb: &mut Evaluator, value: &Value) -> Result<bool> {
    // Without an address it is in a register or in pieces, or else it is a constant. A constant pointer still leads
    // somewhere.
    let leads_on = |text: String| text.starts_with('{') || (text.starts_with("0x") && text != "0x0");
    Ok(is_stored(gdb, value)? || gdb.evaluate(value, "#")?.is_ok_and(leads_on))
}

pub fn is_stored(gdb: &mut Evaluator, value: &Value) -> Result<bool> {
    Ok(gdb.evaluate(value, "&#")?.is_ok() || is_assignable(gdb, value)?)
}

fn is_assignable(gdb: &mut Evaluator, value: &Value) -> Result<bool> {
    if gdb.evaluate(value, "&#")?.is_err_and(|reason| reason.contains("in register $")) {
        return Ok(gdb.evaluate(value, "#")?.is_ok_and(|text| !text.starts_with('<')));
    } else if gdb.evaluate(value, "#")?.is_ok_and(|text| text == OPTIMISED_OUT) {
        return Ok(false);
    }
    let live = saved::live_registers(gdb, value)?;
    // GDB accepts an assignment to a piece that is only a formula, and answers that it is optimised out.
    let is_assignable = gdb.evaluate(value, "# = #")?.is_ok_and(|text| text != OPTIMISED_OUT);
    saved::restore(gdb, value, &live).map(|_| is_assignable)
}

pub fn read(gdb: &mut Evaluator, holder: &Value, length: usize) -> Result<Option<Vec<u8>>> {
    if let Some(bits) = holder.bits {
        let shifted = format!("(unsigned long long)# >> {}", holder.shift.unwrap_or(0));
        let number = gdb.number(holder, &shifted)?.filter(|_| (1..=64).contains(&bits));
        return Ok(number.map(|number| gdb.bytes_of(number & (u64::MAX >> (64 - bits)), length)));
    }
    if let Some(address) = gdb.number(holder, "&#")? {
        let reply = gdb.mi.attempt(&format!("-data-read-memory-bytes {address:#x} {length}"))?.ok();
        let digits = reply.as_ref().and_then(|reply| reply.fields.list("memory").first()?.text("contents"));
        return Ok(digits.and_then(|digits| hex::decode(digits).ok()).filter(|bytes| bytes.len() == length));
    }
    // A piece of a variable may be a constant.
    if !holder.expression.starts_with('$') && !is_assignable(gdb, holder)? {
        return Ok(None);
    }
    let mut bytes = vec![];
    for (word, size) in words(length) {
        let Some(number) = gdb.number(holder, &word)? else { return Ok(None) };
        bytes.extend(gdb.bytes_of(number, size));
    }
    Ok(Some(bytes))
}

/// Writes the bytes, and reads them back.
pub fn write(gdb: &mut Evaluator, holder: &Value, bytes: &[u8]) -> Result<()> {
    let lost = |reason: String| Error::from(Lost(format!("GDB could not write {}: {reason}", holder.expression)));
    if holder.frame.1 == 0 || gdb.number(holder, "&#")?.is_some() {
        return assign(gdb, holder, bytes)?.map_err(lost);
    }
    let before = read(gdb, holder, bytes.len())?.ok_or_else(|| lost("it cannot be read".to_owned()))?;
    if before == bytes {
        return Ok(());
    }
    let live = saved::live_registers(gdb, holder)?;
    let Err(reason) = assign(gdb, holder, bytes)? else { return Ok(()) };
    let with_new = saved::restore(gdb, holder, &live)?;
    assign(gdb, holder, &before)?.ok();
    let with_old = saved::restore(gdb, holder, &live)?;
    saved::flip_in_frame(gdb, holder, &with_new, &with_old)?;
    if read(gdb, holder, bytes.len())?.as_deref() == Some(bytes) { Ok(()) } else { Err(lost(reason)) }
}

/// The inner error says why the value does not have the bytes now.
fn assign(gdb: &mut Evaluator, holder: &Value, bytes: &[u8]) -> Result<Result<(), String>> {
    let mut written = holder.clone();
    let address = gdb.number(holder, "&#")?;
    let refusal = if let Some(shift) = holder.shift {
        gdb.evaluate(holder, &format!("# = # & ~(1ULL << {shift}) | {}ULL << {shift}", gdb.number_of(bytes)))?.err()
    } else if holder.bits.is_some() {
        gdb.evaluate(holder, &format!("# = {}ULL", gdb.number_of(bytes)))?.err()
    } else if let Some(address) = address {
        // The expression may lead elsewhere once the value has changed.
        written = Value::new((holder.frame.0, 0), format!("(*(char *){address:#x})"));
        gdb.mi.attempt(&format!("-data-write-memory-bytes {address:#x} {}", hex::encode(bytes)))?.err()
    } else {
        let mut refusal = None;
        for ((word, _), bytes) in words(bytes.len()).zip(bytes.chunks(word_size(bytes.len()))) {
            refusal = refusal.or(gdb.evaluate(holder, &format!("{word} = {}ULL", gdb.number_of(bytes)))?.err());
        }
        refusal
    };
    let is_written = refusal.is_none() && read(gdb, &written, bytes.len())?.as_deref() == Some(bytes);
    Ok(if is_written { Ok(()) } else { Err(refusal.unwrap_or_else(|| "it reads back differently".to_owned())) })
}

fn word_size(length: usize) -> usize {
    1 << length.trailing_zeros().min(3)
}

/// Templates for the words of a value that has no address. A cast to an array of the same size keeps the bits and the
/// place, so even a NaN in a vector register is read and written exactly.
fn words(length: usize) -> impl Iterator<Item = (String, usize)> {
    let size = word_size(length);
    let unit = ["char", "short", "int", "long long"][size.ilog2() as usize];
    let count = length / size;
    (0..count).map(move |index| (format!("((unsigned {unit}[{count}])#)[{index}]"), size))
}
