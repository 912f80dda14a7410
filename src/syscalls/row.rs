//! One call's entry in the table.

use super::effect::Effect;
use crate::tracer::{Test, Trap};

type Effects = &'static [Effect];

pub struct Row {
    pub name: &'static str,
    always: Effects,
    cases: &'static [(Test, Effects)],
    otherwise: Effects,
}

/// A row with no effect says that the call reads no memory, changes no file and leaves nothing new in the kernel.
pub const fn call(name: &'static str, always: Effects) -> Row {
    Row { name, always, cases: &[], otherwise: &[] }
}

impl Row {
    /// Each case whose test holds adds its effects.
    pub(super) const fn when(self, cases: &'static [(Test, Effects)]) -> Self {
        Self { cases, ..self }
    }

    /// For when no case holds.
    pub(super) const fn otherwise(self, otherwise: Effects) -> Self {
        Self { otherwise, ..self }
    }

    pub(super) fn effects(&self, arguments: [u64; 6]) -> impl Iterator<Item = Effect> + use<> {
        let holding = self.cases.iter().filter(move |(test, _)| test.holds(arguments));
        let otherwise = if holding.clone().next().is_none() { self.otherwise } else { &[] };
        self.always.iter().chain(holding.flat_map(|(_, effects)| *effects)).chain(otherwise).copied()
    }

    /// Those that it has with any arguments.
    pub fn possible_effects(&self) -> impl Iterator<Item = Effect> + use<> {
        self.always.iter().chain(self.cases.iter().flat_map(|(_, effects)| *effects)).chain(self.otherwise).copied()
    }

    #[cfg(test)]
    pub(super) fn tests(&self) -> impl Iterator<Item = Test> + use<> {
        self.cases.iter().map(|(test, _)| *test)
    }

    /// The fewest traps that stop this call, which has that number, whenever it has a selected effect.
    pub(super) fn traps(&self, number: i64, select: &impl Fn(Effect) -> bool) -> Vec<Trap> {
        let selects = |effects: Effects| effects.iter().copied().any(select);
        if selects(self.always) || selects(self.otherwise) {
            return vec![Trap::Always(number)];
        }
        self.cases.iter().filter(|(_, effects)| selects(effects)).map(|&(test, _)| Trap::When(number, test)).collect()
    }
}
