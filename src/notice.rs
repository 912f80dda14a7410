//! What a job tells its user while it runs.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::{LazyLock, Mutex},
    time::{Duration, Instant},
};

use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};

use crate::text::printable;

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(10);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes a line to standard error, above any progress bar. A closed stream is no reason to stop a job.
pub fn info(text: impl Display) {
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{text}"));
}

/// A notice that results may be wrong or useless.
pub fn warning(text: impl Display) {
    info(format_args!("warning: {}", printable(&text.to_string())));
}

/// A notice of what a reader of the results should know.
pub fn note(text: impl Display) {
    info(format_args!("note: {}", printable(&text.to_string())));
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
            info(format_args!("{}: {done}/{total}, {} left  {status}", bar.prefix(), HumanDuration(bar.eta())));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
