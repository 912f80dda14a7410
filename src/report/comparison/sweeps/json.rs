//! A comparison of sweeps as JSON.

use serde_json::{Value, json};

use super::{
    answer::{Sweeps, SweptPair},
    matching::{Basis, Change, Sought, Spot, Status},
};
use crate::report::comparison::{question::names, side::Side, swept::Place};

pub fn to_json(sweeps: &Sweeps) -> Value {
    json!({
        "exact": true,
        "verdict": sweeps.verdict().name(),
        "threshold": sweeps.comparison.threshold,
        "exceeds_threshold": sweeps.exceeds_threshold(),
        "reason": sweeps.obstacle().or(sweeps.guards_obstacle()),
        "notes": sweeps.comparison.notes,
        "pairs": Vec::from_iter(sweeps.pairs.iter().map(pair_json)),
    })
}

fn pair_json(swept: &SweptPair) -> Value {
    let side = |side: &Side| {
        let mut row = side.tally().to_json(&side.name, side.tally());
        row["site"] = json!(side.site());
        row["model"] = json!(side.model());
        row["instructions"] = json!(side.setup().and_then(|setup| Some(setup.sweep.as_ref()?.instructions)));
        row
    };
    let basis = swept.matched.as_ref().map(|(_, basis)| match basis {
        Basis::Address => "address",
        Basis::SourceText => "source",
        Basis::Instruction => "instruction",
    });
    let mut pair = json!({
        "a": side(&swept.pair.a),
        "b": side(&swept.pair.b),
        "covers": match swept.sought {
            Sought::Successes => vec!["success"],
            Sought::Failures(outcomes) => names(outcomes),
        },
        "verdict": swept.verdict().name(),
        "matched_by": basis,
        "reason": swept.obstacle(),
        "notes": swept.notes(),
    });
    for status in Status::ALL {
        let change =
            |Change { a, b, .. }: &Change| json!({"a": a.as_ref().map(spot_json), "b": b.as_ref().map(spot_json)});
        let changes = swept.changes().iter().filter(|change| change.status == status).map(change);
        // An empty list would say that there are none.
        pair[status.name().replace('-', "_")] = if basis.is_some() { changes.collect() } else { Value::Null };
    }
    pair
}

fn spot_json(Spot { alike, places }: &Spot) -> Value {
    let fault = |(place, text): &(&Place, Option<String>)| {
        json!({
            "function": place.function, "at_file": place.file, "at_line": place.line, "source": text,
            "instruction_at": place.instruction_at, "instruction": place.instruction, "target": place.target,
        })
    };
    json!({"count": alike.runs, "run": alike.first.1, "faults": Vec::from_iter(places.iter().map(fault))})
}
