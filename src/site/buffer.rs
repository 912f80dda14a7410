//! An array that a program has exposed, and where its elements lie.

use std::{collections::BTreeMap, ops::Range};

use anyhow::{Context, Result, bail, ensure};

use crate::{arch::target::FloatLayout, dwarf::Kind};

/// Those of one process, by name.
pub type Buffers = BTreeMap<String, Buffer>;

const MOST_DIMENSIONS: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Buffer {
    /// Of the element whose indices are all 0.
    address: u64,
    pub kind: Kind,
    pub bits: u32,
    /// Outermost first.
    dimensions: Vec<Dimension>,
    /// From its lowest byte to past its highest.
    pub span: Range<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Dimension {
    length: u64,
    /// In bytes.
    stride: i64,
}

impl Buffer {
    pub const MOST_WORDS: usize = 3 + 2 * MOST_DIMENSIONS;

    /// From an address, DLPack's code and width of a type, and each dimension's length and stride. The error reads after
    /// the buffer's name.
    pub fn parse(words: &[u64]) -> Result<Self> {
        let Some((&[address, code, bits], (pairs, []))) =
            words.split_first_chunk().map(|(own, rest)| (own, rest.as_chunks()))
        else {
            bail!("has a description that this version cannot read; use its own header or Python package");
        };
        let kind = match (code, bits) {
            (0, 8 | 16 | 32 | 64) => Kind::Signed,
            (1, 8 | 16 | 32 | 64) => Kind::Unsigned,
            (2, 16 | 32 | 64) => Kind::binary_float(bits as u32),
            (4, 16) => Kind::Float(FloatLayout::BFLOAT),
            _ => bail!("has elements of an unknown type; expose integers, or floats of 16, 32 or 64 bits"),
        };
        // A broadcast shows one element many times.
        let dimension = |&[length, stride]: &[u64; 2]| Dimension {
            length: if stride == 0 { length.min(1) } else { length },
            stride: stride as i64,
        };
        let dimensions = pairs.iter().map(dimension).collect();
        let mut buffer = Self { address, kind, bits: bits as u32, dimensions, span: address..address };
        if buffer.dimensions.iter().all(|dimension| dimension.length > 0) {
            buffer.span = buffer.measure()?;
        }
        Ok(buffer)
    }

    fn measure(&self) -> Result<Range<u64>> {
        const TOO_LARGE: &str = "reaches beyond all memory; correct its pointer or its lengths";
        let mut start = self.address;
        let mut extent = u64::from(self.bits / 8);
        for Dimension { length, stride } in self.by_stride() {
            ensure!(stride.unsigned_abs() >= extent, "is a view that may overlap itself; expose the array behind it");
            let reach = (length - 1).checked_mul(stride.unsigned_abs()).context(TOO_LARGE)?;
            extent = extent.checked_add(reach).context(TOO_LARGE)?;
            start = start.checked_sub(if stride < 0 { reach } else { 0 }).context(TOO_LARGE)?;
        }
        ensure!(start > 0, "is a null pointer; expose it once it is allocated");
        Ok(start..start.checked_add(extent).filter(|end| end >> 57 == 0).context(TOO_LARGE)?)
    }

    /// Those that have several elements, with the shortest stride first.
    fn by_stride(&self) -> Vec<Dimension> {
        let mut dimensions = Vec::from_iter(self.dimensions.iter().copied().filter(|dimension| dimension.length > 1));
        dimensions.sort_by_key(|dimension| dimension.stride.unsigned_abs());
        dimensions
    }

    pub fn elements(&self) -> u64 {
        if self.span.is_empty() { 0 } else { self.dimensions.iter().map(|dimension| dimension.length).product() }
    }

    /// The address and the indices of the element that has so many before it, the last index running fastest.
    pub fn element(&self, mut number: u64) -> (u64, Vec<u64>) {
        let mut address = self.address;
        let mut indices = vec![0; self.dimensions.len()];
        for (index, Dimension { length, stride }) in indices.iter_mut().zip(&self.dimensions).rev() {
            *index = number % length;
            number /= length;
            address = address.wrapping_add_signed(stride.wrapping_mul(*index as i64));
        }
        (address, indices)
    }

    /// Whether the byte is in one of its elements.
    pub fn has(&self, byte: u64) -> bool {
        self.span.contains(&byte) && {
            let within = |offset: u64, &Dimension { length, stride }: &Dimension| {
                (offset / stride.unsigned_abs() < length).then_some(offset % stride.unsigned_abs())
            };
            let offset = self.by_stride().iter().rev().try_fold(byte - self.span.start, within);
            offset.is_some_and(|offset| offset < u64::from(self.bits / 8))
        }
    }

    /// As NumPy has it.
    pub fn type_name(&self) -> String {
        let family = match self.kind {
            Kind::Signed => "int",
            Kind::Unsigned => "uint",
            Kind::Float(FloatLayout::BFLOAT) => "bfloat",
            Kind::Float(_) => "float",
        };
        format!("{family}{}", self.bits)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn floats(address: u64, dimensions: &[(u64, i64)]) -> Result<Buffer> {
        let dimensions = dimensions.iter().flat_map(|&(length, stride)| [length, stride as u64]);
        Buffer::parse(&Vec::from_iter([address, 2, 32].into_iter().chain(dimensions)))
    }

    #[test]
    fn a_view_has_just_the_bytes_of_its_elements() {
        let views: [&[(u64, i64)]; 6] = [
            &[],
            &[(3, 40), (4, 12)],
            &[(4, -8), (3, 40)],
            &[(2, -200), (3, -40), (2, 4)],
            &[(5, 0), (3, 4)],
            &[(1, 2)],
        ];
        for dimensions in views {
            let view = floats(1000, dimensions).unwrap();
            let starts = (0..view.elements()).map(|number| view.element(number).0);
            let bytes = BTreeSet::from_iter(starts.flat_map(|start| start..start + 4));
            assert_eq!(bytes.len() as u64, 4 * view.elements(), "{dimensions:?}");
            assert_eq!(BTreeSet::from_iter((500..1500).filter(|&byte| view.has(byte))), bytes, "{dimensions:?}");
        }
        assert_eq!(floats(1000, &[(4, -8), (3, 40)]).unwrap().element(7), (1000 - 16 + 40, vec![2, 1]));
        assert_eq!(floats(0, &[(0, 4), (u64::MAX, 4)]).unwrap().elements(), 0);
    }

    #[test]
    fn a_description_that_cannot_be_right_is_refused() {
        let problem = |buffer: Result<Buffer>| buffer.unwrap_err().to_string();
        assert!(problem(floats(1000, &[(3, 4), (3, 4)])).contains("overlap"));
        assert!(problem(floats(1000, &[(u64::MAX, 4)])).contains("beyond"));
        assert!(problem(floats(1000, &[(1000, -4)])).contains("beyond"));
        assert!(problem(floats(0, &[(2, 4)])).contains("null"));
        assert!(problem(Buffer::parse(&[1000, 2, 8])).contains("type"));
        assert!(problem(Buffer::parse(&[1000, 2, 32, 1])).contains("cannot read"));
    }
}
