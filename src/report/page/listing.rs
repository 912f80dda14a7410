//! The program's source, annotated line by line.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::SystemTime,
};

use chrono::DateTime;
use maud::{Markup, html};

use super::{
    study::Subject,
    words::{clipped, count, list},
};
use crate::{
    report::{
        groups::{By, Key, file_name},
        tally::Tally,
    },
    store::{read::read_text, readers::Readers},
};

const FILES: usize = 6;
const FILE_LIMIT_MIB: u64 = 16;
/// A longer file is cut down to the lines around its faults.
const SHOWN_WHOLE: usize = 80;
const CONTEXT: u32 = 2;
const VARIABLES_A_LINE: usize = 8;

/// Folders to look in before the places that the debug information names.
pub struct SourceSearch(pub Vec<PathBuf>);

impl SourceSearch {
    fn find(&self, file: &str, subject: &Subject) -> Option<PathBuf> {
        let file = Path::new(file);
        let tails = (usize::from(file.is_absolute())..file.iter().count())
            .map(|skip| file.iter().skip(skip).collect::<PathBuf>());
        let moved = tails.flat_map(|tail| self.0.iter().map(move |folder| folder.join(&tail)));
        // A relative name starts where the compiler ran, which is usually at or a little above the program.
        let launches = subject.sections().filter_map(|section| section.settings.launch.as_ref());
        let near_program = launches.flat_map(|launch| launch.program.ancestors().skip(1).take(4));
        let starts = near_program.chain(subject.sections().map(|section| &*section.settings.directory));
        let in_place = starts.map(|folder| folder.join(file));
        moved.chain(in_place).chain([file.into()]).find(|path| path.is_file())
    }
}

#[derive(Default)]
struct Line {
    executing: Tally,
    /// The most failures first.
    declared: Vec<(String, Tally)>,
}

impl Line {
    fn failures(&self) -> u64 {
        self.executing.failures() + self.declared.iter().map(|(_, tally)| tally.failures()).sum::<u64>()
    }
}

type Lines = BTreeMap<u32, Line>;

/// `budget` is the number of lines that it may show.
pub fn annotated(subject: &Subject, search: &SourceSearch, budget: usize, readers: &mut Readers) -> Option<Markup> {
    let mut files: BTreeMap<String, Lines> = BTreeMap::new();
    for group in subject.groups(By::Line).into_iter().chain(subject.groups(By::Variable)) {
        if let [Key::Place(file, Some(number @ 1..), variable)] = &group.keys[..] {
            let line = files.entry(file.clone()).or_default().entry(*number).or_default();
            match variable {
                Some(variable) => line.declared.push((variable.clone(), group.tally)),
                None => line.executing = group.tally,
            }
        }
    }
    let mut files: Vec<_> = files.into_iter().collect();
    files.sort_by_cached_key(|(_, lines)| Reverse(lines.values().map(Line::failures).sum::<u64>()));
    let mut listings = Vec::new();
    let mut missing = Vec::new();
    let mut rest = files.iter();
    let mut edited = Vec::new();
    while listings.len() < FILES
        && let Some((file, lines)) = rest.next()
    {
        match search.find(file, subject).and_then(|path| Some((read_text(&path, FILE_LIMIT_MIB).ok()?, path))) {
            Some((_, path)) if subject.was_rebuilt && changed_since_campaign(&path, subject) => {
                edited.push(clipped(file_name(file), 80));
            }
            Some((text, path)) => {
                *readers = readers.and(Readers::of(&path));
                let changed = changed_since_campaign(&path, subject);
                listings.push(listing(file, &text, lines, changed, budget / files.len().min(FILES)));
            }
            None => missing.push(clipped(file_name(file), 80)),
        }
    }
    (!files.is_empty()).then(|| {
        html! {
            @if !listings.is_empty() {
                p {
                    "The margin says how many of the faults injected while a line was executing caused a failure. \
                     A tag below a declaration does the same for the faults in that variable."
                }
            }
            @for listing in &listings { (listing) }
            @if !missing.is_empty() {
                p.absent { "Not found: " (list(&missing)) ". Name the folder with " code { "--source" } "." }
            }
            @if !edited.is_empty() { p.absent { "Changed for a later build, and not shown: " (list(&edited)) "." } }
            @if rest.len() > 0 { p.absent { "Files with fewer failures, not shown: " (rest.len()) "." } }
        }
    })
}

fn changed_since_campaign(path: &Path, subject: &Subject) -> bool {
    let starts = subject.setups.iter().map(|(source, _)| DateTime::parse_from_rfc3339(&source.header.started.time));
    // The start is recorded to the second.
    let start = starts.flatten().min().map(|start| SystemTime::from(start + chrono::TimeDelta::seconds(1)));
    start.zip(path.metadata().and_then(|file| file.modified()).ok()).is_some_and(|(start, modified)| modified > start)
}

fn listing(file: &str, text: &str, lines: &Lines, changed: bool, budget: usize) -> Markup {
    let mut worst: Vec<_> = lines.iter().collect();
    worst.sort_by_key(|(_, line)| Reverse(line.failures()));
    worst.truncate(budget / (2 * CONTEXT as usize + 1));
    let near = worst.iter().flat_map(|&(number, _)| number.saturating_sub(CONTEXT)..=number.saturating_add(CONTEXT));
    let near: BTreeSet<u32> = near.collect();
    let whole = text.lines().count() <= SHOWN_WHOLE.min(budget);
    let most = lines.values().map(|line| line.executing.failures()).max().unwrap_or(0).max(1);
    let shown = (1..).zip(text.lines()).filter(|(number, _)| whole || near.contains(number));
    html! {
        h3 { (clipped(file_name(file), 200)) }
        @if changed { p.notes { "This file was written after the campaign began, so its lines may have moved." } }
        div.scroll {
            table.source {
                thead { tr { th { "Failures" } th { "Line" } th {} } }
                @for (number, code) in shown {
                    @let line = lines.get(&number);
                    tr.gap[!whole && number > 1 && !near.contains(&(number - 1))] {
                        @if let Some(tally) = line.map(|line| &line.executing).filter(|tally| tally.injected() > 0) {
                            td.heat style={ "--heat:" (100 * tally.failures() / most) "%" } {
                                (count(tally.failures())) " of " (count(tally.injected()))
                            }
                        } @else {
                            td {}
                        }
                        td { (number) }
                        td {
                            (clipped(&code.replace('\t', "    "), 160))
                            @if let Some(line) = line.filter(|line| !line.declared.is_empty()) { (tags(line)) }
                        }
                    }
                }
            }
        }
        @if !whole && worst.len() < lines.len() {
            p.absent {
                "The " (worst.len()) " lines with the most failures are shown, of " (lines.len()) " that were hit."
            }
        }
    }
}

fn tags(line: &Line) -> Markup {
    html! {
        div.tags {
            @for (variable, tally) in line.declared.iter().take(VARIABLES_A_LINE) {
                span.hurt[tally.failures() > 0] {
                    (clipped(variable, 40)) ": " (count(tally.failures())) " of " (count(tally.injected()))
                }
            }
            @if line.declared.len() > VARIABLES_A_LINE { span { (line.declared.len() - VARIABLES_A_LINE) " more" } }
        }
    }
}
