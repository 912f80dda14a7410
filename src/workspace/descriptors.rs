//! Decides on the calls that lock, control or alter the file behind a descriptor.

use std::{
    fs::{self, File, Metadata},
    mem::offset_of,
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use libc::*;
use nix::unistd::geteuid;

use super::{
    decision::Decision,
    emulate,
    exposures::{Exposure, FileId},
    route::{Request, Route, Router},
    turn::Turn,
    view::View,
};
use crate::{
    sys::fdinfo::FdInfo,
    syscalls::{Access, Attribute, Call},
    tracer::{Memory, Tid},
};

/// The requests that only read, or need a descriptor for writing, by their type and number.
const HARMLESS_REQUESTS: [(u8, u8); 19] = [
    (b'f', 1),   // FS_IOC_GETFLAGS
    (b'f', 11),  // FS_IOC_FIEMAP
    (b'f', 21),  // FS_IOC_GET_ENCRYPTION_POLICY
    (b'f', 22),  // FS_IOC_GET_ENCRYPTION_POLICY_EX
    (b'f', 134), // FS_IOC_MEASURE_VERITY
    (b'f', 135), // FS_IOC_READ_VERITY_METADATA
    (b'v', 1),   // FS_IOC_GETVERSION
    (b'X', 30),  // XFS_IOC_DIOINFO
    (b'X', 31),  // FS_IOC_FSGETXATTR
    (b'X', 59),  // FS_IOC_GETFSMAP
    (b'r', 1),   // VFAT_IOCTL_READDIR_BOTH
    (b'r', 16),  // FAT_IOCTL_GET_ATTRIBUTES
    (b'r', 19),  // FAT_IOCTL_GET_VOLUME_ID
    (0x15, 0),   // FS_IOC_GETFSUUID
    (0x15, 1),   // FS_IOC_GETFSSYSFSPATH
    (0x94, 9),   // FICLONE
    (0x94, 13),  // FICLONERANGE
    (0x94, 31),  // BTRFS_IOC_FS_INFO
    (0x94, 49),  // FS_IOC_GETFSLABEL
];
/// Those of disks, tapes, consoles and sockets, with which programs ask what they have been given.
const DEVICE_TYPES: [u8; 4] = [0x12, b'm', b'K', 0x89];
/// Some of these act on a whole file system, through any file in it.
const FILE_SYSTEM_TYPES: [u8; 8] = [b'f', b'X', b'n', b'o', b'r', 0x94, 0xbc, 0xf5];

/// What a descriptor stands for.
enum Target {
    /// A pipe, a socket, memory, or nothing.
    NoFile,
    Private(PathBuf, Metadata),
    Shared(PathBuf),
    Real(PathBuf, Metadata),
}

impl Target {
    fn of(view: &View, tid: Tid, number: i32) -> Self {
        let link = link(tid, number);
        let (Ok(path), Ok(file)) = (fs::read_link(&link), fs::metadata(&link)) else { return Self::NoFile };
        if path.starts_with(&view.scratch) {
            Self::Private(view.name_of(&path), file)
        } else if !path.is_absolute() || file.nlink() == 0 {
            Self::NoFile
        } else if view.shared.covers(&path) {
            Self::Shared(path)
        } else {
            Self::Real(path, file)
        }
    }
}

pub fn link(tid: Tid, number: i32) -> PathBuf {
    tid.proc(format_args!("fd/{number}"))
}

/// The kernel keeps the locks on a run's copies apart from all others. So no lock is ever put on a real file.
pub fn lock(view: &mut View, turn: &Turn, (tid, memory): (Tid, &Memory), call: Call, at: usize) -> Result<Decision> {
    let number = call.arguments[at] as i32;
    match Target::of(view, tid, number) {
        Target::NoFile | Target::Private(..) => Ok(Decision::Allow),
        Target::Shared(path) => {
            if !turn.allows_lock(&path) {
                view.exposures.ask_for_restart(format!("the run locked the shared {}", path.display()));
            }
            Ok(Decision::Allow)
        }
        Target::Real(path, file) => {
            let Ok(FdInfo { flags, .. }) = FdInfo::of(tid.0, number) else { return Ok(Decision::Allow) };
            if flags & O_PATH != 0 {
                return Ok(Decision::Allow);
            }
            // Until the run asks for another kind there is no conflict to find, so a large input needs no copy.
            if flags & O_ACCMODE == O_RDONLY && is_plain_shared_lock(memory, &call) {
                return Ok(Decision::Answer(0));
            }
            view.exposures.note_change(FileId::of(&file), Exposure::Identity, &path);
            ensure!(
                view.exposures.restart().is_some(),
                "the run locks {} with {call}, and cannot have a copy of it to lock; name it in sharedFiles",
                path.display()
            );
            Ok(Decision::Answer(0))
        }
    }
}

/// Whether it takes or drops a lock for reading, with arguments that are surely valid.
fn is_plain_shared_lock(memory: &Memory, call: &Call) -> bool {
    let command = call.arguments[1] as i32;
    if call.number == SYS_flock {
        return [LOCK_SH, LOCK_UN].contains(&(command & !LOCK_NB));
    }
    let mut lock = [0; size_of::<flock>()];
    if memory.read(call.arguments[2], &mut lock).is_err() {
        return false;
    }
    let short = |at: usize| i32::from(i16::from_ne_bytes([lock[at], lock[at + 1]]));
    let long = |at: usize| lock[at..].first_chunk().map_or(-1, |bytes| i64::from_ne_bytes(*bytes));
    let start = long(offset_of!(flock, l_start));
    let length = long(offset_of!(flock, l_len));
    let has_no_owner = lock[offset_of!(flock, l_pid)..][..size_of::<pid_t>()].iter().all(|&byte| byte == 0);
    ([F_SETLK, F_SETLKW].contains(&command) || ([F_OFD_SETLK, F_OFD_SETLKW].contains(&command) && has_no_owner))
        && [F_RDLCK, F_UNLCK].contains(&short(offset_of!(flock, l_type)))
        && short(offset_of!(flock, l_whence)) == SEEK_SET
        && start.min(length) >= 0
        && start.checked_add(length).is_some()
}

/// For an `ioctl`.
pub fn control(view: &View, tid: Tid, call: Call, at: usize) -> Result<Decision> {
    let request = call.arguments[1] as u32;
    let [number, kind, ..] = request.to_le_bytes();
    let (path, file) = match Target::of(view, tid, call.arguments[at] as i32) {
        _ if HARMLESS_REQUESTS.contains(&(kind, number)) || DEVICE_TYPES.contains(&kind) => return Ok(Decision::Allow),
        Target::Private(path, file) if FILE_SYSTEM_TYPES.contains(&kind) => (path, file),
        Target::Real(path, file) if !view.stays_real(&path) => (path, file),
        _ => return Ok(Decision::Allow),
    };
    ensure!(
        !file.is_file() && !file.is_dir(),
        "ioctl {request:#x} on {} may change real files, and cannot be kept private; name the file in sharedFiles",
        path.display()
    );
    Ok(Decision::Allow)
}

pub fn alter(
    router: &mut Router,
    (tid, memory): (Tid, &Memory),
    mut call: Call,
    at: usize,
    attribute: Attribute,
) -> Result<Decision> {
    let link = link(tid, call.arguments[at] as i32);
    if attribute == Attribute::Flags {
        refuse_immutable(memory, &call)?;
    }
    let copy = match router.route(Some(tid), &Request::new(link.clone(), true, Access::Alter(attribute)))? {
        Route::Same(_) => return Ok(Decision::Allow),
        Route::Refused(errno) => return Ok(Decision::failure(errno as i32)),
        Route::Moved(copy) => copy,
    };
    if fs::read_link(&link).is_ok_and(|open| open == copy) {
        return Ok(Decision::Allow);
    }
    if attribute == Attribute::Flags {
        let is_special = fs::metadata(&link).is_ok_and(|file| !file.is_file() && !file.is_dir());
        if !is_special && router.view.exposures.restart().is_none() {
            let path = router.view.name_of(&copy);
            bail!("the flags of {} cannot be changed privately; name it in sharedFiles", path.display());
        }
        return Ok(Decision::failure(ENOTTY));
    }
    Ok(alter_copy(memory, &mut call, at, &copy))
}

fn alter_copy(memory: &Memory, call: &mut Call, at: usize, copy: &Path) -> Decision {
    match File::options().read(true).custom_flags(O_NONBLOCK).open(copy) {
        Err(error) => error.into(),
        Ok(copy) => {
            call.arguments[at] = copy.as_raw_fd() as u64;
            Decision::Answer(emulate::make(memory, *call, vec![]))
        }
    }
}

/// For a call that sets what `chattr` sets. We could not remove such a file after the run. Only root can make one.
pub fn refuse_immutable(memory: &Memory, call: &Call) -> Result<()> {
    let mask = match (call.number == SYS_ioctl).then(|| (call.arguments[1] as u16).to_be_bytes()) {
        // FS_IOC_SETFLAGS, with FS_IMMUTABLE_FL or FS_APPEND_FL.
        Some([b'f', 2]) => 0x30,
        // FS_IOC_FSSETXATTR or file_setattr, with FS_XFLAG_IMMUTABLE or FS_XFLAG_APPEND.
        Some([b'X', 32]) | None => 0x18,
        Some(_) => 0,
    };
    let flags = memory.read_some(call.arguments[2], 4).first_chunk().map_or(0, |bytes| u32::from_ne_bytes(*bytes));
    ensure!(
        flags & mask == 0 || !geteuid().is_root(),
        "the run makes a file immutable or append-only, which a private file cannot be; set sharedFiles = /"
    );
    Ok(())
}
