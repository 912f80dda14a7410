//! The `variable` site: a thread, a frame, a variable, and down to one scalar. Each step is uniform over the
//! candidates that lead to a value on which the model can act.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};

use super::{
    Frame, OutOfSight, Pick, Selector, Shape, Step, Stopped, Suspect, describe,
    dice::{Dice, shuffled},
};
use crate::fault::Fault;

/// How many pointers are followed in one variable. Only a search for `bits` that few values have gets that far.
const MAX_DEREFERENCES: u32 = 64;
/// How many elements of one array are tried, and how many in all the arrays of one variable, beyond the first of each.
/// Where that finds nothing in the whole program, the search starts again, and tries every element.
const ELEMENTS_TRIED: u64 = 256;
const MAX_RETRIES: u32 = 1024;
/// Ends a type that contains itself, which only broken debug information has.
const MAX_DEPTH: usize = 256;

impl Selector {
    pub(super) fn pick_variable<S: Stopped>(&self, program: &mut S, dice: Dice) -> Result<Option<Pick<S::Value>>> {
        if self.system_libraries {
            program.describe_system_libraries();
        }
        let mut effort = Effort { most_retries: MAX_RETRIES, is_thorough: false, unfinished: None };
        if let Some(pick) = self.pick_with(program, dice, &mut effort)? {
            return Ok(Some(pick));
        } else if effort.unfinished.is_none() {
            return Ok(None);
        }
        // A type that lacks the `bits` lacks them in every element, and that is the usual reason to find none.
        let most_retries = program.affordable_elements() / if self.bits.is_empty() { 1 } else { 16 };
        effort = Effort { most_retries, is_thorough: true, unfinished: None };
        match (self.pick_with(program, dice, &mut effort)?, effort.unfinished) {
            (None, Some(name)) if self.bits.is_empty() => bail!(OutOfSight(format!(
                "`{name}` has too many empty elements to search; use faultSite = memory, or injectAt where it is filled"
            ))),
            (pick, _) => Ok(pick),
        }
    }

    fn pick_with<S: Stopped>(
        &self,
        program: &mut S,
        dice: Dice,
        effort: &mut Effort,
    ) -> Result<Option<Pick<S::Value>>> {
        for (dice, thread) in shuffled(program.threads()?, |&thread| dice.fork(thread.into())) {
            if let Some(pick) = self.pick_in_thread(program, thread, dice, effort)? {
                return Ok(Some(pick));
            }
        }
        Ok(None)
    }

    pub(super) fn would_offer_variables(&self, Suspect { position, variables }: &Suspect) -> bool {
        let Some((frame_file, _)) = &position.source else { return false };
        (self.system_libraries || !position.in_system_library && !position.has_system_source)
            && self.functions.keeps(position.function.as_deref())
            && variables.iter().any(|variable| {
                self.variables.keeps(Some(variable.name)) && self.files.keeps(variable.file.or(Some(frame_file)))
            })
    }

    fn pick_in_thread<S: Stopped>(
        &self,
        program: &mut S,
        thread: u32,
        dice: Dice,
        effort: &mut Effort,
    ) -> Result<Option<Pick<S::Value>>> {
        let mut frames = program.frames(thread)?;
        let running = frames.len();
        frames.extend(program.suspended_frames(thread)?);
        if let Some(unseen) = program.unseen_variables(thread)?
            && unseen.may_have(|call| self.would_offer_variables(call))
        {
            bail!(
                unseen.refusal("set faultSite = register, which needs no frames, and remove the only… and skip… keys")
            );
        }
        let is_eligible =
            |(_, frame): &(usize, &Frame)| frame.source.is_some() && (self.system_libraries || frame.is_own());
        // Engines see different frames in system libraries, so a frame is known by its rank among the eligible ones.
        let ranked = frames.iter().enumerate().filter(is_eligible).zip(0..);
        // A recursion repeats one place thousands of times, and the same names are in scope each time.
        let mut barren = HashSet::new();
        for (dice, ((index, frame), _)) in shuffled(ranked, |&(_, rank)| dice.fork(rank)) {
            let place = (frame.pc, &frame.function, &frame.source, index == 0);
            if barren.contains(&place) || !self.functions.keeps(frame.function.as_deref()) {
                continue;
            }
            let mut variables = program.variables(thread, index)?;
            let variables_met = Some(variables.len() as u32);
            let optimised_out = Some(variables.iter().filter(|variable| variable.value.is_none()).count() as u32);
            let frame_file = frame.source.as_ref().map(|(file, _)| file.as_str());
            variables.retain(|variable| {
                self.variables.keeps(Some(&variable.name)) && self.files.keeps(variable.file.as_deref().or(frame_file))
            });
            if variables.is_empty() {
                barren.insert(place);
            }
            for (dice, variable) in shuffled(variables, |variable| dice.named(&variable.name)) {
                let Some(value) = &variable.value else { continue };
                let path = vec![];
                let effort = &mut *effort;
                let mut descent = Descent {
                    selector: self,
                    program,
                    effort,
                    name: &variable.name,
                    path,
                    dereferences: 0,
                    retries: 0,
                };
                if let Found::Scalar(pick) = descent.descend(value, dice)? {
                    let path = descent.path;
                    let place = describe::in_frames(thread, &frames[..running]);
                    let fault = describe::with_variable(place, variable, &path);
                    let fault = Fault { function: frame.function.clone(), variables_met, optimised_out, ..fault };
                    return Ok(Some(Pick { fault, ..*pick }));
                }
            }
        }
        Ok(None)
    }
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
    selector: &'a Selector,
    program: &'a mut S,
    effort: &'a mut Effort,
    name: &'a str,
    path: Vec<Step>,
    dereferences: u32,
    retries: u32,
}

impl<S: Stopped> Descent<'_, S> {
    fn descend(&mut self, value: &S::Value, dice: Dice) -> Result<Found<S::Value>> {
        if self.path.len() > MAX_DEPTH {
            return Ok(Found::Nothing);
        }
        match self.program.shape(value)? {
            Shape::Empty => Ok(Found::Nothing),
            Shape::Array { length } => self.element(value, length, dice),
            Shape::Record { fields } => {
                for (dice, index) in shuffled(0..fields, |&index| dice.fork(index)) {
                    if let found @ Found::Scalar(_) = self.child(value, index, dice)? {
                        return Ok(found);
                    }
                }
                Ok(Found::Nothing)
            }
            shape @ Shape::Scalar { .. } => self.itself(value, &shape),
            shape @ Shape::Pointer { has_target, .. } => {
                for (dice, follow) in shuffled([false, true], |&follow| dice.fork(follow.into())) {
                    let found = if !follow {
                        self.itself(value, &shape)?
                    } else if has_target && self.dereferences < MAX_DEREFERENCES {
                        self.dereferences += 1;
                        self.child(value, 0, dice)?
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

    fn element(&mut self, array: &S::Value, length: u64, dice: Dice) -> Result<Found<S::Value>> {
        let tries = (0..length.min(ELEMENTS_TRIED)).map(|index| (dice.fork(index), index));
        let mut tries: Vec<_> = tries.collect();
        tries.sort_unstable();
        let sampled = tries
            .into_iter()
            .map(|(dice, index)| (dice, if length > ELEMENTS_TRIED { dice.below(length) } else { index }));
        let is_sample = length > ELEMENTS_TRIED && !self.effort.is_thorough;
        let rest = if length > ELEMENTS_TRIED && !is_sample { length } else { 0 };
        for (dice, index) in sampled.chain(permutation(rest, dice.named("rest"))) {
            match self.child(array, index, dice)? {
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

    fn child(&mut self, parent: &S::Value, index: u64, dice: Dice) -> Result<Found<S::Value>> {
        let Some((step, child)) = self.program.child(parent, index)? else { return Ok(Found::Nothing) };
        self.path.push(step);
        let found = self.descend(&child, dice)?;
        if !matches!(found, Found::Scalar(_)) {
            self.path.pop();
        }
        Ok(found)
    }

    fn itself(&mut self, value: &S::Value, shape: &Shape) -> Result<Found<S::Value>> {
        let Some(allowed) = self.selector.allowed_in(shape) else { return Ok(Found::WrongType) };
        let pick = |before| Pick { value: value.clone(), before, allowed, fault: Fault::default() };
        Ok(self.program.read(value)?.map_or(Found::Nothing, |before| Found::Scalar(Box::new(pick(before)))))
    }
}

/// The numbers below `length` in random order, each with its dice: a Fisher-Yates shuffle that stores only its swaps.
fn permutation(length: u64, dice: Dice) -> impl Iterator<Item = (Dice, u64)> {
    let mut swapped = HashMap::new();
    (0..length).map(move |done| {
        let dice = dice.fork(done);
        let first = swapped.remove(&done).unwrap_or(done);
        let other = done + dice.below(length - done);
        (dice, if other == done { first } else { swapped.insert(other, first).unwrap_or(other) })
    })
}
