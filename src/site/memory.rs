//! The `memory` site: uniform over the bits of the stacks in use, the globals and the resident heap.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    ops::Range,
};

use anyhow::{Result, bail};

use super::{
    criteria::Criteria,
    describe,
    kept_bits::KeptBits,
    naming::Naming,
    pick::Pick,
    ranges::{complement, overlaps, union},
    split_rng::SplitRng,
    stopped::{NamedRange, Sought, Span, Stopped, VariableFilter},
    unseen::OutOfSight,
};
use crate::{
    dwarf::{PossibleCall, Shape, Step},
    fault::{Bits, Fault, Model},
};

/// How many bits are drawn at one stop in search of one that `bits` allows.
const MAX_PROBES: u64 = 4096;
/// How many of them, at least, measure the share of memory that `bits` allows.
const SURVEY_PROBES: u64 = 128;
/// Ends a type that contains itself, which only broken debug information has.
const DEEPEST_TYPE: u32 = 16;

/// By process, once they are needed.
struct Namings<V> {
    /// After the variables that the filters keep.
    variables: BTreeMap<u32, Naming<V>>,
    /// After all variables, for a filter on members.
    members: BTreeMap<u32, Naming<V>>,
}

pub fn pick<S: Stopped>(criteria: &Criteria, program: &mut S, random: SplitRng) -> Result<Option<Pick<S::Value>>> {
    let mut namings = Namings { variables: BTreeMap::new(), members: BTreeMap::new() };
    let spans = spans(criteria, program, &mut namings)?;
    let kept = KeptBits::new(&spans, &namings.members, &criteria.members)?;
    if kept.count == 0 {
        return Ok(None);
    }
    let survey = if goes_by_type(criteria) { SURVEY_PROBES } else { 1 };
    let mut hit = None;
    let mut probes = 0;
    let mut share = 0.0;
    while probes < MAX_PROBES && (hit.is_none() || probes < survey) {
        let (index, at) = kept.nth(random.split(probes).below(kept.count));
        probes += 1;
        let named_range = named_range(criteria, program, &mut namings, &spans[index], at.0)?;
        let cell = program.cell(&spans[index], named_range.as_ref(), at)?;
        let shape = program.shape(&cell.value)?;
        let (Shape::Scalar { bits, .. } | Shape::Pointer { bits, .. }) = shape else { continue };
        let Some(allowed) = criteria.allowed_in(&shape) else { continue };
        let Some(before) = program.read(&cell.value)? else { continue };
        share += allowed.len() as f64 / f64::from(bits);
        if hit.is_none() && allowed.contains(&cell.bit) {
            hit = Some((&spans[index], at, named_range, cell, before, allowed));
        }
    }
    let Some((span, at, named_range, cell, before, allowed)) = hit else {
        return refuse_missed(criteria, program, &spans, &namings).map(|()| None);
    };
    // The word around a bit of padding overlaps its neighbours, which a second draw would favour.
    let allowed = match criteria.model {
        Model::Single | Model::Stuck(_) => vec![cell.bit],
        Model::Burst(width) if named_range.is_some() && program.storage(&cell.value)?.type_name.is_none() => {
            allowed.into_iter().filter(|bit| bit.abs_diff(cell.bit) < width).collect()
        }
        _ => allowed,
    };
    let share = if goes_by_type(criteria) { share / probes as f64 } else { 1.0 };
    let population_bits = Some((kept.count as f64 * share).round() as u64);
    let mut fault = Fault { population_bits, ..describe::in_thread(program, span.thread)? };
    if let Some(variable) = named_range.and_then(|named_range| named_range.variable) {
        fault = describe::with_variable(fault, variable, &cell.path);
    }
    fault.member = cell.member.map(str::to_owned).or(fault.variable.clone());
    // A variable that the filters keep may be only another name for a member.
    if criteria.members.is_set() || keeps_only_named_memory(criteria) && cell.member.is_none() {
        let best = match namings.members.get(&span.process) {
            Some(naming) => naming.at(at.0),
            None => label(program, span, at.0)?,
        };
        let field = program.cell(span, best.as_ref(), at)?.member.map(str::to_owned);
        let otherwise =
            if criteria.members.is_set() { best.and_then(|best| Some(best.variable?.name)) } else { fault.member };
        fault.member = field.or(otherwise);
    }
    Ok(Some(Pick { value: cell.value, before, allowed, fault }))
}

/// Whether a byte's type decides if it qualifies. A burst fits no value that is narrower.
fn goes_by_type(criteria: &Criteria) -> bool {
    !criteria.bits.is_empty() || matches!(criteria.model, Model::Burst(2..))
}

/// Fails if the draws have missed a value that has the `bits`. Only moments with few such values would be lost.
fn refuse_missed<S: Stopped>(
    criteria: &Criteria,
    program: &mut S,
    spans: &[Span],
    namings: &Namings<S::Value>,
) -> Result<()> {
    let searched = if namings.variables.is_empty() { &namings.members } else { &namings.variables };
    for (&process, naming) in searched {
        let kept = union(spans.iter().filter(|span| span.process == process).map(|span| span.bytes.clone()).collect());
        let having = naming.of_type(|named_range| {
            let held = match named_range.is_pointed_at {
                true => program.child(&named_range.holder, 0)?.map(|(_, target)| target),
                false => Some(named_range.holder.clone()),
            };
            let variable = named_range.variable.as_ref().map(|variable| variable.name.as_str());
            held.map_or(Ok(false), |held| has_allowed_bits(criteria, program, (&held, variable), DEEPEST_TYPE))
        })?;
        if let Some((_, index)) =
            having.into_iter().find(|(bytes, _)| overlaps(bytes.start..bytes.start + 1, &kept).count() > 0)
        {
            let example =
                naming.memory.named_range(index).variable.map(|variable| format!(", such as `{}`,", variable.name));
            bail!(OutOfSight(format!(
                "too little of the memory has the allowed bits to be found by drawing; name the variables that \
                 have them{} in onlyVariables, or use faultSite = variable",
                example.unwrap_or_default()
            )));
        }
    }
    Ok(())
}

/// Of an array, only the first element is asked.
fn has_allowed_bits<S: Stopped>(
    criteria: &Criteria,
    program: &mut S,
    (value, variable): (&S::Value, Option<&str>),
    depth: u32,
) -> Result<bool> {
    let parts = match program.shape(value)? {
        Shape::Record { fields } if depth > 0 => fields,
        Shape::Array { length } if depth > 0 => length.min(1),
        shape => {
            return Ok(
                criteria.allowed_in(&shape).is_some() && criteria.members.keeps(program.member(value).or(variable))
            );
        }
    };
    for index in 0..parts {
        if let Some((_, part)) = program.child(value, index)?
            && has_allowed_bits(criteria, program, (&part, variable), depth - 1)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn keeps_only_named_memory(criteria: &Criteria) -> bool {
    criteria.variables.has_only() || criteria.files.has_only()
}

/// What the byte is named after.
fn named_range<S: Stopped>(
    criteria: &Criteria,
    program: &mut S,
    namings: &mut Namings<S::Value>,
    span: &Span,
    address: u64,
) -> Result<Option<NamedRange<S::Value>>> {
    if !keeps_only_named_memory(criteria) {
        if let Some(naming) = namings.members.get(&span.process) {
            return Ok(naming.at(address));
        } else if !goes_by_type(criteria) {
            return label(program, span, address);
        } else if let Some(named_range) = program.holder(span, address)? {
            return Ok(Some(named_range));
        }
    }
    let naming = match namings.variables.entry(span.process) {
        Entry::Occupied(entry) => entry.into_mut(),
        // A byte's type decides whether it qualifies, so the search for it must not be cut short.
        Entry::Vacant(entry) => entry.insert(Naming::search(program, span.process, Sought::Members)?),
    };
    Ok(naming.at(address))
}

/// The best name that is cheap to find.
fn label<S: Stopped>(program: &mut S, span: &Span, address: u64) -> Result<Option<NamedRange<S::Value>>> {
    if let Some(named_range) = program.holder(span, address)? {
        return Ok(Some(named_range));
    }
    let found = program.named_memory(span.process, Sought::Label(address))?;
    Ok(found.extents().iter().position(|(bytes, _)| bytes.contains(&address)).map(|index| found.named_range(index)))
}

/// The memory that the filters keep, but for those on members.
fn spans<S: Stopped>(criteria: &Criteria, program: &mut S, namings: &mut Namings<S::Value>) -> Result<Vec<Span>> {
    let mut threads = vec![];
    for thread in program.threads()? {
        if criteria.stack_qualifies(program, thread)? {
            threads.push(thread);
        }
    }
    // A mapping of the program's may have been merged with the loader's pages, which would then take its name.
    let is_all_named = keeps_only_named_memory(criteria) || criteria.members.has_only();
    let mut spans = program.memory(&threads, criteria.system_libraries && !is_all_named)?;
    let keeps = |name: &str, file: Option<&str>| criteria.variables.keeps(Some(name)) && criteria.files.keeps(file);
    let skips = |name: &str, file: Option<&str>| criteria.variables.skips(Some(name)) || criteria.files.skips(file);
    let needs_types = !criteria.bits.is_empty() && !criteria.bits.iter().any(|item| matches!(item, Bits::Range(..)));
    let has_skip = criteria.variables.has_skip() || criteria.files.has_skip();
    if !spans.is_empty() && (keeps_only_named_memory(criteria) || needs_types) {
        refuse_unseen(program, &keeps)?;
    }
    if !spans.is_empty() && has_skip {
        refuse_unseen(program, &skips)?;
    }
    if !spans.is_empty() && criteria.members.is_set() {
        refuse_unseen(program, &|_, _| true)?;
    }
    for process in spans.iter().map(|span| span.process).collect::<BTreeSet<_>>() {
        if criteria.members.is_set() {
            namings.members.insert(process, Naming::search(program, process, Sought::Members)?);
        }
        if keeps_only_named_memory(criteria) {
            namings.variables.insert(process, Naming::search(program, process, Sought::Variables(&keeps))?);
        } else if needs_types && !criteria.members.is_set() {
            namings.variables.insert(process, Naming::search(program, process, Sought::Members)?);
        }
        if let Some(kept) = namings.variables.get(&process).or(namings.members.get(&process).filter(|_| needs_types)) {
            // A few floats among many integers would seldom be found by drawing.
            let bytes = kept.of_type(|one| Ok(!needs_types || !is_of_wrong_type(criteria, program, process, one)?))?;
            spans = clip(spans, process, &union(bytes.into_iter().map(|(bytes, _)| bytes).collect()));
        }
        if criteria.model.is_stuck() {
            spans = clip(spans, process, &complement(program.written_unseen(process)));
        }
        if has_skip {
            let skipped = Naming::search(program, process, Sought::Variables(&skips))?;
            spans = clip(spans, process, &complement(skipped.bytes()));
        }
    }
    Ok(spans)
}

/// Whether it is a scalar that lacks the `bits`, or an array of such.
fn is_of_wrong_type<S: Stopped>(
    criteria: &Criteria,
    program: &mut S,
    process: u32,
    named_range: &NamedRange<S::Value>,
) -> Result<bool> {
    // The named range names the thread.
    let span = Span { process, bytes: named_range.bytes.clone(), thread: 0 };
    let cell = program.cell(&span, Some(named_range), (named_range.bytes.start, 0))?;
    let is_element = cell.path.iter().skip(named_range.path.len()).all(|step| matches!(step, Step::Index(_)));
    let is_typed = program.storage(&cell.value)?.type_name.is_some();
    Ok(is_element && is_typed && criteria.allowed_in(&program.shape(&cell.value)?).is_none())
}

/// Fails if a frame that is out of sight may have a local that is wanted.
fn refuse_unseen(program: &mut impl Stopped, wanted: VariableFilter) -> Result<()> {
    let has_wanted = |call: &PossibleCall| call.variables.iter().any(|one| one.is_local && wanted(one.name, one.file));
    for thread in program.threads()? {
        if let Some(unseen) = program.unseen_variables(thread)?.filter(|unseen| unseen.may_have(has_wanted)) {
            bail!(unseen.refusal("filter by no variable, member or file, and give bits as numbers"));
        }
    }
    Ok(())
}

fn clip(spans: Vec<Span>, process: u32, kept: &[Range<u64>]) -> Vec<Span> {
    let (own, mut clipped): (Vec<_>, Vec<_>) = spans.into_iter().partition(|span| span.process == process);
    for span in own {
        clipped.extend(overlaps(span.bytes.clone(), kept).map(|bytes| Span { bytes, ..span }));
    }
    clipped
}
