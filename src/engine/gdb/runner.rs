//! Makes one run after another, in one GDB for as long as that serves.

use std::path::Path;

use anyhow::Result;

use super::{
    files::Files,
    inspect::Cache,
    process::{debugger::Debugger, endings::Ended, run::Run},
    setup::Setup,
};
use crate::{disk::ensure_room, judge::RunResult, mi::Lost};

/// How often a run is made again, with the same fault, after a mishap of ours.
const RETRIES: u32 = 3;

pub struct Runner<'a> {
    pub setup: &'a Setup,
    gdb: Option<Debugger>,
    pub files: Files<'a>,
    cache: Cache,
    /// The last run's.
    pub transcript: String,
    /// The last run had several processes.
    has_forked: bool,
}

impl<'a> Runner<'a> {
    pub fn new(setup: &'a Setup, scratch: &Path) -> Result<Self> {
        let files = Files::new(&setup.settings, &setup.init, scratch)?;
        Ok(Self { setup, gdb: None, files, cache: Cache::default(), transcript: String::new(), has_forked: false })
    }

    /// Starts a run, lets `body` drive it, and ends it whatever happens.
    pub fn with_run<T>(&mut self, body: impl FnOnce(&mut Run, &mut Cache) -> Result<T>) -> Result<T> {
        let setup = self.setup;
        self.files.clear()?;
        let is_reusable = setup.init.needs_new_gdb.is_none();
        let kept = self.gdb.take().filter(|gdb| is_reusable && gdb.sanitizer_options == setup.sanitizer_options());
        let mut gdb = kept.map_or_else(|| Debugger::new(setup, &self.files), Ok)?;
        let mut has_ended_cleanly = false;
        let result = Run::start(setup, &self.files, &mut gdb).and_then(|mut run| {
            let result = body(&mut run, &mut self.cache)?;
            let has_forked = run.gdb.inferiors.has_forked;
            match run.end() {
                // GDB trips over processes that have died unreported. They all go with it, so the result stands.
                Err(error) if has_forked && error.is::<Lost>() => {}
                ended => has_ended_cleanly = ended.map(|()| true)?,
            }
            Ok(result)
        });
        self.transcript = gdb.mi.transcript.as_mut().map(std::mem::take).unwrap_or_default();
        self.has_forked = gdb.inferiors.has_forked;
        self.gdb = (has_ended_cleanly && gdb.has_same_program()).then_some(gdb);
        let cleaned = setup
            .settings
            .gdb
            .kill_commands
            .iter()
            .try_for_each(|kill| self.files.run_script("killStrs", kill).map(drop));
        self.files.check()?;
        result.and_then(|result| cleaned.map(|()| result))
    }

    pub fn run_result(&mut self, Ended { ending, processes }: Ended) -> Result<RunResult> {
        if let Some(script) = &self.setup.settings.pos_exec_script {
            self.files.run_script("posExecScript", script)?;
        }
        ensure_room(&self.files.scratch)?;
        self.files.run_result(ending, processes)
    }

    /// When several processes stop or end at once, GDB now and then loses one; and a signal can break off a call that
    /// waits for us. Neither is a fault's doing.
    pub fn with_retries<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        for _ in 0..RETRIES {
            match attempt(self) {
                Err(error) if (self.has_forked || self.files.has_lost_a_call()) && error.is::<Lost>() => {}
                result => return result,
            }
        }
        attempt(self)
    }
}
