//! Chooses a value at a stop, and the bits of it that change.

use anyhow::{Result, bail, ensure};
use rand::RngExt;

use super::{
    criteria::Criteria, memory, names::Names, pick::Pick, register, split_rng::SplitRng, stopped::Stopped, variable,
};
use crate::{
    config::Population,
    doubt::Doubt,
    dwarf::PossibleCall,
    fault::{Fault, Site},
    seed::Rng,
};

/// A fault that is chosen and not yet written.
pub struct Choice<V> {
    pub value: V,
    /// As [`Stopped::read`] gives them.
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
        };
        let Some(Pick { value, before, allowed, mut fault }) = pick else { return Ok(None) };
        let length = before.len();
        ensure!(allowed.iter().all(|&bit| bit as usize / 8 < length), "a value is shorter than its type");
        let big_endian = program.is_big_endian();
        let byte_of = |bit: u32| if big_endian { length - 1 - bit as usize / 8 } else { bit as usize / 8 };
        fault.bits = criteria.model.flips(&allowed, |bit| before[byte_of(bit)] >> (bit % 8) & 1 == 1, rng);
        let mut after = before.clone();
        for &bit in &fault.bits {
            after[byte_of(bit)] ^= 1 << (bit % 8);
        }
        let storage = program.storage(&value)?;
        fault.program = fault.thread.and_then(|thread| program.program(thread));
        fault.rank = fault.thread.and_then(|thread| program.rank(thread));
        fault.register = fault.register.or(storage.register);
        fault.address = storage.address.map(|address| format!("{address:#x}"));
        fault.value_type = storage.type_name;
        fault.before = hex::encode(&before);
        fault.after = hex::encode(&after);
        Ok(Some(Choice { value, before, after, fault }))
    }
}
