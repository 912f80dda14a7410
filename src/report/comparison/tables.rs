//! A comparison as tables for the terminal.

use indicatif::HumanBytes;

use super::{
    conclusion,
    more_runs::{self, MoreRuns},
    pair::Pair,
    places, plot,
    question::{Comparison, in_words, kinds},
    side::Side,
};
use crate::{
    report::{
        kind::Kind,
        tally::{Tally, figure, percent, with_interval},
    },
    stats::Estimate,
    text::{by_text, first_few, printable, table},
};

/// With more, each gets only its line.
const PAIRS_IN_DETAIL: usize = 3;

/// `top` is the most variables that a pair lists.
pub fn to_text(comparison: &Comparison, top: usize) -> String {
    let Comparison { pairs, covers, .. } = comparison;
    let mut blocks = vec![];
    if pairs.len() <= PAIRS_IN_DETAIL {
        for pair in pairs {
            blocks.extend([Some(overview(pair)), by_kind(pair), by_place(pair, covers, top)].into_iter().flatten());
            blocks.push(pair.notes().join("\n"));
        }
    }
    if pairs.len() > 1 {
        blocks.push(by_pair(comparison));
    }
    if pairs.len() > PAIRS_IN_DETAIL {
        let said = pairs.iter().flat_map(|pair| pair.notes().into_iter().map(|note| (pair.label(), note)));
        let with_pairs = |(labels, note): (Vec<_>, String)| match labels.len() == pairs.len() {
            true => note,
            false => printable(&format!("{}: {note}", first_few(&labels, 5))),
        };
        let notes = by_text(said).into_iter().map(with_pairs);
        let hint = "For a pair's rates and variables, name it alone on each side, as LOGS/SECTION.".to_owned();
        blocks.push(Vec::from_iter(notes.chain([hint])).join("\n"));
    }
    blocks.push(Vec::from_iter(comparison.notes.iter().map(|note| format!("note: {}", printable(note)))).join("\n"));
    blocks.push(conclusion::lines(comparison).join("\n"));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

fn ratio_text(ratio: Estimate) -> String {
    match ratio.value.is_nan() {
        true => "none seen".into(),
        false => format!("{} ({}–{})", figure(ratio.value), figure(ratio.low), figure(ratio.high)),
    }
}

fn rate_text(tally: &Tally, outcomes: &[Kind]) -> String {
    if tally.injected() > 0 { with_interval(tally.rate(outcomes)) } else { "-".into() }
}

fn overview(pair: &Pair) -> String {
    let Pair { a, b, .. } = pair;
    let faults = format!("{} faults, model {}", a.site(), a.model());
    let header = [faults, format!("A: {}", a.name), format!("B: {}", b.name), "overhead, B/A".into()];
    let cost = |title: &str, of: fn(&Side) -> Option<f64>, show: fn(f64) -> String, overhead: Option<String>| {
        let cell = |side| of(side).map_or("-".into(), show);
        let overhead = overhead.or(of(a).zip(of(b)).map(|(a, b)| figure(b / a))).unwrap_or_default();
        of(a).or(of(b)).map(|_| vec![title.into(), cell(a), cell(b), overhead])
    };
    let seconds = |seconds| format!("{} s", figure(seconds));
    let mut rows = vec![
        Some(vec!["injected runs".into(), a.tally().injected().to_string(), b.tally().injected().to_string()]),
        cost("run time", |side| side.run_time(), seconds, pair.overhead().map(ratio_text)),
        cost("peak memory", |side| side.peak_memory_bytes(), |bytes| HumanBytes(bytes as u64).to_string(), None),
        cost("time exposed", |side| side.exposure().map(|exposure| exposure.value), seconds, None),
        cost("mean bits exposed", |side| side.mean_bits(), figure, None),
    ];
    rows.extend(pair.occurring().into_iter().map(|outcome| {
        let [of_a, of_b] = [a, b].map(|side| rate_text(side.tally(), &[outcome]));
        Some(vec![format!("{} rate", outcome.name()), of_a, of_b])
    }));
    let is_defined_alike = a.setup().zip(b.setup()).is_some_and(|(a, b)| a.settings.success == b.settings.success);
    let successes = a.tally().success_rate().zip(b.tally().success_rate()).filter(|_| is_defined_alike);
    rows.push(successes.map(|(a, b)| vec!["success rate".into(), with_interval(a), with_interval(b)]));
    table(&header.map(|title| printable(&title)), rows.into_iter().flatten(), 1)
}

fn by_kind(pair: &Pair) -> Option<String> {
    let row = |(_, outcomes)| {
        let ((a, b), ratio) = pair.expected(outcomes).zip(pair.ratio(outcomes))?;
        let verdict = pair.verdict(outcomes).name().into();
        Some(vec![in_words(outcomes), figure(a.value), figure(b.value), ratio_text(ratio), verdict, plot::line(ratio)])
    };
    let rows: Vec<_> = kinds(pair).map(row).collect::<Option<_>>()?;
    Some(table(&["expected (bit-seconds)", "A", "B", "B/A (interval)", "B is", plot::AXIS], rows, 1))
}

fn by_place(pair: &Pair, covers: &[Kind], top: usize) -> Option<String> {
    let changes = places::changes(pair, covers);
    let title = format!("{} by {}", in_words(covers), places::kind(pair));
    let has_ratios = changes.first().filter(|_| top > 0)?.ratio.is_some();
    let row = |change: &places::Change| {
        let sides = [&change.a, &change.b];
        let counts = sides.map(|tally| format!("{} of {}", tally.of(covers).runs(), tally.injected()));
        let rest = match change.ratio {
            Some(ratio) => [ratio_text(ratio), plot::line(ratio)],
            None => sides.map(|tally| rate_text(tally, covers)),
        };
        [change.label().to_owned()].into_iter().chain(counts).chain(rest).collect()
    };
    let rest = if has_ratios { ["B/A (interval)", plot::AXIS] } else { ["A's rate", "B's rate"] };
    let mut text = table(&[&title, "A's faults", "B's faults", rest[0], rest[1]], changes.iter().take(top).map(row), 1);
    text.extend(pair.a.tally().plus(pair.b.tally()).remark_on_blame().map(|remark| format!("\n{remark}.")));
    if changes.len() > top {
        text += &format!("\n{} more; --top shows them.", changes.len() - top);
    }
    Some(text)
}

fn by_pair(comparison: &Comparison) -> String {
    let covers = &comparison.covers[..];
    let row = |pair: &Pair| {
        let more = match more_runs::to_decide(pair, covers, comparison.mark()) {
            Some(MoreRuns::Needed(runs)) => format!("-i {runs}"),
            Some(MoreRuns::TooClose) => "too close".into(),
            Some(MoreRuns::NothingFailed) | None => String::new(),
        };
        let ratio = pair.ratio(covers);
        vec![
            pair.label(),
            percent(pair.a.tally().rate(covers).value),
            percent(pair.b.tally().rate(covers).value),
            pair.overhead().map_or("-".into(), |overhead| figure(overhead.value)),
            ratio.map_or("no ratio".into(), ratio_text),
            pair.verdict(covers).name().into(),
            more,
            ratio.map(plot::line).unwrap_or_default(),
        ]
    };
    let header = [&in_words(covers), "A's rate", "B's rate", "time", "B/A (interval)", "B is", "to decide", plot::AXIS];
    table(&header, comparison.pairs.iter().map(row), 1)
}
