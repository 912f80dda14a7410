//! Is B more reliable than A? Rates alone cannot say, so this compares the failures to expect of a run.

mod pair;
mod show;
mod side;

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{outcome::Outcome, report::tally::FAILURES, stats, store::read::Results, text};
use pair::Pair;
pub use pair::Verdict;
use show::{meaning, names};
use side::Side;

pub struct Comparison<'a> {
    pairs: Vec<Pair<'a>>,
    /// The outcomes that the overall verdict is about.
    covers: Vec<Outcome>,
    /// What a reader must know of the two sides.
    notes: Vec<String>,
}

impl<'a> Comparison<'a> {
    /// Each side comes with the path that the user gave for it. With no outcomes `asked`, it covers all failures.
    pub fn new(a: (&'a Results, &Path), b: (&'a Results, &Path), asked: &[Outcome]) -> Result<Self> {
        let (a, of_a) = Side::all(a.0, a.1)?;
        let (b, of_b) = Side::all(b.0, b.1)?;
        let notes = of_a.iter().map(|note| format!("A: {note}")).chain(of_b.iter().map(|note| format!("B: {note}")));
        let z = stats::joint_z(a.len());
        let pair = |(a, b): (Side<'a>, Side<'a>)| {
            let is_blind_to_question = !asked.iter().all(|&outcome| a.tally.has_rate_of(outcome));
            Pair { a, b, z, is_blind_to_question }
        };
        let pairs: Vec<Pair> = partners(a, b)?.map(pair).collect();
        pairs.iter().try_for_each(Pair::check)?;
        let is_seen = |outcome: Outcome| pairs.iter().any(|pair| pair.a.tally.has_rate_of(outcome));
        let is_covered = |outcome: &Outcome| if asked.is_empty() { is_seen(*outcome) } else { asked.contains(outcome) };
        let covers = FAILURES.into_iter().filter(is_covered).collect();
        Ok(Self { pairs, covers, notes: notes.collect() })
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Worse if any pair of sections is, and better if all are.
    pub fn verdict(&self) -> Verdict {
        let verdicts = || self.pairs.iter().map(|pair| pair.verdict(&self.covers));
        if verdicts().any(|verdict| verdict == Verdict::Worse) {
            Verdict::Worse
        } else if verdicts().all(|verdict| verdict == Verdict::Better) {
            Verdict::Better
        } else {
            Verdict::Inconclusive
        }
    }

    /// Why some pair can get no verdict, whatever its runs show.
    pub fn obstacle(&self) -> Option<&'static str> {
        self.pairs.iter().find_map(Pair::obstacle)
    }

    pub fn to_json(&self) -> Value {
        let pairs: Vec<Value> = self.pairs.iter().map(|pair| show::pair_json(pair, &self.covers)).collect();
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
        let mut blocks: Vec<String> = self.pairs.iter().map(show::pair_text).collect();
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

/// Pairs sections by their names, or else by their sites and models.
fn partners<'a>(mut a: Vec<Side<'a>>, mut b: Vec<Side<'a>>) -> Result<impl Iterator<Item = (Side<'a>, Side<'a>)>> {
    ensure!(!a.is_empty() && !b.is_empty(), "{} holds no finished runs", if a.is_empty() { "A" } else { "B" });
    let names = |sides: &[Side]| sides.iter().map(|side| side.name.clone()).collect::<Vec<_>>();
    if names(&a) != names(&b) && (a.len(), b.len()) != (1, 1) {
        let faults = |side: &Side| (side.site(), side.model());
        a.sort_by_key(faults);
        b.sort_by_key(faults);
        let distinct = a.windows(2).all(|pair| faults(&pair[0]) != faults(&pair[1]));
        ensure!(
            distinct && a.iter().map(faults).eq(b.iter().map(faults)),
            "the sections of A ({}) and of B ({}) pair up neither by name nor by site and model; name one on each \
             side, as LOGS/SECTION",
            names(&a).join(", "),
            names(&b).join(", ")
        );
    }
    Ok(a.into_iter().zip(b))
}
