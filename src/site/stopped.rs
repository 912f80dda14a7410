//! What an engine shows of a stopped program. Engines only enumerate; they never choose.

use anyhow::Result;

#[derive(Debug, Clone, Default)]
pub struct Frame {
    /// Demangled, without the parameter list.
    pub function: Option<String>,
    pub pc: u64,
    /// The statement being executed. `None` without debug information.
    pub source: Option<(String, u32)>,
    /// In a system library. The main executable never is, wherever it is installed.
    pub in_system_library: bool,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shape {
    Scalar {
        kind: Kind,
        bits: u32,
    },
    /// Or a reference. Child 0 is what it points to; it has none when null or pointing to `void` or code.
    Pointer {
        bits: u32,
        has_target: bool,
    },
    /// Also the live elements of a container.
    Array {
        length: u64,
    },
    /// A struct, class, union or the live variant of an enum. Base classes come first, in declaration order.
    Record {
        fields: u64,
    },
    /// Nothing to corrupt: no size, or an incomplete type.
    Empty,
}

/// How a child is reached from its parent, for the recorded expression.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// In the language's own numbering.
    Index(i64),
    Field(String),
    Dereference,
    /// A base class, an anonymous member or a reference: nothing to spell.
    Implicit,
}

/// Where a scalar is kept.
#[derive(Debug, Clone, Default)]
pub struct Storage {
    pub address: Option<u64>,
    pub register: Option<String>,
    pub type_name: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RegisterClass {
    General,
    ProgramCounter,
    Flags,
    Vector,
}

#[derive(Debug, Clone)]
pub struct Register<V> {
    pub name: String,
    pub class: RegisterClass,
    pub bits: u32,
    pub value: V,
}

/// An error means that the harness broke. What the program merely lacks is `None` or empty.
pub trait Stopped {
    /// A typed place in the program.
    type Value: Clone;

    fn is_big_endian(&self) -> bool;

    /// Their numbers, ascending: from 1, in order of creation.
    fn threads(&mut self) -> Result<Vec<u32>>;

    /// Innermost first, inlined calls included, ending at `main` or the thread's first function.
    fn frames(&mut self, thread: u32) -> Result<Vec<Frame>>;

    /// The visible locals and arguments, and the statics and globals of the frame's unit, without shadowed ones.
    /// The order does not matter: the selector sorts them by name.
    fn variables(&mut self, thread: u32, frame: usize) -> Result<Vec<Variable<Self::Value>>>;

    fn shape(&mut self, value: &Self::Value) -> Result<Shape>;

    /// `None` if that part is optimised out.
    fn child(&mut self, value: &Self::Value, index: u64) -> Result<Option<(Step, Self::Value)>>;

    /// The bytes of a scalar, pointer or register in the target's byte order; a bit-field is widened with zeros to
    /// whole bytes. `None` if it is in memory that cannot be read.
    fn read(&mut self, value: &Self::Value) -> Result<Option<Vec<u8>>>;

    fn storage(&mut self, value: &Self::Value) -> Result<Storage>;

    /// In the target's own order.
    fn registers(&mut self, thread: u32) -> Result<Vec<Register<Self::Value>>>;
}
