//! `carolfi run`

use anyhow::Result;
use clap::ArgGroup;

use super::{
    closing::conclude,
    options::{Options, Size, Storage, Subject},
    progress::Progress,
    status::Done,
};
use crate::{
    campaign::{self, Request},
    store::record::Shard,
    sys::interrupt,
};

/// Inject faults into a program, one a run, and record what each causes
#[derive(clap::Args)]
#[command(override_usage = USAGE)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("length").args(["iter", "margin", "resume"]).multiple(true).required(true))]
#[command(mut_group("Subject", |subject| subject.required(false)))]
#[command(group = ArgGroup::new("what").args(["conf", "program", "resume"]).multiple(true).required(true))]
#[command(mut_args(|key| if ["set", "engine", "detect_file"].contains(&key.get_id().as_str()) { key.requires("Subject") } else { key }))]
pub struct Args {
    #[command(flatten)]
    subject: Option<Subject>,
    #[command(flatten)]
    size: Size,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    _progress: Progress,
    /// Continue the matching campaign in the logs folder, or the latest if no program is named; a larger -i extends it
    #[arg(long)]
    resume: bool,
    /// With --resume: the campaign's id, or a unique start of it
    #[arg(long, value_name = "ID", requires = "resume", value_parser = start_of_id)]
    id: Option<String>,
    /// Run only part K of N; give every part the same --seed
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// The id that `submit` gives all of its tasks
    #[arg(long, hide = true)]
    campaign: Option<uuid::Uuid>,
    /// Refuse a program that reads standard input, since that of `submit` is lost
    #[arg(long, hide = true)]
    lacks_input: bool,
}

const USAGE: &str = "\
carolfi run [OPTIONS] -i <N> -c <FILE>
       carolfi run [OPTIONS] -i <N> -- <PROGRAM> [ARGUMENT]...
       carolfi run [OPTIONS] --resume";

const EXAMPLES: &str = "\
Examples:
  carolfi run -i 400 -- ./solver input.dat
  carolfi run --margin 5 --set faultSite=register -- sort < words.txt
  carolfi run -c solver.conf -i 10000 --resume";

fn start_of_id(text: &str) -> Result<String, &'static str> {
    let id = text.trim().to_ascii_lowercase();
    let is_id = !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    is_id.then_some(id).ok_or("a campaign's id has hex digits, and begins the ids that `carolfi runs` lists")
}

impl Args {
    pub fn execute(self) -> Result<Done> {
        let request = Request {
            sections: self.subject.as_ref().map_or(Ok(vec![]), |subject| subject.sections(&self.options))?,
            conf: self.subject.and_then(|subject| subject.conf),
            iterations: self.size.iterations(),
            seed: self.storage.seed,
            jobs: self.options.jobs,
            logs: self.storage.logs()?,
            shard: self.shard.unwrap_or_default(),
            resume: self.resume,
            resumed_id: self.id,
            campaign: self.campaign.map(|id| id.to_string()),
            lacks_input: self.lacks_input,
        };
        interrupt::catch()?;
        conclude(&campaign::run(&request)?)
    }
}
