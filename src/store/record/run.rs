//! The record of one run.

use std::ops::RangeInclusive;

use chrono::{Local, SecondsFormat};
use serde::Serialize;

use super::header::Header;
use crate::{
    doubt::Doubt,
    fault::{Fault, Model, Site},
    outcome::{Outcome, Severity, Shortcut, Verdict},
    trial::{Finding, Injection, Origin, Trial},
};

/// Those that a run may have. Sums of their squares neither overflow nor vanish.
pub const WEIGHTS: RangeInclusive<f64> = 1e-30..=1e30;

/// [`Trial`] and [`Fault`] explain the fields that come from them. Those of a fault describe the first.
///
/// It serialises as `carolfi runs` lists it, not as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Record {
    pub id: String,
    pub campaign: String,
    pub section: String,
    pub iteration: u64,
    pub engine: String,
    pub model: Model,
    pub site: Site,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub time: Option<f64>,
    pub thread: Option<u32>,
    pub function: Option<String>,
    pub variable: Option<String>,
    pub expression: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub register: Option<String>,
    pub address: Option<String>,
    pub before: Option<String>,
    pub after: Option<String>,
    pub exit_code: Option<i32>,
    pub signal: Option<String>,
    pub shortcut: Option<Shortcut>,
    /// The saved output, relative to the logs folder.
    pub output: Option<String>,
    pub bits: Option<Vec<u32>>,
    pub value_type: Option<String>,
    pub at_file: Option<String>,
    pub at_line: Option<u32>,
    pub population_bits: Option<u64>,
    pub variables_met: Option<u32>,
    pub optimised_out: Option<u32>,
    pub severity: Option<Severity>,
    pub false_alarm: Option<bool>,
    pub hit: Option<u64>,
    pub draws: u32,
    pub late_draws: u32,
    /// For an early verdict that was audited: the shortcut that applied, and what it would have said.
    pub audit_shortcut: Option<Shortcut>,
    pub audit_outcome: Option<Outcome>,
    /// The innermost frame at the fatal signal, and the seconds between the fault and that signal.
    pub crash_frame: Option<String>,
    pub crash_latency: Option<f64>,
    /// After a resume, the window's end as measured again: the machine may be another.
    pub window_end: Option<f64>,
    /// For `replay` alone, so `runs` leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub point: Option<String>,
    /// RFC 3339, in local time.
    pub finished: String,
    /// Format 1 did not store it.
    pub origin: Option<Origin>,
    pub weight: f64,
    pub doubts: Vec<Doubt>,
    pub paired: bool,
    pub program: Option<String>,
    /// The share of its run's window that had passed at the fault.
    pub progress: Option<f64>,
    /// The same for all runs that one leader took to their moments.
    pub leader: Option<u64>,
    pub rank: Option<u32>,
    pub member: Option<String>,
    /// Which of the header's resumes made it, from 1.
    pub resume: Option<usize>,
    pub instruction: Option<String>,
    pub instruction_at: Option<String>,
    pub stuck_bit: Option<u32>,
    /// `None` if the section defines no success, or the run failed.
    pub success: Option<bool>,
    /// Whether it is an SDC in a critical line. `None` if the section has no `criticalLines`, or the run failed.
    pub critical: Option<bool>,
    /// The processor time that the run used after its first fault.
    pub cpu_seconds: Option<f64>,
    /// For `replay` alone, like `point`.
    #[serde(skip)]
    pub selection: Option<u64>,
    /// All its injections, if there is more than one. [`Self::injections`] gives them in any case.
    #[serde(skip)]
    pub several_injections: Option<Vec<Injection>>,
}

/// From one list of a fault's fields, both ways between an [`Injection`] and those of a [`Record`].
macro_rules! first_injection {
    (optional: $($optional:ident),*; always: $($always:ident),*) => {
        impl Record {
            fn first_injection(&self) -> Option<Injection> {
                self.before.as_ref()?;
                let fault = Fault {
                    $($optional: self.$optional.clone(),)*
                    $($always: self.$always.clone().unwrap_or_default(),)*
                    backtrace: vec![],
                };
                let (time, point) = (self.time.unwrap_or(0.0), self.point.clone());
                Some(Injection { fault, time, hit: self.hit, point, selection: self.selection })
            }

            fn set_first_injection(&mut self, Injection { fault, time, hit, point, selection }: Injection) {
                let Fault { $($optional,)* $($always,)* backtrace: _ } = fault;
                $(self.$optional = $optional;)*
                $(self.$always = Some($always);)*
                self.time = Some(time);
                self.hit = hit;
                self.point = point;
                self.selection = selection;
            }
        }
    };
}

first_injection! {
    optional: program, rank, thread, function, variable, expression, member, file, line, at_file, at_line, value_type,
        register, address, instruction, instruction_at, stuck_bit, population_bits, variables_met, optimised_out;
    always: before, after, bits
}

impl Record {
    /// One that says as little as a record can.
    pub fn blank(campaign: &str, section: &str, outcome: Outcome) -> Self {
        Self {
            id: String::new(),
            campaign: campaign.to_owned(),
            section: section.to_owned(),
            iteration: 0,
            engine: String::new(),
            model: Model::default(),
            site: Site::default(),
            outcome,
            reason: None,
            time: None,
            thread: None,
            function: None,
            variable: None,
            expression: None,
            file: None,
            line: None,
            register: None,
            address: None,
            before: None,
            after: None,
            exit_code: None,
            signal: None,
            shortcut: None,
            output: None,
            bits: None,
            value_type: None,
            at_file: None,
            at_line: None,
            population_bits: None,
            variables_met: None,
            optimised_out: None,
            severity: None,
            false_alarm: None,
            hit: None,
            audit_shortcut: None,
            audit_outcome: None,
            crash_frame: None,
            crash_latency: None,
            window_end: None,
            point: None,
            draws: 0,
            late_draws: 0,
            finished: String::new(),
            origin: None,
            weight: 1.0,
            doubts: vec![],
            paired: false,
            program: None,
            progress: None,
            leader: None,
            rank: None,
            member: None,
            resume: None,
            instruction: None,
            instruction_at: None,
            stuck_bit: None,
            success: None,
            critical: None,
            cpu_seconds: None,
            selection: None,
            several_injections: None,
        }
    }

    /// In the order of their delivery, and without their backtraces.
    pub fn injections(&self) -> Vec<Injection> {
        self.several_injections.clone().unwrap_or_else(|| Vec::from_iter(self.first_injection()))
    }

    pub fn set_progress(&mut self, share: f64) {
        self.progress = Some(to_six_decimals(share.clamp(0.0, 1.0)));
    }

    /// Drops what only `replay` reads.
    pub fn drop_points(&mut self) {
        self.point = None;
        self.selection = None;
        for injection in self.several_injections.iter_mut().flatten() {
            injection.point = None;
            injection.selection = None;
        }
    }
}

/// For an iteration of `header.sections[section]`, which has just ended.
pub fn record_of(header: &Header, section: usize, trial: &Trial) -> Record {
    let stored = &header.sections[section];
    let &Trial { iteration, weight, draws, late_draws, ref finding } = trial;
    let Finding { verdict, injections, origin, leader, shortcut, audited, doubts, is_paired, .. } = finding;
    let Verdict {
        outcome,
        reason,
        exit_code,
        signal,
        crash,
        severity,
        wrong_outputs: _,
        false_alarm,
        is_success,
        is_critical,
    } = verdict.clone();
    let has_critical_lines = stored.settings.comparison.critical_pattern().is_some();
    let injections = Vec::from_iter(injections.iter().map(as_recorded));
    let mut record = Record {
        id: header.run_id(section, iteration),
        iteration,
        engine: stored.engine.clone(),
        model: stored.settings.population.model,
        site: stored.settings.population.site,
        reason,
        exit_code,
        signal,
        shortcut: *shortcut,
        severity,
        false_alarm,
        success: (stored.settings.success.is_set() && outcome != Outcome::Failed).then_some(is_success),
        critical: (has_critical_lines && outcome != Outcome::Failed).then_some(is_critical && outcome == Outcome::Sdc),
        cpu_seconds: finding.cpu_seconds.map(|seconds| (seconds * 1e6).round() / 1e6),
        draws,
        late_draws,
        audit_shortcut: audited.map(|(shortcut, _)| shortcut),
        audit_outcome: audited.map(|(_, outcome)| outcome),
        crash_frame: crash.as_ref().and_then(|crash| crash.backtrace.first().cloned()),
        crash_latency: crash.as_ref().map(|crash| to_six_decimals(crash.seconds_after_fault)),
        finished: Local::now().to_rfc3339_opts(SecondsFormat::Secs, false),
        origin: Some(*origin),
        leader: *leader,
        weight,
        doubts: doubts.clone(),
        paired: *is_paired,
        resume: Some(header.resumed.len()).filter(|&resumes| resumes > 0),
        several_injections: (injections.len() > 1).then(|| injections.clone()),
        ..Record::blank(&header.campaign, &stored.settings.section, outcome)
    };
    if let Some(first) = injections.into_iter().next() {
        record.set_first_injection(first);
    }
    record
}

fn as_recorded(injection: &Injection) -> Injection {
    let mut recorded = injection.clone();
    recorded.time = to_six_decimals(recorded.time);
    recorded.fault.backtrace = vec![];
    recorded
}

fn to_six_decimals(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}
