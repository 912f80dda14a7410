//! What `stats` shows: the groups of each experiment.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    groups::{By, Group, Grouping, Key},
    table::{self, Block},
    tally::{FAILURES, Tally},
    tolerance::Rescoring,
};
use crate::store::{
    read::{Experiment, Results, Survey},
    record::Checked,
};

pub struct Overview {
    by: Vec<By>,
    parts: Vec<Part>,
    /// What is amiss with the files.
    pub notes: Vec<String>,
    /// What a reader of the rates must know.
    pub warnings: Vec<String>,
}

/// One experiment.
struct Part {
    id: String,
    name: String,
    warnings: Vec<String>,
    checked: Option<Checked>,
    total: Tally,
    groups: Vec<Group>,
}

type Gathered = BTreeMap<usize, (Tally, Grouping, Rescoring)>;

impl Overview {
    pub fn new(results: &Results, by: &[By], tolerance: Option<f64>) -> Result<Self> {
        let keys: Vec<By> = by.iter().copied().filter(|&by| by != By::Section).collect();
        let start = || (Tally::default(), Grouping::new(&keys), Rescoring::default());
        let (mut gathered, survey) = results.gather(|gathered: &mut Gathered, mut run| {
            if run.counts() {
                let (total, grouping, rescoring) = gathered.entry(run.experiment).or_insert_with(start);
                tolerance.into_iter().for_each(|tolerance| rescoring.apply(tolerance, &mut run));
                total.add(&run);
                grouping.add(&run);
            }
        })?;
        let mut parts = Vec::new();
        let mut all_warnings = survey.warnings();
        for (index, experiment) in in_order(&survey) {
            let blank = Tally::new(experiment.design.judges_output());
            let (total, grouping, rescoring) = gathered.remove(&index).unwrap_or_else(start);
            let mut warnings = experiment.warnings();
            let mut groups = grouping.groups(&FAILURES);
            if let Some(tolerance) = tolerance.filter(|_| total.runs() > 0) {
                let note = rescoring.conclude(tolerance, experiment)?;
                warnings.push(note.clone());
                all_warnings.push(note);
            }
            if groups.is_empty() && keys.is_empty() {
                groups.push(Group { keys: vec![], name: String::new(), tally: blank.clone() });
            }
            let id = experiment.id();
            let name = experiment.name();
            let checked = Some(experiment.checked()).filter(Checked::is_known);
            parts.push(Part { id, name, warnings, checked, total: total.plus(&blank), groups });
        }
        let has_namesakes = parts.iter().any(|part| part.name != part.id);
        let mut overview = Self { by: keys, parts, notes: survey.notes, warnings: all_warnings };
        if by.contains(&By::Section) || has_namesakes || overview.needs_sections() {
            overview.name_sections();
        }
        Ok(overview)
    }

    /// They are needless where each experiment is one group with a name of its own, as with a section for each model.
    fn needs_sections(&self) -> bool {
        let mut names = HashSet::new();
        let is_clear = |part: &Part| matches!(&part.groups[..], [only] if names.insert(only.name.clone()));
        self.parts.len() > 1 && (self.is_ranked() || !self.parts.iter().all(is_clear))
    }

    fn name_sections(&mut self) {
        for Part { name, groups, .. } in &mut self.parts {
            for group in groups {
                group.name = if self.by.is_empty() { name.clone() } else { format!("{name} / {}", group.name) };
            }
        }
        self.by.insert(0, By::Section);
    }

    fn is_ranked(&self) -> bool {
        self.by.iter().any(|by| by.is_ranked())
    }

    /// Keeps the first groups of each experiment, or the first experiments if each is one group.
    pub fn keep_first(&mut self, count: usize) {
        let is_flat = self.parts.iter().all(|part| part.groups.len() <= 1) && !self.is_ranked();
        for (index, part) in self.parts.iter_mut().enumerate() {
            part.groups.truncate(if is_flat && index >= count { 0 } else { count });
        }
    }

    pub fn to_table(&self) -> String {
        let block = |part: &Part| Block {
            name: part.name.clone(),
            rows: part.groups.iter().map(|group| (group.name.clone(), group.tally.clone())).collect(),
            total: part.total.clone(),
        };
        let shown = self.parts.iter().filter(|part| !part.groups.is_empty() || part.total.runs() == 0);
        let title = self.by.iter().map(|by| by.name()).collect::<Vec<_>>().join(" / ");
        table::outcomes(&title, &Vec::from_iter(shown.map(block)), self.is_ranked())
    }

    /// How much each experiment has checked itself, by its id.
    pub fn checked(&self) -> impl Iterator<Item = (&str, &Checked)> {
        self.parts.iter().filter_map(|part| Some((&*part.id, part.checked.as_ref()?)))
    }

    /// One for each group.
    pub fn rows(&self) -> impl Iterator<Item = Value> {
        self.parts.iter().flat_map(|part| part.groups.iter().map(|group| part.row(group)))
    }

    pub fn to_json(&self) -> Value {
        let counted: Vec<_> = self.parts.iter().map(|part| &part.total).filter(|total| total.runs() > 0).collect();
        let sum = counted.iter().fold(Tally::default(), |sum, total| sum.plus(total));
        let total = match (&counted[..], &self.parts[..]) {
            ([], [Part { total, .. }]) => total.to_json("total", total),
            ([] | [_], _) => sum.to_json("total", &sum),
            _ => sum.to_json_of_counts("total"),
        };
        let mut all = json!({"total": total, "notes": ([&self.notes[..], &self.warnings].concat())});
        all["checked"] = self.checked().map(|(id, checked)| (id, json!(checked))).collect();
        // `json!` would copy them.
        all["groups"] = self.rows().collect();
        all
    }
}

impl Part {
    fn row(&self, group: &Group) -> Value {
        let mut row = group.tally.to_json(&group.name, &self.total);
        if let Some(Key::Place(file, line, variable)) = group.keys.iter().find(|key| matches!(key, Key::Place(..))) {
            row["variable"] = json!(variable);
            row["file"] = json!(file);
            row["line"] = json!(line);
        }
        row["experiment"] = json!(self.id);
        row["notes"] = json!(self.warnings);
        row
    }
}

/// By their sections' names, and then the earliest first.
fn in_order<'s, 'a>(survey: &'s Survey<'a>) -> Vec<(usize, &'s Experiment<'a>)> {
    let mut experiments: Vec<_> = survey.experiments.iter().enumerate().collect();
    experiments.sort_by_key(|(_, experiment)| &experiment.section);
    experiments
}
