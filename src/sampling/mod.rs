//! What each trial is to do, for both engines: its moments, its redraws, and how trials share a leader. It runs nothing.

mod later_faults;
mod moment;
mod open_trial;
mod random;
mod scatter;
mod schedule;
mod several;
mod specification;
mod stops;
mod sweep;

pub use self::{
    later_faults::LaterFaults,
    moment::Moment,
    open_trial::{Answer, OpenTrial},
    random::random,
    scatter::scatter,
    schedule::Schedule,
    several::{Sight, several},
    specification::{Draw, PlannedFault, Specification},
    stops::{Leaders, PlannedStop, stops_of_a_leader},
    sweep::Sweep,
};
