//! Shows a run to an interactive GDB.
//!
//! The run cannot be handed over: the calls that its filter traps would fail under another tracer, and its files would
//! no longer be private. So we stay its tracer, and serve GDB's remote protocol.

mod opening;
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

use self::{
    opening::Opening,
    wire::{PATIENCE, Wire, is_readable},
};
use crate::{
    arch::target::{self, RemoteRegisters},
    dwarf::AddressSpace,
    engine::native::{inspect::Target, process::Run},
    fault::Fault,
    outcome::Ending,
    sys::{interrupt, orphan},
    tracer::Tid,
    workspace::Relocation,
};

pub struct Debugger {
    wire: Wire,
    /// The thread that GDB starts in.
    tid: Tid,
    registers: &'static dyn RemoteRegisters,
    gdb: JoinHandle<Result<()>>,
}

impl Debugger {
    /// Starts GDB on our terminal, and has it show the fault. The first of the process's `threads` is the fault's own.
    pub fn start(mut gdb: Command, scratch: &Path, threads: &[Tid], fault: &Fault, place: &Target) -> Result<Self> {
        let registers = target::host().remote.context("--gdb is not available on this processor; replay without it")?;
        let Opening { tid, script, commands } = Opening::new(threads, fault, place, registers)?;
        let socket = scratch.join("gdb");
        let listener =
            UnixListener::bind(&socket).context("cannot make a socket for GDB; set TMPDIR to a short path")?;
        gdb.args(["-q", "-iex", "set sysroot /"]).arg(fs::read_link(tid.proc("exe"))?);
        for command in find_moved_files(tid)? {
            gdb.args(["-iex", &command]);
        }
        let opening = scratch.join("opening.gdb");
        fs::write(&opening, script).with_context(|| format!("cannot write {}", opening.display()))?;
        gdb.args(["-ex", &format!("target remote {}", socket.display()), "-x"]).arg(opening);
        for command in commands {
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
        Ok(Self { wire: Wire::new(listener.accept()?.0), tid, registers, gdb })
    }

    /// Gives the run's ending, or `None` if the user ended it.
    pub fn serve(&mut self, run: &mut Run) -> Result<Option<Ending>> {
        server::serve(run, self.tid, self.registers, &mut self.wire)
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
