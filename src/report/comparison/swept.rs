//! What one sweep has tried, and where its faults did harm.

use std::collections::{BTreeMap, HashMap};

use crate::{fault::Fault, outcome::Outcome, store::record::Record};

/// An instruction, and what a fault hit while it was about to run.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub instruction_at: Option<String>,
    pub instruction: Option<String>,
    /// A register or a variable.
    pub target: Option<String>,
}

/// Runs that differ only in their bits, or in the rounds of a loop.
pub struct Alike {
    pub runs: u64,
    /// The lowest iteration, and its run's id.
    pub first: (u64, String),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Effect {
    pub outcome: Outcome,
    pub is_success: bool,
    pub is_critical: bool,
}

/// It grows with the program's code, not with the runs.
#[derive(Default)]
pub struct Swept {
    pub places: Vec<Place>,
    indexes: HashMap<Place, usize>,
    /// By the places of their faults, and their effect. Harmless runs are left out.
    pub harm: BTreeMap<(Vec<usize>, Effect), Alike>,
}

impl Swept {
    pub fn add(&mut self, record: &Record) {
        let places = Vec::from_iter(record.injections().into_iter().map(|injection| self.index(injection.fault)));
        let is_success = record.success == Some(true);
        if is_success || !matches!(record.outcome, Outcome::Masked | Outcome::Detected | Outcome::Failed) {
            let first = (record.iteration, record.id.clone());
            let effect = Effect { outcome: record.outcome, is_success, is_critical: record.critical == Some(true) };
            let alike = self.harm.entry((places, effect));
            alike.or_insert_with(|| Alike { runs: 0, first: first.clone() }).add(&Alike { runs: 1, first });
        }
    }

    fn index(&mut self, fault: Fault) -> usize {
        let Fault { function, at_file, at_line, instruction_at, instruction, register, variable, .. } = fault;
        let place = Place {
            function,
            file: at_file,
            line: at_line,
            instruction_at,
            instruction,
            target: variable.or(register),
        };
        *self.indexes.entry(place).or_insert_with_key(|place| {
            self.places.push(place.clone());
            self.places.len() - 1
        })
    }
}

impl Alike {
    pub fn add(&mut self, other: &Self) {
        self.runs += other.runs;
        if other.first < self.first {
            self.first = other.first.clone();
        }
    }
}
