//! The `variable` site: a thread, a frame, a variable, and down to one scalar. Each step is uniform over the
//! candidates that lead to a value on which the model can act.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};

use super::{
    criteria::Criteria,
    describe, inlined,
    pick::Pick,
    split_rng::{SplitRng, shuffled},
    stopped::{Frame, Stopped},
    unseen::OutOfSight,
};
use crate::{
    dwarf::{Shape, Step},
    fault::Fault,
};

/// How many pointers are followed in one variable. Only a search for `bits` that few values have gets that far.
const MAX_DEREFERENCES: u32 = 64;
/// How many elements of one array are tried, and how many in all the arrays of one variable, beyond the first of each.
/// Where that finds nothing in the whole program, the search starts again, and tries every element.
const ELEMENTS_TRIED: u64 = 256;
const MAX_RETRIES: u32 = 1024;
/// Ends a type that contains itself, which only broken debug information has.
pub const MAX_DEPTH: usize = 256;

pub fn pick<S: Stopped>(criteria: &Criteria, program: &mut S, random: SplitRng) -> Result<Option<Pick<S::Value>>> {
    if criteria.system_libraries {
        program.describe_system_libraries();
    }
    let mut effort = Effort { most_retries: MAX_RETRIES, is_thorough: false, unfinished: None };
    if let Some(pick) = pick_with(criteria, program, random, &mut effort)? {
        return Ok(Some(pick));
    } else if effort.unfinished.is_none() {
        return Ok(None);
    }
    // A type that lacks the `bits` lacks them in every element, and that is the usual reason to find none.
    let most_retries = program.affordable_elements() / if criteria.bits.is_empty() { 1 } else { 16 };
    effort = Effort { most_retries, is_thorough: true, unfinished: None };
    match (pick_with(criteria, program, random, &mut effort)?, effort.unfinished) {
        (None, Some(name)) if criteria.bits.is_empty() => bail!(OutOfSight(format!(
            "`{name}` has too many empty elements to search; use faultSite = memory, or injectAt where it is filled"
        ))),
        (pick, _) => Ok(pick),
    }
}

fn pick_with<S: Stopped>(
    criteria: &Criteria,
    program: &mut S,
    random: SplitRng,
    effort: &mut Effort,
) -> Result<Option<Pick<S::Value>>> {
    for (random, thread) in shuffled(program.threads()?, |&thread| random.split(thread.into())) {
        if let Some(pick) = pick_in_thread(criteria, program, thread, random, effort)? {
            return Ok(Some(pick));
        }
    }
    Ok(None)
}

fn pick_in_thread<S: Stopped>(
    criteria: &Criteria,
    program: &mut S,
    thread: u32,
    random: SplitRng,
    effort: &mut Effort,
) -> Result<Option<Pick<S::Value>>> {
    let mut frames = program.frames(thread)?;
    let running = frames.len();
    frames.extend(program.suspended_frames(thread)?);
    if let Some(unseen) = program.unseen_variables(thread)?
        && unseen.may_have(|call| criteria.would_offer_variables(call))
    {
        bail!(unseen.refusal("set faultSite = register, which needs no frames, and remove the only… and skip… keys"));
    }
    let is_eligible =
        |(_, frame): &(usize, &Frame)| frame.source.is_some() && (criteria.system_libraries || frame.is_own());
    // Engines see different frames in system libraries, so a frame is known by its rank among the eligible ones.
    let ranked = frames.iter().enumerate().filter(is_eligible).zip(0..);
    // A recursion repeats one place thousands of times, and the same names are in scope each time.
    let mut without_variables = HashSet::new();
    let inlined_calls = inlined::calls(&frames);
    let is_kept = |frame: &&Frame| criteria.functions.keeps(frame.function.as_deref());
    for (random, ((index, frame), _)) in shuffled(ranked, |&(_, rank)| random.split(rank)) {
        let place = (frame.pc, &frame.function, &frame.source, index == 0);
        let calls = inlined_calls[index].clone();
        if without_variables.contains(&place)
            || criteria.functions.skips(frame.function.as_deref())
            || !frames[calls.start..=index].iter().any(|frame| is_kept(&frame))
        {
            continue;
        }
        let mut variables = program.variables(thread, index)?;
        let borrowers = inlined::borrowers(program, thread, (&frames, calls), &variables)?;
        let Some(user) = borrowers.into_iter().rev().chain([frame]).find(is_kept) else {
            without_variables.insert(place);
            continue;
        };
        let variables_met = Some(variables.len() as u32);
        let optimised_out = Some(variables.iter().filter(|variable| variable.value.is_none()).count() as u32);
        let frame_file = frame.source.as_ref().map(|(file, _)| file.as_str());
        variables.retain(|variable| {
            criteria.variables.keeps(Some(&variable.name))
                && criteria.files.keeps(variable.file.as_deref().or(frame_file))
        });
        if variables.is_empty() {
            without_variables.insert(place);
        }
        for (random, variable) in shuffled(variables, |variable| random.named(&variable.name)) {
            let Some(value) = &variable.value else { continue };
            let mut descent =
                Descent { criteria, program, effort, name: &variable.name, path: vec![], dereferences: 0, retries: 0 };
            if let Found::Scalar(pick) = descent.descend(value, random)? {
                let path = descent.path;
                let place = describe::in_frames(program, thread, &frames[..running]);
                let fault = describe::with_variable(place, variable, &path);
                let member = program.member(&pick.value).map(str::to_owned).or(fault.variable.clone());
                let fault = Fault { function: user.function.clone(), member, variables_met, optimised_out, ..fault };
                return Ok(Some(Pick { fault, ..*pick }));
            }
        }
    }
    Ok(None)
}

/// How far arrays are searched.
struct Effort {
    most_retries: u32,
    is_thorough: bool,
    /// A variable of which some elements were left untried.
    unfinished: Option<String>,
}

enum Found<V> {
    Scalar(Box<Pick<V>>),
    Nothing,
    /// Nor would there be in any other value of its type.
    WrongType,
}

struct Descent<'a, S> {
    criteria: &'a Criteria,
    program: &'a mut S,
    effort: &'a mut Effort,
    name: &'a str,
    path: Vec<Step>,
    dereferences: u32,
    retries: u32,
}

impl<S: Stopped> Descent<'_, S> {
    fn descend(&mut self, value: &S::Value, random: SplitRng) -> Result<Found<S::Value>> {
        if self.path.len() > MAX_DEPTH {
            return Ok(Found::Nothing);
        }
        if !self.may_lead_to_kept_member(value) {
            return Ok(Found::WrongType);
        }
        match self.program.shape(value)? {
            Shape::Empty => Ok(Found::Nothing),
            Shape::Array { length } => self.element(value, length, random),
            Shape::Record { fields } => {
                for (random, index) in shuffled(0..fields, |&index| random.split(index)) {
                    if let found @ Found::Scalar(_) = self.child(value, index, random)? {
                        return Ok(found);
                    }
                }
                Ok(Found::Nothing)
            }
            shape @ Shape::Scalar { .. } => self.itself(value, &shape),
            shape @ Shape::Pointer { has_target, .. } => {
                for (random, follow) in shuffled([false, true], |&follow| random.split(follow.into())) {
                    let found = if !follow {
                        self.itself(value, &shape)?
                    } else if has_target && self.dereferences < MAX_DEREFERENCES {
                        self.dereferences += 1;
                        self.child(value, 0, random)?
                    } else {
                        Found::Nothing
                    };
                    if let Found::Scalar(_) = found {
                        return Ok(found);
                    }
                }
                Ok(Found::Nothing)
            }
        }
    }

    fn is_kept(&self, value: &S::Value) -> bool {
        self.criteria.members.keeps(self.program.member(value).or(Some(self.name)))
    }

    /// By its type, so that no effort goes into arrays and lists that cannot have one.
    fn may_lead_to_kept_member(&self, value: &S::Value) -> bool {
        let members = &self.criteria.members;
        !members.is_set()
            || self.program.members_within(value).is_none_or(|within| {
                within.has_plain_bytes && self.is_kept(value)
                    || within.members.iter().any(|&name| members.keeps(Some(name)))
            })
    }

    fn element(&mut self, array: &S::Value, length: u64, random: SplitRng) -> Result<Found<S::Value>> {
        let tries = (0..length.min(ELEMENTS_TRIED)).map(|index| (random.split(index), index));
        let mut tries: Vec<_> = tries.collect();
        tries.sort_unstable();
        let sampled = tries
            .into_iter()
            .map(|(random, index)| (random, if length > ELEMENTS_TRIED { random.below(length) } else { index }));
        let is_sample = length > ELEMENTS_TRIED && !self.effort.is_thorough;
        let rest = if length > ELEMENTS_TRIED && !is_sample { length } else { 0 };
        for (random, index) in sampled.chain(permutation(rest, random.named("rest"))) {
            match self.child(array, index, random)? {
                Found::Nothing if self.retries < self.effort.most_retries => self.retries += 1,
                Found::Nothing => return Ok(self.give_up()),
                found => return Ok(found),
            }
        }
        Ok(if is_sample { self.give_up() } else { Found::Nothing })
    }

    fn give_up(&mut self) -> Found<S::Value> {
        self.effort.unfinished.get_or_insert_with(|| self.name.to_owned());
        Found::Nothing
    }

    fn child(&mut self, parent: &S::Value, index: u64, random: SplitRng) -> Result<Found<S::Value>> {
        let Some((step, child)) = self.program.child(parent, index)? else { return Ok(Found::Nothing) };
        self.path.push(step);
        let found = self.descend(&child, random)?;
        if !matches!(found, Found::Scalar(_)) {
            self.path.pop();
        }
        Ok(found)
    }

    fn itself(&mut self, value: &S::Value, shape: &Shape) -> Result<Found<S::Value>> {
        let Some(allowed) = self.criteria.allowed_in(shape).filter(|_| self.is_kept(value)) else {
            return Ok(Found::WrongType);
        };
        if !self.criteria.can_act_on(self.program, value)? {
            return Ok(Found::Nothing);
        }
        let pick = |before| Pick { value: value.clone(), before, allowed, fault: Fault::default() };
        Ok(self.program.read(value)?.map_or(Found::Nothing, |before| Found::Scalar(Box::new(pick(before)))))
    }
}

/// The numbers below `length` in random order, each with its generator: a Fisher-Yates shuffle that stores only its swaps.
fn permutation(length: u64, random: SplitRng) -> impl Iterator<Item = (SplitRng, u64)> {
    let mut swapped = HashMap::new();
    (0..length).map(move |done| {
        let random = random.split(done);
        let first = swapped.remove(&done).unwrap_or(done);
        let other = done + random.below(length - done);
        (random, if other == done { first } else { swapped.insert(other, first).unwrap_or(other) })
    })
}
