//! Looks through a run's events for an [`UnseenWriter`].

use anyhow::Result;
use libc::{MAP_SHARED, SYS_mmap, SYS_mremap, SYS_rseq, SYS_shmat};
use nix::unistd::Pid;
use procfs::process::MMPermissions;

use super::{kernel_state, run::Run, unseen_writers::UnseenWriter};
use crate::{
    syscalls::Call,
    tracer::{Event, SyscallRegisters, Tid},
};

impl Run {
    /// Before any other part of the run changes the call.
    pub(super) fn look_for_unseen_writer(&mut self, tid: Tid, event: Event) -> Result<()> {
        let are_sought = self.unseen_writers.are_sought;
        if !are_sought && self.stuck_bits.is_empty() {
            return Ok(());
        }
        let process = self.tasks.process_of(tid);
        let writer = match event {
            Event::Spawned { kind, flags, .. } => UnseenWriter::of_spawn(kind, flags),
            Event::Trapped | Event::Syscall => {
                let registers = tid.registers()?;
                let call = Call::new(registers.syscall(), registers.arguments());
                if registers.is_at_entry() { UnseenWriter::of_call(tid, &call) } else { self.left_by(tid, &call) }
            }
            _ => None,
        };
        let Some(writer) = writer else { return Ok(()) };
        let is_exposed = if are_sought { self.takes_faults(process) } else { self.stuck_bits.of(process).count() > 0 };
        if is_exposed || writer == UnseenWriter::OtherProcess {
            self.note_unseen_writer(process, writer);
        }
        Ok(())
    }

    /// At the exit from a call, which may have put something else at the address of a stuck bit.
    fn left_by(&self, tid: Tid, call: &Call) -> Option<UnseenWriter> {
        let process = self.tasks.process_of(tid);
        let has_bit = |start, end| self.stuck_bits.of(process).any(|bit| (start..end).contains(&bit.address));
        let maps_shared = call.number == SYS_mmap && call.arguments[3] & MAP_SHARED as u64 != 0;
        if maps_shared || [SYS_mremap, SYS_shmat].contains(&call.number) {
            let mut mappings = kernel_state::mappings(self, process).ok()?.into_iter();
            let is_shared =
                mappings.any(|it| it.perms.contains(MMPermissions::SHARED) && has_bit(it.address.0, it.address.1));
            return is_shared.then_some(UnseenWriter::SharedMapping);
        }
        let area = if call.number == SYS_rseq { tid.rseq_area() } else { None };
        area.filter(|area| has_bit(area.start, area.end)).map(|_| UnseenWriter::RseqArea)
    }

    pub(super) fn note_unseen_writer(&mut self, process: Pid, writer: UnseenWriter) {
        let program = self.tasks.program(process).unwrap_or("the program").to_owned();
        self.unseen_writers.first.get_or_insert((program, writer));
    }
}
