//! Finds the parts of a text that vary between runs, and writes the `ignoreText` that leaves out those alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use regex::Regex;

use self::Obstacle::{MayBeResult, TooMuch};
use super::tokens::{Kind, LEAST_GAIN, Token, differing_figures, names_a_measure, tokens};

/// Numbers that are this close differ by rounding, as when threads add in another order.
const ROUNDING: Spread = Spread { relative: 1e-4, absolute: 1e-10 };
/// The tokens that a pattern keeps on either side of what varies.
const CONTEXT: (usize, usize) = (4, 2);
/// More than these are no stray timings.
const MOST_PATTERNS: usize = 12;
const MOST_LINES: usize = 10_000;

/// How far apart numbers lie. Each pair counts toward one of the two.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Spread {
    pub relative: f64,
    pub absolute: f64,
}

impl Spread {
    /// False if the two differ by more than rounding.
    pub fn cover(&mut self, expected: f64, found: f64) -> bool {
        let error = (found - expected).abs();
        if error <= ROUNDING.relative * expected.abs() {
            self.relative = self.relative.max(error / expected.abs());
        } else if error <= ROUNDING.absolute {
            self.absolute = self.absolute.max(error);
        } else {
            return false;
        }
        true
    }
}

/// The numbers of the lines that differ, with the other text's line. `None` if lines come and go.
fn differing_lines<'a>(gold: &[&str], other: &'a str) -> Option<Vec<(usize, &'a str)>> {
    let differing = other.lines().enumerate().filter(|(number, line)| gold.get(*number) != Some(line));
    let differing: Vec<_> = differing.take(MOST_LINES).collect();
    (other.lines().count() == gold.len()).then_some(differing)
}

/// Whether a figure has grown as a duration does in a run with fast clocks.
pub fn shows_durations(gold: &str, with_fast_clocks: &str) -> bool {
    let lines: Vec<_> = gold.lines().collect();
    differing_lines(&lines, with_fast_clocks).into_iter().flatten().any(|(number, line)| {
        let usual = tokens(lines[number]);
        let fast = tokens(line);
        let has_grown = |at: usize| match usual[at].value().zip(fast[at].value()) {
            Some((usual, fast)) => fast - usual >= LEAST_GAIN,
            None => usual[at].kind == Kind::Timestamp,
        };
        differing_figures(&usual, &fast).into_iter().flatten().any(has_grown)
    })
}

/// What would make the runs of one output agree.
#[derive(Debug, Default)]
pub struct Allowance {
    pub patterns: BTreeSet<String>,
    pub rounding: Spread,
    /// Words are left out whose label does not mark it as a timing or the like.
    pub may_hide_a_result: bool,
}

/// Why there is no allowance.
#[derive(Debug, PartialEq)]
pub enum Obstacle {
    /// A figure varies, and nothing shows it to be a timing or the like.
    MayBeResult,
    /// Too much varies for a few narrow patterns.
    TooMuch,
}

/// `elsewhere` is the text of the other outputs, to which the patterns apply too. No duration in the gold is longer than
/// `seconds`.
pub fn allowance(gold: &str, others: &[&str], elsewhere: &[&str], seconds: f64) -> Result<Allowance, Obstacle> {
    let lines: Vec<_> = gold.lines().collect();
    let mut varying = BTreeMap::<usize, Vec<&str>>::new();
    for other in others {
        for (number, line) in differing_lines(&lines, other).ok_or(TooMuch)? {
            varying.entry(number).or_default().push(line);
        }
    }
    let steady = lines.iter().enumerate().filter(|(number, _)| !varying.contains_key(number)).map(|(_, line)| *line);
    let steady: Vec<_> = steady.chain(elsewhere.iter().copied()).collect();
    let mut allowance = Allowance::default();
    let mut accepted = BTreeSet::new();
    for (&number, others) in &varying {
        let line = Line::new(lines[number], others, seconds, &mut allowance.rounding).ok_or(TooMuch)?;
        if line.may_vary_in_a_result() {
            return Err(MayBeResult);
        }
        for part in line.parts() {
            let candidates = line.candidates(&part);
            if accepted.contains(&candidates[0]) {
                continue;
            }
            // The same timing may stand on many lines, and have been the same on some.
            let is_labelled = names_a_measure(&line.label(&part));
            let spares_the_rest = |pattern: &&String| {
                is_labelled || Regex::new(pattern).is_ok_and(|regex| !steady.iter().any(|line| regex.is_match(line)))
            };
            let pattern = candidates.iter().find(spares_the_rest).ok_or(TooMuch)?;
            allowance.may_hide_a_result |= !is_labelled && line.has_varying(&part, &[Kind::Wording, Kind::Other]);
            allowance.patterns.insert(pattern.clone());
            accepted.insert(pattern.clone());
        }
        if allowance.patterns.len() > MOST_PATTERNS {
            return Err(TooMuch);
        }
    }
    Ok(allowance)
}

/// A line of the gold, and which of its tokens vary by more than rounding.
struct Line<'a> {
    tokens: Vec<Token<'a>>,
    varies: Vec<bool>,
    /// The places of the figures that behave as times do.
    times: BTreeSet<usize>,
}

impl<'a> Line<'a> {
    fn new(gold: &'a str, others: &[&str], seconds: f64, rounding: &mut Spread) -> Option<Self> {
        let tokens = tokens(gold);
        let mut varies = vec![false; tokens.len()];
        let mut times = BTreeSet::new();
        for other in others.iter().map(|other| self::tokens(other)) {
            let Some(places) = differing_figures(&tokens, &other) else {
                return Self::by_label(gold, others).or_else(|| Self::by_words(gold, others));
            };
            for at in places {
                if tokens[at].is_time(&other[at], seconds) {
                    times.insert(at);
                    varies[at] = true;
                    continue;
                }
                let may_be_rounded = tokens[at].text.contains(['.', 'e', 'E']) || other[at].text.contains(['.', 'e']);
                let values = tokens[at].value().zip(other[at].value()).filter(|_| may_be_rounded);
                varies[at] |= !values.is_some_and(|(expected, found)| rounding.cover(expected, found));
            }
        }
        Some(Self { tokens, varies, times })
    }

    fn may_vary_in_a_result(&self) -> bool {
        let is_measure = |at: usize| self.times.contains(&at) || names_a_measure(&self.own_label(at));
        let is_figure = |token: &Token| {
            token.kind == Kind::Number || (token.kind == Kind::Other && token.text.parse::<f64>().is_ok())
        };
        (0..self.tokens.len()).any(|at| self.varies[at] && is_figure(&self.tokens[at]) && !is_measure(at))
    }

    /// The words since the figure before this one, and the unit after it.
    fn own_label(&self, figure: usize) -> String {
        let is_word = |at: &usize| self.tokens[*at].kind == Kind::Other && !self.varies[*at];
        let first = (0..figure).rev().take_while(is_word).last().unwrap_or(figure);
        // That word may be the unit of the figure before.
        let first = first + usize::from(first > 0 && self.tokens[first].as_unit().is_some());
        let last = (figure + 1..self.tokens.len()).take_while(is_word).last().unwrap_or(figure);
        let last = match (figure + 1..=last).find(|&at| self.tokens[at].text.contains([',', ';', ':', '='])) {
            // Before `:` or `=` stands the next figure's label.
            Some(mark) if self.tokens[mark].text.contains([':', '=']) && mark > figure + 1 => mark - 2,
            Some(mark) => mark - 1,
            None => last,
        };
        self.label(&(first..last.min(figure + 3) + 1))
    }

    /// For a line in which a label is followed by words that vary and by no figure, such as the fastest method's name.
    fn by_label(gold: &'a str, others: &[&str]) -> Option<Self> {
        let is_label = |end: &usize| others.iter().all(|other| other.starts_with(&gold[..*end]));
        let ends = gold.match_indices([':', '=', '>']).map(|(at, _)| at + 1).take_while(is_label);
        let end = ends.last().filter(|&end| gold[..end].contains(char::is_alphabetic))?;
        others.iter().chain([&gold]).all(|line| !line[end..].contains(char::is_numeric)).then_some(())?;
        let mut tokens = tokens(&gold[..end]);
        let mut varies = vec![false; tokens.len()];
        tokens.push(Token { text: &gold[end..], kind: Kind::Wording, follows_blank: false });
        varies.push(true);
        Some(Self { tokens, varies, times: BTreeSet::new() })
    }

    /// For a line in which a name varies, such as a temporary file's. What leads up to the name stays a label.
    fn by_words(gold: &'a str, others: &[&str]) -> Option<Self> {
        let others: Vec<Vec<_>> = others.iter().map(|other| other.split_whitespace().collect()).collect();
        let mut line = Self { tokens: vec![], varies: vec![], times: BTreeSet::new() };
        let count = gold.split_whitespace().count();
        others.iter().all(|other| other.len() == count).then_some(())?;
        for (at, word) in gold.split_whitespace().enumerate() {
            let is_shared = |start: &str| others.iter().all(|other| other[at].starts_with(start));
            let ends = word.match_indices(|c: char| "=:/".contains(c)).map(|(at, _)| at + 1);
            let steady = match others.iter().all(|other| other[at] == word) {
                true => word.len(),
                false => ends.rev().find(|&end| end < word.len() && is_shared(&word[..end])).unwrap_or(0),
            };
            let first = line.tokens.len();
            line.tokens.extend(tokens(&word[..steady]));
            line.varies.resize(line.tokens.len(), false);
            if steady < word.len() {
                line.tokens.push(Token { text: &word[steady..], kind: Kind::Other, follows_blank: false });
                line.varies.push(true);
            }
            line.tokens[first].follows_blank = at > 0;
        }
        line.label(&(0..line.tokens.len())).contains(char::is_alphabetic).then_some(line)
    }

    /// Each stretch between two steady figures in which something varies, cut down to its context.
    fn parts(&self) -> Vec<Range<usize>> {
        let places: Vec<_> = (0..self.tokens.len()).collect();
        let stretches = places.split(|&at| self.tokens[at].kind != Kind::Other && !self.varies[at]);
        let cut = |stretch: &[usize]| {
            let first = stretch.iter().find(|&&at| self.varies[at])?;
            let last = stretch.iter().rfind(|&&at| self.varies[at])?;
            Some(first.saturating_sub(CONTEXT.0).max(stretch[0])..(last + CONTEXT.1).min(*stretch.last()?) + 1)
        };
        stretches.filter_map(cut).collect()
    }

    fn label(&self, part: &Range<usize>) -> String {
        part.clone().filter(|&at| !self.varies[at]).map(|at| self.tokens[at].text).collect::<Vec<_>>().join(" ")
    }

    fn has_varying(&self, part: &Range<usize>, kinds: &[Kind]) -> bool {
        part.clone().any(|at| self.varies[at] && kinds.contains(&self.tokens[at].kind))
    }

    /// From the most general to the narrowest. A steady figure in a pattern is still judged: a line with another
    /// does not match.
    fn candidates(&self, part: &Range<usize>) -> Vec<String> {
        let whole = 0..self.tokens.len();
        // As in the first or last column of a table.
        let is_outer_time =
            (part.start == 0 || part.end == whole.end) && self.times.range(part.clone()).next().is_some();
        let is_distinct = self.label(part).contains(char::is_alphabetic)
            || self.has_varying(part, &[Kind::Timestamp])
            || is_outer_time;
        let general = is_distinct.then(|| self.pattern(part, Token::any_like_it));
        let narrower = [self.pattern(&whole, Token::any_like_it), self.pattern(&whole, Token::same_shape)];
        general.into_iter().chain(narrower).collect()
    }

    fn pattern(&self, part: &Range<usize>, wildcard: fn(&Token<'a>) -> String) -> String {
        let mut pattern = String::from(if part.start == 0 { r"^\s*" } else { "" });
        for at in part.clone() {
            let token = &self.tokens[at];
            // A column's padding changes with its figure.
            if self.varies[at] && at > 0 {
                pattern += r"\s*";
            } else if token.follows_blank && at > part.start {
                pattern += r"\s+";
            }
            let unit = token.as_unit().filter(|_| at > 0 && self.varies[at - 1]);
            pattern += &if self.varies[at] {
                wildcard(token)
            } else {
                unit.map_or_else(|| regex::escape(token.text), str::to_owned)
            };
        }
        pattern + if part.end == self.tokens.len() { r"\s*$" } else { "" }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::tokens::regex, *};

    fn allowance(gold: &str, others: &[&str], elsewhere: &[&str]) -> Result<Allowance, Obstacle> {
        super::allowance(gold, others, elsewhere, 1.0)
    }

    fn left_of(text: &str, allowance: &Allowance) -> String {
        let pattern = regex(&Vec::from_iter(allowance.patterns.iter().cloned()).join("|"));
        text.lines().map(|line| pattern.replace_all(line, "").into_owned()).collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn a_pattern_covers_later_runs_and_spares_the_result() {
        for [gold, second, later, wrong] in [
            ["result 42 in 5120 us", "result 42 in 4987 us", "result 42 in 10233 us", "result 43 in 5120 us"],
            ["t=  0.52s sum=7", "t=  0.48s sum=7", "t= 12.00s sum=7", "t=  0.52s sum=8"],
            ["0.012345\n17", "1.013011\n17", "1.200000\n17", "0.012345\n18"],
            ["  3   0.50\n  4   9.25", "  3   1.75\n  4   9.25", "  3  10.00\n  4   9.25", "  3   0.50\n  4   9.26"],
            ["at 0x55d0c8a012a0: 9", "at 0x5581f3b4c2a0: 9", "at 0x7f00aa: 9", "at 0x55d0c8a012a0: 8"],
            ["7,42,0.05", "7,42,1.06", "7,42,0.11", "7,43,0.05"],
            ["sum 7 in 98.1ms", "sum 7 in 97.2ms", "sum 7 in 1.2s", "sum 8 in 98.1ms"],
            ["n=7 at 5.1 MB/s", "n=7 at 5.3 MB/s", "n=7 at 980 kB/s", "n=8 at 5.1 MB/s"],
            ["Best > a b\nn 5", "Best > c\nn 5", "Best > d e (f)\nn 5", "Best > a b\nn 6"],
            ["dir=/tmp/aX3f9 n 5", "dir=/tmp/77Qbz n 5", "dir=/tmp/zzzzz n 5", "dir=/tmp/aX3f9 n 6"],
            [
                "Start Tue Dec 29 15:47:16 2026 ok 1",
                "Start Tue Dec 29 15:47:17 2026 ok 1",
                "Start Fri Jan  1 00:00:00 2027 ok 1",
                "Start Tue Dec 29 15:47:16 2026 ok 2",
            ],
            [
                "2026-12-29T15:47:16.5Z PASS",
                "2026-12-29T15:47:17.25Z PASS",
                "2027-01-01T00:00:00.0Z PASS",
                "2026-12-29T15:47:16.5Z FAIL",
            ],
        ] {
            let allowance = allowance(gold, &[second], &[]).unwrap();
            assert_eq!(left_of(gold, &allowance), left_of(later, &allowance), "{allowance:?}");
            assert_ne!(left_of(gold, &allowance), left_of(wrong, &allowance), "{allowance:?}");
        }
    }

    #[test]
    fn rounding_gets_a_tolerance_and_no_pattern() {
        let found = allowance("sum 1.00000001 residual 3e-14", &["sum 1.00000002 residual 8e-14"], &[]).unwrap();
        assert!(found.patterns.is_empty());
        assert!(
            (0.9e-8..1.1e-8).contains(&found.rounding.relative) && (4e-14..6e-14).contains(&found.rounding.absolute)
        );
    }

    #[test]
    fn nothing_is_proposed_that_would_take_steady_results_along() {
        for [gold, other] in [["0.1\n0.7\n", "1.1\n0.7\n"], ["a\nb\n", "b\na\n"], ["step\n", "step\nstep\n"]] {
            assert_eq!(allowance(gold, &[other], &[]).err(), Some(TooMuch), "{gold}");
        }
    }

    #[test]
    fn a_figure_that_is_no_timing_is_never_left_out() {
        for [gold, other] in [
            ["sum 12", "sum 13"],
            ["estimate 3.1 in 0.05 s", "estimate 3.3 in 0.06 s"],
            ["estimate=3.1 time=0.05", "estimate=3.3 time=0.06"],
            ["took 0.05 s estimate 3.1", "took 0.06 s estimate 3.3"],
            ["updates in section 17", "updates in section 19"],
            ["checksum 1404280278", "checksum 2004280278"],
        ] {
            assert_eq!(allowance(gold, &[other], &[]).err(), Some(MayBeResult), "{gold}");
        }
    }

    #[test]
    fn a_reading_of_the_clock_is_no_rounding() {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let found = allowance(&format!("at {now}.125"), &[&format!("at {now}.250")], &[]).unwrap();
        assert_eq!((found.patterns.len(), found.rounding), (1, Spread::default()));
    }

    #[test]
    fn only_figures_that_grow_with_the_clock_are_durations() {
        assert!(shows_durations("done in 0.05 s", "done in 1.05 s"));
        assert!(!shows_durations("rounds 900", "rounds 2") && !shows_durations("done", "timed out"));
    }
}
