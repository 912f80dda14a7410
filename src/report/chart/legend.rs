//! The outcomes' names and colours.

use maud::{Markup, html};

use super::{Bar, INK, MARGIN, pt, text};
use crate::outcome::Outcome;

/// SDCs and then the other failures first, so that their rate and their sum can be read off the axis.
pub const STACK: [Outcome; 6] =
    [Outcome::Sdc, Outcome::Crash, Outcome::Hang, Outcome::NoOutput, Outcome::Detected, Outcome::Masked];

pub fn label(outcome: Outcome) -> &'static str {
    ["Masked", "SDC", "Detected", "Crash", "Hang", "No output", "Failed"][outcome as usize]
}

/// They differ in lightness as well as in hue, for colour-blind readers and grey print.
pub fn colour(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Sdc => "#cf4419",
        Outcome::Crash => "#f5b642",
        Outcome::Hang => "#53308f",
        Outcome::NoOutput => "#16181b",
        Outcome::Detected => "#4a9fd8",
        Outcome::Masked | Outcome::Failed => "#e2e6eb",
    }
}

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
    let signs = swatches.chain([(Sign::Whisker, whisker)]).chain(dagger.map(|note| (Sign::Dagger, note)));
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

#[cfg(test)]
mod tests {
    use super::*;

    /// CIE L*, from 0 to 100.
    fn lightness(colour: &str) -> f64 {
        let channel = |at: usize| f64::from(u8::from_str_radix(&colour[at..at + 2], 16).unwrap()) / 255.0;
        let linear = |at| ((channel(at) + 0.055) / 1.055).powf(2.4);
        116.0 * (0.2126 * linear(1) + 0.7152 * linear(3) + 0.0722 * linear(5)).cbrt() - 16.0
    }

    #[test]
    fn any_two_outcomes_differ_in_grey() {
        let mut greys = STACK.map(|outcome| lightness(colour(outcome)));
        greys.sort_by(f64::total_cmp);
        assert!(greys.windows(2).all(|pair| pair[1] - pair[0] > 12.0), "{greys:?}");
    }
}
