//! Reads one stopped thread.

use std::{cell::OnceCell, rc::Rc};

use anyhow::Result;

use super::pages::Pages;
use crate::{
    arch::{Register, Registers, VectorRegisters},
    dwarf,
    tracer::Tid,
};

/// Its registers and memory, each read once.
pub struct ThreadState {
    tid: Tid,
    pub registers: Registers,
    pub pages: Rc<Pages>,
    vectors: OnceCell<Option<VectorRegisters>>,
}

impl ThreadState {
    pub fn new(tid: Tid, pages: Rc<Pages>) -> Result<Self> {
        Ok(Self { tid, registers: tid.registers()?, pages, vectors: OnceCell::new() })
    }

    /// At its full width.
    pub fn bytes_of(&self, register: Register) -> Option<Vec<u8>> {
        if let Some(value) = self.registers.get(register) {
            return Some(value.to_le_bytes().to_vec());
        }
        self.vectors.get_or_init(|| self.tid.vector_registers().ok()).as_ref()?.get(register)
    }
}

impl dwarf::Thread for ThreadState {
    fn read_memory(&self, address: u64, into: &mut [u8]) -> bool {
        self.pages.read(address, into)
    }

    fn register(&self, number: u16) -> Option<Vec<u8>> {
        self.bytes_of(Register::from_dwarf(number)?)
    }

    fn thread_pointer(&self) -> Option<u64> {
        Some(self.registers.thread_pointer())
    }
}
