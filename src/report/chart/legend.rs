//! What a chart's colours and signs mean.

use maud::{Markup, html};

use super::{Bar, INK, MARGIN, STACK, colour, label, pt, text};
use crate::outcome::Outcome;

/// It marks a column that has a note.
pub const DAGGER: &str = "†";

#[derive(Clone, Copy)]
enum Sign {
    Swatch(Outcome),
    Whisker,
    Dagger,
}

/// For the top of a chart, with its height. `whisker` says what the lines are.
pub fn legend<'b>(
    bars: impl Iterator<Item = &'b Bar> + Clone,
    whisker: &str,
    dagger: Option<&str>,
    width: f64,
) -> (Markup, f64) {
    const SWATCH: f64 = 6.0;
    const GAP: f64 = 4.0;
    const ROW: f64 = 10.0;
    let is_used = |&outcome: &Outcome| bars.clone().flat_map(Bar::stacked).any(|part| part.0 == outcome);
    let swatches = STACK.into_iter().filter(is_used).map(|outcome| (Sign::Swatch(outcome), label(outcome)));
    let line = bars.clone().any(|bar| bar.line().is_some()).then_some((Sign::Whisker, whisker));
    let signs = swatches.chain(line).chain(dagger.map(|note| (Sign::Dagger, note)));
    let (mut x, mut y) = (MARGIN, MARGIN);
    let mut items = Vec::new();
    for (sign, name) in signs {
        let length = SWATCH + 2.5 + text::width(name);
        if x + length > width - MARGIN {
            (x, y) = (MARGIN, y + ROW);
        }
        items.push((sign, name, x, y));
        x += length + GAP;
    }
    let markup = html! {
        @for &(sign, name, x, y) in &items {
            @match sign {
                Sign::Swatch(outcome) => {
                    rect x=(pt(x)) y=(y + 1.0) width=(SWATCH) height=(SWATCH) fill=(colour(outcome)) stroke=(INK)
                        stroke-width="0.3" {}
                }
                Sign::Whisker => {
                    path d={ "M" (pt(x + 1.0)) "," (y + 1.0) "h4m-2,0v6m-2,0h4" } stroke=(INK) stroke-width="0.7" {}
                }
                Sign::Dagger => (text::at(x + SWATCH / 2.0, y + 4.0, "middle", DAGGER)),
            }
            (text::at(x + SWATCH + 2.5, y + 4.0, "start", name))
        }
    };
    (markup, y + ROW + 2.0)
}
