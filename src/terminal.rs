//! The one way to draw a table, show progress and give a notice.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::{LazyLock, Mutex},
    time::{Duration, Instant},
};

use comfy_table::{CellAlignment, Table};
use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(10);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes a line to standard error, above any progress bar. A closed stream is no reason to stop a job.
pub fn notice(text: impl Display) {
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{text}"));
}

/// A notice that results may be wrong or useless.
pub fn warning(text: impl Display) {
    notice(format_args!("warning: {}", printable(&text.to_string())));
}

/// A notice of what a reader of the results should know.
pub fn note(text: impl Display) {
    notice(format_args!("note: {}", printable(&text.to_string())));
}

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

/// A bar on a terminal, and a plain line now and then elsewhere.
pub struct Progress {
    bar: ProgressBar,
    last_plain_line: Option<Mutex<Instant>>,
}

impl Progress {
    pub fn new(title: &str, total: u64) -> Self {
        let style = ProgressStyle::with_template("{prefix} [{bar:20}] {pos}/{len}, {eta} left  {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("=> ");
        let bar = BARS.add(ProgressBar::new(total).with_style(style).with_prefix(printable(title)));
        Self { bar, last_plain_line: (!io::stderr().is_terminal()).then(|| Mutex::new(Instant::now())) }
    }

    /// Counts one more step. `status` is shown beside the count.
    pub fn advance(&self, status: impl Display) {
        let bar = &self.bar;
        bar.set_message(status.to_string());
        bar.inc(1);
        if let Some(Ok(mut last)) = self.last_plain_line.as_ref().map(Mutex::lock)
            && last.elapsed() >= PLAIN_LINE_EVERY
        {
            *last = Instant::now();
            let done = bar.position();
            let total = bar.length().unwrap_or(0);
            notice(format_args!("{}: {done}/{total}, {} left  {status}", bar.prefix(), HumanDuration(bar.eta())));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
