//! The breakpoints of one run, by GDB's numbers.

use anyhow::Result;

use crate::mi::{Lost, Session, quote};

/// What a breakpoint is for.
#[derive(Debug, Clone, PartialEq)]
pub enum Purpose {
    /// `injectAt`
    Place,
    /// It ends the run, in this function.
    Detection(String),
    /// It counts as a goal.
    Pause,
    /// It only gives a last look at a process.
    Exit,
}

#[derive(Default)]
pub struct Breakpoints(Vec<(u64, Purpose)>);

/// `location` is as `-break-insert` takes it.
pub fn insert(mi: &mut Session, location: &str) -> Result<u64> {
    let reply = mi.call(&format!("-break-insert -f {location}"))?;
    let number = reply.fields.get("bkpt").and_then(|breakpoint| breakpoint.number("number"));
    Ok(number.ok_or_else(|| Lost("GDB set a breakpoint without a number".to_owned()))?)
}

impl Breakpoints {
    pub fn add(&mut self, mi: &mut Session, location: &str, purpose: Purpose) -> Result<()> {
        insert(mi, location).map(|number| self.0.push((number, purpose)))
    }

    pub fn add_in(&mut self, mi: &mut Session, function: &str, purpose: Purpose) -> Result<()> {
        self.add(mi, &format!("--qualified --function {}", quote(function)), purpose)
    }

    pub fn remove(&mut self, mi: &mut Session, is_removed: impl Fn(&Purpose) -> bool) -> Result<()> {
        let mut removed = self.0.extract_if(.., |(_, purpose)| is_removed(purpose));
        removed.try_for_each(|(number, _)| mi.call(&format!("-break-delete {number}")).map(drop))
    }

    pub fn purpose(&self, number: u64) -> Option<&Purpose> {
        self.0.iter().find(|(own, _)| *own == number).map(|(_, purpose)| purpose)
    }

    fn place(&self) -> Option<u64> {
        self.0.iter().find(|(_, purpose)| *purpose == Purpose::Place).map(|(number, _)| *number)
    }

    /// Lets the program pass `injectAt` so often without a stop; with `None`, for good.
    pub fn skip_hits(&self, mi: &mut Session, hits: Option<u64>) -> Result<()> {
        let Some(place) = self.place() else { return Ok(()) };
        let command = match hits {
            Some(hits) => format!("-break-after {place} {}", hits.min(i32::MAX as u64)),
            None => format!("-break-disable {place}"),
        };
        mi.call(&command).map(drop)
    }

    /// Of `injectAt`.
    pub fn count_hits(&self, mi: &mut Session) -> Result<u64> {
        let table = mi.call("-break-list")?.fields;
        let mut breakpoints = table.get("BreakpointTable").into_iter().flat_map(|table| table.list("body"));
        let place = breakpoints.find(|breakpoint| breakpoint.number("number") == self.place());
        Ok(place.and_then(|breakpoint| breakpoint.number("times")).unwrap_or(0))
    }
}
