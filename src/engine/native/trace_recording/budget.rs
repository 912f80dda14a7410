//! How long making a trace may take. Each call of a traced run is a stop, which its own clock leaves out.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::engine::native::runner::Runner;

/// Of the time that the campaign's runs would take from start to end.
const SHARE: f64 = 0.1;
/// In any campaign: baseline lengths, and seconds more.
const LEAST_RUNS: f64 = 25.0;
const LEAST_SECONDS: f64 = 1.0;
/// An audit is there to check the trace, whatever that costs.
const AUDIT_SECONDS: f64 = 120.0;

#[derive(Clone, Copy)]
pub struct Budget {
    began: Instant,
    seconds: f64,
}

impl Budget {
    pub fn start(Runner { plan, policy, .. }: Runner) -> Self {
        let runs = LEAST_RUNS.max(SHARE * plan.injections as f64);
        let more = if policy.audits.takes_all() { AUDIT_SECONDS } else { LEAST_SECONDS };
        Self { began: Instant::now(), seconds: runs * plan.baseline.wall_seconds + more }
    }

    pub fn ensure_left(self) -> Result<()> {
        ensure!(self.began.elapsed().as_secs_f64() < self.seconds, "takes longer to trace than that would save");
        Ok(())
    }
}
