//! The page's prose: the finding and the methods.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::study::{Subject, program_name};
use crate::{
    config::{Comparison, OutputFormat, Place, Shortcuts},
    fault::{Bits, Model, Site},
    outcome::Outcome,
    report::{
        groups::{By, Group, Key},
        tally::{FAILURES, figure, interval, percent},
    },
    stats::{self, Count},
    store::record::Section,
};

pub use crate::report::chart::{clipped, label};

/// With fewer failures than this, a ranking is mostly chance.
pub const FEW_FAILURES: u64 = 30;

/// Such as `12,345`.
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Such as `a, b and c`, each item once.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    const LONGEST: usize = 8;
    let mut seen = BTreeSet::new();
    let mut items: Vec<String> =
        items.into_iter().map(|item| item.to_string()).filter(|item| seen.insert(item.clone())).collect();
    if items.len() > LONGEST + 1 {
        let more = items.split_off(LONGEST).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

pub fn heading(subject: &Subject) -> String {
    match subject.site.filter(|_| !subject.setups.is_empty()) {
        Some(site) => format!("{}, {} faults", clipped(&subject.title, 200), site.name()),
        None => format!("{}, from logs in CAROL-FI's format", clipped(&subject.title, 200)),
    }
}

pub fn finding(subject: &Subject) -> Markup {
    let tally = &subject.tally;
    let failure = tally.rate(&FAILURES);
    let sdc = tally.rate(&[Outcome::Sdc]);
    let title = html! { code { (clipped(&subject.title, 200)) } };
    let faults = html! {
        (count(tally.injected())) " " @if let Some(site) = subject.site { (site.name()) " " }
        @if tally.injected() == 1 { "fault" } @else { "faults" }
        " in " (title)
    };
    html! {
        p.finding {
            @if tally.runs() == 0 {
                "There is " strong { "no rate yet" } " for " (title) ", as its runs are no fair sample."
            } @else if tally.injected() == 0 {
                "None of the " (count(tally.runs())) " runs got a fault, so they say nothing of " (title) ". "
                code { "carolfi runs" } " gives the reasons."
            } @else if !tally.has_rate_of(Outcome::Sdc) {
                "Of " (faults) ", " strong { (percent(failure.value)) " caused a crash or a hang" } " (95% interval "
                (interval(failure)) "). The output was not judged. " (worst_targets(subject))
            } @else if tally.failures() == 0 {
                "Of " (faults) ", " strong { "none caused a failure" }
                ". With 95% confidence the failure rate is below "
                (percent(failure.high)) ". "
            } @else {
                "Of " (faults) ", " strong { (percent(failure.value)) " caused a failure" } " (95% interval "
                (interval(failure)) "), and "
                strong {
                    @if sdc.value > 0.0 { (percent(sdc.value)) } @else { "none" } " corrupted the output silently"
                }
                " (" (interval(sdc)) "). " (worst_targets(subject))
            }
            @if tally.count(Outcome::Detected) > 0 {
                "The program itself detected " (percent(tally.rate(&[Outcome::Detected]).value)) " of the faults."
            }
        }
    }
}

/// The fewest targets that cause half of the failures, up to three.
fn worst_targets(subject: &Subject) -> Markup {
    let by = if matches!(subject.site, Some(Site::Register | Site::Operand)) { By::Register } else { By::Variable };
    let all = subject.tally.of(&FAILURES);
    let mut covered = Count::default();
    let mut worst = Vec::new();
    for group in subject.groups(by).into_iter().take(3) {
        if covered.weight() * 2.0 < all.weight() && group.tally.failures() > 0 {
            covered += group.tally.of(&FAILURES);
            worst.push(group);
        }
    }
    let short = |group: &Group| match &group.keys[..] {
        [Key::Place(_, _, Some(variable))] => variable.clone(),
        _ => group.name.clone(),
    };
    let ambiguous = worst.iter().map(short).collect::<BTreeSet<_>>().len() < worst.len();
    html! {
        @if all.runs() < FEW_FAILURES {
            "With so few failures it is too early to say what to protect first. "
        } @else if !worst.is_empty() {
            "Faults in "
            @for (index, group) in worst.iter().enumerate() {
                @if index + 1 == worst.len() && index > 0 { " and " } @else if index > 0 { ", " }
                code { (clipped(&if ambiguous { group.name.clone() } else { short(group) }, 80)) }
            }
            " account for " (percent(stats::rate(covered, all).value)) " of the failures. "
        }
    }
}

/// A paragraph that a paper could use.
pub fn methods(subject: &Subject) -> String {
    let tally = &subject.tally;
    let failures = match tally.has_rate_of(Outcome::Sdc) {
        true => "a silent data corruption (SDC), a crash, a hang or a missing output",
        false => "a crash or a hang",
    };
    let statistics = format!(
        "Rates are shares of the {} runs that got a fault, with 95% Wilson intervals. A failure is {failures}; an \
         error that the program detects is none. {}",
        count(tally.injected()),
        tally.remarks().join(" ")
    );
    if subject.setups.is_empty() {
        return format!(
            "These {} runs were read from logs in CAROL-FI's format, which record neither the program's hash, the \
             seed nor the host. {statistics}",
            count(tally.runs())
        );
    }
    let each = |text: &dyn Fn(&Section) -> String| list(subject.sections().map(text));
    let headers = || subject.setups.iter().map(|(source, _)| &source.header);
    let starts = || headers().flat_map(|header| header.resumed.iter().chain([&header.started]));
    let hosts = starts().map(|start| format!("{} ({} cores, {})", start.host.cpu, start.host.cores, start.host.system));
    let shortcuts =
        subject.sections().any(|section| section.settings.shortcuts == Shortcuts::On && section.engine == "ptrace");
    let checks = subject.checked.is_known().then(|| format!("The results were checked by {}. ", subject.checked));
    let checks = super::privacy::redacted(&checks.unwrap_or_default());
    format!(
        "We ran {} {} times under carolfi {} ({} engine, seed {}) on {}. An undisturbed run took {} s. Each run was \
         to get one fault, {}. Its target was {}, and the fault {}. {}, and a run that lasted {} s was a hang. {}{checks}{statistics}",
        each(&program),
        count(tally.runs()),
        list(starts().map(|start| &start.version)),
        each(&|section| section.engine.clone()),
        list(headers().map(|header| header.seed)),
        list(hosts),
        each(&|section| figure(section.baseline.seconds)),
        each(&moment),
        each(&population),
        each(&effect).replace(" and ", " or "),
        each(&judging),
        each(&|section| figure(section.deadline)),
        if shortcuts { "A run could be ended early once its outcome was proved. " } else { "" },
    )
}

/// Without its arguments; see [`privacy`](super::privacy).
fn program(section: &Section) -> String {
    let hash = section.program_sha256.as_ref().map(|hash| format!(" (SHA-256 {})", clipped(hash, 16)));
    format!("“{}”{}", clipped(program_name(section), 300), hash.unwrap_or_default())
}

fn moment(section: &Section) -> String {
    let hit = section.settings.inject_hit.map_or("a random hit".into(), |hit| format!("hit {hit}"));
    match &section.settings.inject_at {
        Some(Place::Function(function)) => format!("at {hit} of {function}"),
        Some(Place::Line(file, line)) => format!("at {hit} of {file}:{line}"),
        None if section.window_start == 0.0 && section.window_end >= section.baseline.seconds => {
            "at a time drawn uniformly from the whole run".into()
        }
        None => {
            format!("at a time drawn uniformly from {}–{} s", figure(section.window_start), figure(section.window_end))
        }
    }
}

fn population(section: &Section) -> String {
    let population = &section.settings.population;
    let site = match population.site {
        Site::Variable => {
            "drawn by the method of CAROL-FI's authors: a thread, one of its frames, a variable visible there and a \
             scalar within that, each uniformly"
        }
        Site::Register => "drawn uniformly from the bits of a thread's registers",
        Site::Operand => "a register that the next instruction reads or writes",
        Site::Memory => "drawn uniformly from the bits of the stacks in use, the globals and the resident heap",
    };
    let filters = [
        ("variables", &population.variables),
        ("functions", &population.functions),
        ("files", &population.files),
        ("registers", &population.registers),
    ];
    let patterns = filters.into_iter().flat_map(|(kind, f)| [("only", kind, &f.only), ("without", kind, &f.skip)]);
    let mut limits: Vec<String> = patterns
        .filter(|(_, _, patterns)| !patterns.is_empty())
        .map(|(word, kind, patterns)| format!("{word} the {kind} {}", patterns.join(", ")))
        .collect();
    limits.extend(population.system_libraries.then(|| "system libraries included".into()));
    if limits.is_empty() { site.into() } else { format!("{site} ({})", limits.join("; ")) }
}

fn effect(section: &Section) -> String {
    let population = &section.settings.population;
    let effect = match population.model {
        Model::Single => "flipped one bit",
        Model::Double => "flipped two bits",
        Model::Random => "set a random value",
        Model::Zero => "set zero",
        Model::Lsb => "flipped one bit of the least significant byte",
    };
    let bits = population.bits.iter().map(|bits| match bits {
        Bits::Range(first, last) if first == last => first.to_string(),
        Bits::Range(first, last) => format!("{first}–{last}"),
        named => format!("{named:?}").to_lowercase(),
    });
    let bits = bits.collect::<Vec<_>>().join(", ");
    if bits.is_empty() { effect.into() } else { format!("{effect} (bits: {bits})") }
}

fn judging(section: &Section) -> String {
    let comparison @ Comparison { tolerance, abs_tolerance, .. } = &section.settings.comparison;
    let rule: String = match comparison.format {
        OutputFormat::None => return "Only the way that a run ended was judged".into(),
        _ if comparison.command.is_some() => "by the experimenter's own command".into(),
        OutputFormat::Exact => "byte by byte".into(),
        _ if *tolerance == 0.0 && *abs_tolerance == 0.0 => "number by number, with no tolerance".into(),
        _ => format!(
            "number by number, allowing a relative error of {tolerance:e} or an absolute one of {abs_tolerance:e}"
        ),
    };
    let outputs = list(section.golds.iter().map(|gold| gold.output.seen_from(&section.settings.directory)));
    let outputs = if outputs.is_empty() { outputs } else { format!(" ({outputs})") };
    let lines = comparison.ignore_lines.iter().map(|lines| format!("lines that match {lines}"));
    let ignored = list(lines.chain(comparison.ignore_text.iter().map(|text| format!("text that matches {text}"))));
    let ignored = if ignored.is_empty() { ignored } else { format!(" (but for {ignored})") };
    format!("The output{outputs} was compared with that of an undisturbed run {rule}{ignored}")
}
