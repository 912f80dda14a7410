//! `carolfi sweep`

use anyhow::Result;

use super::{campaign::Campaign, closing::conclude, status::Done};
use crate::{campaign, sys::interrupt};

/// Try every fault at every executed instruction of some functions, once each
#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
#[command(mut_arg("seed", |seed| seed.help("Picks the runs that are checked twice [default: 0]")))]
#[command(mut_arg("shard", |shard| shard.help("Run only part K of N")))]
pub struct Args {
    #[command(flatten)]
    shared: Campaign,
}

const USAGE: &str = "\
carolfi sweep [OPTIONS] -c <FILE>
       carolfi sweep [OPTIONS] -- <PROGRAM> [ARGUMENT]...
       carolfi sweep [OPTIONS] --resume";

const EXAMPLES: &str = "\
faultSite is instruction by default, and with neither that nor faultModel, each is skipped.
The exit status is 1 if a run is a success.

Examples:
  carolfi sweep --set onlyFunctions=check_pin --set successPattern=granted -- ./pin 0000
  carolfi sweep -c pin.conf --set faultCount=2
  carolfi sweep -c pin.conf --set faultModel=skip,branch,single --shard 1/4";

impl Args {
    pub fn execute(self) -> Result<Done> {
        let request = self.shared.request(true)?;
        interrupt::catch()?;
        conclude(&campaign::run(&request)?)
    }
}
