//! Horizontal bars, such as a ranking.

use maud::html;

use super::{Bar, Chart, GRID, INK, MARGIN, ONE_COLUMN, axis::Axis, legend::legend, line, text};

const THICKNESS: f64 = 8.0;
const ROW: f64 = 20.5;

/// Each lies below its label and beside its note.
pub fn rows(title: &str, bars: &[Bar], across: &str, whisker: &str) -> Chart {
    let (legend, top) = legend(bars.iter(), whisker, None, ONE_COLUMN);
    let axis = Axis::over(bars);
    let edge = ONE_COLUMN - MARGIN;
    let notes = text::widest(bars.iter().map(|bar| &*bar.note)).min(ONE_COLUMN / 2.0);
    let (left, right) = (MARGIN + 2.0, edge - notes - 6.0);
    let x = |share: f64| left + (right - left) * share;
    let bottom = top + ROW * bars.len() as f64 + 1.0;
    let across = text::fitted(across, edge - left);
    let body = html! {
        (legend)
        @for (index, bar) in bars.iter().enumerate() {
            @let y = top + ROW * index as f64;
            @let middle = y + 10.0 + THICKNESS / 2.0;
            (text::at(left, y + 4.5, "start", &text::fitted(&bar.label, edge - left)))
            @for (share, _) in axis.ticks() {
                (line((x(share), middle - THICKNESS / 2.0), (x(share), middle + THICKNESS / 2.0), GRID))
            }
            (bar.draw(THICKNESS, |rate, aside| (x(rate / axis.top), middle + aside)))
            @if !bar.note.is_empty() { (text::at(edge, middle, "end", &text::fitted(&bar.note, notes))) }
        }
        (line((left, bottom), (right, bottom), INK))
        @for (share, label) in axis.ticks() {
            (line((x(share), bottom), (x(share), bottom + 2.0), INK))
            (text::at(x(share), bottom + 7.5, "middle", &label))
        }
        (text::at(x(0.5).max(left + text::width(&across) / 2.0), bottom + 17.5, "middle", &across))
    };
    Chart { title: title.into(), width: ONE_COLUMN, height: bottom + 22.5 + MARGIN, body }
}
