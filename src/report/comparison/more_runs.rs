//! How many runs would settle a comparison that is open.

use super::pair::Pair;
use crate::{report::kind::Kind, stats::Estimate};

/// An interval must clear the mark by so much of its own half for four campaigns in five to clear it: 0.84 ÷ 1.96.
const ROOM_FOR_CHANCE: f64 = 0.43;
/// Of the runs so far.
const MOST_REPEATS: u64 = 1 << 12;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MoreRuns {
    /// In all, on each side, if the ratio is truly as measured.
    Needed(u64),
    /// The ratio is nearer to the mark than the run times, or any `failed` runs, let it be known.
    TooClose,
    NothingFailed,
}

/// `None` if the interval is clear of the ratio `mark`, or there is none.
pub fn to_decide(pair: &Pair, outcomes: &[Kind], mark: f64) -> Option<MoreRuns> {
    let now = pair.ratio(outcomes).filter(|ratio| (ratio.low..=ratio.high).contains(&mark))?;
    if now.value.is_nan() {
        return Some(MoreRuns::NothingFailed);
    }
    let after = |repeats| Some(pair.ratio_of(pair.expected_of((&pair.a.all, &pair.b.all), outcomes, repeats)?));
    let nearest_limit = |ratio: Estimate| if now.value > mark { ratio.low } else { ratio.high };
    let best = nearest_limit(after(MOST_REPEATS)?);
    let decides = |&repeats: &u64| {
        let limit = after(repeats).map_or(f64::NAN, nearest_limit);
        // Only the runs' share of the interval is left to chance. Where a side never failed, none is.
        let chance = if now.value.is_normal() { (limit / best).powf(ROOM_FOR_CHANCE) } else { 1.0 };
        if now.value > mark { limit * chance > mark } else { limit * chance < mark }
    };
    let runs = pair.a.tally().runs().max(pair.b.tally().runs());
    let choices = Vec::from_iter(2..=MOST_REPEATS);
    let fewest = choices.get(choices.partition_point(|repeats| !decides(repeats)));
    Some(fewest.map_or(MoreRuns::TooClose, |repeats| MoreRuns::Needed(repeats * runs)))
}
