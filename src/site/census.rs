//! The processes that undisturbed runs had: which started which, what each loaded, and its share of the time.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::{
    launchers::Purpose,
    processes::{Identity, ProcessFilter, name_ranks},
};
use crate::text::{first_few, printable};

const DRAWN_LINES: usize = 40;
const NAMED_PROGRAMS: usize = 8;

/// All processes of one identity that one entry's processes started.
#[derive(Clone)]
struct Entry {
    parent: Option<usize>,
    identity: Identity,
    modules: BTreeSet<PathBuf>,
    cpu_seconds: f64,
}

/// An entry is known by its place, which comes after its parent's.
#[derive(Clone, Default)]
pub struct Census {
    entries: Vec<Entry>,
    places: BTreeMap<(Option<usize>, Identity), usize>,
}

impl Census {
    pub fn enter(&mut self, parent: Option<usize>, identity: &Identity) -> usize {
        *self.places.entry((parent, identity.clone())).or_insert_with(|| {
            self.entries.push(Entry { parent, identity: identity.clone(), modules: BTreeSet::new(), cpu_seconds: 0.0 });
            self.entries.len() - 1
        })
    }

    pub fn note_module(&mut self, place: usize, path: &Path) {
        if let Some(entry) = self.entries.get_mut(place).filter(|entry| !entry.modules.contains(path)) {
            entry.modules.insert(path.to_owned());
        }
    }

    pub fn charge(&mut self, place: usize, cpu_seconds: f64) {
        self.entries.get_mut(place).into_iter().for_each(|entry| entry.cpu_seconds += cpu_seconds);
    }

    /// Adds a further run's.
    pub fn absorb(&mut self, other: &Self) {
        let mut places = vec![];
        for entry in &other.entries {
            let place = self.enter(entry.parent.map(|parent| places[parent]), &entry.identity);
            self.charge(place, entry.cpu_seconds);
            self.entries[place].modules.extend(entry.modules.iter().cloned());
            places.push(place);
        }
    }

    pub fn identities(&self) -> impl Iterator<Item = &Identity> {
        self.entries.iter().map(|entry| &entry.identity)
    }

    pub fn ranks(&self) -> BTreeSet<u32> {
        self.identities().filter_map(|identity| identity.rank).collect()
    }

    /// The executables and libraries of the processes that take faults.
    pub fn modules(&self, filter: &ProcessFilter) -> BTreeSet<&PathBuf> {
        self.entries.iter().filter(|entry| filter.keeps(&entry.identity)).flat_map(|entry| &entry.modules).collect()
    }

    /// Where faults land, in a line. `None` for a lone program.
    pub fn summary(&self, filter: &ProcessFilter) -> Option<String> {
        let names = |is_kept| {
            let mut programs = BTreeMap::<_, BTreeSet<_>>::new();
            for identity in self.identities().filter(|identity| filter.keeps(identity) == is_kept) {
                programs.entry(printable(&identity.program)).or_default().extend(identity.rank);
            }
            let name = |(program, ranks): (String, BTreeSet<_>)| match ranks.is_empty() {
                true => program,
                false => format!("{program} ({})", name_ranks(&ranks)),
            };
            first_few(&Vec::from_iter(programs.into_iter().map(name)), NAMED_PROGRAMS)
        };
        let spared = Some(names(false)).filter(|names| !names.is_empty()).map(|names| format!(", and not in {names}"));
        (self.entries.len() > 1).then(|| format!("faults land in {}{}", names(true), spared.unwrap_or_default()))
    }

    /// A line for each entry, below the one that started it. None for a lone program.
    pub fn draw(&self, filter: &ProcessFilter) -> Vec<String> {
        if self.entries.len() < 2 {
            return vec![];
        }
        let mut rows = vec![];
        self.add_rows(None, "", &mut rows);
        let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or_default();
        let all = self.entries.iter().map(|entry| entry.cpu_seconds).sum::<f64>().max(f64::MIN_POSITIVE);
        let line = |(name, entry): &(String, &Entry)| {
            let faults = match entry.identity.purpose {
                _ if filter.keeps(&entry.identity) => "takes faults",
                Purpose::Launcher => "no faults: a launcher",
                Purpose::Tool => "no faults: a tool",
                Purpose::Program => "no faults: filtered out",
            };
            format!("{name:<width$}  {:>3.0}% of CPU time  {faults}", 100.0 * entry.cpu_seconds / all)
        };
        let more = (self.entries.len() > rows.len()).then(|| format!("and {} more", self.entries.len() - rows.len()));
        rows.iter().map(line).chain(more).collect()
    }

    fn add_rows<'a>(&'a self, parent: Option<usize>, indent: &str, rows: &mut Vec<(String, &'a Entry)>) {
        let mut children = Vec::from_iter(self.entries.iter().enumerate().filter(|(_, entry)| entry.parent == parent));
        children.sort_by_key(|(_, entry)| entry.identity.rank);
        for (number, &(place, entry)) in children.iter().enumerate() {
            if rows.len() == DRAWN_LINES {
                return;
            }
            let (branch, below) = match parent {
                None => ("", ""),
                Some(_) if number + 1 == children.len() => ("└─ ", "   "),
                Some(_) => ("├─ ", "│  "),
            };
            let rank = entry.identity.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
            rows.push((format!("{indent}{branch}{}{rank}", printable(&entry.identity.program)), entry));
            self.add_rows(Some(place), &format!("{indent}{below}"), rows);
        }
    }
}
