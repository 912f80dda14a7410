//! Watchpoints, in DR0 to DR7.

use std::mem::offset_of;

use nix::{Result, sys::ptrace, unistd::Pid};

use crate::arch::Watchpoint;

const DEBUG_STATUS: usize = 6;
const DEBUG_CONTROL: usize = 7;

fn debug_register(index: usize) -> ptrace::AddressType {
    (offset_of!(libc::user, u_debugreg) + 8 * index) as ptrace::AddressType
}

pub fn set_watchpoints(thread: Pid, slots: &[Option<Watchpoint>]) -> Result<()> {
    let mut control = 0;
    ptrace::write_user(thread, debug_register(DEBUG_CONTROL), 0)?;
    for (index, watchpoint) in slots.iter().enumerate().take(Watchpoint::SLOTS) {
        let Some(Watchpoint { address, length }) = *watchpoint else { continue };
        let enabled = 1;
        let reads_and_writes = |size: i64| 0b11 | size << 2;
        let condition =
            length.checked_ilog2().map_or(0, |log| reads_and_writes([0b00, 0b01, 0b11, 0b10][log as usize]));
        ptrace::write_user(thread, debug_register(index), address as i64)?;
        control |= enabled << (2 * index) | condition << (16 + 4 * index);
    }
    ptrace::write_user(thread, debug_register(DEBUG_CONTROL), control)
}

pub fn watch_writes(thread: Pid, slot: usize, address: Option<u64>) -> Result<()> {
    let (enabled, writes_of_a_byte) = (1, 0b0001);
    let bits = |enabled: i64, condition: i64| enabled << (2 * slot) | condition << (16 + 4 * slot);
    let others = ptrace::read_user(thread, debug_register(DEBUG_CONTROL))? & !bits(0b11, 0b1111);
    let Some(address) = address else { return ptrace::write_user(thread, debug_register(DEBUG_CONTROL), others) };
    ptrace::write_user(thread, debug_register(slot), address as i64)?;
    ptrace::write_user(thread, debug_register(DEBUG_CONTROL), others | bits(enabled, writes_of_a_byte))
}

pub fn watch_execution(thread: Pid, address: Option<u64>) -> Result<()> {
    // Linux sets it at each stop, so that the instruction can run.
    const RESUME_FLAG: u64 = 1 << 16;
    let Some(address) = address else {
        let registers = ptrace::getregs(thread)?;
        ptrace::setregs(thread, libc::user_regs_struct { eflags: registers.eflags & !RESUME_FLAG, ..registers })?;
        return set_watchpoints(thread, &[]);
    };
    ptrace::write_user(thread, debug_register(0), address as i64)?;
    ptrace::write_user(thread, debug_register(DEBUG_CONTROL), 1)
}

pub fn watchpoint_hits(thread: Pid) -> Result<u8> {
    Ok(ptrace::read_user(thread, debug_register(DEBUG_STATUS))? as u8 & 0b1111)
}

pub fn take_watchpoint_hits(thread: Pid) -> Result<u8> {
    let hits = watchpoint_hits(thread)?;
    ptrace::write_user(thread, debug_register(DEBUG_STATUS), 0)?;
    Ok(hits)
}
