//! Where runs are read from.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Result;

use crate::{
    config::Output,
    store::{
        layout::Part,
        record::{Header, Section},
    },
};

/// One shard of one campaign, and where it was found.
pub struct Source {
    pub logs: PathBuf,
    pub part: Part,
    pub header: Header,
    /// The names of the sections that were asked for, if not all were.
    pub(super) only: Option<HashSet<String>>,
}

impl Source {
    pub(super) fn all(logs: &Path) -> Result<Vec<Self>> {
        Self::of_parts(logs, Part::all(logs)?)
    }

    pub(super) fn of_parts(logs: &Path, parts: Vec<Part>) -> Result<Vec<Self>> {
        let source =
            |part: Part| Ok(Self { header: Header::read(&part.header())?, logs: logs.into(), part, only: None });
        parts.into_iter().map(source).collect()
    }

    pub fn sections(&self) -> impl Iterator<Item = &Section> {
        let wanted =
            |section: &&Section| self.only.as_ref().is_none_or(|only| only.contains(&section.settings.section));
        self.header.sections.iter().filter(wanted)
    }

    /// Where the copy of each gold of one of its sections should be.
    pub fn golds(&self, section: &Section) -> BTreeMap<Output, PathBuf> {
        section.golds.iter().map(|gold| (gold.output.clone(), self.part.gold(&gold.sha256))).collect()
    }

    pub(super) fn is_copy_of(&self, other: &Self) -> bool {
        (&self.header.campaign, self.header.shard) == (&other.header.campaign, other.header.shard)
    }
}

/// A folder of runs in CAROL-FI's format, or a summary log.
pub(super) struct Location {
    pub(super) path: PathBuf,
    /// The campaigns and sections that were asked for, if not all were.
    pub(super) only: Option<Rc<HashSet<(String, String)>>>,
}

impl Location {
    pub(super) fn keeps(&self, campaign: &str, section: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(&(campaign.into(), section.into())))
    }
}
