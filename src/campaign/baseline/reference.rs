//! What a section's runs are judged and timed against.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{
    campaign::{pins::Pins, surroundings::Surroundings},
    config::Settings,
    engine::Plan,
    judge::Judge,
    measurement::Measurement,
    sampling::Schedule,
    trial::Distrusted,
};

pub struct Reference {
    pub baseline: Measurement,
    pub schedule: Schedule,
    pub judge: Arc<Judge>,
    /// Every file that the baseline read.
    pub pins: Pins,
    pub surroundings: Surroundings,
    pub(super) jobs: usize,
    pub(super) distrusted: Mutex<Distrusted>,
}

impl Reference {
    pub fn plan<'a>(&'a self, seed: u64, settings: &'a Settings, injections: u64) -> Plan<'a> {
        let Self { baseline, schedule, judge, .. } = self;
        let section = &settings.section;
        Plan { seed, section, baseline, schedule, judge, injections, jobs: self.jobs, distrusted: *self.distrusted() }
    }

    pub(super) fn distrusted(&self) -> MutexGuard<'_, Distrusted> {
        self.distrusted.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
