//! Which system calls a workspace must hear of, and what it does about each kind.

use libc::{PR_GET_DUMPABLE, SYS_prctl};

use crate::{
    syscalls::{self, Attribute, Bypass, Call, Effect},
    tracer::{Test, Trap},
};

const ASKS_IF_DUMPABLE: Trap =
    Trap::When(SYS_prctl, Test::Equals { argument: 0, mask: !0, value: PR_GET_DUMPABLE as u32 });

/// Each number is that of an argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Handling {
    /// It gets the paths of the run's own files.
    Redirect,
    /// It is made on a copy of the file behind this descriptor.
    Alter(usize, Attribute),
    /// No real file is locked, unless it is shared.
    Lock(usize),
    /// It is refused on a real file, unless it is known to be harmless.
    Control(usize),
    TellWorkingDirectory,
    /// It is only noted, since we could no longer read the caller's paths.
    StayDumpable(usize),
    TellDumpable,
    /// It would lead around the copies.
    Refuse(Bypass),
    Unknown,
}

impl Handling {
    /// `None` for a call that may go through as it is.
    pub fn of(call: &Call) -> Option<Self> {
        // A tracer has skipped it.
        if (call.number as i32) < 0 {
            return None;
        }
        let asks = ASKS_IF_DUMPABLE.matches(call.number, call.arguments);
        let all = || call.effects().filter_map(Self::for_effect);
        all().find(|it| matches!(it, Self::Refuse(_))).or_else(|| all().next()).or(asks.then_some(Self::TellDumpable))
    }

    /// A change of content needs a descriptor for writing, and so reaches a private copy anyway.
    fn for_effect(effect: Effect) -> Option<Self> {
        Some(match effect {
            Effect::File(..) => Self::Redirect,
            Effect::Alters(descriptor, attribute) => Self::Alter(descriptor, attribute),
            Effect::Locks(descriptor) => Self::Lock(descriptor),
            Effect::Controls(descriptor) => Self::Control(descriptor),
            Effect::TellsWorkingDirectory => Self::TellWorkingDirectory,
            Effect::SetsDumpable(argument) => Self::StayDumpable(argument),
            Effect::Bypasses(bypass) => Self::Refuse(bypass),
            Effect::Unknown => Self::Unknown,
            _ => return None,
        })
    }
}

/// The calls that a workspace must hear of.
pub fn traps() -> impl Iterator<Item = Trap> {
    syscalls::traps(|effect| Handling::for_effect(effect).is_some()).into_iter().chain([ASKS_IF_DUMPABLE])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syscalls::examples;

    fn is_trapped(call: &Call) -> bool {
        thread_local!(static TRAPS: Vec<Trap> = traps().collect());
        TRAPS.with(|traps| traps.iter().any(|trap| trap.matches(call.number, call.arguments)))
    }

    #[test]
    fn just_the_calls_that_need_handling_are_trapped() {
        for call in examples() {
            assert_eq!(is_trapped(&call), Handling::of(&call).is_some(), "{call} {:x?}", call.arguments);
        }
    }

    #[test]
    fn no_call_that_can_change_a_real_file_goes_through_unseen() {
        let can_change = |effect| match effect {
            Effect::File(_, usage) => usage.usual_access().is_none_or(|access| access.changes()),
            Effect::Alters(..) | Effect::Controls(_) | Effect::Bypasses(_) | Effect::Unknown => true,
            _ => false,
        };
        let changing: Vec<_> = examples().filter(|call| call.effects().any(can_change)).collect();
        assert!(changing.iter().any(|call| call.name() == Some("fchmod")));
        assert!(changing.iter().any(|call| call.name().is_none()));
        for call in changing {
            assert!(is_trapped(&call), "{call} {:x?}", call.arguments);
        }
    }

    #[test]
    fn every_ioctl_is_trapped_but_those_of_terminals_and_those_with_no_type() {
        let passes = |kind: &u64| !is_trapped(&Call::new(libc::SYS_ioctl, [3, kind << 8 | 0x7f, 0, 0, 0, 0]));
        assert_eq!((0..=0xff).filter(passes).collect::<Vec<_>>(), [0, 0x54]);
    }
}
