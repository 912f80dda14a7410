//! GDB's machine interface: its output syntax, and a conversation in it.

mod parse;
mod session;

pub use parse::{Record, Value, parse, quote};
pub use session::{Event, Lost, Reply, Session};
