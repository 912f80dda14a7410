//! Which lines of the user's code made a call.

use std::path::Path;

use crate::{
    dwarf::{AddressSpace, Frame, Loaded, Thread},
    tracer::{Memory, Registers, Tid},
};

const FRAMES_SEARCHED: usize = 32;
const FRAMES_SHOWN: usize = 3;
/// Standard libraries that are compiled into programs.
const RUNTIME_FILES: [&str; 3] = ["/rustc/", "library/", "/usr/include/"];
const RUNTIME_FUNCTIONS: [&str; 5] = ["runtime.", "runtime/", "syscall.", "internal/", "os."];

struct Caller {
    registers: Registers,
    memory: Memory,
}

impl Thread for Caller {
    fn read_memory(&self, address: u64, into: &mut [u8]) -> bool {
        self.memory.read(address, into).is_ok()
    }

    fn register(&self, number: u16) -> Option<Vec<u8>> {
        self.registers.by_dwarf_number(number)
    }

    fn thread_pointer(&self) -> Option<u64> {
        None
    }
}

/// Innermost first. `None` if no code of the process has lines to give.
pub fn lines(tid: Tid) -> Option<Vec<String>> {
    let space = AddressSpace::of_process(tid.0, false).ok()?;
    if !space.modules().iter().any(has_users_lines) {
        return None;
    }
    let caller = Caller { registers: tid.registers().ok()?, memory: Memory::open(tid).ok()? };
    let frames = space.frames(&caller, FRAMES_SEARCHED);
    let own = frames.iter().filter(|frame| space.module_at(frame.pc).as_ref().is_some_and(has_users_lines));
    Some(own.filter_map(line).take(FRAMES_SHOWN).collect())
}

/// An interpreter's lines say nothing about the script that it runs.
fn has_users_lines(loaded: &Loaded) -> bool {
    let is_python = loaded.path.file_name().is_some_and(|name| name.to_string_lossy().contains("python"));
    !loaded.is_system_library && !is_python && loaded.module.has_debug_info()
}

fn line(frame: &Frame) -> Option<String> {
    let position = frame.position();
    let (file, line) = position.source?;
    let function = position.function?;
    let is_runtime = RUNTIME_FILES.iter().any(|prefix| file.starts_with(prefix))
        || RUNTIME_FUNCTIONS.iter().any(|prefix| function.starts_with(prefix));
    let name = Path::new(&file).file_name()?.display();
    (!is_runtime).then(|| format!("{function} ({name}:{line})"))
}
