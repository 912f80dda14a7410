//! The report: one HTML page with no scripts and no other files.

mod breakdowns;
mod figure;
mod listing;
mod privacy;
mod study;
mod words;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart::{self, Bar, STACK};
use super::tally::{Tally, interval, percent};
use crate::{
    outcome::Outcome,
    store::{read::Results, readers::Readers},
};
use study::{Study, Subject};
use words::{clipped, count, label};

pub use listing::SourceSearch;

/// These limits keep the page small, whatever the campaigns.
const SUBJECTS: usize = 12;
const SECTIONS: usize = 200;
const SOURCE_LINES: usize = 3600;
const NOTES: usize = 20;

pub struct Page {
    pub html: String,
    /// Those who can read all that it was made from.
    pub readers: Readers,
    /// What it tells its readers to bear in mind.
    pub notes: Vec<String>,
}

/// Without a `search`, the page shows no source.
pub fn render(results: &Results, search: Option<&SourceSearch>) -> Result<Page> {
    let study = Study::new(results)?;
    let subjects = &study.subjects[..study.subjects.len().min(SUBJECTS)];
    let mut readers = results.readers()?;
    let programs = subjects.iter().filter_map(|subject| subject.sections().next()).map(study::program_name);
    let programs = words::list(programs.map(|name| clipped(name, 60)));
    let title = if programs.is_empty() { "Fault injection report".into() } else { format!("Faults in {programs}") };
    let days = results.sources.iter().filter_map(|source| source.header.started.time.get(..10));
    let mut days: Vec<&str> = days.clone().min().into_iter().chain(days.max()).collect();
    days.dedup();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    p.kicker {
                        "carolfi report · " (count(study.runs())) " runs" @if !days.is_empty() { " · " (days.join(" to ")) }
                    }
                    h1 { (title) }
                }
                main {
                    (opening(&study, subjects))
                    (outcomes(&study))
                    @for (index, subject) in subjects.iter().enumerate() {
                        (details(subject, index, subjects.len(), search, &mut readers))
                    }
                    section {
                        h2 { "Methods" }
                        @for subject in subjects.iter().filter(|subject| subject.tally.runs() > 0) {
                            @if subjects.len() > 1 { h3 { (words::heading(subject)) } }
                            p.methods { (clipped(&words::methods(subject), 8000)) }
                        }
                    }
                }
            }
        }
    };
    Ok(Page { html: page.into_string(), readers, notes: study.notes })
}

fn notes(study: &Study, subjects: &[Subject]) -> Vec<String> {
    let mut notes: Vec<String> = study.notes.iter().map(|text| clipped(&privacy::redacted(text), 2000)).collect();
    let more = study.subjects.len() - subjects.len();
    notes.extend((more > 0).then(|| {
        format!("{more} more experiments appear only under Outcomes; report on one with `carolfi report LOGS/SECTION`")
    }));
    notes.extend(subjects.iter().filter_map(|subject| {
        let share = percent(subject.tally.optimised_out_share().filter(|&share| share > 0.25)?);
        Some(format!("{}: {share} of the variables met were optimised out, beyond reach", words::heading(subject)))
    }));
    notes
}

fn opening(study: &Study, subjects: &[Subject]) -> Markup {
    let notes = notes(study, subjects);
    let (first, rest) = notes.split_at(notes.len().min(NOTES));
    let list = |notes: &[String]| html! { ul { @for note in notes { li { (note) } } } };
    html! {
        @for subject in subjects { (words::finding(subject)) }
        @if let [only] = subjects {
            (tiles(&only.tally))
        } @else {
            p.absent {
                "These rates do not say which program is more reliable, since one that runs longer or holds more data \
                 is hit more often. " code { "carolfi compare" } " allows for that."
            }
        }
        @if !notes.is_empty() {
            div.notes {
                strong { "Read with care" } (list(first))
                @if !rest.is_empty() { details { summary { (rest.len()) " more" } (list(rest)) } }
            }
        }
    }
}

fn shown(tally: &Tally) -> Vec<Outcome> {
    STACK.into_iter().filter(|outcome| tally.outcomes().contains(outcome)).collect()
}

fn tiles(tally: &Tally) -> Markup {
    html! {
        div.tiles {
            @for outcome in shown(tally).into_iter().filter(|_| tally.injected() > 0) {
                @let rate = tally.rate(&[outcome]);
                div style={ "border-color:" (chart::colour(outcome)) } {
                    span { (label(outcome)) } b { (percent(rate.value)) } small { (interval(rate)) }
                }
            }
        }
    }
}

fn outcomes(study: &Study) -> Markup {
    let (sections, hidden) = study.subjects.split_at(study.subjects.len().min(SECTIONS));
    let any = |test: &dyn Fn(&Tally) -> bool| sections.iter().any(|subject| test(&subject.tally));
    let columns: Vec<_> =
        STACK.into_iter().filter(|outcome| any(&|tally| tally.outcomes().contains(outcome))).collect();
    html! {
        section {
            h2 { "Outcomes" }
            (rates(sections, &columns))
            @if !hidden.is_empty() { p.absent { "Sections not shown: " (hidden.len()) "." } }
            p.absent {
                @if columns.contains(&Outcome::Sdc) {
                    "SDC: a wrong output, with no sign of trouble. Masked: the right output. "
                }
                @if columns.contains(&Outcome::Detected) {
                    "Detected: the program reported the error, which is no failure. "
                }
                @for Subject { row, tally, .. } in sections.iter().filter(|one| !one.tally.remarks().is_empty()) {
                    @if sections.len() > 1 { br; (clipped(row, 200)) ": " }
                    (tally.remarks().join(" "))
                }
            }
        }
    }
}

fn rates(sections: &[Subject], columns: &[Outcome]) -> Markup {
    let bars = sections.iter().filter(|subject| subject.tally.injected() > 0).map(|subject| {
        let bar = Bar::of_rates(subject.row.clone(), &subject.tally, &STACK, &super::tally::FAILURES);
        bar
    });
    let bars: Vec<Bar> = bars.collect();
    let caption = "Shares of the runs that got a fault. Lines, and the small figures below, are 95% \
                   intervals; a line is that of all failures together.";
    html! {
        @if !bars.is_empty() { (figure::figure(&chart::rows("By section and model", &bars, "Share of faults (%)"), caption, "sections")) }
        div.scroll {
            table.rates {
                thead { tr { th {} th { "Faults" } @for &outcome in columns { th { (label(outcome)) } } } }
                @for Subject { row, tally, .. } in sections {
                    tr {
                        th scope="row" { (clipped(row, 200)) }
                        td { (count(tally.injected())) }
                        @for &outcome in columns {
                            @let rate = tally.rate(&[outcome]);
                            @if tally.injected() > 0 && tally.has_rate_of(outcome) {
                                td { (percent(rate.value)) small { (interval(rate)) } }
                            } @else {
                                td { "–" }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Narrows `readers` to those of the source files that it shows.
fn details(
    subject: &Subject,
    index: usize,
    subjects: usize,
    search: Option<&SourceSearch>,
    readers: &mut Readers,
) -> Markup {
    let file = if subjects > 1 { format!("{}-", index + 1) } else { String::new() };
    let parts = [
        ("What to protect first", breakdowns::what_to_protect(subject, &file)),
        ("When and how faults hurt", breakdowns::when_and_how(subject, &file)),
        (
            "The source, line by line",
            search.and_then(|search| listing::annotated(subject, search, SOURCE_LINES / subjects, readers)),
        ),
        ("Runs to look into", breakdowns::examples(subject)),
    ];
    html! {
        @for (title, body) in parts {
            @if let Some(body) = body {
                section { h2 { (title) @if subjects > 1 { " " small { (words::heading(subject)) } } } (body) }
            }
        }
    }
}
