//! Requests to one traced thread.

use nix::{
    Result,
    errno::Errno,
    sys::{ptrace, signal::Signal},
};

use super::{Control, Event, Registers, Tid};
use crate::sys;

impl Tid {
    /// Delivers `signal`, unless it is 0.
    pub fn resume(self, how: Control, signal: i32) -> Result<()> {
        sys::ptrace::control(how, self.0, signal)
    }

    /// Lets the thread go on from an event as it would have with no tracer.
    pub fn pass(self, event: Event) -> Result<()> {
        match event {
            Event::Exited(_) | Event::Killed(_) => Ok(()),
            Event::Signal(signal) => self.resume(Control::Continue, signal),
            Event::GroupStop => self.resume(Control::Listen, 0),
            _ => self.resume(Control::Continue, 0),
        }
    }

    /// Asks for [`Event::Paused`]. Any other stop that comes first cancels the request.
    pub fn interrupt(self) -> Result<()> {
        sys::ptrace::control(Control::Interrupt, self.0, 0)
    }

    pub fn registers(self) -> Result<Registers> {
        ptrace::getregs(self.pid())
    }

    pub fn set_registers(self, registers: Registers) -> Result<()> {
        ptrace::setregs(self.pid(), registers)
    }

    /// The x87, SSE and AVX registers, in XSAVE's standard (not compacted) layout.
    pub fn xstate(self) -> Result<Vec<u8>> {
        sys::ptrace::xstate(self.0)
    }

    pub fn set_xstate(self, bytes: &[u8]) -> Result<()> {
        sys::ptrace::set_xstate(self.0, bytes)
    }

    /// At [`Event::Signal`]: the `si_code` that says where the signal came from.
    pub fn signal_code(self) -> Result<i32> {
        ptrace::getsiginfo(self.pid()).map(|info| info.si_code)
    }
}

/// `None` if the request failed because the tracee has died.
pub fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Errno::ESRCH) => Ok(None),
        result => result.map(Some),
    }
}

pub fn signal_name(signal: i32) -> String {
    Signal::try_from(signal).map_or_else(|_| format!("SIG{signal}"), |signal| signal.to_string())
}
