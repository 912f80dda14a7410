//! For a sweep: all that a fault could hit at a thread's next instruction, in an order that every run repeats.

use anyhow::{Result, bail};

use super::{criteria::Criteria, instruction, pick::Pick, register, scalars, stopped::Stopped};
use crate::fault::Site;

pub enum Offer<V> {
    Instruction(instruction::Candidate),
    Register(register::Candidate<V>),
    Scalar(Box<Pick<V>>),
}

/// The engine has stopped only in the chosen functions, so no stack is searched for them.
pub fn all<S: Stopped>(criteria: &Criteria, program: &mut S, thread: u32) -> Result<Vec<Offer<S::Value>>> {
    let of_registers = |candidates: Vec<_>| candidates.into_iter().map(Offer::Register).collect();
    Ok(match criteria.site {
        Site::Variable => {
            scalars::all(criteria, program, thread)?.into_iter().map(|it| Offer::Scalar(it.into())).collect()
        }
        Site::Memory | Site::Exposed => bail!("faultSite = {} cannot be swept", criteria.site.name()),
        _ if !register::code_qualifies(criteria, program, thread)? => vec![],
        Site::Register => of_registers(register::registers(criteria, program, thread)?),
        Site::Operand => of_registers(register::operands(criteria, program, thread)?),
        Site::Instruction => Vec::from_iter(instruction::candidate(criteria, program, thread)?.map(Offer::Instruction)),
    })
}

impl<V> Offer<V> {
    /// How many different faults it can take.
    pub fn faults(&self, criteria: &Criteria) -> u64 {
        let allowed = match self {
            Self::Instruction(candidate) => &candidate.allowed,
            Self::Register(candidate) => &candidate.allowed,
            Self::Scalar(pick) => &pick.allowed,
        };
        criteria.model.count(allowed).unwrap_or(0)
    }

    pub fn take<S: Stopped<Value = V>>(self, program: &mut S) -> Result<Option<Pick<V>>> {
        match self {
            Self::Instruction(candidate) => candidate.take(program).map(Some),
            Self::Register(candidate) => candidate.take(program, None),
            Self::Scalar(pick) => Ok(Some(*pick)),
        }
    }
}
