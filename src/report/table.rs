//! Outcomes as a table for the terminal.

use super::{
    kind::{Kind, failures_named},
    tally::{INJECTED, Tally, interval, percent},
};
use crate::{
    outcome::Outcome,
    stats::{self, Count},
    text,
};

/// The rows of one experiment. No sum goes beyond one of these.
pub struct Block {
    pub name: String,
    pub rows: Vec<(String, Tally)>,
    pub total: Tally,
    /// Sentences on its rows, beside those on its total.
    pub remarks: Vec<String>,
}

/// The table at a campaign's end, with a row for each section.
pub fn closing_table(sections: impl Iterator<Item = (String, Tally)>) -> String {
    let block = |(name, total): (String, Tally)| Block {
        rows: vec![(name.clone(), total.clone())],
        name,
        total,
        remarks: vec![],
    };
    outcomes("section", &Vec::from_iter(sections.map(block)), None)
}

/// Two lines a row: counts with their rates, and the rates' intervals below unless they are exact. With `ranked_by`, each row's share of
/// those outcomes is a column too.
pub fn outcomes(title: &str, blocks: &[Block], ranked_by: Option<&[Kind]>) -> String {
    let any = |test: &dyn Fn(&Tally) -> bool| blocks.iter().any(|block| test(&block.total));
    let mut shown = Vec::from(INJECTED.map(Kind::Of));
    shown.insert(Outcome::Sdc as usize + 1, Kind::Critical);
    shown.retain(|kind| any(&|total| total.kinds().contains(kind)));
    let any_failed = any(&|total| total.count(Outcome::Failed) > 0);
    let share_title = ranked_by.map(|outcomes| format!("of all {}", failures_named(outcomes)));
    let mut header = vec![title, "runs"];
    header.extend(any_failed.then_some("failed"));
    header.extend(share_title.as_deref());
    header.extend(shown.iter().map(|outcome| outcome.name()));
    let any_success = any(&|total| total.successes().is_some());
    header.extend(any_success.then_some("success"));
    let lines = |name: &str, tally: &Tally, total: &Tally| {
        let share = |part: Count, whole: Count| match (whole.runs(), stats::rate(part, whole)) {
            (0, _) => ("-".to_owned(), String::new()),
            (_, rate) => (format!("{} ({})", part.runs(), percent(rate.value)), interval(rate)),
        };
        let whole = |outcome| if tally.has_rate_of(outcome) { tally.of(&INJECTED) } else { Count::default() };
        let mut cells = vec![(name.to_owned(), String::new()), (tally.runs().to_string(), String::new())];
        cells.extend(any_failed.then(|| (tally.count(Outcome::Failed).to_string(), String::new())));
        cells.extend(ranked_by.map(|outcomes| share(tally.of(outcomes), total.of(outcomes))));
        cells.extend(shown.iter().map(|&outcome| share(tally.of(&[outcome]), whole(outcome))));
        let successes = tally.successes().map(|successes| (successes, tally.of(&INJECTED))).unwrap_or_default();
        cells.extend(any_success.then(|| share(successes.0, successes.1)));
        let (counts, intervals): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
        [Some(counts), (tally.injected() > 0 && !tally.is_exact()).then_some(intervals)].into_iter().flatten()
    };
    let mut rows = Vec::new();
    let mut said = Vec::new();
    for Block { name, rows: groups, total, remarks } in blocks {
        rows.extend(groups.iter().flat_map(|(name, tally)| lines(name, tally, total)));
        if !matches!(&groups[..], [(_, only)] if only.runs() == total.runs()) {
            rows.extend(lines(
                &if blocks.len() > 1 { format!("{name} / total") } else { "total".into() },
                total,
                total,
            ));
        }
        said.extend(total.remarks().iter().chain(remarks).map(|text| (name.clone(), text.clone())));
    }
    let remark = |(names, said): (Vec<String>, String)| {
        let whose = match names.len() {
            _ if blocks.len() == 1 => String::new(),
            count if count == blocks.len() => "Each experiment: ".into(),
            _ => format!("{}: ", text::first_few(&names, 5)),
        };
        format!("\n{}", text::printable(&(whose + &said)))
    };
    let remarks: String = text::by_text(said).into_iter().map(remark).collect();
    let table = text::table(&header, rows, 1);
    let rates = match (any(&Tally::is_exact), any(&|total| !total.is_exact() && total.runs() > 0)) {
        (true, false) if !any(&|total| total.runs() > 0) => "A sweep gives counts only when it is whole.",
        (false, _) => "Rates are shares of the injected runs, each above its 95% Wilson interval.",
        (true, false) => "A sweep makes each fault once, so its counts are exact.",
        (true, true) => {
            "Rates are shares of the injected runs, each above its 95% Wilson interval; a sweep's are exact."
        }
    };
    let successes = if any_success { " A success also has one of the outcomes." } else { "" };
    let critical = if shown.contains(&Kind::Critical) { " Critical SDCs are among the SDCs." } else { "" };
    format!("{table}\n\n{rates}{critical}{successes}{remarks}")
}
