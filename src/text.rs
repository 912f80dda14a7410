//! Text for people: counts, lists and tables. It prints nothing.

use comfy_table::{CellAlignment, Table};

/// Makes users' text safe to print: control characters would otherwise drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Such as `1 step` or `2 steps`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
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
