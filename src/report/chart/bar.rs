//! A stack of outcomes, with an interval.

use maud::{Markup, html};

use super::{INK, clipped, colour, label, pt};
use crate::{
    outcome::Outcome,
    report::{
        kind::Kind,
        tally::{Tally, interval, percent},
    },
    stats::Estimate,
};

#[derive(Clone, Default)]
pub struct Bar {
    pub label: String,
    /// Shown beside a row. Among groups it takes the place of a column that has no parts, or else is a footnote.
    pub note: String,
    pub parts: Vec<(Outcome, f64)>,
    pub whisker: Option<Estimate>,
}

impl Bar {
    /// The rates of the `stacked` outcomes, with the interval of the sum of the `marked`, which must come first.
    pub fn of_rates(label: String, tally: &Tally, stacked: &[Outcome], marked: &[Kind]) -> Self {
        if tally.injected() == 0 {
            return Self { label, ..Self::default() };
        }
        let parts = stacked.iter().map(|&outcome| (outcome, tally.rate(&[outcome]).value)).collect();
        let is_measured = marked.iter().any(|&outcome| tally.has_rate_of(outcome));
        Self { label, note: String::new(), parts, whisker: is_measured.then(|| tally.rate(marked)) }
    }

    /// An exact rate gets none.
    pub(super) fn line(&self) -> Option<Estimate> {
        self.whisker.filter(|rate| !rate.is_exact())
    }

    /// Each part with where it starts and ends.
    pub(super) fn stacked(&self) -> impl Iterator<Item = (Outcome, f64, f64)> {
        self.parts.iter().filter(|(_, size)| *size > 0.0).scan(0.0, |end, &(outcome, size)| {
            *end += size;
            Some((outcome, *end - size, *end))
        })
    }

    /// How far it or its whisker goes.
    pub(super) fn reach(&self) -> f64 {
        self.parts.iter().map(|(_, size)| size).sum::<f64>().max(self.whisker.map_or(0.0, |whisker| whisker.high))
    }

    /// `place` turns a rate, and a distance from the bar's middle line, into a point.
    pub(super) fn draw(&self, thickness: f64, place: impl Fn(f64, f64) -> (f64, f64)) -> Markup {
        let point = |rate, aside| {
            let (x, y) = place(rate, aside);
            format!("{},{}", pt(x), pt(y))
        };
        let across = |rate, half: f64| format!("M{}L{}", point(rate, -half), point(rate, half));
        let cap = (thickness / 4.0).min(2.0);
        html! {
            g {
                title { (self.in_words()) }
                @for (outcome, start, end) in self.stacked() {
                    @let (from, to) = (place(start, -thickness / 2.0), place(end, thickness / 2.0));
                    rect x=(pt(from.0.min(to.0))) y=(pt(from.1.min(to.1))) width=(pt((to.0 - from.0).abs()))
                        height=(pt((to.1 - from.1).abs())) fill=(colour(outcome)) {}
                }
                @if let Some(Estimate { low, high, .. }) = self.line() {
                    @let caps = across(low, cap) + &across(high, cap);
                    @let path = format!("M{}L{}{caps}", point(low, 0.0), point(high, 0.0));
                    // An outline shows it on the dark colours, but would hide a thin bar.
                    @if thickness > 5.0 { path d=(path) stroke="#fff" stroke-opacity="0.7" stroke-width="1.4" {} }
                    path d=(path) stroke=(INK) stroke-width=(if thickness > 5.0 { 0.7 } else { 0.4 }) {}
                }
            }
        }
    }

    fn in_words(&self) -> String {
        let parts = self.stacked().map(|(outcome, start, end)| format!("{} {}", label(outcome), percent(end - start)));
        let whisker = self.line().map(|whisker| format!("line {}", interval(whisker)));
        let name = Some(clipped(&self.label, 300)).filter(|name| !name.is_empty());
        name.into_iter().chain(parts).chain(whisker).collect::<Vec<_>>().join(", ")
    }
}
