//! Takes a new process to its first instruction.

use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{Signal, kill};

use super::{event::Event, tid::unless_gone, tree::Tracer};
use crate::sys::{
    self,
    ptrace::Control,
    spawn::{self, Image},
};

/// Returns with the root thread stopped as after [`Event::Exec`].
pub fn start(image: &Image) -> Result<Tracer> {
    let mut waiting = spawn::start(image)?;
    let mut tracer = Tracer::attach(waiting.pid).inspect_err(|_| {
        let _ = kill(waiting.pid, Signal::SIGKILL);
        let _ = sys::ptrace::wait(waiting.pid.as_raw(), true);
    })?;
    waiting.release()?;
    loop {
        match tracer.wait(Duration::from_secs(1))? {
            Some((_, Event::Exec { .. })) => return Ok(tracer),
            Some((_, Event::Exited(_) | Event::Killed(_))) => return Err(waiting.failure().into()),
            Some((tid, _)) => drop(unless_gone(tid.resume(Control::Continue, 0))?),
            None => sys::interrupt::check()?,
        }
    }
}
