//! Charts as SVG, sized for a paper. Lengths are in points, and a page scales the same drawing.

mod axis;
mod bar;
mod columns;
mod grouped;
mod legend;
mod ratios;
mod rows;
mod text;

use maud::{Markup, html};

pub use bar::Bar;
pub use columns::columns;
pub use grouped::{Group, Panel, grouped};
pub use legend::{STACK, colour, label};
pub use ratios::ratios;
pub use rows::rows;
pub use text::clipped;

const POINTS_AN_INCH: f64 = 72.0;
/// The width of a paper's column: 3.3 in.
pub const ONE_COLUMN: f64 = 3.3 * POINTS_AN_INCH;
pub const TWO_COLUMNS: f64 = 7.0 * POINTS_AN_INCH;
/// Kept clear on every side.
const MARGIN: f64 = 2.0;
const INK: &str = "#1c2530";
const GRID: &str = "#c9cfd6";

pub struct Chart {
    /// It is not drawn, since a paper has its own caption.
    title: String,
    width: f64,
    height: f64,
    body: Markup,
}

impl Chart {
    pub fn title(&self) -> &str {
        &self.title
    }

    /// The text of a file that needs no other.
    pub fn svg(&self) -> String {
        let inches = |points: f64| format!("{}in", (points / POINTS_AN_INCH * 1e3).round() / 1e3);
        let svg = html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(inches(self.width)) height=(inches(self.height))
                viewBox=(self.view_box()) {
                title { (clipped(&self.title, 300)) }
                rect width=(pt(self.width)) height=(pt(self.height)) fill="#fff" {}
                (self.drawing())
            }
        };
        svg.into_string() + "\n"
    }

    /// For a page, where it is as wide as what holds it.
    pub fn inline(&self) -> Markup {
        html! { svg role="img" aria-label=(clipped(&self.title, 300)) viewBox=(self.view_box()) { (self.drawing()) } }
    }

    fn view_box(&self) -> String {
        format!("0 0 {} {}", pt(self.width), pt(self.height))
    }

    fn drawing(&self) -> Markup {
        html! {
            g font-family=(text::FONT) font-size=(text::SIZE) fill=(INK) stroke-width="0.5"
                text-rendering="geometricPrecision" { (self.body) }
        }
    }
}

/// A length as it is written.
fn pt(length: f64) -> f64 {
    (length * 100.0).round() / 100.0
}

fn line(from: (f64, f64), to: (f64, f64), colour: &str) -> Markup {
    html! { path d={ "M" (pt(from.0)) "," (pt(from.1)) "L" (pt(to.0)) "," (pt(to.1)) } stroke=(colour) {} }
}
