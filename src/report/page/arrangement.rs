//! Which experiments belong to one program, and where each stands in the figure of a suite. None is added to another.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    hash::Hash,
    str::FromStr,
};

use anyhow::{Result, ensure};

use super::{
    study::Subject,
    words::{clipped, list},
};
use crate::fault::Model;

const SEPARATORS: [char; 7] = ['-', '_', '.', ' ', ':', '/', '+'];

/// A respect in which experiments differ.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Factor {
    Program,
    Section,
    Model,
    Site,
    Tag(String),
    /// The name that a reader would give the program: that of its section or of its executable.
    Benchmark,
    /// What a section's name says besides the benchmark, the model and the site, such as `O2`.
    Variant,
}

impl FromStr for Factor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        Ok(match (&*text, text.split_once(':').map(|(kind, name)| (kind.trim(), name.trim()))) {
            ("program", _) => Self::Program,
            ("section", _) => Self::Section,
            ("model", _) => Self::Model,
            ("site", _) => Self::Site,
            (_, Some(("tag", name))) if !name.is_empty() => Self::Tag(name.into()),
            _ => return Err("a key is program, section, model, site or tag:NAME".into()),
        })
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Program | Self::Benchmark => f.write_str("program"),
            Self::Section | Self::Variant => f.write_str("section"),
            Self::Model => f.write_str("model"),
            Self::Site => f.write_str("site"),
            Self::Tag(name) => f.write_str(&clipped(name, 60)),
        }
    }
}

/// Each item with those of its key, in the order of the keys' first use.
pub fn gathered<K: Hash + Eq + Clone, T>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut places = HashMap::new();
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let place = *places.entry(key(&item)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
}

/// The values that the factors have for each experiment. Experiments are indexes into the study's subjects.
pub struct Factors<'s> {
    subjects: &'s [Subject<'s>],
    benchmarks: Vec<String>,
    variants: Vec<String>,
}

/// The factors that make the groups, the bars in each and the panels. Together they tell all but namesakes apart.
pub struct Arrangement {
    pub groups: Vec<Factor>,
    pub bars: Vec<Factor>,
    pub panels: Vec<Factor>,
}

/// A section's name without the words for its model, its site and its tags.
fn stem(subject: &Subject) -> String {
    let name = &subject.written_section;
    if *name != subject.section {
        return name.clone();
    }
    let model = subject
        .model
        .into_iter()
        .flat_map(|model| [model.to_string()].into_iter().chain(model.number().map(|number| number.to_string())));
    let site = subject.site.into_iter().flat_map(|site| [site.name().to_owned(), format!("{}s", site.name())]);
    let mut words: Vec<&str> = name.split_inclusive(SEPARATORS).collect();
    let mut remove = |spellings: Vec<String>| {
        let is = |spelling: &String, word: &str| word.trim_end_matches(SEPARATORS).eq_ignore_ascii_case(spelling);
        let found = spellings.iter().find_map(|spelling| words.iter().rposition(|word| is(spelling, word)));
        found.map(|at| words.remove(at));
    };
    remove(model.collect());
    remove(site.collect());
    subject.tags.values().for_each(|value| remove(vec![value.clone()]));
    words.concat().trim_matches(SEPARATORS).to_owned()
}

fn kinds<T: Ord>(items: impl IntoIterator<Item = T>) -> usize {
    items.into_iter().collect::<BTreeSet<_>>().len()
}

impl<'s> Factors<'s> {
    pub fn new(subjects: &'s [Subject<'s>]) -> Self {
        let stems: Vec<String> = subjects.iter().map(stem).collect();
        let named = |first: Option<&String>, second: Option<&String>| {
            first.into_iter().chain(second).find(|name| !name.is_empty()).map_or("program", |name| name).to_owned()
        };
        let each = || subjects.iter().zip(&stems);
        let programs: Vec<String> = each().map(|(one, stem)| named(one.program.as_ref(), Some(stem))).collect();
        let sections: Vec<String> = each().map(|(one, stem)| named(Some(stem), one.program.as_ref())).collect();
        let rest = |(stem, program): (&String, &String)| {
            let rest = stem.strip_prefix(program).filter(|rest| rest.is_empty() || rest.starts_with(SEPARATORS));
            rest.unwrap_or(stem).trim_matches(SEPARATORS).to_owned()
        };
        let variants: Vec<String> = stems.iter().zip(&programs).map(rest).collect();
        let settings = || subjects.iter().map(|one| (one.model, one.site, &one.tags));
        let programs_suffice = kinds(programs.iter().zip(settings())) >= kinds(sections.iter().zip(settings()));
        // As with `qsort-O0`, `qsort-O2`, `susan-O0` and `susan-O2`.
        let variants_recur = 2 * kinds(&variants) <= kinds(programs.iter().zip(&variants)) || kinds(&programs) == 1;
        let has_lists = subjects.iter().all(|one| one.written_section != one.section);
        let by_program = !has_lists && kinds(&programs) <= kinds(&sections) && (programs_suffice || variants_recur);
        match by_program {
            true => Self { subjects, benchmarks: programs, variants },
            false => Self { subjects, benchmarks: sections, variants: vec![String::new(); subjects.len()] },
        }
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.subjects.len()).collect()
    }

    /// Empty where it has none.
    pub fn value(&self, factor: &Factor, experiment: usize) -> &str {
        let subject = &self.subjects[experiment];
        match factor {
            Factor::Program => subject.program.as_ref().unwrap_or(&self.benchmarks[experiment]),
            Factor::Section => &subject.written_section,
            Factor::Model => subject.model.map_or("", |model| model.name()),
            Factor::Site => subject.site.map_or("", |site| site.name()),
            Factor::Tag(name) => subject.tags.get(name).map_or("", |value| value),
            Factor::Benchmark => &self.benchmarks[experiment],
            Factor::Variant => &self.variants[experiment],
        }
    }

    pub fn values(&self, factors: &[Factor], experiment: usize) -> Vec<&str> {
        factors.iter().map(|factor| self.value(factor, experiment)).collect()
    }

    /// Models and sites in their usual order, and other values in that of their first use, so that all groups agree.
    pub fn sorted(&self, factors: &[Factor], mut experiments: Vec<usize>) -> Vec<usize> {
        let first_uses = |factor| self.all().into_iter().rev().map(|one| (self.value(factor, one), one)).collect();
        let first_uses: Vec<HashMap<&str, usize>> = factors.iter().map(first_uses).collect();
        experiments.sort_by_cached_key(|&one| {
            let Subject { model, site, .. } = self.subjects[one];
            let place = |(factor, first_uses): (&Factor, &HashMap<&str, usize>)| match factor {
                Factor::Model => model.map_or(usize::MAX, Model::order),
                Factor::Site => site.map_or(usize::MAX, |site| site as usize),
                _ => first_uses[self.value(factor, one)],
            };
            factors.iter().zip(&first_uses).map(place).collect::<Vec<_>>()
        });
        experiments
    }

    /// Such as `O2, memory`.
    pub fn label(&self, factors: &[Factor], experiment: usize) -> String {
        let values = self.values(factors, experiment).into_iter().filter(|value| !value.is_empty());
        match values.collect::<Vec<_>>().join(", ") {
            label if label.is_empty() && !factors.is_empty() => "(none)".into(),
            label => label,
        }
    }

    /// Such as `opt = O2, memory faults`.
    pub fn title(&self, factors: &[Factor], experiment: usize) -> String {
        let words = factors.iter().map(|factor| match (factor, self.value(factor, experiment)) {
            (Factor::Variant, "") => "(none)".into(),
            (Factor::Tag(_), "") => format!("no {factor}"),
            (_, "") => format!("unknown {factor}"),
            (Factor::Tag(_), value) => format!("{factor} = {value}"),
            (Factor::Site, value) => format!("{value} faults"),
            (Factor::Model, value) => format!("model {value}"),
            (_, value) => value.into(),
        });
        words.collect::<Vec<String>>().join(", ")
    }

    fn tags(&self) -> BTreeSet<&String> {
        self.subjects.iter().flat_map(|subject| subject.tags.keys()).collect()
    }

    /// Fails on what would give another figure than the one that was meant.
    pub fn check(&self, chosen: &[Factor]) -> Result<()> {
        ensure!(chosen.len() <= 3, "--by takes up to three keys: for the groups, the bars and the panels");
        for (index, factor) in chosen.iter().enumerate() {
            ensure!(!chosen[..index].contains(factor), "--by names {factor} twice; give each key once");
            if let Factor::Tag(name) = factor {
                let tags = self.tags();
                let known = match list(tags.iter().map(|tag| clipped(tag, 60))) {
                    known if known.is_empty() => "give sections tags with `tags = NAME=VALUE`".into(),
                    known => format!("the tags are {known}"),
                };
                ensure!(tags.contains(name), "no experiment has the tag {factor}; {known}");
            }
        }
        Ok(())
    }

    /// The `chosen` factors, and then those that these experiments differ in besides.
    pub fn that_vary(&self, chosen: &[Factor], experiments: &[usize]) -> Vec<Factor> {
        let cells = |factors: &[Factor]| kinds(experiments.iter().map(|&one| self.values(factors, one)));
        let tags = self.tags().into_iter().cloned().map(Factor::Tag);
        let candidates = [Factor::Benchmark, Factor::Model, Factor::Site].into_iter().chain(tags);
        let mut factors = chosen.to_vec();
        for factor in candidates.chain([Factor::Variant]) {
            let more = [&factors[..], std::slice::from_ref(&factor)].concat();
            // A rate means nothing without these two, even where the program's name implies them.
            let is_needed = matches!(factor, Factor::Model | Factor::Site) && cells(&more[factors.len()..]) > 1;
            if cells(&more) > cells(&factors) || is_needed && !factors.contains(&factor) {
                factors = more;
            }
        }
        factors
    }

    pub fn arrange(&self, chosen: &[Factor]) -> Arrangement {
        let mut factors = self.that_vary(chosen, &self.all());
        // With one program, the models are still the bars.
        if chosen.is_empty() && factors.len() > 1 && factors[0] == Factor::Model {
            factors.swap(0, 1);
        }
        if chosen.is_empty() && factors.len() < 2 && factors.first() != Some(&Factor::Benchmark) {
            factors.insert(0, Factor::Benchmark);
        }
        let mut panels = factors.split_off(factors.len().min(2));
        let mut bars = factors.split_off(1);
        if chosen.len() == 3 {
            bars.extend(panels.split_off(1));
        }
        Arrangement { groups: factors, bars, panels }
    }

    /// The labels that these factors give, with more where they do not tell the experiments apart.
    pub fn distinct_labels(&self, factors: &[Factor], experiments: &[usize]) -> Vec<String> {
        let mut labels = vec![String::new(); experiments.len()];
        for (label, alike) in gathered(0..experiments.len(), |&at| self.label(factors, experiments[at])) {
            let subject = |at: usize| &self.subjects[experiments[at]];
            let sections_differ = kinds(alike.iter().map(|&at| &subject(at).section)) == alike.len();
            let one_section = kinds(alike.iter().map(|&at| &subject(at).section)) == 1;
            for &at in &alike {
                let Subject { id, section, namesake, .. } = subject(at);
                let own =
                    namesake.as_ref().filter(|_| one_section).unwrap_or(if sections_differ { section } else { id });
                let is_clear = alike.iter().filter(|&&other| subject(other).namesake.as_ref() == Some(own)).count() < 2;
                let own = if is_clear { own } else { id };
                labels[at] = match (alike.len(), label.is_empty()) {
                    (1, _) => label.clone(),
                    (_, true) => own.clone(),
                    (_, false) => format!("{label}, {own}"),
                };
            }
        }
        labels
    }
}
