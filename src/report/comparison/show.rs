//! A pair of experiments as text and as JSON.

use serde_json::{Map, Value, json};

use super::{
    pair::{Pair, Verdict},
    side::Side,
};
use crate::{
    outcome::Outcome,
    report::tally::{FAILURES, INJECTED, figure, interval, percent, share_json},
    stats::Estimate,
    text,
};

/// Each kind of failure, and all together.
fn kinds() -> impl Iterator<Item = (&'static str, &'static [Outcome])> {
    let each = const { &FAILURES }.iter().map(|outcome| (outcome.name(), std::slice::from_ref(outcome)));
    each.chain([("failures", &FAILURES[..])])
}

pub fn names(outcomes: &[Outcome]) -> Vec<&'static str> {
    outcomes.iter().map(|outcome| outcome.name()).collect()
}

fn ratio_text(ratio: Estimate) -> String {
    format!("{} ({}–{})", figure(ratio.value), figure(ratio.low), figure(ratio.high))
}

pub fn meaning(ratio: Estimate, verdict: Verdict) -> String {
    let low = figure(ratio.low);
    let high = figure(ratio.high);
    let range = match (ratio.low > 0.0, ratio.high.is_finite()) {
        (true, true) => format!("{low} to {high}"),
        (true, false) => format!("at least {low}"),
        (false, true) => format!("at most {high}"),
        (false, false) => return "Too few runs failed in this way to tell; more runs may.".into(),
    };
    let advice = if verdict == Verdict::Inconclusive { " More runs narrow that range." } else { "" };
    format!("With 95% confidence, B fails in this way {range} times as often as A.{advice}")
}

fn can_see(pair: &Pair, outcomes: &[Outcome]) -> bool {
    outcomes.iter().any(|&outcome| pair.a.tally.has_rate_of(outcome))
}

pub fn pair_json(pair: &Pair, covers: &[Outcome]) -> Value {
    let side = |side: &Side| {
        let mut row = side.tally.to_json(&side.name, &side.tally);
        row["site"] = json!(side.site());
        row["model"] = json!(side.model());
        row["run_seconds"] = json!(side.run_time());
        row["mean_bits"] = json!(side.mean_bits());
        row["exposed_seconds"] = json!(side.exposure().map(|exposure| exposure.value));
        row
    };
    let kind = |(name, outcomes): (&str, &[Outcome])| {
        let (a, b) = pair.expected(outcomes).unzip();
        let of = |side: &Side, expected| {
            let mut row = share_json(side.tally.of(outcomes), side.tally.of(&INJECTED));
            row["expected"] = json!(expected);
            row
        };
        let verdict = pair.verdict(outcomes).name();
        let ratio = pair.ratio(outcomes);
        (name.to_owned(), json!({"verdict": verdict, "ratio": ratio, "a": of(&pair.a, a), "b": of(&pair.b, b)}))
    };
    json!({
        "a": side(&pair.a),
        "b": side(&pair.b),
        "verdict": pair.verdict(covers).name(),
        "ratio": pair.ratio(covers),
        "verdicts": Map::from_iter(kinds().filter(|(_, outcomes)| can_see(pair, outcomes)).map(kind)),
        "reason": pair.obstacle(),
        "notes": pair.notes(),
    })
}

pub fn pair_text(pair: &Pair) -> String {
    let Pair { a, b, .. } = pair;
    let header =
        [format!("{} faults, model {}", a.site(), a.model()), format!("A: {}", a.name), format!("B: {}", b.name)];
    let row = |title: &str, cell: &dyn Fn(&Side) -> Option<String>| {
        let cells = [cell(a), cell(b)];
        let known = cells.iter().any(Option::is_some);
        known.then(|| [title.to_owned()].into_iter().chain(cells.map(|cell| cell.unwrap_or("-".into()))).collect())
    };
    let seconds = |seconds: f64| format!("{} s", figure(seconds));
    let mut rows = vec![
        row("injected runs", &|side| Some(side.tally.injected().to_string())),
        row("run time", &|side| side.run_time().map(seconds)),
        row("time exposed", &|side| side.exposure().map(|exposure| seconds(exposure.value))),
        row("mean bits exposed", &|side| side.mean_bits().map(figure)),
    ];
    rows.extend(a.tally.plus(&b.tally).outcomes().into_iter().map(|outcome| {
        row(&format!("{} rate", outcome.name()), &|side| {
            let rate = side.tally.rate(&[outcome]);
            (side.tally.injected() > 0).then(|| format!("{} ({})", percent(rate.value), interval(rate)))
        })
    }));
    let mut text = text::table(&header.map(|title| text::printable(&title)), rows.into_iter().flatten(), 1);
    let verdicts: Vec<Vec<String>> = kinds().filter_map(|(name, outcomes)| verdict_row(pair, name, outcomes)).collect();
    if !verdicts.is_empty() {
        let header = ["expected (bit-seconds)", "A", "B", "B/A (interval)", "B is"];
        text += &format!("\n\n{}", text::table(&header, verdicts, 1));
    }
    for (index, note) in pair.notes().into_iter().enumerate() {
        text += &format!("{}\n{note}", if index == 0 { "\n" } else { "" });
    }
    text
}

fn verdict_row(pair: &Pair, name: &str, outcomes: &[Outcome]) -> Option<Vec<String>> {
    let ((a, b), ratio) = pair.expected(outcomes).zip(pair.ratio(outcomes)).filter(|_| can_see(pair, outcomes))?;
    let ratio = if ratio.value.is_nan() { "none seen".into() } else { ratio_text(ratio) };
    let name = if outcomes.len() > 1 { "all failures" } else { name };
    Some(vec![name.into(), figure(a.value), figure(b.value), ratio, pair.verdict(outcomes).name().into()])
}
