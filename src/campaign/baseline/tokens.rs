//! The figures and words of a line of output, and which of them are timings.

use std::{sync::LazyLock, time::UNIX_EPOCH};

use regex::Regex;

/// What a reading of fast clocks has gained at least, less rounding, and at most, in a sum over threads.
pub const LEAST_GAIN: f64 = 0.9;
const MOST_GAIN: f64 = 1e4;
const TICKS_PER_SECOND: [f64; 5] = [1.0, 1e2, 1e3, 1e6, 1e9];
const NUMBER: &str = r"[-+.\deE]+";

const TIMESTAMP: &str = r"(?x:
    (?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,?\s+)?
    (?:[A-Z][a-z]{2}\s+\d\d?,?\s+(?:\d{4}\s+)? | \d\d?\s[A-Z][a-z]{2}\s\d{4}\s+ | \d+[-/.]\d+[-/.]\d+[T_\s]+)?
    \d+:\d\d(?::\d\d)?(?:[.,]\d+)? (?:\s?(?:[AP]M|UTC|[A-Z]{2,3}T)\b | Z | \s?[-+]\d\d:?\d\d)* (?:\s(?:19|20)\d\d\b)?)";

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(r"({TIMESTAMP})|(0x[0-9a-fA-F]+)|([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|[^\W\d]+|\S"))
});

/// Whether these words label a figure that tells of the run, and not of its result.
pub fn names_a_measure(words: &str) -> bool {
    static MEASURE: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?xi) (?:time|[tgmk]?flops?|flop/s|[a-z]\ /\ s) (?:$|[^a-z]) | (?:^|[^a-z]) (?:
            elapsed|took|timings?|timer|timestamp|durations?|latency|wall|cpu|real|user|sys|system|clocks?|ticks|cycles
            | (?:milli|micro|nano|[mnu])?sec(?:ond)?s?|[nuµm]?s|speed|speedup|throughput|bandwidth|date|started|pid|tid
            | process|(?:max)?rss|maxresident) (?:$|[^a-z])",
        )
    });
    MEASURE.is_match(words)
}

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap_or_else(|error| unreachable!("{error}"))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Timestamp,
    Address,
    Number,
    /// The rest of a line, in any number of words.
    Wording,
    Other,
}

pub struct Token<'a> {
    pub text: &'a str,
    pub kind: Kind,
    pub follows_blank: bool,
}

pub fn tokens(line: &str) -> Vec<Token<'_>> {
    let token = |found: regex::Captures| {
        let kinds = [Kind::Timestamp, Kind::Address, Kind::Number].into_iter().zip(1..);
        let kind = kinds.filter_map(|(kind, group)| found.get(group).map(|_| kind)).next().unwrap_or(Kind::Other);
        let span = found.get_match().range();
        Token { kind, follows_blank: line[..span.start].ends_with(char::is_whitespace), text: &line[span] }
    };
    TOKEN.captures_iter(line).map(token).collect()
}

impl Token<'_> {
    pub fn value(&self) -> Option<f64> {
        self.text.parse().ok().filter(|_| self.kind == Kind::Number)
    }

    /// Whether this figure and the other are readings of a clock, or durations in a run of `seconds` and in one with
    /// fast clocks.
    pub fn is_time(&self, other: &Self, seconds: f64) -> bool {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let in_unit = |unit: &f64| {
            let Some((usual, other)) = self.value().zip(other.value()).map(|(a, b)| (a / unit, b / unit)) else {
                return false;
            };
            let is_duration = (0.0..=seconds).contains(&usual) && (LEAST_GAIN..MOST_GAIN).contains(&(other - usual));
            is_duration || [usual, other].iter().all(|reading| (reading - now).abs() < MOST_GAIN)
        };
        TICKS_PER_SECOND.iter().any(in_unit)
    }

    /// A program may choose its figure's unit by its size.
    pub fn as_unit(&self) -> Option<&'static str> {
        let units = [("[nuµm]?s", ["ns", "us", "µs", "ms", "s"]), ("[kKMG]?B", ["B", "kB", "KB", "MB", "GB"])];
        units.into_iter().find(|(_, names)| names.contains(&self.text)).map(|(pattern, _)| pattern)
    }

    pub fn any_like_it(&self) -> String {
        match self.kind {
            Kind::Number => NUMBER.into(),
            Kind::Address => "0x[0-9a-fA-F]+".into(),
            Kind::Wording => r"\D*".into(),
            Kind::Other => r"\S+".into(),
            Kind::Timestamp => self.same_shape(),
        }
    }

    pub fn same_shape(&self) -> String {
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
pub fn differing_figures(gold: &[Token], other: &[Token]) -> Option<Vec<usize>> {
    let places = (0..gold.len()).filter(|&at| other.get(at).is_none_or(|token| token.text != gold[at].text));
    let is_figure = |at: &usize| gold[*at].kind != Kind::Other && gold[*at].kind == other[*at].kind;
    Some(places.collect::<Vec<_>>()).filter(|places| gold.len() == other.len() && places.iter().all(is_figure))
}
