//! Makes a run again if something outside it has touched it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, anyhow, ensure};

use super::interface::OutsideTrouble;
use crate::sys::interrupt::{self, suspension};

/// A scheduler may touch a few in a row, with one signal after another.
const TRIES: u32 = 10;

/// From ptrace, from `/proc`, from the pipe of a process that is starting, and from a wait for one step.
const SIGNS_OF_A_KILL: [&str; 4] =
    ["No such process", "No such file or directory", "failed to fill whole buffer", "ended from outside"];

static REPEATS: AtomicU64 = AtomicU64::new(0);

pub fn count_repeat() {
    REPEATS.fetch_add(1, Relaxed);
}

/// How many runs were made again since the last call.
pub fn take_repeats() -> u64 {
    REPEATS.swap(0, Relaxed)
}

/// The start of something that a suspension of carolfi would spoil.
#[derive(Clone, Copy)]
pub struct Since(u64);

impl Since {
    pub fn now() -> Self {
        Self(suspension::count())
    }

    pub fn ensure_not_suspended(self) -> Result<()> {
        ensure!(suspension::count() == self.0, OutsideTrouble("the campaign was suspended".into()));
        Ok(())
    }

    /// Cheap enough for each tick of a run, but it may learn of a suspension late.
    pub fn is_known_to_be_suspended(self) -> bool {
        suspension::count_so_far() != self.0
    }
}

/// Whatever an attempt gives is dropped if carolfi was suspended meanwhile, even an error.
pub fn until_untouched<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    repeat(|| {
        let since = Since::now();
        let result = attempt();
        since.ensure_not_suspended().and(result)
    })
}

/// While the attempt fails with [`OutsideTrouble`]. In the end it fails with an error of another type.
pub fn repeat<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut tries = 1;
    loop {
        let trouble = match attempt() {
            Err(error) => error.downcast::<OutsideTrouble>()?,
            done => return done,
        };
        interrupt::check()?;
        if tries == TRIES {
            return Err(anyhow!(Persistent(trouble)));
        }
        tries += 1;
        count_repeat();
    }
}

/// A process that is killed while we work on it shows only in the error of our next call, which could have another
/// cause too. So such an attempt is made once more, and then its error stands.
pub fn once_more_if_gone<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    attempt().or_else(|error| {
        let text = format!("{error:#}");
        if !SIGNS_OF_A_KILL.iter().any(|sign| text.contains(sign)) {
            return Err(error);
        }
        count_repeat();
        attempt()
    })
}

/// The error for a run that was touched each time.
#[derive(Debug)]
pub struct Persistent(OutsideTrouble);

impl std::fmt::Display for Persistent {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "a run was disturbed from outside {TRIES} times in a row, the last time because {}\nOnce that has stopped, \
             repeat the command with --resume",
            self.0
        )
    }
}

#[cfg(test)]
mod tests {
    use nix::errno::Errno;

    use super::*;

    #[test]
    fn only_an_error_that_a_kill_could_cause_gets_a_second_attempt() {
        for (errno, expected) in [(Errno::ESRCH, 2), (Errno::ENOENT, 2), (Errno::EIO, 1)] {
            let mut attempts = 0;
            let result: Result<()> = once_more_if_gone(|| {
                attempts += 1;
                Err(errno.into())
            });
            assert!(result.is_err() && attempts == expected, "{errno}");
        }
    }
}
