//! Assigns to what an outer frame keeps in registers.
//!
//! GDB 13 reads such a register from where a callee has saved it, but writes the live one, which is the callee's by
//! then. So the live registers are watched around each assignment, and the change is taken to where it belongs.

use anyhow::Result;

use super::{
    evaluator::{Evaluator, Value},
    registers,
};
use crate::site::RegisterClass;

/// A thread's general registers, each with its size in bytes and its value.
pub struct Live(Vec<(String, usize, u64)>);

/// Empty where the value's frame is the innermost.
pub fn live_registers(gdb: &mut Evaluator, near: &Value) -> Result<Live> {
    let described = if near.frame.1 == 0 { vec![] } else { registers::describe(gdb.mi)? };
    let general = described.into_iter().filter(|&(_, class, size)| class == RegisterClass::General && size <= 8);
    again(gdb, near, &Live(general.map(|(name, _, size)| (name, size, 0)).collect()))
}

fn again(gdb: &mut Evaluator, near: &Value, earlier: &Live) -> Result<Live> {
    let mut now = earlier.0.clone();
    for (name, _, value) in &mut now {
        *value = gdb.number(&live(near, name), "#")?.unwrap_or(0);
    }
    Ok(Live(now))
}

/// Gives the values that it has replaced.
pub fn restore(gdb: &mut Evaluator, near: &Value, earlier: &Live) -> Result<Live> {
    let now = again(gdb, near, earlier)?;
    for ((name, _, value), _) in earlier.0.iter().zip(&now.0).filter(|(earlier, now)| earlier != now) {
        gdb.number(&live(near, name), &format!("# = {value}ULL"))?;
    }
    Ok(now)
}

/// Flips the bits in which two sets of registers differ, wherever the value's frame has them.
pub fn flip_in_frame(gdb: &mut Evaluator, near: &Value, one: &Live, other: &Live) -> Result<()> {
    for ((name, size, one), (.., other)) in one.0.iter().zip(&other.0).filter(|(one, other)| one != other) {
        let unit = if *size == 8 { "long long" } else { "int" };
        let place = match slot(gdb, near, name)? {
            Some(slot) => Value::new((near.frame.0, 0), format!("(*(unsigned {unit} *){slot})")),
            None => live(near, name),
        };
        gdb.number(&place, &format!("# = (unsigned {unit})# ^ {}ULL", one ^ other))?;
    }
    Ok(())
}

/// Where the nearest callee that has saved the register keeps it.
fn slot(gdb: &mut Evaluator, near: &Value, register: &str) -> Result<Option<String>> {
    let (thread, frame) = near.frame;
    for callee in (0..frame).rev() {
        let command = format!("-interpreter-exec --thread {thread} --frame {callee} console \"info frame\"");
        let text = gdb.mi.call(&command)?.console;
        let saved = text.split_once("Saved registers:").map_or("", |(_, saved)| saved);
        let mut slots = saved.split(',').filter_map(|entry| entry.trim().split_once(" at "));
        if let Some((_, address)) = slots.find(|(name, _)| *name == register) {
            return Ok(Some(address.to_owned()));
        }
    }
    Ok(None)
}

fn live(near: &Value, register: &str) -> Value {
    Value::new((near.frame.0, 0), format!("${register}"))
}
