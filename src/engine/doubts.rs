//! The doubts that both engines may have of a program.

use crate::doubt::Doubt;

/// Of a program whose clocks could not be sped up.
pub fn untested_clocks() -> Doubt {
    let text = "the program could not be tried with faster clocks, so a coarse timing in its output may \
                               count as an SDC; if it prints one, leave that out with ignoreText";
    Doubt::new("untested-clocks", text)
}

/// Whether a run's calls wait for us for over a tenth of its time. Those of a usual start do not count.
pub fn is_dense_in_calls(trapped_calls: u64, seconds: f64) -> bool {
    const MOST_CALLS_A_SECOND: f64 = 2500.0;
    const START_UP_CALLS: u64 = 100;
    trapped_calls.saturating_sub(START_UP_CALLS) as f64 > MOST_CALLS_A_SECOND * seconds
}
