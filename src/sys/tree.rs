//! Removes folders, whatever permissions a program or an overlay has left on them.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::PermissionsExt,
    path::Path,
};

/// Succeeds if the folder is gone, or was never there.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path).map_err(|error| error.kind()) {
        Ok(()) | Err(ErrorKind::NotFound) => return Ok(()),
        Err(ErrorKind::PermissionDenied) => unlock(path),
        // A process on its way out may have added an entry meanwhile.
        Err(_) => {}
    }
    fs::remove_dir_all(path)
}

fn unlock(top: &Path) {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        folders.extend(entries.filter(|e| e.file_type().is_ok_and(|kind| kind.is_dir())).map(|e| e.path()));
    }
}
