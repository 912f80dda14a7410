//! Repeats one recorded run, and says where the repeat differs.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{
    inherited::differing_variables,
    reopen::{Occasion, Reopened, reopen},
};
use crate::{
    compare::Comparer,
    config::{Comparison, OutputFormat, Settings},
    engine::{
        FailedControl, Plan,
        gdb::find_gdb,
        inherited,
        native::{Setup, point::Point},
    },
    judge::is_binary,
    outcome::Outcome,
    replay::{self, Arrival, Recorded},
    sampling::OpenTrial,
    store::{
        read::Found,
        record::{Header, Record, Start},
    },
    sys::interrupt,
    text::printable,
    trial::Distrusted,
    trial::Finding,
    workspace::with_restarts,
};

#[derive(Clone, Copy)]
pub struct Manner {
    pub with_fault: bool,
    pub in_gdb: bool,
    /// `sharedFiles` are the real ones, which the run may then change.
    pub shares_files: bool,
}

pub struct Replay<'a> {
    found: &'a Found,
    section: Reopened,
    manner: Manner,
}

pub enum Step<'a> {
    /// Something is not as the campaign had it.
    Differs(&'a str),
    /// Nothing like the recorded fault turned up.
    Lost,
    /// One for each fault, in their order.
    Arrived(&'a [Arrival]),
    Ended(&'a Finding, Likeness),
}

type Listener<'a> = &'a mut dyn FnMut(Step) -> Result<()>;

/// How a repeat's result compares with the record's.
pub struct Likeness {
    pub is_same: bool,
    pub account: String,
}

impl<'a> Replay<'a> {
    pub fn open(found: &'a Found, manner: Manner) -> Result<Self> {
        let Record { id, outcome, reason, .. } = &found.record;
        ensure!(
            *outcome != Outcome::Failed,
            "run {id} failed ({}), so there is nothing to repeat; choose another",
            reason.as_deref().unwrap_or("for no known reason")
        );
        let header = &found.source.header;
        let point = found.record.point.as_deref().and_then(|point| Point::parse(point).ok());
        let occasion = Occasion {
            part: &found.source.part,
            stored: header.sections.get(found.section).context("the campaign has no such section")?,
            start: start_of(header, &found.record),
            library_cache_bytes: point.and_then(|point| point.cache),
            shares_files: manner.shares_files,
        };
        Ok(Self { found, section: reopen(&occasion)?, manner })
    }

    fn settings(&self) -> &Settings {
        &self.section.section.settings
    }

    pub fn run(&self, tell: Listener) -> Result<()> {
        self.section.differences.iter().try_for_each(|difference| tell(Step::Differs(difference)))?;
        let shared = &self.found.source.header.sections[self.found.section].settings.shared_files;
        let ran = self.repeat(tell);
        if shared.is_empty() || self.manner.shares_files || interrupt::check().is_err() {
            return ran;
        }
        ran.context("a replay keeps even sharedFiles private; if the run needs the real ones, add --share-files")
    }

    fn repeat(&self, tell: Listener) -> Result<()> {
        let Reopened { judge, baseline, schedule, .. } = &self.section;
        let settings = self.settings();
        let record = &self.found.record;
        let seed = self.found.source.header.seed;
        let plan = Plan {
            seed,
            section: &settings.section,
            baseline,
            schedule,
            judge,
            injections: 1,
            jobs: 1,
            distrusted: Distrusted::default(),
        };
        let injections = &record.injections();
        ensure!(!injections.is_empty(), "the record of run {} has no fault; restore it from a copy", record.id);
        let recorded =
            Recorded { iteration: record.iteration, draws: record.draws, is_of_sweep: settings.is_sweep, injections };
        let Some(native) = self.native_engine()? else { return self.run_in_own_engine(&plan, &recorded, tell) };
        let gdb = self.manner.in_gdb.then(|| find_gdb(settings)).transpose()?;
        let scratch = self.section.scratch()?;
        let native = self.rehearse(native, &scratch, &plan, tell)?;
        with_restarts(|| {
            replay::replay((&native, &scratch), &plan, &recorded, self.manner.with_fault, |stopped| {
                let Some(stopped) = stopped else { return tell(Step::Lost) };
                tell(Step::Arrived(&stopped.arrivals))?;
                let mut ended = |finding: &Finding| tell(Step::Ended(finding, self.compare(finding)?));
                let Some((executable, arguments)) = &gdb else { return ended(&stopped.finish()?) };
                let mut gdb = Command::new(executable);
                gdb.args(arguments);
                stopped.debug(gdb, &mut ended)
            })
        })
    }

    /// Gives the setup whose run without a fault is right: one with the campaign's environment, or else with all of ours.
    fn rehearse(&self, mut native: Setup, scratch: &Path, plan: &Plan, tell: Listener) -> Result<Setup> {
        let then = start_of(&self.found.source.header, &self.found.record).inherited.as_ref();
        let bytes = then.map(|then| then.kernel_mapping_bytes);
        native.kernel_mapping_bytes = bytes.filter(|&bytes| bytes != inherited::kernel_mapping_bytes());
        let mut rehearsed = replay::rehearse(&native, scratch, plan);
        // A kernel may forbid moving its vDSO.
        if rehearsed.is_err() && native.kernel_mapping_bytes.take().is_some() {
            rehearsed = Ok(replay::rehearse(&native, scratch, plan)?);
            tell(Step::Differs("this kernel's vDSO has another size, so libraries load at other addresses"))?;
        }
        let verdict = rehearsed?;
        if verdict.is_as_baseline() {
            return Ok(native);
        }
        let wrong = printable(&FailedControl(verdict.into()).to_string());
        if let Some(fuller) = &self.section.fuller_environment {
            let shaped = inherited::variables();
            inherited::replace(Some(fuller.clone()));
            let mut other = Setup::new(&native.settings)?;
            other.kernel_mapping_bytes = native.kernel_mapping_bytes;
            if replay::rehearse(&other, scratch, plan)?.is_as_baseline() {
                tell(Step::Differs("the program needs variables that are not stored, so it has your environment"))?;
                return Ok(other);
            }
            inherited::replace(Some(shaped));
        }
        tell(Step::Differs(&wrong))?;
        Ok(native)
    }

    /// `None` where the gdb engine must repeat its run, or can do so exactly.
    fn native_engine(&self) -> Result<Option<Setup>> {
        let settings = self.settings();
        let record = &self.found.record;
        let native = Setup::new(&settings.with_stdin(self.section.target.piped_input.as_deref()));
        if record.engine != "gdb" {
            return native.map(Some);
        }
        let native = native.ok().filter(|_| settings.gdb.needed_because.is_none());
        if self.manner.with_fault && !self.manner.in_gdb {
            return Ok(native.filter(|_| record.hit.is_none()));
        }
        native.map(Some).context("only the gdb engine can run this section; replay it without --gdb and --no-fault")
    }

    fn run_in_own_engine(&self, plan: &Plan, recorded: &Recorded, tell: Listener) -> Result<()> {
        // GDB passes our own environment on.
        let ours = differing_variables(&self.section.section, &std::env::vars_os().collect())?;
        if let Some(difference) = ours.filter(|ours| !self.section.differences.contains(ours)) {
            tell(Step::Differs(&difference))?;
        }
        let mut worker = self.section.target.engine.worker(&self.section.scratch()?)?;
        worker.prepare(plan)?;
        let mut open = Vec::from_iter(recorded.specification(plan).into_iter().map(OpenTrial::new));
        worker.inject(plan, &mut open, true, &mut |trial| {
            let injections = &trial.finding.injections;
            let arrivals = injections.iter().zip(recorded.injections).enumerate().map(|(index, (now, then))| {
                if now.hit.is_some() && now.hit == then.hit {
                    return replay::judge_hit(recorded, index, &now.fault, plan.baseline.threads > 1);
                }
                let account = "the gdb engine drew the fault again, and cannot stop at one instruction twice".into();
                Arrival { is_exact: false, account, fault: now.fault.clone() }
            });
            let arrivals = Vec::from_iter(arrivals);
            tell(if arrivals.len() < recorded.injections.len() { Step::Lost } else { Step::Arrived(&arrivals) })?;
            tell(Step::Ended(&trial.finding, self.compare(&trial.finding)?))
        })
    }

    fn compare(&self, finding: &Finding) -> Result<Likeness> {
        let record = &self.found.record;
        let verdict = &finding.verdict;
        let likeness = |is_same, account: &str| Ok(Likeness { is_same, account: account.into() });
        if !self.manner.with_fault {
            let is_same = verdict.is_as_baseline();
            return likeness(is_same, if is_same { "as it should be" } else { "though nothing was corrupted" });
        }
        let ends_alike = (&verdict.signal, verdict.exit_code) == (&record.signal, record.exit_code);
        if verdict.outcome != record.outcome || (record.outcome == Outcome::Crash && !ends_alike) {
            let recorded = in_words(record.outcome, record.signal.as_deref(), record.exit_code);
            return likeness(false, &format!("but the record has {recorded}"));
        }
        if let Some(then) = record.success.filter(|&then| then != verdict.is_success) {
            return likeness(
                false,
                if then { "but no success, as the record has" } else { "but the record has no success" },
            );
        }
        if let Some(then) = record.critical.filter(|&then| then != verdict.is_critical) {
            return likeness(
                false,
                if then { "but not critical, as the record is" } else { "but critical, unlike the record" },
            );
        }
        let saved = record.output.as_ref().map(|path| self.found.source.logs.join(path)).filter(|path| path.is_file());
        match saved {
            _ if record.outcome != Outcome::Sdc => likeness(true, "as recorded"),
            Some(saved) => match self.first_difference(&saved, &verdict.wrong_outputs)? {
                None => likeness(true, "as recorded, with the same output"),
                Some(first) => likeness(false, &format!("but its output is not the saved one: {first}")),
            },
            _ if verdict.severity == record.severity => {
                likeness(true, "as recorded, and as far from the gold (the output was not saved)")
            }
            _ => likeness(false, "but it differs from the gold in another way than the record says"),
        }
    }

    /// With no tolerance, but still without the text that differs in every run. The others lie beside `first_saved`.
    fn first_difference(&self, first_saved: &Path, outputs: &[(String, PathBuf)]) -> Result<Option<String>> {
        let settings = self.settings();
        let Comparison { format, only_lines, ignore_lines, ignore_text, .. } = settings.comparison.clone();
        // Not every output need be an array.
        let format = if format == OutputFormat::Text { format } else { OutputFormat::Exact };
        let keeps_binaries = format == OutputFormat::Text || only_lines.is_some();
        let keeps_binaries = keeps_binaries && self.section.judge.gold.files.len() > 1;
        let comparison = Comparison { format, only_lines, ignore_lines, ignore_text, ..Comparison::default() };
        let of_text = Comparer::new(&Settings { comparison, ..settings.clone() })?;
        let of_bytes = Comparer::new(&Settings::default())?;
        for (index, (name, output)) in outputs.iter().enumerate() {
            let saved = if index == 0 { first_saved.to_owned() } else { first_saved.with_file_name(name) };
            if !saved.is_file() {
                return Ok(Some(format!("{name} is wrong too")));
            }
            let comparer = if keeps_binaries && is_binary(&saved) { &of_bytes } else { &of_text };
            if let Some(severity) = comparer.difference(&saved, output)? {
                return Ok(Some(severity.first));
            }
        }
        Ok(None)
    }
}

/// The start or resume that made a run.
fn start_of<'a>(header: &'a Header, record: &Record) -> &'a Start {
    record.resume.and_then(|number| header.resumed.get(number.checked_sub(1)?)).unwrap_or(&header.started)
}

/// Such as `crash (SIGSEGV)`.
pub fn in_words(outcome: Outcome, signal: Option<&str>, exit_code: Option<i32>) -> String {
    match (outcome, signal, exit_code) {
        (Outcome::Crash, Some(signal), _) => format!("crash ({signal})"),
        (Outcome::Crash, _, Some(code)) => format!("crash (exit status {code})"),
        _ => outcome.name().to_owned(),
    }
}
