//! Sorts runs into groups. Every run is in exactly one.

use std::{cmp::Ordering, collections::HashMap, str::FromStr};

use clap::ValueEnum;

use super::{kind::Kind, tally::Tally, value_type};
use crate::{
    outcome::Outcome,
    stats::Count,
    store::{read::Run, record::Record},
};

pub const TIME_SLICES: u32 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum By {
    /// Unlike experiments of one name are kept apart
    Section,
    Campaign,
    /// The file name of the executable that took the fault
    Program,
    /// The MPI rank that took it
    Rank,
    Model,
    Site,
    /// Told apart by their declaration
    Variable,
    /// The innermost field of the program's own types that holds or points to the value, else the variable
    Member,
    Function,
    /// The statement that was executing at the fault
    Line,
    Register,
    /// The place and the disassembly of the one that was about to run
    Instruction,
    Mnemonic,
    /// The type of the value that was hit
    Type,
    /// 0 is the value's least significant
    Bit,
    /// Tenths of the window
    Time,
    Thread,
    /// The signal that ended the run
    Signal,
}

/// One item of `--by`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Dimension {
    Field(By),
    /// In lower case.
    Tag(String),
}

/// What the runs of a group have in common. Known keys sort first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Number(u32),
    Slice(u32),
    Name(String),
    /// A file and a line, and the variable that is declared there.
    Place(String, Option<u32>, Option<String>),
    SeveralBits,
    OutsideWindow,
    None,
}

impl By {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Whether its groups are candidates for protection, rather than having an order of their own.
    pub fn is_ranked(self) -> bool {
        matches!(self, Self::Variable | Self::Member | Self::Function | Self::Line | Self::Register | Self::Signal)
            || matches!(self, Self::Instruction | Self::Mnemonic)
    }

    /// Whether the faults of one run may differ in it.
    pub fn describes_faults(self) -> bool {
        !matches!(self, Self::Section | Self::Campaign | Self::Model | Self::Site | Self::Signal)
    }

    pub fn key(self, run: &Run) -> Option<Key> {
        let record = &run.record;
        Some(match self {
            Self::Section => Key::Name(record.section.clone()),
            Self::Campaign => Key::Name(Some(record.campaign.clone()).filter(|id| !id.is_empty())?),
            Self::Program => Key::Name(run.program()?),
            Self::Rank => Key::Number(record.rank?),
            Self::Model => Key::Name(run.model?.name().into()),
            Self::Site => Key::Name(run.site?.name().into()),
            Self::Variable => match (&record.file, record.variable.clone()?) {
                (Some(file), name) => Key::Place(file.clone(), record.line, Some(name)),
                (None, name) => Key::Name(name),
            },
            Self::Member => match field(record) {
                Some(field) => Key::Name(field.to_owned()),
                None => Self::Variable.key(run)?,
            },
            Self::Function => Key::Name(record.function.clone()?),
            Self::Line => Key::Place(record.at_file.clone()?, Some(record.at_line?), None),
            Self::Register => Key::Name(record.register.clone()?),
            Self::Instruction => {
                let words =
                    Vec::from_iter([&record.instruction_at, &record.instruction].into_iter().flatten().cloned());
                Key::Name(Some(words.join(": ")).filter(|name| !name.is_empty())?)
            }
            Self::Mnemonic => Key::Name(mnemonic(record.instruction.as_deref()?)?.into()),
            Self::Type => {
                Key::Name(Some(value_type::plain_name(record.value_type.as_deref()?)).filter(|name| !name.is_empty())?)
            }
            Self::Bit => match record.bits.as_deref()? {
                [] => Key::Number(record.stuck_bit?),
                [bit] => Key::Number(*bit),
                _ => Key::SeveralBits,
            },
            // Its runs were stopped at every instruction, so their times say nothing of the program.
            Self::Time if run.is_swept => Key::None,
            Self::Time => {
                let by_window = || {
                    let (start, end) = run.window.filter(|(start, end)| start < end)?;
                    Some((record.time? - start) / (end - start))
                };
                let slice = record.progress.or_else(by_window)? * f64::from(TIME_SLICES);
                // Format 1's window ends with the baseline, which a run may outlast. CAROL-FI's times often miss theirs.
                if run.setup.is_none() && !(0.0..=f64::from(TIME_SLICES)).contains(&slice) {
                    return Some(Key::OutsideWindow);
                }
                Key::Slice((slice as u32).min(TIME_SLICES - 1))
            }
            Self::Thread => Key::Number(record.thread?),
            Self::Signal => Key::Name(record.signal.clone()?),
        })
    }
}

impl Dimension {
    pub fn name(&self) -> String {
        match self {
            Self::Field(by) => by.name(),
            Self::Tag(name) => format!("tag:{name}"),
        }
    }

    pub fn is_ranked(&self) -> bool {
        matches!(self, Self::Field(by) if by.is_ranked())
    }

    /// Whether it is usually the same for all runs of an experiment.
    pub fn describes_experiments(&self) -> bool {
        matches!(self, Self::Tag(_) | Self::Field(By::Program | By::Model | By::Site))
    }

    fn key(&self, run: &Run) -> Option<Key> {
        match self {
            Self::Field(by) => by.key(run),
            Self::Tag(name) => {
                let value = run.tags()?.get(name)?;
                // So that 20 comes before 100.
                let number = value.parse::<u32>().ok().filter(|number| number.to_string() == *value);
                Some(number.map_or_else(|| Key::Name(value.clone()), Key::Number))
            }
        }
    }
}

impl FromStr for Dimension {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        match text.strip_prefix("tag:").map(str::trim).filter(|name| !name.is_empty()) {
            Some(name) => Ok(Self::Tag(name.to_owned())),
            None => By::from_str(&text, false).map(Self::Field).map_err(|_| {
                let names = Vec::from_iter(By::value_variants().iter().map(|by| by.name()));
                format!("write one of {}, or tag:NAME", names.join(", "))
            }),
        }
    }
}

/// Of the first instruction in a disassembly, without its prefixes.
pub fn mnemonic(instruction: &str) -> Option<&str> {
    const PREFIXES: [&str; 10] =
        ["lock", "rep", "repe", "repne", "repz", "repnz", "bnd", "notrack", "xacquire", "xrelease"];
    instruction.split([' ', '\t', ';']).find(|word| !word.is_empty() && !PREFIXES.contains(word))
}

/// Its member, unless that is only its variable.
pub fn field(record: &Record) -> Option<&str> {
    record.member.as_deref().filter(|_| record.member != record.variable)
}

/// As do those of format 1 and of CAROL-FI.
pub fn predates_members(record: &Record) -> bool {
    record.member.is_none() && record.variable.is_some()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Key {
    pub fn label(&self, whole_path: bool) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Slice(slice) => format!("{}-{}%", slice * 100 / TIME_SLICES, (slice + 1) * 100 / TIME_SLICES),
            Self::Name(name) => name.clone(),
            Self::Place(file, line, variable) => {
                let file = if whole_path { file } else { file_name(file) };
                let place = line.map_or_else(|| file.to_owned(), |line| format!("{file}:{line}"));
                variable.as_ref().map_or_else(|| place.clone(), |variable| format!("{variable} ({place})"))
            }
            Self::SeveralBits => "(several)".into(),
            Self::OutsideWindow => "(outside the window)".into(),
            Self::None => "(none)".into(),
        }
    }
}

pub struct Group {
    /// One for each way of grouping.
    pub keys: Vec<Key>,
    pub name: String,
    pub tally: Tally,
}

impl Group {
    pub fn is_known(&self) -> bool {
        !self.keys.contains(&Key::None)
    }
}

/// For the runs of one experiment.
pub struct Grouping {
    by: Vec<Dimension>,
    tallies: HashMap<Vec<Key>, Tally>,
}

impl Grouping {
    pub fn new(by: &[By]) -> Self {
        Self::along(by.iter().copied().map(Dimension::Field).collect())
    }

    pub fn along(by: Vec<Dimension>) -> Self {
        Self { by, tallies: HashMap::new() }
    }

    pub fn add(&mut self, run: &Run) {
        let keys = self.by.iter().map(|by| by.key(run).unwrap_or(Key::None)).collect();
        self.tallies.entry(keys).or_default().add(run);
    }

    /// For a type at this level, with the bit after it: whether bits of several types have all other keys in common.
    pub fn mixes_types(&self, level: usize) -> bool {
        let mut types = HashMap::new();
        let mut with_bit = self.tallies.keys().filter(|keys| keys[level + 1] != Key::None);
        with_bit.any(|keys| *types.entry((&keys[..level], &keys[level + 2..])).or_insert(&keys[level]) != &keys[level])
    }

    /// Stops telling groups apart by this level. Gives the key that each group had there, unless it had several.
    pub fn merge(&mut self, level: usize) -> HashMap<Vec<Key>, Key> {
        self.by.remove(level);
        let mut merged = HashMap::new();
        for (mut keys, tally) in std::mem::take(&mut self.tallies) {
            let key = keys.remove(level);
            merged.entry(keys.clone()).and_modify(|several| *several = Key::None).or_insert(key);
            let sum = self.tallies.entry(keys).or_default();
            *sum = sum.plus(&tally);
        }
        merged
    }

    /// Ranking by the weight of these outcomes, not their rate, keeps one unlucky hit from heading the list.
    /// Groups with the same first key stay together, and so on for each further one.
    pub fn groups(&self, ranked_by: &[Kind]) -> Vec<Group> {
        self.groups_led_by(|_| Count::default(), ranked_by)
    }

    /// The same, but that the runs which `lead` picks go before those outcomes.
    pub fn groups_led_by(&self, lead: impl Fn(&Tally) -> Count, ranked_by: &[Kind]) -> Vec<Group> {
        let label = |keys: &[Key], whole| keys.iter().map(|key| key.label(whole)).collect::<Vec<_>>().join(" / ");
        let mut uses: HashMap<String, u32> = HashMap::new();
        for keys in self.tallies.keys() {
            *uses.entry(label(keys, false)).or_default() += 1;
        }
        let group = |(keys, tally): (&Vec<Key>, &Tally)| {
            let ambiguous = uses.get(&label(keys, false)) > Some(&1);
            Group { keys: keys.clone(), name: label(keys, ambiguous), tally: tally.clone() }
        };
        let mut groups: Vec<Group> = self.tallies.iter().map(group).collect();
        let mut sums: HashMap<&[Key], Tally> = HashMap::new();
        for (keys, tally) in self.tallies.iter() {
            for level in (0..keys.len()).filter(|&level| self.by[level].is_ranked()) {
                let sum = sums.entry(&keys[..=level]).or_default();
                *sum = sum.plus(tally);
            }
        }
        groups.sort_by(|a, b| {
            let Some(level) = a.keys.iter().zip(&b.keys).position(|(a, b)| a != b) else { return Ordering::Equal };
            let heavier = |runs: &dyn Fn(&Tally) -> Count| {
                let weight = |group: &Group| sums.get(&group.keys[..=level]).map_or(0.0, |sum| runs(sum).weight());
                weight(b).total_cmp(&weight(a))
            };
            let (a, b) = (&a.keys[level], &b.keys[level]);
            let known_first = (*a == Key::None).cmp(&(*b == Key::None));
            known_first
                .then_with(|| heavier(&lead))
                .then_with(|| heavier(&|sum| sum.of(ranked_by)))
                .then_with(|| heavier(&|sum| sum.of(&[Outcome::Sdc])))
                .then_with(|| a.cmp(b))
        });
        groups
    }
}
