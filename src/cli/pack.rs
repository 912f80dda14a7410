//! `carolfi pack`

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use indicatif::HumanBytes;

use super::status::{Done, print_result};
use crate::{
    notice,
    pack::{self, Kind, Members, Request},
    store::readers::Readers,
    sys::interrupt,
    text,
};

/// Put the records, the programs and their inputs into one archive, for someone else to replay
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Logs folders, single sections as LOGS/SECTION, or single experiments as LOGS@ID
    #[arg(value_name = "LOGS", default_value = "logs")]
    logs: Vec<PathBuf>,
    /// The archive to write, such as study.tar.gz
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Pack this file or folder too, such as the sources; may be repeated
    #[arg(long, value_name = "PATH")]
    add: Vec<PathBuf>,
    /// Leave this input, or those in this folder, out; may be repeated
    #[arg(long, value_name = "PATH")]
    without: Vec<PathBuf>,
    /// Replace the archive if it exists
    #[arg(long)]
    force: bool,
}

const EXAMPLES: &str = "\
Examples:
  carolfi pack -o study.tar.gz
  carolfi pack logs@3fa85f64 --add src -o study.tar.gz
  mkdir study && tar -xzf study.tar.gz -C study && cd study && carolfi stats";

impl Args {
    pub fn execute(self) -> Result<Done> {
        let Self { logs, output, add, without, force } = self;
        let request = Request { logs, output, overwrites: force, added: add, omitted: without };
        interrupt::catch()?;
        let members = pack::gather(&request)?;
        members.notes.iter().for_each(notice::note);
        let bytes = pack::write(&members, &request)?;
        let readers = match members.readers() {
            Readers::Everyone => "",
            Readers::Group(_) | Readers::Owner => "; not everyone may read it, since the same holds for a file in it",
        };
        print_result(format_args!(
            "{}\n\n{}wrote {} ({}){readers}\nIts records name this machine and the study's absolute paths. Unpack it in an empty folder.\n",
            packed(&members).trim_end(),
            left_out(&members),
            request.output.display(),
            HumanBytes(bytes)
        ))?;
        Ok(Done::Clean)
    }
}

/// Each of the study's files, and a sum for those of the logs.
fn packed(members: &Members) -> String {
    let mut rows = BTreeMap::<(Kind, String), (usize, u64)>::new();
    for (name, member) in &members.all {
        let shown = match member.kind {
            Kind::Folder => continue,
            Kind::Records => "logs/_records".to_owned(),
            Kind::PipedInput => "logs/_records/*/*/stdin-*".to_owned(),
            Kind::Gold => "logs/_records/*/*/gold-*".to_owned(),
            Kind::SavedOutput | Kind::OldLog => "logs".to_owned(),
            _ => match member.source().filter(|source| !source.ends_with(name)) {
                Some(source) => format!("{} (from {})", name.display(), source.display()),
                None => name.display().to_string(),
            },
        };
        let (files, bytes) = rows.entry((member.kind, shown)).or_default();
        (*files, *bytes) = (*files + 1, *bytes + member.bytes());
    }
    let row = |((kind, name), (files, bytes)): ((Kind, String), (usize, u64))| {
        let is_sum = matches!(kind, Kind::PipedInput | Kind::Gold | Kind::Records | Kind::SavedOutput | Kind::OldLog);
        let name = if is_sum { format!("{name} ({})", text::counted(files, "file")) } else { text::printable(&name) };
        vec![name, kind.name().to_owned(), HumanBytes(bytes).to_string()]
    };
    text::table(&["packed", "as", "size"], rows.into_iter().map(row), 2)
}

fn left_out(members: &Members) -> String {
    let row = |(why, path): &(&str, PathBuf)| vec![text::printable(&path.to_string_lossy()), why.to_string()];
    match members.left_out.is_empty() {
        true => String::new(),
        false => text::table(&["left out", "why"], members.left_out.iter().map(row), 2).trim_end().to_owned() + "\n\n",
    }
}
