//! The breakpoints of one run, by GDB's numbers.

use std::collections::BTreeSet;

use anyhow::Result;

use super::thread::Thread;
use crate::mi::{Lost, Session, quote};

const NO_NUMBER: &str = "GDB set a breakpoint without a number";

/// What a breakpoint is for.
#[derive(Debug, Clone, PartialEq)]
pub enum Purpose {
    /// `injectAt`
    Place,
    /// This thread, with this stack pointer, comes back to `injectAt` from a signal's handler.
    Return(Thread, i64),
    /// A sweep's code may be entered at this address.
    Entry(u64),
    /// It ends the run, in this function.
    Detection(String),
    /// It counts as a goal.
    Pause,
    /// It only gives a last look at a process.
    Exit,
}

#[derive(Default)]
pub struct Breakpoints {
    all: Vec<(u64, Purpose)>,
    /// Of `injectAt`, as `-break-insert` takes it.
    location: String,
    /// Those that are enabled.
    entries: BTreeSet<u64>,
    /// How many of GDB's hits of `injectAt` were returns.
    returns: u64,
    /// Once each hit stops the program: the number of hits, which is then no longer GDB's.
    counted: Option<u64>,
}

/// `location` is as `-break-insert` takes it.
pub fn insert(mi: &mut Session, location: &str) -> Result<u64> {
    let reply = mi.call(&format!("-break-insert -f {location}"))?;
    let number = reply.fields.get("bkpt").and_then(|breakpoint| breakpoint.number("number"));
    Ok(number.ok_or_else(|| Lost(NO_NUMBER.to_owned()))?)
}

impl Breakpoints {
    pub fn add(&mut self, mi: &mut Session, location: &str, purpose: Purpose) -> Result<()> {
        insert(mi, location).map(|number| self.all.push((number, purpose)))
    }

    /// It counts the hits of this process.
    pub fn add_place(&mut self, mi: &mut Session, location: String, process: u64) -> Result<()> {
        self.add(mi, &format!("-c \"$_inferior == {process}\" {location}"), Purpose::Place)?;
        self.location = location;
        Ok(())
    }

    /// The others are only disabled, as they are likely to be wanted again.
    pub fn set_entries(&mut self, mi: &mut Session, wanted: &BTreeSet<u64>) -> Result<()> {
        let enabled = std::mem::replace(&mut self.entries, wanted.clone());
        let mut missing = wanted - &enabled;
        self.for_each(
            mi,
            "disable",
            |it| matches!(it, Purpose::Entry(at) if enabled.contains(at) && !wanted.contains(at)),
        )?;
        self.for_each(mi, "enable", |it| matches!(it, Purpose::Entry(at) if missing.remove(at)))?;
        missing.into_iter().try_for_each(|at| self.add(mi, &format!("*{at:#x}"), Purpose::Entry(at)))
    }

    /// Of those that count or end a run. Only for a run that still counts its hits, or has none.
    pub fn set_enabled(&mut self, mi: &mut Session, is_enabled: bool) -> Result<()> {
        self.for_each(mi, if is_enabled { "enable" } else { "disable" }, |it| !matches!(it, Purpose::Entry(_)))
    }

    fn for_each(&self, mi: &mut Session, verb: &str, mut is_meant: impl FnMut(&Purpose) -> bool) -> Result<()> {
        let meant = self.all.iter().filter(|(_, purpose)| is_meant(purpose));
        let numbers = Vec::from_iter(meant.map(|(number, _)| number.to_string())).join(" ");
        if numbers.is_empty() { Ok(()) } else { mi.call(&format!("-break-{verb} {numbers}")).map(drop) }
    }

    pub fn add_in(&mut self, mi: &mut Session, function: &str, purpose: Purpose) -> Result<()> {
        let lacks_option = |error: &anyhow::Error| error.to_string().contains("Unknown option");
        let number = match insert(mi, &format!("--qualified --function {}", quote(function))) {
            // Before GDB 11, only the console has it.
            Err(error) if lacks_option(&error) => {
                mi.call("-gdb-set breakpoint pending on")?;
                let line = quote(&format!("break -qualified -function {function}"));
                mi.call(&format!("-interpreter-exec console {line}"))?;
                let number = mi.call("-data-evaluate-expression --language c $bpnum")?.fields.number("value");
                number.ok_or_else(|| Lost(NO_NUMBER.to_owned()))?
            }
            inserted => inserted?,
        };
        self.all.push((number, purpose));
        Ok(())
    }

    pub fn remove(&mut self, mi: &mut Session, is_removed: impl Fn(&Purpose) -> bool) -> Result<()> {
        self.for_each(mi, "delete", &is_removed)?;
        self.all.retain(|(_, purpose)| !is_removed(purpose));
        Ok(())
    }

    pub fn purpose(&self, number: u64) -> Option<&Purpose> {
        self.all.iter().find(|(own, _)| *own == number).map(|(_, purpose)| purpose)
    }

    fn place(&self) -> Option<u64> {
        self.all.iter().find(|(_, purpose)| *purpose == Purpose::Place).map(|(number, _)| *number)
    }

    /// Lets the program pass `injectAt` so often without a stop; with `None`, for good.
    pub fn skip_hits(&mut self, mi: &mut Session, hits: Option<u64>) -> Result<()> {
        let Some(place) = self.place() else { return Ok(()) };
        match hits.map(|hits| if self.counted.is_some() { 0 } else { hits }) {
            Some(hits) => mi.call(&format!("-break-after {place} {}", hits.min(i32::MAX as u64))).map(drop),
            None => {
                self.remove(mi, |purpose| matches!(purpose, Purpose::Return(..)))?;
                mi.call(&format!("-break-disable {place}")).map(drop)
            }
        }
    }

    /// For a thread that is about to run a handler. If its signal came while GDB held it at `injectAt`, GDB will
    /// count the handler's return as another hit.
    pub fn expect_return(&mut self, mi: &mut Session, thread: Thread) -> Result<()> {
        let Some(place) = self.place() else { return Ok(()) };
        let Some((pc, sp)) = thread.register(mi, "pc")?.zip(thread.register(mi, "sp")?) else { return Ok(()) };
        // Before GDB 13, MI's list of a breakpoint's addresses is malformed.
        let listing = mi.console(&format!("info breakpoints {place}"))?.map(|reply| reply.console).unwrap_or_default();
        let addresses = listing.split_whitespace().filter_map(|word| word.strip_prefix("0x"));
        let is_at_place = addresses.filter_map(|hex| u64::from_str_radix(hex, 16).ok()).any(|at| at == pc as u64);
        let purpose = Purpose::Return(thread, sp);
        if !is_at_place || self.all.iter().any(|(_, own)| *own == purpose) {
            return Ok(());
        }
        self.add(mi, &format!("-p {} -c \"$sp == {sp}\" {}", thread.0, self.location), purpose)
    }

    /// From now on, GDB reports each hit of `injectAt`.
    pub fn report_each_hit(&mut self, mi: &mut Session) -> Result<()> {
        let Some(place) = self.place().filter(|_| self.counted.is_none()) else { return Ok(()) };
        self.counted = Some(self.count_hits(mi)?);
        mi.call(&format!("-break-after {place} 0")).map(drop)
    }

    /// At a stop at `injectAt`. Gives the number of hits.
    pub fn note_hit(&mut self, mi: &mut Session) -> Result<u64> {
        let Some(counted) = self.counted else { return self.ask_for_hits(mi) };
        let earlier_returns = self.returns;
        if self.all.iter().any(|(_, purpose)| matches!(purpose, Purpose::Return(..))) {
            self.ask_for_hits(mi)?;
        }
        Ok(*self.counted.insert(counted + u64::from(self.returns == earlier_returns)))
    }

    /// Of `injectAt`.
    pub fn count_hits(&mut self, mi: &mut Session) -> Result<u64> {
        self.counted.map_or_else(|| self.ask_for_hits(mi), Ok)
    }

    fn ask_for_hits(&mut self, mi: &mut Session) -> Result<u64> {
        let table = mi.call("-break-list")?.fields;
        let listed = table.get("BreakpointTable").map(|table| table.list("body")).unwrap_or_default();
        let times = |number: Option<u64>| {
            let breakpoint = listed.iter().find(|breakpoint| number.is_some() && breakpoint.number("number") == number);
            breakpoint.and_then(|breakpoint| breakpoint.number("times")).unwrap_or(0)
        };
        let has_returned =
            |(number, purpose): &&(u64, Purpose)| matches!(purpose, Purpose::Return(..)) && times(Some(*number)) > 0;
        let returned = Vec::from_iter(self.all.iter().filter(has_returned).map(|(_, purpose)| purpose.clone()));
        self.returns += returned.len() as u64;
        self.remove(mi, |purpose| returned.contains(purpose))?;
        Ok(times(self.place()).saturating_sub(self.returns))
    }
}
