//! What each system call reads, changes and leaves in the kernel.
//!
//! `table` has a row for each call, in the terms of `effect` and `file`. A user of it says which effects concern it.
//! [`traps`] turns that into a filter, and [`Call::effects`] tells what a stopped call is about to do.

mod call;
mod effect;
#[cfg(test)]
mod examples;
mod file;
mod index;
mod row;
mod table;

#[cfg(test)]
pub use self::examples::examples;
pub use self::{
    call::Call,
    effect::{Bypass, Effect, Offset, Queue, Receiver, Size, Span, State, SyncScope, Transfer, Unit},
    file::{Access, Attribute, Name, OpenFlags, SOCKET_PATH, Use},
    index::{row, traps},
};
