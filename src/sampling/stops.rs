//! Shares trials among leaders, and plans the stops of each.

use std::iter;

use super::{open_trial::OpenTrial, schedule::Schedule, specification::Draw};

/// How far moments reach past the recent runs' length. A late one costs a leader nothing, and one that outlived them all,
/// as when load sets in, would get no faults near its end.
const MARGIN: f64 = 1.2;
/// A leader's stops are spaced as if it lasted this much longer than the recent runs.
const SPACING_MARGIN: f64 = 0.3;
/// A larger batch needs a further leader anyway, so its draws may miss more often.
const SMALL_BATCH: usize = 8;
/// In seconds. A leader restarts with cold caches, and until they are warm its loads draw too many of the stops.
const WARM_UP: f64 = 8e-3;
/// Seconds, on average. Stops that crowd fall on the same instruction.
const CLOSEST_STOPS: f64 = 0.2e-3;
/// Beyond that, each trial makes several draws instead.
const MOST_TRIALS_A_FAULT: f64 = 4.0;
/// Of those that a leader has room for.
const ENOUGH_FAULTS: f64 = 0.7;
const MOST_DRAWS_AT_ONCE: usize = 200;

pub struct PlannedStop {
    /// Its place in the batch.
    pub trial: usize,
    pub index: u32,
    pub draw: Draw,
}

/// How a section's leaders are best used just now.
pub struct Leaders<'s> {
    schedule: &'s Schedule,
    /// The stops of each at which a fault should be found.
    stops: usize,
    /// The share of the stops after a fault at which none is found. They need no fork, and leave the caches warm.
    empty_after_faults: f64,
}

impl<'s> Leaders<'s> {
    /// Each gets at least `fewest` trials, if there are so many.
    pub fn new(schedule: &'s Schedule, fewest: usize, empty_after_faults: f64) -> Self {
        Self { schedule, stops: stops_of_a_leader(schedule, fewest), empty_after_faults }
    }

    /// For trials such as these.
    pub fn trials_each(&self, trials: &[OpenTrial]) -> usize {
        let empty_share = if trials.iter().all(OpenTrial::may_crowd) { self.empty_after_faults } else { 0.0 };
        (self.stops as f64 / (1.0 - empty_share).max(1.0 / MOST_TRIALS_A_FAULT)) as usize
    }

    pub fn split<'a>(&self, trials: Vec<OpenTrial<'a>>) -> Vec<Vec<OpenTrial<'a>>> {
        let schedule = self.schedule;
        let horizon = schedule.horizon(MARGIN);
        let length = schedule.usual_length();
        let each = self.trials_each(&trials);
        spread(trials, each, |trial| {
            let mut positions = next_draws(trial, horizon).map(|(_, draw)| draw.moment.position());
            positions.find(|&position| chance_to_be_late(schedule, length, position) < 1.0).unwrap_or(length)
        })
    }

    /// In the order of their moments. A further leader costs a whole run, so where this one would find few faults, a
    /// trial whose draw is likely to miss makes its next ones too. Those may prove to be needless runs.
    pub fn plan_stops(&self, batch: &[OpenTrial], empty_share: f64) -> Vec<PlannedStop> {
        let schedule = self.schedule;
        let horizon = schedule.horizon(MARGIN);
        let length = schedule.usual_length();
        let least_bearable: f64 = if batch.len() > SMALL_BATCH { 0.45 } else { 0.15 };
        let bearable_risk = least_bearable.max(1.0 - ENOUGH_FAULTS * self.stops as f64 / batch.len() as f64);
        let (most_stops, least_gap) = if schedule.counts_hits() || batch.iter().all(OpenTrial::may_crowd) {
            (((span(schedule) / CLOSEST_STOPS / batch.len() as f64) as usize).max(1), 0.0)
        } else {
            ((self.stops / batch.len()).max(1), span(schedule) / self.stops as f64 / 2.0)
        };
        let mut stops: Vec<PlannedStop> = vec![];
        for (place, trial) in batch.iter().enumerate() {
            let mut risk = 1.0;
            let mut likely_stops = 0;
            for (index, draw) in next_draws(trial, horizon) {
                let late = chance_to_be_late(schedule, length, draw.moment.position());
                // It waits for another leader, at the same moment.
                let is_near =
                    |stop: &PlannedStop| (stop.draw.moment.position() - draw.moment.position()).abs() < least_gap;
                if least_gap > 0.0 && late < 1.0 && stops.iter().any(is_near) {
                    break;
                }
                risk *= late + (1.0 - late) * empty_share;
                likely_stops += usize::from(late < 1.0);
                stops.push(PlannedStop { trial: place, index, draw });
                if risk < bearable_risk || likely_stops == most_stops {
                    break;
                }
            }
        }
        stops.sort_by(|a, b| a.draw.moment.position().total_cmp(&b.draw.moment.position()));
        stops
    }
}

pub fn stops_of_a_leader(schedule: &Schedule, fewest: usize) -> usize {
    ((span(schedule) / WARM_UP) as usize).max(fewest)
}

fn next_draws<'t>(trial: &'t OpenTrial, horizon: f64) -> impl Iterator<Item = (u32, Draw)> + 't {
    let count = MOST_DRAWS_AT_ONCE.min(trial.draws_left() as usize);
    (trial.next_index()..).take(count).map(move |index| (index, trial.draw(index, horizon)))
}

fn chance_to_be_late(schedule: &Schedule, usual_length: f64, position: f64) -> f64 {
    if schedule.counts_hits() { 0.0 } else { ((position / usual_length - 0.94) / 0.1).clamp(0.0, 1.0) }
}

/// Hits of `injectAt` are never too close.
fn span(schedule: &Schedule) -> f64 {
    if schedule.counts_hits() { f64::INFINITY } else { schedule.horizon(SPACING_MARGIN) - schedule.start }
}

/// Deals the items to groups of about `size` each, in the order of their moments, so that neighbours part.
fn spread<T>(items: Vec<T>, size: usize, moment: impl Fn(&T) -> f64) -> Vec<Vec<T>> {
    let mut items: Vec<_> = items.into_iter().map(|item| (moment(&item), item)).collect();
    items.sort_by(|a, b| a.0.total_cmp(&b.0));
    let count = (items.len() / size).max(1);
    let mut groups: Vec<_> = iter::repeat_with(Vec::new).take(count).collect();
    for (index, (_, item)) in items.into_iter().enumerate() {
        groups[index % count].push(item);
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seed::Stream;

    #[test]
    fn a_large_batch_does_not_crowd_a_leaders_stops() {
        let moments: Vec<_> = (1..=500).map(|iteration| Stream::new(1, "s", iteration).draw(0).0).collect();
        let groups = spread(moments, 25, |&moment| moment);
        assert_eq!(groups.iter().map(Vec::len).collect::<Vec<_>>(), [25; 20]);
        assert!(groups.iter().flat_map(|group| group.windows(2)).all(|pair| pair[1] - pair[0] > 0.25 / 25.0));
        assert_eq!(spread(vec![0.7, 0.2], 25, |&moment| moment), [[0.2, 0.7]]);
    }
}
