//! When one section's golden runs stand for another's.
//!
//! All baselines of a campaign come after its last `setupScript` and before its first fault. So where this holds, a
//! section's own golden runs would only be more of the same.

use crate::{
    campaign::target::Target,
    config::Settings,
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
    of_settings(&one.target.settings) == of_settings(&other.target.settings)
        && of_target(one.target) == of_target(other.target)
        && one.stored.map(of_stored) == other.stored.map(of_stored)
}

/// All that can affect an undisturbed run, its judging, its pins or its measurement. Every field is named, so that a new
/// one must be decided on.
fn of_settings(settings: &Settings) -> impl PartialEq {
    let Settings {
        directory,
        launch,
        gdb,
        gold_file,
        outputs,
        shared_files,
        max_wait_time,
        // Golden runs count the hits, up to `injectHit`.
        inject_at,
        inject_hit,
        setup_script,
        pre_exec_script,
        pos_exec_script,
        detect_exit_codes,
        detect_functions,
        detect_file,
        comparison,
        // These two may change what an engine watches in a run, and so its length.
        shortcuts,
        debug,
        // What counts of these two is in `of_target`.
        engine: _,
        population: _,
        // These concern only the faults and their records.
        section: _,
        window_start: _,
        window_end: _,
        keep_logs: _,
        max_saved_bytes: _,
    } = settings;
    (
        (directory, launch, gdb, shared_files, setup_script, pre_exec_script, pos_exec_script),
        (gold_file, outputs, comparison, detect_exit_codes, detect_functions, detect_file),
        (max_wait_time, inject_at, inject_hit, shortcuts, debug),
    )
}

fn of_target(target: &Target) -> impl PartialEq {
    let Target { settings, engine, program_sha256, stdin_sha256, gold_file_sha256, piped_input, pins, why_engine: _ } =
        target;
    // GDB then reads their debug information in every run, and may find more places for a breakpoint.
    let reads_system_libraries = engine.name() == "gdb" && describes_system_libraries(&settings.population);
    (engine.name(), reads_system_libraries, program_sha256, stdin_sha256, gold_file_sha256, piped_input, &pins.0)
}

/// What a resumed section's runs go on being judged against.
fn of_stored(stored: &Section) -> impl PartialEq {
    let Baseline { exit_code, deaths, failed_exits, .. } = &stored.baseline;
    let golds = Vec::from_iter(stored.golds.iter().map(|gold| (&gold.output, &gold.sha256)));
    (golds, exit_code, deaths, failed_exits)
}
