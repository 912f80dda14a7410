//! What a section's runs are judged and timed against.

use std::sync::Arc;

use crate::{
    campaign::{pins::Pins, surroundings::Surroundings},
    config::Settings,
    engine::Plan,
    judge::Judge,
    measurement::Measurement,
    sampling::Schedule,
};

pub struct Reference {
    pub baseline: Measurement,
    pub schedule: Schedule,
    pub judge: Arc<Judge>,
    /// Every file that the baseline read.
    pub pins: Pins,
    pub surroundings: Surroundings,
    pub checkpoints_failed: bool,
}

impl Reference {
    pub fn plan<'a>(&'a self, seed: u64, settings: &'a Settings, injections: u64) -> Plan<'a> {
        let Self { baseline, schedule, judge, checkpoints_failed, .. } = self;
        let section = &settings.section;
        let checkpoints_failed = *checkpoints_failed;
        Plan { seed, section, baseline, schedule, judge, injections, checkpoints_failed }
    }
}
