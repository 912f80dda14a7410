//! The process that mechanisms are tried on. It runs only the instructions that it is given.

use std::{
    fs::{self, File},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use nix::{errno::Errno, time::ClockId};

use crate::{
    arch::{self, Registers, SyscallRegisters},
    sys::{interrupt, ptrace::Control, spawn::Image},
    tracer::{
        event::Event,
        filter::{Filter, Trap},
        memory::Memory,
        start::start,
        tid::Tid,
        tree::Tracer,
    },
};

/// The one call that its filter stops.
pub const TRAPPED_CALL: i64 = libc::SYS_chdir;
const TICK: Duration = Duration::from_millis(20);
/// For a core, on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(10);
/// A stop that has not come in so much of its CPU time never will.
const LONGEST_SPIN: Duration = Duration::from_millis(100);
const DATA_BYTES: usize = 512;

pub struct Subject {
    tracer: Tracer,
    pub tid: Tid,
    /// Where its instructions are put, in a page that it cannot write.
    pub code: u64,
    /// Some spare bytes of its stack.
    pub data: u64,
    /// Its first instruction and its first stack pointer.
    pub first_addresses: [u64; 2],
}

impl Subject {
    pub fn start() -> Result<Self> {
        let path = if Path::new("/bin/sh").exists() { c"/bin/sh" } else { c"/proc/self/exe" };
        let null = File::options().read(true).write(true).open("/dev/null").context("cannot open /dev/null")?;
        let tracer = start(&Image {
            path,
            arguments: &[c"sh".into()],
            environment: &[],
            directory: c"/",
            streams: [&null; 3],
            filter: &Filter::new([Trap::Always(TRAPPED_CALL)])?.0,
            file_size_limit: None,
            fixed_addresses: true,
        })?;
        let tid = tracer.root();
        let registers = tid.registers()?;
        let code = registers.pc();
        let data = registers.spare_stack(DATA_BYTES);
        let mut subject = Self { tracer, tid, code, data, first_addresses: [code, registers.sp()] };
        // Until `exec` has returned, the kernel would overwrite a register.
        subject.go(Control::ToSyscall, Event::Syscall)?;
        Ok(subject)
    }

    pub fn memory(&self) -> Result<Memory> {
        Ok(Memory::open(self.tid)?)
    }

    /// Readies it to run these instructions and then a breakpoint, with a system call's number and arguments.
    pub fn prepare(&self, instructions: &[&[u8]], call: i64, arguments: &[u64]) -> Result<()> {
        self.memory()?.write(self.code, &[&instructions.concat(), arch::TRAP].concat())?;
        let mut all = [0; 6];
        all[..arguments.len()].copy_from_slice(arguments);
        let mut registers = self.tid.registers()?;
        registers.prepare_call(self.code, call, all);
        Ok(self.tid.set_registers(registers)?)
    }

    /// Runs to the next `SIGTRAP`.
    pub fn run(&mut self, instructions: &[&[u8]], arguments: &[u64]) -> Result<Registers> {
        self.prepare(instructions, 0, arguments)?;
        self.go(Control::Continue, Event::Signal(libc::SIGTRAP))
    }

    pub fn call(&mut self, call: i64, arguments: &[u64]) -> Result<u64> {
        self.prepare(&[arch::SYSCALL], call, arguments)?;
        match self.go(Control::Continue, Event::Signal(libc::SIGTRAP))?.result() {
            error @ -4095..0 => Err(Errno::from_raw(-error as i32).into()),
            result => Ok(result as u64),
        }
    }

    /// Puts them at [`Self::data`].
    pub fn place(&self, words: &[u64]) -> Result<u64> {
        self.memory()?.write(self.data, &Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes())))?;
        Ok(self.data)
    }

    /// Sets it going, and fails unless it stops with that event.
    pub fn go(&mut self, how: Control, expected: Event) -> Result<Registers> {
        self.tid.resume(how, 0)?;
        self.expect(expected)
    }

    pub fn halt(&mut self) -> Result<Registers> {
        self.tid.interrupt()?;
        self.expect(Event::Paused)
    }

    pub fn expect(&mut self, expected: Event) -> Result<Registers> {
        let event = self.next_event()?;
        ensure!(event == expected, "{} came in place of {}", describe(event), describe(expected));
        Ok(self.tid.registers()?)
    }

    pub fn next_event(&mut self) -> Result<Event> {
        let cpu_time = self.cpu_time();
        let mut was_stopped = false;
        let mut waited = Duration::ZERO;
        while waited < PATIENCE {
            interrupt::check()?;
            match self.tracer.wait(TICK)? {
                Some((tid, event)) if tid == self.tid => return Ok(event),
                Some(_) => continue,
                None => waited += TICK,
            }
            ensure!(!was_stopped, "the process did not go on");
            ensure!(self.cpu_time().saturating_sub(cpu_time) < LONGEST_SPIN, "the process ran on without a stop");
            was_stopped = self.state().is_ok_and(|state| state == 't');
        }
        bail!("no stop came within {} s", PATIENCE.as_secs())
    }

    /// Zero where there is no such clock.
    pub fn cpu_time(&self) -> Duration {
        ClockId::pid_cpu_clock_id(self.tid.pid()).and_then(ClockId::now).map_or(Duration::ZERO, Duration::from)
    }

    pub fn read(&self, entry: &str) -> Result<String> {
        let bytes = fs::read(self.tid.proc(entry)).with_context(|| format!("cannot read /proc/PID/{entry}"))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn state(&self) -> Result<char> {
        let line = self.read("stat")?;
        line.rsplit_once(") ").and_then(|(_, rest)| rest.chars().next()).context("/proc/PID/stat has no state")
    }

    pub fn wait_for_state(&self, wanted: char) -> Result<()> {
        let start = Instant::now();
        loop {
            interrupt::check()?;
            let is_late = start.elapsed() > PATIENCE;
            match self.state()? {
                state if state == wanted => return Ok(()),
                state if is_late => bail!("its state stayed {state} in place of {wanted}"),
                _ => thread::sleep((start.elapsed() / 4).min(TICK)),
            }
        }
    }
}

fn describe(event: Event) -> String {
    match event {
        Event::Signal(signal) => crate::tracer::tid::signal_name(signal),
        Event::Trapped => "the filter's stop".into(),
        Event::Syscall => "a stop at a system call".into(),
        Event::Paused => "the requested stop".into(),
        Event::Exited(_) | Event::Killed(_) | Event::Exiting => "the process's end".into(),
        _ => "another stop".into(),
    }
}
