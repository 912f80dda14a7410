//! What was checked, and what was found.

use std::{collections::BTreeMap, fmt};

use crate::{
    campaign::{Campaign, Mode, Results},
    check::{Finding, Kind},
};

pub const CHECKPOINT: &str = "checkpoint";
pub const SHORTCUTS: [&str; 6] = [CHECKPOINT, "unchanged", "overwritten", "never-read", "converged", "deadlock"];

#[derive(Default)]
pub struct Summary {
    pub programs: usize,
    campaigns: usize,
    by_mode: BTreeMap<Mode, usize>,
    by_outcome: BTreeMap<String, usize>,
    by_shortcut: BTreeMap<String, usize>,
    by_kind: BTreeMap<Kind, usize>,
    /// Programs that the gdb engine is documented to refuse.
    pub without_gdb: usize,
    /// One for each failure that was kept.
    pub reports: Vec<String>,
}

impl Summary {
    pub fn add(&mut self, campaign: &Campaign, results: &Results, findings: &[Finding]) {
        self.campaigns += 1;
        for record in results.records.iter().filter(|record| record.outcome != "failed") {
            *self.by_mode.entry(campaign.mode).or_default() += 1;
            *self.by_outcome.entry(record.outcome.clone()).or_default() += 1;
            let early = record.shortcut.as_deref().or(record.audit_shortcut.as_deref());
            for shortcut in early.into_iter().chain(results.used_checkpoints().then_some(CHECKPOINT)) {
                *self.by_shortcut.entry(shortcut.into()).or_default() += 1;
            }
        }
        for finding in findings {
            *self.by_kind.entry(finding.kind).or_default() += 1;
        }
    }

    pub fn faults(&self) -> usize {
        self.by_mode.values().sum()
    }

    pub fn findings(&self) -> usize {
        self.by_kind.values().sum()
    }

    pub fn faults_with(&self, shortcut: &str) -> usize {
        self.by_shortcut.get(shortcut).copied().unwrap_or(0)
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
        writeln!(f, "programs:      {}, of which {} cannot run under GDB", self.programs, self.without_gdb)?;
        writeln!(f, "faults:        {} in {} campaigns", self.faults(), self.campaigns)?;
        writeln!(f, "by mode:       {}", counts(self.by_mode.iter().map(|(mode, count)| (mode.name(), *count))))?;
        writeln!(f, "by outcome:    {}", counts(self.by_outcome.clone()))?;
        writeln!(f, "by shortcut:   {}", counts(SHORTCUTS.map(|name| (name, self.faults_with(name)))))?;
        write!(f, "disagreements: {}", counts(self.by_kind.clone()))
    }
}
