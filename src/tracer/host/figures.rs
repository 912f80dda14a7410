//! Tests of what the kernel says about a process.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
    process,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use procfs::process::Process;

use super::subject::Subject;
use crate::{
    arch::{self, SyscallRegisters, exercises, page_size},
    sys::{
        fdinfo::FdInfo,
        pagemap,
        ptrace::{self, Control},
    },
    tracer::remote::syscall_instruction,
};

/// Less than any scheduler tick, and far more than it takes to go on and stop again.
const FINE_STEP: Duration = Duration::from_micros(900);
const CLOCK_SAMPLES: u32 = 30;
const RSEQ_BYTES: u64 = 32;

pub fn own_proc() -> Result<()> {
    let own = fs::read_link("/proc/self").context("cannot read /proc/self")?;
    ensure!(own == Path::new(&process::id().to_string()), "it shows another PID namespace");
    Ok(())
}

pub fn descriptors(subject: &mut Subject) -> Result<()> {
    let path = subject.data;
    subject.memory()?.write(path, b"/dev/null\0")?;
    let flags = libc::O_WRONLY | libc::O_APPEND;
    let opened = subject.call(libc::SYS_openat, &[libc::AT_FDCWD as u64, path, flags as u64])?;
    let target = fs::read_link(subject.tid.proc(format_args!("fd/{opened}"))).context("cannot read /proc/PID/fd")?;
    ensure!(target == Path::new("/dev/null"), "/proc/PID/fd names another file");
    let info = FdInfo::of(subject.tid.0, opened as i32).context("cannot read /proc/PID/fdinfo")?;
    ensure!(info.flags & flags == flags, "/proc/PID/fdinfo shows other flags");
    let maps = Process::new(subject.tid.0)?.maps()?;
    let is_mapped = |address| maps.iter().any(|map| (map.address.0..map.address.1).contains(&address));
    ensure!(is_mapped(subject.code) && is_mapped(subject.data), "/proc/PID/maps lacks its code or its stack");
    fs::read_link(subject.tid.proc("exe")).map(drop).context("cannot read /proc/PID/exe")
}

pub fn vdso(subject: &mut Subject) -> Result<()> {
    syscall_instruction(subject.tid).map(drop)
}

/// The clock must show even the moment for which the process runs here, and nothing while it is stopped.
pub fn cpu_clock(subject: &mut Subject) -> Result<()> {
    subject.prepare(&[exercises().spin], 0, &[])?;
    let mut largest = Duration::ZERO;
    for _ in 0..CLOCK_SAMPLES {
        let before = subject.cpu_time();
        subject.tid.resume(Control::Continue, 0)?;
        subject.halt()?;
        let after = subject.cpu_time();
        let step = after.saturating_sub(before);
        if !step.is_zero() && step < FINE_STEP {
            ensure!(subject.cpu_time() == after, "a stopped process's clock goes on");
            return Ok(());
        }
        largest = largest.max(step);
    }
    ensure!(!largest.is_zero(), "a process's clock stood still while it ran");
    bail!("a process's clock moves in steps of up to {:.1} ms", largest.as_secs_f64() * 1e3)
}

pub fn states(subject: &mut Subject) -> Result<()> {
    subject.prepare(&[exercises().spin], 0, &[])?;
    subject.tid.resume(Control::Continue, 0)?;
    subject.wait_for_state('R')?;
    subject.halt()?;
    ensure!(subject.state()? == 't', "a thread that its tracer holds has another state");
    put_to_sleep(subject)?;
    ensure!(subject.halt()?.is_waiting(), "a wait that a stop breaks off would not go on");
    Ok(())
}

fn put_to_sleep(subject: &mut Subject) -> Result<()> {
    subject.prepare(&[arch::SYSCALL], libc::SYS_ppoll, &[subject.data])?;
    subject.tid.resume(Control::Continue, 0)?;
    subject.wait_for_state('S')
}

pub fn current_call(subject: &mut Subject) -> Result<()> {
    put_to_sleep(subject)?;
    let line = subject.read("syscall")?;
    ensure!(line.starts_with(&format!("{} {:#x} 0x0 0x0 ", libc::SYS_ppoll, subject.data)), "it shows another call");
    subject.halt().map(drop)
}

pub fn thread_time(subject: &mut Subject) -> Result<()> {
    let nanoseconds = |subject: &Subject| -> Result<u64> {
        Ok(subject.read("schedstat")?.split(' ').next().unwrap_or_default().parse()?)
    };
    let before = nanoseconds(subject)?;
    for _ in 0..CLOCK_SAMPLES {
        subject.run(&[], &[])?;
        if nanoseconds(subject)? > before {
            return Ok(());
        }
    }
    bail!("it stands still")
}

pub fn written_bytes(subject: &mut Subject) -> Result<()> {
    const BYTES: u64 = 7;
    let process = Process::new(subject.tid.0)?;
    let before = process.io()?.wchar;
    subject.call(libc::SYS_write, &[1, subject.data, BYTES])?;
    ensure!(process.io()?.wchar == before + BYTES, "a write is not counted");
    Ok(())
}

pub fn pagemap(subject: &mut Subject) -> Result<()> {
    const PRESENT_OR_SWAPPED: u64 = 3 << 62;
    let page = page_size();
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as u64;
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
    let start = subject.call(libc::SYS_mmap, &[0, 3 * page, protection, flags, u64::MAX, 0])?;
    // One write could bring in a large page.
    let _ = subject.call(libc::SYS_madvise, &[start, 3 * page, libc::MADV_NOHUGEPAGE as u64]);
    subject.run(&[exercises().store], &[start + page, 1])?;
    let file = File::open(subject.tid.proc("pagemap"))?;
    let mut entries = [[0; 8]; 3];
    file.read_exact_at(entries.as_flattened_mut(), start / page * 8)?;
    let in_use = entries.map(|entry| u64::from_ne_bytes(entry) & PRESENT_OR_SWAPPED != 0);
    ensure!(in_use == [false, true, false], "it shows other pages than the one that was written");
    let scanned = pagemap::scan(&file, start..start + 3 * page);
    let written = start + page..start + 2 * page;
    ensure!(
        scanned.ok().is_none_or(|runs| runs == [written]),
        "a scan finds other pages than the one that was written"
    );
    Ok(())
}

/// A kernel without restartable sequences has nothing to tell.
pub fn rseq_area(subject: &mut Subject) -> Result<()> {
    const UNREGISTER: u64 = 1;
    let area = subject.place(&[0; 8])?.next_multiple_of(RSEQ_BYTES);
    match subject.call(libc::SYS_rseq, &[area, RSEQ_BYTES]) {
        Err(error) if matches!(error.downcast_ref(), Some(Errno::ENOSYS | Errno::EPERM)) => return Ok(()),
        registered => registered?,
    };
    ensure!(ptrace::rseq(subject.tid.0).is_some_and(|told| told.address == area), "a registered area is not shown");
    subject.call(libc::SYS_rseq, &[area, RSEQ_BYTES, UNREGISTER]).map(drop)
}

pub fn same_addresses(first: [u64; 2], second: &Subject) -> Result<()> {
    ensure!(first == second.first_addresses, "two starts of one program differ in their addresses");
    Ok(())
}
