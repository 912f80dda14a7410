//! The outcomes of all experiments: the opening figure and the table.

use maud::{Markup, html};

use super::{
    arrangement::{Arrangement, Factor, Factors, gathered},
    breakdowns::{OF_FAILURES, OF_FAULTS, UNMASKED},
    figure::Figure,
    study::Subject,
    words::{clipped, count, list},
};
use crate::{
    outcome::Outcome,
    report::{
        chart::{self, Bar, Group, ONE_COLUMN, Panel, STACK, TWO_COLUMNS},
        kind::Kind,
        tally::{Tally, interval, percent},
    },
    stats::{Count, Estimate},
};

/// More bars than this are shown two columns wide, where the screen allows.
const FEW_BARS: usize = 8;
/// Where all rates but that of masked runs are lower, an axis to 100% would leave them too small to read.
const LOW_RATE: f64 = 0.3;

/// The opening figure, a column wide; and for a suite, two columns wide.
pub struct Opening {
    pub narrow: Figure,
    pub wide: Option<Figure>,
    bars: usize,
}

fn is_judged(subject: &Subject) -> bool {
    subject.tally.has_rate_of(Outcome::Sdc)
}

fn has_intervals(subjects: &[Subject]) -> bool {
    !subjects.iter().all(Subject::is_sweep)
}

/// What stands beside a rate: its interval, or a sweep's count.
fn detail(rate: Estimate, runs: Count) -> String {
    if rate.is_exact() { count(runs.runs()) } else { interval(rate) }
}

impl Opening {
    /// `None` if no run got a fault. `subjects` are the first of those that `factors` knows.
    pub fn new(subjects: &[Subject], factors: &Factors, chosen: &[Factor]) -> Option<Self> {
        subjects.iter().find(|subject| subject.tally.injected() > 0)?;
        let any_judged = subjects.iter().any(is_judged);
        let (marked, rate) = if any_judged { (&[Kind::SDC][..], "SDC") } else { (&Kind::FAILURES[..], "failure") };
        let whisker = if any_judged { "95% interval of SDC" } else { OF_FAILURES };
        let is_low = |one: &Subject| one.tally.injected() == 0 || one.tally.rate(UNMASKED).high < LOW_RATE;
        let is_zoomed = subjects.len() > 1 && subjects.iter().all(is_low);
        let bar = |subject: &Subject, label: String| Bar {
            note: match subject.tally.injected() {
                0 => "no rate".into(),
                _ if is_judged(subject) || !any_judged => String::new(),
                _ => "output not judged".into(),
            },
            ..Bar::of_rates(label, &subject.tally, if is_zoomed { UNMASKED } else { &STACK }, marked)
        };
        let caption = format!(
            "Shares of the runs that got a fault{}.{}",
            if is_zoomed { "; the rest were masked" } else { "" },
            if has_intervals(subjects) {
                format!(" Lines are 95% intervals of the {rate} rate.")
            } else {
                String::new()
            }
        );
        let figure = |chart, caption: &str, file: &str| Figure { chart, caption: caption.into(), file: file.into() };
        if let [only] = subjects {
            let chart = chart::rows("Outcomes", &[bar(only, only.row.clone())], OF_FAULTS, whisker);
            return Some(Self { narrow: figure(chart, &caption, "outcomes.svg"), wide: None, bars: 1 });
        }
        let Arrangement { groups, bars, panels } = factors.arrange(chosen);
        let group = |(label, experiments): (String, Vec<usize>)| {
            let labels = factors.distinct_labels(&bars, &experiments);
            let bars = experiments.iter().zip(labels).map(|(&index, label)| bar(&subjects[index], label));
            Group { label, bars: bars.collect() }
        };
        let panel = |(title, experiments): (String, Vec<usize>)| {
            let groups = gathered(experiments, |&index| factors.label(&groups, index));
            Panel { title, groups: groups.into_iter().map(group).collect() }
        };
        let in_order = factors.sorted(&[&panels[..], &groups, &bars].concat(), (0..subjects.len()).collect());
        let drawn: Vec<Panel> =
            gathered(in_order, |&index| factors.title(&panels, index)).into_iter().map(panel).collect();
        let title = format!("Outcomes by {}", list([groups, bars, panels].concat()));
        let chart = |width| chart::grouped(&title, &drawn, OF_FAULTS, whisker, width);
        Some(Self {
            narrow: figure(chart(ONE_COLUMN), &caption, "outcomes.svg"),
            wide: Some(figure(chart(TWO_COLUMNS), &caption, "outcomes-wide.svg")),
            bars: subjects.len(),
        })
    }

    pub fn show(&self) -> Markup {
        let Self { narrow, wide, bars } = self;
        let Some(wide) = wide else { return narrow.show() };
        html! {
            figure.suite {
                h4 { (narrow.chart.title()) }
                @if *bars > FEW_BARS {
                    div.narrow { (narrow.chart.inline()) }
                    div.wide { (wide.chart.inline()) }
                } @else {
                    (narrow.chart.inline())
                }
                figcaption {
                    (narrow.caption) " " (narrow.link("Save as SVG")) " " (wide.link("Save for two columns"))
                }
            }
        }
    }
}

pub fn tiles(tally: &Tally) -> Markup {
    let shown = in_order().filter(|kind| tally.injected() > 0 && tally.kinds().contains(kind));
    html! {
        div.tiles {
            @for outcome in shown {
                @let rate = tally.rate(&[outcome]);
                div style={ "border-color:" (chart::colour(outcome.outcome())) } {
                    span { (label(outcome)) } b { (percent(rate.value)) } small { (detail(rate, tally.of(&[outcome]))) }
                }
            }
        }
    }
}

/// As they are stacked, with critical SDCs after all SDCs.
fn in_order() -> impl Iterator<Item = Kind> {
    let [sdc, others @ ..] = STACK.map(Kind::Of);
    [sdc, Kind::Critical].into_iter().chain(others)
}

fn label(kind: Kind) -> &'static str {
    if kind == Kind::Critical { "Critical SDC" } else { chart::label(kind.outcome()) }
}

fn occurring(subjects: &[Subject]) -> Vec<Kind> {
    in_order().filter(|kind| subjects.iter().any(|subject| subject.tally.kinds().contains(kind))).collect()
}

/// What the outcomes mean, and what the rates do not show.
pub fn remarks(subjects: &[Subject]) -> Markup {
    let outcomes = occurring(subjects);
    let remarked: Vec<_> = subjects.iter().filter(|subject| !subject.tally.remarks().is_empty()).collect();
    html! {
        p.absent {
            @if outcomes.contains(&Kind::SDC) {
                "SDC: a wrong output, with no sign of trouble. Masked: the right output. "
            }
            @if outcomes.contains(&Kind::Critical) {
                "Critical SDC: one of the SDCs, in which a line that " code { "criticalLines" } " matches differs. "
            }
            @if outcomes.contains(&Outcome::Detected.into()) {
                "Detected: the program reported the error, which is no failure. "
            }
            @match (has_intervals(subjects), subjects.iter().any(Subject::is_sweep)) {
                (true, true) => "Small figures are 95% intervals, or a sweep's exact counts. ",
                (false, true) => "Small figures are exact counts. ",
                _ => "Small figures are 95% intervals. ",
            }
            @if let [only] = subjects { (only.tally.remarks().join(" ")) }
        }
        @if subjects.len() > 1 && !remarked.is_empty() {
            details.absent open[remarked.len() <= 3] {
                summary { "Remarks on " (remarked.len()) " of them" }
                @for Subject { row, tally, .. } in remarked {
                    p { (clipped(row, 200)) ": " (tally.remarks().join(" ")) }
                }
            }
        }
    }
}

/// A row for each experiment. `anchor` gives the place of its details, if it has any.
pub fn table(subjects: &[Subject], anchor: impl Fn(usize) -> Option<String>) -> Markup {
    let columns = occurring(subjects);
    let any_success = subjects.iter().any(|subject| subject.tally.successes().is_some());
    html! {
        div.scroll {
            table.rates {
                thead {
                    tr {
                        th { "Experiment" } th { "Faults" } @for &outcome in &columns { th { (label(outcome)) } }
                        @if any_success { th { "Success" } }
                    }
                }
                @for (index, Subject { row, tally, .. }) in subjects.iter().enumerate() {
                    tr {
                        th scope="row" { a href=[anchor(index).map(|id| format!("#{id}"))] { (clipped(row, 200)) } }
                        td { (count(tally.injected())) }
                        @for &outcome in &columns {
                            @let rate = tally.rate(&[outcome]);
                            @if tally.injected() > 0 && tally.has_rate_of(outcome) {
                                td { (percent(rate.value)) " " small { (detail(rate, tally.of(&[outcome]))) } }
                            } @else {
                                td { "–" }
                            }
                        }
                        @if let Some((rate, runs)) = tally.success_rate().zip(tally.successes()) {
                            td { (percent(rate.value)) " " small { (detail(rate, runs)) } }
                        } @else if any_success {
                            td { "–" }
                        }
                    }
                }
            }
        }
    }
}
