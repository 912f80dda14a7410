//! The time of a wait that looks at the clock several times a second. A suspension hardly counts.

use std::time::{Duration, Instant};

const LONGEST_STEP: Duration = Duration::from_millis(250);

pub struct Stopwatch {
    last: Instant,
    elapsed: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { last: Instant::now(), elapsed: Duration::ZERO }
    }

    pub fn elapsed(&mut self) -> Duration {
        let last = std::mem::replace(&mut self.last, Instant::now());
        self.elapsed += (self.last - last).min(LONGEST_STEP);
        self.elapsed
    }
}
