//! An ELF file. It is never run: a made-up thread stops in each of its functions.
#![no_main]

use std::path::Path;

use carolfi::dwarf::{AddressSpace, Shape, Thread, Value};
use object::{Object, ObjectSymbol, SymbolKind};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

const STACK: u64 = 0x7000_0000;
const RIP: u16 = 16;

/// Its memory holds pointers, small numbers and return addresses.
struct MadeUp {
    pc: u64,
}

impl Thread for MadeUp {
    fn read_memory(&self, address: u64, into: &mut [u8]) -> bool {
        for (byte, offset) in into.iter_mut().zip(0..) {
            let at = address.wrapping_add(offset);
            let words = [STACK + at / 8 % 64 * 8, STACK + 1024, 1, self.pc, 3, STACK, 0];
            *byte = words[(at / 8 % 7) as usize].to_le_bytes()[(at % 8) as usize];
        }
        address < 2 * STACK
    }

    fn register(&self, number: u16) -> Option<Vec<u8>> {
        (number <= 32).then(|| if number == RIP { self.pc } else { STACK }.to_le_bytes().into())
    }

    fn thread_pointer(&self) -> Option<u64> {
        Some(STACK)
    }
}

fn explore(thread: &MadeUp, value: &Value, depth: u32) {
    let _ = (value.type_name(), value.elements_memory(thread), value.read(thread), value.stores(thread, &[0; 64]));
    value.memory(thread).and_then(|memory| value.child_at(thread, memory.end.wrapping_sub(1)));
    let last = match value.shape(thread) {
        Shape::Array { length: count } | Shape::Record { fields: count } => count.checked_sub(1),
        _ => None,
    };
    for index in [0].into_iter().chain(last.filter(|&last| last > 0)).filter(|_| depth > 0) {
        value.child(thread, index).inspect(|(_, child)| explore(thread, child, depth - 1));
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(elf) = object::File::parse(data) else { return };
    let Ok(space) = AddressSpace::of_file(data.to_vec().leak(), Path::new("/nowhere/zoo")) else { return };
    let program = &space.modules()[0];
    let module = program.module;
    let _ = (module.names(), module.has_debug_info(), module.breakpoints("inspect"), module.breakpoints("zoo.c:42"));
    let mut functions: Vec<_> = elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text).collect();
    functions.sort_by_key(|symbol| !symbol.size());
    let thread = MadeUp { pc: 0 };
    for value in space.globals(&thread, program).iter().flat_map(|variable| &variable.value) {
        explore(&thread, value, 3);
    }
    for function in functions.iter().take(4) {
        let thread = MadeUp { pc: function.address().wrapping_add(function.size() / 3 * 2) };
        let _ = (space.function_range(thread.pc), module.declarations(thread.pc));
        for frame in space.frames(&thread, 2) {
            frame.position();
            for value in frame.variables(&thread).iter().flat_map(|variable| &variable.value) {
                explore(&thread, value, 3);
            }
        }
    }
});

// A change of length would move the section headers, and leave nothing to read.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, _room: usize, seed: u32| {
    let start = SmallRng::seed_from_u64(seed.into()).random_range(0..=size);
    let length = (size - start).min(16);
    if length > 0 {
        libfuzzer_sys::fuzzer_mutate(&mut data[start..start + length], length, length);
    }
    size
});
