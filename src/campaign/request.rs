//! What the command line asks of a campaign.

use std::path::PathBuf;

use crate::{config::Settings, sampling::GroupBy, stats, store::record::Shard};

#[derive(Clone)]
pub struct Request {
    /// Empty for a resume that takes them from the stored campaign.
    pub sections: Vec<Settings>,
    /// The file that they were read from.
    pub conf: Option<PathBuf>,
    /// A resumed campaign knows its own.
    pub length: Option<Length>,
    pub balance: Option<GroupBy>,
    pub is_sweep: bool,
    pub seed: Option<u64>,
    pub jobs: Option<usize>,
    /// Absolute, and not ending in `..`.
    pub logs: PathBuf,
    pub shard: Shard,
    pub resume: bool,
    /// The start of the id of the campaign to resume, in lower case.
    pub resumed_id: Option<String>,
    /// The id that `submit` chose for all of its tasks.
    pub campaign: Option<String>,
    /// `submit` had a standard input, which no task gets.
    pub lacks_input: bool,
}

/// Of each section, over all shards. Margins are in percent.
#[derive(Clone, Copy)]
pub enum Length {
    Runs(u64),
    Margin(f64),
    /// It stops as soon as it has the margin.
    UntilMargin(f64),
}

impl Length {
    /// At most.
    pub fn runs(self) -> u64 {
        match self {
            Self::Runs(runs) => runs,
            Self::Margin(percent) | Self::UntilMargin(percent) => stats::runs_for_margin(percent),
        }
    }

    /// A balanced campaign gives each group so many.
    pub fn runs_for_margin(self) -> Option<u64> {
        (!matches!(self, Self::Runs(_))).then(|| self.runs())
    }

    pub fn stop_margin(self) -> Option<f64> {
        if let Self::UntilMargin(percent) = self { Some(percent) } else { None }
    }
}
