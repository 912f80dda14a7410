//! The report: one HTML page with no scripts and no other files.

mod breakdowns;
mod chart;
mod listing;
mod study;
mod words;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    groups::{By, Group, Key},
    tally::{Tally, interval, percent},
};
use crate::{outcome::Outcome, store::read::Results};
use chart::{Bar, STACK};
use study::{Study, Subject};
use words::{clipped, count, label};

pub use listing::SourceSearch;

/// These limits keep the page small, whatever the campaigns.
const SUBJECTS: usize = 12;
const SECTIONS: usize = 200;
const SOURCE_LINES: usize = 3600;
const CAVEATS: usize = 20;

/// Without a `search`, the page shows no source.
pub fn render(results: &Results, search: Option<&SourceSearch>) -> Result<String> {
    let study = Study::new(results)?;
    ensure!(study.total.runs() > 0, "no run has finished yet, so there is nothing to report");
    let subjects = &study.subjects[..study.subjects.len().min(SUBJECTS)];
    let programs =
        words::list(subjects.iter().filter_map(|subject| subject.program.as_ref()).map(|name| clipped(name, 60)));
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
                        "carolfi report · " (count(study.total.runs())) " runs" @if !days.is_empty() { " · " (days.join(" to ")) }
                    }
                    h1 { (title) }
                }
                main {
                    (opening(&study, subjects))
                    (outcomes(&study, subjects))
                    @for (index, subject) in subjects.iter().enumerate() {
                        (details(subject, index, subjects.len(), search))
                    }
                    section {
                        h2 { "Methods" }
                        @for subject in subjects { p.methods { (clipped(&words::methods(subject), 8000)) } }
                    }
                }
            }
        }
    };
    Ok(page.into_string())
}

fn caveats(study: &Study, subjects: &[Subject]) -> Vec<String> {
    let mut caveats: Vec<String> = study.caveats.iter().take(CAVEATS).map(|caveat| clipped(caveat, 600)).collect();
    let (failed, runs) = (study.total.count(Outcome::Failed), study.total.runs());
    let (more_caveats, more_subjects) = (study.caveats.len() - caveats.len(), study.subjects.len() - subjects.len());
    caveats.extend((more_caveats > 0).then(|| format!("{more_caveats} more notes, which `carolfi stats` gives")));
    caveats.extend((more_subjects > 0).then(|| {
        format!(
            "{more_subjects} more programs appear only under Outcomes; report on one with `carolfi report LOGS/SECTION`"
        )
    }));
    caveats.extend(study.total.many_failed().then(|| {
        format!(
            "{} of {} runs got no fault or broke the harness, and are left out of every rate",
            count(failed),
            count(runs)
        )
    }));
    caveats.extend(subjects.iter().filter_map(|subject| {
        let (heading, what) = (words::heading(subject), subject.difference()?);
        Some(format!(
            "{heading}: the finding and the rankings add up sections that differ in their {what}, so they depend on \
             the runs that each got; report on one with `carolfi report LOGS/SECTION`"
        ))
    }));
    caveats.extend(subjects.iter().filter_map(|subject| {
        let share = percent(subject.tally.optimised_out_share().filter(|&share| share > 0.25)?);
        Some(format!("{}: {share} of the variables met were optimised out, beyond reach", words::heading(subject)))
    }));
    caveats
}

fn opening(study: &Study, subjects: &[Subject]) -> Markup {
    let caveats = caveats(study, subjects);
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
        @if !caveats.is_empty() {
            div.caveats { strong { "Read with care" } ul { @for caveat in &caveats { li { (caveat) } } } }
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

/// Each is named with its model and, where names repeat, its subject.
fn sections(study: &Study) -> Vec<Group> {
    let mut sections: Vec<(&Subject, Group)> = Vec::new();
    for subject in &study.subjects {
        for group in subject.by_section.groups() {
            let name = match &group.keys[..] {
                [Key::Name(section), Key::Name(model)] if !section.ends_with(model) => format!("{section} ({model})"),
                [Key::Name(section), _] => section.clone(),
                _ => group.name,
            };
            sections.push((subject, Group { name, ..group }));
        }
    }
    let repeats = sections.iter().map(|(_, group)| &group.name).collect::<HashSet<_>>().len() < sections.len();
    let named = |(subject, group): (&Subject, Group)| Group {
        name: if repeats { format!("{}: {}", words::heading(subject), group.name) } else { group.name },
        ..group
    };
    sections.into_iter().map(named).collect()
}

fn outcomes(study: &Study, subjects: &[Subject]) -> Markup {
    let mut sections = sections(study);
    let hidden = sections.split_off(sections.len().min(SECTIONS)).len();
    // With one section for each model, the first chart says it all.
    let models = if let [only] = subjects { only.groups(By::Model) } else { vec![] };
    html! {
        section {
            h2 { "Outcomes" }
            (rates("By section and model", &sections, &study.total, "sections"))
            @if hidden > 0 { p.absent { "Sections not shown: " (hidden) "." } }
            @if (2..sections.len()).contains(&models.len()) { (rates("By model", &models, &study.total, "models")) }
            p.absent {
                "SDC: a wrong output, with no sign of trouble. Masked: the right output. "
                @if study.total.count(Outcome::Detected) > 0 {
                    "Detected: the program reported the error, which is no failure. "
                }
                (study.total.remarks().join(" "))
            }
        }
    }
}

fn rates(title: &str, groups: &[Group], total: &Tally, file: &str) -> Markup {
    let bars = groups.iter().filter(|group| group.tally.injected() > 0).map(|group| {
        let bar = Bar::of_rates(group.name.clone(), &group.tally, &STACK);
        Bar { note: format!("{} fail", percent(bar.whisker.value)), ..bar }
    });
    let caption = "Shares of the runs that got a fault. Lines, and the small figures below, are 95% \
                   intervals; a line is that of all failures together.";
    html! {
        @if total.injected() > 0 { (chart::bars(&bars.collect::<Vec<_>>(), 1.0).figure(title, caption, file)) }
        div.scroll {
            table.rates {
                thead { tr { th {} th { "Faults" } @for outcome in shown(total) { th { (label(outcome)) } } } }
                @for Group { name, tally, .. } in groups {
                    tr {
                        th scope="row" { (clipped(name, 200)) }
                        td { (count(tally.injected())) }
                        @for rate in shown(total).into_iter().map(|outcome| tally.rate(&[outcome])) {
                            td {
                                @if tally.injected() > 0 { (percent(rate.value)) small { (interval(rate)) } } @else { "–" }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn details(subject: &Subject, index: usize, subjects: usize, search: Option<&SourceSearch>) -> Markup {
    let file = if subjects > 1 { format!("{}-", index + 1) } else { String::new() };
    let parts = [
        ("What to protect first", breakdowns::what_to_protect(subject, &file)),
        ("When and how faults hurt", breakdowns::when_and_how(subject, &file)),
        (
            "The source, line by line",
            search.and_then(|search| listing::annotated(subject, search, SOURCE_LINES / subjects)),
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
