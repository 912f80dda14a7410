//! The runs in which a fault brought about what it never must, in bounded memory.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{chart::clipped, groups::file_name, source::SourceLines};
use crate::{
    config,
    store::record::Record,
    text::{self, printable},
    trial::Injection,
};

const KEPT: usize = 50;
const WEAK_LINES_LISTED: usize = 20;
const LONGEST_TEXT: usize = 120;

#[derive(Default)]
pub struct Successes {
    pub count: u64,
    /// The faults of those with the lowest iterations, by those and their ids.
    first: BTreeMap<(u64, String), Vec<Injection>>,
    /// How many have a fault on each line of each file.
    pub lines: BTreeMap<(String, u32), u64>,
}

impl Successes {
    pub fn add(&mut self, record: &Record) {
        if record.success != Some(true) {
            return;
        }
        self.count += 1;
        let injections = record.injections();
        for (file, line) in BTreeSet::from_iter(injections.iter().filter_map(line_of)) {
            *self.lines.entry((file.to_owned(), line)).or_default() += 1;
        }
        self.first.insert((record.iteration, record.id.clone()), injections);
        if self.first.len() > KEPT {
            self.first.pop_last();
        }
    }

    /// Each with its run's id.
    pub fn listed(&self) -> impl Iterator<Item = (&str, &[Injection])> {
        self.first.iter().map(|((_, id), injections)| (&**id, &injections[..]))
    }

    pub fn unlisted(&self) -> u64 {
        self.count - self.first.len() as u64
    }

    /// For the terminal. If not all are listed, the lines that have the most follow.
    pub fn to_text(&self, source: &mut SourceLines) -> String {
        let mut lines = vec![];
        for (id, injections) in self.listed() {
            lines.push(format!("  run {id}"));
            for injection in injections {
                lines.extend(line_of(injection).map(|(file, line)| format!("    {}", quoted(source, file, line))));
                lines.push(format!("      {}", in_words(injection)));
            }
        }
        if self.unlisted() > 0 {
            lines.push(format!("  and {} more; `carolfi runs --success` lists all", self.unlisted()));
            let mut weak = Vec::from_iter(&self.lines);
            weak.sort_by_key(|&(_, count)| Reverse(count));
            lines.extend((!weak.is_empty()).then(|| "  The lines with the most:".into()));
            for ((file, line), count) in weak.into_iter().take(WEAK_LINES_LISTED) {
                lines.push(format!("  {count:>8}  {}", quoted(source, file, *line)));
            }
        }
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}

pub fn line_of(injection: &Injection) -> Option<(&str, u32)> {
    injection.fault.at_file.as_deref().zip(injection.fault.at_line)
}

fn quoted(source: &mut SourceLines, file: &str, line: u32) -> String {
    let code = source.text(file, line).map(|code| format!("  {}", clipped(&code, LONGEST_TEXT)));
    format!("{}:{line}{}", file_name(file), code.unwrap_or_default())
}

/// Such as `check+0x8: cmp eax, 3 (bit 2 of rax, hit 17)`. The hit tells the rounds of a loop apart.
pub fn in_words(Injection { fault, hit, .. }: &Injection) -> String {
    let place = fault.instruction_at.as_ref().or(fault.function.as_ref());
    let place = Vec::from_iter(place.into_iter().chain(&fault.instruction).map(|text| clipped(text, 200))).join(": ");
    let bits = Vec::from_iter(
        fault.stuck_bit.as_ref().map_or(&fault.bits[..], std::slice::from_ref).iter().map(u32::to_string),
    );
    let bits = (!bits.is_empty())
        .then(|| format!("bit{} {}", if bits.len() > 1 { "s" } else { "" }, text::first_few(&bits, 4)));
    let target = fault.expression.as_ref().or(fault.variable.as_ref()).or(fault.register.as_ref());
    let target = Vec::from_iter(bits.into_iter().chain(target.map(|name| clipped(name, 80)))).join(" of ");
    let details = Some(target).filter(|text| !text.is_empty()).into_iter().chain(hit.map(|hit| format!("hit {hit}")));
    match Vec::from_iter(details).join(", ") {
        details if details.is_empty() || place.is_empty() => place + &details,
        details => format!("{place} ({details})"),
    }
}

/// Such as `1 success`, `2 successes` or `no success`.
pub fn counted(count: u64) -> String {
    match count {
        0 => "no success".into(),
        1 => "1 success".into(),
        _ => format!("{count} successes"),
    }
}

/// Such as `output that matches “granted”, or exit status 0`.
pub fn definition(success: &config::Success) -> String {
    let pattern = success.pattern.iter().map(|pattern| format!("output that matches “{}”", clipped(pattern, 200)));
    let codes = Vec::from_iter(success.exit_codes.iter().map(i32::to_string));
    let codes = (!codes.is_empty()).then(|| format!("exit status {}", codes.join(" or ")));
    Vec::from_iter(pattern.chain(codes)).join(", or ")
}
