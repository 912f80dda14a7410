//! A real file system on a loop device, and what it recovers after a cut.
//!
//! The image lies in an XFS, where a clone of it is atomic: it holds the device's writes up to one moment, whatever
//! the kernel writes meanwhile. So every copy is a state that a cut could leave, and no timing can spoil one.

use std::{
    collections::HashMap,
    fs,
    path::PathBuf,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    mount::{MntFlags, umount, umount2},
    sched::{CloneFlags, unshare},
};
use tempfile::TempDir;

use super::{
    listing::Listing,
    workloads::{Runner, Step, output, text},
};

/// Each clone leaves an image in more pieces, which makes the next one slower.
const RUNS_PER_IMAGE: usize = 10;

pub struct Image {
    folder: TempDir,
    kind: &'static str,
    options: &'static str,
    runs: usize,
}

impl Image {
    /// Gives this thread a mount namespace of its own, so that no mount outlives it.
    pub fn new(kind: &'static str, mkfs_options: &str, options: &'static str) -> Self {
        unshare(CloneFlags::CLONE_NEWNS).expect("this test needs root, to mount file systems");
        let image = Self { folder: tempfile::tempdir().unwrap(), kind, options, runs: 0 };
        image.shell(&format!(
            "mount --make-rprivate /; mount -t tmpfs none .; cd \"$PWD\"; mkdir images live copy
             truncate -s 2G outer; mkfs.xfs -q -m reflink=1 outer
             mount -t xfs -o loop outer images || {{ echo this test needs a kernel with xfs and loop devices >&2; false; }}
             truncate -s 300M images/disk; mkfs.{kind} -q {mkfs_options} images/disk
             mount -t {kind} -o loop images/disk live || {{ echo this test needs a kernel with {kind} >&2; false; }}
             umount live; cp --reflink=always images/disk images/new"
        ));
        image
    }

    /// The tree after a cut that follows each step, or why there is none.
    pub fn run(&mut self, runner: &Runner, steps: &[Step]) -> Vec<Result<Listing, String>> {
        self.runs += 1;
        let Self { kind, options, runs, .. } = *self;
        if runs % RUNS_PER_IMAGE == 0 {
            self.shell("rm images/disk; cp --reflink=always images/new images/disk");
        }
        let device = self.shell(&format!(
            "mount -t {kind} -o loop,{options} images/disk live; mkdir -p images/cuts live/{runs}/root live/{runs}/other
             findmnt -fno SOURCE live"
        ));
        let root = self.path(&format!("live/{runs}/root"));
        runner.set_up(&root);
        let places = ["images/disk", "images/cuts", &format!("live/{runs}/other")].map(|name| self.path(name));
        let copies = output(runner.command(&text(steps), &root).arg(device.trim()).args(places));
        // First, because a file system may refuse a copy of one that is mounted.
        self.unmount("live");
        let mut trees = HashMap::new();
        let trees = copies.lines().map(|copy| trees.entry(copy).or_insert_with(|| self.recover(copy)).clone());
        trees.collect()
    }

    fn recover(&self, copy: &str) -> Result<Listing, String> {
        let mut mount = Command::new("mount");
        mount.args(["-t", self.kind, "-o", &format!("loop,{}", self.options), copy]).arg(self.path("copy"));
        let mounted = mount.output().unwrap();
        let tree = if mounted.status.success() {
            let tree = Listing::read(&self.path(&format!("copy/{}/root", self.runs)));
            self.unmount("copy");
            tree.map_err(|error| error.to_string())
        } else {
            Err(String::from_utf8_lossy(&mounted.stderr).into())
        };
        fs::remove_file(copy).unwrap();
        tree
    }

    fn unmount(&self, name: &str) {
        let start = Instant::now();
        // Another test's child holds our descriptors from its fork to its exec.
        while let Err(error) = umount(&self.path(name)) {
            assert!(error == Errno::EBUSY && start.elapsed() < Duration::from_secs(60), "cannot unmount: {error}");
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn shell(&self, script: &str) -> String {
        output(Command::new("sh").args(["-ec", script]).current_dir(self.folder.path()))
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let _ = umount2(self.folder.path(), MntFlags::MNT_DETACH);
    }
}
