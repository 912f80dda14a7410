//! Forks a halted run, threads and open files included, so that the copy can take a fault.

use std::{
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, FileTypeExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanBytes;
use libc::*;
use nix::sched::{sched_getaffinity, sched_setaffinity};
use procfs::process::{MMPermissions, Process};

use super::{Execution, State, Thread};
use crate::{
    sys::ptrace,
    tracer::{Remote, SyscallRegisters, Tid, Tracer},
};

const THREAD_FLAGS: i32 = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
/// The major number of `/dev/null`, `/dev/zero` and `/dev/urandom`, which keep no state.
const MEMORY_DEVICES: u32 = 1;
/// Bytes. [`Execution::reclaim_pages`] looks at each page of private memory, used or not.
const MOST_UNUSED_MEMORY: u64 = 64 << 30;

/// A descriptor whose offset a fork would share with its parent.
struct OpenFile {
    number: u64,
    path: PathBuf,
    flags: i32,
    offset: u64,
}

impl Execution {
    /// The error says why this run cannot be copied now; the run itself is then as it was.
    pub fn fork(&mut self) -> Result<Self> {
        let root = self.tracer.root();
        if let Some(hazard) = self.observed.hazard {
            bail!("it {hazard}");
        }
        let all_parked = self.threads.values().all(|thread| thread.state == State::Parked);
        ensure!(all_parked && self.threads.contains_key(&root), "its main thread has ended");
        ensure!(!self.has_pending_signals()?, "it has signals pending");
        let status = Process::new(root.0)?.status()?;
        let unused = status.vmdata.unwrap_or(0).saturating_sub(status.vmrss.unwrap_or(0)) << 10;
        ensure!(
            unused <= MOST_UNUSED_MEMORY,
            "it has reserved {} of unused memory, which each checkpoint would have to search",
            HumanBytes(unused)
        );
        let files = self.open_files()?;
        let workspace = self.workspace.fork()?;

        // A sibling rather than a child, which the program's own `wait` would see.
        let twin = self.borrow(root)?.clone_task(CLONE_PARENT | SIGCHLD, 0)?;
        self.was_forked = true;
        let mut copy = Self::new(Tracer::adopt(twin)?, workspace, self.role, self.bounds);
        copy.images.extend(self.images.get(&root.pid()).map(|image| (twin.pid(), image.clone())));
        copy.clock = self.clock.clone();
        copy.place = self.place.clone();
        copy.hits = self.hits;
        copy.transcript = self.transcript.clone();
        copy.created = self.created;
        copy.stop_cost = self.stop_cost;
        copy.is_sanitized = self.is_sanitized;
        copy.observed.execs = self.observed.execs;
        copy.observed.most_threads = self.observed.most_threads;

        let mut remote = copy.borrow(twin)?;
        remote.registers = root.registers()?;
        remote.call(SYS_setpgid, &[0, 0])?;
        self.reopen_files(&copy, &mut remote, &files)?;
        let mut pairs = vec![(root, twin)];
        for (tid, thread) in self.threads().filter(|(tid, _)| *tid != root) {
            let flags = THREAD_FLAGS | if thread.clear_tid == 0 { 0 } else { CLONE_CHILD_CLEARTID };
            pairs.push((tid, remote.clone_task(flags, thread.clear_tid)?));
            pairs.last().into_iter().for_each(|(_, new)| copy.tracer.adopt_thread(*new));
        }
        drop(remote);
        for (original, new) in pairs {
            self.copy_thread(&mut copy, original, new)?;
        }
        self.release_from_pin(twin);
        self.unpin();
        copy.restart_clock();
        Ok(copy)
    }

    fn copy_thread(&mut self, copy: &mut Self, original: Tid, new: Tid) -> Result<()> {
        let thread = self.threads.get(&original).context("the thread is gone")?;
        let mut remote = copy.borrow(new)?;
        remote.registers = original.registers()?;
        remote.signal_mask = ptrace::signal_mask(original.0)?;
        if thread.waiting {
            remote.registers.repeat(thread.sleeps_in);
        }
        let fresh = Thread::new(thread.number, copy.tracer.root().pid(), State::Parked);
        copy.threads.insert(
            new,
            Thread {
                in_syscall: thread.in_syscall,
                waiting: thread.waiting,
                amendment: thread.amendment.clone(),
                ..fresh
            },
        );
        copy.ids.insert(new);
        copy.aliases.insert(original, new);
        if original == self.tracer.root() {
            return Ok(());
        }
        // A fork passes these on; a new thread starts without them.
        new.set_xstate(&original.xstate()?)?;
        sched_setaffinity(new.pid(), &sched_getaffinity(original.pid())?)?;
        if let Some(rseq) = ptrace::rseq(original.0) {
            remote.call(SYS_rseq, &[rseq.address, rseq.size.into(), 0, rseq.signature.into()])?;
        }
        let mut source = self.borrow(original)?;
        let answer = source.place_words(&[0; 3])?;
        source.call(SYS_sigaltstack, &[0, answer])?;
        let [base, _, size] = source.memory.words(answer)?;
        if base != 0 {
            let signal_stack = remote.place_words(&[base, 0, size])?;
            remote.call(SYS_sigaltstack, &[signal_stack])?;
        }
        Ok(())
    }

    fn has_pending_signals(&self) -> Result<bool> {
        let our_timers = 1 << (SIGSTOP - 1);
        let pending = |tid: Tid| Process::new(tid.0)?.status().map(|status| status.sigpnd | status.shdpnd);
        Ok(self.threads().map(|(tid, _)| pending(tid)).try_fold(0, |all, set| set.map(|set| all | set))? & !our_timers
            != 0)
    }

    fn open_files(&self) -> Result<Vec<OpenFile>> {
        let root = self.tracer.root();
        let mut files = vec![];
        for entry in fs::read_dir(root.proc("fd"))? {
            let link = entry?.path();
            let metadata = fs::metadata(&link)?;
            let path = fs::read_link(&link)?;
            if metadata.file_type().is_char_device() && major(metadata.rdev()) == MEMORY_DEVICES {
                continue;
            }
            let number = link.file_name().unwrap_or_default().to_string_lossy().parse()?;
            let info = fs::read_to_string(root.proc(format!("fdinfo/{number}")))?;
            let field = |name| info.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim();
            let flags = i32::from_str_radix(field("flags:"), 8)?;
            let is_plain =
                (metadata.is_file() || metadata.is_dir()) && metadata.nlink() > 0 && !path.starts_with("/proc");
            let is_private = self.workspace.holds(&path);
            // A copy of a folder lists in another order, and copies of two links are two files.
            let can_copy =
                if is_private { metadata.is_file() && metadata.nlink() == 1 } else { flags & O_ACCMODE == O_RDONLY };
            ensure!(is_plain && can_copy, "it has {} open, which cannot be copied", path.display());
            files.push(OpenFile { number, path, flags, offset: field("pos:").parse()? });
        }
        Ok(files)
    }

    fn reopen_files(&self, copy: &Self, remote: &mut Remote, files: &[OpenFile]) -> Result<()> {
        let place = |remote: &mut Remote, path: &Path| remote.place(&[path.as_os_str().as_bytes(), &[0]].concat());
        let mut twins = vec![];
        for (index, file) in files.iter().enumerate() {
            twins.push(shared_with(remote, file, &files[..index])?);
        }
        for (file, twin) in files.iter().zip(twins) {
            let close_on_exec = (file.flags & O_CLOEXEC) as u64;
            if let Some(twin) = twin {
                remote.call(SYS_dup3, &[twin, file.number, close_on_exec])?;
                continue;
            }
            let path =
                place(remote, &copy.workspace.inherited(&self.workspace, &file.path).unwrap_or(file.path.clone()))?;
            let new = remote.call(SYS_open, &[path, (file.flags & !(O_CREAT | O_EXCL | O_TRUNC)) as u64])?;
            if file.offset != 0 {
                remote.call(SYS_lseek, &[new, file.offset, SEEK_SET as u64])?;
            }
            remote.call(SYS_dup3, &[new, file.number, close_on_exec])?;
            remote.call(SYS_close, &[new])?;
        }
        let directory = fs::read_link(self.tracer.root().proc("cwd"))?;
        if let Some(directory) = copy.workspace.inherited(&self.workspace, &directory) {
            let path = place(remote, &directory)?;
            remote.call(SYS_chdir, &[path])?;
        }
        Ok(())
    }

    /// Call it once the copy is gone. A fork leaves every page write-protected, and taking those faults on the run's
    /// clock would draw later stops toward the code that writes most. So they are taken now.
    pub fn reclaim_pages(&mut self) -> Result<()> {
        const PRESENT_AND_EXCLUSIVE: u64 = 1 << 63 | 1 << 56;
        const FILE_BACKED: u64 = 1 << 61;
        if !std::mem::take(&mut self.was_forked) {
            return Ok(());
        }
        self.pin();
        let root = self.tracer.root();
        let page = procfs::page_size();
        let pagemap = fs::File::open(root.proc("pagemap"))?;
        let remote = self.borrow(root)?;
        let writable = MMPermissions::WRITE | MMPermissions::PRIVATE;
        let mut spans: Vec<(u64, u64)> = vec![];
        for map in Process::new(root.0)?.maps()?.iter().filter(|map| map.perms.contains(writable)) {
            let mut entries = vec![[0; 8]; ((map.address.1 - map.address.0) / page).min(1 << 16) as usize];
            for start in (map.address.0..map.address.1).step_by(entries.len() * page as usize) {
                pagemap.read_exact_at(entries.as_flattened_mut(), start / page * 8)?;
                for (address, entry) in (start..map.address.1).step_by(page as usize).zip(&entries) {
                    if u64::from_ne_bytes(*entry) & (PRESENT_AND_EXCLUSIVE | FILE_BACKED) == PRESENT_AND_EXCLUSIVE {
                        match spans.last_mut() {
                            Some((_, end)) if *end == address => *end += page,
                            _ => spans.push((address, address + page)),
                        }
                    }
                }
            }
        }
        for (start, end) in spans {
            remote
                .call(SYS_madvise, &[start, end - start, MADV_POPULATE_WRITE as u64])
                .context("this kernel (before 5.14) cannot take page faults ahead of time")?;
        }
        Ok(())
    }
}

/// The earlier descriptor that this one is a duplicate of. Containers refuse `kcmp`, so this moves one and asks the other.
fn shared_with(remote: &Remote, file: &OpenFile, earlier: &[OpenFile]) -> Result<Option<u64>> {
    let seek = |number, offset, from: i32| remote.call(SYS_lseek, &[number, offset, from as u64]);
    for other in earlier.iter().filter(|other| other.path == file.path && other.offset == file.offset) {
        seek(file.number, file.offset + 1, SEEK_SET)?;
        let followed = seek(other.number, 0, SEEK_CUR)? != other.offset;
        seek(file.number, file.offset, SEEK_SET)?;
        if followed {
            return Ok(Some(other.number));
        }
    }
    Ok(None)
}
