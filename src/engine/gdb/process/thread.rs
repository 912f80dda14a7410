//! Numbers that GDB reads from a stopped thread, and writes to it.

use anyhow::Result;

use crate::mi::{Session, quote};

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
