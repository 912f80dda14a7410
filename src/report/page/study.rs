//! All that the page shows, gathered in one pass over the runs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
};

use anyhow::Result;

use super::{bit_counts::BitCounts, counted::Counted};
use crate::{
    fault::{Model, Site},
    outcome::{Outcome, Shortcut},
    report::{
        groups::{By, Group, Grouping, field, file_name, predates_members},
        kind::Kind,
        successes::Successes,
        tally::{Tally, changed_nothing},
    },
    stats::Count,
    store::{
        read::{Experiment, Results, Run, Source, Standing},
        record::{Checked, Record, Section},
    },
};

pub const TOLERANCES: [f64; 14] = [0.0, 1e-12, 1e-11, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0];
const BREAKDOWNS: [By; 7] = [By::Variable, By::Member, By::Function, By::Line, By::Register, By::Instruction, By::Time];
const EXAMPLES_KEPT: usize = 2000;

pub struct Study<'a> {
    pub subjects: Vec<Subject<'a>>,
    pub counted: Counted,
    pub notes: Vec<String>,
}

/// The runs of one experiment.
pub struct Subject<'a> {
    /// `SECTION`, or `SECTION@TAG` where that is not unique.
    pub id: String,
    /// What sets it apart from the experiments with its section's name.
    pub namesake: Option<String>,
    pub section: String,
    /// The name in the configuration, before lists made several sections of it.
    pub written_section: String,
    /// The executable's file name, which CAROL-FI's logs may lack.
    pub program: Option<String>,
    pub tags: BTreeMap<String, String>,
    /// The program's name, with the experiment's where that does not tell it from the others.
    pub title: String,
    /// The experiment's name, with its model.
    pub row: String,
    pub site: Option<Site>,
    pub model: Option<Model>,
    pub tally: Tally,
    /// Those of a sweep that is not whole too, since each is real.
    pub successes: Successes,
    pub checked: Checked,
    /// One for each campaign and shard. Empty for logs in CAROL-FI's format.
    pub setups: Vec<(&'a Source, &'a Section)>,
    /// A later experiment of its name ran another build.
    pub was_rebuilt: bool,
    programs_hit: BTreeSet<String>,
    /// Whether a fault fell in a field of the program's own types.
    has_fields: bool,
    /// The runs that have a variable, and are too old to have a member.
    pub without_member: u64,
    /// It read none of the faults in its exposed buffers.
    pub read_no_fault: bool,
    pub bits: BitCounts,
    breakdowns: [Grouping; BREAKDOWNS.len()],
    /// For each of [`TOLERANCES`], the SDCs that it is the first to forgive; and then those that none forgives.
    pub forgiven_from: [Count; TOLERANCES.len() + 1],
    pub masked_because: BTreeMap<&'static str, Count>,
    /// One run for each kind of failure and target, with the weight of those like it. A critical SDC goes before another.
    pub examples: HashMap<(Outcome, String), (f64, Run<'a>)>,
}

impl<'a> Study<'a> {
    pub fn new(results: &'a Results, counted: Counted) -> Result<Self> {
        let (mut gathered, survey) = results.gather(|subjects: &mut BTreeMap<usize, Subject>, run| {
            let subject = subjects.entry(run.experiment).or_insert_with(|| Subject::new(run.site));
            if run.counts() {
                subject.add(run, &counted);
            } else if run.is_swept && run.standing == Standing::Unconfirmed {
                subject.successes.add(&run.record);
            }
        })?;
        let mut uses = HashMap::<_, u32>::new();
        survey.experiments.iter().for_each(|experiment| *uses.entry(program_of(experiment)).or_default() += 1);
        let mut subjects = Vec::new();
        let mut notes = [survey.notes.clone(), survey.warnings()].concat();
        for (index, experiment) in survey.experiments.iter().enumerate() {
            let Experiment { section, design, setups, .. } = experiment;
            let site = setups.first().map(|(_, section)| section.settings.population.site);
            let mut subject = gathered.remove(&index).unwrap_or_else(|| Subject::new(site));
            subject.describe(experiment);
            let started = program_of(experiment);
            let program = subject.program.as_deref().unwrap_or(started);
            let name = experiment.name();
            let row = match subject.model.map(Model::name) {
                Some(model)
                    if subject.tally.runs() > 0 && !section.ends_with(model) && !name.contains("faultModel") =>
                {
                    format!("{name} ({model})")
                }
                _ => name.clone(),
            };
            let title = match uses[started] {
                1 => program.to_owned(),
                _ if name.starts_with(program) => name,
                _ => format!("{program} [{name}]"),
            };
            let mut later = survey.experiments[index..].iter().filter(|other| !other.setups.is_empty());
            let was_rebuilt = later.any(|other| other.section == *section && !other.design.has_same_code(design));
            let tally = subject.tally.within(design).exact_if(design.sweep.is_some());
            notes.extend(tally.remark_on_blame().map(|remark| format!("section {}: {remark}", experiment.id())));
            let checked = experiment.checked();
            subjects.push(Subject { title, row, tally, checked, setups: setups.clone(), was_rebuilt, ..subject });
        }
        subjects.sort_by_key(|subject| subject.setups.iter().map(position).min());
        Ok(Self { subjects, counted, notes })
    }

    pub fn runs(&self) -> u64 {
        self.subjects.iter().map(|subject| subject.tally.runs()).sum()
    }
}

fn program_of<'e>(experiment: &'e Experiment) -> &'e str {
    experiment.setups.first().map_or(&experiment.section, |(_, section)| program_name(section))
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
    record
        .member
        .as_deref()
        .or(record.variable.as_deref())
        .or(record.register.as_deref())
        .or(record.instruction_at.as_deref())
}

impl<'a> Subject<'a> {
    fn new(site: Option<Site>) -> Self {
        Self {
            id: String::new(),
            namesake: None,
            section: String::new(),
            written_section: String::new(),
            program: None,
            tags: BTreeMap::new(),
            programs_hit: BTreeSet::new(),
            title: String::new(),
            row: String::new(),
            site,
            model: None,
            tally: Tally::default(),
            successes: Successes::default(),
            checked: Checked::default(),
            setups: Vec::new(),
            was_rebuilt: false,
            has_fields: false,
            without_member: 0,
            read_no_fault: false,
            bits: BitCounts::default(),
            breakdowns: BREAKDOWNS.map(|by| Grouping::new(&[by])),
            forgiven_from: Default::default(),
            masked_because: BTreeMap::new(),
            examples: HashMap::new(),
        }
    }

    fn describe(&mut self, experiment: &Experiment) {
        let first = experiment.setups.first().map(|&(_, section)| section);
        self.id = experiment.id();
        self.read_no_fault = experiment.read_no_fault();
        self.namesake = experiment.label.clone();
        self.section = experiment.section.clone();
        self.written_section = experiment.written_section().into();
        self.tags = experiment.tags().clone();
        // A summary log has only the name to go by.
        let words = || experiment.section.rsplit(|c: char| !c.is_alphanumeric());
        let named =
            || words().find_map(|word| Model::OF_CAROL_FI.into_iter().find(|it| it.name().eq_ignore_ascii_case(word)));
        self.model = experiment.model().or_else(named);
        // What was started may be a shell or a launcher.
        let hit = self.programs_hit.first().filter(|_| self.programs_hit.len() == 1).map(String::as_str);
        let started = first.filter(|section| section.settings.launch.is_some()).map(program_name);
        self.program = hit.or(started).map(str::to_owned);
    }

    fn add(&mut self, run: Run<'a>, counted: &Counted) {
        let record = &run.record;
        if let Some(program) = record.program.as_ref().filter(|_| self.programs_hit.len() < 2) {
            self.programs_hit.insert(program.clone());
        }
        self.has_fields |= field(record).is_some();
        self.without_member += u64::from(predates_members(record));
        self.tally.add(&run);
        self.successes.add(record);
        if record.outcome != Outcome::Failed {
            self.breakdowns.iter_mut().for_each(|grouping| grouping.add(&run));
            self.bits.add(&run);
        }
        let error = record.severity.as_ref().and_then(|severity| severity.max_relative_error);
        let forgiven_from = error.and_then(|error| TOLERANCES.iter().position(|&tolerance| error <= tolerance));
        let count = Count::weighing(record.weight);
        match record.outcome {
            Outcome::Masked => *self.masked_because.entry(why_masked(record)).or_default() += count,
            Outcome::Sdc => self.forgiven_from[forgiven_from.unwrap_or(TOLERANCES.len())] += count,
            _ => {}
        }
        if counted.examples().iter().any(|kind| kind.holds(record)) && record.before.is_some() {
            let key = (record.outcome, target(record).unwrap_or_default().to_owned());
            if self.examples.len() < EXAMPLES_KEPT || self.examples.contains_key(&key) {
                match self.examples.get_mut(&key) {
                    Some((weight, example)) => {
                        *weight += record.weight;
                        if record.critical > example.record.critical {
                            *example = run;
                        }
                    }
                    None => drop(self.examples.insert(key, (record.weight, run))),
                }
            }
        }
    }

    /// The injected runs for which that is known.
    pub fn groups(&self, by: By, ranked_by: &[Kind]) -> Vec<Group> {
        self.split(by, ranked_by).0
    }

    /// The same, and all the others.
    pub fn split(&self, by: By, ranked_by: &[Kind]) -> (Vec<Group>, Tally) {
        let grouping = BREAKDOWNS.iter().zip(&self.breakdowns).find(|(other, _)| **other == by);
        let groups = grouping.into_iter().flat_map(|(_, grouping)| grouping.groups(ranked_by));
        let (known, unknown): (Vec<_>, Vec<_>) = groups.partition(Group::is_known);
        (known, unknown.iter().fold(Tally::default(), |sum, group| sum.plus(&group.tally)))
    }

    pub fn is_sweep(&self) -> bool {
        self.tally.is_exact()
    }

    /// What its faults are aimed at.
    pub fn targets(&self) -> By {
        match self.site {
            Some(Site::Register | Site::Operand) => By::Register,
            Some(Site::Instruction) => By::Instruction,
            _ if self.has_fields => By::Member,
            _ => By::Variable,
        }
    }

    /// The one that happened to run as an exposed buffer was hit is no cause.
    pub fn ranks_functions(&self) -> bool {
        self.site != Some(Site::Exposed)
    }

    /// What the page calls one such group.
    pub fn word_for(&self, by: By) -> String {
        if by == By::Variable && self.site == Some(Site::Exposed) { "buffer".into() } else { by.name() }
    }

    /// The hash of the program that took the faults.
    pub fn build(&self) -> Option<&'a str> {
        let section = self.sections().next()?;
        let Some(hit) = self.program.as_deref().filter(|&hit| hit != program_name(section)) else {
            return section.program_sha256.as_deref();
        };
        let mut namesakes = section.programs.iter().filter(|(path, _)| path.ends_with(hit));
        namesakes.next().filter(|_| namesakes.next().is_none()).map(|(_, sha256)| sha256.as_str())
    }

    pub fn sections(&self) -> impl Iterator<Item = &'a Section> + Clone {
        self.setups.iter().map(|&(_, section)| section)
    }
}

pub const UNEXPLAINED: &str = "Reason not recorded";

fn why_masked(record: &Record) -> &'static str {
    let audited = record.audit_shortcut.filter(|_| record.audit_outcome == Some(Outcome::Masked));
    match record.shortcut.or(audited) {
        _ if changed_nothing(record) => "The fault changed nothing",
        Some(Shortcut::Overwritten) => "Overwritten before it was read",
        Some(Shortcut::NeverRead) => "Never read again",
        Some(Shortcut::Converged) => "Read, with no lasting effect",
        Some(Shortcut::Rejoined | Shortcut::Pruned) => "No trace left in what was read later",
        _ => UNEXPLAINED,
    }
}
