//! Tracing a process that is not ours, and must outlive the tracer.

use std::fs;

use anyhow::{Context, Result};
use nix::{
    errno::Errno,
    sys::ptrace::{self, Options},
    unistd::Pid,
};

use super::{REFUSED, Tid, Tracer, unless_gone};

const OPTIONS: Options = Options::PTRACE_O_TRACESYSGOOD
    .union(Options::PTRACE_O_TRACECLONE)
    .union(Options::PTRACE_O_TRACEFORK)
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACEEXEC);

impl Tracer {
    /// Starts tracing a running process, and returns its threads, each of which was asked to stop.
    ///
    /// Nothing is killed with this tracer. The kernel lets go of the members when the tracing thread ends.
    pub fn visit(pid: Pid) -> Result<(Self, Vec<Tid>)> {
        let mut tracer = Self::adopt(pid.into())?;
        tracer.spares_members = true;
        let mut seized = Vec::new();
        loop {
            let known = seized.len();
            for entry in fs::read_dir(format!("/proc/{pid}/task"))? {
                let tid = Tid(entry?.file_name().to_string_lossy().parse()?);
                match ptrace::seize(tid.pid(), OPTIONS) {
                    Ok(()) => {
                        tracer.adopt_thread(tid);
                        unless_gone(tid.interrupt())?;
                        seized.push(tid);
                    }
                    // It has ended or is ours already, as is any that a seized thread starts.
                    Err(Errno::EPERM | Errno::ESRCH) if !seized.is_empty() => {}
                    Err(error) => return Err(error).context(REFUSED),
                }
            }
            if seized.len() == known {
                return Ok((tracer, seized));
            }
        }
    }
}
