//! The `memory` site: uniform over the bits of the stacks in use, the globals and the resident heap.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    ops::Range,
};

use anyhow::{Result, bail};

use super::{
    criteria::Criteria,
    describe,
    pick::Pick,
    ranges::{complement, overlaps, union},
    split_rng::SplitRng,
    stopped::{NamedRange, Span, Stopped, VariableFilter},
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
type NamedRanges<V> = BTreeMap<u32, Vec<NamedRange<V>>>;

pub fn pick<S: Stopped>(criteria: &Criteria, program: &mut S, random: SplitRng) -> Result<Option<Pick<S::Value>>> {
    let mut named_ranges = NamedRanges::new();
    let spans = spans(criteria, program, &mut named_ranges)?;
    let mut total = 0;
    let mut starts = vec![];
    for span in &spans {
        starts.push(total);
        total += span.bytes.end - span.bytes.start;
    }
    if total == 0 {
        return Ok(None);
    }
    let survey = if criteria.bits.is_empty() { 1 } else { SURVEY_PROBES };
    let mut hit = None;
    let mut probes = 0;
    let mut share = 0.0;
    while probes < MAX_PROBES && (hit.is_none() || probes < survey) {
        let position = random.split(probes).below(total * 8);
        probes += 1;
        let index = starts.partition_point(|&start| start <= position / 8) - 1;
        let address = spans[index].bytes.start + (position / 8 - starts[index]);
        let named_range = named_range(criteria, program, &mut named_ranges, &spans[index], address)?;
        let cell = program.cell(&spans[index], named_range.as_ref(), (address, (position % 8) as u32))?;
        let shape = program.shape(&cell.value)?;
        let (Shape::Scalar { bits, .. } | Shape::Pointer { bits, .. }) = shape else { continue };
        let Some(allowed) = criteria.allowed_in(&shape) else { continue };
        let Some(before) = program.read(&cell.value)? else { continue };
        share += allowed.len() as f64 / f64::from(bits);
        if hit.is_none() && allowed.contains(&cell.bit) {
            hit = Some((spans[index].thread, named_range, cell, before, allowed));
        }
    }
    let Some((thread, named_range, cell, before, allowed)) = hit else {
        return refuse_missed(criteria, program, &spans, &named_ranges).map(|()| None);
    };
    // The word around a bit of padding overlaps its neighbours, which a second draw would favour.
    let allowed = if criteria.model == Model::Single { vec![cell.bit] } else { allowed };
    let share = if criteria.bits.is_empty() { 1.0 } else { share / probes as f64 };
    let population_bits = Some((total as f64 * 8.0 * share).round() as u64);
    let mut fault = Fault { population_bits, ..describe::in_thread(program, thread)? };
    if let Some(named_range) = named_range {
        fault = describe::with_variable(fault, named_range.variable, &cell.path);
    }
    Ok(Some(Pick { value: cell.value, before, allowed, fault }))
}

/// Fails if the draws have missed a value that has the `bits`. Only moments with few such values would be lost.
fn refuse_missed<S: Stopped>(
    criteria: &Criteria,
    program: &mut S,
    spans: &[Span],
    named_ranges: &NamedRanges<S::Value>,
) -> Result<()> {
    for (&process, named_range) in
        named_ranges.iter().flat_map(|(process, all)| all.iter().map(move |one| (process, one)))
    {
        let is_kept = |span: &Span| span.process == process && span.bytes.contains(&named_range.bytes.start);
        let held = match named_range.is_pointed_at {
            true => program.child(&named_range.holder, 0)?.map(|(_, target)| target),
            false => Some(named_range.holder.clone()),
        };
        if let Some(held) = held
            && has_allowed_bits(criteria, program, &held, DEEPEST_TYPE)?
            && spans.iter().any(is_kept)
        {
            bail!(OutOfSight(format!(
                "too little of the memory has the allowed bits to be found by drawing; name the variables that \
                     have them, such as `{}`, in onlyVariables, or use faultSite = variable",
                named_range.variable.name
            )));
        }
    }
    Ok(())
}

/// Of an array, only the first element is asked.
fn has_allowed_bits<S: Stopped>(criteria: &Criteria, program: &mut S, value: &S::Value, depth: u32) -> Result<bool> {
    let parts = match program.shape(value)? {
        Shape::Record { fields } if depth > 0 => fields,
        Shape::Array { length } if depth > 0 => length.min(1),
        shape => return Ok(criteria.allowed_in(&shape).is_some()),
    };
    for index in 0..parts {
        if let Some((_, part)) = program.child(value, index)?
            && has_allowed_bits(criteria, program, &part, depth - 1)?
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
    named_ranges: &mut NamedRanges<S::Value>,
    span: &Span,
    address: u64,
) -> Result<Option<NamedRange<S::Value>>> {
    if !keeps_only_named_memory(criteria)
        && let Some(named_range) = program.holder(span, address)?
    {
        return Ok(Some(named_range));
    }
    let known = match named_ranges.entry(span.process) {
        Entry::Occupied(entry) => entry.into_mut(),
        // With `bits`, a byte's type decides whether it qualifies, so the search for it must not be cut short.
        Entry::Vacant(entry) if !criteria.bits.is_empty() => {
            entry.insert(program.named_ranges(span.process, Some(&|_, _| true))?)
        }
        Entry::Vacant(entry) => entry.insert(program.named_ranges(span.process, None)?),
    };
    Ok(known.iter().find(|named_range| named_range.bytes.contains(&address)).cloned())
}

/// The memory that the filters keep.
fn spans<S: Stopped>(
    criteria: &Criteria,
    program: &mut S,
    named_ranges: &mut NamedRanges<S::Value>,
) -> Result<Vec<Span>> {
    let bytes_of = |held: &[NamedRange<S::Value>]| held.iter().map(|named_range| named_range.bytes.clone()).collect();
    let mut threads = vec![];
    for thread in program.threads()? {
        if criteria.stack_qualifies(program, thread)? {
            threads.push(thread);
        }
    }
    // A mapping of the program's may have been merged with the loader's pages, which would then take its name.
    let mut spans = program.memory(&threads, criteria.system_libraries && !keeps_only_named_memory(criteria))?;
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
    for process in spans.iter().map(|span| span.process).collect::<BTreeSet<_>>() {
        if keeps_only_named_memory(criteria) || needs_types {
            let kept = program.named_ranges(process, Some(&keeps))?;
            let mut bytes = vec![];
            // A few floats among many integers would seldom be found by drawing.
            for named_range in &kept {
                if !needs_types || !is_of_wrong_type(criteria, program, process, named_range)? {
                    bytes.push(named_range.bytes.clone());
                }
            }
            spans = clip(spans, process, &union(bytes));
            named_ranges.insert(process, kept);
        }
        if has_skip {
            spans = clip(spans, process, &complement(bytes_of(&program.named_ranges(process, Some(&skips))?)));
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
            bail!(unseen.refusal("filter by no variable or file, and give bits as numbers"));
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
