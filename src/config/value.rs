//! The kinds of value that keys take.

use std::{
    collections::BTreeSet,
    env,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{
    output::{Output, STDOUT},
    settings::Place,
};
use crate::{
    fault::{Bits, Lifetime, Model, Site},
    text::printable,
};

const MAX_SECONDS: f64 = 1e8;
/// The widest value is an AVX-512 register.
const LAST_BIT: u64 = 511;
const LAST_RANK: u64 = i32::MAX as u64;

/// Users' text, fit for a message.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(80).collect();
    format!("`{}{}`", printable(&start), if start.len() < text.len() { "…" } else { "" })
}

pub fn unquoted(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote));
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

/// What stands before a comment. `0;1` has none: it may be meant as a list.
pub fn before_comment(text: &str) -> &str {
    let is_comment = |at: &usize| {
        *at == 0
            || text[..*at].ends_with(char::is_whitespace)
            || !text[at + 1..].starts_with(|c: char| c.is_ascii_digit())
    };
    text[..text.match_indices(['#', ';']).map(|(at, _)| at).find(is_comment).unwrap_or(text.len())].trim_end()
}

/// A finite number that is not negative.
pub fn number(text: &str) -> Result<f64> {
    let shown = quoted(text);
    ensure!(!text.contains(','), "{shown} is ambiguous; write one number with a decimal point and no commas, like 0.5");
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
    let number =
        number.with_context(|| format!("{shown} is not a number; write one with no unit, like 0.5 or 1e-6"))?;
    ensure!(number >= 0.0, "{shown} is negative; write 0 or more");
    Ok(number.abs())
}

pub fn seconds(text: &str) -> Result<f64> {
    let seconds = number(text)?;
    ensure!(seconds <= MAX_SECONDS, "{} is more than three years; write it in seconds", quoted(text));
    Ok(seconds)
}

/// A time in CAROL-FI's logs, which repeat a configuration's values as they were typed.
pub fn logged_seconds(text: &str) -> Result<f64> {
    number(before_comment(text).trim_end_matches(['s', 'S', ' ']))
}

pub fn whole(text: &str, range: RangeInclusive<u64>) -> Result<u64> {
    text.trim().parse().ok().filter(|number| range.contains(number)).with_context(|| {
        format!("{} is not allowed; write a whole number from {} to {}", quoted(text), range.start(), range.end())
    })
}

pub fn exit_codes(text: &str) -> Result<Vec<i32>> {
    let codes = items(text).flat_map(str::split_whitespace).map(|code| Ok(whole(code, 0..=255)? as i32));
    let codes = codes.collect::<Result<BTreeSet<_>>>()?;
    ensure!(!codes.is_empty(), "{} holds no exit status; write one or more, like 77 or 2, 3", quoted(text));
    Ok(Vec::from_iter(codes))
}

pub fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, value)| *value).with_context(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        format!("{} is not allowed; write one of {}", quoted(text), names.join(", "))
    })
}

pub fn boolean(text: &str) -> Result<bool> {
    let pairs = [("true", "false"), ("yes", "no"), ("on", "off"), ("1", "0")];
    choice(text, pairs.map(|(yes, no)| [(yes, true), (no, false)]).as_flattened())
}

pub fn site(text: &str) -> Result<Site> {
    choice(text, &Site::ALL.map(|site| (site.name(), site)))
        .map_err(|error| anyhow!("{error}, or several with commas between them"))
}

pub fn model(text: &str) -> Result<Model> {
    let name = text.to_ascii_lowercase();
    let number = |text| whole(text, 1..=Model::LARGEST_NUMBER.into()).map(|number| number as u32);
    match name.split_once(':').map(|(kind, count)| (kind.trim(), count)) {
        Some(("burst", width)) => number(width).map(Model::Burst),
        Some(("skip", count)) => number(count).map(Model::Skip),
        _ => {
            let is_numbered = |model: &Model| model.number().is_some_and(|number| number.to_string() == name);
            Model::OF_CAROL_FI.into_iter().find(is_numbered).or(name.parse().ok()).with_context(|| {
                format!(
                    "{} is not allowed; write one of 0, 1, 2, 3, 4, single, double, random, zero, lsb, burst:N, stuck0, \
                     stuck1, skip, skip:N, branch, several with commas between them, or all",
                    quoted(text)
                )
            })
        }
    }
}

pub fn lifetime(text: &str) -> Result<Lifetime> {
    if text.eq_ignore_ascii_case("permanent") {
        return Ok(Lifetime::Permanent);
    }
    let seconds = seconds(text).map_err(|error| anyhow!("{error}, or write permanent"))?;
    ensure!(seconds > 0.0, "a fault of 0 seconds is none; write more, or permanent");
    Ok(Lifetime::Seconds(seconds))
}

/// `k` and `KiB` are 1024, and `kB` is 1000.
pub fn bytes(text: &str) -> Result<u64> {
    let units = parse_size::Config::new();
    let units = if text.ends_with(['b', 'B']) { units.with_decimal() } else { units.with_binary() };
    units
        .parse_size(text)
        .ok()
        .with_context(|| format!("{} is not a size; write one like 1000000, 500 MB or 10 GiB", quoted(text)))
}

pub fn bits(text: &str) -> Result<Vec<Bits>> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(vec![]);
    }
    let item = |item: &str| {
        if item.starts_with(char::is_alphabetic) {
            let fields = [("sign", Bits::Sign), ("exponent", Bits::Exponent), ("mantissa", Bits::Mantissa)];
            return choice(item, &fields).map_err(|error| anyhow!("{error}, numbers like 0-7, or only `all`"));
        }
        range(item, LAST_BIT).map(|(first, last)| Bits::Range(first, last))
    };
    items(text).map(item).collect()
}

pub fn ranks(text: &str) -> Result<Vec<(u32, u32)>> {
    let ranks = items(text).map(|item| range(item, LAST_RANK)).collect::<Result<BTreeSet<_>>>()?;
    ensure!(!ranks.is_empty(), "{} holds no rank; write one or more, like 0 or 0,2-3", quoted(text));
    Ok(Vec::from_iter(ranks))
}

/// Such as `7` or `0-7`.
fn range(item: &str, highest: u64) -> Result<(u32, u32)> {
    let (first, last) = item.split_once('-').unwrap_or((item, item));
    let first = whole(first, 0..=highest)?;
    let last = whole(last, 0..=highest)?;
    ensure!(first <= last, "{} runs backwards; write {last}-{first}", quoted(item));
    Ok((first as u32, last as u32))
}

pub fn place(text: &str) -> Result<Place> {
    let number = |text: &str| match text.trim().to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.trim().parse().ok(),
    };
    // GDB spells an offset `*check+4`.
    let exact = text.strip_prefix('*').unwrap_or(text).trim();
    if let Some((function, offset)) = exact.rsplit_once('+').filter(|(function, _)| !function.is_empty())
        && let Some(offset) = number(offset)
    {
        return Ok(Place::Offset(function.trim().to_owned(), offset));
    }
    if text.starts_with('*') || text.to_ascii_lowercase().starts_with("0x") {
        let problem = || format!("{} is no address; write it like *0x401136, or as FUNCTION+OFFSET", quoted(text));
        return number(exact).map(Place::Address).with_context(problem);
    }
    let is_line = |text: &str| text.trim().bytes().all(|byte| byte.is_ascii_digit());
    match text.rsplit_once(':') {
        Some((file, line)) if is_line(line) && !file.is_empty() => {
            Ok(Place::Line(file.trim().to_owned(), whole(line, 1..=u32::MAX.into())? as u32))
        }
        _ if is_line(text.trim_start_matches(':')) => {
            bail!("{} names no file; write FILE:LINE or FUNCTION", quoted(text))
        }
        _ => Ok(Place::Function(text.to_owned())),
    }
}

pub fn globs(text: &str) -> Result<Vec<String>> {
    let checked = |pattern: &str| match globset::Glob::new(pattern) {
        Ok(_) => Ok(pattern.to_owned()),
        Err(error) => {
            bail!("{} is not a glob pattern ({}); put \\ before a literal [ or {{", quoted(pattern), error.kind())
        }
    };
    items(text).map(checked).collect()
}

pub fn path_globs(text: &str, directory: &Path) -> Result<Vec<String>> {
    let base = globset::escape(&directory.to_string_lossy());
    Ok(globs(text)?.iter().map(|pattern| path(pattern, base.as_ref()).to_string_lossy().into_owned()).collect())
}

pub fn regex(text: &str) -> Result<String> {
    regex::bytes::Regex::new(text).context("not a regular expression; put \\ before a literal ( or [")?;
    Ok(text.to_owned())
}

/// An absolute path. `~/` is the home folder.
pub fn path(text: &str, directory: &Path) -> PathBuf {
    let in_home = text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')).zip(env::home_dir());
    let path = in_home.map_or_else(|| directory.join(text), |(rest, home)| home.join(rest.trim_start_matches('/')));
    path.components().collect()
}

pub fn output(text: &str, directory: &Path) -> Output {
    Output::from(if text == STDOUT { text.into() } else { path(text, directory) })
}

/// Splits at line ends, and at commas outside a glob's brackets.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let mut escaped = false;
    let separates = move |c| {
        match c {
            '{' | '[' if !escaped => depth += 1,
            '}' | ']' if !escaped => depth = depth.saturating_sub(1),
            _ => {}
        }
        escaped = c == '\\' && !escaped;
        c == '\n' || (c == ',' && depth == 0)
    };
    unquoted(text).split(separates).map(|item| unquoted(item.trim())).filter(|item| !item.is_empty())
}
