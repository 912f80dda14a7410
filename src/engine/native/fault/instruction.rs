//! Skips instructions, inverts a branch, or damages an encoding.

use anyhow::{Context, Result, bail};

use super::action::{Action, Change, Chosen};
use crate::{
    arch::{Flow, Instruction},
    engine::native::process::Run,
    fault::{Lifetime, Model},
    tracer::Tid,
};

/// Of the instruction that its thread is about to run.
pub struct InstructionFault {
    pub chosen: Chosen,
    pub model: Model,
    pub lifetime: Lifetime,
}

impl Action for InstructionFault {
    fn chosen(&self) -> &Chosen {
        &self.chosen
    }

    fn apply(&mut self, run: &mut Run, tid: Tid) -> Result<()> {
        let Change { before, after, .. } = &self.chosen.change;
        let pc = tid.registers()?.pc();
        let seconds = match (self.lifetime, self.model) {
            (Lifetime::Once, Model::Skip(_)) => return jump(tid, pc + before.len() as u64),
            (Lifetime::Once, Model::Branch) => return take_other_way(run, tid, decode(before, pc)?),
            (Lifetime::Once, _) => return run.execute_instead(tid, after),
            (Lifetime::Seconds(seconds), _) => Some(seconds),
            (Lifetime::Permanent, _) => None,
        };
        let code = match self.model {
            Model::Skip(_) => no_operations(before)?,
            Model::Branch => decode(before, pc)?.inverted(before).with_context(|| {
                let text = self.chosen.fault.instruction.as_deref().unwrap_or_default();
                format!("`{text}` has no opposite that could last; leave it out with skipInstructions")
            })?,
            _ => after.clone(),
        };
        run.patch_code(tid, &code, seconds)
    }
}

fn decode(code: &[u8], address: u64) -> Result<Instruction> {
    Instruction::decode(code, address).context("the chosen bytes are no instruction")
}

fn jump(tid: Tid, address: u64) -> Result<()> {
    let mut registers = tid.registers()?;
    registers.set_pc(address);
    Ok(tid.set_registers(registers)?)
}

/// The step shows which way it would go, and does whatever else the instruction does.
fn take_other_way(run: &mut Run, tid: Tid, branch: Instruction) -> Result<()> {
    let Flow::Branch(target) = branch.flow() else { bail!("the chosen instruction is no conditional jump") };
    if !run.step_thread(tid)? {
        return Ok(());
    }
    jump(tid, if tid.registers()?.pc() == target { branch.end() } else { target })
}

/// One for each instruction, so that a jump to any of them still finds the start of one.
fn no_operations(code: &[u8]) -> Result<Vec<u8>> {
    let mut nothing = vec![];
    while nothing.len() < code.len() {
        nothing.extend(decode(&code[nothing.len()..], 0)?.no_operation());
    }
    Ok(nothing)
}
