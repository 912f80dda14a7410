//! The bits of memory that `onlyMembers` and `skipMembers` keep, numbered so that one can be drawn.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use anyhow::Result;

use super::{filter::Matcher, mask::Mask, naming::Naming, stopped::Span};
use crate::sys::interrupt;

/// Part of a span that has one name.
struct Stretch {
    span: usize,
    /// The address of the mask's bit 0.
    origin: u64,
    bits: Range<u64>,
    mask: Mask,
    /// How many bits are kept before it.
    before: u64,
}

#[derive(Default)]
pub struct KeptBits {
    stretches: Vec<Stretch>,
    pub count: u64,
}

impl KeptBits {
    /// `namings` is needed only where the filter is set.
    pub fn new<V>(spans: &[Span], namings: &BTreeMap<u32, Naming<V>>, members: &Matcher) -> Result<Self> {
        let answers = RefCell::new(HashMap::<String, bool>::new());
        let keeps = |name: Option<&str>| {
            let Some(name) = name else { return members.keeps(None) };
            let known = answers.borrow().get(name).copied();
            known.unwrap_or_else(|| *answers.borrow_mut().entry(name.to_owned()).or_insert(members.keeps(Some(name))))
        };
        let mut kept = Self::default();
        let unnamed = || Mask::Uniform(members.keeps(None));
        for (index, Span { process, bytes, .. }) in spans.iter().enumerate() {
            let mut at = bytes.start;
            if let Some(naming) = namings.get(process) {
                let owners = naming.owners();
                let from_start = &owners[owners.partition_point(|(owned, _)| owned.end <= bytes.start)..];
                for (owned, name) in from_start.iter().take_while(|(owned, _)| owned.start < bytes.end) {
                    let part = owned.start.max(bytes.start)..owned.end.min(bytes.end);
                    kept.add(index, at..part.start, (at, unnamed()));
                    at = part.end;
                    kept.add(index, part, naming.memory.kept(*name, &keeps));
                    interrupt::check()?;
                }
            }
            kept.add(index, at..bytes.end, (at, unnamed()));
        }
        Ok(kept)
    }

    fn add(&mut self, span: usize, bytes: Range<u64>, (origin, mask): (u64, Mask)) {
        let bits = 8 * (bytes.start - origin)..8 * (bytes.end - origin);
        let count = mask.count(bits.clone());
        if count > 0 {
            self.stretches.push(Stretch { span, origin, bits, mask, before: self.count });
            self.count += count;
        }
    }

    /// The index of its span, its byte's address and its number there.
    pub fn nth(&self, rank: u64) -> (usize, (u64, u32)) {
        let stretch = &self.stretches[self.stretches.partition_point(|stretch| stretch.before <= rank) - 1];
        let bit = stretch.mask.nth(stretch.bits.clone(), rank - stretch.before);
        (stretch.span, (stretch.origin + bit / 8, (bit % 8) as u32))
    }
}
