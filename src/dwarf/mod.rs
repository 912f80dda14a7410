//! Debug information: the stacks, variables and types of a stopped x86-64 process. It only reads.
#![allow(unused_variables, reason = "unfinished")]

use std::{
    collections::BTreeSet,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

/// One stopped thread, and through it the memory of its process.
pub trait Thread {
    /// Fills all of `into`, or returns false.
    fn read_memory(&self, address: u64, into: &mut [u8]) -> bool;

    /// The little-endian bytes of a register, by DWARF number: 0-15 are rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp and
    /// r8-r15, 16 is rip, 17-32 are xmm0-15 and 67-82 xmm16-31 (at their full width), 33-40 are st0-7.
    fn register(&self, number: u16) -> Option<Vec<u8>>;

    /// `fs_base`.
    fn thread_pointer(&self) -> Option<u64>;
}

/// An ELF file. Its addresses are those of the file, before any load bias.
pub struct Module;

#[derive(Debug, Default)]
pub struct Names {
    pub variables: BTreeSet<String>,
    pub functions: BTreeSet<String>,
    pub files: BTreeSet<String>,
}

impl Module {
    /// Each file is mapped and indexed once, for all threads.
    pub fn open(path: &Path) -> Result<&'static Self> {
        bail!("unfinished")
    }

    pub fn has_debug_info(&'static self) -> bool {
        false
    }

    /// Why debug information that the file refers to is missing or incomplete, with the remedy.
    pub fn debug_info_problem(&'static self) -> Option<String> {
        None
    }

    pub fn names(&'static self) -> Names {
        Names::default()
    }

    /// Where GDB's `break` would stop for `FUNCTION` or `FILE:LINE`. Empty if this module has no such place.
    pub fn breakpoints(&'static self, place: &str) -> Vec<u64> {
        Vec::new()
    }
}

/// A module in a process.
#[derive(Clone)]
pub struct Loaded {
    pub module: &'static Module,
    pub path: PathBuf,
    /// Added to the module's addresses.
    pub bias: u64,
    /// Never true of the main executable.
    pub is_system_library: bool,
}

/// The modules of a process at one stop.
pub struct AddressSpace;

#[derive(Debug, Clone, Default)]
pub struct Position {
    /// Demangled, without the parameter list.
    pub function: Option<String>,
    /// File and line. `None` without debug information.
    pub source: Option<(String, u32)>,
    pub in_system_library: bool,
}

#[derive(Clone)]
pub struct Frame {
    pub pc: u64,
    pub stack_pointer: u64,
}

impl Frame {
    pub fn position(&self) -> Position {
        Position::default()
    }

    /// The visible locals and arguments, and the statics and globals of the frame's unit, without shadowed ones.
    pub fn variables(&self, thread: &dyn Thread) -> Vec<Variable> {
        Vec::new()
    }
}

impl AddressSpace {
    /// Reads `/proc/PID/maps`. The debug information of system libraries is used only if `system_libraries`.
    pub fn of_process(pid: i32, system_libraries: bool) -> Result<Self> {
        bail!("unfinished")
    }

    /// The main executable first.
    pub fn modules(&self) -> Vec<Loaded> {
        Vec::new()
    }

    pub fn module_at(&self, address: u64) -> Option<Loaded> {
        None
    }

    /// Innermost first, inlined calls included, ending at `main`, the thread's first function or `limit` frames.
    pub fn frames(&self, thread: &dyn Thread, limit: usize) -> Vec<Frame> {
        Vec::new()
    }

    /// The innermost function, inlined or not, at an instruction.
    pub fn position(&self, pc: u64) -> Position {
        Position::default()
    }

    /// The code of the function around `pc`, from its unwind entry.
    pub fn function_range(&self, pc: u64) -> Option<Range<u64>> {
        None
    }

    /// The variables at fixed addresses in a module, function statics included.
    pub fn globals(&self, module: &Loaded) -> Vec<Variable> {
        Vec::new()
    }
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    /// Of the declaration.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// `None` if it is optimised out here, or lives nowhere that could be written.
    pub value: Option<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shape {
    Scalar { kind: Kind, bits: u32 },
    Pointer { bits: u32, has_target: bool },
    Array { length: u64 },
    Record { fields: u64 },
    Empty,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Index(i64),
    Field(String),
    Dereference,
    Implicit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Memory(u64),
    /// A live register of the frame's thread, by DWARF number.
    Register(u16),
}

/// A run of a scalar's bits. In memory, `bit_offset` is below 8.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Piece {
    pub home: Home,
    pub bit_offset: u64,
    pub bits: u64,
}

/// A typed place. Its methods take the thread whose frame it came from.
#[derive(Clone)]
pub struct Value;

impl Value {
    pub fn shape(&self, thread: &dyn Thread) -> Shape {
        Shape::Empty
    }

    /// `None` if that part is optimised out.
    pub fn child(&self, thread: &dyn Thread, index: u64) -> Option<(Step, Value)> {
        None
    }

    /// Where the bits of a scalar or pointer are, least significant first.
    pub fn pieces(&self) -> Vec<Piece> {
        Vec::new()
    }

    /// The bytes of a scalar or pointer; a bit-field is widened with zeros. `None` if they cannot be read.
    pub fn read(&self, thread: &dyn Thread) -> Option<Vec<u8>> {
        None
    }

    /// What to store, and where, so that `read` gives `bytes`: whole bytes of memory and whole registers.
    pub fn stores(&self, thread: &dyn Thread, bytes: &[u8]) -> Option<Vec<(Home, Vec<u8>)>> {
        None
    }

    pub fn type_name(&self) -> String {
        String::new()
    }

    /// Fortran's arrays give their last index first.
    pub fn is_fortran(&self) -> bool {
        false
    }

    /// The memory that holds the value itself, if it is all in one run. For a container, that is its header.
    pub fn memory(&self, thread: &dyn Thread) -> Option<Range<u64>> {
        None
    }

    /// The memory of the live elements of an array or container.
    pub fn elements_memory(&self, thread: &dyn Thread) -> Option<Range<u64>> {
        None
    }

    /// The field or element that holds `address`. A pointer is taken to point at an array: `p[i]`.
    pub fn child_at(&self, thread: &dyn Thread, address: u64) -> Option<(Step, Value)> {
        None
    }
}
