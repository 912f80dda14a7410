//! Randomness that does not depend on what else was listed or tried.
//!
//! Each candidate gets a generator of its own, split off by its name, and candidates are tried in the order of their
//! generators' states. The first that qualifies is then uniform over those that qualify, and it is the same one
//! whichever others an engine lists, and in whatever order.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SplitRng(pub u64);

impl SplitRng {
    /// An independent generator for each label: output number `label` of the SplitMix64 generator.
    pub fn split(self, label: u64) -> Self {
        let mut mixed = self.0.wrapping_add(label.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(mixed ^ (mixed >> 31))
    }

    pub fn named(self, name: &str) -> Self {
        name.bytes().fold(self.split(0), |random, byte| random.split(byte.into()))
    }

    pub fn below(self, limit: u64) -> u64 {
        ((u128::from(self.split(u64::MAX).0) * u128::from(limit)) >> 64) as u64
    }
}

/// The items in random order, each with its generator.
pub fn shuffled<T>(items: impl IntoIterator<Item = T>, random_of: impl Fn(&T) -> SplitRng) -> Vec<(SplitRng, T)> {
    let mut items: Vec<_> = items.into_iter().map(|item| (random_of(&item), item)).collect();
    items.sort_by_key(|(random, _)| *random);
    items
}
