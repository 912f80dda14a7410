//! The charts of one experiment: what to protect, and when and where faults hurt.

use maud::{Markup, html};

use super::{
    counted::Counted,
    figure::{Figure, file_name},
    ranking::Ranking,
    study::{Subject, TOLERANCES, UNEXPLAINED},
    words::count,
};
use crate::{
    outcome::Outcome,
    report::{
        chart::{self, Bar, Chart, STACK},
        groups::{By, Key, TIME_SLICES},
        kind::Kind,
        tally::{INJECTED, Tally, percent},
    },
    stats,
};

pub const RANKED: usize = 10;
pub const OF_FAULTS: &str = "Share of faults (%)";
const INTERVAL: &str = "95% interval";
pub const OF_FAILURES: &str = "95% interval of failures";
pub const UNMASKED: &[Outcome] = STACK.split_last().expect("masked is the last").1;
const TOLERANCE: &str = "SDC rate against tolerance";

fn figure(subject: &Subject, name: &str, chart: Chart, caption: String) -> Figure {
    Figure { chart, caption, file: file_name(&subject.id, name) }
}

/// Such as `Variables`.
pub fn title(subject: &Subject, by: By) -> String {
    let mut title = subject.word_for(by) + "s";
    title[..1].make_ascii_uppercase();
    title
}

pub fn rankings(subject: &Subject, counted: &Counted) -> Vec<Figure> {
    let functions = subject.ranks_functions().then_some(By::Function);
    [subject.targets()].into_iter().chain(functions).filter_map(|by| ranking(subject, by, counted)).collect()
}

/// Where the page ranks members, the variables are still given as a figure.
pub fn variables_beside_members(subject: &Subject, counted: &Counted) -> Option<Figure> {
    ranking(subject, By::Variable, counted).filter(|_| subject.targets() == By::Member)
}

fn ranking(subject: &Subject, by: By, counted: &Counted) -> Option<Figure> {
    let ranking = Ranking::new(subject, by, counted);
    let failures = counted.plural();
    let failing = ranking.failing();
    let bar = |name: &str, tally: &Tally| {
        let part = |&kind: &Kind| (kind.outcome(), stats::rate(tally.of(&[kind]), ranking.all()).value);
        Bar {
            label: format!("{name}{}", if ranking.lacks_sdcs(tally) { " · no SDC" } else { "" }),
            note: format!("{} of {}", count(counted.runs(tally)), count(tally.injected())),
            parts: counted.outcomes().iter().map(part).collect(),
            whisker: Some(tally.share_of(counted.outcomes(), &subject.tally)),
        }
    };
    let mut bars: Vec<Bar> = failing.iter().take(RANKED).map(|group| bar(&group.name, &group.tally)).collect();
    let interval = if subject.is_sweep() { "" } else { " with its 95% interval" };
    let mut caption = format!("Share of all {failures}{interval}, and its {failures} out of its own faults.");
    if failing.len() > RANKED {
        caption += &format!(" The first {RANKED} of {} are shown.", failing.len());
    }
    if by == By::Member {
        caption += " A member is the innermost field of the program's own types that holds or points to the value, or \
                    else the variable.";
        if subject.without_member > 0 {
            caption += &format!(" Older runs that know only their variable: {}.", count(subject.without_member));
        }
    }
    match ranking.unnamed() {
        0 => {}
        // Without it the variables of a program that works on the heap would look like all there is.
        _ if ranking.is_memory() => bars.push(bar("(unnamed memory)", &ranking.unnamed)),
        unnamed => caption += &format!(" With no known {}: {}.", by.name(), count(unnamed)),
    }
    let chart =
        || chart::rows(&counted.title(&title(subject, by)), &bars, &format!("Share of all {failures} (%)"), INTERVAL);
    (!bars.is_empty()).then(|| figure(subject, &format!("{}s", by.name()), chart(), caption))
}

/// `by_bit` are that experiment's charts by bit.
pub fn when_and_how(subject: &Subject, by_bit: Vec<Figure>) -> Vec<Figure> {
    over_time(subject).into_iter().chain(by_bit).chain(by_tolerance(subject)).chain(why_masked(subject)).collect()
}

fn columns(labelled: impl Iterator<Item = (String, Tally)>) -> Vec<Bar> {
    labelled.map(|(label, tally)| Bar::of_rates(label, &tally, UNMASKED, &Kind::FAILURES)).collect()
}

fn over_time(subject: &Subject) -> Option<Figure> {
    let groups = subject.groups(By::Time, &Kind::FAILURES);
    let slices = (0..TIME_SLICES).map(|slice| {
        let tally = groups.iter().find(|group| group.keys == [Key::Slice(slice)]).map(|group| group.tally.clone());
        (((2 * slice + 1) * 50 / TIME_SLICES).to_string(), tally.unwrap_or_default())
    });
    let caption =
        "Outcomes in each tenth of the window; the rest were masked. Lines are 95% intervals of the failure rate.";
    let outside = groups.iter().find(|group| group.keys == [Key::OutsideWindow]);
    let outside = outside.map(|group| format!(" Faults logged outside it, not shown: {}.", count(group.tally.runs())));
    let chart = chart::columns(
        "Outcomes over time",
        &columns(slices),
        "Time of the fault (% of the window)",
        OF_FAULTS,
        OF_FAILURES,
    );
    (!groups.is_empty()).then(|| figure(subject, "time", chart, caption.to_owned() + &outside.unwrap_or_default()))
}

fn unforgivable(subject: &Subject) -> u64 {
    subject.forgiven_from[TOLERANCES.len()].runs()
}

/// In the place of that chart.
pub fn no_tolerances(subject: &Subject) -> Option<Markup> {
    let sdcs = subject.tally.count(Outcome::Sdc);
    (sdcs > 0 && unforgivable(subject) == sdcs).then(|| {
        html! {
            figure {
                h4 { (TOLERANCE) }
                p.absent {
                    "No SDC has a relative error of 1 or less on record. Errors are measured only where a campaign \
                     sets " code { "compare" } " to text, f32 or f64."
                }
            }
        }
    })
}

fn by_tolerance(subject: &Subject) -> Option<Figure> {
    let injected = subject.tally.of(&INJECTED);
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
        count(unforgivable(subject))
    );
    let chart =
        chart::columns(TOLERANCE, &bars.collect::<Vec<_>>(), "Relative error allowed", "SDC rate (%)", INTERVAL);
    (unforgivable(subject) < subject.tally.count(Outcome::Sdc)).then(|| figure(subject, "tolerance", chart, caption))
}

fn why_masked(subject: &Subject) -> Option<Figure> {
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
    let chart = chart::rows("Why faults were masked", &bars.collect::<Vec<_>>(), "Share of masked runs (%)", INTERVAL);
    (masked.runs() > 0).then(|| figure(subject, "masked", chart, caption))
}
