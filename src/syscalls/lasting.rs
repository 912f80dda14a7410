//! The calls that leave a state in the kernel which no look at a process shows cheaply. Two runs can be in one state only
//! if they have made equally many.

use libc::*;

use super::{
    call::Call,
    effect::Effect,
    index,
    inheritance::{GUARD_INSTALL, Inheritance},
};
use crate::tracer::{Test, Trap};

const fn with(number: i64, argument: usize, value: c_int) -> Trap {
    Trap::When(number, Test::Equals { argument, mask: !0, value: value as u32 })
}

/// Those for which a run would not stop otherwise. A duplicate shares its descriptor's offset.
const ALL_CASES: [&str; 8] = ["setrlimit", "prlimit64", "umask", "sigaltstack", "rseq", "dup", "dup2", "dup3"];
const SOME_CASES: [Trap; 4] = [
    with(SYS_fcntl, 1, F_DUPFD),
    with(SYS_fcntl, 1, F_DUPFD_CLOEXEC),
    with(SYS_madvise, 2, GUARD_INSTALL),
    Trap::When(SYS_mmap, Test::AnyBit { argument: 3, mask: MAP_GROWSDOWN as u32 }),
];

pub fn lasting_traps() -> impl Iterator<Item = Trap> {
    let named = index::rows().filter(|(_, row)| ALL_CASES.contains(&row.name));
    named.map(|(number, _)| Trap::Always(number)).chain(SOME_CASES)
}

pub fn is_lasting(call: &Call) -> bool {
    call.effects().any(|effect| matches!(effect, Effect::File(..) | Effect::Alters(..) | Effect::Locks(_)))
        || Inheritance::of(call) == Inheritance::Unlisted
        || call.name().is_some_and(|name| ALL_CASES.contains(&name))
        || SOME_CASES.iter().any(|trap| trap.matches(call.number, call.arguments))
}
