//! The outcomes' names and colours, and the shades of a rate.

use crate::outcome::Outcome;

/// SDCs and then the other failures first, so that their rate and their sum can be read off the axis.
pub const STACK: [Outcome; 6] =
    [Outcome::Sdc, Outcome::Crash, Outcome::Hang, Outcome::NoOutput, Outcome::Detected, Outcome::Masked];

/// For a heat map, each with the greatest rate that gets it. They grow darker, so their order holds in grey.
pub const SHADES: [(f64, &str, &str); 6] = [
    (0.0, "0", "#dfe3e8"),
    (0.1, "≤10", "#f7b977"),
    (0.25, "≤25", "#ec8443"),
    (0.5, "≤50", "#cf4419"),
    (0.75, "≤75", "#8c2410"),
    (1.0, "≤100", "#3a0d08"),
];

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
    fn a_higher_rate_is_darker_in_grey_and_none_is_white() {
        let greys = Vec::from_iter([100.0].into_iter().chain(SHADES.map(|(.., fill)| lightness(fill))));
        assert!(greys.windows(2).all(|pair| pair[0] - pair[1] > 9.0), "{greys:?}");
    }

    #[test]
    fn any_two_outcomes_differ_in_grey() {
        let mut greys = STACK.map(|outcome| lightness(colour(outcome)));
        greys.sort_by(f64::total_cmp);
        assert!(greys.windows(2).all(|pair| pair[1] - pair[0] > 12.0), "{greys:?}");
    }
}
