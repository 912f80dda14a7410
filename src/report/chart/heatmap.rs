//! Rates in a grid of names and bits. A cell's colour is its rate, and its height says how many runs that rests on.

use maud::{Markup, html};

use super::{Chart, GRID, INK, MARGIN, ONE_COLUMN, clipped, line, palette::SHADES, pt, text};
use crate::{
    report::tally::with_interval,
    stats::{self, Count},
};

/// Each with the fewest runs that get it.
const HEIGHTS: [(f64, &str, f64); 3] = [(0.0, "1–4", 2.4), (5.0, "5–19", 5.0), (20.0, "20+", 8.4)];
const ROW: f64 = 9.6;
const WIDEST_LABEL: f64 = 76.0;
/// For the name of the highest bit.
const RIGHT_MARGIN: f64 = 13.0;

/// The values of one type.
pub struct Grid {
    pub title: String,
    pub bits: u64,
    pub bits_a_column: u64,
    /// Of a floating-point type.
    pub mantissa_bits: Option<u64>,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub label: String,
    /// For each column, the runs that count and all its runs.
    pub cells: Vec<(Count, Count)>,
}

/// `rate` says what the colours are.
pub fn heatmap(title: &str, grids: &[Grid], rate: &str) -> Chart {
    let labels = grids.iter().flat_map(|grid| grid.rows.iter().map(|row| &*row.label).chain([&*grid.title]));
    let label_width = text::widest(labels).mul_add(text::BOLD, 1.0).min(WIDEST_LABEL);
    let (left, right) = (MARGIN + label_width + 3.0, ONE_COLUMN - MARGIN - RIGHT_MARGIN);
    let (legend, mut top) = legend(rate);
    let mut drawn = vec![legend];
    for grid in grids {
        let (markup, bottom) = grid.draw((left, right), top);
        drawn.push(markup);
        top = bottom;
    }
    let body = html! {
        @for part in drawn { (part) }
        (text::at(ONE_COLUMN / 2.0, top + 1.0, "middle", "Bit (0 is the least significant)"))
    };
    Chart { title: title.into(), width: ONE_COLUMN, height: top + 6.0 + MARGIN, body }
}

fn swatch(x: f64, middle: f64, (width, height): (f64, f64), fill: &str) -> Markup {
    html! { rect x=(pt(x)) y=(pt(middle - height / 2.0)) width=(pt(width)) height=(height) fill=(fill) {} }
}

/// With its height.
fn legend(rate: &str) -> (Markup, f64) {
    const SWATCH: f64 = 6.0;
    let entries = |middle: f64, entries: &[(&str, f64, &str)]| {
        let mut x = MARGIN;
        let entry = |&(name, height, fill): &(&str, f64, &str)| {
            let start = x;
            x += SWATCH + 2.0 + text::width(name) + 5.0;
            html! { (swatch(start, middle, (SWATCH, height), fill)) (text::at(start + SWATCH + 2.0, middle, "start", name)) }
        };
        html! { @for entry in entries.iter().map(entry) { (entry) } }
    };
    let middle = |line: u8| MARGIN + 4.0 + 10.0 * f64::from(line);
    let markup = html! {
        (text::at(MARGIN, middle(0), "start", &format!("Colour: {rate} (%)")))
        (entries(middle(1), &SHADES.map(|(_, name, fill)| (name, SWATCH, fill))))
        (text::at(MARGIN, middle(2), "start", "Height: faults in the cell; blank if none"))
        (entries(middle(3), &HEIGHTS.map(|(_, name, height)| (name, height, "#8a939e"))))
    };
    (markup, middle(3) + 8.0)
}

impl Grid {
    /// With where it ends.
    fn draw(&self, (left, right): (f64, f64), top: f64) -> (Markup, f64) {
        let x = |bit: u64| left + (right - left) * bit.min(self.bits) as f64 / self.bits as f64;
        let first = top + 10.0;
        let bottom = first + ROW * self.rows.len() as f64;
        let label_width = left - 3.0 - MARGIN;
        let title_width = if self.mantissa_bits.is_some() { label_width } else { right - MARGIN };
        let step =
            (self.bits.div_ceil(8).max(self.bits_a_column)).next_power_of_two() * if self.bits > 999 { 4 } else { 1 };
        let ticks = (0..self.bits.div_ceil(step)).map(|tick| tick * step);
        let markup = html! {
            g font-weight="bold" { (text::at(MARGIN, top + 5.0, "start", &text::fitted(&self.title, title_width / text::BOLD))) }
            @for (index, row) in self.rows.iter().enumerate() {
                @let middle = first + ROW * (index as f64 + 0.5);
                g { title { (clipped(&row.label, 300)) } (text::at(left - 3.0, middle, "end", &text::fitted(&row.label, label_width))) }
                @for (column, &(part, whole)) in (0..).zip(&row.cells).filter(|(_, (_, whole))| whole.runs() > 0) {
                    @let bit = column * self.bits_a_column;
                    (cell((x(bit), x(bit + self.bits_a_column)), middle, bit, part, whole))
                }
            }
            @if let Some(mantissa) = self.mantissa_bits {
                @let (exponent, sign) = (x(mantissa), x(self.bits - 1));
                @let name = if text::width("exponent") + 2.0 < sign - exponent { "exponent" } else { "exp." };
                (text::at((left + exponent) / 2.0, top + 5.0, "middle", "mantissa"))
                (text::at((exponent + sign) / 2.0, top + 5.0, "middle", name))
                (text::at(sign + 1.0, top + 5.0, "start", "sign"))
                @for edge in [exponent, sign] { (line((edge, top + 2.0), (edge, bottom), INK)) }
            }
            (line((left, first), (right, first), GRID))
            (line((left, bottom), (right, bottom), INK))
            @for bit in ticks.filter(|&bit| x(self.bits - 1) - x(bit) > 12.0).chain((self.bits < 1000).then_some(self.bits - 1)) {
                @let middle = (x(bit) + x(bit + 1)) / 2.0;
                (line((middle, bottom), (middle, bottom + 2.0), INK))
                (text::at(middle, bottom + 7.0, "middle", &bit.to_string()))
            }
        };
        (markup, bottom + 15.0)
    }
}

fn cell((left, right): (f64, f64), middle: f64, bit: u64, part: Count, whole: Count) -> Markup {
    const GAP: f64 = 0.4;
    let rate = stats::rate(part, whole);
    let (.., fill) = SHADES.into_iter().find(|(most, ..)| rate.value <= *most).unwrap_or(SHADES[SHADES.len() - 1]);
    let is_reached = |(fewest, ..): &(f64, &str, f64)| rate.is_exact() || whole.effective_runs() >= *fewest;
    let (.., height) = HEIGHTS.into_iter().rfind(is_reached).unwrap_or(HEIGHTS[0]);
    html! {
        rect x=(pt(left + GAP / 2.0)) y=(pt(middle - height / 2.0)) width=(pt((right - left - GAP).max(GAP))) height=(height) fill=(fill) {
            title { "bit " (bit) ": " (part.runs()) " of " (whole.runs()) ", " (with_interval(rate)) }
        }
    }
}
