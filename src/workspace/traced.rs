//! Private files for a process that we trace: its calls get other paths.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs::File,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus},
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::errno::Errno;

use super::{
    Workspace,
    decision::{Decision, Moved},
    file_status,
    handling::traps,
    messages,
};
use crate::{
    sys::interrupt,
    syscalls::{Call, Name},
    tracer::{
        Control, EXEMPT, Event, Filter, Program, Registers, Rewrite, SyscallRegisters, Tid, repeat_rewritten,
        unless_gone,
    },
};

const TICK: Duration = Duration::from_millis(50);

impl Workspace {
    /// The filter for this workspace's processes, from one that has the usual [`traps`].
    pub fn complete<'a>(&self, filter: &'a Filter) -> Result<Cow<'a, Filter>> {
        let of_messages = messages::TRAPS.into_iter().filter(|_| self.view.traps_messages);
        let of_sizes = file_status::TRAPS.into_iter().filter(|_| !self.view.block_sizes.is_empty());
        let more = Vec::from_iter(of_messages.chain(of_sizes));
        Ok(if more.is_empty() { Cow::Borrowed(filter) } else { Cow::Owned(messages::add_traps(filter, more)?) })
    }

    /// Points a trapped call at the run's own files.
    pub fn redirect_call(&mut self, tid: Tid, mut registers: Registers) -> Result<Option<Rewrite>> {
        let call = Call::new(registers.syscall(), registers.arguments());
        match file_status::answer(&self.view, tid, &call).map_or_else(|| self.decide(tid, call, false), Ok)? {
            Decision::Allow => Ok(None),
            Decision::Answer(result) => {
                registers.answer(result);
                Ok(tid.set_registers(registers).map(|()| None)?)
            }
            Decision::Move(moved) => Ok(Some(moved.rewrite(tid, registers)?)),
        }
    }

    /// Runs a command to its end, or gives `None` at the limit. This thread must have no other children.
    pub(super) fn run_traced(mut self, command: Command, log: &File, limit: Duration) -> Result<Option<ExitStatus>> {
        let mut environment: BTreeMap<_, _> = env::vars_os().collect();
        environment.extend(command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))));
        // LeakSanitizer fails any program that has a tracer.
        environment.entry("LSAN_OPTIONS".into()).or_default().push(":detect_leaks=0");
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let mut tracer = Program {
            path: command.get_program().as_ref(),
            arguments: &words.map(OsString::from).collect::<Vec<_>>(),
            environment: &Vec::from_iter(environment),
            directory: command.get_current_dir().unwrap_or(".".as_ref()),
            streams: [&File::open("/dev/null")?, log, log],
            filter: &*self.complete(&Filter::new(traps())?)?,
            file_size_limit: None,
            fixed_addresses: false,
        }
        .spawn()?;
        unless_gone(tracer.root().resume(Control::Continue, 0))?;
        let start = Instant::now();
        let mut rewrites = BTreeMap::new();
        while start.elapsed() < limit {
            interrupt::check()?;
            if self.is_restart_due() {
                break;
            }
            let Some((tid, event)) = tracer.wait(TICK)? else { continue };
            let mut follow = || -> Result<()> {
                match (event, rewrites.remove(&tid)) {
                    (Event::Trapped, _) => {
                        if let Some(rewrite) = self.redirect_call(tid, tid.registers()?)? {
                            rewrites.insert(tid, rewrite);
                            return Ok(tid.resume(Control::ToSyscall, 0)?);
                        }
                    }
                    (Event::Syscall, Some(rewrite)) => rewrite.undo(tid)?,
                    _ => {}
                }
                Ok(event.pass_on(tid)?)
            };
            match event {
                Event::Exited(code) if tid == tracer.root() => {
                    return self.check().map(|()| Some(ExitStatus::from_raw(code << 8)));
                }
                Event::Killed(signal) if tid == tracer.root() => {
                    return self.check().map(|()| Some(ExitStatus::from_raw(signal)));
                }
                _ => follow().or_else(|e| if e.downcast_ref() == Some(&Errno::ESRCH) { Ok(()) } else { Err(e) })?,
            }
        }
        self.check().map(|()| None)
    }
}

impl Moved {
    fn rewrite(&self, tid: Tid, registers: Registers) -> nix::Result<Rewrite> {
        let (names, texts): (Vec<_>, Vec<_>) = self.names().unzip();
        let how: Vec<_> = self.how.iter().flat_map(|(_, words)| words.map(u64::to_ne_bytes)).flatten().collect();
        Rewrite::make(tid, registers, &[&how[..], &texts.concat()].concat(), |arguments, mut stack| {
            *arguments = self.call.arguments;
            if let Some((at, _)) = self.how {
                [arguments[at], arguments[at + 1]] = [stack, how.len() as u64];
                stack += how.len() as u64;
            }
            for (name, text) in names.iter().zip(&texts) {
                arguments[name.argument()] = stack;
                if let Name::Socket(address) = name {
                    arguments[address + 1] = arguments[address + 1] >> 32 << 32 | text.len() as u64;
                }
                stack += text.len() as u64;
            }
        })
    }

    /// For a thread that waits for a listener: traces it for this one call. `reply` gets the result that sets it going.
    /// It fails with `EPERM`, and without a reply, if the thread has a tracer already.
    pub(super) fn make_in_caller(mut self, tid: Tid, reply: impl FnOnce(i64)) -> nix::Result<()> {
        self.call.arguments[5] = u64::from(EXEMPT) << 32 | u64::from(self.call.arguments[5] as u32);
        repeat_rewritten(tid, reply, |registers| self.rewrite(tid, registers))
    }
}
