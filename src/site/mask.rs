//! Sets of bits that repeat, such as one field in each element of an array. Their size does not grow with the array.

use std::{ops::Range, rc::Rc};

use super::ranges::first_owners;

/// Bits from 0 on, without an end.
#[derive(Clone)]
pub enum Mask {
    Uniform(bool),
    Repeated {
        period: u64,
        each: Rc<Mask>,
    },
    /// Ascending.
    Parts(Rc<[Part]>),
}

/// A mask that starts with these bits, and covers them.
pub struct Placed {
    pub bits: Range<u64>,
    pub mask: Mask,
}

pub struct Part {
    bits: Range<u64>,
    origin: u64,
    mask: Mask,
    /// How many are set in the parts before it.
    before: u64,
}

impl Mask {
    pub fn repeated(period: u64, each: Self) -> Self {
        if let Self::Uniform(_) = each { each } else { Self::Repeated { period, each: Rc::new(each) } }
    }

    /// Where they overlap, the earlier counts.
    pub fn layered(layers: Vec<Placed>) -> Self {
        let mut parts = vec![];
        let mut before = 0_u64;
        for (bits, index) in first_owners(layers.iter().map(|layer| layer.bits.clone())) {
            let Placed { bits: Range { start: origin, .. }, mask } = &layers[index];
            let count = mask.count(bits.start - origin..bits.end - origin);
            if count > 0 {
                parts.push(Part { bits, origin: *origin, mask: mask.clone(), before });
                before += count;
            }
        }
        if parts.is_empty() { Self::Uniform(false) } else { Self::Parts(parts.into()) }
    }

    pub fn count(&self, bits: Range<u64>) -> u64 {
        self.count_below(bits.end) - self.count_below(bits.start)
    }

    fn count_below(&self, end: u64) -> u64 {
        match self {
            Self::Uniform(is_set) => end * u64::from(*is_set),
            Self::Repeated { period, each } => {
                end / period * each.count_below(*period) + each.count_below(end % period)
            }
            Self::Parts(parts) => {
                let last = parts[..parts.partition_point(|part| part.bits.start < end)].last();
                last.map_or(0, |Part { bits, origin, mask, before }| {
                    before + mask.count(bits.start - origin..bits.end.min(end) - origin)
                })
            }
        }
    }

    /// The set bit among `bits` that has `rank` others before it.
    pub fn nth(&self, bits: Range<u64>, rank: u64) -> u64 {
        let Range { start: mut low, end: mut high } = bits;
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.count(bits.start..middle) <= rank { low = middle } else { high = middle }
        }
        low
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_set_bit_has_one_rank() {
        let placed = |bits, mask| Placed { bits, mask };
        let pairs = Mask::repeated(3, Mask::layered(vec![placed(1..3, Mask::Uniform(true))]));
        let element = Mask::layered(vec![
            placed(4..6, Mask::Uniform(false)),
            placed(2..11, pairs),
            placed(12..u64::MAX, Mask::Uniform(true)),
        ]);
        let array = Mask::repeated(13, element);
        let expected = Vec::from_iter((5..60).filter(|bit| [3, 6, 7, 9, 10, 12].contains(&(bit % 13))));
        assert_eq!(Vec::from_iter((0..array.count(5..60)).map(|rank| array.nth(5..60, rank))), expected);
        assert_eq!(array.count(0..13 << 40), 6 << 40);
    }
}
