//! For a sweep of the `variable` site: every scalar that the variables of the chosen functions hold or point to.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::{
    criteria::Criteria,
    describe,
    pick::Pick,
    stopped::{Stopped, Variable},
    variable::MAX_DEPTH,
};
use crate::{
    dwarf::{Shape, Step},
    fault::Fault,
};

/// At one instruction. Each has up to 128 faults there.
const MOST_VALUES: u32 = 20_000;

/// Each once, however many ways lead to it. The innermost frame comes first, and its variables go by name.
pub fn all<S: Stopped>(criteria: &Criteria, program: &mut S, thread: u32) -> Result<Vec<Pick<S::Value>>> {
    let frames = program.frames(thread)?;
    let place = describe::in_frames(program, thread, &frames);
    let mut walk = Walk { criteria, program, seen: HashSet::new(), path: vec![], values: 0, found: vec![] };
    for (index, frame) in frames.iter().enumerate() {
        let Some((file, _)) = &frame.source else { continue };
        if !(criteria.system_libraries || frame.is_own()) || !criteria.functions.keeps(frame.function.as_deref()) {
            continue;
        }
        let mut variables = walk.program.variables(thread, index)?;
        variables.sort_by(|a, b| a.name.cmp(&b.name));
        let fault = Fault {
            function: frame.function.clone(),
            variables_met: Some(variables.len() as u32),
            optimised_out: Some(variables.iter().filter(|variable| variable.value.is_none()).count() as u32),
            ..place.clone()
        };
        variables.retain(|it| {
            criteria.variables.keeps(Some(&it.name)) && criteria.files.keeps(it.file.as_deref().or(Some(file)))
        });
        for variable in &variables {
            variable.value.iter().try_for_each(|value| walk.visit(value, variable, &fault))?;
        }
    }
    Ok(walk.found)
}

/// A value's address, register and bits, and the name that tells bit-fields apart.
type Home = (Option<u64>, Option<String>, u32, Option<String>);

struct Walk<'a, S: Stopped> {
    criteria: &'a Criteria,
    program: &'a mut S,
    seen: HashSet<Home>,
    path: Vec<Step>,
    values: u32,
    found: Vec<Pick<S::Value>>,
}

impl<S: Stopped> Walk<'_, S> {
    fn visit(&mut self, value: &S::Value, variable: &Variable<S::Value>, fault: &Fault) -> Result<()> {
        self.values += 1;
        ensure!(
            self.values <= MOST_VALUES && self.path.len() <= MAX_DEPTH,
            "`{}` leads to too many values to sweep; leave it out with skipVariables or onlyVariables",
            variable.name
        );
        let shape = self.program.shape(value)?;
        let children = match shape {
            Shape::Empty => 0,
            Shape::Array { length } => length,
            Shape::Record { fields } => fields,
            Shape::Scalar { bits, .. } | Shape::Pointer { bits, .. } => {
                let storage = self.program.storage(value)?;
                let field = if let Some(Step::Field(name)) = self.path.last() { Some(name.to_string()) } else { None };
                let is_bit_field = bits < 8 || !bits.is_power_of_two() || storage.register.is_some();
                if !self.seen.insert((storage.address, storage.register, bits, field.filter(|_| is_bit_field))) {
                    return Ok(());
                }
                self.add(value, &shape, variable, fault)?;
                u64::from(matches!(shape, Shape::Pointer { has_target: true, .. }))
            }
        };
        for index in 0..children {
            let Some((step, child)) = self.program.child(value, index)? else { continue };
            self.path.push(step);
            self.visit(&child, variable, fault)?;
            self.path.pop();
        }
        Ok(())
    }

    fn add(&mut self, value: &S::Value, shape: &Shape, variable: &Variable<S::Value>, fault: &Fault) -> Result<()> {
        let member = self.program.member(value).unwrap_or(&variable.name);
        if let Some(allowed) = self.criteria.allowed_in(shape).filter(|_| self.criteria.members.keeps(Some(member)))
            && self.criteria.can_act_on(self.program, value)?
            && let Some(before) = self.program.read(value)?
        {
            let fault = Fault { member: Some(member.to_owned()), ..fault.clone() };
            let fault = describe::with_variable(fault, variable.clone(), &self.path);
            self.found.push(Pick { value: value.clone(), before, allowed, fault });
        }
        Ok(())
    }
}
