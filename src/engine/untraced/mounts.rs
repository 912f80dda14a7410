//! The mounts of an untraced run: the real files read-only, and the copied folders in place of their originals.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{CString, OsString},
    fs,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::{errno::Errno, mount::MsFlags};

use super::folders::Folders;
use crate::{
    sys::namespace::{Action, Step},
    workspace::Workspace,
};

/// What the run cannot reach either: a mount that another hides, or that is in a closed folder.
const UNREACHABLE: &[Errno] = &[Errno::ENOENT, Errno::ENOTDIR, Errno::EACCES, Errno::EINVAL];
const REMOUNT: MsFlags = MsFlags::MS_REMOUNT.union(MsFlags::MS_BIND);
const BIND: MsFlags = MsFlags::MS_BIND.union(MsFlags::MS_REC);

/// Each mount point, and the flags that a remount must repeat.
pub struct Mounts(BTreeMap<PathBuf, MsFlags>);

impl Mounts {
    pub fn read() -> Result<Self> {
        let text = fs::read("/proc/self/mountinfo").context("/proc/self/mountinfo cannot be read")?;
        let mount = |line: &[u8]| {
            let mut fields = line.split(|&byte| byte == b' ').skip(4);
            Some((unescape(fields.next()?), fields.next()?.split(|&byte| byte == b',').map(flag).collect()))
        };
        Ok(Self(text.split(|&byte| byte == b'\n').filter_map(mount).collect()))
    }

    fn holding(&self, path: &Path) -> Option<(&PathBuf, &MsFlags)> {
        path.ancestors().find_map(|above| self.0.get_key_value(above))
    }

    pub fn group(&self, folders: impl IntoIterator<Item = PathBuf>) -> Vec<BTreeSet<PathBuf>> {
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        for folder in folders {
            groups.entry(self.holding(&folder).map(|(point, _)| point)).or_default().insert(folder);
        }
        groups.into_values().collect()
    }

    /// `shared` are the folders that stay writable. The copies are in `scratch`.
    pub fn steps(&self, folders: &Folders, sharing: &Workspace, shared: &[PathBuf], scratch: &Path) -> Vec<Step> {
        let change = |target: &Path, flags| mount("".as_ref(), target, flags, &[]);
        let as_before = |target: &Path, like: &Path| {
            change(target, REMOUNT | self.holding(like).map_or(MsFlags::empty(), |(_, flags)| *flags))
        };
        let mut steps = vec![change("/".as_ref(), MsFlags::MS_REC | MsFlags::MS_PRIVATE)];
        let points = self.0.iter().filter(|(point, _)| !sharing.stays_real(point));
        for (point, flags) in points.filter(|(_, flags)| !flags.contains(MsFlags::MS_RDONLY)) {
            let tolerated = if point.parent().is_some() { UNREACHABLE } else { &[] };
            steps.push(mount("".as_ref(), point, REMOUNT | MsFlags::MS_RDONLY | *flags, tolerated));
        }
        for folder in shared.iter().filter(|folder| !self.0.contains_key(*folder)) {
            steps.extend([mount(folder, folder, BIND, &[]), as_before(folder, folder)]);
        }
        // A tree may come to hide the scratch folder, so the copies are named from within it.
        steps.push(Step { action: Action::Enter(text(scratch)), tolerated: &[] });
        let near = |place: &Path| place.strip_prefix(scratch).unwrap_or(place).to_owned();
        for tree in &folders.trees {
            let copy = &near(&tree.copy);
            steps.extend([mount(copy, copy, MsFlags::MS_BIND, &[]), as_before(copy, scratch)]);
            steps.push(change(copy, MsFlags::MS_UNBINDABLE));
            for entry in &tree.placeholders {
                let place = &near(&tree.place(entry));
                steps.push(mount(entry, place, BIND, &[Errno::ENOENT]));
                if sharing.stays_real(entry) && !self.0.contains_key(entry) {
                    steps.push(Step { tolerated: UNREACHABLE, ..as_before(place, entry) });
                }
            }
            steps.push(change(copy, MsFlags::MS_PRIVATE));
            if tree.top.parent().is_some() {
                steps.push(mount(copy, &tree.top, MsFlags::MS_MOVE, &[]));
            } else {
                steps.push(Step { action: Action::Enter(text(copy)), tolerated: &[] });
                steps.push(mount(".".as_ref(), &tree.top, MsFlags::MS_MOVE, &[]));
                steps.push(Step { action: Action::ChangeRoot, tolerated: &[] });
            }
        }
        steps.push(Step { action: Action::MountProc, tolerated: &[] });
        steps
    }
}

/// A path with a zero byte becomes empty, which no call accepts.
pub fn text(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap_or_default()
}

fn mount(source: &Path, target: &Path, flags: MsFlags, tolerated: &'static [Errno]) -> Step {
    Step { action: Action::Mount { source: text(source), target: text(target), flags }, tolerated }
}

fn flag(option: &[u8]) -> MsFlags {
    match option {
        b"ro" => MsFlags::MS_RDONLY,
        b"nosuid" => MsFlags::MS_NOSUID,
        b"nodev" => MsFlags::MS_NODEV,
        b"noexec" => MsFlags::MS_NOEXEC,
        _ => MsFlags::empty(),
    }
}

/// The kernel writes a space, a tab, a newline and a backslash as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at(part.len().min(3));
        bytes.push(digits.iter().fold(0, |byte: u8, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}
