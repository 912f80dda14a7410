//! What an engine shows of a stopped program. Engines only enumerate; they never choose.

use std::{ops::Range, sync::Arc};

use anyhow::{Result, bail};

use super::{buffer::Buffers, mask::Mask, unseen::Unseen};
use crate::{
    arch::RegisterClass,
    dwarf::{Module, Reachable, Shape, Step},
};

#[derive(Debug, Clone, Default)]
pub struct Frame {
    /// Demangled, without the parameter list.
    pub function: Option<String>,
    pub pc: u64,
    /// The statement being executed. `None` without debug information.
    pub source: Option<(String, u32)>,
    /// In a system library. Of the main executable, only the compiled part of Rust's standard library is.
    pub in_system_library: bool,
    /// A template, generic or inline function of a standard library or a system header. Its variables are the
    /// library's, but its instructions were compiled with the program and mingle with the program's own.
    pub has_system_source: bool,
}

impl Frame {
    /// Whether the program's authors wrote its function.
    pub fn is_own(&self) -> bool {
        !self.in_system_library && !self.has_system_source
    }
}

#[derive(Debug, Clone)]
pub struct Variable<V> {
    pub name: String,
    /// Of the declaration.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// `None` if it is optimised out here, or lives nowhere that could be written.
    pub value: Option<V>,
}

/// Where a scalar is kept.
#[derive(Debug, Clone, Default)]
pub struct Storage {
    pub address: Option<u64>,
    pub register: Option<String>,
    pub type_name: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Register<V> {
    pub name: String,
    pub class: RegisterClass,
    pub bits: u32,
    pub value: V,
}

/// One use of a register by an instruction.
#[derive(Debug, Clone)]
pub struct Operand<V> {
    /// As the instruction names it, such as `eax`.
    pub register: Register<V>,
    /// The register that it is part of, such as `rax`.
    pub whole: String,
    pub is_written: bool,
}

/// One instruction, as it is in memory without breakpoints.
#[derive(Debug, Clone)]
pub struct Instruction {
    pub address: u64,
    pub bytes: Vec<u8>,
    /// In lower case, without prefixes.
    pub mnemonic: String,
    /// Its disassembly.
    pub text: String,
    /// As `injectAt` takes it, and the same wherever its file is loaded.
    pub place: String,
    pub is_conditional_jump: bool,
    /// The other function that it leads to, as a message names that.
    pub callee: Option<String>,
}

/// Bytes of one process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Span {
    /// Any number that tells the program's processes apart.
    pub process: u32,
    pub bytes: Range<u64>,
    /// The thread whose stack or thread-local data this is, else the first qualifying one of the process.
    pub thread: u32,
}

/// Tells by a variable's name and declaring file whether it is wanted.
pub type VariableFilter<'a> = &'a dyn Fn(&str, Option<&str>) -> bool;

/// Tells by a member's name, if there is one, whether it is wanted.
pub type MemberFilter<'a> = &'a dyn Fn(Option<&str>) -> bool;

/// What a search through a process's pointers is for.
#[derive(Clone, Copy)]
pub enum Sought<'a> {
    /// All that wanted variables hold or point into.
    Variables(VariableFilter<'a>),
    /// All that has a member, however far from a variable.
    Members,
    /// A name for this address, as far as that is cheap to find.
    Label(u64),
}

/// What such a search has found.
pub trait NamedMemory<V> {
    /// Where they overlap, the earlier has the better name. Those with the same number have holders of one type.
    fn extents(&self) -> Vec<(Range<u64>, usize)>;

    /// One of those, by its index.
    fn named_range(&self, index: usize) -> NamedRange<V>;

    /// Its bits whose member is wanted, counted from an address at or before its start. The filter is always the same.
    fn kept(&self, index: usize, keeps: MemberFilter) -> (u64, Mask);
}

/// Memory that a variable holds or points into.
#[derive(Debug, Clone)]
pub struct NamedRange<V> {
    pub bytes: Range<u64>,
    /// `None` if it is too many pointers away to give a name.
    pub variable: Option<Variable<V>>,
    /// The way from the variable to `holder`.
    pub path: Vec<Step>,
    /// The value that lies there, or the container or pointer whose elements do.
    pub holder: V,
    pub is_pointed_at: bool,
}

/// The element, field or word that has a bit of memory.
#[derive(Debug, Clone)]
pub struct Cell<V> {
    pub value: V,
    /// Which of the value's bits it is.
    pub bit: u32,
    /// The way from the named range's variable.
    pub path: Vec<Step>,
    /// The innermost field of the program's own types on that way.
    pub member: Option<&'static str>,
}

/// An error means that the harness broke. What the program merely lacks is `None` or empty.
pub trait Stopped {
    /// A typed place in the program.
    type Value: Clone;

    fn is_big_endian(&self) -> bool;

    /// Their numbers, ascending: from 1, in order of creation.
    fn threads(&mut self) -> Result<Vec<u32>>;

    /// The file name of the executable of its process, if that can be told.
    fn program(&mut self, thread: u32) -> Option<String>;

    /// The MPI rank of its process, if that has one.
    fn rank(&mut self, _thread: u32) -> Option<u32> {
        None
    }

    /// Innermost first, inlined calls included, ending at `main` or the thread's first function.
    fn frames(&mut self, thread: u32) -> Result<Vec<Frame>>;

    /// The visible locals and arguments, and the statics and globals of the frame's unit, without shadowed ones.
    /// The order does not matter: the selector sorts them by name.
    fn variables(&mut self, thread: u32, frame: usize) -> Result<Vec<Variable<Self::Value>>>;

    fn shape(&mut self, value: &Self::Value) -> Result<Shape>;

    /// `None` if that part is optimised out.
    fn child(&mut self, value: &Self::Value, index: u64) -> Result<Option<(Step, Self::Value)>>;

    /// The innermost field of the program's own types on the way from its variable.
    fn member(&self, _value: &Self::Value) -> Option<&'static str> {
        None
    }

    /// What its type leads to. `None` if that is not known.
    fn members_within(&self, _value: &Self::Value) -> Option<&'static Reachable> {
        None
    }

    /// The file that has this code, and its load bias.
    fn module_at(&self, _thread: u32, _pc: u64) -> Option<(&'static Module, u64)> {
        None
    }

    /// The bytes of a scalar, pointer or register in the target's byte order; a bit-field is widened with zeros to
    /// whole bytes. `None` if it is in memory that cannot be read.
    fn read(&mut self, value: &Self::Value) -> Result<Option<Vec<u8>>>;

    fn storage(&mut self, value: &Self::Value) -> Result<Storage>;

    /// In the target's own order.
    fn registers(&mut self, thread: u32) -> Result<Vec<Register<Self::Value>>>;

    /// Comes first where the variables of system libraries are wanted. Their debug information is slow to read.
    fn describe_system_libraries(&mut self) {}

    /// Those of the thread's suspended stacks. For [`Self::variables`], their numbers go on after [`Self::frames`].
    fn suspended_frames(&mut self, _thread: u32) -> Result<Vec<Frame>> {
        Ok(vec![])
    }

    /// What is missing from [`Self::frames`].
    fn unseen_calls(&mut self, _thread: u32) -> Result<Option<Unseen>> {
        Ok(None)
    }

    /// The frames whose variables cannot be listed, on the running stack or a suspended one.
    fn unseen_variables(&mut self, thread: u32) -> Result<Option<Unseen>> {
        self.unseen_calls(thread)
    }

    /// The frames of processes whose threads are not among [`Self::threads`].
    fn unseen_processes(&mut self) -> Option<Unseen> {
        None
    }

    /// How many elements of arrays can be looked at in a second or so.
    fn affordable_elements(&self) -> u32 {
        1 << 12
    }

    /// The start of [`Self::frames`], for an engine that can save the work of a deep stack.
    fn innermost_frames(&mut self, thread: u32, most: usize) -> Result<Vec<Frame>> {
        Ok(self.frames(thread)?.into_iter().take(most).collect())
    }

    /// Those of the thread's next instruction; none while it is in a system call.
    fn operands(&mut self, _thread: u32) -> Result<Vec<Operand<Self::Value>>> {
        bail!("faultSite = operand needs the ptrace engine")
    }

    /// The thread's next instruction and those behind it in memory; none while it is in a system call.
    fn instructions(&mut self, _thread: u32, _most: usize) -> Result<Vec<Instruction>> {
        bail!("faults that go by instructions need the ptrace engine")
    }

    /// These bytes of the code of the thread's process.
    fn code(&mut self, _thread: u32, _addresses: Range<u64>) -> Result<Self::Value> {
        bail!("faults that go by instructions need the ptrace engine")
    }

    /// Whether a bit of it could be stuck.
    fn can_hold_bits(&mut self, _value: &Self::Value) -> Result<bool> {
        bail!("stuck bits need the ptrace engine")
    }

    /// The private memory of a process that the kernel writes outside any call, where no bit can be stuck.
    fn written_unseen(&self, _process: u32) -> Vec<Range<u64>> {
        vec![]
    }

    /// Executes the thread's next instruction, and says whether it could.
    fn step(&mut self, _thread: u32) -> Result<bool> {
        bail!("faultSite = operand needs the ptrace engine")
    }

    /// These threads' stacks in use, and the globals and resident heap of their processes. None overlap.
    fn memory(&mut self, _threads: &[u32], _system_libraries: bool) -> Result<Vec<Span>> {
        bail!("faultSite = memory needs the ptrace engine")
    }

    /// What the processes of these threads have exposed, each with one of the threads.
    fn buffers(&mut self, _threads: &[u32]) -> Result<Vec<(u32, Arc<Buffers>)>> {
        bail!("faultSite = exposed needs the ptrace engine")
    }

    /// Whether the thread's process has this byte, and shares it with no file and no other process.
    fn is_private(&mut self, _thread: u32, _address: u64) -> Result<bool> {
        bail!("faultSite = exposed needs the ptrace engine")
    }

    /// So many bits of the memory of the thread's process.
    fn element(&mut self, _thread: u32, _address: u64, _bits: u32) -> Result<Self::Value> {
        bail!("faultSite = exposed needs the ptrace engine")
    }

    /// The variable in whose own bytes the address lies.
    fn holder(&mut self, _span: &Span, _address: u64) -> Result<Option<NamedRange<Self::Value>>> {
        Ok(None)
    }

    fn named_memory(&mut self, _process: u32, _sought: Sought) -> Result<Box<dyn NamedMemory<Self::Value>>> {
        bail!("faultSite = memory needs the ptrace engine")
    }

    /// What has a bit of memory, given as its byte's address and its number there.
    fn cell(
        &mut self,
        _span: &Span,
        _in: Option<&NamedRange<Self::Value>>,
        _at: (u64, u32),
    ) -> Result<Cell<Self::Value>> {
        bail!("faultSite = memory needs the ptrace engine")
    }
}
