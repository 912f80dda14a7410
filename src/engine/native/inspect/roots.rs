//! The variables that a process's memory can be named after.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use anyhow::{Context, Result};
use procfs::process::{MMapPath, MemoryMap};

use super::{
    process::{Process, mapping_at},
    stacks,
    thread::InspectedThread,
    value::{Value, site_variable},
};
use crate::{
    dwarf,
    site::{NamedRange, VariableFilter},
};

/// Where a name is only a label, no more frames than this are searched for each place in a recursion.
const CHEAP_REPEATS: usize = 16;

/// A variable, with the thread that sees it.
pub struct Root<'a> {
    pub inspected: &'a InspectedThread,
    pub variable: dwarf::Variable,
}

impl Root<'_> {
    /// The variable's own bytes.
    pub fn own_named_range(&self) -> Option<NamedRange<Value>> {
        let variable = site_variable(self.inspected.thread.number, self.variable.clone());
        let (bytes, holder) = (bytes_of(self.inspected, &self.variable)?, variable.value.clone()?);
        Some(NamedRange { bytes, variable: Some(variable), path: vec![], holder, is_pointed_at: false })
    }
}

fn bytes_of(inspected: &InspectedThread, variable: &dwarf::Variable) -> Option<Range<u64>> {
    variable.value.as_ref()?.memory(&inspected.state)
}

pub struct Roots<'a> {
    pub process: &'a Process,
    pub maps: &'a [MemoryMap],
    /// Never empty.
    threads: Vec<&'a InspectedThread>,
    suspended: Vec<(&'a InspectedThread, &'a dwarf::Walk)>,
}

impl<'a> Roots<'a> {
    /// Given all the threads of one process.
    pub fn new(threads: Vec<&'a InspectedThread>) -> Result<Self> {
        let process = &*threads.first().context("there is no such process")?.process;
        let mut suspended = vec![];
        for &inspected in &threads {
            suspended.extend(stacks::suspended(inspected, &threads)?.into_iter().map(|walk| (inspected, walk)));
        }
        Ok(Self { process, maps: process.maps()?, threads, suspended })
    }

    /// By address.
    fn globals(&self) -> &'a [(Range<u64>, dwarf::Variable)] {
        self.process.globals.get_or_init(|| {
            let modules = self.process.space.modules();
            let own = modules.iter().filter(|loaded| !loaded.is_system_library);
            let all = own.flat_map(|loaded| self.process.space.globals(&self.threads[0].state, loaded));
            let mut all: Vec<_> =
                all.filter_map(|global| Some((bytes_of(self.threads[0], &global)?, global))).collect();
            all.sort_by_key(|(bytes, _)| (bytes.start, bytes.end));
            all
        })
    }

    /// The variable in whose own bytes the address lies.
    pub fn holder(&self, address: u64) -> Option<Root<'a>> {
        let map = mapping_at(self.maps, address)?;
        let in_map = |pointer| (map.address.0..map.address.1).contains(&pointer);
        let is_near = |inspected: &&InspectedThread| {
            let registers = &inspected.state.registers;
            // On a signal's own stack, it has frames elsewhere too.
            let is_away = || !mapping_at(self.maps, registers.sp()).is_some_and(|map| map.pathname == MMapPath::Stack);
            in_map(registers.sp()) || in_map(registers.thread_pointer()) || map.pathname == MMapPath::Stack && is_away()
        };
        let running = self.threads.iter().copied().filter(is_near).map(|inspected| (inspected, inspected.walk()));
        let stacks = running.chain(self.suspended.iter().copied());
        // A stack may lie in a variable of another, which makes the worse name.
        let locals = stacks.filter_map(|(inspected, walk)| holder_in_stack(inspected, &walk.frames, address));
        locals.min_by_key(|root| bytes_of(root.inspected, &root.variable).map(|bytes| bytes.end - bytes.start)).or_else(
            || {
                let globals = (!matches!(map.pathname, MMapPath::Heap | MMapPath::Stack)).then(|| self.globals())?;
                let (bytes, global) = globals[..globals.partition_point(|(bytes, _)| bytes.start <= address)].last()?;
                bytes.contains(&address).then(|| Root { inspected: self.threads[0], variable: global.clone() })
            },
        )
    }

    /// Globals first, then each stack from its outermost frame: the longer a name lives, the more it tells.
    pub fn all(&self, wanted: Option<VariableFilter>) -> Vec<Root<'a>> {
        let is_wanted =
            |variable: &dwarf::Variable| wanted.is_none_or(|is| is(&variable.name, variable.file.as_deref()));
        let mut roots = vec![];
        let mut known = HashSet::new();
        let mut add = |inspected: &'a InspectedThread, variable: dwarf::Variable| {
            let Some(value) = &variable.value else { return };
            if value.memory(&inspected.state).is_none_or(|bytes| known.insert((bytes, variable.name.clone()))) {
                roots.push(Root { inspected, variable });
            }
        };
        self.globals()
            .iter()
            .map(|(_, global)| global)
            .filter(|global| is_wanted(global))
            .for_each(|global| add(self.threads[0], global.clone()));
        for (inspected, walk) in
            self.threads.iter().map(|&inspected| (inspected, inspected.walk())).chain(self.suspended.iter().copied())
        {
            // By pc and depth of inlining: how many more of the frames there are worth a look.
            let mut repeats = HashMap::new();
            for inlined in walk.frames.chunk_by(|a, b| (a.pc, a.stack_pointer) == (b.pc, b.stack_pointer)).rev() {
                for (depth, frame) in inlined.iter().rev().enumerate() {
                    let left = repeats.entry((frame.pc, depth)).or_insert_with(|| {
                        if gives_names(frame) { wanted.map_or(CHEAP_REPEATS, |_| usize::MAX) } else { 0 }
                    });
                    if *left > 0 {
                        let variables: Vec<_> =
                            frame.variables(&inspected.state).into_iter().filter(is_wanted).collect();
                        *left = if variables.is_empty() { 0 } else { *left - 1 };
                        variables.into_iter().for_each(|variable| add(inspected, variable));
                    }
                }
            }
        }
        roots
    }
}

/// The runtimes of Go and Rust have debug information, and their frames see the runtime's globals.
fn gives_names(frame: &dwarf::Frame) -> bool {
    !frame.position().in_system_library
}

/// A local or thread-local variable.
fn holder_in_stack<'a>(inspected: &'a InspectedThread, frames: &[dwarf::Frame], address: u64) -> Option<Root<'a>> {
    // A signal's own stack may lie above the one that was interrupted.
    let mut pieces = frames.chunk_by(|callee, caller| callee.stack_pointer <= caller.stack_pointer);
    pieces.find_map(|frames| holder_in_frames(inspected, frames, address))
}

/// Their stack pointers ascend.
fn holder_in_frames<'a>(inspected: &'a InspectedThread, frames: &[dwarf::Frame], address: u64) -> Option<Root<'a>> {
    let stack_pointer_before =
        |index: usize| frames.get(index.saturating_sub(1)).map_or(0, |frame| frame.stack_pointer);
    let first_from = |pointer| frames.partition_point(|frame| frame.stack_pointer < pointer);
    // The frame around the address, and its callee, whose arguments may lie there; each with its inlined calls.
    let owner = stack_pointer_before(first_from(address.saturating_add(1)));
    let callee = stack_pointer_before(first_from(owner));
    let near = frames.get(first_from(callee)..first_from(owner.saturating_add(1)))?;
    let sees_thread_locals = frames.iter().find(|frame| frame.position().source.is_some() && gives_names(frame));
    let own = near.iter().rev().filter(|frame| gives_names(frame)).chain(sees_thread_locals);
    let mut variables = own.flat_map(|frame| frame.variables(&inspected.state));
    let variable =
        variables.find(|variable| bytes_of(inspected, variable).is_some_and(|bytes| bytes.contains(&address)))?;
    Some(Root { inspected, variable })
}
