//! When one section's golden runs stand for another's.
//!
//! All baselines of a campaign come after its last `setupScript` and before its first fault. So where this holds, a
//! section's own golden runs would only be more of the same.

use crate::{
    campaign::target::Target,
    config::have_same_golden_runs,
    site::describes_system_libraries,
    store::record::{Baseline, Section},
};

/// A section, with what a resumed campaign stored of it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub target: &'a Target,
    pub stored: Option<&'a Section>,
}

pub fn can_share(one: Subject, other: Subject) -> bool {
    have_same_golden_runs(&one.target.settings, &other.target.settings)
        && of_target(one.target) == of_target(other.target)
        && one.stored.map(of_stored) == other.stored.map(of_stored)
}

fn of_target(target: &Target) -> impl PartialEq {
    let Target { settings, engine, program_sha256, stdin_sha256, gold_file_sha256, piped_input, pins, why_engine: _ } =
        target;
    // GDB then reads their debug information in every run, and may find more places for a breakpoint.
    let reads_system_libraries = engine.name() == "gdb" && describes_system_libraries(&settings.population);
    // Hits of `injectAt` count only in the processes that take faults.
    let counted = settings.counts_hits().then_some((&settings.population.programs, &settings.population.ranks));
    (
        engine.name(),
        reads_system_libraries,
        counted,
        program_sha256,
        stdin_sha256,
        gold_file_sha256,
        piped_input,
        &pins.0,
    )
}

/// What a resumed section's runs go on being judged against.
fn of_stored(stored: &Section) -> impl PartialEq {
    let Baseline { exit_code, deaths, failed_exits, .. } = &stored.baseline;
    let golds = Vec::from_iter(stored.golds.iter().map(|gold| (&gold.output, &gold.sha256)));
    (golds, exit_code, deaths, failed_exits)
}
