//! Simulated balanced campaigns, with the product's own pilots, chances, weights and intervals.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    balance::{Balance, GroupBy},
    balanced::balanced,
    open_trial::{Answer, OpenTrial},
    schedule::Schedule,
};
use crate::{
    config::Settings,
    fault::Fault,
    measurement::Measurement,
    outcome::{Outcome, Verdict},
    site::OutOfSight,
    stats::{Count, rate},
    trial::{Finding, Injection, Trial},
};

const CAMPAIGNS: u32 = 10_000;
const RUNS: u32 = 1500;
/// Far fewer than a real pilot has. It misses the rarest group in most campaigns, and the next in one of seven.
const PILOT_STOPS: u32 = 200;
const SHARES: [f64; 5] = [0.7, 0.238, 0.05, 0.01, 0.002];

/// SplitMix64, since the product's generator is slow in a debug build.
struct Random(u64);

impl Random {
    fn fraction(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// How often each of these comes up, in proportion to its size.
    fn counts<const N: usize>(&mut self, sizes: [f64; N], draws: u32) -> [u64; N] {
        let total: f64 = sizes.iter().sum();
        let mut counts = [0; N];
        let mut left = draws;
        while left > 0 {
            let (mut rest, mut at) = (self.fraction() * total, 0);
            while at + 1 < N && rest >= sizes[at] {
                rest -= sizes[at];
                at += 1;
            }
            counts[at] += 1;
            left -= 1;
        }
        counts
    }
}

fn fault(group: usize) -> Fault {
    Fault { function: Some(group.to_string()), ..Fault::default() }
}

fn balance(stops: &[u64]) -> Balance {
    let seen = stops.iter().enumerate().filter(|(_, stops)| **stops > 0);
    let seen = BTreeMap::from_iter(seen.map(|(group, &stops)| (GroupBy::Function.group_of(&fault(group)), stops)));
    Balance::new(GroupBy::Function, seen, 100).unwrap()
}

/// Each group has its own rate. Both the total's interval and each row's must cover.
fn assert_coverage(rates: [f64; 5]) {
    let truth: f64 = SHARES.iter().zip(rates).map(|(share, rate)| share * rate).sum();
    let faults = [0, 1, 2, 3, 4].map(fault);
    let mut random = Random(1);
    let (mut covered, mut mean) = ([0; 6], 0.0);
    for _ in 0..CAMPAIGNS {
        let balance = balance(&random.counts(SHARES, PILOT_STOPS));
        let kept: [f64; 10] = std::array::from_fn(|cell| {
            let (group, fails) = (cell / 2, cell % 2 == 1);
            SHARES[group] * balance.chance(Some(&faults[group])) * if fails { rates[group] } else { 1.0 - rates[group] }
        });
        let cells = random.counts(kept, RUNS);
        let mut rows = Vec::from_iter((0..5).map(|group| {
            let run = Count::weighing(balance.weight(Some(&faults[group])));
            let runs = |count| if count == 0 { Count::default() } else { run.repeated(count) };
            (runs(cells[2 * group + 1]), runs(cells[2 * group] + cells[2 * group + 1]), rates[group])
        }));
        rows.push((rows.iter().map(|row| row.0).sum(), rows.iter().map(|row| row.1).sum(), truth));
        for (covered, &(failures, all, truth)) in covered.iter_mut().zip(&rows) {
            let found = rate(failures, all);
            *covered += u32::from((found.low..=found.high).contains(&truth));
        }
        mean += rate(rows[5].0, rows[5].1).value / f64::from(CAMPAIGNS);
    }
    assert!(covered.iter().all(|&covered| covered >= CAMPAIGNS * 94 / 100), "{rates:?}: {covered:?}");
    assert!((mean / truth - 1.0).abs() < 0.02, "{rates:?}: {mean} for {truth}");
}

#[test]
fn intervals_cover_a_rate_of_1_percent_that_all_groups_have() {
    assert_coverage([0.01; 5]);
}

#[test]
fn intervals_cover_a_rate_of_1_percent_that_comes_from_the_rare_groups() {
    assert_coverage([0.0, 0.01, 0.03, 0.5, 0.5]);
}

#[test]
fn intervals_cover_a_rate_of_5_percent_that_comes_from_the_commonest_group() {
    assert_coverage([0.07, 0.01, 0.0, 0.01, 0.02]);
}

#[test]
fn intervals_cover_a_rate_of_20_percent() {
    assert_coverage([0.1, 0.5, 0.2, 0.05, 0.9]);
}

#[test]
fn intervals_cover_a_rate_of_50_percent() {
    assert_coverage([0.6, 0.3, 0.1, 0.5, 0.01]);
}

/// At one hit, where a plain trial has 20 draws. `look` says what each draw finds, from a random fraction.
fn trials(stops: &[u64], count: u64, look: impl Fn(f64) -> anyhow::Result<Option<Fault>>) -> Vec<Trial> {
    let settings = Settings { inject_hit: Some(1), ..Settings::default() };
    let schedule = Schedule::new(&settings, &Measurement { seconds: 1.0, hits: Some(1), ..Measurement::default() });
    let (schedule, balance) = (schedule.unwrap(), Arc::new(balance(stops)));
    let mut random = Random(1);
    let make = |iteration| {
        let specification = balanced((1, "s"), &schedule, &balance, iteration);
        let mut open = OpenTrial::new(specification);
        loop {
            let gate = open.draw(open.next_index(), 1.0).gate;
            let answer = match Answer::unless_kept(look(random.fraction()), &gate, |fault| fault) {
                Ok(Ok(fault)) => {
                    let injection = Injection { fault, time: 0.0, hit: Some(1), point: None, selection: None };
                    Answer::Found(Box::new(Finding::new(Verdict::new(Outcome::Masked), vec![injection])))
                }
                Ok(Err(answer)) => answer,
                Err(error) => Answer::failed(error.to_string()),
            };
            if let Some(trial) = open.answer_next(answer) {
                return trial;
            }
        }
    };
    (1..=count).map(make).collect()
}

/// Within four standard errors.
#[track_caller]
fn assert_share(count: usize, of: u32, share: f64) {
    let expected = share * f64::from(of);
    assert!((count as f64 - expected).abs() < 4.0 * (expected * (1.0 - share)).sqrt(), "{count} for {expected}");
}

fn failed(trials: &[Trial]) -> usize {
    trials.iter().filter(|trial| trial.finding.verdict.outcome == Outcome::Failed).count()
}

#[test]
fn choices_that_are_passed_over_use_up_no_draws() {
    let trials = trials(&[4999, 1], 200, |_| Ok(Some(fault(0))));
    assert!(trials.iter().all(|trial| trial.draws == 1) && failed(&trials) == 0);
}

#[test]
fn a_group_that_the_pilot_missed_keeps_every_fault_and_has_the_least_weight() {
    // The first group's chance is 120 in 900, so the third has 0.1 of every 0.22 that are kept.
    let trials = trials(&[900, 100], 2000, |fraction| Ok(Some(fault(if fraction < 0.1 { 2 } else { 0 }))));
    let missed = Vec::from_iter(trials.iter().filter(|trial| trial.finding.injections[0].fault == fault(2)));
    assert_share(missed.len(), 2000, 0.1 / 0.22);
    assert!(missed.iter().all(|trial| (trial.weight - 0.22).abs() < 1e-12));
}

#[test]
fn runs_fail_as_often_as_in_a_plain_campaign() {
    let choose = |fraction: f64| Some(fault(usize::from(fraction < 0.1)));
    let unseen = trials(&[900, 100], 2000, |fraction| match fraction / 0.95 {
        1.0.. => Err(OutOfSight("made up".into()).into()),
        fraction => Ok(choose(fraction)),
    });
    assert_share(failed(&unseen), 2000, 0.05);
    let sparse = trials(&[900, 100], 1000, |fraction| Ok(choose(fraction / 0.1).filter(|_| fraction < 0.1)));
    assert_share(failed(&sparse), 1000, 0.9_f64.powi(20));
}
