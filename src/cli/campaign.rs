//! The arguments that `run` and `sweep` share.

use anyhow::Result;
use clap::ArgGroup;

use super::{
    options::{Options, Storage, Subject},
    progress::Progress,
};
use crate::{campaign::Request, store::record::Shard};

#[derive(clap::Args)]
#[command(mut_group("Subject", |subject| subject.required(false)))]
#[command(group = ArgGroup::new("what").args(["conf", "program", "resume"]).multiple(true).required(true))]
#[command(mut_args(|key| if ["set", "engine", "detect_file"].contains(&key.get_id().as_str()) { key.requires("Subject") } else { key }))]
pub struct Campaign {
    #[command(flatten)]
    subject: Option<Subject>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    _progress: Progress,
    /// Continue the matching campaign in the logs folder, or the latest if no program is named
    #[arg(long)]
    resume: bool,
    /// With --resume: the campaign's id, or a unique start of it
    #[arg(long, value_name = "ID", requires = "resume", value_parser = start_of_id)]
    id: Option<String>,
    /// Run only part K of N; give every part the same --seed
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
}

fn start_of_id(text: &str) -> Result<String, &'static str> {
    let id = text.trim().to_ascii_lowercase();
    let is_id = !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    is_id.then_some(id).ok_or("a campaign's id has hex digits, and begins the ids that `carolfi runs` lists")
}

impl Campaign {
    pub fn request(self, is_sweep: bool) -> Result<Request> {
        Ok(Request {
            sections: self.subject.as_ref().map_or(Ok(vec![]), |subject| subject.sections(&self.options, is_sweep))?,
            conf: self.subject.and_then(|subject| subject.conf),
            length: None,
            balance: None,
            is_sweep,
            seed: self.storage.seed,
            jobs: self.options.jobs,
            logs: self.storage.logs()?,
            shard: self.shard.unwrap_or_default(),
            resume: self.resume,
            resumed_id: self.id,
            campaign: None,
            lacks_input: false,
        })
    }
}
