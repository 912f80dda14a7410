//! What was checked, and what was found.

use std::{collections::BTreeMap, fmt};

use crate::{
    campaign::{Campaign, Mode, Results},
    check::{Finding, Kind},
    program::Program,
    wrapper::Wrapper,
};

pub const CHECKPOINT: &str = "checkpoint";
pub const SHORTCUTS: [&str; 9] =
    [CHECKPOINT, "unchanged", "overwritten", "never-read", "converged", "rejoined", "pruned", "deadlock", "repeating"];

/// Every figure is a count, so those of soaks with other seeds add up.
#[derive(Default)]
pub struct Summary {
    pub programs: usize,
    campaigns: usize,
    campaigns_with_checkpoints: usize,
    by_mode: BTreeMap<Mode, usize>,
    by_wrapper: BTreeMap<&'static str, usize>,
    /// The checkpoints and the early verdicts behind a wrapper.
    pub wrapped_shortcuts: [usize; 2],
    by_origin: BTreeMap<String, usize>,
    pub window_checkpoints: usize,
    by_outcome: BTreeMap<String, usize>,
    by_shortcut: BTreeMap<String, usize>,
    audited: usize,
    paired: usize,
    by_kind: BTreeMap<Kind, usize>,
    /// One for each failure that was kept.
    pub reports: Vec<String>,
}

impl Summary {
    pub fn add(&mut self, campaign: &Campaign, results: &Results, findings: &[Finding]) {
        self.campaigns += 1;
        self.campaigns_with_checkpoints += usize::from(results.used_checkpoints());
        for record in results.records.iter().filter(|record| record.outcome != "failed") {
            *self.by_mode.entry(campaign.mode).or_default() += 1;
            *self.by_wrapper.entry(campaign.wrapper.name()).or_default() += 1;
            if campaign.wrapper != Wrapper::None {
                self.wrapped_shortcuts[0] += usize::from(record.origin == CHECKPOINT);
                self.wrapped_shortcuts[1] += usize::from(record.shortcut.is_some());
            }
            *self.by_origin.entry(record.origin.clone()).or_default() += 1;
            self.window_checkpoints += usize::from(record.origin == CHECKPOINT && record.leader.is_none());
            *self.by_outcome.entry(record.outcome.clone()).or_default() += 1;
            if let Some(shortcut) = record.shortcut.as_ref().or(record.audit_shortcut.as_ref()) {
                *self.by_shortcut.entry(shortcut.clone()).or_default() += 1;
            }
            self.audited += usize::from(record.audit_shortcut.is_some());
            self.paired += usize::from(record.paired == Some(true));
        }
        for finding in findings {
            *self.by_kind.entry(finding.kind).or_default() += 1;
        }
    }

    pub fn add_unchecked(&mut self, program: &Program) {
        *self.by_kind.entry(Kind::Unchecked).or_default() += 1;
        self.reports.push(format!("{} with seed {}: {}", Kind::Unchecked, program.seed, program.fragment_names()));
    }

    pub fn faults(&self) -> usize {
        self.by_mode.values().sum()
    }

    pub fn findings(&self) -> usize {
        self.by_kind.values().sum()
    }

    pub fn faults_with(&self, shortcut: &str) -> usize {
        let counts = if shortcut == CHECKPOINT { &self.by_origin } else { &self.by_shortcut };
        counts.get(shortcut).copied().unwrap_or(0)
    }

    pub fn progress(&self) -> String {
        format!("{} programs, {} faults, disagreements: {}", self.programs, self.faults(), counts(self.by_kind.clone()))
    }
}

fn counts<K: fmt::Display>(counts: impl IntoIterator<Item = (K, usize)>) -> String {
    let items: Vec<_> = counts.into_iter().map(|(name, count)| format!("{name} {count}")).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for report in &self.reports {
            writeln!(f, "{report}")?;
        }
        let found = |kind| (kind, self.by_kind.get(&kind).copied().unwrap_or(0));
        writeln!(f, "programs:      {}", self.programs)?;
        writeln!(
            f,
            "campaigns:     {}, of which {} with checkpoints",
            self.campaigns, self.campaigns_with_checkpoints
        )?;
        writeln!(f, "faults:        {}", self.faults())?;
        writeln!(f, "by mode:       {}", counts(self.by_mode.iter().map(|(mode, count)| (mode.name(), *count))))?;
        writeln!(f, "by wrapper:    {}", counts(self.by_wrapper.clone()))?;
        let [checkpoints, proofs] = self.wrapped_shortcuts;
        writeln!(f, "wrapped:       {checkpoints} from checkpoints, {proofs} with early verdicts")?;
        writeln!(f, "by origin:     {}", counts(self.by_origin.clone()))?;
        writeln!(f, "at a window:   {} checkpoints", self.window_checkpoints)?;
        writeln!(f, "by outcome:    {}", counts(self.by_outcome.clone()))?;
        writeln!(f, "by shortcut:   {}", counts(self.by_shortcut.clone()))?;
        writeln!(f, "self-checked:  audited {}, paired {}", self.audited, self.paired)?;
        write!(f, "disagreements: {}", counts(Kind::ALL.map(found)))
    }
}
