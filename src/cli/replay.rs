//! `carolfi replay`

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;

use super::{progress::Progress, status::Done};
use crate::{
    campaign::replay::{Manner, Replay, Step, in_words},
    fault::{Fault, Model},
    replay::Arrival,
    store::read,
    sys::interrupt,
    text,
    trial::Finding,
};

/// Repeat one run of a campaign, or open it in GDB
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The run's id, as `carolfi runs` lists it, or a unique start of one
    run: String,
    /// The campaign's logs folder
    #[arg(long, value_name = "DIR", default_value = "logs")]
    logs: PathBuf,
    /// Hand the program to GDB, stopped just after the fault
    #[arg(long, conflicts_with = "progress")]
    gdb: bool,
    #[command(flatten)]
    _progress: Progress,
    /// Stop at the same point, but corrupt nothing
    #[arg(long)]
    no_fault: bool,
    /// Let the run use and change the real sharedFiles, as the campaign's did
    #[arg(long)]
    share_files: bool,
}

const EXAMPLES: &str = "\
Examples:
  carolfi replay 3fa85f64-1-17
  carolfi replay 3fa85f64-1-17 --gdb

The exit status is 0 if the point, the outcome and an SDC's output were all reproduced, and 1 if not.";

impl Args {
    pub fn execute(self) -> Result<Done> {
        let found = read::find(&self.logs, &self.run)?;
        interrupt::catch()?;
        let replay = Replay::open(
            &found,
            Manner { with_fault: !self.no_fault, in_gdb: self.gdb, shares_files: self.share_files },
        )?;
        let record = &found.record;
        let recorded = Vec::from_iter(record.injections().into_iter().map(|injection| injection.fault));
        let model = record.model.name();
        let site = record.site.name();
        let time = record.time.unwrap_or(0.0);
        line("run", &format!("{} of [{}]: model {model}, site {site}, after {time:.6} s", record.id, record.section))?;

        let mut is_reproduced = false;
        let mut differences = vec![];
        replay.run(&mut |step| match step {
            Step::Differs(difference) => {
                differences.push(difference.to_owned());
                line("warning", difference)
            }
            Step::Lost => {
                recorded.iter().try_for_each(|fault| line("recorded", &change(fault, record.model)))?;
                line("point", "not found: no stop near the recorded one offers the same fault")
            }
            Step::Arrived(arrivals) => {
                is_reproduced = arrivals.iter().all(|arrival| arrival.is_exact);
                arrivals
                    .iter()
                    .zip(&recorded)
                    .try_for_each(|(arrival, then)| self.show_arrival(arrival, then, record.model))
            }
            Step::Ended(finding, likeness) => {
                is_reproduced &= likeness.is_same;
                show_outcome(finding, &likeness.account)
            }
        })?;
        if is_reproduced {
            return Ok(Done::Clean);
        }
        differences.iter().try_for_each(|difference| line("cause", &format!("perhaps that {difference}")))?;
        Ok(Done::Found)
    }

    fn show_arrival(
        &self,
        Arrival { is_exact, account, fault }: &Arrival,
        recorded: &Fault,
        model: Model,
    ) -> Result<()> {
        line("point", &format!("{}: {account}", if *is_exact { "exact" } else { "approximate" }))?;
        lines("", &fault.backtrace)?;
        line(if self.no_fault { "spared" } else { "fault" }, &change(fault, model))?;
        let is_other_rank = recorded.rank.is_some() && fault.rank != recorded.rank;
        if is_other_rank || (&fault.expression, &fault.before) != (&recorded.expression, &recorded.before) {
            line("recorded", &change(recorded, model))?;
        }
        Ok(())
    }
}

fn show_outcome(finding: &Finding, likeness: &str) -> Result<()> {
    let verdict = &finding.verdict;
    let outcome = in_words(verdict.outcome, verdict.signal.as_deref(), verdict.exit_code);
    let success = if verdict.is_success { " and a success" } else { "" };
    let critical = if verdict.is_critical { " (critical)" } else { "" };
    line("outcome", &format!("{outcome}{critical}{success}, {likeness}"))?;
    lines("", verdict.reason.as_slice())?;
    if let Some(crash) = &verdict.crash {
        line("", &format!("{:.6} s after the fault, in:", crash.seconds_after_fault))?;
        lines("", &crash.backtrace)?;
    }
    if let Some(severity) = &verdict.severity {
        line("differs", &format!("first at {}", severity.first))?;
    }
    Ok(())
}

/// Such as `grid[3].x (double, at 0x4040) in step, declared at heat.c:9: 1.5 -> 3`.
fn change(fault: &Fault, model: Model) -> String {
    let instruction = fault.instruction.as_ref().zip(fault.instruction_at.as_ref());
    let instruction = instruction.map(|(text, place)| format!("`{text}` at {place}"));
    let is_of_code = fault.variable.is_none() && fault.register.is_none() && instruction.is_some();
    let mut names = [&fault.expression, &fault.register, &fault.address].into_iter().flatten().filter(|_| !is_of_code);
    let mut text = names.next().or(instruction.as_ref()).cloned().unwrap_or_default();
    let mut details = Vec::from_iter(fault.value_type.clone());
    let member = fault.member.as_ref().filter(|_| fault.member != fault.variable);
    details.extend(member.map(|member| format!("part of {member}")));
    details.extend(names.map(|place| format!("at {place}")));
    if !details.is_empty() {
        text += &format!(" ({})", details.join(", "));
    }
    text.extend(fault.function.as_ref().map(|function| format!(" in {function}")));
    text.extend(fault.rank.map(|rank| format!(" of rank {rank}")));
    text.extend(fault.file.as_ref().zip(fault.line).map(|(file, line)| format!(", declared at {file}:{line}")));
    let [before, after] = [&fault.before, &fault.after].map(|bytes| value(bytes, fault.value_type.as_deref()));
    text.extend(instruction.filter(|_| !is_of_code).map(|instruction| format!(", by {instruction}")));
    match (model, fault.stuck_bit) {
        (Model::Skip(_), _) => format!("{text}: skipped"),
        (Model::Branch, _) => format!("{text}: goes the other way"),
        (Model::Stuck(value), Some(bit)) => {
            format!("{text}: {before} -> {after}, bit {bit} held at {}", u8::from(value))
        }
        _ => format!("{text}: {before} -> {after}"),
    }
}

/// The bytes in memory order, and what they mean where the type's name tells.
fn value(digits: &str, type_name: Option<&str>) -> String {
    let bytes = hex::decode(digits).unwrap_or_default();
    let meaning = match (type_name.unwrap_or("").trim_start_matches("const "), bytes.first_chunk(), bytes.first_chunk())
    {
        ("double" | "f64" | "real(kind=8)", _, Some(bytes)) => format!("{:?}", f64::from_le_bytes(*bytes)),
        ("float" | "f32" | "real(kind=4)", Some(bytes), None) => format!("{:?}", f32::from_le_bytes(*bytes)),
        ("long" | "long int" | "i64" | "integer(kind=8)", _, Some(bytes)) => i64::from_le_bytes(*bytes).to_string(),
        ("int" | "i32" | "integer(kind=4)", Some(bytes), None) => i32::from_le_bytes(*bytes).to_string(),
        _ => return format!("[{digits}]"),
    };
    format!("{meaning} [{digits}]")
}

fn line(label: &str, text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", text::labelled(label, 9, text))?)
}

fn lines(label: &str, texts: &[String]) -> Result<()> {
    texts.iter().try_for_each(|text| line(label, text))
}
