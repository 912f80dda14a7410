//! A ratio's interval as one line of text, on a logarithmic axis.

use crate::stats::Estimate;

/// The axis runs from 1/16 to 16.
const DOUBLINGS: isize = 4;
const STEPS_FOR_EACH: isize = 3;
const MIDDLE: isize = DOUBLINGS * STEPS_FOR_EACH;

pub const AXIS: &str = "1/16  1/4   1     4    16";

pub fn line(ratio: Estimate) -> String {
    let place = |ratio: f64| (MIDDLE as f64 + (ratio.log2() * STEPS_FOR_EACH as f64).round()) as isize;
    // Rounding must not join the mark of 1 to an interval that is clear of it.
    let low = place(ratio.low).max(if ratio.low > 1.0 { MIDDLE + 1 } else { isize::MIN });
    let high = place(ratio.high).min(if ratio.high < 1.0 { MIDDLE - 1 } else { isize::MAX });
    let (low, high) = if ratio.low > 1.0 { (low, high.max(low)) } else { (low.min(high), high) };
    let value = place(ratio.value).max(low).min(high);
    let mark = |at: isize| match at {
        MIDDLE if ratio.value.is_nan() => '│',
        _ if ratio.value.is_nan() => ' ',
        _ if at == value => '●',
        0 if low < 0 => '<',
        _ if at == 2 * MIDDLE && high > at => '>',
        MIDDLE if (low..=high).contains(&at) => '┼',
        MIDDLE => '│',
        _ if (low..=high).contains(&at) => '─',
        _ => ' ',
    };
    (0..=2 * MIDDLE).map(mark).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_touches_the_mark_only_if_it_holds_1() {
        for (low, value, high, drawn) in [
            (0.5, 1.3, 2.0, "         ───┼●──         "),
            (1.01, 1.02, 1.03, "            │●           "),
            (0.97, 0.98, 0.99, "           ●│            "),
            (0.0, 0.0, 0.25, "<──────     │            "),
            (8.0, f64::INFINITY, f64::INFINITY, "            │        ───>"),
            (0.0, f64::NAN, f64::INFINITY, "            │            "),
        ] {
            assert_eq!(line(Estimate { value, low, high }), drawn);
        }
    }
}
