//! What changed for each variable or member of one, or for each function where faults hit registers.

use std::collections::BTreeSet;

use super::{pair::Pair, side::Runs};
use crate::{
    report::{kind::Kind, tally::Tally},
    stats::Estimate,
};

pub struct Change {
    /// `None` for the faults that no name covers.
    pub name: Option<String>,
    pub a: Tally,
    pub b: Tally,
    /// The part that it has in each side's expected failures.
    pub expected: Option<(Estimate, Estimate)>,
    pub ratio: Option<Estimate>,
}

impl Change {
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or("(none)")
    }
}

pub fn kind(pair: &Pair) -> &'static str {
    if pair.a.hits_variables() { "variable" } else { "function" }
}

/// Those that had one of these outcomes on either side, the weightiest first.
pub fn changes(pair: &Pair, outcomes: &[Kind]) -> Vec<Change> {
    let never_hit = Runs::default();
    let has_members = pair.a.hits_variables() && !pair.a.lacks_members && !pair.b.lacks_members;
    let sides = [&pair.a, &pair.b].map(|side| if has_members { &side.members } else { &side.places });
    let change = |name: &Option<String>| {
        let [a, b] = sides.map(|places| places.get(name).unwrap_or(&never_hit));
        (a.tally.of(outcomes).runs() + b.tally.of(outcomes).runs() > 0).then(|| {
            let expected = pair.expected_of((a, b), outcomes, 1);
            let ratio = expected.map(|expected| pair.ratio_of(expected));
            Change { name: name.clone(), a: a.tally.clone(), b: b.tally.clone(), expected, ratio }
        })
    };
    let names = BTreeSet::from_iter(sides.iter().flat_map(|places| places.keys()));
    let mut changes = Vec::from_iter(names.into_iter().filter_map(change));
    let weight = |change: &Change| match change.expected {
        Some((a, b)) => a.value + b.value,
        None => change.a.of(outcomes).weight() + change.b.of(outcomes).weight(),
    };
    changes.sort_by(|one, other| weight(other).total_cmp(&weight(one)));
    changes
}
