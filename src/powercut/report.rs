//! What was found, as text and as JSON.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use serde::Serialize;

use super::{
    causes::Cause,
    damage::{Damage, sectors},
    disk::{Loss, State},
    model::Model,
};
use crate::{
    storage::{
        layout::{self, field, more, with_source},
        record::{Action, Change, Id, Op, Record, Scope},
    },
    text::counted,
};

const LOSSES_SHOWN: usize = 8;

#[derive(Serialize)]
pub struct Report {
    pub format_version: u32,
    pub model: Model,
    pub operations: usize,
    pub cuts: usize,
    pub states: usize,
    pub broken: usize,
    pub capped: bool,
    pub capped_cuts: usize,
    pub limit_per_cut: usize,
    pub max_states: usize,
    pub seed: u64,
    /// One for each cause.
    pub failures: Vec<Failure>,
    pub warnings: Vec<String>,
    pub io_uring_refused: bool,
    /// Only with `--recover`.
    pub recovery: Option<RecoveryCounts>,
}

#[derive(Serialize)]
pub struct RecoveryCounts {
    /// The recoveries that were recorded, and those of them that changed a file.
    pub recorded: usize,
    pub changing: usize,
    /// The states after a second cut, which are among the report's.
    pub states: usize,
    pub capped: bool,
}

#[derive(Serialize)]
pub struct Failure {
    pub states: usize,
    pub promise: Option<String>,
    message: String,
    /// Where `cut` is one in the recovery, the cut before it.
    pub first_cut: Option<Cut>,
    #[serde(flatten)]
    cut: Cut,
    missing_syncs: Vec<String>,
    remedy: String,
    pub folder: PathBuf,
}

#[derive(Serialize)]
pub struct Cut {
    cut_after: String,
    cut_source: Vec<String>,
    lost: Vec<Lost>,
}

#[derive(Serialize)]
struct Lost {
    operation: String,
    #[serde(rename = "fate")]
    damage: Damage,
    source: Vec<String>,
}

impl Failure {
    /// `printed` is how much had been printed at the example's cut.
    pub fn new(record: &Record, cause: Cause, printed: usize) -> Self {
        let state = &cause.example.state;
        let missing_syncs = missing_syncs(record, state);
        Self {
            states: cause.states,
            promise: record.last_promise(printed),
            first_cut: None,
            cut: Cut::new(record, state),
            remedy: remedy(record, state, &missing_syncs),
            missing_syncs,
            message: cause.example.message,
            folder: PathBuf::new(),
        }
    }
}

impl Cut {
    pub fn new(record: &Record, state: &State) -> Self {
        let lost = state.losses.iter().map(|&(op, damage)| {
            let op = &record.ops[op];
            Lost { operation: op.text.clone(), damage, source: op.source.clone() }
        });
        Self {
            cut_after: cut_after(record, state),
            cut_source: record.before(state.cut).map(|op| op.source.clone()).unwrap_or_default(),
            lost: lost.collect(),
        }
    }

    fn show(&self, f: &mut fmt::Formatter, label: &str) -> fmt::Result {
        let mut lost: Vec<String> = (self.lost.iter().take(LOSSES_SHOWN))
            .flat_map(|lost| with_source(format!("{}: {}", lost.operation, lost.damage.describe()), &lost.source))
            .chain(more(self.lost.len(), LOSSES_SHOWN))
            .collect();
        if lost.is_empty() {
            lost.push("nothing".into());
        }
        field(f, label, with_source(self.cut_after.clone(), &self.cut_source))?;
        field(f, "lost", lost)
    }
}

pub fn cut_after(record: &Record, state: &State) -> String {
    match record.before(state.cut) {
        None => "the start".into(),
        Some(Op { action: Action::Promise(text), .. }) => {
            format!("the promise {}", record.last_promise(text.end).unwrap_or_default())
        }
        Some(op) => op.text.clone(),
    }
}

/// The first few losses, in one line.
pub fn summary(record: &Record, state: &State) -> String {
    let shown = state.losses.iter().take(LOSSES_SHOWN);
    let mut parts: Vec<_> =
        shown.map(|&(op, damage)| format!("{}: {}", record.ops[op].text, damage.describe())).collect();
    parts.extend(more(state.losses.len(), LOSSES_SHOWN));
    if parts.is_empty() { "nothing lost".into() } else { parts.join("; ") }
}

/// For each inode, the first loss that a sync before the cut would have ruled out.
fn unsynced(record: &Record, state: &State) -> BTreeMap<Id, usize> {
    let earlier =
        state.losses.iter().rev().filter(|&&loss| loss.0 + 1 != state.cut && !outlasts_sync(record, state, loss));
    earlier.filter_map(|&(op, _)| Some((record.ops[op].change()?.0, op))).collect()
}

/// Whether the bytes behind a truncation come back although the file was synced after it.
fn outlasts_sync(record: &Record, state: &State, (op, damage): Loss) -> bool {
    let Some((id, _)) = record.ops[op].change() else { return false };
    let syncs = |op: &Op| match &op.action {
        Action::Sync { scope: Scope::Data(_, range), .. } if range.end != u64::MAX => false,
        Action::Sync { scope, .. } => scope.includes(id),
        _ => false,
    };
    damage == Damage::TailNotCleared && record.ops[op..state.cut].iter().any(syncs)
}

fn missing_syncs(record: &Record, state: &State) -> Vec<String> {
    let name = |(id, op): (Id, usize)| {
        let kind = if record.nodes[id].entries().is_some() { "directory" } else { "file" };
        format!("fsync of the {kind} {}", record.ops[op].path)
    };
    unsynced(record, state).into_iter().map(name).collect()
}

/// Whether a write comes straight after a sync of its file, as when `close` empties a buffer.
fn follows_its_sync(record: &Record, id: Id, op: usize) -> bool {
    let previous = record.before(op).map(|op| &op.action);
    matches!(record.ops[op].change(), Some((_, Change::Write(_))))
        && matches!(previous, Some(Action::Sync { scope: Scope::Inode(synced) | Scope::Data(synced, _), .. }) if *synced == id)
}

fn remedy(record: &Record, state: &State, missing_syncs: &[String]) -> String {
    if let Some(&(op, _)) = state.losses.iter().find(|loss| loss.1 == Damage::TargetRemoved) {
        return format!(
            "missing fsync of the file that is moved, or of its old directory, right before: {}",
            record.ops[op].text
        );
    }
    if !missing_syncs.is_empty() {
        let first = missing_syncs.iter().take(LOSSES_SHOWN).cloned().chain(more(missing_syncs.len(), LOSSES_SHOWN));
        let is_late = unsynced(record, state).into_iter().any(|(id, op)| follows_its_sync(record, id, op));
        let hint =
            if is_late { " (the write comes after the file's sync; if it was buffered, flush first)" } else { "" };
        let syncs = first.collect::<Vec<_>>().join(" and ");
        let step = cut_after(record, state);
        return format!("missing {syncs}, before: {step}{hint}");
    }
    if state.losses.iter().any(|&loss| outlasts_sync(record, state, loss)) {
        return "no sync helps, since old bytes can return as a truncated file grows; write zeros over the rest of the \
                block and sync them before the truncation"
            .into();
    }
    match record.before(state.cut).map(|op| &op.action) {
        None => "the check rejects what the setup left, before the workload did anything; make it accept that".into(),
        Some(Action::Promise(_)) => "the promise comes before the data is written; flush and sync first".into(),
        Some(Action::Change(_, Change::Write(write)))
            if !state.losses.is_empty() && !write.grows && sectors(write) == 1 =>
        {
            "no sync helps, since a cut can tear this write, unless the disk writes a sector whole, as every --model \
             but posix assumes; else write a new file, sync it and rename it into place"
                .into()
        }
        Some(Action::Change(_, Change::Write(_))) if !state.losses.is_empty() => {
            "no sync helps, since a cut can tear this write; write a new file, sync it and rename it into place, or \
             let the reader detect a torn record"
                .into()
        }
        _ => "no sync helps, since the files are broken between two steps; make the change in one step, such as the \
              rename of a complete, synced file"
            .into(),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { states, broken, cuts, operations, .. } = self;
        layout::causes(f, &self.failures, |failure| counted(failure.states, "state"))?;
        let extent = format!("{}, {}", counted(*cuts, "cut"), counted(*operations, "operation"));
        match (broken, self.capped) {
            (0, false) => writeln!(f, "SAFE: none of {} is broken ({extent}).", counted(*states, "crash state"))?,
            (0, true) => writeln!(f, "NONE FOUND: none of the {states} crash states tried is broken ({extent}).")?,
            _ => writeln!(f, "BROKEN: {broken} of {states} crash states ({extent}).")?,
        }
        if let Some(RecoveryCounts { recorded, changing, states, capped }) = &self.recovery {
            let rest = if *capped { " That search was capped; raise --limit-per-cut and --max-states." } else { "" };
            writeln!(
                f,
                "{states} of the states follow a second cut. The recovery changed files in {changing} of its {}.{rest}",
                counted(*recorded, "recorded run")
            )?;
        }
        if self.capped_cuts > 0 {
            writeln!(
                f,
                "The search was capped at {} of {cuts} cuts, so other states may be broken. Raise --limit-per-cut ({}) \
                 and --max-states ({}), or change --seed ({}).",
                self.capped_cuts, self.limit_per_cut, self.max_states, self.seed
            )?;
        }
        writeln!(f, "These are counts of states that the model allows, not probabilities.")?;
        layout::remarks(f, &self.warnings, self.io_uring_refused)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        field(f, "last promise", [self.promise.as_deref().unwrap_or("(none yet)")])?;
        field(f, "check says", layout::message(&self.message))?;
        if let Some(first) = &self.first_cut {
            first.show(f, "cut after")?;
        }
        self.cut.show(f, if self.first_cut.is_some() { "recovery cut" } else { "cut after" })?;
        field(f, "remedy", [&self.remedy])?;
        field(f, "kept in", [self.folder.display().to_string()])
    }
}
