//! One experiment's share of an overview.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value, json};

use crate::{
    fault::{Model, Site},
    report::{
        groups::{By, Dimension, Group, Key},
        kind::{Kind, failures_named},
        tally::{Tally, portion, share_json},
    },
    store::record::Checked,
};

pub struct Part {
    pub id: String,
    /// What its total and its remarks are called.
    pub name: String,
    pub section: String,
    pub written_section: String,
    pub tags: BTreeMap<String, String>,
    pub site: Option<Site>,
    pub model: Option<Model>,
    /// If all faults fell in one.
    pub program: Option<String>,
    pub warnings: Vec<String>,
    pub checked: Option<Checked>,
    pub total: Tally,
    pub groups: Vec<Group>,
    /// That of the values in each group of one bit, where the type is no key.
    pub types: HashMap<Vec<Key>, Key>,
    /// What a reader of its ranking must know.
    pub remarks: Vec<String>,
    /// `--top` has left it out.
    pub is_hidden: bool,
}

impl Part {
    /// The key that all of its groups have at this level.
    pub fn common_key(&self, level: usize) -> Option<&Key> {
        let first = &self.groups.first()?.keys[level];
        self.groups.iter().all(|group| group.keys[level] == *first).then_some(first)
    }

    pub fn value_of(&self, dimension: &Dimension) -> Option<&str> {
        match dimension {
            Dimension::Tag(name) => self.tags.get(name).map(String::as_str),
            Dimension::Field(By::Program) => self.program.as_deref(),
            Dimension::Field(By::Site) => self.site.map(Site::name),
            Dimension::Field(By::Model) => self.model.map(Model::name),
            Dimension::Field(_) => None,
        }
    }

    /// Says where a ranking at this level is no advice.
    pub fn remark_on_ranking(&mut self, level: usize, by: &Dimension, ranked_by: &[Kind]) {
        let (what, key) = (failures_named(ranked_by), by.name());
        let all = self.total.of(ranked_by);
        let unnamed = self.groups.iter().filter(|group| group.keys[level] == Key::None);
        let unnamed = unnamed.fold(Tally::default(), |sum, group| sum.plus(&group.tally)).of(ranked_by);
        if all.runs() == 0 && self.total.runs() > 0 && self.total.successes().unwrap_or_default().runs() == 0 {
            self.remarks.push(format!("There are no {what}, so there is nothing to rank."));
        } else if unnamed.weight() * 2.0 > all.weight() && *by != Dimension::Field(By::Signal) {
            let portion = portion(unnamed, all, |runs| runs.to_string());
            self.remarks.push(format!(
                "Most {what} ({portion}) lie in (none), with no known {key}; the ranking covers only the rest."
            ));
        }
    }

    /// Keeps the first values of the key at this level, for each combination of the keys before it.
    pub fn keep_first(&mut self, count: usize, level: usize) {
        let mut seen: HashMap<Vec<Key>, (Key, usize)> = HashMap::new();
        self.groups.retain(|Group { keys, .. }| {
            let (last, rank) = seen.entry(keys[..level].to_vec()).or_insert_with(|| (keys[level].clone(), 0));
            if *last != keys[level] {
                (*last, *rank) = (keys[level].clone(), *rank + 1);
            }
            *rank < count
        });
    }

    pub fn row(&self, group: &Group, by: &[Dimension], ranked_by: &[Kind]) -> Value {
        let mut row = group.tally.to_json(&group.name, &self.total);
        row["share_of_failures"] = share_json(group.tally.of(ranked_by), self.total.of(ranked_by));
        let key_of = |field| by.iter().position(|by| *by == Dimension::Field(field)).map(|level| &group.keys[level]);
        if let Some(Key::Place(file, line, _)) = group.keys.iter().find(|key| matches!(key, Key::Place(..))) {
            row["variable"] = Value::Null;
            row["file"] = json!(file);
            row["line"] = json!(line);
        }
        if let Some(Key::Place(.., Some(name)) | Key::Name(name)) = key_of(By::Variable) {
            row["variable"] = json!(name);
        }
        if let Some(key) = key_of(By::Member) {
            row["member"] = key_json(&Dimension::Field(By::Member), key);
        }
        if let Some(key) = key_of(By::Type).or(self.types.get(&group.keys)) {
            row["type"] = key_json(&Dimension::Field(By::Type), key);
        }
        row["keys"] = Map::from_iter(by.iter().zip(&group.keys).map(|(by, key)| (by.name(), key_json(by, key)))).into();
        row["experiment"] = json!(self.id);
        row["section"] = json!(self.section);
        row["written_section"] = json!(self.written_section);
        let field = Dimension::Field;
        for by in [By::Program, By::Site, By::Model] {
            row[by.name()] = key_of(by).map_or(json!(self.value_of(&field(by))), |key| key_json(&field(by), key));
        }
        row["tags"] = json!(self.tags);
        row["notes"] = json!([&self.warnings[..], &self.remarks].concat());
        row
    }
}

fn key_json(by: &Dimension, key: &Key) -> Value {
    match (by, key) {
        (_, Key::None) => Value::Null,
        (Dimension::Field(_), Key::Number(number)) => json!(number),
        (_, Key::Place(.., Some(variable))) => json!(variable),
        _ => json!(key.label(false)),
    }
}
