//! The runs that a campaign has stored, and taking back those that a failed control puts in doubt.

use std::collections::HashSet;

use anyhow::{Error, Result};

use super::{errors::InvalidRuns, tally::Tally};
use crate::{
    notice,
    store::{record::Header, write::Writer},
};

/// What a section has on record.
#[derive(Default)]
pub struct OnRecord {
    pub tally: Tally,
    /// The iterations from before a resume.
    pub earlier: HashSet<u64>,
}

impl OnRecord {
    /// One for each section. It brings the stored files in step, so no run may be under way.
    pub fn from_records(writer: &Writer) -> Result<Vec<Self>> {
        let mut recorded: Vec<_> = writer.header.sections.iter().map(|_| Self::default()).collect();
        writer.repair(&mut |section, record| {
            recorded[section].tally.add(record);
            recorded[section].earlier.insert(record.iteration);
        })?;
        Ok(recorded)
    }
}

/// How many runs of all sections are on record, and how many are planned.
pub fn share_of_plan(header: &Header, recorded: &[OnRecord]) -> (u64, u64) {
    let runs = recorded.iter().map(|on_record| on_record.tally.runs()).sum();
    (runs, header.sections.iter().map(|stored| header.planned(stored)).fold(0, u64::saturating_add))
}

/// If the error is [`InvalidRuns`], takes them off the record, and gives what is left on it.
pub fn set_aside_invalid(error: &Error, writer: &Writer, section: usize) -> Result<Option<Vec<OnRecord>>> {
    error.downcast_ref().map(|InvalidRuns { what, .. }| set_aside(what, writer, section)).transpose()
}

/// The same for the runs since the last good control, whatever was wrong with this one.
pub fn set_aside(what: &str, writer: &Writer, section: usize) -> Result<Vec<OnRecord>> {
    writer.update_section(section, |stored| stored.failed_control = Some(what.to_owned()))?;
    notice::info("the runs that this may have affected are set aside, and do not count");
    OnRecord::from_records(writer)
}
