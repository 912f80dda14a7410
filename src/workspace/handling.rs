//! Which system calls a workspace must hear of, and what it does about each kind.

use libc::{ENOSYS, EPERM};

use crate::{
    syscalls::{self, Attribute, Bypass, Call, Effect},
    tracer::Trap,
};

/// These came after Linux 6.10. They fail as on such a kernel, and libraries fall back.
const TOO_NEW: [&str; 7] =
    ["setxattrat", "getxattrat", "listxattrat", "removexattrat", "open_tree_attr", "file_getattr", "file_setattr"];

/// These find the real file even where the run has a copy. None of them changes it.
const NOT_REDIRECTED: [&str; 4] = ["name_to_handle_at", "open_tree", "fanotify_mark", "uselib"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Handling {
    /// It gets the paths of the run's own files.
    Redirect,
    /// We make it on a copy of the file behind this argument.
    AlterCopy(usize),
    /// It fails unless the file behind this argument is the run's own already.
    AlterOnlyOwn(usize),
    TellWorkingDirectory,
    /// It does nothing if this argument is 0, since we could no longer read the caller's paths.
    StayDumpable(usize),
    /// It would lead around the copies, and fails with this `errno`, as in a container.
    Refuse(i32),
    /// It fails as on a kernel that lacks it.
    Missing,
}

impl Handling {
    /// `None` for a call that may go through as it is.
    pub fn of(call: &Call) -> Option<Self> {
        // A tracer has skipped it.
        if (call.number as i32) < 0 {
            return None;
        }
        match call.name() {
            Some(name) if TOO_NEW.contains(&name) => Some(Self::Missing),
            Some(name) if NOT_REDIRECTED.contains(&name) => None,
            _ => call.effects().find_map(Self::for_effect),
        }
    }

    /// A change of content needs a descriptor for writing, and so reaches a private copy anyway.
    fn for_effect(effect: Effect) -> Option<Self> {
        Some(match effect {
            Effect::File(..) => Self::Redirect,
            Effect::Alters(descriptor, Attribute::Flags) => Self::AlterOnlyOwn(descriptor),
            Effect::Alters(descriptor, _) => Self::AlterCopy(descriptor),
            Effect::TellsWorkingDirectory => Self::TellWorkingDirectory,
            Effect::SetsDumpable(argument) => Self::StayDumpable(argument),
            Effect::Bypasses(Bypass::IoUring) => Self::Refuse(ENOSYS),
            Effect::Bypasses(_) => Self::Refuse(EPERM),
            Effect::Unknown => Self::Missing,
            _ => return None,
        })
    }
}

/// The calls that a workspace must hear of.
pub fn traps() -> impl Iterator<Item = Trap> {
    let is_left_alone = |trap: &Trap| match *trap {
        Trap::Always(number) => syscalls::row(number).is_some_and(|row| NOT_REDIRECTED.contains(&row.name)),
        _ => false,
    };
    syscalls::traps(|effect| Handling::for_effect(effect).is_some())
        .into_iter()
        .filter(move |trap| !is_left_alone(trap))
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
            Effect::Alters(..) | Effect::Bypasses(_) | Effect::Unknown => true,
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
    fn each_exception_is_a_call_that_names_a_file() {
        for name in TOO_NEW.into_iter().chain(NOT_REDIRECTED).filter(|name| *name != "uselib") {
            assert!(examples().any(|call| call.name() == Some(name) && call.files().next().is_some()), "{name}");
        }
    }
}
