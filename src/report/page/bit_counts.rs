//! One experiment's faults of one bit, by their type, their place and that bit.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    report::{
        groups::{By, Key},
        tally::RunClass,
    },
    stats::Count,
    store::read::Run,
};

pub type RunsByBit = BTreeMap<(u32, RunClass), Count>;

/// `None` for values of no known type, such as registers.
#[derive(Default)]
pub struct BitCounts(BTreeMap<Option<String>, OfType>);

#[derive(Default)]
pub struct OfType {
    pub faults: u64,
    /// The width of its widest value.
    pub bits: u64,
    pub highest_bit: u64,
    /// By member, or else by variable.
    pub places: BTreeMap<Key, RunsByBit>,
}

impl BitCounts {
    pub fn add(&mut self, run: &Run) {
        let Some(Key::Number(bit)) = By::Bit.key(run) else { return };
        let values = self.0.entry(By::Type.key(run).map(|key| key.label(false))).or_default();
        let digits = run.record.before.as_ref().map_or(0, String::len) as u64;
        values.faults += 1;
        values.highest_bit = values.highest_bit.max(bit.into());
        values.bits = values.bits.max(4 * digits).max(values.highest_bit + 1);
        let place = values.places.entry(By::Member.key(run).unwrap_or(Key::None)).or_default();
        *place.entry((bit, RunClass::of(run))).or_default() += Count::weighing(run.record.weight);
    }

    /// The types with the most first.
    pub fn by_faults(&self) -> Vec<(Option<&str>, &OfType)> {
        let mut types = Vec::from_iter(self.0.iter().map(|(name, values)| (name.as_deref(), values)));
        types.sort_by_key(|(_, values)| Reverse(values.faults));
        types
    }
}
