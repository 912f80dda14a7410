//! Which faults to try.

use std::collections::BTreeMap;

use rand::{SeedableRng, seq::SliceRandom};

use super::{
    fault::{Error, Fault},
    injector::Seen,
};
use crate::{seed::Rng, storage::record::without_numbers};

pub struct Limits {
    pub errors: Vec<Error>,
    pub runs: usize,
    pub seed: u64,
}

pub struct Plan {
    /// In the order of their calls.
    pub faults: Vec<Fault>,
    pub possible: usize,
}

/// What calls have in common when the same code repeats them.
pub fn site(seen: &Seen) -> String {
    let place = if seen.source.is_empty() { without_numbers(&seen.call.path) } else { seen.source.join(" ") };
    format!("{} {place}", seen.call.name)
}

/// Where there are too many, each site and error gets its last call, then its first, then others at random.
pub fn plan(calls: &[Seen], limits: &Limits) -> Plan {
    let mut classes: BTreeMap<_, Vec<(usize, Fault)>> = BTreeMap::new();
    for (position, seen) in calls.iter().enumerate() {
        for &error in &limits.errors {
            for &lasts in error.durations(&seen.call.kind) {
                let fault = Fault { error, lasts, call: seen.call.name, calls_before: seen.calls_before };
                classes.entry((site(seen), error, lasts)).or_default().push((position, fault));
            }
        }
    }
    let mut rng = Rng::seed_from_u64(limits.seed);
    let mut ranked = Vec::new();
    for mut class in classes.into_values() {
        class.rotate_right(1);
        class.get_mut(2..).unwrap_or_default().shuffle(&mut rng);
        ranked.extend(class.into_iter().enumerate());
    }
    let possible = ranked.len();
    ranked.sort();
    ranked.truncate(limits.runs);
    ranked.sort_by_key(|&(_, fault)| fault);
    Plan { faults: ranked.into_iter().map(|(_, (_, fault))| fault).collect(), possible }
}
