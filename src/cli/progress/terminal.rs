//! Notices for people: lines of text, and progress as a bar on a terminal and a plain line now and then elsewhere.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use crate::{
    notice::{Count, Listener, Notice},
    text::{self, printable},
};

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(10);
/// As much of a campaign's id as the ids of its runs have.
const SHORT_ID: usize = 8;
const SHARED: &str = "golden runs: shared";

pub struct Terminal {
    shows_progress: bool,
    bar: Option<ProgressBar>,
    /// `None` on a terminal.
    last_plain_line: Option<Instant>,
    /// Those of the previous section, which are not repeated.
    last_notes: Vec<String>,
    last_setup: String,
    /// Sections with their doubts, held until the next other notice so that each text is shown once.
    doubts: Vec<(String, String)>,
}

impl Terminal {
    pub fn new(shows_progress: bool) -> Self {
        Self {
            shows_progress,
            bar: None,
            last_plain_line: None,
            last_notes: vec![],
            last_setup: String::new(),
            doubts: vec![],
        }
    }

    /// Writes above the bar.
    fn line(&self, text: impl Display) {
        let write = || drop(writeln!(io::stderr(), "{text}"));
        self.bar.as_ref().map_or_else(write, |bar| bar.suspend(write));
    }

    fn show_section(&mut self, section: &str, setup: String, notes: Vec<String>) {
        let (shared, notes): (Vec<_>, Vec<_>) = notes.into_iter().partition(|note| note.starts_with(SHARED));
        let are_new = !notes.iter().map(|note| gist(note)).eq(self.last_notes.iter().map(|note| gist(note)));
        match shared.first().filter(|_| !are_new && setup == self.last_setup) {
            Some(shared) => self.line(format_args!("{section}: likewise; {shared}")),
            None => {
                self.line(format_args!("{section}: {setup}"));
                notes.iter().filter(|_| are_new).chain(&shared).for_each(|note| self.line(format_args!("  {note}")));
            }
        }
        (self.last_setup, self.last_notes) = (setup, notes);
    }

    fn show_doubts(&mut self) {
        for (sections, doubt) in text::by_text(std::mem::take(&mut self.doubts)) {
            self.line(printable(&format!("warning: {}: {doubt}", text::sections(&sections))));
        }
    }

    fn show(&mut self, Count { task, done, total, text, last, .. }: &Count) {
        if *last {
            self.bar.take().inspect(ProgressBar::finish_and_clear);
            return;
        }
        let Some(bar) = &self.bar else {
            let style = ProgressStyle::with_template("{prefix} [{bar:20}] {pos}/{len}, {eta} left  {wide_msg}")
                .unwrap_or_else(|_| ProgressStyle::default_bar())
                .progress_chars("=> ");
            self.bar = Some(ProgressBar::new(*total).with_style(style).with_prefix(printable(task)));
            self.last_plain_line = (!io::stderr().is_terminal()).then(Instant::now);
            return;
        };
        bar.set_message(text.clone());
        bar.set_position(*done);
        if self.last_plain_line.is_some_and(|last| last.elapsed() >= PLAIN_LINE_EVERY) {
            self.last_plain_line = Some(Instant::now());
            self.line(format_args!("{}: {done}/{total}, {} left  {text}", bar.prefix(), HumanDuration(bar.eta())));
        }
    }
}

/// A note without the time that a checkpoint takes, which is measured anew for each section.
pub fn gist(note: &str) -> &str {
    note.split(", at about ").next().unwrap_or(note)
}

impl Listener for Terminal {
    fn receive(&mut self, notice: &Notice) {
        if !matches!(notice, Notice::Doubt { .. }) {
            self.show_doubts();
        }
        match notice {
            Notice::CampaignStarted { campaign, seed, shard, logs } => {
                let shard = shard.as_ref().map(|shard| format!(", shard {shard}")).unwrap_or_default();
                self.line(format_args!("campaign {campaign:.SHORT_ID$}{shard}, seed {seed}, in {logs}"));
            }
            Notice::SectionReady { section, engine, why_engine, jobs, why_jobs, baseline_seconds, judged, notes } => {
                let setup = format!(
                    "{engine} engine ({why_engine}), a run takes {baseline_seconds:.3} s, {jobs} at a time ({why_jobs})"
                );
                self.show_section(section, setup, [&[format!("judged: {judged}")], *notes].concat());
            }
            Notice::SweepListed { section, runs, shard_runs, instructions, model, fault_count } => {
                let faults = if *fault_count == 1 { "fault" } else { "pair of faults" };
                let share = shard_runs.map(|runs| format!("; this shard makes {runs}")).unwrap_or_default();
                let runs = text::counted(*runs as usize, "run");
                let instructions = text::counted(*instructions as usize, "executed instruction");
                self.line(printable(&format!(
                    "{section}: {runs}, one for each {faults} ({model}) in {instructions}{share}"
                )));
            }
            Notice::Doubt { section, text, .. } => self.doubts.push((section.to_string(), text.to_string())),
            Notice::SectionFinished { section, text, .. } => self.line(printable(&format!("{section}: {text}"))),
            Notice::Progress(count) if self.shows_progress => self.show(count),
            Notice::Stopped { recorded, planned } => self.line(format_args!(
                "stopped with {recorded} of {planned} runs on record; the same command with --resume continues it"
            )),
            Notice::Info { text } => self.line(text),
            Notice::Note { text } => self.line(format_args!("note: {}", printable(text))),
            Notice::Warning { text } => self.line(format_args!("warning: {}", printable(text))),
            Notice::Interrupted { .. } => self.line("carolfi: interrupted"),
            Notice::Error { text, .. } => self.line(format_args!("carolfi: error: {text}")),
            // Standard output has the results.
            Notice::Progress(_) | Notice::Finished { .. } => {}
        }
    }
}
