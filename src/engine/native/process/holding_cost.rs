//! Keeps the stops for stuck bits off a run's clock, and bounds their number.
//!
//! A stop costs the program microseconds of CPU time, which vary by far more than the nanoseconds that a loop takes
//! between two writes. So a short stretch between two stops is left out whole.

use std::collections::BTreeMap;

use nix::unistd::Pid;

use crate::engine::clock::{self, Clock};

/// A stretch is short up to so many seconds, or so many of the host's cheapest stops.
const SHORT_STRETCH: (f64, f64) = (100e-6, 10.0);
/// The deadline moves by this share of what is left out, for the few stops that an interrupt makes long.
const LEEWAY: f64 = 0.5;
/// In seconds. What a short stretch counts for: about one round of a tight loop.
const LEAST_WORK: f64 = 1e-9;
/// So many stops are never a hang, and as many for each second of a longer deadline.
const MARGIN: f64 = 100e3;
/// After so many short stretches in a row, the program and its tracer share a core.
const STOPS_BEFORE_PIN: u32 = 8;

#[derive(Default)]
pub struct HoldingCost {
    /// After writes and at system calls.
    pub stops: u64,
    /// In a sweep, whose many brief runs could not each wait for a whole margin: its deadline from the fault on.
    pub seconds_allowed: Option<f64>,
    /// In the short stretches, where the program's own share is not known.
    pub unmeasured_seconds: f64,
    /// The run is undisturbed, and only counts.
    pub(super) is_unlimited: bool,
    last_stops: BTreeMap<Pid, LastStop>,
    longest_short_stretch: f64,
    /// A moving mean of the short stretches, which is what a stop costs.
    usual_seconds: Option<f64>,
    short_in_a_row: u32,
    has_pin: bool,
    /// Beyond the margin.
    allowed: u64,
    standing: Standing,
}

/// In the CPU time of its process.
struct LastStop {
    at: f64,
    /// What came after it is off the clock up to here.
    left_out_until: f64,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Standing {
    #[default]
    Within,
    /// It has passed its limit, which an undisturbed run may yet raise.
    Suspect,
    Hung,
}

impl HoldingCost {
    /// At a stop, which costs at least `least` seconds. Gives those by which the deadline moves.
    pub(super) fn charge(&mut self, clock: &mut Clock, process: Pid, least: f64) -> f64 {
        self.stops += 1;
        self.longest_short_stretch = SHORT_STRETCH.0.max(SHORT_STRETCH.1 * least);
        let Some(now) = clock::cpu_seconds(process) else { return 0.0 };
        let last = self.last_stops.insert(process, LastStop { at: now, left_out_until: now });
        let stretch = (now - clock.reading(process).max(last.map_or(0.0, |last| last.at))).max(0.0);
        let usual = self.usual_seconds.unwrap_or(least);
        let cost = if stretch < self.longest_short_stretch {
            self.short_in_a_row = self.short_in_a_row.saturating_add(1);
            self.usual_seconds = Some(usual + (stretch - usual) / 16.0);
            self.unmeasured_seconds += stretch;
            (stretch - LEAST_WORK).max(0.0)
        } else {
            self.short_in_a_row = 0;
            usual
        };
        clock.discount(cost);
        LEEWAY * cost
    }

    /// A sample may fall into a short stretch, whose first part is then on the clock. That showed `before` until then.
    pub(super) fn correct_sample(&mut self, clock: &mut Clock, before: f64) {
        self.last_stops.retain(|&process, last| {
            let reading = clock.reading(process);
            let is_short = (0.0..self.longest_short_stretch).contains(&(reading - last.at));
            if is_short {
                clock.seconds = (clock.seconds - (reading - last.left_out_until)).max(before);
                last.left_out_until = reading;
            }
            is_short
        });
    }

    /// Whether the program had run for a while before the last stop.
    pub(super) fn follows_work(&self) -> bool {
        self.short_in_a_row == 0
    }

    pub(super) fn wants_pin(&mut self) -> bool {
        let wants_pin = !self.has_pin && self.short_in_a_row >= STOPS_BEFORE_PIN;
        self.has_pin |= wants_pin;
        wants_pin
    }

    /// True if it had one.
    pub(super) fn give_up_pin(&mut self) -> bool {
        self.short_in_a_row = self.short_in_a_row.min(1);
        std::mem::take(&mut self.has_pin)
    }

    fn is_over_limit(&self, deadline: f64) -> bool {
        !self.is_unlimited
            && self.stops as f64 > MARGIN * self.seconds_allowed.unwrap_or(deadline.max(1.0)) + self.allowed as f64
    }

    /// Why the run may be a hang.
    pub(super) fn check(&mut self, deadline: f64) -> Option<String> {
        self.is_over_limit(deadline).then(|| {
            self.standing = Standing::Suspect;
            format!("it stopped {} times for a stuck bit", self.stops)
        })
    }

    pub(super) fn take_suspicion(&mut self) -> bool {
        let is_suspect = self.standing == Standing::Suspect;
        if is_suspect {
            self.standing = Standing::Within;
        }
        is_suspect
    }

    /// Gives why the run is a hang even so.
    pub(super) fn allow(&mut self, usual: u64, more: u64, deadline: f64) -> Option<String> {
        self.allowed = more;
        self.is_over_limit(deadline).then(|| {
            self.standing = Standing::Hung;
            format!(
                "it stopped {} times for writes to a stuck bit and for system calls, and an undisturbed run {usual} times",
                self.stops
            )
        })
    }

    pub fn has_ended_run(&self) -> bool {
        self.standing != Standing::Within
    }
}
