//! The program's source, annotated line by line.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    path::PathBuf,
};

use maud::{Markup, html};

use super::{
    columns::{Column, head},
    counted::Counted,
    study::Subject,
    words::{clipped, count, list},
};
use crate::{
    dwarf::is_system_source,
    report::{
        groups::{By, Key, file_name},
        source::{FILE_LIMIT_MIB, Finder, SourceSearch},
        successes,
        tally::{INJECTED, Tally},
    },
    store::{read::read_text, readers::Readers},
};

const FILES: usize = 6;
/// A longer file is cut down to the lines around its faults.
const SHOWN_WHOLE: usize = 80;
const CONTEXT: u32 = 2;
const VARIABLES_A_LINE: usize = 8;

/// Each list has a tally for each experiment.
struct Line {
    executing: Vec<Tally>,
    declared: BTreeMap<String, Vec<Tally>>,
    /// Those that had any of their faults here.
    successes: Vec<u64>,
}

/// By weight, in thousandths of a run, so that they can be sorted.
fn failures(tallies: &[Tally], counted: &Counted) -> u64 {
    tallies.iter().map(|tally| (1e3 * tally.of(counted.outcomes()).weight()).ceil() as u64).fold(0, u64::saturating_add)
}

impl Line {
    fn new(columns: usize) -> Self {
        Self { executing: vec![Tally::default(); columns], declared: BTreeMap::new(), successes: vec![0; columns] }
    }

    fn successes(&self) -> u64 {
        self.successes.iter().sum()
    }

    fn is_weighted(&self) -> bool {
        self.executing.iter().any(|tally| tally.of(&INJECTED).is_weighted())
    }

    /// Of all experiments, which serves only to choose what is shown.
    fn failures(&self, counted: &Counted) -> u64 {
        self.declared
            .values()
            .chain([&self.executing])
            .map(|tallies| failures(tallies, counted))
            .fold(0, u64::saturating_add)
    }
}

#[derive(Default)]
struct File {
    lines: BTreeMap<u32, Line>,
    /// After the start of a campaign whose faults it shows.
    is_changed: bool,
}

#[derive(Default)]
struct Files {
    found: BTreeMap<PathBuf, File>,
    missing: BTreeSet<String>,
    /// Those that have changed since a build that was replaced.
    edited: BTreeSet<String>,
    /// The headers of the system and its libraries, whose lines a user cannot harden.
    foreign: BTreeSet<String>,
}

impl Files {
    fn new(columns: &[Column], counted: &Counted, search: &SourceSearch) -> Self {
        let mut files = Self::default();
        let blank = || vec![Tally::default(); columns.len()];
        for (at, Column { subject, .. }) in columns.iter().enumerate() {
            let finder = Finder::new(&search.0, &subject.setups);
            let mut paths = HashMap::new();
            let groups = [By::Line, By::Variable].into_iter().flat_map(|by| subject.groups(by, counted.outcomes()));
            for group in groups.filter(|_| counted.is_measured(&subject.tally)) {
                let [Key::Place(name, Some(number @ 1..), variable)] = &group.keys[..] else { continue };
                let path = paths.entry(name.clone()).or_insert_with(|| files.locate(name, subject, &finder));
                let Some(file) = path.as_ref().and_then(|path| files.found.get_mut(path)) else { continue };
                let line = file.lines.entry(*number).or_insert_with(|| Line::new(columns.len()));
                let tallies = match variable {
                    Some(variable) => line.declared.entry(variable.clone()).or_insert_with(blank),
                    None => &mut line.executing,
                };
                tallies[at] = tallies[at].plus(&group.tally);
            }
            for ((name, number), count) in subject.successes.lines.iter().filter(|((_, number), _)| *number > 0) {
                let path = paths.entry(name.clone()).or_insert_with(|| files.locate(name, subject, &finder));
                let Some(file) = path.as_ref().and_then(|path| files.found.get_mut(path)) else { continue };
                file.lines.entry(*number).or_insert_with(|| Line::new(columns.len())).successes[at] += count;
            }
        }
        files
    }

    fn locate(&mut self, name: &str, subject: &Subject, finder: &Finder) -> Option<PathBuf> {
        let path = finder.find(name).and_then(|path| path.canonicalize().ok());
        if is_system_source(name) || path.as_ref().is_some_and(|path| is_system_source(&path.to_string_lossy())) {
            self.foreign.insert(clipped(file_name(name), 80));
            return None;
        }
        let Some(path) = path else {
            self.missing.insert(clipped(file_name(name), 80));
            return None;
        };
        let is_changed = finder.is_changed(&path);
        if is_changed && subject.was_rebuilt {
            self.edited.insert(clipped(file_name(name), 80));
            return None;
        }
        self.found.entry(path.clone()).or_default().is_changed |= is_changed;
        Some(path)
    }
}

/// With a margin for each experiment. `budget` is the number of lines that it may show.
pub fn annotated(
    columns: &[Column],
    counted: &Counted,
    search: &SourceSearch,
    budget: usize,
    readers: &mut Readers,
) -> Option<Markup> {
    let Files { found, mut missing, edited, foreign } = Files::new(columns, counted, search);
    let mut files: Vec<_> = found.into_iter().collect();
    files.sort_by_cached_key(|(_, file)| {
        Reverse(file.lines.values().map(|line| line.failures(counted)).fold(0, u64::saturating_add))
    });
    let successes = |file: &File| file.lines.values().map(Line::successes).sum::<u64>();
    files.sort_by_cached_key(|(_, file)| Reverse(successes(file)));
    let mut listings = Vec::new();
    let mut rest = files.iter();
    while listings.len() < FILES
        && let Some((path, file)) = rest.next()
    {
        let name = clipped(&path.file_name().unwrap_or_default().to_string_lossy(), 200);
        if let Ok(text) = read_text(path, FILE_LIMIT_MIB) {
            *readers = readers.and(Readers::of(path));
            let listing = listing(&text, file, columns, counted, budget / files.len().min(FILES));
            listings.push(html! { h4 { (name) } (listing) });
        } else {
            missing.insert(name);
        }
    }
    (!files.is_empty() || !missing.is_empty() || !edited.is_empty() || !foreign.is_empty()).then(|| {
        html! {
            @if !listings.is_empty() {
                p {
                    "The margin says how many of the faults injected while a line was executing caused " (counted.one())
                    ". A tag below a declaration does the same for the faults in that variable."
                    @if files.iter().flat_map(|(_, file)| file.lines.values()).any(Line::is_weighted) {
                        " These are counts of runs, whose weights differ; the shading goes by weight."
                    }
                    @if files.iter().any(|(_, file)| successes(file) > 0) {
                        " A weak line is marked with the successes that had a fault on it."
                    }
                }
            }
            @for listing in &listings { (listing) }
            @if !missing.is_empty() {
                p.absent { "Not found: " (list(&missing)) ". Name the folder with " code { "--source" } "." }
            }
            @if !edited.is_empty() {
                p.absent { "Changed for a later build, and not shown for an earlier one: " (list(&edited)) "." }
            }
            @if !foreign.is_empty() {
                p.absent { "Not the program's own, and not shown: " (list(&foreign)) "." }
            }
            @if rest.len() > 0 { p.absent { "Files with fewer " (counted.plural()) ", not shown: " (rest.len()) "." } }
        }
    })
}

fn listing(text: &str, file: &File, columns: &[Column], counted: &Counted, budget: usize) -> Markup {
    let lines = &file.lines;
    let mut worst: Vec<_> = lines.iter().collect();
    worst.sort_by_cached_key(|(_, line)| Reverse((line.successes(), line.failures(counted))));
    worst.truncate((budget / (2 * CONTEXT as usize + 1)).max(1));
    let near = worst.iter().flat_map(|&(number, _)| number.saturating_sub(CONTEXT)..=number.saturating_add(CONTEXT));
    let near: BTreeSet<u32> = near.collect();
    let whole = text.lines().count() <= SHOWN_WHOLE.min(budget);
    let weight = |tally: &Tally| tally.of(counted.outcomes()).weight();
    let most = |at: usize| lines.values().map(|line| weight(&line.executing[at])).fold(f64::MIN_POSITIVE, f64::max);
    let most: Vec<f64> = (0..columns.len()).map(most).collect();
    let is_lone = columns.len() == 1;
    let margin = |tallies: &[Tally]| {
        html! {
            @for (tally, most) in tallies.iter().zip(&most) {
                @if tally.injected() > 0 {
                    td.heat style={ "--heat:" ((100.0 * weight(tally) / most) as u32) "%" } {
                        (count(counted.runs(tally))) (if is_lone { " of " } else { "/" }) (count(tally.injected()))
                    }
                } @else {
                    td {}
                }
            }
        }
    };
    let shown = (1..).zip(text.lines()).filter(|(number, _)| whole || near.contains(number));
    html! {
        @if file.is_changed {
            p.notes { "This file was written after the campaign began, so its lines may have moved." }
        }
        div.scroll {
            table.source.several[!is_lone] {
                @if is_lone {
                    thead { tr { th.capital { (counted.plural()) } th { "Line" } th {} } }
                } @else {
                    (head(columns, &[], &["Line", ""]))
                }
                @for (number, code) in shown {
                    @let line = lines.get(&number);
                    @let (declared, more) = line.map(|line| worst_declared(line, counted)).unwrap_or_default();
                    @let weak = line.filter(|line| line.successes() > 0);
                    tr.gap[!whole && number > 1 && !near.contains(&(number - 1))].weak[weak.is_some()] {
                        @if let Some(line) = line { (margin(&line.executing)) } @else { td colspan=(columns.len()) {} }
                        td { (number) }
                        td {
                            (clipped(&code.replace('\t', "    "), 160))
                            @if let Some(line) = weak { (marks(line, columns)) }
                            @if is_lone && !declared.is_empty() { (tags(&declared, more, counted, true)) }
                        }
                    }
                    @for (index, variable) in declared.iter().enumerate().filter(|_| !is_lone) {
                        @let more = if index + 1 == declared.len() { more } else { 0 };
                        tr { (margin(variable.1)) td {} td { (tags(&[*variable], more, counted, false)) } }
                    }
                }
            }
        }
        @if !whole && worst.len() < lines.len() {
            p.absent {
                "The " (worst.len()) " lines with the most " (counted.plural()) " are shown, of " (lines.len())
                " that were hit."
            }
        }
    }
}

fn marks(line: &Line, columns: &[Column]) -> Markup {
    html! {
        @for (&found, column) in line.successes.iter().zip(columns).filter(|(found, _)| **found > 0) {
            " " mark {
                @if columns.len() > 1 { (clipped(&column.subject.row, 60)) ": " }
                (successes::counted(found))
            }
        }
    }
}

type Declared<'l> = (&'l String, &'l Vec<Tally>);

/// With the number of the others.
fn worst_declared<'l>(line: &'l Line, counted: &Counted) -> (Vec<Declared<'l>>, usize) {
    let mut declared: Vec<Declared> = line.declared.iter().collect();
    declared.sort_by_cached_key(|(_, tallies)| Reverse(failures(tallies, counted)));
    let more = declared.split_off(declared.len().min(VARIABLES_A_LINE)).len();
    (declared, more)
}

fn tags(declared: &[Declared], more: usize, counted: &Counted, with_counts: bool) -> Markup {
    html! {
        div.tags {
            @for (variable, tallies) in declared {
                span.hurt[failures(tallies, counted) > 0] {
                    (clipped(variable, 40))
                    @if with_counts { ": " (count(counted.runs(&tallies[0]))) " of " (count(tallies[0].injected())) }
                }
            }
            @if more > 0 { span { (more) " more" } }
        }
    }
}
