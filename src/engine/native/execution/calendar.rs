//! Sets a run's clocks forward, to find out whether the program minds.
//!
//! A leader waits for its copies, so its later copies see minutes pass in a run of a second. A program with a time limit
//! of its own would fail in them with no fault to blame.

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol};

use super::Execution;
use crate::tracer::{Memory, vdso};

impl Execution {
    /// Replaces the vDSO's clock functions by system calls whose answers are this many seconds ahead.
    pub fn set_clocks_ahead(&mut self, seconds: u32) -> Result<()> {
        let (tid, _) = self.threads().next().context("the program has ended")?;
        let (base, image) = vdso(tid)?;
        let (memory, ahead) = (Memory::open(tid)?, seconds.to_le_bytes());
        let call = |number: i64| [&[0xb8], &(number as u32).to_le_bytes()[..], &[0x0f, 0x05]].concat();
        for symbol in object::File::parse(&*image)?.dynamic_symbols() {
            let code = match symbol.name()? {
                // add qword [rsi], ahead; ret
                "__vdso_clock_gettime" => {
                    [&call(libc::SYS_clock_gettime)[..], &[0x48, 0x81, 0x06], &ahead, &[0xc3]].concat()
                }
                // add qword [rdi], ahead; ret
                "__vdso_gettimeofday" => {
                    [&call(libc::SYS_gettimeofday)[..], &[0x48, 0x81, 0x07], &ahead, &[0xc3]].concat()
                }
                // add rax, ahead; test rdi, rdi; jz out; mov [rdi], rax; out: ret
                "__vdso_time" => {
                    let store = [0x48, 0x85, 0xff, 0x74, 0x03, 0x48, 0x89, 0x07, 0xc3];
                    [&call(libc::SYS_time)[..], &[0x48, 0x05], &ahead, &store].concat()
                }
                _ => continue,
            };
            memory.write(base + symbol.address(), &code)?;
        }
        // It may have been among the replaced bytes.
        self.images.values_mut().for_each(|image| image.syscall_instruction = None);
        Ok(())
    }
}
