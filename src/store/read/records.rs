//! Our own records: merging shards and their copies, and saying what is missing.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result};
use chrono::DateTime;

use super::{
    design::Design,
    experiments::{Experiment, Survey},
    progress::LeaderLengths,
    run::{Run, Standing, Visit},
    sample::Sample,
    source::Source,
};
use crate::{
    store::{
        format,
        iterations::Iterations,
        record::{Header, Record, Shard},
    },
    trial::Distrusted,
};

const LONGEST_LINE: u64 = 16 << 20;
pub(super) const LISTED: usize = 12;

/// Every copy of every shard, in the order in which their records win.
pub(super) struct Shards<'a>(Vec<(&'a Source, Vec<Sample<'a>>)>);

/// What one reading of the records found.
pub(super) struct Scan {
    pub notes: Vec<String>,
    /// Runs were counted that must not be: the records did not bear out a header. The next scan knows better.
    pub must_repeat: bool,
}

impl<'a> Shards<'a> {
    /// The earliest campaign comes first, so that the runs of a repeated seed are chosen whatever their outcomes.
    pub fn new(sources: &'a [Source], survey: &mut Survey<'a>) -> Self {
        let mut starts = HashMap::new();
        for Source { header, .. } in sources {
            let start = DateTime::parse_from_rfc3339(&header.started.time).ok();
            starts.entry(&header.campaign).and_modify(|first| *first = start.min(*first)).or_insert(start);
        }
        let mut distrusted = HashMap::<_, Distrusted>::new();
        for Source { header, .. } in sources {
            for section in &header.sections {
                let known = distrusted.entry((&header.campaign, &section.settings.section)).or_default();
                *known = known.and(section.distrusted());
            }
        }
        let mut sources: Vec<&Source> = sources.iter().collect();
        sources.sort_by_key(|&Source { header, .. }| {
            let failed = header.sections.iter().filter(|section| section.failed_control.is_some()).count();
            let progress: Vec<_> = header.sections.iter().map(|section| section.counted_until).collect();
            let flags = header.sections.iter().flat_map(|it| [it.checkpoints_failed, it.early_verdicts_failed]);
            let latest_copy = Reverse((flags.filter(|&flag| flag).count(), header.resumed.len(), failed, progress));
            (starts[&header.campaign], &header.campaign, header.shard, latest_copy)
        });
        let mut first_shards = HashMap::new();
        let mut latest_copies = HashMap::new();
        let mut samples_of = |source: &'a Source| {
            let header = &source.header;
            let mut samples = Vec::new();
            for section in source.sections() {
                let name = &section.settings.section;
                let mut design = Design::new(header, section);
                let (shard, first) =
                    first_shards.entry((&header.campaign, name)).or_insert_with(|| (header.shard, design.clone()));
                if *shard != header.shard {
                    design.share_golds(first);
                }
                let experiment = survey.add(&header.campaign, name, design);
                let latest = *latest_copies.entry((experiment, &header.campaign, header.shard)).or_insert_with(|| {
                    survey.experiments[experiment].setups.push((source, section));
                    section
                });
                let mut sample = Sample::new(header, section, experiment);
                // Another shard's runs, or an older copy's, were made with a shortcut that has proved wrong.
                let distrusted = distrusted[&(&header.campaign, name)];
                if !section.distrusted().covers(distrusted) {
                    sample.size = 0;
                }
                if !latest.distrusted().covers(distrusted) {
                    survey.experiments[experiment].distrust(header.shard, distrusted);
                }
                samples.push(sample);
            }
            (source, samples)
        };
        Self(sources.into_iter().map(&mut samples_of).collect())
    }

    pub fn each(&mut self, survey: &mut Survey<'a>, visit: Visit<'_, 'a>) -> Result<Scan> {
        let mut scan = Scan { notes: Vec::new(), must_repeat: false };
        let mut listed: BTreeMap<(usize, &str), Iterations> = BTreeMap::new();
        let mut counted: BTreeMap<(usize, u64), Iterations> = BTreeMap::new();
        survey.experiments.iter_mut().for_each(|experiment| experiment.coverage.begin_scan());
        for (source, samples) in &mut self.0 {
            let source: &'a Source = source;
            let Header { campaign, seed, .. } = &source.header;
            let names = samples.iter().map(|Sample { section, .. }| *section).map(|s| &*s.settings.section);
            let indexes: HashMap<&str, usize> = names.zip(0..).collect();
            let leaders = LeaderLengths::read(&source.part)?;
            let (damaged, notes) = read(&source.part.runs(), &mut |mut record| {
                record.drop_points();
                let Some(sample) = indexes.get(&*record.section).map(|&index| &mut samples[index]) else {
                    return Ok(());
                };
                leaders.place(&mut record, &sample.section.settings);
                let is_fair = sample.admits(record.iteration);
                let experiment = sample.experiment;
                if !listed.entry((experiment, campaign)).or_default().insert(record.iteration) {
                    return Ok(());
                }
                let standing = if sample.section.sweep.is_some() {
                    survey.experiments[experiment].coverage.admit(&record, is_fair)
                } else if !is_fair {
                    Standing::Unconfirmed
                } else if counted.entry((experiment, *seed)).or_default().insert(record.iteration) {
                    Standing::Counted
                } else {
                    Standing::Repeated
                };
                visit(survey.enter(experiment, Run::recorded(record, source, sample.section, standing)))
            })?;
            scan.notes.extend(notes);
            for sample in samples {
                scan.must_repeat |= sample.settle(damaged);
                scan.notes.extend(sample.lost.map(|lost| {
                    format!(
                        "{} has lost {lost} records of section {}, which biases the sample; restore it from a copy, or \
                         repeat them with --resume",
                        source.part.runs().display(),
                        sample.section.settings.section
                    )
                }));
            }
        }
        for Experiment { design, coverage, .. } in survey.experiments.iter_mut().filter(|it| !it.setups.is_empty()) {
            scan.must_repeat |= design.sweep.as_ref().is_some_and(|sweep| coverage.settle(sweep.runs));
        }
        // Of the copies of a shard, a sound one must win over one that was cut short.
        for copies in self.0.chunk_by_mut(|(a, _), (b, _)| a.is_copy_of(b)) {
            copies.sort_by_cached_key(|(_, samples)| Reverse(Vec::from_iter(samples.iter().map(|sample| sample.size))));
        }
        let campaigns = self.0.chunk_by(|(a, _), (b, _)| a.header.campaign == b.header.campaign);
        scan.notes.extend(campaigns.filter_map(shortfall));
        Ok(scan)
    }
}

/// Returns the number of damaged and torn records, and what had to be left out in words.
pub(super) fn read(path: &Path, visit: &mut dyn FnMut(Record) -> Result<()>) -> Result<(u64, Vec<String>)> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut file = BufReader::with_capacity(1 << 18, File::open(path).with_context(unreadable)?);
    let mut line = Vec::new();
    let mut damaged = 0_u64;
    let mut first_damage = None;
    let mut notes = Vec::new();
    let mut is_torn = false;
    for number in 1_u64.. {
        line.clear();
        let length = file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).with_context(unreadable)?;
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if !line.ends_with(b"\n") && (length as u64) < LONGEST_LINE {
            is_torn = !text.is_empty();
            if is_torn {
                notes.push(format!("the last record of {} is torn, and is left out", path.display()));
            }
            break;
        }
        if text.is_empty() {
            continue;
        }
        match format::parse_record(text) {
            Ok(record) => visit(record)?,
            Err(_) => {
                damaged += 1;
                first_damage.get_or_insert(number);
            }
        }
    }
    notes.extend(first_damage.map(|number| {
        format!("damaged records are left out: {damaged} in {}, the first on line {number}", path.display())
    }));
    Ok((damaged + u64::from(is_torn), notes))
}

/// What one campaign lacks.
fn shortfall(shards: &[(&Source, Vec<Sample>)]) -> Option<String> {
    let header = shards.iter().map(|(source, _)| &source.header).max_by_key(|header| header.iterations)?;
    let count = header.shard.count();
    let mut held: BTreeMap<(Shard, &str), u64> = BTreeMap::new();
    let mut plans: BTreeMap<&str, u64> = BTreeMap::new();
    for (source, samples) in shards {
        for sample in samples {
            plans.insert(&sample.section.settings.section, header.iterations_of(sample.section));
            let most = held.entry((source.header.shard, &sample.section.settings.section)).or_default();
            *most = sample.on_record().max(*most);
        }
    }
    let found = held.values().sum::<u64>();
    let planned = plans.values().copied().fold(0, u64::saturating_add);
    if found >= planned {
        return None;
    }
    let present: BTreeSet<u32> = held.keys().map(|(shard, _)| shard.index()).collect();
    let unfinished = held.iter().filter(|((shard, section), runs)| **runs < shard.share(plans[section]));
    let unfinished: BTreeSet<u32> = unfinished.map(|((shard, _), _)| shard.index()).collect();
    let name = |index: u32| format!("{index}/{count}");
    let mut text = format!("campaign {} is incomplete, with {found} of {planned} runs", header.short_id());
    if let Some(missing) = list((1..=count).filter(|index| !present.contains(index)).map(name)) {
        text += &format!("; missing shards: {missing}");
    }
    if let Some(unfinished) = list(unfinished.into_iter().map(name)).filter(|_| count > 1) {
        text += &format!("; unfinished shards: {unfinished}");
    }
    Some(text)
}

pub(super) fn list(items: impl Iterator<Item = String>) -> Option<String> {
    let mut items: Vec<String> = items.take(LISTED + 1).collect();
    if let Some(last) = items.get_mut(LISTED) {
        *last = "and more".into();
    }
    (!items.is_empty()).then(|| items.join(", "))
}
