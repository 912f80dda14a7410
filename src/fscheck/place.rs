//! Where a folder really is, found out by a child.

use std::{
    env,
    ffi::OsStr,
    fmt, fs,
    io::{self, Read, Write},
    os::{fd::AsRawFd, unix::ffi::OsStrExt},
    path::{self, Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    fcntl::{OFlag, open},
    sys::{
        stat::{Mode, fstat, major, minor},
        statvfs::statvfs,
    },
    unistd::{AccessFlags, access},
};
use serde::{Deserialize, Serialize};

use super::Task;
use crate::{child::Child, sys::fdinfo::FdInfo, text::printable};

/// How long a working mount may take over one simple request.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(60);
/// File systems that depend on no daemon and no network.
const LOCAL: [&str; 9] = ["ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "tmpfs", "overlay"];

#[derive(Debug, Serialize, Deserialize)]
pub struct Place {
    /// Absolute, without symbolic links.
    #[serde(skip)]
    pub path: PathBuf,
    /// The superblock's device number, as `MAJOR:MINOR`. Bind mounts and the subvolumes of a btrfs share it.
    pub device: String,
    mount_point: String,
    pub kind: String,
    pub options: String,
    /// In bytes; 0 if it is not told.
    capacity: u128,
    /// Why no scratch folder can be made in it.
    obstacle: Option<String>,
}

impl Place {
    /// The folder need not exist yet.
    pub fn locate(folder: &Path, limit: Duration) -> Result<Self> {
        let name = shown(folder);
        let limit = limit.min(ANSWER_LIMIT);
        let mut command = Task::Locate.command(&path::absolute(folder).with_context(|| name.clone())?)?;
        let (mut reader, writer) = io::pipe()?;
        command.current_dir("/").stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let mut child = Child::spawn(&mut command)?;
        drop(command);
        let Some(status) = child.wait(Some(limit))? else {
            bail!("{name} gave no answer in {} s; see whether its server or daemon is running", limit.as_secs());
        };
        let mut answer = Vec::new();
        reader.read_to_end(&mut answer)?;
        let mut parts = answer.splitn(2, |&byte| byte == 0);
        match (status.success(), parts.next(), parts.next()) {
            (true, Some(facts), Some(path)) => {
                Ok(Self { path: OsStr::from_bytes(path).into(), ..serde_json::from_slice(facts)? })
            }
            _ => bail!("{name}: {}", String::from_utf8_lossy(&answer).trim().trim_start_matches("carolfi: error: ")),
        }
    }

    pub fn writable(folder: &Path, limit: Duration) -> Result<Self> {
        let place = Self::locate(folder, limit)?;
        match &place.obstacle {
            Some(obstacle) => bail!("{} must be a folder that you can write in: {obstacle}", shown(folder)),
            None => Ok(place),
        }
    }

    pub fn may_hang(&self) -> bool {
        !LOCAL.contains(&self.kind.as_str())
    }

    /// Whether files here end up on the file system of `other`, and so meet its faults.
    pub fn stores_on(&self, other: &Self) -> bool {
        // A layer, such as an overlay or bindfs, gives itself away by reporting the capacity of what is beneath it.
        let is_over = self.may_be_layer() && !other.may_be_layer();
        self.device == other.device || (is_over && self.capacity > 0 && self.capacity == other.capacity)
    }

    fn may_be_layer(&self) -> bool {
        self.kind == "overlay" || self.may_hang()
    }

    /// The device may differ, because an automounter mounts anew.
    pub fn is_still_mounted(&self, limit: Duration) -> Result<()> {
        let now = Self::locate(&self.path, limit)?;
        let is_same = now.kind == self.kind && now.mount_point == self.mount_point;
        ensure!(is_same, "{self} became {now} during the run; mount it again and repeat the run");
        Ok(())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", shown(&self.path), printable(&self.kind))
    }
}

/// In the order of preference. They need not exist.
pub fn temporary_folders() -> Vec<PathBuf> {
    let own = env::temp_dir();
    let others = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from).into_iter().filter(|folder| *folder != own);
    [own.clone()].into_iter().chain(others).collect()
}

pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// The child's half of [`Place::locate`]. The path follows the JSON, which cannot hold every path.
pub fn describe(folder: &Path, out: &mut dyn Write) -> Result<()> {
    let found = folder.ancestors().find_map(|ancestor| Some((ancestor, ancestor.canonicalize().ok()?)));
    let (ancestor, mut path) = found.context("no part of the path exists")?;
    // This comes first, because it sets off an automounter.
    let obstacle = access(&folder.join("."), AccessFlags::W_OK | AccessFlags::X_OK).err().map(|e| e.desc().to_owned());
    serde_json::to_writer(&mut *out, &Place { obstacle, ..mount_of(&path)? })?;
    path.extend(folder.strip_prefix(ancestor)?);
    out.write_all(&[b"\0", path.as_os_str().as_bytes()].concat())?;
    Ok(out.flush()?)
}

/// The mount that holds a path; see proc_pid_mountinfo(5).
fn mount_of(path: &Path) -> Result<Place> {
    let handle = open(path, OFlag::O_PATH, Mode::empty())?;
    let id = FdInfo::of_own(handle.as_raw_fd())?.mount_id.context("/proc does not name its mount")?.to_string();
    let table = fs::read("/proc/self/mountinfo")?;
    let table = String::from_utf8_lossy(&table);
    let mut rows = table.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    let capacity = statvfs(path).map_or(0, |about| u128::from(about.blocks()) * u128::from(about.fragment_size()));
    let place = |device, mount_point: &str, kind: &str, options| Place {
        path: PathBuf::new(),
        device,
        mount_point: mount_point.to_owned(),
        kind: kind.to_owned(),
        options,
        capacity,
        obstacle: None,
    };
    // A chroot hides the mount that holds its root.
    let Some(row) = rows.find(|row| row.first() == Some(&id.as_str())) else {
        let device = fstat(&handle)?.st_dev;
        return Ok(place(format!("{}:{}", major(device), minor(device)), "/", "unknown", String::new()));
    };
    ensure!(row.len() >= 10, "cannot read /proc/self/mountinfo");
    Ok(place(row[2].to_owned(), row[4], row[row.len() - 3], format!("{},{}", row[5], row[row.len() - 1])))
}
