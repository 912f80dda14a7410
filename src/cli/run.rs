//! `carolfi run`

use anyhow::Result;
use clap::ArgGroup;

use super::{
    campaign::Campaign,
    closing::conclude,
    options::{Balancing, Size},
    status::Done,
};
use crate::{
    campaign::{self, Request},
    sys::interrupt,
};

/// Inject faults into a program, at random moments, and record what they cause
#[derive(clap::Args)]
#[command(override_usage = USAGE)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("length").args(["iter", "margin", "resume"]).multiple(true).required(true))]
#[command(mut_arg("resume", |resume| resume.help(RESUME)))]
pub struct Args {
    #[command(flatten)]
    size: Size,
    /// With --margin: stop as soon as every outcome's rate has that margin, which rates far from 50% soon do
    #[arg(long, requires = "margin", conflicts_with = "iter")]
    stop_early: bool,
    #[command(flatten)]
    balancing: Balancing,
    #[command(flatten)]
    shared: Campaign,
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
  carolfi run -c solver.conf --margin 1 --stop-early
  carolfi run --margin 10 --balance variable -- ./solver input.dat
  carolfi run -c solver.conf -i 10000 --resume";

const RESUME: &str =
    "Continue the matching campaign in the logs folder, or the latest if no program is named; a larger -i extends it";

impl Args {
    pub fn execute(self) -> Result<Done> {
        let request = Request {
            length: self.size.length(self.stop_early),
            balance: self.balancing.balance,
            campaign: self.campaign.map(|id| id.to_string()),
            lacks_input: self.lacks_input,
            ..self.shared.request(false)?
        };
        interrupt::catch()?;
        conclude(&campaign::run(&request)?)
    }
}
