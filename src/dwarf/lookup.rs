//! The kinds of table that the indexes are made of.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{OnceLock, PoisonError, RwLock},
};

/// Address ranges, which may overlap.
pub struct RangeMap<T> {
    /// By start, each with the furthest end up to it.
    entries: Vec<(Range<u64>, u64, T)>,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self { entries: Vec::new() }
    }
}

impl<T> FromIterator<(Range<u64>, T)> for RangeMap<T> {
    fn from_iter<I: IntoIterator<Item = (Range<u64>, T)>>(items: I) -> Self {
        let mut entries: Vec<_> = items.into_iter().map(|(range, item)| (range, 0, item)).collect();
        entries.sort_by_key(|entry| entry.0.start);
        let mut furthest = 0;
        for (range, reach, _) in &mut entries {
            furthest = range.end.max(furthest);
            *reach = furthest;
        }
        entries.shrink_to_fit();
        Self { entries }
    }
}

impl<T> RangeMap<T> {
    /// Those that hold the address, the nearest start first.
    pub fn at(&self, address: u64) -> impl Iterator<Item = &T> {
        self.entries_at(address).map(|entry| &entry.2)
    }

    /// The range of the first of those.
    pub fn range_at(&self, address: u64) -> Option<&Range<u64>> {
        self.entries_at(address).next().map(|entry| &entry.0)
    }

    fn entries_at(&self, address: u64) -> impl Iterator<Item = &(Range<u64>, u64, T)> {
        let before = &self.entries[..self.entries.partition_point(|entry| entry.0.start <= address)];
        let reaching = before.iter().rev().take_while(move |entry| entry.1 > address);
        reaching.filter(move |entry| entry.0.end > address)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Range<u64>, &T)> {
        self.entries.iter().map(|(range, _, item)| (range, item))
    }
}

/// An entry of an index, and what is parsed from it on first use. The box keeps unused entries small.
pub struct Lazy<Key, T> {
    key: Key,
    parsed: OnceLock<Option<Box<T>>>,
}

impl<Key: Copy, T> Lazy<Key, T> {
    pub fn new(key: Key) -> Self {
        Self { key, parsed: OnceLock::new() }
    }

    pub fn get(&self, parse: impl FnOnce(Key) -> Option<T>) -> Option<&T> {
        self.parsed.get_or_init(|| parse(self.key).map(Box::new)).as_deref()
    }
}

/// What is worked out once about a part of a file, by a reader of which that part knows nothing.
pub struct Memo<Key, T: 'static>(RwLock<BTreeMap<Key, &'static OnceLock<T>>>);

impl<Key: Ord, T> Memo<Key, T> {
    pub const fn new() -> Self {
        Self(RwLock::new(BTreeMap::new()))
    }

    /// `make` runs without the lock, and may ask about other keys.
    pub fn get(&self, key: Key, make: impl FnOnce() -> T) -> &'static T {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&key).copied();
        let add = || {
            *self.0.write().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert_with(|| leak(OnceLock::new()))
        };
        known.unwrap_or_else(add).get_or_init(make)
    }
}

/// What is leaked never moves or ends, so its address can stand for it.
pub fn identity<T>(leaked: &'static T) -> usize {
    std::ptr::from_ref(leaked).addr()
}

pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
