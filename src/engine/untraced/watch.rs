//! Finds out whether the namespaces themselves have changed a run, by making it again under a tracer that only looks.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    io,
    mem::offset_of,
    os::unix::fs::MetadataExt,
    panic,
    path::Path,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};

use ::syscalls::Sysno;
use anyhow::Result;
use nix::{
    errno::Errno,
    unistd::{Pid, geteuid},
};

use super::command::AtExec;
use crate::{
    tracer::{Control, Event, Filter, Memory, Registers, SyscallRegisters, Tid, Tracer, Trap, unless_gone},
    workspace,
};

/// What a user namespace shows for every user and group but our own.
const NOBODY: u32 = 65534;
const TICK: Duration = Duration::from_millis(2);
/// Below `/proc`, what shows the namespaces.
const TELLING_ENTRIES: [&str; 7] = ["mounts", "mountinfo", "mountstats", "uid_map", "gid_map", "setgroups", "pid_max"];

/// The offsets of the fields that we look at, in a call's answer.
struct Layout {
    inode: usize,
    owners: [usize; 2],
    size: usize,
    /// Of the last change to the content, and to the attributes.
    times: [usize; 2],
}

const STAT: Layout = Layout {
    inode: offset_of!(libc::stat, st_ino),
    owners: [offset_of!(libc::stat, st_uid), offset_of!(libc::stat, st_gid)],
    size: offset_of!(libc::stat, st_size),
    times: [offset_of!(libc::stat, st_mtime), offset_of!(libc::stat, st_ctime)],
};
/// The same on every architecture.
const STATX: Layout = Layout { inode: 32, owners: [20, 24], size: 40, times: [112, 96] };

pub struct Watch {
    pub filter: Filter,
    /// Whether to change what the namespaces show otherwise than a traced run sees it. If the result then changes too,
    /// it depends on that.
    pub alters: bool,
    at_exec: Option<AtExec>,
    /// The originals of the copied folders, by the copies' inode numbers.
    originals: BTreeMap<u64, Metadata>,
    /// The first thing that the namespaces have certainly changed.
    sign: Mutex<Option<String>>,
}

impl Watch {
    pub fn new(alters: bool, at_exec: Option<AtExec>, originals: BTreeMap<u64, Metadata>) -> Result<Self> {
        let more = [libc::SYS_fstat, libc::SYS_getgroups, libc::SYS_getppid, libc::SYS_getsid].map(Trap::Always);
        let filter = Filter::new(workspace::traps().chain(more))?;
        Ok(Self { filter, alters, at_exec, originals, sign: Mutex::default() })
    }

    pub fn sign(&self) -> Option<String> {
        self.sign.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Traces the process and its descendants while `body` runs, and then kills them.
    pub fn during<T>(&self, pid: Pid, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let is_over = &AtomicBool::new(false);
        let (attached, has_attached) = mpsc::channel();
        // The calling thread has children, which a tracer would reap.
        thread::scope(|scope| {
            let watcher = scope.spawn(move || {
                let tracer = Tracer::attach(pid)?;
                let _ = attached.send(());
                self.follow(tracer, is_over)
            });
            let result = has_attached.recv().map_err(Into::into).and_then(|()| body());
            is_over.store(true, Relaxed);
            watcher.join().unwrap_or_else(|payload| panic::resume_unwind(payload)).and(result)
        })
    }

    fn follow(&self, mut tracer: Tracer, is_over: &AtomicBool) -> Result<()> {
        let mut has_started = false;
        let mut in_call = BTreeSet::new();
        while !tracer.is_empty() && !is_over.load(Relaxed) {
            let Some((tid, event)) = tracer.wait(TICK)? else { continue };
            match event {
                Event::Trapped => {
                    in_call.insert(tid);
                    unless_gone(tid.resume(Control::ToSyscall, 0))?;
                    continue;
                }
                Event::Syscall if in_call.remove(&tid) => {
                    // It fails if the thread has died.
                    let _ = tid.registers().map(|registers| self.after_call(tid, registers));
                }
                // Without a tracer only the first program's stack can be put in place.
                Event::Exec { .. } if !std::mem::replace(&mut has_started, true) || self.alters => {
                    let _ = self.at_exec.map(|at_exec| at_exec(tid));
                }
                _ => {}
            }
            unless_gone(event.pass_on(tid))?;
        }
        Ok(())
    }

    fn after_call(&self, tid: Tid, mut registers: Registers) -> Result<()> {
        let name = Sysno::new(registers.syscall() as usize).map_or("a call", |call| call.name());
        let arguments = registers.arguments();
        let result = registers.result();
        let memory = Memory::open(tid)?;
        if let Some(sign) = sign(name, arguments, result, &memory) {
            self.sign.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(sign);
        }
        match name {
            _ if !self.alters || result < 0 => {}
            "stat" | "lstat" | "fstat" => self.alter_attributes(&memory, arguments[1], &STAT)?,
            "newfstatat" | "fstatat" => self.alter_attributes(&memory, arguments[2], &STAT)?,
            "statx" => self.alter_attributes(&memory, arguments[4], &STATX)?,
            "getgroups" if arguments[0] > 0 => {
                (0..result as u64).try_for_each(|index| alter_owner(&memory, arguments[1] + 4 * index))?;
            }
            // These stand for processes outside.
            "getppid" | "getsid" if result <= 2 => {
                registers.set_result(result + 1);
                tid.set_registers(registers)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn alter_attributes(&self, memory: &Memory, answer: u64, layout: &Layout) -> io::Result<()> {
        let at = |offset: usize| answer + offset as u64;
        let [inode] = memory.words(at(layout.inode))?;
        let Some(real) = self.originals.get(&inode) else {
            return layout.owners.into_iter().try_for_each(|offset| alter_owner(memory, at(offset)));
        };
        for (offset, id) in layout.owners.into_iter().zip([real.uid(), real.gid()]) {
            memory.write(at(offset), &id.to_ne_bytes())?;
        }
        let offsets = [layout.inode, layout.size, layout.times[0], layout.times[1]];
        let values = [real.ino(), real.size(), real.mtime() as u64, real.ctime() as u64];
        offsets.into_iter().zip(values).try_for_each(|(offset, value)| memory.write(at(offset), &value.to_ne_bytes()))
    }
}

fn alter_owner(memory: &Memory, address: u64) -> io::Result<()> {
    if memory.read_some(address, 4) == NOBODY.to_ne_bytes() { memory.write(address, &[0; 4]) } else { Ok(()) }
}

fn sign(name: &str, arguments: [u64; 6], result: i64, memory: &Memory) -> Option<String> {
    let errno = Errno::from_raw(-result.clamp(-4095, 0) as i32);
    let is_of_namespaces = match errno {
        Errno::EROFS | Errno::EXDEV | Errno::EBUSY | Errno::EOVERFLOW => true,
        Errno::EINVAL => name.contains("chown") || name.contains("setxattr"),
        // Root has fewer rights in them.
        Errno::EPERM | Errno::EACCES => geteuid().is_root(),
        _ => false,
    };
    if is_of_namespaces {
        return Some(format!("in its namespaces, {name} fails with {errno:?}"));
    }
    let path = memory.path(arguments[["open", "openat"].iter().position(|opens| *opens == name)?])?;
    let in_proc = path.strip_prefix("/proc").ok()?;
    let is_process = in_proc.iter().next().and_then(|first| first.to_str()?.parse::<u32>().ok()).is_some();
    let tells = in_proc == Path::new("")
        || (is_process && result < 0)
        || TELLING_ENTRIES.iter().any(|entry| in_proc.ends_with(entry));
    tells.then(|| format!("the program reads {}, which differs in its namespaces", path.display()))
}
