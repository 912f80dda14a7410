//! What a call reaches beyond the run's private view. A fork of the run has no copy of that.

use std::{
    fs::{self, Metadata},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use super::{resolve::resolve, view::View};
use crate::{
    syscalls::{Access, Call},
    tracer::{Memory, Tid},
};

/// `/dev/null`, `zero`, `full`, `random` and `urandom`.
pub fn is_stateless_device(file: &Metadata) -> bool {
    let (major, minor) = (libc::major(file.rdev()), libc::minor(file.rdev()));
    file.file_type().is_char_device() && major == 1 && [3, 5, 7, 8, 9].contains(&minor)
}

/// By the name that the call gives it: a process's entry in `/proc`, a device or FIFO that it opens, or a real file
/// that it changes.
pub fn beyond_view(view: &View, tid: Tid, call: &Call) -> Option<PathBuf> {
    call.files().find_map(|(name, usage)| {
        let Ok(memory) = Memory::open(tid) else { return Some("a file that carolfi cannot see".into()) };
        let text = name.text(&memory, &call.arguments)?;
        let (access, follow) = usage.decode(&memory, &call.arguments);
        if text.as_os_str().is_empty() && !access.changes() {
            return None;
        }
        let start = name.folder(&call.arguments).map_or_else(|| "cwd".into(), |folder| format!("fd/{folder}"));
        let moved = &view.relocation;
        let path = if text.is_absolute() {
            moved.real(&moved.meant(text.clone()))
        } else {
            fs::read_link(tid.proc(start)).ok()?.join(&text)
        };
        let found = resolve(view, Some(tid), &path, follow, access.changes()).ok()?.path;
        let names_process = process_entry(&path).is_some_and(|(process, _)| process.parse::<i32>().is_ok());
        (names_process || is_beyond(view, tid, &found, access, follow)).then_some(text)
    })
}

fn is_beyond(view: &View, tid: Tid, path: &Path, access: Access, follow: bool) -> bool {
    if let Some((process, entry)) = process_entry(path) {
        // These lead to the caller's own files.
        let is_link = entry == Path::new("exe") || (follow && entry.parent() == Some("fd".as_ref()));
        // MKL reads it at its first call.
        let is_inherited = entry == Path::new("environ") && access == Access::Read;
        return !((is_link || is_inherited) && process == tid.to_string());
    }
    let file = fs::metadata(path).ok().filter(|_| !view.owns(path));
    let is_special = file.as_ref().is_some_and(|file| !file.is_file() && !file.is_dir());
    match access {
        Access::Read | Access::Write { .. } if is_special => !file.as_ref().is_some_and(is_stateless_device),
        _ => access.changes() && view.stays_real(path) && !view.owns(path),
    }
}

/// The process's name in `/proc`, and the path below it.
fn process_entry(path: &Path) -> Option<(&str, &Path)> {
    let mut steps = path.strip_prefix("/proc").ok()?.iter();
    let process = steps.next()?.to_str()?;
    (process.ends_with("self") || process.parse::<i32>().is_ok()).then_some((process, steps.as_path()))
}
