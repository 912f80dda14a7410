//! A program's experiments as the columns of a table.

use maud::{Markup, html};

use super::{
    arrangement::{Factor, Factors, gathered},
    study::{Study, Subject},
    words::clipped,
};

#[derive(Clone)]
pub struct Column<'s> {
    pub subject: &'s Subject<'s>,
    /// What it shares with its neighbours, such as `opt = O2`.
    pub span: String,
    pub label: String,
}

pub fn columns<'s>(study: &'s Study, factors: &Factors, experiments: &[usize]) -> Vec<Column<'s>> {
    let mut inner: Vec<Factor> = factors.that_vary(&[], experiments);
    let outer = inner.split_off(inner.len().min(1));
    let in_order = factors.sorted(&[&outer[..], &inner].concat(), experiments.into());
    let spans =
        gathered(in_order, |&index| factors.title(&outer, index)).into_iter().flat_map(|(span, experiments)| {
            let labels = factors.distinct_labels(&inner, &experiments);
            let labelled = experiments.into_iter().zip(labels);
            labelled.map(move |(index, label)| Column { subject: &study.subjects[index], span: span.clone(), label })
        });
    spans.collect()
}

/// The head of a table whose other columns have the heads `before` and `after`.
pub fn head(columns: &[Column], before: &[&str], after: &[&str]) -> Markup {
    html! {
        thead {
            @if columns.iter().any(|column| !column.span.is_empty()) {
                tr {
                    @for _ in before { td {} }
                    @for span in columns.chunk_by(|a, b| a.span == b.span) {
                        th.span colspan=(span.len()) { (clipped(&span[0].span, 80)) }
                    }
                    @for _ in after { td {} }
                }
            }
            tr {
                @for text in before { th { (text) } }
                @for column in columns { th { (clipped(&column.label, 40)) } }
                @for text in after { th { (text) } }
            }
        }
    }
}
