//! Finds how often a plain campaign would choose each group, from undisturbed runs that only look.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use rand::RngExt;

use super::{
    balance::{Balance, GroupBy},
    schedule::Schedule,
    several::{Look, Sight},
    specification::PlannedFault,
};
use crate::{
    fault::Selection,
    notice::Progress,
    seed::{self, Stream},
};

/// In seconds.
const SPACING: f64 = 0.3e-3;
const FEWEST_STOPS_OF_A_RUN: u64 = 8;
/// It looks on until this many of its stops would have been kept by the dearest balance.
const KEPT_STOPS: u64 = 50;
/// Where little qualifies, it gives up after this many stops for each that it wants.
const PATIENCE: u64 = 4;

/// What the engine can afford.
#[derive(Clone, Copy)]
pub struct Budget {
    /// For one faulty run, on average.
    most_choices: u64,
    most_stops_of_a_run: u64,
}

impl Budget {
    /// A choice that is passed over costs a leader one stop.
    pub const WITH_LEADERS: Self = Self { most_choices: 100, most_stops_of_a_run: 1000 };
    /// It costs a part of a run.
    pub const WITHOUT_LEADERS: Self = Self { most_choices: 10, most_stops_of_a_run: 50 };
}

pub fn pilot(
    (seed, section): (u64, &str),
    schedule: &Schedule,
    (by, budget): (GroupBy, Budget),
    look: Look,
) -> Result<Balance> {
    let wanted = KEPT_STOPS * budget.most_choices;
    let fitting = if schedule.counts_hits() { u64::MAX } else { ((schedule.end - schedule.start) / SPACING) as u64 };
    let of_a_run = fitting.clamp(FEWEST_STOPS_OF_A_RUN, budget.most_stops_of_a_run);
    // Iterations start at 1, and draw 0 of this stream is the engine's own.
    let stream = Stream::new(seed, section, 0);
    let mut seen = BTreeMap::new();
    let mut runs = 0;
    let progress = Progress::new(&format!("{section}: pilot"), wanted);
    while seen.values().sum::<u64>() < wanted && u64::from(runs) * of_a_run < PATIENCE * wanted {
        runs += 1;
        let mut rng = stream.draw(runs).1;
        // A fixed stride would see only some of a loop's phases.
        let moments = Vec::from_iter(schedule.grid(of_a_run as u32, || rng.random()));
        let stops = moments.into_iter().map(|moment| PlannedFault {
            moment,
            selection: Selection::Seeded(seed::next_seed(&mut rng)),
            pass: None,
        });
        for sight in look(&Vec::from_iter(stops))? {
            if let Sight::Qualifies(Some(fault)) = sight {
                *seen.entry(by.group_of(&fault)).or_default() += 1;
                if seen.values().sum::<u64>() <= wanted {
                    progress.advance("choices");
                }
            }
        }
    }
    progress.finish();
    Balance::new(by, seen, budget.most_choices).with_context(|| {
        format!(
            "--balance has nothing to go by, as no fault could be chosen in {runs} undisturbed runs of {of_a_run} stops; \
             widen the only… and skip… filters, set injectAt, or leave out --balance"
        )
    })
}
