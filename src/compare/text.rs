//! Text whose numbers are compared by value.

use anyhow::Result;

use super::{
    numbers::Tally,
    source::{LOOKAHEAD, Source, describe},
};
use crate::{config::Comparison, outcome::Severity};

pub fn difference(mut sources: [Source; 2], allowed: &Comparison) -> Result<Option<Severity>> {
    let (tally, first) = compare(&mut sources, allowed)?;
    first.map(|offsets| Ok(tally.severity(describe(&sources, offsets)?))).transpose()
}

/// The gold's text around the first difference, if only numbers near zero differ.
pub fn residual(mut sources: [Source; 2], allowed: &Comparison) -> Result<Option<String>> {
    let (tally, first) = compare(&mut sources, allowed)?;
    first.filter(|_| tally.is_all_near_zero()).map(|[in_gold, _]| sources[0].excerpt(in_gold)).transpose()
}

/// With the offsets of the first difference.
fn compare<'a>(sources: &mut [Source; 2], allowed: &'a Comparison) -> Result<(Tally<'a>, Option<[u64; 2]>)> {
    let mut tally = Tally::new(allowed);
    let mut first = None;
    let mut starts_line = true;
    loop {
        let [gold, output] = &mut *sources;
        if starts_line {
            skip_equal_lines(gold, output)?;
        }
        let expected = token(gold)?;
        let found = token(output)?;
        let (differs, lengths) = match (expected, found) {
            ([], []) => break,
            _ if expected == found => (false, (expected.len(), found.len())),
            // The shorter line waits, so that the lines after it are still compared in pairs.
            (b"\n", [_, ..]) => (tally.unforgivable(1), (0, found.len())),
            ([_, ..], b"\n") => (tally.unforgivable(1), (expected.len(), 0)),
            _ => (note(&mut tally, expected, found), (expected.len(), found.len())),
        };
        starts_line = expected == b"\n" && found == b"\n";
        if differs {
            first.get_or_insert_with(|| [gold.offset(), output.offset()]);
        }
        gold.consume(lengths.0);
        output.consume(lengths.1);
    }
    Ok((tally, first))
}

fn skip_equal_lines(gold: &mut Source, output: &mut Source) -> Result<()> {
    loop {
        let line = gold.window()?;
        let length = line.len();
        if !line.ends_with(b"\n") || line != output.window()? {
            return Ok(());
        }
        gold.consume(length);
        output.consume(length);
    }
}

/// Says whether two unequal tokens are a difference.
fn note(tally: &mut Tally, expected: &[u8], found: &[u8]) -> bool {
    let Some((wanted, got)) = value(expected).zip(value(found)) else { return tally.unforgivable(1) };
    // A 64-bit checksum has more digits than a double holds.
    let hides_error = wanted == got && wanted.is_finite() && significant_digits(expected) != significant_digits(found);
    tally.number(wanted, if hides_error { wanted.abs().next_up() - wanted.abs() } else { (got - wanted).abs() })
}

fn value(token: &[u8]) -> Option<f64> {
    let text = str::from_utf8(token).ok().filter(|_| number_length(token) > 0)?;
    text.parse().or_else(|_| text.replace(['d', 'D'], "e").parse()).ok()
}

fn significant_digits(number: &[u8]) -> String {
    let mantissa = number.iter().take_while(|byte| !byte.is_ascii_alphabetic());
    let digits: String = mantissa.filter(|byte| byte.is_ascii_digit()).map(|&byte| char::from(byte)).collect();
    digits.trim_matches('0').to_owned()
}

/// The next number, word or other byte, not yet consumed; empty at the end. Blanks only separate tokens, because
/// a column's padding changes with its numbers.
fn token<'a>(source: &'a mut Source) -> Result<&'a [u8]> {
    while let blanks @ 1.. = run(source.window()?, |byte| matches!(byte, b' ' | b'\t' | b'\r')) {
        source.consume(blanks);
    }
    let window = source.window()?;
    let text = &window[..window.len().min(LOOKAHEAD)];
    let length = match number_length(text) {
        // The sign belongs to a word such as `-nan`.
        0 => {
            let sign = sign_length(text);
            sign + run(&text[sign..], |byte| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii())
        }
        length => length,
    };
    Ok(&text[..length.max(1).min(text.len())])
}

/// Zero if the text starts with no number. Fortran writes `D` for the exponent.
fn number_length(text: &[u8]) -> usize {
    let digits_at = |at: usize| run(&text[at..], |byte| byte.is_ascii_digit());
    let sign = sign_length(text);
    let whole = sign + digits_at(sign);
    let has_point = text.get(whole) == Some(&b'.');
    let mantissa = if has_point { whole + 1 + digits_at(whole + 1) } else { whole };
    if mantissa == sign + usize::from(has_point) {
        return 0;
    }
    if !matches!(text.get(mantissa), Some(b'e' | b'E' | b'd' | b'D')) {
        return mantissa;
    }
    let exponent = mantissa + 1 + sign_length(&text[mantissa + 1..]);
    match digits_at(exponent) {
        0 => mantissa,
        digits => exponent + digits,
    }
}

fn sign_length(text: &[u8]) -> usize {
    usize::from(matches!(text.first(), Some(b'+' | b'-')))
}

fn run(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    text.iter().position(|&byte| !belongs(byte)).unwrap_or(text.len())
}
