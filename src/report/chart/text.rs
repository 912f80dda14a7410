//! Labels. The reader's font is unknown, so room is left for the widest common one, DejaVu Sans.

use maud::{Markup, html};

use crate::text::printable;

pub const FONT: &str = "Helvetica, Arial, 'Liberation Sans', sans-serif";
/// The least that publishers accept.
pub const SIZE: f64 = 7.0;
pub const LINE: f64 = 8.6;
/// From the middle of a line of text to its baseline.
pub const TO_BASELINE: f64 = 2.5;
/// How much wider bold text is.
pub const BOLD: f64 = 1.2;

/// Users' text, cut to a length and without the characters that XML forbids.
pub fn clipped(text: &str, longest: usize) -> String {
    let end = text.char_indices().nth(longest).map(|(end, _)| end);
    let kept = printable(&text[..end.unwrap_or(text.len())]).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    kept + if end.is_some() { "…" } else { "" }
}

fn advance(c: char) -> f64 {
    SIZE * match c {
        'i' | 'j' | 'l' | 'I' | 'J' | '\'' => 0.3,
        ' ' | '.' | ',' | ':' | ';' | '/' | '\\' | '|' | '·' => 0.34,
        'f' | 'r' | 't' | '(' | ')' | '[' | ']' | '-' | '!' => 0.42,
        'c' | 's' | 'z' | '_' | '–' => 0.55,
        'm' | 'M' | 'W' | '@' | '%' | '…' => 1.0,
        'a'..='v' | 'x' | 'y' | '0'..='9' => 0.64,
        'A'..='Z' => 0.79,
        ' '..='~' => 0.84,
        '\u{a0}'..='\u{52f}' => 1.1,
        _ => 1.4,
    }
}

pub fn width(text: &str) -> f64 {
    printable(text).chars().map(advance).sum()
}

pub fn widest<'t>(texts: impl IntoIterator<Item = &'t str>) -> f64 {
    texts.into_iter().map(width).fold(0.0, f64::max)
}

/// The bytes of those characters that fit.
fn fitting(characters: impl Iterator<Item = char>, mut room: f64) -> usize {
    let fits = |c: &char| {
        room -= advance(*c);
        room > -1e-6
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}

/// Without its middle if it is too wide, since names tend to differ at their ends.
pub fn fitted(text: &str, room: f64) -> String {
    let text = clipped(text, usize::MAX);
    if fitting(text.chars(), room) == text.len() {
        return text;
    }
    let room = room - advance('…');
    let head = &text[..fitting(text.chars(), room / 2.0)];
    format!("{head}…{}", &text[text.len() - fitting(text.chars().rev(), room - width(head))..])
}

/// In up to `most` lines, broken between words where it has any.
pub fn wrapped(text: &str, room: f64, most: usize) -> Vec<String> {
    let text = clipped(text, usize::MAX);
    let mut rest = text.as_str();
    let mut lines = Vec::new();
    while lines.len() + 1 < most
        && let end = fitting(rest.chars(), room)
        && (1..rest.len()).contains(&end)
    {
        let gap = rest[..end].rfind([' ', '-', '_', '/']).filter(|&gap| gap > end / 3 && !rest[end..].starts_with(' '));
        let (line, after) = rest.split_at(gap.map_or(end, |gap| gap + 1));
        lines.push(line.trim_end().to_owned());
        rest = after.trim_start();
    }
    lines.push(fitted(rest, room));
    lines
}

/// A length as it is written.
pub fn pt(length: f64) -> f64 {
    (length * 100.0).round() / 100.0
}

/// `y` is the middle of the line, and `anchor` is `start`, `middle` or `end`.
pub fn at(x: f64, y: f64, anchor: &str, text: &str) -> Markup {
    html! { text x=(pt(x)) y=(pt(y + TO_BASELINE)) text-anchor=(anchor) { (text) } }
}

/// Read from below. `x` is the middle of the line.
pub fn upright(x: f64, y: f64, anchor: &str, text: &str) -> Markup {
    html! {
        text transform={ "translate(" (pt(x + TO_BASELINE)) "," (pt(y)) ") rotate(-90)" }
            text-anchor=(anchor) { (text) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_long_name_keeps_both_ends() {
        assert_eq!(fitted("solver-with-a-very-long-name-O2", 60.0), "solver-…me-O2");
        assert_eq!(wrapped("dijkstra_small", 40.0, 2), ["dijkstra_", "small"]);
    }

    proptest! {
        #[test]
        fn no_line_is_wider_than_its_room(text in any::<String>(), room in 8.0..200.0, most in 1..4_usize) {
            let lines = wrapped(&text, room, most);
            prop_assert!(lines.len() <= most);
            prop_assert!(lines.iter().all(|line| width(line) < room + 0.01 && !line.contains(char::is_control)));
        }
    }
}
