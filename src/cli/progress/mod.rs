//! `--progress`: how notices reach standard error. A closed stream is no reason to stop a job.

mod json;
mod terminal;

use std::ffi::OsString;
pub use terminal::gist;

use self::{json::JsonLines, terminal::Terminal};
use crate::notice;

pub const ID: &str = "progress";

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    None,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Progress {
    /// What goes to standard error: text, one JSON object a line, or text without progress
    #[arg(id = ID, long = ID, value_name = "FORMAT", value_enum, ignore_case = true, default_value = "text")]
    pub format: Format,
}

impl Format {
    pub fn install(self) {
        notice::listen(match self {
            Self::Text => Box::new(Terminal::new(true)),
            Self::Json => Box::new(JsonLines::new()),
            Self::None => Box::new(Terminal::new(false)),
        });
    }
}

/// For a command line that cannot be parsed.
pub fn asks_for_json(words: &[OsString]) -> bool {
    let own: Vec<_> = words.iter().take_while(|word| *word != "--").collect();
    own.iter().any(|word| word.eq_ignore_ascii_case("--progress=json"))
        || own.windows(2).any(|pair| pair[0] == "--progress" && pair[1].eq_ignore_ascii_case("json"))
}
