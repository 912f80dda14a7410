//! A comparison of sweeps for the terminal.

use super::{
    answer::{Sweeps, SweptPair},
    matching::{Change, Sought, Status},
};
use crate::{
    outcome::Outcome,
    report::{
        chart::clipped,
        comparison::{pair::Pair, side::Side},
        groups::file_name,
        tally::Tally,
    },
    text::{printable, table},
};

/// `top` is the most weak spots that a pair lists of each status.
pub fn to_text(sweeps: &Sweeps, top: usize) -> String {
    let mut blocks = vec![];
    for swept in &sweeps.pairs {
        blocks.push(counts(swept));
        blocks.extend(Status::ALL.map(|status| listed(swept, status, top)));
        blocks.push(swept.notes().join("\n"));
    }
    blocks.push(
        Vec::from_iter(sweeps.comparison.notes.iter().map(|note| format!("note: {}", printable(note)))).join("\n"),
    );
    blocks.push(conclusion(sweeps).join("\n"));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

fn counts(swept: &SweptPair) -> String {
    let Pair { a, b, .. } = swept.pair;
    let pairs = if a.setup().is_some_and(|setup| setup.settings.population.count > 1) { ", in pairs" } else { "" };
    let faults = format!("swept {} faults, model {}{pairs}", a.site(), a.model());
    let row = |title: &str, of: &dyn Fn(&Side) -> Option<u64>| {
        let cell = |side| of(side).map_or("-".into(), |count| count.to_string());
        of(a).or(of(b)).map(|_| vec![title.to_owned(), cell(a), cell(b)])
    };
    let of_runs = |title: &str, of: &dyn Fn(&Tally) -> Option<u64>| {
        row(title, &|side| Some(side.tally()).filter(|tally| tally.runs() > 0).and_then(of))
    };
    let both = a.tally().plus(b.tally());
    let outcomes =
        swept.pair.occurring().into_iter().chain((both.count(Outcome::Failed) > 0).then_some(Outcome::Failed.into()));
    let mut rows = vec![
        row("instructions executed", &|side| Some(side.setup()?.sweep.as_ref()?.instructions)),
        of_runs("runs", &|tally| Some(tally.runs())),
    ];
    rows.extend(outcomes.map(|outcome| of_runs(outcome.name(), &|tally| Some(tally.of(&[outcome]).runs()))));
    rows.push(of_runs("successes", &|tally| Some(tally.successes()?.runs())));
    let header = [faults, format!("A: {}", a.name), format!("B: {}", b.name)];
    table(&header.map(|title| printable(&title)), rows.into_iter().flatten(), 1)
}

fn listed(swept: &SweptPair, status: Status, top: usize) -> String {
    let changes = Vec::from_iter(swept.changes().iter().filter(|change| change.status == status));
    if changes.is_empty() {
        return String::new();
    }
    let mut lines = vec![format!("{} {}:", status.name(), swept.what())];
    for Change { a, b, .. } in changes.iter().take(top) {
        let sides = [("A", a), ("B", b)].into_iter().filter_map(|(name, spot)| {
            let alike = &spot.as_ref()?.alike;
            Some(format!(
                "{} in {name} ({}run {})",
                alike.runs,
                if alike.runs > 1 { "such as " } else { "" },
                alike.first.1
            ))
        });
        lines.push(format!("  {}", Vec::from_iter(sides).join(", ")));
        for (place, text) in b.iter().chain(a).take(1).flat_map(|spot| &spot.places) {
            let code = text.as_ref().map(|code| format!("  {}", clipped(code, 120))).unwrap_or_default();
            lines.extend(
                place.file.as_ref().zip(place.line).map(|(file, line)| format!("    {}:{line}{code}", file_name(file))),
            );
            let words = Vec::from_iter(
                [&place.instruction_at, &place.instruction].into_iter().flatten().map(|it| clipped(it, 200)),
            );
            let target = place.target.as_ref().map(|name| format!(" ({})", clipped(name, 80))).unwrap_or_default();
            lines.push(format!("      {}{target}", words.join(": ")));
        }
    }
    lines.extend(
        (changes.len() > top)
            .then(|| format!("  and {}; --top shows all", crate::text::counted(changes.len() - top, "more place"))),
    );
    Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n")
}

fn conclusion(sweeps: &Sweeps) -> Vec<String> {
    let mut lines = vec![format!("verdict: {}", sweeps.verdict().name())];
    for swept in sweeps.pairs.iter().filter(|swept| swept.matched.is_some()) {
        let Pair { a, b, .. } = swept.pair;
        let whose =
            if sweeps.pairs.len() > 1 { format!("{}: ", printable(&swept.pair.label())) } else { String::new() };
        let of_side = |side: usize, words: [&str; 5]| {
            let each = Status::ALL.into_iter().zip(words).map(|(status, word)| (swept.runs(status)[side], word));
            let each = Vec::from_iter(each.filter(|(runs, _)| *runs > 0).map(|(runs, word)| format!("{runs} {word}")));
            if each.is_empty() { String::new() } else { format!(" ({})", each.join(", ")) }
        };
        lines.push(format!(
            "{whose}{}: A has {}{}, and B has {}{}.",
            swept.what(),
            swept.count(a),
            of_side(0, ["", "where B has some too", "unclear", "not swept in B", "removed"]),
            swept.count(b),
            of_side(1, ["new", "where A has some too", "unclear", "", ""]),
        ));
    }
    lines.extend(sweeps.obstacle().map(String::from));
    let is_unclear =
        |swept: &SweptPair| matches!(swept.sought, Sought::Successes) && swept.runs(Status::Unclear)[1] > 0;
    lines.extend(sweeps.comparison.threshold.and_then(|_| match sweeps.guards_obstacle() {
        _ if sweeps.fails_the_guard() => Some("guard: failed; B is worse".into()),
        Some(_) => None,
        None if sweeps.pairs.iter().any(is_unclear) => {
            Some("guard: passed by the counts, but those of B's successes that are unclear may be new".into())
        }
        None => Some("guard: passed".into()),
    }));
    lines
}
