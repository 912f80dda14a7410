//! What each trial is to do, for both engines: its moments, its redraws, and how trials share a leader. It runs nothing.

mod moment;
mod open_trial;
mod random;
mod schedule;
mod specification;
mod stops;

pub use self::{
    moment::Moment,
    open_trial::{Answer, OpenTrial},
    random::random,
    schedule::Schedule,
    specification::{Draw, Specification},
    stops::{PlannedStop, plan_stops, split_among_leaders},
};
