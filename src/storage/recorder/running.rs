//! Records a process that runs already. It gets no filter, and stops at every call instead.

use std::{
    fs::{self, File},
    path::Path,
    thread,
};

use anyhow::{Result, ensure};
use nix::unistd::Pid;

use super::{
    file_call::Interceptor,
    journal::Journal,
    run::{self, Run, TimeLimits},
    session::Session,
};
use crate::{
    storage::{record::Record, tree::Tree},
    tracer::{Control, Tracer},
};

pub struct Running<'a> {
    pub pid: Pid,
    pub root: &'a Path,
    /// What the root holds, if that need not be read.
    pub known: Option<&'a Tree>,
    /// The file to which the process appends them.
    pub promises: &'a Path,
}

impl Running<'_> {
    /// From the call of `ready` until the process appends a zero byte to its promises. It lives on.
    pub fn record_until_told(&self, ready: impl FnOnce() -> Result<()> + Send) -> Result<Record> {
        let trace = || {
            let mut session = self.session(None)?;
            let (mut tracer, mut running) = Tracer::visit(self.pid)?;
            while !running.is_empty() {
                let stopped = session.step(&mut tracer)?;
                running.retain(|&tid| stopped.is_none_or(|(stopped, _)| stopped != tid));
            }
            ready()?;
            // Even after a refusal, since a process that is let go would make that call again unguarded.
            let followed = follow_until_told(&mut session, &mut tracer);
            session.refusal.take().map_or(followed, Err).map(|()| session)
        };
        // The kernel lets go of the process when the tracing thread ends.
        let session = thread::scope(|scope| scope.spawn(trace).join());
        let mut record = session.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?.finish()?;
        record.drop_last_printed_byte();
        Ok(record)
    }

    /// From the call of `ready` until it ends. It must have one thread.
    pub fn record_to_its_end(
        &self,
        limits: TimeLimits,
        interceptor: &mut dyn Interceptor,
        ready: impl FnOnce() -> Result<()>,
    ) -> Result<Run> {
        let mut session = self.session(Some(interceptor))?;
        let mut tracer = Tracer::attach(self.pid)?;
        tracer.root().interrupt()?;
        while session.step(&mut tracer)?.is_none() {}
        ready()?;
        run::follow(session, &mut tracer, limits)
    }

    fn session<'a>(&self, interceptor: Option<&'a mut dyn Interceptor>) -> Result<Session<'a>> {
        let journal = Journal::new(self.root, self.known, Some(File::open(self.promises)?))?;
        Session::new(journal, Some(&fs::metadata(self.promises)?), Control::ToSyscall, interceptor)
    }
}

fn follow_until_told(session: &mut Session, tracer: &mut Tracer) -> Result<()> {
    while session.record().printed.last() != Some(&0) {
        session.step(tracer)?;
        ensure!(!tracer.is_empty(), "the workload's process ended");
    }
    Ok(())
}
