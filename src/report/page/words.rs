//! Numbers and lists in prose.

use std::collections::BTreeSet;

use super::study::Subject;
pub use crate::report::chart::clipped;

/// Such as `12,345`.
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Each item once, in the order of their first use.
pub fn distinct(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    items.into_iter().map(|item| item.to_string()).filter(|item| seen.insert(item.clone())).collect()
}

/// Items beyond `longest` are only counted.
pub fn joined(mut items: Vec<String>, between: &str, before_last: &str, longest: usize) -> String {
    if items.len() > longest + 1 {
        let more = items.split_off(longest).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{}{before_last}{last}", others.join(between)),
        _ => items.concat(),
    }
}

/// Such as `a, b and c`, each item once.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    joined(distinct(items), ", ", " and ", 8)
}

pub fn heading(subject: &Subject) -> String {
    match subject.site.filter(|_| !subject.setups.is_empty()) {
        Some(site) => format!("{}, {} faults", clipped(&subject.title, 200), site.name()),
        None => format!("{}, from logs in CAROL-FI's format", clipped(&subject.title, 200)),
    }
}
