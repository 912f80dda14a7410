//! A file's bytes, as shared blocks: a copy is cheap, and a hole costs nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    sync::{Arc, OnceLock},
};

use nix::{
    errno::Errno,
    unistd::{Whence, lseek},
};
use sha2::{Digest, Sha256};

pub const BLOCK: usize = 4096;
const STRIDE: u64 = BLOCK as u64;
static ZEROS: [u8; BLOCK] = [0; BLOCK];

#[derive(Clone)]
struct Block {
    bytes: [u8; BLOCK],
    digest: OnceLock<[u8; 32]>,
}

/// Bytes past `size` are zero in every block.
#[derive(Clone, Default)]
pub struct Content {
    size: u64,
    blocks: BTreeMap<u64, Arc<Block>>,
}

impl Content {
    pub fn load(file: &File) -> io::Result<Self> {
        let mut content = Self { size: file.metadata()?.len(), ..Self::default() };
        let mut buffer = vec![0; content.size.min(1 << 20) as usize];
        let mut offset = 0;
        while offset < content.size {
            offset = match lseek(file, offset as i64, Whence::SeekData) {
                Err(Errno::ENXIO) => break,
                found => found? as u64,
            };
            match file.read_at(&mut buffer, offset)? {
                0 => break,
                length => {
                    content.write(offset, &buffer[..length]);
                    offset += length as u64;
                }
            }
        }
        Ok(content)
    }

    pub fn store(&self, file: &File) -> io::Result<()> {
        let mut end = 0;
        for (index, block) in &self.blocks {
            let start = index * STRIDE;
            end = self.size.min(start + STRIDE);
            file.write_all_at(&block.bytes[..(end - start) as usize], start)?;
        }
        if end < self.size { file.set_len(self.size) } else { Ok(()) }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) {
        for (index, inside, part) in pieces(offset, data.len()) {
            if self.block(index)[inside.clone()] != data[part.clone()] {
                self.block_mut(index)[inside].copy_from_slice(&data[part]);
            }
        }
        if !data.is_empty() {
            self.grow_to(offset + data.len() as u64);
        }
    }

    pub fn grow_to(&mut self, size: u64) {
        self.size = self.size.max(size);
    }

    pub fn resize(&mut self, size: u64) {
        self.blocks.split_off(&size.div_ceil(STRIDE));
        if self.blocks.contains_key(&(size / STRIDE)) {
            self.block_mut(size / STRIDE)[(size % STRIDE) as usize..].fill(0);
        }
        self.size = size;
    }

    /// The part of `data` from the first to the last byte that writing it at `offset` would change or add.
    pub fn changed_by(&self, offset: u64, data: &[u8]) -> Range<usize> {
        let overlap = self.size.saturating_sub(offset).min(data.len() as u64) as usize;
        let overwritten = pieces(offset, overlap).filter_map(|(index, inside, part)| {
            let span = differing(&self.block(index)[inside], &data[part.clone()])?;
            Some(part.start + span.start..part.start + span.end)
        });
        let added = (overlap < data.len()).then_some(overlap..data.len());
        overwritten.chain(added).reduce(|first, last| first.start..last.end).unwrap_or(0..0)
    }

    /// For each block in which `newer` differs, its bytes from the first difference to the last, with their offset.
    pub fn differences<'a>(&self, newer: &'a Self) -> Vec<(u64, &'a [u8])> {
        let indices: BTreeSet<u64> = self.blocks.keys().chain(newer.blocks.keys()).copied().collect();
        let difference = |index: u64| {
            let length = newer.size.saturating_sub(index * STRIDE).min(STRIDE) as usize;
            let span = differing(&self.block(index)[..length], &newer.block(index)[..length])?;
            Some((index * STRIDE + span.start as u64, &newer.block(index)[span]))
        };
        indices.into_iter().filter_map(difference).collect()
    }

    /// Equal bytes feed the same input, however they came about.
    pub fn hash_into(&self, hasher: &mut Sha256) {
        hasher.update(self.size.to_le_bytes());
        for (index, block) in self.blocks.iter().filter(|(_, block)| block.bytes != ZEROS) {
            hasher.update(index.to_le_bytes());
            hasher.update(block.digest.get_or_init(|| Sha256::digest(block.bytes).into()));
        }
        hasher.update(u64::MAX.to_le_bytes());
    }

    fn block(&self, index: u64) -> &[u8; BLOCK] {
        self.blocks.get(&index).map_or(&ZEROS, |block| &block.bytes)
    }

    fn block_mut(&mut self, index: u64) -> &mut [u8; BLOCK] {
        let empty = || Arc::new(Block { bytes: ZEROS, digest: OnceLock::new() });
        let block = Arc::make_mut(self.blocks.entry(index).or_insert_with(empty));
        block.digest.take();
        &mut block.bytes
    }
}

/// Splits `length` bytes at `offset` by block: its index, the range in the block, and the range in those bytes.
fn pieces(offset: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let position = offset + done as u64;
        let start = done;
        let inside = (position % STRIDE) as usize;
        let count = (BLOCK - inside).min(length - done);
        done += count;
        (count > 0).then_some((position / STRIDE, inside..inside + count, start..done))
    })
}

fn differing(old: &[u8], new: &[u8]) -> Option<Range<usize>> {
    if old == new {
        return None;
    }
    let pairs = || old.iter().zip(new);
    Some(pairs().position(|(a, b)| a != b)?..pairs().rposition(|(a, b)| a != b)? + 1)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use proptest::prelude::*;

    use super::*;

    fn digest(content: &Content) -> Vec<u8> {
        let mut hasher = Sha256::new();
        content.hash_into(&mut hasher);
        hasher.finalize().to_vec()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 40,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn content_behaves_as_a_vector_of_bytes(
            steps in prop::collection::vec((0..10_000usize, prop::option::of((1..6_000usize, 0..3u8))), 1..8),
        ) {
            let mut content = Content::default();
            let mut plain = Vec::new();
            for (offset, write) in steps {
                digest(&content);
                if let Some((length, byte)) = write {
                    let mut changed = (0..length).filter(|at| plain.get(offset + at) != Some(&byte));
                    let first = changed.next();
                    let expected = first.map_or(0..0, |first| first..changed.next_back().unwrap_or(first) + 1);
                    prop_assert_eq!(content.changed_by(offset as u64, &vec![byte; length]), expected);
                    content.write(offset as u64, &vec![byte; length]);
                    plain.resize(plain.len().max(offset + length), 0);
                    plain[offset..offset + length].fill(byte);
                } else {
                    content.resize(offset as u64);
                    plain.resize(offset, 0);
                }
            }
            let mut file = tempfile::tempfile()?;
            let mut stored = Vec::new();
            content.store(&file)?;
            file.read_to_end(&mut stored)?;
            prop_assert_eq!(stored, plain);
            prop_assert_eq!(digest(&Content::load(&file)?), digest(&content));
        }
    }
}
