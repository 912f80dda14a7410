//! Tests of the ways to stop a process and to change it.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use nix::time::ClockId;

use super::subject::{Subject, TRAPPED_CALL};
use crate::{
    arch::{self, Register, SyscallRegisters, Watchpoint, exercises},
    sys::ptrace::{self, Control},
    tracer::event::Event,
};

const PATTERN: u64 = 0x0123_4567_89ab_cdef;
const TRAP: Event = Event::Signal(libc::SIGTRAP);
const TIMER_DELAY: Duration = Duration::from_micros(200);

pub fn memory(subject: &mut Subject) -> Result<()> {
    let memory = subject.memory()?;
    for address in [subject.data, subject.code] {
        memory.write(address, &PATTERN.to_ne_bytes())?;
        ensure!(memory.words(address)? == [PATTERN], "what was written is not there");
    }
    Ok(())
}

/// It must come before any test that moves the process from its first instruction.
pub fn breakpoint(subject: &mut Subject) -> Result<()> {
    subject.memory()?.write(subject.code, arch::TRAP)?;
    let registers = subject.go(Control::Continue, TRAP)?;
    ensure!(registers.trap_address() == subject.code, "the process stopped elsewhere");
    ensure!(subject.tid.signal_code()? == arch::TRAP_CODE, "the signal does not say that it is a breakpoint's");
    Ok(())
}

pub fn registers(subject: &mut Subject) -> Result<()> {
    subject.prepare(&[], 0, &[PATTERN])?;
    ensure!(subject.tid.registers()?.arguments()[0] == PATTERN, "what was written is not there");
    let data = subject.place(&[PATTERN, 0])?;
    ensure!(subject.run(&[exercises().load], &[data])?.result() as u64 == PATTERN, "the process read another value");
    subject.run(&[exercises().store], &[data + 8, !PATTERN])?;
    ensure!(subject.memory()?.words(data + 8)? == [!PATTERN], "the process stored another value");
    Ok(())
}

pub fn vector_registers(subject: &mut Subject) -> Result<()> {
    let register = Register::from_dwarf(exercises().vector).context("there are none")?;
    let mut vectors = subject.tid.vector_registers()?;
    let width = vectors.get(register).context("they cannot be read")?.len();
    let bytes = Vec::from_iter((1..=u8::MAX).take(width));
    vectors.set(register, &bytes);
    subject.tid.set_vector_registers(&vectors)?;
    let data = subject.place(&[0; 16])?;
    subject.run(&[exercises().store_vector], &[data])?;
    let stored = subject.memory()?.read_some(data, width);
    // The processor may offer less than the kernel saves.
    let length = stored.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1).next_power_of_two().max(16);
    ensure!(stored.get(..length) == bytes.get(..length), "the process stored another value");
    let widest = Register::all().into_iter().filter(|(other, _)| *other == register).map(|(_, bits)| bits).max();
    ensure!(widest == Some(8 * length as u64), "only {length} bytes of a register took effect");
    Ok(())
}

pub fn step(subject: &mut Subject) -> Result<()> {
    let nothing = exercises().nothing;
    subject.prepare(&[nothing, nothing], 0, &[])?;
    let after = subject.go(Control::Step, TRAP)?.pc();
    ensure!(after == subject.code + nothing.len() as u64, "a step did not run just one instruction");
    subject.prepare(&[arch::SYSCALL, nothing], libc::SYS_gettid, &[])?;
    let after = subject.go(Control::Step, TRAP)?;
    let has_called = after.result() == i64::from(subject.tid.0);
    ensure!(has_called && after.pc() == subject.code + arch::SYSCALL.len() as u64, "a step did not end with its call");
    Ok(())
}

/// Redirects one call, and answers another in the kernel's place.
pub fn filter(subject: &mut Subject) -> Result<()> {
    let data = subject.data;
    subject.memory()?.write(data, b"/\0/proc\0")?;
    let is_in = |subject: &Subject, folder: &str| {
        fs::read_link(subject.tid.proc("cwd")).is_ok_and(|path| path == Path::new(folder))
    };
    subject.prepare(&[arch::SYSCALL], TRAPPED_CALL, &[data])?;
    // Before Linux 4.8 the filter came first.
    ensure!(subject.go(Control::ToSyscall, Event::Syscall)?.is_at_entry(), "a call's entry looks like its exit");
    let mut registers = subject.go(Control::ToSyscall, Event::Trapped)?;
    ensure!(registers.syscall() == TRAPPED_CALL && registers.arguments()[0] == data, "the stop shows another call");
    registers.set_arguments([data + 2, 0, 0, 0, 0, 0]);
    subject.tid.set_registers(registers)?;
    let result = subject.go(Control::ToSyscall, Event::Syscall)?.result();
    ensure!(result == 0 && is_in(subject, "/proc"), "a call went to its old path");
    subject.go(Control::Continue, TRAP)?;

    subject.prepare(&[arch::SYSCALL], TRAPPED_CALL, &[data])?;
    let mut registers = subject.go(Control::Continue, Event::Trapped)?;
    let refusal = -i64::from(libc::EROFS);
    registers.answer(refusal);
    subject.tid.set_registers(registers)?;
    let result = subject.go(Control::Continue, TRAP)?.result();
    ensure!(result == refusal && is_in(subject, "/proc"), "a refused call went through");
    Ok(())
}

/// The child stays stopped until the subject is dropped.
pub fn fork(subject: &mut Subject) -> Result<()> {
    subject.prepare(&[arch::SYSCALL], libc::SYS_clone, &[libc::SIGCHLD as u64])?;
    subject.tid.resume(Control::Continue, 0)?;
    let Event::Spawned { child, .. } = subject.next_event()? else { bail!("a fork went unreported") };
    let parent = std::mem::replace(&mut subject.tid, child);
    subject.expect(Event::Paused)?;
    subject.prepare(&[arch::SYSCALL], TRAPPED_CALL, &[0])?;
    subject.go(Control::Continue, Event::Trapped).context("the child is not under the filter")?;
    subject.tid = parent;
    subject.go(Control::Continue, TRAP).map(drop)
}

pub fn signal_mask(subject: &mut Subject) -> Result<()> {
    let mask = 1 << (libc::SIGUSR1 - 1) | 1 << (libc::SIGCHLD - 1);
    ptrace::set_signal_mask(subject.tid.0, mask)?;
    let answer = subject.place(&[0])?;
    subject.call(libc::SYS_rt_sigprocmask, &[libc::SIG_BLOCK as u64, 0, answer, 8])?;
    ensure!(subject.memory()?.words(answer)? == [mask], "the process has another mask");
    ensure!(ptrace::signal_mask(subject.tid.0)? == mask, "another mask is read back");
    Ok(())
}

pub fn interrupt(subject: &mut Subject) -> Result<()> {
    subject.prepare(&[exercises().spin], 0, &[])?;
    subject.tid.resume(Control::Continue, 0)?;
    ensure!(subject.halt()?.pc() == subject.code, "the process stopped elsewhere");
    Ok(())
}

pub fn timer(subject: &mut Subject) -> Result<()> {
    let signal_and_receiver = libc::SIGSTOP as u64 | (libc::SIGEV_THREAD_ID as u64) << 32;
    let event = subject.place(&[0, signal_and_receiver, subject.tid.0 as u64, 0, 0, 0, 0, 0, 0])?;
    let id = event + 64;
    subject.call(libc::SYS_timer_create, &[libc::CLOCK_MONOTONIC as u64, event, id])?;
    let [id] = subject.memory()?.words(id)?;
    let moment = Duration::from(ClockId::CLOCK_MONOTONIC.now()?) + TIMER_DELAY;
    let setting = subject.place(&[0, 0, moment.as_secs(), moment.subsec_nanos().into()])?;
    subject.prepare(
        &[arch::SYSCALL, exercises().spin],
        libc::SYS_timer_settime,
        &[id, libc::TIMER_ABSTIME as u64, setting],
    )?;
    subject.go(Control::Continue, Event::Signal(libc::SIGSTOP))?;
    ensure!(subject.tid.signal_code()? == libc::SI_TIMER, "the signal does not say that it is a timer's");
    Ok(())
}

/// Each slot has another length. An access to its last byte must stop the thread at once, and one beside it must not.
pub fn watchpoints(subject: &mut Subject) -> Result<()> {
    let code = exercises();
    let points: [_; Watchpoint::SLOTS] =
        std::array::from_fn(|slot| Watchpoint { address: subject.data + 32 * slot as u64, length: 1 << (slot % 4) });
    subject.tid.watch(&points.map(Some))?;
    subject.tid.take_watch_hits()?;
    for (slot, Watchpoint { address, length }) in points.into_iter().enumerate() {
        let (access, name) = if slot % 2 == 0 { (code.load, "read") } else { (code.store, "write") };
        let after = subject.run(&[access, code.nothing], &[address + length - 1, PATTERN])?.pc();
        let hits = subject.tid.take_watch_hits()?;
        ensure!(hits != 0, "a {name} of watched memory went unseen");
        ensure!(after == subject.code + access.len() as u64, "a {name} was seen at another instruction");
        ensure!(hits == 1 << slot, "another watchpoint fired");
    }
    subject.run(&[code.load, code.store], &[points[0].address + points[0].length, 0])?;
    ensure!(subject.tid.take_watch_hits()? == 0, "one fired for other memory");
    subject.tid.watch(&[])?;
    subject.tid.watch_writes(0, Some(points[0].address))?;
    subject.run(&[code.store, code.nothing], &[points[0].address, PATTERN])?;
    ensure!(subject.tid.take_watch_hits()? == 1, "one for writes alone missed a write");
    Ok(subject.tid.watch_writes(0, None)?)
}
