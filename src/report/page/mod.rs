//! The report: one HTML page with no scripts and no other files.

mod arrangement;
mod bit_counts;
mod bits;
mod breakdowns;
mod columns;
mod counted;
mod examples;
mod figure;
mod finding;
mod listing;
mod matrix;
mod methods;
mod order;
mod outcomes;
mod parts;
mod privacy;
mod ranking;
mod study;
mod successes;
mod words;

use anyhow::{Result, bail, ensure};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{kind::Kind, tally::percent};
use crate::store::{read::Results, readers::Readers};
use arrangement::Factors;
use counted::Counted;
use outcomes::Opening;
use parts::{PROGRAMS, Part, Writer};
use study::{Study, Subject};
use words::{clipped, count};

pub use super::source::SourceSearch;
pub use arrangement::Factor;

/// These limits keep the page small, whatever the campaigns.
const LISTED: usize = 200;
const NOTES: usize = 8;
const LONGEST_TITLE: usize = 70;

#[derive(Default)]
pub struct Options {
    /// The failures that count. Empty for all.
    pub outcomes: Vec<Kind>,
    /// What makes the groups, the bars and the panels of a suite's figure.
    pub by: Vec<Factor>,
    pub wants_figures: bool,
}

pub struct Page {
    pub html: String,
    /// The name and the text of each chart's file, if they are wanted.
    pub figures: Vec<(String, String)>,
    /// Those who can read all that it was made from.
    pub readers: Readers,
    /// What it tells its readers to bear in mind.
    pub notes: Vec<String>,
}

/// Without a `search`, the page shows no source.
pub fn render(results: &Results, search: Option<&SourceSearch>) -> Result<Page> {
    render_with(results, search, &Options::default())
}

pub fn render_with(results: &Results, search: Option<&SourceSearch>, options: &Options) -> Result<Page> {
    let study = Study::new(results, Counted::new(&options.outcomes))?;
    let Study { subjects, counted, .. } = &study;
    let lacking = subjects.iter().find(|subject| !subject.tally.has_rate_of(Kind::Critical));
    if let Some(Subject { id, .. }) = lacking.filter(|_| counted.outcomes().contains(&Kind::Critical)) {
        bail!(
            "--outcome critical cannot apply to section {}: {}, or name only the other sections, as LOGS/SECTION",
            clipped(id, 200),
            Kind::Critical.why_unseen()
        );
    }
    ensure!(
        subjects.is_empty() || subjects.iter().any(|subject| counted.is_measured(&subject.tally)),
        "with compare = none no output was judged, so --outcome has no {} to count; name crash or hang",
        counted.plural()
    );
    let factors = Factors::new(subjects);
    factors.check(&options.by)?;
    let listed = &subjects[..subjects.len().min(LISTED)];
    let opening = Opening::new(listed, &factors, &options.by);
    let all_programs = parts::programs(&factors, listed.len());
    let programs = &all_programs[..all_programs.len().min(PROGRAMS)];
    let mut writer = Writer { study: &study, factors: &factors, search, readers: results.readers()? };
    let mut parts = Vec::new();
    if let [_] = listed {
        parts.extend(writer.of_lone());
    } else {
        let anchor = |index| programs.iter().any(|(_, all)| all.contains(&index)).then(|| parts::anchor(index));
        let body = html! { (outcomes::table(listed, anchor)) (outcomes::remarks(listed)) };
        parts.push(Part { id: "experiments".into(), title: "All experiments".into(), body });
        parts.extend(writer.of_programs(programs));
    }
    let methods = Some(methods::methods(subjects)).filter(|methods| !methods.is_empty());
    let methods = methods.map(|methods| html! { p.methods { (clipped(&methods, 20_000)) } });
    parts.extend(methods.map(|body| Part { id: "methods".into(), title: "Methods".into(), body }));

    let left_out = [
        (subjects.len() - listed.len(), "experiments are not shown"),
        (all_programs.len() - programs.len(), "programs appear only in the figure and the table"),
    ];
    let left_out = left_out.into_iter().filter(|(number, _)| *number > 0).map(|(number, what)| {
        format!("{number} more {what}; report on fewer at a time, with `carolfi report LOGS/SECTION…`")
    });
    let left_out: Vec<String> = left_out.collect();
    let head = html! {
        @if let [only] = listed {
            p.finding { (finding::finding(only, counted)) }
            div.pair.lone { @if let Some(opening) = &opening { (opening.show()) } (outcomes::tiles(&only.tally)) }
            (outcomes::remarks(listed))
        } @else {
            p.finding { (order::finding(&study, &factors, &factors.all())) }
            @if let Some(opening) = &opening { (opening.show()) }
            p.absent {
                @if subjects.iter().all(Subject::is_sweep) {
                    code { "carolfi compare" } " says which successes one build has and another lacks."
                } @else {
                    "These rates do not say which program is more reliable, since one that runs longer or holds more \
                     data is hit more often. " code { "carolfi compare" } " allows for that."
                }
            }
        }
        (notes(&study, &left_out))
    };
    let title = match words::list(all_programs.iter().map(|(name, _)| clipped(name, 60))) {
        names if names.is_empty() => "Fault injection report".into(),
        names if names.chars().count() > LONGEST_TITLE => format!("Faults in {} programs", all_programs.len()),
        names => format!("Faults in {names}"),
    };
    let html = document(&title, &kicker(results, &study), &head, &parts).into_string();
    let figures = if options.wants_figures { figures(opening, subjects, counted) } else { Vec::new() };
    Ok(Page { html, figures, readers: writer.readers, notes: [left_out, study.notes.clone()].concat() })
}

fn figures(opening: Option<Opening>, subjects: &[Subject], counted: &Counted) -> Vec<(String, String)> {
    let opening = opening.into_iter().flat_map(|opening| [Some(opening.narrow), opening.wide]).flatten();
    let of_each = subjects.iter().flat_map(|one| {
        let variables = Vec::from_iter(breakdowns::variables_beside_members(one, counted));
        [
            breakdowns::rankings(one, counted),
            variables,
            bits::heatmaps(one),
            breakdowns::when_and_how(one, bits::by_bit(one)),
        ]
    });
    opening.chain(of_each.flatten()).map(|figure| (figure.file, figure.chart.svg())).collect()
}

fn kicker(results: &Results, study: &Study) -> String {
    let days = results.sources.iter().filter_map(|source| source.header.started.time.get(..10));
    let days = words::distinct(days.clone().min().into_iter().chain(days.max())).join(" to ");
    format!("carolfi report · {} runs{}{days}", count(study.runs()), if days.is_empty() { "" } else { " · " })
}

fn document(title: &str, kicker: &str, head: &Markup, parts: &[Part]) -> Markup {
    html! {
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
                    p.kicker { (kicker) }
                    h1 { (title) }
                    nav aria-label="Contents" { @for part in parts { a href={ "#" (part.id) } { (part.title) } " " } }
                }
                main {
                    (head)
                    @for part in parts { section id=(part.id) { h2 { (part.title) } (part.body) } }
                }
            }
        }
    }
}

fn notes(study: &Study, left_out: &[String]) -> Markup {
    let mut notes = left_out.to_vec();
    notes.extend(study.notes.iter().map(|text| clipped(&privacy::redacted(text), 2000)));
    let optimised = study
        .subjects
        .iter()
        .filter_map(|subject| Some((subject, subject.tally.optimised_out_share().filter(|&share| share > 0.25)?)));
    let optimised: Vec<_> = optimised.collect();
    if let [] | [_] | [_, _] = optimised[..] {
        notes.extend(optimised.iter().map(|&(subject, share)| {
            let (heading, share) = (words::heading(subject), percent(share));
            format!("{heading}: {share} of the variables met were optimised out, beyond reach")
        }));
    } else {
        let names = words::list(optimised.iter().map(|(subject, _)| clipped(&subject.id, 80)));
        notes.push(format!("Over a quarter of the variables met were optimised out, beyond reach, in {names}"));
    }
    let (first, rest) = notes.split_at(notes.len().min(NOTES));
    let list = |notes: &[String]| html! { ul { @for note in notes { li { (note) } } } };
    html! {
        @if !notes.is_empty() {
            div.notes {
                strong { "Read with care" } (list(first))
                @if !rest.is_empty() { details { summary { (rest.len()) " more" } (list(rest)) } }
            }
        }
    }
}
