//! Where the bits of a value are: in memory, in registers, known without being stored, or gone.

use std::sync::Arc;

use crate::arch::target::{Thread, word};

/// The length of a place whose end only its type knows.
pub const UNBOUNDED: u64 = u64::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Memory(u64),
    /// A live register of the frame's thread, by DWARF number.
    Register(u16),
}

/// A run of a scalar's bits. In memory, `bit_offset` is below 8.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Piece {
    pub home: Home,
    pub bit_offset: u64,
    pub bits: u64,
}

#[derive(Clone)]
pub enum Source {
    Stored(Home),
    Computed(Arc<[u8]>),
    Missing,
}

#[derive(Clone)]
pub struct Span {
    pub source: Source,
    pub bit_offset: u64,
    pub bits: u64,
}

/// Least significant first.
#[derive(Clone)]
pub struct Place(pub Vec<Span>);

impl Span {
    /// The whole bytes, or the whole register, around it.
    fn surroundings(&self, thread: &dyn Thread) -> Option<Vec<u8>> {
        match &self.source {
            Source::Stored(Home::Memory(address)) => {
                let mut bytes = vec![0; (self.bit_offset + self.bits).div_ceil(8) as usize];
                thread.read_memory(*address, &mut bytes).then_some(bytes)
            }
            Source::Stored(Home::Register(number)) => thread.register(*number),
            Source::Computed(bytes) => Some(bytes.to_vec()),
            Source::Missing => None,
        }
    }
}

impl Place {
    pub fn at(address: u64) -> Self {
        Self(vec![Span { source: Source::Stored(Home::Memory(address)), bit_offset: 0, bits: UNBOUNDED }])
    }

    pub fn address(&self) -> Option<u64> {
        match self.0[..] {
            [Span { source: Source::Stored(Home::Memory(address)), bit_offset: 0, .. }] => Some(address),
            _ => None,
        }
    }

    /// `bits` bits from `start` on. What lies past the end is missing.
    pub fn part(&self, mut start: u64, bits: u64) -> Self {
        let mut spans = Vec::new();
        let mut left = bits;
        for span in &self.0 {
            if start >= span.bits {
                start -= span.bits;
                continue;
            }
            let taken = if span.bits == UNBOUNDED { left } else { left.min(span.bits - start) };
            let offset = span.bit_offset.saturating_add(std::mem::take(&mut start));
            let (source, bit_offset) = match span.source {
                Source::Stored(Home::Memory(address)) => {
                    (Source::Stored(Home::Memory(address.wrapping_add(offset / 8))), offset % 8)
                }
                ref other => (other.clone(), offset),
            };
            spans.push(Span { source, bit_offset, bits: taken });
            left -= taken;
            if left == 0 {
                return Self(spans);
            }
        }
        spans.push(Span { source: Source::Missing, bit_offset: 0, bits: left });
        Self(spans)
    }

    pub fn is_unbounded(&self) -> bool {
        matches!(self.0[..], [Span { bits: UNBOUNDED, .. }])
    }

    pub fn is_partly_stored(&self) -> bool {
        self.0.iter().any(|span| matches!(span.source, Source::Stored(_)))
    }

    /// `None` unless every bit is stored somewhere.
    pub fn pieces(&self) -> Option<Vec<Piece>> {
        let piece = |span: &Span| match span.source {
            Source::Stored(home) => Some(Piece { home, bit_offset: span.bit_offset, bits: span.bits }),
            _ => None,
        };
        self.0.iter().map(piece).collect()
    }

    /// Its first `bits` bits, widened with zeros to whole bytes.
    pub fn read(&self, thread: &dyn Thread, bits: u32) -> Option<Vec<u8>> {
        let mut bytes = vec![0; bits.div_ceil(8) as usize];
        let mut done = 0;
        for span in self.part(0, bits.into()).0 {
            copy_bits(&span.surroundings(thread)?, span.bit_offset, &mut bytes, done, span.bits)?;
            done += span.bits;
        }
        Some(bytes)
    }

    /// The 64-bit word at a byte offset.
    pub fn word(&self, thread: &dyn Thread, offset: u64) -> Option<u64> {
        if let Some(address) = self.address()
            && offset.checked_add(8)?.checked_mul(8)? <= self.0[0].bits
        {
            let mut bytes = [0; 8];
            return thread.read_memory(address.wrapping_add(offset), &mut bytes).then(|| word(&bytes));
        }
        Some(word(&self.part(offset.checked_mul(8)?, 64).read(thread, 64)?))
    }

    /// What to store, and where, so that its first `bits` bits become `bytes`.
    pub fn stores(&self, thread: &dyn Thread, bits: u32, bytes: &[u8]) -> Option<Vec<(Home, Vec<u8>)>> {
        let mut stores = Vec::<(Home, Vec<u8>)>::new();
        let mut done = 0;
        for span in self.part(0, bits.into()).0 {
            let Source::Stored(home) = span.source else { return None };
            // Two pieces may share a register.
            let earlier = stores.iter().position(|store| matches!(home, Home::Register(_)) && store.0 == home);
            let mut around = earlier.map(|index| stores.remove(index).1).or_else(|| span.surroundings(thread))?;
            copy_bits(bytes, done, &mut around, span.bit_offset, span.bits)?;
            stores.push((home, around));
            done += span.bits;
        }
        Some(stores)
    }
}

fn copy_bits(from: &[u8], from_bit: u64, to: &mut [u8], to_bit: u64, count: u64) -> Option<()> {
    for index in 0..count {
        let source = from_bit.checked_add(index)?;
        let target = to_bit.checked_add(index)?;
        let bit = from.get((source / 8) as usize)? >> (source % 8) & 1;
        let byte = to.get_mut((target / 8) as usize)?;
        *byte = *byte & !(1 << (target % 8)) | bit << (target % 8);
    }
    Some(())
}
