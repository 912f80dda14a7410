//! What becomes of a trapped system call.

use std::{io, path::PathBuf};

use crate::syscalls::{Call, Name};

pub enum Decision {
    Allow,
    /// The call is skipped, and gives this result or minus this `errno`.
    Answer(i64),
    Move(Moved),
}

impl Decision {
    pub fn failure(errno: i32) -> Self {
        Self::Answer(-i64::from(errno))
    }
}

impl From<io::Error> for Decision {
    fn from(error: io::Error) -> Self {
        Self::failure(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

/// A call that must be made on other paths.
pub struct Moved {
    pub call: Call,
    /// Absolute, one for each of its names.
    pub paths: Vec<PathBuf>,
}

impl Moved {
    /// Each of its names, and the bytes to give the kernel for it.
    pub fn names(&self) -> impl Iterator<Item = (Name, Vec<u8>)> {
        self.call.files().zip(&self.paths).map(|((name, _), path)| (name, name.encode(path)))
    }
}
