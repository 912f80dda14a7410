//! A finished drawing, as a file or as part of a page.

use maud::{Markup, html};

use super::text::{self, clipped, pt};

const POINTS_AN_INCH: f64 = 72.0;
/// The width of a paper's column: 3.3 in.
pub const ONE_COLUMN: f64 = 3.3 * POINTS_AN_INCH;
pub const TWO_COLUMNS: f64 = 7.0 * POINTS_AN_INCH;
/// Kept clear on every side.
pub const MARGIN: f64 = 2.0;
pub const INK: &str = "#1c2530";
pub const GRID: &str = "#c9cfd6";

pub struct Chart {
    /// It is not drawn, since a paper has its own caption.
    pub(super) title: String,
    pub(super) width: f64,
    pub(super) height: f64,
    pub(super) body: Markup,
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

pub fn line(from: (f64, f64), to: (f64, f64), colour: &str) -> Markup {
    html! { path d={ "M" (pt(from.0)) "," (pt(from.1)) "L" (pt(to.0)) "," (pt(to.1)) } stroke=(colour) {} }
}
