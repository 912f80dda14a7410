//! Ratios of B's failures to A's with their intervals: a forest plot.

use maud::{Markup, html};

use super::{Chart, GRID, INK, MARGIN, ONE_COLUMN, clipped, line, pt, text};
use crate::{report::tally::figure, stats::Estimate};

const LABEL_WIDTH: f64 = 76.0;
const THRESHOLD: &str = "#cf4419";
/// The ticks of each axis that can be drawn. What lies beyond the last gets an arrow.
const AXES: [[f64; 5]; 6] = [
    [0.8, 0.9, 1.0, 1.1, 1.25],
    [0.5, 0.7, 1.0, 1.4, 2.0],
    [0.25, 0.5, 1.0, 2.0, 4.0],
    [0.1, 0.3, 1.0, 3.0, 10.0],
    [0.04, 0.2, 1.0, 5.0, 25.0],
    [0.01, 0.1, 1.0, 10.0, 100.0],
];

/// On a logarithmic axis around 1. A value of NaN says that neither side failed. `threshold` is a ratio too.
pub fn ratios(title: &str, rows: &[(String, Estimate)], threshold: Option<f64>) -> Chart {
    let measured = rows.iter().map(|(_, ratio)| ratio).filter(|ratio| !ratio.value.is_nan());
    let numbers = measured.flat_map(|ratio| [ratio.low, ratio.value, ratio.high]).chain(threshold);
    let reach = numbers.map(|number| number.ln().abs()).filter(|reach| reach.is_finite()).fold(0.0, f64::max);
    let ticks = AXES.into_iter().find(|ticks| ticks[4].ln() >= reach).unwrap_or(AXES[AXES.len() - 1]);
    let labels = text::widest(rows.iter().map(|(label, _)| &**label)).min(LABEL_WIDTH);
    let values =
        text::widest(rows.iter().map(|(_, ratio)| value(ratio)).collect::<Vec<_>>().iter().map(|text| &**text));
    let (left, right) = (MARGIN + labels + 9.0, ONE_COLUMN - MARGIN - values - 9.0);
    let scale = Scale { left, right, end: ticks[4] };
    let top = MARGIN + if threshold.is_some() { text::LINE + 1.0 } else { 0.0 };
    let mut bottom = top;
    let mut drawn = Vec::new();
    for (label, ratio) in rows {
        let lines = text::wrapped(label, labels, 3);
        let height = text::LINE * lines.len() as f64 + 4.5;
        let middle = bottom + height / 2.0;
        drawn.push(html! {
            @for (index, line) in lines.iter().enumerate() {
                (text::at(MARGIN, bottom + 2.25 + text::LINE * (index as f64 + 0.5), "start", line))
            }
            g {
                @let limits = [ratio.low, ratio.high].map(figure).join("–");
                title { (clipped(label, 300)) ": " (value(ratio)) " (" (limits) ")" }
                (scale.interval(ratio, middle))
            }
            (text::at(ONE_COLUMN - MARGIN, middle, "end", &value(ratio)))
        });
        bottom += height;
    }
    let body = html! {
        @for tick in ticks {
            @let x = scale.x(tick);
            (line((x, top), (x, bottom), if tick == 1.0 { INK } else { GRID }))
            (line((x, bottom), (x, bottom + 2.0), INK))
            (text::at(x, bottom + 7.5, "middle", &tick.to_string()))
        }
        @if let Some(threshold) = threshold {
            @let label = format!("threshold {}", figure(threshold));
            @let x = scale.x(threshold);
            g stroke-dasharray="2 1.5" stroke-width="0.8" { (line((x, top), (x, bottom), THRESHOLD)) }
            (text::at(x.min(ONE_COLUMN - MARGIN - text::width(&label) / 2.0), MARGIN + 4.0, "middle", &label))
        }
        @for row in &drawn { (row) }
        (line((left, bottom), (right, bottom), INK))
        (text::at(left - 6.0, bottom + 17.0, "start", "B fails less"))
        (text::at(right + 6.0, bottom + 17.0, "end", "B fails more"))
        (text::at(scale.x(1.0), bottom + 27.0, "middle", "Failures of B over A"))
    };
    Chart { title: title.into(), width: ONE_COLUMN, height: bottom + 32.0 + MARGIN, body }
}

fn value(ratio: &Estimate) -> String {
    if ratio.value.is_nan() { "–".into() } else { figure(ratio.value) }
}

struct Scale {
    left: f64,
    right: f64,
    /// The ratio at the right end, and the inverse of that at the left.
    end: f64,
}

impl Scale {
    fn x(&self, ratio: f64) -> f64 {
        self.left + (self.right - self.left) * (0.5 + 0.5 * ratio.log(self.end).clamp(-1.0, 1.0))
    }

    fn holds(&self, ratio: f64) -> bool {
        ratio.log(self.end).abs() <= 1.0 + 1e-9
    }

    fn interval(&self, ratio: &Estimate, y: f64) -> Markup {
        const NEITHER: &str = "neither failed";
        if ratio.value.is_nan() {
            let (x, width) = (self.x(1.0), text::width(NEITHER));
            return html! {
                rect x=(pt(x - width / 2.0)) y=(pt(y - 4.0)) width=(pt(width)) height="8" fill="#fff" {}
                g font-style="italic" { (text::at(x, y, "middle", NEITHER)) }
            };
        }
        // An unknown limit could be anywhere.
        let (low, high) = (ratio.low.max(0.0), ratio.high.min(f64::INFINITY));
        html! {
            g stroke-width="0.9" {
                (line((self.x(low), y), (self.x(high), y), INK))
                @for limit in [low, high] {
                    @let x = self.x(limit);
                    @if self.holds(limit) {
                        (line((x, y - 2.0), (x, y + 2.0), INK))
                    } @else {
                        @let tip = if limit < 1.0 { -4.5 } else { 4.5 };
                        path.arrow d={ "M" (pt(x)) "," (pt(y - 2.2)) "v4.4l" (tip) ",-2.2z" } {}
                    }
                }
            }
            @if self.holds(ratio.value) { circle cx=(pt(self.x(ratio.value))) cy=(pt(y)) r="2.2" {} }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(value: f64, low: f64, high: f64) -> String {
        ratios("t", &[("a<b".into(), Estimate { value, low, high })], Some(1.2)).svg()
    }

    #[test]
    fn limits_beyond_the_axis_are_arrows() {
        let inf = f64::INFINITY;
        for (svg, arrows, points) in [
            (drawn(0.5, 0.25, 1.1), 0, 1),
            (drawn(0.0, 0.0, 0.4), 1, 0),
            (drawn(inf, 3.0, inf), 1, 0),
            (drawn(2.0, 0.0, inf), 2, 1),
            (drawn(1e6, 1e5, 1e7), 2, 0),
            (drawn(f64::NAN, 0.0, inf), 0, 0),
        ] {
            assert_eq!((svg.matches("arrow").count(), svg.matches("<circle").count()), (arrows, points), "{svg}");
            assert!(!svg.contains("NaN") && !svg.contains("inf") && svg.contains("a&lt;b"), "{svg}");
        }
    }

    #[test]
    fn half_and_twice_lie_equally_far_from_one() {
        let scale = Scale { left: 0.0, right: 100.0, end: 4.0 };
        assert_eq!([0.0, 0.5, 1.0, 2.0, 9.0].map(|ratio| pt(scale.x(ratio))), [0.0, 25.0, 50.0, 75.0, 100.0]);
    }
}
