//! Which system calls stop for the tracer. All others run at full speed.

use std::collections::BTreeMap;

use anyhow::Result;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule, TargetArch,
};

#[derive(Debug, Clone, Copy)]
pub enum Trap {
    Always(i64),
    /// When the low 32 bits of that argument, under the mask, have the value.
    When {
        call: i64,
        argument: u8,
        mask: u32,
        value: u32,
    },
}

impl Trap {
    pub fn matches(self, number: i64, arguments: [u64; 6]) -> bool {
        match self {
            Self::Always(call) => call == number,
            Self::When { call, argument, mask, value } => {
                call == number && arguments[usize::from(argument)] as u32 & mask == value
            }
        }
    }
}

/// A process under it is killed by `SIGSYS` if it makes a 32-bit call.
pub struct Filter(pub(super) BpfProgram);

impl Filter {
    pub fn new(traps: impl IntoIterator<Item = Trap>) -> Result<Self> {
        let mut rules: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
        let mut always = vec![];
        for trap in traps {
            match trap {
                Trap::Always(call) => always.push((call, vec![])),
                Trap::When { call, argument, mask, value } => {
                    let test = SeccompCmpOp::MaskedEq(mask.into());
                    let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value.into())?;
                    rules.entry(call).or_default().push(SeccompRule::new(vec![condition])?);
                }
            }
        }
        rules.extend(always);
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Trace(0), TargetArch::x86_64)?;
        Ok(Self(filter.try_into()?))
    }
}
