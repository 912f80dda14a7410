//! Begins to watch each exposed buffer for its end, in the way that its memory needs. `docs/freed-buffers.md` has them.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use nix::unistd::Pid;

use super::{
    allocators,
    buffers::{BufferWatch, OfProcess},
    diversions::{Halted, MeetsInjectAt},
    run::Run,
    thread::State,
};
use crate::{
    arch::Released,
    engine::native::inspect::{self, Holder, Layout, Local},
    tracer::Memory,
};

const NO_SCOPE: &str =
    "no debug information has a variable there, so the end of a block or of an inlined call is not seen";

impl Run {
    /// At a halt, before the threads that have exposed them go on.
    pub(super) fn watch_new_buffers(&mut self) -> Result<()> {
        let Some(watch) = self.buffers.watch.clone().filter(|_| self.buffers.has_new()) else { return Ok(()) };
        let were_set = self.breakpoints.lift_all(&self.tasks)?;
        let mut processes = std::mem::take(&mut self.buffers.processes);
        for (&process, own) in processes.iter_mut().filter(|(_, own)| !own.new.is_empty()) {
            self.watch_in(process, own, &watch);
        }
        self.buffers.processes = processes;
        if were_set {
            self.breakpoints.set(&self.tasks)?;
        }
        self.restart_clock();
        Ok(())
    }

    fn watch_in(&mut self, process: Pid, own: &mut OfProcess, watch: &BufferWatch) {
        let mut gaps = vec![];
        let mut halted = self.halted(process, watch);
        let mut first_unwatched = None;
        for name in std::mem::take(&mut own.new) {
            let mut its_gaps = vec![];
            let watched = match &mut halted {
                Ok(halted) => watch_one(halted, own, &name, &mut its_gaps),
                Err(why) => Err(anyhow!("{why:#}")),
            };
            let is_in_frame = own.on_stacks.get(&name).and_then(|it| it.local).is_some_and(|local| !local.is_of_main);
            its_gaps.extend((watch.holds_bits && is_in_frame).then(|| "a stuck bit outlasts its frame".to_owned()));
            gaps.extend(its_gaps.into_iter().map(|gap| (gap, name.clone())));
            if let Err(why) = watched {
                let why = format!("carolfi could not tell when `{name}` is freed: {why:#}");
                first_unwatched.get_or_insert(why.clone());
                own.unwatched.insert(name, why);
            }
        }
        if self.takes_faults(process) {
            let buffers = &mut self.buffers;
            buffers.first_unwatched = buffers.first_unwatched.take().or(first_unwatched);
            for (gap, name) in gaps {
                buffers.gaps.entry(gap).or_insert(name);
            }
        }
    }

    fn halted<'a>(&'a mut self, process: Pid, watch: &'a BufferWatch) -> Result<Halted<'a>> {
        let threads = self.tasks.threads_of(process).map(|(tid, thread)| {
            let (number, in_syscall, stack_top) = (thread.number, thread.in_syscall, self.tasks.stack_top(tid));
            (thread.state == State::Parked).then_some(inspect::Thread {
                number,
                pid: process,
                tid,
                in_syscall,
                stack_top,
            })
        });
        let threads: Vec<_> = threads.collect::<Option<_>>().context("a signal has stopped its process")?;
        let first = threads.first().context("its process has ended")?;
        Ok(Halted {
            process,
            tid: first.tid,
            memory: Memory::open(first.tid)?,
            layout: Layout::new(first, &threads)?,
            tasks: &mut self.tasks,
            breakpoints: &mut self.breakpoints,
            places: watch.places.as_ref(),
            detector: watch.detector.as_deref(),
        })
    }

    /// For a halted run that takes a fault. After the last its code is as it was, so it ends as if it had had no watch.
    pub fn count_fault_for_buffers(&mut self) -> Result<()> {
        if !self.buffers.count_fault() {
            return Ok(());
        }
        self.buffers.watch = None;
        let processes = std::mem::take(&mut self.buffers.processes);
        let were_set = self.breakpoints.lift_all(&self.tasks)?;
        for (process, own) in processes {
            own.diversions.remove(process, &self.tasks, &mut self.breakpoints)?;
        }
        if were_set { self.breakpoints.set(&self.tasks) } else { Ok(()) }
    }
}

/// The error is a clause with a remedy.
fn watch_one(halted: &mut Halted, own: &mut OfProcess, name: &str, gaps: &mut Vec<String>) -> Result<()> {
    let Some(span) = own.buffers.get(name).map(|buffer| buffer.span.clone()) else { return Ok(()) };
    match halted.layout.holder(span.start)? {
        Holder::Executable => {
            if !halted.layout.space().module_at(span.start).is_some_and(|it| allocators::has_own_free(&it)) {
                return Ok(());
            }
            watch_allocators(halted, own, gaps)?;
        }
        Holder::Stack(on_stack) => {
            Arc::make_mut(&mut own.on_stacks).insert(name.to_owned(), on_stack);
            let Some(local) = on_stack.local else { return Ok(()) };
            watch_frame(halted, own, local, gaps);
        }
        Holder::Heap(heap) => {
            watch_allocators(halted, own, gaps)?;
            own.heap = heap;
        }
        Holder::Mapping(mapping) => {
            watch_allocators(halted, own, gaps)?;
            let covered = own.filters.cover(halted.tasks, halted.tid, &span, mapping);
            covered.map_err(|why| anyhow!("its mapping cannot be watched ({why:#}); make the buffer static"))?;
        }
    }
    Ok(own.key_of(name).map_or(Ok(()), |key| own.table.add(&halted.memory, key, name))?)
}

fn watch_allocators(halted: &mut Halted, own: &mut OfProcess, gaps: &mut Vec<String>) -> Result<()> {
    let OfProcess { allocators: tried, diversions, table, .. } = own;
    let mut divert = || {
        for allocator in allocators::find(&halted.layout.space().modules(), &halted.memory)? {
            let loaded = &allocator.loaded;
            for &entry in &allocator.entries {
                diversions.add(halted, table, (loaded, entry), allocator.released).map_err(|why| {
                    let function = loaded.module.symbol_at(entry).map(|(name, _)| name).unwrap_or_default();
                    let path = loaded.path.display();
                    let remedy = if why.is::<MeetsInjectAt>() {
                        "choose another place"
                    } else {
                        "make the buffer static, or use another allocator"
                    };
                    anyhow!("`{function}` in {path} cannot be watched, since {why:#}; {remedy}")
                })?;
            }
            gaps.extend(allocator.gaps);
        }
        anyhow::Ok(())
    };
    tried.get_or_insert_with(|| divert().map_err(|why| format!("{why:#}"))).clone().map_err(anyhow::Error::msg)
}

/// A stop shows whether the frame is still there, but cannot tell it from that of a later call from the same place.
fn watch_frame(halted: &mut Halted, own: &mut OfProcess, local: Local, gaps: &mut Vec<String>) {
    gaps.extend(local.scope.is_none().then(|| NO_SCOPE.to_owned()));
    let mut divert = || {
        let entry = local.call.entry.context("its entry is not known")?;
        let loaded = halted.layout.space().module_at(entry).context("it is in no file")?;
        own.diversions.add(halted, &mut own.table, (&loaded, entry.wrapping_sub(loaded.bias)), Released::TopOfFrame)
    };
    if let Some(Err(why)) = (!local.is_of_main).then(&mut divert) {
        gaps.push(format!("a later call of its function from the same place is not told from its own, since {why:#}"));
    }
}
