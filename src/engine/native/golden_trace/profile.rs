//! The first traced run: how often each branch is executed, and when.

use std::collections::BTreeMap;

use anyhow::Result;

use super::translated_run::{Event, TranslatedRun};
use crate::{
    arch::{CodeSource, Recording},
    engine::native::runner::Runner,
};

/// A slice lasts at least this share of an undisturbed run, which is about half as long as this one.
const SHORTEST_SLICE: f64 = 0.01;

#[derive(Default)]
pub struct Profile {
    pub slices: Vec<Slice>,
}

#[derive(Default)]
pub struct Slice {
    pub instructions: u64,
    /// Of each branch outside the dynamic loader, by its address.
    pub passes: BTreeMap<u64, u64>,
    /// What it did that a run could not be told from its state, if anything.
    pub input: Option<String>,
}

pub fn record(runner: Runner) -> Result<Profile> {
    let mut traced = TranslatedRun::start(runner, Recording::Passes, &[])?;
    let mut profile = Profile::default();
    let (mut counted, mut began, mut input) = (vec![], 0.0, None);
    loop {
        let is_slice_over = match traced.next()? {
            Event::Ended(ending) => return traced.judge(runner, ending).map(|()| profile),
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
