//! Our own records: merging shards and their copies, and saying what is missing.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::{Results, Run, Source, Visit};
use crate::store::record::{Record, Section};

const LONGEST_LINE: u64 = 16 << 20;
const LISTED: usize = 12;

/// The iterations met, for each campaign and section.
type Seen<'a> = HashMap<(&'a str, &'a str), HashSet<u64>>;

pub(super) fn each<'a>(sources: &'a [Source], visit: Visit<'_, 'a>) -> Result<Vec<String>> {
    let (mut seen, mut caveats) = (Seen::new(), Vec::new());
    for source in sources {
        let sections: HashMap<&str, &Section> = source.sections().map(|s| (&*s.settings.section, s)).collect();
        caveats.extend(read(&source.part.runs(), &mut |mut record| {
            record.point = None;
            let Some((&name, &section)) = sections.get_key_value(&*record.section) else { return Ok(()) };
            if !seen.entry((&source.header.campaign, name)).or_default().insert(record.iteration) {
                return Ok(());
            }
            let (model, site) = (Some(record.model), Some(record.site));
            let window = Some((section.window_start, record.window_end.unwrap_or(section.window_end)));
            visit(Run { record, origin: Some((source, section)), model, site, window })
        })?);
    }
    let mut campaigns: BTreeMap<&str, Vec<&Source>> = BTreeMap::new();
    for source in sources {
        campaigns.entry(&source.header.campaign).or_default().push(source);
    }
    caveats.extend(campaigns.values().filter_map(|shards| shortfall(shards, &seen)));
    caveats.extend(sources.iter().flat_map(Source::sections).flat_map(Section::warnings).collect::<BTreeSet<_>>());
    Ok(caveats)
}

/// Returns what had to be left out.
fn read(path: &Path, visit: &mut dyn FnMut(Record) -> Result<()>) -> Result<Vec<String>> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut file = BufReader::with_capacity(1 << 18, File::open(path).with_context(unreadable)?);
    let (mut line, mut damaged, mut first_damage, mut caveats) = (Vec::new(), 0_u64, None, Vec::new());
    for number in 1_u64.. {
        line.clear();
        let length = file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).with_context(unreadable)?;
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if !line.ends_with(b"\n") && (length as u64) < LONGEST_LINE {
            if !text.is_empty() {
                caveats.push(format!("the last record of {} is torn, and is left out", path.display()));
            }
            break;
        }
        let parsed = str::from_utf8(text).map_err(anyhow::Error::from).and_then(|text| Ok(serde_json::from_str(text)?));
        match parsed {
            Ok(record) => visit(record)?,
            Err(_) if text.is_empty() => {}
            Err(_) => (damaged, first_damage) = (damaged + 1, first_damage.or(Some(number))),
        }
    }
    caveats.extend(first_damage.map(|number| {
        format!("damaged records are left out: {damaged} in {}, the first on line {number}", path.display())
    }));
    Ok(caveats)
}

/// What one campaign lacks.
fn shortfall(shards: &[&Source], seen: &Seen) -> Option<String> {
    let header = &shards.iter().max_by_key(|source| source.header.iterations)?.header;
    let sections: BTreeSet<&str> = shards.iter().flat_map(|s| s.sections()).map(|s| &*s.settings.section).collect();
    let iterations = || sections.iter().filter_map(|&section| seen.get(&(&*header.campaign, section))).flatten();
    let (found, planned) = (iterations().count() as u64, header.iterations.saturating_mul(sections.len() as u64));
    if found >= planned {
        return None;
    }
    let count = header.shard.count();
    let present: BTreeMap<u32, _> =
        shards.iter().map(|s| s.header.shard).filter(|s| s.count() == count).map(|s| (s.index(), s)).collect();
    let mut held: HashMap<u64, u64> = HashMap::new();
    for iteration in iterations() {
        *held.entry(iteration.saturating_sub(1) % u64::from(count) + 1).or_default() += 1;
    }
    let unfinished = present.iter().filter(|&(&index, shard)| {
        held.get(&index.into()).copied().unwrap_or(0) / (sections.len() as u64) < shard.share(header.iterations)
    });
    let name = |index: u32| format!("{index}/{count}");
    let mut text = format!("campaign {} is incomplete, with {found} of {planned} runs", header.short_id());
    if let Some(missing) = list((1..=count).filter(|index| !present.contains_key(index)).map(name)) {
        text += &format!("; missing shards: {missing}");
    }
    if let Some(unfinished) = list(unfinished.map(|(&index, _)| name(index))) {
        if count > 1 {
            text += &format!("; unfinished shards: {unfinished}");
        }
        text += "; its rates may lean towards early faults until --resume finishes it";
    }
    Some(text)
}

fn list(items: impl Iterator<Item = String>) -> Option<String> {
    let mut items: Vec<String> = items.take(LISTED + 1).collect();
    if let Some(last) = items.get_mut(LISTED) {
        *last = "and more".into();
    }
    (!items.is_empty()).then(|| items.join(", "))
}

/// A run that was looked up by its id.
pub struct Found {
    pub source: Source,
    /// An index into the header's sections.
    pub section: usize,
    pub record: Record,
}

/// The run with this id, or else the only one whose id starts so.
pub fn find(logs: &Path, id: &str) -> Result<Found> {
    let id = id.trim().to_ascii_lowercase();
    let mut sources = Results::open(&[PathBuf::from(logs)])?.sources;
    let mut matches: BTreeMap<String, (usize, Record)> = BTreeMap::new();
    for (index, source) in sources.iter().enumerate() {
        if !id.starts_with(source.header.short_id()) && !source.header.short_id().starts_with(&id) {
            continue;
        }
        read(&source.part.runs(), &mut |record| {
            if record.id == id || record.id.starts_with(&id) && matches.len() <= LISTED {
                matches.entry(record.id.clone()).or_insert((index, record));
            }
            Ok(())
        })?;
    }
    let only = if matches.len() == 1 { matches.pop_first().map(|(_, run)| run) } else { matches.remove(&id) };
    let Some((index, record)) = only else {
        match list(matches.into_keys()) {
            Some(ids) => bail!("several runs start with {id}: {ids}; give more of the id"),
            None => bail!(
                "{} holds no record of a run {id}; `carolfi runs` lists the ids, and --logs names another folder \
                 (runs in CAROL-FI's format have no record)",
                logs.display()
            ),
        }
    };
    let source = sources.swap_remove(index);
    let section = source.header.sections.iter().position(|section| section.settings.section == record.section);
    let section = section.with_context(|| format!("{} lacks the run's section", source.part.header().display()))?;
    Ok(Found { source, section, record })
}
