//! Outcomes as a table for the terminal.

use super::tally::{FAILURES, Tally, interval, percent};
use crate::{outcome::Outcome, terminal};

/// The table at a campaign's end, from each section's counts in the order of [`Outcome::ALL`].
pub fn closing_table(sections: &[(String, [u64; 7])]) -> String {
    let total = std::array::from_fn(|index| sections.iter().map(|(_, counts)| counts[index]).sum::<u64>());
    let rows: Vec<_> = sections.iter().map(|(name, counts)| (&**name, Tally::from(*counts))).collect();
    outcomes("section", &rows, &total.into(), false)
}

/// Two lines a group: counts with their rates, and the rates' intervals below.
pub fn outcomes(title: &str, groups: &[(&str, Tally)], total: &Tally, ranked: bool) -> String {
    let (shown, any_failed) = (total.outcomes(), total.count(Outcome::Failed) > 0);
    let mut header = vec![title, "runs"];
    header.extend(any_failed.then_some("failed"));
    header.extend(ranked.then_some("of all failures"));
    header.extend(shown.iter().map(|outcome| outcome.name()));
    let lines = |name: &str, tally: &Tally| {
        let share = |count: u64, trials: u64| match (trials, crate::stats::wilson(count, trials)) {
            (0, _) => ("-".to_owned(), String::new()),
            (_, rate) => (format!("{count} ({})", percent(rate.value)), interval(rate)),
        };
        let mut cells = vec![(name.to_owned(), String::new()), (tally.runs().to_string(), String::new())];
        cells.extend(any_failed.then(|| (tally.count(Outcome::Failed).to_string(), String::new())));
        cells.extend(ranked.then(|| share(tally.sum(&FAILURES), total.failures())));
        cells.extend(shown.iter().map(|&outcome| share(tally.count(outcome), tally.injected())));
        let (counts, intervals): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
        [Some(counts), (tally.injected() > 0).then_some(intervals)].into_iter().flatten()
    };
    let alone = matches!(groups, [(_, only)] if only.runs() == total.runs());
    let all = groups.iter().map(|(name, tally)| (*name, tally)).chain((!alone).then_some(("total", total)));
    let mut text = terminal::table(&header, all.flat_map(|(name, tally)| lines(name, tally)), 1);
    text += "\n\nRates are shares of the injected runs, each above its 95% Wilson interval.";
    for remark in total.remarks() {
        text += &format!("\n{remark}");
    }
    text
}
