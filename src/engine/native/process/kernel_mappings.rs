//! Gives a new program the room below its loader that another kernel would have left it.
//!
//! The vDSO and its data lie between the loader and the libraries, and their size differs between kernels.

use anyhow::{Context, Result};
use libc::{
    MAP_ANONYMOUS, MAP_FIXED_NOREPLACE, MAP_PRIVATE, MREMAP_FIXED, MREMAP_MAYMOVE, PROT_NONE, SYS_mmap, SYS_mremap,
};
use procfs::process::Process;

use super::{run::Run, stack};
use crate::{
    arch::SYSCALL,
    engine::inherited::kernel_mappings,
    tracer::{Memory, Remote, Tid},
};

/// How far down a vDSO goes that is too large for its place. No program's own mappings get there.
const DISTANCE: u64 = 1 << 42;

impl Run {
    /// For a run whose only thread is stopped at its `exec`. `bytes` is the size on the other kernel.
    pub fn resize_kernel_mappings(&mut self, tid: Tid, bytes: u64) -> Result<()> {
        let mappings = kernel_mappings(&Process::new(tid.0)?);
        let (first, last) = mappings.first().zip(mappings.last()).context("the program has no vDSO")?;
        let (start, mut end) = (last.end.saturating_sub(bytes), first.start);
        if start == end {
            return Ok(());
        }
        self.halt()?;
        if start > end {
            // Our calls are made from the vDSO, which must not move under them.
            let (memory, pc) = (Memory::open(tid)?, tid.registers()?.pc());
            let code = memory.read_some(pc, SYSCALL.len());
            memory.write(pc, SYSCALL)?;
            let remote = Remote::borrow(tid, pc)?;
            for mapping in &mappings {
                let length = mapping.end - mapping.start;
                let flags = (MREMAP_MAYMOVE | MREMAP_FIXED) as u64;
                remote.call(SYS_mremap, &[mapping.start, length, length, flags, mapping.start - DISTANCE])?;
            }
            drop(remote);
            memory.write(pc, &code)?;
            stack::change_vdso_address(tid, |address| address - DISTANCE)?;
            self.tasks.forget_syscall_instruction(tid);
            end = last.end;
        }
        let flags = (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE) as u64;
        if start < end {
            self.tasks.remote(tid)?.call(SYS_mmap, &[start, end - start, PROT_NONE as u64, flags, u64::MAX])?;
        }
        Ok(())
    }
}
