//! The rankings of a program's experiments side by side, each in a column of its own.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{
    breakdowns::{RANKED, title},
    columns::{Column, head},
    counted::Counted,
    finding::names,
    ranking::Ranking,
    words::{clipped, count},
};
use crate::report::{
    groups::{By, Group},
    tally::{Tally, with_interval},
};

const COLUMNS: usize = 12;

/// The targets that stand out in the most experiments.
pub fn weak_spots(columns: &[Column], counted: &Counted) -> Markup {
    let rankings = columns.iter().map(|Column { subject, .. }| Ranking::new(subject, subject.targets(), counted));
    let rankings: Vec<Ranking> = rankings.collect();
    let mut spots = BTreeMap::<_, (usize, &Group)>::new();
    for group in rankings.iter().flat_map(Ranking::weak_spots) {
        spots.entry(&group.keys).or_insert((0, group)).0 += 1;
    }
    let most = spots.values().map(|(times, _)| *times).max().unwrap_or(0);
    let first: Vec<&Group> = spots.values().filter(|(times, _)| *times == most).map(|spot| spot.1).take(3).collect();
    html! {
        @if !first.is_empty() {
            (names(&first, &Vec::from_iter(rankings.iter().flat_map(|ranking| &ranking.groups))))
            @if first.len() == 1 { " stands" } @else { " each stand" } " out as a cause of "
            (counted.plural()) " in " (most) " of the " (columns.len()) " experiments."
        } @else if rankings.iter().zip(columns).any(|(it, column)| !it.failing().is_empty() && !column.subject.is_sweep()) {
            "No experiment has enough " (counted.plural()) " in one place to say what to protect first."
        }
    }
}

pub fn tables(columns: &[Column], counted: &Counted) -> Vec<Markup> {
    // Where an experiment has hit no field, its members are its variables.
    let data =
        if columns.iter().any(|column| column.subject.targets() == By::Member) { By::Member } else { By::Variable };
    let of = |by: By| {
        let applies = |column: &&Column| match column.subject.targets() {
            _ if by == By::Function => column.subject.ranks_functions(),
            By::Member | By::Variable => by == data,
            own => by == own,
        };
        let columns: Vec<Column> = columns.iter().filter(applies).cloned().collect();
        let even = columns.len().div_ceil(columns.len().div_ceil(COLUMNS).max(1)).max(1);
        columns.chunks(even).filter_map(|columns| table(columns, by, counted)).collect::<Vec<_>>()
    };
    [data, By::Register, By::Instruction, By::Function].into_iter().flat_map(of).collect()
}

/// One target in each experiment that hit it.
struct Row<'r> {
    name: &'r str,
    cells: Vec<Option<&'r Tally>>,
    /// The sum of its shares' lower limits, so that an experiment with two failures has little say in the order.
    weight: f64,
}

fn table(columns: &[Column], by: By, counted: &Counted) -> Option<Markup> {
    let rankings: Vec<Ranking> = columns.iter().map(|column| Ranking::new(column.subject, by, counted)).collect();
    let mut rows = BTreeMap::new();
    for (at, ranking) in rankings.iter().enumerate() {
        for group in &ranking.groups {
            let blank = || Row { name: &group.name, cells: vec![None; columns.len()], weight: 0.0 };
            let row = rows.entry(&group.keys).or_insert_with(blank);
            row.cells[at] = Some(&group.tally);
            row.weight += ranking.share(std::slice::from_ref(group)).low;
        }
    }
    let mut rows: Vec<Row> = rows.into_values().filter(|row| row.weight > 0.0).collect();
    rows.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let hidden = rows.split_off(rows.len().min(RANKED)).len();
    let is_memory = rankings.iter().any(|ranking| ranking.is_memory() && ranking.unnamed() > 0);
    if rows.is_empty() && !is_memory {
        return None;
    }
    if rankings.iter().any(|ranking| ranking.unnamed() > 0) {
        let cells = rankings.iter().map(|ranking| Some(&ranking.unnamed).filter(|tally| tally.injected() > 0));
        rows.push(Row {
            name: if is_memory { "(unnamed memory)" } else { "(unknown)" },
            cells: cells.collect(),
            weight: 0.0,
        });
    }
    let lacks_sdcs =
        |row: &Row| rankings.iter().zip(&row.cells).all(|(of, cell)| cell.is_none_or(|it| of.lacks_sdcs(it)));
    let named_after = columns.iter().find(|column| column.subject.word_for(by) == by.name()).or(columns.first())?;
    Some(html! {
        h4 { (counted.title(&title(named_after.subject, by))) }
        div.scroll {
            table.matrix {
                (head(columns, &[""], &[]))
                @for row in &rows {
                    tr {
                        th scope="row" { (clipped(row.name, 120)) @if lacks_sdcs(row) { " " em { "no SDC" } } }
                        @for (column, tally) in columns.iter().zip(&row.cells) { (cell(column, *tally, counted)) }
                    }
                }
                tr.all {
                    th scope="row" { "All" @if hidden > 0 { ", with " (hidden) " more" } }
                    @for Column { subject, .. } in columns { td { (ratio(&subject.tally, counted)) } }
                }
            }
        }
    })
}

fn ratio(tally: &Tally, counted: &Counted) -> Markup {
    html! {
        @if counted.is_measured(tally) {
            b { (count(counted.runs(tally))) } "/" (count(tally.injected()))
        } @else {
            "–"
        }
    }
}

fn cell(column: &Column, tally: Option<&Tally>, counted: &Counted) -> Markup {
    html! {
        @match tally {
            Some(tally) if counted.runs(tally) > 0 => {
                @let share = tally.share_of(counted.outcomes(), &column.subject.tally);
                td.heat style={ "--heat:" ((100.0 * share.value).round()) "%" }
                    title=(with_interval(share)) { (ratio(tally, counted)) }
            }
            Some(tally) => td.none { (ratio(tally, counted)) },
            None => td {},
        }
    }
}
