//! A paragraph that a paper could use. It names no arguments; see [`privacy`](super::privacy).

use super::{
    arrangement::gathered,
    privacy,
    study::Subject,
    words::{clipped, count, distinct, joined, list},
};
use crate::{
    config::{Comparison, Filter, OutputFormat, Shortcuts},
    fault::{Bits, Lifetime, Model, Site},
    outcome::Outcome,
    report::{
        successes::definition,
        tally::{BLIND, figure},
    },
    stats::Count,
    store::record::{Checked, Section},
};

const PROGRAMS: usize = 40;
const CHOICES: usize = 8;

/// Empty if there are no runs.
pub fn methods(subjects: &[Subject]) -> String {
    let subjects: Vec<&Subject> = subjects.iter().filter(|subject| subject.tally.runs() > 0).collect();
    let (logged, recorded): (Vec<&Subject>, Vec<_>) = subjects.iter().partition(|subject| subject.setups.is_empty());
    let logs = (!logged.is_empty()).then(|| {
        format!(
            "{} {} runs were read from logs in CAROL-FI's format, which record neither the program's hash, the seed \
             nor the host.",
            if recorded.is_empty() { "These" } else { "Another" },
            count(logged.iter().map(|subject| subject.tally.runs()).sum())
        )
    });
    let design = (!recorded.is_empty()).then(|| design(&recorded));
    let statistics = (!subjects.is_empty()).then(|| statistics(&subjects));
    [design, logs, statistics].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// Such as `3` or `3–20`.
fn range(numbers: impl Iterator<Item = f64> + Clone, show: impl Fn(f64) -> String) -> String {
    distinct([numbers.clone().fold(f64::MAX, f64::min), numbers.fold(0.0, f64::max)].map(show)).join("–")
}

fn either_of(choices: impl Iterator<Item = String>) -> String {
    let choices = distinct(choices.map(|choice| clipped(&choice, 1000)));
    match choices.iter().any(|choice| choice.contains(',')) {
        true => joined(choices, "; ", "; or ", CHOICES),
        false => joined(choices, ", ", " or ", CHOICES),
    }
}

fn design(subjects: &[&Subject]) -> String {
    let sections = || subjects.iter().flat_map(|subject| subject.sections());
    let either = |text: &dyn Fn(&Section) -> String| either_of(sections().map(text));
    let headers = || subjects.iter().flat_map(|subject| &subject.setups).map(|(source, _)| &source.header);
    let starts = || headers().flat_map(|header| header.resumed.iter().chain([&header.started]));
    let hosts = starts().map(|start| format!("{} ({} cores, {})", start.host.cpu, start.host.cores, start.host.system));
    let shortcuts = sections().any(|section| section.settings.shortcuts == Shortcuts::On && section.engine == "ptrace");
    let checks = Checked::in_words(&Vec::from_iter(subjects.iter().map(|subject| &subject.checked)));
    let checks = checks.map(|checks| format!(" The results were checked by {checks}."));
    let runs = count(subjects.iter().map(|subject| subject.tally.runs()).sum());
    let ran = match subjects.len() {
        1 => format!("{} {runs} times", programs(subjects)),
        experiments => {
            let each = range(subjects.iter().map(|subject| subject.tally.runs() as f64), |runs| count(runs as u64));
            format!("{experiments} experiments of {each} runs each, {runs} in all,")
        }
    };
    let studied = match subjects.len() {
        1 => String::new(),
        _ => format!(" They cover {}.", programs(subjects)),
    };
    let is_judged = |section: &&Section| section.settings.comparison.format != OutputFormat::None;
    let judged = match (subjects, either_of(sections().filter(is_judged).map(rule))) {
        (_, rules) if rules.is_empty() => "Only the way that a run ended was judged".into(),
        ([only], rules) => format!("The output{} was compared with that of an undisturbed run {rules}", outputs(only)),
        (_, rules) => format!("The output was compared with that of an undisturbed run {rules}"),
    };
    let faults = match &distinct(sections().map(number))[..] {
        [same] => format!("{same}, {}", either(&moment)),
        _ => either(&|section| format!("{}, {}", number(section), moment(section))),
    };
    let defined = sections().map(|section| &section.settings.success).filter(|success| success.is_set());
    let successes = match either_of(defined.map(definition)) {
        none if none.is_empty() => none,
        defined => format!(" A run with {defined} was a success, whatever its outcome."),
    };
    let patterns = sections().filter_map(|section| section.settings.comparison.critical_pattern());
    let critical = match either_of(patterns.map(String::from)) {
        none if none.is_empty() => none,
        patterns => format!(" A wrong output was critical if it differed in the lines that match {patterns}."),
    };
    let marked = sections().filter_map(|section| section.baseline.seconds_in_window);
    let windows = match marked.clone().count() {
        0 => String::new(),
        all if all == sections().count() => {
            format!(", {} s of it in the windows that the program marked", range(marked, figure))
        }
        _ => format!(", and {} s in its windows where the program marked any", range(marked, figure)),
    };
    let groups = sections().filter_map(|section| Some(format!("{}s", section.balance.as_ref()?.by.name())));
    let balanced = match either_of(groups) {
        none if none.is_empty() => none,
        groups => format!(
            " {} spread evenly over {groups}: a drawn fault was kept with a chance that a pilot had fixed for its group, and \
             was weighted by the inverse of that chance.",
            if sections().all(|section| section.balance.is_some()) { "Runs were" } else { "Some campaigns' runs were" }
        ),
    };
    let stopped = match either_of(sections().filter_map(|section| Some(section.early_stop?.margin.to_string()))) {
        none if none.is_empty() => none,
        margins => format!(
            " {} ended at the first of a few looks at which each outcome's 95% interval lay within {margins} points of its rate.",
            if sections().all(|section| section.early_stop.is_some()) { "Sampling" } else { "Some campaigns" }
        ),
    };
    let effects = either(&effect);
    let varies = subjects.len() > 1 && sections().any(|section| effect(section) != effects);
    format!(
        "We ran {ran} under carolfi {} ({} engine, seed {}) on {}.{studied}{} An undisturbed run took {} s{windows}. Each run \
         was to get {}. {} target was {}. {} fault {effects}. {judged}.{critical} A run that lasted {} s was a \
         hang.{balanced}{stopped}{successes}{}{}",
        list(starts().map(|start| &start.version)),
        list(sections().map(|section| &section.engine)),
        list(headers().map(|header| header.seed)),
        list(hosts),
        tags(subjects),
        range(sections().map(|section| section.baseline.seconds), figure),
        faults,
        if sections().any(|section| section.settings.population.count > 1) { "A fault's" } else { "Its" },
        either(&population),
        if varies { "Depending on the experiment, the" } else { "The" },
        range(sections().map(|section| section.deadline), figure),
        if shortcuts { " A run could be ended early once its outcome was proved." } else { "" },
        privacy::redacted(&checks.unwrap_or_default()),
    )
}

fn programs(subjects: &[&Subject]) -> String {
    let name = |subject: &&Subject| clipped(subject.program.as_ref().unwrap_or(&subject.written_section), 100);
    let digits = if subjects.len() == 1 { 16 } else { 8 };
    let with_hashes = |(program, subjects): (String, Vec<&Subject>)| match list(
        subjects.iter().filter_map(|subject| subject.build()).map(|hash| clipped(hash, digits)),
    ) {
        hashes if hashes.is_empty() => format!("“{program}”"),
        hashes => format!("“{program}” (SHA-256 {hashes})"),
    };
    joined(gathered(subjects.iter().copied(), name).into_iter().map(with_hashes).collect(), ", ", " and ", PROGRAMS)
}

fn tags(subjects: &[&Subject]) -> String {
    let with_values = |name: String| {
        let values = subjects.iter().filter_map(|subject| subject.tags.get(&name)).map(|value| clipped(value, 60));
        format!("{} = {}", clipped(&name, 60), joined(distinct(values), ", ", " or ", CHOICES))
    };
    let names = distinct(subjects.iter().flat_map(|subject| subject.tags.keys()));
    match list(names.into_iter().map(with_values)) {
        tags if tags.is_empty() => tags,
        tags => format!(" The runs were made with {tags}."),
    }
}

fn statistics(subjects: &[&Subject]) -> String {
    let failures = match subjects.iter().any(|subject| subject.tally.has_rate_of(Outcome::Sdc)) {
        true => "a silent data corruption (SDC), a crash, a hang or a missing output",
        false => "a crash or a hang",
    };
    let (whole, remarks) = match subjects {
        [Subject { tally, .. }] => (format!("the {} runs", count(tally.injected())), tally.remarks()),
        _ => ("one experiment's runs".into(), remarks(subjects)),
    };
    let certainty = match subjects.iter().filter(|subject| subject.is_sweep()).count() {
        0 => ", with 95% Wilson intervals",
        sweeps if sweeps == subjects.len() => ", and are exact",
        _ => ", with 95% Wilson intervals; those of sweeps are exact",
    };
    let text = format!(
        "Rates are shares of {whole} that got a fault{certainty}. A failure is {failures}; an error \
         that the program detects is none. {}",
        remarks.join(" ")
    );
    text.trim_end().into()
}

fn remarks(subjects: &[&Subject]) -> Vec<String> {
    let tallies = || subjects.iter().map(|subject| &subject.tally);
    let failed: u64 = tallies().map(|tally| tally.count(Outcome::Failed)).sum();
    let optimised_out = tallies().filter_map(|tally| tally.optimised_out_share()).fold(0.0, f64::max);
    let remarks = [
        tallies().any(|tally| !tally.has_rate_of(Outcome::Sdc)).then(|| BLIND.into()),
        tallies().map(|tally| tally.of(&Outcome::ALL)).any(Count::is_weighted).then(|| "Rates are weighted.".into()),
        (failed > 0).then(|| format!("Runs that got no fault or broke the harness, and are left out: {failed}.")),
        (optimised_out > 0.0).then(|| {
            let share = (100.0 * optimised_out).ceil();
            format!("Of the variables met in an experiment, up to {share}% were optimised out and could not be hit.")
        }),
    ];
    remarks.into_iter().flatten().collect()
}

fn number(section: &Section) -> String {
    match section.settings.population.count {
        1 => "one fault".into(),
        _ if section.sweep.is_some() => "two faults".into(),
        count => format!("{count} faults, as far as it lived to get them, each drawn by itself"),
    }
}

fn moment(section: &Section) -> String {
    if let Some(sweep) = &section.sweep {
        let pairs = match section.settings.population.count {
            1 => "",
            _ => ", and paired it with every fault at each instruction that then followed",
        };
        return format!(
            "in a sweep that tried every fault at each of {} executed instructions{pairs}",
            count(sweep.instructions)
        );
    }
    let hit = section.settings.inject_hit.map_or("a random hit".into(), |hit| format!("hit {hit}"));
    let marked = section.baseline.seconds_in_window;
    let is_whole = section.window_start == 0.0 && section.window_end >= marked.unwrap_or(section.baseline.seconds);
    let part = format!("{}–{} s", figure(section.window_start), figure(section.window_end));
    match (&section.settings.inject_at, marked, is_whole) {
        (Some(place), ..) => format!("at {hit} of {place}"),
        (None, None, true) => "at a time drawn uniformly from the whole run".into(),
        (None, None, false) => format!("at a time drawn uniformly from {part}"),
        (None, Some(_), true) => "at a time drawn uniformly from the marked windows".into(),
        (None, Some(_), false) => format!("at a time drawn uniformly from {part} of the time in the marked windows"),
    }
}

fn population(section: &Section) -> String {
    let population = &section.settings.population;
    let site = match population.site {
        Site::Variable if section.sweep.is_some() => "in turn each scalar of the variables visible there",
        Site::Register if section.sweep.is_some() => "in turn each of the thread's registers",
        Site::Variable => {
            "drawn by the method of CAROL-FI's authors: a thread, one of its frames, a variable visible there and a \
             scalar within that, each uniformly"
        }
        Site::Register => "drawn uniformly from the bits of a thread's registers",
        Site::Exposed => "drawn uniformly from the bits of the buffers that the program exposed",
        Site::Operand => "a register that the next instruction reads or writes",
        Site::Instruction => "the instruction that was about to run",
        Site::Memory => "drawn uniformly from the bits of the stacks in use, the globals and the resident heap",
    };
    let in_words = |ranges: &[(u32, u32)]| ranges.iter().map(|&(first, last)| span(first, last)).collect();
    let ranks = Filter { only: in_words(&population.ranks.only), skip: in_words(&population.ranks.skip) };
    let is_exposed = population.site == Site::Exposed;
    let filters = [
        ("programs", &population.programs),
        ("MPI ranks", &ranks),
        (if is_exposed { "buffers" } else { "variables" }, &population.variables),
        ("members", &population.members),
        ("functions", &population.functions),
        ("files", &population.files),
        ("registers", &population.registers),
        ("instructions", &population.instructions),
    ];
    let patterns = filters.into_iter().flat_map(|(kind, f)| [("only", kind, &f.only), ("without", kind, &f.skip)]);
    let mut limits: Vec<String> = patterns
        .filter(|(_, _, patterns)| !patterns.is_empty())
        .map(|(word, kind, patterns)| format!("{word} the {kind} {}", patterns.join(", ")))
        .collect();
    limits.extend((population.system_libraries && !is_exposed).then(|| "system libraries included".into()));
    if limits.is_empty() { site.into() } else { format!("{site} ({})", limits.join("; ")) }
}

fn span(first: u32, last: u32) -> String {
    if first == last { first.to_string() } else { format!("{first}–{last}") }
}

fn effect(section: &Section) -> String {
    let population = &section.settings.population;
    let effect = match population.model {
        Model::Single => "flipped one bit",
        Model::Double => "flipped two bits",
        Model::Random => "set a random value",
        Model::Zero => "set zero",
        Model::Lsb => "flipped one bit of the least significant byte",
        Model::Burst(width) => &format!("flipped {width} neighbouring bits"),
        Model::Stuck(value) => &format!("held one bit at {}", u8::from(value)),
        Model::Skip(1) => "skipped it",
        Model::Skip(count) => &format!("skipped {count} instructions in a row"),
        Model::Branch => "inverted a conditional jump",
    };
    let bits = population.bits.iter().map(|bits| match bits {
        Bits::Range(first, last) => span(*first, *last),
        named => format!("{named:?}").to_lowercase(),
    });
    let bits = bits.collect::<Vec<_>>().join(", ");
    let bits = if bits.is_empty() { bits } else { format!(" (bits: {bits})") };
    let is_in_code = population.site == Site::Instruction;
    let encoding = if is_in_code && !population.model.is_of_control_flow() { " in its encoding" } else { "" };
    let duration = match population.lifetime {
        Lifetime::Once if is_in_code => " for one execution".into(),
        Lifetime::Once => String::new(),
        Lifetime::Seconds(seconds) => format!(" for {} s", figure(seconds)),
        Lifetime::Permanent => " until the run ended".into(),
    };
    format!("{effect}{bits}{encoding}{duration}")
}

fn outputs(subject: &Subject) -> String {
    let each = subject.sections().flat_map(|section| {
        section.golds.iter().map(|gold| clipped(&gold.output.seen_from(&section.settings.directory).to_string(), 200))
    });
    Some(list(each)).filter(|names| !names.is_empty()).map(|names| format!(" ({names})")).unwrap_or_default()
}

fn rule(section: &Section) -> String {
    let comparison @ Comparison { tolerance, abs_tolerance, .. } = &section.settings.comparison;
    let rule: String = match comparison.format {
        _ if comparison.command.is_some() => "by the experimenter's own command".into(),
        OutputFormat::Exact => "byte by byte".into(),
        _ if *tolerance == 0.0 && *abs_tolerance == 0.0 => "number by number, with no tolerance".into(),
        _ => format!(
            "number by number, allowing a relative error of {tolerance:e} or an absolute one of {abs_tolerance:e}"
        ),
    };
    let lines = comparison.ignore_lines.iter().map(|lines| format!("lines that match {lines}"));
    let ignored = list(lines.chain(comparison.ignore_text.iter().map(|text| format!("text that matches {text}"))));
    let only = comparison.only_lines.iter().map(|lines| format!("only the lines that match {lines}"));
    let limits = Vec::from_iter(only.chain((!ignored.is_empty()).then(|| format!("but for {ignored}"))));
    if limits.is_empty() { rule } else { format!("{rule} ({})", limits.join(", ")) }
}
