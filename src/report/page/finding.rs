//! The headline of one experiment.

use maud::{Markup, html};

use super::{
    counted::Counted,
    ranking::Ranking,
    study::Subject,
    successes,
    words::{clipped, count},
};
use crate::{
    fault::Site,
    outcome::Outcome,
    report::{
        groups::{Group, Key},
        kind::Kind,
        tally::{Tally, interval, percent, portion},
    },
};

pub fn finding(subject: &Subject, counted: &Counted) -> Markup {
    let tally = &subject.tally;
    let rate = tally.rate(counted.outcomes());
    let sdc = tally.rate(&[Outcome::Sdc]);
    let is_judged = tally.has_rate_of(Outcome::Sdc);
    let title = html! { code { (clipped(&subject.title, 200)) } };
    let one = if is_judged || !counted.is_all() { counted.one() } else { "a crash or a hang".into() };
    let each = if subject.sections().any(|section| section.settings.population.count > 1) { "runs with " } else { "" };
    let kind = subject
        .site
        .map(|site| if site == Site::Exposed { "buffer ".into() } else { format!("{} ", site.name()) })
        .unwrap_or_default();
    let noun = if tally.injected() == 1 && each.is_empty() { "fault" } else { "faults" };
    let faults = html! { (count(tally.injected())) " " (each) (kind) (noun) " in " (title) };
    html! {
        @if tally.runs() == 0 && subject.is_sweep() {
            "The sweep of " (title) " is " strong { "not whole" } ", so it gives no counts. "
            @if subject.successes.count > 0 { "Successes so far: " strong { (count(subject.successes.count)) } "." }
        } @else if tally.runs() == 0 {
            "There is " strong { "no rate yet" } " for " (title) ", as its runs are no fair sample."
        } @else if tally.injected() == 0 {
            "None of the " (count(tally.runs())) " runs got a fault, so they say nothing of " (title) ". "
            code { "carolfi runs" } " gives the reasons."
        } @else if !counted.is_measured(tally) {
            "The output of " (title) " was not judged, so its runs " strong { "say nothing of " (counted.plural()) } ". "
            (successes::sentence(subject))
        } @else if subject.is_sweep() {
            "A sweep made " (faults) ". " (successes::sentence(subject))
            "Exactly " strong { (count(counted.runs(tally))) " caused " (one) }
            @if counted.is_all() && is_judged { ", and " (count(tally.count(Outcome::Sdc))) " corrupted the output silently" }
            ". " (critical(tally, counted))
            @if !is_judged { "The output was not judged. " }
            @if tally.count(Outcome::Detected) > 0 { "The program itself detected " (count(tally.count(Outcome::Detected))) "." }
        } @else {
            "Of " (faults) ", "
            @if counted.runs(tally) == 0 {
                strong { "none caused " (one) } ". With 95% confidence the " (counted.rate()) " is below "
                (percent(rate.high)) ". "
            } @else {
                strong { (percent(rate.value)) " caused " (one) } " (95% interval " (interval(rate)) ")"
                @if !counted.is_all() || !is_judged {
                    ". "
                } @else if sdc.value > 0.0 {
                    ", and " strong { (percent(sdc.value)) " corrupted the output silently" } " (" (interval(sdc)) "). "
                } @else {
                    ", and " strong { "no SDC was seen" } " (below " (percent(sdc.high)) "). "
                }
            }
            @if subject.read_no_fault {
                "But " strong { "the program read none of them" } ", so it may compute with a copy of its buffers. "
            }
            (critical(tally, counted))
            @if !is_judged { "The output was not judged. " }
            (successes::sentence(subject))
            @if counted.runs(tally) > 0 { (weak_spots(subject, counted)) }
            @if tally.count(Outcome::Detected) > 0 {
                "The program itself detected " (percent(tally.rate(&[Outcome::Detected]).value)) " of the faults."
            }
        }
    }
}

/// Where the headline has just spoken of all SDCs.
fn critical(tally: &Tally, counted: &Counted) -> Markup {
    let (runs, rate) = (tally.of(&[Kind::Critical]).runs(), tally.rate(&[Kind::Critical]));
    html! {
        @if tally.has_rate_of(Kind::Critical) && counted.outcomes().contains(&Kind::SDC) && tally.count(Outcome::Sdc) > 0 {
            @if tally.is_exact() {
                "Critical SDCs: " strong { (count(runs)) } ". "
            } @else if runs == 0 {
                strong { "No SDC was critical" } " (below " (percent(rate.high)) " of the faults). "
            } @else {
                strong { (percent(rate.value)) " of the faults caused a critical SDC" } " (" (interval(rate)) "). "
            }
        }
    }
}

/// Such as `a`, `b` and `c`, without their declarations unless only those tell them from the others `among`.
pub fn names(groups: &[&Group], among: &[&Group]) -> Markup {
    let short = |group: &&Group| match &group.keys[..] {
        [Key::Place(_, _, Some(variable))] => variable.clone(),
        _ => group.name.clone(),
    };
    let is_ambiguous =
        |group: &&Group| among.iter().any(|other| other.keys != group.keys && short(other) == short(group));
    html! {
        @for (index, group) in groups.iter().enumerate() {
            @if index + 1 == groups.len() && index > 0 { " and " } @else if index > 0 { ", " }
            code { (clipped(&if is_ambiguous(group) { group.name.clone() } else { short(group) }, 80)) }
        }
    }
}

fn weak_spots(subject: &Subject, counted: &Counted) -> Markup {
    let ranking = Ranking::new(subject, subject.targets(), counted);
    let failures = counted.plural();
    let spots = ranking.weak_spots();
    let all = Vec::from_iter(&ranking.groups);
    let harmless: Vec<&Group> = spots.iter().filter(|group| ranking.lacks_sdcs(&group.tally)).collect();
    html! {
        @if ranking.is_mostly_unnamed_memory() {
            "Most " (failures) " (" (portion(ranking.unnamed.of(counted.outcomes()), ranking.all(), count)) ") lie in "
            strong { "unnamed memory" } ", such as the heap. "
        }
        @if !spots.is_empty() {
            @let share = ranking.share(spots);
            "Faults in " (names(&Vec::from_iter(spots), &all)) " account for " (percent(share.value))
            " of the " (failures) " (" (interval(share)) ")"
            @if harmless.len() == spots.len() {
                ", but for no SDC"
            } @else if !harmless.is_empty() {
                "; those in " (names(&harmless, &all)) " caused no SDC"
            }
            ". "
        } @else if ranking.has_few() {
            "With so few " (failures) " it is too early to say what to protect first. "
        } @else if !ranking.failing().is_empty() && !ranking.is_mostly_unnamed_memory() {
            "No " (subject.word_for(subject.targets())) " stands out from the others by its interval. "
        }
    }
}
