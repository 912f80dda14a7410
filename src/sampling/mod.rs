//! What each trial is to do, for both engines: its moments, its redraws, and how trials share a leader. It runs nothing.

mod balance;
mod balanced;
mod gate;
mod later_faults;
mod moment;
mod open_trial;
mod pilot;
mod random;
mod scatter;
mod schedule;
mod several;
#[cfg(test)]
mod simulation;
mod specification;
mod stops;
mod sweep;

pub use self::{
    balance::{Balance, Group, GroupBy, Sighted},
    balanced::balanced,
    gate::Gate,
    later_faults::LaterFaults,
    moment::Moment,
    open_trial::{Answer, Miss, MissLog, OpenTrial},
    pilot::{Budget, pilot},
    random::random,
    scatter::scatter,
    schedule::Schedule,
    several::{Sight, several},
    specification::{Draw, PlannedFault, Specification},
    stops::{Leaders, PlannedStop, stops_of_a_leader},
    sweep::Sweep,
};
