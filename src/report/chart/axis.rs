//! An axis of percentages.

use maud::{Markup, html};

use super::{Bar, GRID, INK, line, text};

pub struct Axis {
    pub top: f64,
    steps: u32,
}

impl Axis {
    /// It ends at a round rate beyond all the bars.
    pub fn over<'b>(bars: impl IntoIterator<Item = &'b Bar>) -> Self {
        let highest = bars.into_iter().map(Bar::reach).fold(0.004, f64::max).min(1.0);
        let power = 10_f64.powf((highest / 5.0).log10().floor());
        let round = [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|step| step * 5.0 >= highest);
        let step = round.unwrap_or(10.0 * power);
        let steps = (highest / step - 1e-9).ceil();
        Self { top: step * steps, steps: steps as u32 }
    }

    /// Each with its share of the axis's length.
    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let shares = (0..=self.steps).map(|step| f64::from(step) / f64::from(self.steps));
        shares.map(|share| (share, ((self.top * share * 1e5).round() / 1e3).to_string()))
    }

    /// The room that an upright one takes, with its title.
    pub const WIDTH: f64 = 27.0;

    /// On the left of a plot, with lines across it.
    pub fn upright(&self, title: &str, (left, right): (f64, f64), (top, bottom): (f64, f64)) -> Markup {
        let title = text::fitted(title, bottom - top + 8.0);
        html! {
            @for (share, label) in self.ticks() {
                @let y = bottom + (top - bottom) * share;
                (line((left, y), (right, y), if share == 0.0 { INK } else { GRID }))
                (line((left - 2.0, y), (left, y), INK))
                (text::at(left - 3.5, y, "end", &label))
            }
            (line((left, top), (left, bottom), INK))
            (text::upright(left - Self::WIDTH + 4.0, (top + bottom) / 2.0, "middle", &title))
        }
    }
}
