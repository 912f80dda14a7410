//! The words in which rows are written.

pub use crate::syscalls::{
    effect::{
        Effect::{self, *},
        Size::{self, *},
        Span,
        State::*,
        Timeout::{self, *},
    },
    row::{Row, call},
};
use crate::tracer::Test;

pub const ANYTHING: Effect = Reads(Span::Anything);
pub const SETTING: Effect = Leaves(Setting);
pub const TIME: Size = size::<libc::timespec>();
pub const TWO_TIMES: Size = size::<[libc::timespec; 2]>();
pub const INT: Size = size::<i32>();
pub const WORD: Size = size::<u64>();
/// For the calls whose first argument may be a socket.
pub const RECEIVES: Effect = gives_up(Receiving(0));
pub const SENDS: Effect = gives_up(Sending(0));

pub const fn gives_up(timeout: Timeout) -> Effect {
    TimesOut(timeout, libc::EAGAIN)
}

pub const fn size<T>() -> Size {
    Bytes(size_of::<T>())
}

pub const fn reads(argument: usize, size: Size) -> Effect {
    Reads(Span::Buffer(argument, size))
}

pub const fn text(argument: usize) -> Effect {
    Reads(Span::Text(argument))
}

pub const fn is(argument: usize, value: i32) -> Test {
    masked(argument, !0, value)
}

pub const fn masked(argument: usize, mask: i32, value: i32) -> Test {
    Test::Equals { argument, mask: mask as u32, value: value as u32 }
}

pub const fn has(argument: usize, bits: i32) -> Test {
    Test::AnyBit { argument, mask: bits as u32 }
}
