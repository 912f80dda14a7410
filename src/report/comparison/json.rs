//! A comparison as JSON.

use serde_json::{Map, Value, json};

use super::{
    more_runs::{self, MoreRuns},
    pair::Pair,
    places,
    question::{Comparison, kinds, names},
    side::Side,
};
use crate::{
    report::{
        kind::Kind,
        tally::{INJECTED, Tally, share_json},
    },
    stats::Estimate,
};

pub fn to_json(comparison: &Comparison) -> Value {
    let pairs = Vec::from_iter(comparison.pairs.iter().map(|pair| pair_json(comparison, pair)));
    let of_only_pair = |field: &str| if let [only] = &pairs[..] { only[field].clone() } else { Value::Null };
    let mut all = json!({
        "verdict": comparison.verdict().name(),
        "covers": names(&comparison.covers),
        "threshold": comparison.threshold,
        "exceeds_threshold": comparison.too_much_worse().next().is_some(),
        "reason": comparison.obstacle().or(comparison.guards_obstacle()),
        "notes": comparison.notes,
    });
    for field in ["ratio", "verdicts", "overhead", "runs_to_decide"] {
        all[field] = of_only_pair(field);
    }
    all["pairs"] = pairs.into();
    all
}

fn pair_json(comparison: &Comparison, pair: &Pair) -> Value {
    let covers = &comparison.covers[..];
    let kind = |(name, outcomes): (&str, &[Kind])| {
        let mut row = both([pair.a.tally(), pair.b.tally()], outcomes, pair.expected(outcomes), pair.ratio(outcomes));
        row["verdict"] = json!(pair.verdict(outcomes).name());
        (name.to_owned(), row)
    };
    let change = |change: &places::Change| {
        let mut row = both([&change.a, &change.b], covers, change.expected, change.ratio);
        row[places::kind(pair)] = json!(change.name);
        row
    };
    let growth = |of: fn(&Side) -> Option<f64>| Some(of(&pair.b)? / of(&pair.a)?);
    let runs_to_decide = match more_runs::to_decide(pair, covers, comparison.mark()) {
        Some(MoreRuns::Needed(runs)) => Some(runs),
        _ => None,
    };
    json!({
        "a": side_json(&pair.a),
        "b": side_json(&pair.b),
        "verdict": pair.verdict(covers).name(),
        "ratio": pair.ratio(covers),
        "verdicts": Map::from_iter(kinds(pair).map(kind)),
        "overhead": {
            "run_time": pair.overhead(),
            "mean_bits": growth(|side| side.mean_bits()),
            "peak_memory": growth(|side| side.peak_memory_bytes()),
        },
        "changes": Vec::from_iter(places::changes(pair, covers).iter().map(change)),
        "runs_to_decide": runs_to_decide,
        "reason": pair.obstacle(),
        "notes": Vec::from_iter(pair.notes().into_iter().chain(pair.a.tally().plus(pair.b.tally()).remark_on_blame())),
    })
}

fn side_json(side: &Side) -> Value {
    let mut row = side.tally().to_json(&side.name, side.tally());
    row["site"] = json!(side.site());
    row["model"] = json!(side.model());
    row["run_seconds"] = json!(side.run_time());
    row["timed_runs"] = json!(side.time.timed_runs());
    row["peak_memory_bytes"] = json!(side.peak_memory_bytes().map(|bytes| bytes as u64));
    row["mean_bits"] = json!(side.mean_bits());
    row["exposed_seconds"] = json!(side.exposure().map(|exposure| exposure.value));
    row
}

fn both(
    [a, b]: [&Tally; 2],
    outcomes: &[Kind],
    expected: Option<(Estimate, Estimate)>,
    ratio: Option<Estimate>,
) -> Value {
    let of = |tally: &Tally, expected| {
        let mut row = share_json(tally.of(outcomes), tally.of(&INJECTED));
        row["injected"] = json!(tally.injected());
        row["expected"] = json!(expected);
        row
    };
    let (of_a, of_b) = expected.unzip();
    json!({"ratio": ratio, "a": of(a, of_a), "b": of(b, of_b)})
}
