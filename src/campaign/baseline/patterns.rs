//! Finds the parts of a text that vary between runs, and writes the `ignoreText` that leaves out those alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::LazyLock,
};

use regex::Regex;

/// Numbers that are this close differ by rounding, as when threads add in another order.
const ROUNDING: Spread = Spread { relative: 1e-4, absolute: 1e-10 };
/// The tokens that a pattern keeps on either side of what varies.
const CONTEXT: (usize, usize) = (4, 2);
/// More than these are no stray timings.
const MOST_PATTERNS: usize = 12;
const MOST_LINES: usize = 10_000;
/// What a reading of fast clocks has gained at least, less rounding.
const LEAST_GAIN: f64 = 0.9;
const NUMBER: &str = r"[-+.\deE]+";

const TIMESTAMP: &str = r"(?x:
    (?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,?\s+)?
    (?:[A-Z][a-z]{2}\s+\d\d?,?\s+(?:\d{4}\s+)? | \d\d?\s[A-Z][a-z]{2}\s\d{4}\s+ | \d+[-/.]\d+[-/.]\d+[T_\s]+)?
    \d+:\d\d(?::\d\d)?(?:[.,]\d+)? (?:\s?(?:[AP]M|UTC|[A-Z]{2,3}T)\b | Z | \s?[-+]\d\d:?\d\d)* (?:\s(?:19|20)\d\d\b)?)";

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(r"({TIMESTAMP})|(0x[0-9a-fA-F]+)|([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|[^\W\d]+|\S"))
});
/// Labels of figures that are no result.
static MEASURE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)time|elapsed|took|durat|wall|cpu|clock|tick|cycle|sec|flop|speed|throughput|/s\b|date|pid|process|(?:\b|\d)[mnuµ]?s\b",
    )
});

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap_or_else(|error| unreachable!("{error}"))
}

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

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Timestamp,
    Address,
    Number,
    /// The rest of a line, in any number of words.
    Wording,
    Other,
}

struct Token<'a> {
    text: &'a str,
    kind: Kind,
    follows_blank: bool,
}

fn tokens(line: &str) -> Vec<Token<'_>> {
    let token = |found: regex::Captures| {
        let kinds = [Kind::Timestamp, Kind::Address, Kind::Number].into_iter().zip(1..);
        let kind = kinds.filter_map(|(kind, group)| found.get(group).map(|_| kind)).next().unwrap_or(Kind::Other);
        let span = found.get_match().range();
        Token { kind, follows_blank: line[..span.start].ends_with(char::is_whitespace), text: &line[span] }
    };
    TOKEN.captures_iter(line).map(token).collect()
}

impl Token<'_> {
    fn value(&self) -> Option<f64> {
        self.text.parse().ok().filter(|_| self.kind == Kind::Number)
    }

    fn any_like_it(&self) -> String {
        match self.kind {
            Kind::Number => NUMBER.into(),
            Kind::Address => "0x[0-9a-fA-F]+".into(),
            Kind::Wording => r"\D*".into(),
            Kind::Other => r"\S+".into(),
            Kind::Timestamp => self.same_shape(),
        }
    }

    fn same_shape(&self) -> String {
        static PART: LazyLock<Regex> = LazyLock::new(|| regex(r"\d+|[A-Za-z]+|\s+|."));
        let shape = |part: regex::Match| match part.as_str().as_bytes()[0] {
            b'0'..=b'9' => r"\d+".into(),
            b' ' | b'\t' => r"\s+".into(),
            letter if letter.is_ascii_alphabetic() => "[A-Za-z]+".into(),
            _ => regex::escape(part.as_str()),
        };
        PART.find_iter(self.text).map(shape).collect()
    }
}

/// The places at which two lines differ, if they are alike but for their figures.
fn differing_figures(gold: &[Token], other: &[Token]) -> Option<Vec<usize>> {
    let places = (0..gold.len()).filter(|&at| other.get(at).is_none_or(|token| token.text != gold[at].text));
    let is_figure = |at: &usize| gold[*at].kind != Kind::Other && gold[*at].kind == other[*at].kind;
    Some(places.collect::<Vec<_>>()).filter(|places| gold.len() == other.len() && places.iter().all(is_figure))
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
        let (usual, fast) = (tokens(lines[number]), tokens(line));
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
    /// Something is left out whose label does not mark it as a timing or the like.
    pub may_hide_a_result: bool,
}

/// `None` if nothing narrow will do. `elsewhere` is the text of the other outputs, to which the patterns apply too.
pub fn allowance(gold: &str, others: &[&str], elsewhere: &[&str]) -> Option<Allowance> {
    let lines: Vec<_> = gold.lines().collect();
    let mut varying = BTreeMap::<usize, Vec<&str>>::new();
    for other in others {
        for (number, line) in differing_lines(&lines, other)? {
            varying.entry(number).or_default().push(line);
        }
    }
    let steady = lines.iter().enumerate().filter(|(number, _)| !varying.contains_key(number)).map(|(_, line)| *line);
    let steady: Vec<_> = steady.chain(elsewhere.iter().copied()).collect();
    let (mut allowance, mut accepted) = (Allowance::default(), BTreeSet::new());
    for (&number, others) in &varying {
        let line = Line::new(lines[number], others, &mut allowance.rounding)?;
        let is_measure = MEASURE.is_match(lines[number]);
        for part in line.parts() {
            let candidates = line.candidates(&part);
            if accepted.contains(&candidates[0]) {
                continue;
            }
            // The same timing may stand on many lines, and have been the same on some.
            let is_labelled = MEASURE.is_match(&line.label(&part));
            let spares_the_rest = |pattern: &&String| {
                is_labelled || Regex::new(pattern).is_ok_and(|regex| !steady.iter().any(|line| regex.is_match(line)))
            };
            let pattern = candidates.iter().find(spares_the_rest)?;
            allowance.may_hide_a_result |=
                !is_measure && line.has_varying(&part, &[Kind::Number, Kind::Wording, Kind::Other]);
            allowance.patterns.insert(pattern.clone());
            accepted.insert(pattern.clone());
        }
        if allowance.patterns.len() > MOST_PATTERNS {
            return None;
        }
    }
    Some(allowance)
}

/// A line of the gold, and which of its tokens vary by more than rounding.
struct Line<'a> {
    tokens: Vec<Token<'a>>,
    varies: Vec<bool>,
}

impl<'a> Line<'a> {
    fn new(gold: &'a str, others: &[&str], rounding: &mut Spread) -> Option<Self> {
        let tokens = tokens(gold);
        let mut varies = vec![false; tokens.len()];
        for other in others.iter().map(|other| self::tokens(other)) {
            let Some(places) = differing_figures(&tokens, &other) else {
                return Self::by_label(gold, others).or_else(|| Self::by_words(gold, others));
            };
            for at in places {
                let may_be_rounded = tokens[at].text.contains(['.', 'e', 'E']) || other[at].text.contains(['.', 'e']);
                let values = tokens[at].value().zip(other[at].value()).filter(|_| may_be_rounded);
                varies[at] |= !values.is_some_and(|(expected, found)| rounding.cover(expected, found));
            }
        }
        Some(Self { tokens, varies })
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
        Some(Self { tokens, varies })
    }

    /// For a line in which a name varies, such as a temporary file's. What leads up to the name stays a label.
    fn by_words(gold: &'a str, others: &[&str]) -> Option<Self> {
        let others: Vec<Vec<_>> = others.iter().map(|other| other.split_whitespace().collect()).collect();
        let mut line = Self { tokens: vec![], varies: vec![] };
        let count = gold.split_whitespace().count();
        others.iter().all(|other| other.len() == count).then_some(())?;
        for (at, word) in gold.split_whitespace().enumerate() {
            let is_shared = |start: &str| others.iter().all(|other| other[at].starts_with(start));
            let ends = word.match_indices(|c: char| "=:/".contains(c)).map(|(at, _)| at + 1);
            let steady = match others.iter().all(|other| other[at] == word) {
                true => word.len(),
                false => ends.filter(|&end| end < word.len() && is_shared(&word[..end])).last().unwrap_or(0),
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
            let (first, last) =
                (stretch.iter().find(|&&at| self.varies[at])?, stretch.iter().rfind(|&&at| self.varies[at])?);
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
        let is_distinct = self.label(part).contains(char::is_alphabetic) || self.has_varying(part, &[Kind::Timestamp]);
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
            pattern += &if self.varies[at] { wildcard(token) } else { regex::escape(token.text) };
        }
        pattern + if part.end == self.tokens.len() { r"\s*$" } else { "" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn left_of(text: &str, allowance: &Allowance) -> String {
        let pattern = regex(&Vec::from_iter(allowance.patterns.iter().cloned()).join("|"));
        text.lines().map(|line| pattern.replace_all(line, "").into_owned()).collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn a_pattern_covers_later_runs_and_spares_the_result() {
        for [gold, second, later, wrong] in [
            ["result 42 in 5120 us", "result 42 in 4987 us", "result 42 in 10233 us", "result 43 in 5120 us"],
            ["t=  0.52s sum=7", "t=  0.48s sum=7", "t= 12.00s sum=7", "t=  0.52s sum=8"],
            ["0.012345\n17", "0.013011\n17", "1.200000\n17", "0.012345\n18"],
            ["  3   0.50\n  4   9.25", "  3   0.75\n  4   9.25", "  3  10.00\n  4   9.25", "  3   0.50\n  4   9.26"],
            ["at 0x55d0c8a012a0: 9", "at 0x5581f3b4c2a0: 9", "at 0x7f00aa: 9", "at 0x55d0c8a012a0: 8"],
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
        assert!(allowance("12\n17\n", &["13\n17\n"], &[]).is_none());
        assert!(allowance("a\nb\n", &["b\na\n"], &[]).is_none());
        assert!(allowance("step\n", &["step\nstep\n"], &[]).is_none());
        assert!(allowance("sum 12\n", &["sum 13\n"], &[]).unwrap().may_hide_a_result);
    }

    #[test]
    fn only_figures_that_grow_with_the_clock_are_durations() {
        assert!(shows_durations("done in 0.05 s", "done in 1.05 s"));
        assert!(!shows_durations("rounds 900", "rounds 2") && !shows_durations("done", "timed out"));
    }
}
