//! Makes one run after another, in one GDB for as long as that serves.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, bail, ensure};

use super::{
    files::Files,
    inspect::Cache,
    process::{debugger::Debugger, endings::Ended, outside, run::Run},
    setup::Setup,
};
use crate::{
    disk::ensure_room,
    doubt::Doubt,
    engine::{OutsideTrouble, trouble},
    judge::RunResult,
    mi::Lost,
    sys::interrupt,
    workspace::with_restarts,
};

/// How often a run is made again, with the same fault, after a mishap of ours.
const RETRIES: u32 = 3;

pub struct Runner<'a> {
    pub setup: &'a Setup,
    gdb: Option<Debugger>,
    pub files: Files<'a>,
    cache: Cache,
    /// The last run's.
    pub transcript: String,
    /// The last run had several processes, or a server or an emulator that something may have killed.
    is_fragile: bool,
    /// The last run's signals showed who had sent them.
    knows_senders: bool,
    watches_senders: bool,
    /// Of the last run, if it was watched.
    has_sent_sigkill: Option<bool>,
    /// Those that a second attempt has shown to be the runs' own.
    own_deaths: BTreeSet<String>,
}

impl<'a> Runner<'a> {
    pub fn new(setup: &'a Setup, scratch: &Path) -> Result<Self> {
        let files = Files::new(&setup.settings, &setup.init, scratch)?;
        Ok(Self {
            setup,
            gdb: None,
            files,
            cache: Cache::default(),
            transcript: String::new(),
            is_fragile: false,
            knows_senders: false,
            watches_senders: false,
            has_sent_sigkill: None,
            own_deaths: BTreeSet::new(),
        })
    }

    /// Starts a run, lets `body` drive it, and ends it whatever happens.
    pub fn with_run<T>(&mut self, body: impl FnOnce(&mut Run, &mut Cache) -> Result<T>) -> Result<T> {
        let setup = self.setup;
        self.files.clear()?;
        let is_reusable = setup.init.needs_new_gdb.is_none();
        let kept = self.gdb.take().filter(|gdb| is_reusable && gdb.sanitizer_options == setup.sanitizer_options());
        let mut gdb = kept.map_or_else(|| Debugger::new(setup, &self.files), Ok)?;
        let mut has_ended_cleanly = false;
        let mut is_served_here = false;
        let result = Run::start(setup, &self.files, &mut gdb).and_then(|mut run| {
            is_served_here = setup.init.link().is_some() && run.meter.local.is_some();
            self.knows_senders = run.is_traced_here();
            if self.watches_senders {
                run.calls.watch_senders(&mut run.gdb.mi)?;
            }
            let result = body(&mut run, &mut self.cache)?;
            self.has_sent_sigkill = run.calls.has_sent_sigkill;
            let has_forked = run.gdb.inferiors.has_forked;
            match run.end() {
                // GDB trips over processes that have died unreported. They all go with it, so the result stands.
                Err(error) if has_forked && error.is::<Lost>() => {}
                ended => has_ended_cleanly = ended.map(|()| true)?,
            }
            Ok(result)
        });
        let result = result.map_err(|error| match error.is::<Lost>().then(|| outside::behind_loss(&mut gdb)) {
            Some(Some(trouble)) => trouble.into(),
            _ => error,
        });
        self.transcript = gdb.mi.transcript.as_mut().map(std::mem::take).unwrap_or_default();
        self.is_fragile = gdb.inferiors.has_forked || is_served_here;
        self.gdb =
            (has_ended_cleanly && !self.watches_senders && !gdb.is_spoilt && gdb.has_same_program()).then_some(gdb);
        let cleaned = setup
            .settings
            .gdb
            .kill_commands
            .iter()
            .try_for_each(|kill| self.files.run_script("killStrs", kill).map(drop));
        self.files.check()?;
        result.and_then(|result| cleaned.map(|()| result))
    }

    /// If a signal of unknown origin kills the program or a script, a second attempt shows whether the run does that to
    /// itself. Unless it `has_same_fault`, it may also end otherwise by right, so that is asked only until one has.
    pub fn confirming_death<T>(
        &mut self,
        has_same_fault: bool,
        mut attempt: impl FnMut(&mut Self) -> Result<T>,
        fatal_signal: impl Fn(&T) -> Option<&str>,
    ) -> Result<T> {
        let cause = |runner: &Self, result: &T| {
            let signal = fatal_signal(result).filter(|signal| outside::may_have_sent(signal, runner.knows_senders));
            let script = runner.files.killed_script.take().map(|key| format!("{key} dies of a signal"));
            signal.map(|signal| format!("the program dies of {signal}")).or(script)
        };
        self.files.killed_script.take();
        let first = attempt(self)?;
        let Some(death) = cause(self, &first).filter(|death| !self.own_deaths.contains(death)) else {
            return Ok(first);
        };
        interrupt::check()?;
        self.watches_senders = fatal_signal(&first) == Some("SIGKILL");
        let second = attempt(self);
        self.watches_senders = false;
        let second = second?;
        ensure!(
            fatal_signal(&second) != Some("SIGKILL") || self.has_sent_sigkill != Some(false),
            OutsideTrouble("the run got a SIGKILL from outside, as when the machine is out of memory".to_owned())
        );
        match cause(self, &second) {
            None => trouble::count_repeat(),
            Some(other) if other != death => bail!(OutsideTrouble(format!("first {death}, and then {other}"))),
            Some(_) if has_same_fault => {}
            Some(_) => {
                let text = format!("{death} by a run's own doing, and GDB cannot tell a stranger's signal from that");
                self.setup.observed.add_doubt(Doubt::new("own-signal", text));
                self.own_deaths.insert(death);
            }
        }
        Ok(second)
    }

    pub fn run_result(&mut self, Ended { ending, processes }: Ended) -> Result<RunResult> {
        if let Some(script) = &self.setup.settings.pos_exec_script {
            self.files.run_script("posExecScript", script)?;
        }
        ensure_room(&self.files.scratch)?;
        self.files.run_result(ending, processes)
    }

    /// When several processes stop or end at once, GDB now and then loses one; and a signal can break off a call that
    /// waits for us. Neither is a fault's doing, nor is a server's end that does not come again.
    pub fn with_retries<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let mut retries = 0;
        with_restarts(|| {
            loop {
                let error = match attempt(self) {
                    Err(error) => error,
                    result => return result,
                };
                self.files.check_restart()?;
                retries += 1;
                if retries > RETRIES || !((self.is_fragile || self.files.has_lost_a_call()) && error.is::<Lost>()) {
                    return Err(error);
                }
            }
        })
    }
}
