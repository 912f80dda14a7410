//! All that the page shows, gathered in one pass over the runs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
};

use anyhow::Result;

use crate::{
    fault::Site,
    outcome::{Outcome, Shortcut},
    report::{
        groups::{By, Group, Grouping, file_name},
        pooling,
        tally::{Tally, changed_nothing},
    },
    store::{
        read::{Results, Run, Source},
        record::{Record, Section},
    },
};

pub const TOLERANCES: [f64; 14] = [0.0, 1e-12, 1e-11, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0];
const BREAKDOWNS: [By; 7] = [By::Model, By::Variable, By::Function, By::Line, By::Register, By::Bit, By::Time];
const EXAMPLES_KEPT: usize = 2000;

pub struct Study<'a> {
    pub total: Tally,
    pub subjects: Vec<Subject<'a>>,
    pub caveats: Vec<String>,
}

/// The runs of one program with faults at one site. Adding up any others would mean little.
pub struct Subject<'a> {
    /// The program's name, with as much more as tells it from the other subjects of its site.
    pub program: Option<String>,
    pub site: Option<Site>,
    pub tally: Tally,
    /// By section and campaign. Empty for logs in CAROL-FI's format.
    pub setups: BTreeMap<(&'a str, &'a str), (&'a Source, &'a Section)>,
    pub by_section: Grouping,
    breakdowns: [Grouping; BREAKDOWNS.len()],
    /// For each of [`TOLERANCES`], the SDCs that it is the first to forgive.
    pub forgiven_from: [u64; TOLERANCES.len()],
    pub masked_because: BTreeMap<&'static str, u64>,
    /// One SDC and one crash for each target, with the number like it.
    pub examples: HashMap<(Outcome, String), (u64, Run<'a>)>,
}

impl<'a> Study<'a> {
    pub fn new(results: &'a Results) -> Result<Self> {
        let (mut total, mut subjects, mut indexes) = (Tally::default(), Vec::new(), HashMap::new());
        let mut caveats = results.each(|run| {
            let program = run.origin.map(|(_, section)| {
                let arguments = section.settings.launch.as_ref().map(|launch| &launch.arguments);
                (&section.program_sha256, program_name(section), arguments, run.site)
            });
            let index = *indexes.entry(program).or_insert_with(|| {
                subjects.push(Subject::new(run.site));
                subjects.len() - 1
            });
            total.add(&run.record);
            subjects[index].add(run);
            Ok(())
        })?;
        subjects.sort_by_key(|subject| subject.setups.values().map(position).min());
        name_programs(&mut subjects);
        caveats.extend(subjects.iter().flat_map(|subject| pooling::check(subject.setups.values().copied())));
        Ok(Self { total, subjects, caveats })
    }
}

fn name_programs(subjects: &mut [Subject]) {
    let names = |subject: &Subject| {
        let (source, section) = subject.setups.values().next()?;
        let name = program_name(section);
        let details = [&*section.settings.section, &source.logs.to_string_lossy(), source.header.short_id()];
        Some(
            [name.to_owned()].into_iter().chain(details.map(|detail| format!("{name} [{detail}]"))).collect::<Vec<_>>(),
        )
    };
    let mut uses = HashMap::<_, u32>::new();
    for subject in &*subjects {
        for name in names(subject).into_iter().flatten().collect::<BTreeSet<_>>() {
            *uses.entry((subject.site, name)).or_default() += 1;
        }
    }
    for subject in subjects {
        let Some(names) = names(subject) else { continue };
        let unique = names.iter().find(|&name| uses.get(&(subject.site, name.clone())) == Some(&1));
        subject.program = unique.or(names.last()).cloned();
    }
}

/// Campaigns by their start, and sections as the configuration has them.
fn position<'a>(&(source, section): &(&'a Source, &'a Section)) -> (&'a str, Option<usize>) {
    (&source.header.started.time, source.header.sections.iter().position(|other| std::ptr::eq(other, section)))
}

pub fn program_name(section: &Section) -> &str {
    let path = section.settings.launch.as_ref().map(|launch| &*launch.program).and_then(Path::to_str);
    path.map_or(&section.settings.section, file_name)
}

/// What a fault hit, in a word.
pub fn target(record: &Record) -> Option<&str> {
    record.variable.as_deref().or(record.register.as_deref())
}

impl<'a> Subject<'a> {
    fn new(site: Option<Site>) -> Self {
        Self {
            program: None,
            site,
            tally: Tally::default(),
            setups: BTreeMap::new(),
            by_section: Grouping::new(&[By::Section, By::Model]),
            breakdowns: BREAKDOWNS.map(|by| Grouping::new(&[by])),
            forgiven_from: [0; _],
            masked_because: BTreeMap::new(),
            examples: HashMap::new(),
        }
    }

    fn add(&mut self, run: Run<'a>) {
        let record = &run.record;
        self.tally.add(record);
        self.by_section.add(&run);
        if let Some((source, section)) = run.origin {
            self.setups.entry((&section.settings.section, &source.header.campaign)).or_insert((source, section));
        }
        if record.outcome != Outcome::Failed {
            self.breakdowns.iter_mut().for_each(|grouping| grouping.add(&run));
        }
        let error = record.severity.as_ref().and_then(|severity| severity.max_relative_error);
        match (record.outcome, error.and_then(|error| TOLERANCES.iter().position(|&tolerance| error <= tolerance))) {
            (Outcome::Masked, _) => *self.masked_because.entry(why_masked(record)).or_default() += 1,
            (Outcome::Sdc, Some(index)) => self.forgiven_from[index] += 1,
            _ => {}
        }
        if matches!(record.outcome, Outcome::Sdc | Outcome::Crash) && record.before.is_some() {
            let key = (record.outcome, target(record).unwrap_or_default().to_owned());
            if self.examples.len() < EXAMPLES_KEPT || self.examples.contains_key(&key) {
                self.examples.entry(key).or_insert((0, run)).0 += 1;
            }
        }
    }

    /// The injected runs for which that is known.
    pub fn groups(&self, by: By) -> Vec<Group> {
        let grouping = BREAKDOWNS.iter().zip(&self.breakdowns).find(|(other, _)| **other == by);
        grouping.into_iter().flat_map(|(_, grouping)| grouping.groups()).filter(Group::is_known).collect()
    }

    /// What makes its sections different experiments, other than their models.
    pub fn difference(&self) -> Option<&'static str> {
        let mut first = self.sections().next()?.clone();
        self.sections().find_map(|other| {
            first.settings.population.model = other.settings.population.model;
            pooling::difference(&first, other).filter(|_| first.settings.section != other.settings.section)
        })
    }

    pub fn sections(&self) -> impl Iterator<Item = &'a Section> {
        self.setups.values().map(|&(_, section)| section)
    }
}

pub const UNEXPLAINED: &str = "Right output, reason not recorded";

fn why_masked(record: &Record) -> &'static str {
    let audited = record.audit_shortcut.filter(|_| record.audit_outcome == Some(Outcome::Masked));
    match record.shortcut.or(audited) {
        _ if changed_nothing(record) => "The fault changed nothing",
        Some(Shortcut::Overwritten) => "Overwritten before it was read",
        Some(Shortcut::NeverRead) => "Never read again",
        Some(Shortcut::Converged) => "Read, with no lasting effect",
        _ => UNEXPLAINED,
    }
}
