//! What `stats` shows: the groups of each experiment.

mod part;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use self::part::Part;
use super::{
    export,
    groups::{self, By, Dimension, Group, Grouping, Key},
    guard::{Check, Guard, Limit},
    kind::{Kind, failures_named},
    table::{self, Block},
    tally::{Tally, share_json},
    tolerance::{Rescoring, Rule},
};
use crate::{
    fault::Site,
    store::{
        read::{Experiment, Results, Survey},
        record::Checked,
    },
    text,
};

const TO_A_VERDICT: &str = "This ranking is from variable faults. To judge a hardened program with `carolfi compare`, \
                            run both with faultSite = memory or register.";

const TO_MEMBERS: &str = "An object may have several names and many fields; --by member gives each field one row.";

const BY_TYPE: &str = "A bit means something else in each type, so the rows are split by type too.";

/// What is asked of some results.
#[derive(Default)]
pub struct Question {
    pub by: Vec<Dimension>,
    pub rule: Option<Rule>,
    /// The failures that rankings count. Empty stands for all.
    pub outcomes: Vec<Kind>,
    pub limits: Vec<Limit>,
}

pub struct Overview {
    /// Without `section`, which is no key of a group.
    by: Vec<Dimension>,
    names_sections: bool,
    /// The levels of `by` at which each experiment has one key.
    outer: Vec<usize>,
    ranked_by: Vec<Kind>,
    are_outcomes_asked: bool,
    parts: Vec<Part>,
    pub guard: Guard,
    /// What is amiss with the files.
    pub notes: Vec<String>,
    /// What a reader of the rates must know.
    pub warnings: Vec<String>,
    /// What to ask next.
    pub hints: Vec<String>,
}

/// Of one experiment.
struct Gathered {
    total: Tally,
    grouping: Grouping,
    /// That of each group, where it is no key.
    types: HashMap<Vec<Key>, Key>,
    rescoring: Rescoring,
    programs: BTreeSet<String>,
    has_fields: bool,
    without_member: u64,
}

impl Overview {
    pub fn new(results: &Results, question: Question) -> Result<Self> {
        let Question { by: asked, rule, outcomes, limits } = question;
        Limit::refuse_repeats(&limits)?;
        if let Some((_, repeated)) = asked.iter().enumerate().find(|(at, one)| asked[..*at].contains(one)) {
            bail!("--by has {} twice; remove one", text::printable(&repeated.name()));
        }
        let mut by = Vec::from_iter(asked.iter().filter(|&by| *by != Dimension::Field(By::Section)).cloned());
        // One bit of two types is two things, so the type is a key until it proves to be needless.
        let bit = by.iter().position(|by| *by == Dimension::Field(By::Bit));
        let added_type = bit.filter(|_| !by.contains(&Dimension::Field(By::Type)));
        let names_sections = by.len() < asked.len();
        added_type.into_iter().for_each(|level| by.insert(level, Dimension::Field(By::Type)));
        let start = |by: &[Dimension]| Gathered {
            total: Tally::default(),
            grouping: Grouping::along(by.into()),
            types: HashMap::new(),
            rescoring: Rescoring::default(),
            programs: BTreeSet::new(),
            has_fields: false,
            without_member: 0,
        };
        let (mut gathered, survey) = results.gather(|gathered: &mut BTreeMap<usize, Gathered>, mut run| {
            if run.counts() {
                let so_far = gathered.entry(run.experiment).or_insert_with(|| start(&by));
                rule.iter().for_each(|rule| so_far.rescoring.apply(rule, &mut run));
                so_far.total.add(&run);
                so_far.grouping.add(&run);
                so_far.programs.extend(run.program());
                so_far.has_fields |= groups::field(&run.record).is_some();
                so_far.without_member += u64::from(groups::predates_members(&run.record));
            }
        })?;
        refuse_unknown_tags(&by, &survey)?;
        let mut hints = vec![];
        match added_type {
            Some(level) if gathered.values().any(|one| one.grouping.mixes_types(level)) => hints.push(BY_TYPE.into()),
            Some(level) => {
                by.remove(level);
                gathered.values_mut().for_each(|one| one.types = one.grouping.merge(level));
            }
            None => {}
        }
        let mut overview = Self {
            by: by.clone(),
            names_sections,
            outer: vec![],
            ranked_by: if outcomes.is_empty() { Kind::FAILURES.into() } else { outcomes.clone() },
            are_outcomes_asked: !outcomes.is_empty(),
            parts: vec![],
            guard: Guard { limits, checks: vec![] },
            notes: survey.notes.clone(),
            warnings: survey.warnings(),
            hints,
        };
        for (index, experiment) in in_order(&survey) {
            overview.add(experiment, gathered.remove(&index).unwrap_or_else(|| start(&by)), rule.as_ref())?;
        }
        overview.arrange();
        overview.advise();
        Ok(overview)
    }

    fn add(&mut self, experiment: &Experiment, gathered: Gathered, rule: Option<&Rule>) -> Result<()> {
        let total = gathered.total.within(&experiment.design);
        let total = total.exact_if(experiment.design.sweep.is_some());
        if let Some(unseen) = self.ranked_by.iter().find(|&&it| self.are_outcomes_asked && !total.has_rate_of(it)) {
            bail!(
                "--outcome {} cannot apply to section {}: {}, or name only the other sections, as LOGS/SECTION",
                unseen.name(),
                text::printable(&experiment.id()),
                unseen.why_unseen()
            );
        }
        let mut warnings = experiment.warnings();
        if let Some(rule) = rule.filter(|_| total.runs() > 0) {
            let notes = gathered.rescoring.conclude(rule, experiment)?;
            warnings.extend(notes.clone());
            self.warnings.extend(notes);
        }
        if gathered.without_member > 0 && self.has(By::Member) {
            let note = format!(
                "section {}: {} runs are from before members were recorded, and are grouped by their variable; run it \
                 again to tell its fields apart",
                text::printable(&experiment.id()),
                gathered.without_member
            );
            warnings.push(note.clone());
            self.warnings.push(note);
        }
        if gathered.has_fields
            && self.has(By::Variable)
            && !self.has(By::Member)
            && !self.hints.iter().any(|hint| hint == TO_MEMBERS)
        {
            self.hints.push(TO_MEMBERS.into());
        }
        let is_by_fault = self.by.iter().any(|by| matches!(by, Dimension::Field(by) if by.describes_faults()));
        if let Some(remark) = total.remark_on_blame().filter(|_| is_by_fault) {
            let note = format!("section {}: {remark}", text::printable(&experiment.id()));
            warnings.push(note.clone());
            self.warnings.push(note);
        }
        let successes = |tally: &Tally| tally.successes().filter(|_| !self.are_outcomes_asked).unwrap_or_default();
        let is_led = self.is_ranked() && successes(&total).runs() > 0;
        let mut groups = gathered.grouping.groups_led_by(successes, &self.ranked_by);
        if groups.is_empty() && self.by.is_empty() {
            groups.push(Group { keys: vec![], name: String::new(), tally: total.clone() });
        }
        self.guard.checks.extend(self.guard.limits.iter().map(|limit| Check::new(limit, experiment, &total)));
        self.parts.push(Part {
            id: experiment.id(),
            name: experiment.name(),
            section: experiment.section.clone(),
            written_section: experiment.written_section().to_owned(),
            tags: experiment.tags().clone(),
            site: experiment.site(),
            model: experiment.model(),
            program: gathered.programs.first().filter(|_| gathered.programs.len() == 1).cloned(),
            warnings,
            checked: Some(experiment.checked()).filter(Checked::is_known),
            total,
            groups,
            types: gathered.types,
            remarks: Vec::from_iter(is_led.then(|| "Rows with more successes come first.".into())),
            is_hidden: false,
        });
        Ok(())
    }

    /// Puts the experiments in the order of their keys, and names their sections where the keys do not tell them apart.
    fn arrange(&mut self) {
        let with_runs = || self.parts.iter().filter(|part| !part.groups.is_empty());
        let is_outer = |&level: &usize| {
            self.by[level].describes_experiments() && with_runs().all(|part| part.common_key(level).is_some())
        };
        let outer = Vec::from_iter((0..self.by.len()).filter(is_outer));
        let keys_of = |part: &Part| Vec::from_iter(outer.iter().filter_map(|&level| part.common_key(level).cloned()));
        let are_told_apart = !outer.is_empty() && are_distinct(with_runs().map(keys_of));
        if !self.names_sections {
            self.parts.sort_by_cached_key(|part| (!outer.is_empty() && part.groups.is_empty(), keys_of(part)));
            self.names_sections = !are_told_apart && self.needs_sections();
            if self.names_sections && !outer.is_empty() {
                self.hints.push(self.what_else_is_needed(&outer));
            }
        }
        for part in self.parts.iter_mut().filter(|part| !part.groups.is_empty()) {
            if self.names_sections {
                for Group { name, .. } in &mut part.groups {
                    *name = if self.by.is_empty() { part.name.clone() } else { format!("{} / {name}", part.name) };
                }
            } else if are_told_apart {
                part.name = Vec::from_iter(keys_of(part).iter().map(|key| key.label(false))).join(" / ");
            }
        }
        self.outer = outer;
    }

    /// They are needless where each experiment is one group with a name of its own, as with a campaign for each.
    fn needs_sections(&self) -> bool {
        let mut names = HashSet::new();
        let is_clear = |part: &Part| matches!(&part.groups[..], [only] if names.insert(only.name.clone()));
        let has_namesakes = self.parts.iter().any(|part| part.name != part.id);
        has_namesakes || self.parts.len() > 1 && (self.is_ranked() || !self.parts.iter().all(is_clear))
    }

    fn what_else_is_needed(&self, outer: &[usize]) -> String {
        let values = |part, by: &[Dimension]| Vec::from_iter(by.iter().map(|by| Part::value_of(part, by)));
        let parts = Vec::from_iter(self.parts.iter().filter(|part| !part.groups.is_empty()));
        let kinds = |by: &[Dimension]| parts.iter().copied().map(|part| values(part, by)).collect::<HashSet<_>>().len();
        let mut others = Vec::from([By::Program, By::Site, By::Model].map(Dimension::Field));
        others.extend(self.tag_names().into_iter().map(|name| Dimension::Tag(name.clone())));
        others.retain(|other| !self.by.contains(other));
        let mut chosen = Vec::from_iter(outer.iter().map(|&level| self.by[level].clone()));
        let with = |chosen: &[Dimension], other: &Dimension| kinds(&[chosen, std::slice::from_ref(other)].concat());
        while let Some(best) = others.iter().rev().max_by_key(|other| with(&chosen, other))
            && with(&chosen, best) > kinds(&chosen)
        {
            chosen.push(best.clone());
        }
        let remedy = if kinds(&chosen) == parts.len() && chosen.len() > outer.len() {
            let all = chosen[outer.len()..].iter().chain(&self.by).map(Dimension::name);
            format!("--by {} tells them apart", Vec::from_iter(all).join(","))
        } else {
            "tags would tell them apart, and LOGS/SECTION selects one".to_owned()
        };
        format!("Unlike experiments share these keys and are never added up, so rows name their section; {remedy}.")
    }

    fn advise(&mut self) {
        let ranked = self.by.iter().enumerate().filter(|(_, by)| by.is_ranked());
        for (level, by) in ranked {
            self.parts.iter_mut().for_each(|part| part.remark_on_ranking(level, by, &self.ranked_by));
        }
        self.parts.iter_mut().for_each(|part| part.remarks.dedup());
        if [By::Variable, By::Member, By::Function].into_iter().any(|by| self.has(by))
            && self.parts.iter().any(|part| part.site == Some(Site::Variable))
        {
            self.hints.push(TO_A_VERDICT.into());
        }
        if self.parts.iter().any(|part| part.total.successes().is_some_and(|successes| successes.runs() > 0)) {
            self.hints.push("`carolfi runs --success` lists the successes.".into());
        }
        let is_unknown =
            |part: &Part| part.groups.iter().any(|group| group.tally.injected() > 0 && self.lacks_program(group));
        if self.parts.iter().any(is_unknown) {
            self.hints.push("Older records do not say which program took the fault, and are in (none).".into());
        }
    }

    fn has(&self, by: By) -> bool {
        self.by.contains(&Dimension::Field(by))
    }

    fn lacks_program(&self, group: &Group) -> bool {
        self.by.iter().zip(&group.keys).any(|(by, key)| *by == Dimension::Field(By::Program) && *key == Key::None)
    }

    fn tag_names(&self) -> BTreeSet<&String> {
        self.parts.iter().flat_map(|part| part.tags.keys()).collect()
    }

    fn is_ranked(&self) -> bool {
        self.by.iter().any(Dimension::is_ranked)
    }

    /// Keeps the first values of the innermost key, for each value of the keys before it.
    pub fn keep_first(&mut self, count: usize) {
        let inner = (0..self.by.len()).rfind(|level| !self.outer.contains(level));
        let is_flat = self.parts.iter().all(|part| part.groups.len() <= 1) && !self.is_ranked();
        let Some(level) = inner.filter(|_| !is_flat) else { return self.keep_first_experiments(count) };
        for part in &mut self.parts {
            part.keep_first(count, level);
        }
        // Those that only fill the list would pass for advice.
        if self.are_outcomes_asked && self.by[level].is_ranked() {
            for part in &mut self.parts {
                let shown = part.groups.len();
                part.groups.retain(|group| group.tally.of(&self.ranked_by).runs() > 0);
                if part.groups.len() < shown && part.total.of(&self.ranked_by).runs() > 0 {
                    part.remarks.push(format!("Rows with no {} are left out.", failures_named(&self.ranked_by)));
                }
            }
        }
    }

    fn keep_first_experiments(&mut self, count: usize) {
        let mut seen: HashMap<Vec<Key>, Vec<Key>> = HashMap::new();
        for (index, part) in self.parts.iter_mut().filter(|part| !part.groups.is_empty()).enumerate() {
            let rank = part.groups[0].keys.split_last().map_or(index, |(last, outer)| {
                let known = seen.entry(outer.to_vec()).or_default();
                known.extend((!known.contains(last)).then(|| last.clone()));
                known.iter().take_while(|&key| key != last).count()
            });
            if rank >= count {
                part.groups.clear();
                part.is_hidden = true;
            }
        }
    }

    pub fn to_table(&self) -> String {
        let block = |part: &Part| {
            let fails = |group: &Group| group.tally.of(&self.ranked_by).runs() > 0;
            let has_filler = self.is_ranked() && part.groups.iter().any(fails) && !part.groups.iter().all(fails);
            let what = failures_named(&self.ranked_by);
            let on_filler = has_filler.then(|| format!("The order of the rows with no {what} means nothing."));
            Block {
                name: part.name.clone(),
                rows: part.groups.iter().map(|group| (group.name.clone(), group.tally.clone())).collect(),
                total: part.total.clone(),
                remarks: part.remarks.iter().cloned().chain(on_filler).collect(),
            }
        };
        let blocks = Vec::from_iter(self.parts.iter().filter(|part| !part.is_hidden).map(block));
        let section = self.names_sections.then(|| By::Section.name());
        let title = Vec::from_iter(section.into_iter().chain(self.by.iter().map(Dimension::name))).join(" / ");
        let has_shares = self.is_ranked() || self.are_outcomes_asked && self.by.len() > self.outer.len();
        table::outcomes(&title, &blocks, has_shares.then_some(&self.ranked_by[..]))
    }

    /// How much each experiment has checked itself, by its id.
    pub fn checked(&self) -> impl Iterator<Item = (&str, &Checked)> {
        self.parts.iter().filter_map(|part| Some((&*part.id, part.checked.as_ref()?)))
    }

    /// Those of a sheet of [`Self::rows`].
    pub fn columns(&self) -> Vec<String> {
        let has_own = |by: &&Dimension| match by {
            Dimension::Tag(_) | Dimension::Field(By::Program | By::Site | By::Model | By::Variable | By::Type) => false,
            Dimension::Field(_) => true,
        };
        let tags = self.tag_names().into_iter().map(|name| format!("tags/{name}"));
        let keys = self.by.iter().filter(has_own).map(|by| format!("keys/{}", by.name()));
        let value_type = (self.has(By::Bit) || self.has(By::Type)).then(|| By::Type.name());
        export::group_columns().into_iter().chain(tags).chain(keys).chain(value_type).collect()
    }

    /// One for each group.
    pub fn rows(&self) -> impl Iterator<Item = Value> {
        self.parts.iter().flat_map(|part| part.groups.iter().map(|group| part.row(group, &self.by, &self.ranked_by)))
    }

    pub fn to_json(&self) -> Value {
        let counted: Vec<_> = self.parts.iter().map(|part| &part.total).filter(|total| total.runs() > 0).collect();
        let sum = counted.iter().fold(Tally::default(), |sum, total| sum.plus(total));
        let lacks_a_sweep = self.parts.iter().any(|part| part.total.is_exact() && part.total.runs() == 0);
        let mut total = match (&counted[..], &self.parts[..]) {
            _ if lacks_a_sweep => sum.to_json_of_counts("total"),
            ([], [Part { total, .. }]) => total.to_json("total", total),
            ([] | [_], _) => sum.to_json("total", &sum),
            _ => sum.to_json_of_counts("total"),
        };
        let ranked = sum.of(&self.ranked_by);
        match counted.len() {
            0 | 1 if !lacks_a_sweep => total["share_of_failures"] = share_json(ranked, ranked),
            _ => total["share_of_failures"]["count"] = json!(ranked.runs()),
        }
        let mut all =
            json!({"total": total, "notes": ([&self.notes[..], &self.warnings].concat()), "hints": self.hints});
        all["ranked_by"] = self.ranked_by.iter().map(|outcome| outcome.name()).collect();
        all["checked"] = self.checked().map(|(id, checked)| (id, json!(checked))).collect();
        if !self.guard.limits.is_empty() {
            all["fail_above"] = self.guard.to_json();
        }
        // `json!` would copy them.
        all["groups"] = self.rows().collect();
        all
    }
}

fn are_distinct(mut keys: impl Iterator<Item = Vec<Key>>) -> bool {
    let mut seen = HashSet::new();
    keys.all(|keys| seen.insert(keys))
}

fn refuse_unknown_tags(by: &[Dimension], survey: &Survey) -> Result<()> {
    let known = Vec::from_iter(BTreeSet::from_iter(survey.experiments.iter().flat_map(|one| one.tags().keys())));
    for by in by {
        let Dimension::Tag(name) = by else { continue };
        let shown = text::printable(name);
        ensure!(!known.is_empty(), "no experiment has a tag {shown}, or any other; the keys tags and forEach set them");
        let listed = text::printable(&text::first_few(&known, 50));
        ensure!(known.contains(&name), "no experiment has a tag {shown}; the tags are {listed}");
    }
    Ok(())
}

/// By their sections' names, and then the earliest first.
fn in_order<'s, 'a>(survey: &'s Survey<'a>) -> Vec<(usize, &'s Experiment<'a>)> {
    let mut experiments: Vec<_> = survey.experiments.iter().enumerate().collect();
    experiments.sort_by_key(|(_, experiment)| &experiment.section);
    experiments
}
