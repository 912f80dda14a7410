//! Answers `fstat` with the [block sizes](super::block_sizes) that a run is to see.

use std::{fs, mem::offset_of, os::unix::ffi::OsStrExt};

use libc::{AT_EMPTY_PATH, AT_FDCWD, SYS_fstat, SYS_newfstatat};

use super::{decision::Decision, descriptors, emulate, view::View};
use crate::{
    syscalls::Call,
    tracer::{Memory, Tid, Trap},
};

pub(super) const TRAPS: [Trap; 1] = [Trap::Always(SYS_fstat)];

/// `None` for any call but one that asks for the status of such a file by its descriptor.
pub(super) fn answer(view: &View, tid: Tid, call: &Call) -> Option<Decision> {
    let sizes = Some(&view.block_sizes).filter(|sizes| !sizes.is_empty())?;
    let memory = Memory::open(tid).ok()?;
    let [descriptor, second, third, flags, ..] = call.arguments;
    let names_nothing = || memory.path(second).is_none_or(|path| path.as_os_str().is_empty());
    let status = match call.number {
        libc::SYS_fstat => second,
        libc::SYS_newfstatat if flags as i32 & AT_EMPTY_PATH != 0 && names_nothing() => third,
        _ => return None,
    };
    let link = descriptors::link(tid, descriptor as i32);
    let file = fs::read_link(&link).ok()?;
    let size =
        if file.starts_with(&view.scratch) { sizes.of_private_files } else { sizes.of_real_files.get(&file).copied() }?;
    let by_name = Call::new(SYS_newfstatat, [AT_FDCWD as u64, 0, status, 0, 0, 0]);
    let result = emulate::make(&memory, by_name, vec![(1, [link.as_os_str().as_bytes(), &[0]].concat())]);
    let field = status.wrapping_add(offset_of!(libc::stat, st_blksize) as u64);
    (result == 0 && memory.write(field, &(size as libc::blksize_t).to_ne_bytes()).is_ok())
        .then_some(Decision::Answer(0))
}
