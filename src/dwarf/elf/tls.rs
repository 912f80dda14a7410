//! Where a module's thread-local variables are, under glibc.

use std::{ops::Range, sync::OnceLock};

use object::{
    Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, elf, read::elf::ProgramHeader,
};

use super::file::File;
use crate::arch::target::{Thread, ThreadLocals, read_word};

/// The size of an entry in glibc's table of a thread's blocks.
const DTV_ENTRY: u64 = 16;

#[derive(Default)]
pub struct Tls(OnceLock<Option<Block>>);

enum Block {
    /// An executable's is always this far from the thread pointer.
    Fixed(i64),
    /// The loader has stored the library's number at this address.
    Numbered(u64),
    /// The loader has stored at `slot` how far from the thread pointer the variable at `offset` is.
    Placed { slot: u64, offset: u64 },
}

/// The addresses of the initial values, and their alignment.
fn segment(file: &File) -> Option<(Range<u64>, u64)> {
    let object::File::Elf64(file) = file.elf else { return None };
    let endian = file.endian();
    let header = file.elf_program_headers().iter().find(|header| header.p_type(endian) == elf::PT_TLS)?;
    let start = header.p_vaddr(endian);
    Some((start..start.checked_add(header.p_memsz(endian))?, header.p_align(endian).max(1)))
}

fn of_executable(file: &File, abi: &ThreadLocals) -> Option<Block> {
    let (addresses, alignment) = segment(file)?;
    (abi.executable_offset)(&addresses, alignment).map(Block::Fixed)
}

/// Reads what the library's own code reads, which needs no knowledge of the loader's private structures.
fn of_library(file: &File, abi: &ThreadLocals) -> Option<Block> {
    file.elf.dynamic_relocations()?.find_map(|(slot, relocation)| {
        let symbol_offset = match relocation.target() {
            RelocationTarget::Symbol(index) => {
                let symbol = file.elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
                (!symbol.is_undefined()).then(|| symbol.address())?
            }
            _ => 0,
        };
        match relocation.flags() {
            RelocationFlags::Elf { r_type } if r_type == abi.module_relocation => Some(Block::Numbered(slot)),
            RelocationFlags::Elf { r_type } if r_type == abi.offset_relocation => {
                Some(Block::Placed { slot, offset: symbol_offset.wrapping_add_signed(relocation.addend()) })
            }
            _ => None,
        }
    })
}

/// A variable's offset in its block. In a split unit, GCC gives the address of the initial value instead.
pub fn offset_in_block(file: &File, stated: u64, is_in_split_unit: bool) -> Option<u64> {
    let (addresses, _) = segment(file)?;
    let is_offset = stated < addresses.end - addresses.start;
    let is_address = is_in_split_unit && addresses.contains(&stated);
    match (is_offset, is_address) {
        (true, false) => Some(stated),
        (false, true) => Some(stated - addresses.start),
        _ => None,
    }
}

impl Tls {
    /// `None` until the thread has one: a library opened at run time gets its block on first use.
    pub fn block(&self, file: &File, is_executable: bool, bias: u64, thread: &dyn Thread) -> Option<u64> {
        let abi = &file.architecture.instructions?.abi().thread_locals;
        let find = if is_executable { of_executable } else { of_library };
        let pointer = thread.thread_pointer().filter(|&pointer| pointer != 0)?;
        let stored = |slot: u64| read_word(thread, slot.wrapping_add(bias)).filter(|&stored| stored != 0);
        match *self.0.get_or_init(|| find(file, abi)).as_ref()? {
            Block::Fixed(offset) => pointer.checked_add_signed(offset),
            Block::Placed { slot, offset } => Some(pointer.wrapping_add(stored(slot)?).wrapping_sub(offset)),
            Block::Numbered(slot) => {
                let table = read_word(thread, pointer.checked_add(abi.table_offset)?)?;
                let length = read_word(thread, table.checked_sub(DTV_ENTRY)?)?;
                let number = stored(slot).filter(|&number| number <= length)?;
                let block = read_word(thread, table.checked_add(number.checked_mul(DTV_ENTRY)?)?)?;
                (block != 0 && block != u64::MAX).then_some(block)
            }
        }
    }
}
