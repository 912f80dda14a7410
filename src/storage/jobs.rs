//! The threads that build states and run commands in them. Each sees its own state under the root's path.

use std::{
    collections::HashMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::{
    sys::statvfs::{FsFlags, statvfs},
    unistd::{AccessFlags, access},
};

use super::{
    scratch::{Scratch, Temporary, new_folder, remove_all_but},
    shell::{Outcome, Shell},
    state_folder::StateFolder,
    tree::Tree,
};
use crate::{disk::free_bytes, notice, sys::private_mount};

const MEMORY: &str = "/dev/shm";
const SPARE_MEMORY: u64 = 2 << 30;
/// About as fast as a first state is built.
const BYTES_A_SECOND: f64 = 1e9;
const POLL: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    /// Under the root's path, and in memory if there is room, where a check's syncs cost nothing.
    Root,
    /// Under the root's path, on the root's file system.
    RootOnDisk,
    /// Each state under a path that none had before.
    Apart,
}

pub struct Jobs<'a> {
    scratch: &'a Scratch,
    folders: Vec<JobFolder>,
    /// Each job mounts its folder in place of the one that holds the root.
    pub has_mounts: bool,
    time_to_build: Duration,
    states: Temporary,
}

/// What a job keeps from one task to the next.
struct JobFolder {
    path: PathBuf,
    spares: PathBuf,
    states: Vec<StateFolder>,
    paths_used: usize,
}

pub struct Job<'a> {
    pub scratch: &'a Scratch,
    folder: &'a mut JobFolder,
    shells: HashMap<OsString, Shell>,
}

impl<'a> Jobs<'a> {
    /// For states of about `room` bytes. The root and all beside it are removed.
    pub fn new(scratch: &'a Scratch, wanted: usize, room: u64, placement: Placement) -> Result<Self> {
        // A check that reads the workload's own files would find every state whole.
        scratch.clear()?;
        let is_apart = placement == Placement::Apart;
        let has_mounts = !is_apart && wanted > 1 && private_mount::prepare(&scratch.beside_root.0)?;
        let can_choose = is_apart || has_mounts;
        if !can_choose && wanted > 1 {
            notice::note(
                "this host allows no private mounts, so only one state at a time can be under the root's path",
            );
        }
        let fits_in_memory = can_choose && placement != Placement::RootOnDisk && has_room_in_memory(room, wanted);
        let usual = if fits_in_memory { MEMORY.into() } else { env::temp_dir() };
        let states = Temporary(new_folder(scratch.chosen.as_ref().unwrap_or(&usual), "carolfi-states-")?);
        let free = statvfs(&states.0).ok().as_ref().and_then(free_bytes);
        let fitting = free.map_or(wanted, |free| (free / room.max(1) / 2) as usize);
        let folder = |job: usize| {
            let path = if can_choose { states.0.join(job.to_string()) } else { scratch.beside_root.0.clone() };
            let spares = states.0.join(format!("spares-{job}"));
            [&path, &spares].into_iter().try_for_each(fs::create_dir_all)?;
            Ok(JobFolder { path, spares, states: Vec::new(), paths_used: 0 })
        };
        let count = if can_choose { fitting.clamp(1, wanted) } else { 1 };
        let folders = (0..count).map(folder).collect::<Result<_>>()?;
        let time_to_build = Duration::from_secs_f64(room as f64 / BYTES_A_SECOND);
        Ok(Self { scratch, folders, has_mounts, time_to_build, states })
    }

    /// It holds the jobs' own, whose names are numbers.
    pub fn folder(&self) -> &Path {
        &self.states.0
    }

    pub fn one<T: Send>(&mut self, work: impl FnOnce(&mut Job) -> Result<T> + Send) -> Result<T> {
        let Self { scratch, folders, has_mounts, .. } = self;
        thread::scope(|scope| joined(scope.spawn(|| work(&mut Job::new(scratch, &mut folders[0], *has_mounts)?))))
    }

    /// `work` returns when nothing is left to take up. A job that has no state yet joins only if there is work left
    /// after as long as its copy would take.
    pub fn all(&mut self, work: impl Fn(&mut Job) -> Result<()> + Sync) -> Result<()> {
        let Self { scratch, folders, has_mounts, time_to_build, .. } = self;
        let is_over = AtomicBool::new(false);
        let start = Instant::now();
        let take_part = |folder: &mut JobFolder, number: u32| {
            while folder.states.is_empty() && start.elapsed() < *time_to_build * number {
                if is_over.load(Ordering::Relaxed) {
                    return Ok(());
                }
                thread::sleep(POLL);
            }
            let done = Job::new(scratch, folder, *has_mounts).and_then(|mut job| work(&mut job));
            is_over.store(true, Ordering::Relaxed);
            done
        };
        thread::scope(|scope| {
            let spawn = |(folder, number)| scope.spawn(move || take_part(folder, number));
            let threads: Vec<_> = folders.iter_mut().zip(0..).map(spawn).collect();
            threads.into_iter().try_for_each(joined)
        })
    }
}

impl<'a> Job<'a> {
    fn new(scratch: &'a Scratch, folder: &'a mut JobFolder, has_mounts: bool) -> Result<Self> {
        if has_mounts {
            let refused = "cannot give a job a mount of its own; try -j 1";
            private_mount::bind(&folder.path, &scratch.beside_root.0).context(refused)?;
        }
        Ok(Self { scratch, folder, shells: HashMap::new() })
    }

    /// Under the root's path, or that of the last state that was built apart.
    pub fn build(&mut self, tree: &Tree) -> Result<()> {
        self.show(0, tree, None)
    }

    /// Under a new path, in place of the last state of this number.
    pub fn build_apart(&mut self, number: usize, tree: &Tree) -> Result<PathBuf> {
        self.folder.paths_used += 1;
        let path = self.folder.path.join(self.folder.paths_used.to_string());
        self.show(number, tree, Some(path.clone())).map(|()| path)
    }

    fn show(&mut self, number: usize, tree: &Tree, new_path: Option<PathBuf>) -> Result<()> {
        let JobFolder { path, spares, states, .. } = self.folder;
        while states.len() <= number {
            states.push(StateFolder::new(path.join("root"), spares.join(states.len().to_string())));
        }
        let _writing = self.scratch.write_files();
        let shown = match new_path {
            Some(path) => states[number].show_at(tree, path),
            None => states[number].show(tree).and_then(|()| remove_all_but(path, states[number].path())),
        };
        shown.with_context(|| format!("cannot build a state in {}; choose another --scratch", path.display()))
    }

    pub fn run(&mut self, script: &OsStr, input: &[u8], limit: Duration) -> Result<Outcome> {
        let known = self.shells.remove_entry(script);
        let (script, mut shell) =
            known.map_or_else(|| Shell::start(script, self.scratch).map(|it| (script.into(), it)), Ok)?;
        let outcome = shell.run(input, limit)?;
        self.shells.extend(outcome.status.map(|_| (script, shell)));
        Ok(outcome)
    }
}

fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn has_room_in_memory(room: u64, jobs: usize) -> bool {
    let needed = room.saturating_mul(2 * jobs as u64).saturating_add(SPARE_MEMORY);
    statvfs(MEMORY).is_ok_and(|memory| {
        !memory.flags().contains(FsFlags::ST_NOEXEC) && free_bytes(&memory).is_some_and(|free| free >= needed)
    }) && access(MEMORY, AccessFlags::W_OK).is_ok()
}
