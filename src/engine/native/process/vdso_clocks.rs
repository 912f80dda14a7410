//! Sets a run's clocks forward, to find out whether the program minds.
//!
//! A leader waits for its copies, so its later copies see minutes pass in a run of a second. A program with a time limit
//! of its own would fail in them with no fault to blame.

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol};

use super::tasks::Tasks;
use crate::tracer::{Memory, Tid, vdso};

const CLOCKS: [(&str, i64); 3] = [
    ("__vdso_clock_gettime", libc::SYS_clock_gettime),
    ("__vdso_gettimeofday", libc::SYS_gettimeofday),
    ("__vdso_time", libc::SYS_time),
];

/// Replaces the vDSO's clock functions by system calls whose answers are this many seconds ahead.
pub fn set_clocks_ahead(tasks: &mut Tasks, seconds: u32) -> Result<()> {
    let (tid, _) = tasks.living().next().context("the program has ended")?;
    let ahead = seconds.to_le_bytes();
    // add qword [rsi], ahead
    let after_clock_gettime = [&[0x48, 0x81, 0x06][..], &ahead].concat();
    // add qword [rdi], ahead
    let after_gettimeofday = [&[0x48, 0x81, 0x07][..], &ahead].concat();
    // add rax, ahead; test rdi, rdi; jz out; mov [rdi], rax; out:
    let after_time = [&[0x48, 0x05][..], &ahead, &[0x48, 0x85, 0xff, 0x74, 0x03, 0x48, 0x89, 0x07]].concat();
    replace_clocks(tid, [&after_clock_gettime, &after_gettimeofday, &after_time])?;
    tasks.note_changed_vdso();
    Ok(())
}

/// Replaces the vDSO's clock functions by system calls, which a filter can trap.
pub fn send_clocks_to_kernel(tid: Tid) -> Result<()> {
    // A program without a vDSO makes those calls anyway.
    if vdso(tid).is_ok() { replace_clocks(tid, [&[]; 3]) } else { Ok(()) }
}

/// `after` is the code that follows each of the [`CLOCKS`]' calls.
fn replace_clocks(tid: Tid, after: [&[u8]; 3]) -> Result<()> {
    let (base, image) = vdso(tid)?;
    let memory = Memory::open(tid)?;
    for symbol in object::File::parse(&*image)?.dynamic_symbols() {
        if let Some(index) = CLOCKS.iter().position(|(name, _)| symbol.name() == Ok(name)) {
            // mov eax, call; syscall; …; ret
            let code = [&[0xb8][..], &(CLOCKS[index].1 as u32).to_le_bytes(), &[0x0f, 0x05], after[index], &[0xc3]];
            memory.write(base + symbol.address(), &code.concat())?;
        }
    }
    Ok(())
}
