//! Chooses a few instructions that are executed seldom, and all through a run.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::profile::{Profile, Slice};
use crate::{arch::Watchpoint, measurement::Measurement};

/// One debug register stays free for a watchpoint.
const MOST: usize = Watchpoint::SLOTS - 1;
/// In seconds.
pub const STOP_COST: f64 = 30e-6;
/// The stops at all passes may take this many baseline lengths.
const MOST_STOPPING: f64 = 1.5;
/// The share of the passes at which a faulty run stops.
const STOPPED_SHARE: f64 = 0.05;
/// Of a run: a fault's mean way to the next landmark, if there is none, and the longest that is of use.
const WAY_WITHOUT: f64 = 0.5;
const LONGEST_WAY: f64 = 0.4;

pub struct Landmarks {
    pub addresses: Vec<u64>,
    /// At the end of each slice: the passes through them so far, and the share of the run.
    timeline: Vec<(u64, f64)>,
    /// The share of the run up to its last input.
    pub settled_from: f64,
}

pub fn choose(profile: &Profile, baseline: &Measurement) -> Result<Landmarks> {
    let all = profile.slices.iter().map(|slice| slice.instructions).sum::<u64>().max(1) as f64;
    let share = |slice: &Slice| slice.instructions as f64 / all;
    let last_input = profile.slices.iter().rposition(|slice| slice.input.is_some());
    let (unsettled, settled) = profile.slices.split_at(last_input.map_or(0, |index| index + 1));
    let settled_from: f64 = unsettled.iter().map(share).sum();
    if let Some(input) = unsettled.last().and_then(|slice| slice.input.as_ref()).filter(|_| settled_from > 0.8) {
        bail!("{input} near its end");
    }
    let mut passes = BTreeMap::<u64, u64>::new();
    for (&address, count) in profile.slices.iter().flat_map(|slice| &slice.passes) {
        *passes.entry(address).or_default() += count;
    }
    let stopping =
        |addresses: &[u64]| addresses.iter().map(|it| passes[it]).sum::<u64>() as f64 * STOP_COST / baseline.seconds;
    let cost = |addresses: &[u64]| {
        let (mut way, mut gap) = (0.0, settled_from);
        for slice in settled {
            gap += share(slice);
            if addresses.iter().any(|address| slice.passes.contains_key(address)) {
                way += std::mem::take(&mut gap).powi(2) / 2.0;
            }
        }
        way + gap * gap / 2.0 + STOPPED_SHARE * stopping(addresses)
    };
    let (mut addresses, mut least) = (vec![], WAY_WITHOUT);
    while addresses.len() < MOST {
        let with = |address: &u64| [&addresses[..], &[*address]].concat();
        let tried = passes.keys().map(with).filter(|it| stopping(it) <= MOST_STOPPING).map(|it| (cost(&it), it));
        let Some(better) = tried.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|(cost, _)| *cost < 0.95 * least) else {
            break;
        };
        (least, addresses) = better;
    }
    ensure!(least < LONGEST_WAY, "has no instruction that it executes seldom and all through a run");
    let step = |(passed, done): &mut (u64, f64), slice: &Slice| {
        *passed += addresses.iter().filter_map(|address| slice.passes.get(address)).sum::<u64>();
        *done += share(slice);
        Some((*passed, *done))
    };
    let timeline = profile.slices.iter().scan((0, 0.0), step).collect();
    Ok(Landmarks { addresses, timeline, settled_from })
}

impl Landmarks {
    /// About how far a run is at this pass, counted from 1.
    pub fn progress(&self, pass: u64) -> f64 {
        let index = self.timeline.partition_point(|(passed, _)| *passed < pass);
        let Some(&(passed, done)) = self.timeline.get(index) else { return 1.0 };
        let (earlier, before) = index.checked_sub(1).map_or((0, 0.0), |index| self.timeline[index]);
        before + (done - before) * (pass - earlier) as f64 / (passed - earlier) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose_from(passes: impl Fn(u64) -> Vec<(u64, u64)>, input_in: u64) -> Result<Landmarks> {
        let slice = |index| Slice {
            instructions: 1,
            passes: passes(index).into_iter().collect(),
            input: (index == input_in).then(|| "calls time".into()),
        };
        choose(
            &Profile { slices: (0..100).map(slice).collect(), idle_labels: 0 },
            &Measurement { seconds: 1.0, ..Measurement::default() },
        )
    }

    #[test]
    fn each_phase_gets_its_coldest_instruction_that_is_there_throughout() {
        let passes = |index| match index {
            ..50 => vec![(1, 1_000_000), (2, 50), (3, 2)],
            50 => vec![(4, 1)],
            _ => vec![(1, 1_000_000), (5, 4)],
        };
        let mut chosen = choose_from(passes, 0).unwrap();
        assert!((chosen.progress(100) - 0.5).abs() < 1e-9 && (chosen.progress(102) - 0.515).abs() < 1e-9);
        chosen.addresses.sort();
        assert_eq!(chosen.addresses, [3, 5]);
    }

    #[test]
    fn a_flat_loop_and_a_late_input_are_refused() {
        let why = |chosen: Result<Landmarks>| chosen.err().unwrap().to_string();
        assert!(why(choose_from(|_| vec![(1, 1_000_000)], 0)).starts_with("has no instruction"));
        assert_eq!(why(choose_from(|_| vec![(1, 1)], 99)), "calls time near its end");
    }
}
