//! One worker's private view of the folders that runs write to.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::{
    child::{self, Child},
    sys::namespaces,
};

pub struct Overlays {
    /// Waits for ever, and so keeps the mounts while GDB and scripts come and go.
    holder: Child,
    folders: Vec<PathBuf>,
    layers: TempDir,
}

impl Overlays {
    /// `folders` are canonical and sorted.
    pub fn new(folders: &[PathBuf], scratch: &Path) -> Result<Self> {
        let layers = tempfile::tempdir_in(scratch)?;
        let layer = |number: usize| layers.path().join(number.to_string());
        for (number, folder) in folders.iter().enumerate() {
            ["upper", "work", "view"].iter().try_for_each(|part| fs::create_dir_all(layer(number).join(part)))?;
            symlink(folder, layer(number).join("lower"))?;
            fs::set_permissions(layer(number).join("upper"), Permissions::from_mode(0o777))?;
        }
        let mut command = child::shell("read -r line");
        namespaces::cover(command.stdin(Stdio::piped()), folders, layers.path(), scratch)?;
        let holder = Child::spawn(&mut command);
        // Overlayfs makes these in its workdir with no permissions, which would keep their owner from removing them.
        for number in 0..folders.len() {
            for part in ["work/work", "work/work/incompat", "work/work/incompat/volatile"] {
                let _ = fs::set_permissions(layer(number).join(part), Permissions::from_mode(0o700));
            }
        }
        Ok(Self { holder: holder?, folders: folders.to_vec(), layers })
    }

    pub fn admit(&self, command: &mut Command, directory: &Path) -> io::Result<()> {
        namespaces::join(command, self.holder.pid(), directory)
    }

    fn root(&self) -> PathBuf {
        format!("/proc/{}/root", self.holder.pid()).into()
    }

    /// Where we find what the worker's processes see at a canonical path.
    pub fn view(&self, path: &Path) -> PathBuf {
        self.root().join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Undoes what runs did, except that `unwanted` files are not brought back. It works through the mounts, since an
    /// overlay does not notice changes to its layers.
    pub fn undo(&self, unwanted: &[&Path]) -> Result<()> {
        for (number, folder) in self.folders.iter().enumerate() {
            let upper = self.layers.path().join(format!("{number}/upper"));
            for entry in WalkDir::new(&upper).min_depth(1).contents_first(true).into_iter().collect::<Vec<_>>() {
                let entry = entry?;
                let real = folder.join(entry.path().strip_prefix(&upper)?);
                let view = self.view(&real);
                if entry.file_type().is_dir() {
                    if !real.is_dir() {
                        fs::remove_dir(view)?;
                    }
                    continue;
                }
                super::files::remove(&view)?;
                if real.exists() && !unwanted.contains(&real.as_path()) {
                    real.symlink_metadata()?.is_file().then_some(()).context("a run removed a folder or a link")?;
                    fs::copy(real, view)?;
                }
            }
        }
        Ok(())
    }
}

/// An overlay would hide what is mounted below its folder.
pub fn mount_below(folder: &Path) -> Result<Option<PathBuf>> {
    let mounts = procfs::process::Process::myself()?.mountinfo()?.into_iter().map(|mount| mount.mount_point);
    Ok(mounts.into_iter().find(|point| point != folder && point.starts_with(folder)))
}
