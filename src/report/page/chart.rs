//! Stacked bars and columns as SVG. Widths are percentages, so a chart fits any screen and its text keeps its size.

use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::words::{clipped, label};
use crate::{
    outcome::Outcome,
    report::tally::{FAILURES, Tally, interval, percent},
    stats::Estimate,
};

/// Failures first, so that their sum can be read off the axis.
pub const STACK: [Outcome; 6] =
    [Outcome::Sdc, Outcome::Crash, Outcome::Hang, Outcome::NoOutput, Outcome::Detected, Outcome::Masked];
const INK: &str = "#1c2530";
const FAINT: &str = "#56616e";
const FONT: &str = "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif";
/// The width of a plot on a phone.
const NARROWEST: usize = 270;

/// They differ in lightness as well as in hue, for colour-blind readers and grey print.
pub fn colour(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Sdc => "#c8401b",
        Outcome::Crash => "#f2b13c",
        Outcome::Hang => "#53308f",
        Outcome::NoOutput => "#16181b",
        Outcome::Detected => "#4a9fd8",
        Outcome::Masked | Outcome::Failed => "#d5dbe2",
    }
}

pub struct Bar {
    pub label: String,
    pub note: String,
    pub parts: Vec<(Outcome, f64)>,
    pub whisker: Estimate,
}

impl Bar {
    /// The rates of some outcomes, with the interval of the failures among them.
    pub fn of_rates(label: String, tally: &Tally, outcomes: &[Outcome]) -> Self {
        let failures: Vec<Outcome> = FAILURES.into_iter().filter(|failure| outcomes.contains(failure)).collect();
        let parts = outcomes.iter().map(|&outcome| (outcome, tally.rate(&[outcome]).value)).collect();
        Self { label, note: String::new(), parts, whisker: tally.rate(&failures) }
    }

    /// Each part with where it starts.
    fn stacked(&self) -> impl Iterator<Item = (Outcome, f64, f64)> {
        self.parts.iter().filter(|(_, size)| *size > 0.0).scan(0.0, |end, &(outcome, size)| {
            *end += size;
            Some((outcome, *end - size, size))
        })
    }

    fn tooltip(&self) -> Markup {
        html! {
            title { (clipped(&self.label, 300)) ": " (percent(self.whisker.value)) " (" (interval(self.whisker)) ")" }
        }
    }
}

pub struct Chart {
    body: Markup,
    legend: Vec<Outcome>,
    height: usize,
    /// Room on the left for an axis.
    margin: usize,
}

fn across(fraction: f64) -> String {
    format!("{:.2}%", 100.0 * fraction)
}

/// How far the longest bar or its whisker goes.
fn reach(bars: &[Bar]) -> f64 {
    let reach = |bar: &Bar| bar.whisker.high.max(bar.parts.iter().map(|(_, size)| size).sum());
    bars.iter().map(reach).fold(0.004, f64::max).min(1.0)
}

/// A round top for an axis, and the number of steps to it.
fn axis(bars: &[Bar]) -> (f64, u32) {
    let highest = reach(bars);
    let power = 10_f64.powf((highest / 5.0).log10().floor());
    let step =
        [1.0, 2.0, 5.0].map(|m| m * power).into_iter().find(|step| step * 5.0 >= highest).unwrap_or(10.0 * power);
    let steps = (highest / step - 1e-9).ceil();
    (step * steps, steps as u32)
}

/// Masked alone needs no legend.
fn legend(bars: &[Bar]) -> Vec<Outcome> {
    let used = |&outcome: &Outcome| bars.iter().flat_map(Bar::stacked).any(|part| part.0 == outcome);
    Some(STACK.into_iter().filter(used).collect::<Vec<_>>())
        .filter(|used| *used != [Outcome::Masked])
        .unwrap_or_default()
}

/// Outlined in white, to show on any colour.
fn whisker(from: (&str, &str), to: (&str, &str)) -> Markup {
    html! {
        @for (stroke, width) in [("#ffffff90", "3.6"), (INK, "1.6")] {
            line x1=(from.0) y1=(from.1) x2=(to.0) y2=(to.1) stroke=(stroke) stroke-width=(width) {}
        }
    }
}

/// Horizontal bars, each below its label. The longest takes `room` of the width; a note goes beside the bar if that
/// leaves space, and else beside the label.
pub fn bars(bars: &[Bar], room: f64) -> Chart {
    const ROW: usize = 41;
    let scale = room / reach(bars);
    let body = html! {
        @for (index, bar) in bars.iter().enumerate() {
            @let y = ROW * index;
            @let middle = (y + 25).to_string();
            g {
                (bar.tooltip())
                text x="0" y=(y + 12) font-size="13" fill=(INK) {
                    (clipped(&bar.label, if room < 1.0 { 50 } else { 38 }))
                }
                text x="100%" y=(y + if room < 1.0 { 29 } else { 12 }) text-anchor="end" fill=(FAINT) { (bar.note) }
                @for (outcome, start, size) in bar.stacked() {
                    rect x=(across(start * scale)) y=(y + 17) width=(across(size * scale)) height="16"
                    fill=(colour(outcome)) {}
                }
                (whisker((&across(bar.whisker.low * scale), &middle), (&across(bar.whisker.high * scale), &middle)))
            }
        }
    };
    Chart { body, legend: legend(bars), height: ROW * bars.len(), margin: 0 }
}

/// Columns over an axis, with as many of their labels as fit a narrow screen. One without parts is a gap.
pub fn columns(bars: &[Bar], axis_title: &str) -> Chart {
    const PLOT: f64 = 170.0;
    let (highest, steps) = axis(bars);
    let y = |rate: f64| format!("{:.1}", 8.0 + PLOT * (1.0 - rate / highest));
    let longest = bars.iter().map(|bar| bar.label.chars().count()).max().unwrap_or(1);
    let width = 1.0 / bars.len() as f64;
    let every = (bars.len() * (7 * longest + 8)).div_ceil(NARROWEST).next_power_of_two();
    let body = html! {
        @for rate in (0..=steps).map(|step| highest * f64::from(step) / f64::from(steps)) {
            line x1="0" x2="100%" y1=(y(rate)) y2=(y(rate)) stroke="#e3e7ec" {}
            text x="-6" y=(y(rate)) dy="4" text-anchor="end" fill=(FAINT) { ((rate * 1e5).round() / 1e3) "%" }
        }
        @for (index, bar) in bars.iter().enumerate() {
            @let left = across(width * (index as f64 + 0.1));
            @let middle = across(width * (index as f64 + 0.5));
            @if !bar.parts.is_empty() {
                g {
                    (bar.tooltip())
                    @for (outcome, start, size) in bar.stacked() {
                        rect x=(left) y=(y(start + size)) width=(across(width * 0.8))
                            height=(format!("{:.1}", PLOT * size / highest)) fill=(colour(outcome)) {}
                    }
                    @let low = y(bar.whisker.low);
                    @let high = y(bar.whisker.high);
                    // On thin columns an outline would hide the column.
                    @if bars.len() > 16 {
                        line x1=(middle) x2=(middle) y1=(low) y2=(high) stroke=(INK) stroke-opacity="0.7" {}
                    } @else {
                        (whisker((&middle, &low), (&middle, &high)))
                    }
                }
            }
            @if index % every == 0 {
                text x=(middle) y=(y(0.0)) dy="16" text-anchor="middle" fill=(FAINT) { (bar.label) }
            }
        }
        text x="50%" y=(y(0.0)) dy="35" text-anchor="middle" fill=(INK) { (axis_title) }
    };
    Chart { body, legend: legend(bars), height: PLOT as usize + 50, margin: 38 }
}

impl Chart {
    /// With a link that saves it as `FILE.svg`, which needs no script.
    pub fn figure(&self, title: &str, caption: &str, file: &str) -> Markup {
        let drawing = html! { g font-family=(FONT) font-size="12" { (self.body) } };
        let alone = html! {
            svg xmlns="http://www.w3.org/2000/svg" width="640" height=(self.height + 48) {
                title { (title) }
                rect width="100%" height="100%" fill="#fff" {}
                @for (index, &outcome) in self.legend.iter().enumerate() {
                    rect x=(12 + 90 * index) y="12" width="11" height="11" rx="2" fill=(colour(outcome)) {}
                    text x=(28 + 90 * index) y="22" font-family=(FONT) font-size="12" { (label(outcome)) }
                }
                svg x=(self.margin + 12) y="36" width=(616 - self.margin) height=(self.height) overflow="visible" {
                    (drawing)
                }
            }
        };
        html! {
            figure {
                h3 { (title) }
                div.legend {
                    @for &outcome in &self.legend {
                        span { i style={ "background:" (colour(outcome)) } {} (label(outcome)) }
                    }
                }
                div.plot style={ "padding-left:" (self.margin) "px" } {
                    svg role="img" aria-label=(title) width="100%" height=(self.height) overflow="visible" { (drawing) }
                }
                figcaption {
                    (caption) " " a.save download={ (file) ".svg" } href=(data_url(&alone.0)) { "Save as SVG" }
                }
            }
        }
    }
}

fn data_url(svg: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'=')
        .remove(b'/')
        .remove(b'.')
        .remove(b'-')
        .remove(b',')
        .remove(b':')
        .remove(b'(')
        .remove(b')');
    format!("data:image/svg+xml;charset=utf-8,{}", utf8_percent_encode(svg, ESCAPED))
}
