//! The last lines of a comparison: the verdict, what it means, and what would settle an open one.

use super::{
    more_runs::{self, MoreRuns},
    pair::{Pair, Verdict},
    question::{Comparison, names},
};
use crate::{outcome::Outcome, report::tally::figure, stats::Estimate, text::printable};

pub fn lines(comparison: &Comparison) -> Vec<String> {
    let covers = &comparison.covers[..];
    let judged = Vec::from_iter(comparison.judged());
    let mut lines = vec![format!("verdict: {} ({})", comparison.verdict().name(), names(covers).join(" + "))];
    match &judged[..] {
        [only] => lines.extend(only.ratio(covers).map(meaning)),
        pairs => {
            let count = |verdict| pairs.iter().filter(|pair| pair.verdict(covers) == verdict).count();
            lines.push(format!(
                "B is better in {} and worse in {}, by intervals that hold for all {} pairs at once. Overall it is \
                 worse if any pair is, and better if all are.",
                count(Verdict::Better),
                count(Verdict::Worse),
                pairs.len()
            ));
        }
    }
    if judged.len() < comparison.pairs.len() {
        lines.push("Variable faults are shown, but have no part in the verdict.".into());
    }
    lines.extend(comparison.obstacle().map(String::from));
    if let [only] = &judged[..] {
        lines.extend(more_runs::to_decide(only, covers, comparison.mark()).map(|more| advice(comparison, only, more)));
    }
    lines.extend(guard(comparison));
    lines
}

fn meaning(ratio: Estimate) -> String {
    let low = figure(ratio.low);
    let high = figure(ratio.high);
    let range = match (ratio.low > 0.0, ratio.high.is_finite()) {
        (true, true) => format!("{low} to {high}"),
        (true, false) => format!("at least {low}"),
        (false, true) => format!("at most {high}"),
        (false, false) => return "Too few runs failed in this way to tell.".into(),
    };
    format!("With 95% confidence, B fails in this way {range} times as often as A.")
}

fn advice(comparison: &Comparison, pair: &Pair, more: MoreRuns) -> String {
    let mark = figure(comparison.mark());
    let value = figure(pair.ratio(&comparison.covers).map_or(f64::NAN, |ratio| ratio.value));
    match more {
        MoreRuns::Needed(runs) => {
            let done = pair.a.tally().runs().min(pair.b.tally().runs());
            format!(
                "If the ratio is truly {value}, about {} more runs a side would probably set it apart from {mark}: run \
                 both campaigns again with --resume -i {runs}.",
                runs - done
            )
        }
        MoreRuns::TooClose => {
            let has_failed_runs = [&pair.a, &pair.b].iter().any(|side| side.tally().count(Outcome::Failed) > 0);
            let unknown = if has_failed_runs { "the run times and the `failed` runs" } else { "the run times" };
            format!(
                "If the ratio is truly {value}, no number of runs would set it apart from {mark}: {unknown} leave more \
                 doubt than that. More runs can only narrow the range."
            )
        }
        MoreRuns::NothingFailed => "Neither side did, so nothing says how many runs would decide.".into(),
    }
}

fn guard(comparison: &Comparison) -> Option<String> {
    let percent = comparison.threshold?;
    let limit = if percent > 0.0 { format!("more than {percent}% worse") } else { "worse".into() };
    let worse = Vec::from_iter(comparison.too_much_worse().map(|pair| printable(&pair.label())));
    let ratios = comparison.judged().filter_map(|pair| pair.ratio(&comparison.covers));
    Some(match worse.len() {
        0 if comparison.guards_obstacle().is_some() => return None,
        0 if ratios.into_iter().all(|ratio| ratio.high <= comparison.mark()) => {
            format!("guard: passed; B is not {limit}")
        }
        0 => format!("guard: passed; B is not shown to be {limit}, but these runs do not rule that out"),
        _ if comparison.pairs.len() == 1 => format!("guard: failed; B is {limit}"),
        _ => format!("guard: failed; B is {limit} in {}", worse.join(", ")),
    })
}
