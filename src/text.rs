//! Text for people: counts, lists and tables. It prints nothing.

use std::collections::HashMap;

use comfy_table::{CellAlignment, Table};

/// Makes users' text safe to print: control characters would otherwise drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Such as `1 step` or `2 steps`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `a, b, c and 37 more`.
pub fn first_few<T: AsRef<str>>(items: &[T], most: usize) -> String {
    let listed = Vec::from_iter(items.iter().take(most).map(T::as_ref)).join(", ");
    if items.len() > most { format!("{listed} and {} more", items.len() - most) } else { listed }
}

/// Each text once, with the names of all that it is said of, in the order of first appearance.
pub fn by_text(said: impl IntoIterator<Item = (String, String)>) -> Vec<(Vec<String>, String)> {
    let mut places = HashMap::new();
    let mut merged: Vec<(Vec<String>, String)> = vec![];
    for (name, text) in said {
        let at = *places.entry(text.clone()).or_insert(merged.len());
        match merged.get_mut(at) {
            Some((names, _)) => names.push(name),
            None => merged.push((vec![name], text)),
        }
    }
    merged
}

/// Such as `section a` or `sections a, b`.
pub fn sections(names: &[String]) -> String {
    format!("section{} {}", if names.len() == 1 { "" } else { "s" }, first_few(names, 5))
}

/// One line of a list whose labels take `width` columns. Unlike a table's rows, it can be printed once it is known.
pub fn labelled(label: &str, width: usize, text: &str) -> String {
    format!("{label:<width$} {}", printable(text))
}

/// A table whose first `text_columns` columns are aligned left, and the rest right.
pub fn table<H: ToString>(header: &[H], rows: impl IntoIterator<Item = Vec<String>>, text_columns: usize) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header.iter().map(H::to_string));
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        if index >= text_columns {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}
