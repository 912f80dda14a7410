//! What a pilot saw, and the chances and weights that follow from it.
//!
//! A balanced trial makes the choices of one plain trial after another, and keeps each with its group's chance. Its
//! weight undoes that chance, so a wrong pilot costs evenness and never biases a rate.

use std::collections::BTreeMap;

use crate::{fault::Fault, stats::Z};

/// `--balance`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum GroupBy {
    Variable,
    Function,
}

/// A row of `stats --by variable` or `--by function`. The faults that name neither are one group too.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    pub name: Option<String>,
    /// Where a variable is declared.
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Sighted {
    pub group: Group,
    /// At how many of the pilot's stops a plain trial would have chosen it.
    pub stops: u64,
}

/// It is frozen before a section's first fault.
#[derive(Debug, Clone, PartialEq)]
pub struct Balance {
    pub by: GroupBy,
    /// A group with more stops than this is thinned to as many. The others, seen or not, keep every fault.
    pub level: u64,
    pub groups: Vec<Sighted>,
}

impl GroupBy {
    pub fn name(self) -> &'static str {
        ["variable", "function"][self as usize]
    }

    pub fn group_of(self, fault: &Fault) -> Group {
        match self {
            Self::Variable => Group { name: fault.variable.clone(), file: fault.file.clone(), line: fault.line },
            Self::Function => Group { name: fault.function.clone(), file: None, line: None },
        }
    }
}

impl Balance {
    /// The evenest one with which a run takes at most `most_choices` choices on average. `None` if nothing was seen.
    pub fn new(by: GroupBy, seen: BTreeMap<Group, u64>, most_choices: u64) -> Option<Self> {
        let rarest = *seen.values().min()?;
        // Chance may have given the rarest groups too many stops, and thinning them would lose what is hardest to get.
        let level = rarest + (Z * (rarest as f64).sqrt()).ceil() as u64;
        let groups = Vec::from_iter(seen.into_iter().map(|(group, stops)| Sighted { group, stops }));
        let mut balance = Self { by, level, groups };
        while balance.choices_for_a_run() > most_choices as f64 {
            balance.level += 1;
        }
        Some(balance)
    }

    /// Otherwise it is damaged, and a trial might never end.
    pub fn is_sound(&self) -> bool {
        self.level > 0 && !self.groups.is_empty() && self.groups.iter().all(|it| (1..1 << 32).contains(&it.stops))
    }

    pub fn stops(&self) -> u64 {
        self.groups.iter().map(|it| it.stops).sum()
    }

    fn kept_stops(&self) -> u64 {
        self.groups.iter().map(|it| it.stops.min(self.level)).sum()
    }

    /// On average, if the pilot is right.
    pub fn choices_for_a_run(&self) -> f64 {
        self.stops() as f64 / self.kept_stops() as f64
    }

    /// That a choice is kept. A failure to choose has the mean chance, so failed runs are as frequent as they are in a
    /// plain campaign.
    pub fn chance(&self, fault: Option<&Fault>) -> f64 {
        let Some(group) = fault.map(|fault| self.by.group_of(fault)) else { return self.choices_for_a_run().recip() };
        let sighted = self.groups.iter().find(|it| it.group == group);
        sighted.map_or(1.0, |it| (self.level as f64 / it.stops as f64).min(1.0))
    }

    /// Their mean is about 1, so runs of other pilots and of plain campaigns can be added.
    pub fn weight(&self, fault: Option<&Fault>) -> f64 {
        self.chance(None) / self.chance(fault)
    }

    /// The groups that get less than half the runs of a thinned one.
    pub fn too_rare(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(|it| 2 * it.stops < self.level).map(|it| &it.group)
    }

    /// So many runs give each of the other groups at least `each`, as far as the pilot can tell.
    pub fn runs_to_give(&self, each: u64) -> u64 {
        let kept = |it: &Sighted| {
            let stops = it.stops as f64;
            // Its true share may be a standard error less than the pilot's.
            (it.stops.min(self.level) as f64) * stops / (stops + stops.sqrt())
        };
        let served = self.groups.iter().filter(|it| 2 * it.stops >= self.level);
        let least = served.map(kept).fold(self.level as f64, f64::min);
        let with_reserve = each as f64 + Z * (each as f64).sqrt();
        (with_reserve * self.kept_stops() as f64 / least).ceil() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(name: &str) -> Fault {
        Fault { function: Some(name.into()), ..Fault::default() }
    }

    fn balance(seen: &[(&str, u64)], most_choices: u64) -> Balance {
        let seen = seen.iter().map(|&(name, stops)| (GroupBy::Function.group_of(&fault(name)), stops));
        Balance::new(GroupBy::Function, seen.collect(), most_choices).unwrap()
    }

    #[test]
    fn common_groups_are_thinned_and_the_rare_and_unseen_are_not() {
        let balance = balance(&[("common", 600), ("less", 300), ("rare", 100)], 100);
        let chances = ["common", "less", "rare", "unseen"].map(|name| balance.chance(Some(&fault(name))));
        assert_eq!((balance.level, chances), (120, [0.2, 0.4, 1.0, 1.0]));
        let runs_times_weight = |name, runs: f64| runs * balance.weight(Some(&fault(name)));
        let sum =
            runs_times_weight("common", 120.0) + runs_times_weight("less", 120.0) + runs_times_weight("rare", 100.0);
        assert!((sum - 340.0).abs() < 1e-9 && balance.weight(None) == 1.0);
    }

    #[test]
    fn a_stray_sighting_does_not_make_every_run_dear() {
        let balance = balance(&[("common", 4999), ("stray", 1)], 100);
        assert_eq!((balance.level, balance.choices_for_a_run()), (49, 100.0));
        assert_eq!(Vec::from_iter(balance.too_rare().flat_map(|group| group.name.as_deref())), ["stray"]);
        assert!((97..130).contains(&balance.runs_to_give(97)));
    }

    #[test]
    fn variables_of_one_name_are_told_apart_by_their_declarations() {
        let at = |line| Fault { variable: Some("i".into()), file: Some("a.c".into()), line, ..Fault::default() };
        assert_ne!(GroupBy::Variable.group_of(&at(Some(3))), GroupBy::Variable.group_of(&at(Some(9))));
    }
}
