//! The user's own labels: `tags = NAME=VALUE, …`, and `forEach = NAME = VALUE, …`, which sets one too.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail, ensure};

use super::value::{quoted, unquoted};

/// `PATH@NAME=VALUE` gives these a meaning of its own.
const RESERVED: [&str; 2] = ["model", "site"];
const LONGEST_VALUE: usize = 200;
const MAX_TAGS: usize = 100;

/// By lower-case name.
pub fn parse(text: &str) -> Result<BTreeMap<String, String>> {
    let mut tags = BTreeMap::new();
    for item in items(unquoted(text))? {
        let (name, value) = item
            .split_once('=')
            .with_context(|| format!("{} is not NAME=VALUE; write tags like opt=O2, suite=mibench", quoted(item)))?;
        let name = self::name(name)?;
        let value = self::value(&name, value)?;
        ensure!(
            tags.insert(name.clone(), value).is_none(),
            "the tag {name} is given twice; forEach takes several values"
        );
        ensure!(tags.len() <= MAX_TAGS, "there are more than {MAX_TAGS} tags; remove some");
    }
    Ok(tags)
}

/// Each name of `forEach` with its values. A `;` ends a name's line too, for the sake of `--set`.
pub fn parse_for_each(text: &str) -> Result<Vec<(String, Vec<String>)>> {
    let mut names: Vec<(String, Vec<String>)> = vec![];
    for line in unquoted(text).split(['\n', ';']).map(str::trim).filter(|line| !line.is_empty()) {
        let (name, list) = line.split_once('=').with_context(|| {
            format!("{} is not NAME = VALUES; write one line for each name, like opt = O0, O2", quoted(line))
        })?;
        let name = self::name(name)?;
        ensure!(names.iter().all(|(known, _)| *known != name), "{name} has two lines; join them");
        ensure!(names.len() < MAX_TAGS, "there are more than {MAX_TAGS} names; remove some");
        let values = parse_values(&name, list)?;
        names.push((name, values));
    }
    Ok(names)
}

pub fn parse_values(name: &str, list: &str) -> Result<Vec<String>> {
    let values = items(list)?.into_iter().map(|item| value(name, item)).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    if let Some(repeated) = values.iter().find(|value| !seen.insert(*value)) {
        bail!("{} is listed twice for {name}; remove one", quoted(repeated));
    }
    Ok(values)
}

/// Splits at commas and line ends. An empty item is an error: it may be a variable that the shell left empty.
pub fn items(text: &str) -> Result<Vec<&str>> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let items = Vec::from_iter(lines.flat_map(|line| line.strip_suffix(',').unwrap_or(line).split(',')).map(str::trim));
    ensure!(!items.is_empty(), "a list is empty; write its values, with commas between them");
    let is_whole = !items.contains(&"") && !text.trim_end().ends_with(',');
    ensure!(is_whole, "{} has an empty item; fill it in, or remove a comma", quoted(text));
    Ok(items)
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
}

fn name(text: &str) -> Result<String> {
    let name = text.trim().to_lowercase();
    ensure!(
        is_name(&name) && name.len() <= LONGEST_VALUE,
        "{} is no name; write a letter, and then letters, digits, _, - or .",
        quoted(text.trim())
    );
    ensure!(
        !RESERVED.contains(&name.as_str()),
        "the name {name} stands for the fault's {name} when results are selected; choose another"
    );
    Ok(name)
}

fn value(name: &str, text: &str) -> Result<String> {
    let text = text.trim();
    let value = unquoted(text).trim();
    let shown = quoted(text);
    ensure!(!value.is_empty(), "{name} has no value; give it one, or remove it");
    ensure!(value.len() <= LONGEST_VALUE, "{shown} is longer than {LONGEST_VALUE} bytes; shorten it");
    ensure!(!value.contains(char::is_control), "{shown} holds a control character; remove it");
    ensure!(
        !value.contains(" #") && !value.starts_with('#'),
        "{shown} seems to end in a comment; move that to its own line"
    );
    ensure!(!value.contains(';'), "{shown} holds a `;`; put commas between tags, and a comment on its own line");
    if unquoted(text) == text {
        ensure!(!text.starts_with(['"', '\'']), "{shown} lacks its closing quote; a value cannot hold a comma");
        let next_name = text.split_once('=').and_then(|(before, _)| before.split_whitespace().next_back());
        ensure!(
            !next_name.is_some_and(is_name),
            "{shown} seems to hold another name; put commas between tags, give each name of forEach its own line, or \
             put the value in quotes"
        );
    }
    Ok(value.to_owned())
}
