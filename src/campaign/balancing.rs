//! Makes a balanced section's pilot before its first run, and plans its runs.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{baseline::Calibrated, errors::in_section, pool::WorkerPool, target::Target};
use crate::{
    config::Settings,
    engine::trouble::until_untouched,
    fault::Site,
    sampling::{self, Balance, Budget, GroupBy},
    store::record::Section,
    text::{counted, first_few, printable},
    workspace::with_restarts,
};

const NO_MARGIN_FOR_SHARDS: &str = "with --balance, --margin takes the number of runs from a pilot, and each shard has \
                                        its own; give -i instead, such as what `carolfi check` finds for that --balance \
                                        and --margin";
const NAMES_LISTED: usize = 5;
/// For the estimate of `check`: to stop a leader and choose there.
const STOP_SECONDS: f64 = 0.7e-3;

/// Shards must agree on the number of runs.
pub fn check_margin(is_balanced_by_margin: bool, shards: u32) -> Result<()> {
    ensure!(!is_balanced_by_margin || shards == 1, NO_MARGIN_FOR_SHARDS);
    Ok(())
}

/// Refuses what cannot be balanced, before any run.
pub fn check(by: Option<GroupBy>, sections: &[Settings]) -> Result<()> {
    let Some(by) = by else { return Ok(()) };
    for settings in sections {
        let population = &settings.population;
        ensure!(
            population.count == 1,
            "{}: with faultCount = {} an outcome belongs to no one {}; set faultCount = 1, or leave out --balance",
            in_section(settings),
            population.count,
            by.name()
        );
        ensure!(
            by != GroupBy::Variable || matches!(population.site, Site::Variable | Site::Memory | Site::Exposed),
            "{}: faultSite = {} hits no variables; use --balance function, or faultSite = variable or memory",
            in_section(settings),
            population.site.name()
        );
    }
    Ok(())
}

/// Freezes a pilot in the section's part of the header, if it is to be balanced.
pub fn with_pilot<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    target: &'env Target,
    mut ready: Calibrated,
    by: Option<GroupBy>,
    seed: u64,
) -> Result<Calibrated> {
    let Some(by) = by else { return Ok(ready) };
    let settings = &target.settings;
    let has_leaders = *ready.strategy.batch.end() > 1 && !ready.strategy.are_whole_runs_costly;
    let budget = if has_leaders { Budget::WITH_LEADERS } else { Budget::WITHOUT_LEADERS };
    let reference = Arc::clone(&ready.reference);
    let balance = pool.one(target, move |worker| {
        let plan = reference.plan(seed, settings, 1);
        sampling::pilot((seed, plan.section), plan.schedule, (by, budget), &mut |stops| {
            until_untouched(|| with_restarts(|| worker.look(&plan, stops)))
        })
    })?;
    ensure!(
        balance.groups.iter().any(|it| it.group.name.is_some()),
        "none of the faults at the pilot's {} stops lay in a known {}; build with -g if it is not, choose another faultSite, or leave out --balance",
        balance.stops(),
        by.name()
    );
    let stops = *ready.strategy.batch.start();
    let passed_over = balance.choices_for_a_run() - 1.0;
    ready.strategy.seconds_each += match has_leaders {
        true => passed_over * (STOP_SECONDS + ready.reference.baseline.wall_seconds / stops as f64),
        false => passed_over * ready.strategy.seconds_each / 2.0,
    };
    adopt(&mut ready, Some(balance));
    Ok(ready)
}

/// A resume adopts the pilot of the first start.
pub fn adopt(ready: &mut Calibrated, balance: Option<Balance>) {
    ready.stored.notes.extend(balance.iter().flat_map(notes));
    ready.stored.balance = balance;
}

fn notes(balance: &Balance) -> Vec<String> {
    let noun = balance.by.name();
    let mut notes = vec![format!(
        "balance: over the {} that a pilot saw at {} stops; about 1 choice in {:.0} is kept, and each run has a weight, which \
         CAROL-FI's own scripts ignore",
        counted(balance.groups.len(), noun),
        balance.stops(),
        balance.choices_for_a_run()
    )];
    let rare = Vec::from_iter(balance.too_rare().map(|group| group.name.as_deref().unwrap_or("(none)")));
    notes.extend((!rare.is_empty()).then(|| {
        format!(
            "too rare for an even share: {}; a section with only{}s or injectAt gives them more runs",
            printable(&first_few(&rare, NAMES_LISTED)),
            if balance.by == GroupBy::Variable { "Variable" } else { "Function" }
        )
    }));
    notes
}

/// For `--margin`, which asks for `each` runs of every group. All sections of a campaign have the same number.
pub fn planned_runs<'a>(each: Option<u64>, sections: impl IntoIterator<Item = &'a Section>) -> Option<u64> {
    let each = each?;
    let balances = sections.into_iter().flat_map(|stored| &stored.balance);
    balances.map(|balance| balance.runs_to_give(each)).max()
}
