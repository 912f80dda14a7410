//! The first traced run: how often each branch is executed, and when.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    budget::Budget,
    translated_run::{Event, TranslatedRun},
};
use crate::{
    arch::{CodeSource, Recording, Translator},
    engine::native::runner::Runner,
};

/// A slice lasts at least this share of an undisturbed run, which is about half as long as this one.
const SHORTEST_SLICE: f64 = 0.01;
/// Of the blocks that are executed.
const MOST_USE_OF_IDLE_REGISTER: f64 = 0.02;

#[derive(Default)]
pub struct Profile {
    pub slices: Vec<Slice>,
    /// Those of the registers that are used so seldom that it pays to follow their copies.
    pub idle_labels: u8,
}

#[derive(Default)]
pub struct Slice {
    pub instructions: u64,
    /// Of each branch outside the dynamic loader, by its address.
    pub passes: BTreeMap<u64, u64>,
    /// What it did that a run could not be told from its state, if anything.
    pub input: Option<String>,
}

pub fn record(runner: Runner, budget: Budget) -> Result<Profile> {
    let mut traced = TranslatedRun::start(runner, budget, Recording::Passes, &[])?;
    let mut profile = Profile::default();
    let (mut counted, mut began, mut input) = (vec![], 0.0, None);
    loop {
        let is_slice_over = match traced.next()? {
            Event::Ended(ending) => {
                profile.idle_labels = idle_labels(&traced, &counted);
                return traced.judge(runner, ending).map(|()| profile);
            }
            Event::Return { call, is_input: true, .. } => {
                input = Some(format!("calls {call}"));
                false
            }
            Event::Call(call) => call.number == libc::SYS_exit_group,
            _ => traced.run.clock.seconds - began > SHORTEST_SLICE * runner.plan.baseline.seconds,
        };
        if is_slice_over {
            began = traced.run.clock.seconds;
            profile.slices.push(slice(&traced, &mut counted, input.take()));
        }
    }
}

fn idle_labels(traced: &TranslatedRun, counted: &[u64]) -> u8 {
    let uses = |parts: u128| {
        let blocks = traced.translator.blocks().iter().zip(counted);
        blocks
            .filter(|(block, _)| (block.registers.read | block.registers.written) & parts != 0)
            .map(|(_, passes)| passes)
            .sum::<u64>()
    };
    let most = MOST_USE_OF_IDLE_REGISTER * counted.iter().sum::<u64>() as f64;
    Translator::labelled_registers().filter(|(_, parts)| uses(*parts) as f64 <= most).map(|(label, _)| label).sum()
}

/// What is new since `counted`. The program may be running, which only blurs where a slice ends.
fn slice(traced: &TranslatedRun, counted: &mut Vec<u64>, input: Option<String>) -> Slice {
    let mut slice = Slice { input, ..Slice::default() };
    let cells = traced.translator.cells(&traced.memory);
    counted.resize(counted.len().max(cells.len()), 0);
    for ((block, now), before) in traced.translator.blocks().iter().zip(cells).zip(counted) {
        let passes @ 1.. = now.saturating_sub(std::mem::replace(before, now)) else { continue };
        slice.instructions += passes * u64::from(block.instructions);
        if block.takes_input {
            slice.input = Some("reads a clock, or asks the processor".into());
        }
        if let Some(branch) = block.branch.filter(|_| block.source == CodeSource::File) {
            *slice.passes.entry(branch).or_default() += passes;
        }
    }
    slice
}
