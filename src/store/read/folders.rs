//! CAROL-FI's run folders: `SECTION/OUTCOME/DAY/CAMPAIGN-STAMP/`.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::{Run, Visit, after, lines, read_text};
use crate::{
    config::{before_comment, logged_seconds},
    fault::{Model, Site},
    outcome::Outcome,
};

const LOG_LIMIT_MIB: u64 = 64;
/// A day, a folder that someone added, and the run.
const DEEPEST: usize = 3;

/// The campaign, the stamp, and the iteration that we add. A file manager's `(copy)` may follow.
static RUN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?:(.*?)-)?([0-9]{4}(?:_[0-9]{1,2}){5})(?:-([0-9]+))?").expect("a valid pattern"));
static DAY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^[0-9]{4}(_[0-9]{1,2}){2}$").expect("a valid pattern"));

/// How many runs each campaign and section has of each outcome.
pub(super) type Counts = HashMap<(String, String, Outcome), u64>;

fn name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// The outcome that the nearest folder above names, and the section's folder above that.
fn filed_under(path: &Path) -> Option<(Outcome, &Path)> {
    path.ancestors().skip(1).take(DEEPEST).find_map(|folder| {
        let name = name(folder);
        Outcome::ALL.into_iter().find(|outcome| name.eq_ignore_ascii_case(outcome.folder())).zip(folder.parent())
    })
}

pub(super) fn holds_runs(path: &Path) -> bool {
    (DAY.is_match(&name(path)) || RUN.is_match(&name(path))) && filed_under(path).is_some()
}

pub(super) fn each(
    roots: &[PathBuf],
    recorded: &HashSet<&str>,
    visit: Visit,
    caveats: &mut Vec<String>,
) -> Result<Counts> {
    let (mut seen, mut counts) = (HashSet::new(), Counts::new());
    let (mut unread, mut unclear) = (Cases::default(), Cases::default());
    let mut pending: Vec<PathBuf> = roots.iter().rev().cloned().collect();
    while let Some(path) = pending.pop() {
        let Some((outcome, section)) = filed_under(&path) else { continue };
        let name = name(&path);
        let Some(parts) = RUN.captures(&name) else {
            pending.extend(subfolders(&path, recorded).with_context(|| format!("cannot list {}", path.display()))?);
            continue;
        };
        let (campaign, ours) = (parts.get(1).map_or("", |part| part.as_str()), parts.get(3).is_some());
        let section = if ours { unescaped(&self::name(section)) } else { self::name(section).into_owned() };
        let id = format!("{section}/{}", &parts[0]);
        if recorded.contains(campaign) || !seen.insert((id.clone(), outcome)) {
            continue;
        }
        let mut run = Run::old_style(campaign, &section, outcome);
        (run.record.id, run.record.finished) = (id, time_of(&parts[2]));
        if !ours {
            (run.site, run.record.engine) = (Some(Site::Variable), "carol-fi".into());
        }
        match flip_log(&path, campaign).and_then(|text| read_fault(&text, &mut run)) {
            Ok(None) => {}
            Ok(Some(problem)) => unclear.add(&path, problem),
            Err(error) => unread.add(&path, error),
        }
        *counts.entry((campaign.to_owned(), section, outcome)).or_default() += 1;
        visit(run)?;
    }
    caveats.extend(unread.caveat("runs without a readable flipvalue log count by their outcome alone"));
    caveats.extend(unclear.caveat("runs whose flipvalue log has an unclear time count without it"));
    Ok(counts)
}

/// The runs that have one kind of trouble.
#[derive(Default)]
struct Cases {
    count: u64,
    first: Option<String>,
}

impl Cases {
    fn add(&mut self, folder: &Path, problem: impl Display) {
        self.count += 1;
        self.first.get_or_insert_with(|| format!("{}: {problem}", folder.display()));
    }

    fn caveat(self, trouble: &str) -> Option<String> {
        Some(format!("{trouble}: {} (such as {})", self.count, self.first?))
    }
}

/// In reverse order, and without the runs that have records: there may be millions of those.
fn subfolders(folder: &Path, recorded: &HashSet<&str>) -> Result<Vec<PathBuf>> {
    const UUID_LENGTH: usize = 36;
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let has_record =
            entry.file_name().to_str().and_then(|name| name.get(..UUID_LENGTH)).is_some_and(|id| recorded.contains(id));
        if !has_record && (entry.file_type()?.is_dir() || entry.path().is_dir()) {
            paths.push(entry.path());
        }
    }
    paths.sort_by(|a, b| b.as_os_str().cmp(a.as_os_str()));
    Ok(paths)
}

/// Undoes [`section_folder`](crate::store::layout::section_folder).
fn unescaped(folder: &str) -> String {
    let mut pieces = folder.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let escape =
            piece.split_at_checked(2).and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest)));
        let (byte, rest) = escape.unwrap_or((b'%', piece));
        bytes.push(byte);
        bytes.extend(rest.bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn time_of(stamp: &str) -> String {
    let parts = stamp.split('_').zip(["", "-", "-", "T", ":", ":"]);
    parts.flat_map(|(number, separator)| [separator, if number.len() < 2 { "0" } else { "" }, number]).collect()
}

fn flip_log(folder: &Path, campaign: &str) -> Result<String> {
    let mut path = folder.join(format!("carolfi-flipvalue-{campaign}.log"));
    if !path.is_file() {
        let files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
        let logs = files.filter(|path| after(&name(path), "carolfi-flipvalue").is_some() && path.is_file());
        path = logs.min().context("there is none")?;
    }
    read_text(&path, LOG_LIMIT_MIB)
}

/// Where CAROL-FI tried several times, the attempt that it called successful counts.
/// Returns what is wrong with the first time that cannot be read.
fn read_fault(log: &str, run: &mut Run) -> Result<Option<String>> {
    let (mut problem, mut succeeded) = (None, false);
    let word = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty() && text != "None");
    let (record, mut start, mut end) = (&mut run.record, None, None);
    for (number, line) in lines(log) {
        let mut time =
            |text| logged_seconds(text).map_err(|error| problem.get_or_insert(format!("line {number}: {error}"))).ok();
        if let Some(code) = after(line, "exit code").and_then(|rest| after(rest, ":")) {
            record.exit_code = before_comment(code).parse().ok();
        } else if succeeded {
            continue;
        } else if let Some(seconds) = after(line, "Fault Injection Successful after") {
            (record.time, succeeded) = (time(seconds), true);
        } else if line.starts_with('#') && record.at_line.is_none() {
            let place = line.to_ascii_lowercase().rfind(" at ").and_then(|at| line[at + 4..].rsplit_once(':'));
            (record.at_file, record.at_line) = place.and_then(|(file, line)| word(file).zip(line.parse().ok())).unzip();
        } else if let Some((key, value)) = line.split_once(':').filter(|(key, _)| key.len() < 40) {
            let value = value.trim();
            match &*key.to_ascii_lowercase().replace(' ', "") {
                "initsignal" => start = time(value),
                "endsignal" => end = time(value),
                "faultmodel" => run.model = model(before_comment(value)).or(run.model),
                "backtracebegin" => record.at_line = None,
                "memorycontentbeforebitflip" => record.before = hex_digits(value),
                "memorycontentafterbitflip" => record.after = hex_digits(value),
                "baseaddresstoflipvalue" => record.address = value.split(' ').next().and_then(word),
                "framename" => record.function = word(value),
                "symbolname" => record.variable = word(value),
                "symbolfilename" => record.file = word(value),
                "symbolline" => record.line = before_comment(value).parse().ok(),
                _ => {}
            }
        }
    }
    run.window = start.zip(end);
    record.bits = record.before.as_ref().zip(record.after.as_ref()).and_then(|(old, new)| changed_bits(old, new));
    let says_something = succeeded || start.is_some() || run.model.is_some() || record.before.is_some();
    ensure!(says_something || problem.is_some(), "it tells of no fault; is it empty, or UTF-16 without a BOM?");
    Ok(problem)
}

/// From a number, or from words such as `Single bit-flip`.
fn model(text: &str) -> Option<Model> {
    let numbered = text.parse().ok().and_then(|number: usize| Model::ALL.get(number).copied());
    numbered.or_else(|| Model::ALL.into_iter().find(|model| after(text, model.name()).is_some()))
}

/// From `0xef0xcd`.
fn hex_digits(text: &str) -> Option<String> {
    let digits = text.to_ascii_lowercase().replace("0x", "").replace(' ', "");
    (!digits.is_empty() && hex::decode(&digits).is_ok()).then_some(digits)
}

/// The logs do not give the byte order; CAROL-FI's targets are little-endian.
fn changed_bits(before: &str, after: &str) -> Option<Vec<u32>> {
    let (before, after) = (hex::decode(before).ok()?, hex::decode(after).ok()?);
    let changes = before.iter().zip(&after).flat_map(|(old, new)| (0..8).map(move |bit| (old ^ new) >> bit & 1 == 1));
    (before.len() == after.len())
        .then(|| (0..).zip(changes).filter_map(|(bit, changed)| changed.then_some(bit)).collect())
}
