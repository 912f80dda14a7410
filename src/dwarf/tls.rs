//! Where a module's thread-local variables are, under the x86-64 ABI and glibc.

use std::ops::Range;

use object::{
    Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, elf, read::elf::ProgramHeader,
};

use super::{Module, Thread, read_word, space::Image, unit::Unit};

/// The size of an entry in glibc's table of a thread's blocks.
const DTV_ENTRY: u64 = 16;

pub enum Tls {
    /// An executable's block ends at the thread pointer.
    Below(u64),
    /// The loader has stored the library's number at this address.
    Numbered(u64),
    /// The loader has stored at `slot` how far from the thread pointer the variable at `offset` is.
    Placed { slot: u64, offset: u64 },
}

/// The addresses of the initial values, and their alignment.
fn segment(module: &Module) -> Option<(Range<u64>, u64)> {
    let object::File::Elf64(file) = &module.elf else { return None };
    let endian = file.endian();
    let header = file.elf_program_headers().iter().find(|header| header.p_type(endian) == elf::PT_TLS)?;
    let start = header.p_vaddr(endian);
    Some((start..start.checked_add(header.p_memsz(endian))?, header.p_align(endian).max(1)))
}

fn of_executable(module: &Module) -> Option<Tls> {
    let (addresses, alignment) = segment(module)?;
    Some(Tls::Below(addresses.end.checked_next_multiple_of(alignment)? - addresses.start))
}

/// Reads what the library's own code reads, which needs no knowledge of the loader's private structures.
fn of_library(module: &Module) -> Option<Tls> {
    module.elf.dynamic_relocations()?.find_map(|(slot, relocation)| {
        let symbol_offset = match relocation.target() {
            RelocationTarget::Symbol(index) => {
                let symbol = module.elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
                (!symbol.is_undefined()).then(|| symbol.address())?
            }
            _ => 0,
        };
        match relocation.flags() {
            RelocationFlags::Elf { r_type: elf::R_X86_64_DTPMOD64 } => Some(Tls::Numbered(slot)),
            RelocationFlags::Elf { r_type: elf::R_X86_64_TPOFF64 } => {
                Some(Tls::Placed { slot, offset: symbol_offset.wrapping_add_signed(relocation.addend()) })
            }
            _ => None,
        }
    })
}

impl Image {
    /// `None` until the thread has one: a library opened at run time gets its block on first use.
    pub(super) fn thread_local(&self, thread: &dyn Thread, unit: &Unit, offset: u64) -> Option<u64> {
        let (addresses, _) = segment(self.module)?;
        // In a split unit, GCC gives the address of the initial value instead of the offset.
        let is_address = unit.raw.dwo_id.is_some() && addresses.contains(&offset);
        let offset = match (offset < addresses.end - addresses.start, is_address) {
            (true, false) => offset,
            (false, true) => offset - addresses.start,
            _ => return None,
        };
        self.tls_block(thread)?.checked_add(offset)
    }

    fn tls_block(&self, thread: &dyn Thread) -> Option<u64> {
        let find = if self.is_executable { of_executable } else { of_library };
        let pointer = thread.thread_pointer().filter(|&pointer| pointer != 0)?;
        let stored = |slot: u64| read_word(thread, slot.wrapping_add(self.bias)).filter(|&stored| stored != 0);
        match *self.module.tls.get_or_init(|| find(self.module)).as_ref()? {
            Tls::Below(size) => pointer.checked_sub(size),
            Tls::Placed { slot, offset } => Some(pointer.wrapping_add(stored(slot)?).wrapping_sub(offset)),
            Tls::Numbered(slot) => {
                let table = read_word(thread, pointer.checked_add(8)?)?;
                let length = read_word(thread, table.checked_sub(DTV_ENTRY)?)?;
                let number = stored(slot).filter(|&number| number <= length)?;
                let block = read_word(thread, table.checked_add(number.checked_mul(DTV_ENTRY)?)?)?;
                (block != 0 && block != u64::MAX).then_some(block)
            }
        }
    }
}
