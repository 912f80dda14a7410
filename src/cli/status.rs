//! How a command ends: its exit status, and its last notice.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;

use crate::{
    notice::{self, Notice},
    sys::interrupt::Interrupted,
};

/// How a command that did its job ends.
pub enum Done {
    Clean,
    /// A check found what it looks for.
    Found,
}

/// Prints a result that decides the exit status. A reader that has seen enough must not turn a finding into a success.
pub fn print_result(text: impl Display) -> io::Result<()> {
    match write!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

pub fn exit(result: Result<Done>) -> ExitCode {
    let finished = |status| (status, Notice::Finished { status });
    let (status, last) = match result {
        Ok(Done::Clean) => finished(0),
        Ok(Done::Found) => finished(1),
        Err(error) => match (error.downcast_ref(), error.downcast_ref().map(io::Error::kind)) {
            (Some(Interrupted { signal }), _) => {
                let status = 128 + *signal as u8;
                (status, Notice::Interrupted { status })
            }
            // Whoever read our output has seen enough.
            (_, Some(io::ErrorKind::BrokenPipe)) => finished(0),
            _ => (2, Notice::Error { status: 2, text: format!("{error:#}") }),
        },
    };
    notice::send(&last);
    ExitCode::from(status)
}
