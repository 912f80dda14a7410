//! A shortcut that proves wrong is turned off, and all of its section's runs are made again.
//!
//! Repeating only those that it settled, or only the failures, would bias the rates: a timed moment gives another
//! fault the second time.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{
    config::{Settings, Shortcuts},
    doubt::Doubt,
    engine::FailedControl,
    notice,
    store::{record::Section, write::Writer},
    trial::{Distrusted, Finding, Origin},
};

/// A campaign may have thousands of shards, so reading their headers gets one part in so many of a shard's time.
const LOOKS_SHARE: u32 = 200;

/// The error for a check of a shortcut that has failed.
#[derive(Debug, Clone)]
pub struct Disagreement {
    pub shortcuts: Distrusted,
    pub what: String,
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.what)
    }
}

impl Disagreement {
    pub fn of_control(failed: &FailedControl) -> Self {
        let shortcuts = Distrusted { checkpoints: true, early_verdicts: false };
        Self { shortcuts, what: format!("with checkpoints, {failed}") }
    }

    /// Under `shortcuts = audit` no verdict rests on a proof, so a wrong one is only reported.
    pub fn in_finding(finding: &Finding, settings: &Settings) -> Option<Self> {
        let outcome = finding.verdict.outcome;
        let is_wrong = finding.audited.is_some_and(|(_, said)| said != outcome)
            || finding.doubts.iter().any(|doubt| doubt.kind == "proof-contradicted");
        // Without its unfaulted twin, the checkpoint may be what is wrong.
        let checkpoints = finding.origin == Origin::Checkpoint && !finding.is_paired;
        let run = if checkpoints { "checkpoint" } else { "run" };
        (is_wrong && settings.shortcuts != Shortcuts::Audit).then(|| Self {
            shortcuts: Distrusted { checkpoints, early_verdicts: true },
            what: format!("a {run} contradicted its early verdict, and ended as {}", outcome.name()),
        })
    }

    /// What another shard in this logs folder distrusts, and this one does not yet.
    pub fn of_other_shards(writer: &Writer, section: usize) -> Option<Self> {
        let own = writer.latest().sections.swap_remove(section);
        let mut found = None::<Self>;
        for other in writer.other_shards() {
            let same = other.sections.iter().find(|same| same.settings.section == own.settings.section);
            let Some(shortcuts) = same.map(Section::distrusted).filter(|theirs| !own.distrusted().covers(*theirs))
            else {
                continue;
            };
            let what = format!("a shortcut failed its check in shard {}", other.shard);
            let known = found.get_or_insert(Self { shortcuts, what });
            known.shortcuts = known.shortcuts.and(shortcuts);
        }
        found
    }

    /// From this one change of the header on, none of the section's `runs` counts. The next repair sets them aside.
    pub fn store(&self, writer: &Writer, section: usize, runs: u64) -> Result<()> {
        let names = self.shortcuts.names();
        let what = &self.what;
        writer.update_section(section, |stored| {
            stored.distrust(self.shortcuts);
            stored.failed_control = Some(what.clone());
            stored.counted_until = Some(0);
            stored.checks.distrusted_runs += runs;
            let text = format!("{what}, so {names} were turned off, and only runs made without them count");
            stored.add_doubts([Doubt::new("distrusted-shortcut", text)]);
        })?;
        let name = &writer.header.sections[section].settings.section;
        notice::info(format_args!("{name}: {what}; starting again without {names}, and setting {runs} runs aside"));
        Ok(())
    }
}

/// Looks at the other shards as often as that is cheap.
pub struct Lookout(Instant, Duration);

impl Lookout {
    pub fn new() -> Self {
        Self(Instant::now(), Duration::ZERO)
    }

    pub fn look(&mut self, writer: &Writer, section: usize) -> Option<Disagreement> {
        let start = Instant::now();
        if start - self.0 < self.1 {
            return None;
        }
        let found = Disagreement::of_other_shards(writer, section);
        *self = Self(start, LOOKS_SHARE * start.elapsed());
        found
    }
}
