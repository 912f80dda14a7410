//! Shows a run to an interactive GDB.
//!
//! The run cannot be handed over: the calls that its filter traps would fail under another tracer, and its files would
//! no longer be private. So we stay its tracer, and serve GDB's remote protocol.

mod server;
mod wire;

use std::{
    collections::BTreeSet,
    fs,
    os::unix::net::UnixListener,
    path::Path,
    process::Command,
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{SigSet, Signal};

use self::wire::{PATIENCE, Wire, is_readable};
use crate::{
    arch::target::{self, RemoteRegisters},
    dwarf::AddressSpace,
    engine::native::{inspect, process::Run},
    fault::Fault,
    outcome::Ending,
    sys::{interrupt, orphan},
    tracer::Tid,
    workspace::Relocation,
};

/// How far out a recursive function's frames are searched for the corrupted one.
const SEARCHED_FRAMES: usize = 200;

pub struct Debugger {
    wire: Wire,
    registers: &'static dyn RemoteRegisters,
    gdb: JoinHandle<Result<()>>,
}

impl Debugger {
    /// Starts GDB on our terminal, and has it show the fault.
    pub fn start(mut gdb: Command, scratch: &Path, tid: Tid, fault: &Fault) -> Result<Self> {
        let registers = target::host().remote.context("--gdb is not available on this processor; replay without it")?;
        let socket = scratch.join("gdb");
        let listener =
            UnixListener::bind(&socket).context("cannot make a socket for GDB; set TMPDIR to a short path")?;
        gdb.args(["-q", "-iex", "set sysroot /"]).arg(fs::read_link(tid.proc("exe"))?);
        for command in find_moved_files(tid)? {
            gdb.args(["-iex", &command]);
        }
        let depth = fault.backtrace.len().max(inspect::return_addresses(tid, SEARCHED_FRAMES)?.len() + 1);
        for command in [format!("target remote {}", socket.display())].into_iter().chain(show(fault, depth, registers))
        {
            gdb.args(["-ex", &command]);
        }
        // Not a `Child`: it shares our process group, and so the terminal. Our own thread's waits are for tracees.
        let gdb = thread::spawn(move || {
            orphan::signal_when_orphaned(&mut gdb, Signal::SIGTERM);
            let mut process = gdb.spawn().context("cannot start GDB")?;
            leave_ctrl_c_to_gdb()?;
            Ok(process.wait().map(drop)?)
        });
        leave_ctrl_c_to_gdb()?;
        while !is_readable(&listener, PATIENCE) {
            interrupt::check()?;
            if gdb.is_finished() {
                join(gdb)?;
                bail!("GDB ended before it had connected; --gdb needs GDB 8.3 or later");
            }
        }
        Ok(Self { wire: Wire::new(listener.accept()?.0), registers, gdb })
    }

    /// Gives the run's ending, or `None` if the user ended it.
    pub fn serve(&mut self, run: &mut Run, tid: Tid) -> Result<Option<Ending>> {
        server::serve(run, tid, self.registers, &mut self.wire)
    }

    /// Tells GDB of the ending, and waits for the user to leave it.
    pub fn close(mut self, ending: Option<&Ending>) -> Result<()> {
        if let Some(ending) = ending {
            self.wire.send(server::exit_packet(ending))?;
        }
        while self.wire.receive()?.is_some() {
            self.wire.send("")?;
        }
        while !self.gdb.is_finished() {
            interrupt::check()?;
            thread::sleep(std::time::Duration::from_millis(PATIENCE.into()));
        }
        join(self.gdb)
    }
}

/// The commands that lead GDB to a moved study's libraries and sources, whose old paths the program tells it.
fn find_moved_files(tid: Tid) -> Result<Vec<String>> {
    let moved = Relocation::current();
    let modules = AddressSpace::of_process(tid.0, false)?.modules();
    let libraries =
        Vec::from_iter(modules.iter().filter(|it| !it.is_executable && it.path.is_absolute()).map(|it| &it.path));
    let folders: BTreeSet<_> = libraries.iter().filter_map(|path| path.parent()?.to_str()).collect();
    let mut commands = vec![];
    if libraries.iter().any(|path| moved.seen(path) != **path) {
        commands.push(format!("set solib-search-path {}", Vec::from_iter(folders).join(":")));
        // It would prefer whatever is in the old place now.
        commands.push("set sysroot /dev/null/none".to_owned());
    }
    let mut folders = Vec::from_iter(moved.pairs().filter(|(seen, real)| real.is_dir() && !seen.exists()));
    // The first rule that matches is used.
    folders.sort();
    for (seen, real) in folders {
        let [seen, real] = [seen, real].map(|path| shell_words::quote(&path.to_string_lossy()).into_owned());
        commands.insert(0, format!("set substitute-path {seen} {real}"));
    }
    // A line break would begin another command.
    commands.retain(|command| !command.contains('\n'));
    Ok(commands)
}

fn join(gdb: JoinHandle<Result<()>>) -> Result<()> {
    gdb.join().ok().context("lost track of GDB")?
}

fn leave_ctrl_c_to_gdb() -> nix::Result<()> {
    SigSet::from(Signal::SIGINT).thread_block()
}

/// The commands that select the fault's frame and print its value.
fn show(fault: &Fault, depth: usize, registers: &dyn RemoteRegisters) -> Vec<String> {
    // Whatever a record holds, it must not become a command or a call.
    let plain = |text: &Option<String>| {
        let is_call = |text: &str| text.match_indices('(').any(|(at, _)| !text[..at].chars().all(|c| "(*".contains(c)));
        text.clone()
            .filter(|text| text.chars().all(|c| c.is_alphanumeric() || "_.:[]*()->".contains(c)) && !is_call(text))
    };
    let function = plain(&fault.function);
    let address = plain(&fault.address);
    let mut commands = vec![];
    let Some(expression) = plain(&fault.expression) else {
        let register = plain(&fault.register).map(|name| format!("info registers {}", registers.name_in_gdb(&name)));
        let bytes = address.map(|address| format!("x/{}xb {address}", fault.before.len() / 2));
        return register.or(bytes).into_iter().collect();
    };
    if let Some(function) = function {
        let calls = fault.backtrace.iter().enumerate().filter(|(_, line)| line.contains(&format!(" in {function} (")));
        match (&calls.collect::<Vec<_>>()[..], address) {
            // Of several calls of the function, the one in which the expression has the fault's address.
            ([(innermost, _), _, ..], Some(address)) => {
                let test = |level| format!("set $level = (long) &({expression}) == {address} ? {level} : $level");
                commands.push(format!("set $level = {innermost}"));
                commands
                    .extend((0..depth).rev().map(|level| format!("frame apply level {level} -s -q {}", test(level))));
                commands.push("frame $level".to_owned());
            }
            _ => commands.push(format!("frame function {function}")),
        }
    }
    commands.extend([format!("echo {expression}:\\n"), format!("print {expression}")]);
    commands
}
