//! Compares each record of a campaign with its reference run.

use std::{fmt, fs, path::Path, sync::LazyLock};

use regex::Regex;

use crate::{
    campaign::{Campaign, Mode, Moment, REGISTERS, Record, Results},
    program::REGISTER_EXPRESSION,
    reference::{Answer, Build, Flip},
};

static INDEX: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[(\d+)\]").unwrap());

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// The outcome, the success or an audited early verdict is not the reference run's.
    WrongVerdict,
    /// The outcome is right, but not the output or the signal.
    WrongResult,
    /// The record does not describe a fault that the campaign asked for, on the value that the program had there.
    WrongRecord,
    /// The campaign's own check found a shortcut wrong. Doing the runs again has hidden their wrong verdicts.
    FailedSelfCheck,
    FailedRun,
    /// carolfi refused the program, or did not finish the campaign.
    Refusal,
    /// The test itself broke down, as at a fragment that does not compile.
    Unchecked,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::WrongVerdict,
        Self::WrongResult,
        Self::WrongRecord,
        Self::FailedSelfCheck,
        Self::FailedRun,
        Self::Refusal,
        Self::Unchecked,
    ];
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::WrongVerdict => "wrong verdict",
            Self::WrongResult => "wrong result",
            Self::WrongRecord => "wrong record",
            Self::FailedSelfCheck => "failed self-check",
            Self::FailedRun => "failed run",
            Self::Refusal => "refusal",
            Self::Unchecked => "unchecked program",
        })
    }
}

#[derive(Clone)]
pub struct Finding {
    pub kind: Kind,
    pub description: String,
    pub fault: Option<Fault>,
}

/// A record's fault, as far as it is needed to ask for it again.
#[derive(Clone)]
pub struct Fault {
    pub flip: Flip,
    /// The variable or register.
    pub target: String,
    pub bits: Vec<usize>,
}

/// The most serious come first.
pub fn findings(campaign: &Campaign, build: &Build, results: &Results) -> Vec<Finding> {
    let logs = results.logs();
    let mut findings: Vec<_> =
        results.records.iter().filter_map(|record| finding(campaign, build, &logs, record)).collect();
    let failed_check = results.failed_self_check();
    findings.extend(failed_check.map(|description| Finding { kind: Kind::FailedSelfCheck, description, fault: None }));
    let is_audit_alarm = results.status == Some(1) && campaign.mode == Mode::Audit && !findings.is_empty();
    if (results.status != Some(0) && !is_audit_alarm) || results.records.len() != campaign.faults {
        let error = results.messages.lines().find(|line| line.contains("error:") || line.contains("panicked"));
        let error = error.map(|line| line.rsplit("]: ").next().unwrap_or(line));
        let status = results.status.map_or("a signal".into(), |status| format!("status {status}"));
        let description = format!("{status}: {}", error.unwrap_or("some runs are missing"));
        findings.push(Finding { kind: Kind::Refusal, description, fault: None });
    }
    findings.sort_by_key(|finding| finding.kind);
    findings
}

fn finding(campaign: &Campaign, build: &Build, logs: &Path, record: &Record) -> Option<Finding> {
    let found = |kind, what: String, fault| {
        Some(Finding { kind, description: format!("{what}, in iteration {}", record.iteration), fault })
    };
    if record.outcome == "failed" {
        return found(Kind::FailedRun, record.reason.clone().unwrap_or_default(), None);
    }
    let fault = match fault_of(campaign, build, record) {
        Ok(fault) => fault,
        Err(what) => return found(Kind::WrongRecord, what.into(), None),
    };
    let mut answer = build.answer(&fault.flip);
    // Only the main thread and its forks have the frame of `body`, and no child looks at the common variables.
    if campaign.moment == Moment::Anywhere && record.thread != Some(campaign.wrapper.main_thread()) {
        answer.outcome = "masked";
    }
    let (kind, what) = difference(campaign, logs, record, &answer)?;
    found(kind, format!("{what}, for FAULT='{}'", fault.flip), Some(fault))
}

fn difference(campaign: &Campaign, logs: &Path, record: &Record, answer: &Answer) -> Option<(Kind, String)> {
    let right = answer.outcome;
    let by = |shortcut: &Option<String>| shortcut.as_ref().map_or(String::new(), |name| format!(" by `{name}`"));
    let saved_output = || fs::read(logs.join(record.output.as_ref()?)).ok();
    Some(if answer.before.is_none() {
        (Kind::WrongRecord, "the fault is in nothing that the fragment names as a target".into())
    } else if record.outcome != right {
        (Kind::WrongVerdict, format!("{}{} instead of {right}", record.outcome, by(&record.shortcut)))
    } else if let Some(early) = record.audit_outcome.as_ref().filter(|early| *early != right) {
        (Kind::WrongVerdict, format!("audited {early}{} instead of {right}", by(&record.audit_shortcut)))
    } else if record.success != campaign.wrapper.success_key().map(|_| right == "crash") {
        (Kind::WrongVerdict, format!("a {right} whose success is {:?}", record.success))
    } else if right == "crash" && record.signal.as_deref() != answer.signal {
        (Kind::WrongResult, format!("the signal {:?} instead of {:?}", record.signal, answer.signal))
    } else if right == "sdc" && saved_output().as_ref() != Some(&answer.output) {
        (Kind::WrongResult, "an sdc with another output".into())
    } else if record.shortcut.is_some() && matches!(campaign.mode, Mode::Off | Mode::Gdb) {
        (Kind::WrongRecord, format!("a verdict{}, with shortcuts off", by(&record.shortcut)))
    } else if record.origin != "start" && matches!(campaign.mode, Mode::Off | Mode::Gdb) {
        (Kind::WrongRecord, format!("the origin {}, with shortcuts off", record.origin))
    } else if !campaign.in_registers && !has_same_value(record, answer) {
        (Kind::WrongRecord, format!("the value {:?} instead of {:x?}", record.before, answer.before))
    } else {
        return None;
    })
}

/// A `view` holds an address, which differs between runs.
fn has_same_value(record: &Record, answer: &Answer) -> bool {
    let is_address = record.expression == record.variable && record.variable.iter().any(|name| name.ends_with("_view"));
    let recorded = record.before.as_ref().and_then(|text| hex::decode(text).ok());
    is_address || recorded.zip(answer.before).is_some_and(|(bytes, value)| value.to_le_bytes().starts_with(&bytes))
}

fn fault_of(campaign: &Campaign, build: &Build, record: &Record) -> Result<Fault, &'static str> {
    let target = if campaign.in_registers { &record.register } else { &record.variable };
    let target = target.clone().filter(|name| campaign.targets.contains(name)).ok_or("a fault outside the filter")?;
    let point = point_of(campaign, build, record).ok_or("a fault at no point that was asked for")?;
    let bits = changed_bits(record).ok_or("`bits` is not the difference of `before` and `after`")?;
    if campaign.bits.as_ref().is_some_and(|allowed| !bits.iter().all(|bit| allowed.contains(bit))) {
        return Err("a fault outside `bits`");
    }
    let mask = bits.iter().map(|bit| 1 << (bit % 64)).sum();
    let flip = if let Some((_, first)) = REGISTERS.iter().find(|(name, _)| *name == target) {
        let [bit] = bits[..] else { return Err("a single flip of several bits, or none") };
        Flip { point, expression: REGISTER_EXPRESSION.into(), index: first + bit / 64, mask }
    } else {
        let expression = record.expression.as_ref().ok_or("a fault without an expression")?;
        let index = INDEX.captures(expression).map_or(0, |found| found[1].parse().unwrap());
        Flip { point, expression: INDEX.replace(expression, "[i]").into(), index, mask }
    };
    Ok(Fault { flip, target, bits })
}

fn point_of(campaign: &Campaign, build: &Build, record: &Record) -> Option<usize> {
    let point = match campaign.moment {
        Moment::Anywhere => build.points[0],
        Moment::Fixed if !campaign.in_registers => {
            *build.points.get(record.hit?.checked_sub((!build.source.has_window).into())?)?
        }
        _ => record.function.as_ref()?.strip_prefix("point_")?.parse().ok()?,
    };
    let is_before_window = build.source.has_window && campaign.moment != Moment::Anywhere && point == build.points[0];
    (campaign.point.is_none_or(|wanted| wanted == point) && !is_before_window).then_some(point)
}

fn changed_bits(record: &Record) -> Option<Vec<usize>> {
    let before = hex::decode(record.before.as_ref()?).ok()?;
    let after = hex::decode(record.after.as_ref()?).ok().filter(|after| after.len() == before.len())?;
    let differs = |bit: &usize| (before[bit / 8] ^ after[bit / 8]) >> (bit % 8) & 1 == 1;
    let bits: Vec<_> = (0..8 * before.len()).filter(differs).collect();
    (bits == record.bits.clone().unwrap_or_default()).then_some(bits)
}
