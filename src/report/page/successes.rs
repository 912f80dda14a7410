//! The runs in which a fault brought about what it never must.

use maud::{Markup, html};

use super::{
    study::Subject,
    words::{clipped, count},
};
use crate::{
    outcome::Outcome,
    report::{
        groups::file_name,
        source::{Finder, SourceLines, SourceSearch},
        successes::{counted, definition, in_words, line_of},
        tally::{interval, percent},
    },
    store::readers::Readers,
};

/// A sentence for the headline of an experiment that has runs which count. Empty if it defines no success.
pub fn sentence(Subject { tally, .. }: &Subject) -> Markup {
    let Some((found, rate)) = tally.successes().zip(tally.success_rate()) else { return html! {} };
    let is_open = tally.count(Outcome::Failed) + tally.count(Outcome::Hang) > 0;
    html! {
        "There " (if found.runs() > 1 { "were " } else { "was " }) strong { (counted(found.runs())) }
        @if !tally.is_exact() {
            " (" (percent(rate.value)) ", 95% interval " (interval(rate)) ")"
        } @else if found.runs() == 0 && is_open {
            ", but runs that failed or were cut off show nothing"
        }
        ". "
    }
}

/// For the headline of a suite, about these of its experiments.
pub fn of_sweeps(sweeps: &[&Subject]) -> Markup {
    let whole = Vec::from_iter(sweeps.iter().filter(|sweep| sweep.tally.runs() > 0));
    let looked = whole.iter().filter(|sweep| sweep.tally.successes().is_some()).count();
    let weak = sweeps.iter().filter(|sweep| sweep.successes.count > 0).count();
    let failed: u64 = whole.iter().map(|sweep| sweep.tally.count(Outcome::Failed)).sum();
    let found = counted(sweeps.iter().map(|sweep| sweep.successes.count).sum());
    html! {
        @if !whole.is_empty() {
            (crate::text::counted(whole.len(), "sweep")) " made "
            (count(whole.iter().map(|sweep| sweep.tally.runs()).sum())) " runs, each with other faults. "
        }
        @if weak > 0 {
            strong { (weak) " of " (sweeps.len()) " had " (found) } ". "
        } @else if looked > 0 {
            "The " (looked) " that looked for one found " strong { (found) } ". "
        } @else if !whole.is_empty() {
            "None defines a success. "
        }
        @if failed > 0 { "Runs that failed, and show nothing: " (count(failed)) ". " }
        @if whole.len() < sweeps.len() {
            strong { "Sweeps that are not whole, and give no counts: " (sweeps.len() - whole.len()) } ". "
        }
    }
}

/// Without a `search` it quotes no source.
pub fn table(subject: &Subject, search: Option<&SourceSearch>, readers: &mut Readers) -> Option<Markup> {
    let successes = Some(&subject.successes).filter(|successes| successes.count > 0)?;
    let mut source = search.map(|search| SourceLines::new(Finder::new(&search.0, &subject.setups)));
    let body = html! {
        p {
            (counted(successes.count)) @if subject.tally.runs() == 0 { " so far" }
            @if let Some(section) = subject.sections().next() { ": runs with " (definition(&section.settings.success)) }
            ". " code { "carolfi replay RUN --gdb" } " stops in a debugger at the fault."
        }
        div.scroll {
            table.successes {
                thead { tr { th { "Run" } th { "Line" } th { "Fault" } } }
                @for (id, injections) in successes.listed() {
                    @if injections.is_empty() { tr { td colspan="3" { (clipped(id, 80)) } } }
                    @for (index, injection) in injections.iter().enumerate() {
                        tr.later[index > 0] {
                            td { @if index == 0 { (clipped(id, 80)) } }
                            td {
                                @if let Some((file, line)) = line_of(injection) {
                                    (clipped(file_name(file), 80)) ":" (line)
                                    @if let Some(text) = source.as_mut().and_then(|source| source.text(file, line)) {
                                        " " code { (clipped(&text, 160)) }
                                    }
                                }
                            }
                            td { code { (in_words(injection)) } }
                        }
                    }
                }
            }
        }
        @if successes.unlisted() > 0 {
            p.absent { "And " (count(successes.unlisted())) " more; " code { "carolfi runs --success" } " lists all." }
        }
    };
    *readers = source.iter().fold(*readers, |readers, source| readers.and(source.readers));
    Some(body)
}
