//! A comparison as text and as JSON.

use serde_json::{Map, Value, json};

use super::{Comparison, Pair, Side, Verdict};
use crate::{
    outcome::Outcome,
    report::tally::{FAILURES, figure, interval, percent, share_json},
    stats::Estimate,
    text,
};

/// Each kind of failure, and all together.
fn kinds() -> impl Iterator<Item = (&'static str, &'static [Outcome])> {
    let each = const { &FAILURES }.iter().map(|outcome| (outcome.name(), std::slice::from_ref(outcome)));
    each.chain([("failures", &FAILURES[..])])
}

fn names(outcomes: &[Outcome]) -> Vec<&'static str> {
    outcomes.iter().map(|outcome| outcome.name()).collect()
}

fn ratio_text(ratio: Estimate) -> String {
    format!("{} ({}–{})", figure(ratio.value), figure(ratio.low), figure(ratio.high))
}

impl Comparison<'_> {
    pub fn to_json(&self) -> Value {
        let pairs: Vec<Value> = self.pairs.iter().map(|pair| pair.to_json(&self.covers)).collect();
        let of_only_pair = |field: &str| if let [only] = &pairs[..] { only[field].clone() } else { Value::Null };
        json!({
            "verdict": self.verdict().name(),
            "covers": names(&self.covers),
            "ratio": of_only_pair("ratio"),
            "verdicts": of_only_pair("verdicts"),
            "reason": self.obstacle(),
            "notes": self.notes,
            "pairs": pairs,
        })
    }

    pub fn to_text(&self) -> String {
        let mut blocks: Vec<String> = self.pairs.iter().map(Pair::to_text).collect();
        let covered = format!("{} ({})", self.verdict().name(), names(&self.covers).join(" + "));
        let meaning = match (&self.pairs[..], self.verdict()) {
            (_, Verdict::Inconclusive) if self.obstacle().is_some() => self.obstacle().unwrap_or_default().to_owned(),
            ([only], verdict) => only.ratio(&self.covers).map_or(String::new(), |ratio| meaning(ratio, verdict)),
            (pairs, _) => format!(
                "It is worse if any pair is, and better if all are. The ratios' intervals are widened so that those \
                 of all {} pairs hold at once.",
                pairs.len()
            ),
        };
        let notes: Vec<_> = self.notes.iter().map(|note| format!("note: {}", text::printable(note))).collect();
        blocks.extend((!notes.is_empty()).then(|| notes.join("\n")));
        blocks.push(format!("verdict: {covered}\n{meaning}"));
        blocks.join("\n\n")
    }
}

fn meaning(ratio: Estimate, verdict: Verdict) -> String {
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

impl Pair<'_> {
    fn can_see(&self, outcomes: &[Outcome]) -> bool {
        outcomes.iter().any(|&outcome| self.a.tally.has_rate_of(outcome))
    }

    fn to_json(&self, covers: &[Outcome]) -> Value {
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
            let (a, b) = self.expected(outcomes).unzip();
            let of = |side: &Side, expected| {
                let mut row = share_json(side.tally.sum(outcomes), side.tally.injected());
                row["expected"] = json!(expected);
                row
            };
            let verdict = self.verdict(outcomes).name();
            let ratio = self.ratio(outcomes);
            (name.to_owned(), json!({"verdict": verdict, "ratio": ratio, "a": of(&self.a, a), "b": of(&self.b, b)}))
        };
        json!({
            "a": side(&self.a),
            "b": side(&self.b),
            "verdict": self.verdict(covers).name(),
            "ratio": self.ratio(covers),
            "verdicts": Map::from_iter(kinds().filter(|(_, outcomes)| self.can_see(outcomes)).map(kind)),
            "reason": self.obstacle(),
            "notes": self.notes(),
        })
    }

    fn to_text(&self) -> String {
        let Self { a, b, .. } = self;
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
        let verdicts: Vec<Vec<String>> =
            kinds().filter_map(|(name, outcomes)| self.verdict_row(name, outcomes)).collect();
        if !verdicts.is_empty() {
            let header = ["expected (bit-seconds)", "A", "B", "B/A (interval)", "B is"];
            text += &format!("\n\n{}", text::table(&header, verdicts, 1));
        }
        for (index, note) in self.notes().into_iter().enumerate() {
            text += &format!("{}\n{note}", if index == 0 { "\n" } else { "" });
        }
        text
    }

    fn verdict_row(&self, name: &str, outcomes: &[Outcome]) -> Option<Vec<String>> {
        let ((a, b), ratio) = self.expected(outcomes).zip(self.ratio(outcomes)).filter(|_| self.can_see(outcomes))?;
        let ratio = if ratio.value.is_nan() { "none seen".into() } else { ratio_text(ratio) };
        let name = if outcomes.len() > 1 { "all failures" } else { name };
        Some(vec![name.into(), figure(a.value), figure(b.value), ratio, self.verdict(outcomes).name().into()])
    }
}
