//! One run, as readers get it.

use std::collections::BTreeMap;

use anyhow::Result;

use super::source::Source;
use crate::{
    config::OutputFormat,
    fault::{Model, Site},
    outcome::Outcome,
    store::record::{Record, Section},
};

/// Whether a run on record goes into the rates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Counted,
    /// It lies beyond the fair sample of an unfinished campaign, or is of a sweep that is not whole.
    Unconfirmed,
    /// An earlier campaign with the same seed has made the same draws, or an earlier sweep the same fault.
    Repeated,
}

/// A run with what is known of its campaign.
pub struct Run<'a> {
    /// Without its `point`, which only [`find`](super::find) gives.
    pub record: Record,
    /// `None` for a run in CAROL-FI's format, which lacks much of a record: its `iteration` and `draws` are 0.
    pub setup: Option<(&'a Source, &'a Section)>,
    /// Unlike the record's, these two may be unknown.
    pub model: Option<Model>,
    pub site: Option<Site>,
    /// The seconds between which its fault was to fall.
    pub window: Option<(f64, f64)>,
    pub standing: Standing,
    pub is_swept: bool,
    /// An index into [`Survey::experiments`](super::Survey::experiments).
    pub experiment: usize,
}

impl<'a> Run<'a> {
    pub fn counts(&self) -> bool {
        self.standing == Standing::Counted
    }

    /// Otherwise it cannot be an SDC, whatever it wrote.
    pub fn had_output_judged(&self) -> bool {
        self.setup.is_none_or(|(_, section)| section.settings.comparison.format != OutputFormat::None)
    }

    /// The executable that took the fault. Where the record does not say, the only one that could have.
    pub fn program(&self) -> Option<String> {
        self.record.program.clone().or_else(|| {
            let names = self.setup?.1.programs.keys().filter_map(|path| path.file_name()?.to_str());
            let mut executables = names.filter(|name| !name.ends_with(".so") && !name.contains(".so."));
            executables.next().filter(|_| executables.next().is_none()).map(str::to_owned)
        })
    }

    pub fn tags(&self) -> Option<&'a BTreeMap<String, String>> {
        self.setup.map(|(_, section)| &section.settings.tags)
    }

    pub(super) fn recorded(record: Record, source: &'a Source, section: &'a Section, standing: Standing) -> Self {
        let model = Some(record.model);
        let site = Some(record.site);
        let window = Some((section.window_start, record.window_end.unwrap_or(section.window_end)));
        Self { record, setup: Some((source, section)), model, site, window, standing, is_swept: false, experiment: 0 }
    }

    /// A run in CAROL-FI's format, of which nothing more is known yet.
    pub(super) fn old_style(campaign: &str, section: &str, outcome: Outcome) -> Self {
        let record = Record::blank(campaign, section, outcome);
        let standing = Standing::Counted;
        Self { record, setup: None, model: None, site: None, window: None, standing, is_swept: false, experiment: 0 }
    }
}

pub(super) type Visit<'v, 'a> = &'v mut dyn FnMut(Run<'a>) -> Result<()>;
