//! What becomes of a trapped system call.

use std::{io, path::PathBuf};

use crate::{
    syscalls::{Call, Name},
    tracer::Memory,
};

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

    /// For a call whose result is the length of what it stores.
    pub fn storing(memory: &Memory, buffer: u64, bytes: &[u8]) -> Self {
        memory.write(buffer, bytes).map_or(Self::failure(libc::EFAULT), |()| Self::Answer(bytes.len() as i64))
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
    /// For `openat2`: the argument, and what it is to point to. Its rules have been kept, and do not hold for our path.
    pub how: Option<(usize, [u64; 3])>,
}

impl Moved {
    /// Each of its names, and the bytes to give the kernel for it.
    pub fn names(&self) -> impl Iterator<Item = (Name, Vec<u8>)> {
        self.call.files().zip(&self.paths).map(|((name, _), path)| (name, name.encode(path)))
    }
}
