//! Counts a sweep's hits: by steps within its code, and by breakpoints on the ways back into it.

use anyhow::{Context, Result, bail, ensure};

use super::{
    breakpoints::Purpose,
    code,
    modules::Modules,
    run::{Goal, Run},
    steps::Stepped,
    thread::Thread,
};
use crate::{
    arch::target::{Class, Decoded},
    engine::gdb::{
        places::{Exact, LoadedModule, Location},
        trace::{Hit, Landmark},
    },
    outcome::Ending,
    site::OutOfSight,
};

/// What a pass of a breakpoint may add to a run's clock, on a slow link.
const SECONDS_A_PASS: f64 = 0.1;
const SEVERAL_THREADS: &str = "several threads run the chosen functions, in an order that no other run repeats; run the \
                               program with one, or name functions that only one thread calls in onlyFunctions";
const IN_A_CHILD: &str = "a child process runs the chosen functions, and the gdb engine sweeps only the first; use engine \
                          = ptrace, or name functions that only the first one calls in onlyFunctions";

impl Run<'_> {
    /// Stops at this hit, unless the run ends first.
    pub(super) fn walk_to(&mut self, hit: u64) -> Result<Option<Ending>> {
        if self.walk.files.is_none() {
            match self.setup.trace.get().and_then(|trace| trace.landmark_for(hit)) {
                Some(landmark) => {
                    if let Some(ending) = self.run_to_landmark(landmark)? {
                        return Ok(Some(ending));
                    }
                }
                None => {
                    self.find_swept_code()?;
                    let thread = Thread(self.gdb.inferiors.oldest_thread().context("the program has no thread")?);
                    let pc = thread.pc(&mut self.gdb.mi)?;
                    self.arrive(thread, pc)?;
                }
            }
        } else if let Some((thread, counted)) = self.walk.thread.zip(self.walk.hit)
            && self.walk.has_fault
            && self.hits < hit
        {
            // A fault may have moved it.
            let pc = thread.pc(&mut self.gdb.mi)?;
            if self.has_pending_signal {
                self.walk.hit = None;
                self.walk.expect_return(pc);
            } else if pc != counted {
                self.arrive(thread, pc)?;
            }
        }
        while self.hits < hit {
            let ending = match self.walk.thread.zip(self.walk.hit.take()) {
                Some((thread, pc)) => self.execute(thread, pc)?,
                None => match self.thread_before_it_blocks_end()? {
                    Some((thread, pc)) => self.execute(thread, pc)?,
                    None => self.run_to_entry(None)?,
                },
            };
            if ending.is_some() {
                return Ok(ending);
            }
        }
        Ok(None)
    }

    fn run_to_landmark(&mut self, landmark: &Landmark) -> Result<Option<Ending>> {
        self.awaited_place = Some(Location::Exact(Exact::Executed(landmark.hit.instruction)));
        self.find_place()?;
        let deadline = self.deadline;
        self.deadline += landmark.pass as f64 * SECONDS_A_PASS;
        if let Some(ending) = self.run_to(Goal::Hit(landmark.pass))? {
            return Ok(Some(ending));
        }
        self.deadline = deadline + self.seconds();
        self.breakpoints.remove(&mut self.gdb.mi, |it| matches!(it, Purpose::Place | Purpose::Return(..)))?;
        let files = self.find_swept_code()?;
        self.hits = landmark.number - 1;
        self.arrive_by_breakpoint()?;
        self.walk.returns = landmark.hit.returns.iter().filter_map(|address| address.in_process(&files)).collect();
        Ok(None)
    }

    /// Gives all the files that are loaded.
    fn find_swept_code(&mut self) -> Result<Vec<LoadedModule>> {
        let modules = Modules::new(&mut self.gdb.mi)?;
        // A program that cannot be decoded must not pass for one without swept code.
        code::encoding(&modules)?;
        let files = modules.files();
        let mut swept = vec![];
        for file in &files {
            swept.extend(Some((*file, self.setup.swept.of(file)?)).filter(|(_, swept)| !swept.code.is_empty()));
        }
        self.walk.files = Some(swept);
        Ok(files)
    }

    /// No breakpoint finds swept code that begins within such a block, so the rest of that is stepped too.
    fn thread_before_it_blocks_end(&mut self) -> Result<Option<(Thread, u64)>> {
        let is_possible = self.encoding()?.is_thumb() && !self.has_pending_signal;
        let Some(thread) = self.gdb.stopped_thread.map(Thread).filter(|_| is_possible) else { return Ok(None) };
        let pc = thread.pc(&mut self.gdb.mi)?;
        let begins_block = self.instruction_at(thread, pc)?.is_some_and(|it| matches!(it.class, Class::IfThen(_)));
        Ok((begins_block || self.is_in_it_block(thread)?).then_some((thread, pc)))
    }

    fn execute(&mut self, thread: Thread, pc: u64) -> Result<Option<Ending>> {
        if let Some(instruction) = self.instruction_at(thread, pc)? {
            if !instruction.is_one_step() {
                self.walk.expect_return(instruction.end());
                return self.run_to_entry(Some(instruction));
            }
            if instruction.class == Class::LoadExclusive && !self.walk.has_fault {
                let place = self.walk.in_file(pc).map(|at| at.module.place_name(at.address)).unwrap_or_default();
                bail!(
                    "GDB cannot stop within the atomic sequence at {place}, so a sweep would miss its instructions; leave \
                     that function out with skipFunctions"
                );
            }
            self.note_execution(&instruction);
        }
        match self.step(thread, pc)? {
            Stepped::To(next) => {
                self.arrive(thread, next)?;
                self.walk.was_stepped = true;
            }
            // A handler may have it try again.
            Stepped::Faulted => self.walk.expect_return(pc),
            Stepped::Ended(ending) => return Ok(Some(ending)),
        }
        Ok(None)
    }

    /// Of a thread that is at a hit.
    pub fn note_execution(&mut self, instruction: &Decoded) {
        if instruction.is_call() {
            self.walk.expect_return(instruction.end());
        }
    }

    /// From now on the run may be anywhere.
    pub fn note_fault(&mut self) {
        self.walk.has_fault = true;
    }

    /// `first` is the next instruction, if that is more than a step.
    fn run_to_entry(&mut self, first: Option<Decoded>) -> Result<Option<Ending>> {
        self.report_libraries()?;
        let mut entries = self.walk.entries();
        if let Some(first) = first {
            // It would meet its own breakpoint again. The one behind it sets that back.
            entries.remove(&first.address);
            entries.insert(first.end());
        }
        self.breakpoints.set_entries(&mut self.gdb.mi, &entries)?;
        let ending = self.run_to(Goal::Entry).map_err(|error| match error.to_string().contains("insert") {
            true => error.context(format!(
                "the sweep needs {} breakpoints here; name fewer functions in onlyFunctions, or run them from RAM",
                entries.len()
            )),
            false => error,
        })?;
        if ending.is_none() {
            if self.gdb.stopped_at.is_none_or(|pc| !entries.contains(&pc)) {
                self.find_swept_code()?;
            }
            self.arrive_by_breakpoint()?;
        }
        Ok(ending)
    }

    fn arrive_by_breakpoint(&mut self) -> Result<()> {
        let thread = Thread(self.gdb.stopped_thread.context("GDB stopped at a breakpoint in no thread")?);
        let pc = self.stopped_pc(thread)?;
        self.arrive(thread, pc)
    }

    /// Counts a hit if it is one.
    fn arrive(&mut self, thread: Thread, pc: u64) -> Result<()> {
        self.walk.hit = None;
        self.walk.was_stepped = false;
        if self.walk.in_file(pc).is_none() {
            return Ok(());
        }
        let inferiors = &self.gdb.inferiors;
        ensure!(inferiors.process_of(thread.0) == inferiors.first, OutOfSight(IN_A_CHILD.to_owned()));
        let earlier = self.walk.thread.replace(thread).filter(|&earlier| earlier != thread && !self.walk.has_fault);
        let is_alive = |earlier| inferiors.threads().iter().any(|(living, _)| *living == earlier);
        ensure!(!earlier.is_some_and(is_alive), OutOfSight(SEVERAL_THREADS.to_owned()));
        self.walk.note_arrival(pc);
        self.walk.hit = Some(pc);
        self.hits += 1;
        Ok(())
    }

    /// Before a look at the stop. It shows the same frames, however the run has got there. `None` outside a sweep.
    pub fn thread_at_hit(&mut self) -> Result<Option<Thread>> {
        let Some((thread, pc)) = self.walk.thread.zip(self.walk.hit) else { return Ok(None) };
        let is_inlined = self.walk.in_file(pc).is_some_and(|at| at.module.declarations(at.address).len() > 1);
        // Every run gets into an IT block by a step.
        if std::mem::take(&mut self.walk.was_stepped) && is_inlined && !self.is_in_it_block(thread)? {
            self.stop_at_breakpoint(thread, pc)?;
        }
        Ok(Some(thread))
    }

    /// The one that it is stopped at.
    pub fn describe_hit(&mut self) -> Result<Hit> {
        let (thread, pc) = self.walk.thread.zip(self.walk.hit).context("the run is at no hit")?;
        Ok(Hit {
            instruction: self.walk.in_file(pc).context("a hit lies outside the swept code")?,
            can_be_counted: self.instruction_at(thread, pc)?.is_some_and(|instruction| instruction.is_one_step())
                && !self.is_in_it_block(thread)?,
            returns: self.walk.returns.iter().filter_map(|&address| self.walk.in_file(address)).collect(),
        })
    }
}
