//! What it takes to follow machine code from one instruction to the next, and to change it.

use crate::arch::Flow;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decoded {
    pub address: u64,
    pub length: usize,
    pub flow: Flow,
    pub class: Class,
}

/// What a [`Flow`] does not tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Plain,
    NoOperation,
    IndirectCall,
    IndirectJump,
    /// A system call, or a trap.
    EntersKernel,
    /// A step runs only one round of it.
    Repeated,
    /// It begins an atomic sequence, which a stop would fail. GDB takes all of that for one step.
    LoadExclusive,
    /// Thumb's `it`, which makes so many instructions conditional. GDB moves a breakpoint on one of them back to it.
    IfThen(u8),
}

impl Decoded {
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.length as u64)
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow, Flow::Call(_)) || self.class == Class::IndirectCall
    }

    /// Of a direct jump or call.
    pub fn target(&self) -> Option<u64> {
        if let Flow::Call(target) | Flow::Jump(target) | Flow::Branch(target) = self.flow { Some(target) } else { None }
    }

    /// If not, the program must run to a breakpoint behind it.
    pub fn is_one_step(&self) -> bool {
        !matches!(self.class, Class::EntersKernel | Class::Repeated)
    }
}

pub trait Encoding: Sync {
    /// In bytes. Each instruction begins at a multiple of it.
    fn shortest(&self) -> usize;

    fn longest(&self) -> usize;

    /// Then a thread has a `ThumbStatus`, and its file may also hold code in another encoding.
    fn is_thumb(&self) -> bool {
        false
    }

    /// The instruction that this code at `address` begins with.
    fn decode(&self, code: &[u8], address: u64) -> Option<Decoded>;

    /// Its mnemonic and its disassembly. `None` leaves them to GDB.
    fn spell(&self, _code: &[u8], _address: u64) -> Option<(String, String)> {
        None
    }

    /// All that [`Self::spell`] gives.
    fn mnemonics(&self) -> Option<Vec<String>> {
        None
    }

    /// One that is as long as this instruction.
    fn no_operation(&self, instruction: &[u8]) -> Option<Vec<u8>>;

    /// This conditional jump with the opposite condition, if there is one.
    fn inverted(&self, instruction: &[u8]) -> Option<Vec<u8>>;

    /// A jump to itself.
    fn endless_loop(&self) -> &'static [u8];
}

impl dyn Encoding {
    /// Those of this code at `address`, up to any bytes that are no instruction.
    pub fn instructions<'a>(&'a self, code: &'a [u8], address: u64) -> impl Iterator<Item = Decoded> + 'a {
        let decode = move |at: u64| self.decode(code.get(at.checked_sub(address)? as usize..)?, at);
        std::iter::successors(decode(address), move |last| decode(last.end()))
    }
}
