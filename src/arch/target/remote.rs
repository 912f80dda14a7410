//! A traced thread's registers, as GDB's remote protocol carries them.

use anyhow::Result;
use nix::unistd::Pid;

pub trait RemoteRegisters: Sync {
    /// `target.xml`
    fn description(&self, thread: Pid) -> Result<String>;

    /// One after another, as the description lists them.
    fn read_all(&self, thread: Pid) -> Result<Vec<u8>>;

    /// `number` counts in the description.
    fn write(&self, thread: Pid, number: usize, value: &[u8]) -> Result<()>;

    /// What GDB calls a register that a record names.
    fn name_in_gdb(&self, register: &str) -> String;
}
