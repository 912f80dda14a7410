//! What the command line asks of a campaign.

use std::path::PathBuf;

use crate::{config::Settings, sampling::GroupBy, store::record::Shard};

#[derive(Clone)]
pub struct Request {
    /// Empty for a resume that takes them from the stored campaign.
    pub sections: Vec<Settings>,
    /// The file that they were read from.
    pub conf: Option<PathBuf>,
    /// For each section, over all shards. A resumed campaign knows its own.
    pub iterations: Option<u64>,
    /// The margin, in percent, at which a section stops before it has had them all.
    pub stop_margin: Option<f64>,
    /// `iterations`, if that comes from `--margin`. A balanced campaign gives each group so many.
    pub runs_for_margin: Option<u64>,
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
