//! `--stop-early`: a section runs from look to look, and ends at the first at which its rates have their margin.
//!
//! A look comes once all iterations up to it have ended, and none after it has begun. So the sample is a fair one.

use anyhow::{Result, ensure};

use super::{Length, Request, tally::Tally};
use crate::{
    report::tally::INJECTED,
    stats::stopping,
    store::record::{EarlyStop, Header},
};

pub fn check(request: &Request, is_balanced: bool) -> Result<()> {
    if request.length.and_then(Length::stop_margin).is_none() {
        return Ok(());
    }
    ensure!(
        request.shard.count() == 1,
        "a shard sees only its own runs, so it cannot tell when the campaign has enough; leave out --stop-early or --shard"
    );
    ensure!(
        !is_balanced,
        "--stop-early goes by a section's totals, and with --balance the margin is each group's; leave out --stop-early"
    );
    Ok(())
}

/// Gives the sections the rule that is asked for. A resume that names no length keeps theirs.
pub fn plan(header: &mut Header, length: Option<Length>) {
    let Some(length) = length else { return };
    let most = header.iterations;
    for stored in &mut header.sections {
        stored.early_stop = length.stop_margin().map(|margin| match stored.early_stop {
            Some(kept) if kept.margin == margin => kept,
            _ => EarlyStop { margin, look: stopping::first_look(margin, most), has_stopped: false },
        });
    }
}

/// Its iteration, unless the runs up to this look are enough, or all that there may be.
pub fn next_look(EarlyStop { margin, look, .. }: EarlyStop, tally: &Tally, most: u64) -> Option<u64> {
    let counts = INJECTED.map(|outcome| tally.count(outcome));
    let goes_on = look < most && !stopping::is_within_margin(&counts, margin);
    goes_on.then(|| stopping::next_look(&counts, look, margin, most))
}
