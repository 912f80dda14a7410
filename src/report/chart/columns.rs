//! Stacked columns in an order of their own, such as time.

use maud::html;

use super::{Bar, Chart, MARGIN, ONE_COLUMN, axis::Axis, legend::legend, text};

const PLOT: f64 = 92.0;

/// With as many of their labels as fit. A bar without parts is a gap.
pub fn columns(title: &str, bars: &[Bar], across: &str, up: &str, whisker: &str) -> Chart {
    let (legend, below_legend) = legend(bars.iter(), whisker, None, ONE_COLUMN);
    let axis = Axis::over(bars);
    let label_width = text::widest(bars.iter().map(|bar| &*bar.label));
    let (left, right) = (MARGIN + Axis::WIDTH, ONE_COLUMN - MARGIN);
    let (top, bottom) = (below_legend + 4.0, below_legend + 4.0 + PLOT);
    let pitch = (right - left) / bars.len() as f64;
    let every = (((label_width + 2.0) / pitch).ceil() as usize).next_power_of_two();
    let body = html! {
        (legend)
        (axis.upright(up, (left, right), (top, bottom)))
        @for (index, bar) in bars.iter().enumerate() {
            @let x = left + pitch * (index as f64 + 0.5);
            (bar.draw((pitch * 0.8).min(30.0), |rate, aside| (x + aside, bottom - PLOT * rate / axis.top)))
            @if index % every == 0 && x + text::width(&bar.label) / 2.0 < ONE_COLUMN {
                (text::at(x, bottom + 8.0, "middle", &bar.label))
            }
        }
        (text::at((left + right) / 2.0, bottom + 19.0, "middle", &text::fitted(across, right - left)))
    };
    Chart { title: title.into(), width: ONE_COLUMN, height: bottom + 24.0 + MARGIN, body }
}
