//! The `exposed` site: uniform over the bits of the buffers that the program has named.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use super::{
    buffer::Buffer,
    criteria::Criteria,
    describe,
    pick::Pick,
    split_rng::SplitRng,
    stopped::{Stopped, Variable},
    unseen::OutOfSight,
};
use crate::{dwarf::Step, fault::Fault};

/// How many elements measure the share of memory that several buffers have in common.
const SURVEY_PROBES: u64 = 1024;

struct Candidate<'a> {
    thread: u32,
    name: &'a str,
    buffer: &'a Buffer,
    allowed: Vec<u32>,
    /// Its places among the allowed bits of all candidates.
    bits: Range<u64>,
}

pub fn pick<S: Stopped>(criteria: &Criteria, program: &mut S, random: SplitRng) -> Result<Option<Pick<S::Value>>> {
    let mut threads = vec![];
    for thread in program.threads()? {
        if criteria.stack_qualifies(program, thread)? {
            threads.push(thread);
        }
    }
    let processes = program.buffers(&threads)?;
    let mut candidates = vec![];
    let mut count = 0_u64;
    for (thread, buffers) in &processes {
        for (name, buffer) in
            buffers.iter().filter(|(name, it)| it.elements() > 0 && criteria.variables.keeps(Some(name)))
        {
            let Some(allowed) = criteria.allowed(buffer.kind, buffer.bits) else { continue };
            for byte in [buffer.span.start, buffer.span.end - 1] {
                ensure!(program.is_private(*thread, byte)?, not_private(name));
            }
            let end = count.saturating_add(buffer.elements() * allowed.len() as u64);
            candidates.push(Candidate { thread: *thread, name, buffer, allowed, bits: count..end });
            count = end;
        }
    }
    // An element that several buffers have counts once, under the first name.
    let probe = |number| {
        let bit = random.split(number).below(count);
        let (earlier, rest) = candidates.split_at(candidates.partition_point(|it| it.bits.end <= bit));
        let candidate = rest.first()?;
        let (address, indices) =
            candidate.buffer.element((bit - candidate.bits.start) / candidate.allowed.len() as u64);
        let is_taken = earlier.iter().any(|other| other.thread == candidate.thread && other.buffer.has(address));
        (!is_taken).then_some((candidate, address, indices))
    };
    let Some((candidate, address, indices)) = (count > 0).then(|| (0..).find_map(probe)).flatten() else {
        return Ok(None);
    };
    let Candidate { thread, name, buffer, ref allowed, .. } = *candidate;
    let value = program.element(thread, address, buffer.bits)?;
    let Some(before) = program.read(&value)? else { bail!(not_private(name)) };
    let share = match may_overlap(&candidates) {
        true => (0..SURVEY_PROBES).filter_map(probe).count().max(1) as f64 / SURVEY_PROBES as f64,
        false => 1.0,
    };
    let fault = Fault {
        member: Some(name.to_owned()),
        value_type: Some(buffer.type_name()),
        population_bits: Some((count as f64 * share).round() as u64),
        ..describe::in_thread(program, thread)?
    };
    let variable = Variable::<()> { name: name.to_owned(), file: None, line: None, value: None };
    let path = Vec::from_iter(indices.into_iter().map(|index| Step::Index(index as _)));
    Ok(Some(Pick { value, before, allowed: allowed.clone(), fault: describe::with_variable(fault, variable, &path) }))
}

/// A fault in shared memory would reach a file, or count once for each process that has it.
fn not_private(name: &str) -> OutOfSight {
    OutOfSight(format!(
        "`{name}` is not all in the program's private memory; correct its lengths, map it privately (MAP_PRIVATE, or mode \
         \"c\" in NumPy), or leave it out with skipVariables"
    ))
}

fn may_overlap(candidates: &[Candidate]) -> bool {
    let mut spans = Vec::from_iter(candidates.iter().map(|it| (it.thread, it.buffer.span.start, it.buffer.span.end)));
    spans.sort_unstable();
    spans.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[1].1 < pair[0].2)
}
