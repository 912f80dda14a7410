//! Judges SDCs again: with another tolerance from their recorded severity, and by fewer lines from their saved outputs.

mod residuals;
mod rule;
mod saved;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

pub use self::rule::{Rule, parse, parse_lines};
use self::{residuals::Residuals, saved::Rejudge};
use crate::{
    config::OutputFormat,
    outcome::Outcome,
    store::{
        layout::Part,
        read::{Experiment, Run},
    },
    text::printable,
};

const UNSAVED: &str = "were not saved (see keepLogs and maxSavedBytes), or are no longer as the runs wrote them";

fn judge_of<'j>(judges: &'j mut BTreeMap<Part, Option<Rejudge>>, rule: &Rule, run: &Run) -> Option<&'j Rejudge> {
    let (source, section) = run.setup?;
    judges.entry(source.part.clone()).or_insert_with(|| Rejudge::new(rule, source, section).ok()).as_ref()
}

/// What it did to the SDCs of one experiment.
#[derive(Default)]
pub struct Rescoring {
    sdcs: u64,
    forgiven: u64,
    /// Those with no relative error.
    unmeasured: u64,
    /// Those whose outputs are not there as the run wrote them.
    unsaved: u64,
    /// Critical ones that stay so only because of that.
    unsaved_critical: u64,
    /// Those that stay SDCs, and are no longer critical.
    no_longer_critical: u64,
    /// Detected errors with a wrong output, which is never saved.
    true_alarms: u64,
    /// Each shard has its own golds.
    judges: BTreeMap<Part, Option<Rejudge>>,
    residuals: Residuals,
    error: Option<anyhow::Error>,
}

impl Rescoring {
    pub fn apply(&mut self, rule: &Rule, run: &mut Run) {
        let error = run.record.severity.as_ref().and_then(|severity| severity.max_relative_error);
        match run.record.outcome {
            Outcome::Sdc => {
                self.sdcs += 1;
                match self.forgives(rule, run, error) {
                    Ok(true) => {
                        run.record.outcome = Outcome::Masked;
                        self.forgiven += 1;
                    }
                    Ok(false) => {}
                    Err(error) => self.error = self.error.take().or(Some(error)),
                }
            }
            Outcome::Detected if rule.forgives(error) => run.record.false_alarm = Some(true),
            Outcome::Detected => self.true_alarms += u64::from(run.record.severity.is_some()),
            _ => {}
        }
        if let Some(was_critical) = run.record.critical {
            match self.is_critical(rule, run, was_critical) {
                Ok(critical) => run.record.critical = critical,
                Err(error) => self.error = self.error.take().or(Some(error)),
            }
        }
    }

    /// Of a run whose outcome is by the new rule already. A record does not say how wrong its critical lines were.
    fn is_critical(&mut self, rule: &Rule, run: &Run, was_critical: bool) -> Result<Option<bool>> {
        let is_sdc = run.record.outcome == Outcome::Sdc;
        if rule.only_lines.is_none() && !(is_sdc && was_critical) {
            return Ok(Some(false));
        }
        let judge = judge_of(&mut self.judges, rule, run);
        if judge.is_some_and(|judge| judge.lacks_critical_lines) {
            return Ok(None);
        } else if !is_sdc {
            return Ok(Some(false));
        }
        let outputs =
            judge.zip(run.setup).and_then(|(judge, (source, _))| judge.saved_outputs(&source.logs, &run.record));
        let Some((judge, outputs)) = judge.zip(outputs) else {
            self.unsaved_critical += u64::from(was_critical);
            return Ok(Some(was_critical));
        };
        let is_critical = judge.is_critical(&outputs)?;
        self.no_longer_critical += u64::from(was_critical && !is_critical);
        Ok(Some(is_critical))
    }

    fn forgives(&mut self, rule: &Rule, run: &Run, recorded_error: Option<f64>) -> Result<bool> {
        let is_by_record = rule.only_lines.is_none();
        if is_by_record && rule.forgives(recorded_error) {
            return Ok(true);
        }
        self.unmeasured += u64::from(is_by_record && recorded_error.is_none());
        if is_by_record && self.residuals.has_seen_enough() {
            return Ok(false);
        }
        // `conclude` refuses where there is no judge and one is needed.
        let Some((judge, (source, _))) = judge_of(&mut self.judges, rule, run).zip(run.setup) else { return Ok(false) };
        let Some(outputs) = judge.saved_outputs(&source.logs, &run.record) else {
            self.unsaved += 1;
            return Ok(false);
        };
        if !is_by_record {
            let Some(severity) = judge.severity(&outputs)? else { return Ok(true) };
            self.unmeasured += u64::from(severity.max_relative_error.is_none());
        }
        if rule.tolerance.is_some() {
            self.residuals.look_at(&judge.new, &outputs)?;
        }
        Ok(false)
    }

    /// Says what changed, and what could not be judged. Fails if the rates are not those that a campaign with this rule
    /// would have given, or an upper bound of them that is stated.
    pub fn conclude(mut self, rule: &Rule, experiment: &Experiment) -> Result<Vec<String>> {
        let id = printable(&experiment.id());
        let comparison = experiment.setups.first().map(|(_, section)| &section.settings.comparison);
        let allowed = comparison.map_or(0.0, |comparison| comparison.tolerance);
        ensure!(
            rule.tolerance.is_none_or(|tolerance| allowed <= tolerance),
            "section {id} ran with tolerance = {allowed:e} and kept no smaller errors; give at least that, or run it \
             again with --set tolerance=0"
        );
        if let Some(error) = self.error.take() {
            return Err(error.context(format!("cannot judge the outputs of section {id} again")));
        }
        let mut notes = match &rule.only_lines {
            Some(pattern) => self
                .by_lines(rule, pattern, experiment)
                .with_context(|| format!("--only-lines cannot apply to section {id}"))?,
            None => vec![self.by_records(rule, experiment)?],
        };
        if self.unmeasured > 0 && rule.tolerance.is_some() {
            notes[0] += &format!("; those with other text, another length or NaN stay SDCs: {}", self.unmeasured);
        }
        if self.no_longer_critical > 0 {
            notes.push(format!("SDCs whose critical lines are now right: {}", self.no_longer_critical));
        }
        if self.unsaved_critical > 0 {
            notes.push(format!(
                "the critical rate is only an upper bound: the outputs of {} critical SDCs {UNSAVED}, so those stay \
                 critical; for the true rate, run it again with these options as keys",
                self.unsaved_critical
            ));
        }
        notes.extend(self.residuals.note());
        Ok(notes.iter().map(|note| format!("section {id}: {note}")).collect())
    }

    fn by_records(&self, rule: &Rule, experiment: &Experiment) -> Result<String> {
        let measures = experiment.setups.first().is_some_and(|(_, section)| {
            let comparison = &section.settings.comparison;
            comparison.command.is_none() && !matches!(comparison.format, OutputFormat::Exact | OutputFormat::None)
        });
        ensure!(
            measures || (self.unmeasured == 0 && experiment.design.judges_output()),
            "--tolerance cannot apply to section {}, which did not measure how wrong its outputs are; run it again \
             with --set compare=text (f32 or f64 for binary arrays), add --only-lines REGEX to judge its saved texts \
             again, or name only the other sections, as LOGS/SECTION",
            printable(&experiment.id())
        );
        Ok(format!(
            "SDCs within a relative error of {:e}, now masked: {}",
            rule.tolerance.unwrap_or(0.0),
            self.forgiven
        ))
    }

    fn by_lines(&self, rule: &Rule, pattern: &str, experiment: &Experiment) -> Result<Vec<String>> {
        let Self { sdcs, forgiven, unsaved, true_alarms, .. } = *self;
        if experiment.setups.is_empty() {
            bail!("it has no records, and so no copy of the gold; name the logs folder that holds _records");
        }
        let within = rule.tolerance.map(|tolerance| format!(" within a relative error of {tolerance:e}"));
        let mut notes = vec![format!(
            "SDCs whose lines that match {} are right{}, now masked: {forgiven}",
            printable(pattern),
            within.unwrap_or_default()
        )];
        for (source, section) in &experiment.setups {
            for limit in Rejudge::new(rule, source, section)?.limits(pattern)? {
                if !notes.contains(&limit) {
                    notes.push(limit);
                }
            }
        }
        const REMEDY: &str = "run it again with that pattern as onlyLines";
        ensure!(unsaved == 0 || unsaved < sdcs, "the outputs of all its {sdcs} SDCs {UNSAVED}; {REMEDY}");
        notes.extend((unsaved > 0).then(|| {
            format!(
                "the SDC rate is only an upper bound: the outputs of {unsaved} of {sdcs} SDCs {UNSAVED}, so those stay \
                 SDCs; for the true rate, {REMEDY}"
            )
        }));
        notes.extend((true_alarms > 0).then(|| {
            format!("detected errors whose wrong output is not saved, and which may now be false alarms: {true_alarms}")
        }));
        Ok(notes)
    }
}
