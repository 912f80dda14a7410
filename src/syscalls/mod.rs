//! What each system call reads, changes and leaves in the kernel.
//!
//! `table` has a row for each call, in the terms of `effect` and `file`. A user of it says which effects concern it.
//! [`traps`] turns that into a filter, and [`Call::effects`] tells what a stopped call is about to do.
//! `inheritance` lists the calls that a fork is known to survive, and `exposure` those that a watch on memory does.

mod call;
mod effect;
#[cfg(test)]
mod examples;
mod exposure;
mod file;
mod index;
mod inheritance;
mod lasting;
mod mark;
mod row;
mod table;

#[cfg(test)]
pub use self::examples::examples;
pub use self::{
    call::Call,
    effect::{Bypass, Data, Effect, Offset, Queue, Receiver, Size, Span, SyncScope, Timeout, Transfer, Unit},
    exposure::{exposure_traps, may_expose_memory},
    file::{Access, Attribute, Name, OpenFlags, SOCKET_PATH, Use},
    index::{row, traps},
    inheritance::{Inheritance, Question},
    lasting::{is_lasting, lasting_traps},
    mark::Mark,
};
