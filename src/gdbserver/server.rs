//! Answers GDB's requests for one process of a run. All threads stop and go on together.

use std::{collections::BTreeMap, fs};

use anyhow::{Context, Result, ensure};
use nix::{sys::signal::Signal, unistd::Pid};

use super::wire::Wire;
use crate::{
    arch::{SYSCALL, TRAP, target::RemoteRegisters},
    engine::native::process::{Run, Stop},
    outcome::Ending,
    tracer::{Memory, SyscallRegisters, Tid, Watchpoint},
};

const FEATURES: &str = "PacketSize=4000;qXfer:auxv:read+;qXfer:features:read+;swbreak+";
const LONGEST_READ: u64 = 0x2000;
/// Linux's numbers and GDB's, where they differ. Among the others, those up to SIGTERM are the same.
const SIGNALS: [(i32, i32); 4] = [(libc::SIGBUS, 10), (libc::SIGSYS, 12), (libc::SIGUSR1, 30), (libc::SIGUSR2, 31)];

pub struct Server<'a> {
    run: &'a mut Run,
    registers: &'a dyn RemoteRegisters,
    wire: &'a mut Wire,
    process: Pid,
    /// The thread that requests are about.
    current: Tid,
    /// With the bytes that they replaced.
    breakpoints: BTreeMap<u64, [u8; TRAP.len()]>,
    watchpoints: Vec<Watchpoint>,
}

/// GDB's next stop packet, or the run's end.
enum Resumed {
    Stopped(String),
    Ended(Ending),
}

/// Serves a halted run. Gives its ending, or `None` if GDB left before that.
pub fn serve(run: &mut Run, tid: Tid, registers: &dyn RemoteRegisters, wire: &mut Wire) -> Result<Option<Ending>> {
    let process = run.tasks.living().find(|(other, _)| *other == tid).context("the thread is gone")?.1.process;
    run.follow_signal_masks(tid)?;
    let mut server =
        Server { run, registers, wire, process, current: tid, breakpoints: BTreeMap::new(), watchpoints: vec![] };
    while let Some(packet) = server.wire.receive()? {
        let reply = if let Some(actions) = packet.strip_prefix("vCont;") {
            match server.resume(actions)? {
                Resumed::Stopped(reply) => reply.into(),
                Resumed::Ended(ending) => return Ok(Some(ending)),
            }
        } else if packet == "D" {
            server.wire.send("OK")?;
            return server.run.run_to_end().map(Some);
        } else if packet == "k" {
            break;
        } else {
            server.answer(&packet).unwrap_or_else(|_| "E01".into())
        };
        server.wire.send(reply)?;
    }
    Ok(None)
}

pub fn exit_packet(ending: &Ending) -> String {
    match ending {
        Ending::Exited(code) => format!("W{:02x}", *code as u8),
        Ending::Signalled(name) => format!("X{:02x}", to_gdb(name.parse().unwrap_or(Signal::SIGKILL) as i32)),
        _ => format!("X{:02x}", libc::SIGKILL),
    }
}

fn to_gdb(signal: i32) -> i32 {
    SIGNALS.iter().find(|pair| pair.0 == signal).map_or(signal, |pair| pair.1)
}

fn from_gdb(signal: i32) -> i32 {
    SIGNALS.iter().find(|pair| pair.1 == signal).map_or(signal, |pair| pair.0)
}

fn number(text: &str) -> Result<u64> {
    Ok(u64::from_str_radix(text, 16)?)
}

/// `ADDRESS,LENGTH`
fn span(text: &str) -> Result<(u64, u64)> {
    let (start, length) = text.split_once(',').context("no length")?;
    Ok((number(start)?, number(length)?))
}

/// The part of a document that `qXfer` asks for.
fn part(document: &[u8], request: &str) -> Result<Vec<u8>> {
    let (offset, length) = span(request.rsplit(':').next().unwrap_or_default())?;
    let rest = document.get(offset as usize..).unwrap_or_default();
    Ok(rest.get(..length as usize).map_or_else(|| [b"l", rest].concat(), |part| [b"m", part].concat()))
}

impl Server<'_> {
    fn threads(&self) -> impl Iterator<Item = Tid> {
        self.run.tasks.living().filter(|(_, thread)| thread.process == self.process).map(|(tid, _)| tid)
    }

    fn current_pid(&self) -> Pid {
        Pid::from_raw(self.current.0)
    }

    fn thread(&self, id: &str) -> Option<Tid> {
        self.threads().find(|tid| number(id).is_ok_and(|id| id == tid.0 as u64))
    }

    /// An empty reply tells GDB to manage without the request.
    fn answer(&mut self, packet: &str) -> Result<Vec<u8>> {
        let (kind, rest) = packet.split_at_checked(1).unwrap_or_default();
        let ok = |()| "OK".to_owned();
        let reply = match (kind, rest) {
            ("?", _) => self.stop_packet(self.current, libc::SIGTRAP, ""),
            ("g", _) => hex::encode(self.registers.read_all(self.current_pid())?),
            ("P", _) => {
                let (register, value) = rest.split_once('=').context("no value")?;
                self.registers.write(self.current_pid(), number(register)? as usize, &hex::decode(value)?).map(ok)?
            }
            ("m", _) => hex::encode(self.read(span(rest)?)?),
            ("M", _) => {
                let (place, bytes) = rest.split_once(':').context("no value")?;
                Memory::open(self.current)?.write(span(place)?.0, &hex::decode(bytes)?)?;
                self.run.restore_stuck_bits(self.current).map(ok)?
            }
            ("H", _) => {
                self.current = rest.strip_prefix('g').and_then(|id| self.thread(id)).unwrap_or(self.current);
                ok(())
            }
            ("T", _) => self.thread(rest).map(drop).map(ok).context("no such thread")?,
            ("Z" | "z", _) => match rest.split_once(',') {
                Some(("0", place)) => self.set_breakpoint(span(place)?.0, kind == "Z").map(ok)?,
                Some(("2" | "4", place)) => self.set_watchpoint(span(place)?, kind == "Z").map(ok)?,
                _ => String::new(),
            },
            ("v", "Cont?") => "vCont;c;C;s;S".into(),
            ("q", "fThreadInfo") => {
                format!("m{}", self.threads().map(|tid| format!("{:x}", tid.0)).collect::<Vec<_>>().join(","))
            }
            ("q", "sThreadInfo") => "l".into(),
            ("q", _) if rest.starts_with("Supported") => FEATURES.into(),
            ("q", _) if rest.starts_with("Xfer:auxv:") => return part(&fs::read(self.current.proc("auxv"))?, rest),
            ("q", _) if rest.starts_with("Xfer:features:") => {
                return part(self.registers.description(self.current_pid())?.as_bytes(), rest);
            }
            _ => String::new(),
        };
        Ok(reply.into())
    }

    /// As the memory would be without breakpoints.
    fn read(&self, (start, length): (u64, u64)) -> Result<Vec<u8>> {
        let mut bytes = Memory::open(self.current)?.read_some(start, length.min(LONGEST_READ) as usize);
        ensure!(!bytes.is_empty(), "nothing is mapped there");
        for (address, original) in self.breakpoints.range(start..start + bytes.len() as u64) {
            bytes[(address - start) as usize..].iter_mut().zip(original).for_each(|(byte, original)| *byte = *original);
        }
        self.run.hide_detection_traps(self.current, start, &mut bytes);
        Ok(bytes)
    }

    fn set_breakpoint(&mut self, address: u64, is_set: bool) -> Result<()> {
        // What is there may be a trap for `detectFunction`, which must stay.
        let there = Memory::open(self.current)?.read_some(address, TRAP.len()).try_into().ok();
        let original = self.breakpoints.get(&address).copied().or(there).context("nothing is mapped there")?;
        Memory::open(self.current)?.write(address, if is_set { TRAP } else { &original })?;
        self.run.breakpoints.expect(self.process, address, original);
        self.breakpoints.remove(&address);
        self.breakpoints.extend(is_set.then_some((address, original)));
        Ok(())
    }

    /// Ours fire on reads too. For `watch`, GDB goes on by itself while the value stays the same.
    fn set_watchpoint(&mut self, (start, length): (u64, u64), is_set: bool) -> Result<()> {
        let end = start.saturating_add(length);
        let mut points = self.watchpoints.clone();
        for word in (start & !7..end).step_by(8).take(Watchpoint::SLOTS + 1) {
            let point = Watchpoint::covering(word.max(start), end.min(word.saturating_add(8))).context("too wide")?;
            match points.iter().position(|other| *other == point) {
                _ if is_set => points.push(point),
                found => found.into_iter().for_each(|index| _ = points.remove(index)),
            }
        }
        self.run.watch_beside_stuck_bits(self.process, &points)?;
        self.watchpoints = points;
        Ok(())
    }

    fn stop_packet(&mut self, tid: Tid, signal: i32, reason: &str) -> String {
        self.current = tid;
        let hits = tid.take_watch_hits().unwrap_or(0);
        let watched = self.watchpoints.get(hits.trailing_zeros() as usize);
        let watch = watched.map(|point| format!("awatch:{:x};", point.address)).unwrap_or_default();
        format!("T{:02x}{reason}{watch}thread:{:x};", to_gdb(signal), tid.0)
    }

    /// `actions` is such as `s:1a2b;c`.
    fn resume(&mut self, actions: &str) -> Result<Resumed> {
        let mut stepping = None;
        for action in actions.split(';') {
            let (verb, id) = action.split_once(':').unwrap_or((action, ""));
            let tid = self.thread(id).unwrap_or(self.current);
            match verb.split_at_checked(1) {
                Some(("s", _)) => stepping = Some(tid),
                Some(("C" | "S", signal)) => {
                    self.run.tasks.set_pending_signal(tid, Some(from_gdb(number(signal)? as i32)))
                }
                _ => {}
            }
        }
        stepping.map_or(Ok(None), |tid| self.step(tid))?.map_or_else(|| self.go_on(), Ok)
    }

    fn step(&mut self, tid: Tid) -> Result<Option<Resumed>> {
        let registers = tid.registers()?;
        let enters_kernel = self.read((registers.pc(), SYSCALL.len() as u64)).is_ok_and(|code| code == SYSCALL);
        if !enters_kernel && !registers.is_waiting() {
            self.run.step_thread(tid)?;
            return self.stop(tid, libc::SIGTRAP, "").map(Some);
        }
        // The call may need redirecting, wait for another thread or end the program, so the whole run goes on.
        let next = registers.pc() + if registers.is_waiting() { 0 } else { SYSCALL.len() as u64 };
        if self.breakpoints.contains_key(&next) {
            return Ok(None);
        }
        self.set_breakpoint(next, true)?;
        let Resumed::Stopped(reply) = self.go_on()? else { return Ok(None) };
        self.set_breakpoint(next, false)?;
        let has_stepped = self.current == tid && tid.registers()?.pc() == next;
        Ok(Some(Resumed::Stopped(if has_stepped { reply.replace("swbreak:;", "") } else { reply })))
    }

    fn go_on(&mut self) -> Result<Resumed> {
        loop {
            let stop = self.run.advance()?;
            let is_ours = |tid| self.threads().any(|other| other == tid);
            match stop {
                Stop::Ended(ending) => return Ok(Resumed::Ended(ending)),
                Stop::Breakpoint(tid) if is_ours(tid) => return self.stop(tid, libc::SIGTRAP, "swbreak:;"),
                Stop::Breakpoint(child) => self.run.breakpoints.lift(self.run.tasks.process_of(child), child)?,
                Stop::Watchpoint(tid) | Stop::FatalSignal(tid) if is_ours(tid) => {
                    return self.stop(tid, libc::SIGTRAP, "");
                }
                _ => {
                    let first = self.threads().min_by_key(|tid| *tid != self.current);
                    if let Some(tid) = first.filter(|_| self.wire.wants_stop().unwrap_or(true)) {
                        return self.stop(tid, libc::SIGINT, "");
                    }
                }
            }
        }
    }

    /// A signal that the thread was about to get is reported instead, and GDB decides whether it does.
    fn stop(&mut self, tid: Tid, signal: i32, reason: &str) -> Result<Resumed> {
        let pending = self.run.tasks.pending_signal(tid);
        if pending.is_some() {
            self.run.tasks.set_pending_signal(tid, None);
        }
        Ok(match self.run.halt()? {
            Some(ending) => Resumed::Ended(ending),
            None => Resumed::Stopped(self.stop_packet(tid, pending.unwrap_or(signal), reason)),
        })
    }
}
