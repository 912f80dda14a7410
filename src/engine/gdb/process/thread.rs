//! Numbers that GDB reads from a stopped thread, and writes to it.

use anyhow::{Result, ensure};

use crate::{
    arch::target,
    mi::{Lost, Session, quote},
};

/// By GDB's number for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Thread(pub u64);

impl Thread {
    /// Of an expression in C. `None` if the target lacks it, or the thread is gone.
    pub fn number(self, mi: &mut Session, expression: &str) -> Result<Option<i64>> {
        let reply = mi.attempt(&self.evaluation(&format!("(long long){expression}")))?;
        Ok(reply.ok().and_then(|reply| reply.fields.text("value")?.parse().ok()))
    }

    pub fn register(self, mi: &mut Session, name: &str) -> Result<Option<i64>> {
        self.number(mi, &format!("${name}"))
    }

    pub fn pc(self, mi: &mut Session) -> Result<u64> {
        let reply = mi.call(&format!("-stack-info-frame --thread {} --frame 0", self.0))?;
        let pc = reply.fields.get("frame").and_then(|frame| frame.number("addr"));
        Ok(pc.ok_or_else(|| Lost("GDB cannot tell where a thread is".to_owned()))?)
    }

    /// It goes on at this address.
    pub fn jump(self, mi: &mut Session, address: u64) -> Result<()> {
        self.set_register(mi, "pc", address as i64)?;
        ensure!(self.pc(mi)? == address, Lost("the target does not let GDB set its program counter".to_owned()));
        Ok(())
    }

    /// As far as the target shows that.
    pub fn is_in_system_call(self, mi: &mut Session) -> Result<bool> {
        for call in target::system_call_registers() {
            if self.number(mi, &format!("${} >= 0", call.number))? == Some(1) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A thread that has died meanwhile needs no value.
    pub fn set_register(self, mi: &mut Session, name: &str, value: i64) -> Result<()> {
        let assignment = self.evaluation(&format!("${name} = (long long){}ULL", value as u64));
        if mi.attempt(&assignment)?.is_err() && self.register(mi, name)?.is_some() {
            mi.call(&assignment)?;
        }
        Ok(())
    }

    fn evaluation(self, expression: &str) -> String {
        format!("-data-evaluate-expression --thread {} --frame 0 --language c {}", self.0, quote(expression))
    }
}
