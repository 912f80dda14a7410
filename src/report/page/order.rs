//! The headline of a suite: the range of its rates, and the orders that their intervals support.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{
    arrangement::{Factor, Factors, gathered},
    counted::Counted,
    ranking::Ranking,
    study::{Study, Subject},
    successes,
    words::{clipped, count, distinct, joined},
};
use crate::{
    outcome::Outcome,
    report::{kind::Kind, tally::percent},
    stats::{self, Estimate},
};

/// Comparing all pairs of more would take long, and say little.
const MOST_COMPARED: usize = 100;

/// Papers are about SDCs, where those can be seen.
pub fn measure(study: &Study) -> Counted {
    match study.counted.is_all() && study.subjects.iter().any(|subject| subject.tally.has_rate_of(Outcome::Sdc)) {
        true => Counted::new(&[Kind::SDC]),
        false => Counted::new(study.counted.outcomes()),
    }
}

fn rate(subject: &Subject, measure: &Counted) -> Option<Estimate> {
    (subject.tally.injected() > 0 && measure.is_measured(&subject.tally))
        .then(|| subject.tally.rate(measure.outcomes()))
}

/// Of some of a study's experiments.
pub fn finding(study: &Study, factors: &Factors, experiments: &[usize]) -> Markup {
    let (swept, sampled): (Vec<usize>, Vec<_>) =
        experiments.iter().partition(|&&index| study.subjects[index].is_sweep());
    let successes: u64 = sampled.iter().map(|&index| study.subjects[index].successes.count).sum();
    html! {
        @if !swept.is_empty() { (successes::of_sweeps(&Vec::from_iter(swept.iter().map(|&index| &study.subjects[index])))) }
        @if !sampled.is_empty() || swept.is_empty() { (of_samples(study, factors, &sampled)) }
        @if successes > 0 { " Random faults that were successes: " strong { (count(successes)) } "." }
    }
}

fn of_samples(study: &Study, factors: &Factors, experiments: &[usize]) -> Markup {
    let measure = measure(study);
    let subjects = || experiments.iter().map(|&index| &study.subjects[index]);
    let rates: Vec<Estimate> = subjects().filter_map(|subject| rate(subject, &measure)).collect();
    let highest = |of: fn(&Estimate) -> f64| rates.iter().map(of).fold(0.0, f64::max);
    let lowest = rates.iter().map(|rate| rate.value).fold(1.0, f64::min);
    let varying = factors.that_vary(&[], experiments);
    let is_unnamed = |one: &&Subject| Ranking::new(one, one.targets(), &study.counted).is_mostly_unnamed_memory();
    let unnamed = subjects().filter(is_unnamed).count();
    let among = match rates.len() {
        all if all == experiments.len() => format!("{all} experiments"),
        some => format!("{some} of {} experiments", experiments.len()),
    };
    let faults: u64 = subjects().filter(|one| rate(one, &measure).is_some()).map(|one| one.tally.injected()).sum();
    html! {
        @if rates.is_empty() {
            "None of the " (experiments.len()) " experiments gives the " (measure.rate()) ". "
        } @else if highest(|rate| rate.value) == 0.0 {
            "In " (among) " with " (count(faults)) " faults, " strong { "no " (measure.singular()) " was seen" }
            " (below " (percent(highest(|rate| rate.high))) " in each). "
        } @else {
            @let ends = distinct([lowest, highest(|rate| rate.value)].map(percent));
            "In " (among) " with " (count(faults)) " faults, "
            @let verb = if ends.len() > 1 { " ranges from " } else { " is " };
            strong { "the " (measure.rate()) (verb) (ends.join(" to ")) }
            ". "
            @if measure.outcomes().contains(&Kind::SDC) { (critical_range(subjects(), rates.len())) }
            (orders(study, factors, experiments, &varying, &measure))
        }
        @if unnamed > 0 {
            "In " (unnamed) " of the " (experiments.len()) " experiments, most " (study.counted.plural()) " lie in "
            strong { "unnamed memory" } ", such as the heap."
        }
    }
}

/// `all` experiments have an SDC rate.
fn critical_range<'s>(subjects: impl Iterator<Item = &'s Subject<'s>>, all: usize) -> Markup {
    let critical = Counted::new(&[Kind::Critical]);
    let rates = Vec::from_iter(subjects.filter_map(|subject| Some(rate(subject, &critical)?.value)));
    let ends = distinct([f64::min, f64::max].iter().filter_map(|end| rates.iter().copied().reduce(end)).map(percent));
    html! {
        @if !rates.is_empty() {
            "The " (critical.rate()) (if ends.len() > 1 { " ranges from " } else { " is " }) strong { (ends.join(" to ")) }
            @if rates.len() < all { " in the " (rates.len()) " with critical lines" }
            ". "
        }
    }
}

fn orders(study: &Study, factors: &Factors, experiments: &[usize], varying: &[Factor], measure: &Counted) -> Markup {
    let mut claims = Vec::new();
    let mut open = Vec::new();
    for factor in varying.iter().take(4) {
        let others: Vec<Factor> = varying.iter().filter(|other| *other != factor).cloned().collect();
        let level = |&one: &usize| Some((factors.value(factor, one), rate(&study.subjects[one], measure)?));
        let settings = gathered(experiments.iter().copied(), |&one| factors.values(&others, one));
        let settings = settings.iter().map(|(_, alike)| alike.iter().filter_map(level).collect::<Vec<_>>());
        // Namesakes have one level, and which of them is meant would be unclear.
        let is_clear = |levels: &Vec<(&str, Estimate)>| {
            let named = distinct(levels.iter().map(|(name, _)| name).filter(|name| !name.is_empty())).len();
            named == levels.len() && (2..=MOST_COMPARED).contains(&named)
        };
        let settings: Vec<_> = settings.filter(is_clear).collect();
        match Order::among(&settings) {
            Some(order) => claims.push(order.in_words(factor, measure)),
            None if settings.is_empty() => {}
            None if matches!(factor, Factor::Tag(_)) => open.push(format!("the values of {factor}")),
            None => open.push(format!("the {factor}s")),
        }
    }
    html! {
        @for claim in &claims { (claim) }
        @if !open.is_empty() {
            "The intervals support no general order of " (joined(open, ", ", " or ", 8)) ". "
        }
    }
}

/// The intervals do not meet, and the gap would be no accident even among this many comparisons.
fn is_above(a: Estimate, b: Estimate, widening: f64) -> bool {
    a.low > b.high && a.value - b.value > widening * (a.value - a.low).hypot(b.high - b.value)
}

/// One level of a factor lies above another, or above or below all others, in most of the settings that they share.
/// In none is it the other way round.
#[derive(Debug, PartialEq)]
struct Order<'l> {
    /// `None` stands for all other levels.
    pair: (Option<&'l str>, Option<&'l str>),
    held: usize,
    settings: usize,
}

impl<'l> Order<'l> {
    /// Each setting has the rates of experiments that differ in one factor alone.
    fn among(settings: &[Vec<(&'l str, Estimate)>]) -> Option<Self> {
        let pairs = settings.iter().map(|levels| levels.len() * (levels.len() - 1) / 2).max()?;
        let widening = stats::joint_z(pairs) / stats::joint_z(1);
        // For each claim: the settings that bear on it, those in which it holds, and whether one contradicts it.
        let mut claims = BTreeMap::<_, (usize, usize, bool)>::new();
        let mut enter = |pair, holds: bool, is_contradicted: bool| {
            let claim = claims.entry(pair).or_default();
            *claim = (claim.0 + 1, claim.1 + usize::from(holds), claim.2 || is_contradicted);
        };
        for levels in settings {
            for &(name, own) in levels {
                let others = || levels.iter().filter(|(other, _)| *other != name);
                let (mut above, mut below) = (0, 0);
                for &(other, rate) in others() {
                    enter((Some(name), Some(other)), is_above(own, rate, widening), rate.low > own.high);
                    above += usize::from(is_above(own, rate, widening));
                    below += usize::from(is_above(rate, own, widening));
                }
                if pairs > 1 {
                    enter((Some(name), None), above == levels.len() - 1, others().any(|(_, rate)| rate.low > own.high));
                    enter((None, Some(name)), below == levels.len() - 1, others().any(|(_, rate)| rate.high < own.low));
                }
            }
        }
        // "All others" is said only of levels that met all others each time.
        let levels = distinct(settings.iter().flatten().map(|(name, _)| name)).len();
        let is_complete = settings.iter().all(|setting| setting.len() == levels);
        let sound = claims.into_iter().filter(|&(pair, (settings, held, is_contradicted))| {
            2 * held > settings && !is_contradicted && (is_complete || pair.0.and(pair.1).is_some())
        });
        let orders = sound.map(|(pair, (settings, held, _))| Self { pair, held, settings });
        orders.rev().max_by_key(|order| (order.pair.1.is_none(), order.pair.0.is_none(), order.held))
    }

    fn in_words(&self, factor: &Factor, measure: &Counted) -> Markup {
        let name = |level: &str| {
            let level = clipped(level, 80);
            html! { code { @if let Factor::Tag(_) = factor { (factor) "=" } (level) } }
        };
        let kind = if let Factor::Tag(_) = factor { "value".into() } else { factor.to_string() };
        html! {
            "The " (measure.rate()) " is "
            @match self.pair {
                (Some(high), Some(low)) => { "higher for " (name(high)) " than for " (name(low)) }
                (Some(high), None) => { "higher for " (name(high)) " than for any other " (kind) }
                (None, low) => { "lower for " (name(low.unwrap_or_default())) " than for any other " (kind) }
            }
            @if self.held < self.settings {
                " in " (self.held) " of " (self.settings) " like-for-like comparisons"
            } @else if self.settings > 1 {
                " in all " (self.settings) " like-for-like comparisons"
            }
            ". "
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Count;

    /// From the SDCs among 100 runs.
    fn order(settings: &[&[u64]]) -> Option<(Option<&'static str>, Option<&'static str>, usize)> {
        let rate = |&sdcs: &u64| stats::rate(Count::plain(sdcs), Count::plain(100));
        let levels = |sdcs: &&[u64]| ["a", "b", "c"].into_iter().zip(sdcs.iter().map(rate)).collect();
        Order::among(&settings.iter().map(levels).collect::<Vec<_>>()).map(|it| (it.pair.0, it.pair.1, it.held))
    }

    #[test]
    fn an_order_is_claimed_only_as_far_as_the_intervals_go() {
        assert_eq!(order(&[&[30, 20, 25]]), None);
        assert_eq!(order(&[&[60, 20, 25]]), Some((Some("a"), None, 1)));
        assert_eq!(order(&[&[60, 10, 55]]), Some((None, Some("b"), 1)));
        assert_eq!(order(&[&[45, 20, 32]]), Some((Some("a"), Some("b"), 1)));
        assert_eq!(order(&[&[60, 20], &[60, 20], &[25, 20]]), Some((Some("a"), Some("b"), 2)));
        assert_eq!(order(&[&[60, 20], &[25, 20], &[25, 20]]), None);
        assert_eq!(order(&[&[60, 20], &[60, 20], &[20, 60]]), None);
    }
}
