//! How a report of causes looks as text.

use std::fmt;

use crate::text::{labelled, printable};

const CAUSES_SHOWN: usize = 10;
const MESSAGE_LINES_AT_EACH_END: usize = 4;
const LABEL_WIDTH: usize = 13;

pub fn causes<T: fmt::Display>(f: &mut fmt::Formatter, causes: &[T], size: impl Fn(&T) -> String) -> fmt::Result {
    for (cause, number) in causes.iter().take(CAUSES_SHOWN).zip(1..) {
        writeln!(f, "Cause {number} of {} ({}):\n{cause}", causes.len(), size(cause))?;
    }
    more(causes.len(), CAUSES_SHOWN).map_or(Ok(()), |rest| writeln!(f, "... {rest}; --format json lists all.\n"))
}

pub fn more(count: usize, shown: usize) -> Option<String> {
    (count > shown).then(|| format!("and {} more", count - shown))
}

pub fn field(f: &mut fmt::Formatter, label: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) -> fmt::Result {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    labels.zip(lines).try_for_each(|(label, line)| writeln!(f, "  {}", labelled(label, LABEL_WIDTH, line.as_ref())))
}

pub fn with_source(text: String, source: &[String]) -> Vec<String> {
    let source = (!source.is_empty()).then(|| format!("  in {}", source.join(", from ")));
    std::iter::once(text).chain(source).collect()
}

/// An assertion says the most in its first line, and a traceback in its last.
pub fn message(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    if lines.len() > 2 * MESSAGE_LINES_AT_EACH_END + 1 {
        lines.splice(MESSAGE_LINES_AT_EACH_END..lines.len() - MESSAGE_LINES_AT_EACH_END, ["..."]);
    }
    lines
}

pub fn remarks(f: &mut fmt::Formatter, warnings: &[String], io_uring_refused: bool) -> fmt::Result {
    if io_uring_refused {
        writeln!(f, "The workload asked for io_uring, and went on without it as on a kernel that has none.")?;
    }
    warnings.iter().try_for_each(|warning| writeln!(f, "Warning: {}", printable(warning)))
}
