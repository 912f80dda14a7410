//! Chooses a value at a stop, and the bits of it that change.

use anyhow::{Context, Result, bail, ensure};
use rand::RngExt;

use super::{
    criteria::Criteria, describe, exposed, instruction, memory, names::Names, offer, pick::Pick, register, scalars,
    split_rng::SplitRng, stopped::Stopped, variable,
};
use crate::{
    config::Population,
    doubt::Doubt,
    dwarf::PossibleCall,
    fault::{Executed, Fault, Selection, Site},
    seed::{self, Rng},
};

/// A fault that is chosen and not yet written.
pub struct Choice<V> {
    pub value: V,
    /// As [`Stopped::read`] gives them. For a skip or a branch: the instructions' encoding, and nothing.
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    pub fault: Fault,
}

pub struct Selector(Criteria);

impl Selector {
    /// Refuses keys that contradict each other.
    pub fn new(population: &Population) -> Result<Self> {
        Criteria::new(population).map(Self)
    }

    pub fn keeps_buffer(&self, name: &str) -> bool {
        self.0.variables.keeps(Some(name))
    }

    /// Fails if a pattern matches nothing, or a filter keeps nothing. Returns doubts, to be stored with the results.
    pub fn check(&self, names: &Names) -> Result<Vec<Doubt>> {
        self.0.check(names)
    }

    /// `None` if nothing qualifies at this stop, and `OutOfSight` if that or the choice cannot be told. Nothing
    /// is written, but `operand` may step one thread.
    pub fn choose<S: Stopped>(&self, program: &mut S, rng: &mut Rng) -> Result<Option<Choice<S::Value>>> {
        let criteria = &self.0;
        let qualifies = |call: &PossibleCall| match criteria.site {
            Site::Variable => criteria.would_offer_variables(call),
            _ => criteria.functions.admits(call.position.function.as_deref()),
        };
        if let Some(unseen) = program.unseen_processes().filter(|unseen| unseen.may_have(qualifies)) {
            bail!(unseen.refusal("name functions that only the first one runs in onlyFunctions"));
        }
        let random = SplitRng(rng.random());
        let pick = match criteria.site {
            Site::Variable => variable::pick(criteria, program, random)?,
            Site::Register => register::pick(criteria, program, random)?,
            Site::Operand => register::pick_operand(criteria, program, random)?,
            Site::Memory => memory::pick(criteria, program, random)?,
            Site::Exposed => exposed::pick(criteria, program, random)?,
            Site::Instruction => instruction::pick(criteria, program, random)?,
        };
        let model = criteria.model;
        let bits = |allowed: &[u32], is_set: &dyn Fn(u32) -> bool| model.draw(allowed, is_set, rng);
        pick.map(|pick| self.apply_model(program, pick, bits)).transpose()
    }

    /// The same by a selection, if there is one. `at_hit` is the thread that is stopped at a hit.
    pub fn select<S: Stopped>(
        &self,
        program: &mut S,
        (selection, at_hit): (Option<Selection>, Option<u32>),
        rng: &mut Rng,
    ) -> Result<Option<Choice<S::Value>>> {
        match selection {
            None => self.choose(program, rng),
            Some(Selection::Seeded(seed)) => self.choose(program, &mut seed::seeded(seed)),
            Some(Selection::Nth(index)) => self.nth(program, at_hit.context("no thread is at the hit")?, index),
        }
    }

    /// For a sweep: the faults that can land at the thread's next instruction. It changes nothing.
    pub fn count(&self, program: &mut impl Stopped, thread: u32) -> Result<Executed> {
        let place = program.instructions(thread, 1)?.pop().map(|it| (it.place, it.address));
        let offers = if place.is_some() { offer::all(&self.0, program, thread)? } else { vec![] };
        let faults = offers.iter().map(|offer| offer.faults(&self.0)).sum();
        let (place, address) = place.unzip();
        Ok(Executed { place: Executed::place_of(&place.unwrap_or_default()), address, faults })
    }

    /// The variables through whose pointers some of those lie.
    pub fn followed_pointers(&self, program: &mut impl Stopped, thread: u32) -> Result<Vec<String>> {
        let picks = if self.0.site == Site::Variable { scalars::all(&self.0, program, thread)? } else { vec![] };
        let is_followed =
            |fault: &Fault| fault.expression.as_ref().is_some_and(|it| it.contains('*') || it.contains("->"));
        Ok(picks.into_iter().filter(|pick| is_followed(&pick.fault)).filter_map(|pick| pick.fault.variable).collect())
    }

    /// One of the faults that it counts.
    fn nth<S: Stopped>(&self, program: &mut S, thread: u32, mut index: u64) -> Result<Option<Choice<S::Value>>> {
        let instruction = program.instructions(thread, 1)?;
        for offer in offer::all(&self.0, program, thread)? {
            if let Some(rest) = index.checked_sub(offer.faults(&self.0)) {
                index = rest;
                continue;
            }
            let Some(mut pick) = offer.take(program)? else { break };
            if pick.fault.instruction.is_none() {
                pick.fault = describe::with_instructions(pick.fault, &instruction);
            }
            return self.apply_model(program, pick, |allowed, _| self.0.model.nth(allowed, index)).map(Some);
        }
        Ok(None)
    }

    /// `bits` gives those that the model acts on, from the allowed ones and their values.
    fn apply_model<S: Stopped>(
        &self,
        program: &mut S,
        Pick { value, before, allowed, mut fault }: Pick<S::Value>,
        bits: impl FnOnce(&[u32], &dyn Fn(u32) -> bool) -> Vec<u32>,
    ) -> Result<Choice<S::Value>> {
        let Criteria { site, model, .. } = self.0;
        let length = before.len();
        ensure!(allowed.iter().all(|&bit| bit as usize / 8 < length), "a value is shorter than its type");
        let big_endian = program.is_big_endian();
        let byte_of = |bit: u32| if big_endian { length - 1 - bit as usize / 8 } else { bit as usize / 8 };
        let is_set = |bit: u32| before[byte_of(bit)] >> (bit % 8) & 1 == 1;
        fault.bits = bits(&allowed, &is_set);
        fault.stuck_bit = fault.bits.first().copied().filter(|_| model.is_stuck());
        fault.bits.retain(|&bit| model.flips(is_set(bit)));
        let mut after = if model.is_of_control_flow() { vec![] } else { before.clone() };
        for &bit in &fault.bits {
            after[byte_of(bit)] ^= 1 << (bit % 8);
        }
        fault.program = fault.thread.and_then(|thread| program.program(thread));
        fault.rank = fault.thread.and_then(|thread| program.rank(thread));
        if site != Site::Instruction {
            let storage = program.storage(&value)?;
            fault.register = fault.register.or(storage.register);
            fault.address = storage.address.map(|address| format!("{address:#x}"));
            fault.value_type = fault.value_type.or(storage.type_name);
        }
        fault.before = hex::encode(&before);
        fault.after = hex::encode(&after);
        Ok(Choice { value, before, after, fault })
    }
}
