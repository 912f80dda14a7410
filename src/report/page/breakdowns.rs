//! What one subject's runs show: what to protect, when and where faults hurt, and runs to look into.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::{
    figure::figure as shown,
    privacy,
    study::{Subject, TOLERANCES, UNEXPLAINED, target},
    words::{FEW_FAILURES, clipped, count, label},
};
use crate::{
    fault::Site,
    outcome::Outcome,
    report::{
        chart::{self, Bar, STACK},
        groups::{By, Key, TIME_SLICES, file_name},
        tally::{FAILURES, INJECTED, Tally, figure, percent},
    },
    stats,
    store::read::Run,
};

const RANKED: usize = 10;
const EXAMPLES: usize = 3;
const UNMASKED: &[Outcome] = STACK.split_last().expect("masked is the last").1;

/// `file` starts the names of saved charts.
pub fn what_to_protect(subject: &Subject, file: &str) -> Option<Markup> {
    let registers = matches!(subject.site, Some(Site::Register | Site::Operand));
    let target = if registers { (By::Register, "Registers") } else { (By::Variable, "Variables") };
    let figures: Vec<Markup> = [target, (By::Function, "Functions")]
        .into_iter()
        .filter_map(|(by, title)| ranking(subject, by, title, file))
        .collect();
    (!figures.is_empty()).then(|| {
        html! {
            p {
                "Ranked by their share of all " (count(subject.tally.failures()))
                " failures, which is the most that protecting one can remove. "
                @if subject.tally.failures() < FEW_FAILURES {
                    strong { "With so few failures the order is largely chance. " }
                }
                @if subject.site == Some(Site::Variable) {
                    "Variable faults hit a counter as often as a whole array; real upsets hit each by its size, \
                     as memory faults do."
                }
            }
            div.pair { @for figure in &figures { (figure) } }
        }
    })
}

fn ranking(subject: &Subject, by: By, title: &str, file: &str) -> Option<Markup> {
    let all = subject.tally.failures();
    let mut groups = subject.groups(by);
    groups.retain(|group| group.tally.failures() > 0);
    let unnamed = all - groups.iter().map(|group| group.tally.failures()).sum::<u64>();
    let bars = groups.iter().take(RANKED).map(|group| {
        let tally = &group.tally;
        let share = tally.share_of(&crate::report::tally::FAILURES, &subject.tally);
        let part = |outcome| stats::rate(tally.of(&[outcome]), subject.tally.of(&FAILURES)).value;
        Bar {
            label: group.name.clone(),
            note: format!("{} · {} of {}", percent(share.value), count(tally.failures()), count(tally.injected())),
            parts: FAILURES.map(|outcome| (outcome, part(outcome))).into(),
            whisker: Some(share),
        }
    });
    let mut caption = "Share of all failures with its 95% interval, and its failures out of its own faults.".to_owned();
    if groups.len() > RANKED {
        caption += &format!(" The first {RANKED} of {} are shown.", groups.len());
    }
    if unnamed > 0 {
        caption += &format!(" Failures with no known {}: {}.", by.name(), count(unnamed));
    }
    let bars: Vec<Bar> = bars.collect();
    (!bars.is_empty())
        .then(|| shown(&chart::rows(title, &bars, "Share of failures (%)"), &caption, &format!("{file}{}s", by.name())))
}

pub fn when_and_how(subject: &Subject, file: &str) -> Option<Markup> {
    let charts =
        [over_time(subject, file), by_bit(subject, file), by_tolerance(subject, file), why_masked(subject, file)];
    charts
        .iter()
        .any(Option::is_some)
        .then(|| html! { div.pair { @for figure in charts.iter().flatten() { (figure) } } })
}

fn columns(labelled: impl Iterator<Item = (String, Tally)>) -> Vec<Bar> {
    let bar = |(label, tally): (String, Tally)| Bar::of_rates(label, &tally, UNMASKED, &FAILURES);
    labelled.map(bar).collect()
}

fn over_time(subject: &Subject, file: &str) -> Option<Markup> {
    let groups = subject.groups(By::Time);
    let slices = (0..TIME_SLICES).map(|slice| {
        let tally = groups.iter().find(|group| group.keys == [Key::Slice(slice)]).map(|group| group.tally.clone());
        (format!("{}%", (2 * slice + 1) * 50 / TIME_SLICES), tally.unwrap_or_default())
    });
    let caption =
        "Outcomes in each tenth of the window; the rest were masked. Lines are 95% intervals of the failure rate.";
    let outside = groups.iter().find(|group| group.keys == [Key::OutsideWindow]);
    let outside = outside.map(|group| format!(" Faults logged outside it, not shown: {}.", count(group.tally.runs())));
    let caption = &(caption.to_owned() + &outside.unwrap_or_default());
    (!groups.is_empty()).then(|| {
        shown(
            &chart::columns(
                "Outcomes over time",
                &columns(slices),
                "Time of the fault, within the window",
                "Share of faults (%)",
            ),
            caption,
            &format!("{file}time"),
        )
    })
}

fn by_bit(subject: &Subject, file: &str) -> Option<Markup> {
    const RUNS_A_COLUMN: u64 = 25;
    let groups = subject.groups(By::Bit);
    let bits = || {
        groups
            .iter()
            .filter_map(|g| if let [Key::Number(bit)] = g.keys[..] { Some((u64::from(bit), &g.tally)) } else { None })
    };
    let span = bits().map(|(bit, _)| bit).max()? + 1;
    let runs = bits().map(|(_, tally)| tally.injected()).sum::<u64>();
    let width = span.div_ceil((runs / RUNS_A_COLUMN).clamp(8, 64)).next_power_of_two();
    let bins = (0..span.div_ceil(width)).map(|bin| {
        let inside = bits().filter(|(bit, _)| bit / width == bin);
        ((bin * width).to_string(), inside.fold(Tally::default(), |sum, (_, tally)| sum.plus(tally)))
    });
    let axis = if width == 1 {
        "Bit (0 is the least significant)".into()
    } else {
        format!("Bits, {width} a column (0 is the least significant)")
    };
    let caption =
        format!("The {} faults that changed exactly one bit, in values of every width and type.", count(runs));
    Some(shown(
        &chart::columns("Outcomes by bit", &columns(bins), &axis, "Share of faults (%)"),
        &caption,
        &format!("{file}bits"),
    ))
}

fn by_tolerance(subject: &Subject, file: &str) -> Option<Markup> {
    const TITLE: &str = "SDC rate against tolerance";
    let sdcs = subject.tally.count(Outcome::Sdc);
    let injected = subject.tally.of(&INJECTED);
    let unforgivable = subject.forgiven_from[TOLERANCES.len()].runs();
    if unforgivable == sdcs {
        let why = "No SDC has a relative error of 1 or less on record. Errors are measured only where a campaign \
                   sets ";
        return (sdcs > 0).then(
            || html! { figure { h3 { (TITLE) } p.absent { (why) code { "compare" } " to text, f32 or f64." } } },
        );
    }
    // Smaller errors than a campaign allowed were not recorded.
    let floor = subject.sections().map(|section| section.settings.comparison.tolerance).fold(0.0, f64::max);
    let bars =
        TOLERANCES.iter().enumerate().filter(|(_, tolerance)| **tolerance >= floor).map(|(index, &tolerance)| {
            let rate = stats::rate(subject.forgiven_from[index + 1..].iter().copied().sum(), injected);
            let label = if tolerance.fract() == 0.0 { tolerance.to_string() } else { format!("{tolerance:e}") };
            Bar { label, note: String::new(), parts: vec![(Outcome::Sdc, rate.value)], whisker: Some(rate) }
        });
    let caption = format!(
        "The SDC rate if every number may be off by this much. SDCs that none of these tolerances forgives: {}.",
        count(unforgivable)
    );
    Some(shown(
        &chart::columns(TITLE, &bars.collect::<Vec<_>>(), "Relative error allowed", "SDC rate (%)"),
        &caption,
        &format!("{file}tolerance"),
    ))
}

fn why_masked(subject: &Subject, file: &str) -> Option<Markup> {
    let masked = subject.tally.of(&[Outcome::Masked]);
    let mut reasons: Vec<_> = subject.masked_because.iter().collect();
    reasons.sort_by(|(_, a), (_, b)| b.weight().total_cmp(&a.weight()));
    reasons.sort_by_key(|&(&reason, _)| reason == UNEXPLAINED);
    let bars = reasons.into_iter().map(|(&reason, &runs)| {
        let share = stats::rate(runs, masked);
        let note = format!("{} · {}", percent(share.value), count(runs.runs()));
        Bar { label: reason.into(), note, parts: vec![(Outcome::Masked, share.value)], whisker: Some(share) }
    });
    let caption = format!(
        "Shares of the {} masked runs. A reason is recorded only where it was proved during the run, \
         so its share is a lower bound.",
        count(masked.runs())
    );
    (masked.runs() > 0).then(|| {
        shown(
            &chart::rows("Why faults were masked", &bars.collect::<Vec<_>>(), "Share of masked runs (%)"),
            &caption,
            &format!("{file}masked"),
        )
    })
}

/// An SDC and a crash from each of the targets that cause the most.
pub fn examples(subject: &Subject) -> Option<Markup> {
    let mut all: Vec<_> = subject.examples.iter().collect();
    all.sort_by_key(|&(key, (runs, _))| (Reverse(runs), key));
    let of =
        |outcome| all.iter().map(|(_, (_, run))| run).filter(move |run| run.record.outcome == outcome).take(EXAMPLES);
    (!all.is_empty()).then(|| {
        html! {
            p {
                "One run from each of the targets that cause the most "
                @if subject.tally.has_rate_of(Outcome::Sdc) { "SDCs and " } "crashes."
                @if !subject.setups.is_empty() {
                    " Add " code { "--gdb" } " to a command to stop in a debugger just after the fault."
                }
            }
            @for run in of(Outcome::Sdc).chain(of(Outcome::Crash)) { (example(run)) }
        }
    })
}

fn example(run: &Run) -> Markup {
    let record = &run.record;
    let text = |text: &str| html! { code { (clipped(text, 200)) } };
    let hit = record.expression.as_deref().or(target(record)).or(record.address.as_deref());
    html! {
        div.example style={ "border-color:" (chart::colour(record.outcome)) } {
            p {
                strong { (label(record.outcome)) ". " }
                @match record.bits.as_deref() {
                    Some([bit]) => { "Bit " (bit) " flipped in " }
                    _ => "A fault hit ",
                }
                @if let Some(hit) = hit { (text(hit)) } @else { "a value" }
                @if let Some(time) = record.time { " after " (figure(time)) "\u{a0}s" }
                @if let Some((file, line)) = record.at_file.as_ref().zip(record.at_line) {
                    ", at " (clipped(file_name(file), 80)) ":" (line)
                }
                ". "
                @if let Some(severity) = &record.severity {
                    "Wrong " (clipped(&severity.unit, 20)) ": " (count(severity.differences))
                    "; the first: " (text(&privacy::redacted(&severity.first))) "."
                    @if let Some(error) = severity.max_relative_error {
                        " The largest relative error is " (figure(error)) "."
                    }
                } @else if let Some(signal) = &record.signal {
                    "It died of " (clipped(signal, 20))
                    @if let Some(frame) = &record.crash_frame { " in " (text(frame)) }
                    "."
                } @else if let Some(code) = record.exit_code.filter(|_| record.outcome == Outcome::Crash) {
                    "It exited with status " (code) "."
                }
            }
            @if let Some((source, _)) = run.setup {
                @let logs = source.logs.to_string_lossy();
                @let logs = if logs.starts_with('-') { format!("./{logs}") } else { logs.into_owned() };
                pre { (shell_words::join(["carolfi", "replay", &record.id, "--logs", &logs])) }
            } @else {
                p.absent { "Run " (clipped(&record.id, 300)) }
            }
        }
    }
}
