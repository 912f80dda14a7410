//! The page's parts below the outcomes: those of a lone experiment, or one for each program of a suite.

use std::collections::HashMap;

use maud::{Markup, html};

use super::{
    arrangement::{Factor, Factors, gathered},
    bits, breakdowns,
    columns::{Column, columns},
    counted::Counted,
    examples::examples,
    figure::Figure,
    finding::finding,
    listing, matrix, order,
    ranking::Ranking,
    study::{Study, Subject},
    successes,
    words::{clipped, count},
};
use crate::{fault::Site, report::source::SourceSearch, store::readers::Readers};

/// These limits keep the page small, whatever the campaigns.
pub const PROGRAMS: usize = 40;
const CHARTED: usize = 40;
const CHARTED_BYTES: usize = 2_500_000;
const SOURCE_LINES: usize = 3600;
const SOURCE_COLUMNS: usize = 10;

/// A section of the page, with a link in its contents.
pub struct Part {
    pub id: String,
    pub title: String,
    pub body: Markup,
}

pub struct Writer<'w> {
    pub study: &'w Study<'w>,
    pub factors: &'w Factors<'w>,
    pub search: Option<&'w SourceSearch>,
    /// It is narrowed to those of the source files that are shown.
    pub readers: Readers,
}

/// The names of the programs among the first `listed` experiments, each with its experiments.
pub fn programs<'f>(factors: &'f Factors, listed: usize) -> Vec<(&'f str, Vec<usize>)> {
    gathered(0..listed, |&index| factors.value(&Factor::Benchmark, index))
}

pub fn anchor(experiment: usize) -> String {
    format!("experiment-{}", experiment + 1)
}

fn pair(figures: &[Figure], last: Option<Markup>) -> Option<Markup> {
    (!figures.is_empty() || last.is_some())
        .then(|| html! { div.pair { @for figure in figures { (figure.show()) } @if let Some(last) = last { (last) } } })
}

fn no_room() -> Markup {
    html! {
        p.absent {
            "The page has no room for its charts. " code { "--figures" } " writes them, and "
            code { "carolfi report LOGS/SECTION" } " gives it a page of its own."
        }
    }
}

fn way_to_a_verdict() -> Markup {
    html! {
        p.absent {
            "Variable faults hit a counter as often as a whole array; real upsets hit each by its size. To learn \
             whether protection helps, run both builds with " code { "faultSite = memory" } " (or " code { "register" }
            "), then " code { "carolfi compare" } "."
        }
    }
}

fn what_to_protect(subject: &Subject, counted: &Counted) -> Option<Markup> {
    let charts = pair(&breakdowns::rankings(subject, counted), None)?;
    let ranking = Ranking::new(subject, subject.targets(), counted);
    let failures = counted.plural();
    Some(html! {
        p {
            "Ranked by their share of all " (failures) " (" (count(ranking.all().runs()))
            "), which is the most that protecting one can remove. "
            @if ranking.has_few() { strong { "With so few the order is largely chance. " } }
            @if counted.is_all() && ranking.failing().iter().take(3).any(|group| ranking.lacks_sdcs(&group.tally)) {
                "Some of the first caused no SDC; " code { "--outcome sdc" } " ranks by those alone."
            }
        }
        (charts)
        @if subject.site == Some(Site::Variable) && !subject.is_sweep() { (way_to_a_verdict()) }
    })
}

impl Writer<'_> {
    /// `source` is its annotated source, unless that is shared with other experiments.
    fn of_experiment(&self, subject: &Subject, source: Option<Markup>) -> Vec<Part> {
        let counted = &self.study.counted;
        let charts =
            pair(&breakdowns::when_and_how(subject, bits::by_bit(subject)), breakdowns::no_tolerances(subject));
        let parts = [
            ("protect", counted.title("What to protect first"), what_to_protect(subject, counted)),
            ("bits", "Which bits matter".into(), pair(&bits::heatmaps(subject), None)),
            ("when", "When and how faults hurt".into(), charts),
            ("source", counted.title("The source, line by line"), source),
            ("runs", counted.title("Runs to look into"), examples(subject, counted)),
        ];
        parts.into_iter().filter_map(|(id, title, body)| Some(Part { id: id.into(), title, body: body? })).collect()
    }

    fn source(&mut self, columns: &[Column], budget: usize) -> Option<Markup> {
        listing::annotated(columns, &self.study.counted, self.search?, budget, &mut self.readers)
    }

    pub fn of_lone(&mut self) -> Vec<Part> {
        let source = self.source(&columns(self.study, self.factors, &[0]), SOURCE_LINES);
        let subject = &self.study.subjects[0];
        let successes = successes::table(subject, self.search, &mut self.readers);
        let successes = successes.map(|body| Part { id: "successes".into(), title: "Successes".into(), body });
        successes.into_iter().chain(self.of_experiment(subject, source)).collect()
    }

    pub fn of_programs(&mut self, programs: &[(&str, Vec<usize>)]) -> Vec<Part> {
        // The charts are dealt out in turns, so that every program gets some.
        let mut turns: Vec<_> = programs.iter().flat_map(|(_, all)| all.iter().copied().enumerate()).collect();
        turns.sort();
        let mut charted = HashMap::new();
        let mut bytes = 0;
        for (_, experiment) in turns.into_iter().take(CHARTED) {
            if bytes < CHARTED_BYTES {
                let parts = self.of_experiment(&self.study.subjects[experiment], None);
                bytes += parts.iter().map(|part| part.body.0.len()).sum::<usize>();
                charted.insert(experiment, parts);
            }
        }
        let part = |(index, (name, experiments)): (usize, &(&str, Vec<usize>))| Part {
            id: format!("program-{}", index + 1),
            title: clipped(name, 80),
            body: self.of_program(experiments, &charted, programs.len()),
        };
        programs.iter().enumerate().map(part).collect()
    }

    fn of_program(&mut self, experiments: &[usize], charted: &HashMap<usize, Vec<Part>>, programs: usize) -> Markup {
        let Study { subjects, counted, .. } = self.study;
        let columns = columns(self.study, self.factors, experiments);
        let source = self.sources(&columns, SOURCE_LINES / programs);
        let successes = html! {
            @for subject in experiments.iter().map(|&index| &subjects[index]) {
                @if let Some(table) = successes::table(subject, self.search, &mut self.readers) {
                    h3 { "Successes" @if experiments.len() > 1 { " of " (clipped(&subject.row, 200)) } } (table)
                }
            }
        };
        let shown = |parts: &[Part]| html! { @for part in parts { h3 { (part.title) } (part.body) } };
        if let [only] = *experiments {
            let parts = charted.get(&only).map_or(&[][..], |parts| parts);
            let (first, rest) =
                parts.split_at(parts.iter().take_while(|part| matches!(&*part.id, "protect" | "bits")).count());
            return html! {
                p id=(anchor(only)) { (finding(&subjects[only], counted)) }
                (successes)
                @if charted.contains_key(&only) { (shown(first)) } @else { (no_room()) }
                @for part in rest { details { summary { (part.title) } (part.body) } }
                (source)
            };
        }
        let tables = matrix::tables(&columns, counted);
        html! {
            p {
                @if programs > 1 { (order::finding(self.study, self.factors, experiments)) " " }
                (matrix::weak_spots(&columns, counted))
            }
            (successes)
            @if !tables.is_empty() {
                @for table in &tables { (table) }
                p.absent {
                    "Each cell has the " (counted.plural()) " out of the faults that one experiment put there. Its \
                     shading is their share of that experiment's " (counted.plural()) "."
                }
                @if columns.iter().any(|Column { subject, .. }| subject.site == Some(Site::Variable) && !subject.is_sweep()) { (way_to_a_verdict()) }
            }
            (source)
            details.each {
                summary { "Each experiment's finding, charts and runs" }
                @for &index in experiments {
                    @let subject = &subjects[index];
                    details {
                        summary { (clipped(&subject.row, 200)) }
                        p id=(anchor(index)) { (finding(subject, counted)) }
                        @if let Some(parts) = charted.get(&index) { (shown(parts)) } @else { (no_room()) }
                    }
                }
            }
        }
    }

    /// One listing, or one for each build if its margin would be too wide.
    fn sources(&mut self, columns: &[Column], budget: usize) -> Markup {
        let is_split = columns.len() > SOURCE_COLUMNS;
        let builds = gathered(columns.iter().cloned(), |column| column.subject.build().filter(|_| is_split));
        let title = self.study.counted.title("The source, line by line");
        html! {
            @for (build, columns) in &builds {
                @let (shown, hidden) = columns.split_at(columns.len().min(2 * SOURCE_COLUMNS));
                @if let Some(source) = self.source(shown, budget / builds.len()) {
                    details open[shown.iter().any(|column| column.subject.successes.count > 0)] {
                        summary {
                            (title)
                            @if let Some(hash) = build.filter(|_| builds.len() > 1) { ", of build " (clipped(hash, 8)) }
                        }
                        (source)
                        @if !hidden.is_empty() {
                            p.absent { "Experiments with no room in the margin: " (hidden.len()) "." }
                        }
                    }
                }
            }
        }
    }
}
