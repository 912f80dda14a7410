//! Proofs that a fault is masked: nothing reads the corrupted bits before they are overwritten or the program ends,
//! or what reads them leaves no trace.
//!
//! Whatever these cannot follow counts as a read, and the run then goes on to its end.

mod access;
mod lockstep;
mod register;
mod rewinding;

pub use access::Accesses;
pub use lockstep::{Likeness, align, converge};
pub use register::{Code, dead_register};
pub use rewinding::Rewinding;

use super::inspect::{Home, Piece, Target};
use crate::tracer::Watchpoint;

/// The watchpoint that covers a value in memory, if one can.
pub fn watchpoint(target: &Target) -> Option<Watchpoint> {
    let [Piece { home: Home::Memory(address), bit_offset, bits }] = target.pieces[..] else { return None };
    Watchpoint::covering(address, address.checked_add((bit_offset + bits).div_ceil(8))?)
}
