//! `--stop-early`: a section runs from look to look, and ends at the first at which its rates have their margin.
//!
//! A look comes once all iterations up to it have ended, and none after it has begun. So the sample is a fair one.

use anyhow::{Result, ensure};

use super::{request::Request, tally::Tally};
use crate::{
    report::tally::INJECTED,
    stats::stopping,
    store::record::{EarlyStop, Header},
};

const NOT_WITH_BALANCE: &str =
    "--stop-early goes by a section's totals, and with --balance the margin is each group's; leave out --stop-early";

pub fn check(request: &Request) -> Result<()> {
    ensure!(
        request.stop_margin.is_none() || request.shard.count() == 1,
        "a shard sees only its own runs, so it cannot tell when the campaign has enough; leave out --stop-early or --shard"
    );
    ensure!(request.stop_margin.is_none() || request.balance.is_none(), NOT_WITH_BALANCE);
    Ok(())
}

/// Gives the sections the rule that is asked for. A resume that names no length keeps theirs.
pub fn plan(header: &mut Header, request: &Request) -> Result<()> {
    if request.iterations.is_none() {
        return Ok(());
    }
    let most = header.iterations;
    for stored in &mut header.sections {
        ensure!(request.stop_margin.is_none() || stored.balance.is_none(), NOT_WITH_BALANCE);
        stored.early_stop = request.stop_margin.map(|margin| match stored.early_stop {
            Some(kept) if kept.margin == margin => kept,
            _ => EarlyStop { margin, look: stopping::first_look(margin, most), has_stopped: false },
        });
    }
    Ok(())
}

/// Its iteration, unless the runs up to this look are enough, or all that there may be.
pub fn next_look(EarlyStop { margin, look, .. }: EarlyStop, tally: &Tally, most: u64) -> Option<u64> {
    let counts = INJECTED.map(|outcome| tally.count(outcome));
    let goes_on = look < most && !stopping::is_within_margin(&counts, margin);
    goes_on.then(|| stopping::next_look(&counts, look, margin, most))
}
