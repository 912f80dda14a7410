//! The table by this machine's call numbers.

use std::sync::LazyLock;

use ::syscalls::Sysno;

use super::{effect::Effect, row::Row, table};
use crate::tracer::Trap;

static BY_NUMBER: LazyLock<Vec<Option<&'static Row>>> = LazyLock::new(|| {
    let mut rows = vec![None; Sysno::last().id() as usize + 1];
    for row in table::all() {
        if let Ok(number) = row.name.parse::<Sysno>() {
            rows[number.id() as usize] = Some(row);
        }
    }
    rows
});

pub fn row(number: i64) -> Option<&'static Row> {
    *BY_NUMBER.get(usize::try_from(number).ok()?)?
}

/// Those that this machine has, with their numbers.
pub fn rows() -> impl Iterator<Item = (i64, &'static Row)> {
    (0..).zip(BY_NUMBER.iter()).filter_map(|(number, row)| Some((number, (*row)?)))
}

/// Stops the calls that have a selected effect. [`Effect::Unknown`] selects every number that the table lacks.
pub fn traps(select: impl Fn(Effect) -> bool) -> Vec<Trap> {
    let mut traps: Vec<_> = rows().flat_map(|(number, row)| row.traps(number, &select)).collect();
    if select(Effect::Unknown) {
        let mut first = 0;
        for known in rows().map(|(number, _)| number).chain([i64::from(i32::MAX) + 1]) {
            traps.extend((first < known).then_some(Trap::Between(first, known - 1)));
            first = known + 1;
        }
    }
    traps
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use ::syscalls::{aarch64, x86_64};

    use super::*;
    use crate::syscalls::{Span, examples};

    #[test]
    fn every_call_of_both_architectures_has_one_row() {
        let names: BTreeSet<_> = table::all().map(|row| row.name).collect();
        assert_eq!(names.len(), table::all().count());
        let x86_64 = (0..1024).filter_map(x86_64::Sysno::new).map(|call| call.name());
        // The crate also lists the calls from 403 to 423, which only 32-bit machines have.
        let aarch64 = (0..403).chain(424..1024).filter_map(aarch64::Sysno::new).map(|call| call.name());
        assert_eq!(x86_64.chain(aarch64).filter(|name| !names.contains(name)).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn traps_stop_just_the_calls_that_have_the_effect() {
        let mut effects: Vec<_> = rows().flat_map(|(_, row)| row.possible_effects()).chain([Effect::Unknown]).collect();
        effects.sort_by_cached_key(|effect| format!("{effect:?}"));
        effects.dedup();
        let examples: Vec<_> = examples().collect();
        for effect in effects {
            let traps = traps(|other| other == effect);
            for call in &examples {
                let is_trapped = traps.iter().any(|trap| trap.matches(call.number, call.arguments));
                // No trap says "unless", so those for what a call does otherwise stop all its cases.
                let is_default = matches!(effect, Effect::Reads(Span::Anything) | Effect::Rewrites(_));
                let is_excused = is_default && (is_trapped || call.name().is_none());
                assert!(is_trapped == call.has(effect) || is_excused, "{call} {:x?}: {effect:?}", call.arguments);
            }
        }
    }
}
